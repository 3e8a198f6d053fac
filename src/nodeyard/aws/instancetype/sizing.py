"""Compute an instance type's capacity, and how much of it is allocatable to pods.

Allocatable is capacity less the kubelet's and the system's reservations and the hard eviction threshold. The disk is
computed apart, so that node classes that differ only in it share the rest. Percentages are taken in floating point, as
Karpenter takes them, so that both round alike. Karpenter's formulas are in `pkg/providers/instancetype/types.go` of
aws/karpenter-provider-aws. `nodeyard.aws.nodeclass.kubelet` validates the inputs.
"""

import math
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

from msgspec import Struct

from nodeyard.apis.unknown import has_placeholder
from nodeyard.aws import labels as aws
from nodeyard.aws.facts import TypeFacts
from nodeyard.aws.families.family import Family
from nodeyard.aws.instancetype.builtin import built_in
from nodeyard.aws.instancetype.instancetypes import efa_only, neuron_devices
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClassSpec, NetworkInterface
from nodeyard.aws.nodeclass.kubelet import RESERVED_FIELDS, as_percent, as_quantity, without_placeholders
from nodeyard.aws.settings import AwsSettings
from nodeyard.releases.release import Release
from nodeyard.util.quantity import GI, ZERO, Quantity, Resources

Entries: TypeAlias = tuple[tuple[str, str], ...]
_STORAGE = "ephemeral-storage"
_DEFAULT_DISK = Quantity.of(20 * GI, binary=True)
_GRAVITON_RESERVED_MIB = 64
_MAX_POD_COUNT = 2**31 - 1
# Each entry has the suffix of an expression's result, and the multiple that it is rounded up to.
_UNITS = {"cpu": ("m", 10), "memory": ("Mi", 16), _STORAGE: ("Gi", 1)}


class Size(Struct, frozen=True, gc=False):
    """The resources of an instance type without its disk, which `Disk` adds."""

    capacity: Resources
    allocatable: Resources
    pods: int
    # These are the node class's own reservations, with expressions evaluated.
    kube_reserved: Entries
    system_reserved: Entries
    reserved_storage: Quantity
    # This is set if pods' files are on the instance store.
    store_gb: int | None


class Disk:
    """The pods' disk of one node class. It is apart from `Sizing`, since node classes most often differ in it."""

    def __init__(self, volume: Quantity, family: Family, kubelet: Mapping[str, Any], release: Release) -> None:
        self._volume = volume
        self._thresholds = _thresholds(kubelet, family, release, "nodefs.available") or ("10%",)
        self._amounts: dict[tuple[int | None, int], tuple[Resources, Resources]] = {}

    @staticmethod
    def of(spec: EC2NodeClassSpec, family: Family, kubelet: Mapping[str, Any], release: Release) -> "Disk":
        return Disk(_pods_volume(spec, family), family, kubelet, release)

    @property
    def key(self) -> Hashable:
        """Disks with equal keys add the same to every size."""
        return str(self._volume), self._thresholds

    def added_to(self, size: Size) -> tuple[Resources, Resources]:
        """The whole capacity, and the whole allocatable."""
        key = size.store_gb, size.reserved_storage.nanos
        if key not in self._amounts:
            whole = self._volume if size.store_gb is None else Quantity.of(size.store_gb * 10**9)
            left = whole - size.reserved_storage - _largest_threshold(self._thresholds, whole)
            self._amounts[key] = {_STORAGE: whole}, {_STORAGE: left}
        capacity, allocatable = self._amounts[key]
        return {**size.capacity, **capacity}, {**size.allocatable, **allocatable}


def address_limited_pods(facts: TypeFacts, unusable_interfaces: int = 0) -> int:
    """Each interface keeps one address for itself, and two pods on the host's network need none."""
    interfaces = facts.card_interfaces[facts.default_card] - unusable_interfaces
    return interfaces * (facts.addresses_per_interface - 1) + 2 if interfaces > 0 else 0


