"""Capacity and allocatable, worked out by hand from the formulas of Karpenter's pkg/providers/instancetype/types.go.

Unless a case says otherwise, the instance type has 2 vCPUs, 8192 MiB, and 3 interfaces of 10 addresses each.
"""

import pytest

from nodeyard.aws.facts import Device
from nodeyard.aws.families.table import family_of
from nodeyard.aws.instancetype.sizing import Disk, Sizing, address_limited_pods
from nodeyard.aws.settings import AwsSettings
from nodeyard.releases.table import OWN_OPERATOR, release_of
from tests.aws.instancetype.kit import PRIMARY, instance_type, interface, node_class

MI, GI = 2**20, 2**30
STORAGE = "ephemeral-storage"
BOTTLEROCKET, WINDOWS = "bottlerocket@latest", "windows2022@latest"
LARGE = instance_type()


def size_of(facts=LARGE, kubelet=None, overhead=0.075, settings=None, release=OWN_OPERATOR, **spec):
    spec = node_class(**spec).spec
    return Sizing.of(spec, family_of(spec), kubelet or {}, release).size(facts, overhead, AwsSettings(**settings or {}))


def resources(facts=LARGE, kubelet=None, **spec):
    class_spec = node_class(**spec).spec
    return Disk.of(class_spec, family_of(class_spec), kubelet or {}, OWN_OPERATOR).added_to(
        size_of(facts, kubelet, **spec)
    )


def withheld(size, name):
    return size.capacity[name] - size.allocatable[name]


def volume(device, size, **more):
    return {"deviceName": device, "ebs": {"volumeSize": size}, **more}


@pytest.mark.parametrize(
    ("vcpus", "millicores"),
    [(1, 60), (2, 60 + 10), (3, 70 + 5), (4, 70 + 10), (5, 80 + 2), (8, 80 + 10), (48, 80 + 110), (192, 80 + 470)],
)
def test_reserved_cpu_is_6_percent_of_one_core_1_of_the_next_half_of_two_more_and_a_quarter_of_the_rest(
    vcpus, millicores
):
    size = size_of(instance_type(vcpus=vcpus))
    assert size.capacity["cpu"].value == vcpus
    assert withheld(size, "cpu").nanos == millicores * 10**6


@pytest.mark.parametrize(
    ("architecture", "overhead", "mebibytes"),
    [
        ("x86_64", 0.075, 8192 - 615),  # The overhead of 614.4 MiB is rounded up.
        ("x86_64", 0, 8192),
        ("x86_64", 0.25, 6144),
        ("arm64", 0, 8192 - 64),
        ("arm64", 0.075, 8128 - 610),
    ],
)
def test_memory_capacity_lacks_the_overhead_and_on_graviton_64_mib(architecture, overhead, mebibytes):
    size = size_of(instance_type(architectures=(architecture,)), overhead=overhead)
    assert size.capacity["memory"].value == mebibytes * MI


@pytest.mark.parametrize(
    ("options", "pods", "reserved_for"),
    [
        ({}, 3 * 9 + 2, 29),
        ({"facts": instance_type(card_interfaces=(15,), addresses_per_interface=50)}, 15 * 49 + 2, 737),
        ({"facts": instance_type(card_interfaces=(8, 4), default_card=1)}, 4 * 9 + 2, 38),
        ({"settings": {"reserved_enis": 2}}, 1 * 9 + 2, 29),
        ({"settings": {"reserved_enis": 3}}, 0, 29),
        ({"settings": {"reserved_enis": 4}}, 0, 29),
        ({"networkInterfaces": [PRIMARY, interface(0, 1)]}, 2 * 9 + 2, 20),
        ({"networkInterfaces": [PRIMARY, interface(1, 0)]}, 29, 29),
        ({"networkInterfaces": [PRIMARY, interface(0, 1)], "settings": {"reserved_enis": 1}}, 11, 20),
        ({"kubelet": {"maxPods": 110}}, 110, 29),
        ({"kubelet": {"maxPods": 110}, "alias": "al2@latest"}, 110, 29),
        ({"kubelet": {"maxPods": 110}, "alias": BOTTLEROCKET}, 110, 110),
        ({"kubelet": {"maxPods": 2**31 - 1}}, 2**31 - 1, 29),
        ({"kubelet": {"podsPerCore": 5}}, 5 * 2, 29),
        ({"kubelet": {"podsPerCore": 50}}, 29, 29),
        ({"kubelet": {"podsPerCore": 20, "maxPods": 110}}, 20 * 2, 29),
        ({"kubelet": {"podsPerCore": 5}, "alias": BOTTLEROCKET}, 29, 29),
        ({"alias": WINDOWS}, 110, 110),
    ],
)
def test_the_pod_limit_and_11_mib_a_pod_plus_255_and_100_for_eviction(options, pods, reserved_for):
    size = size_of(**options)
    assert size.pods == size.capacity["pods"].value == size.allocatable["pods"].value == pods
    assert withheld(size, "memory").value == (11 * reserved_for + 255 + 100) * MI


