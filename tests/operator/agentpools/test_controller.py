import logging

import pytest

from nodeyard.apis.unstructured import dig
from nodeyard.capi.names import PAUSED, RECONCILE_POLICY, REPLICAS_MANAGED_BY
from nodeyard.kube.guard import WriteGuard
from nodeyard.operator.agentpools.controller import WATCH_FILTER
from nodeyard.operator.agentpools.owned import OWNED_KINDS
from nodeyard.operator.agentpools.reconcile import BLOCK_MOVE, FINALIZER, RESYNC_SECONDS
from tests.rig.kubernetes.processes import eventually
from tests.shared import needs_shared

pytestmark = needs_shared

POOL, AGENT_POOL = "AzureASOManagedMachinePool", "ManagedClustersAgentPool"
NOTE = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note"}}


def annotations(obj):
    return obj["metadata"].get("annotations", {})


def after_a_resync(scene, condition):
    return eventually(lambda: condition() or scene.clock.skip(RESYNC_SECONDS))


def passes(runtime):
    samples = [sample for metric in runtime.metrics.reconciles.collect() for sample in metric.samples]
    return sum(sample.value for sample in samples if sample.name.endswith("_total"))


def make_ready(scene, **owner):
    scene.add_pool(replicas=2, version="v1.33.4", **owner)
    scene.provision(count=2)
    eventually(lambda: scene.status().get("ready"))


def test_a_pool_is_applied_and_reports_its_nodes(scene):
    for name, pool in (("b", "azname"), ("a", "azname"), ("c", "another")):
        scene.add_node(name, pool)
    embedded = scene.embedded(azureName="azname")
    scene.add_pool(embedded, replicas=2, version="v1.33.4")
    applied = eventually(lambda: scene.get(AGENT_POOL))
    assert applied["spec"] == embedded["spec"] | {"count": 2, "orchestratorVersion": "1.33.4"}
    assert [(each["kind"], each["controller"]) for each in applied["metadata"]["ownerReferences"]] == [(POOL, True)]
    assert eventually(scene.status)["ready"] is False

    scene.provision(count=2)
    eventually(lambda: scene.status()["ready"])
    pool = scene.get(POOL)
    assert pool["spec"] == {"resources": [embedded], "providerIDList": ["azure:///a", "azure:///b"]}
    resource = {"group": "containerservice.azure.com", "version": "v1api20250801", "kind": AGENT_POOL, "name": "pool"}
    assert pool["status"] == {"ready": True, "replicas": 2, "resources": [{"resource": resource, "ready": True}]}
    assert pool["metadata"]["finalizers"] == [FINALIZER]
    assert annotations(pool) == {BLOCK_MOVE: "true", OWNED_KINDS: f"{AGENT_POOL}.v1api20250801.{resource['group']}"}


def test_scaling_is_unready_until_the_new_generation_is_observed(scene):
    make_ready(scene)
    scene.patch("MachinePool", {"spec": {"replicas": 5}})
    eventually(lambda: scene.status()["ready"] is False)
    assert scene.get(AGENT_POOL)["spec"]["count"] == 5
    scene.provision(count=5)
    eventually(lambda: scene.status()["replicas"] == 5)


def test_an_autoscaler_takes_the_count_over(scene):
    scene.add_pool(scene.embedded(enableAutoScaling=True), replicas=2)
    scene.provision()
    eventually(lambda: scene.status().get("ready"))
    owner = scene.get("MachinePool")
    assert (owner["spec"]["replicas"], annotations(owner)) == (2, {REPLICAS_MANAGED_BY: "aks"})
    assert scene.get(AGENT_POOL)["spec"]["count"] == 2

    scene.provision(count=7)
    eventually(lambda: "count" not in scene.get(AGENT_POOL)["spec"])
    scene.provision(count=7)
    eventually(lambda: scene.get("MachinePool")["spec"]["replicas"] == 7)

    scene.patch(POOL, {"spec": {"resources": [scene.embedded()]}})
    eventually(lambda: scene.get(AGENT_POOL)["spec"].get("count") == 7)
    assert annotations(scene.get("MachinePool")) == {}


@pytest.mark.parametrize("managers", [["capz-manager"], ["capz-manager", "nodeyard"], ["kubectl"]])
def test_a_pool_that_was_taken_over_gives_its_count_to_the_autoscaler(scene, managers):
    earlier = scene.embedded(count=2, maxPods=50)
    earlier["metadata"]["namespace"] = scene.namespace
    for manager in managers:
        scene.api.apply(earlier, manager)
    scene.add_pool(scene.embedded(enableAutoScaling=True), replicas=2)
    eventually(lambda: scene.get(AGENT_POOL)["spec"].get("enableAutoScaling"))
    scene.provision(count=7)
    eventually(lambda: "count" not in scene.get(AGENT_POOL)["spec"])
    assert ("maxPods" in scene.get(AGENT_POOL)["spec"]) == (managers == ["kubectl"])


