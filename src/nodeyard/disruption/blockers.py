"""Answers whether a node may be disrupted, with every reason why it may not.

`blockers` applies the rules that need no scheduling simulation, and lists the decisive reason first. It returns all of
them, because a user who removes one blocker wants to know about the next. The operator and the offline commands both
ask here, so they cannot disagree, and the release's row says where Karpenter is less careful than our operator.
Karpenter has these rules in `pkg/controllers/disruption/types.go` and `pkg/controllers/state/statenode.go`.

Whether the pods fit elsewhere, and at what price, takes a simulation. Read `disruption.candidates` next, and then
`disruption.consolidation` and `disruption.drift`, which add those reasons as further `Blocker` values.
"""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Literal, Self, TypeAlias

from msgspec import Struct

from nodeyard.apis.budgets import Reason
from nodeyard.apis.conditions import INITIALIZED, true_since
from nodeyard.apis.labels import DO_NOT_DISRUPT
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.nodepool import NodePool
from nodeyard.disruption.budgets import AllowedDisruptions
from nodeyard.releases.release import Release
from nodeyard.releases.table import OWN_OPERATOR
from nodeyard.state.eviction import EvictionBlockers, PodDisruptionBudget, has_do_not_disrupt
from nodeyard.state.nodepools import ALLOW_DISRUPTION, NodePoolState
from nodeyard.state.pods import StatePod
from nodeyard.state.statenode import StateNode
from nodeyard.util.timestamps import duration_or_none, parse_timestamp
from nodeyard.util.wording import some

LAST_POD_EVENT = "lastPodEventTime"
# Thousands of nodes share a few values of `consolidateAfter`.
_duration = lru_cache(256)(duration_or_none)

BlockerReason: TypeAlias = Literal[
    "unmanaged",
    "uninitialized",
    "deleting",
    "do-not-disrupt",
    "nominated",
    "nodepool-not-ready",
    "migration",
    "disruption-backoff",
    "pdb",
    "consolidate-after",
    "policy",
    "launch-backoff",
    "consolidation-cooldown",
    "churn",
    "budget",
    # The rest come from a search for a disruption command, and never from `blockers`.
    "pods-do-not-fit",
    "price-unknown",
    "needs-several-nodes",
    "no-cheaper-node",
    "minimum-savings",
    "spot-to-spot",
    "min-values",
    "limits",
    "launch-pending",
    "search-limit",
]


class Blocker(Struct, frozen=True):
    reason: BlockerReason
    message: str
    # This names the object that causes it, as `Kind/name` or `Kind/namespace/name`, if a single object does.
    object: str | None = None


class DisruptionHistory(Struct, frozen=True):
    """What the operator remembers that the cluster's objects do not show."""

    # For each node, this is when a pod last came or went. The NodeClaim's status is a few seconds behind.
    pod_events: Mapping[str, datetime] = {}
    # For each NodeClaim that is in its disruption backoff, this is why its last command was rolled back.
    backoffs: Mapping[str, str] = {}
    # These are the owners of pods whose last consolidation saved nothing.
    cooling_down: Collection[str] = ()
    # Only a simulation sets the rest. A `consolidateAfter` that ends within this time counts as over.
    wait: timedelta = timedelta(0)
    # These nodes were launched for pods that consolidation keeps evicting to no avail.
    churning: Collection[str] = ()