def test_kube_reserved_replaces_a_default_and_system_reserved_adds_to_it():
    kubelet = {"kubeReserved": {"cpu": "200m"}, "systemReserved": {"cpu": "50m", "memory": "26Mi", STORAGE: "2Gi"}}
    size = size_of(kubelet=kubelet)
    assert str(size.allocatable["cpu"]) == "1750m"
    assert withheld(size, "memory").value == (574 + 26 + 100) * MI
    assert size.reserved_storage.value == (1 + 2) * GI


@pytest.mark.parametrize(
    ("threshold", "amount"),
    [("500Mi", 500 * MI), ("25%", 2 * GI), ("1%", 85_899_346), ("100%", 0), ("${LOW}", 100 * MI)],
)
def test_the_hard_eviction_threshold_is_an_amount_or_a_share_of_capacity_rounded_up(threshold, amount):
    size = size_of(kubelet={"evictionHard": {"memory.available": threshold}}, overhead=0)
    assert withheld(size, "memory").value == 574 * MI + amount


@pytest.mark.parametrize(
    ("release", "hard", "soft", "counted"), [("1.8", 200, 500, 500), ("1.8", 700, 500, 700), ("1.9", 200, 500, 200)]
)
def test_before_1_9_the_larger_of_the_hard_and_soft_thresholds_counts(release, hard, soft, counted):
    kubelet = {"evictionHard": {"memory.available": f"{hard}Mi"}, "evictionSoft": {"memory.available": f"{soft}Mi"}}
    size = size_of(kubelet=kubelet, release=release_of("aws", release))
    assert withheld(size, "memory").value == (574 + counted) * MI


@pytest.mark.parametrize(("release", "reserved_for"), [("1.4", 2 * 9 + 2), ("1.5", 3 * 9 + 2)])
def test_before_1_5_reserved_interfaces_lower_the_reserved_memory(release, reserved_for):
    size = size_of(settings={"reserved_enis": 1}, release=release_of("aws", release))
    assert withheld(size, "memory").value == (255 + 11 * reserved_for + 100) * MI


CUSTOM = {"amiFamily": "Custom", "amiSelectorTerms": [{"id": "ami-1"}]}
WITH_STORE = instance_type(instance_store_gb=75)


