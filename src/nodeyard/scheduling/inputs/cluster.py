"""Indexes a cluster once and never changes it, so that any number of simulations can share it.

Consolidation asks about the same nodes thousands of times, each time without a few of them. Counts of pods by selector
and by domain are therefore cached for the whole cluster, and the nodes that leave are subtracted. `after` gives the
index of a slightly different cluster for a small part of the cost of a new one. Read `rows` next for how a set of nodes
is stored.
"""

import copy
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from nodeyard.apis.labels import NODEPOOL
from nodeyard.apis.taints import Toleration, first_untolerated
from nodeyard.scheduling.inputs.amounts import UNLIMITED, added
from nodeyard.scheduling.inputs.constraints import InverseAntiAffinity, Mark, NodeFilter, Subject, WeightedTerm
from nodeyard.scheduling.inputs.nodes import ExistingNode, hard_taints
from nodeyard.scheduling.inputs.pods import NODE_NAME, SchedulingPod
from nodeyard.scheduling.inputs.rows import Column, Table, by_value, each, has_row, only_row, subset, union
from nodeyard.scheduling.inputs.selectors import Labels, PodSelector, SelectorIndex
from nodeyard.scheduling.inputs.volumes import Storage, attachment

NODES = "nodes"
_GONE = ExistingNode(name="", labels={}, allocatable={}, takes_pods=False)
# Pods with the same namespace and labels share one mapping of labels, whose identity stands for it here.
_Alike: TypeAlias = tuple[str, int]


class NodeColumn(Column):
    """Nodes have far more distinct amounts than offerings do, and they change, so each is compared when asked for."""

    def __init__(self, amounts: Sequence[int], array: NDArray[np.int64] | None = None) -> None:
        self.amounts = amounts
        self.array = np.array(amounts, dtype=np.int64) if array is None else array
        self._at_least: dict[int, int] = {}

    def at_least(self, amount: int) -> int:
        if amount not in self._at_least:
            self._at_least[amount] = subset(self.array >= amount)
        return self._at_least[amount]

    def largest(self, rows: int) -> int:
        return max(self.amounts[row] for row in each(rows))

    def with_amounts(self, size: int, changed: Mapping[int, int]) -> "NodeColumn":
        added_rows = size - len(self.amounts)
        amounts = [*self.amounts, *[0] * added_rows]
        array = np.concatenate([self.array, np.zeros(added_rows, dtype=np.int64)])
        for row, amount in changed.items():
            amounts[row] = array[row] = amount
        return NodeColumn(amounts, array)