class Sizing(Struct, frozen=True):
    """The parts of a node class that affect sizes, except its disk. Equal values share their results."""

    family: Family
    raid0: bool
    interfaces: tuple[NetworkInterface, ...] | None
    max_pods: int | str | None
    pods_per_core: int
    kube_reserved: Entries
    system_reserved: Entries
    memory_thresholds: tuple[str, ...]
    release: Release

    @staticmethod
    def of(spec: EC2NodeClassSpec, family: Family, kubelet: Mapping[str, Any], release: Release) -> "Sizing":
        """`kubelet` is what `read_kubelet` returned. A value for which a placeholder stands counts as unset."""
        raid0 = spec.instance_store_policy == "RAID0"
        return Sizing.of_kubelet(family, kubelet, release, raid0=raid0, interfaces=spec.network_interfaces)

    @staticmethod
    def of_kubelet(
        family: Family,
        kubelet: Mapping[str, Any],
        release: Release,
        *,
        raid0: bool,
        interfaces: tuple[NetworkInterface, ...] | None = None,
    ) -> "Sizing":
        known = without_placeholders(kubelet)
        reserved = [tuple(sorted(known.get(name, {}).items())) for name in RESERVED_FIELDS]
        return Sizing(
            family,
            raid0,
            interfaces,
            known.get("maxPods"),
            known.get("podsPerCore", 0),
            reserved[0],
            reserved[1],
            _thresholds(kubelet, family, release, "memory.available") or ("100Mi",),
            release,
        )

    def size(self, facts: TypeFacts, memory_overhead: float, settings: AwsSettings) -> Size:
        """Raises ValueError where an expression gives no usable number for this instance type."""
        efas = sum(interface.network_card_index == 0 for interface in efa_only(self.interfaces))
        pods = self._pods(facts, efas + settings.reserved_enis)
        mebibytes = facts.memory_mib - (_GRAVITON_RESERVED_MIB if facts.architectures[0] == "arm64" else 0)
        kube, system = _evaluated(self.kube_reserved, facts, pods), _evaluated(self.system_reserved, facts, pods)
        unusable = efas + (settings.reserved_enis if self.release.reserved_enis_lower_reserved_memory else 0)
        reserved_for = address_limited_pods(facts, unusable) if self.family.reserves_by_addresses else pods
        reserved = _reserved(facts.vcpus, reserved_for, kube, system)
        cpu, memory = (
            Quantity.of(facts.vcpus),
            Quantity.of_mebibytes(mebibytes - math.ceil(mebibytes * memory_overhead)),
        )
        counted = {name: Quantity.of(number) for name, number in self._devices(facts, settings).items() if number}
        counted["pods"] = Quantity.of(pods)
        left = {
            "cpu": cpu - reserved["cpu"],
            "memory": memory - reserved["memory"] - _largest_threshold(self.memory_thresholds, memory),
        }
        store = facts.instance_store_gb if self.raid0 else None
        capacity = {"cpu": cpu, "memory": memory, **counted}
        return Size(capacity, left | counted, pods, kube, system, reserved[_STORAGE], store)

    def _pods(self, facts: TypeFacts, unusable_interfaces: int) -> int:
        per_core = self.pods_per_core if self.family.has_pods_per_core else 0
        most = per_core * facts.vcpus or _MAX_POD_COUNT
        default = min(most, self.family.default_pods or address_limited_pods(facts, unusable_interfaces))
        wanted = _evaluate(self.max_pods, facts, default) if isinstance(self.max_pods, str) else self.max_pods
        if wanted is not None and wanted > _MAX_POD_COUNT:
            raise ValueError(f"the maxPods expression gives more than {_MAX_POD_COUNT} on {facts.name}")
        return default if wanted is None else min(most, wanted)

    def _devices(self, facts: TypeFacts, settings: AwsSettings) -> dict[str, int]:
        table = built_in(facts, self.release)
        is_windows = self.family.windows_build and facts.architecture == "amd64"
        counts = {
            aws.EFA: facts.efa_interfaces if self.interfaces is None else len(efa_only(self.interfaces)),
            aws.POD_ENI: settings.pod_eni.get(facts.name, table.branch_interfaces),
            aws.PRIVATE_IPV4_ADDRESS: table.windows_addresses if is_windows else 0,
        }
        if neurons := neuron_devices(facts, self.release):
            counts[aws.NEURON] = sum(device.count for device in neurons)
            counts[aws.NEURON_CORE] = sum(device.count * device.cores for device in neurons)
        for gpu in facts.gpus:
            if resource := aws.GPU_RESOURCES.get(gpu.manufacturer):
                counts[resource] = counts.get(resource, 0) + gpu.count
        return counts


