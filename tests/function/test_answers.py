"""What the function returns, over real gRPC."""

import pytest

from tests.rig.aws.wire import AwsError
from tests.rig.azure import sample
from tests.rig.crossplane import AZURE, EARLIER, fnv1, request

PLAIN = "demo-awsmanagedmachinepool-plain"
NOT_READY = EARLIER | {"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Creating"}]}}


@pytest.fixture
def existing(crossplane, aws):
    objects = crossplane.run(request()).added
    aws.calls.clear()
    return objects


def test_each_node_group_gives_two_wrapped_objects(crossplane, aws):
    metadata = {"labels": {"a": "composite", "b": "composite", "cluster.x-k8s.io/cluster-name": "composite"}}
    spec = {"kubernetesAdditionalLabels": {"b": "more"}, "labels": {"c": "unused"}, "objectDeletionPolicy": "Orphan"}
    reply = crossplane.run(request(metadata=metadata, **spec))
    labels = {
        "a": "composite",
        "b": "more",
        "cluster.x-k8s.io/cluster-name": "demo",
        "giantswarm.io/cluster": "demo",
        "giantswarm.io/machine-pool": "plain",
    }
    manifest = reply.manifest(PLAIN)
    assert reply.added[PLAIN] == {
        "apiVersion": "kubernetes.crossplane.io/v1alpha2",
        "kind": "Object",
        "metadata": {"name": f"{PLAIN}.default", "labels": labels},
        "spec": {
            "forProvider": {"manifest": manifest},
            "providerConfigRef": {"name": "management"},
            "deletionPolicy": "Orphan",
            "writeConnectionSecretToRef": {"name": f"{PLAIN}.default", "namespace": "default"},
        },
    }
    annotations = {"cluster.x-k8s.io/managed-by": "crossplane", "cluster.x-k8s.io/paused": "true"}
    assert manifest["metadata"] == {"name": PLAIN, "namespace": "default", "labels": labels, "annotations": annotations}
    assert manifest["status"] == {"ready": True, "replicas": 1}
    assert len(reply.added) == 6
    assert all(reply.manifest(key)["metadata"]["name"] == key for key in reply.added)
    assert {reply.raw.desired.resources[key].ready for key in reply.added} == {fnv1.READY_FALSE}
    assert reply.normal == ["found 3 pools in cluster demo"]
    assert [warning.partition(":")[0] for warning in reply.warnings] == ["nodegroup/GPU_a"]
    assert aws.writes() == []


@pytest.mark.parametrize("spec", [{}, {"clusterName": None}], ids=["success", "fatal"])
def test_what_earlier_steps_desired_is_kept(crossplane, aws, spec):
    reply = crossplane.run(request(**spec))
    assert reply.desired["cluster"] == EARLIER
    composite = reply.raw.desired.composite.resource
    assert (composite["apiVersion"], composite["kind"], composite["status"]["from"]) == (
        "example.org/v1",
        "XCluster",
        "an earlier step",
    )
    assert (reply.raw.meta.tag, reply.raw.meta.ttl.seconds, reply.raw.context["kept"]) == ("t", 60, True)


def test_a_key_that_an_earlier_step_took_stays_its_own(crossplane, aws):
    made = request()
    made.desired.resources[PLAIN].resource.update(EARLIER)
    reply = crossplane.run(made)
    assert reply.desired[PLAIN] == EARLIER
    assert any(PLAIN in warning for warning in reply.warnings)


def test_a_namespaced_composite(crossplane, aws):
    selector = {"compositionSelector": {"matchLabels": {"provider": "aws"}}}
    made = request(
        metadata={"namespace": "team"},
        step={
            "spec": {"clusterRef": "cluster", "machinePoolVersion": "v1beta1", "providerConfigKind": "ProviderConfig"}
        },
        claimRef=None,
        compositionSelector=None,
        crossplane=selector,
        objectDeletionPolicy="Orphan",
    )
    reply = crossplane.run(made)
    wrapper, manifest = reply.added["demo-machinepool-plain"], reply.manifest("demo-machinepool-plain")
    assert wrapper["apiVersion"] == "kubernetes.m.crossplane.io/v1alpha1"
    assert wrapper["spec"] == {
        "forProvider": {"manifest": manifest},
        "providerConfigRef": {"name": "management", "kind": "ProviderConfig"},
        "managementPolicies": ["Observe", "Create", "Update", "LateInitialize"],
        "writeConnectionSecretToRef": {"name": "demo-machinepool-plain"},
    }
    assert (manifest["apiVersion"], manifest["metadata"]["namespace"]) == ("cluster.x-k8s.io/v1beta1", "team")


