"""Runs an autoscaler on a snapshot until nothing changes, and says what became of each node.

Nodes that are being deleted go first, and pending pods get their nodes. Then the methods are asked in turn, and each
command is applied before the next is looked for. Budgets therefore decide what may go, and not how soon. The clock
stays at the snapshot's time, so no budget's schedule opens and no node reaches its expiry.

The work is bounded by a count of simulated pods and not by a timeout, so one cluster always gives one answer. Read
`disruption.methods` and `disruption.applying` next.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.conditions import DRIFTED, is_true
from nodeyard.disruption.applying import ClusterState, PendingPod, apply, initial_state, provision
from nodeyard.disruption.blockers import Blocker, blockers
from nodeyard.disruption.commands import Command
from nodeyard.disruption.karpenter import EXACT_UP_TO
from nodeyard.disruption.memory import SearchLimitError
from nodeyard.disruption.methods import Methods
from nodeyard.model.instancetypes import Offering
from nodeyard.releases.table import OWN_OPERATOR
from nodeyard.scheduling.newnodes import NewNode
from nodeyard.state.eviction import EvictionBlockers
from nodeyard.state.pods import StatePod
from nodeyard.state.simulated import pending_pod
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.state.statenode import StateNode, build_state_nodes
from nodeyard.util.wording import count

Outcome: TypeAlias = Literal["stays", "deleted", "replaced"]
FOREVER = timedelta.max
# By default a `consolidateAfter` is waited for if it ends this soon.
SHORT_WAIT = timedelta(minutes=2)
# This is how many pods the searches may simulate by default.
EFFORT = 250_000
# Applying a command costs as much as simulating one pod for every so many nodes of the cluster.
_NODES_A_POD = 50
# Binding an evicted pod costs as much as simulating this many.
_PODS_AN_EVICTION = 3
_NOT_EXAMINED = Blocker("search-limit", "the search stopped at its limit before it had finished with this node")


class NodeOutcome(Struct, frozen=True):
    # This is the node as the snapshot has it.
    node: StateNode
    offering: Offering | None
    outcome: Outcome
    # This is the command that removes it. A node that was being deleted already has none.
    command: Command | None = None
    # These are all that keep a node that stays, the decisive one first.
    blockers: tuple[Blocker, ...] = ()

    @property
    def price(self) -> float | None:
        return self.offering.price if self.offering else None


class Settlement(Struct, frozen=True, dict=True):
    """Prices are in US dollars an hour, and count the nodes whose price is known."""

    # These are the snapshot's nodes, by name.
    outcomes: Mapping[str, NodeOutcome]
    commands: tuple[Command, ...]
    # This is the price once pending pods have their nodes, before the first command.
    price_provisioned: float
    # This says that the search reached its limit, and so that more could be saved. It is None if the cluster settled.
    stopped: str | None
    state: ClusterState

    @property
    def nodes(self) -> Mapping[str, StateNode]:
        """Returns the settled cluster's nodes with their pods, by name."""
        return self.state.candidates.nodes

    @property
    def launched(self) -> Mapping[str, NewNode]:
        """Returns those of the settled nodes that are new. Their pods are in `nodes`."""
        return self.state.launched

    @property
    def pending(self) -> tuple[PendingPod, ...]:
        return self.state.pending

    @cached_property
    def offerings(self) -> Mapping[str, Offering | None]:
        """Returns each settled node's offering, which has its price and its cost, by the node's name."""
        return _offerings(self.state)

    @property
    def price(self) -> float:
        return _price(self.offerings.values())

    @property
    def price_before(self) -> float:
        return _price(each.offering for each in self.outcomes.values())

    @property
    def evictions(self) -> int:
        """A pod counts each time that it is evicted."""
        return sum(len(command.pods) for command in self.commands)

    @cached_property
    def snapshot(self) -> ClusterSnapshot:
        return self.state.snapshot()


def settle(
    snapshot: ClusterSnapshot,
    methods: Methods,
    *,
    wait: timedelta = SHORT_WAIT,
    effort: int = EFFORT,
    explain: bool = True,
) -> Settlement:
    """A `consolidateAfter` that ends within `wait` counts as over. Without `explain`, no node's blockers are listed."""
    original = list(build_state_nodes(snapshot.claims, snapshot.nodes, snapshot.pods))
    state, waiting = _set_aside(initial_state(_once_drained(snapshot, original, methods), methods, wait))
    state = provision(state)
    offering_of, memory = state.candidates.scheduling.offering_of, state.candidates.memory
    price_provisioned = _price(_offerings(state).values())
    commands: list[Command] = []
    stopped = None
    memory.pods_left = effort
    try:
        for command, after in _steps(state):
            state = after
            if command:
                commands.append(command)
    except SearchLimitError:
        stopped = f"the search stopped at its limit, after {count(len(commands), 'command')}, so more may be saved"
    # The blockers of a cluster that has not settled may still change, so less is spent on them.
    memory.pods_left = effort // 10 if stopped else effort
    removed_by = {candidate.name: command for command in commands for candidate in command.candidates}
    draining = {pod.key for node in state.candidates.nodes.values() if node.is_marked_for_deletion for pod in node.pods}
    outcomes = {}
    for node in original:
        command = removed_by.get(node.name)
        if node.name in state.candidates.nodes:
            found = (*_room_kept(state, node, draining), *_blockers(state, node.name)) if explain else ()
            outcomes[node.name] = NodeOutcome(node, offering_of(node), "stays", None, found)
        else:
            outcome: Outcome = "replaced" if command and command.planned_claims else "deleted"
            outcomes[node.name] = NodeOutcome(node, offering_of(node), outcome, command)
    state = replace(state, pending=(*state.pending, *waiting))
    return Settlement(outcomes, tuple(commands), price_provisioned, stopped, state)


