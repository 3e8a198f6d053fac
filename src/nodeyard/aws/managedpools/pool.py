"""A MachinePool and its AWSManagedMachinePool as the node group that Cluster API Provider AWS (CAPA) asks EKS for.

It follows `createNodegroup` in `pkg/cloud/services/eks/nodegroup.go`, and `DiscoverLaunchTemplateAMI` in
`pkg/cloud/services/ec2/launchtemplate.go`, of kubernetes-sigs/cluster-api-provider-aws. A value that is a placeholder,
or that the schema rejects, is left out. `resolver.py` plans the result, and `rules.py` judges it.
"""

import re
from functools import cached_property

from nodeyard.apis.findings import FieldPath, Source
from nodeyard.apis.unknown import has_placeholder
from nodeyard.apis.unstructured import dig
from nodeyard.aws.managedpools.amitypes import AmiKind
from nodeyard.aws.managedpools.schema import AWSManagedMachinePool, LaunchTemplateSpec, PoolSpec, Scaling
from nodeyard.aws.managedpools.schema import Volume as VolumeSpec
from nodeyard.aws.pools.nodegroup import EksCluster, LaunchTemplate, NodeGroup, Volume
from nodeyard.aws.queries import Query, subnet_by_id
from nodeyard.capi.names import PAUSED
from nodeyard.cloudprovider.adoption.description import NodeTaint
from nodeyard.model.managedpools import FAILURE_DOMAINS, MachinePoolPair, PoolName
from nodeyard.util.versions import minor_of

TEMPLATE = ("spec", "awsLaunchTemplate")
AMI_TYPE = ("spec", "amiType")
SUBNETS = ("spec", "subnetIDs")
LONGEST_NAME = 63
_DEFAULT_INSTANCE_TYPE = "t3.medium"
_EFFECTS = {"no-schedule": "NoSchedule", "no-execute": "NoExecute", "prefer-no-schedule": "PreferNoSchedule"}
LOOKUP_FIELDS = ("imageLookupFormat", "imageLookupOrg", "imageLookupBaseOS")
_ZONE = re.compile(r"([a-z]+(?:-[a-z]+)+-[0-9]+)(?:[a-z]|-[a-z0-9-]+)")


def region_of_zone(zone: str) -> str | None:
    """The result is None for a text that is not the name of a zone or of a Local Zone."""
    found = _ZONE.fullmatch(zone)
    return found[1] if found else None


