"""Searches for a disruption command: for empty nodes first, then for drifted ones, and then for a saving.

A consolidation command is computed again after a pause, and starts only if it is still valid, because pods come and go
during a search. The decisions are in the `disruption` package. Read `execution` next, which carries them out.
"""

import logging
from datetime import timedelta

from nodeyard.apis.budgets import REASONS
from nodeyard.disruption.blockers import DisruptionHistory, consolidatable_at
from nodeyard.disruption.budgets import AllowedDisruptions
from nodeyard.disruption.candidates import BLOCKED, DisruptionCandidates
from nodeyard.disruption.commands import Command
from nodeyard.disruption.consolidation import confirm, consolidate, delete_empty
from nodeyard.disruption.drift import replace_drifted
from nodeyard.disruption.memory import SearchMemory
from nodeyard.disruption.preview import commands_once_released
from nodeyard.disruption.savings import FEW_NODES, Thresholds
from nodeyard.operator.context import ControllerContext, class_ref
from nodeyard.operator.disruption.consolidatable import PodEvents
from nodeyard.operator.disruption.execution import Executor, announce
from nodeyard.operator.disruption.observer import Observer
from nodeyard.operator.objects import POOLS, subject
from nodeyard.operator.runtime.cloud import in_thread
from nodeyard.state.nodepools import ALLOW_DISRUPTION
from nodeyard.state.snapshot import ClusterSnapshot

log = logging.getLogger(__name__)

# A search that found nothing is repeated after this many seconds, or sooner if something changes.
_REST = 300
# Events are kept for an hour, so a node always has one that says what blocks it.
_REPEAT_EVENT_SECONDS = 3000
# Events are sent in order, and those of commands must not wait behind thousands of others.
_MAX_EVENTS_PER_PASS = 250
# A search made while pods are leaving sees only some of the nodes that can go, and its pods would land on the others.
# So it waits if this share of the nodes is about to become eligible, for at most so many pauses of validation. A
# proposal gives way to a new search if that share has become eligible since, but not twice in a row.
_NEWLY_ELIGIBLE, _MOST_PAUSES = 0.2, 4


