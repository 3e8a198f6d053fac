"""Gives the state of a cluster once a disruption command has run to its end.

The replacements become ready, the nodes go, and their pods are bound where kube-scheduler would put them. That is often
not where the command's simulation put them, so some can be left pending, and the autoscaler then launches nodes for
those. The clock stands still throughout. No state is changed: a new one shares all that it can with the old, so a step
costs little even on thousands of nodes. Read `scheduling.binding` and then `disruption.settling` next.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.taints import Toleration
from nodeyard.disruption.blockers import DisruptionHistory
from nodeyard.disruption.candidates import DisruptionCandidates
from nodeyard.disruption.commands import Command
from nodeyard.disruption.methods import Methods
from nodeyard.scheduling.binding import bind, bind_successors
from nodeyard.scheduling.inputs.amounts import PODS
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.pods import ANY_NODE, PodRequirements, SchedulingPod
from nodeyard.scheduling.inputs.rows import only_row, union
from nodeyard.scheduling.newnodes import NewNode, joined
from nodeyard.scheduling.nominations import pods_to_nominate
from nodeyard.scheduling.scheduler import Scheduler
from nodeyard.state.plannedclaims import PlannedNodeClaim
from nodeyard.state.pods import StatePod
from nodeyard.state.simulated import bound_pod, launched_node, pending_pod
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.state.statenode import StateNode

# Binding and launching take turns at most this many times for one set of pods.
_MOST_ROUNDS = 50
# The nodes of one launch become ready at no more than this many different times.
_MOST_ARRIVALS = 12
_UNBOUND = "the autoscaler plans a node for it, but kube-scheduler would not bind it there"
_ANY_POD = SchedulingPod(
    "", "", {}, PodRequirements(((PODS, 1),), (ANY_NODE,), (), (Toleration("", "Exists", "", ""),), (), (), None)
)


class PendingPod(Struct, frozen=True):
    pod: StatePod
    reason: str


class ClusterState(Struct, frozen=True):
    candidates: DisruptionCandidates
    methods: Methods
    pending: tuple[PendingPod, ...] = ()
    # These are the nodes that the simulation has launched and that are still there, by name.
    launched: Mapping[str, NewNode] = {}
    # For each pod, by key, this counts the consolidations that evicted it and saved nothing.
    vain_evictions: Mapping[str, int] = {}

    def snapshot(self) -> ClusterSnapshot:
        nodes = self.candidates.nodes.values()
        return replace(
            self.candidates.snapshot,
            claims=[node.claim for node in nodes if node.claim],
            nodes=[node.node for node in nodes if node.node],
            pods=[*(pod for node in nodes for pod in node.pods), *(each.pod for each in self.pending)],
        )


def initial_state(snapshot: ClusterSnapshot, methods: Methods, wait: timedelta) -> ClusterState:
    """Returns the cluster as it is, with its pending pods set apart for `provision`."""
    pending = [pod for pod in snapshot.pods if pod.node is None and pod.is_movable and not pod.deletion]
    snapshot = replace(snapshot, pods=[pod for pod in snapshot.pods if pod.node is not None])
    candidates = DisruptionCandidates(snapshot, DisruptionHistory(wait=wait), release=methods.release)
    return ClusterState(candidates, methods, tuple(PendingPod(pod, "") for pod in pending))


def provision(state: ClusterState) -> ClusterState:
    """Returns the state once every pending pod that can have a node has one."""
    if not state.pending:
        return state
    step = _Step(state, ())
    return step.finish(step.place([each.pod for each in state.pending]), ())


def apply(state: ClusterState, command: Command) -> ClusterState:
    """Pods that were pending before the command stay so. `provision` tries them again."""
    step = _Step(state, [candidate.name for candidate in command.candidates])
    step.launch([node for planned in command.planned_claims for node in _nodes_of(planned, state)])
    pending = step.place(step.drain(command))
    return step.finish([*state.pending, *pending], () if command.reason == "Drifted" else command.pods)


def _nodes_of(planned: PlannedNodeClaim, state: ClusterState) -> Sequence[NewNode]:
    """A static NodePool's NodeClaim has no pods to plan for, so it is taken to become the cheapest that it allows."""
    if planned.node:
        return [planned.node]
    snapshot = state.candidates.snapshot
    growing = replace(planned.pool, spec=replace(planned.pool.spec, replicas=None, limits={}))
    plan = replace(snapshot.pools[planned.pool.name].plan, pool=growing)
    return Scheduler([plan], snapshot.well_known, None, snapshot.settings).karpenter([_ANY_POD]).nodes


def _replicas(pods: Mapping[SchedulingPod, StatePod]) -> set[SchedulingPod]:
    return {key for key, pod in pods.items() if pod.is_replica}


