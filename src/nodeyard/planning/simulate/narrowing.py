"""Proposes requirements that keep Karpenter from a NodePool's expensive instance types.

Karpenter grows a node for as long as any allowed instance type holds its pods, so the largest allowed size and the most
expensive allowed family decide much of its price. Each cloud has its own labels for these, which are told by how their
names end. Nothing here claims a saving. Read `suggestion.py` next.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from nodeyard.apis.unstructured import Json

Labels: TypeAlias = Mapping[str, str]
CPUS = ("/instance-cpu", "/sku-cpu")
FAMILIES = ("/instance-family", "/sku-series")
CATEGORIES = ("/instance-category", "/sku-family")
_GPUS = ("/instance-gpu-count", "/sku-gpu-count")
_CAPS = {CPUS: (96, 64, 48, 32, 16, 8, 4, 2), _GPUS: (4, 2, 1)}


def largest(nodes: Iterable[Labels], endings: tuple[str, ...]) -> tuple[str, int]:
    """Returns the key of a numeric label and its largest value among the nodes, or 0 if none has it."""
    values = ((key, value) for labels in nodes for key, value in labels.items() if key.endswith(endings))
    return max(((key, int(value)) for key, value in values if value.isdecimal()), key=lambda v: v[1], default=("", 0))


def cap(key: str, most: int) -> Json:
    return {"key": key, "operator": "Lt", "values": [str(most + 1)]}


def caps(nodes: Sequence[Labels]) -> Iterator[list[Json]]:
    """Yields, for CPUs and for GPUs, the caps that are below the largest of the nodes, the loosest first."""
    for endings, sizes in _CAPS.items():
        key, most = largest(nodes, endings)
        yield [cap(key, size) for size in sizes if size < most]


def only_those_of(nodes: Sequence[Labels]) -> Iterator[Json]:
    """Yields requirements that allow only the categories, or only the families, of the nodes."""
    for endings in (CATEGORIES, FAMILIES):
        for key in sorted({key for labels in nodes for key in labels if key.endswith(endings)}):
            yield {"key": key, "operator": "In", "values": sorted({labels[key] for labels in nodes if key in labels})}


def written_requirements(pool: Mapping[str, Any]) -> list[Json]:
    return list(pool["spec"]["template"]["spec"].get("requirements") or [])


def requirements_patch(requirements: list[Json]) -> Json:
    return {"spec": {"template": {"spec": {"requirements": requirements}}}}
