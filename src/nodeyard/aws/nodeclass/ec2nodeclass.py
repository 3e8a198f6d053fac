"""Karpenter's `EC2NodeClass`, with the defaults and rules of its CRD.

They are declared in `pkg/apis/v1/ec2nodeclass.go` of aws/karpenter-provider-aws.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from nodeyard.apis.labels import NODEPOOL
from nodeyard.apis.schema import OPAQUE, Int32, Kind, NonEmpty, Object, Problem, Spec
from nodeyard.apis.unknown import has_placeholder
from nodeyard.aws.labels import GROUP, NODE_CLASS
from nodeyard.aws.nodeclass.selectors import (
    ALIAS_FAMILIES,
    Alias,
    ImageTerm,
    PlacementGroupSelector,
    ReservationTerm,
    SecurityGroupTerm,
    SubnetTerm,
    mixed_terms,
)
from nodeyard.util.quantity import Quantity
from nodeyard.util.wording import quoted

_Switch = Literal["enabled", "disabled"]
_Index = Annotated[Int32, Meta(ge=0)]
VolumeSize = Annotated[
    str,
    Meta(
        pattern=r"^((?:[1-9][0-9]{0,3}|[1-4][0-9]{4}|[5][0-8][0-9]{3}|59000)Gi"
        r"|(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}|[6][0-3][0-9]{3}|64000)G"
        r"|([1-9]||[1-5][0-7]|58)Ti|([1-9]||[1-5][0-9]|6[0-3]|64)T)$",
        description="a whole number of Gi, G, Ti or T, such as 100Gi, and at most 59000Gi",
    ),
]
_RESTRICTED_TAGS = ("eks:eks-cluster-name", NODEPOOL, "karpenter.sh/nodeclaim", NODE_CLASS)


def is_restricted_tag(key: str) -> bool:
    return not key or key in _RESTRICTED_TAGS or key.startswith("kubernetes.io/cluster")


class Ebs(Spec, frozen=True):
    volume_size: VolumeSize | None = None
    volume_type: Literal["standard", "io1", "io2", "gp2", "sc1", "st1", "gp3"] | None = None
    iops: int | None = None
    throughput: int | None = None
    encrypted: bool | None = None
    kms_key_id: str | None = field(default=None, name="kmsKeyID")
    snapshot_id: str | None = field(default=None, name="snapshotID")
    delete_on_termination: bool | None = None
    volume_initialization_rate: Annotated[int, Meta(ge=100, le=300)] | None = None

    def problems(self) -> Iterator[Problem]:
        if self.volume_size is None and self.snapshot_id is None:
            yield Problem(("volumeSize",), "a volume needs volumeSize or snapshotID", "add volumeSize")
        if self.volume_initialization_rate is not None and not self.snapshot_id:
            message = "volumeInitializationRate applies only to a volume made from a snapshot"
            yield Problem(("volumeInitializationRate",), message, "remove it, or add snapshotID")

    @property
    def size(self) -> Quantity | None:
        """The size is None if it comes from the snapshot or is a placeholder."""
        try:
            return Quantity.parse(self.volume_size or "")
        except ValueError:
            return None


class BlockDeviceMapping(Spec, frozen=True):
    device_name: str | None = None
    root_volume: bool = False
    ebs: Ebs | None = None

    @property
    def size(self) -> Quantity | None:
        return self.ebs.size if self.ebs else None


class MetadataOptions(Spec, frozen=True):
    http_endpoint: _Switch = "enabled"
    http_protocol_ipv6: _Switch = field(default="disabled", name="httpProtocolIPv6")
    http_put_response_hop_limit: Annotated[int, Meta(ge=1, le=64)] = 1
    http_tokens: Literal["required", "optional"] = "required"


class NetworkInterface(Spec, frozen=True):
    network_card_index: _Index
    device_index: _Index
    interface_type: Literal["interface", "efa-only"]


class ConnectionTracking(Spec, frozen=True):
    tcp_established_timeout: Annotated[int, Meta(ge=60, le=432000)] | None = None
    udp_stream_timeout: Annotated[int, Meta(ge=60, le=180)] | None = None
    udp_timeout: Annotated[int, Meta(ge=30, le=60)] | None = None

    def problems(self) -> Iterator[Problem]:
        if self == ConnectionTracking():
            yield Problem((), "connectionTracking sets no timeout", "set one, or remove the field")


class CpuOptions(Spec, frozen=True):
    nested_virtualization: _Switch | None = None


class EnclaveOptions(Spec, frozen=True):
    enabled: bool | None = None


class EC2NodeClassSpec(Spec, frozen=True):
    ami_selector_terms: Annotated[tuple[ImageTerm, ...], Meta(min_length=1, max_length=30)]
    subnet_selector_terms: Annotated[tuple[SubnetTerm, ...], Meta(min_length=1, max_length=30)]
    security_group_selector_terms: Annotated[tuple[SecurityGroupTerm, ...], Meta(min_length=1, max_length=30)]
    capacity_reservation_selector_terms: Annotated[tuple[ReservationTerm, ...], Meta(max_length=30)] | None = None
    placement_group_selector: PlacementGroupSelector | None = None
    ami_family: (
        Literal["AL2", "AL2023", "Bottlerocket", "Custom", "Windows2019", "Windows2022", "Windows2025"] | None
    ) = None
    role: NonEmpty | None = None
    instance_profile: NonEmpty | None = None
    tags: dict[str, str] = {}
    kubelet: dict[str, Any] = {}
    user_data: Annotated[str, OPAQUE] | None = None
    context: str | None = None
    block_device_mappings: Annotated[tuple[BlockDeviceMapping, ...], Meta(max_length=50)] = ()
    instance_store_policy: Literal["RAID0"] | None = None
    metadata_options: MetadataOptions = MetadataOptions()
    network_interfaces: Annotated[tuple[NetworkInterface, ...], Meta(max_length=150)] | None = None
    associate_public_ip_address: bool | None = field(default=None, name="associatePublicIPAddress")
    detailed_monitoring: bool | None = None
    ip_prefix_count: _Index | None = None
    connection_tracking: ConnectionTracking | None = None
    cpu_options: CpuOptions | None = None
    enclave_options: EnclaveOptions | None = None

    @property
    def has_enclaves(self) -> bool:
        return bool(self.enclave_options and self.enclave_options.enabled)

    @property
    def alias(self) -> Alias | None:
        return next((Alias.parse(term.alias) for term in self.ami_selector_terms if term.alias is not None), None)

    @property
    def family(self) -> str | None:
        """The effective image family; None where a placeholder hides it."""
        name = self.ami_family or ALIAS_FAMILIES.get(self.alias.family if self.alias else "")
        return None if has_placeholder(name) else name

    def problems(self) -> Iterator[Problem]:
        if (self.role is None) == (self.instance_profile is None):
            yield Problem(("role",), "exactly one of role and instanceProfile must be set", "set one of them")
        if sum(mapping.root_volume for mapping in self.block_device_mappings) > 1:
            yield Problem(("blockDeviceMappings",), "more than one mapping is the rootVolume", "keep one")
        for key in self.tags:
            if is_restricted_tag(key):
                yield Problem(("tags", key), f"the tag key {quoted(key)} is restricted", "remove it")
        yield from self._image_problems()
        yield from self._interface_problems()
        yield from mixed_terms("subnetSelectorTerms", self.subnet_selector_terms, "id")
        yield from mixed_terms("securityGroupSelectorTerms", self.security_group_selector_terms, "id", "name")
        if self.capacity_reservation_selector_terms == ():
            yield Problem(("capacityReservationSelectorTerms",), "the list of terms is empty", "remove the field")
        yield from mixed_terms("capacityReservationSelectorTerms", self.capacity_reservation_selector_terms or (), "id")

    def _image_problems(self) -> Iterator[Problem]:
        alias = self.alias
        if alias is None:
            if self.ami_family is None:
                fix = "add amiFamily, which decides the format of the user data"
                yield Problem(("amiFamily",), "amiFamily is required unless the image is chosen by alias", fix)
            return
        if len(self.ami_selector_terms) > 1:
            yield Problem(("amiSelectorTerms",), "an alias must be the only term", "remove the others, or the alias")
        own = ALIAS_FAMILIES.get(alias.family)
        if own and self.ami_family not in (None, own, "Custom"):
            message = f"amiFamily is {self.ami_family}, but the alias is of {own}"
            yield Problem(("amiFamily",), message, f"remove amiFamily, or make it {own} or Custom")

    def _interface_problems(self) -> Iterator[Problem]:
        interfaces, path = self.network_interfaces or (), ("networkInterfaces",)
        if interfaces and NetworkInterface(0, 0, "interface") not in interfaces:
            fix = "add one with networkCardIndex 0, deviceIndex 0 and interfaceType interface"
            yield Problem(path, "there is no primary interface", fix)
        if len({(i.network_card_index, i.device_index) for i in interfaces}) < len(interfaces):
            yield Problem(path, "two interfaces have the same card and device index", "give each its own")
        efas = Counter(i.network_card_index for i in interfaces if i.interface_type == "efa-only")
        if max(efas.values(), default=0) > 1:
            yield Problem(path, "a network card has more than one efa-only interface", "keep one a card")


class EC2NodeClass(Object, frozen=True, kw_only=True):
    GROUP = GROUP
    KIND = "EC2NodeClass"
    VERSIONS = ("v1",)
    CRD_REQUIRES_SPEC = False

    spec: EC2NodeClassSpec


KINDS = (
    Kind.of(
        EC2NodeClass,
        retired={
            "v1beta1": f"use {GROUP}/v1: amiSelectorTerms is required, and amiFamily alone became an alias such as "
            "al2023@latest; the NodePool's kubelet block moved here; Ubuntu is now Custom; "
            "the default hop limit is now 1"
        },
    ),
    Kind(
        GROUP,
        "AWSNodeTemplate",
        retired={
            "v1alpha1": f"write a {GROUP}/v1 EC2NodeClass: subnetSelector, securityGroupSelector and amiSelector are "
            "now lists named …SelectorTerms; role or instanceProfile is required; launchTemplate is gone"
        },
    ),
)