class Disrupter:
    def __init__(self, context: ControllerContext) -> None:
        self._context, self._observer = context, context.shared(Observer)
        self._executor, self._pod_events = Executor(context), PodEvents(context)
        self._thresholds = Thresholds(context.options.least_saving_per_pod, context.options.least_saving_percent / 100)
        self._memory = SearchMemory()
        self._proposed: Command | None = None
        # These nodes were eligible when it was proposed, and this says that the one before it was dropped as outdated.
        self._searched: set[str] = set()
        self._has_restarted = False
        self._waiting_since: float | None = None
        self._suspended = False
        self._next_preview = 0.0
        # This says until when there is no need to search, and what could end that with no object changing.
        self._rest: tuple[float, object] | None = None
        # For each node, this has the blocker that was last reported, and when.
        self._reported: dict[str, tuple[str, float]] = {}
        metrics = context.runtime.metrics
        self._decisions = metrics.counter(
            "karpenter_voluntary_disruption_decisions_total",
            "Disruption commands started.",
            "decision",
            "reason",
            "consolidation_type",
        )
        self._eligible = metrics.gauge(
            "karpenter_voluntary_disruption_eligible_nodes", "Nodes that only a budget or a price blocks.", "reason"
        )
        context.runtime.controller("disruption", self._reconcile, backoff=(1, 60)).queue.add("")
        self._observer.on_change(self._wake)

    def _wake(self) -> None:
        self._rest = None

    async def _reconcile(self, _: str) -> float:
        context, interval = self._context, self._context.options.disruption_seconds
        if self._is_suspended():
            return min(interval, 1)
        if self._proposed:
            await self._confirm()
            return 0
        started, timed = context.clock.monotonic(), self._timed_state()
        if self._rest and started < self._rest[0] and timed == self._rest[1]:
            return interval
        self._rest = started + _REST, timed
        try:
            if await self._search():
                return 0
        except BaseException:
            self._wake()
            raise
        if self._proposed:
            for candidate in self._proposed.candidates:
                announce(context, candidate, "ConsolidationCandidate", f"{self._proposed.reason}: {self._proposed}")
            return context.options.confirm_seconds
        # A large cluster is always changing, and must not keep a core busy with searches.
        return max(interval, min(2 * (context.clock.monotonic() - started), 6 * interval))

    def _is_suspended(self) -> bool:
        stale = self._context.runtime.stale()
        if stale and not self._suspended:
            causes = "; ".join(f"{plural}: {problem}" for plural, problem in stale.items())
            log.warning("voluntary disruption is suspended while a cache is stale (%s)", causes)
        elif self._suspended and not stale:
            log.info("voluntary disruption has resumed")
        self._suspended = bool(stale)
        if stale:
            self._proposed = None
            self._wake()
        return self._suspended

    def _timed_state(self) -> object:
        """Returns the budgets that are closed by their schedules, and the backoffs that are running."""
        context, empty = self._context, AllowedDisruptions((), self._context.clock.now())
        pools = [found.valid for found in context.pools.all() if found.valid and context.manages(class_ref(found))]
        closed = [
            (context.launch_backoffs.of(pool.name), *(empty.is_closed(pool, reason) for reason in REASONS))
            for pool in pools
        ]
        return closed, self._executor.backoffs()

    async def _search(self) -> bool:
        """Returns True if a command has started. Consolidation can take long, so provisioning does not wait for it."""
        async with self._observer.deciding:
            candidate_set = await self._find_candidates()
            if candidate_set is None:
                self._wake()
                return False
            for reason, eligible in candidate_set.eligible.items():
                self._eligible.labels(reason.lower()).set(len(eligible))
            command = await in_thread(lambda: delete_empty(candidate_set) or replace_drifted(candidate_set))
            begun = command is not None and command.reason == "Drifted" and await self._start(command)
        waits = self._executor.is_moving_pods and len(candidate_set.nodes) <= FEW_NODES
        if command is None and (waits or self._waits_for_more_nodes(candidate_set)):
            self._wake()
        elif command is None:
            command = await in_thread(consolidate, candidate_set, self._thresholds)
            if self._memory.is_behind:
                self._wake()
        self._proposed = command if command and command.reason != "Drifted" else None
        self._searched = _consolidatable(candidate_set)
        self._report(candidate_set, command)
        if self._context.options.dry_run:
            await self._preview(candidate_set.snapshot)
        return begun

    async def _preview(self, snapshot: ClusterSnapshot) -> None:
        context = self._context
        if context.clock.monotonic() < self._next_preview:
            return
        commands = await in_thread(commands_once_released, snapshot, self._thresholds)
        self._next_preview = context.clock.monotonic() + (_REST if commands else 0)
        for command in commands:
            pools = sorted(
                {each.pool.name for each in command.candidates if snapshot.pools[each.pool.name].awaits_release}
            )
            context.runtime.kube.guard.admits(
                f"{command}, once you annotate NodePool {' and '.join(pools)} with {ALLOW_DISRUPTION}=true"
            )

    async def _confirm(self) -> None:
        proposed, self._proposed = self._proposed, None
        assert proposed
        async with self._observer.deciding:
            candidate_set = await self._find_candidates()
            command = None
            if candidate_set and not self._is_outdated(proposed, candidate_set):
                command = await in_thread(confirm, proposed, candidate_set, self._thresholds)
            if not (candidate_set and command):
                self._wake()
            elif await self._start(command) and command.reason == "Underutilized":
                claims = [candidate.claim.name for candidate in command.candidates]
                await in_thread(
                    self._observer.cooldown.record_command, candidate_set.snapshot, claims, command.pods, command.saving
                )
        kept = {candidate.name for candidate in command.candidates} if command else set()
        for candidate in proposed.candidates:
            if candidate.name in kept:
                announce(self._context, candidate, "ConsolidationApproved", f"{proposed.reason}: {command}")
            else:
                blocked = candidate_set.blocked.get(candidate.name) if candidate_set else None
                why = blocked.message if blocked else "the cluster has changed"
                announce(self._context, candidate, "ConsolidationRejected", f"on a second look it stays: {why}")

    def _is_outdated(self, proposed: Command, candidate_set: DisruptionCandidates) -> bool:
        has_grown = len(_consolidatable(candidate_set) - self._searched) > _NEWLY_ELIGIBLE * len(candidate_set.nodes)
        self._has_restarted = proposed.reason == "Underutilized" and has_grown and not self._has_restarted
        return self._has_restarted

    def _waits_for_more_nodes(self, candidate_set: DisruptionCandidates) -> bool:
        now, soon = self._context.clock.monotonic(), timedelta(seconds=self._context.options.confirm_seconds)
        since = now if self._waiting_since is None else self._waiting_since
        waits = is_about_to_change(candidate_set, soon)
        self._waiting_since = since if waits and now < since + _MOST_PAUSES * soon.total_seconds() else None
        return self._waiting_since is not None

    async def _find_candidates(self) -> DisruptionCandidates | None:
        snapshot = await self._observer.observe()
        if snapshot is None or self._is_suspended():
            return None
        events, backoffs, cooldown = self._pod_events.last_events(), self._executor.backoffs(), self._observer.cooldown

        def find() -> DisruptionCandidates:
            history = DisruptionHistory(events, backoffs, cooldown.cooling_down(snapshot))
            return DisruptionCandidates(snapshot, history, self._memory)

        return await in_thread(find)

    async def _start(self, command: Command) -> bool:
        if begun := await self._executor.start(command):
            self._decisions.labels(command.decision, command.reason.lower(), command.consolidation_type).inc()
        return begun

    def _report(self, candidate_set: DisruptionCandidates, command: Command | None) -> None:
        context, now = self._context, self._context.clock.monotonic()
        disrupted = {candidate.name for candidate in command.candidates} if command else set()
        self._reported = {name: last for name, last in self._reported.items() if now < last[1] + _REPEAT_EVENT_SECONDS}
        news = [
            blocked
            for name, blocked in candidate_set.blocked.items()
            if name not in disrupted and self._is_news(name, blocked.message)
        ]
        for blocked in news[:_MAX_EVENTS_PER_PASS]:
            self._reported[blocked.candidate.name] = blocked.message, now
            announce(context, blocked.candidate, blocked.event, blocked.message)
        if len(news) > _MAX_EVENTS_PER_PASS:
            self._wake()
        for name, message in candidate_set.closed.items():
            if self._is_news(f"pool/{name}", message):
                self._reported[f"pool/{name}"] = message, now
                context.events.normal(
                    subject(POOLS, candidate_set.snapshot.pools[name].pool.metadata), BLOCKED, message
                )

    def _is_news(self, about: str, message: str) -> bool:
        return about not in self._reported or self._reported[about][0] != message