class _Step:
    """Collects the changes that lead from one state to the next."""

    def __init__(self, state: ClusterState, removed: Sequence[str]) -> None:
        self._state, self._removed = state, removed
        self._snapshot = state.candidates.snapshot
        self._cluster: ClusterIndex = state.candidates.provisioner.cluster
        self._chance = None if state.methods.seed is None else Random(state.methods.seed)
        self._launched: dict[str, NewNode] = {}
        self._bound: dict[str, list[StatePod]] = {}

    def launch(self, nodes: Sequence[NewNode]) -> None:
        if not nodes:
            return
        existing = joined(nodes, self._state.candidates.nodes, self._cluster.size)
        self._launched |= {each.name: node for each, node in zip(existing, nodes, strict=True)}
        self._cluster = self._cluster.after(launched=existing)

    def drain(self, command: Command) -> Sequence[StatePod]:
        """Removes the nodes, and returns their pods but for those that are bound while the steps are evicted."""
        waiting = {pending_pod(pod).for_scheduler(): pod for step in command.steps for pod in step}
        evicted = {key: pod.node or "" for key, pod in waiting.items()}
        bound = bind_successors(self._cluster, self._removed, evicted, _replicas(waiting))
        self._cluster = self._cluster.after(self._removed, bound=bound)
        self._note(bound, waiting)
        return list(waiting.values()) if command.steps else command.pods

    def place(self, pods: Sequence[StatePod]) -> list[PendingPod]:
        """Binds the pods, launches nodes for those that are left, and so on. Returns the pods that get no node."""
        if self._chance:
            pods = self._chance.sample(pods, len(pods))
        waiting = {pending_pod(pod).for_scheduler(): pod for pod in pods}
        reasons: dict[SchedulingPod, str] = {}
        self._bind(waiting)
        for _ in range(_MOST_ROUNDS):
            if not waiting:
                break
            scheduler = self._state.candidates.provisioner.among(self._cluster)
            launches = self._state.methods.provision(scheduler, list(waiting))
            reasons = {entry.pod: entry.reason for entry in launches.unschedulable}
            before = len(waiting)
            self._join(launches.nodes, waiting)
            if len(waiting) == before:
                break
        return [PendingPod(pending_pod(pod), reasons.get(key, _UNBOUND)) for key, pod in waiting.items()]

    def _join(self, nodes: Sequence[NewNode], waiting: dict[SchedulingPod, StatePod]) -> None:
        """All nodes register before the first is ready, so a spread counts their domains while they take no pods."""
        earlier = len(self._launched)
        self.launch(nodes)
        names = list(self._launched)[earlier:]
        if self._state.methods.nominates:
            nominated = {pod: name for name in names for pod in pods_to_nominate(self._launched[name].pods)}
            self._bind(waiting, nominated=nominated)
            return
        if self._chance:
            rows = [only_row(self._cluster.row_of[name]) for name in names]
            self._chance.shuffle(rows)
            step = len(rows) // _MOST_ARRIVALS + 1
            for ready in range(step, len(rows), step):
                self._bind(waiting, not_ready=union(rows[ready:]))
        self._bind(waiting)

    def _bind(
        self,
        waiting: dict[SchedulingPod, StatePod],
        not_ready: int = 0,
        nominated: Mapping[SchedulingPod, str] | None = None,
    ) -> None:
        cluster = self._cluster.taking_only(~not_ready) if not_ready else self._cluster
        if bound := bind(cluster, list(waiting), _replicas(waiting), nominated=nominated):
            self._cluster = self._cluster.after(bound=bound)
            self._note(bound, waiting)

    def _note(self, bound: Mapping[str, Sequence[SchedulingPod]], waiting: dict[SchedulingPod, StatePod]) -> None:
        for name, pods in bound.items():
            self._bound.setdefault(name, []).extend(bound_pod(waiting.pop(p), name, self._snapshot.now) for p in pods)

    def finish(self, pending: Sequence[PendingPod], consolidated: Sequence[StatePod]) -> ClusterState:
        """`consolidated` has the pods that were evicted for a saving."""
        state, before, snapshot = self._state, self._state.candidates, self._snapshot
        changed = {name: launched_node(name, new, snapshot.pools, snapshot.now) for name, new in self._launched.items()}
        for name, pods in self._bound.items():
            node = changed.get(name) or before.nodes[name]
            changed[name] = StateNode(node.claim, node.node, [*node.pods, *pods])
        added = sum(before.compared_price(changed[name]) or 0 for name in self._launched)
        freed = sum(before.compared_price(before.nodes[name]) or 0 for name in self._removed)
        vain = state.vain_evictions
        if consolidated and self._launched and added >= freed:
            vain = {**vain, **{pod.key: vain.get(pod.key, 0) + 1 for pod in consolidated}}
        history = self._history(changed, vain, consolidated)
        launched = {**state.launched, **self._launched}
        for name in self._removed:
            launched.pop(name, None)
        after = before.after(self._cluster, self._removed, list(changed.values()), history)
        return ClusterState(after, state.methods, tuple(pending), launched, vain)

    def _history(
        self, changed: Collection[str], vain: Mapping[str, int], consolidated: Sequence[StatePod]
    ) -> DisruptionHistory:
        history = self._state.candidates.state.history
        pod_events = {**history.pod_events, **dict.fromkeys(changed, self._snapshot.now)}
        churning = history.churning
        if any(vain.get(pod.key, 0) >= self._state.methods.most_vain_evictions for pod in consolidated):
            churning = {*churning, *self._launched}
        return replace(history, pod_events=pod_events, churning=churning)
