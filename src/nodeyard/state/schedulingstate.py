"""Puts a snapshot in the scheduler's terms: which nodes have or will have room, and which pods still need a node.

A node that is launching counts as room until its initialization timeout, so that one pod does not cause several
launches. The pods of a node that is marked for deletion count as pending. Read `state.provisioning` and
`disruption.candidates` next, which make their decisions from it.
"""

import copy
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Self

from msgspec.structs import replace

from nodeyard.apis.conditions import INITIALIZED, LAUNCHED, is_true, true_since
from nodeyard.apis.core import InvalidObject
from nodeyard.apis.labels import CAPACITY_TYPE, INSTANCE_TYPE, ON_DEMAND, SPOT, ZONE
from nodeyard.apis.unstructured import Json
from nodeyard.model.instancetypes import Offering
from nodeyard.model.plan import PoolPlan
from nodeyard.rules.manifests import OBJECT_UNUSABLE
from nodeyard.scheduling.inputs import pods as scheduled
from nodeyard.scheduling.inputs.amounts import added
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.nodes import ExistingNode
from nodeyard.scheduling.inputs.volumes import Storage
from nodeyard.scheduling.newnodes import NewNode
from nodeyard.scheduling.scheduler import Scheduler
from nodeyard.state.discoveredcapacity import with_discovered_capacity
from nodeyard.state.eviction import EvictionBlockers
from nodeyard.state.launchbackoff import is_overdue
from nodeyard.state.nodepools import NodePoolState
from nodeyard.state.plannedclaims import PlannedNodeClaim, within_launch_backoff
from nodeyard.state.pods import StatePod
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.state.statenode import StateNode, build_state_nodes
from nodeyard.state.unlaunched import UnlaunchedNodeClaims

log = logging.getLogger(__name__)

# kube-scheduler has tried a pending pod on a new node well within this time.
_BINDING_TIME = timedelta(seconds=30)
# The managed services mark their spot nodes with these labels, and not with Karpenter's.
_SPOT_IN_MANAGED_POOLS = {("eks.amazonaws.com/capacityType", "SPOT"), ("kubernetes.azure.com/scalesetpriority", "spot")}


