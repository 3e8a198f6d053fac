"""Nothing that cannot be undone rests on a cache, whether or not the cache knows that it is behind."""

import logging

import httpx2
import pytest

from nodeyard.kube.client import Kube
from nodeyard.kube.clock import timestamp
from nodeyard.kube.errors import ClusterError, Rejected
from tests.operator.cluster.test_termination import PROTECTED, allow_disruptions, attach, one_node, pods_left, run
from tests.rig.cluster.autoscaling import EVERY_CONTROLLER, LONG_LEASE, QUICK, claim_names, pod_budget, requiring
from tests.rig.cluster.cluster import await_passes, condition, metric
from tests.rig.kubernetes.processes import eventually, free_ports
from tests.rig.kubernetes.runtime import SkippingClock

WHEN_EMPTY = {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s", "budgets": [{"nodes": "1"}]}
NEVER = WHEN_EMPTY | {"consolidateAfter": "Never"}
TOLERANT = {"tolerations": [{"operator": "Exists"}]}


@pytest.fixture
def watches(monkeypatch):
    """Maps a plural to its fault. A `lagging` watch ends on time but brings nothing, so its cache cannot tell."""
    faults, real = {}, Kube.watch

    async def watch(kube, resource, *arguments):
        lagged = False
        if faults.get(resource.plural) != "refused":
            async for change in real(kube, resource, *arguments):
                lagged = lagged or resource.plural in faults
                if not lagged:
                    yield change
        if faults.get(resource.plural) == "refused":
            raise Rejected(429, "too many requests")

    monkeypatch.setattr(Kube, "watch", watch)
    monkeypatch.setattr("nodeyard.kube.informer._WATCH_SECONDS", 1)
    monkeypatch.setattr("nodeyard.kube.informer._LONGEST_PAUSE", 0.2)
    return faults


def two_busy_nodes(aws, *flags):
    """Returns the operator, and the nodes of the NodeClaims `a` and `b`. Each has a pod of that name."""
    node = requiring("m5.large")
    aws.apply(aws.cloud.node_class(), aws.pool("by-hand", node=node, disruption=NEVER))
    aws.apply(aws.claim("a", **node), aws.claim("b", **node))
    operator = aws.start_operator(EVERY_CONTROLLER, *QUICK, *flags)
    a, b = (claim["status"]["nodeName"] for claim in aws.settled(2))
    run(aws, aws.pod("a", a), aws.pod("b", b))
    eventually(lambda: len(cache(operator, "pods").all()) == 2)
    set_disruption(aws, WHEN_EMPTY)
    eventually(lambda: any("WhenEmpty" in message for message in aws.events("Unconsolidatable", "a")))
    return operator, a, b


def cache(operator, plural):
    return next(each for each in operator.probes.runtime._informers if each.resource.plural == plural)


def set_disruption(aws, disruption):
    aws.api.patch("NodePool", "by-hand", {"spec": {"disruption": disruption}})


def rollback(aws):
    """Returns why a command was rolled back, unless it has deleted a NodeClaim."""
    return eventually(
        lambda: deleted_claims(aws) or [e for e in aws.events("DisruptionBlocked") if "rolled back" in e]
    )[0]


def deleted_claims(aws):
    return [each for each in aws.writes() if each.startswith("delete nodeclaims")]


def refuse(operator, watches, plural):
    watches[plural] = "refused"
    eventually(lambda: metric(operator, "nodeyard_cache_stale", resource=plural))


def test_a_stale_cache_is_shown_and_suspends_disruption_until_it_is_current(aws, watches, caplog):
    caplog.set_level(logging.INFO, "nodeyard")
    (port,) = free_ports(1)
    operator, _, _ = two_busy_nodes(aws, f"--health-port={port}")
    refuse(operator, watches, "poddisruptionbudgets")
    ready = httpx2.get(f"http://127.0.0.1:{port}/readyz", trust_env=False)
    assert (ready.status_code, ready.text) == (503, "poddisruptionbudgets: too many requests\n")
    eventually(lambda: "voluntary disruption is suspended" in caplog.text)
    aws.api.delete("Pod", "a")
    await_passes(operator, "disruption", 5)
    assert not aws.events("ConsolidationCandidate")

    watches.clear()
    eventually(lambda: claim_names(aws) == {"b"})
    assert httpx2.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).status_code == 200
    assert "voluntary disruption has resumed" in caplog.text


def test_a_node_is_not_empty_if_the_api_server_has_a_pod_on_it(aws, watches):
    operator, a, _ = two_busy_nodes(aws)
    set_disruption(aws, NEVER)
    eventually(lambda: not condition(aws.api.get("NodeClaim", "a"), "Consolidatable"))
    aws.api.delete("Pod", "a")
    eventually(lambda: len(cache(operator, "pods").all()) == 1)
    watches["pods"] = "lagging"
    run(aws, aws.pod("job", a, metadata=PROTECTED))
    set_disruption(aws, WHEN_EMPTY)
    assert f"a pod has been bound to {a}" in rollback(aws)
    assert not deleted_claims(aws)