class ClusterIndex(Table):
    """The rows are the nodes. Initialized ones are the best, and then the first by name.

    In an index that `after` made, the row of a removed node stays unused, and the newest nodes are the best.
    """

    def __init__(
        self,
        nodes: Iterable[ExistingNode] = (),
        daemonset_pods: Sequence[SchedulingPod] = (),
        storage: Storage | None = None,
        namespaces: Mapping[str, Labels] | None = None,
    ) -> None:
        self.nodes = sorted(nodes, key=lambda node: (not node.initialized, node.name), reverse=True)
        super().__init__(len(self.nodes))
        self.daemonset_pods = daemonset_pods
        self.storage = storage or Storage()
        self.namespaces = namespaces or {}
        self.row_of = {node.name: row for row, node in enumerate(self.nodes)}
        self.taking_pods = subset([node.takes_pods for node in self.nodes])
        self._tainted = by_value([node.taints for node in self.nodes])
        self.has_soft_taints = any(len(hard_taints(taints)) < len(taints) for taints in self._tainted)
        self._tolerated: dict[tuple[tuple[Toleration, ...], bool], int] = {}
        self._census: dict[Subject, Counter[int]] = {}
        self._crowded: dict[tuple[Subject, int], int] = {}
        self._by_domain: dict[tuple[Subject, str, NodeFilter | None], Counter[str | None]] = {}
        self._free: dict[str, NodeColumn] = {}
        self._allocatable: dict[str, NodeColumn] = {}
        self._residents = [list(node.pods) for node in self.nodes]
        self._add_daemons_to_come(self.everything)
        self._used = [_requests_of(pods) for pods in self._residents]

    def taking_only(self, rows: int) -> Self:
        """Returns an index that shares this one's work, in which no other rows take pods."""
        other = self._sharing()
        other.taking_pods &= rows
        return other

    def taking_instead(self, rows: int) -> Self:
        """Returns an index in which just these rows take pods, even if their nodes otherwise take none."""
        other = self._sharing()
        other.taking_pods = rows
        return other

    def after(
        self,
        removed: Collection[str] = (),
        launched: Sequence[ExistingNode] = (),
        bound: Mapping[str, Sequence[SchedulingPod]] | None = None,
    ) -> Self:
        """Returns the index once some nodes have gone, some have come, and more pods are bound, by node name."""
        other = self._sharing()
        other._change_nodes(removed, launched)
        rows = [self.row_of[name] for name in removed]
        moves = [(pod, row, -1) for row in rows for pod in self._residents[row]]
        rows += range(self.size, other.size)
        moves += [(pod, row, 1) for row in range(self.size, other.size) for pod in other._residents[row]]
        for name, pods in (bound or {}).items():
            row = other.row_of[name]
            other.nodes[row] = replace(other.nodes[row], pods=(*other.nodes[row].pods, *pods))
            other._residents[row] = [*other._residents[row], *pods]
            other._used[row] = added(other._used[row].items(), _requests_of(pods).items())
            rows.append(row)
            moves += [(pod, row, 1) for pod in pods]
        other._count_moves(moves)
        other._free = {
            resource: column.with_amounts(other.size, {row: other._room_of(row, resource) for row in rows})
            for resource, column in self._free.items()
        }
        return other

    def _sharing(self) -> Self:
        """What is computed on first use is computed now, so that the copy does not compute it again."""
        _ = self.usage, self._by_label, self.inverse_anti_affinities, self.weighted_terms
        return copy.copy(self)

    def _change_nodes(self, removed: Collection[str], launched: Sequence[ExistingNode]) -> None:
        self.nodes, self.row_of = [*self.nodes, *launched], dict(self.row_of)
        if removed:
            # What is worked out from here on lacks those nodes, and must not reach the index that still has them.
            self._labelled, self._meeting = dict(self._labelled), dict(self._meeting)
            self._allocatable = dict(self._allocatable)
        self._residents = [*self._residents, *(list(node.pods) for node in launched)]
        self._used = list(self._used)
        usage = dict(self.usage)
        for name in removed:
            row = self.row_of.pop(name)
            for pool, freed in usage_of([self.nodes[row]]).items():
                usage[pool] = {resource: amount - freed.get(resource, 0) for resource, amount in usage[pool].items()}
            self.nodes[row], self._residents[row], self._used[row] = _GONE, [], {}
            self.everything &= ~only_row(row)
            self.taking_pods &= ~only_row(row)
        for pool, taken in usage_of(launched).items():
            usage[pool] = added(usage.get(pool, {}).items(), taken.items())
        self.usage = usage
        if launched:
            self._index_new_rows()

    def _index_new_rows(self) -> None:
        rows = range(self.size, len(self.nodes))
        self.size = len(self.nodes)
        self._tainted = dict(self._tainted)
        self._labelled = {key: dict(values) for key, values in self._labelled.items()}
        self._meeting, self._tolerated = {}, {}
        for row in rows:
            node, bit = self.nodes[row], only_row(row)
            self.row_of[node.name] = row
            self.everything |= bit
            self.taking_pods |= bit if node.takes_pods else 0
            self.has_soft_taints |= len(hard_taints(node.taints)) < len(node.taints)
            self._tainted[node.taints] = self._tainted.get(node.taints, 0) | bit
            for key, values in self._labelled.items():
                value = self.label(row, key)
                values[value] = values.get(value, 0) | bit
        self._add_daemons_to_come(union(map(only_row, rows)))
        self._used += [_requests_of(self._residents[row]) for row in rows]
        self._allocatable = {
            name: column.with_amounts(self.size, {row: self.nodes[row].allocatable.get(name, 0) for row in rows})
            for name, column in self._allocatable.items()
        }

    def _count_moves(self, moves: Sequence[tuple[SchedulingPod, int, int]]) -> None:
        """Each move is a pod, a row, and 1 if it came or -1 if it went. Counts are copied before they change."""
        self._census, self._crowded, self._by_domain = {}, {}, {}
        alike, marked = dict(self._alike), dict(self._marked)
        for pod, row, change in moves:
            key = pod.namespace, id(pod.labels)
            if not pod.terminating:
                if alike.get(key) is self._alike.get(key):
                    alike[key] = pod, dict(alike[key][1] if key in alike else {})
                _count(alike[key][1], row, change)
            for mark in pod.requirements.marks + pod.requirements.scored_marks:
                if marked.get(mark) is self._marked.get(mark):
                    marked[mark] = Counter(marked.get(mark))
                _count(marked[mark], row, change)
        if len(alike) > len(self._alike):
            del self._by_label
        if len(marked) > len(self._marked):
            del self.inverse_anti_affinities, self.weighted_terms
        self._alike, self._marked = alike, marked

    def label(self, row: int, key: str) -> str | None:
        return self.nodes[row].name if key == NODE_NAME else self.nodes[row].labels.get(key)

    def room(self, resource: str) -> NodeColumn:
        if resource not in self._free:
            self._free[resource] = NodeColumn(self._room_by_row(resource))
        return self._free[resource]

    def allocatable(self, resource: str) -> NodeColumn:
        if resource not in self._allocatable:
            self._allocatable[resource] = NodeColumn([node.allocatable.get(resource, 0) for node in self.nodes])
        return self._allocatable[resource]

    def _room_by_row(self, resource: str) -> Sequence[int]:
        return [self._room_of(row, resource) for row in range(self.size)]

    def _room_of(self, row: int, resource: str) -> int:
        if resource.startswith(attachment("")):
            return self._free_attachments(self.nodes[row], resource)
        return self.nodes[row].allocatable.get(resource, 0) - self._used[row].get(resource, 0)

    def _free_attachments(self, node: ExistingNode, resource: str) -> int:
        if resource not in node.volume_limits:
            return UNLIMITED
        uses = {(pod.namespace, use.claim): use for pod in node.pods for use in pod.volumes}
        attached = added(*(self.storage.claim_requirements(space, use).attachments for (space, _), use in uses.items()))
        return node.volume_limits[resource] - attached.get(resource, 0)

    def _add_daemons_to_come(self, rows: int) -> None:
        if not self.daemonset_pods:
            return
        present = {row: {(pod.namespace, pod.daemon_set) for pod in self.nodes[row].pods} for row in each(rows)}
        for daemon in self.daemonset_pods:
            runs_on = self.passing(NodeFilter(daemon.requirements.terms, daemon.requirements.tolerations))
            for row in each(rows & runs_on):
                if (daemon.namespace, daemon.daemon_set) not in present[row]:
                    self._residents[row].append(daemon)

    def tolerated(self, tolerations: tuple[Toleration, ...], ignore_prefer_no_schedule: bool) -> int:
        key = tolerations, ignore_prefer_no_schedule
        if key not in self._tolerated:
            self._tolerated[key] = union(
                rows
                for taints, rows in self._tainted.items()
                if first_untolerated(hard_taints(taints) if ignore_prefer_no_schedule else taints, tolerations) is None
            )
        return self._tolerated[key]

    def passing(self, nodes: NodeFilter | None) -> int:
        if nodes is None:
            return self.everything
        rows = union(self.meeting(term) for term in nodes.terms)
        return rows if nodes.tolerations is None else rows & self.tolerated(nodes.tolerations, True)

    @cached_property
    def usage(self) -> Mapping[str, Mapping[str, int]]:
        """Returns what the nodes of each NodePool count for against its limits."""
        return usage_of(self.nodes)

    @cached_property
    def _marked(self) -> dict[Mark, Counter[int]]:
        marked: dict[Mark, Counter[int]] = {}
        for row, pods in enumerate(self._residents):
            for pod in pods:
                for mark in pod.requirements.marks + pod.requirements.scored_marks:
                    marked.setdefault(mark, Counter())[row] += 1
        return marked

    @cached_property
    def inverse_anti_affinities(self) -> SelectorIndex[InverseAntiAffinity]:
        """Finds the anti-affinity of bound pods that a new pod would break."""
        index: SelectorIndex[InverseAntiAffinity] = SelectorIndex(self.namespaces)
        for mark in self._marked:
            if isinstance(mark, InverseAntiAffinity):
                index.add(mark, (mark.selector,))
        return index

    @cached_property
    def weighted_terms(self) -> SelectorIndex[WeightedTerm]:
        """Finds the terms of bound pods that attract or repel a new pod."""
        index: SelectorIndex[WeightedTerm] = SelectorIndex(self.namespaces)
        for mark in self._marked:
            if isinstance(mark, WeightedTerm):
                index.add(mark, (mark.selector,))
        return index

    @cached_property
    def _alike(self) -> dict[_Alike, tuple[SchedulingPod, dict[int, int]]]:
        """Groups pods with the same namespace and labels, each group with one of its pods and its count by row."""
        alike: dict[_Alike, tuple[SchedulingPod, dict[int, int]]] = {}
        for row, pods in enumerate(self._residents):
            for pod in pods:
                if not pod.terminating:
                    rows = alike.setdefault((pod.namespace, id(pod.labels)), (pod, {}))[1]
                    rows[row] = rows.get(row, 0) + 1
        return alike

    @cached_property
    def _by_label(self) -> dict[tuple[str, str] | None, list[_Alike]]:
        index: dict[tuple[str, str] | None, list[_Alike]] = {}
        for key, (pod, _) in self._alike.items():
            for anchor in (None, *pod.labels.items()):
                index.setdefault(anchor, []).append(key)
        return index

    def census(self, subject: Subject) -> Counter[int]:
        """Returns how many of the subject's pods each row has."""
        if subject not in self._census:
            found = self._selected(subject) if isinstance(subject, tuple) else self._marked.get(subject)
            self._census[subject] = found or Counter()
        return self._census[subject]

    def _selected(self, selectors: tuple[PodSelector, ...]) -> Counter[int]:
        found: Counter[int] = Counter()
        for anchor in selectors[0].anchors():
            for key in self._by_label.get(anchor, ()):
                pod, rows = self._alike[key]
                if self.selects(selectors, pod):
                    found.update(rows)
        return found

    def selects(self, subject: Subject, pod: SchedulingPod) -> bool:
        """Whether the subject is a set of selectors, all of which match the pod."""
        return isinstance(subject, tuple) and all(
            s.matches(pod.namespace, pod.labels, self.namespaces) for s in subject
        )

    def crowded(self, subject: Subject, most: int) -> int:
        """Returns the rows with more than `most` of the subject's pods."""
        if (subject, most) not in self._crowded:
            self._crowded[subject, most] = union(1 << row for row, pods in self.census(subject).items() if pods > most)
        return self._crowded[subject, most]

    def by_domain(
        self, subject: Subject, key: str | None, nodes: NodeFilter | None, removed: int
    ) -> Counter[str | None]:
        """Counts the subject's pods by their node's value of `key`, or all under None.

        The caller may change the result.
        """
        census, counted = self.census(subject), self.passing(nodes)

        def count(rows: Iterable[int]) -> Counter[str | None]:
            found: Counter[str | None] = Counter()
            for row in rows:
                if has_row(counted, row):
                    found[self.label(row, key) if key else None] += census[row]
            return found

        cached = subject, key or "", nodes
        if cached not in self._by_domain:
            self._by_domain[cached] = count(census)
        return self._by_domain[cached] - count(each(removed & self.crowded(subject, 0)))


def _requests_of(pods: Iterable[SchedulingPod]) -> dict[str, int]:
    return added(*(pod.requirements.requests for pod in pods))


def _count(by_row: dict[int, int], row: int, change: int) -> None:
    by_row[row] = by_row.get(row, 0) + change
    if not by_row[row]:
        del by_row[row]


def usage_of(nodes: Iterable[ExistingNode]) -> dict[str, dict[str, int]]:
    usage: dict[str, dict[str, int]] = {}
    for node in nodes:
        if pool := node.labels.get(NODEPOOL):
            usage[pool] = added(usage.get(pool, {}).items(), node.capacity.items(), [(NODES, 1)])
    return usage
