"""Provisioning and consolidation, with the real API server, scheduler and controller manager."""

import json
import subprocess
from collections import Counter

import pytest
import yaml

from nodeyard.disruption.rebinding import Rebinding
from tests.rig.cluster.autoscaling import (
    BOUGHT,
    DO_NOT_DISRUPT,
    EVERY_CONTROLLER,
    QUICK,
    TYPE,
    await_pending,
    await_running,
    bill,
    claim_names,
    daemon_set,
    deployment,
    pod_budget,
    requiring,
    scale,
)
from tests.rig.cluster.cluster import NODEYARD, await_passes, condition, metric
from tests.rig.kubernetes.processes import eventually


def simulated(cluster, folder, manifests):
    (folder / "all.yaml").write_text(yaml.safe_dump_all(manifests))
    command = [*NODEYARD, "simulate", str(folder / "all.yaml"), "--live", *cluster.cloud.flags, "-o", "json"]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


@pytest.mark.parametrize("pods", [100, pytest.param(500, marks=pytest.mark.soak)])
def test_from_0_to_many_pods_to_a_few_to_0(aws, tmp_path, pods):
    pool = aws.pool(node=requiring(), disruption={"consolidateAfter": "0s", "budgets": [{"nodes": "50%"}]})
    manifests = [aws.cloud.node_class(), pool, daemon_set("agent"), deployment("web", pods, "250m", "512Mi")]
    aws.witness.budgets["default"] = "50%"
    aws.apply(*manifests)
    planned = simulated(aws, tmp_path, manifests)
    await_pending(aws, pods)

    aws.start_operator(EVERY_CONTROLLER, *QUICK)
    await_running(aws, 200)
    claims = aws.settled(len(planned["nodes"]))
    launched = Counter((claim["metadata"]["labels"][TYPE], claim["metadata"]["labels"][BOUGHT]) for claim in claims)
    assert launched == Counter((node["instanceType"], node["capacityType"]) for node in planned["nodes"])
    assert len(aws.witness.created) == len(claims)
    assert abs(bill(aws) - planned["price"]) < 1e-6

    scale(aws, "web", pods // 25)
    # With the daemons, a twenty-fifth of the pods need a little more than that share of the nodes.
    eventually(lambda: bill(aws) < planned["price"] / 8, 120, "the bill falls")
    await_running(aws)
    eventually(lambda: any("to save $" in message for message in aws.events("DisruptionTerminating")), 120)

    scale(aws, "web", 0)
    aws.settled(0)
    assert not aws.cloud.machine_ids()


def test_a_pod_that_fits_nowhere_gets_the_reason_of_simulate_and_limits_hold(aws, tmp_path):
    pool = aws.pool(node=requiring("m5.large"), limits={"cpu": "4"})
    manifests = [aws.cloud.node_class(), pool, deployment("huge", 1, "1", "70Gi")]
    aws.apply(*manifests, deployment("web", 3, "1500m"))
    operator = aws.start_operator(EVERY_CONTROLLER, *QUICK)
    (unschedulable_pods,) = simulated(aws, tmp_path, manifests)["unschedulable"]
    assert "70Gi" in unschedulable_pods["reason"]
    eventually(lambda: unschedulable_pods["reason"] in aws.events("FailedScheduling"))
    eventually(lambda: any("limit" in message for message in aws.events("FailedScheduling")))
    aws.settled(2)
    await_passes(operator, "provisioner")
    assert len(aws.witness.created) == 2
    assert metric(operator, "karpenter_scheduler_unschedulable_pods_count") == 2


def test_nodes_on_their_way_count_also_after_a_restart(azure):
    azure.kubelets.joins = lambda _: False
    azure.apply(azure.cloud.node_class(), azure.pool(node=requiring()), deployment("web", 6))
    await_pending(azure, 6)
    with azure.operator(EVERY_CONTROLLER, *QUICK) as operator:
        eventually(azure.cloud.machine_ids)
        await_passes(operator, "provisioner", 3)
        first = claim_names(azure)
    operator = azure.start_operator(EVERY_CONTROLLER, *QUICK)
    eventually(lambda: metric(operator, "karpenter_scheduler_scheduling_duration_seconds_count") >= 2)
    azure.kubelets.joins = lambda _: True
    await_running(azure)
    assert set(azure.witness.created) == first

    scale(azure, "web", 0)
    azure.settled(0)


def test_a_node_says_what_blocks_it_and_is_replaced_by_a_cheaper_one_once_nothing_does(aws, monkeypatch):
    # Any order would do for these pods, and the test is to see one kept.
    monkeypatch.setattr(Rebinding, "merged_steps", lambda rebinding, _: rebinding.steps)
    aws.apply(aws.cloud.node_class(), aws.pool(node=requiring("m5.large", "m5.2xlarge")))
    aws.apply(deployment("big", 1, "6"), deployment("small", 1, "500m"), pod_budget("small", maxUnavailable=0))
    aws.apply(deployment("a-tiny", 1, "100m"))
    await_pending(aws, 3)
    operator = aws.start_operator(EVERY_CONTROLLER, *QUICK)
    (claim,) = aws.settled(1)
    node = claim["status"]["nodeName"]
    await_running(aws)

    def is_blocked_by(cause):
        eventually(lambda: any(cause in message for message in aws.events("DisruptionBlocked", node)), what=cause)
        assert aws.witness.created == [claim["metadata"]["name"]]

    scale(aws, "big", 0)
    is_blocked_by("the PodDisruptionBudget default/small allows no eviction")
    aws.api.patch("Node", node, {"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}})
    is_blocked_by(f"the node has {DO_NOT_DISRUPT}")
    aws.api.delete("PodDisruptionBudget", "small")
    aws.api.patch("NodePool", "default", {"spec": {"disruption": {"budgets": [{"nodes": "0"}]}}})
    aws.api.patch("Node", node, {"metadata": {"annotations": {DO_NOT_DISRUPT: None}}})
    is_blocked_by("a disruption budget of NodePool default allows no node to be disrupted as Underutilized now")
    status = eventually(lambda: (c := aws.api.list("NodeClaim")[0]) and condition(c, "Consolidatable") and c["status"])
    assert "lastPodEventTime" in status

    aws.kubelets.turns_ready = lambda _: False
    aws.api.patch("NodePool", "default", {"spec": {"disruption": {"budgets": [{"nodes": "1"}]}}})
    eventually(lambda: aws.events("DisruptionWaitingReadiness", node) and len(aws.api.list("Node")) == 2)
    assert not aws.witness.moved
    aws.kubelets.turns_ready = lambda _: True
    eventually(lambda: aws.witness.moved)
    (cheaper,) = aws.settled(1)
    await_running(aws)
    assert cheaper["metadata"]["labels"][TYPE] == "m5.large"
    (said,) = eventually(lambda: aws.events("DisruptionTerminating", node))
    assert said.endswith("with 1 m5.large (on-demand), moving 2 pods, to save $0.2880 an hour ($210.24 a month)")
    first, second = (each for each in aws.writes(status=201) if each.startswith("create pods/eviction "))
    assert "small" in first and "a-tiny" in second
    predicted = metric(operator, "nodeyard_consolidation_predicted_savings_total", reason="underutilized")
    realized = metric(operator, "nodeyard_consolidation_realized_savings", reason="underutilized")
    assert round(predicted, 4) == round(realized, 4) == 0.288


def test_the_memory_of_a_real_node_replaces_the_estimate(aws):
    """An m5.large is estimated to have 6903Mi allocatable. These have 200Mi more, and the pod needs half of that."""
    describe = aws.cloud.describe

    def roomier(provider_id):
        machine = describe(provider_id)
        machine.mebibytes += 200
        return machine

    aws.cloud.describe = roomier
    aws.apply(aws.cloud.node_class(), aws.pool(node=requiring("m5.large")), deployment("snug", 2, "1", "7000Mi"))
    aws.start_operator(EVERY_CONTROLLER, *QUICK)
    eventually(lambda: any("m5.large" in message for message in aws.events("FailedScheduling")))
    aws.apply(deployment("first", 1, "100m", "64Mi"))
    await_running(aws)
    aws.settled(2)


def test_a_dry_run_claims_nothing_and_leaves_the_queue_unread(aws, caplog):
    aws.apply(aws.cloud.node_class(), aws.pool(node=requiring("m5.large")), deployment("web", 2))
    await_pending(aws, 2)
    with caplog.at_level("INFO"):
        aws.start_operator(EVERY_CONTROLLER, *QUICK, "--dry-run", "--interruption-queue=demo")
        eventually(lambda: "would launch 2 m5.large (on-demand) for 2 pods" in caplog.text)
    assert not aws.writes() and not aws.cloud.writes() and not aws.cloud.fake.calls_to("ReceiveMessage")
