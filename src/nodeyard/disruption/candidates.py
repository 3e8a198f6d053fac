"""Sorts a cluster's nodes into those that may be disrupted, for each reason, and those that are blocked.

Pending pods are placed first. The nodes that they are expected on are blocked, and the room that they take is not
offered again to the pods of a candidate. Everything is computed once for a snapshot, because a search then simulates
many commands against it. `disruption.blockers` has the rules; read `disruption.consolidation` or `disruption.drift`
next for the searches.
"""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis import labels
from nodeyard.apis.budgets import REASONS, Reason
from nodeyard.apis.conditions import DRIFTED, is_true
from nodeyard.disruption.blockers import (
    Blocker,
    DisruptionHistory,
    DisruptionState,
    blockers,
    consolidatable_at,
    consolidation_reason,
)
from nodeyard.disruption.commands import Candidate
from nodeyard.disruption.memory import SearchMemory
from nodeyard.releases.release import Release
from nodeyard.releases.table import OWN_OPERATOR
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.nodes import ExistingNode
from nodeyard.scheduling.inputs.pods import SchedulingPod as ScheduledPod
from nodeyard.scheduling.inputs.rows import only_row, union
from nodeyard.scheduling.newnodes import NewNode
from nodeyard.scheduling.reasons import format_errors
from nodeyard.scheduling.scheduler import Schedule, Scheduler
from nodeyard.state.launchbackoff import is_overdue
from nodeyard.state.plannedclaims import PlannedNodeClaim
from nodeyard.state.schedulingstate import SchedulingState
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.state.statenode import StateNode

# These are the reasons of the events that report a blocker.
BLOCKED, UNCONSOLIDATABLE = "DisruptionBlocked", "Unconsolidatable"
# These blockers stop consolidation alone, so they are reported as `Unconsolidatable`.
_CONSOLIDATION_ONLY = ("consolidate-after", "policy", "launch-backoff", "consolidation-cooldown", "churn")


class BlockedCandidate(Struct, frozen=True):
    candidate: Candidate
    event: str
    blocker: Blocker

    @property
    def message(self) -> str:
        return self.blocker.message


class _Classified(Struct, frozen=True):
    """Holds what the rules say of one node. Budgets are left out, since they depend on the other nodes."""

    candidate: Candidate
    eligible_for: tuple[Reason, ...]
    blocked: BlockedCandidate | None


