"""AKS's own reservations, against Microsoft's "Node resource reservations in AKS" and nodes that users described."""

import pytest

from nodeyard.azure.facts import LocalDisk, Network, SizeDetails, SizeFacts
from nodeyard.azure.instancetype.sizenames import has_no_local_disk
from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.azure.pools.sizing import node_labels, node_resources, os_disk_gib, pod_limit
from nodeyard.util.quantity import GI, MI

NODE_SUBNET = Network("azure")


def size(vcpus=2, gib=8, name="Standard_D2s_v3", local_gib=None):
    disks = (LocalDisk("ResourceDisk", local_gib * GI),) if local_gib else ()
    return SizeFacts(name, vcpus, gib, "amd64", details=None if local_gib is None else SizeDetails(local_disks=disks))


def reserved(resource, vm_size, minor=(1, 33), **fields):
    capacity, allocatable = node_resources(AgentPool("web", **fields), vm_size, NODE_SUBNET, minor, 0.075)
    return capacity[resource] - allocatable[resource]


@pytest.mark.parametrize(("vcpus", "milli"), [(1, 60), (2, 100), (4, 140), (8, 180), (16, 260), (32, 420), (64, 740)])
def test_reserved_cpu_is_microsofts_table(vcpus, milli):
    assert reserved("cpu", size(vcpus)).milli == milli


@pytest.mark.parametrize(("gib", "pods", "kube_reserved"), [(8, 30, 650), (4, 70, 1024), (64, 250, 5050)])
def test_since_1_29_memory_is_reserved_by_the_pod_limit_up_to_a_quarter(gib, pods, kube_reserved):
    assert reserved("memory", size(gib=gib), (1, 29), max_pods=pods).value == (kube_reserved + 100) * MI


# These are the capacity and the allocatable memory of real nodes, in KiB, from the issues 1216 and 3525 of Azure/AKS
# and from chunliu.me/2020/06/11/node-allocatable-in-aks.
@pytest.mark.parametrize(
    ("gib", "os_type", "capacity", "allocatable"),
    [
        (4, "Linux", 4025836, 2209260),
        (7, "Linux", 7113660, 4668348),
        (16, "Linux", 16403296, 12909408),
        (7, "Windows", 7339572, 3565108),
    ],
)
def test_before_1_29_memory_is_reserved_as_on_real_nodes(gib, os_type, capacity, allocatable):
    assert reserved("memory", size(gib=gib), (1, 28), os_type=os_type).value == (capacity - allocatable) * 1024


def test_memory_is_not_cut_to_whole_gibibytes():
    capacity, _ = node_resources(AgentPool("web"), size(gib=3.5), NODE_SUBNET, (1, 33), 0)
    assert capacity["memory"].value == 3584 * MI


def test_linux_keeps_a_tenth_of_the_disk_free_and_windows_nothing():
    assert reserved("ephemeral-storage", size(), os_disk_size_gb=100).value == 10**10
    assert not reserved("ephemeral-storage", size(), os_disk_size_gb=100, os_type="Windows")


@pytest.mark.parametrize("fields", [{}, {"os_disk_size_gb": 100, "kubelet_disk_type": "Temporary"}])
def test_a_disk_of_unknown_size_is_left_out(fields):
    for resources in node_resources(AgentPool("web", **fields), size(), NODE_SUBNET, (1, 33), 0):
        assert "ephemeral-storage" not in resources


@pytest.mark.parametrize(
    ("network", "fields", "pods"),
    [
        (Network("azure", "overlay"), {}, 250),
        (Network("azure"), {"pod_subnet_id": "pods"}, 110),
        (Network("azure"), {}, 30),
        (Network("kubenet"), {}, 110),
        (Network("kubenet"), {"max_pods": 12}, 12),
    ],
)
def test_the_default_pod_limit_follows_the_network_plugin(network, fields, pods):
    assert pod_limit(AgentPool("web", **fields), network) == pods


@pytest.mark.parametrize(
    ("vm_size", "disk_type", "gib"),
    [
        (size(7), "Managed", 128),
        (size(8), "Managed", 256),
        (size(16), "Managed", 512),
        (size(64), "Managed", 1024),
        (size(8, name="Standard_D8ds_v5", local_gib=300), None, 300),
        (size(2, name="Standard_E2bds_v5", local_gib=75), None, 128),
        (size(8, name="Standard_D8s_v5"), None, 256),
        (size(8, name="Standard_D8ds_v5"), None, None),
    ],
)
def test_the_default_os_disk_is_microsofts(vm_size, disk_type, gib):
    assert os_disk_gib(AgentPool("web", os_disk_type=disk_type), vm_size) == gib


def test_only_newer_series_without_a_d_are_known_to_lack_a_local_disk():
    without = ["D2_v5", "D2as_v6", "E8-4s_v4", "F4als_v6", "B2ts_v2", "E4bs_v5"]
    perhaps = ["D2ds_v5", "D2as_v4", "D2s_v3", "F16s_v2", "B2s", "L8s_v4", "NC24ads_A100_v4", "NV6s_v2", "E4d_v5"]
    assert [name for name in without + perhaps if has_no_local_disk(f"Standard_{name}")] == without


def test_a_node_has_the_labels_of_its_pool_and_of_aks_and_none_of_karpenter():
    found = node_labels(AgentPool("web", scale_set_priority="Spot", node_labels={"team": "a"}), size(), "westus2")
    wanted = {"team": "a", "agentpool": "web", "kubernetes.azure.com/scalesetpriority": "spot"}
    assert wanted.items() <= found.items()
    assert not any("karpenter" in key for key in found)
