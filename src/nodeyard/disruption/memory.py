"""Remembers which simulations found no command, so that a search looks again only at what has changed.

A result holds until one of its nodes changes, another node gains room that one of its pods could use, the pods that
its topology constraints count move, or the NodePools' offerings or limits change. Only failures are remembered. A
result that is kept for too long can therefore delay a saving, but can never start a command. One new node can outdate
every result, so a search repeats only so many simulations, the oldest first, and leaves the rest to the next.

`disruption.consolidation` and `disruption.karpenter` both use it.
"""

from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta
from operator import attrgetter

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from nodeyard.apis.labels import HOSTNAME
from nodeyard.disruption.blockers import Blocker
from nodeyard.disruption.commands import Candidate
from nodeyard.scheduling.inputs.cluster import NODES, ClusterIndex
from nodeyard.scheduling.inputs.constraints import NodeFilter, Subject
from nodeyard.scheduling.inputs.nodes import ExistingNode
from nodeyard.scheduling.inputs.pods import PodRequirements
from nodeyard.scheduling.inputs.rows import flags_of, only_row, subset, union
from nodeyard.scheduling.placement.offerings import OfferingTable
from nodeyard.scheduling.scheduler import Scheduler
from nodeyard.state.pods import StatePod

# A search repeats the simulations of about this many pods at most.
_PODS_REPEATED = 600
# First fit depends on the order of the nodes too, which is not followed, so no result is kept for longer than this.
_LIFETIME = timedelta(hours=1)
# A limit that leaves room for this many of the largest instance type has no bearing on a replacement.
_AMPLE_NODES = 4
# Setting a simulation up costs as much as placing this many pods.
_PODS_A_SIMULATION = 5
# Packing by price costs as much as placing each pod this many times, and this many more pods.
_PACKING_FACTOR, _PODS_A_PACKING = 3, 2000
# Most nodes have the same pods in the same order as before, which this shows far sooner than a set does.
_identity = attrgetter("name", "namespace", "requirements", "labels", "terminating")


class SearchLimitError(Exception):
    """The searches have simulated as many pods as they may."""


class Failure(Struct, frozen=True):
    blocker: Blocker | None
    # This is the number of the observation at which it was found.
    observation: int
    found_at: datetime
    # These are its nodes, their prices and volumes, and the counts that their pods' topology constraints read.
    inputs: Hashable