class DisruptionState:
    """What `blockers` needs to know of the rest of the cluster. A caller passes as much of it as it has."""

    def __init__(
        self,
        now: datetime,
        *,
        pools: Mapping[str, NodePoolState] | None = None,
        nodes: Iterable[StateNode] = (),
        pdbs: Iterable[PodDisruptionBudget] = (),
        nominated: Collection[str] = (),
        history: DisruptionHistory | None = None,
        release: Release = OWN_OPERATOR,
    ) -> None:
        """`nominated` has the names of the nodes that pending pods are expected on."""
        self.now = now
        self.release = release
        self.pools = pools or {}
        self.allowed_disruptions = AllowedDisruptions(nodes, now)
        self.eviction = EvictionBlockers(pdbs, now, release)
        self.nominated = nominated
        self.history = history or DisruptionHistory()
        self._budget_blockers: dict[tuple[str, Reason], Blocker | None] = {}

    def after(self, removed: Iterable[StateNode], launched: Iterable[StateNode], history: DisruptionHistory) -> Self:
        other = copy.copy(self)
        other.allowed_disruptions = self.allowed_disruptions.after(removed, launched)
        other.history, other._budget_blockers = history, {}
        return other

    def is_busy(self, node: StateNode, pool: NodePool) -> bool:
        """Whether the node is within its `consolidateAfter`."""
        due = consolidatable_at(node.claim, pool, self.history.pod_events.get(node.name)) if node.claim else None
        return due is not None and due - self.now > self.history.wait

    def budget_blocker(self, pool: NodePool, reason: Reason) -> Blocker | None:
        key = pool.name, reason
        if key not in self._budget_blockers:
            self._budget_blockers[key] = None
            if not self.allowed_disruptions.left(pool, reason):
                message = self.allowed_disruptions.rejection(pool, reason)
                self._budget_blockers[key] = Blocker("budget", message, f"NodePool/{pool.name}")
        return self._budget_blockers[key]


def blockers(node: StateNode, state: DisruptionState, reason: Reason | None = None) -> list[Blocker]:
    """Returns all that keeps the node from being disrupted for `reason`, which by default is consolidation."""
    reason = reason or consolidation_reason(node, state.release)
    pool = state.pools.get(node.pool) if node.claim else None
    found = [
        *_lifecycle_blockers(node, pool),
        *node_do_not_disrupt(node),
        *_temporary_blockers(node, pool, state, reason),
    ]
    if waits_for_pods(node, reason):
        found += pod_do_not_disrupt(node.pods, state.now)
        found += dict.fromkeys(_pdb_blockers(node.pods, state.eviction))
    if pool is None:
        return found
    if reason != "Drifted":
        found += _consolidation_blockers(node, pool, state, reason)
    if budget := state.budget_blocker(pool.pool, reason):
        found.append(budget)
    return found


def consolidation_reason(node: StateNode, release: Release = OWN_OPERATOR) -> Reason:
    if release.has_empty_by_eviction_cost and not node.eviction_cost:
        return "Empty"
    return "Underutilized" if node.movable else "Empty"


def consolidatable_at(claim: NodeClaim, pool: NodePool, last_event: datetime | None) -> datetime | None:
    """Returns when `consolidateAfter` ends or ended, or None if the NodeClaim is not consolidated at all."""
    wait = _duration(pool.spec.disruption.consolidate_after)
    initialized = true_since(claim, INITIALIZED)
    if wait is None or initialized is None or pool.spec.replicas is not None:
        return None
    written = parse_timestamp(claim.status.get(LAST_POD_EVENT))
    return max(filter(None, (initialized, last_event, written))) + wait


def waits_for_pods(node: StateNode, reason: Reason) -> bool:
    """A `terminationGracePeriod` is the owner's word that drift need not wait for pods that cannot be evicted."""
    return not (reason == "Drifted" and node.claim and node.claim.spec.termination_grace_period)


def node_do_not_disrupt(node: StateNode) -> Iterator[Blocker]:
    if node.annotations.get(DO_NOT_DISRUPT) == "true":
        yield Blocker("do-not-disrupt", f"the node has {DO_NOT_DISRUPT}", _object_of(node))


def pod_do_not_disrupt(pods: Iterable[StatePod], now: datetime) -> Iterator[Blocker]:
    for pod in pods:
        if has_do_not_disrupt(pod, now):
            how_long = f" for {pod.do_not_disrupt} from its start" if pod.protection_duration else ""
            yield Blocker("do-not-disrupt", f"the pod {pod.key} has {DO_NOT_DISRUPT}{how_long}", f"Pod/{pod.key}")


