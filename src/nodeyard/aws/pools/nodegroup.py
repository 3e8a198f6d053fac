"""An EKS managed node group.

`replies.py` fills it from the cloud, and an AWSManagedMachinePool fills it from a manifest. Both targets of `import`
read it, as do `plan`, `check` and `diff`. Enumerations are spelled as EKS spells them, and None means "not said".
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nodeyard.apis.unstructured import Json
from nodeyard.cloudprovider.adoption.description import NodeTaint

# This maps EKS's capacity types to the values of `karpenter.sh/capacity-type`.
CAPACITY_TYPES = {"ON_DEMAND": "on-demand", "SPOT": "spot", "CAPACITY_BLOCK": "reserved"}


@dataclass(frozen=True)
class EksCluster:
    name: str
    version: str | None = None
    security_group: str | None = None
    """EKS adds this group to nodes whose launch template names none."""
    ip_family: str | None = None


@dataclass(frozen=True, kw_only=True)
class Volume:
    device: str
    size_gib: int | None = None
    type: str | None = None
    iops: int | None = None
    throughput: int | None = None
    encrypted: bool | None = None
    kms_key: str | None = None
    snapshot: str | None = None
    initialization_rate: int | None = None
    delete_on_termination: bool | None = None
    others: Json = field(default_factory=dict)
    """The remaining fields of the mapping and of its `Ebs`, under EC2's names."""


@dataclass(frozen=True, kw_only=True)
class LaunchTemplate:
    """One version of a launch template."""

    id: str | None = None
    name: str | None = None
    version: int | None = None
    image_id: str | None = None
    instance_type: str | None = None
    volumes: tuple[Volume, ...] = ()
    other_devices: tuple[str, ...] = ()
    """The names of the mapped devices that are not EBS volumes."""
    security_groups: tuple[str, ...] = ()
    """Those of the instance, then those of its network interfaces."""
    key_name: str | None = None
    reservation: str | None = None
    user_data: str | None = field(default=None, repr=False)
    """It is in base64, as EC2 holds it."""
    others: Json = field(default_factory=dict)
    """The remaining fields of EC2's `LaunchTemplateData`, under EC2's names."""


@dataclass(frozen=True, kw_only=True)
class Ami:
    """What EC2 says of the image that a launch template names."""

    name: str | None = None
    root_device: str | None = None
    is_windows: bool = False
    volumes: tuple[Volume, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ScalingGroup:
    """An Auto Scaling group that EKS made for a node group."""

    provider_ids: tuple[str, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    propagated_tags: Mapping[str, str] = field(default_factory=dict)
    """Those of its tags that its instances get."""
    others: Json = field(default_factory=dict)
    """The remaining fields of Auto Scaling's `AutoScalingGroup`, under its names."""


@dataclass(frozen=True, kw_only=True)
class NodeGroup:
    name: str
    cluster: EksCluster
    version: str | None = None
    release_version: str | None = None
    image_type: str = "CUSTOM"
    capacity_type: str = "ON_DEMAND"
    instance_types: tuple[str, ...] = ()
    """These are in order of preference, wherever they were named: in the group, in its template, or by EKS."""
    min_size: int | None = None
    max_size: int | None = None
    desired_size: int | None = None
    disk_size_gib: int | None = None
    subnets: tuple[str, ...] = ()
    zones: tuple[str, ...] = ()
    role_name: str | None = None
    role_path: str = "/"
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[NodeTaint, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    max_unavailable: int | None = None
    max_unavailable_percentage: int | None = None
    ssh_key: str | None = None
    ssh_source_groups: tuple[str, ...] = ()
    repairs_nodes: bool | None = None
    template: LaunchTemplate | None = None
    """The user's launch template, at the version in use."""

    # Only the cloud knows the fields from here on.
    status: str = "ACTIVE"
    health_issues: tuple[str, ...] = ()
    scaling_groups: tuple[ScalingGroup, ...] = ()
    lifecycle_hooks: tuple[str, ...] = ()
    """The names of those that the user put on the Auto Scaling groups."""
    scheduled_actions: tuple[str, ...] = ()
    generated: LaunchTemplate = field(default_factory=LaunchTemplate)
    """The template that EKS made and launches from. Its user data holds EKS's bootstrap, and is never carried."""
    lost_template: str | None = None
    """This names the user's launch template if it was deleted. `template` is then made from EKS's copy."""
    has_lost_generated: bool = False
    """Whether EKS's own template was deleted, so that `generated` is empty."""
    image: Ami | None = None
    """The image that the user's template names, if it is still listed."""
    others: Json = field(default_factory=dict)
    """The remaining fields of EKS's `Nodegroup`, under EKS's names."""

    @property
    def own(self) -> LaunchTemplate:
        """The user's launch template, which is empty if there is none."""
        return self.template or LaunchTemplate()

    @property
    def image_id(self) -> str | None:
        return self.own.image_id or self.generated.image_id

    @property
    def security_groups(self) -> tuple[str, ...]:
        shared = self.cluster.security_group
        return self.own.security_groups or ((shared,) if shared else self.generated.security_groups)
