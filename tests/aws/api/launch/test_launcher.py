"""A NodeClaim gets one instance, even if capacity is insufficient or a reply is lost or repeated."""

from unittest import mock

import pytest
from msgspec.structs import replace

from nodeyard.aws import labels
from nodeyard.aws.api.launch import choice, launcher
from nodeyard.aws.cloud import Aws
from nodeyard.aws.launchtemplate import request
from nodeyard.cloudprovider.instances import InsufficientCapacityError, LaunchUnconfirmedError, LaunchUnrepeatableError
from nodeyard.model.pricelists import PriceList
from nodeyard.util.errors import CloudError
from tests.rig.aws.account import fill
from tests.rig.aws.commands import TYPE, ZONE, pool
from tests.rig.aws.filters import tag_list
from tests.rig.aws.front import FakeAws
from tests.rig.aws.operating import Process
from tests.rig.aws.stock_policy import karpenter_policy
from tests.rig.aws.wire import AwsError

BOTH = ["spot", "on-demand"]


@pytest.fixture
def process(cluster):
    return Process()


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(launcher, "_RETRY_DELAYS", (0, 0, 0))


def overrides(call):
    return [override for config in call.params["LaunchTemplateConfigs"] for override in config["Overrides"]]


def asked(call):
    return {override["InstanceType"] for override in overrides(call)}


def purchases(aws):
    return [c.params["TargetCapacitySpecification"]["DefaultTargetCapacityType"] for c in aws.calls_to("CreateFleet")]


def test_a_fleet_spans_every_template_type_and_zone_and_boots_the_plan(aws, cluster, process):
    launched = process.use(tags={"team": "a"}, context="c-1").launch()
    (fleet,), (instance,) = aws.calls_to("CreateFleet"), aws.fleet.running()
    places = {(o["InstanceType"], o["AvailabilityZone"], o["SubnetId"]) for o in overrides(fleet)}
    assert places == {(name, *place) for name in ("m5.large", "m6g.large") for place in cluster.subnets.items()}
    assert (fleet.params["Context"], fleet.params["OnDemandOptions"]) == ("c-1", {"AllocationStrategy": "lowest-price"})
    assert instance.template in [launch.request for launch in process.plan().launches]
    assert instance.tags == {
        "team": "a",
        "kubernetes.io/cluster/demo": "owned",
        "eks:eks-cluster-name": "demo",
        "karpenter.sh/nodepool": "default",
        "karpenter.k8s.aws/ec2nodeclass": "default",
        "karpenter.sh/nodeclaim": "a",
        "nodeyard/owner": "demo",
        "nodeyard/claim-uid": "uid-a",
        "nodeyard/cluster-uid": process.clock.uid,
    }
    shown = process.instances.get(instance.provider_id)
    for field in (
        "provider_id",
        "instance_type",
        "zone",
        "capacity_type",
        "image_id",
        "details",
        "owned",
        "claim_name",
    ):
        assert getattr(launched, field) == getattr(shown, field), field
    assert shown.labels.items() <= launched.labels.items() and launched.labels[labels.ZONE_ID].startswith("use1-az")


@pytest.mark.parametrize(
    ("discounts", "strategy", "first"),
    [({"m5": 50}, "prioritized", "m5.large"), ({"m5": 1}, "lowest-price", "m6g.large")],
)
def test_a_fleet_follows_priorities_only_where_a_discount_changes_the_order(aws, cluster, discounts, strategy, first):
    launched = Process(family_discount_percent=discounts).use().launch()
    (fleet,) = aws.calls_to("CreateFleet")
    assert fleet.params["OnDemandOptions"] == {"AllocationStrategy": strategy}
    assert min(overrides(fleet), key=lambda override: override["Priority"])["InstanceType"] == first
    assert launched.instance_type == first


