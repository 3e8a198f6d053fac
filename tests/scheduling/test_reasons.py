"""A pod that fits nowhere is told the one constraint that stopped it in each NodePool, and how near it came."""

import pytest

from nodeyard.apis.labels import ARCH, HOSTNAME, INSTANCE_TYPE, ZONE
from tests.scheduling import kit
from tests.scheduling.kit import GPU, expression, pod, pool, replicas, schedule

LISTENING = {"containers": [kit.container(ports=[{"containerPort": 80, "hostPort": 80}])]}
TAINTED = {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]}


@pytest.mark.parametrize(
    ("objects", "pool_fields", "constraint", "message"),
    [
        (
            [pod(memory="70Gi")],
            {},
            "resources",
            "needs 70Gi memory; the largest instance type allowed here, m.large, has 64Gi",
        ),
        (
            [pod(cpu="16"), kit.workload("DaemonSet", pod("agent", "100m"))],
            {},
            "resources",
            "needs 16 CPU; the largest instance type allowed here, m.large, "
            "has 15900m allocatable after DaemonSet pods",
        ),
        (
            [pod(containers=[kit.container(resources={"limits": {GPU: 1}})])],
            {},
            "resources",
            f"needs 1 {GPU}; no instance type allowed here has any",
        ),
        (
            [pod(memory="65537Mi")],
            {},
            "resources",
            "needs 64.1Gi memory; the largest instance type allowed here, m.large",
        ),
        ([pod(memory="9Ei")], {}, "resources", "needs an impossible amount of memory; the largest instance type"),
        ([pod(memory="70Gi")], TAINTED, "taint", "does not tolerate the taint gpu=yes:NoSchedule"),
        (
            [pod(nodeSelector={ARCH: "amd64", ZONE: "d"})],
            {},
            "requirement",
            f"needs {ZONE} In [d]; the NodePool's nodes have a, b, c",
        ),
        (
            [pod(nodeSelector={"team": "x"})],
            {},
            "requirement",
            "needs team In [x]; the NodePool's nodes have no such label",
        ),
        ([pod(nodeSelector={HOSTNAME: "x"})], {}, "requirement", "which only an existing node can meet"),
        (
            [pod(volumes=kit.mounting("data")), *kit.bound_volume("data", "d")],
            {},
            "requirement",
            f"with its volumes, needs {ZONE} In [d]",
        ),
        (
            [pod(**LISTENING), kit.workload("DaemonSet", pod("proxy", **LISTENING))],
            {},
            "host-port",
            "needs host port 80/TCP, which the DaemonSet default/proxy has on every node",
        ),
        (
            replicas(4, affinity=kit.apart(kit.term("web", ZONE))),
            {},
            "topology",
            f"pod anti-affinity to app=web on {ZONE} rules out every domain that it can use here: a, b, c",
        ),
        ([pod(affinity=kit.near(kit.term("db", HOSTNAME)))], {}, "topology", "and no such pod runs"),
        (
            replicas(4, topologySpreadConstraints=[kit.spread("web", minDomains=4)]),
            {},
            "topology",
            "there are only 3 of its 4 minDomains",
        ),
        (
            [pod(cpu="8")],
            {"requirements": [expression(INSTANCE_TYPE, "Exists", minValues=2)]},
            "min-values",
            f"asks for 2 values of {INSTANCE_TYPE}; the instance types that fit show 1",
        ),
        (
            [pod(cpu="8")],
            {"limits": {"cpu": "10"}},
            "limit",
            "the NodePool's limit of 10 cpu has 10 left; the smallest instance type that fits has 16",
        ),
        (replicas(2, cpu="16"), {"limits": {"nodes": "1"}}, "limit", "the NodePool is at its limit of 1 node"),
        ([pod()], {"requirements": [expression(ARCH, "In", "s390x")]}, "pool", "allows no instance type"),
    ],
)
def test_the_constraint_and_how_near_it_came(objects, pool_fields, constraint, message):
    [entry] = schedule(objects, [pool(**pool_fields)]).unschedulable
    [error] = entry.errors
    assert error.constraint == constraint
    assert message in error.message and entry.reason == f"NodePool default: {error.message}"


def test_an_unavailable_offering_does_not_read_like_a_wrong_requirement():
    [entry] = schedule([pod(cpu="8")], is_available=lambda name, _: name != "m.large").unschedulable
    assert "every offering that fits is unavailable for now, such as m.large (on-demand, a)" in entry.reason


def test_the_nearest_pool_comes_first_and_pools_that_fail_alike_are_named_together():
    [entry] = schedule([pod(cpu="20")], [pool("a"), pool("gpu", weight=9, **TAINTED), pool("b")]).unschedulable
    assert [error.pool for error in entry.errors] == ["b", "a", "gpu"]
    assert (
        entry.reason.startswith("NodePools b, a: needs 20 CPU;")
        and " | NodePool gpu: does not tolerate" in entry.reason
    )


def test_a_preference_is_never_the_reason():
    wish = {"weight": 1, "preference": {"matchExpressions": [expression(ZONE, "In", "d")]}}
    [entry] = schedule([pod(cpu="20", affinity={"nodeAffinity": {kit.PREFERRED: [wish]}})]).unschedulable
    assert entry.errors[0].constraint == "resources"


@pytest.mark.parametrize(
    ("spec", "storage", "reason"),
    [
        ({"resourceClaims": [{"name": "gpu"}]}, [], "no node is launched for dynamic resource allocation"),
        ({"schedulingGates": [{"name": "wait"}]}, [], "it has schedulingGates"),
        ({"volumes": kit.mounting("data")}, [], "its volume claim data is missing"),
        ({"volumes": kit.mounting("data")}, [kit.claim("data")], "has no StorageClass"),
        (
            {"volumes": kit.mounting("data")},
            [kit.claim("data", storageClassName="disk"), kit.storage_class("disk", mode="Immediate")],
            "its class disk is not WaitForFirstConsumer",
        ),
        (
            {"volumes": kit.mounting("x", "y")},
            [*kit.bound_volume("x", "a"), *kit.bound_volume("y", "b")],
            "no one node can reach all of its volumes",
        ),
    ],
)
def test_causes_that_no_pool_can_help(spec, storage, reason):
    [entry] = schedule([pod(**spec), *storage]).unschedulable
    assert reason in entry.reason and not entry.errors


def test_a_daemonset_has_its_host_port_only_where_an_open_label_may_select_it():
    proxy = kit.workload("DaemonSet", pod("proxy", nodeSelector={"team": "a"}, **LISTENING))
    pods = [pod("elsewhere", nodeSelector={"team": "b"}, **LISTENING), pod("anywhere", **LISTENING)]
    result = schedule([*pods, proxy], [pool(requirements=[expression("team", "In", "a", "b")])])
    assert [(node.labels["team"], [each.name for each in node.pods]) for node in result.nodes] == [("b", ["elsewhere"])]
    [entry] = result.unschedulable
    assert "default/proxy may have on any node, since the NodePool leaves team open" in entry.reason