class CapaPool:
    def __init__(self, pair: MachinePoolPair) -> None:
        assert isinstance(pair.infrastructure, AWSManagedMachinePool)
        self.pair, self.machine_pool = pair, pair.machine_pool
        self.source: Source = pair.infrastructure.source
        self.spec: PoolSpec = pair.infrastructure.spec
        self.template: LaunchTemplateSpec | None = self.spec.aws_launch_template

    def knows(self, *paths: FieldPath) -> bool:
        return not any(map(self.source.is_unknown, paths))

    @property
    def is_paused(self) -> bool:
        """CAPA then creates nothing, so the object may describe a node group that CAPA could not make."""
        return PAUSED in self.pair.infrastructure.metadata.annotations

    @cached_property
    def name(self) -> str | None:
        """The node group's name. It is None where CAPA would use a hash."""
        own = PoolName.of(self.source)
        generated = f"{own.namespace}_{own.name.replace('.', '_')}"
        return self.spec.eks_nodegroup_name or (generated if len(generated) <= LONGEST_NAME else None)

    @property
    def minor(self) -> tuple[int, int] | None:
        """The Kubernetes version that the MachinePool states."""
        return _minor(self.machine_pool.version)

    @property
    def instance_type_path(self) -> FieldPath:
        in_template = self.template is not None and self.spec.instance_type is None
        return (*TEMPLATE, "instanceType") if in_template else ("spec", "instanceType")

    @property
    def instance_type(self) -> str | None:
        is_hidden = TEMPLATE in self.source.unknown and self.spec.instance_type is None
        if is_hidden or not self.knows(self.instance_type_path):
            return None
        if self.spec.instance_type is not None:
            return self.spec.instance_type
        return (self.template and self.template.instance_type) or _DEFAULT_INSTANCE_TYPE

    @property
    def placement(self) -> tuple[Source, FieldPath, tuple[str, ...]]:
        """The zones that the pool asks for, and where. Subnets beat the pool's zones, which beat the MachinePool's."""
        own = ("spec", "availabilityZones")
        if self.spec.subnet_ids or not self.knows(SUBNETS):
            return self.source, SUBNETS, ()
        if self.spec.availability_zones or not self.knows(own):
            return self.source, own, self.spec.availability_zones
        return self.machine_pool.source, FAILURE_DOMAINS, self.machine_pool.failure_domains

    @property
    def looks_up_image(self) -> bool:
        """Whether CAPA finds the image and writes its id into the launch template."""
        if self.template is None or self.template.ami.id is not None or not self.knows((*TEMPLATE, "ami", "id")):
            return False
        return not self.is_paused or self.spec.ami_type == "CUSTOM"

    @property
    def image_lookup(self) -> str | None:
        """The template's or the control plane's own terms for finding an image, which replace EKS's parameters."""
        places = [
            dig(self.source.data, *TEMPLATE),
            self.pair.control_plane and self.pair.control_plane.data.get("spec"),
        ]
        values = {name: dig(places[0], name) or dig(places[1], name) for name in LOOKUP_FIELDS}
        return ", ".join(f"{name} {value}" for name, value in values.items() if value) or None

    @property
    def stated_kind(self) -> AmiKind | None:
        """The kind that `amiType` names, if it is written. Beside an image's id, it tells what that image is like."""
        return AmiKind.of(self.spec.ami_type) if dig(self.source.data, *AMI_TYPE) and self.knows(AMI_TYPE) else None

    def ami_kind(self, architecture: str | None) -> AmiKind | None:
        """The kind of EKS's image that the nodes run, if they run one. `architecture` is the instance type's."""
        if self.template and self.looks_up_image:
            if self.image_lookup or not self.knows((*TEMPLATE, "ami")):
                return None
            return _looked_up(self.template.ami.eks_lookup_type or "AmazonLinux", architecture)
        return AmiKind.of(self.node_group.image_type)

    def image_parameter(self, architecture: str | None, assumed_version: str) -> str | None:
        """The SSM parameter that names the nodes' image. The version counts only if no manifest states one."""
        kind, group, control_plane = self.ami_kind(architecture), self.node_group, self.pair.control_plane
        stated = _minor(dig(control_plane.data, "spec", "version")) if control_plane else None
        version = "{}.{}".format(*self.minor or stated or minor_of(assumed_version))
        return kind.parameter(version, None if self.looks_up_image else group.release_version) if kind else None

    @property
    def subnet_queries(self) -> list[Query]:
        """One for each subnet, or none if any is a placeholder."""
        return [subnet_by_id(each) for each in self.spec.subnet_ids] if self.knows(SUBNETS) else []

    @cached_property
    def node_group(self) -> NodeGroup:
        spec, template, scaling = self.spec, self.template, self.spec.scaling or Scaling()
        has_own_image = template is not None and (template.ami.id is not None or self.looks_up_image)
        # A paused pool describes a node group that exists, and `import` writes the id of EKS's own image too.
        has_own_image = has_own_image and not (self.is_paused and self.stated_kind)
        is_known = self.knows(AMI_TYPE, (*TEMPLATE, "ami", "id"))
        return NodeGroup(
            name=self.name or self.source.name,
            cluster=EksCluster(self.machine_pool.cluster_name or ""),
            version=self.minor and "{}.{}".format(*self.minor),
            release_version=spec.ami_version if self.knows(("spec", "amiVersion")) else None,
            image_type=spec.ami_type if is_known and not has_own_image else "CUSTOM",
            capacity_type="SPOT" if spec.capacity_type == "spot" else "ON_DEMAND",
            instance_types=(self.instance_type,) if self.instance_type else (),
            min_size=scaling.min_size,
            max_size=scaling.max_size,
            desired_size=self.machine_pool.wanted_replicas,
            disk_size_gib=spec.disk_size if (spec.disk_size or 0) > 0 else None,
            subnets=spec.subnet_ids,
            zones=() if has_placeholder(self.placement[2]) else self.placement[2],
            labels=spec.labels,
            taints=tuple(NodeTaint(each.key, each.value, _EFFECTS.get(each.effect, "")) for each in spec.taints),
            tags=spec.additional_tags,
            template=_launch_template(template, spec.ami_type) if template else None,
        )


def _minor(version: object) -> tuple[int, int] | None:
    try:
        return minor_of(version) if isinstance(version, str) else None
    except ValueError:
        return None


def _looked_up(lookup_type: str, architecture: str | None) -> AmiKind | None:
    system = "AL2023" if "2023" in lookup_type else "AL2"
    if lookup_type.endswith("GPU"):
        return AmiKind.of(f"{system}_x86_64_GPU")
    return AmiKind.of(f"{system}_{'ARM_64' if architecture == 'arm64' else 'x86_64'}") if architecture else None


def _launch_template(template: LaunchTemplateSpec, ami_type: str) -> LaunchTemplate:
    root = "/dev/sda1" if ami_type.startswith("WINDOWS") else "/dev/xvda"
    volumes = [_volume(root, template.root_volume)] if template.root_volume else []
    volumes += [_volume(each.device_name, each) for each in template.non_root_volumes]
    return LaunchTemplate(
        name=template.name or None,
        image_id=template.ami.id,
        instance_type=template.instance_type or None,
        volumes=tuple(volumes),
    )


def _volume(device: str, volume: VolumeSpec) -> Volume:
    return Volume(
        device=device,
        size_gib=volume.size,
        type=volume.type or None,
        iops=volume.iops or None,
        throughput=volume.throughput,
        encrypted=volume.encrypted,
        kms_key=volume.encryption_key or None,
    )
