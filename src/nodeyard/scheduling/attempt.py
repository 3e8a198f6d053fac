"""Makes one attempt to place all pods: on an existing node if one takes the pod, or else on a new node.

When packing by price, the placement of a pod that needs a new node is deferred. Its NodePool and topology domains are
chosen and counted at once, and the packer makes nodes for all deferred pods at the end, when it can see them together.
Pods that must share a node with other pods cannot wait, so they are placed by first fit. Read `placement/firstfit.py`
and `binpack/packing.py` next.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count

from nodeyard.apis.labels import HOSTNAME
from nodeyard.scheduling.binpack.gathering import Gatherer, Gathering
from nodeyard.scheduling.binpack.merging import merged
from nodeyard.scheduling.binpack.packing import pack
from nodeyard.scheduling.binpack.regrouping import regrouped
from nodeyard.scheduling.inputs.constraints import Subject
from nodeyard.scheduling.inputs.pods import PodRequirements, SchedulingPod
from nodeyard.scheduling.newnodes import NewNode, finish
from nodeyard.scheduling.placement.existingnodes import ExistingNodeCapacity
from nodeyard.scheduling.placement.firstfit import FirstFit
from nodeyard.scheduling.placement.inflight import Batch, InFlightNodeClaim
from nodeyard.scheduling.placement.limits import RemainingLimits
from nodeyard.scheduling.placement.podgroups import Follower, PodGroup, RelaxationStep, relaxation_steps
from nodeyard.scheduling.placement.resolved import (
    CounterKey,
    Option,
    ResolvedConstraints,
    SchedulingContext,
    TopologyCounts,
)
from nodeyard.scheduling.placement.topology import crowding, record
from nodeyard.scheduling.reasons import SchedulingError

_MOST_AT_ONCE = 128
_PLACEMENTS_BETWEEN_SUMS = 512
# A placer gives one or more of the leading pods a new node, counts them in their domains, and returns them.
_Placer = Callable[[ResolvedConstraints, list[SchedulingPod]], Batch | None]


class DeferredPlacementError(Exception):
    """A limit left no node for deferred pods that a non-hostname topology constraint has already counted."""


class _OverCeilingError(Exception):
    """First fit already costs more than a finished attempt, and its nodes do not get cheaper as they fill."""


class PendingGroup:
    """Holds the pods of one group that are not placed yet, and resolves their relaxation steps on first use."""

    def __init__(
        self, pod_group: PodGroup, steps: Iterator[RelaxationStep], counts: TopologyCounts, context: SchedulingContext
    ) -> None:
        self.pod_group = pod_group
        self.pods = list(pod_group.pods)
        self._tried: list[ResolvedConstraints] = []
        self._untried = (ResolvedConstraints(pod_group, relaxation, counts, context) for relaxation in steps)

    def resolved_steps(self) -> Iterator[ResolvedConstraints]:
        yield from self._tried
        for resolved in self._untried:
            self._tried.append(resolved)
            yield resolved


class BaseAttempt(ABC):
    """Holds what our scheduler and Karpenter's have in common: the queue of pods, and existing nodes first."""

    def __init__(
        self,
        context: SchedulingContext,
        pod_groups: Sequence[PodGroup],
        counts: TopologyCounts,
        remaining: RemainingLimits,
        relax: Callable[[PodGroup, bool, bool], Iterator[RelaxationStep]],
    ) -> None:
        self.context = context
        self.counts = counts
        self.remaining = remaining
        self.existing_nodes = ExistingNodeCapacity(context)
        self.claims: list[InFlightNodeClaim] = []
        # This lists the pods in placement order. A pod that was deferred and then placed again is listed twice.
        self.order: list[SchedulingPod] = []
        # These pods were given a NodeClaim that cannot be launched.
        self.not_launched: dict[SchedulingPod, SchedulingError] = {}
        soft = context.cluster.has_soft_taints or any(table.has_soft_taints for table in context.tables)
        self.pending = [
            PendingGroup(pod_group, relax(pod_group, context.preferences, soft), counts, context)
            for pod_group in pod_groups
        ]

    @abstractmethod
    def new_nodes(self) -> Iterator[NewNode]: ...

    @property
    def unplaced(self) -> int:
        return sum(len(pending.pods) for pending in self.pending)

    def _place_all(self, placer_of: Callable[[PendingGroup], _Placer]) -> None:
        """Repeats until a round places no pod, since placing one pod can make another schedulable."""
        before = None
        while before != len(self.order):
            before = len(self.order)
            for pending in self.pending:
                if pending.pods:
                    self._place_group(pending, placer_of(pending))

    def _place_group(self, pending: PendingGroup, on_new_node: _Placer, most: int | None = None) -> None:
        """Places the group's pods, or the first `most` of them, until one finds no node."""
        self.existing_nodes.forget_rejections()
        pods, done = pending.pods[:most], 0
        one_by_one = bool(next(pending.resolved_steps()).topology_keys)
        while done < len(pods):
            some = pods[done : done + (1 if one_by_one else _MOST_AT_ONCE)]
            for resolved in pending.resolved_steps():
                if taken := self.existing_nodes.place(resolved, some):
                    done += taken
                    break
                if batch := on_new_node(resolved, some):
                    done += len(batch.pods)
                    break
            else:
                break
        self.order += pods[:done]
        del pending.pods[:done]


