"""Turns a group of nodes into a consolidation command, in two stages of which the second costs more.

A proposal is the scheduler's plan for the group's pods, and its saving is the most that the group can give. It becomes
a command once the model of binding has found a node for every pod, with larger replacements if need be, and the saving
that is left still reaches the minimum. Read `disruption.rebinding` and `disruption.savings` next.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.labels import HOSTNAME, SPOT
from nodeyard.disruption.blockers import Blocker
from nodeyard.disruption.candidates import DisruptionCandidates, place_pods, unschedulable_reason
from nodeyard.disruption.commands import Candidate, Command, EvictionSteps, dollars
from nodeyard.disruption.memory import launch_inputs
from nodeyard.disruption.rebinding import Rebinding
from nodeyard.disruption.savings import SPOT_CHOICE, MinimumSavings, Thresholds, capped
from nodeyard.disruption.selection import Selection
from nodeyard.scheduling.newnodes import NewNode, rank_of
from nodeyard.scheduling.scheduler import Scheduler
from nodeyard.util.wording import count

# A command must exceed its minimum savings by more than the rounding error of sums of prices.
_ROUNDING = 1e-9
# In no simulated drain may the pods that are left over cost more than this share of the saving.
_MOST_SHORTFALL = 0.15
# Packing by price is too slow to be repeated for more pods than this.
_MOST_PODS_REPACKED = 300
# kube-scheduler fills few large replacements better than many small ones, so where the room is tight each counts as
# dearer by this share of the minimum savings for a node.
_SURCHARGE = 0.2


class Proposal(Struct, frozen=True, eq=False):
    group: tuple[Candidate, ...]
    nodes: Sequence[NewNode]
    by_price: bool
    # This is set if its nodes were selected so as to leave little room, which makes the order of evictions matter.
    is_tight: bool = False
    # This is an order of evictions to start from.
    steps: EvictionSteps = ()

    @property
    def saving(self) -> float:
        return sum(each.price or 0 for each in self.group) - rank_of(self.nodes)

    @property
    def pods(self) -> int:
        return sum(len(each.pods) for each in self.group)


class Proposer:
    def __init__(self, candidate_set: DisruptionCandidates, thresholds: Thresholds) -> None:
        self._candidate_set, self._memory = candidate_set, candidate_set.memory
        self.minimum_savings = MinimumSavings(thresholds, candidate_set.candidates)

    @cached_property
    def scheduler(self) -> Scheduler:
        return self._candidate_set.scheduler(busy=False)

    def first_fit(self, group: Sequence[Candidate]) -> Proposal | Blocker:
        self._memory.spend(group)
        schedule = place_pods(self.scheduler, group, by_price=False)
        if schedule.unschedulable_pods:
            return Blocker("pods-do-not-fit", unschedulable_reason(schedule))
        proposal = Proposal(tuple(group), schedule.nodes, by_price=False)
        return self._blocker(proposal) or proposal

    def by_price(self, group: Sequence[Candidate]) -> Proposal | None:
        """A node whose replacement would be identical is excluded, since it adds evictions and saves nothing."""
        while group:
            schedule = place_pods(self.scheduler, group, by_price=True)
            self._memory.spend(group, was_packed=bool(schedule.nodes))
            if schedule.unschedulable_pods:
                break
            changing = _without_identical_replacements(group, schedule.nodes)
            if len(changing) == len(group):
                proposal = Proposal(tuple(group), schedule.nodes, by_price=True)
                return None if self._blocker(proposal) else proposal
            group = changing
        return None

    def selected(self, selection: Selection) -> Proposal | None:
        group = selection.group
        if selection.worth < self._minimum(Proposal(group, (), by_price=True)):
            return None
        schedule = Rebinding(self._candidate_set, group, self._surcharge).launch_beside(selection.bound, by_price=True)
        proposal = Proposal(group, schedule.nodes, by_price=True, is_tight=True)
        return None if schedule.unschedulable_pods or self._blocker(proposal) else proposal

    def repeated(self, command: Command, group: Sequence[Candidate]) -> Proposal | None:
        """Proposes a tight command's replacements and order again, if nothing that they were planned from differs."""
        if len(group) < len(command.candidates) or command.launch_inputs != launch_inputs(self.scheduler):
            return None
        keys = {pod.key for candidate in group for pod in candidate.pods}
        nodes = [each.node for each in command.planned_claims if each.node]
        nodes = [node.holding(tuple(pod for pod in node.pods if pod.key in keys)) for node in nodes]
        proposal = Proposal(tuple(group), nodes, by_price=True, is_tight=True, steps=command.steps)
        return None if not keys or self._blocker(proposal) else proposal

    def command(self, proposal: Proposal, *, to_beat: float = 0, merge_steps: bool = False) -> Command | Blocker:
        """Its replacements are planned again only while it saves more than `to_beat`.

        Merging steps shortens the drain. It takes further simulations, so it is for a command about to start.
        """
        group, surcharge = proposal.group, self._surcharge if proposal.is_tight else None
        rebinding = Rebinding(self._candidate_set, group, surcharge, proposal.steps)
        most = sum(each.price or 0 for each in group) - max(self.minimum_savings.of(group), to_beat)
        by_price = proposal.by_price and proposal.pods <= _MOST_PODS_REPACKED
        nodes = rebinding.replacements(proposal.nodes, most, by_price=by_price)
        if nodes is not None and not self._blocker(proposal := replace(proposal, nodes=nodes)):
            shortfalls = rebinding.shortfalls(nodes)
            slack = proposal.saving - fmean(shortfalls) - self._minimum(proposal)
            if not any(shortfalls) or (slack > 0 and max(shortfalls) <= _MOST_SHORTFALL * proposal.saving):
                result = self._within_price(proposal, slack)
                if isinstance(result, Blocker):
                    return result
                steps = rebinding.merged_steps(nodes) if merge_steps and not any(shortfalls) else rebinding.steps
                inputs = launch_inputs(self.scheduler) if proposal.is_tight else None
                return replace(result, steps=steps, shortfall=fmean(shortfalls), launch_inputs=inputs)
        pods = count(proposal.pods, "pod")
        message = f"its {pods} could fit elsewhere, but as kube-scheduler binds them, too little would be saved"
        return Blocker("no-cheaper-node", message)

    @property
    def _surcharge(self) -> float:
        return _SURCHARGE * self.minimum_savings.of_changing(1)

    def _minimum(self, proposal: Proposal) -> float:
        """Where a budget keeps commands small, their small savings can add up, so they need not show in the bill."""
        group, minimum = proposal.group, self.minimum_savings.of(proposal.group, proposal.nodes)
        room, taken = self._candidate_set.room("Underutilized", group), Counter(each.pool.name for each in group)
        is_at_budget = any(taken[pool] >= left for pool, left in room.items())
        changed = len(group) + len(proposal.nodes)
        return minimum if is_at_budget else max(minimum, self.minimum_savings.of_changing(changed))

    def _blocker(self, proposal: Proposal) -> Blocker | None:
        """Deleting a node of unknown price saves whatever that price is."""
        group, nodes, saving = proposal.group, proposal.nodes, proposal.saving
        unpriced = any(candidate.price is None for candidate in group)
        if nodes and (unpriced or any(node.offering.rank is None for node in nodes)):
            return Blocker("price-unknown", "its pods need a new node, and not every price is known")
        minimum, pods = self._minimum(proposal), count(proposal.pods, "pod")
        # Where many pods are packed anew, a node of one type may well be needed again, as in another zone.
        changing = len(_without_identical_replacements(group, nodes))
        if nodes and (saving <= _ROUNDING or changing < (1 if proposal.is_tight else len(group))):
            message = f"no other node has room for all of its {pods}, and no cheaper node holds the rest"
            return Blocker("no-cheaper-node", message)
        if saving < minimum + _ROUNDING and not (unpriced and len(group) == 1):
            message = f"moving its {pods} would save {dollars(saving)} an hour, and is worth it from {dollars(minimum)}"
            return Blocker("minimum-savings", message)
        if _is_spot_to_spot(proposal) and not self._candidate_set.snapshot.settings.gate("SpotToSpotConsolidation"):
            message = "a cheaper spot node would do, but the feature gate SpotToSpotConsolidation is off"
            return Blocker("spot-to-spot", message)
        return None

    def _within_price(self, proposal: Proposal, slack: float) -> Command | Blocker:
        group, nodes = proposal.group, proposal.nodes
        choice = SPOT_CHOICE if _is_spot_to_spot(proposal) and len(group) == 1 else 1
        planned_claims = self._candidate_set.planned_claims(nodes, group)
        if planned_claims is None:
            return Blocker("launch-pending", "its replacement has to wait for launches that are under way")
        # Pods that were planned elsewhere can be bound to a replacement, so the prediction holds only in its zone.
        constraints = (each for candidate in group for pod in candidate.pods for each in pod.requirements.constraints)
        in_zone = any(each.required and each.key != HOSTNAME for each in constraints)
        allowed = [
            capped(node, (node.offering.rank or 0) + slack / len(nodes), choice=choice, in_zone=in_zone)
            for node in nodes
        ]
        if any(each is None for each in allowed):
            needed = f"the {SPOT_CHOICE} that a spot node needs" if choice > 1 else "minValues asks for"
            message = f"there are fewer cheaper instance types than {needed}"
            return Blocker("spot-to-spot" if choice > 1 else "min-values", message)
        narrowed = (replace(planned, requirements=each) for planned, each in zip(planned_claims, allowed, strict=True))
        return Command("Underutilized", group, tuple(narrowed))


def _is_spot_to_spot(proposal: Proposal) -> bool:
    all_spot = all(candidate.capacity_type == SPOT for candidate in proposal.group)
    return all_spot and any(node.capacity_type == SPOT for node in proposal.nodes)


def _without_identical_replacements(group: Sequence[Candidate], nodes: Sequence[NewNode]) -> list[Candidate]:
    new = Counter((node.instance_type.name, node.capacity_type) for node in nodes)
    kept = set()
    for candidate in sorted(group, key=lambda each: -each.eviction_cost):
        if new[candidate.instance_type, candidate.capacity_type]:
            new[candidate.instance_type, candidate.capacity_type] -= 1
            kept.add(candidate)
    return [candidate for candidate in group if candidate not in kept]
