"""The real kube-scheduler binds a batch's pods as they were planned, and no failure leaves a node closed."""

from collections import Counter

from tests.rig.cluster import chart
from tests.rig.cluster.autoscaling import (
    LONG_LEASE,
    QUICK,
    TYPE,
    await_pending,
    await_running,
    daemon_set,
    deployment,
    requiring,
)
from tests.rig.cluster.cluster import cluster_on, condition
from tests.rig.kubernetes.processes import eventually
from tests.rig.kubernetes.runtime import SkippingClock
from tests.scheduling.kit import spread

FLAGS = "--controllers=nodeclasses,nodeclaims,provisioning", *QUICK, LONG_LEASE


def large_nodes_join_first(cluster, **small_pods):
    """Left alone, kube-scheduler puts the small pods on the large nodes, and the large pods then need others."""
    cluster.kubelets.joins = lambda instance: instance.labels[TYPE] == "m5.xlarge"
    agent = daemon_set("agent")
    del agent["spec"]["template"]["spec"]["tolerations"]
    pool = cluster.pool(node=requiring("m5.xlarge", "c5.large"))
    cluster.apply(cluster.cloud.node_class(), pool, agent, deployment("small", 2, "1500m", **small_pods))
    await_pending(cluster, 2)
    cluster.apply(deployment("large", 2, "3", nodeSelector={TYPE: "m5.xlarge"}))
    await_pending(cluster, 4)


def await_waiting(cluster):
    def reasons():
        return Counter(condition(claim, "Initialized").get("reason") for claim in cluster.api.list("NodeClaim"))

    eventually(lambda: reasons()["WaitingForBatch"] == 2)


def placed(cluster, app):
    types = {node["metadata"]["name"]: node["metadata"]["labels"][TYPE] for node in cluster.api.list("Node")}
    return [types.get(pod["spec"].get("nodeName")) for pod in cluster.api.list("Pod", labels=f"app={app}")]


def closed(cluster):
    return [
        node for node in cluster.api.list("Node") if node["spec"].get("unschedulable") or node["spec"].get("taints")
    ]


def test_nodes_wait_for_their_batch_while_daemon_sets_start_and_then_take_their_own_pods(aws):
    # Each of these has a node to itself, and so can be nominated despite its spread.
    large_nodes_join_first(aws, topologySpreadConstraints=[spread("small")])
    aws.start_operator(*FLAGS)
    await_waiting(aws)
    eventually(lambda: placed(aws, "agent") == ["m5.xlarge"] * 2)
    assert placed(aws, "small") == placed(aws, "large") == [None, None]
    # Kubernetes' node controller, which does not run here, adds this to a cordoned node.
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    aws.api.patch("Node", closed(aws)[0]["metadata"]["name"], {"spec": {"taints": [taint]}})

    aws.kubelets.joins = lambda _: True
    await_running(aws)
    aws.settled(4)
    assert (placed(aws, "small"), placed(aws, "large")) == (["c5.large"] * 2, ["m5.xlarge"] * 2)
    assert len(aws.witness.created) == 4 and not closed(aws)
    assert not [each for each in aws.writes() if each.startswith(("patch pods ", "create pods/binding"))]


def test_steering_holds_the_plan_for_pods_that_must_spread(aws):
    large_nodes_join_first(aws, topologySpreadConstraints=[spread("small")])
    aws.start_operator(*FLAGS, "--steer-pods")
    await_waiting(aws)
    aws.kubelets.joins = lambda _: True
    await_running(aws)
    aws.settled(4)
    assert placed(aws, "small") == ["c5.large"] * 2 and not closed(aws)
    uids = {node["metadata"]["name"]: node["metadata"]["uid"] for node in aws.api.list("Node")}
    for pod in aws.api.list("Pod", labels="app!=agent"):
        assert pod["spec"]["tolerations"][-1]["value"] == uids[pod["spec"]["nodeName"]]


def test_a_slow_node_and_a_missing_permission_only_delay_the_pods(plane, caplog):
    with cluster_on(plane) as aws:
        large_nodes_join_first(aws)
        clock = SkippingClock()
        aws.start_operator(*FLAGS, "--steer-pods", clock=clock)
        await_waiting(aws)
        chart.install_roles(plane, clusterName="demo", cloud="aws", controllers=["nodeclasses", "nodeclaims"])
        clock.skip(31)
        eventually(lambda: not closed(aws))
        eventually(lambda: "m5.xlarge" in placed(aws, "small") + placed(aws, "large"))
        assert "more nodes than were planned" in caplog.text


def test_no_node_stays_closed_when_the_operator_shuts_down_or_restarts(aws):
    large_nodes_join_first(aws)
    with aws.operator(*FLAGS):
        await_waiting(aws)
        cordoned, steered = closed(aws)
    assert not closed(aws)

    # This is what a crash would have left.
    annotations = cordoned["metadata"]["annotations"]
    left = {"metadata": {"annotations": annotations}, "spec": {"unschedulable": True}}
    aws.api.patch("Node", cordoned["metadata"]["name"], left)
    reserved = {"key": "nodeyard/reserved-for-pods", "value": "any", "effect": "NoSchedule"}
    # Someone else has cordoned this one since, and that stays.
    aws.api.patch("Node", steered["metadata"]["name"], {"spec": {"taints": [reserved], "unschedulable": True}})
    aws.start_operator("--controllers=nodeclasses,nodeclaims")
    eventually(lambda: [node["spec"] for node in closed(aws)] == [steered["spec"]])
