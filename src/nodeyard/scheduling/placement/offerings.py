"""Indexes all that one NodePool can launch as a table, with a row for each offering of each instance type.

A NodePool can have thousands of offerings, so a set of rows is an integer with one bit for each, and a test of a label
or a request is one AND. The cheapest offering has the highest bit. Read `inputs/rows.py` for the bit sets, and
`resolved.py` next.
"""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple, TypeAlias

import numpy as np

from nodeyard.apis.labels import CAPACITY_TYPES, HOSTNAME
from nodeyard.apis.requirements import Requirement, Requirements
from nodeyard.apis.taints import first_untolerated
from nodeyard.model.instancetypes import InstanceType, Offering
from nodeyard.model.plan import PoolPlan
from nodeyard.scheduling.inputs.amounts import UNLIMITED, amount_of, amounts_of
from nodeyard.scheduling.inputs.constraints import NodeFilter, Subject
from nodeyard.scheduling.inputs.nodes import hard_taints
from nodeyard.scheduling.inputs.pods import ANY_NODE, NODE_NAME, SchedulingPod
from nodeyard.scheduling.inputs.rows import Column, Table, best, by_value, flags_of, subset, union
from nodeyard.util.quantity import ZERO

Availability: TypeAlias = Callable[[str, Offering], bool]
MinValues: TypeAlias = tuple[tuple[str, int], ...]
# This is a placeholder for the name of a node that does not exist yet. No selector can match it.
_NEW_NAME = "(a new node)"


class OfferingRow(NamedTuple):
    type: InstanceType
    offering: Offering
    # This holds one value for each of the instance type's `choices`.
    chosen: Mapping[str, str]
    # This is the offering's rank, or the instance type's size if it has no price.
    cost: float


class Scope(NamedTuple):
    """Describes what a node may still become: these offerings, and these values of the NodePool's open labels."""

    offerings: int
    custom: Requirements = ANY_NODE

    def within(self, other: "Scope") -> "Scope":
        if other.custom is ANY_NODE or other.custom is self.custom:
            return Scope(self.offerings & other.offerings, self.custom)
        custom = other.custom if self.custom is ANY_NODE else self.custom & other.custom
        return Scope(0 if any(r.is_contradiction for r in custom) else self.offerings & other.offerings, custom)

    def among(self, offerings: int) -> "Scope":
        return Scope(self.offerings & offerings, self.custom)