class Attempt(BaseAttempt):
    def __init__(
        self, context: SchedulingContext, pod_groups: Sequence[PodGroup], further: Mapping[CounterKey, set[str]]
    ) -> None:
        counts = TopologyCounts(context, pod_groups, further)
        super().__init__(context, pod_groups, counts, RemainingLimits.of(context), relaxation_steps)
        self._deferred: dict[Option, Batch] = {}

    def new_nodes(self) -> Iterator[NewNode]:
        return finish(self.claims, self.remaining, self.counts)

    def displaced_groups(self) -> Iterator[PodGroup]:
        """Yields the groups with unplaced pods that other groups may have kept from an existing node or a domain."""
        for pending in self.pending:
            if pending.pods:
                loosest = list(pending.resolved_steps())[-1]
                has_inverse_anti_affinity = any(
                    check.constraint.kind == "anti-affinity" and not check.own for check in loosest.non_hostname
                )
                if (has_inverse_anti_affinity and loosest.options) or self.existing_nodes.given_to_others(loosest):
                    yield pending.pod_group

    def stranded_followers(self) -> dict[PodRequirements, tuple[Follower, ...]]:
        """Returns, for each kind of placed pod, the unplaced pods whose required affinity selects it."""
        by_subject: dict[Subject, list[Follower]] = {}
        for pod_group in (pending.pod_group for pending in self.pending if pending.pods):
            for constraint in pod_group.constraints:
                if constraint.kind == "affinity" and constraint.required:
                    follower = Follower(pod_group.pod_requirements, constraint.key)
                    by_subject.setdefault(constraint.subject, []).append(follower)
        found: dict[PodRequirements, tuple[Follower, ...]] = {}
        for pending in self.pending if by_subject else ():
            leader = pending.pod_group
            selecting = (follower for subject in leader.subjects for follower in by_subject.get(subject, ()))
            followers = tuple(each for each in selecting if each.pod_requirements != leader.pod_requirements)
            if followers and len(pending.pods) < len(leader.pods):
                found[leader.pod_requirements] = followers
        return found

    def first_fit(self, ceiling: float = math.inf) -> None:
        """Gives up, with pods unplaced, once the nodes cost more than `ceiling`."""
        place = _counting(FirstFit(self.claims, self.remaining).place)
        placements = count(1)

        def placer(resolved: ResolvedConstraints, pods: list[SchedulingPod]) -> Batch | None:
            if next(placements) % _PLACEMENTS_BETWEEN_SUMS == 0 and sum(claim.cost for claim in self.claims) > ceiling:
                raise _OverCeilingError
            return place(resolved, pods)

        with suppress(_OverCeilingError):
            self._place_all(lambda pending: placer)

    def by_price(self, defer_topology: bool, gathering: Gathering | None = None) -> None:
        """Places the pods by price. It raises `DeferredPlacementError` only with `defer_topology`."""
        constraints = (constraint for pending in self.pending for constraint in pending.pod_group.constraints)
        joined = {
            constraint.subject
            for constraint in constraints
            if constraint.kind == "affinity" and constraint.key == HOSTNAME
        }
        self._place_with_followers()
        self._place_rest(
            {
                pending
                for pending in self.pending
                if joined.isdisjoint(
                    (*pending.pod_group.subjects, *(constraint.subject for constraint in pending.pod_group.constraints))
                )
                and (defer_topology or not next(pending.resolved_steps()).topology_keys)
            }
        )
        gatherer = Gatherer(gathering) if gathering else None
        self._pack_deferred(gatherer)
        self._place_rest(set())
        # Fewer or smaller nodes leave more of a limit, which may be enough for pods that it had kept out.
        placed = None
        while placed != len(self.order):
            placed = len(self.order)
            by_pool = ([claim for claim in self.claims if claim.table is table] for table in self.context.tables)
            self.claims[:] = [claim for own in by_pool for claim in regrouped(merged(own), self.order)]
            if self.unplaced:
                self._place_rest(set())
        if gatherer:
            for claim in self.claims:
                gatherer.restore(claim)

    def _place_with_followers(self) -> None:
        """Places the pods that stranded followers need on their node, one at a time, each with the followers that fit.

        Each starts a node, since the followers have already taken what they can of the nodes before it.
        """
        by_follower: dict[Follower, list[PendingGroup]] = {}
        leaders = [pending for pending in self.pending if pending.pod_group.followers]
        for pending in self.pending if leaders else ():
            by_follower.setdefault(Follower(pending.pod_group.pod_requirements, HOSTNAME), []).append(pending)
        first_fit = FirstFit(self.claims, self.remaining)
        on_any_node, on_new_node = _counting(first_fit.place), _counting(first_fit.start)
        for leader in leaders:
            followers = [pending for each in leader.pod_group.followers for pending in by_follower.get(each, ())]
            while leader.pods and any(pending.pods for pending in followers):
                self._place_group(leader, on_new_node, most=1)
                before = len(self.order)
                for pending in followers:
                    self._place_group(pending, on_any_node)
                if len(self.order) == before:
                    break

    def _place_rest(self, deferrable: set[PendingGroup]) -> None:
        at_once = _counting(FirstFit(self.claims, self.remaining).place)
        later = _counting(self._defer)
        self._place_all(lambda pending: later if pending in deferrable else at_once)

    def _defer(
        self, resolved: ResolvedConstraints, options: Sequence[Option], pods: list[SchedulingPod]
    ) -> Batch | None:
        for option in options:
            if option in self._deferred or InFlightNodeClaim(option.table, self.remaining).step(resolved, option, 1):
                self._deferred.setdefault(option, Batch(resolved, option, [])).pods.extend(pods)
                return Batch(resolved, option, pods)
        return None

    def _pack_deferred(self, gatherer: Gatherer | None) -> None:
        """Packs each NodePool in turn. Pods that exceed its limits move to a later NodePool, in the same domains."""
        pending_of = {id(pending.pod_group): pending for pending in self.pending}
        for position, table in enumerate(self.context.tables):
            batches = [self._deferred.pop(option) for option in list(self._deferred) if option.table is table]
            if not batches:
                continue
            batches = gatherer.gathered(batches) if gatherer else batches
            pack(table, batches, self.claims, self.remaining)
            later = self.context.tables[position + 1 :]
            for resolved, old, pods in batches:
                alike = [
                    option
                    for option in resolved.options
                    if option.table in later and (option.domains, option.counters) == (old.domains, old.counters)
                ]
                if pods and not self._defer(resolved, alike, pods):
                    if resolved.topology_keys:
                        raise DeferredPlacementError
                    pending = pending_of[id(resolved.pod_group)]
                    pending.pods = [*pending.pods, *pods]


def _counting(place: Callable[[ResolvedConstraints, Sequence[Option], list[SchedulingPod]], Batch | None]) -> _Placer:
    """Returns a placer that offers `place` the allowed options, and counts the pods under the one that it takes."""

    def placer(resolved: ResolvedConstraints, pods: list[SchedulingPod]) -> Batch | None:
        batch = place(resolved, _allowed(resolved), pods)
        if batch:
            record(batch.option.counters, batch.option.domains, len(batch.pods))
        return batch

    return placer


def _allowed(resolved: ResolvedConstraints) -> list[Option]:
    """Returns the options that the non-hostname topology constraints allow now.

    They are sorted by NodePool, then priced before unpriced, then by the emptiest domains, then by price.
    """
    if not resolved.non_hostname:
        return resolved.options
    floors = [check.floor() for check in resolved.non_hostname]
    ranked = []
    for position, option in enumerate(resolved.options):
        if (crowd := crowding(resolved.non_hostname, floors, option.domains)) is not None:
            ranked.append((option.rank, crowd, position))
    return [resolved.options[entry[-1]] for entry in sorted(ranked)]
