"""What `plan` says of an agent pool's nodes."""

import pytest

from nodeyard.apis.unknown import UNKNOWN
from nodeyard.model.managedpools import PriceRange, Replicas
from nodeyard.pricing.catalogue import embedded_prices
from nodeyard.util.quantity import MI
from tests.azure.managedpools.kit import SIZE, aso, capz, control_plane, patches, web
from tests.azure.plans import account, sku

PRICED = account(
    sku(SIZE), sku("Standard_D8ds_v5"), prices={SIZE: 0.2, "Standard_D8ds_v5": 0.4}, spot_prices={SIZE: 0.05}
)
WINDOWS = {"osType": "Windows"}


def test_both_kinds_give_the_same_nodes_for_the_same_pool():
    one = web(capz({"scaling": {"minSize": 1, "maxSize": 5}, "maxPods": 60}), PRICED)
    same = {"enableAutoScaling": True, "minCount": 1, "maxCount": 5, "maxPods": 60, "osDiskType": "Managed"}
    other = web(aso(same), PRICED)
    assert (one.instance_types, one.image) == (other.instance_types, other.image)
    assert one.replicas == other.replicas == Replicas(1, 2, 5)
    assert one.price == other.price == PriceRange(0.2, 0.4, 1.0)
    (found,) = one.instance_types
    assert str(found.allocatable["cpu"]) == "3860m"
    assert (found.capacity["memory"] - found.allocatable["memory"]).value == (20 * 60 + 50 + 100) * MI
    assert not one.estimated
    assert not one.estimates


def test_the_control_plane_gives_the_region_and_its_prices():
    pool = web([*capz({"availabilityZones": ["2", "1"]}), *control_plane(capz, location="Brazil South")])
    assert [each.zone for each in pool.instance_types[0].offerings] == ["brazilsouth-1", "brazilsouth-2"]
    assert pool.price.desired == pytest.approx(2 * embedded_prices("azure", "brazilsouth").on_demand.listed[SIZE])


@pytest.mark.parametrize(
    ("make", "network", "pods", "is_estimate"),
    [
        (capz, {}, 30, False),
        (capz, {"networkPluginMode": "overlay"}, 250, False),
        (aso, {"networkPlugin": "kubenet"}, 110, False),
        (aso, {}, 250, True),
        (capz, {"networkPlugin": "${PLUGIN}"}, 250, True),
    ],
)
def test_the_control_planes_network_plugin_gives_the_pod_limit(make, network, pods, is_estimate):
    pool = web([*make(), *control_plane(make, **network)])
    assert pool.instance_types[0].allocatable["pods"].value == pods
    assert ("allocatable" in pool.estimates) == ("cluster.networkPlugin" in pool.unknown) == is_estimate


def test_the_pools_own_version_decides_what_is_reserved():
    old, new = (web(capz({"maxPods": 30}, version=version)).instance_types[0] for version in ("v1.28.9", "v1.29.0"))
    assert (new.allocatable["memory"] - old.allocatable["memory"]).value == (2662 + 750 - 650 - 100) * MI


@pytest.mark.parametrize(
    ("spec", "version", "listed", "source"),
    [
        ({}, "v1.34.0", {}, "AKSUbuntu-2204gen2containerd"),
        ({}, "v1.35.0", {"HyperVGenerations": "V1"}, "AKSUbuntu-2404containerd"),
        ({}, "v1.35.0", {"CpuArchitectureType": "Arm64"}, "AKSUbuntu-2404gen2arm64containerd"),
        ({"enableFIPS": True}, "v1.34.0", {}, "AKSUbuntu-2004gen2fipscontainerd"),
        ({"enableFIPS": True}, "v1.35.0", {}, "AKSUbuntu-2204gen2fipscontainerd"),
        ({"osSKU": "AzureLinux", "enableFIPS": True}, "v1.32.0", {}, "AKSAzureLinux-V3gen2fips"),
        ({"osSKU": "CBLMariner"}, "v1.31.0", {}, "AKSAzureLinux-V2gen2"),
        ({"securityProfile": {"enableSecureBoot": True}}, "v1.33.0", {}, "AKSUbuntu-2204gen2TLcontainerd"),
        (WINDOWS, "v1.33.0", {}, "AKSWindows-2022-containerd"),
        (WINDOWS, "v1.33.0", {"HyperVGenerations": "V2"}, "AKSWindows-2022-containerd-gen2"),
        ({"creationData": {"sourceResourceReference": {"armId": "/subscriptions/s"}}}, "v1.33.0", {}, UNKNOWN),
    ],
)
def test_the_image(spec, version, listed, source):
    assert web(aso(spec, version=version), account(sku(SIZE, **listed))).image.source == source


def test_offline_the_images_generation_is_unknown_and_a_patch_chooses_its_family():
    pool = web(capz(patches({"osSKU": "AzureLinux"})))
    assert pool.image.candidates == ("AKSAzureLinux-V3gen2", "AKSAzureLinux-V3")
    assert "size.generation" in pool.unknown


@pytest.mark.parametrize(
    ("spec", "desired", "is_estimated"),
    [
        ({"scaleSetPriority": "Spot"}, 0.1, False),
        (WINDOWS, 2 * (0.2 + 4 * 0.046), True),
        (WINDOWS | {"scaleSetPriority": "Spot"}, None, False),
        ({"scaleSetPriority": "${PRIORITY}"}, None, False),
        ({"vmSize": "${SIZE}"}, None, False),
        ({"powerState": {"code": "Stopped"}}, 0, False),
    ],
)
def test_a_price_is_right_or_an_estimate_or_absent(spec, desired, is_estimated):
    pool = web(aso(spec), PRICED)
    assert (pool.price.desired, pool.estimated) == (pytest.approx(desired), is_estimated)


def test_a_pool_of_single_virtual_machines_has_each_size_and_the_sum_of_their_counts():
    manual = [{"sizes": [SIZE, "Standard_D4s_v3"], "count": 3}, {"sizes": ["Standard_D8ds_v5"], "count": 1}]
    spec = {"type": "VirtualMachines", "vmSize": None, "virtualMachinesProfile": {"scale": {"manual": manual}}}
    pool = web(aso(spec, api="v1api20240402preview"), PRICED)
    assert [each.name for each in pool.instance_types] == [SIZE, "Standard_D8ds_v5"]
    assert (pool.replicas, pool.estimated) == (Replicas(4, 4, 4), True)


@pytest.mark.parametrize(
    ("spec", "replicas", "expected"),
    [
        ({}, None, Replicas(1, 1, 1)),
        ({"scaling": {"minSize": 3, "maxSize": 5}}, None, Replicas(3, 3, 5)),
        ({}, "${COUNT}", Replicas()),
        ({"scaling": {"minSize": "${LEAST}", "maxSize": 5}}, 2, Replicas(None, 2, 5)),
    ],
)
def test_replicas(spec, replicas, expected):
    assert web(capz(spec, replicas=replicas)).replicas == expected