def test_budgets_are_counted_on_the_api_server(aws, watches):
    def require_that_it_waits(passes=2):
        await_passes(operator, "disruption.queue", passes, or_until=lambda: deleted_claims(aws))
        assert not deleted_claims(aws)

    operator, _, b = two_busy_nodes(aws)
    watches |= {"nodes": "lagging", "nodepools": "lagging"}
    aws.kubelets.turns_ready = lambda _: False
    aws.api.patch("Node", b, {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, subresource="status")
    aws.api.delete("Pod", "a")
    eventually(lambda: condition(aws.api.get("NodeClaim", "a"), "DisruptionReason") or deleted_claims(aws))
    require_that_it_waits()

    # A command that has begun waits too, though its budget has room again.
    refuse(operator, watches, "daemonsets")
    require_that_it_waits(1)
    aws.api.patch("Node", b, {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, subresource="status")
    require_that_it_waits()

    set_disruption(aws, {"budgets": [{"nodes": "0"}]})
    del watches["daemonsets"]
    assert "allows no node to be disrupted" in rollback(aws)
    assert not deleted_claims(aws)


def test_an_unseen_pod_disruption_budget_that_never_allows_an_eviction_keeps_its_node(aws, watches):
    two_busy_nodes(aws)
    watches["poddisruptionbudgets"] = "lagging"
    aws.apply(pod_budget("a", maxUnavailable=0), pod_budget("b", maxUnavailable=0))
    set_disruption(aws, {"consolidationPolicy": "WhenEmptyOrUnderutilized"})
    assert "never allows the eviction" in rollback(aws)
    assert not deleted_claims(aws)


def test_a_do_not_disrupt_annotation_that_came_unseen_keeps_its_node(aws, watches):
    two_busy_nodes(aws)
    watches["pods"] = "lagging"
    for name in ("a", "b"):
        aws.api.patch("Pod", name, {"metadata": PROTECTED})
    set_disruption(aws, {"consolidationPolicy": "WhenEmptyOrUnderutilized"})
    assert "do-not-disrupt" in rollback(aws)
    assert not deleted_claims(aws)


def test_a_drain_goes_by_the_api_server_s_pods_and_attachments(aws, watches):
    aws.apply(aws.cloud.node_class(), aws.claim("only"))
    operator = aws.start_operator()
    node = aws.settled(1)[0]["status"]["nodeName"]
    run(aws, aws.pod("annotated", node))
    eventually(cache(operator, "pods").all)
    watches["pods"] = "lagging"
    refuse(operator, watches, "volumeattachments")
    aws.api.patch("Pod", "annotated", {"metadata": PROTECTED})
    run(aws, aws.pod("unseen", node))
    attach(aws, node)

    aws.api.delete("NodeClaim", "only")
    eventually(lambda: len(pods_left(aws)) < 2)
    assert pods_left(aws) == {"annotated"}
    eventually(lambda: aws.events("FailedDraining", node))
    aws.api.patch("Pod", "annotated", {"metadata": {"annotations": None}})
    eventually(lambda: aws.events("AwaitingVolumeDetachment", node) or not aws.cloud.machine_ids())
    assert aws.cloud.machine_ids()
    aws.reports("NodeClaim", "only", "VolumesDetached", "Unknown")
    aws.api.delete("VolumeAttachment", "data")
    aws.settled(0)


def test_a_pod_that_comes_to_a_draining_node_despite_its_taint_keeps_its_budget(aws):
    node = one_node(aws)
    run(aws, aws.pod("first", node, **TOLERANT))
    allow_disruptions(aws, "first", 0)
    aws.api.delete("NodeClaim", "only")
    eventually(lambda: any("default/first" in each for each in aws.events("FailedDraining", node)))
    began = aws.api.get("NodeClaim", "only")["metadata"]["deletionTimestamp"]
    eventually(lambda: timestamp(SkippingClock().now()) > began)
    allow_disruptions(aws, "successor", 0)
    run(aws, aws.pod("successor", node, **TOLERANT))
    allow_disruptions(aws, "first", 1)
    eventually(lambda: "default/successor" in str(aws.events("FailedDraining", node)) or not aws.cloud.machine_ids())
    assert len(aws.cloud.machine_ids()) == 1

    # The drain does not wait for it to end, since its own successor could be bound here in turn.
    aws.kubelets.ends = lambda _: False
    allow_disruptions(aws, "successor", 1)
    aws.settled(0)
    assert "create pods/eviction successor" in aws.writes(status=201)


def test_a_static_nodepool_counts_on_the_api_server_and_a_lost_reply_doubles_no_nodeclaim(aws, watches, monkeypatch):
    # The watch that is open must outlast the controller's first retry.
    monkeypatch.setattr("nodeyard.kube.informer._WATCH_SECONDS", 20)
    aws.apply(aws.cloud.node_class(), aws.pool(replicas=1))
    operator = aws.start_operator()
    aws.settled(1)
    real = Kube.create

    async def lose_reply(kube, resource, obj):
        reply = await real(kube, resource, obj)
        if resource.kind == "NodeClaim":
            monkeypatch.setattr(Kube, "create", real)
            watches["nodeclaims"] = "refused"
            raise ClusterError("the reply was lost")
        return reply

    watches["nodeclaims"] = "lagging"
    monkeypatch.setattr(Kube, "create", lose_reply)
    aws.apply(aws.pool(replicas=2))
    eventually(lambda: metric(operator, "nodeyard_cache_stale", resource="nodeclaims") or len(claim_names(aws)) > 2)
    await_passes(operator, "nodepool.replicas", or_until=lambda: len(claim_names(aws)) > 2)
    assert len(claim_names(aws)) == 2
    watches.clear()
    aws.settled(2)

    # Someone else has deleted the NodeClaim that would have stayed.
    watches["nodeclaims"] = "lagging"
    aws.api.delete("NodeClaim", max(claim_names(aws)))
    done = {"controller": "nodepool.replicas", "result": "success"}
    before = metric(operator, "controller_runtime_reconcile_total", **done)
    aws.apply(aws.pool(replicas=1))
    eventually(lambda: metric(operator, "controller_runtime_reconcile_total", **done) > before)
    assert not deleted_claims(aws)


def test_no_node_is_launched_for_a_pod_that_a_stale_cache_shows_as_pending(aws, watches):
    aws.apply(aws.cloud.node_class(), aws.pod("gone", None))
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    aws.api.patch("Pod", "gone", {"status": {"conditions": [refused]}}, subresource="status")
    operator = aws.start_operator(EVERY_CONTROLLER, *QUICK)
    aws.reports("EC2NodeClass", "default", "Ready", "True")
    refuse(operator, watches, "pods")
    aws.api.delete("Pod", "gone")
    aws.apply(aws.pool(node=requiring("m5.large")))
    aws.reports("NodePool", "default", "Ready", "True")
    await_passes(operator, "provisioner", 3)
    assert not claim_names(aws)


def test_a_node_that_has_recovered_unseen_is_not_repaired(aws, watches):
    clock = SkippingClock()
    aws.apply(aws.cloud.node_class(), aws.claim("only"))
    operator = aws.start_operator(EVERY_CONTROLLER, LONG_LEASE, "--feature-gates=NodeRepair=true", clock=clock)
    node = aws.settled(1)[0]["status"]["nodeName"]

    def report(state):
        conditions = [{"type": "KernelReady", "status": state, "lastTransitionTime": timestamp(clock.now())}]
        path = aws.api.path("Node", node) + "/status"
        aws.api.request("PATCH", path, {"status": {"conditions": conditions}}, "application/strategic-merge-patch+json")

    def passes():
        return metric(operator, "controller_runtime_reconcile_total", controller="node.health", result="requeue_after")

    report("False")
    eventually(passes)
    watches["nodes"] = "lagging"
    report("True")
    before = passes()
    clock.skip(3600)
    eventually(lambda: passes() > before or deleted_claims(aws))
    assert not deleted_claims(aws)


def test_a_new_leader_starts_only_once_its_caches_have_caught_up(aws, watches, caplog):
    caplog.set_level(logging.INFO, "nodeyard")
    spec = {"holderIdentity": "other", "leaseDurationSeconds": 3600}
    metadata = {"name": "nodeyard", "namespace": "nodeyard"}
    aws._kubeconfig(())
    aws.apply({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})
    aws.start_operator()
    eventually(lambda: "which other holds" in caplog.text)
    aws.api.patch("Lease", "nodeyard", {"spec": {"holderIdentity": ""}}, "nodeyard")
    eventually(lambda: "running nodeclasses" in caplog.text)
    assert "the cache of nodeclaims is current again" in caplog.text.partition("running nodeclasses")[0]


def test_a_release_that_was_withdrawn_unseen_stops_the_command(aws, watches):
    operator, _, _ = two_busy_nodes(aws)
    annotations = {"nodeyard/taken-over": "true", "nodeyard/allow-disruption": "true"}
    aws.api.patch("NodePool", "by-hand", {"metadata": {"annotations": annotations}})
    aws.api.patch("Pod", "a", {"metadata": PROTECTED})
    aws.api.patch("Pod", "b", {"metadata": PROTECTED})
    eventually(lambda: all(pod.do_not_disrupt for pod in cache(operator, "pods").all()))
    set_disruption(aws, {"consolidationPolicy": "WhenEmptyOrUnderutilized"})
    eventually(lambda: aws.events("DisruptionBlocked", "a"))
    watches["nodepools"] = "lagging"
    aws.api.patch("NodePool", "by-hand", {"metadata": {"annotations": {"nodeyard/allow-disruption": None}}})
    aws.api.patch("Pod", "a", {"metadata": {"annotations": None}})
    assert "taken over from Karpenter" in rollback(aws)
    assert not deleted_claims(aws)
