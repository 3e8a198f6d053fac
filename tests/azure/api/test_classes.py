import pytest
from msgspec.structs import replace

from nodeyard.cloudprovider.drift import Running
from nodeyard.util.errors import CloudError
from tests.rig.azure import sample
from tests.rig.azure.leader import Leader, claim, node_class

GALLERY = f"/CommunityGalleries/{sample.UBUNTU_GALLERY}/images"
START, END = "aksManagedNodeOSUpgradeSchedule-start", "aksManagedNodeOSUpgradeSchedule-end"
CLOSED = {START: "2026-12-06T00:00:00Z", END: "2026-12-06T04:00:00Z"}
OPEN = {START: "2026-11-30T23:00:00Z", END: "2026-12-01T03:00:00+01:00"}
OLD, NEW = sample.OLD_IMAGE_VERSION, sample.IMAGE_VERSION


def pinned(version="1.33.4", ready="True", message="", stamp=None):
    images = [{"id": f"{GALLERY}/2204gen2containerd/versions/{OLD}"}]
    conditions = [{"type": "ImagesReady", "status": ready, "message": message}]
    annotations = {"karpenter.azure.com/aksnodeclass-hash-version": stamp} if stamp else {}
    return node_class({"kubernetesVersion": version, "images": images, "conditions": conditions}, annotations)


def versions(state):
    return [image["id"].rpartition("/")[2] for image in state.status["images"]]


def failing(state):
    return {each.type: each.reason for each in state.conditions if not each.status}


def test_a_new_node_class_is_ready_with_its_images_in_order(leader):
    state = leader.node_classes.refresh(node_class())
    assert (failing(state), state.image_family) == ({}, "Ubuntu2204")
    assert (state.status["kubernetesVersion"], state.status["localDNSState"]) == ("1.33.4", "Disabled")
    assert [image["id"] for image in state.status["images"]] == [
        f"{GALLERY}/2204{kind}containerd/versions/{NEW}" for kind in ("gen2", "", "gen2arm64")
    ]
    assert [each["values"] for each in state.status["images"][2]["requirements"]] == [["arm64"], ["2"]]


@pytest.mark.parametrize(
    ("window", "before", "expected"),
    [
        (None, pinned(), NEW),
        ({START: "", END: ""}, pinned(), NEW),
        (OPEN, pinned(), NEW),
        (CLOSED, pinned(), OLD),
        (CLOSED, pinned("1.33.3"), NEW),
        (CLOSED, pinned(ready="False"), NEW),
        (None, pinned(stamp="nodeyard-1"), NEW),
        (OPEN, pinned(stamp="v3"), OLD),
        (None, pinned("1.33.3", stamp="v3"), NEW),
    ],
)
def test_a_pin_moves_only_in_the_window_or_with_an_upgrade(leader, window, before, expected):
    leader.config_maps["upcoming-maintenance-window"] = window
    state = leader.node_classes.refresh(before)
    assert versions(state) == [expected, NEW, NEW]


def test_a_migration_keeps_karpenters_images_for_three_days_whoever_leads(leader):
    taken = leader.node_classes.refresh(pinned(stamp="v3"))
    assert leader.launch(of_class=pinned(stamp="v3")).image_id == taken.status["images"][0]["id"]
    assert versions(taken)[0] == OLD
    restamped, successor = pinned(stamp="nodeyard-1", message=taken.conditions[0].message), Leader()
    successor.skip(hours=71)
    assert successor.node_classes.refresh(restamped).status == taken.status
    successor.skip(hours=1)
    moved = successor.node_classes.refresh(restamped)
    assert (versions(moved)[0], moved.conditions[0].message) == (NEW, "")


@pytest.mark.parametrize("window", [{START: CLOSED[START]}, CLOSED | {END: "soon"}, CLOSED | {START: "2026-12-06"}])
def test_a_window_that_cannot_be_read_moves_nothing(leader, window):
    leader.config_maps["upcoming-maintenance-window"] = window
    with pytest.raises(CloudError, match="upcoming-maintenance-window needs both"):
        leader.node_classes.refresh(pinned())


def test_a_node_class_without_images_says_why_and_soon_looks_again(arm, leader):
    assert failing(leader.node_classes.refresh(node_class(fipsMode="FIPS"))) == {"ImagesReady": "SIGRequiredForFIPS"}
    arm.galleries = {}
    assert failing(leader.node_classes.refresh(node_class())) == {"ImagesReady": "ImagesNotFound"}
    arm.galleries = sample.galleries()
    leader.skip(minutes=5)
    assert failing(leader.node_classes.refresh(node_class())) == {}


def test_subnets(arm):
    network = sample.bring_own_network(arm).rpartition("/")[0]
    refresh = Leader().node_classes.refresh
    assert failing(refresh(node_class(vnetSubnetID=f"{network}/pods"))) == {}
    assert failing(refresh(node_class(vnetSubnetID=f"{network}/missing"))) == {"SubnetsReady": "SubnetNotFound"}
    assert failing(refresh(node_class(vnetSubnetID=sample.SUBNET_ID))) == {"SubnetsReady": "SubnetIDInvalid"}


def test_what_changes_slowly_is_read_seldom(arm, leader):
    first = leader.node_classes.refresh(node_class())
    arm.calls.clear()
    assert leader.node_classes.refresh(node_class()) == first
    assert arm.calls == []
    leader.skip(minutes=10)
    leader.node_classes.refresh(node_class())
    assert {call.name for call in arm.calls} == {"demo", "usages"}


def test_prices_that_cannot_be_refreshed_are_kept(arm, leader):
    before = leader.node_classes.refresh(node_class()).facts
    arm.meters = []
    leader.skip(hours=12)
    after = leader.node_classes.refresh(node_class()).facts
    assert (after.prices, before.price_failures) == (before.prices, ())
    assert "is empty" in after.price_failures[0]


def test_auto_provisioning_is_noticed(arm, leader):
    assert leader.node_classes.other_provisioner() is None
    arm.get(sample.CLUSTER_ID)["properties"]["nodeProvisioningProfile"]["mode"] = "Auto"
    assert Leader().node_classes.other_provisioner() == "AKS node auto-provisioning"


def test_a_version_that_a_list_lacks_is_omitted_only_if_it_would_be_the_newest(leader):
    whole = leader.node_classes.refresh(node_class()).facts

    def is_omitted(version, newest):
        node = Running(replace(claim(), status={"imageID": f"{GALLERY}/2204gen2containerd/versions/{version}"}))
        facts = replace(whole, image_versions=dict.fromkeys(whole.image_versions, newest))
        return leader.node_classes.omitted(node_class(), facts, node) is not None

    assert is_omitted(NEW, OLD) and is_omitted(NEW, None)
    excluded, withdrawn = "202611.01.0", "202612.01.0"
    assert not any(is_omitted(version, NEW) for version in (NEW, OLD, excluded, withdrawn))
