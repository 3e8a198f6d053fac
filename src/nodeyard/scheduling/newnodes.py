"""Turns in-flight NodeClaims into planned nodes, each with all that is needed to create its NodeClaim."""

import copy
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count

from msgspec.structs import replace

from nodeyard.apis.labels import HOSTNAME
from nodeyard.apis.requirements import Requirements
from nodeyard.model.instancetypes import InstanceType
from nodeyard.scheduling.alternatives import Alternatives
from nodeyard.scheduling.inputs.amounts import added, amounts_of, quantity_of
from nodeyard.scheduling.inputs.nodes import ExistingNode
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.inputs.rows import has_row, only_row, rows_below, union
from nodeyard.scheduling.placement.inflight import InFlightNodeClaim
from nodeyard.scheduling.placement.limits import RemainingLimits
from nodeyard.scheduling.placement.offerings import Scope
from nodeyard.scheduling.placement.resolved import TopologyCounts
from nodeyard.util.quantity import Resources


class NewNode:
    """`instance_type`, `zone`, `capacity_type` and `price` are those of the cheapest offering that holds its pods."""

    def __init__(self, claim: InFlightNodeClaim, alternatives: Alternatives) -> None:
        self._table, self._planned, self._custom = claim.table, claim.planned, claim.scope.custom
        self._alternatives = alternatives
        row = claim.table.offerings[claim.planned]
        self.claim = claim
        self.pool: str = claim.table.name
        self.instance_type: InstanceType = row.type
        self.offering = row.offering
        self.zone: str = row.offering.zone
        self.capacity_type: str = row.offering.capacity_type
        self.reservation: str | None = row.offering.reservation
        self.price: float | None = row.offering.price
        self.pods: tuple[SchedulingPod, ...] = tuple(pod for batch in claim.batches for pod in batch.pods)
        self.min_values_relaxed: bool = not alternatives.keeps_min_values

    @cached_property
    def labels(self) -> dict[str, str]:
        """Returns the labels that the node has if it is launched as planned, except for its hostname."""
        instance_type, offering, chosen, _ = self._table.offerings[self._planned]
        custom = {r.key: r.only_value for r in self._table.settled(self._custom) if r.only_value is not None}
        return {**self._table.fixed_labels, **custom, **chosen, **instance_type.labels, **offering.labels}

    @property
    def labels_once_booted(self) -> dict[str, str]:
        return self._table.boot_labels | self.labels

    def without_room(self) -> tuple[SchedulingPod, ...]:
        """Returns the pods that no longer fit beside the DaemonSet pods that their scheduler did not expect."""
        table, taken, left_out = self._table.once_booted, dict[str, int](), []
        for pod in self.pods if self._table is not table and table.boot_labels else ():
            with_pod = added(taken.items(), pod.requirements.requests)
            if has_row(table.holding(with_pod.items()), self._planned):
                taken = with_pod
            else:
                left_out.append(pod)
        return tuple(left_out)

    @property
    def requests(self) -> Resources:
        """Returns the total requests of the node's pods and DaemonSet pods."""
        running = self._table.once_booted.daemonset_pods
        daemonset_pods = (daemon.requirements.requests for daemon, rows in running if has_row(rows, self._planned))
        total = added(*(pod.requirements.requests for pod in self.pods), *daemonset_pods)
        return {name: quantity_of(name, amount) for name, amount in sorted(total.items())}

    def holding(self, pods: tuple[SchedulingPod, ...]) -> "NewNode":
        """Returns the same node with other pods."""
        other = copy.copy(self)
        other.pods = pods
        return other

    def as_existing(self, name: str) -> ExistingNode:
        """Returns the node as a later pass sees it: launched, with its pods, and not yet initialized."""
        return ExistingNode(
            name=name,
            labels=self.labels_once_booted | {HOSTNAME: name},
            allocatable=amounts_of(self.instance_type.allocatable),
            capacity=amounts_of(self.instance_type.capacity),
            taints=tuple(self._table.pool.node.taints),
            pods=self.pods,
            initialized=False,
        )

    @property
    def instance_types(self) -> tuple[InstanceType, ...]:
        """Returns the instance types that the node may be launched as, cheapest first and at most 600."""
        return self._alternatives.instance_types

    @property
    def requirements(self) -> Requirements:
        """Returns the NodePool's requirements, narrowed so that any instance that meets them holds the pods."""
        return self._alternatives.requirements

    def __repr__(self) -> str:
        return f"NewNode({self.pool}, {self.instance_type.name}, {self.zone}, {len(self.pods)} pods)"


def rank_of(nodes: Iterable[NewNode]) -> float:
    return sum(node.offering.rank or 0 for node in nodes)


def joined(nodes: Sequence[NewNode], taken: Collection[str], last_number: int) -> list[ExistingNode]:
    """Returns the nodes once they are ready and before they have pods, under names that are not taken."""
    numbers, found = count(last_number + 1), []
    for node in nodes:
        names = (f"{node.pool}-new-{number}" for number in numbers)
        name = next(name for name in names if name not in taken)
        found.append(replace(node.as_existing(name), pods=(), initialized=True))
    return found


def finish(
    claims: Sequence[InFlightNodeClaim], remaining: RemainingLimits, counts: TopologyCounts
) -> Iterator[NewNode]:
    """Gives each node the other offerings that it can be launched as without upsetting the rest of the plan."""
    nodes_of = Counter(claim.table for claim in claims)
    shared: dict[Alternatives, Alternatives] = {}
    for claim in claims:
        table, planned = claim.table, claim.planned
        safe = claim.scope.offerings & ~union(
            offerings for _, _, offerings in counts.uncounted_domains(table, claim.scope.custom)
        )
        # Other reservations are meant for other nodes, and any offering cheaper than the planned one was rejected.
        within = safe & ~table.reserved & rows_below(planned) | only_row(planned)
        # Nodes share what remains of the NodePool's limits. Each keeps the larger instance types that fit its share.
        for resource, left in remaining.left[table.name].items():
            within &= remaining.up_to(
                table, resource, remaining.cost(table, planned, resource) + left // nodes_of[table]
            )
        varied = (o for o in (within, safe) if table.meets_min_values(Scope(o, claim.scope.custom), claim.min_values))
        own = Alternatives(table, planned, next(varied, claim.scope.offerings), claim.scope, claim.min_values)
        yield NewNode(claim, shared.setdefault(own, own))
