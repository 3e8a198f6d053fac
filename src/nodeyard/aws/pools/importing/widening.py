"""Replaces a node group's list of instance types with requirements that newer types of the same kind also meet."""

from nodeyard.apis.unstructured import Json
from nodeyard.aws import labels as aws
from nodeyard.aws.instancetype.instancetypes import type_labels
from nodeyard.aws.instancetype.sizing import address_limited_pods
from nodeyard.aws.pools.importing.description import catalogue_types
from nodeyard.aws.pools.nodegroup import NodeGroup
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings

_ACCELERATORS = (aws.GPU_NAME, aws.ACCELERATOR_NAME)


def widened(group: NodeGroup, warnings: ConversionWarnings) -> list[Json] | None:
    """Return None, with a warning, if the list has to stay. The architecture is required with or without this."""
    types = [type_labels(each, "", None) for each in catalogue_types(group)]
    if reason := _obstacle(group, types):
        warnings.differs("instanceTypes", f"the instance types are not widened, because {reason}")
        return None
    oldest = min(int(each[aws.GENERATION]) for each in types)
    terms: list[Json] = [
        {"key": key, "operator": "In", "values": sorted({each[key] for each in types})}
        for key in (aws.CATEGORY, *_ACCELERATORS)
        if key in types[0]
    ]
    terms.append({"key": aws.GENERATION, "operator": "Gt", "values": [str(oldest - 1)]})
    if all(aws.LOCAL_NVME in each for each in types):
        terms.append({"key": aws.LOCAL_NVME, "operator": "Exists"})
    return terms


def size_floor(group: NodeGroup, pod_limit: int | None) -> list[Json]:
    """A fixed pod limit that the old instance types have addresses for would leave pods of smaller ones without."""
    types = catalogue_types(group)
    if pod_limit is None or pod_limit > min(map(address_limited_pods, types)):
        return []
    return [{"key": aws.CPU, "operator": "Gt", "values": [str(min(each.vcpus for each in types) - 1)]}]


def _obstacle(group: NodeGroup, types: list[dict[str, str]]) -> str | None:
    if group.capacity_type == "CAPACITY_BLOCK":
        return "a capacity block is for one instance type"
    if len(types) < len(group.instance_types) or any(aws.GENERATION not in each for each in types):
        return "the catalogue does not give the category and generation of each"
    if any(len({key in each for each in types}) > 1 for key in _ACCELERATORS):
        return "only some of them have an accelerator, which one set of requirements cannot say"
    return None
