"""Decides whether a disruption command saves enough, and narrows its replacements so that it still does once launched.

Evictions have a cost, so a command must save a minimum for each pod and a share of the price. The cloud may launch any
offering that a NodeClaim allows, so the offerings that would undo the saving are excluded. `disruption.proposals` calls
both.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from nodeyard.apis.labels import CAPACITY_TYPE, INSTANCE_TYPE, ZONE
from nodeyard.apis.requirements import Requirement, Requirements
from nodeyard.disruption.commands import Candidate
from nodeyard.model.instancetypes import InstanceType
from nodeyard.scheduling.newnodes import NewNode, rank_of

# A spot node that could be replaced by fewer cheaper types would slide towards the most often interrupted one.
SPOT_CHOICE = 15
# Under `Balanced`, this is the minimum share of a NodePool's price to save for each share of its pods evicted.
_BALANCE = 0.5
# Replacements run beside the nodes that they replace. That shows in the bill if they cost the first share of the
# cluster, and is avoided from the second.
_OVERLAP, _MOST_OVERLAP = 0.08, 0.1
# Several replacements that cost more than the first must save this many times the usual share, unless they only change
# the instance type of nodes that are alike.
_OVERLAP_FACTOR = 4
# Among this many nodes or fewer, two commands' pods would take each other's room, so one command runs at a time.
FEW_NODES = 200
# There a command must save, for each node that it removes or launches, these multiples of the usual share: of the
# cluster's price, or else of its mean node's. The last multiple of the cluster's price is always enough.
_NODE_OF_CLUSTER, _NODE_OF_MEAN, _ENOUGH = 0.2, 5, 0.6
# To rank commands, an eviction costs this share of the mean price of a pod, and a launch as much as so many evictions.
_EVICTION_SHARE, _EVICTIONS_A_LAUNCH = 0.07, 2
# Of what several nodes' replacements cost beyond `_OVERLAP`, this much counts too.
_OVERLAP_WEIGHT = 0.3


class Thresholds(Struct, frozen=True):
    # This is in US dollars an hour, for each ordinary pod that is evicted.
    per_pod: float = 0.0005
    # This is a share of the price of the nodes that are removed.
    share: float = 0.05


class Charges(Struct, frozen=True):
    """A command's worth is its saving less these amounts, which only rank commands."""

    eviction: float
    # This share is charged of what the replacements cost beyond `free_overlap`.
    overlap: float
    free_overlap: float
    # Replacements that cost more than this wait for a smaller command, if there is one.
    most_overlap: float

    def of(self, group: Sequence[Candidate], launches: int = 0, launch_price: float = 0) -> float:
        evictions = sum(each.eviction_cost for each in group) + _EVICTIONS_A_LAUNCH * launches
        overlap = max(launch_price - self.free_overlap, 0) if len(group) > 1 else 0
        return self.eviction * evictions + self.overlap * overlap