def _thresholds(kubelet: Mapping[str, Any], family: Family, release: Release, signal: str) -> tuple[str, ...]:
    """The thresholds of a signal that count against allocatable. Any of them replaces the default."""
    fields = ("evictionHard", "evictionSoft") if family.name in release.soft_eviction_families else ("evictionHard",)
    known = [without_placeholders(without_placeholders(kubelet).get(field, {})) for field in fields]
    return tuple(str(thresholds[signal]) for thresholds in known if signal in thresholds)


@lru_cache(maxsize=1024)
def _largest_threshold(thresholds: tuple[str, ...], capacity: Quantity) -> Quantity:
    return max(_threshold(text, capacity) for text in thresholds)


def _pods_volume(spec: EC2NodeClassSpec, family: Family) -> Quantity:
    """The size of the volume that is taken to hold pods' files."""
    mappings = spec.block_device_mappings
    at_device = [m for m in (*mappings, *family.default_volumes) if m.device_name == family.pods_device]
    in_order = [*(m for m in mappings if m.root_volume), *(at_device if family.pods_device else mappings[-1:])]
    return next((size for mapping in in_order if (size := mapping.size)), _DEFAULT_DISK)


@lru_cache(maxsize=1024)
def _reserved(vcpus: int, pods: int, kube: Entries, system: Entries) -> Resources:
    """Return what is reserved for the kubelet and the system together."""
    defaults = {
        "cpu": Quantity.of_milli(sum((60, 10, 5, 5)[:vcpus]) + max(vcpus - 4, 0) * 5 // 2),
        "memory": Quantity.of_mebibytes(11 * pods + 255),
        _STORAGE: Quantity.of(GI, binary=True),
    }
    for_kubelet, for_system = defaults | _quantities(kube), _quantities(system)
    return {name: for_kubelet[name] + for_system.get(name, ZERO) for name in defaults}


@lru_cache(maxsize=1024)
def _threshold(text: str, capacity: Quantity) -> Quantity:
    percent = as_percent(text)
    if percent is None:
        return Quantity.parse(text)
    # To the kubelet, 100% switches a threshold off.
    return Quantity.of(0 if percent == 100 else math.ceil(capacity.value / 100 * percent))


def _quantities(entries: Entries) -> dict[str, Quantity]:
    return {name: amount for name, text in entries if (amount := as_quantity(text)) is not None}


def _evaluated(entries: Entries, facts: TypeFacts, pods: int) -> Entries:
    def value_of(name: str, text: str) -> str:
        if as_quantity(text) is not None or has_placeholder(text):
            return text
        suffix, step = _UNITS.get(name, ("", 1))
        return f"{-(-_evaluate(text, facts, pods) // step) * step}{suffix}"

    return entries and tuple((name, value_of(name, text)) for name, text in entries)


def _evaluate(expression: str, facts: TypeFacts, pods: int) -> int:
    from nodeyard.aws.nodeclass.expressions import evaluate

    variables: dict[str, int | str] = {
        "vcpus": facts.vcpus,
        "memory_mib": facts.memory_mib,
        "default_enis": facts.card_interfaces[facts.default_card],
        "ips_per_eni": facts.addresses_per_interface,
        "max_pods": pods,
        "instance_type": facts.name,
    }
    return evaluate(expression, variables)
