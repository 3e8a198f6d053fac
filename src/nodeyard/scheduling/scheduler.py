"""Schedules pending pods onto existing nodes and new nodes from NodePools. Start reading the package here.

Pods are grouped (`placement/podgroups.py`), and each NodePool becomes a table of offerings (`placement/offerings.py`).
Our scheduler then makes one attempt by price and one by first fit, and keeps the better, because packing by price is a
heuristic that can lose on small inputs. `Scheduler.karpenter` predicts Karpenter's scheduler from the same groups and
tables. Read `attempt.py` next, and `karpenter/attempt.py` after it.
"""

import copy
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from nodeyard.apis.labels import HOSTNAME
from nodeyard.model.plan import PoolPlan
from nodeyard.model.settings import CommonSettings
from nodeyard.scheduling.attempt import Attempt, BaseAttempt, DeferredPlacementError
from nodeyard.scheduling.binpack.bound import lower_bound
from nodeyard.scheduling.binpack.gathering import Gathering
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.inputs.rows import each, has_row, only_row, union
from nodeyard.scheduling.karpenter.attempt import KarpenterAttempt
from nodeyard.scheduling.karpenter.fleet import Fleet
from nodeyard.scheduling.newnodes import NewNode
from nodeyard.scheduling.nominations import with_large_pods_apart
from nodeyard.scheduling.placement.offerings import Availability, OfferingTable
from nodeyard.scheduling.placement.podgroups import PodGroup, group_pods, required_terms
from nodeyard.scheduling.placement.resolved import CounterKey, SchedulingContext
from nodeyard.scheduling.reasons import SchedulingError, format_errors, scheduling_errors


class Unschedulable(Struct, frozen=True):
    pod: SchedulingPod
    reason: str
    # The NodePool that came nearest is first. This is empty if the cause has nothing to do with the NodePools.
    errors: tuple[SchedulingError, ...] = ()


class Repacking(NamedTuple):
    # Pods that must spread go one to a node if they are this many times as large as the mean of such pods.
    apart_from: float = math.inf
    # This applies to the rest of them.
    gathering: Gathering | None = None
    # Each node counts as this much more expensive, so that fewer and larger ones are chosen.
    surcharge: float = 0


class Schedule:
    """Holds what one attempt decided. The costlier parts are computed when they are first read."""

    def __init__(self, done: BaseAttempt, blocked: Sequence[PodGroup]) -> None:
        self._attempt, self._blocked = done, blocked
        self.nodes: tuple[NewNode, ...] = tuple(done.new_nodes())
        # This holds the pods that were added to each existing node, by node name.
        self.existing: Mapping[str, tuple[SchedulingPod, ...]] = done.existing_nodes.placed()
        unplaced = [pending.pods for pending in done.pending] + [pod_group.pods for pod_group in blocked]
        unplaced.append(list(done.not_launched))
        self.unschedulable_pods: tuple[SchedulingPod, ...] = tuple(pod for pods in unplaced for pod in pods)
        # This is the hourly price of the new nodes that have a price.
        self.price: float = sum(node.price or 0.0 for node in self.nodes)

    @cached_property
    def order(self) -> tuple[SchedulingPod, ...]:
        """Returns the placed pods, in an order in which kube-scheduler admits each to its node."""
        unplaced = set(self.unschedulable_pods)
        return tuple(pod for pod in dict.fromkeys(reversed(self._attempt.order)) if pod not in unplaced)[::-1]

    def with_swapped(self, alike: Mapping[SchedulingPod, SchedulingPod]) -> "Schedule":
        """Returns the schedule in which each pod of a new node has given its place to one that is like it."""
        other = copy.copy(self)
        other.nodes = tuple(node.holding(tuple(alike[pod] for pod in node.pods)) for node in self.nodes)
        other.order = tuple(alike.get(pod, pod) for pod in self.order)
        return other

    @cached_property
    def lower_bound(self) -> float:
        """No scheduler can place the same pods for less, leaving aside those on new nodes that have no price."""
        batches = (batch for claim in self._attempt.claims if claim.is_priced for batch in claim.batches)
        placed = [*self._attempt.existing_nodes.taken, *((batch.resolved, len(batch.pods)) for batch in batches)]
        return lower_bound(placed, self._attempt.context, self.price) if self.price else 0.0

    @cached_property
    def unschedulable(self) -> tuple[Unschedulable, ...]:
        found = [
            Unschedulable(pod, pod_group.unschedulable_reason or "")
            for pod_group in self._blocked
            for pod in pod_group.pods
        ]
        found += [Unschedulable(pod, format_errors([e]), (e,)) for pod, e in self._attempt.not_launched.items()]
        for pending in self._attempt.pending:
            if pending.pods:
                loosest = list(pending.resolved_steps())[-len(required_terms(pending.pod_group)) :]
                own = scheduling_errors(loosest, self._attempt.remaining)
                reason = format_errors(own)
                found += [Unschedulable(pod, reason, own) for pod in pending.pods]
        return tuple(sorted(found, key=lambda entry: entry.pod.key))