def test_an_agent_pools_two_objects_share_a_name_and_not_a_key(crossplane, arm):
    reply = crossplane.run(request(**AZURE))
    assert (len(reply.added), reply.normal) == (14, ["found 7 pools in cluster demo"])
    for kind in ("MachinePool", "AzureASOManagedMachinePool"):
        manifest = reply.manifest(f"demo-{kind.lower()}-spot")
        assert (manifest["kind"], manifest["metadata"]["name"]) == (kind, "demo-spot")
    assert manifest["spec"]["resources"][0]["metadata"]["annotations"] == {
        "serviceoperator.azure.com/reconcile-policy": "skip"
    }


def conditions(ready, synced, message=""):
    given = {"Ready": ready, "Synced": synced}
    return {"status": {"conditions": [{"type": kind, "status": given[kind], "message": message} for kind in given]}}


def test_an_object_is_ready_only_once_it_says_so(crossplane, existing):
    applied, stale, refused, *_ = existing
    existing[applied] |= conditions("True", "True")
    existing[stale] |= conditions("True", "False", "forbidden")
    existing[refused] |= conditions("False", "False", "forbidden")
    reply = crossplane.run(request(observed={"cluster": EARLIER} | existing))
    assert [key for key in reply.added if reply.raw.desired.resources[key].ready == fnv1.READY_TRUE] == [applied]
    assert f"cannot apply the Object {min(stale, refused)}.default and 1 other: forbidden" in reply.warnings[-1]


def test_objects_of_clusters_of_one_name_differ_and_fit_a_field_manager(crossplane, arm):
    arm.add(sample.agent_pool("a" * 20))
    namespaces = ["a", "b", f"{'n' * 62}a", f"{'n' * 62}b"]
    replies = [crossplane.run(request(claimRef={"namespace": each}, **AZURE)) for each in namespaces]
    names = [each["metadata"]["name"] for reply in replies for each in reply.added.values()]
    assert len(set(names)) == len(names) == 4 * 16
    assert max(len(f"provider-kubernetes/{name}") for name in names) == 128
    assert len({frozenset(reply.added) for reply in replies}) == 1


def test_objects_of_the_first_release_keep_their_keys_names_and_api_version(crossplane, arm):
    newer = {"spec": {"clusterRef": "cluster", "providerVersion": "1.24"}}
    released = crossplane.run(request(step=newer, **AZURE)).added
    for key, each in released.items():
        each["metadata"]["name"] = each["spec"]["writeConnectionSecretToRef"]["name"] = key
    assert "demo-machinepool-spot" in released
    assert crossplane.run(request(observed={"cluster": EARLIER} | released, **AZURE)).added == released

    older = {"spec": {"clusterRef": "cluster", "providerVersion": "1.21"}}
    reply = crossplane.run(request(observed={"cluster": EARLIER} | released, step=older, **AZURE))
    (resource,) = reply.manifest("demo-azureasomanagedmachinepool-spot")["spec"]["resources"]
    assert resource["apiVersion"].endswith("/v1api20240901")


def test_a_pool_that_cannot_be_read_keeps_its_objects_and_stops_no_other(crossplane, arm):
    before = crossplane.run(request(**AZURE)).added
    arm.get(f"{sample.CLUSTER_ID}/agentPools/spot")["properties"]["maxPods"] = "many"
    arm.add(sample.agent_pool("broken", count="some"))
    arm.add(sample.agent_pool("new"))
    reply = crossplane.run(request(observed={"cluster": EARLIER} | before, **AZURE))
    assert reply.added.keys() - before.keys() == {"demo-machinepool-new", "demo-azureasomanagedmachinepool-new"}
    assert {key: reply.added[key] for key in before} == before
    assert [each.rpartition("; ")[2] for each in reply.warnings if "could not be read" in each] == [
        "it has no Objects yet",
        "its Objects are kept as they are",
    ]


