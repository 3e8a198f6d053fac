"""Finds nodes to delete, or to replace with cheaper ones, and records why each of the others stays.

Empty nodes need no search. For the rest, each candidate is first tried alone with first fit, which is quick, starting
with the highest price for each pod evicted. Those that could go alone are then tried in growing groups. If none could,
the candidates are packed by price, halved repeatedly, and then the most expensive are tried for a split into several
cheaper ones. These proposals are checked against the model of binding, the most promising first. A command's worth is
its saving less a charge for evictions and launches. Pods that one command moves may be moved again by the next, so in a
small cluster the best is then improved by adding, dropping and swapping nodes. Last, `disruption.selection` looks for a
better one among all the candidates at once. It sees more than first fit where pods are small, and less where they are
large.

The search is bounded by a count of steps and not by a timeout, so one cluster always gives one answer. What an earlier
search found is not simulated again while it holds; `disruption.memory` decides that. Packing by price is slow, so on a
large cluster only the first search, and then one an hour, packs all of those groups.

This is nodeyard's own search, which can replace nodes with several new ones. Karpenter's is predicted in
`disruption.karpenter`, and the spot-to-spot rule is the same in both. Read `disruption.proposals` next.
"""

from collections.abc import Iterator, Sequence

from nodeyard.apis.labels import SPOT
from nodeyard.disruption.blockers import Blocker
from nodeyard.disruption.candidates import UNCONSOLIDATABLE, DisruptionCandidates
from nodeyard.disruption.commands import Candidate, Command
from nodeyard.disruption.proposals import Proposal, Proposer
from nodeyard.disruption.savings import FEW_NODES, Thresholds
from nodeyard.disruption.selection import Selection, Selector
from nodeyard.scheduling.newnodes import NewNode, rank_of

_MAX_NODES_PER_COMMAND = 100
# At most this many nodes are tried for a split into several cheaper ones.
_MOST_SPLITS = 20
# Up to this many candidates every search is thorough. With more, most searches pack one group at most.
_ALWAYS_THOROUGH, _FEW = 50, 8
# A command is improved node by node until this many pods have been simulated for it.
_IMPROVING_PODS = 12_000
# The nodes of a command are selected once for each of these shares of a node that kube-scheduler may leave unused.
_HEADROOMS = 0.01, 0.025, 0.045
# No further selection is checked once this many pods have been simulated for them.
_PODS_SELECTED = 20_000


def delete_empty(candidate_set: DisruptionCandidates) -> Command | None:
    empty = candidate_set.in_open_pools("Empty", candidate_set.eligible["Empty"])
    chosen = candidate_set.within_budgets("Empty", sorted(empty, key=lambda each: (-(each.price or 0), each.name)))
    if not chosen:
        return None
    # Later commands' replacements may overlap as far as these nodes have lowered the bill.
    _highest_price(candidate_set)
    return Command("Empty", tuple(chosen))


def consolidate(candidate_set: DisruptionCandidates, thresholds: Thresholds) -> Command | None:
    return _Search(candidate_set, thresholds).best()


def explain(candidate: Candidate, candidate_set: DisruptionCandidates, thresholds: Thresholds) -> Blocker | None:
    """Returns what a simulation has against consolidating this node alone, whatever the rules say of it."""
    return _Search(candidate_set, thresholds).explain(candidate)


def confirm(command: Command, candidate_set: DisruptionCandidates, thresholds: Thresholds) -> Command | None:
    """Computes the command again for those of its nodes that still qualify. Returns None if it is no longer valid."""
    proposed = {candidate.claim.metadata.uid for candidate in command.candidates}
    group = candidate_set.within_budgets(
        command.reason, [c for c in candidate_set.eligible[command.reason] if c.claim.metadata.uid in proposed]
    )
    if not group or command.reason == "Empty":
        return Command("Empty", tuple(group)) if group else None
    return _Search(candidate_set, thresholds).again(command, group)


