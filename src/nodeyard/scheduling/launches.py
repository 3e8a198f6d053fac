"""Chooses the nodes that our operator launches, by what they will cost once kube-scheduler has bound the pods.

The cheapest packing holds as far as its pods can be nominated. If the model of binding leaves any over, the pods are
packed again in several ways: large pods that must spread go one to a node, where they can be nominated, and the rest
of them are gathered. The packing that costs the least, together with the further nodes that it would need, wins.
Read `nominations.py`, `binpack/gathering.py` and `binding.py` next.
"""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from random import Random

from nodeyard.scheduling.binding import bind
from nodeyard.scheduling.binpack.gathering import Gathering
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.newnodes import joined, rank_of
from nodeyard.scheduling.nominations import pods_to_nominate, required_spreads
from nodeyard.scheduling.scheduler import Repacking, Schedule, Scheduler

# These are tried in order.
_WAYS = (
    Repacking(2.5, Gathering()),
    Repacking(gathering=Gathering()),
    Repacking(1.25, Gathering()),
    Repacking(1.25),
    Repacking(gathering=Gathering(further_sets=1)),
    Repacking(gathering=Gathering(margin=0.02)),
    Repacking(gathering=Gathering(further_sets=2)),
    Repacking(),
)
# The packer is a heuristic, so the best way is tried again with these multiples of the surcharge.
_VARIATIONS = (1.5, 0.5)
# A large batch gets fewer tries, and fewer runs of the model, so that about this many pods are packed or bound.
_PODS_PACKED, _PODS_BOUND, _MOST_RUNS = 7000, 2000, 4
# The surcharge is this share of the cheapest packing's price, or of its mean node's if that is less. Small nodes save
# next to nothing, and are the first that consolidation removes.
_SURCHARGE_OF_PRICE, _SURCHARGE_OF_NODE = 0.002, 0.04
# That any pod must wait for a second launch counts as this share of that price.
_SECOND_LAUNCH = 0.015
# The search ends at a packing that costs at most this many times the cheapest, with all of that counted.
_NEAR_ENOUGH = 1.025


def launches(
    scheduler: Scheduler,
    pods: Sequence[SchedulingPod],
    replicas: Collection[SchedulingPod] = (),
    without: Collection[str] = (),
) -> Schedule:
    """`pods` are in the order of their creation. `replicas` and `without` are as for `bind` and `schedule`."""
    cheapest = scheduler.schedule(pods, without)
    if not any(required_spreads(pod.requirements) for node in cheapest.nodes for pod in node.pods):
        return cheapest
    has_choice = len(cheapest.nodes) > 1 and _is_priced(cheapest)
    best = _Search(scheduler, cheapest, pods, replicas, without).best() if has_choice else cheapest
    return _in_turn(best, pods)


def left_over(
    scheduler: Scheduler,
    schedule: Schedule,
    replicas: Collection[SchedulingPod] = (),
    without: Collection[str] = (),
    *,
    seed: int,
) -> Schedule | None:
    """Binds the new nodes' pods in one order. Returns a further schedule for those that are left over, if any are."""
    pods = [pod for node in schedule.nodes for pod in node.pods]
    Random(seed).shuffle(pods)
    before = scheduler.cluster
    new = joined(schedule.nodes, before.row_of, before.size)
    named = zip(_in_turn(schedule, pods).nodes, new, strict=True)
    nominated = {pod: each.name for node, each in named for pod in pods_to_nominate(node.pods)}
    cluster = before.after(without, new, schedule.existing)
    bound = bind(cluster, pods, replicas, seed=seed, nominated=nominated)
    placed = {pod for own in bound.values() for pod in own}
    left = [pod for pod in pods if pod not in placed]
    return scheduler.among(cluster.after(bound=bound)).first_fit(left) if left else None


def _is_priced(schedule: Schedule) -> bool:
    return all(node.offering.rank is not None for node in schedule.nodes)


def _in_turn(schedule: Schedule, queue: Iterable[SchedulingPod]) -> Schedule:
    """Swaps replicas, so that each is planned for a zone that its spread allows when kube-scheduler comes to it."""

    def kind(pod: SchedulingPod) -> Hashable:
        return pod.requirements, pod.namespace, id(pod.labels), pod.volumes

    on_new_nodes = {pod for node in schedule.nodes for pod in node.pods}
    waiting: dict[Hashable, list[SchedulingPod]] = {}
    for pod in (pod for pod in queue if pod in on_new_nodes):
        waiting.setdefault(kind(pod), []).append(pod)
    last_first = (pod for pod in reversed(schedule.order) if pod in on_new_nodes)
    return schedule.with_swapped({pod: waiting[kind(pod)].pop() for pod in last_first})


class _Search:
    def __init__(
        self,
        scheduler: Scheduler,
        cheapest: Schedule,
        pods: Sequence[SchedulingPod],
        replicas: Collection[SchedulingPod],
        without: Collection[str],
    ) -> None:
        self._scheduler, self._cheapest = scheduler, cheapest
        self._pods, self._replicas, self._without = pods, replicas, without
        self._price = rank_of(cheapest.nodes)

    def best(self) -> Schedule:
        best, least, best_way = self._cheapest, self._once_bound(self._cheapest), Repacking()
        surcharge = self._price * min(_SURCHARGE_OF_PRICE, _SURCHARGE_OF_NODE / len(best.nodes))
        tries = [*((way, 1.0) for way in _WAYS), *((None, factor) for factor in _VARIATIONS)]
        for given, factor in tries[: max(_PODS_PACKED // len(self._pods), 1)]:
            if least <= _NEAR_ENOUGH * self._price:
                break
            way = (given or best_way)._replace(surcharge=factor * surcharge)
            other = self._scheduler.repack(self._pods, way, self._without)
            if other and self._is_comparable(other) and (price := self._once_bound(other, least)) < least:
                best, least, best_way = other, price, way
        return best

    def _is_comparable(self, other: Schedule) -> bool:
        return _is_priced(other) and set(other.unschedulable_pods) <= set(self._cheapest.unschedulable_pods)

    def _once_bound(self, schedule: Schedule, ceiling: float = math.inf) -> float:
        """Adds the mean price of the nodes for the pods that are left over. It stops adding at `ceiling`."""
        price, runs = rank_of(schedule.nodes), min(max(_PODS_BOUND // len(self._pods), 1), _MOST_RUNS)
        for seed in range(runs):
            if price >= ceiling:
                break
            if further := left_over(self._scheduler, schedule, self._replicas, self._without, seed=seed):
                waiting = _SECOND_LAUNCH + len(further.unschedulable_pods) / len(self._pods)
                price += (rank_of(further.nodes) + waiting * self._price) / runs
        return price
