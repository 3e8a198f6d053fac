"""Predicts whether the pods of a consolidation command will all be bound again, and in which order to evict them.

The scheduler's plan only shows that the pods can fit. kube-scheduler takes each successor as it comes and prefers the
emptiest node, so small pods can use up the only room for a large one. The order of evictions is ours to choose, so the
hardest pods go first, and those that the model of binding still leaves over are moved to the front. If no order helps,
the replacements are planned again for what is left over. Last, the drain is simulated with several seeds, and the nodes
that those runs would need are charged to the saving. Read `operator.disruption.evictionorder` next.
"""

import random
from collections.abc import Collection, Mapping, Sequence
from itertools import count, groupby
from typing import TypeAlias

from msgspec.structs import replace

from nodeyard.disruption.candidates import DisruptionCandidates
from nodeyard.disruption.commands import Candidate, EvictionSteps
from nodeyard.disruption.savings import rank_of
from nodeyard.scheduling.binding import bind_successors
from nodeyard.scheduling.inputs.amounts import CPU, MEMORY, PODS
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.nodes import ExistingNode
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.newnodes import NewNode
from nodeyard.scheduling.scheduler import Schedule
from nodeyard.state.pods import StatePod

_Bound: TypeAlias = Mapping[str, Sequence[SchedulingPod]]

# This many orders are tried for one set of replacements, and the replacements are planned again this many times.
_ORDERS, _REPLANS = 2, 3
# The runs with a seed bind about this many pods in all, and their number stays within these bounds.
_PODS_SAMPLED, _FEWEST_RUNS, _MOST_RUNS = 600, 1, 6
# Steps are merged only if no pod is left over in this many runs, in which their pods come in any order.
_MERGING_RUNS = 8
# One CPU costs about as much as this many bytes of memory.
_BYTES_A_MILLICORE = 4 * 2**30 / 1000
_EVERYWHERE = (CPU, MEMORY, PODS, "ephemeral-storage")