def test_only_the_templates_of_a_fleet_are_rendered_and_only_once(process):
    process.use(pool(capacity=BOTH))
    with mock.patch.object(request, "rendering", wraps=request.rendering) as rendering:
        process.launch("a")
        first = rendering.call_count
        process.launch("b")
    assert rendering.call_count == first < len(process.plan().launches)


def test_a_template_is_not_shared_with_a_node_claim_that_boots_differently(process):
    def names(claim):
        return [launch.name for launch in process.plan(claim).launches]

    process.use()
    resolver, seen = process.resolver, []
    for edit in ({}, {"metadata": {"labels": {"a": "b"}}}, {"spec": {"taints": [{"key": "a", "effect": "NoExecute"}]}}):
        for spec in ({}, {"userData": "#!/bin/sh"}):
            edited = pool()
            for part, fields in edit.items():
                edited["spec"]["template"].setdefault(part, {}).update(fields)
            process.use(edited, **spec).resolver = resolver
            seen.append(names(process.claim()))
            assert seen[-1] == names(None)
    assert len(set(map(tuple, seen))) == 6


def test_only_equal_node_claims_share_a_choice(aws, process):
    process.use(pool(types=["m5.large", "m5.xlarge"]))
    only_large = [{"key": TYPE, "operator": "In", "values": ["m5.large"]}]
    with mock.patch.object(choice, "_choose", wraps=choice._choose) as choose:
        for name, options in zip(
            "abcd", ({}, {}, {"requests": {"cpu": "3"}}, {"requirements": only_large}), strict=True
        ):
            process.launch(name, **options)
    both = {"m5.large", "m5.xlarge"}
    assert list(map(asked, aws.calls_to("CreateFleet"))) == [both, both, {"m5.xlarge"}, {"m5.large"}]
    assert choose.call_count == 3


def test_the_overrides_of_a_fleet_arrive_as_they_were_built(aws, process):
    built = []

    def with_odd_text(*arguments):
        built.append(build(*arguments))
        built[0]["LaunchTemplateConfigs"][-1]["Overrides"][-1] |= {"KeyName": "a+b &c=é", "Priority": 1e-09}
        return built[0]

    build = launcher.fleet.fleet_request
    with mock.patch.object(launcher.fleet, "fleet_request", with_odd_text):
        process.use(tags={"a b": "c&d"}).launch()
    assert [call.params for call in aws.calls_to("CreateFleet")] == built


def test_a_later_launch_takes_two_calls(aws, process):
    process.use().launch("a")
    aws.calls.clear()
    process.launch("b")
    assert [call.operation for call in aws.calls] == ["DescribeInstances", "CreateFleet"]


def test_types_that_are_too_small_or_special_are_not_asked_for(aws, process):
    process.use(pool(types=["m5.large", "m5.xlarge", "g4dn.xlarge", "m5.metal"]))
    process.launch("a", requests={"cpu": "3"})
    process.launch("b", requests={"nvidia.com/gpu": "1"})
    process.launch("c", requirements=[{"key": TYPE, "operator": "Exists", "minValues": 4}])
    assert list(map(asked, aws.calls_to("CreateFleet"))) == [
        {"m5.xlarge"},
        {"g4dn.xlarge"},
        {"m5.large", "m5.xlarge", "g4dn.xlarge", "m5.metal"},
    ]


def test_spot_comes_first_but_not_where_it_is_more_expensive_than_on_demand(aws, process):
    assert process.use(pool(types=["m5.large", "m5.4xlarge"], capacity=BOTH)).launch().capacity_type == "spot"
    (fleet,) = aws.calls_to("CreateFleet")
    assert asked(fleet) == {"m5.large"}
    assert fleet.params["SpotOptions"] == {"AllocationStrategy": "price-capacity-optimized"}


@pytest.mark.soak
def test_a_whole_region_is_cut_to_the_sixty_cheapest_types(monkeypatch):
    with FakeAws(instance_types=None) as aws:
        monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)
        fill(aws)
        process = Process(region=aws.region).use(pool(types=None))
        process.launch()
    (fleet,), excluded = aws.calls_to("CreateFleet"), {t.name for t in process.plan().instance_types}
    excluded -= asked(fleet)
    assert len(asked(fleet)) == 60 and len(excluded) > 500
    assert max(map(aws.market.prices.get, asked(fleet))) <= min(map(aws.market.prices.get, excluded))