@pytest.mark.parametrize(
    ("options", "whole"),
    [
        ({}, 20 * GI),
        ({"alias": WINDOWS}, 50 * GI),
        ({"blockDeviceMappings": [volume("/dev/xvda", "100Gi"), volume("/dev/b", "30Gi")]}, 100 * GI),
        ({"blockDeviceMappings": [volume("/dev/xvda", "100Gi"), volume("/dev/b", "30Gi", rootVolume=True)]}, 30 * GI),
        ({"blockDeviceMappings": [volume("/dev/xvda", "100Gi")], "alias": BOTTLEROCKET}, 20 * GI),
        ({"blockDeviceMappings": [volume("/dev/xvdb", "100Gi")], "alias": BOTTLEROCKET}, 100 * GI),
        (CUSTOM, 20 * GI),
        (CUSTOM | {"blockDeviceMappings": [volume(f"/dev/{n}", f"{n}0Gi") for n in (3, 4, 5)]}, 50 * GI),
        (CUSTOM | {"blockDeviceMappings": [volume("/dev/a", "30Gi")]}, 30 * GI),
        ({"facts": WITH_STORE}, 20 * GI),
        ({"facts": WITH_STORE, "instanceStorePolicy": "RAID0"}, 75 * 10**9),
        ({"instanceStorePolicy": "RAID0"}, 20 * GI),
    ],
)
def test_pods_get_their_volume_less_1_gib_and_a_tenth(options, whole):
    capacity, allocatable = resources(**options)
    assert (capacity[STORAGE].value, allocatable[STORAGE].value) == (whole, whole - GI - whole // 10)


def test_the_disk_threshold_can_be_set():
    capacity, allocatable = resources(kubelet={"evictionHard": {"nodefs.available": "5Gi"}})
    assert {name: str(amount) for name, amount in capacity.items()} == {
        "cpu": "2",
        "memory": "7577Mi",
        "pods": "29",
        STORAGE: "20Gi",
    }
    assert str(allocatable[STORAGE]) == "14Gi"
    assert str(resources(**CUSTOM)[0][STORAGE]) == "20Gi"


def with_gpus(*gpus):
    return {"facts": instance_type(gpus=tuple(Device("X", maker, count) for maker, count in gpus))}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {}),
        (with_gpus(("NVIDIA", 4), ("NVIDIA", 2)), {"nvidia.com/gpu": 6}),
        (with_gpus(("AMD", 2), ("Habana", 8), ("Other", 1)), {"amd.com/gpu": 2, "habana.ai/gaudi": 8}),
        (with_gpus(("NVIDIA", 0)), {}),
        (
            {"facts": instance_type(neurons=(Device("Trainium", "AWS", 16, cores=2),))},
            {"aws.amazon.com/neuron": 16, "aws.amazon.com/neuroncore": 32},
        ),
        ({"facts": instance_type(efa_interfaces=4)}, {"vpc.amazonaws.com/efa": 4}),
        (
            {"facts": instance_type(efa_interfaces=4), "networkInterfaces": [PRIMARY, interface(1, 0)]},
            {"vpc.amazonaws.com/efa": 1},
        ),
        ({"alias": WINDOWS}, {"vpc.amazonaws.com/PrivateIPv4Address": 10 - 1}),
        ({"settings": {"pod_eni": {"m5.large": 9, "c5.large": 7}}}, {"vpc.amazonaws.com/pod-eni": 9}),
    ],
)
def test_extended_resources_are_allocatable_in_full(options, expected):
    size = size_of(**options)
    for amounts in (size.capacity, size.allocatable):
        assert {name: amount.value for name, amount in amounts.items() if "/" in name} == expected


@pytest.mark.parametrize(
    ("name", "expression", "expected"),
    [
        ("cpu", "vcpus * 31", "70m"),
        ("cpu", "vcpus * 30", "60m"),
        ("memory", "max_pods * 11", "320Mi"),
        ("memory", "memory_mib / 8", "1024Mi"),
        (STORAGE, "default_enis", "3Gi"),
        ("pid", "ips_per_eni + 1", "11"),
        ("pid", "size(instance_type)", "8"),
        ("memory", "${MEMORY}", "${MEMORY}"),
    ],
)
def test_an_expression_is_rounded_up_to_10_millicores_or_16_mib(name, expression, expected):
    size = size_of(kubelet={"systemReserved": {name: expression}})
    assert (size.kube_reserved, size.system_reserved) == ((), ((name, expected),))


def test_an_expression_for_the_pod_limit_sees_the_default_and_must_fit_32_bits():
    assert size_of(kubelet={"maxPods": "max_pods - 4"}).pods == 25
    with pytest.raises(ValueError, match=r"m5\.large"):
        size_of(kubelet={"maxPods": "2147483647 + 1"})


def test_every_interface_counts_towards_the_address_limit_by_default():
    assert address_limited_pods(LARGE) == 3 * 9 + 2
