"""From a pool or a claim to a ready node."""

import json
import logging
from unittest import mock

import pytest
import yaml
from click.testing import CliRunner

from nodeyard.cli.main import main
from nodeyard.operator.nodeclaim import launch
from tests.rig.azure import sample
from tests.rig.cluster.cluster import BOOTSTRAP_TOKEN, await_passes, condition, metric
from tests.rig.kubernetes.processes import eventually
from tests.rig.kubernetes.runtime import SkippingClock

DEDICATED = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
STARTING = {"key": "example.test/agent-not-ready", "effect": "NoExecute"}
UNREGISTERED = {"key": "karpenter.sh/unregistered", "effect": "NoExecute"}
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


def only(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


def test_a_pool_keeps_its_replicas_and_then_writes_nothing(cluster, caplog):
    caplog.set_level(logging.DEBUG, "nodeyard")
    labels = {"team": "data", "node-restriction.kubernetes.io/tier": "gold"}
    cluster.apply(cluster.cloud.node_class(), cluster.pool(replicas=3, labels=labels, node={"taints": [DEDICATED]}))
    operator = cluster.start_operator("--refresh-seconds=0.3", "--collect-seconds=0.3")

    for claim in cluster.settled(3):
        joined = cluster.kubelets.joined[claim["status"]["providerID"]]
        assert joined["metadata"]["labels"]["team"] == "data"
        assert "node-restriction.kubernetes.io/tier" not in joined["metadata"]["labels"]
        assert sorted(joined["spec"]["taints"], key=lambda taint: taint["key"]) == [DEDICATED, UNREGISTERED]
        node = cluster.api.get("Node", claim["status"]["nodeName"])
        wanted = labels | {"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
        assert (wanted | claim["metadata"]["labels"]).items() <= node["metadata"]["labels"].items()
        assert node["spec"]["taints"] == [DEDICATED]
        for resource in ("cpu", "pods"):
            assert node["status"]["allocatable"][resource] == claim["status"]["allocatable"][resource]
    made = {"reason": "static", "nodepool": "default", "min_values_relaxed": "false"}
    assert metric(operator, "karpenter_nodeclaims_created_total", **made) == 3

    cluster.plane.kubectl("scale", "nodepool", "default", "--replicas=1")
    cluster.settled(1)
    cluster.require_rest(operator)
    assert BOOTSTRAP_TOKEN not in caplog.text + json.dumps(cluster.api.list("Event") + cluster.api.list("NodeClaim"))
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []


def test_an_instance_boots_from_the_template_that_plan_prints(aws, tmp_path):
    manifests = []
    for name, alias in (("al", "al2023@latest"), ("br", "bottlerocket@latest")):
        node = {"taints": [DEDICATED], "requirements": [{"key": "example.test/rack", "operator": "Exists"}]}
        manifests += [
            aws.cloud.node_class(name, amiSelectorTerms=[{"alias": alias}], tags={"team": "data"}),
            aws.pool(name, node_class=name, replicas=1, labels={"team": "data"}, node=node),
        ]
    aws.apply(*manifests)
    aws.start_operator()
    aws.settled(2)

    (tmp_path / "pools.yaml").write_text(yaml.safe_dump_all(manifests))
    arguments = ["plan", str(tmp_path), "--live", "--context=rig", "--cluster-name=demo", "-o", "json"]
    result = CliRunner().invoke(main, arguments, env={"KUBECONFIG": str(aws.plane.kubeconfig)})
    assert result.exit_code == 0, result.output
    pools = {pool["name"]: pool for pool in json.loads(result.stdout)["pools"]}
    for instance in aws.cloud.fake.fleet.running():
        (launch,) = (
            each
            for each in pools[instance.tags["karpenter.sh/nodepool"]]["launches"]
            if instance.instance_type in each["instanceTypes"] and "spot" in each["capacityTypes"]
        )
        assert instance.template == launch["request"]
        assert instance.user_data == launch["userData"]
        assert "10.96.0.10" in instance.user_data
        assert instance.tags["nodeyard/cluster-uid"] == aws.uid


def test_a_shortage_commands_on_to_the_next_offering_and_ends_a_claim_that_has_none(aws):
    aws.cloud.fake.fleet.run_short(capacity_type="spot")
    aws.cloud.fake.fleet.run_short("c5.large")
    flexible = aws.claim("flexible", requirements=[only(INSTANCE_TYPE, "c5.large", "m5.large")])
    aws.apply(aws.cloud.node_class(), flexible)
    aws.start_operator()
    labels = aws.settled(1)[0]["metadata"]["labels"]
    assert (labels[INSTANCE_TYPE], labels["karpenter.sh/capacity-type"]) == ("m5.large", "on-demand")

    fleets = len(aws.cloud.fake.calls_to("CreateFleet"))
    aws.apply(aws.claim("fussy", requirements=[only(INSTANCE_TYPE, "c5.large")]))
    assert eventually(lambda: aws.events("InsufficientCapacityError", "fussy"))
    aws.settled(1)
    assert len(aws.cloud.fake.calls_to("CreateFleet")) == fleets


def test_a_shortage_on_azure_leaves_no_interface_behind(azure):
    azure.cloud.fake.run_out("SkuNotAvailable", priority="Spot", late=True)
    size = only(INSTANCE_TYPE, "Standard_D2s_v5")
    azure.apply(azure.cloud.node_class(), azure.pool(replicas=1, node={"requirements": [size]}))
    azure.start_operator()
    assert azure.settled(1)[0]["metadata"]["labels"]["karpenter.sh/capacity-type"] == "on-demand"
    eventually(lambda: len(azure.cloud.fake.interfaces) == len(azure.cloud.fake.machines) == 1)


def test_the_bootstrapping_service_s_scripts_get_the_cluster_s_token(azure):
    azure.apply(azure.cloud.node_class(), azure.claim("scripted"))
    azure.start_operator(
        "--provision-mode=bootstrappingclient", "--gallery=shared", f"--gallery-subscription={sample.SUBSCRIPTION}"
    )
    azure.reports("NodeClaim", "scripted", "Launched", "True")
    (machine,) = azure.cloud.fake.machines
    assert f"# token: {BOOTSTRAP_TOKEN}" in azure.cloud.fake.custom_data(machine)


def test_a_claim_has_its_finalizer_before_its_instance_is_requested(aws):
    seen = []
    aws.cloud.fake.fail("none", "CreateFleet", then=lambda _: seen.append(aws.api.get("NodeClaim", "bare")["metadata"]))
    aws.apply(aws.cloud.node_class(), aws.claim("bare"))
    aws.start_operator()
    assert eventually(lambda: seen)[0].get("finalizers") == ["karpenter.sh/termination"]


def test_a_template_that_was_deleted_behind_our_back_is_made_again(aws):
    aws.apply(aws.cloud.node_class(), aws.pool(replicas=1))
    aws.start_operator()
    aws.settled(1)
    for name in list(aws.cloud.fake.templates.requests):
        aws.cloud.fake.admin("ec2:DeleteLaunchTemplate", LaunchTemplateName=name)
    aws.apply(aws.pool(replicas=2))
    aws.settled(2)


def test_a_node_is_not_initialised_until_it_is_ready_and_its_start_up_taints_are_gone(aws):
    aws.kubelets.turns_ready = lambda _: False
    aws.apply(aws.cloud.node_class(), aws.claim("slow", startupTaints=[STARTING]))
    aws.start_operator()

    def waits_for(reason):
        eventually(lambda: condition(aws.api.get("NodeClaim", "slow"), "Initialized").get("reason") == reason)

    waits_for("NodeNotReady")
    aws.kubelets.turns_ready = lambda _: True
    waits_for("StartupTaintsExist")
    aws.api.patch("Node", aws.api.list("Node")[0]["metadata"]["name"], {"spec": {"taints": []}})
    aws.settled(1)


@pytest.mark.parametrize(
    ("fault", "stuck_in", "seconds"), [("denial", "Launched", 300), ("bug", "Launched", 300), (None, "Registered", 900)]
)
def test_a_claim_that_does_not_launch_or_join_in_time_goes_with_its_instance(
    aws, monkeypatch, fault, stuck_in, seconds
):
    aws.kubelets.joins = lambda _: False
    if fault == "denial":
        aws.cloud.fake.fail("denied", "CreateFleet", times=None)
    elif fault == "bug":
        monkeypatch.setattr("nodeyard.aws.api.launch.launcher.Launcher.launch", lambda _: next(iter(())))
    clock = SkippingClock()
    aws.apply(aws.cloud.node_class(), aws.claim("stuck"))
    aws.start_operator("--lease-seconds=100000", clock=clock)
    reason = "LaunchFailed" if stuck_in == "Launched" else "NodeNotFound"
    eventually(lambda: condition(aws.api.get("NodeClaim", "stuck"), stuck_in).get("reason") == reason)

    eventually(lambda: clock.skip(seconds / 10) or aws.api.get("NodeClaim", "stuck") is None)
    assert clock.monotonic() - SkippingClock().monotonic() > seconds * 0.8
    aws.settled(0)


def test_a_claim_needs_no_pool_and_one_that_cannot_be_met_says_why_and_goes(cluster):
    cluster.apply(
        cluster.cloud.node_class(),
        cluster.claim("bare") | {"metadata": {"name": "bare"}},
        cluster.claim("huge", resources={"requests": {"cpu": "5000"}}),
        cluster.claim("senseless", requirements=[{"key": "example.test/rank", "operator": "Gt", "values": ["high"]}]),
    )
    cluster.start_operator()
    assert eventually(lambda: cluster.events("InsufficientCapacityError", "huge"))
    assert "integer" in eventually(lambda: cluster.events("ValidationFailed", "senseless"))[0]
    assert cluster.settled(1)[0]["metadata"]["name"] == "bare"
    cluster.api.delete("NodeClaim", "bare")
    cluster.settled(0)


def test_only_equal_claims_share_a_plan(aws):
    wanted = {"a": "m5.large", "b": "m5.large", "c": "m5.xlarge"}
    aws.kubelets.joins = lambda _: False
    claims = (aws.claim(name, requirements=[only(INSTANCE_TYPE, size)]) for name, size in wanted.items())
    aws.apply(aws.cloud.node_class(), *claims)
    with mock.patch.object(launch, "resolve_pool", wraps=launch.resolve_pool) as resolve:
        aws.start_operator()
        for name in wanted:
            aws.reports("NodeClaim", name, "Launched", "True")
    running = aws.cloud.fake.fleet.running()
    assert {each.tags["karpenter.sh/nodeclaim"]: each.instance_type for each in running} == wanted
    assert resolve.call_count == 2


def test_pools_and_claims_of_another_kind_of_class_are_left_alone(aws):
    elsewhere = {"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}}
    aws.apply(aws.pool("theirs", replicas=1, node=elsewhere), aws.claim("theirs", **elsewhere))
    aws.apply(aws.cloud.node_class(), aws.pool(replicas=5, limits={"nodes": 2}))
    aws.start_operator()
    eventually(lambda: aws.api.get("NodePool", "default").get("status", {}).get("nodes") == 2)
    assert len(aws.api.list("NodeClaim")) == 3
    assert [each for each in aws.writes() if "theirs" in each] == []


def test_each_controller_works_alone(aws):
    aws.apply(aws.cloud.node_class(), aws.pool(replicas=2))
    with aws.operator("--controllers=nodepools"):
        eventually(lambda: len(aws.api.list("NodeClaim")) == 2)
    with aws.operator("--controllers=garbage") as operator:
        await_passes(operator, "garbage", 1)
    assert aws.cloud.writes() == []
    assert "status" not in aws.api.get("EC2NodeClass", "default")
    with aws.operator("--controllers=nodeclasses"):
        aws.reports("EC2NodeClass", "default", "Ready", "True")
    assert aws.cloud.machine_ids() == set()
    with aws.operator("--controllers=nodeclaims"):
        aws.settled(2)