def test_a_fleet_is_cut_to_the_cheapest_types(aws, process, monkeypatch):
    monkeypatch.setattr(choice, "MAX_INSTANCE_TYPES", 2)
    process.use(pool(types=["m5.4xlarge", "m5.large", "m5.2xlarge", "c5.large"])).launch()
    assert asked(*aws.calls_to("CreateFleet")) == {"c5.large", "m5.large"}


def test_without_prices_a_fleet_is_cut_to_the_smallest_types(aws, process, monkeypatch):
    monkeypatch.setattr(choice, "MAX_INSTANCE_TYPES", 2)
    monkeypatch.setattr("nodeyard.pricing.book.embedded_prices", lambda *_: PriceList())
    process.use(pool(types=["g4dn.xlarge", "m5.2xlarge", "m5.4xlarge", "m5.large", "m5.xlarge"]))
    facts, claim = replace(process.state.facts, prices={}), process.claim()
    process.resolver = Aws().resolver(facts, process.settings)
    process.instances.launch(claim, process.plan(claim), facts)
    assert asked(*aws.calls_to("CreateFleet")) == {"m5.large", "m5.xlarge"}


def test_insufficient_capacity_beside_a_success_is_remembered_for_three_minutes(aws, process):
    aws.fleet.run_short("m6g.large")
    assert process.use().launch().instance_type == "m5.large"
    assert process.short_offerings() == {("m6g.large", zone, "on-demand") for zone in "abc"}
    process.launch("b")
    assert asked(aws.calls_to("CreateFleet")[-1]) == {"m5.large"}
    process.clock.wait(minutes=3)
    assert process.short_offerings() == set()


@pytest.mark.parametrize(
    "code",
    [
        "MaxSpotInstanceCountExceeded",
        pytest.param("AuthFailure.ServiceLinkedRoleCreationNotPermitted", marks=pytest.mark.soak),
    ],
)
def test_without_spot_the_same_launch_uses_on_demand(aws, process, code):
    aws.fleet.run_short(capacity_type="spot", code=code)
    assert process.use(pool(capacity=BOTH)).launch().capacity_type == "on-demand"
    assert purchases(aws) == BOTH