class DisruptionCandidates:
    """Without a `memory` of earlier searches, a search over these candidates simulates every one of them."""

    def __init__(
        self,
        snapshot: ClusterSnapshot,
        history: DisruptionHistory,
        memory: SearchMemory | None = None,
        release: Release = OWN_OPERATOR,
    ) -> None:
        self.snapshot = snapshot
        self.memory = memory or SearchMemory()
        self.scheduling = SchedulingState(snapshot)
        self.nodes = {node.name: node for node in self.scheduling.state_nodes}
        self._marked_for_deletion = {name for name, node in self.nodes.items() if node.is_marked_for_deletion}
        self._staying, nominated = self._with_waiting_pods()
        self.state = DisruptionState(
            snapshot.now,
            pools=snapshot.pools,
            nodes=self.scheduling.state_nodes,
            pdbs=snapshot.pdbs,
            nominated=nominated,
            history=history,
            release=release,
        )
        self._provisioner: Scheduler | None = None
        self._classified: dict[str, _Classified] = {}
        # These are the nodes that are not ready, and those whose `consolidateAfter` has not ended.
        self._unready: set[str] = set()
        self._busy: set[str] = set()
        self._classify(self.scheduling.state_nodes)
        claims = ((name, self.nodes[name].claim) for name in self._unready)
        timeout = snapshot.initialization_timeout
        self._overdue = [name for name, claim in claims if claim and is_overdue(claim, snapshot.now, timeout)]

    def after(
        self, cluster: ClusterIndex, removed: Collection[str], changed: Sequence[StateNode], history: DisruptionHistory
    ) -> Self:
        """Returns the candidates once some nodes have gone and others are new or have more pods.

        `cluster` has all of those changes already. Only the changed nodes are classified again.
        """
        other = copy.copy(self)
        launched = [node for node in changed if node.name not in self.nodes]
        other.state = self.state.after([self.nodes[name] for name in removed], launched, history)
        other.nodes, other._classified, existing = dict(self.nodes), dict(self._classified), dict(self.scheduling.nodes)
        for name in removed:
            del other.nodes[name], existing[name]
            other._classified.pop(name, None)
        for node in changed:
            other.nodes[node.name] = node
            existing[node.name] = cluster.nodes[cluster.row_of[node.name]]
        other.scheduling = self.scheduling.after(other.nodes.values(), existing)
        other._provisioner = self.provisioner.among(cluster)
        other._unready, other._busy = self._unready.difference(removed), self._busy.difference(removed)
        other._classify(changed)
        return other

    @property
    def provisioner(self) -> Scheduler:
        """Returns the scheduler for pending pods, to which nodes that are still launching are open too."""
        if self._provisioner is None:
            self._provisioner = self.scheduling.scheduler(self.scheduling.cluster(self._staying))
        return self._provisioner

    def candidate(self, name: str) -> Candidate | None:
        return self._classified[name].candidate if name in self._classified else None

    def compared_price(self, node: StateNode) -> float | None:
        offering = self.scheduling.offering_of(node)
        if offering is None:
            return None
        return offering.rank if self.state.release is OWN_OPERATOR else offering.karpenter_price

    def block(self, candidate: Candidate, event: str, blocker: Blocker) -> None:
        self.blocked.setdefault(candidate.name, BlockedCandidate(candidate, event, blocker))

    def room(self, reason: Reason, candidates: Iterable[Candidate]) -> dict[str, int]:
        """Returns how many more nodes may go, for each of these candidates' NodePools."""
        pools = {candidate.pool.name: candidate.pool for candidate in candidates}
        return {name: self.allowed_disruptions.left(pool, reason) for name, pool in pools.items()}

    def in_open_pools(self, reason: Reason, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Returns the candidates whose NodePool's budgets have room now, and blocks the others."""
        pools = {candidate.pool.metadata.name: candidate.pool for candidate in candidates}
        found = {name: blocker for name, pool in pools.items() if (blocker := self.state.budget_blocker(pool, reason))}
        if not found:
            return list(candidates)
        for name, blocker in found.items():
            if self.allowed_disruptions.is_closed(pools[name], reason):
                self.closed[name] = blocker.message
        for candidate in candidates:
            if candidate.pool.name in found:
                self.block(candidate, BLOCKED, found[candidate.pool.name])
        return [candidate for candidate in candidates if candidate.pool.name not in found]

    def within_budgets(self, reason: Reason, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Returns the first candidates of each NodePool, as many as may be disrupted together."""
        room, chosen = self.room(reason, candidates), []
        for candidate in candidates:
            room[candidate.pool.name] -= 1
            if room[candidate.pool.name] >= 0:
                chosen.append(candidate)
        return chosen

    def scheduler(self, *, busy: bool = True, existing: bool = True) -> Scheduler:
        """Returns a scheduler over the nodes that stay, of which only ready ones take pods.

        Without `busy`, nodes within their `consolidateAfter` take none. Without `existing`, no node takes any.
        """
        cluster = self.provisioner.cluster
        closed = self._unready if busy else self._unready | self._busy
        takers = ~union(only_row(cluster.row_of[name]) for name in closed if name in cluster.row_of)
        return self.provisioner.among(cluster.taking_only(takers if existing else 0))

    def on_overdue_nodes(self, pods: Sequence[ScheduledPod], without: Collection[str] = ()) -> dict[str, str]:
        """Returns, by the pod's key, the node that each would fit on of those that are overdue to initialize."""
        cluster, snapshot = self.provisioner.cluster, self.snapshot
        rows = union(only_row(cluster.row_of[name]) for name in self._overdue if name in cluster.row_of)
        if not (rows and pods):
            return {}
        scheduler = Scheduler((), snapshot.well_known, cluster.taking_instead(rows), snapshot.settings)
        return {pod.key: name for name, own in scheduler.first_fit(pods, without).existing.items() for pod in own}

    def planned_claims(
        self, nodes: Sequence[NewNode], candidates: Sequence[Candidate]
    ) -> tuple[PlannedNodeClaim, ...] | None:
        """Returns a schedule's new nodes, or None unless all of them may be created now."""
        pods = {pod.key: pod for candidate in candidates for pod in candidate.pods}
        planned_claims = self.scheduling.planned_claims(
            nodes, pods, self._marked_for_deletion | {each.name for each in candidates}
        )
        return planned_claims if len(planned_claims) == len(nodes) else None

    def _with_waiting_pods(self) -> tuple[list[ExistingNode], set[str]]:
        scheduling, snapshot, marked_for_deletion = self.scheduling, self.snapshot, self._marked_for_deletion
        placed: Mapping[str, tuple[ScheduledPod, ...]] = {}
        if scheduling.waiting:
            scheduler = Scheduler(
                (), snapshot.well_known, scheduling.cluster(scheduling.nodes.values()), snapshot.settings
            )
            placed = scheduler.first_fit(
                [pod.for_scheduler() for pod in scheduling.waiting], without=marked_for_deletion
            ).existing
        staying = (node for name, node in scheduling.nodes.items() if name not in marked_for_deletion)
        nodes = [replace(n, pods=[*n.pods, *placed[n.name]]) if n.name in placed else n for n in staying]
        return nodes, scheduling.nominated | placed.keys()

    def _candidate(self, state_node: StateNode) -> Candidate | None:
        state, claim, node = self.snapshot.pools.get(state_node.pool), state_node.claim, state_node.node
        if not (state and claim and node and state_node.is_initialized) or state_node.is_marked_for_deletion:
            return None
        instance_type = state_node.labels.get(labels.INSTANCE_TYPE, "")
        capacity_type = state_node.labels.get(labels.CAPACITY_TYPE, "")
        price, pods, cost = self.compared_price(state_node), state_node.movable, state_node.eviction_cost
        return Candidate(claim, node, state.pool, pods, instance_type, capacity_type, price, cost, node.name)

    def _classify(self, changed: Iterable[StateNode]) -> None:
        for node in changed:
            if not node.is_ready:
                self._unready.add(node.name)
            if candidate := self._candidate(node):
                self._classified[node.name] = self._by_rules(candidate, node)
                if self.state.is_busy(node, candidate.pool):
                    self._busy.add(node.name)
        everyone = self._classified.values()
        self.allowed_disruptions = self.state.allowed_disruptions
        self.candidates = [each.candidate for each in everyone]
        self.eligible: dict[Reason, list[Candidate]] = {
            reason: [each.candidate for each in everyone if reason in each.eligible_for] for reason in REASONS
        }
        self.blocked = {each.candidate.name: each.blocked for each in everyone if each.blocked}
        """For each node that stays, by name, this has the first blocker that was found."""
        self.closed: dict[str, str] = {}
        """For each NodePool whose eligible nodes are all blocked by a budget of zero, this has the message."""

    def _by_rules(self, candidate: Candidate, node: StateNode) -> _Classified:
        eligible_for: tuple[Reason, ...] = ()
        if is_true(candidate.claim, DRIFTED):
            if blocker := self._first_blocker(node, "Drifted"):
                return _Classified(candidate, (), BlockedCandidate(candidate, BLOCKED, blocker))
            eligible_for = ("Drifted",)
        if consolidatable_at(candidate.claim, candidate.pool, None) is None:
            return _Classified(candidate, eligible_for, None)
        reason = consolidation_reason(node, self.state.release)
        blocker = self._first_blocker(node, reason)
        if blocker is None:
            return _Classified(candidate, (*eligible_for, reason), None)
        # For a drifted node, what blocks its replacement is the more useful thing to report.
        if eligible_for:
            return _Classified(candidate, eligible_for, None)
        event = UNCONSOLIDATABLE if blocker.reason in _CONSOLIDATION_ONLY else BLOCKED
        return _Classified(candidate, (), BlockedCandidate(candidate, event, blocker))

    def _first_blocker(self, node: StateNode, reason: Reason) -> Blocker | None:
        """A node that only a budget blocks is still eligible. `in_open_pools` applies the budgets."""
        return next((each for each in blockers(node, self.state, reason) if each.reason != "budget"), None)


def place_pods(scheduler: Scheduler, candidates: Sequence[Candidate], *, by_price: bool) -> Schedule:
    """Finds where the candidates' pods would go. First fit is far quicker, and as good where one new node will do."""
    pods = [pod.for_scheduler() for candidate in candidates for pod in candidate.pods]
    return (scheduler.schedule if by_price else scheduler.first_fit)(pods, [each.name for each in candidates])


def unschedulable_reason(schedule: Schedule, pool: str | None = None) -> str:
    """The schedule must have an unschedulable pod. If `pool` refuses it, no other NodePool is named."""
    first = schedule.unschedulable[0]
    own = [error for error in first.errors if error.pool == pool]
    return f"the pod {first.pod.key} would have no other node: {format_errors(own) if own else first.reason}"
