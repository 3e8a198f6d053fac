"""Resolves a pod group's constraints against the NodePools and the domain counts of one attempt.

The result is a list of options, each of which fixes a NodePool and the pod's topology domains. They are computed once
for each relaxation step, so placing a pod only has to compare counts. Read `topology.py` and `inflight.py` next.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from nodeyard.apis.labels import HOSTNAME
from nodeyard.apis.requirements import Requirements
from nodeyard.apis.taints import Taint, first_untolerated
from nodeyard.scheduling.inputs.amounts import Requests, added
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.constraints import NodeFilter, Port, Subject, TopologyConstraint
from nodeyard.scheduling.inputs.nodes import hard_taints
from nodeyard.scheduling.inputs.pods import ANY_NODE, SchedulingPod
from nodeyard.scheduling.inputs.rows import best
from nodeyard.scheduling.placement.offerings import OfferingTable, Scope
from nodeyard.scheduling.placement.podgroups import PodGroup, RelaxationStep, required_terms
from nodeyard.scheduling.placement.topology import DomainCounts, HostnameConstraints, TopologyCheck

CounterKey = tuple[Subject, str, NodeFilter | None]


class Option(Struct, eq=False):
    """Describes one way to give a pod a new node, with a value for each non-hostname topology key."""

    table: OfferingTable
    scope: Scope
    domains: Mapping[str, str | None]
    # The pod is then counted in these counters.
    counters: tuple[DomainCounts, ...]
    # These are the scope's offerings, and those that it excludes only for being too small.
    reach: int = 0
    # This is the NodePool's place by weight, and whether no offering has a price. It outranks any spread.
    rank: tuple[int, bool] = (0, False)
    # Karpenter fixes no `domains`. These are the requirements on the topology keys that its NodeClaim then has.
    open_domains: Requirements = ANY_NODE


class SchedulingContext(NamedTuple):
    """Holds the inputs of an attempt."""

    tables: Sequence[OfferingTable]
    cluster: ClusterIndex
    # These are the rows of the nodes that are treated as removed.
    removed: int
    preferences: bool
    strict_min_values: bool
    # Our plans hold in whichever order the pods bind. Karpenter checks a spread only for the pod that it is placing.
    any_binding_order: bool = True


class TopologyCounts:
    """Holds an attempt's counters. `further` has domains that a spread must count though its pods cannot go there."""

    def __init__(
        self, context: SchedulingContext, pod_groups: Sequence[PodGroup], further: Mapping[CounterKey, set[str]]
    ) -> None:
        self._context = context
        self._further = further
        self._counters: dict[Hashable, DomainCounts] = {}
        self._of_subject: dict[Subject, list[DomainCounts]] = {}
        # For each non-hostname spread, this holds the domains that all of its pods took into account.
        self._considered: dict[CounterKey, frozenset[str]] = {}
        self._uncounted_domains: dict[tuple[OfferingTable, Requirements], list[tuple[CounterKey, str, int]]] = {}
        for pod_group in pod_groups:
            for constraint in pod_group.constraints:
                if (identity := self._identity(constraint)) not in self._counters:
                    self._add_counter(identity, constraint)

    def _add_counter(self, identity: Hashable, constraint: TopologyConstraint) -> None:
        cluster, removed = self._context.cluster, self._context.removed
        self._counters[identity] = DomainCounts(constraint.subject, constraint.key, constraint.nodes, cluster, removed)
        self._of_subject.setdefault(constraint.subject, []).append(self._counters[identity])

    def _identity(self, constraint: TopologyConstraint) -> Hashable:
        """Constraints with the same identity share a counter."""
        return constraint.subject, constraint.key, constraint.nodes

    def _counter(self, constraint: TopologyConstraint) -> DomainCounts:
        return self._counters[self._identity(constraint)]

    def counting(self, pod_group: PodGroup) -> tuple[DomainCounts, ...]:
        return tuple(counter for subject in pod_group.subjects for counter in self._of_subject.get(subject, ()))

    def check(self, pod_group: PodGroup, step: RelaxationStep, constraint: TopologyConstraint) -> TopologyCheck:
        key = constraint.subject, constraint.key, constraint.nodes
        own = int(constraint.subject in pod_group.subjects)
        if constraint.kind != "spread" or constraint.key == HOSTNAME:
            return TopologyCheck(constraint, self._counters[key], own)
        domains = frozenset(value for value in self._domains(pod_group, constraint) if value is not None)
        domains |= self._further.get(key, set())
        self._considered[key] = domains & self._considered.get(key, domains)
        return TopologyCheck(constraint, self._counters[key], own, domains)

    def uncounted_domains(self, table: OfferingTable, custom: Requirements) -> list[tuple[CounterKey, str, int]]:
        """Returns each domain that a spread did not count, and the offerings that would add it.

        The answer is cached, so it may be asked for only after the attempt is over.
        """
        if (table, custom) not in self._uncounted_domains:
            labels = table.settled(custom)
            self._uncounted_domains[table, custom] = [
                ((subject, key, nodes), domain, scope.offerings)
                for (subject, key, nodes), considered in self._considered.items()
                for domain, scope in table.split(Scope(table.passing(nodes, labels), labels), key)
                if domain is not None and domain not in considered
            ]
        return self._uncounted_domains[table, custom]

    def _domains(self, pod_group: PodGroup, constraint: TopologyConstraint) -> Iterator[str | None]:
        """Yields the domains of the nodes that the spread counts, and those where a NodePool could launch the pod."""
        cluster, pod_requirements = self._context.cluster, pod_group.pod_requirements
        counted = cluster.passing(constraint.nodes) & ~self._context.removed
        yield from (value for value, rows in cluster.labelled(constraint.key).items() if rows & counted)
        for table in self._context.tables:
            if first_untolerated(hard_taints(table.pool.node.taints), pod_requirements.tolerations) is None:
                fitting = table.usable & table.holding(pod_requirements.requests) & table.passing(constraint.nodes)
                for term in required_terms(pod_group):
                    yield from (value for value, _ in table.split(table.scope(term).among(fitting), constraint.key))


