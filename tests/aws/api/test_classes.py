"""A node class's status, and the life of what is made for it."""

import jsonschema
import pytest
import yaml
from msgspec.structs import replace

from nodeyard.cloudprovider.drift import Running
from nodeyard.cloudprovider.instances import ImageSelectionError
from nodeyard.util.errors import CloudError
from tests.rig.aws.account import publish_images
from tests.rig.aws.commands import TYPE, nodeyard, pool, save
from tests.rig.aws.operating import Process
from tests.shared import SHARED, needs_shared

CONDITIONS = {
    "AMIsReady",
    "SubnetsReady",
    "SecurityGroupsReady",
    "InstanceProfileReady",
    "CapacityReservationsReady",
    "PlacementGroupReady",
}


@pytest.fixture
def process(cluster):
    return Process()


def failing(process):
    return {one.type: one.reason for one in process.state.conditions if not one.status}


def profiles(aws):
    return {name: aws.roles_of_profile(name) for name in aws.backend("iam").instance_profiles}


def image_ids(process):
    return {image["id"] for image in process.state.status["amis"]}


def test_the_status_names_what_the_selectors_found(aws, cluster, process):
    reservation = aws.market.add_reservation("m5.large", "us-east-1b", 1, tags={"a": "b"})
    status = process.use(capacityReservationSelectorTerms=[{"tags": {"a": "b"}}]).state.status
    assert {one.type for one in process.state.conditions} == CONDITIONS and failing(process) == {}
    assert {subnet["zone"]: subnet["id"] for subnet in status["subnets"]} == cluster.subnets
    assert [group["id"] for group in status["securityGroups"]] == sorted(cluster.security_groups)
    assert [(one["id"], one["state"]) for one in status["capacityReservations"]] == [(reservation, "active")]
    assert profiles(aws) == {status["instanceProfile"]: [cluster.role]}
    (neuron,) = [image for image in status["amis"] if "neuron" in image["name"]]
    assert len(status["amis"]) == 5 and sorted(neuron["requirements"], key=lambda one: one["key"]) == [
        {"key": "karpenter.k8s.aws/instance-accelerator-count", "operator": "Exists"},
        {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]},
    ]


@needs_shared
def test_karpenters_own_schema_accepts_the_status(aws, process):
    fields = {"ReservationType": "capacity-block", "EndDate": f"{process.clock.now():%FT%TZ}"}
    process.use(
        capacityReservationSelectorTerms=[{"id": aws.market.add_reservation("m5.large", "us-east-1b", 1, **fields)}]
    )
    crd = yaml.load((SHARED / "schemas/karpenter.k8s.aws_ec2nodeclasses.yaml").read_text(), yaml.CSafeLoader)
    jsonschema.validate(
        process.state.status, crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
    )
    assert process.state.status["capacityReservations"][0]["state"] == "expiring"


def test_each_selector_that_finds_nothing_has_its_condition(process):
    process.use(
        amiSelectorTerms=[{"alias": "al2023@v19990101"}],
        subnetSelectorTerms=[{"id": "subnet-0"}],
        securityGroupSelectorTerms=[{"name": "none"}],
        placementGroupSelector={"name": "none"},
        role=None,
        instanceProfile="none",
    )
    assert failing(process) == {
        "AMIsReady": "AMINotFound",
        "SubnetsReady": "SubnetsNotFound",
        "SecurityGroupsReady": "SecurityGroupsNotFound",
        "PlacementGroupReady": "PlacementGroupNotFound",
        "InstanceProfileReady": "InstanceProfileNotFound",
    }


def test_a_failed_image_look_up_names_the_family(aws, process):
    aws.fail("throttle", "GetParameter")
    with pytest.raises(ImageSelectionError) as caught:
        process.use()
    assert caught.value.family == "AL2023"


def test_an_idle_refresh_reads_only_what_changes_quickly(aws, process):
    before = process.use().state.status
    process.clock.wait(minutes=1)
    aws.calls.clear()
    assert process.use().state.status == before
    assert {call.operation for call in aws.calls} == {"DescribeSubnets", "DescribeSecurityGroups", "DescribeImages"}


def test_a_new_release_is_taken_after_a_day_or_once_the_old_one_is_deprecated(aws, process):
    first = image_ids(process.use())
    publish_images(aws, al="v20260202")
    process.clock.wait(hours=23)
    assert image_ids(process.use()) == first
    process.clock.wait(hours=1)
    second = image_ids(process.use())
    publish_images(aws, al="v20260303")
    for image in second:
        aws.market.images[image]["DeprecationTime"] = "2020-01-01T00:00:00.000Z"
    for _ in range(2):
        process.clock.wait(minutes=5)
        process.use()
    assert len(first | second | image_ids(process)) == 15


def test_the_last_prices_outlast_a_price_api_that_goes_down(aws, process):
    before = process.use().state.facts
    aws.fail("server-error", "GetProducts", times=None)
    process.clock.wait(hours=12)
    after = process.use().state.facts
    assert after.prices == before.prices and after.price_failures


