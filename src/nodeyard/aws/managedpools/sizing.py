"""The capacity and the allocatable that EKS gives the nodes of a managed node group.

The arithmetic is `instancetype/sizing.py`'s, and the limits handed to it are EKS's own. With one of its own images, EKS
gives every node the pod limit of the group's smallest instance type, and no more than 110, or 250 from 30 vCPUs on
("Choose an optimal Amazon EC2 node instance type" in the EKS User Guide). With a custom image it passes no limit, so
the image's own applies. Amazon Linux reserves memory for the pods that the instance's addresses allow, whatever the
limit is, and Bottlerocket for the limit. EKS's Windows images reserve nothing.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from nodeyard.aws import labels as aws
from nodeyard.aws.facts import TypeFacts
from nodeyard.aws.families.family import Family
from nodeyard.aws.families.table import FAMILIES
from nodeyard.aws.instancetype.sizing import Disk, Sizing, address_limited_pods
from nodeyard.aws.managedpools.amitypes import AmiKind
from nodeyard.aws.nodeclass.kubelet import RESERVED_FIELDS, as_percent, as_quantity
from nodeyard.aws.pools.nodegroup import NodeGroup, Volume
from nodeyard.aws.settings import AwsSettings
from nodeyard.releases.table import OWN_OPERATOR
from nodeyard.util.quantity import GI, Quantity, Resources

NOTHING_RESERVED = dict.fromkeys(("cpu", "memory", "ephemeral-storage"), "0")
_LARGE_VCPUS = 30
_MOST_PODS, _MOST_PODS_IF_LARGE = 110, 250
# The threshold is the kubelet's own default on Windows.
_WINDOWS_DEFAULTS = {"kubeReserved": NOTHING_RESERVED, "evictionHard": {"memory.available": "500Mi"}}
# A node has these only if the group's network interfaces or the VPC CNI are set up for them.
_OPTIONAL_RESOURCES = (aws.EFA, aws.POD_ENI)


def node_size(
    group: NodeGroup,
    facts: TypeFacts,
    kubelet: Mapping[str, Any],
    types: Mapping[str, TypeFacts],
    memory_overhead: float,
    *,
    family: Family | None = None,
    raid0: bool = False,
) -> tuple[Resources, Resources]:
    """The capacity and the allocatable of one of the group's instance types. `types` has the facts of the others.

    `kubelet` holds what the user data sets, under the names of the kubelet's configuration. `family` is that of a
    custom image, which is otherwise taken to behave as Amazon Linux does.
    """
    kind = AmiKind.of(group.image_type)
    family = kind.family if kind else family or FAMILIES["AL2023"]
    config: dict[str, Any] = {"podsPerCore": kubelet.get("podsPerCore", 0), "maxPods": kubelet.get("maxPods") or None}
    defaults = _WINDOWS_DEFAULTS if family.windows_build else {}
    for name in (*RESERVED_FIELDS, "evictionHard"):
        config[name] = defaults.get(name, {}) | _amounts(kubelet.get(name, {}), percentages=name == "evictionHard")
    if kind and not family.windows_build:
        in_group = [facts, *(types[name] for name in group.instance_types if name in types)]
        config["maxPods"] = min(config["maxPods"], _most_pods(facts)) if config["maxPods"] else pod_limit(in_group)
    size = Sizing.of_kubelet(family, config, OWN_OPERATOR, raid0=raid0).size(facts, memory_overhead, AwsSettings())
    gib = next(volume.size_gib for volume in volumes_of(group, family) if volume.device == family.pods_device)
    capacity, allocatable = Disk(Quantity.of((gib or 0) * GI, binary=True), family, config, OWN_OPERATOR).added_to(size)
    return _without_optional(capacity), _without_optional(allocatable)


def pod_limit(types: Sequence[TypeFacts]) -> int:
    """What EKS gives each Linux node of a group of these instance types, without prefix delegation."""
    return min(min(address_limited_pods(facts), _most_pods(facts)) for facts in types)


def volumes_of(group: NodeGroup, family: Family) -> list[Volume]:
    """Every volume of a node, each with a size: those of the launch template, and the image's own for the rest."""
    volumes = {}
    for mapping in family.default_volumes:
        device, usual = mapping.device_name or "", mapping.size.value // GI if mapping.size else None
        size = group.disk_size_gib if device == family.pods_device else None
        volumes[device] = Volume(device=device, size_gib=size or usual, type="gp3")
    mapped = (group.template or group.generated).volumes
    return list((volumes | {volume.device: volume for volume in mapped if volume.size_gib}).values())


def _most_pods(facts: TypeFacts) -> int:
    return _MOST_PODS if facts.vcpus < _LARGE_VCPUS else _MOST_PODS_IF_LARGE


def _amounts(written: Mapping[str, Any], *, percentages: bool) -> dict[str, str]:
    """A value that is no amount, such as a placeholder, counts as unset."""
    texts = {name: str(value) for name, value in written.items()}
    return {
        name: text
        for name, text in texts.items()
        if as_quantity(text) is not None or (percentages and as_percent(text) is not None)
    }


def _without_optional(resources: Resources) -> Resources:
    return {name: amount for name, amount in resources.items() if name not in _OPTIONAL_RESOURCES}
