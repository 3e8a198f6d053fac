"""The AWSManagedMachinePool's CRD. It has every field of Cluster API Provider AWS 2.11, and `enclaveOptions`.

The CRD has no rule across fields. Those of the webhook are in `webhook.py`.
"""

from typing import Annotated, Literal

from msgspec import Meta, field

from nodeyard.apis.schema import GO_DURATION, Int32, Object, Spec
from nodeyard.capi.names import INFRASTRUCTURE_GROUP

AmiType = Literal[
    "AL2_x86_64",
    "AL2_x86_64_GPU",
    "AL2_ARM_64",
    "AL2023_x86_64_STANDARD",
    "AL2023_x86_64_NVIDIA",
    "AL2023_x86_64_NEURON",
    "AL2023_ARM_64_STANDARD",
    "AL2023_ARM_64_NVIDIA",
    "BOTTLEROCKET_x86_64",
    "BOTTLEROCKET_x86_64_FIPS",
    "BOTTLEROCKET_x86_64_NVIDIA",
    "BOTTLEROCKET_ARM_64",
    "BOTTLEROCKET_ARM_64_FIPS",
    "BOTTLEROCKET_ARM_64_NVIDIA",
    "WINDOWS_CORE_2019_x86_64",
    "WINDOWS_FULL_2019_x86_64",
    "WINDOWS_CORE_2022_x86_64",
    "WINDOWS_FULL_2022_x86_64",
    "CUSTOM",
]
LookupType = Literal["AmazonLinux", "AmazonLinuxGPU", "AmazonLinux2023", "AmazonLinux2023GPU"]
Switch = Literal["enabled", "disabled"]
UpToAHundred = Annotated[int, Meta(ge=1, le=100)]


class Filter(Spec, frozen=True):
    name: str
    values: tuple[str, ...]


class ResourceReference(Spec, frozen=True):
    id: str | None = None
    filters: tuple[Filter, ...] = ()


class AmiReference(Spec, frozen=True):
    id: str | None = None
    eks_lookup_type: LookupType | None = None


class Volume(Spec, frozen=True):
    size: Annotated[int, Meta(ge=8)]
    device_name: str = ""
    type: str = ""
    iops: int = 0
    throughput: int | None = None
    encrypted: bool | None = None
    encryption_key: str = ""


class MetadataOptions(Spec, frozen=True):
    http_endpoint: Switch = "enabled"
    http_protocol_ipv6: Switch = "disabled"
    http_put_response_hop_limit: Annotated[int, Meta(ge=1, le=64)] = 1
    http_tokens: Literal["optional", "required"] = "optional"
    instance_metadata_tags: Switch = "disabled"


class PrivateDnsName(Spec, frozen=True):
    enable_aaaa_record: bool | None = field(default=None, name="enableResourceNameDnsAAAARecord")
    enable_a_record: bool | None = field(default=None, name="enableResourceNameDnsARecord")
    hostname_type: Literal["ip-name", "resource-name"] | None = None


class Toggle(Spec, frozen=True):
    enabled: bool = False


class SpotMarketOptions(Spec, frozen=True):
    max_price: str | None = None


class LaunchTemplateSpec(Spec, frozen=True):
    name: str = ""
    version_number: int | None = None
    instance_type: str = ""
    ami: AmiReference = AmiReference()
    image_lookup_format: str = ""
    image_lookup_org: str = ""
    image_lookup_base_os: str = field(default="", name="imageLookupBaseOS")
    root_volume: Volume | None = None
    non_root_volumes: tuple[Volume, ...] = ()
    iam_instance_profile: str = ""
    ssh_key_name: str = ""
    additional_security_groups: tuple[ResourceReference, ...] = ()
    instance_metadata_options: MetadataOptions | None = None
    private_dns_name: PrivateDnsName | None = None
    enclave_options: Toggle | None = None
    market_type: Literal["OnDemand", "Spot", "CapacityBlock"] | None = None
    spot_market_options: SpotMarketOptions | None = None
    capacity_reservation_id: str | None = None
    capacity_reservation_preference: Literal["", "None", "CapacityReservationsOnly", "Open"] = ""


class LifecycleHook(Spec, frozen=True):
    name: str
    lifecycle_transition: Literal["autoscaling:EC2_INSTANCE_LAUNCHING", "autoscaling:EC2_INSTANCE_TERMINATING"]
    default_result: Literal["CONTINUE", "ABANDON"] | None = None
    heartbeat_timeout: Annotated[str, GO_DURATION] | None = None
    notification_metadata: str | None = None
    notification_target_arn: str | None = field(default=None, name="notificationTargetARN")
    role_arn: str | None = field(default=None, name="roleARN")


class RemoteAccess(Spec, frozen=True):
    ssh_key_name: str | None = None
    source_security_groups: tuple[str, ...] = ()
    public: bool = False


class Scaling(Spec, frozen=True):
    min_size: Int32 | None = None
    max_size: Int32 | None = None


class Taint(Spec, frozen=True):
    key: str
    value: str
    effect: Literal["no-schedule", "no-execute", "prefer-no-schedule"]


class UpdateConfig(Spec, frozen=True):
    max_unavailable: UpToAHundred | None = None
    max_unavailable_percentage: UpToAHundred | None = None


class PoolSpec(Spec, frozen=True):
    eks_nodegroup_name: str = ""
    instance_type: str | None = None
    ami_type: AmiType = "AL2_x86_64"
    ami_version: Annotated[str, Meta(min_length=2)] | None = None
    capacity_type: Literal["onDemand", "spot"] = "onDemand"
    disk_size: Int32 | None = None
    scaling: Scaling | None = None
    availability_zones: tuple[str, ...] = ()
    availability_zone_subnet_type: Literal["public", "private", "all"] | None = None
    subnet_ids: tuple[str, ...] = field(default=(), name="subnetIDs")
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    additional_tags: dict[str, str] = {}
    role_name: str = ""
    role_path: str = ""
    role_permissions_boundary: str = ""
    role_additional_policies: tuple[str, ...] = ()
    remote_access: RemoteAccess | None = None
    # The webhook gives this default.
    update_config: UpdateConfig = UpdateConfig(max_unavailable=1)
    node_repair_config: Toggle = Toggle()
    lifecycle_hooks: tuple[LifecycleHook, ...] = ()
    aws_launch_template: LaunchTemplateSpec | None = None
    provider_ids: tuple[str, ...] = field(default=(), name="providerIDList")


class AWSManagedMachinePool(Object, frozen=True, kw_only=True):
    GROUP = INFRASTRUCTURE_GROUP
    KIND = "AWSManagedMachinePool"
    VERSIONS = ("v1beta2",)
    CRD_REQUIRES_SPEC = False

    spec: PoolSpec = PoolSpec()
