"""Predicts the nodes to which kube-scheduler's default profile binds pods.

An autoscaler plans to fill nodes, but it is kube-scheduler that binds the pods, and it prefers the emptiest node. What
consolidation can do next depends on where they really land. Pods are taken one at a time: the nodes that cannot run one
are filtered out, the rest are scored, and the best wins. Every node is a place in an array, so a pod costs a few array
operations however large the cluster is. The filters, scores and weights are those of `pkg/scheduler/framework/plugins`
and `pkg/scheduler/apis/config/v1/default_plugins.go` in Kubernetes 1.34.

kube-scheduler breaks ties at random, and above 100 nodes it scores only a sample. With a seed so do we. Without one we
take the first of the best, and the samples follow one another. Images that a node has already, pre-emption, and the
default spread of the pods of a Service are not modelled.
Read `inputs/cluster.py` next.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nodeyard.apis.labels import HOSTNAME, ZONE
from nodeyard.apis.requirements import Requirements
from nodeyard.scheduling.inputs.amounts import CPU, MEMORY, Requests
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.constraints import NodeFilter, NoRequest, Subject, TopologyConstraint, WeightedTerm
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.inputs.rows import flags_of, only_row, union
from nodeyard.scheduling.inputs.selectors import PodSelector, SelectorIndex, label_requirement
from nodeyard.scheduling.placement.podgroups import PodGroup, group_pods, required_terms

_Array: TypeAlias = NDArray[Any]
_Counted: TypeAlias = tuple[Subject, str, NodeFilter | None]

_BEST_SCORE = 100
_TAINTS_WEIGHT, _NODE_AFFINITY_WEIGHT, _SPREAD_WEIGHT, _POD_AFFINITY_WEIGHT = 3, 2, 2, 2
# A pod that requests none of these is scored as if it requested this much.
_LEAST_REQUESTS = {CPU: 100, MEMORY: 200 * 2**20}
# These are the keys and the maxSkew of the spreads that a pod with none of its own is scored by.
_DEFAULT_SPREADS = ((HOSTNAME, 3), (ZONE, 5))
# These labels tell the pods of one StatefulSet apart, so they are in no selector of its.
_PER_POD_LABELS = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-revision-hash")
# kube-scheduler stops looking once it has this many feasible nodes, or a share of the cluster if that is more.
_LEAST_SCORED = 100


def bind(
    cluster: ClusterIndex,
    pods: Sequence[SchedulingPod],
    replicas: Collection[SchedulingPod] = (),
    *,
    seed: int | None = None,
    nominated: Mapping[SchedulingPod, str] | None = None,
) -> dict[str, list[SchedulingPod]]:
    """Returns the pods that each node gets, by its name. The pods are tried in order, and those left are tried again.

    `replicas` has the pods of ReplicaSets and StatefulSets, which are spread by default. `seed` decides what
    kube-scheduler leaves to chance. A pod that is `nominated` tries that node first, and its room there is kept from
    the others until it has been tried.
    """
    if not (pods and cluster.taking_pods):
        return {}
    binder = _Binder(cluster, pods, replicas, seed)
    for pod, name in (nominated or {}).items():
        binder.nominate(pod, cluster.row_of[name])
    binder.bind_all(pods)
    return binder.bound


def bind_successors(
    cluster: ClusterIndex,
    draining: Collection[str],
    evicted: Mapping[SchedulingPod, str],
    replicas: Collection[SchedulingPod] = (),
    *,
    seed: int | None = None,
) -> dict[str, list[SchedulingPod]]:
    """Returns what `bind` does, for the successors of pods that are evicted in order, each from the node given.

    The cluster still has the draining nodes, whose domains count until they have gone, and whose pods count until they
    are evicted. Neighbours in the order that are alike are evicted together. With a seed, their successors may come
    before the last of them has been evicted.
    """
    rows = union(only_row(cluster.row_of[name]) for name in draining)
    if not (evicted and cluster.taking_pods & ~rows):
        return {}
    binder = _Binder(cluster.taking_only(~rows), list(evicted), replicas, seed)
    left = []
    for _, alike in groupby(evicted, key=lambda pod: (pod.requirements, id(pod.labels))):
        pods = list(alike)
        ahead, gone = binder.evictions_ahead(len(pods)), 0
        for position, pod in enumerate(pods):
            for each in pods[gone : position + ahead]:
                binder.count(each, cluster.row_of[evicted[each]], 0 if each.terminating else -1)
            gone = position + ahead
            if not binder.bind(pod):
                left.append(pod)
    binder.remove_nodes(rows)
    binder.bind_all(left)
    return binder.bound


class _Domains:
    """Numbers the values of one topology key. A node without the key is in the domain 0."""

    def __init__(self, cluster: ClusterIndex, key: str) -> None:
        if key == HOSTNAME:
            self.of_row = np.arange(1, cluster.size + 1)
        else:
            self.of_row = np.zeros(cluster.size, dtype=np.int64)
            labelled = (rows for value, rows in cluster.labelled(key).items() if value is not None)
            for number, rows in enumerate(labelled, start=1):
                self.of_row[flags_of(rows, cluster.size)] = number
        self.size = int(self.of_row.max()) + 1

    def among(self, rows: _Array) -> _Array:
        """Returns the domains that these rows are in."""
        present = np.zeros(self.size, dtype=bool)
        present[self.of_row[rows]] = True
        return np.flatnonzero(present[1:]) + 1


class _Counts:
    """Counts one subject's pods by domain, on the nodes that pass a filter."""

    def __init__(self, cluster: ClusterIndex, subject: Subject, domains: _Domains, counted: _Array) -> None:
        self.domains, self.counted = domains, counted
        self.by_domain = np.zeros(domains.size, dtype=np.int32)
        if census := cluster.census(subject):
            rows, pods = np.array(list(census)), np.array(list(census.values()))
            np.add.at(self.by_domain, domains.of_row[rows], pods * counted[rows])
            self.by_domain[0] = 0

    def add(self, row: int, pods: int) -> None:
        if self.counted[row] and self.domains.of_row[row]:
            self.by_domain[self.domains.of_row[row]] += pods

    def at(self, rows: _Array) -> _Array:
        """Returns the count in each row's domain."""
        found: _Array = self.by_domain[self.domains.of_row[rows]]
        return found


