"""An AKS agent pool, wherever it was read: from Azure Resource Manager or from a Cluster API manifest.

The fields have the names and the values of Resource Manager's `agentPools` resource. A field that was not given is None
or empty, and not AKS's default, so that an import writes only what was set. Enumerations are plain text, since Azure
adds values. Both import targets and the verbs read this one form.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Struct, field

from nodeyard.apis.unstructured import Json
from nodeyard.azure.facts import ClusterInfo
from nodeyard.azure.labels import SCALE_SET_PRIORITY
from nodeyard.cloudprovider.adoption.description import NodeTaint

_SPOT_TAINT = f"{SCALE_SET_PRIORITY}=spot:NoSchedule"


class _Part(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Each part of an agent pool has Resource Manager's field names, and leaves out what is not set."""


class UpgradeSettings(_Part, frozen=True):
    max_surge: str | None = None
    max_unavailable: str | None = None
    drain_timeout_in_minutes: int | None = None
    node_soak_duration_in_minutes: int | None = None
    undrainable_node_behavior: str | None = None


class SecurityProfile(_Part, frozen=True):
    enable_vtpm: bool | None = field(default=None, name="enableVTPM")
    enable_secure_boot: bool | None = None
    ssh_access: str | None = None


class SizeCount(_Part, frozen=True):
    size: str | None = None
    count: int | None = None


class SizeBounds(_Part, frozen=True):
    size: str | None = None
    min_count: int | None = None
    max_count: int | None = None


class Scale(_Part, frozen=True):
    manual: tuple[SizeCount, ...] = ()
    autoscale: tuple[SizeBounds, ...] = ()


class VirtualMachinesProfile(_Part, frozen=True):
    """An agent pool of single virtual machines may mix VM sizes."""

    scale: Scale = Scale()


class ManagedCluster(Struct, frozen=True):
    """The cluster of an agent pool. A manifest tells little more than its name."""

    name: str = ""
    location: str = ""
    version: str | None = None
    edge_zone: str | None = None
    autoscaler_profile: Json = {}
    info: ClusterInfo = ClusterInfo()
    # These are all of the cluster's properties, for the rarer ones that bear on its nodes.
    properties: Json = {}


