"""Predicts whether the pods of a consolidation command will all be bound again, and in which order to evict them.

The scheduler's plan only shows that the pods can fit. kube-scheduler takes each successor as it comes and prefers the
emptiest node, so small pods can use up the only room for a large one. The order of evictions is ours to choose, so the
hardest pods go first, and those that the model of binding still leaves over are moved to the front. Where the room is
tight, other workloads are then moved about, since the order also decides which nodes get which shapes of pod. If no
order helps, the replacements are planned again for what is left over. Last, the drain is simulated with other seeds,
and the nodes that those runs would need are charged to the saving. Read `operator.disruption.evictionorder` next.
"""

import random
from collections.abc import Mapping, Sequence
from itertools import count, groupby
from typing import TypeAlias

from nodeyard.disruption.candidates import DisruptionCandidates
from nodeyard.disruption.commands import Candidate, EvictionSteps
from nodeyard.scheduling.binding import bind_successors
from nodeyard.scheduling.inputs.amounts import CPU, MEMORY, PODS
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.newnodes import NewNode, joined, rank_of
from nodeyard.scheduling.scheduler import Repacking, Schedule
from nodeyard.state.pods import StatePod

_Bound: TypeAlias = Mapping[str, Sequence[SchedulingPod]]

# The replacements are planned again this many times.
_REPLANS = 3
# Where the room is tight, the orders that are tried for one set of replacements bind about this many pods, and are at
# most so many for each workload. An order must hold with these seeds, which no other runs use.
_PODS_ORDERED, _ORDERS_A_WORKLOAD, _SEEDS = 5000, 3, (None, 100, 101)
# The runs with a seed bind about this many pods in all, and their number stays within these bounds.
_PODS_SAMPLED, _FEWEST_RUNS, _MOST_RUNS = 600, 1, 6
# Steps are merged only if no pod is left over in this many runs, in which their pods come in any order.
_MERGING_RUNS = 8
# One CPU costs about as much as this many bytes of memory.
_BYTES_A_MILLICORE = 4 * 2**30 / 1000
_EVERYWHERE = (CPU, MEMORY, PODS, "ephemeral-storage")


