"""Choose the offerings that one CreateFleet request asks for.

A fleet has one capacity type and a limited size. So reservations come first; metal and accelerated instance types are
used only if nothing else fits; spot offerings that cost more than on-demand are dropped; and the cheapest instance
types are kept. The caller says what is available, so the choice is pure. Karpenter decides this in
`pkg/providers/instance/filter/filter.go` and `pkg/providers/instance/instance.go` of aws/karpenter-provider-aws. Read
`fleet` next.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import compress, islice
from operator import attrgetter

from msgspec import Struct

from nodeyard.apis import labels
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.aws import labels as aws_labels
from nodeyard.cloudprovider.instances import InsufficientCapacityError
from nodeyard.model.instancetypes import InstanceType, Offering
from nodeyard.model.plan import Launch, PoolPlan
from nodeyard.util.quantity import Resources, fits
from nodeyard.util.recent import RecentResults

MAX_INSTANCE_TYPES = 60
MAX_LAUNCH_TEMPLATES = 50
_REMEMBERED = 4
ORDINARY, BLOCK, INTERRUPTIBLE = _RESERVATION_KINDS = ("ordinary", "block", "interruptible")


class Option(Struct, frozen=True, gc=False):
    """One way to launch a NodeClaim, which may have thousands."""

    instance_type: InstanceType
    offering: Offering
    launch: Launch
    # This is the offering's rank, or infinity if it has none.
    rank: float

    @property
    def reservation_kind(self) -> str | None:
        if self.offering.reservation is None:
            return None
        if self.offering.labels.get(aws_labels.RESERVATION_TYPE) == "capacity-block":
            return BLOCK
        return INTERRUPTIBLE if self.offering.labels.get(aws_labels.RESERVATION_INTERRUPTIBLE) == "true" else ORDINARY


class Options(list[Option]):
    """A list that is never changed, with what each launch would otherwise go through it for."""

    @cached_property
    def zones(self) -> set[str]:
        return {option.offering.zone for option in self}

    @cached_property
    def capacity_types(self) -> set[str]:
        return {option.offering.capacity_type for option in self}

    @cached_property
    def reserved(self) -> list[Option]:
        return [option for option in self if option.offering.reservation is not None]


class Chooser:
    """A NodeClaim has thousands of options, so the equal NodeClaims of a burst share the work of going through them."""

    def __init__(self) -> None:
        self._options: RecentResults[Options] = RecentResults(_REMEMBERED)
        self._choices: RecentResults[list[Option]] = RecentResults(_REMEMBERED)

    def options_of(self, plan: PoolPlan, claim: NodeClaim) -> Options:
        requests = claim.spec.resources.requests
        return self._options.get((plan.launches, plan.instance_types, requests), partial(_options_of, plan, requests))

    def choose(self, available: Options, claim: NodeClaim, room: Callable[[Offering], int]) -> list[Option]:
        floors = {r.key: r.min_values for r in claim.requirements() if r.min_values}
        candidates = _one_kind_of_reservation(available.reserved, room) or available
        return self._choices.get((candidates, floors), partial(_choose, candidates, floors))


def _options_of(plan: PoolPlan, requests: Resources) -> Options:
    """Every way to launch the NodeClaim, cheapest first. Those without a price follow, smallest first."""
    launches = {
        (name, capacity_type, launch.reservation): launch
        for launch in plan.launches
        for name in launch.instance_types
        for capacity_type in launch.capacity_types
    }
    options = [
        Option(instance_type, offering, launch, math.inf if offering.rank is None else offering.rank)
        for instance_type in plan.instance_types
        if fits(requests, instance_type.allocatable)
        for offering in instance_type.offerings
        if (launch := launches.get((instance_type.name, offering.capacity_type, offering.reservation)))
    ]
    options.sort(key=attrgetter("rank"))
    priced = bisect_left(options, math.inf, key=attrgetter("rank"))
    return Options(options[:priced] + sorted(options[priced:], key=attrgetter("instance_type.size")))


def _choose(options: list[Option], floors: Mapping[str, int]) -> list[Option]:
    """The options of one fleet, all of one capacity type, from those available in order of rank."""
    if not floors:
        options = _without_expensive_spot([one for one in options if not one.instance_type.exotic] or options)
    options = _first(options, attrgetter("instance_type.name"), MAX_INSTANCE_TYPES)
    if not options:
        raise InsufficientCapacityError("AWS has no capacity for any instance type and zone that the NodeClaim allows")
    for key, least in floors.items():
        found = {value for one in options for value in _values(one, key)}
        if len(found) < least and not options[0].offering.reservation:
            raise InsufficientCapacityError(
                f"only {len(found)} values of {key} have capacity, and minValues is {least}"
            )
    on_offer = {option.offering.capacity_type for option in options}
    capacity_type = next(one for one in labels.CAPACITY_TYPES if one in on_offer)
    options = [option for option in options if option.offering.capacity_type == capacity_type]
    return _first(options, attrgetter("launch"), MAX_LAUNCH_TEMPLATES)


def _values(option: Option, key: str) -> Iterable[str]:
    return (option.offering.labels[key],) if key in option.offering.labels else option.instance_type.values_of(key)


def _one_kind_of_reservation(reserved: Sequence[Option], room: Callable[[Offering], int]) -> list[Option]:
    """A fleet takes one kind of reservation, one block, and one reservation for each instance type and zone."""
    if not reserved:
        return []
    best = min(reserved, key=lambda option: (option.rank, _RESERVATION_KINDS.index(option.reservation_kind)))
    if best.reservation_kind == BLOCK:
        return [best]
    roomiest: dict[tuple[str, str], Option] = {}
    for option in sorted(reserved, key=lambda option: (option.rank, -room(option.offering))):
        if option.reservation_kind == best.reservation_kind:
            roomiest.setdefault((option.instance_type.name, option.offering.zone), option)
    return list(roomiest.values())


def _without_expensive_spot(options: list[Option]) -> list[Option]:
    on_demand = next((one.rank for one in options if one.offering.capacity_type == labels.ON_DEMAND), math.inf)
    return [
        one for one in options if one.offering.capacity_type != labels.SPOT or (one.offering.rank or 0) <= on_demand
    ]


def _first(options: list[Option], group_of: Callable[[Option], object], most: int) -> list[Option]:
    """The options of the first `most` groups."""
    groups = list(map(group_of, options))
    kept = set(islice(dict.fromkeys(groups), most))
    return list(compress(options, map(kept.__contains__, groups)))