class MinimumSavings:
    def __init__(self, thresholds: Thresholds, everyone: Sequence[Candidate]) -> None:
        self._thresholds, self._everyone = thresholds, everyone

    @cached_property
    def _pool_totals(self) -> tuple[dict[str, float], dict[str, float]]:
        return _totals(self._everyone)

    @cached_property
    def cluster_totals(self) -> tuple[float, float]:
        """Returns the price of all nodes, and their eviction cost, in which each node counts as one pod."""
        price, cost = self._pool_totals
        return sum(price.values()), sum(cost.values())

    def charges(self, highest_price: float) -> Charges:
        """The overlap is measured from `highest_price`, the most that the cluster has cost of late."""
        price, pods = self.cluster_totals
        free, most = ((1 + share) * highest_price - price for share in (_OVERLAP, _MOST_OVERLAP))
        return Charges(_EVICTION_SHARE * price / (pods or 1), _OVERLAP_WEIGHT, free, most)

    def of_changing(self, nodes: int) -> float:
        """Where commands take turns, a saving that does not show in the bill is not worth a change of nodes."""
        if len(self._everyone) > FEW_NODES:
            return 0
        of_each = min(_NODE_OF_CLUSTER, _NODE_OF_MEAN / len(self._everyone))
        return self._thresholds.share * self.cluster_totals[0] * min(nodes * of_each, _ENOUGH)

    def of(self, group: Sequence[Candidate], replacements: Sequence[NewNode] = ()) -> float:
        """Returns what a command for these nodes must save in an hour."""
        price, cost = _totals(group)
        minimums = [
            self._thresholds.per_pod * sum(c.eviction_cost for c in group),
            self._thresholds.share * sum(price.values()),
        ]
        one_for_one = len(replacements) == len(group) and len({each.instance_type for each in group}) == 1
        if len(replacements) > 1 and not one_for_one and rank_of(replacements) > _OVERLAP * self.cluster_totals[0]:
            minimums.append(self._thresholds.share * min(_OVERLAP_FACTOR * sum(price.values()), self.cluster_totals[0]))
        for pool in {c.pool.name for c in group if c.pool.spec.disruption.consolidation_policy == "Balanced"}:
            # Each NodePool is credited with the saving in proportion to the price of its nodes in the group.
            if price[pool]:
                pool_price, pool_cost = self._pool_totals
                evicted_share = cost[pool] / pool_cost[pool]
                minimums.append(_BALANCE * pool_price[pool] * evicted_share * sum(price.values()) / price[pool])
        return max(minimums)


def _totals(candidates: Iterable[Candidate]) -> tuple[dict[str, float], dict[str, float]]:
    price: dict[str, float] = defaultdict(float)
    cost: dict[str, float] = defaultdict(float)
    for candidate in candidates:
        price[candidate.pool.name] += candidate.price or 0
        cost[candidate.pool.name] += 1 + candidate.eviction_cost
    return price, cost


def capped(node: NewNode, most: float, *, choice: int = 1, in_zone: bool = False) -> Requirements | None:
    """Returns the node's requirements, in its planned capacity type, with no offering more expensive than `most`.

    With `choice`, that many of the cheapest types, unless `minValues` needs more. None if too few are left. With
    `in_zone`, its other zones are allowed only if `minValues` needs them.
    """
    in_capacity_type = node.requirements & Requirements([Requirement.of(CAPACITY_TYPE, "In", [node.capacity_type])])
    in_own_zone = in_capacity_type & Requirements([Requirement.of(ZONE, "In", [node.zone])])
    for allowed in (in_own_zone, in_capacity_type) if in_zone else (in_capacity_type, in_own_zone):
        types = [instance_type for instance_type in node.instance_types if _is_within(instance_type, allowed, most)]
        if node.instance_type not in types:
            continue
        for number in range(choice, len(types) + 1) if choice > 1 else [len(types)]:
            if _is_varied(types[:number], allowed):
                return allowed & Requirements([Requirement.of(INSTANCE_TYPE, "In", (t.name for t in types[:number]))])
    return None


def _is_within(instance_type: InstanceType, allowed: Requirements, most: float) -> bool:
    open_to_it = (
        o for o in instance_type.offerings if all(allowed.allows(key, value) for key, value in o.labels.items())
    )
    prices = [offering.rank for offering in open_to_it] if allowed.allows(INSTANCE_TYPE, instance_type.name) else []
    return bool(prices) and all(price is not None and price <= most for price in prices)


def _is_varied(types: Sequence[InstanceType], allowed: Requirements) -> bool:
    for requirement in (each for each in allowed if each.min_values):
        values = {value for instance_type in types for value in instance_type.values_of(requirement.key)}
        # No type has a value for a key of the user's own, and the price does not narrow those.
        if values and sum(map(requirement.allows, values)) < (requirement.min_values or 0):
            return False
    return True