class AgentPool(_Part, frozen=True):
    name: str
    cluster: ManagedCluster = ManagedCluster()
    # These are the dotted paths of the properties that were set and have no field here.
    unknown: tuple[str, ...] = ()

    mode: str | None = None
    type: str | None = None
    vm_size: str | None = None
    virtual_machines_profile: VirtualMachinesProfile = VirtualMachinesProfile()
    availability_zones: tuple[str, ...] = ()

    count: int | None = None
    enable_auto_scaling: bool | None = None
    min_count: int | None = None
    max_count: int | None = None
    scale_down_mode: str | None = None
    power_state: Json = {}
    scale_set_priority: str | None = None
    scale_set_eviction_policy: str | None = None
    spot_max_price: float | None = None

    os_type: str | None = None
    os_sku: str | None = field(default=None, name="osSKU")
    orchestrator_version: str | None = None
    node_image_version: str | None = None
    creation_data: Json = {}
    enable_fips: bool | None = field(default=None, name="enableFIPS")
    upgrade_settings: UpgradeSettings = UpgradeSettings()

    os_disk_size_gb: int | None = field(default=None, name="osDiskSizeGB")
    os_disk_type: str | None = None
    kubelet_disk_type: str | None = None
    enable_encryption_at_host: bool | None = None
    enable_ultra_ssd: bool | None = field(default=None, name="enableUltraSSD")

    max_pods: int | None = None
    node_labels: dict[str, str] = {}
    node_taints: tuple[str, ...] = ()
    tags: dict[str, str] = {}
    kubelet_config: Json = {}
    linux_os_config: Json = field(default={}, name="linuxOSConfig")
    windows_profile: Json = {}
    workload_runtime: str | None = None
    message_of_the_day: str | None = None
    security_profile: SecurityProfile = SecurityProfile()
    artifact_streaming_profile: Json = {}
    gpu_profile: Json = {}
    gpu_instance_profile: str | None = None

    vnet_subnet_id: str | None = field(default=None, name="vnetSubnetID")
    pod_subnet_id: str | None = field(default=None, name="podSubnetID")
    pod_ip_allocation_mode: str | None = field(default=None, name="podIPAllocationMode")
    enable_node_public_ip: bool | None = field(default=None, name="enableNodePublicIP")
    node_public_ip_prefix_id: str | None = field(default=None, name="nodePublicIPPrefixID")
    network_profile: Json = {}
    gateway_profile: Json = {}
    local_dns_profile: Json = field(default={}, name="localDNSProfile")

    proximity_placement_group_id: str | None = field(default=None, name="proximityPlacementGroupID")
    host_group_id: str | None = field(default=None, name="hostGroupID")
    capacity_reservation_group_id: str | None = field(default=None, name="capacityReservationGroupID")

    provisioning_state: str | None = None
    current_orchestrator_version: str | None = None
    virtual_machine_nodes_status: tuple[SizeCount, ...] = ()

    @classmethod
    def of(cls, name: str, properties: Json, cluster: ManagedCluster | None = None) -> "AgentPool":
        """Types Resource Manager's properties. It raises `msgspec.ValidationError` for a value of the wrong type."""
        pool = msgspec.convert({key: properties[key] for key in properties.keys() - _OURS} | {"name": name}, cls)
        unknown = tuple(dict.fromkeys(_unknown_paths(properties, pool.properties, "")))
        return msgspec.structs.replace(pool, cluster=cluster or ManagedCluster(), unknown=unknown)

    @property
    def properties(self) -> Json:
        """The fields that are set, as plain data under Resource Manager's names, for the mappings that are tables."""
        plain = msgspec.json.decode(msgspec.json.encode(msgspec.structs.replace(self, cluster=ManagedCluster())))
        return {key: value for key, value in plain.items() if key not in _OURS}

    @property
    def version(self) -> str | None:
        """`orchestratorVersion` is what was asked for, and may lack the patch."""
        return self.current_orchestrator_version or self.orchestrator_version

    @property
    def sizes(self) -> list[str]:
        scale = self.virtual_machines_profile.scale
        sizes = [self.vm_size, *(each.size for each in scale.manual), *(each.size for each in scale.autoscale)]
        return list(dict.fromkeys(filter(None, sizes)))

    @property
    def is_autoscaled(self) -> bool:
        return bool(self.enable_auto_scaling or self.virtual_machines_profile.scale.autoscale)

    @property
    def wanted_nodes(self) -> int | None:
        """Under the autoscaler, only its status says how many single virtual machines a pool has."""
        scale = self.virtual_machines_profile.scale
        if scale.autoscale and self.virtual_machine_nodes_status:
            return sum(each.count or 0 for each in self.virtual_machine_nodes_status)
        if self.count is None and (scale.manual or scale.autoscale):
            return self._manual_nodes + sum(each.min_count or 0 for each in scale.autoscale)
        return self.count

    @property
    def least_nodes(self) -> int | None:
        if bounds := self.virtual_machines_profile.scale.autoscale:
            return self._manual_nodes + sum(each.min_count or 0 for each in bounds)
        return self.min_count if self.enable_auto_scaling else self.wanted_nodes

    @property
    def most_nodes(self) -> int | None:
        if bounds := self.virtual_machines_profile.scale.autoscale:
            return self._manual_nodes + sum(each.max_count or 0 for each in bounds)
        return self.max_count if self.enable_auto_scaling else self.wanted_nodes

    @property
    def _manual_nodes(self) -> int:
        return sum(each.count or 0 for each in self.virtual_machines_profile.scale.manual)

    @property
    def is_spot(self) -> bool:
        return self.scale_set_priority == "Spot"

    @property
    def is_system(self) -> bool:
        return self.mode == "System"

    @property
    def is_stopped(self) -> bool:
        return self.power_state.get("code") == "Stopped"

    @property
    def taints(self) -> list[NodeTaint]:
        """AKS taints every spot node, whether or not the pool says so."""
        texts = dict.fromkeys([*self.node_taints, *([_SPOT_TAINT] if self.is_spot else [])])
        return [NodeTaint.parse(text) for text in texts]


_OURS = frozenset({"name", "cluster", "unknown"})


def _unknown_paths(given: object, kept: object, path: str) -> Iterator[str]:
    """Yields the path of each value that is given and not kept. One that is off or empty loses nothing."""
    if isinstance(given, dict):
        for key in sorted(given):
            inner = kept.get(key) if isinstance(kept, dict) else None
            yield from _unknown_paths(given[key], inner, f"{path}.{key}" if path else key)
    elif isinstance(given, list) and isinstance(kept, list):
        for given_item, kept_item in zip(given, kept, strict=True):
            yield from _unknown_paths(given_item, kept_item, path)
    elif given and kept is None:
        yield path
