"""A node group as the old side of a comparison, and the disks of the new side."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from nodeyard.apis.unstructured import dig
from nodeyard.aws.catalogue import catalogue_facts
from nodeyard.aws.facts import TypeFacts
from nodeyard.aws.families.table import FAMILIES
from nodeyard.aws.managedpools.amitypes import AmiKind
from nodeyard.aws.managedpools.sizing import node_size
from nodeyard.aws.pools.boot import EKS_LABELS, boot_settings, custom_family, is_windows, node_labels, node_taints
from nodeyard.aws.pools.nodegroup import CAPACITY_TYPES, Ami, NodeGroup, Volume
from nodeyard.aws.pools.replies import volumes_of
from nodeyard.aws.userdata.bootsettings import BootSettings
from nodeyard.cloudprovider.adoption.description import Disk, NodeSize, PoolDescription
from nodeyard.model.plan import PoolPlan

_GOING = ("DELETING", "DELETE_FAILED", "CREATE_FAILED")


def describe(group: NodeGroup, memory_overhead: float) -> PoolDescription:
    settings = boot_settings(group)
    return PoolDescription(
        node_label=(f"{EKS_LABELS}nodegroup", group.name),
        capacity_type=CAPACITY_TYPES.get(group.capacity_type, group.capacity_type),
        nodes=0 if group.status in _GOING else group.desired_size or 0,
        sizes=node_sizes(group, settings, memory_overhead),
        labels=node_labels(group, settings),
        taints=tuple(node_taints(group, settings)),
        disks=_disks(volumes_in_use(group)),
        is_linux=not is_windows(group),
        is_partly_read=bool(settings.unread),
    )


def node_sizes(group: NodeGroup, settings: BootSettings, memory_overhead: float = 0) -> tuple[NodeSize, ...]:
    family = FAMILIES.get(custom_family(group) or "")
    sized = replace(group, template=replace(group.own, volumes=volumes_in_use(group)))
    allocatable = {
        facts.name: node_size(
            sized, facts, settings.kubelet, _types(), memory_overhead, family=family, raid0=settings.raid0
        )[1]
        for facts in catalogue_types(group)
    }
    return tuple(NodeSize(name, allocatable.get(name)) for name in group.instance_types)


def catalogue_types(group: NodeGroup) -> list[TypeFacts]:
    """Return those of the group's instance types that the catalogue has."""
    return [_types()[name] for name in group.instance_types if name in _types()]


@cache
def _types() -> dict[str, TypeFacts]:
    return {each.name: each for each in catalogue_facts().types}


def volumes_in_use(group: NodeGroup) -> tuple[Volume, ...]:
    """An instance also has those volumes of its image that no launch template maps."""
    volumes = group.own.volumes or group.generated.volumes
    if not volumes and group.disk_size_gib:
        return (Volume(device=pods_device(group), size_gib=group.disk_size_gib),)
    mapped = {*(each.device for each in volumes), *group.own.other_devices}
    of_image = (replace(each, snapshot=None) for each in (group.image or Ami()).volumes if each.device not in mapped)
    return (*of_image, *volumes)


def pods_device(group: NodeGroup) -> str:
    """Return the device that a group's `diskSize` is for."""
    kind = AmiKind.of(group.image_type)
    return (kind and kind.family.pods_device) or "/dev/xvda"


def planned_disks(plan: PoolPlan) -> tuple[Disk, ...]:
    mappings = dig(plan.launches[0].request, "LaunchTemplateData", "BlockDeviceMappings") if plan.launches else None
    return _disks(volumes_of(mappings or []))


def _disks(volumes: Iterable[Volume]) -> tuple[Disk, ...]:
    return tuple(Disk(each.device, each.size_gib, each.type, each.encrypted, each.kms_key) for each in volumes)
