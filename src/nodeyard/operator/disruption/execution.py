"""Carries out disruption commands: it marks the nodes, creates their replacements, waits for those, and then deletes.

Commands live in memory only. To roll one back is to forget it, because a mark that no command explains is removed, as
it is after a restart. No node is deleted while a cache is stale, nor on the word of a cache: see `view`. Read
`nodeclaim.termination` next for what happens to a deleted NodeClaim.
"""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodeyard.apis.conditions import DISRUPTION_REASON, DRIFTED, INITIALIZED, is_true
from nodeyard.apis.core import Node
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.taints import DISRUPTED
from nodeyard.disruption.blockers import migration_blocker, node_do_not_disrupt, pod_do_not_disrupt, waits_for_pods
from nodeyard.disruption.budgets import AllowedDisruptions
from nodeyard.disruption.candidates import BLOCKED
from nodeyard.disruption.commands import Candidate, Command
from nodeyard.kube.resources import NODES
from nodeyard.operator.conditions import StatusEdit
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.disruption.evictionorder import EvictionOrder
from nodeyard.operator.disruption.observer import Observer
from nodeyard.operator.disruption.savings import SavingsMetrics
from nodeyard.operator.disruption.view import ClusterView, cached_view, read_view
from nodeyard.operator.nodepool.hashes import awaits_release
from nodeyard.operator.objects import CLAIMS, if_unchanged, subject, taints_field
from nodeyard.state.eviction import EvictionBlockers
from nodeyard.state.launchbackoff import is_overdue
from nodeyard.state.statenode import StateNode
from nodeyard.util.wording import some

log = logging.getLogger(__name__)

_MARKED = "marked"
_FIRST_BACKOFF, _LONGEST_BACKOFF = timedelta(minutes=1), timedelta(minutes=30)


@dataclass(eq=False)
class _RunningCommand:
    command: Command
    deadline: datetime
    # These are the names of its NodeClaims, or None while they are being created.
    replacements: list[str] | None = None


@dataclass
class _DisruptionBackoff:
    why: str
    pause: timedelta
    until: datetime


def announce(context: ControllerContext, candidate: Candidate, reason: str, message: str) -> None:
    for about in (subject(NODES, candidate.node.metadata), subject(CLAIMS, candidate.claim.metadata)):
        context.events.normal(about, reason, message)


