"""Proposes edits to a NodePool's requirements: spot, arm64, more instance types, and a cap on their size.

Each cloud has its own labels for an instance type's family, size and generation. They are told by how their names end.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from nodeyard.apis.labels import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, SPOT
from nodeyard.apis.unstructured import Json
from nodeyard.disruption.settling import Settlement
from nodeyard.model.plan import PoolPlan
from nodeyard.planning.audit.cluster import RunningCluster
from nodeyard.planning.audit.edits import Edit, MakePatch
from nodeyard.planning.simulate.narrowing import (
    CATEGORIES,
    CPUS,
    FAMILIES,
    cap,
    largest,
    requirements_patch,
    written_requirements,
)

_Change: TypeAlias = Callable[[list[Json]], list[Json]]
_NAMES = (INSTANCE_TYPE, "/sku-name", *FAMILIES)
_SIZES = ("/instance-size", "/instance-cpu", "/instance-memory", "/sku-cpu", "/sku-memory")
_GENERATIONS = ("/instance-generation", "/sku-version")
_OTHER_TYPES = "Other instance types differ in their processors, network and disks, so test what depends on those."


def requirement_edits(cluster: RunningCluster, settled: Settlement) -> Iterator[Edit]:
    by_pool: dict[str, list[str]] = defaultdict(list)
    for name, outcome in settled.outcomes.items():
        by_pool[outcome.node.pool].append(name)
    for name, nodes in by_pool.items():
        state = cluster.snapshot.pools.get(name)
        if state is None or state.problem or state.pool.spec.replicas is not None or not state.pool.source.data:
            continue
        # Where the NodePool's own settings keep large nodes, a cap would only be a roundabout way to overrule them.
        reasons = {blocker.reason for node in nodes for blocker in settled.outcomes[node].blockers}
        may_cap = reasons.isdisjoint(("policy", "consolidate-after", "budget"))
        running = [node.labels for node in settled.nodes.values() if node.pool == name and may_cap]
        for title, change, risks, choice in _changes(state.plan, running):
            yield Edit(
                title=title, object=f"NodePool/{name}", patch=_patch(change), risks=risks, nodes=nodes, choice=choice
            )


def _changes(
    plan: PoolPlan, running: Sequence[Mapping[str, str]]
) -> Iterator[tuple[str, _Change, tuple[str, ...], str | None]]:
    name, keys = plan.name, {each.key for each in plan.pool.node.requirements}
    if not any(offering.capacity_type == SPOT for each in plan.instance_types for offering in each.offerings):
        risk = "Spot instances can be taken back at short notice, whatever a PodDisruptionBudget allows."
        yield f"Allow spot in NodePool {name}", _allowing(CAPACITY_TYPE, SPOT), (risk,), None
    if not any(each.labels.get(ARCH) == "arm64" for each in plan.instance_types):
        risks = ("Every image that may run there needs an arm64 build, which a dump does not show.",)
        if any(key.endswith(_NAMES) for key in keys):
            title = f"Allow arm64 and more instance types in NodePool {name}"
            yield title, _both(_widening(plan, _NAMES), _allowing(ARCH, "arm64")), (*risks, _OTHER_TYPES), None
        else:
            yield f"Allow arm64 in NodePool {name}", _allowing(ARCH, "arm64"), risks, None
    if any(key.endswith(_NAMES + _SIZES) for key in keys):
        title = f"Allow more instance types and sizes in NodePool {name}"
        yield title, _widening(plan, _NAMES + _SIZES), (_OTHER_TYPES,), f"{name} sizes"
    cpu_key, most = largest(running, CPUS)
    for cpus in (most // 2, most // 4):
        if cpus >= 2:
            risk = f"Its larger nodes drift and are replaced, and a pod that needs over {cpus} CPUs gets no node there."
            yield f"Cap NodePool {name} at {cpus} CPUs a node", _adding(cap(cpu_key, cpus)), (risk,), f"{name} sizes"


def _patch(change: _Change) -> MakePatch:
    return lambda data: requirements_patch(change(written_requirements(data)))


def _both(first: _Change, second: _Change) -> _Change:
    return lambda written: second(first(written))


def _adding(requirement: Json) -> _Change:
    return lambda written: [*written, requirement]


def _allowing(key: str, value: str) -> _Change:
    def allowed(entry: Json) -> Json | None:
        if entry["key"] != key or entry["operator"] not in ("In", "NotIn"):
            return entry
        others = [each for each in entry.get("values", ()) if each != value]
        if entry["operator"] == "In":
            return entry | {"values": [*others, value]}
        return entry | {"values": others} if others else None

    return lambda written: list(filter(None, map(allowed, written)))


def _widening(plan: PoolPlan, dropped: tuple[str, ...]) -> _Change:
    """Drops the requirements on some labels, and keeps to the present architectures, categories and generations."""
    values: dict[str, set[str]] = defaultdict(set)
    for instance_type in plan.instance_types:
        for key, value in instance_type.labels.items():
            values[key].add(value)
    bounds = []
    for key, found in sorted(values.items()):
        if key == ARCH or key.endswith(CATEGORIES):
            bounds.append({"key": key, "operator": "In", "values": sorted(found)})
        elif key.endswith(_GENERATIONS) and all(each.isdecimal() and int(each) for each in found):
            bounds.append({"key": key, "operator": "Gt", "values": [str(min(map(int, found)) - 1)]})

    def widened(written: list[Json]) -> list[Json]:
        kept = [entry for entry in written if not entry["key"].endswith(dropped)]
        return [*kept, *(bound for bound in bounds if all(entry["key"] != bound["key"] for entry in kept))]

    return widened
