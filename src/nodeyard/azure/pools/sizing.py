"""Computes the pod limit, the resources and the labels that AKS gives a node of an agent pool.

AKS reserves the same CPU as Karpenter does. Since Kubernetes 1.29 it reserves memory by the pod limit, which on all but
the smallest VM sizes is far less. The figures are from Microsoft's pages "Node resource reservations in AKS", "IP
address planning" and "Storage options for applications in AKS".
"""

from nodeyard.apis.labels import ARCH, INSTANCE_TYPE, OS, REGION
from nodeyard.azure import labels
from nodeyard.azure.facts import Network, SizeFacts
from nodeyard.azure.instancetype.sizenames import has_no_local_disk
from nodeyard.azure.instancetype.sizing import MEMORY_EVICTION_THRESHOLD, capacity_of, default_max_pods, kube_reserved
from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.util.quantity import GI, Quantity, Resources, less

_RESERVED_BY_PODS_SINCE = (1, 29)
_EVICTION_THRESHOLD = Quantity.of_mebibytes(100)
_WINDOWS_SYSTEM_RESERVED = Quantity.of_mebibytes(2048)
_POD_SUBNET_MAX_PODS = 110
# Each pair is a least number of vCPUs, and the size of the managed OS disk that AKS chooses from there on.
_MANAGED_DISK_GIB = ((64, 1024), (16, 512), (8, 256), (0, 128))
_DEFAULT_EPHEMERAL_GIB = range(128, 2041)


def pod_limit(pool: AgentPool, network: Network) -> int:
    if pool.max_pods:
        return pool.max_pods
    return _POD_SUBNET_MAX_PODS if pool.pod_subnet_id else default_max_pods(network)


def node_resources(
    pool: AgentPool, vm_size: SizeFacts, network: Network, minor: tuple[int, int], memory_overhead: float
) -> tuple[Resources, Resources]:
    """Returns the capacity and the allocatable. Both lack `ephemeral-storage` if the size of its disk is unknown."""
    pods = pod_limit(pool, network)
    disk_gib = None if pool.kubelet_disk_type == "Temporary" else os_disk_gib(pool, vm_size)
    capacity = capacity_of(vm_size, int(vm_size.memory_gib * GI), memory_overhead, disk_gib, pods)
    reserved, threshold = dict(kube_reserved(vm_size.vcpus, vm_size.memory_gib)), MEMORY_EVICTION_THRESHOLD
    if minor >= _RESERVED_BY_PODS_SINCE:
        reserved["memory"] = Quantity.of_mebibytes(min(20 * pods + 50, int(vm_size.memory_gib * 1024) // 4))
        threshold = _EVICTION_THRESHOLD
    if pool.os_type == "Windows":
        # A Windows node reports no eviction threshold, neither of memory nor of its disk.
        reserved["memory"] += _WINDOWS_SYSTEM_RESERVED
    else:
        reserved["memory"] += threshold
        reserved["ephemeral-storage"] = Quantity.of((disk_gib or 0) * 10**9 // 10)
    return capacity, less(capacity, reserved)


def os_disk_gib(pool: AgentPool, vm_size: SizeFacts) -> int | None:
    """By default an ephemeral disk fills the VM's local disk, whose size only a subscription's SKUs give."""
    if pool.os_disk_size_gb:
        return pool.os_disk_size_gb
    if pool.os_disk_type != "Managed":
        local = largest_ephemeral_gib(vm_size)
        if local is None:
            return None
        if local >= _DEFAULT_EPHEMERAL_GIB.start:
            return min(local, _DEFAULT_EPHEMERAL_GIB[-1])
    return next(gibibytes for least_vcpus, gibibytes in _MANAGED_DISK_GIB if vm_size.vcpus >= least_vcpus)


def largest_ephemeral_gib(vm_size: SizeFacts) -> int | None:
    """Returns 0 for a VM size that cannot have an ephemeral OS disk, and None if that is not known."""
    if vm_size.details is None:
        return 0 if has_no_local_disk(vm_size.name) else None
    return max((disk.bytes // GI for disk in vm_size.details.local_disks if disk.listed), default=0)


def node_labels(pool: AgentPool, vm_size: SizeFacts, region: str) -> dict[str, str]:
    """The labels that all such nodes have. The zone differs between them, and Karpenter's labels are absent."""
    of_aks = {
        INSTANCE_TYPE: vm_size.name,
        ARCH: vm_size.architecture,
        OS: (pool.os_type or "Linux").lower(),
        REGION: region,
        "agentpool": pool.name,
        f"{labels.AKS}/agentpool": pool.name,
        labels.MODE: (pool.mode or "User").lower(),
        labels.PRIORITY: "spot" if pool.is_spot else "regular",
        labels.SCALE_SET_PRIORITY: "spot" if pool.is_spot else None,
        labels.FIPS: "true" if pool.enable_fips else None,
        labels.AKS_CPU: str(vm_size.vcpus),
        labels.AKS_MEMORY: str(int(vm_size.memory_gib * 1024)),
    }
    return pool.node_labels | {key: value for key, value in of_aks.items() if value}