def migration_blocker(pool: str, pods: Iterable[StatePod]) -> Iterator[Blocker]:
    """Applies to the nodes of a NodePool that was taken over from Karpenter and has not been released."""
    if any(pod.is_movable for pod in pods):
        message = (
            f"NodePool {pool} was taken over from Karpenter, so only its empty nodes are removed "
            f"until you annotate it with {ALLOW_DISRUPTION}=true"
        )
        yield Blocker("migration", message, f"NodePool/{pool}")


def _object_of(node: StateNode) -> str:
    return f"Node/{node.name}" if node.node else f"NodeClaim/{node.name}"


def _lifecycle_blockers(node: StateNode, pool: NodePoolState | None) -> Iterator[Blocker]:
    if pool is None:
        yield Blocker("unmanaged", "it belongs to no known NodePool", _object_of(node))
    if node.node is None or not node.is_initialized:
        yield Blocker("uninitialized", "it is not initialized", _object_of(node))
    if node.is_marked_for_deletion:
        yield Blocker("deleting", "it is marked for deletion already", _object_of(node))


def _temporary_blockers(
    node: StateNode, pool: NodePoolState | None, state: DisruptionState, reason: Reason
) -> Iterator[Blocker]:
    if node.name in state.nominated:
        yield Blocker("nominated", "pods that wait for a node are expected on it")
    # An empty node needs no replacement, so it goes even from a NodePool that can launch nothing.
    # Karpenter also removes any other node whose pods need no new one of that NodePool.
    needs_ready_pool = reason != "Empty" and state.release is OWN_OPERATOR
    if pool and pool.problem and (needs_ready_pool or pool.is_invalid):
        message = f"NodePool {node.pool} is not ready: {pool.problem}"
        yield Blocker("nodepool-not-ready", message, f"NodePool/{node.pool}")
    if pool and pool.awaits_release:
        yield from migration_blocker(node.pool, node.pods)
    if node.claim and (why := state.history.backoffs.get(node.claim.name)):
        yield Blocker("disruption-backoff", why)


def _pdb_blockers(pods: Iterable[StatePod], eviction: EvictionBlockers) -> Iterator[Blocker]:
    for pod in pods if eviction.has_budgets else ():
        budgets = eviction.governing(pod)
        if len(budgets) > 1:
            names = some(sorted(budget.key for budget in budgets))
            message = f"the pod {pod.key} is under several PodDisruptionBudgets ({names}), so it cannot be evicted"
            yield Blocker("pdb", message, f"Pod/{pod.key}")
        elif budgets and not budgets[0].allows_now:
            key = budgets[0].key
            yield Blocker("pdb", f"the PodDisruptionBudget {key} allows no eviction", f"PodDisruptionBudget/{key}")


def _consolidation_blockers(
    node: StateNode, pool_state: NodePoolState, state: DisruptionState, reason: Reason
) -> Iterator[Blocker]:
    pool = pool_state.pool
    disruption, pool_object = pool.spec.disruption, f"NodePool/{pool.name}"
    if pool.spec.replicas is not None:
        yield Blocker("policy", "a static NodePool is never consolidated", pool_object)
    elif _duration(disruption.consolidate_after) is None:
        yield Blocker("consolidate-after", f"consolidateAfter is {disruption.consolidate_after}", pool_object)
    if reason != "Empty" and disruption.consolidation_policy == "WhenEmpty":
        yield Blocker("policy", "it is not empty, and the consolidationPolicy is WhenEmpty", pool_object)
    if state.is_busy(node, pool):
        message = f"a pod came or went within consolidateAfter, which is {disruption.consolidate_after}"
        yield Blocker("consolidate-after", message, pool_object)
    if node.name in state.history.churning:
        yield Blocker("churn", "each time that it is consolidated, its pods end up needing such a node again")
    if reason == "Empty":
        return
    if pool_state.backoff:
        yield Blocker("launch-backoff", f"it could not be launched again: {pool_state.backoff.why}", pool_object)
    for owner in dict.fromkeys(pod.owner for pod in node.movable if pod.owner in state.history.cooling_down):
        message = f"pods of {owner.rpartition('/')[2]} were moved before, and then needed a new node"
        yield Blocker("consolidation-cooldown", message)
