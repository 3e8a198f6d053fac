"""Gathers pending pods into batches, and makes the NodeClaims that each batch needs."""

import logging
from collections.abc import Collection
from functools import partial
from itertools import islice

from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.disruption.observer import Observer
from nodeyard.operator.objects import pod_subject
from nodeyard.operator.provisioning.release import Releaser
from nodeyard.operator.runtime.cloud import in_thread
from nodeyard.state.plannedclaims import PlannedNodeClaim, describe_planned_claims
from nodeyard.state.podbackoff import PodBackoffs
from nodeyard.state.pods import StatePod
from nodeyard.state.provisioning import Provision, provision
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.util.wording import count

log = logging.getLogger(__name__)

_PENDING = "pending"
# One pass reports at most this many. More would crowd out the events that ask something of a reader.
_MOST_NOMINATIONS = 100


class Provisioner:
    def __init__(self, context: ControllerContext) -> None:
        self._context, self._observer = context, context.shared(Observer)
        self._pending = context.pods.index(
            lambda pod: _PENDING if (pod.unschedulable or pod.nominated_node) and pod.is_movable else None
        )
        self._backoffs = PodBackoffs()
        # Only the process that registers nodes can cordon them.
        self._releaser = context.shared(Releaser) if "nodeclaims" in context.options.controllers else None
        self._binding = self._releaser.binding if self._releaser else set()
        if self._releaser:
            self._releaser.when_tried = self._pods_tried
        options = context.options
        nominates = bool(self._releaser and options.cordon_seconds) and not options.steer_pods
        self._decide = partial(provision, by_nomination=nominates)
        # These are the times of the open batch's first and latest triggers.
        self._batch: tuple[float, float] | None = None
        self._queue = context.runtime.controller("provisioner", self._reconcile, backoff=(1, 10)).queue
        metrics = context.runtime.metrics
        self._seconds = metrics.histogram("karpenter_scheduler_scheduling_duration_seconds", "Length of a pass.")
        self._depth = metrics.gauge("karpenter_scheduler_queue_depth", "Pending pods in the pass under way.")
        self._refused = metrics.gauge("karpenter_scheduler_unschedulable_pods_count", "Pods that no NodePool can take.")
        context.pods.on_change(self._pod_changed)
        context.claims.on_change(self._claim_changed)
        context.pools.on_change(
            lambda _, old, new: self._trigger() if not (old and new) or old.spec != new.spec else None
        )
        context.resolved.on_change(lambda _: self._trigger())

    def _pod_changed(self, _key: str, old: StatePod | None, new: StatePod | None) -> None:
        if new and new.unschedulable and not (old and old.unschedulable) and new.uid not in self._binding:
            self._trigger()

    def _pods_tried(self, uids: Collection[str]) -> None:
        """Those that are still pending are planned afresh, around the pods that have been bound."""
        self._observer.forget_nominations(uids)
        self._trigger()

    def _claim_changed(self, _name: str, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if new and new.metadata.deletion_timestamp and not (old and old.metadata.deletion_timestamp):
            self._trigger()

    def _trigger(self) -> None:
        now = self._context.clock.monotonic()
        self._batch = self._batch[0] if self._batch else now, now
        self._queue.add("")

    async def _reconcile(self, _: str) -> float:
        context, options = self._context, self._context.options
        if self._batch:
            closes = min(self._batch[0] + options.batch_seconds, self._batch[1] + options.batch_idle_seconds)
            if (left := closes - context.clock.monotonic()) > 0:
                return left
        async with self._observer.deciding:
            # A stale cache shows pods that have a node by now, or lacks the NodeClaims that were made for them.
            if any(cache.problem for cache in (context.pods, context.nodes, context.claims, context.pools)):
                return 1
            self._batch = None
            if not (self._pending[_PENDING] or self._is_draining()):
                self._refused.set(0)
            elif snapshot := await self._observer.observe():
                return await self._provide(snapshot)
        return options.batch_seconds

    def _is_draining(self) -> bool:
        context = self._context
        deleted = [claim.status.get("nodeName") for claim in context.claims.all() if claim.metadata.deletion_timestamp]
        deleted += [node.name for node in context.nodes.all() if node.metadata.deletion_timestamp]
        return any(pod.is_movable for name in deleted for pod in context.pods_by_node[name])

    async def _provide(self, snapshot: ClusterSnapshot) -> float:
        context = self._context
        self._depth.set(len(self._pending[_PENDING]))
        with self._seconds.time():
            decided = await in_thread(self._decide, snapshot, self._backoffs, frozenset(self._binding))
        self._depth.set(0)
        self._report(decided)
        # A NodePool whose NodeClaims keep ending without an instance pauses for a moment.
        pauses = {
            planned.pool.name: context.health.seconds_to_wait(planned.pool.name) for planned in decided.planned_claims
        }
        planned_claims = [planned for planned in decided.planned_claims if not pauses[planned.pool.name]]
        if planned_claims:
            await self._launch(snapshot, planned_claims)
        return min([context.options.batch_seconds, *filter(None, pauses.values())])

    async def _launch(self, snapshot: ClusterSnapshot, planned_claims: list[PlannedNodeClaim]) -> None:
        context = self._context
        pods = sum(len(planned.pods) for planned in planned_claims)
        what = f"{describe_planned_claims(planned_claims)} for {count(pods, 'pod')}"
        if not context.runtime.kube.guard.admits(f"launch {what}"):
            return
        log.info("launching %s", what)
        outcomes = await self._observer.place(planned_claims, "provisioned")
        made = [
            (planned, claim)
            for planned, claim in zip(planned_claims, outcomes, strict=True)
            if isinstance(claim, NodeClaim)
        ]
        if self._releaser:
            self._releaser.add({claim.name: planned for planned, claim in made})
        for planned, created in made:
            self._backoffs.record(created.name, snapshot.pools[planned.pool.name], planned.pods)
        await in_thread(self._observer.cooldown.record_launches, snapshot, [planned for planned, _ in made])
        for pod, claim in islice(((pod, claim) for planned, claim in made for pod in planned.pods), _MOST_NOMINATIONS):
            context.events.normal(pod_subject(pod), "Nominated", f"the NodeClaim {claim.name} has been made for it")
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome

    def _report(self, decided: Provision) -> None:
        events = self._context.events
        self._refused.set(len(decided.unschedulable))
        for pod, reason in decided.unschedulable:
            events.warning(pod_subject(pod), "FailedScheduling", reason)
        fitting = ((pod, name) for name, pods in decided.existing.items() for pod in pods if pod.unschedulable)
        for pod, name in islice(fitting, _MOST_NOMINATIONS):
            events.normal(pod_subject(pod), "Nominated", f"it fits on {name}, so no node is launched for it")
