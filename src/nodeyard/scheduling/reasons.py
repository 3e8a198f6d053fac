"""Explains why a pod is unschedulable: for each NodePool, the constraint that stopped it and how near it came.

Placement tests all constraints at once and records no cause, which keeps it fast. For a pod that it could not place,
this module applies them again one at a time, until no offering remains. Read `placement/resolved.py` next.
"""

from collections.abc import Callable, Iterable, Sequence
from math import ceil, floor

from msgspec import Struct

from nodeyard.apis.labels import HOSTNAME
from nodeyard.apis.requirements import Requirement, Requirements
from nodeyard.scheduling.inputs.amounts import CPU, UNLIMITED, quantity_of
from nodeyard.scheduling.inputs.cluster import NODES
from nodeyard.scheduling.inputs.pods import NODE_NAME
from nodeyard.scheduling.inputs.rows import best, each, union
from nodeyard.scheduling.placement.limits import RemainingLimits
from nodeyard.scheduling.placement.offerings import OfferingTable, Scope
from nodeyard.scheduling.placement.resolved import ResolvedConstraints
from nodeyard.scheduling.placement.topology import TopologyCheck
from nodeyard.util.quantity import GI, MI
from nodeyard.util.wording import count, some


class SchedulingError(Struct, frozen=True):
    pool: str
    # This is pool, taint, requirement, resources, host-port, availability, topology, min-values or limit.
    constraint: str
    message: str


def scheduling_errors(
    resolved_steps: Sequence[ResolvedConstraints], remaining: RemainingLimits
) -> tuple[SchedulingError, ...]:
    """Returns one error for each NodePool, from the relaxation step that got furthest. The nearest comes first."""
    found = [
        max((_Diagnosis(resolved, table, remaining).run() for resolved in resolved_steps), key=lambda pair: pair[0])
        for table in resolved_steps[0].context.tables
    ]
    return tuple(error for _, error in sorted(found, key=lambda pair: -pair[0]))


def by_message(found: Sequence[SchedulingError]) -> dict[str, list[str]]:
    """Groups the names of the NodePools that fail with the same message."""
    pools: dict[str, list[str]] = {}
    for error in found:
        pools.setdefault(error.message, []).append(error.pool)
    return pools


def format_errors(found: Sequence[SchedulingError]) -> str:
    parts = []
    for message, pools in by_message(found).items():
        noun = "NodePools" if len(pools) > 1 else "NodePool"
        parts.append(f"{noun} {', '.join(pools)}: {message}")
    return " | ".join(parts) or "no existing node takes it, and there is no NodePool that adds nodes for pods"


def _format_amount(resource: str, amount: int, rounded: Callable[[float], int] = floor) -> str:
    """Formats an amount. Requests round up and capacity rounds down, so that a narrow shortfall stays visible."""
    quantity = quantity_of(resource, amount)
    if amount >= UNLIMITED:
        return "an impossible amount of"
    if not quantity.binary or amount <= MI or not amount % GI:
        return str(quantity)
    return f"{rounded(amount / MI)}Mi" if amount < 10 * GI else f"{rounded(amount * 10 / GI) / 10:.10g}Gi"