def test_nodes_are_noticed_on_the_timer_and_awaited_until_they_have_an_id(scene):
    make_ready(scene)
    scene.add_node("late", provider_id=False)
    after_a_resync(scene, lambda: scene.status()["ready"] is False)
    scene.api.patch("Node", f"{scene.namespace}-late", {"spec": {"providerID": "azure:///late"}})
    after_a_resync(scene, lambda: scene.status()["ready"])
    assert scene.get(POOL)["spec"]["providerIDList"] == ["azure:///late"]


def test_an_idle_pool_is_not_written_to(stage):
    writes = []

    class Counting(WriteGuard):
        def admits(self, action):
            writes.append(action)
            return True

    with stage.controller(Counting()) as runtime:
        make_ready(stage)
        writes.clear()
        enough = passes(runtime) + 4
        after_a_resync(stage, lambda: passes(runtime) >= enough)
    assert writes == []


def test_a_conflict_changes_nothing_until_it_is_mended(scene):
    scene.add_pool(scene.embedded(count=9, enableAutoScaling=True), replicas=2)
    assert scene.warning("spec.resources[0].spec.count is 9, but must be 2")["reason"] == "InvalidAgentPool"
    assert (scene.get(AGENT_POOL), annotations(scene.get("MachinePool"))) == (None, {})
    scene.patch("MachinePool", {"spec": {"replicas": 9}})
    assert eventually(lambda: scene.get(AGENT_POOL))["spec"]["count"] == 9


@pytest.mark.parametrize(
    ("extra", "words", "reason"),
    [
        (NOTE | {"apiVersion": "../v1"}, "no valid apiVersion", "InvalidAgentPool"),
        (NOTE | {"metadata": {"labels": {"a": "b"}}}, "no valid metadata.name", "InvalidAgentPool"),
        (NOTE | {"kind": "Namespace"}, "cannot be owned", "InvalidAgentPool"),
        (NOTE | {"kind": "Unheard"}, "does not serve Unheard", "ReconcileFailed"),
    ],
)
def test_one_bad_resource_keeps_all_from_being_applied(scene, extra, words, reason):
    scene.add_pool(scene.embedded(), extra)
    assert scene.warning(words)["reason"] == reason
    assert scene.get(AGENT_POOL) is None


def test_the_cluster_must_exist_and_be_an_aso_one(scene):
    scene.add_pool(cluster="other")
    assert scene.warning("other does not exist")["reason"] == "ReconcileFailed"
    reference = {"apiGroup": "controlplane.cluster.x-k8s.io", "kind": "KubeadmControlPlane", "name": "x"}
    scene.create("Cluster", "other", spec={"controlPlaneRef": reference})
    assert scene.warning("must be an AzureASOManagedControlPlane")["reason"] == "InvalidAgentPool"
    assert "finalizers" not in scene.get(POOL)["metadata"]


def test_one_pool_does_not_take_anothers_agent_pool(scene):
    make_ready(scene)
    scene.add_pool(name="second", replicas=9)
    scene.warning(f"belongs to {POOL} pool")
    scene.delete(POOL, "second")
    eventually(lambda: scene.get(POOL, "second") is None)
    assert scene.get(AGENT_POOL)["spec"]["count"] == 2


def test_a_resource_that_is_no_longer_listed_goes_and_a_stranger_stays(scene):
    scene.create("ConfigMap", "stranger")
    scene.add_pool(scene.embedded(), NOTE | {"metadata": {"name": "note", "namespace": "kube-system"}})
    eventually(lambda: scene.get("ConfigMap", "note"))
    assert "ConfigMap.v1.;" in annotations(scene.get(POOL))[OWNED_KINDS]
    scene.patch(POOL, {"spec": {"resources": [scene.embedded()]}})
    eventually(lambda: "ConfigMap" not in annotations(scene.get(POOL))[OWNED_KINDS])
    assert scene.get("ConfigMap", "note") is None
    assert scene.get("ConfigMap", "stranger")


@pytest.mark.parametrize(
    ("kind", "name", "pause", "resume"),
    [
        ("Cluster", "demo", {"spec": {"paused": True}}, {"spec": {"paused": False}}),
        (POOL, "pool", {"metadata": {"annotations": {PAUSED: ""}}}, {"metadata": {"annotations": {PAUSED: None}}}),
    ],
)
def test_a_pause_keeps_the_claimed_fields_and_creates_nothing(scene, kind, name, pause, resume):
    make_ready(scene)
    before = scene.get(AGENT_POOL)
    scene.patch(kind, pause, name)
    eventually(lambda: BLOCK_MOVE not in annotations(scene.get(POOL)))
    paused = scene.get(AGENT_POOL)
    assert annotations(paused)[RECONCILE_POLICY] == "skip"
    assert (paused["spec"], paused["metadata"]["ownerReferences"]) == (
        before["spec"],
        before["metadata"]["ownerReferences"],
    )

    scene.patch(POOL, {"spec": {"resources": [scene.embedded(mode="User"), NOTE]}})
    eventually(lambda: scene.get(AGENT_POOL)["spec"].get("mode"))
    assert scene.get("ConfigMap", "note") is None
    scene.patch(kind, resume, name)
    eventually(lambda: annotations(scene.get(AGENT_POOL)) == {})


