"""What a cloud does not list may still exist, and what it lists may be another account's."""

import pytest

from nodeyard.engine.accounts import WrongAccountError
from nodeyard.kube.informer import Informer
from tests.operator.cluster.test_stale_caches import cache
from tests.rig.aws.account import CA_BUNDLE
from tests.rig.cluster.autoscaling import LONG_LEASE, requiring
from tests.rig.cluster.cluster import await_passes, condition, metric
from tests.rig.kubernetes.processes import eventually
from tests.rig.kubernetes.runtime import SkippingClock


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")


def claims(cluster):
    return [claim["metadata"]["name"] for claim in cluster.api.list("NodeClaim")]


def record_launch(cluster, name, provider_id, *conditions):
    met = {"status": "True", "reason": "Met", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    status = {"providerID": provider_id, "nodeName": name, "conditions": [{"type": each} | met for each in conditions]}
    cluster.api.patch("NodeClaim", name, {"status": status}, subresource="status")


def test_a_deleted_claim_waits_for_the_instance_of_a_lost_reply_and_for_no_other(aws):
    fake, clock = aws.cloud.fake, SkippingClock()
    fake.fleet.unseen_seconds = 3600
    fake.fleet.run_short("c5.large")

    def of(name):
        return lambda call: f"'{name}'" in str(call.params)

    lost = fake.fail("drop", "CreateFleet", after=True, times=None, when=of("landed"))
    dropped = fake.fail("drop", "CreateFleet", times=None, when=of("dropped"))
    aws.apply(aws.cloud.node_class(), *(aws.claim(name, **requiring("m5.large")) for name in ("landed", "dropped")))
    aws.apply(aws.claim("rejected", **requiring("c5.large")))
    aws.start_operator(LONG_LEASE, "--controllers=nodeclasses,nodeclaims", clock=clock)
    eventually(lambda: lost.fired and dropped.fired and "rejected" not in claims(aws))
    for name in claims(aws):
        aws.api.delete("NodeClaim", name)
    eventually(lambda: len(aws.events("AwaitingInstance")) == 2 or len(claims(aws)) < 2)
    assert claims(aws) == ["dropped", "landed"]

    (instance,) = fake.fleet.running()
    instance.visible_at = 0
    eventually(lambda: claims(aws) == ["dropped"])
    assert fake.fleet.running() == []
    clock.skip(300)
    eventually(lambda: claims(aws) == [])


def test_a_claim_whose_request_cannot_be_repeated_is_given_up_and_its_instance_terminated(aws):
    fake, clock = aws.cloud.fake, SkippingClock()
    fake.fleet.unseen_seconds = 3600
    lost = fake.fail("drop", "CreateFleet", after=True, times=None)
    aws.apply(aws.cloud.node_class(), aws.claim("one", **requiring("m5.large")))
    with aws.operator():
        eventually(lambda: lost.fired)
    fake.faults.clear()
    aws.apply(aws.cloud.node_class(tags={"edited": "yes"}))
    aws.start_operator(LONG_LEASE, clock=clock)
    eventually(lambda: condition(aws.api.get("NodeClaim", "one"), "Launched").get("reason") == "LaunchUnconfirmed")
    clock.skip(62)
    eventually(lambda: aws.events("AwaitingInstance"))
    (instance,) = fake.fleet.instances.values()
    instance.visible_at = 0
    aws.settled(0)


def test_a_node_that_is_not_ready_outlives_empty_lists_and_a_force_deleted_one_does_not(aws):
    aws.kubelets.turns_ready = lambda _: False
    aws.apply(aws.cloud.node_class(), aws.claim("kept"), aws.claim("forced"), aws.claim("forced-unwatched"))

    def force_delete(name):
        node = aws.api.get("NodeClaim", name)["status"]["nodeName"]
        aws.api.patch("Node", node, {"metadata": {"finalizers": None}})
        aws.api.delete("Node", node)
        return node

    def not_deleted():
        """Waits until the operator has nothing more to do about any NodeClaim."""
        await_passes(operator, "garbage")
        eventually(lambda: not metric(operator, "workqueue_depth", name="nodeclaim.lifecycle"))
        listed = (claim["metadata"] for claim in aws.api.list("NodeClaim"))
        return [each["name"] for each in listed if "deletionTimestamp" not in each]

    with aws.operator():
        eventually(lambda: sum("nodeyard/tagged" in str(claim) for claim in aws.api.list("NodeClaim")) == 3)
    force_delete("forced-unwatched")
    # An instance that Karpenter launched may have none of our tags.
    aws.api.patch("NodeClaim", "forced", {"metadata": {"annotations": {"nodeyard/launch-requested-by": None}}})
    aws.cloud.fake.handlers["ec2:DescribeInstances"] = lambda _: {"Reservations": []}
    operator = aws.start_operator("--collect-seconds=0.2")
    assert not_deleted() == ["forced", "kept"]
    node = force_delete("forced")
    eventually(lambda: cache(operator, "nodes").get(node) is None)
    assert not_deleted() == ["kept"]
    eventually(lambda: claims(aws) == ["kept"])
    assert aws.cloud.machine_ids() == {aws.api.get("NodeClaim", "kept")["status"]["providerID"]}


def test_a_restored_claim_does_not_terminate_another_clusters_unlisted_instance(aws):
    machine = aws.cloud.fake.fleet.add_instance().provider_id
    aws.cloud.fake.handlers["ec2:DescribeInstances"] = lambda _: {"Reservations": []}
    claim = aws.claim("restored")
    claim["metadata"]["finalizers"] = ["karpenter.sh/termination"]
    claim["metadata"]["annotations"] = {"nodeyard/launch-requested-by": "the-uid-of-another-cluster"}
    aws.apply(claim)
    record_launch(aws, "restored", machine, "Launched", "Registered")
    aws.start_operator()
    eventually(lambda: not claims(aws) or condition(aws.api.get("NodeClaim", "restored"), "Initialized"))
    assert claims(aws) and "deletionTimestamp" not in aws.api.get("NodeClaim", "restored")["metadata"]
    aws.api.delete("NodeClaim", "restored")
    eventually(lambda: claims(aws) == [])
    assert aws.cloud.machine_ids() == {machine}


def test_a_node_that_a_stale_cache_lacks_costs_no_instance(aws, monkeypatch):
    fleet, store = aws.cloud.fake.fleet, Informer._store
    ours = {"nodeyard/cluster-uid": aws.uid}
    states = {"joining": ["Launched"], "deleted": ["Launched", "Registered"], "running": ["Launched", "Registered"]}
    for name, conditions in states.items():
        claim, machine = aws.claim(name), fleet.add_instance(tags=ours, state="pending").provider_id
        claim["metadata"]["finalizers"] = ["karpenter.sh/termination"]
        aws.apply(
            claim, {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"providerID": machine}}
        )
        record_launch(aws, name, machine, *conditions)
    aws.api.delete("NodeClaim", "deleted")

    monkeypatch.setattr(Informer, "_store", lambda self, *args: self.resource.kind == "Node" or store(self, *args))
    monkeypatch.setattr(
        Informer, "problem", property(lambda self: "it is stale" if self.resource.kind == "Node" else None)
    )
    operator = aws.start_operator("--collect-seconds=0.2", "--register-seconds=0.1")
    await_passes(operator, "nodeclaim.lifecycle", 8)
    await_passes(operator, "garbage")
    assert [write for write in aws.writes() if write.startswith("delete")] == []
    assert aws.cloud.fake.calls_to("TerminateInstances") == []
    assert not [call for call in aws.cloud.fake.calls if "instance-state-name" in str(call.params)]