class Scheduler:
    """Answers any number of questions about one state of the NodePools and the cluster. No question changes it.

    `well_known` holds the label keys that instance types and offerings determine. Static NodePools are excluded.
    """

    def __init__(
        self,
        pools: Iterable[PoolPlan],
        well_known: Collection[str],
        cluster: ClusterIndex | None = None,
        settings: CommonSettings | None = None,
        is_available: Availability | None = None,
    ) -> None:
        self.cluster = cluster or ClusterIndex()
        self._settings = settings or CommonSettings()
        growing = (plan for plan in pools if plan.pool.spec.replicas is None)
        by_weight = sorted(growing, key=lambda plan: (plan.pool.spec.weight or 0, plan.name), reverse=True)
        self.offering_tables = [
            OfferingTable(plan, well_known, self.cluster.daemonset_pods, is_available) for plan in by_weight
        ]
        karpenters = (table.as_karpenter_counts() for table in self.offering_tables)
        self.fleets = {table: Fleet(table) for table in karpenters}

    def among(self, cluster: ClusterIndex) -> "Scheduler":
        """Returns a scheduler for other nodes that reuses the offering tables, which are slow to build.

        The cluster must have the same DaemonSets.
        """
        other = copy.copy(self)
        other.cluster = cluster
        return other

    def schedule(self, pods: Iterable[SchedulingPod], without: Collection[str] = ()) -> Schedule:
        """Places the pods at the least price found, as if the nodes named in `without` and their pods were gone.

        First fit is tried too, so the result is never worse than `first_fit`'s. If some pods are unschedulable because
        others took their only places, they go first in one more attempt. If some cannot follow the pods that their
        affinity selects, one more attempt puts those pods where they can.
        """
        context, pod_groups, blocked = self._prepare(pods, without)
        done = _by_price(context, pod_groups)
        if done.claims:
            unplaced, unpriced, price = _rank(done)
            ceiling = math.inf if unplaced or unpriced else price
            done = min(done, _settle(context, pod_groups, lambda attempt: attempt.first_fit(ceiling)), key=_rank)
        if early := {id(pod_group) for pod_group in done.displaced_groups()}:
            again = _by_price(context, sorted(pod_groups, key=lambda pod_group: id(pod_group) not in early))
            done = min(done, again, key=lambda attempt: attempt.unplaced)
        if followers := done.stranded_followers():
            leading = [group._replace(followers=followers.get(group.pod_requirements, ())) for group in pod_groups]
            done = min(done, _by_price(context, leading), key=lambda attempt: attempt.unplaced)
        return Schedule(done, blocked)

    def repack(self, pods: Iterable[SchedulingPod], way: Repacking, without: Collection[str] = ()) -> Schedule | None:
        """Places the pods by price, in a way that may suit kube-scheduler better. None if a limit prevents that."""
        context, pod_groups, blocked = self._prepare(pods, without)
        context = context._replace(tables=[table.with_surcharge(way.surcharge) for table in context.tables])
        pod_groups = with_large_pods_apart(pod_groups, way.apart_from)
        try:
            done = _settle(
                context, pod_groups, lambda each: each.by_price(defer_topology=True, gathering=way.gathering)
            )
        except DeferredPlacementError:
            return None
        return Schedule(done, blocked)

    def first_fit(self, pods: Iterable[SchedulingPod], without: Collection[str] = ()) -> Schedule:
        """Places the pods by first fit alone, which is more expensive but much quicker for a few pods."""
        context, pod_groups, blocked = self._prepare(pods, without)
        return Schedule(_settle(context, pod_groups, Attempt.first_fit), blocked)

    def karpenter(self, pods: Iterable[SchedulingPod], without: Collection[str] = (), seed: int = 0) -> Schedule:
        """Predicts one pass of Karpenter's scheduler. Each new node is the offering that its NodeClaim launches as.

        `seed` decides what Karpenter leaves to chance: the order of equal pods, and its choice among equal domains.
        """
        pods = list(pods)
        context, pod_groups, blocked = self._prepare(pods, without)
        context = context._replace(tables=list(self.fleets), any_binding_order=False)
        return Schedule(KarpenterAttempt(context, pod_groups, pods, self.fleets, seed), blocked)

    def _prepare(
        self, pods: Iterable[SchedulingPod], without: Collection[str]
    ) -> tuple[SchedulingContext, list[PodGroup], list[PodGroup]]:
        cluster, settings = self.cluster, self._settings
        removed = union(only_row(cluster.row_of[name]) for name in without)
        preferences = settings.preference_policy == "Respect"
        leaving = frozenset(cluster.label(row, HOSTNAME) or "" for row in each(removed))
        pod_groups = group_pods(pods, cluster, leaving, preferences)
        context = SchedulingContext(
            self.offering_tables, cluster, removed, preferences, settings.min_values_policy == "Strict"
        )
        placeable = [pod_group for pod_group in pod_groups if not pod_group.unschedulable_reason]
        blocked = [pod_group for pod_group in pod_groups if pod_group.unschedulable_reason]
        return context, placeable, blocked


def _by_price(context: SchedulingContext, pod_groups: Sequence[PodGroup]) -> Attempt:
    try:
        return _settle(context, pod_groups, lambda attempt: attempt.by_price(defer_topology=True))
    except DeferredPlacementError:
        return _settle(context, pod_groups, lambda attempt: attempt.by_price(defer_topology=False))


def _settle(context: SchedulingContext, pod_groups: Sequence[PodGroup], run: Callable[[Attempt], None]) -> Attempt:
    """Runs an attempt, and repeats it if a new node adds a domain that a topology spread did not count."""
    further: dict[CounterKey, set[str]] = {}
    while True:
        attempt = Attempt(context, pod_groups, further)
        run(attempt)
        overlooked = [
            (key, domain)
            for claim in attempt.claims
            for key, domain, offerings in attempt.counts.uncounted_domains(claim.table, claim.scope.custom)
            if has_row(offerings, claim.planned)
        ]
        if not overlooked:
            return attempt
        for key, domain in overlooked:
            further.setdefault(key, set()).add(domain)


def _rank(done: Attempt) -> tuple[int, float, float]:
    """Orders attempts by their unschedulable pods, then the size of their unpriced nodes, then their price."""
    unpriced = sum(claim.cost for claim in done.claims if not claim.is_priced)
    priced = sum(claim.cost for claim in done.claims if claim.is_priced)
    return done.unplaced, round(unpriced, 9), round(priced, 9)