def _offering_rows(types: Sequence[InstanceType]) -> list[OfferingRow]:
    ranked = []
    shared: dict[tuple[tuple[str, str], ...], Mapping[str, str]] = {}
    for instance_type in types:
        size = instance_type.size
        for number, values in enumerate(product(*instance_type.choices.values())):
            pairs = tuple(zip(instance_type.choices, values, strict=True))
            chosen = shared.setdefault(pairs, dict(pairs))
            for offering in instance_type.offerings:
                cost = size if offering.rank is None else offering.rank
                launch_order = CAPACITY_TYPES.index(offering.capacity_type)
                rank = (offering.rank is None, cost, launch_order, number, instance_type.name, offering.zone)
                ranked.append((rank, OfferingRow(instance_type, offering, chosen, cost)))
    return [row for _, row in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


class OfferingTable(Table):
    """A row's room is its allocatable resources less the requests of the DaemonSet pods that would run on it."""

    def __init__(
        self,
        plan: PoolPlan,
        well_known: Collection[str],
        daemonset_pods: Sequence[SchedulingPod],
        is_available: Availability | None,
    ) -> None:
        self.pool = plan.pool
        self.name = plan.name
        self.error = next((finding for finding in plan.findings if finding.severity == "error"), None)
        self.offerings = [] if self.error else _offering_rows(plan.instance_types)
        super().__init__(len(self.offerings))
        self.requirements = self.pool.requirements()
        custom = [r for r in self.requirements if r.key not in well_known]
        self.fixed_labels = self.pool.own_labels() | {r.key: r.only_value for r in custom if r.only_value is not None}
        self.open_keys = {r.key: r for r in custom if r.key not in self.fixed_labels}
        self.min_values: MinValues = tuple((r.key, r.min_values) for r in self.requirements if r.min_values)
        self.has_soft_taints = len(hard_taints(self.pool.node.taints)) < len(self.pool.node.taints)
        self.limits = amounts_of(self.pool.spec.limits)
        self.priced = subset([row.offering.rank is not None for row in self.offerings])
        by_reservation = by_value([row.offering.reservation for row in self.offerings])
        self.reservations = {name: rows for name, rows in by_reservation.items() if name is not None}
        self.reserved = union(self.reservations.values())
        self.available = self.everything
        if is_available is not None:
            self.available = subset([is_available(row.type.name, row.offering) for row in self.offerings])
        self._types = {instance_type.name: instance_type for instance_type in plan.instance_types}
        self._scopes: dict[Requirements, Scope] = {}
        self._capacity: dict[str, Column] = {}
        stated = {*self.fixed_labels, *self.open_keys}
        self.boot_labels = {key: value for key, value in plan.boot_labels.items() if key not in stated}
        self._all_daemonset_pods = daemonset_pods
        self.daemonset_pods = self._running_daemonsets(self.boot_labels)
        # This is the table whose room is what a node really has. It differs only in `as_karpenter_counts`.
        self.once_booted = self

    def _running_daemonsets(self, boot_labels: Mapping[str, str]) -> list[tuple[SchedulingPod, int]]:
        """Returns each DaemonSet pod that runs on any offering, with those offerings."""
        found = []
        for daemon in self._all_daemonset_pods:
            terms = daemon.requirements.terms
            if boot_labels:
                met = (term for term in terms if all(term.allows(*label) for label in boot_labels.items()))
                terms = tuple(Requirements(r for r in term if r.key not in boot_labels) for term in met)
            if rows := self.passing(NodeFilter(terms, daemon.requirements.tolerations)):
                found.append((daemon, rows))
        return found

    def as_karpenter_counts(self) -> "OfferingTable":
        """Returns the table with the room that Karpenter keeps for DaemonSets.

        It knows none of the labels that come at boot, and a DaemonSet that runs on any offering of an instance type
        takes room on all.
        """
        counted = self._running_daemonsets({}) if self.boot_labels else self.daemonset_pods
        by_type = [(d, union(own for own in self._rows_by_type if own & rows)) for d, rows in counted]
        if by_type == self.daemonset_pods:
            return self
        other = copy.copy(self)
        other.daemonset_pods, other._room = by_type, {}
        for cached in ("fitting_daemonsets", "usable"):
            vars(other).pop(cached, None)
        return other

    def with_surcharge(self, surcharge: float) -> "OfferingTable":
        """Returns the table in which each node costs this much more, so that fewer and larger ones are chosen."""
        other = copy.copy(self)
        other.offerings, other.once_booted = [row._replace(cost=row.cost + surcharge) for row in self.offerings], other
        return other

    def label(self, row: int, key: str) -> str | None:
        instance_type, offering, chosen, _ = self.offerings[row]
        for labels in (offering.labels, instance_type.labels, chosen, self.fixed_labels):
            if key in labels:
                return labels[key]
        return _NEW_NAME if key in (HOSTNAME, NODE_NAME) else None

    def _by_label_value(self, key: str) -> dict[str | None, int]:
        """Most labels depend on the instance type alone or the offering alone, so one row answers for thousands."""
        varies = key in self.keys_within_a_type
        if varies and any(key in instance_type.labels for instance_type in self._types.values()):
            return super()._by_label_value(key)
        found: dict[str | None, int] = {}
        for rows in self._rows_by_placement if varies else self._rows_by_type:
            value = self.label(best(rows), key)
            found[value] = found.get(value, 0) | rows
        return found

    @cached_property
    def _rows_by_type(self) -> list[int]:
        return list(by_value([row.type.name for row in self.offerings]).values())

    @cached_property
    def _rows_by_placement(self) -> list[int]:
        """Groups rows that differ only in instance type. Equal labels are shared, so identity tells them apart."""
        return list(by_value([(id(row.offering.labels), id(row.chosen)) for row in self.offerings]).values())

    def _room_by_row(self, resource: str) -> Sequence[int]:
        of_type = {name: amount_of(resource, t.allocatable.get(resource, ZERO)) for name, t in self._types.items()}
        room = np.array([of_type[row.type.name] for row in self.offerings], dtype=np.int64)
        for daemon, rows in self.daemonset_pods:
            room[flags_of(rows, self.size)] -= min(dict(daemon.requirements.requests).get(resource, 0), UNLIMITED)
        amounts: list[int] = room.tolist()
        return amounts

    def capacity(self, resource: str) -> Column:
        if resource not in self._capacity:
            of_type = {name: amount_of(resource, t.capacity.get(resource, ZERO)) for name, t in self._types.items()}
            self._capacity[resource] = Column([of_type[row.type.name] for row in self.offerings])
        return self._capacity[resource]

    @cached_property
    def fitting_daemonsets(self) -> int:
        return self.holding(
            {(name, 0) for daemon, _ in self.daemonset_pods for name, _ in daemon.requirements.requests}
        )

    @cached_property
    def usable(self) -> int:
        return self.available & self.fitting_daemonsets

    @cached_property
    def keys_within_a_type(self) -> list[str]:
        """Returns the label keys in which two instances of one instance type can differ."""
        samples = (self.offerings[best(rows)] for rows in self._rows_by_placement)
        return sorted({key for row in samples for key in (*row.offering.labels, *row.chosen)})

    def scope(self, wanted: Requirements) -> Scope:
        if wanted not in self._scopes:
            offerings = self.meeting(r for r in wanted if r.key not in self.open_keys)
            custom = Requirements(self.open_keys[r.key] & r for r in wanted if r.key in self.open_keys)
            self._scopes[wanted] = Scope(offerings).within(Scope(offerings, custom or ANY_NODE))
        return self._scopes[wanted]

    def open_values(self, key: str, custom: Requirements) -> Requirement:
        return custom.get(key) or self.open_keys[key]

    def settled(self, custom: Requirements) -> Requirements:
        """Returns each open label with the value that a node gets if nothing narrows it further."""
        values = ((key, self.open_values(key, custom).least_value()) for key in self.open_keys)
        return Requirements(_exactly(key, value) for key, value in values)

    def passing(self, nodes: NodeFilter | None, custom: Requirements = ANY_NODE) -> int:
        """Returns the offerings that may pass the filter, given these values of the open labels."""
        if nodes is None:
            return self.everything
        if nodes.tolerations is not None and first_untolerated(hard_taints(self.pool.node.taints), nodes.tolerations):
            return 0
        return union(self.scope(term).within(Scope(self.everything, custom)).offerings for term in nodes.terms)

    def split(self, scope: Scope, key: str) -> Iterator[tuple[str | None, Scope]]:
        """Divides the scope by the value of a label."""
        if key not in self.open_keys:
            yield from ((v, scope.among(rows)) for v, rows in self.labelled(key).items() if rows & scope.offerings)
        elif scope.offerings:
            allowed = self.open_values(key, scope.custom)
            for value in (
                sorted(allowed.values) if allowed.values and not allowed.complement else [allowed.least_value()]
            ):
                yield value, scope.within(Scope(scope.offerings, Requirements([_exactly(key, value)])))

    def daemonset_pods_with(self, mark: Subject, custom: Requirements) -> Iterator[tuple[SchedulingPod, int]]:
        """Yields each DaemonSet pod with this mark, such as a host port, and the offerings on which it may run.

        `custom` holds the values that the node's open labels may still take.
        """
        for daemon, rows in self.daemonset_pods:
            if mark in daemon.requirements.marks:
                is_possible = self.passing(NodeFilter(daemon.requirements.terms, None), custom)
                yield daemon, rows if is_possible else 0

    def count_values(self, scope: Scope, key: str, enough: int) -> int:
        """Counts the values of a label within the scope, and stops at `enough`."""
        if key in self.open_keys:
            allowed = self.open_values(key, scope.custom)
            return enough if allowed.complement else min(len(allowed.values), enough)
        return len(list(islice(self.firsts(scope.offerings, key), enough)))

    def firsts(self, offerings: int, key: str) -> Iterator[int]:
        """Yields the cheapest of the offerings with each value of a label, cheapest first."""
        values = self.labelled(key)
        offerings &= ~values.get(None, 0)
        while offerings:
            yield (row := best(offerings))
            offerings ^= offerings & values[self.label(row, key)]

    def meets_min_values(self, scope: Scope, min_values: MinValues) -> bool:
        return all(self.count_values(scope, key, least) == least for key, least in min_values)


def _exactly(key: str, value: str | None) -> Requirement:
    return Requirement.of(key, "DoesNotExist") if value is None else Requirement.of(key, "In", [value])
