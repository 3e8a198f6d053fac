"""Puts an existing pool beside the plan of the NodePool or MachinePool that was imported from it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nodeyard.apis.findings import Finding
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.description import Disk, NodeSize, PoolDescription
from nodeyard.model.instancetypes import InstanceType
from nodeyard.model.managedpools import ManagedPoolPlan
from nodeyard.model.plan import PoolPlan
from nodeyard.util.quantity import GI, ZERO, Resources
from nodeyard.util.wording import count, some

_SIZED_BY = ("cpu", "memory", "pods")
_PARTLY_READ = "may change the rows above, in a way that import cannot tell"


class Row(NamedTuple):
    subject: str
    old: str
    new: str


@dataclass(frozen=True)
class Comparison:
    pool: str
    kind: str
    name: str
    rows: tuple[Row, ...]


class NewPool(NamedTuple):
    """What the plan of the imported manifests says."""

    kind: str
    name: str
    instance_types: Sequence[InstanceType]
    labels: Mapping[str, str]
    taints: Sequence[object]
    disks: Sequence[Disk] | None
    """It is None if no launch is planned."""

    @staticmethod
    def of_node_pool(plan: PoolPlan, disks: Sequence[Disk]) -> "NewPool":
        labels, node = plan.pool.spec.template.metadata.labels, plan.pool.node
        taints = (*node.taints, *node.startup_taints)
        return NewPool("NodePool", plan.name, plan.instance_types, labels, taints, disks if plan.launches else None)

    @staticmethod
    def of_machine_pool(plan: ManagedPoolPlan, declared: PoolDescription) -> "NewPool":
        return NewPool("MachinePool", plan.name, plan.instance_types, declared.labels, declared.taints, declared.disks)


def compare(name: str, old: PoolDescription, new: NewPool) -> Comparison:
    """Both sides have the list price of the plan, since an instance costs the same whoever launches it."""
    planned = {each.name: each for each in new.instance_types}
    old_types = sorted(size.instance_type for size in old.sizes)
    rows = [Row("instance types", some(old_types, 6), _types(sorted(planned), old_types))]
    for size in old.sizes:
        if same := planned.get(size.instance_type):
            rows.append(Row(same.name, _node(size.allocatable, same.price), _node(same.allocatable, same.price)))
    if cheaper := _cheaper(old.sizes, planned):
        rows.append(Row(f"{cheaper.name}, no smaller", "not allowed", _node(cheaper.allocatable, cheaper.price)))
    rows += [
        Row("labels", *(_listed(sorted(map("=".join, each.items()))) for each in (old.labels, new.labels))),
        Row("taints", *(_listed(sorted(set(map(str, each)))) for each in (old.taints, new.taints))),
        Row("disks", _disks(old.disks), _disks(new.disks)),
    ]
    if old.is_partly_read:
        rows.append(Row("user data", _PARTLY_READ, _PARTLY_READ))
    return Comparison(name, new.kind, new.name, tuple(rows))


def differences(subject: str, old: PoolDescription, new: NewPool) -> list[Finding]:
    """Name each pod limit and each disk's encryption that the plan does not keep, whatever the converter meant."""
    warnings = ConversionWarnings(subject, "Karpenter")
    if changed := list(_changed_pod_limits(old, new)):
        warnings.differs("maxPods", f"the pod limit changes: {some(changed)}", "set maxPods in the node class")
    by_name = {disk.name: disk for disk in new.disks or ()}
    for disk in () if new.disks is None else old.disks:
        same = by_name.get(disk.name, Disk(disk.name))
        if (disk.encrypted and not same.encrypted) or (disk.key and disk.key != same.key):
            warnings.differs("disks", f"the disk {disk.name} of new nodes is not encrypted with the same key")
    return warnings.findings


def _changed_pod_limits(old: PoolDescription, new: NewPool) -> Iterator[str]:
    planned = {each.name: each.allocatable.get("pods", ZERO) for each in new.instance_types}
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


def _disks(disks: Sequence[Disk] | None) -> str:
    return "not planned" if disks is None else "; ".join(map(_disk, disks)) or "those of the image"


def _disk(disk: Disk) -> str:
    encryption = f"key {disk.key.rpartition('/')[2]}" if disk.key else "encrypted" if disk.encrypted else None
    return " ".join(filter(None, (disk.name, f"{disk.size_gib}Gi" if disk.size_gib else None, disk.type, encryption)))