@pytest.mark.parametrize(
    ("spec", "extra", "words"),
    [
        ({"count": 9}, [], "count is 9, but must be 2"),
        ({}, [NOTE | {"kind": "Unheard"}], "does not serve Unheard"),
        ({"mode": "Sideways"}, [], "Sideways"),
    ],
    ids=["conflict", "unknown-kind", "refused"],
)
def test_a_pool_that_cannot_be_applied_is_still_paused_and_resumed(scene, spec, extra, words):
    make_ready(scene)
    before = scene.get(AGENT_POOL)["spec"]
    scene.patch(POOL, {"spec": {"resources": [scene.embedded(**spec), *extra]}})
    scene.warning(words)
    scene.patch("Cluster", {"spec": {"paused": True}}, "demo")
    eventually(lambda: BLOCK_MOVE not in annotations(scene.get(POOL)))
    paused = scene.get(AGENT_POOL)
    assert (annotations(paused)[RECONCILE_POLICY], paused["spec"]) == ("skip", before)

    scene.patch(POOL, {"spec": {"resources": [scene.embedded()]}})
    scene.patch("Cluster", {"spec": {"paused": False}}, "demo")
    eventually(lambda: annotations(scene.get(AGENT_POOL)) == {})


def test_a_pause_does_not_overwrite_a_policy_that_keeps_the_real_pool(scene):
    embedded = scene.embedded()
    embedded["metadata"]["annotations"] = {RECONCILE_POLICY: "detach-on-delete"}
    scene.add_pool(embedded)
    eventually(lambda: scene.get(AGENT_POOL))
    scene.patch("Cluster", {"spec": {"paused": True}}, "demo")
    scene.warning("cannot pause")
    assert annotations(scene.get(AGENT_POOL)) == {RECONCILE_POLICY: "detach-on-delete"}
    assert BLOCK_MOVE in annotations(scene.get(POOL))


def test_deleting_waits_for_a_pause_and_then_for_azure(scene):
    make_ready(scene)
    scene.patch(AGENT_POOL, {"metadata": {"finalizers": ["serviceoperator.azure.com/finalizer"]}})
    scene.patch(POOL, {"metadata": {"annotations": {PAUSED: ""}}})
    scene.delete(POOL)
    eventually(lambda: BLOCK_MOVE not in annotations(scene.get(POOL)))
    assert "deletionTimestamp" not in scene.get(AGENT_POOL)["metadata"]

    scene.patch(POOL, {"metadata": {"annotations": {PAUSED: None}}})
    eventually(lambda: [each["ready"] for each in scene.status()["resources"]] == [False])
    leaving = scene.get(AGENT_POOL)
    assert "deletionTimestamp" in leaving["metadata"]
    assert RECONCILE_POLICY not in annotations(leaving), "Azure's pool would be left running"
    scene.patch(AGENT_POOL, {"metadata": {"finalizers": None}})
    eventually(lambda: scene.get(POOL) is None)


def test_a_pool_that_goes_with_its_cluster_is_left_to_azure(stage):
    with stage.controller():
        make_ready(stage)
    stage.patch("Cluster", {"metadata": {"finalizers": [FINALIZER]}}, "demo")
    stage.delete("Cluster", "demo")
    stage.delete(POOL)
    with stage.controller():
        eventually(lambda: stage.get(POOL) is None)
    assert stage.get(AGENT_POOL)


def test_a_pool_whose_owner_went_first_is_still_cleaned_up(scene):
    make_ready(scene)
    scene.delete("MachinePool")
    scene.delete(POOL)
    eventually(lambda: scene.get(POOL) is None)
    assert scene.get(AGENT_POOL) is None


def test_unowned_and_filtered_pools_are_left_alone(stage):
    ours = {WATCH_FILTER: "ours"}
    stage.add_pool(stage.embedded("unowned"), name="unowned", owned=False, labels=ours)
    stage.add_pool(stage.embedded("theirs"), name="theirs")
    stage.add_pool(labels=ours)
    with stage.controller(watch_filter="ours"):
        eventually(stage.status)
    assert [each["metadata"]["name"] for each in stage.api.list(AGENT_POOL, stage.namespace)] == ["pool"]
    assert [dig(stage.get(POOL, name), "metadata", "finalizers") for name in ("unowned", "theirs")] == [None, None]


def test_a_dry_run_says_what_it_would_apply(stage, caplog):
    caplog.set_level(logging.INFO, "nodeyard")
    stage.add_pool(replicas=2)
    before = stage.get(POOL)
    with stage.controller(WriteGuard(dry_run=True)):
        eventually(lambda: f"would apply {AGENT_POOL} {stage.namespace}/pool" in caplog.text)
    assert (stage.get(POOL), stage.get(AGENT_POOL)) == (before, None)
