"""Proposes edits that may make a cluster cheaper, from what keeps its nodes and from what its NodePools allow.

Nothing here claims a saving. `savings.py` simulates each edit, and keeps those that save something.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.budgets import BLOCKED, unreadable_budget, windows
from nodeyard.apis.labels import DO_NOT_DISRUPT
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.unstructured import Json, dig
from nodeyard.disruption.blockers import Blocker
from nodeyard.disruption.settling import SHORT_WAIT, NodeOutcome, Settlement
from nodeyard.model.settings import Settings
from nodeyard.planning.audit.cluster import RunningCluster
from nodeyard.state.eviction import EvictionBlockers
from nodeyard.util.quantity import Quantity
from nodeyard.util.timestamps import duration_or_none

# This makes a patch from the object as it is, so that several edits to one list can be combined.
MakePatch: TypeAlias = Callable[[Mapping[str, Any]], Json | None]
_WEEK = timedelta(weeks=1)
_WITH_TEMPLATE = ("Deployment", "StatefulSet", "ReplicaSet", "DaemonSet", "Rollout")
_UNPROTECTED = {"metadata": {"annotations": {DO_NOT_DISRUPT: None}}}
_MOST_DAEMON_SETS = 3


class Edit(Struct, frozen=True, kw_only=True):
    title: str
    # An edit has either an object with its patch, or a change to the controller's settings.
    object: str | None = None
    patch: MakePatch = lambda data: None
    settings: Callable[[Settings], Settings] = lambda settings: settings
    risks: tuple[str, ...] = ()
    # These are the names of the nodes that it may free.
    nodes: Sequence[str] = ()
    # Of the edits that share this, only the best is kept.
    choice: str | None = None


def fixed(patch: Json) -> MakePatch:
    return lambda data: patch


def unblocking_edits(cluster: RunningCluster, settled: Settlement) -> Iterator[Edit]:
    """Yields an edit for each object that blocks a node, once for every node that it blocks."""
    eviction = EvictionBlockers(cluster.snapshot.pdbs, cluster.snapshot.now)
    of_pools: dict[tuple[str, str], list[Edit]] = {}
    nodes: dict[str, list[str]] = defaultdict(list)
    edits: dict[str, Edit] = {}
    for name, outcome in settled.outcomes.items():
        pool = cluster.snapshot.pools.get(outcome.node.pool)
        for blocker in outcome.blockers if pool else ():
            assert pool
            key = pool.pool.name, blocker.reason
            if key not in of_pools:
                of_pools[key] = list(_of_pool(pool.pool, blocker.reason, cluster.snapshot.now))
            for edit in (*of_pools[key], *_of_pods(cluster, outcome, blocker, eviction)):
                edits.setdefault(edit.title, edit)
                nodes[edit.title].append(name)
    for title, edit in edits.items():
        yield replace(edit, nodes=tuple(dict.fromkeys(nodes[title])))


def _of_pods(
    cluster: RunningCluster, outcome: NodeOutcome, blocker: Blocker, eviction: EvictionBlockers
) -> Iterator[Edit]:
    kind, _, key = (blocker.object or "").partition("/")
    if blocker.reason == "do-not-disrupt" and kind in ("Node", "Pod"):
        yield _unprotecting(cluster, kind, key)
    elif blocker.reason == "pdb" and kind == "PodDisruptionBudget":
        yield Edit(
            title=f"Let the PodDisruptionBudget {key} allow one eviction",
            object=blocker.object,
            patch=fixed({"spec": {"maxUnavailable": 1, "minAvailable": None}}),
            risks=("One of its pods is down while it moves, which is an outage if it is the only replica.",),
        )
    elif blocker.reason == "pdb":
        budgets = [budget.key for pod in outcome.node.pods if pod.key == key for budget in eviction.governing(pod)]
        for budget in budgets:
            yield Edit(
                title=f"Delete the PodDisruptionBudget {budget}, which overlaps another",
                object=f"PodDisruptionBudget/{budget}",
                risks=("Pods that only this PodDisruptionBudget selects lose their protection.",),
                choice=" ".join(sorted(budgets)),
            )
    elif blocker.reason == "spot-to-spot" and not cluster.snapshot.settings.gate("SpotToSpotConsolidation"):
        yield Edit(
            title="Turn on the feature gate SpotToSpotConsolidation",
            settings=lambda old: replace(old, feature_gates={**old.feature_gates, "SpotToSpotConsolidation": True}),
            risks=("The cheaper spot instances may be interrupted more often.",),
        )
    elif blocker.reason in ("needs-several-nodes", "no-cheaper-node") and _has_preferences(cluster, outcome):
        yield Edit(
            title="Set the controller's PREFERENCE_POLICY to Ignore",
            settings=lambda old: replace(old, preference_policy="Ignore"),
            risks=("Pods that only prefer to be spread or apart may then share a node or a zone.",),
        )


def _has_preferences(cluster: RunningCluster, outcome: NodeOutcome) -> bool:
    constraints = (each for pod in outcome.node.movable for each in pod.requirements.constraints)
    return cluster.snapshot.settings.preference_policy == "Respect" and not all(each.required for each in constraints)


def _unprotecting(cluster: RunningCluster, kind: str, key: str) -> Edit:
    name, patch = f"{kind}/{key}", _UNPROTECTED
    risks = ["Consolidation may then evict the pods at any time."]
    owner = cluster.workload_of(key).partition("/")[0] if kind == "Pod" else None
    if owner in _WITH_TEMPLATE:
        template: Json = {"spec": {"template": _UNPROTECTED}}
        risks.append("The patch changes the pod template, so all of its pods are restarted once.")
        return Edit(
            title=f"Drop do-not-disrupt from the {cluster.workload_of(key).replace('/', ' ', 1)}",
            object=cluster.workload_of(key),
            patch=fixed(template),
            risks=tuple(risks),
        )
    if owner == "Pod":
        risks.append("The pod has no controller, so nothing starts it again once it is evicted.")
    elif owner == "Job":
        risks.append("The Job loses this pod's work, and the node is freed anyway once the pod ends.")
    return Edit(title=f"Drop do-not-disrupt from the {kind} {key}", object=name, patch=fixed(patch), risks=tuple(risks))


def _of_pool(pool: NodePool, reason: str, now: datetime) -> Iterator[Edit]:
    name, disruption = f"NodePool/{pool.name}", pool.spec.disruption
    if pool.spec.replicas is not None or not pool.source.data:
        return
    if reason in ("policy", "minimum-savings", "consolidate-after"):
        wait = duration_or_none(disruption.consolidate_after)
        changes = {"consolidateAfter": "30s"} if wait is None or wait > SHORT_WAIT else {}
        risks = ["Running pods are evicted whenever that saves something."]
        if disruption.consolidation_policy != "WhenEmptyOrUnderutilized":
            changes["consolidationPolicy"] = "WhenEmptyOrUnderutilized"
        elif wait is not None:
            risks.append(f"Nodes whose pods stay put for {disruption.consolidate_after} are consolidated without it.")
        if changes:
            settings = " and ".join(f"{key}: {value}" for key, value in changes.items())
            patch = {"spec": {"disruption": {"consolidateAfter": disruption.consolidate_after} | changes}}
            yield Edit(
                title=f"Set {settings} on NodePool {pool.name}", object=name, patch=fixed(patch), risks=(*risks,)
            )
    elif reason == "budget" and not unreadable_budget(pool) and _is_always_closed(pool, now):
        yield Edit(
            title=f"Raise the zero disruption budget of NodePool {pool.name} to 10%",
            object=name,
            patch=_opened_budgets,
            risks=("Up to a tenth of its nodes are then disrupted at once, for every reason that the budget covers.",),
        )
    elif reason in ("pods-do-not-fit", "limits") and pool.spec.limits:
        doubled = {key: str(amount + amount) for key, amount in pool.spec.limits.items()}
        yield Edit(
            title=f"Double the limits of NodePool {pool.name}, so that a replacement can be launched",
            object=name,
            patch=fixed({"spec": {"limits": doubled}}),
            risks=("The NodePool can then grow to twice its present limit.",),
        )


def opens_at(pool: NodePool, now: datetime) -> datetime | None:
    """Returns when within a week the budgets next let an underutilized node go."""
    return next(
        (each.start for each in windows(pool, "Underutilized", now, now + _WEEK) if each.limit != BLOCKED), None
    )


def _is_always_closed(pool: NodePool, now: datetime) -> bool:
    """A node that only waits for a schedule goes anyway, so to lift that budget saves nothing that lasts."""
    empty = windows(pool, "Empty", now, now + _WEEK)
    return opens_at(pool, now) is None or all(window.limit == BLOCKED for window in empty)


def _opened_budgets(data: Mapping[str, Any]) -> Json:
    def opened(budget: Json) -> Json:
        is_zero = str(budget.get("nodes")) in ("0", "0%") and budget.get("reasons") != ["Drifted"]
        return budget | {"nodes": "10%"} if is_zero else budget

    return {"spec": {"disruption": {"budgets": [opened(each) for each in data["spec"]["disruption"]["budgets"]]}}}


def daemon_set_edits(cluster: RunningCluster, settled: Settlement) -> Iterator[Edit]:
    """Yields an edit for the DaemonSets that request the most CPU in all."""
    nodes: dict[str, list[str]] = defaultdict(list)
    cpu: dict[str, int] = defaultdict(int)
    for pod in cluster.snapshot.pods:
        if pod.is_daemon and pod.node in settled.outcomes and (name := cluster.workload_of(pod.key)) in cluster.objects:
            nodes[name].append(pod.node or "")
            cpu[name] += dict(pod.requirements.requests).get("cpu", 0)
    for name in sorted(cpu, key=lambda name: (-cpu[name], name))[:_MOST_DAEMON_SETS]:
        written = dig(cluster.objects[name], "spec", "template", "spec", "containers")
        containers = [halved for each in written or () if (halved := _halved(each))]
        if containers:
            yield Edit(
                title=f"Halve the requests of the {name.replace('/', ' ', 1)}",
                object=name,
                patch=fixed({"spec": {"template": {"spec": {"containers": containers}}}}),
                risks=("A dump does not show what its pods really use, so measure that first. They all restart once.",),
                nodes=nodes[name],
            )


def _halved(container: Json) -> Json | None:
    written = dig(container, "resources", "requests") or {}
    try:
        amounts = {key: Quantity.parse(str(written[key])) for key in ("cpu", "memory") if key in written}
    except ValueError:
        return None
    requests = {
        key: f"{amount.milli // 2}m" if key == "cpu" else f"{-(-amount.value // 2**21)}Mi"
        for key, amount in amounts.items()
    }
    return (
        {"name": container["name"], "resources": {"requests": requests}} if requests and "name" in container else None
    )