def test_a_group_whose_launch_template_was_deleted_keeps_its_objects(crossplane, aws, existing):
    aws.fail(AwsError("InvalidLaunchTemplateId.NotFound"), "DescribeLaunchTemplateVersions", times=None)
    reply = crossplane.run(request(observed={"cluster": EARLIER} | existing))
    assert (reply.fatal, reply.added) == ([], existing)
    assert any(each.startswith("nodegroup/custom") and each.endswith("kept as they are") for each in reply.warnings)


def test_the_observed_order_of_subnets_is_kept(crossplane, existing):
    existing[PLAIN]["spec"]["forProvider"]["manifest"]["spec"]["subnetIDs"].reverse()
    assert crossplane.run(request(observed={"cluster": EARLIER} | existing)).added == existing


def test_an_object_written_before_its_zones_were_known_never_gains_them(crossplane, existing):
    del existing[PLAIN]["spec"]["forProvider"]["manifest"]["spec"]["availabilityZones"]
    reply = crossplane.run(request(observed={"cluster": EARLIER} | existing))
    assert reply.added == existing
    assert any("AvailabilityZones is not carried over" in warning for warning in reply.warnings)


def test_a_cluster_that_is_not_observed_yet_is_normal_until_objects_exist(crossplane, aws, existing):
    reply = crossplane.run(request(observed={}))
    assert (reply.fatal, reply.desired) == ([], {"cluster": EARLIER})
    assert "does not exist yet" in reply.normal[0]
    assert "6 of its Objects exist" in crossplane.run(request(observed=existing)).fatal[0]
    assert aws.calls == []


@pytest.mark.parametrize("spec", [{}, AZURE], ids=["eks", "aks"])
def test_a_cluster_unknown_to_the_cloud_is_normal_only_while_it_is_being_created(crossplane, arm, existing, spec):
    def run(observed):
        return crossplane.run(request(observed=observed, clusterName="new", **spec))

    assert "does not exist yet" in run({"cluster": NOT_READY}).normal[0]
    assert "cluster 'new'" in run({"cluster": EARLIER}).fatal[0]
    assert run({"cluster": NOT_READY} | existing).fatal


def test_another_provider_is_a_warning_until_objects_exist(crossplane, existing):
    selector = {"matchLabels": {"provider": "gcp"}}
    assert "gcp" in crossplane.run(request(compositionSelector=selector)).warnings[0]
    assert crossplane.run(request(compositionSelector=selector, observed={"cluster": EARLIER} | existing)).fatal


@pytest.mark.parametrize(
    "change, named",
    [
        ({"step": {}}, "spec.clusterRef"),
        ({"step": {"spec": []}}, "spec.clusterRef"),
        ({"step": {"spec": {"clusterRef": "cluster", "providerVersion": "new"}}}, "spec.providerVersion"),
        ({"clusterName": None}, "spec.clusterName"),
        ({"clusterName": 7}, "spec.clusterName must be a string"),
        ({"regionOrLocation": None}, "spec.regionOrLocation"),
        ({"claimRef": None}, "spec.claimRef.namespace"),
        ({"clusterProviderConfigRef": None}, "spec.clusterProviderConfigRef"),
        ({"objectDeletionPolicy": "Keep"}, "Delete or Orphan"),
        ({"kubernetesAdditionalLabels": {"a": 1}}, "map of strings"),
        (AZURE | {"resourceGroupName": None}, "spec.resourceGroupName"),
    ],
)
def test_a_missing_or_wrong_field_is_fatal(crossplane, aws, change, named):
    reply = crossplane.run(request(**change))
    assert named in reply.fatal[0]
    assert (reply.added, aws.calls) == ({}, [])
