"""Computes the capacity and the allocatable resources of a node of each VM size.

Allocatable is capacity less kube-reserved and the eviction threshold. Kube-reserved takes a falling share of each band
of vCPUs and of memory. The sums are in floating point, as those of Karpenter's Azure provider are in
`pkg/providers/instancetype/instancetype.go`, because a figure one unit apart would fit other pods. Read
`azure/bootstrap/kubelet.py` next, which gives the kubelet the same reservation.
"""

import math
from collections.abc import Sequence

from nodeyard.azure.facts import Network, SizeFacts
from nodeyard.azure.instancetype.gpus import gpu_of
from nodeyard.azure.labels import GPU_RESOURCES
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClassSpec
from nodeyard.util.quantity import GI, Quantity, Resources, less

MEMORY_EVICTION_THRESHOLD = Quantity.of_mebibytes(750)
# Each pair is the upper bound of a band, in vCPUs or in GiB, and the share of that band that is reserved.
_CPU_SHARES = ((1, 0.06), (2, 0.04), (4, 0.02), (math.inf, 0.01))
_MEMORY_SHARES = ((4, 0.25), (8, 0.20), (16, 0.10), (128, 0.06), (math.inf, 0.02))


def max_pods(spec: AKSNodeClassSpec, network: Network) -> int:
    return default_max_pods(network) if spec.max_pods is None else spec.max_pods


def default_max_pods(network: Network) -> int:
    if network.plugin == "none" or network.is_overlay:
        return 250
    return 30 if network.uses_node_subnet else 110


def kube_reserved(vcpus: int, memory_gib: float) -> Resources:
    return {
        "cpu": Quantity.of_milli(int(1000 * _share(vcpus, _CPU_SHARES))),
        "memory": Quantity.of_mebibytes(int(1024 * _share(memory_gib, _MEMORY_SHARES))),
    }


def _share(amount: float, shares: Sequence[tuple[float, float]]) -> float:
    reserved = floor = 0.0
    for ceiling, rate in shares:
        reserved += max(min(amount, ceiling) - floor, 0) * rate
        floor = ceiling
    return reserved


def capacity_of(vm_size: SizeFacts, memory: int, memory_overhead: float, disk_gb: int | None, pods: int) -> Resources:
    """`memory` is in bytes. A disk of unknown size leaves `ephemeral-storage` out."""
    gpu = gpu_of(vm_size.name)
    manufacturer = gpu.manufacturer if gpu else None
    return {
        "cpu": Quantity.of(vm_size.vcpus),
        "memory": Quantity.of(memory - math.ceil(memory * memory_overhead), binary=True),
        **({} if disk_gb is None else {"ephemeral-storage": Quantity.of(disk_gb * 10**9)}),
        "pods": Quantity.of(pods),
        **{name: Quantity.of(vm_size.gpus if each == manufacturer else 0) for each, name in GPU_RESOURCES.items()},
    }


class Sizer:
    """Computes capacity and allocatable for one OS disk and pod limit, once for all VM sizes with equal hardware."""

    def __init__(self, disk_gb: int, pods: int, memory_overhead: float) -> None:
        self._disk_gb, self._pods, self._overhead = disk_gb, pods, memory_overhead
        self._by_shape: dict[tuple[int, float, int, str | None], tuple[Resources, Resources]] = {}

    def resources(self, vm_size: SizeFacts) -> tuple[Resources, Resources]:
        gpu = gpu_of(vm_size.name) if vm_size.gpus else None
        shape = vm_size.vcpus, vm_size.memory_gib, vm_size.gpus, gpu.manufacturer if gpu else None
        if shape not in self._by_shape:
            self._by_shape[shape] = self._resources(vm_size)
        return self._by_shape[shape]

    def _resources(self, vm_size: SizeFacts) -> tuple[Resources, Resources]:
        # Karpenter counts whole GiB only, so 3.5 GiB is 3.
        capacity = capacity_of(vm_size, int(vm_size.memory_gib) * GI, self._overhead, self._disk_gb, self._pods)
        reserved = kube_reserved(vm_size.vcpus, vm_size.memory_gib)
        return capacity, less(less(capacity, reserved), {"memory": MEMORY_EVICTION_THRESHOLD})
