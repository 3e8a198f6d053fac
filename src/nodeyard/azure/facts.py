"""Azure's cloud data, in the one shape that the catalogue, a list of SKUs, a snapshot and a live read all have.

A snapshot stores these structs as JSON, so fields may be added with a default, and never renamed or removed.
"""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

Placement: TypeAlias = Literal["NvmeDisk", "CacheDisk", "ResourceDisk"]
_Count = Annotated[int, Meta(ge=0, le=10**6)]


class _Facts(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class LocalDisk(_Facts, frozen=True, gc=False):
    placement: Placement
    bytes: int
    # This says whether the SKU names the disk as a place for an ephemeral OS disk.
    listed: bool = True


class SizeDetails(_Facts, frozen=True, gc=False):
    """What a subscription says of a VM size, and the catalogue does not."""

    # These are the Hyper-V generations, with the newest first.
    generations: tuple[str, ...] = ()
    # These are ARM's zone numbers, without those that the subscription may not use.
    zones: tuple[str, ...] = ()
    # Here "0" stands for an instance in no zone.
    ultra_ssd_zones: tuple[str, ...] = ()
    # The disks are in order of preference. A VM size that cannot have an ephemeral OS disk has none.
    local_disks: tuple[LocalDisk, ...] = ()
    spot: bool = False
    premium_storage: bool = False
    accelerated_networking: bool = False
    encryption_at_host: bool = False
    trusted_launch: bool = False
    # This says whether the whole region is closed to the subscription.
    restricted: bool = False
    # The date has the form YYYY-MM-DD.
    retirement: str | None = None


class SizeFacts(_Facts, frozen=True, gc=False):
    name: str
    vcpus: _Count
    memory_gib: Annotated[float, Meta(ge=0, le=10**6)]
    # The architecture has its Kubernetes name.
    architecture: str | None
    gpus: _Count = 0
    # The family names the quota that the VM size counts against.
    family: str = ""
    details: SizeDetails | None = None


class Network(_Facts, frozen=True):
    """The cluster's `networkProfile`, with "" for what it does not set."""

    plugin: str
    mode: str = ""
    policy: str = ""
    dataplane: str = ""

    @property
    def is_overlay(self) -> bool:
        return self.plugin == "azure" and self.mode == "overlay"

    @property
    def uses_node_subnet(self) -> bool:
        """Says whether pods take their addresses from the node's interface."""
        return self.plugin == "azure" and not self.mode


class ClusterFeatures(_Facts, frozen=True):
    """The optional features of AKS that every node must be set up for."""

    pod_subnet: bool = False
    ipv6: bool = False
    http_proxy: bool = False
    custom_certificate_authorities: bool = False
    network_isolation: bool = False


class ClusterInfo(_Facts, frozen=True):
    name: str | None = None
    tenant: str | None = None
    resource_group: str | None = None
    node_resource_group: str | None = None
    version: str | None = None
    # The endpoint begins with https://.
    endpoint: str | None = None
    ca_bundle: str | None = None
    dns: str | None = None
    kubelet_client_id: str | None = None
    # This is the resource id of that same identity.
    kubelet_identity: str | None = None
    admin_username: str | None = None
    ssh_key: str | None = None
    network: Network | None = None
    features: ClusterFeatures = ClusterFeatures()
    subnet_id: str | None = None
    vnet_guid: str | None = None
    # This is the group's name, aks-agentpool-NNNNNNNN-nsg.
    security_group: str | None = None
    backend_pools: tuple[str, ...] | None = None
    # This is the resource id of the customer's key for OS disks.
    disk_encryption_set: str | None = None


class AzureFacts(_Facts, frozen=True, kw_only=True):
    # The embedded catalogue and a bare list of SKUs have no subscription.
    subscription: str | None = None
    region: str
    # The data was true on this day. A bare list of SKUs has no date.
    date: str | None = None
    cluster: ClusterInfo = ClusterInfo()
    sizes: tuple[SizeFacts, ...]
    # Prices are keyed by VM size, and are the same in every zone.
    prices: dict[str, float] = {}
    spot_prices: dict[str, float] = {}
    # These messages say why prices could not be read.
    price_failures: tuple[str, ...] = ()
    # Each quota is the number of vCPUs that are left, keyed by `SizeFacts.family`.
    quotas: dict[str, int] = {}

    # The keys are `NodeImage.key` and the subnet's id in lower case. An absent key was never looked up and is unknown.
    # None and False say that the image or the subnet does not exist.
    image_versions: dict[str, str | None] = {}
    subnets: dict[str, bool] = {}

    @property
    def is_catalogue(self) -> bool:
        return all(vm_size.details is None for vm_size in self.sizes)