@pytest.mark.parametrize("whole_call", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_with_nothing_left_the_node_claim_is_given_up_with_the_reason(aws, process, whole_call):
    aws.fleet.run_short(code="VcpuLimitExceeded")
    if whole_call:
        aws.fail(AwsError("VcpuLimitExceeded", "Over quota."), "CreateFleet", times=None)
    with pytest.raises(InsufficientCapacityError, match="VcpuLimitExceeded"):
        process.use(pool(capacity=BOTH)).launch()
    assert purchases(aws) == BOTH and len(process.short_offerings()) == 12


def test_min_values_must_hold_among_what_is_available(aws, process):
    aws.fleet.run_short("m6g.large")
    process.use().launch()
    with pytest.raises(InsufficientCapacityError, match="minValues is 2"):
        process.launch("b", requirements=[{"key": TYPE, "operator": "Exists", "minValues": 2}])


def test_the_roomiest_subnet_of_a_zone_is_used_until_launches_or_ec2_say_otherwise(aws, cluster, process):
    tags = [{"ResourceType": "subnet", "Tags": tag_list({"karpenter.sh/discovery": "demo"})}]
    place = {"VpcId": cluster.vpc, "AvailabilityZone": "us-east-1a", "TagSpecifications": tags}
    second = aws.admin("ec2:CreateSubnet", CidrBlock="10.0.128.0/19", **place)["Subnet"]["SubnetId"]
    process.use(pool(types=["m5.large"], more=[{"key": ZONE, "operator": "In", "values": ["us-east-1a"]}]))
    assert {process.launch(name).details["subnet"][0] for name in "ab"} == {second, cluster.subnets["us-east-1a"]}
    aws.fleet.run_short(code="InsufficientFreeAddressesInSubnet")
    with pytest.raises(InsufficientCapacityError, match="InsufficientFreeAddressesInSubnet"):
        process.launch("c")
    assert len({overrides(call)[0]["SubnetId"] for call in aws.calls_to("CreateFleet")[2:]}) == 2
    assert process.short_offerings() == {("m5.large", "a", "on-demand")}


@pytest.mark.parametrize(
    ("fields", "purchase"),
    [
        ({}, "on-demand"),
        pytest.param({"ReservationType": "capacity-block"}, "capacity-block", marks=pytest.mark.soak),
        pytest.param({"Interruptible": True}, "reserved-capacity", marks=pytest.mark.soak),
    ],
)
def test_a_reservation_is_filled_first_and_no_further(aws, process, fields, purchase):
    reservation = aws.market.add_reservation("m5.large", "us-east-1b", 1, **fields)
    process.use(pool(capacity=["reserved", "spot"]), capacityReservationSelectorTerms=[{"id": reservation}])
    first, second = process.launch("a"), process.launch("b")
    assert (first.capacity_type, first.zone, first.labels[labels.RESERVATION_ID]) == (
        "reserved",
        "us-east-1b",
        reservation,
    )
    assert process.instances.get(first.provider_id).details == first.details
    assert second.capacity_type == "spot" and purchases(aws) == [purchase, "spot"]


def test_a_reservation_that_someone_else_has_filled_is_skipped(aws, process):
    reservation = aws.market.add_reservation("m5.large", "us-east-1b", 1)
    process.use(pool(capacity=["reserved", "on-demand"]), capacityReservationSelectorTerms=[{"id": reservation}])
    aws.market.reservations[reservation]["AvailableInstanceCount"] = 0
    assert process.launch().capacity_type == "on-demand"
    assert process.short_offerings() == {("m5.large", "b", "reserved")}


def test_the_partition_label_is_the_one_asked_for_or_else_ec2s_choice(aws, process, no_waiting):
    aws.market.add_placement_group("racks", "partition", PartitionCount=3)
    process.use(placementGroupSelector={"name": "racks"})
    second = [{"key": labels.PLACEMENT_GROUP_PARTITION, "operator": "In", "values": ["2"]}]
    instances = process.launch("a"), process.launch("b", requirements=second)
    assert [one.labels[labels.PLACEMENT_GROUP_PARTITION] for one in instances] == ["3", "2"]


def test_a_full_spread_group_closes_its_zone_to_every_type(aws, process):
    aws.market.add_placement_group("apart", "spread")
    message = "You've reached the limit of instances in this spread placement group."
    place = {"Overrides": {"InstanceType": "m5.large", "AvailabilityZone": "us-east-1a"}}
    error = {"ErrorCode": "UnfulfillableCapacity", "ErrorMessage": message, "LaunchTemplateAndOverrides": place}
    create = aws.handlers["ec2:CreateFleet"]
    aws.handlers["ec2:CreateFleet"] = lambda call: create(call) | {"Errors": [error]}
    process.use(placementGroupSelector={"name": "apart"}).launch()
    assert process.short_offerings() == {("m5.large", "a", "on-demand"), ("m6g.large", "a", "on-demand")}


def test_another_error_is_an_error_and_the_same_node_claim_launches_later(aws, process):
    process.use()
    profile = {"InstanceProfileName": process.state.status["instanceProfile"], "RoleName": "KarpenterNodeRole-demo"}
    aws.admin("iam:RemoveRoleFromInstanceProfile", **profile)
    with pytest.raises(CloudError, match=r"iamInstanceProfile\.name is invalid") as caught:
        process.launch()
    assert not isinstance(caught.value, InsufficientCapacityError) and process.short_offerings() == set()
    aws.admin("iam:AddRoleToInstanceProfile", **profile)
    assert process.launch().provider_id == aws.fleet.running()[0].provider_id


@pytest.mark.parametrize(
    "policy", [pytest.param(None, marks=pytest.mark.soak), karpenter_policy("demo")], ids=["not-found", "denied"]
)
def test_a_template_deleted_behind_our_back_is_made_again(aws, process, policy):
    process.use().launch("a")
    before, aws.policy = dict(aws.templates.requests), policy
    aws.admin("ec2:DeleteLaunchTemplate", LaunchTemplateName=min(before))
    process.launch("b")
    assert aws.templates.requests == before and len(aws.fleet.running()) == 2


@pytest.mark.parametrize("unseen", [pytest.param(0, marks=pytest.mark.soak), 3600], ids=["listed", "not-yet-listed"])
def test_a_restart_after_a_lost_reply_launches_nothing_more(aws, process, unseen):
    aws.fleet.unseen_seconds = unseen
    aws.fail("drop", "CreateFleet", after=True)
    with pytest.raises(CloudError):
        process.use().launch()
    launched = Process().use().launch()
    assert [instance.provider_id for instance in aws.fleet.running()] == [launched.provider_id]


@pytest.mark.soak
def test_a_restart_passes_through_an_earlier_shortage_to_the_instance(aws, process):
    aws.fleet.unseen_seconds = 3600
    aws.fleet.run_short(capacity_type="spot")
    first = process.use(pool(capacity=BOTH)).launch()
    aws.fleet.shortages.clear()
    assert Process().use(pool(capacity=BOTH)).launch().provider_id == first.provider_id
    assert len(aws.fleet.running()) == 1


def test_a_restart_with_another_request_waits_for_the_first_instance_to_show(aws, process):
    aws.fleet.unseen_seconds = 3600
    first, restarted = process.use().launch(), Process().use(pool(types=["c5.large"]))
    for _ in range(2):
        with pytest.raises(LaunchUnrepeatableError):
            restarted.launch()
    (instance,) = aws.fleet.running()
    instance.visible_at = 0
    assert restarted.launch().provider_id == first.provider_id


def test_a_request_whose_reply_was_lost_is_repeated_although_a_shortage_has_changed_the_choice(aws, process):
    aws.fleet.unseen_seconds = 3600
    aws.fail("drop", "CreateFleet", after=True)
    with pytest.raises(LaunchUnconfirmedError):
        process.use().launch("a")
    aws.fleet.run_short("m6g.large")
    launched = [process.launch(name).provider_id for name in "ba"]
    assert sorted(launched) == sorted(instance.provider_id for instance in aws.fleet.running())


def test_a_call_that_was_rejected_whole_leaves_no_token_for_a_restart_to_launch_with(aws, process):
    aws.fleet.unseen_seconds = 3600
    aws.fail(AwsError("MaxSpotInstanceCountExceeded", "Over quota."), "CreateFleet")
    assert process.use(pool(capacity=BOTH)).launch().capacity_type == "on-demand"
    with pytest.raises(LaunchUnrepeatableError):
        Process().use(pool(capacity=BOTH)).launch()
    assert len(aws.fleet.running()) == 1


def test_a_token_that_a_rejected_call_has_spent_does_not_block_the_node_claim(aws, process):
    aws.fleet.run_short(capacity_type="spot")
    aws.fail(AwsError("MaxSpotInstanceCountExceeded", "Over quota."), "CreateFleet", after=True)
    assert process.use(pool(capacity=BOTH)).launch().capacity_type == "on-demand"


def test_a_process_that_has_lost_its_lease_writes_nothing(aws, cluster):
    def may_write():
        if lost:
            raise RuntimeError("the lease is lost")

    lost = False
    process, lost = Process(may_write).use(), True
    aws.calls.clear()
    with pytest.raises(RuntimeError, match="lease is lost"):
        process.launch()
    assert aws.writes() == []