class Executor:
    def __init__(self, context: ControllerContext) -> None:
        self._context, self._observer = context, context.shared(Observer)
        self._cached = cached_view(context, self._observer.pdbs)
        self._order, self._savings = context.shared(EvictionOrder), SavingsMetrics(context)
        self._running: list[_RunningCommand] = []
        self._backoffs: dict[str, _DisruptionBackoff] = {}
        self._marked = context.claims.index(lambda claim: _MARKED if _is_marked(claim) else None)
        self._tainted = context.nodes.index(lambda node: _MARKED if node.has_taint(DISRUPTED) else None)
        self._queue = context.runtime.controller("disruption.queue", self._reconcile, backoff=(1, 10)).queue
        context.claims.on_change(self._claim_changed)
        context.nodes.on_change(lambda _, old, new: self._queue.add("") if new and new.has_taint(DISRUPTED) else None)

    def backoffs(self) -> dict[str, str]:
        """Returns why the last command was rolled back, for each NodeClaim that is in its disruption backoff."""
        now = self._context.clock.now()
        return {name: backoff.why for name, backoff in self._backoffs.items() if now < backoff.until}

    @property
    def is_moving_pods(self) -> bool:
        """Whether a consolidation command waits for its replacements, or is evicting its pods in order."""
        return bool(self._order.nodes) or any(running.command.steps for running in self._running)

    async def start(self, command: Command) -> bool:
        """Returns False in a dry run, and if a NodePool has been edited since the command was decided."""
        context = self._context
        pools = [each.pool for each in command.candidates] + [planned.pool for planned in command.planned_claims]
        if not (
            all(map(self._observer.is_current, pools))
            and context.runtime.kube.guard.admits(f"{command} ({command.reason})")
        ):
            return False
        timeout = timedelta(seconds=context.options.launch_seconds) + context.launch_backoffs.initialization_timeout
        running = _RunningCommand(command, context.clock.now() + timeout)
        self._running.append(running)
        try:
            for candidate in command.candidates:
                await self._mark(candidate, command)
            running.replacements = await self._launch(command)
        finally:
            if running.replacements is None:
                self._running.remove(running)
            self._queue.add("")
        return running.replacements is not None

    async def _mark(self, candidate: Candidate, command: Command) -> None:
        context = self._context
        if node := context.nodes.get(candidate.name):
            await self._taint(node, wanted=True)
        if claim := context.claims.get(candidate.claim.name):
            edit = StatusEdit(claim, context.clock.now())
            edit.set(DISRUPTION_REASON, True, command.reason, str(command))
            await edit.write(context.claims)

    async def _taint(self, node: Node, *, wanted: bool) -> None:
        if node.has_taint(DISRUPTED) != wanted:
            taints = [taint for taint in node.taints if taint.identity != DISRUPTED.identity] + [DISRUPTED] * wanted
            patch = if_unchanged(node.metadata) | {"spec": {"taints": taints_field(taints)}}
            await self._context.nodes.patch(node.name, patch)

    async def _launch(self, command: Command) -> list[str] | None:
        context = self._context
        log.info("%s: %s", command.reason, command)
        self._savings.record_start(command)
        outcomes = await self._observer.place(command.planned_claims, command.reason.lower())
        claims = [outcome for outcome in outcomes if isinstance(outcome, NodeClaim)]
        if len(claims) < len(outcomes):
            error = next((each for each in outcomes if isinstance(each, BaseException)), "its NodePool has changed")
            self._roll_back(command, f"a replacement could not be made: {error}")
            return None
        names = [claim.name for claim in claims]
        for claim in claims:
            context.events.normal(
                subject(CLAIMS, claim.metadata), "DisruptionLaunching", f"{command.reason}: {command}"
            )
        for candidate in command.candidates if claims else ():
            announce(context, candidate, "DisruptionWaitingReadiness", f"{command.reason}: waiting for {some(names)}")
        return names

    def _claim_changed(self, name: str, _old: NodeClaim | None, new: NodeClaim | None) -> None:
        if new is None:
            self._backoffs.pop(name, None)
        if self._running or (new and _is_marked(new)):
            self._queue.add("")

    async def _reconcile(self, _: str) -> float | None:
        for running in [each for each in self._running if each.replacements is not None]:
            if await self._advance(running):
                self._running.remove(running)
                for planned, name in zip(running.command.planned_claims, running.replacements or (), strict=True):
                    if claim := self._cached.alive(name):
                        self._savings.record_replacement(running.command, planned, claim)
        await self._clear_stray_marks()
        return 1 if self._running else None

    async def _advance(self, running: _RunningCommand) -> bool:
        """Returns True once the command has ended, one way or the other."""
        command = running.command
        if self._context.runtime.stale():
            return False
        due = self._due(running, self._cached)
        if due:
            due = self._due(running, await read_view(self._context, self._observer.pdbs, command))
        if due is None:
            return True
        self._order.begin(command.steps, [candidate.name for candidate, _ in due])
        for candidate, claim in due:
            announce(self._context, candidate, "DisruptionTerminating", f"{command.reason}: {command}")
            await self._context.delete_claim(claim, command.reason.lower(), str(command))
            self._savings.record_deletion(command, candidate)
        return not any(self._cached.alive(each.claim.name) for each in command.candidates)

    def _due(self, running: _RunningCommand, view: ClusterView) -> list[tuple[Candidate, NodeClaim]] | None:
        """Returns the nodes to delete now, or None if none is left or the command has been rolled back."""
        command, names = running.command, running.replacements or []
        left = [(each, claim) for each in command.candidates if (claim := view.alive(each.claim.name))]
        if not left:
            return None
        errors = [self._replacement_error(name, view) for name in names]
        eviction = EvictionBlockers(view.pdbs(), self._context.clock.now())
        errors += [self._new_blocker(command, *pair, view, eviction) for pair in left]
        if self._context.clock.now() > running.deadline:
            errors.append("it did not end in time")
        if why := next(filter(None, errors), None):
            self._roll_back(command, why)
            return None
        ready = all((claim := view.alive(name)) and is_true(claim, INITIALIZED) for name in names)
        return self._within_budgets(command, left, view) if ready else []

    def _replacement_error(self, name: str, view: ClusterView) -> str | None:
        claim = view.alive(name)
        if claim is None:
            return f"its replacement {name} has gone"
        if is_overdue(claim, self._context.clock.now(), self._context.launch_backoffs.initialization_timeout):
            return f"its replacement {name} did not become ready"
        return f"its replacement {name} has drifted" if is_true(claim, DRIFTED) else None

    def _new_blocker(
        self, command: Command, candidate: Candidate, claim: NodeClaim, view: ClusterView, eviction: EvictionBlockers
    ) -> str | None:
        """Returns what has come to block the node since it was chosen.

        A PodDisruptionBudget that is only used up for now is left to the drain, which waits for it.
        """
        now, found = self._context.clock.now(), view.pool(candidate.pool.name)
        if found is None or found.valid is None:
            return f"NodePool {candidate.pool.name} has gone or is not valid"
        if AllowedDisruptions((), now).is_closed(found.valid, command.reason):
            return AllowedDisruptions((), now).rejection(found.valid, command.reason)
        if command.reason == "Drifted" and not is_true(claim, DRIFTED):
            return f"{candidate.name} matches its NodePool again"
        node = StateNode(claim, view.node(candidate.name), view.pods_on(candidate.name))
        if command.reason == "Empty" and node.movable:
            return f"a pod has been bound to {candidate.name}"
        pods = node.pods if waits_for_pods(node, command.reason) else []
        blockers = [*node_do_not_disrupt(node), *pod_do_not_disrupt(pods, now)]
        if awaits_release(self._context, found.metadata, [claim]):
            blockers += migration_blocker(candidate.pool.name, node.pods)
        if blockers:
            return blockers[0].message
        stuck = next(filter(eviction.blocks_indefinitely, pods), None)
        return f"a PodDisruptionBudget never allows the eviction of {stuck.key}" if stuck else None

    def _within_budgets(
        self, command: Command, left: list[tuple[Candidate, NodeClaim]], view: ClusterView
    ) -> list[tuple[Candidate, NodeClaim]]:
        """Budgets may block some of the nodes, since others may have failed since the command started."""
        allowed_disruptions = AllowedDisruptions(view.state_nodes(), self._context.clock.now(), marked=False)
        room, due = dict[str, int](), []
        for candidate, claim in left:
            found, node = view.pool(candidate.pool.name), view.node(candidate.name)
            if found and found.valid:
                room.setdefault(found.valid.name, allowed_disruptions.left(found.valid, command.reason))
                # One that is not ready is counted against the budget already.
                room[found.valid.name] -= (takes_room := bool(node and node.ready))
                if room[found.valid.name] >= 0 or not takes_room:
                    due.append((candidate, claim))
        return due

    def _roll_back(self, command: Command, why: str) -> None:
        log.warning("rolling back the disruption command to %s: %s", command, why)
        message = f"its last disruption command was rolled back, because {why}"
        for candidate in (each for each in command.candidates if self._cached.alive(each.claim.name)):
            last = self._backoffs.get(candidate.claim.name)
            pause = min(2 * last.pause, _LONGEST_BACKOFF) if last else _FIRST_BACKOFF
            self._backoffs[candidate.claim.name] = _DisruptionBackoff(message, pause, self._context.clock.now() + pause)
            announce(self._context, candidate, BLOCKED, message)

    async def _clear_stray_marks(self) -> None:
        context = self._context
        for node in self._tainted[_MARKED]:
            claims = context.claims_with(node.provider_id)
            if claims and not node.metadata.deletion_timestamp and all(map(self._is_stray, claims)):
                await self._taint(node, wanted=False)
        for claim in self._marked[_MARKED]:
            if self._is_stray(claim):
                edit = StatusEdit(claim, context.clock.now())
                edit.remove(DISRUPTION_REASON)
                await edit.write(context.claims)

    def _is_stray(self, claim: NodeClaim) -> bool:
        disrupted = (each.claim.name for running in self._running for each in running.command.candidates)
        return (
            bool(self._context.own_claim(claim.name) and self._cached.alive(claim.name)) and claim.name not in disrupted
        )


def _is_marked(claim: NodeClaim) -> bool:
    return is_true(claim, DISRUPTION_REASON) and not claim.metadata.deletion_timestamp