class _Search:
    def __init__(self, candidate_set: DisruptionCandidates, thresholds: Thresholds) -> None:
        self._candidate_set, self._memory = candidate_set, candidate_set.memory
        self._proposer = Proposer(candidate_set, thresholds)
        self._charges = self._proposer.minimum_savings.charges(_highest_price(candidate_set))

    def best(self) -> Command | None:
        candidates = self._candidate_set.in_open_pools("Underutilized", self._candidate_set.eligible["Underutilized"])
        candidates.sort(key=lambda each: (-(each.price or 0) / (1 + each.eviction_cost), each.name))
        self._memory.is_behind = False
        if not candidates:
            return None
        self._memory.observe(self._proposer.scheduler, self._candidate_set.snapshot.now)
        is_thorough = len(candidates) <= _ALWAYS_THOROUGH or self._memory.take_thorough_turn()
        singles, stuck = self._one_by_one(candidates, is_thorough)
        movable = [candidate for candidate in candidates if candidate not in stuck]
        leading = self._candidate_set.within_budgets("Underutilized", movable)[:_MAX_NODES_PER_COMMAND]
        splits = [[each] for each in sorted(movable, key=lambda each: -(each.price or 0))[:_MOST_SPLITS]]
        if singles:
            # A large cluster may never run out of single nodes, and so would never have its groups packed.
            also_packed = leading if is_thorough and len(candidates) > _ALWAYS_THOROUGH else []
            command = self._best_of([*singles, *self._groups_of(singles, also_packed, is_thorough)])
            self._memory.is_behind |= command is None
        elif is_thorough:
            command = self._by_price(list(_halves(leading))) or self._by_price(splits)
        else:
            command = self._by_price([*_halves(leading[:_FEW]), *splits], most=1)
        if len(self._candidate_set.nodes) > FEW_NODES:
            return command
        command = self._selected(command and self._improved(command, movable), movable, singles)
        nodes = [each.node for each in command.planned_claims if each.node] if command else []
        return command and (self._ahead_of(command.candidates, nodes, singles) or command)

    def explain(self, candidate: Candidate) -> Blocker | None:
        self._memory.observe(self._proposer.scheduler, self._candidate_set.snapshot.now)
        known = self._memory.recall("first-fit", [candidate])
        if known:
            return known.blocker
        proposal = self._alone(candidate)
        result = proposal if isinstance(proposal, Blocker) else self._proposer.command(proposal)
        return result if isinstance(result, Blocker) else None

    def again(self, command: Command, group: Sequence[Candidate]) -> Command | None:
        best, most_new, proposer = None, len(command.planned_claims), self._proposer
        repeated = proposer.repeated(command, group) if command.launch_inputs else None
        same = proposer.command(repeated, merge_steps=True) if repeated else None
        if isinstance(same, Command) and len(same.planned_claims) <= most_new:
            return same
        found = proposer.first_fit(group), proposer.by_price(group) if most_new else None
        for proposal in sorted((each for each in found if isinstance(each, Proposal)), key=self._promise, reverse=True):
            if best is None or self._promise(proposal) > self._worth(best):
                result = self._proposer.command(proposal, merge_steps=True)
                if isinstance(result, Command) and len(result.planned_claims) <= most_new:
                    best = max(best or result, result, key=self._worth)
        return best

    def _one_by_one(self, candidates: Sequence[Candidate], is_thorough: bool) -> tuple[list[Proposal], set[Candidate]]:
        """Returns single-node proposals, up to the budgets, and the nodes with a pod that fits nowhere else.

        A search that is not thorough looks for no more proposals once those that it has cannot go together.
        """
        room, proposals, stuck = self._candidate_set.room("Underutilized", candidates), list[Proposal](), set()
        has_enough, next_check = False, _FEW
        for candidate, known in zip(candidates, self._memory.recall_all("first-fit", candidates), strict=True):
            if known and known.blocker:
                result: Proposal | Blocker = known.blocker
            elif room[candidate.pool.name] and not has_enough:
                result = self._alone(candidate)
            else:
                continue
            if isinstance(result, Blocker):
                self._candidate_set.block(candidate, UNCONSOLIDATABLE, result)
                if result.reason == "pods-do-not-fit":
                    stuck.add(candidate)
                continue
            proposals.append(result)
            room[candidate.pool.name] -= 1
            has_enough = len(proposals) == _MAX_NODES_PER_COMMAND
            if len(proposals) == next_check and not is_thorough:
                has_enough = isinstance(self._proposer.first_fit([each.group[0] for each in proposals]), Blocker)
                next_check *= 2
        return proposals, stuck

    def _alone(self, candidate: Candidate) -> Proposal | Blocker:
        result = self._proposer.first_fit([candidate])
        if isinstance(result, Blocker):
            self._memory.remember("first-fit", [candidate], result)
        return result

    def _groups_of(
        self, singles: Sequence[Proposal], also_packed: Sequence[Candidate], is_thorough: bool
    ) -> Iterator[Proposal]:
        """Nodes that can each go alone may all count on the same room. First fit shows quickly how many can go."""
        alone, most = [each.group[0] for each in singles], max(singles, key=self._promise)
        for group in reversed(list(_halves(alone))):
            proposal = self._proposer.first_fit(group)
            if isinstance(proposal, Blocker):
                break
            yield proposal
            most = proposal
        # First fit puts pods on few large nodes, which can hide that each of these nodes has a cheaper replacement.
        groups: list[Sequence[Candidate]] = []
        if is_thorough:
            groups += [[each.group[0] for each in singles if each.nodes], *_halves(also_packed)]
        if most.nodes and (is_thorough or len(most.group) > 1):
            groups.append(most.group)
        yield from filter(None, map(self._proposer.by_price, dict.fromkeys(map(tuple, groups))))

    def _by_price(self, groups: Sequence[Sequence[Candidate]], most: int | None = None) -> Command | None:
        """Packs the groups that are not known to fail, or only `most` of them, those tried longest ago."""
        due = self._memory.due("by-price", groups, most)
        command = self._best_of([proposal for group in due if (proposal := self._proposer.by_price(group))])
        for group in () if command else due:
            self._memory.remember("by-price", group, None)
        return command

    def _best_of(self, proposals: Sequence[Proposal]) -> Command | None:
        """Binding can only lower a proposal's worth, so those that promise less than the best command are skipped."""
        best, singles_left = None, _FEW
        is_large = len(self._candidate_set.candidates) > FEW_NODES
        for proposal in sorted(proposals, key=self._promise, reverse=True):
            is_single = len(proposal.group) == 1 and not proposal.by_price
            if best and (self._promise(proposal) <= self._worth(best) or (is_large and is_single)):
                break
            if is_single and not singles_left:
                continue
            singles_left -= is_single
            result = self._proposer.command(proposal)
            if isinstance(result, Command):
                best = max(best or result, result, key=self._worth)
            elif is_single:
                self._memory.remember("first-fit", proposal.group, result)
                self._candidate_set.block(proposal.group[0], UNCONSOLIDATABLE, result)
        return best

    def _improved(self, best: Command, movable: Sequence[Candidate]) -> Command:
        until, tried = self._memory.pods_spent + _IMPROVING_PODS, {frozenset(best.candidates)}
        start, neighbours = best, _neighbours(best.candidates, movable)
        while self._memory.pods_spent < until and (group := next(neighbours, None)):
            most = sum(each.price or 0 for each in group) - self._charges.of(group)
            if most <= self._worth(best) or frozenset(group) in tried or not self._is_allowed(group):
                continue
            tried.add(frozenset(group))
            proposal = self._proposer.first_fit(group)
            if isinstance(proposal, Proposal) and (better := self._better(proposal, best)):
                best, neighbours = better, _neighbours(better.candidates, movable)
        if best is not start and best.planned_claims and (packed := self._proposer.by_price(best.candidates)):
            return self._better(packed, best) or best
        return best

    def _better(self, proposal: Proposal, best: Command) -> Command | None:
        if self._promise(proposal) <= self._worth(best):
            return None
        result = self._proposer.command(proposal)
        return result if isinstance(result, Command) and self._worth(result) > self._worth(best) else None

    def _is_allowed(self, group: Sequence[Candidate]) -> bool:
        return len(group) == len(self._candidate_set.within_budgets("Underutilized", group)[:_MAX_NODES_PER_COMMAND])

    def _selected(
        self, best: Command | None, movable: Sequence[Candidate], singles: Sequence[Proposal]
    ) -> Command | None:
        """The selection with the most headroom is the likeliest to hold, and the others must then do better."""
        priced = [each for each in movable if each.price is not None]
        if len(priced) < 2 or (not best and self._memory.recall("selected", priced)):
            return best
        selections, until = list(self._selections(priced, best)), self._memory.pods_spent + _PODS_SELECTED
        for selection in reversed(selections):
            least = self._worth(best) if best else 0
            is_due = selection.worth > least and self._memory.pods_spent < until
            if is_due and (proposal := self._proposer.selected(selection)) and self._promise(proposal) > least:
                if ahead := self._ahead_of(proposal.group, proposal.nodes, singles):
                    return ahead
                result = self._proposer.command(proposal, to_beat=least + self._charges.of(proposal.group))
                if isinstance(result, Command):
                    best = max(best or result, result, key=self._worth)
        if not best:
            self._memory.remember("selected", priced, None)
        return best

    def _selections(self, candidates: Sequence[Candidate], best: Command | None) -> Iterator[Selection]:
        least = max(self._worth(best) if best else 0, self._proposer.minimum_savings.of_changing(1))
        room = self._candidate_set.room("Underutilized", candidates)
        budgets = {pool: min(left, _MAX_NODES_PER_COMMAND) for pool, left in room.items()}
        settings = self._candidate_set.snapshot.settings
        selector = Selector(
            self._proposer.scheduler,
            candidates,
            budgets,
            preferences=settings.preference_policy == "Respect",
            may_launch=settings.gate("SpotToSpotConsolidation") or any(c.capacity_type != SPOT for c in candidates),
        )
        for headroom in _HEADROOMS:
            self._memory.spend(candidates)
            selection = selector.select(self._charges, headroom)
            if not selection or selection.worth <= least:
                break
            yield selection

    def _ahead_of(
        self, group: Sequence[Candidate], nodes: Sequence[NewNode], singles: Sequence[Proposal]
    ) -> Command | None:
        """Where several replacements would raise the bill too far, returns a command for one of the nodes alone.

        If it can, that saves enough to pay for the overlap of the others, with no launch and few evictions.
        """
        most = self._charges.most_overlap
        excess = rank_of(nodes) - most if len(nodes) > 1 and len(group) > 1 else 0
        own = [each for each in singles if excess > 0 and each.group[0] in group and rank_of(each.nodes) <= most]
        own.sort(key=lambda each: (max(excess - each.saving, 0), len(each.nodes), each.pods))
        results = map(self._proposer.command, own[:_FEW])
        return next((each for each in results if isinstance(each, Command) and each.launch_price <= most), None)

    def _promise(self, proposal: Proposal) -> float:
        return proposal.saving - self._charges.of(proposal.group, len(proposal.nodes), rank_of(proposal.nodes))

    def _worth(self, command: Command) -> float:
        """Pods that are left over also wait for their nodes, so the price of those counts twice."""
        charged = self._charges.of(command.candidates, len(command.planned_claims), command.launch_price)
        return command.saving - command.shortfall - charged


def _highest_price(candidate_set: DisruptionCandidates) -> float:
    price = sum(each.price or 0 for each in candidate_set.candidates)
    return candidate_set.memory.highest_price(price, candidate_set.snapshot.now)


def _halves(candidates: Sequence[Candidate]) -> Iterator[Sequence[Candidate]]:
    """Yields all these nodes, their first half, half of that, and so on down to two."""
    size = len(candidates)
    while size > 1:
        yield candidates[:size]
        size = (size + 1) // 2


def _neighbours(group: Sequence[Candidate], movable: Sequence[Candidate]) -> Iterator[list[Candidate]]:
    """Yields the group without a node, with one more, and with one swapped. `movable` has the best nodes first."""
    inside = [each for each in reversed(movable) if each in group]
    outside = [each for each in movable if each not in group]
    fewer = [[each for each in group if each is not dropped] for dropped in inside]
    yield from filter(None, fewer)
    yield from ([*group, added] for added in outside)
    swaps = sorted(((i, j) for i in range(len(fewer)) for j in range(len(outside))), key=sum)
    yield from ([*fewer[i], outside[j]] for i, j in swaps)