def is_about_to_change(candidate_set: DisruptionCandidates, soon: timedelta) -> bool:
    """Returns whether a search a little later is likely to find a better command."""
    nodes, nominated = candidate_set.nodes, candidate_set.state.nominated
    if _eligible_within(soon, candidate_set) > _NEWLY_ELIGIBLE * len(nodes):
        return True
    # Nodes that are on their way for pending pods will attract the evicted ones too.
    is_growing = any(not nodes[name].is_initialized for name in nominated)
    # Nodes that are going take up the budget, and a command that lacks it leaves pods to be moved twice.
    is_shrinking = any(node.is_marked_for_deletion for node in nodes.values())
    return len(nodes) <= FEW_NODES and (is_growing or is_shrinking)


def _eligible_within(time: timedelta, candidate_set: DisruptionCandidates) -> int:
    """Counts the nodes whose `consolidateAfter` has yet to end, and ends within this time."""
    events, now = candidate_set.state.history.pod_events, candidate_set.snapshot.now
    ends = (consolidatable_at(each.claim, each.pool, events.get(each.name)) for each in candidate_set.candidates)
    return sum(end is not None and now < end <= now + time for end in ends)


def _consolidatable(candidate_set: DisruptionCandidates) -> set[str]:
    return {each.name for each in (*candidate_set.eligible["Empty"], *candidate_set.eligible["Underutilized"])}