class Rebinding:
    """With a `surcharge` the room is tight: more orders are tried, and each replacement counts as that much dearer.

    Workloads start in the order of `steps`, if they are in it.
    """

    def __init__(
        self,
        candidate_set: DisruptionCandidates,
        group: Sequence[Candidate],
        surcharge: float | None = None,
        steps: EvictionSteps = (),
    ) -> None:
        self._scheduler, self._memory = candidate_set.scheduler(), candidate_set.memory
        self._group, self._draining = group, [candidate.name for candidate in group]
        self._surcharge, self._chance = surcharge, random.Random(0)
        place = {_workload(step[0]): number for number, step in enumerate(steps)}
        pods = (pod for candidate in group for pod in candidate.pods)
        in_order = sorted(pods, key=lambda pod: (pod.wave, place.get(_workload(pod), len(place)), _difficulty(pod)))
        self._pods = {pod.for_scheduler(): pod for pod in in_order}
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
                return planned if self._surcharge is None else self._without_spare(planned, cluster, bound)
            if replans == _REPLANS:
                break
            if self._surcharge is None:
                staying = {name: pods for name, pods in bound.items() if name in self._scheduler.cluster.row_of}
                schedule = self.launch_beside(staying, by_price=by_price)
                planned = schedule.nodes
            else:
                # To pack them all anew would undo what the search for an order has gained.
                schedule = self._launch_for(left, cluster, bound, by_price=by_price, is_open=True)
                named = zip(planned, cluster.nodes[self._scheduler.cluster.size :], strict=True)
                planned = [*(node.holding(tuple(bound.get(new.name, ()))) for node, new in named), *schedule.nodes]
                planned = [node for node in planned if node.pods]
            if schedule.unschedulable_pods or rank_of(planned) >= most:
                break
        return None

    def launch_beside(self, bound: _Bound, *, by_price: bool) -> Schedule:
        """Plans new nodes for all pods but these, which are on nodes that stay."""
        placed = {pod.key for pods in bound.values() for pod in pods}
        pods = [pod for pod in self._order if pod.key not in placed]
        return self._launch_for(pods, self._scheduler.cluster, bound, by_price=by_price, is_open=False)

    def shortfalls(self, replacements: Sequence[NewNode]) -> list[float]:
        """Returns, for each run with a seed, the price of the nodes that the pods left over would need."""
        cluster, prices = self._with(replacements), []
        runs = min(max(_PODS_SAMPLED // max(len(self._pods), 1), _FEWEST_RUNS), _MOST_RUNS)
        for seed in range(runs):
            bound = self._bind(cluster, seed)
            if left := self._left(bound):
                schedule = self._launch_for(left, cluster, bound, by_price=False, is_open=False)
                is_priced = all(node.offering.rank is not None for node in schedule.nodes)
                prices.append(
                    rank_of(schedule.nodes) if is_priced and not schedule.unschedulable_pods else float("inf")
                )
            else:
                prices.append(0.0)
        return prices

    def _without_spare(self, planned: Sequence[NewNode], cluster: ClusterIndex, bound: _Bound) -> Sequence[NewNode]:
        """Tries to do without a replacement that the next command could delete, since its pods fit the other nodes."""
        after, order = self._scheduler.among(cluster.after(self._draining, bound=bound)), self._order
        named = zip(planned, cluster.nodes[self._scheduler.cluster.size :], strict=True)
        for node, new in sorted(named, key=lambda pair: -rank_of(pair[:1])):
            schedule = after.first_fit(bound.get(new.name, ()), [new.name])
            if not (schedule.nodes or schedule.unschedulable_pods):
                fewer = [each for each in planned if each is not node]
                if not self._left(self._best_order(self._with(fewer))):
                    return fewer
                break
        self._order = order
        return planned

    def _best_order(self, cluster: ClusterIndex) -> _Bound:
        """Leaves the order at that which left the least over, and returns where it bound the pods.

        Once an order binds every pod, it is tried with the next seed too.
        """
        seeds: Sequence[int | None] = _SEEDS[:1]
        tries = 1
        if self._surcharge is not None:
            seeds, tries = _SEEDS, min(_PODS_ORDERED // len(self._pods), _ORDERS_A_WORKLOAD * len(self.steps)) or 1
        runs = [self._bind(cluster, None)]
        for attempt in range(tries):
            if loss := self._loss(runs):
                order, tried = self._varied() if attempt else self._left_first(runs[0]), []
                for seed in seeds[: len(runs)] if order != self._order else ():
                    tried.append(self._bind(cluster, seed, order))
                    if self._loss(tried) > loss:
                        break
                    if len(tried) == len(runs):
                        self._order, runs = order, tried
            elif len(runs) < len(seeds):
                runs.append(self._bind(cluster, seeds[len(runs)]))
            else:
                break
        return runs[0]

    def _loss(self, runs: Sequence[_Bound]) -> float:
        return sum(_size(self._pods[pod]) for bound in runs for pod in self._left(bound))

    def _left_first(self, bound: _Bound) -> list[SchedulingPod]:
        early = {_workload(self._pods[pod]) for pod in self._left(bound)}
        return sorted(self._order, key=lambda pod: (self._pods[pod].wave, _workload(self._pods[pod]) not in early))

    def _varied(self) -> list[SchedulingPod]:
        """Moves one workload within its wave. One that requests much is the more likely to be moved."""
        steps = [list(step) for _, step in groupby(self._order, key=lambda pod: _workload(self._pods[pod]))]
        (moved,) = self._chance.choices(range(len(steps)), [len(step) * _size(self._pods[step[0]]) for step in steps])
        steps.insert(self._chance.randrange(len(steps)), steps.pop(moved))
        return sorted((pod for step in steps for pod in step), key=lambda pod: self._pods[pod].wave)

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
        self, pods: Sequence[SchedulingPod], cluster: ClusterIndex, bound: _Bound, *, by_price: bool, is_open: bool
    ) -> Schedule:
        self._memory.spend(self._group, was_packed=by_price)
        cluster = cluster.after(self._draining, bound=bound)
        scheduler = self._scheduler.among(cluster if is_open else cluster.taking_only(0))
        if not by_price:
            return scheduler.first_fit(pods)
        fewer = scheduler.repack(pods, Repacking(surcharge=self._surcharge)) if self._surcharge else None
        return fewer or scheduler.schedule(pods)


def _workload(pod: StatePod) -> tuple[object, ...]:
    return pod.owner, pod.requirements


def _disordered(steps: Sequence[Sequence[SchedulingPod]], seed: int) -> list[SchedulingPod]:
    """The seed 0 reverses each step, which puts its smallest pods first. Any other shuffles them."""
    chance = random.Random(seed)
    return [pod for step in steps for pod in (chance.sample(step, len(step)) if seed else reversed(step))]


def _size(pod: StatePod) -> float:
    """Returns its requests as millicores, and never zero."""
    requests = dict(pod.requirements.requests)
    return requests.get(CPU, 0) + requests.get(MEMORY, 0) / _BYTES_A_MILLICORE or 1


def _size_class(pod: StatePod) -> tuple[object, ...]:
    """The sizes in one class differ by less than a factor of two."""
    wave, follows, devices, is_free, *_ = _difficulty(pod)
    return wave, follows, devices, is_free, int(_size(pod)).bit_length()


def _difficulty(pod: StatePod) -> tuple[object, bool, int, bool, float, str, str]:
    """In a drain's wave, devices go first, then required topology constraints, and then size. Followers go last."""
    devices = sum(amount for resource, amount in pod.requirements.requests if resource not in _EVERYWHERE)
    required = {each.kind for each in pod.requirements.constraints if each.required}
    return pod.wave, "affinity" in required, -devices, not required, -_size(pod), pod.owner, pod.key