def test_the_limit_on_garbage_collection_keeps_no_proven_orphan(aws):
    fleet, clock = aws.cloud.fake.fleet, SkippingClock()
    aws.apply(aws.cloud.node_class(), aws.claim("kept"), aws.claim("released"))
    operator = aws.start_operator(LONG_LEASE, "--collect-seconds=0.2", "--collect-limit=0", clock=clock)
    aws.settled(2)
    kept, released = sorted(fleet.running(), key=lambda instance: instance.tags["karpenter.sh/nodeclaim"])
    aws.api.delete("NodeClaim", "released")
    aws.settled(1)
    # These are stopped, so that no kubelet registers them.
    strangers = kept.tags | {"nodeyard/claim-uid": "unknown"}
    tags = [kept.tags, released.tags, strangers, strangers]
    *proven, doubtful = [fleet.add_instance(tags=each, state="stopped") for each in tags]
    taints = [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]
    spec = {"providerID": proven[2].provider_id, "taints": taints}
    aws.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "unregistered"}, "spec": spec})
    await_passes(operator, "garbage")
    clock.skip(60)
    await_passes(operator, "garbage", 3)
    assert [instance for instance in proven if instance.state == "stopped"] == []
    assert (kept.state, doubtful.state) == ("running", "stopped")
    assert metric(operator, "nodeyard_garbage_held_back_machines") == 1


