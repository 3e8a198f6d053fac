"""A MachinePool of either version: its webhook, its partners, and what an edit of it does."""

import pytest

from nodeyard.planning.diff.clusterapi.edits import MACHINE_POOL_EDITS
from tests.rig.aws.capa import bootstrap_config, brief, control_plane, machine_pool, node_group, plan_of, pool_diffs

SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-{}-size"
TAINT = {"key": "a", "effect": "NoSchedule", "propagation": "Always"}


def as_v1beta1(pool, **reference):
    written = pool["spec"]["template"]["spec"]["infrastructureRef"]
    written |= {"apiVersion": f"{written.pop('apiGroup')}/v1beta2", **reference}
    return pool | {"apiVersion": "cluster.x-k8s.io/v1beta1"}


def with_metadata(**metadata):
    pool = machine_pool()
    pool["spec"]["template"]["metadata"] = metadata
    return pool


def autoscaled(least):
    return machine_pool(replicas=None, metadata={"annotations": {SIZE.format("min"): least, SIZE.format("max"): "5"}})


def cluster(name, plane):
    reference = {"apiGroup": "controlplane.cluster.x-k8s.io", "kind": "AWSManagedControlPlane", "name": plane}
    spec = {"controlPlaneRef": reference}
    return {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize(
    ("pool", "field"),
    [
        (machine_pool(clusterName="other"), "spec.template.spec.clusterName"),
        (machine_pool(bootstrap={}), "spec.template.spec.bootstrap"),
        (machine_pool(version="1.32"), "spec.template.spec.version"),
        (machine_pool(taints=[TAINT]), "spec.template.spec.taints"),
        (with_metadata(labels={"a": "b c"}), "spec.template.metadata.labels.a"),
        (with_metadata(annotations={"-": ""}), 'spec.template.metadata.annotations["-"]'),
        (autoscaled("two"), f'metadata.annotations["{SIZE.format("min")}"]'),
        (
            as_v1beta1(machine_pool(metadata={"namespace": "default"}), namespace="other"),
            "spec.template.spec.infrastructureRef.namespace",
        ),
    ],
)
def test_the_webhook_refuses(pool, field):
    assert brief(plan_of(pool, node_group())) == [("machine-pool-refused", "error", field)]


def test_a_timeout_that_no_controller_can_read():
    plan = plan_of(as_v1beta1(machine_pool(nodeDrainTimeout="5 minutes")), node_group())
    assert brief(plan) == [("object-unusable", "error", "spec.template.spec.nodeDrainTimeout")]


def test_replicas_default_to_the_autoscalers_minimum():
    assert plan_of(autoscaled("3"), node_group()).managed_pools[0].replicas.desired == 3


def test_a_version_that_is_not_served_is_a_schema_error():
    plan = plan_of(machine_pool(), node_group() | {"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1"})
    assert (brief(plan), plan.unplanned_managed_pools) == ([("schema", "error", "apiVersion")], (("web", "default"),))


def test_a_pool_is_planned_without_its_unknown_field():
    plan = plan_of(machine_pool(), node_group(desiredSize=3))
    assert (brief(plan), len(plan.managed_pools)) == ([("schema", "error", "spec.desiredSize")], 1)


def test_a_pool_that_lacks_its_machine_pool_is_checked_and_not_planned():
    plan = plan_of(node_group(instanceType="m99.nonsense"))
    assert sorted(rule for rule, _, _ in brief(plan)) == ["node-group-instance-type", "unpaired-machine-pool"]
    assert (plan.managed_pools, [entry.object for entry in plan.skipped]) == ((), ["AWSManagedMachinePool/web"])


def test_each_pool_is_planned_for_its_own_control_plane_whatever_the_flags_say():
    pools = [each for name in "abc" for each in (machine_pool(name, cluster=name, version=None), node_group(name))]
    planes = control_plane("x", region="eu-west-1", version="1.33"), control_plane("b", region="sa-east-1")
    plan = plan_of(*pools, cluster("a", "x"), *planes, region="us-west-2", kubernetes_version="1.34")
    assert [(pool.region, pool.image.source.split("/")[5]) for pool in plan.managed_pools] == [
        ("eu-west-1", "1.33"),
        ("sa-east-1", "1.34"),
        ("us-west-2", "1.34"),
    ]


def test_a_region_that_the_catalogue_lacks_is_a_warning():
    plan = plan_of(machine_pool(), node_group(availabilityZones=["xx-new-1a"]), control_plane(region="xx-new-1"))
    assert [(rule, severity) for rule, severity, _ in brief(plan)] == [("facts-missing", "warning")]


def test_only_what_no_managed_pool_uses_is_skipped():
    config, reference = bootstrap_config("EKSConfig")
    topology = cluster("other", "other") | {"spec": {"topology": {"version": "v1.32.0"}}}
    others = config | {"metadata": {"name": "unused"}}, topology, cluster("prod", "prod"), control_plane()
    plan = plan_of(machine_pool(bootstrap=reference), node_group(), config, *others)
    assert [entry.object for entry in plan.skipped] == ["Cluster/other", "EKSConfig/unused"]
    assert [finding.object for finding in plan.findings] == ["EKSConfig/unused", "Cluster/other"]


def test_each_row_that_holds_for_every_kind():
    edits = [
        ("replace", machine_pool(cluster="other")),
        ("in-place", machine_pool(bootstrap={"dataSecretName": ""})),
        ("in-place", with_metadata(labels={"a": "b"})),
        ("in-place", machine_pool(minReadySeconds=5)),
        ("in-place", machine_pool(deletion={"nodeDrainTimeoutSeconds": 5})),
        ("in-place", machine_pool(readinessGates=[{"conditionType": "Ready"}])),
        ("in-place", machine_pool(failureDomain="us-east-1a")),
        ("in-place", machine_pool(metadata={"annotations": {"cluster.x-k8s.io/replicas-managed-by": "other"}})),
    ]
    old = machine_pool(), node_group()
    found = [pool_diffs(old, (new, node_group()))[0] for _, new in edits]
    found += pool_diffs(old, (machine_pool("other", metadata={"name": "web"}), node_group("other")))
    assert [pool.action for pool in found] == [*(action for action, _ in edits), "replace"]
    changes = [change for pool in found for change in pool.changes]
    assert [change.field for change in changes if change.refused] == [
        "spec.clusterName",
        "spec.template.spec.clusterName",
    ]
    for rule in MACHINE_POOL_EDITS:
        assert any(change.field.startswith(f"spec.{rule.field}") and change.source == rule.source for change in changes)


def test_moving_to_v1beta2_is_no_edit():
    old = as_v1beta1(machine_pool(nodeDrainTimeout="5m"))
    old["spec"]["minReadySeconds"] = 10
    new = machine_pool(deletion={"nodeDrainTimeoutSeconds": 300}, minReadySeconds=10)
    assert [pool.action for pool in pool_diffs((old, node_group()), (new, node_group()))] == ["none"]


def test_a_placeholder_for_a_whole_spec_is_not_taken_for_the_defaults():
    hidden = machine_pool(), node_group() | {"spec": "${SPEC}"}
    (pool,) = pool_diffs((machine_pool(), node_group()), hidden)
    assert (pool.action, [change.refused for change in pool.changes]) == ("may-replace", [False])
    assert [pool.action for pool in pool_diffs(hidden, hidden)] == ["none"]