class _Binder:
    def __init__(
        self,
        cluster: ClusterIndex,
        pods: Sequence[SchedulingPod],
        replicas: Collection[SchedulingPod],
        seed: int | None,
    ) -> None:
        self.bound: dict[str, list[SchedulingPod]] = {}
        self._cluster, self._replicas = cluster, replicas
        self._chance = None if seed is None else np.random.default_rng(seed)
        pod_groups = group_pods(pods, cluster, frozenset(), preferences=True)
        self._group_of = {pod: pod_group for pod_group in pod_groups for pod in pod_group.pods}
        self._weighted_terms: SelectorIndex[WeightedTerm] = SelectorIndex(cluster.namespaces)
        for mark in dict.fromkeys(mark for group in pod_groups for mark in group.pod_requirements.scored_marks):
            if isinstance(mark, WeightedTerm):
                self._weighted_terms.add(mark, (mark.selector,))
        self._terms_for: dict[tuple[str, int], list[WeightedTerm]] = {}
        self._free: dict[str, _Array] = {}
        # These are the rows of the nominated pods that have not been tried, and the room that is kept for them.
        self._nominated: dict[SchedulingPod, int] = {}
        self._kept: dict[str, _Array] = defaultdict(lambda: np.zeros(cluster.size, dtype=np.int64))
        self._domains: dict[str, _Domains] = {}
        self._counts: dict[_Counted, _Counts] = {}
        self._of_subject: dict[Subject, list[_Counts]] = {}
        # For each subject, this has the rows that its pods have come to or left here, with 1 or -1.
        self._moves: dict[Subject, list[tuple[int, int]]] = {}
        self._suited: dict[int, int] = {}
        self._present = cluster.everything
        self._flags = lru_cache(256)(lambda rows: flags_of(rows, cluster.size))
        nodes = len(cluster.row_of)
        self._most_scored = max(_LEAST_SCORED, nodes * max(50 - nodes // 125, 5) // 100)
        # Each search starts where the last one stopped.
        self._looked_at = 0
        # These are the groups that found no node since a pod last came or went.
        self._rejected: set[int] = set()

    def nominate(self, pod: SchedulingPod, row: int) -> None:
        self._nominated[pod] = row
        self._keep_room(pod, row, 1)

    def _keep_room(self, pod: SchedulingPod, row: int, change: int) -> None:
        for resource, amount in _needs(self._group_of[pod]):
            self._kept[resource][row] += change * amount
        self._rejected.clear()

    def bind_all(self, waiting: Sequence[SchedulingPod]) -> None:
        while len(left := [pod for pod in waiting if not self.bind(pod)]) < len(waiting):
            waiting = left

    def bind(self, pod: SchedulingPod) -> bool:
        """Returns False if no node takes the pod."""
        group, nominated = self._group_of[pod], self._nominated.pop(pod, None)
        if nominated is not None:
            self._keep_room(pod, nominated, -1)
        if group.unschedulable_reason or id(group) in self._rejected:
            return False
        rows = self._feasible(group)
        if not rows.size:
            self._rejected.add(id(group))
            return False
        if nominated is not None and nominated in rows:
            row = nominated
        else:
            row = int(rows[0]) if rows.size == 1 else self._best(pod, group, rows)
        for resource, amount in _needs(group):
            self._free_of(resource)[row] -= amount
        self.count(pod, row, 1)
        self.bound.setdefault(self._cluster.nodes[row].name, []).append(pod)
        return True

    def count(self, pod: SchedulingPod, row: int, change: int) -> None:
        """Notes that a pod has come to the row, or with -1 that it has left."""
        group = self._group_of[pod]
        spreads = (spread.subject for spread in self._default_spreads(pod, group))
        for subject in (*{*group.subjects, *spreads}, *group.pod_requirements.scored_marks):
            self._moves.setdefault(subject, []).append((row, change))
            for counts in self._of_subject.get(subject, ()):
                counts.add(row, change)
        self._rejected.clear()

    def remove_nodes(self, rows: int) -> None:
        self._present &= ~rows
        self._rejected.clear()

    def evictions_ahead(self, pods: int) -> int:
        """Returns how many of the pods that are evicted together have gone when the first successor is scheduled."""
        return int(self._chance.integers(pods)) + 1 if self._chance else pods

    def _best(self, pod: SchedulingPod, group: PodGroup, rows: _Array) -> int:
        if self._chance:
            rows = self._chance.permutation(rows)[: self._most_scored]
        elif rows.size > self._most_scored:
            rows = rows.take(np.arange(self._looked_at, self._looked_at + self._most_scored), mode="wrap")
            self._looked_at += self._most_scored
        return int(rows[self._scores(pod, group, rows).argmax()])

    def _default_spreads(self, pod: SchedulingPod, group: PodGroup) -> tuple[TopologyConstraint, ...]:
        if pod not in self._replicas or any(constraint.kind == "spread" for constraint in group.constraints):
            return ()
        shared = tuple(pair for pair in pod.labels.items() if pair[0] not in _PER_POD_LABELS)
        return _spreads_of_replicas(pod.namespace, shared) if shared else ()

    def _free_of(self, resource: str) -> _Array:
        if resource not in self._free:
            self._free[resource] = self._cluster.room(resource).array.copy()
        return self._free[resource]

    def _counts_of(self, subject: Subject, key: str, nodes: NodeFilter | None = None) -> _Counts:
        counts = self._counts.get((subject, key, nodes))
        if counts is None:
            if key not in self._domains:
                self._domains[key] = _Domains(self._cluster, key)
            counts = _Counts(self._cluster, subject, self._domains[key], self._flags(self._cluster.passing(nodes)))
            for row, change in self._moves.get(subject, ()):
                counts.add(row, change)
            self._counts[subject, key, nodes] = counts
            self._of_subject.setdefault(subject, []).append(counts)
        return counts

    def _matching(self, group: PodGroup) -> int:
        return union(self._cluster.meeting(term) for term in required_terms(group))

    def _feasible(self, group: PodGroup) -> _Array:
        """Returns the rows that pass every filter, the best first."""
        cluster = self._cluster
        if id(group) not in self._suited:
            tolerated = cluster.tolerated(group.pod_requirements.tolerations, ignore_prefer_no_schedule=True)
            self._suited[id(group)] = cluster.taking_pods & tolerated & self._matching(group)
        passing = self._flags(self._suited[id(group)])
        for resource, amount in _needs(group):
            passing = passing & (self._free_of(resource) >= amount + (self._kept[resource] if self._nominated else 0))
        rows = np.flatnonzero(passing)[::-1]
        for constraint in group.constraints:
            if constraint.required and rows.size:
                rows = rows[self._allows(constraint, group, rows)]
        return rows

    def _allows(self, constraint: TopologyConstraint, group: PodGroup, rows: _Array) -> _Array:
        counts = self._counts_of(constraint.subject, constraint.key, constraint.nodes)
        own = constraint.subject in group.subjects
        present, has_key = counts.at(rows), counts.domains.of_row[rows] > 0
        allowed: _Array
        if constraint.kind == "anti-affinity":
            allowed = present == 0
        elif constraint.kind == "affinity":
            is_first = own and not counts.by_domain.any()
            allowed = has_key if is_first else present > 0
        else:
            eligible = self._matching(group) if constraint.key == HOSTNAME else self._cluster.passing(constraint.nodes)
            domains = counts.domains.among(self._flags(eligible & self._present))
            floor = counts.by_domain[domains].min() if domains.size >= constraint.min_domains else 0
            allowed = has_key & (present + own - floor <= constraint.max_skew)
        return allowed

    def _scores(self, pod: SchedulingPod, group: PodGroup, rows: _Array) -> _Array:
        cluster, requirements = self._cluster, group.pod_requirements
        scores = self._resource_scores(requirements.requests, rows)
        if cluster.has_soft_taints:
            tolerated = cluster.tolerated(requirements.tolerations, ignore_prefer_no_schedule=False)
            scores += _TAINTS_WEIGHT * _BEST_SCORE * self._flags(tolerated)[rows]
        if requirements.preferred_terms:
            weighted = zip(requirements.preferred_terms, requirements.preferred_weights, strict=True)
            met = np.sum([weight * self._flags(cluster.meeting(term))[rows] for term, weight in weighted], axis=0)
            scores += _NODE_AFFINITY_WEIGHT * (_BEST_SCORE * met // max(met.max(), 1))
        default_spreads = self._default_spreads(pod, group)
        if spreads := default_spreads or [c for c in group.constraints if c.kind == "spread" and not c.required]:
            scores += _SPREAD_WEIGHT * self._spread_scores(spreads, rows, needs_keys=not default_spreads)
        if attractions := self._attractions(pod, rows):
            attraction = np.sum(attractions, axis=0)
            least, most = attraction.min(), attraction.max()
            scores += _POD_AFFINITY_WEIGHT * (_BEST_SCORE * (attraction - least) // max(most - least, 1))
        return scores

    def _resource_scores(self, requests: Requests, rows: _Array) -> _Array:
        """Adds the score for the least allocated node to that for the most even use of CPU and memory."""
        wanted, free_shares, least_allocated = dict(requests), [], 0
        for resource, least in _LEAST_REQUESTS.items():
            allocatable = np.maximum(self._cluster.allocatable(resource).array[rows], 1)
            free = self._free_of(resource)[rows] - wanted.get(resource, 0)
            share = np.maximum(free, 0) / allocatable
            free_shares.append(share)
            mark = NoRequest(resource)
            if resource not in wanted or mark in self._moves or self._cluster.census(mark):
                without = self._counts_of(mark, HOSTNAME).at(rows) + (resource not in wanted)
                share = np.maximum(free - least * without.astype(np.int64), 0) / allocatable
            least_allocated += np.floor(_BEST_SCORE * share)
        scores: _Array = np.floor(least_allocated / 2)
        if wanted.keys() & _LEAST_REQUESTS:
            scores += np.floor(_BEST_SCORE * (1 - np.abs(free_shares[0] - free_shares[1]) / 2))
        return scores

    def _spread_scores(self, spreads: Sequence[TopologyConstraint], rows: _Array, needs_keys: bool) -> _Array:
        """A pod in a domain weighs more where there are many domains. A node without a needed key scores nothing."""
        crowding, scored = np.zeros(rows.size), np.ones(rows.size, dtype=bool)
        for spread in spreads:
            counts = self._counts_of(spread.subject, spread.key, spread.nodes)
            domain = counts.domains.of_row[rows]
            domains = rows.size if spread.key == HOSTNAME else np.count_nonzero(np.bincount(domain))
            crowding += (domain > 0) * (counts.by_domain[domain] * math.log(domains + 2) + spread.max_skew - 1)
            if needs_keys:
                scored &= domain > 0
        crowding = np.floor(crowding + 0.5)
        among_scored = crowding[scored]
        most = among_scored.max(initial=0)
        if not most:
            return _BEST_SCORE * scored
        scores: _Array = scored * np.floor(_BEST_SCORE * (most + among_scored.min() - crowding) / most)
        return scores

    def _attractions(self, pod: SchedulingPod, rows: _Array) -> list[_Array]:
        """Returns what each preferred term of the pod, and each term of other pods that selects it, adds to a row."""
        alike = pod.namespace, id(pod.labels)
        if alike not in self._terms_for:
            indexes = self._cluster.weighted_terms, self._weighted_terms
            selecting = (term for index in indexes for term in index.matching(pod.namespace, pod.labels))
            self._terms_for[alike] = list(dict.fromkeys(selecting))
        own = (
            mark for mark in pod.requirements.scored_marks if isinstance(mark, WeightedTerm) and not mark.is_required
        )
        return [
            *(term.weight * self._counts_of((term.selector,), term.key).at(rows) for term in own),
            *(term.weight * self._counts_of(term, term.key).at(rows) for term in self._terms_for[alike]),
        ]


def _needs(group: PodGroup) -> Requests:
    return (*group.pod_requirements.requests, *group.volumes.attachments)


@lru_cache(2**14)
def _spreads_of_replicas(namespace: str, labels: tuple[tuple[str, str], ...]) -> tuple[TopologyConstraint, ...]:
    """The labels that replicas share stand for their owner's selector."""
    selector = PodSelector(Requirements(label_requirement(k, "In", [v]) for k, v in labels), frozenset([namespace]))
    return tuple(TopologyConstraint("spread", (selector,), key, False, skew) for key, skew in _DEFAULT_SPREADS)