class ResolvedConstraints:
    """Holds one relaxation step of one pod group, resolved for an attempt."""

    def __init__(
        self, pod_group: PodGroup, relaxation: RelaxationStep, counts: TopologyCounts, context: SchedulingContext
    ) -> None:
        self.pod_group = pod_group
        self.relaxation = relaxation
        self.requests = pod_group.pod_requirements.requests
        self.context = context
        checks = [counts.check(pod_group, relaxation, constraint) for constraint in relaxation.constraints]
        self.counters = counts.counting(pod_group)
        on_host = [check for check in checks if check.constraint.key == HOSTNAME]
        self.non_hostname = [check for check in checks if check.constraint.key != HOSTNAME]
        caps = tuple(check for check in on_host if check.constraint.kind != "affinity")
        self.host = HostnameConstraints(
            tuple(counter for counter in self.counters if counter.key == HOSTNAME),
            caps,
            tuple(check for check in on_host if check.constraint.kind == "affinity"),
            tuple(check for check in caps if check.constraint.required and context.any_binding_order),
        )
        keys = (*(check.constraint.key for check in self.non_hostname), *(counter.key for counter in self.counters))
        self.topology_keys = [key for key in dict.fromkeys(keys) if key != HOSTNAME]

    @property
    def requests_with_followers(self) -> Requests:
        return tuple(added(self.requests, *(other.requests for other in self.relaxation.beside)).items())

    def untolerated(self, table: OfferingTable) -> Taint | None:
        taints = table.pool.node.taints
        held = self.pod_group.pod_requirements.tolerations
        return first_untolerated(hard_taints(taints) if self.relaxation.ignore_prefer_no_schedule else taints, held)

    def host_port_conflicts(self, table: OfferingTable) -> Iterator[tuple[TopologyConstraint, SchedulingPod, int]]:
        """Yields each host port of the pod, with each DaemonSet pod that uses it and the offerings on which it does.

        Karpenter counts a DaemonSet on all nodes of a NodePool that leaves open a label which the DaemonSet selects.
        """
        custom = table.scope(self.relaxation.requirements).custom if self.context.any_binding_order else ANY_NODE
        return (
            (constraint, daemon, offerings)
            for constraint in self.relaxation.constraints
            if isinstance(constraint.subject, Port)
            for daemon, offerings in table.daemonset_pods_with(constraint.subject, custom)
        )

    @cached_property
    def options(self) -> list[Option]:
        """Returns the ways to hold the pod on a node of its own, by NodePool and then cheapest first."""
        return [option for place, table in enumerate(self.context.tables) for option in self._options(place, table)]

    @cached_property
    def undivided(self) -> list[Option]:
        """Returns one option for each NodePool that can hold the pod, whatever its topology constraints say."""
        scopes = ((table, self._reach(table).among(table.holding(self.requests))) for table in self.context.tables)
        return [Option(table, scope, {}, self.counters) for table, scope in scopes if scope.offerings]

    def _reach(self, table: OfferingTable) -> Scope:
        """Returns the offerings that the pod could run on if they were large enough."""
        if self.untolerated(table):
            return Scope(0)
        scope = table.scope(self.relaxation.requirements)
        for other in self.relaxation.beside:
            is_tolerated = first_untolerated(hard_taints(table.pool.node.taints), other.tolerations) is None
            scope = scope.among(table.holding(self.requests_with_followers) if is_tolerated else 0)
        if scope.offerings:
            scope = scope.among(table.usable)
            for _, _, offerings in self.host_port_conflicts(table):
                scope = scope.among(~offerings)
        return scope

    def _options(self, place: int, table: OfferingTable) -> list[Option]:
        scope = self._reach(table)
        if not scope.offerings:
            return []
        holding = table.holding(self.requests)
        found = [
            Option(
                table,
                fitting,
                part.domains,
                part.counters,
                part.scope.offerings,
                (place, not fitting.offerings & table.priced),
            )
            for part in self.divided(table, scope)
            if (fitting := part.scope.among(holding)).offerings
        ]
        if self.context.strict_min_values:
            found = [option for option in found if table.meets_min_values(option.scope, table.min_values)]
        return sorted(found, key=lambda option: -best(option.scope.offerings))

    def divided(self, table: OfferingTable, scope: Scope) -> list[Option]:
        """Divides the scope so that within each part the pod is in the same domains and the same counters."""
        options = [Option(table, scope, {}, self.counters)] if scope.offerings else []
        for key in self.topology_keys:
            options = [
                Option(table, part, {**option.domains, key: value}, option.counters)
                for option in options
                for value, part in table.split(option.scope, key)
            ]
        for nodes in dict.fromkeys(counter.nodes for counter in self.counters if counter.nodes):
            options = [part for option in options for part in _either_side(option, nodes)]
        return options


def _either_side(option: Option, nodes: NodeFilter) -> Iterator[Option]:
    table, scopes = option.table, [option.scope]
    for key in dict.fromkeys(r.key for term in nodes.terms for r in term if r.key in table.open_keys):
        scopes = [part for scope in scopes for _, part in table.split(scope, key)]
    others = tuple(counter for counter in option.counters if counter.nodes != nodes)
    for scope in scopes:
        passing = table.passing(nodes, scope.custom)
        for offerings, counters in ((passing, option.counters), (~passing, others)):
            if scope.offerings & offerings:
                yield Option(table, scope.among(offerings), option.domains, counters)