def test_partial_lists_drift_no_node_and_a_real_change_does(aws, caplog):
    fake, clock = aws.cloud.fake, SkippingClock()
    fake.fail("denied", "DescribeSpotInstanceRequests", times=None)
    fake.fail("denied", "GetProducts", times=None)
    disruption = {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}
    aws.apply(
        aws.cloud.node_class(), aws.pool(replicas=1, node=requiring("m5.large", bought="spot"), disruption=disruption)
    )
    with aws.operator():
        name = aws.settled(1)[0]["metadata"]["name"]
    assert "without a drain" in aws.reports("NodePool", "default", "SpotInterruptionsHandled", "False")["message"]
    assert "GetProducts" in aws.reports("EC2NodeClass", "default", "PricesCurrent", "False")["message"]

    (instance,), whole = fake.fleet.running(), fake.handlers.get("ec2:DescribeSubnets", fake.forward)
    # Each entry says whether one of the next replies lacks the instance's subnet.
    partial = [True]

    def describe(call):
        hidden = instance.subnet_id if "Filters" in call.params and partial and partial.pop() else None
        return {"Subnets": [subnet for subnet in whole(call)["Subnets"] if subnet["SubnetId"] != hidden]}

    def subnets():
        return {subnet["id"] for subnet in aws.api.get("EC2NodeClass", "default")["status"]["subnets"]}

    def reads_by_id():
        return [call for call in fake.calls_to("DescribeSubnets") if "SubnetIds" in call.params]

    def drifted():
        return condition(aws.api.get("NodeClaim", name), "Drifted")

    fake.handlers["ec2:DescribeSubnets"] = describe
    before = aws.writes().count(f"patch nodeclaims/status {name}")
    asked = len(fake.calls_to("DescribeSubnets")) + 1
    operator = aws.start_operator(LONG_LEASE, "--controllers=nodeclasses,nodepools,disruption", clock=clock)
    eventually(
        lambda: reads_by_id() or (len(fake.calls_to("DescribeSubnets")) > asked and instance.subnet_id in subnets())
    )
    assert not reads_by_id(), "the second look comes first"
    eventually(lambda: not metric(operator, "workqueue_depth", name="nodeclass"))

    # Once there is a reading to compare with, a partial one is not even used for launches.
    writes, asked = len(aws.writes()), len(fake.calls_to("DescribeSubnets"))
    partial.append(True)
    clock.skip(61)
    eventually(lambda: len(fake.calls_to("DescribeSubnets")) > asked + 1)
    assert not [write for write in aws.writes()[writes:] if "ec2nodeclasses" in write]
    assert aws.writes().count(f"patch nodeclaims/status {name}") == before

    partial.extend([True] * 1000)
    eventually(lambda: clock.skip(10) or drifted() or f"lists omit the subnet {instance.subnet_id}" in caplog.text)
    assert not drifted()

    fake.admin("ec2:DeleteTags", Resources=[instance.subnet_id], Tags=[{"Key": "karpenter.sh/discovery"}])
    assert eventually(lambda: clock.skip(100) or drifted())["reason"] == "SubnetDrift"


def test_another_ca_stops_the_operator_before_any_write(aws):
    aws.cloud.fake.backend("eks").clusters["demo"].certificate_authority = {"data": CA_BUNDLE}
    with pytest.raises(WrongAccountError, match="another CA"), aws.operator() as operator:
        eventually(lambda: operator.outcome.done() or operator.has_started)
    assert aws.writes() == []


def test_ready_nodes_whose_instances_are_in_another_account_stop_the_operator_before_any_write(cluster):
    elsewhere = {
        "aws": "aws:///us-east-1a/i-0123456789abcdef0",
        "azure": "azure:///subscriptions/other/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets/s",
    }
    node = {"metadata": {"name": "system"}, "spec": {"providerID": elsewhere[cluster.cloud.name]}}
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    cluster.api.create({"apiVersion": "v1", "kind": "Node", "status": status} | node)
    clock = SkippingClock()
    clock.skip(301)
    with pytest.raises(WrongAccountError, match="ready Nodes"), cluster.operator(clock=clock) as operator:
        eventually(lambda: operator.outcome.done() or operator.has_started)
    assert cluster.writes() == []