class Rebinding:
    def __init__(self, candidate_set: DisruptionCandidates, group: Sequence[Candidate]) -> None:
        self._scheduler, self._memory = candidate_set.scheduler(), candidate_set.memory
        self._group, self._draining = group, [candidate.name for candidate in group]
        hardest_first = sorted((pod for candidate in group for pod in candidate.pods), key=_difficulty)
        self._pods = {pod.for_scheduler(): pod for pod in hardest_first}
        self._replicas = {key for key, pod in self._pods.items() if pod.is_replica}
        self._order = list(self._pods)

    @property
    def steps(self) -> EvictionSteps:
        """Returns the order that was tried last. The pods of one step are evicted together."""
        return tuple(tuple(step) for _, step in groupby((self._pods[pod] for pod in self._order), key=_workload))

    def merged_steps(self, replacements: Sequence[NewNode]) -> EvictionSteps:
        """Each step takes time, so this returns one for each wave, or else for each class of size, if that will do."""
        cluster, pods = self._with(replacements), self._pods
        for alike in (lambda pod: pods[pod].wave, lambda pod: _size_class(pods[pod])):
            steps = [list(step) for _, step in groupby(self._order, key=alike)]
            if len(steps) == len(self.steps) or len(pods) > _PODS_SAMPLED:
                break
            runs = (self._bind(cluster, seed, _disordered(steps, seed)) for seed in range(_MERGING_RUNS))
            if not any(map(self._left, runs)):
                return tuple(tuple(pods[pod] for pod in step) for step in steps)
        return self.steps

    def replacements(self, planned: Sequence[NewNode], most: float, *, by_price: bool) -> Sequence[NewNode] | None:
        """Returns new nodes with which every pod is bound: those planned if they do, or others for less than `most`."""
        for replans in count():
            cluster = self._with(planned)
            bound = self._best_order(cluster)
            left = self._left(bound)
            if not left:
                return planned
            if replans == _REPLANS:
                break
            staying = {name: pods for name, pods in bound.items() if name in self._scheduler.cluster.row_of}
            schedule = self._launch_for(self._left(staying), self._scheduler.cluster, staying, by_price=by_price)
            planned = schedule.nodes
            if schedule.unschedulable_pods or rank_of(planned) >= most:
                break
        return None

    def shortfalls(self, replacements: Sequence[NewNode]) -> list[float]:
        """Returns, for each run with a seed, the price of the nodes that the pods left over would need."""
        cluster, prices = self._with(replacements), []
        runs = min(max(_PODS_SAMPLED // max(len(self._pods), 1), _FEWEST_RUNS), _MOST_RUNS)
        for seed in range(runs):
            bound = self._bind(cluster, seed)
            if left := self._left(bound):
                schedule = self._launch_for(left, cluster, bound, by_price=False)
                is_priced = all(node.offering.rank is not None for node in schedule.nodes)
                prices.append(
                    rank_of(schedule.nodes) if is_priced and not schedule.unschedulable_pods else float("inf")
                )
            else:
                prices.append(0.0)
        return prices

    def _best_order(self, cluster: ClusterIndex) -> _Bound:
        """Leaves the order at that which left the fewest pods over, and returns where it bound the others."""
        tried = []
        for _ in range(_ORDERS):
            bound = self._bind(cluster, None)
            left = self._left(bound)
            tried.append((len(left), bound, self._order))
            early = {_workload(self._pods[pod]) for pod in left}
            order = sorted(self._order, key=lambda pod: (self._pods[pod].wave, _workload(self._pods[pod]) not in early))
            if order == self._order:
                break
            self._order = order
        _, bound, self._order = min(tried, key=lambda each: each[0])
        return bound

    def _bind(self, cluster: ClusterIndex, seed: int | None, order: Sequence[SchedulingPod] = ()) -> _Bound:
        self._memory.spend(self._group)
        evicted = {pod: self._pods[pod].node or "" for pod in order or self._order}
        return bind_successors(cluster, self._draining, evicted, self._replicas, seed=seed)

    def _left(self, bound: _Bound) -> list[SchedulingPod]:
        placed = {pod for pods in bound.values() for pod in pods}
        return [pod for pod in self._order if pod not in placed]

    def _with(self, nodes: Sequence[NewNode]) -> ClusterIndex:
        cluster = self._scheduler.cluster
        return cluster.after(launched=joined(nodes, cluster.row_of, cluster.size)) if nodes else cluster

    def _launch_for(
        self, pods: Sequence[SchedulingPod], cluster: ClusterIndex, bound: _Bound, *, by_price: bool
    ) -> Schedule:
        self._memory.spend(self._group, was_packed=by_price)
        scheduler = self._scheduler.among(cluster.after(self._draining, bound=bound).taking_only(0))
        return scheduler.schedule(pods) if by_price else scheduler.first_fit(pods)


def joined(nodes: Sequence[NewNode], taken: Collection[str], last_number: int) -> list[ExistingNode]:
    """Returns the nodes once they are ready and before they have pods, under names that are not taken."""
    numbers, found = count(last_number + 1), []
    for node in nodes:
        names = (f"{node.pool}-new-{number}" for number in numbers)
        name = next(name for name in names if name not in taken)
        found.append(replace(node.as_existing(name), pods=(), initialized=True))
    return found


def _workload(pod: StatePod) -> tuple[object, ...]:
    return pod.owner, pod.requirements


def _disordered(steps: Sequence[Sequence[SchedulingPod]], seed: int) -> list[SchedulingPod]:
    """The seed 0 reverses each step, which puts its smallest pods first. Any other shuffles them."""
    chance = random.Random(seed)
    return [pod for step in steps for pod in (chance.sample(step, len(step)) if seed else reversed(step))]


def _size_class(pod: StatePod) -> tuple[object, ...]:
    """The sizes in one class differ by less than a factor of two."""
    wave, follows, devices, size, *_ = _difficulty(pod)
    return wave, follows, devices, int(size).bit_length()


def _difficulty(pod: StatePod) -> tuple[object, bool, int, float, str, str]:
    """Within a drain's wave, pods that need a device go first, and then the largest. Followers go last."""
    requests = dict(pod.requirements.requests)
    devices = sum(amount for resource, amount in requests.items() if resource not in _EVERYWHERE)
    size = requests.get(CPU, 0) + requests.get(MEMORY, 0) / _BYTES_A_MILLICORE
    follows = any(each.kind == "affinity" and each.required for each in pod.requirements.constraints)
    return pod.wave, follows, -devices, -size, pod.owner, pod.key