class SearchMemory:
    def __init__(self) -> None:
        self.pods_left: float = float("inf")
        """A search raises `SearchLimitError` once it has simulated this many more pods."""
        self.pods_spent = 0
        self.is_behind = False
        """This says that the last search left outdated results for the next."""
        self.multi_node_failures = 0
        self.multi_node_pause = 0
        self._failures: dict[tuple[str, Hashable], Failure] = {}
        self._cluster = ClusterIndex()
        self._now: datetime | None = None
        self._last_thorough: datetime | None = None
        self._highest: tuple[float, datetime] | None = None
        self._observation = 0
        self._pools: object = None
        self._nodes: dict[str, tuple[ExistingNode, bool]] = {}
        # These are the observations at which the NodePools changed, each node changed, and each node gained room.
        self._pools_changed = 0
        self._changed: dict[str, int] = {}
        self._gained: dict[str, int] = {}
        self._gained_by_row: NDArray[np.int64] | None = None
        self._usable: dict[PodRequirements, int] = {}
        self._counts: dict[tuple[Subject, str, NodeFilter | None], int] = {}
        self._pod_counts: dict[tuple[PodRequirements, int, str], list[int]] = {}

    def spend(self, group: Sequence[Candidate], *, was_packed: bool = False) -> None:
        pods = sum(len(candidate.pods) for candidate in group)
        cost = _PODS_A_PACKING + _PACKING_FACTOR * pods if was_packed else _PODS_A_SIMULATION + pods
        self.pods_spent += cost
        self.pods_left -= cost
        if self.pods_left < 0:
            raise SearchLimitError

    def observe(self, scheduler: Scheduler, now: datetime) -> None:
        """Notes what differs from the cluster of the last search. The calls that follow are about this one."""
        cluster = scheduler.cluster
        if cluster.nodes is self._cluster.nodes and cluster.taking_pods == self._cluster.taking_pods:
            return
        self._observation += 1
        self._cluster, self._now = cluster, now
        self._gained_by_row, self._usable, self._counts, self._pod_counts = None, {}, {}, {}
        pools = _all_pool_inputs(scheduler)
        if pools != self._pools:
            self._pools, self._pools_changed = pools, self._observation
        for name in self._nodes.keys() - cluster.row_of.keys():
            self._forget(name)
        takes_pods = flags_of(cluster.taking_pods, cluster.size).tolist()
        for name, row in cluster.row_of.items():
            before = self._nodes.get(name)
            if before is None or before[0] is not cluster.nodes[row] or before[1] != takes_pods[row]:
                self._compare(cluster.nodes[row], takes_pods[row])

    def remember(self, kind: str, group: Sequence[Candidate], blocker: Blocker | None) -> None:
        """A failure that depends on launches under way, or on a whole NodePool's price, is not kept."""
        is_balanced = any(each.pool.spec.disruption.consolidation_policy == "Balanced" for each in group)
        reason = blocker.reason if blocker else None
        if self._now and reason != "launch-pending" and not (is_balanced and reason == "minimum-savings"):
            self._failures[_key(kind, group)] = Failure(blocker, self._observation, self._now, self._inputs(group))

    def recall(self, kind: str, group: Sequence[Candidate]) -> Failure | None:
        """Returns the failure of this kind of simulation for these nodes, if it still holds."""
        failure = self._failures.get(_key(kind, group))
        return failure if failure and self._holds(failure, group) else None

    def recall_all(self, kind: str, candidates: Sequence[Candidate]) -> list[Failure | None]:
        """Returns None for each node that is to be simulated now: the new ones, and the oldest outdated ones."""
        found = [self._failures.get((kind, candidate.name)) for candidate in candidates]
        by_age = sorted((failure.observation, position) for position, failure in enumerate(found) if failure)
        pods_left = _PODS_REPEATED
        for _, position in by_age:
            if self.recall(kind, [candidates[position]]):
                continue
            if pods_left <= 0:
                self.is_behind = True
                break
            pods_left -= len(candidates[position].pods)
            found[position] = None
        return found

    def due(self, kind: str, groups: Sequence[Sequence[Candidate]], most: int | None) -> list[Sequence[Candidate]]:
        """Returns the groups with no failure that still holds, or the `most` of them that were tried longest ago."""
        found = [group for group in groups if not self.recall(kind, group)]
        if most is None or len(found) <= most:
            return found
        self.is_behind = True
        return sorted(found, key=lambda group: self._tried_at(_key(kind, group)))[:most]

    def take_thorough_turn(self) -> bool:
        """Returns True for the first search, and then once an hour."""
        if self._last_thorough and self._now and self._now - self._last_thorough < _LIFETIME:
            return False
        self._last_thorough = self._now
        return True

    def highest_price(self, price: float, now: datetime) -> float:
        """Notes what the cluster costs, and returns the most that it has been seen to cost in about an hour."""
        if self._highest is None or price >= self._highest[0] or now - self._highest[1] > _LIFETIME:
            self._highest = price, now
        return self._highest[0]

    def oldest_first(self, kind: str, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Returns the candidates that were never simulated, in their order, and then the others."""
        return sorted(candidates, key=lambda candidate: self._tried_at((kind, candidate.name)))

    def _tried_at(self, key: tuple[str, Hashable]) -> int:
        failure = self._failures.get(key)
        return failure.observation if failure else 0

    def _forget(self, name: str) -> None:
        del self._nodes[name], self._changed[name], self._gained[name]
        for kind in ("first-fit", "by-price", "drift", "karpenter"):
            self._failures.pop((kind, name), None)

    def _compare(self, node: ExistingNode, takes_pods: bool) -> None:
        before, took_pods = self._nodes.get(node.name, (None, False))
        self._nodes[node.name] = node, takes_pods
        if before is None or _features(before) != _features(node):
            self._changed[node.name] = self._gained[node.name] = self._observation
            return
        if takes_pods and not took_pods:
            self._gained[node.name] = self._observation
        if list(map(_identity, before.pods)) == list(map(_identity, node.pods)):
            return
        old, new = _pods(before), _pods(node)
        if old != new:
            self._changed[node.name] = self._observation
        if not old <= new:
            self._gained[node.name] = self._observation

    def _holds(self, failure: Failure, group: Sequence[Candidate]) -> bool:
        since = failure.observation
        if since < self._pools_changed or (self._now and self._now - failure.found_at > _LIFETIME):
            return False
        if any(self._changed[candidate.name] > since for candidate in group):
            return False
        own = union(only_row(self._cluster.row_of[candidate.name]) for candidate in group)
        gained = self._gained_since(since) & ~own
        if gained and any(gained & self._usable_by(pod.requirements) for each in group for pod in each.pods):
            return False
        return failure.inputs == self._inputs(group)

    def _gained_since(self, observation: int) -> int:
        if self._gained_by_row is None:
            self._gained_by_row = np.array([self._gained.get(node.name, 0) for node in self._cluster.nodes])
        return subset(self._gained_by_row > observation) & self._cluster.taking_pods

    def _usable_by(self, pod: PodRequirements) -> int:
        if pod not in self._usable:
            suited = self._cluster.passing(NodeFilter(pod.terms, pod.tolerations))
            self._usable[pod] = suited & self._cluster.holding(pod.requests)
        return self._usable[pod]

    def _inputs(self, group: Sequence[Candidate]) -> Hashable:
        cluster = self._cluster
        pods = [pod for candidate in group for pod in candidate.pods]
        volumes = tuple(cluster.storage.requirements_of(pod.for_scheduler()) for pod in pods if pod.volumes)
        nodes = tuple((candidate.name, candidate.price) for candidate in group)
        return nodes, volumes, frozenset(count for pod in pods for count in self._counts_for(pod))

    def _counts_for(self, pod: StatePod) -> list[int]:
        """Constraints over hosts are left out, since a node that one has closed opens only by losing a pod."""
        key = pod.requirements, id(pod.labels), pod.namespace
        if key not in self._pod_counts:
            marks = self._cluster.inverse_anti_affinities.matching(pod.namespace, pod.labels)
            own = [each for each in pod.requirements.constraints if each.key != HOSTNAME or each.kind == "affinity"]
            self._pod_counts[key] = [
                *(self._count(each.subject, each.key, each.nodes) for each in own),
                *(self._count(mark, mark.key, None) for mark in marks if mark.key != HOSTNAME),
            ]
        return self._pod_counts[key]

    def _count(self, subject: Subject, key: str, nodes: NodeFilter | None) -> int:
        if (subject, key, nodes) not in self._counts:
            by_domain = self._cluster.by_domain(subject, key, nodes, 0)
            self._counts[subject, key, nodes] = hash((subject, key, frozenset(by_domain.items())))
        return self._counts[subject, key, nodes]


def _key(kind: str, group: Sequence[Candidate]) -> tuple[str, Hashable]:
    """A group of several nodes takes the place of the last one of its size, so that such results do not pile up."""
    return kind, group[0].name if len(group) == 1 else len(group)


def launch_inputs(scheduler: Scheduler) -> object:
    """New nodes that were planned with one scheduler may be launched with another for which this is equal."""
    limited = (table.name for table in scheduler.offering_tables if table.limits)
    return _all_pool_inputs(scheduler), [scheduler.cluster.usage.get(pool) for pool in limited]


def _all_pool_inputs(scheduler: Scheduler) -> object:
    cluster = scheduler.cluster
    daemons = [pod.requirements for pod in cluster.daemonset_pods]
    return [_pool_inputs(table, cluster) for table in scheduler.offering_tables], daemons, cluster.namespaces


def _pool_inputs(table: OfferingTable, cluster: ClusterIndex) -> object:
    used = cluster.usage.get(table.name, {})
    left = {}
    for resource, limit in table.limits.items() if table.size else ():
        largest = 1 if resource == NODES else table.capacity(resource).largest(table.everything)
        left[resource] = min(limit - used.get(resource, 0), _AMPLE_NODES * largest)
    return table.name, table.pool.spec, table.offerings, table.available, left


def _features(node: ExistingNode) -> object:
    return node.labels, node.taints, node.allocatable, node.volume_limits


def _pods(node: ExistingNode) -> set[Hashable]:
    return {(pod.namespace, pod.name, pod.requirements, id(pod.labels), pod.terminating) for pod in node.pods}
