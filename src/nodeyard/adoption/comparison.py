"""Puts an existing pool beside the plan of the NodePool that was imported from it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nodeyard.apis.findings import Finding
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.description import Disk, NodeSize, PoolDescription
from nodeyard.model.instancetypes import InstanceType
from nodeyard.model.plan import PoolPlan
from nodeyard.util.quantity import GI, ZERO, Resources
from nodeyard.util.wording import count, some

_SIZED_BY = ("cpu", "memory", "pods")


class Row(NamedTuple):
    subject: str
    old: str
    new: str


@dataclass(frozen=True)
class Comparison:
    pool: str
    node_pool: str
    rows: tuple[Row, ...]


def compare(name: str, old: PoolDescription, plan: PoolPlan, new_disks: Sequence[Disk]) -> Comparison:
    """Both sides have the list price of the plan, since an instance costs the same whoever launches it."""
    planned = {each.name: each for each in plan.instance_types}
    old_types = sorted(size.instance_type for size in old.sizes)
    rows = [Row("instance types", some(old_types, 6), _types(sorted(planned), old_types))]
    for size in old.sizes:
        new = planned.get(size.instance_type)
        price = new.price if new else None
        rows.append(Row(size.instance_type, _node(size.allocatable, price), _planned_node(new)))
    if cheaper := _cheaper(old.sizes, planned):
        rows.append(Row(f"{cheaper.name}, no smaller", "not allowed", _planned_node(cheaper)))
    labels = plan.pool.spec.template.metadata.labels
    taints = (*plan.pool.node.taints, *plan.pool.node.startup_taints)
    rows += [
        Row("labels", *(_listed(sorted(map("=".join, each.items()))) for each in (old.labels, labels))),
        Row("taints", *(_listed(sorted(set(map(str, each)))) for each in (old.taints, taints))),
        Row("disks", *("; ".join(map(_disk, each)) or "those of the image" for each in (old.disks, new_disks))),
    ]
    return Comparison(name, plan.name, tuple(rows))


def differences(subject: str, old: PoolDescription, plan: PoolPlan, new_disks: Sequence[Disk]) -> list[Finding]:
    """Name each pod limit and each disk's encryption that the plan does not keep, whatever the converter meant."""
    warnings = ConversionWarnings(subject, "Karpenter")
    if changed := list(_changed_pod_limits(old, plan)):
        warnings.differs("maxPods", f"the pod limit changes: {some(changed)}", "set maxPods in the node class")
    by_name = {disk.name: disk for disk in new_disks}
    for disk in old.disks if plan.launches else ():
        new = by_name.get(disk.name, Disk(disk.name))
        if (disk.encrypted and not new.encrypted) or (disk.key and disk.key != new.key):
            warnings.differs("disks", f"the disk {disk.name} of new nodes is not encrypted with the same key")
    return warnings.findings


def _changed_pod_limits(old: PoolDescription, plan: PoolPlan) -> Iterator[str]:
    planned = {each.name: each.allocatable.get("pods", ZERO) for each in plan.instance_types}
    for size in old.sizes:
        was, now = (size.allocatable or {}).get("pods"), planned.get(size.instance_type)
        if was is not None and now is not None and was != now:
            yield f"from {was} to {now} on {size.instance_type}"


def _cheaper(sizes: Sequence[NodeSize], planned: dict[str, InstanceType]) -> InstanceType | None:
    """Return the cheapest of the added instance types that holds as much as the cheapest old one, if it costs less."""
    priced = [(each.price, each.name) for each in planned.values() if each.price is not None]
    old_names = {size.instance_type for size in sizes}
    old = min((entry for entry in priced if entry[1] in old_names), default=None)
    if old is None:
        return None
    wanted = planned[old[1]].allocatable
    cheaper = (planned[name] for price, name in sorted(priced) if price < old[0])
    return next((each for each in cheaper if not any(each.allocatable[key] < wanted[key] for key in _SIZED_BY)), None)


def _types(new: list[str], old: list[str]) -> str:
    return some(new, 6) or "none" if set(new) <= set(old) else count(len(new), "instance type")


def _planned_node(planned: InstanceType | None) -> str:
    return _node(planned.allocatable, planned.price) if planned else "not planned"


def _node(allocatable: Resources | None, price: float | None) -> str:
    if allocatable is None:
        return "unknown"
    sizes = (("memory", "memory"), ("ephemeral-storage", "storage"))
    parts = [
        f"{allocatable.get('pods', ZERO)} pods",
        f"{allocatable.get('cpu', ZERO).milli}m CPU",
        *(f"{allocatable[key].value / GI:.1f}Gi {word}" for key, word in sizes if key in allocatable),
        "price unknown" if price is None else f"${price:.4g}/h",
    ]
    return ", ".join(parts)


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(texts) or "none"


def _disk(disk: Disk) -> str:
    encryption = f"key {disk.key.rpartition('/')[2]}" if disk.key else "encrypted" if disk.encrypted else None
    return " ".join(filter(None, (disk.name, f"{disk.size_gib}Gi" if disk.size_gib else None, disk.type, encryption)))