def test_a_class_with_its_own_profile_needs_no_iam(aws, process):
    aws.fail("denied", "iam:*", times=None)
    assert failing(process.use(role=None, instanceProfile="own")) == {}
    process.node_classes.remove(process.node_class)
    assert aws.writes() == []


def test_removing_a_class_takes_what_was_made_for_it_and_nothing_of_applys(aws, process):
    del aws.handlers["iam:ListInstanceProfiles"]  # Moto lists every profile, whatever the prefix.
    save()
    nodeyard("apply", "--yes")
    standalone = dict(aws.templates.requests), profiles(aws)
    process.instances.delete(process.use().launch().provider_id)
    aws.fail("server-error", "DeleteLaunchTemplate")
    with pytest.raises(CloudError, match="could not delete launch template"):
        process.node_classes.remove(process.node_class)
    assert profiles(aws) == standalone[1]
    Process().node_classes.remove(process.node_class)
    assert (aws.templates.requests, profiles(aws)) == standalone


def test_a_profile_that_a_live_instance_has_outlasts_its_class(aws, cluster, process):
    process.use().launch()
    process.node_classes.remove(process.node_class)
    assert list(profiles(aws).values()) == [[cluster.role]]


def test_the_profile_of_an_earlier_role_goes_once_no_instance_has_it(aws, process):
    aws.admin("iam:CreateRole", RoleName="new", AssumeRolePolicyDocument="{}")
    launched = process.use().launch()
    process.use(role="team/new")
    process.clock.wait(hours=1)
    process.node_classes.expire([])
    assert len(profiles(aws)) == 2
    process.instances.delete(launched.provider_id)
    process.clock.wait(minutes=15)
    process.node_classes.expire([])
    assert list(profiles(aws).values()) == [["new"]]


def test_a_profile_without_our_tag_is_neither_used_nor_deleted(aws, process):
    name = process.use().state.status["instanceProfile"]
    aws.admin("iam:UntagInstanceProfile", InstanceProfileName=name, TagKeys=["nodeyard/owner"])
    aws.calls.clear()
    with pytest.raises(CloudError, match="exists without the tag"):
        Process().use()
    process.node_classes.remove(process.node_class)
    assert aws.writes() == []


def test_a_restarted_operator_expires_the_leftovers_that_no_plan_needs(aws, process):
    process.use().launch()
    restarted = Process(template_ttl=60).use(pool(types=["m5.large"]))
    restarted.clock.wait(seconds=60)
    restarted.node_classes.expire([restarted.plan()])
    assert list(aws.templates.requests) == [launch.name for launch in restarted.plan().launches]


def test_what_a_list_lacks_is_read_by_its_id_and_held_against_the_selectors(aws, cluster, process):
    image = aws.market.add_image("web-[1]", tags={"team": "web"})
    reservation = aws.market.add_reservation("m5.large", "us-east-1a", 1, tags={"team": "web"})
    process.use(
        amiFamily="AL2023",
        amiSelectorTerms=[{"name": "web-[?]*", "tags": {"team": "*"}}],
        capacityReservationSelectorTerms=[{"tags": {"team": "w*"}, "ownerID": aws.account}],
    )
    subnet, group = cluster.subnets["us-east-1a"], cluster.security_groups[0]
    claim = process.claim(imageID=image)
    claim = replace(claim, metadata=replace(claim.metadata, labels={TYPE: "m5.large"}))
    node = Running(claim, {"subnet": (subnet,), "securityGroups": (group,), "reservation": (reservation,)})

    def omitted(**lacking):
        process.clock.wait(seconds=6)
        return process.node_classes.omitted(process.node_class, replace(process.state.facts, **lacking), node)

    aws.calls.clear()
    assert omitted() is None and aws.calls == []
    assert omitted(subnets={}) == f"the subnet {subnet}"
    assert omitted(security_groups={}) == f"the security group {group}"
    assert omitted(reservations={}) == f"the capacity reservation {reservation}"
    assert omitted(images={}) == f"the image {image}"
    assert omitted(types=()) == "the instance type m5.large"

    aws.admin("ec2:DeleteTags", Resources=[subnet], Tags=[{"Key": "karpenter.sh/discovery"}])
    aws.admin("ec2:DeleteSecurityGroup", GroupId=group)
    aws.market.reservations[reservation]["State"] = "expired"
    aws.market.images[image]["OwnerId"] = "999999999999"
    del aws.market.types["m5.large"]
    assert omitted(subnets={}, security_groups={}, reservations={}, images={}, types=()) is None

    # A subnet outlives its instances, but an image may be deregistered under them.
    aws.handlers |= {"ec2:DescribeSubnets": lambda _: {"Subnets": []}, "ec2:DescribeImages": lambda _: {"Images": []}}
    assert (omitted(subnets={}), omitted(images={})) == (f"the subnet {subnet}", None)


def test_an_image_that_the_alias_still_names_is_omitted_and_a_superseded_one_is_not(aws, process):
    node = Running(process.claim(imageID=min(image_ids(process.use()))))
    assert process.node_classes.omitted(process.node_class, replace(process.state.facts, images={}), node)
    publish_images(aws, al="v20260202")
    process.clock.wait(hours=25)
    assert process.node_classes.omitted(process.node_class, process.use().state.facts, node) is None
