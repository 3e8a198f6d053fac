"""Chooses the drifted nodes to replace next.

A NodePool is proven once a node that it launched after the drift has become ready. Until then none of its nodes goes
without a new one, so a bad image stops the rollout before it has taken any capacity away. After that, empty nodes go
first, and pods may move onto existing nodes. During a launch backoff one node is tried at a time. Read
`state.launchbackoff` next for when a NodePool backs off.
"""

from collections.abc import Sequence
from datetime import datetime

from nodeyard.apis.conditions import DRIFTED, LAUNCHED, is_true, true_since
from nodeyard.disruption.blockers import Blocker
from nodeyard.disruption.candidates import BLOCKED, DisruptionCandidates, place_pods, unschedulable_reason
from nodeyard.disruption.commands import Candidate, Command
from nodeyard.scheduling.scheduler import Scheduler
from nodeyard.state.plannedclaims import PlannedNodeClaim

# The nodes of one command wait for all its replacements. Further commands follow at once, as far as budgets allow.
_MAX_NODES_PER_COMMAND = 10


def replace_drifted(candidate_set: DisruptionCandidates) -> Command | None:
    """Takes one NodePool at a time, starting with the nodes that have been drifted for longest."""
    now, by_pool = candidate_set.snapshot.now, dict[str, list[Candidate]]()
    drifted = candidate_set.in_open_pools("Drifted", candidate_set.eligible["Drifted"])
    for candidate in sorted(drifted, key=lambda each: (true_since(each.claim, DRIFTED) or now, each.name)):
        by_pool.setdefault(candidate.pool.name, []).append(candidate)
    return next(
        filter(None, (_Rollout(candidate_set, candidates).next_command() for candidates in by_pool.values())), None
    )


class _Rollout:
    def __init__(self, candidate_set: DisruptionCandidates, candidates: Sequence[Candidate]) -> None:
        self._candidate_set, self._candidates, self._pool = candidate_set, candidates, candidates[0].pool
        self._backoff = candidate_set.snapshot.pools[self._pool.name].backoff
        self._state_nodes = [
            state_node for state_node in candidate_set.scheduling.state_nodes if state_node.pool == self._pool.name
        ]
        self._most = 1 if self._backoff else candidate_set.allowed_disruptions.left(self._pool, "Drifted")

    def next_command(self) -> Command | None:
        if self._backoff and not self._backoff.room:
            command = None
        elif self._pool.spec.replicas is not None:
            command = self._static()
        else:
            command = self._trial() if self._backoff else self._proven() or self._unproven()
        if self._backoff and not command:
            self._block_all(Blocker("launch-backoff", f"it has drifted, but {self._backoff.why}"))
        return command

    def _block_all(self, blocker: Blocker) -> None:
        for candidate in self._candidates:
            self._candidate_set.block(candidate, BLOCKED, blocker)

    def _static(self) -> Command | None:
        limit = self._pool.spec.limits.get("nodes")
        most = self._most if limit is None else min(self._most, limit.value - len(self._state_nodes))
        if most > 0:
            # Each node has a command of its own, since nothing ties its replacement to another's.
            empty_first = min(self._candidates, key=lambda each: bool(each.pods))
            return Command("Drifted", (empty_first,), (PlannedNodeClaim(self._pool),))
        self._block_all(Blocker("limits", "it has drifted, but limits.nodes leaves no room for its replacement"))
        return None

    def _trial(self) -> Command | None:
        """Replaces one node with a new one of the same NodePool. If that becomes ready, the launch backoff ends."""
        command = self._on_new_nodes()
        if command and any(planned.pool.name == self._pool.name for planned in command.planned_claims):
            return command
        return None

    def _proven(self) -> Command | None:
        proof = self._last_good_launch()
        proven = [each for each in self._candidates if proof and (true_since(each.claim, DRIFTED) or proof) <= proof]
        return self._empty(proven) or (self._together(self._candidate_set.scheduler(), proven) if proven else None)

    def _unproven(self) -> Command | None:
        """A launching node that no pod waits for, as from a command that a restart rolled back, is a trial already."""
        trials = self._trials()
        if trials <= self._candidate_set.scheduling.nominated and (command := self._on_new_nodes()):
            return command
        if not trials:
            # No launch is under way and none can be tried, as with empty nodes or a NodePool at its limits.
            return self._empty(self._candidates) or self._together(self._candidate_set.scheduler(), self._candidates)
        self._block_all(
            Blocker("launch-pending", "it has drifted, and waits for a new node of its NodePool to be ready")
        )
        return None

    def _on_new_nodes(self) -> Command | None:
        return self._together(self._candidate_set.scheduler(existing=False), self._candidates, report=False)

    def _trials(self) -> set[str]:
        """Returns the NodePool's nodes that are launching and have not drifted."""
        scheduling = self._candidate_set.scheduling
        starting = (m for m in self._state_nodes if not m.is_initialized and scheduling.nodes[m.name].takes_pods)
        return {
            state_node.name for state_node in starting if state_node.claim and not is_true(state_node.claim, DRIFTED)
        }

    def _last_good_launch(self) -> datetime | None:
        good = (m.claim for m in self._state_nodes if m.claim and m.is_ready and not is_true(m.claim, DRIFTED))
        return max(filter(None, (true_since(claim, LAUNCHED) for claim in good)), default=None)

    def _empty(self, candidates: Sequence[Candidate]) -> Command | None:
        empty = [candidate for candidate in candidates if not candidate.pods]
        return Command("Drifted", tuple(empty[: self._most])) if empty else None

    def _together(self, scheduler: Scheduler, candidates: Sequence[Candidate], report: bool = True) -> Command | None:
        """Replaces the first few nodes whose pods have somewhere to go, or as many of those as can go at once."""
        group: list[Candidate] = []
        for candidate in (each for each in candidates if each.pods):
            alone = place_pods(scheduler, [candidate], by_price=False)
            if not alone.unschedulable_pods:
                group.append(candidate)
            elif report:
                blocker = Blocker("pods-do-not-fit", f"it has drifted, but {unschedulable_reason(alone)}")
                self._candidate_set.block(candidate, BLOCKED, blocker)
            if len(group) >= min(self._most, _MAX_NODES_PER_COMMAND):
                break
        while group:
            schedule = place_pods(scheduler, group, by_price=True)
            if (
                not schedule.unschedulable_pods
                and (planned_claims := self._candidate_set.planned_claims(schedule.nodes, group)) is not None
            ):
                return Command("Drifted", tuple(group), planned_claims)
            group = group[: len(group) // 2]
        return None