class SchedulingState:
    """Pods stay with the NodeClaim that was made for them while they fit it.

    Planned afresh onto nodes on their way, one by one, they would pack less tightly and ask for more nodes.
    """

    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self.snapshot = snapshot
        self.state_nodes = list(build_state_nodes(snapshot.claims, snapshot.nodes, snapshot.pods))
        self.eviction_blockers = EvictionBlockers(snapshot.pdbs, snapshot.now)
        self.plans = {name: self._plan(state) for name, state in snapshot.pools.items()}
        self._types = {name: {t.name: t for t in plan.instance_types} for name, plan in self.plans.items()}
        self._csi_nodes = {each["metadata"]["name"]: each for each in snapshot.csi_nodes}
        self._unlaunched = UnlaunchedNodeClaims(snapshot, self.plans)
        # Each node has its own pods, less those that are leaving it, and also the pods that are nominated to it.
        self.nodes = {state_node.name: self._existing(state_node) for state_node in self.state_nodes}
        self.nominated: set[str] = set()
        """These are the names of the nodes that pods are nominated to."""
        self.waiting = list(self._apply_nominations(self._pods_needing_a_node()))
        """These pods are unbound or on a node that is marked for deletion, and have no nomination."""

    def after(self, state_nodes: Iterable[StateNode], nodes: Mapping[str, ExistingNode]) -> Self:
        """Returns the state with other nodes. Its snapshot still has the nodes and pods that it started with."""
        other = copy.copy(self)
        other.state_nodes, other.nodes = list(state_nodes), dict(nodes)
        return other

    def offering_of(self, node: StateNode) -> Offering | None:
        """Returns what the node was launched as, even if its NodePool no longer allows that or it has no NodePool."""
        name, zone, capacity_type = (node.labels.get(key, "") for key in (INSTANCE_TYPE, ZONE, CAPACITY_TYPE))
        instance_type = self._types.get(node.pool, {}).get(name)
        for offering in instance_type.offerings if instance_type else ():
            if (offering.zone, offering.capacity_type) == (zone, capacity_type):
                return offering
        plan = self.plans.get(node.pool) or next(iter(self.plans.values()), None)
        is_spot = not _SPOT_IN_MANAGED_POOLS.isdisjoint(node.labels.items())
        capacity_type = capacity_type or (SPOT if is_spot else ON_DEMAND)
        return plan.quote(name, zone, capacity_type) if name and plan and plan.quote else None

    def cluster(self, nodes: Iterable[ExistingNode]) -> ClusterIndex:
        return ClusterIndex(nodes, self._daemons, self._storage, self.snapshot.namespaces)

    def scheduler(self, cluster: ClusterIndex) -> Scheduler:
        snapshot = self.snapshot
        return Scheduler(self.plans.values(), snapshot.well_known, cluster, snapshot.settings, snapshot.is_available)

    def planned_claims(
        self, new: Iterable[NewNode], pods: Mapping[str, StatePod], without: Collection[str]
    ) -> tuple[PlannedNodeClaim, ...]:
        """Returns those of a schedule's new nodes that may be created now. `pods` has their pods, by key."""
        staying = (node for name, node in self.nodes.items() if name not in without)
        planned_claims = (
            PlannedNodeClaim.of(node, self.snapshot.pools, pods)
            for node in self._unlaunched.within_limits(new, staying)
        )
        return tuple(within_launch_backoff(planned_claims, self.snapshot.pools))

    def _plan(self, state: NodePoolState) -> PoolPlan:
        plan = with_discovered_capacity(state.plan, self.snapshot.memory)
        if not state.rejection:
            return plan
        return replace(plan, findings=(state.pool.source.finding(OBJECT_UNUSABLE, (), state.rejection),))

    def _pods_needing_a_node(self) -> Iterator[StatePod]:
        yield from (pod for pod in self.snapshot.pods if pod.node is None and pod.is_movable and not pod.deletion)
        for state_node in self.state_nodes:
            if state_node.is_marked_for_deletion:
                has_deadline = state_node.claim is not None and state_node.claim.spec.termination_grace_period
                for pod in state_node.movable:
                    if has_deadline or not self.eviction_blockers.blocks_indefinitely(pod):
                        yield pod

    def _apply_nominations(self, pods: Iterable[StatePod]) -> Iterator[StatePod]:
        by_claim = {state_node.claim.name: state_node for state_node in self.state_nodes if state_node.claim}
        used: dict[str, dict[str, int]] = {}
        for pod in pods:
            state_node = by_claim.get(self.snapshot.nominations.get(pod.uid, ""))
            if state_node and self.nodes[state_node.name].takes_pods and (pod.node or not self._was_tried(state_node)):
                node = self.nodes[state_node.name]
                before = used.get(node.name) or added(*(each.requirements.requests for each in node.pods))
                after = added(before.items(), pod.requirements.requests)
                if all(after[name] <= node.allocatable.get(name, 0) for name, _ in pod.requirements.requests):
                    used[node.name] = after
                    self.nodes[node.name] = replace(node, pods=[*node.pods, pod.for_scheduler()])
                    self.nominated.add(node.name)
                    continue
            yield pod

    def _was_tried(self, state_node: StateNode) -> bool:
        since = true_since(state_node.claim, INITIALIZED) if state_node.claim else None
        return since is not None and self.snapshot.now - since > _BINDING_TIME

    def _existing(self, state_node: StateNode) -> ExistingNode:
        claim, snapshot = state_node.claim, self.snapshot
        try:
            found = state_node.for_scheduler(self._csi_nodes.get(state_node.name))
        except InvalidObject as error:
            log.warning("counting on no room on %s: %s: %s", state_node.name, error.field, error)
            found = ExistingNode(name=state_node.name, labels=state_node.labels, allocatable={})
        if claim and not is_true(claim, LAUNCHED):
            found = self._unlaunched.expected(found, claim)
        overdue = claim is not None and is_overdue(claim, snapshot.now, snapshot.initialization_timeout)
        launching = not (state_node.is_initialized or overdue)
        leaving = state_node.is_marked_for_deletion
        pods = [pod.for_scheduler() for pod in state_node.pods if not (leaving and pod.is_movable)]
        return replace(found, pods=pods, takes_pods=(launching or state_node.is_ready) and not leaving)

    @cached_property
    def _daemons(self) -> Sequence[scheduled.SchedulingPod]:
        if self.snapshot.daemonset_pods is not None:
            return self.snapshot.daemonset_pods
        running = sorted(
            (pod for pod in self.snapshot.pods if pod.is_daemon), key=lambda pod: pod.created or self.snapshot.now
        )
        newest = {(pod.namespace, pod.daemon_set): pod for pod in running}
        found = []
        for each in self.snapshot.daemon_sets:
            live = newest.get((each["metadata"]["namespace"], each["metadata"]["name"]))
            try:
                found.append(scheduled.read_daemon(each, live.for_scheduler() if live else None))
            except InvalidObject as error:
                _skip(each, error)
        return found

    @cached_property
    def _storage(self) -> Storage:
        storage = Storage()
        for each in self.snapshot.storage:
            try:
                storage.add(each)
            except InvalidObject as error:
                _skip(each, error)
        return storage


def _skip(obj: Json, error: InvalidObject) -> None:
    log.warning("skipping %s %s: %s: %s", obj["kind"], obj["metadata"]["name"], error.field, error)