class _Diagnosis:
    """Applies the constraints to a NodePool's offerings one at a time, until no offering remains."""

    def __init__(self, resolved: ResolvedConstraints, table: OfferingTable, remaining: RemainingLimits) -> None:
        self._resolved, self._table, self._remaining = resolved, table, remaining
        self._scope = Scope(table.everything)

    def run(self) -> tuple[int, SchedulingError]:
        stages: list[tuple[str, Callable[[], str | None]]] = [
            ("pool", self._pool),
            ("taint", self._taints),
            ("requirement", self._requirements),
            ("resources", self._resources),
            ("host-port", self._ports),
            ("availability", self._availability),
            ("topology", self._non_hostname_constraints),
            ("min-values", self._min_values),
            ("limit", self._limits),
            ("topology", self._host_affinity),
        ]
        for number, (constraint, stage) in enumerate(stages):
            if message := stage():
                return number, SchedulingError(self._table.name, constraint, message)
        message = "no node that it can share or have to itself meets all of its constraints at once"
        if self._resolved.non_hostname and not self._resolved.context.any_binding_order:
            message = "Karpenter tries only the emptiest topology domains, and no node that holds it is offered there"
        return len(stages), SchedulingError(self._table.name, "topology", message)

    def _keeps(self, offerings: int) -> bool:
        """Narrows the scope to these offerings and returns True, unless that would leave none."""
        if self._scope.offerings & offerings:
            self._scope = self._scope.among(offerings)
        return bool(self._scope.offerings & offerings)

    def _pool(self) -> str | None:
        if self._table.error:
            return f"the NodePool launches nothing: {self._table.error.message}"
        return None if self._table.size else "the NodePool allows no instance type that has an offering"

    def _taints(self) -> str | None:
        taint = self._resolved.untolerated(self._table)
        return f"does not tolerate the taint {taint}" if taint else None

    def _requirements(self) -> str | None:
        scopes = [(r, self._table.scope(Requirements([r]))) for r in self._resolved.relaxation.requirements]
        # A requirement that fails by itself is a clearer cause than one that fails only beside another.
        for requirement, scope in sorted(scopes, key=lambda pair: bool(pair[1].offerings)):
            narrower = self._scope.within(scope)
            if not narrower.offerings:
                return self._unmet(requirement)
            self._scope = narrower
        return None

    def _unmet(self, wanted: Requirement) -> str:
        key, table = wanted.key, self._table
        by_volume = any(term.get(key) for term in self._resolved.pod_group.volumes.terms)
        if wanted.is_contradiction:
            return f"what it{' and its volumes ask' if by_volume else ' asks'} of {key} is contradictory"
        problem = f"{'with its volumes, ' if by_volume else ''}needs {wanted}"
        if key in (HOSTNAME, NODE_NAME):
            return f"{problem}, which only an existing node can meet"
        if key in table.open_keys:
            return f"{problem}; the NodePool allows {table.open_keys[key]}"
        values = sorted(value for value, _ in table.split(self._scope, key) if value is not None)
        which = (
            "the NodePool's nodes"
            if self._scope.offerings == table.everything
            else "the nodes that meet its other terms"
        )
        return f"{problem}; {which} have {some(values, 6) if values else 'no such label'}"

    def _resources(self) -> str | None:
        table, narrowed = self._table, False
        # A resource that is too much by itself is a clearer cause than one that is too much beside another.
        requests = sorted(self._resolved.requests, key=lambda pair: bool(self._scope.offerings & table.holding([pair])))
        for resource, amount in requests:
            column, before = table.room(resource), self._scope.offerings
            if not self._keeps(column.at_least(amount)):
                row = max(each(before), key=column.amounts.__getitem__)
                return self._too_small(resource, amount, row, narrowed)
            narrowed |= self._scope.offerings != before
        fits_daemons = self._keeps(table.fitting_daemonsets)
        return None if fits_daemons else "the DaemonSet pods alone need more than any instance type allowed here has"

    def _too_small(self, resource: str, amount: int, row: int, narrowed: bool) -> str:
        instance_type, room = self._table.offerings[row].type, self._table.room(resource).amounts[row]
        problem = f"needs {_format_amount(resource, amount, ceil)} {'CPU' if resource == CPU else resource}"
        which = "that holds its other requests" if narrowed else "allowed here"
        if not instance_type.allocatable.get(resource):
            return f"{problem}; no instance type {which} has any"
        daemonset_pods = (
            " after DaemonSet pods" if quantity_of(resource, room) < instance_type.allocatable[resource] else ""
        )
        allocatable = _format_amount(resource, max(room, 0))
        largest = f"the largest instance type {which}, {instance_type.name}"
        return f"{problem}; {largest}, has {allocatable} allocatable{daemonset_pods}"

    def _ports(self) -> str | None:
        for constraint, holder, offerings in self._resolved.host_port_conflicts(self._table):
            if not self._keeps(~offerings):
                selected = {requirement.key for term in holder.requirements.terms for requirement in term}
                if keys := sorted(selected & self._table.open_keys.keys()):
                    where = f"may have on any node, since the NodePool leaves {', '.join(keys)} open"
                    return f"needs {constraint}, which the DaemonSet {holder.key} {where}"
                return f"needs {constraint}, which the DaemonSet {holder.key} has on every node"
        return None

    def _availability(self) -> str | None:
        nearest = self._table.offerings[best(self._scope.offerings)]
        if self._keeps(self._table.available):
            return None
        example = f"{nearest.type.name} ({nearest.offering.capacity_type}, {nearest.offering.zone})"
        return f"every offering that fits is unavailable for now, such as {example}"

    def _non_hostname_constraints(self) -> str | None:
        options = self._resolved.divided(self._table, self._scope)
        for check in self._resolved.non_hostname:
            key, least = check.constraint.key, check.floor()
            allowed = [option for option in options if check.allows(option.domains[key], least)]
            if not allowed:
                return _broken(check, {option.domains[key] for option in options})
            options = allowed
        if self._resolved.context.strict_min_values:
            varied = [
                option for option in options if self._table.meets_min_values(option.scope, self._table.min_values)
            ]
            options = varied or options[:1]
        self._scope = Scope(union(option.scope.offerings for option in options), options[0].scope.custom)
        return None

    def _min_values(self) -> str | None:
        for key, least in self._table.min_values if self._resolved.context.strict_min_values else ():
            if (found := self._table.count_values(self._scope, key, least)) < least:
                asked = f"the NodePool's minValues asks for {least} values of {key}"
                return f"{asked}; the instance types that fit show {found}"
        return None

    def _limits(self) -> str | None:
        table, remaining = self._table, self._remaining
        for resource, left in remaining.left[table.name].items():
            if not self._keeps(remaining.up_to(table, resource, left)):
                if resource == NODES:
                    return f"the NodePool is at its limit of {count(table.limits[resource], 'node')}"
                least = min(remaining.cost(table, row, resource) for row in each(self._scope.offerings))
                limit, rest, smallest = (
                    _format_amount(resource, n) for n in (table.limits[resource], max(left, 0), least)
                )
                state = f"the NodePool's limit of {limit} {resource} has {rest} left{remaining.explanation}"
                return f"{state}; the smallest instance type that fits has {smallest}"
        if not self._keeps(remaining.affordable(table)):
            return "the capacity reservations that fit are used up"
        return "what is left of its limits is too little for minValues" if self._min_values() else None

    def _host_affinity(self) -> str | None:
        check = next((check for check in self._resolved.host.affinities if not check.may_start), None)
        if check is None:
            return None
        cause = "no such pod runs" if check.counter.is_empty else "no node with such a pod can take it"
        return f"needs {check.constraint}, and {cause}"


def _broken(check: TopologyCheck, reachable: Iterable[str | None]) -> str:
    constraint, counts = check.constraint, check.counter.by_domain
    domains = sorted(domain for domain in reachable if domain is not None)
    if not domains:
        return f"{constraint} needs a label that the NodePool's nodes do not have"
    if constraint.kind == "anti-affinity":
        return f"{constraint} rules out every domain that it can use here: {some(domains, 6)}"
    if constraint.kind == "affinity":
        held = sorted(domain for domain in counts if domain is not None)
        where = f"such pods are in {some(held)}, and it can use only {some(domains)} here"
        return f"needs {constraint}, and {where if held else 'no such pod runs'}"
    nearest = min(domains, key=counts.__getitem__)
    state = f"{constraint} is full: {nearest} has {count(counts[nearest], 'such pod')}"
    if len(check.domains) < constraint.min_domains:
        return f"{state}, and there are only {len(check.domains)} of its {constraint.min_domains} minDomains"
    emptiest = min(sorted(check.domains), key=counts.__getitem__)
    return f"{state}, and {emptiest}, where it gets no node from this NodePool, has {counts[emptiest]}"
