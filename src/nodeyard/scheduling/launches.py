"""Chooses the nodes that our operator launches, by what they will cost once kube-scheduler has bound the pods.

The cheapest packing holds as far as its pods can be nominated. If the model of binding leaves any over, the pods are
packed again in several ways, onto fewer nodes and with those that cannot be nominated gathered. The packing that costs
the least, together with the further nodes that it would need, wins. Read `binpack/gathering.py` and `binding.py` next.
"""

import math
from collections.abc import Collection, Sequence
from random import Random

from nodeyard.scheduling.binding import bind
from nodeyard.scheduling.binpack.gathering import Gathering
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.newnodes import NewNode, joined, rank_of
from nodeyard.scheduling.nominations import pods_to_nominate, required_spreads
from nodeyard.scheduling.scheduler import Schedule, Scheduler

# These are tried in order. With None the pods are not gathered, and only the nodes are fewer.
_GATHERINGS = (Gathering(0, 0), Gathering(1, 0), Gathering(0, 0.02), Gathering(2, 0), None)
# The packer is a heuristic, so the best of them is tried again with these multiples of what a node counts as.
_VARIATIONS = (0.8, 0.5, 1.3, 0.3)
# A large batch gets fewer of them, and fewer runs of the model, so that about this many pods are packed or bound.
_PODS_PACKED, _PODS_BOUND, _MOST_RUNS = 6000, 2000, 4
# Each node counts as this share of the cheapest packing's price, or of its mean node's if that is less. Small nodes
# save next to nothing, and are the first that consolidation removes.
_NODE_OF_PRICE, _NODE_OF_MEAN = 0.003, 0.05
# That any pod must wait for a second launch counts as this share of that price.
_SECOND_LAUNCH = 0.015
# The search ends at a packing that is within this share of the cheapest, with all of that counted.
_NEAR_ENOUGH = 0.005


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
    return best.with_swapped(_in_turn(best, pods))


def _is_priced(schedule: Schedule) -> bool:
    return all(node.offering.rank is not None for node in schedule.nodes)


def _in_turn(schedule: Schedule, queue: Sequence[SchedulingPod]) -> dict[SchedulingPod, SchedulingPod]:
    """Returns the replica to take each one's place, so that its zone is allowed when kube-scheduler comes to it."""

    def kind(pod: SchedulingPod) -> object:
        return pod.requirements, pod.namespace, id(pod.labels), pod.volumes

    on_new_nodes = {pod for node in schedule.nodes for pod in node.pods}
    waiting: dict[object, list[SchedulingPod]] = {}
    for pod in reversed(queue):
        if pod in on_new_nodes:
            waiting.setdefault(kind(pod), []).append(pod)
    return {pod: waiting[kind(pod)].pop() for pod in schedule.order if pod in on_new_nodes}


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
        self._of_a_node = self._price * min(_NODE_OF_PRICE, _NODE_OF_MEAN / len(cheapest.nodes))

    def best(self) -> Schedule:
        best, least = self._cheapest, self._once_bound(self._cheapest)
        enough, best_gathering = self._planned(best.nodes) * (1 + _NEAR_ENOUGH), None
        for number in range(min(max(_PODS_PACKED // len(self._pods), 1), len(_GATHERINGS) + len(_VARIATIONS))):
            if least <= enough:
                break
            again = number - len(_GATHERINGS)
            gathering, factor = (_GATHERINGS[number], 1) if again < 0 else (best_gathering, _VARIATIONS[again])
            other = self._scheduler.on_fewer_nodes(self._pods, self._without, factor * self._of_a_node, gathering)
            if other and self._is_comparable(other) and (price := self._once_bound(other, least)) < least:
                best, least, best_gathering = other, price, gathering
        return best

    def _is_comparable(self, other: Schedule) -> bool:
        return _is_priced(other) and set(other.unschedulable_pods) <= set(self._cheapest.unschedulable_pods)

    def _planned(self, nodes: Sequence[NewNode]) -> float:
        return rank_of(nodes) + self._of_a_node * len(nodes)

    def _once_bound(self, schedule: Schedule, ceiling: float = math.inf) -> float:
        """Adds the mean price of the nodes for the pods that are left over. It stops adding at `ceiling`."""
        before = self._scheduler.cluster
        new = joined(schedule.nodes, before.row_of, before.size)
        cluster = before.after(self._without, new, schedule.existing)
        pods = [pod for node in schedule.nodes for pod in node.pods]
        named = zip(schedule.nodes, new, strict=True)
        nominated = {pod: each.name for node, each in named for pod in pods_to_nominate(node.pods)}
        price, runs = self._planned(schedule.nodes), min(max(_PODS_BOUND // len(pods), 1), _MOST_RUNS)
        for seed in range(runs):
            if price >= ceiling:
                break
            bound = bind(cluster, Random(seed).sample(pods, len(pods)), self._replicas, seed=seed, nominated=nominated)
            placed = {pod for own in bound.values() for pod in own}
            if left := [pod for pod in pods if pod not in placed]:
                further = self._scheduler.among(cluster.after(bound=bound)).first_fit(left)
                waiting = _SECOND_LAUNCH + len(further.unschedulable_pods) / len(pods)
                price += (self._planned(further.nodes) + waiting * self._price) / runs
        return price