def _offerings(state: ClusterState) -> dict[str, Offering | None]:
    offering_of, launched = state.candidates.scheduling.offering_of, state.launched
    nodes = state.candidates.nodes
    return {name: launched[name].offering if name in launched else offering_of(nodes[name]) for name in nodes}


def _price(offerings: Iterable[Offering | None]) -> float:
    return sum(offering.price or 0.0 for offering in offerings if offering)


def _once_drained(snapshot: ClusterSnapshot, nodes: Sequence[StateNode], methods: Methods) -> ClusterSnapshot:
    """Drains the nodes that are marked for deletion, and removes those that no pod holds.

    Where a PodDisruptionBudget only happens to need all of its pods, the autoscaler expects the eviction to succeed,
    and keeps room for the pod elsewhere. That pod is then both on its node and pending.
    """
    eviction = EvictionBlockers(snapshot.pdbs, snapshot.now, methods.release)
    marked = [node for node in nodes if node.is_marked_for_deletion]
    held = {pod.key: pod for node in marked for pod in _holding(node, eviction)}
    leaving = [node for node in marked if not any(pod.key in held for pod in node.pods)]
    names = {node.name for node in leaving}
    claims = {node.claim.name for node in leaving if node.claim}
    moving = [p for node in marked for p in node.movable if p.key not in held or not eviction.blocks_indefinitely(p)]
    evicted = {pod.key for pod in moving if pod.key not in held}
    # These now count as never allowing an eviction, so that room is not kept for their pods twice.
    holding = {budget.key for pod in held.values() for budget in eviction.governing(pod) if budget.needs_every_pod}
    staying = (pod for pod in snapshot.pods if pod.node not in names and not (pod.node and pod.key in evicted))
    return replace(
        snapshot,
        claims=[claim for claim in snapshot.claims if claim.name not in claims],
        nodes=[node for node in snapshot.nodes if node.name not in names],
        pods=[*staying, *map(pending_pod, moving)],
        pdbs=[replace(each, never_allows=True) if each.key in holding else each for each in snapshot.pdbs],
    )


def _holding(node: StateNode, eviction: EvictionBlockers) -> Iterator[StatePod]:
    """Yields the pods for which the node's drain will wait without end."""
    for pod in () if node.claim and node.claim.spec.termination_grace_period else node.pods:
        if eviction.blocks_indefinitely(pod) or any(budget.needs_every_pod for budget in eviction.governing(pod)):
            yield pod


def _set_aside(state: ClusterState) -> tuple[ClusterState, tuple[PendingPod, ...]]:
    """Takes out the pending pods that Karpenter expects on a node which never initializes, and launches nothing for."""
    if state.methods.release is OWN_OPERATOR or not state.pending:
        return state, ()
    expected = state.candidates.on_overdue_nodes([each.pod.for_scheduler() for each in state.pending])
    reason = "Karpenter launches nothing for it, because it expects it on {}, which is not initialized"
    waiting = (PendingPod(e.pod, reason.format(expected[e.pod.key])) for e in state.pending if e.pod.key in expected)
    return replace(state, pending=tuple(each for each in state.pending if each.pod.key not in expected)), tuple(waiting)


def _steps(state: ClusterState) -> Iterator[tuple[Command | None, ClusterState]]:
    """Yields each new state, with the command that led to it if one did. Raises SearchLimitError."""
    memory = state.candidates.memory
    while True:
        memory.is_behind = False
        command = next(filter(None, (method(state.candidates) for method in state.methods.in_order)), None)
        if command:
            state = apply(state, command)
            yield command, state
        memory.pods_left -= len(state.candidates.nodes) // _NODES_A_POD
        if not command and memory.is_behind:
            continue
        # A command can free a limit. On a large cluster the pending pods are tried only when nothing else is left.
        provisioned = state
        if not command or len(state.candidates.nodes) <= EXACT_UP_TO:
            provisioned = provision(state)
        if len(provisioned.pending) < len(state.pending):
            state = provisioned
            yield None, state
        elif not command:
            return
        memory.pods_left -= _PODS_AN_EVICTION * len(command.pods) if command else 0
        memory.spend(())


def _room_kept(state: ClusterState, node: StateNode, draining: Collection[str]) -> Iterator[Blocker]:
    """`draining` has the keys of the pods that hold nodes which are being deleted."""
    for pod in state.candidates.nodes[node.name].pods if draining and not node.is_marked_for_deletion else ():
        if pod.key in draining:
            yield Blocker("nominated", f"it is kept for the pod {pod.key}, whose eviction is refused", f"Pod/{pod.key}")


def _blockers(state: ClusterState, name: str) -> tuple[Blocker, ...]:
    """For a drifted node, what blocks its replacement comes before what blocks its consolidation."""
    candidates, found = state.candidates, []
    node, candidate = candidates.nodes[name], candidates.candidate(name)
    if node.claim and is_true(node.claim, DRIFTED):
        found += blockers(node, candidates.state, "Drifted")
        if name in candidates.blocked:
            found.append(candidates.blocked[name].blocker)
    found += blockers(node, candidates.state)
    if candidate and candidate.pods and candidate.pool.spec.replicas is None:
        with suppress(SearchLimitError):
            found += filter(None, [state.methods.explain(candidate, candidates)])
    return tuple(dict.fromkeys(found)) or (_NOT_EXAMINED,)
