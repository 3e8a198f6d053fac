"""Expiry, interruption and repair, each under a budget that allows nothing."""

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from nodeyard.kube.clock import timestamp
from tests.rig.aws.account import send_event
from tests.rig.cluster.autoscaling import (
    DO_NOT_DISRUPT,
    EVERY_CONTROLLER,
    LONG_LEASE,
    QUICK,
    TYPE,
    ZONE,
    await_pending,
    await_running,
    claim_names,
    daemon_set,
    deployment,
    requiring,
)
from tests.rig.cluster.cluster import metric
from tests.rig.kubernetes.processes import eventually
from tests.rig.kubernetes.runtime import SkippingClock

CLOSED = {"budgets": [{"nodes": "0"}]}


def name_of(claim):
    return claim["metadata"]["name"]


def test_notices_from_the_queue_replace_nodes_and_a_rebalance_only_informs(aws):
    aws.apply(aws.cloud.node_class(), aws.pool(node=requiring("m5.large", bought="spot"), disruption=CLOSED))
    aws.apply(deployment("web", 4))
    await_pending(aws, 4)
    operator = aws.start_operator(EVERY_CONTROLLER, *QUICK, "--interruption-queue=demo")
    await_running(aws)
    claims = dict(zip(("rebalance", "spot", "health", "stopping"), aws.settled(4), strict=True))
    send_event(aws.cloud.fake, "demo", "spot", "i-0123456789abcdef0")
    for kind, claim in claims.items():
        send_event(aws.cloud.fake, "demo", kind, claim["status"]["providerID"].rpartition("/")[2])
    eventually(lambda: claim_names(aws) & set(map(name_of, claims.values())) == {name_of(claims["rebalance"])})
    await_running(aws)
    assert aws.events("SpotRebalanceRecommendation", name_of(claims["rebalance"]))
    assert aws.events("SpotInterrupted", name_of(claims["spot"]))
    assert metric(operator, "karpenter_interruption_received_messages_total", message_type="spot_interrupted") == 1

    # The offering that was taken back is avoided.
    zones = [claim["metadata"]["labels"][ZONE] for claim in aws.settled(4)]
    assert any(zone != claims["spot"]["metadata"]["labels"][ZONE] for zone in zones)


def test_an_evicted_azure_spot_instance_is_replaced(azure):
    clock = SkippingClock()
    azure.apply(azure.cloud.node_class(), azure.pool(node=requiring(bought="spot"), disruption=CLOSED))
    azure.apply(deployment("web", 1))
    azure.start_operator(EVERY_CONTROLLER, *QUICK, LONG_LEASE, clock=clock)
    await_running(azure)
    (evicted,) = azure.settled(1)
    # Garbage collection would take a NotReady Node's NodeClaim first, as often as not.
    azure.kubelets.are_missed = False
    azure.cloud.lose(evicted["status"]["providerID"])
    clock.skip(31)
    eventually(lambda: azure.events("SpotInterrupted", name_of(evicted)))
    azure.kubelets.are_missed = True
    eventually(lambda: name_of(evicted) not in claim_names(azure))
    azure.settled(1)
    await_running(azure)


def test_a_claim_expires_by_its_own_age_and_its_drain_spares_a_protected_pod(aws):
    clock = SkippingClock()
    pool = aws.pool(node=requiring("m5.large") | {"expireAfter": "1h"}, disruption=CLOSED)
    aws.apply(aws.cloud.node_class(), pool, deployment("job", 1, annotations={DO_NOT_DISRUPT: "true"}))
    aws.start_operator(EVERY_CONTROLLER, *QUICK, LONG_LEASE, clock=clock)
    await_running(aws)
    (claim,) = aws.settled(1)
    aws.api.patch("NodePool", "default", {"spec": {"template": {"spec": {"expireAfter": "Never"}}}})
    aws.reports("NodeClaim", name_of(claim), "Drifted", "True")
    assert "deletionTimestamp" not in aws.api.get("NodeClaim", name_of(claim))["metadata"]

    clock.skip(3601)
    eventually(lambda: aws.events("FailedDraining"))
    assert aws.witness.created == [name_of(claim)]
    (pod,) = aws.api.list("Pod")
    aws.api.patch("Pod", pod["metadata"]["name"], {"metadata": {"annotations": {DO_NOT_DISRUPT: None}}})
    eventually(lambda: name_of(claim) not in claim_names(aws))
    await_running(aws)


def test_an_unhealthy_node_is_repaired_unless_many_are(aws):
    clock = SkippingClock()
    aws.apply(aws.cloud.node_class(), aws.pool(node=requiring("m5.large"), replicas=3, disruption=CLOSED))
    aws.start_operator(EVERY_CONTROLLER, *QUICK, LONG_LEASE, "--feature-gates=NodeRepair=true", clock=clock)
    first, second, _ = aws.settled(3)

    def report(claim, state):
        conditions = [{"type": "KernelReady", "status": state, "lastTransitionTime": timestamp(clock.now())}]
        path = aws.api.path("Node", claim["status"]["nodeName"]) + "/status"
        aws.api.request("PATCH", path, {"status": {"conditions": conditions}}, "application/strategic-merge-patch+json")

    report(first, "False")
    report(second, "False")

    def is_blocked():
        clock.skip(600)
        return aws.events("NodeRepairBlocked")

    assert "2 of its NodePool's 3 nodes are unhealthy" in eventually(is_blocked)[0]
    report(second, "True")
    eventually(lambda: clock.skip(10) or name_of(first) not in claim_names(aws))
    assert name_of(second) in claim_names(aws)


def test_the_metrics_of_karpenter_s_dashboards(aws):
    aws.apply(aws.cloud.node_class(), aws.pool(node=requiring("m5.large"), limits={"cpu": "10"}))
    aws.apply(daemon_set("agent"), deployment("web", 1, "500m"))
    operator = aws.start_operator(EVERY_CONTROLLER, *QUICK)
    await_running(aws)
    (claim,) = aws.settled(1)

    def probe():
        text = generate_latest(operator.probes.runtime.metrics.registry).decode()
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

        def value(name, /, **labels):
            return [s.value for s in samples if s.name == f"karpenter_{name}" and labels.items() <= s.labels.items()]

        node = {"node_name": claim["status"]["nodeName"], "nodepool": "default", "resource_type": "cpu"}
        node |= {"instance_type": claim["metadata"]["labels"][TYPE], "capacity_type": "on-demand", "arch": "amd64"}
        assert value("nodes_allocatable", **node, managed="true", instance_family="m5") == [1.93]
        assert value("nodes_total_pod_requests", **node) == [0.6]
        assert value("nodes_total_daemon_requests", **node) == [0.1]
        assert value("nodepools_limit", nodepool="default", resource_type="cpu") == [10]
        assert value("nodepools_usage", nodepool="default", resource_type="cpu") == [2]
        assert value("nodepools_allowed_disruptions", nodepool="default", reason="Drifted") == [1]
        assert value("pods_state", phase="Running", ready="true", instance_type="m5.large", managed="true") == [1, 1]
        assert value("pods_startup_duration_seconds", quantile="0.5")[0] > 0
        assert value("voluntary_disruption_eligible_nodes", reason="underutilized") == [1]
        assert value("cluster_state_synced") == value("cluster_state_node_count") == [1]
        return True

    eventually(probe)
