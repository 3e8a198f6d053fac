"""Predicts the disruption commands that Karpenter itself would start.

Karpenter has four methods: empty nodes, drift, several nodes at once, and one node. Its consolidation differs from ours
in that it takes the first command that saves anything, simulates with its own scheduler, and launches at most one
replacement. The rules in `disruption.blockers` are shared. Karpenter decides this in `emptiness.go`, `drift.go`,
`staticdrift.go`, `multinodeconsolidation.go`, `singlenodeconsolidation.go` and `consolidation.go` of
`pkg/controllers/disruption`.

Karpenter starts from its first candidate after every command, which takes it hours on a large cluster. With more than
`EXACT_UP_TO` candidates we keep its rules but not that order: a node that has failed goes to the back of the queue, and
the search for several nodes pauses after it has failed. Read `disruption.settling` next.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, zip_longest

from msgspec.structs import replace

from nodeyard.apis.budgets import Reason
from nodeyard.apis.conditions import DRIFTED, true_since
from nodeyard.apis.labels import SPOT
from nodeyard.disruption.blockers import Blocker
from nodeyard.disruption.candidates import BLOCKED, UNCONSOLIDATABLE, DisruptionCandidates, unschedulable_reason
from nodeyard.disruption.commands import Candidate, Command, dollars
from nodeyard.disruption.savings import SPOT_CHOICE, MinimumSavings, Thresholds
from nodeyard.scheduling.inputs.amounts import amounts_of
from nodeyard.scheduling.inputs.cluster import NODES
from nodeyard.scheduling.karpenter.replacement import Replacement
from nodeyard.scheduling.newnodes import NewNode
from nodeyard.scheduling.scheduler import Schedule, Scheduler
from nodeyard.state.plannedclaims import PlannedNodeClaim
from nodeyard.state.pods import StatePod
from nodeyard.util.timestamps import duration_or_none, parse_timestamp
from nodeyard.util.wording import some

EXACT_UP_TO = 200
# Karpenter means to take 100 nodes at most, and its search for the largest group can take one more.
_MOST_AT_ONCE = 101
_LONGEST_PAUSE = 64
_TOO_FEW_VALUES = Blocker("min-values", "there are fewer cheaper instance types than minValues asks for")


def delete_empty(state: DisruptionCandidates) -> Command | None:
    chosen = state.within_budgets("Empty", _in_order(state, "Empty"))
    return Command("Empty", tuple(chosen)) if chosen else None


def replace_drifted(state: DisruptionCandidates) -> Command | None:
    """Takes one node: a static NodePool's first, then an empty one, then the one that has been drifted for longest."""
    drifted = state.in_open_pools("Drifted", state.eligible["Drifted"])
    if not drifted:
        return None
    now, search = state.snapshot.now, _Search(state)
    drifted.sort(key=lambda c: (c.pool.spec.replicas is None, bool(c.pods), true_since(c.claim, DRIFTED) or now))
    for candidate in drifted:
        result = search.drift(candidate) if candidate.pool.spec.replicas is None else _static_drift(candidate, state)
        if isinstance(result, Command):
            return result
        state.block(candidate, BLOCKED, result)
    return None


def consolidate_several(state: DisruptionCandidates) -> Command | None:
    """Bisects for the longest run of leading candidates that can go together."""
    leading = state.within_budgets("Underutilized", _in_order(state, "Underutilized"))[:_MOST_AT_ONCE]
    search, found = _Search(state), None
    least, most = 2, len(leading)
    while least <= most:
        size = (least + most) // 2
        result = search.consolidation(leading[:size])
        if isinstance(result, Command):
            found, least = result, size + 1
        else:
            most = size - 1
    return found


def consolidate_several_unless_paused(state: DisruptionCandidates) -> Command | None:
    """On a large cluster, each failure in a row doubles the number of searches that go without this method."""
    memory = state.memory
    if len(state.candidates) > EXACT_UP_TO and memory.multi_node_pause:
        memory.multi_node_pause -= 1
        return None
    command = consolidate_several(state)
    memory.multi_node_failures = 0 if command else memory.multi_node_failures + 1
    memory.multi_node_pause = min(2**memory.multi_node_failures - 1, _LONGEST_PAUSE)
    return command


def consolidate_one(state: DisruptionCandidates) -> Command | None:
    candidates = _in_order(state, "Underutilized")
    if len(state.candidates) > EXACT_UP_TO:
        candidates = state.memory.oldest_first("karpenter", candidates)
    elif state.state.release.alternates_nodepools:
        candidates = _alternating(candidates)
    search = _Search(state)
    for candidate in candidates:
        result = search.consolidation([candidate])
        if isinstance(result, Command):
            return result
        state.block(candidate, UNCONSOLIDATABLE, result)
    return None


def explain(candidate: Candidate, state: DisruptionCandidates) -> Blocker | None:
    """Returns what a simulation has against consolidating this node alone, whatever the rules say of it."""
    result = _Search(state).consolidation([candidate])
    return result if isinstance(result, Blocker) else None


def _in_order(state: DisruptionCandidates, reason: Reason) -> list[Candidate]:
    """Karpenter leaves the order of equal candidates to chance, and we keep the order of the input."""
    candidates = state.in_open_pools(reason, state.eligible[reason])
    if state.state.release.orders_by_savings_ratio:
        return sorted(candidates, key=lambda each: -(each.price or 0) / (1 + each.eviction_cost))
    return sorted(candidates, key=lambda each: _disruption_cost(each, state))


def _disruption_cost(candidate: Candidate, state: DisruptionCandidates) -> float:
    """The cost of evicting all of a node's pods counts for less as the node nears its expiry."""
    cost = sum(pod.eviction_cost for pod in state.nodes[candidate.name].pods)
    lifetime = duration_or_none(candidate.claim.spec.expire_after)
    created = parse_timestamp(candidate.claim.metadata.creation_timestamp)
    if not (lifetime and created):
        return cost
    return cost * min(max(1 - (state.snapshot.now - created) / lifetime, 0), 1)


def _alternating(candidates: Sequence[Candidate]) -> list[Candidate]:
    by_pool: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        by_pool.setdefault(candidate.pool.name, []).append(candidate)
    return [candidate for candidate in chain.from_iterable(zip_longest(*by_pool.values())) if candidate]


def _static_drift(candidate: Candidate, state: DisruptionCandidates) -> Command | Blocker:
    pool = candidate.pool
    limit = pool.spec.limits.get(NODES)
    if limit is not None and state.provisioner.cluster.usage[pool.name][NODES] >= limit.value:
        message = "it has drifted, but limits.nodes leaves no room for its replacement"
        return Blocker("limits", message, f"NodePool/{pool.name}")
    return Command("Drifted", (candidate,), (PlannedNodeClaim(pool),))


def _several_nodes(nodes: Sequence[NewNode]) -> Blocker:
    need, limit = f"its pods would need {len(nodes)} new nodes", "and Karpenter launches at most one for it"
    for pod in (pod for node in nodes[1:] for pod in node.pods):
        if rule := next((each for each in pod.requirements.constraints if each.kind != "affinity"), None):
            cause = "constraints" if rule.required else f"preferred {rule.kind}"
            message = f"{need} for their {cause}, {limit}: {pod.key} has {rule}"
            return Blocker("needs-several-nodes", message, f"Pod/{pod.key}")
    return Blocker("needs-several-nodes", f"{need}, {limit}")


class _Search:
    def __init__(self, state: DisruptionCandidates) -> None:
        self._state, self._memory, self._release = state, state.memory, state.state.release

    @cached_property
    def _scheduler(self) -> Scheduler:
        scheduler = self._state.scheduler(busy=not self._release.spares_busy_destinations)
        self._memory.observe(scheduler, self._state.snapshot.now)
        return scheduler

    @cached_property
    def _minimum_savings(self) -> MinimumSavings:
        return MinimumSavings(Thresholds(0, 0), self._state.candidates)

    def drift(self, candidate: Candidate) -> Command | Blocker:
        """A drifted node's pods may go to any ready node, and to any number of new ones at any price."""
        scheduler = self._state.scheduler()
        self._memory.observe(scheduler, self._state.snapshot.now)
        if (known := self._memory.recall("drift", [candidate])) and known.blocker:
            return known.blocker
        pods = candidate.pods
        if self._release.skips_unevictable_pods:
            pods = [pod for pod in pods if not self._state.state.eviction.blocks_indefinitely(pod)]
        schedule = self._simulate(scheduler, [candidate], pods)
        cause = self._unplaced([candidate], schedule) or self._over_limits(schedule.nodes)
        if cause is None:
            return self._command("Drifted", [candidate], schedule.nodes)
        blocker = replace(cause, message=f"it has drifted, but {cause.message}")
        self._memory.remember("drift", [candidate], blocker)
        return blocker

    def consolidation(self, group: Sequence[Candidate]) -> Command | Blocker:
        scheduler = self._scheduler
        if (known := self._memory.recall("karpenter", group)) and known.blocker:
            return known.blocker
        # Karpenter does not simulate a node that would save too little even if it were just deleted.
        result = self._if_balanced(Command("Underutilized", tuple(group)))
        if isinstance(result, Command):
            pods = [pod for candidate in group for pod in candidate.pods]
            result = self._evaluate(group, self._simulate(scheduler, group, pods))
        if isinstance(result, Command):
            result = self._if_balanced(result)
        if isinstance(result, Blocker):
            self._memory.remember("karpenter", group, result)
        return result

    def _simulate(self, scheduler: Scheduler, group: Sequence[Candidate], pods: Sequence[StatePod]) -> Schedule:
        self._memory.spend(group)
        return scheduler.karpenter([pod.for_scheduler() for pod in pods], [candidate.name for candidate in group])

    def _command(self, reason: Reason, group: Sequence[Candidate], nodes: Sequence[NewNode]) -> Command:
        pods = {pod.key: pod for candidate in group for pod in candidate.pods}
        planned = (PlannedNodeClaim.predicted(node, self._state.snapshot.pools, pods) for node in nodes)
        return Command(reason, tuple(group), tuple(planned))

    def _evaluate(self, group: Sequence[Candidate], schedule: Schedule) -> Command | Blocker:
        if blocker := self._unplaced(group, schedule):
            return blocker
        if not schedule.nodes:
            return self._command("Underutilized", group, ())
        if len(schedule.nodes) > 1:
            return _several_nodes(schedule.nodes)
        replacement = self._cheaper(group, schedule.nodes[0])
        if isinstance(replacement, Blocker):
            return replacement
        node = replacement.launched(self._scheduler)
        if node is None:
            return _TOO_FEW_VALUES
        return self._over_limits([node]) or self._command("Underutilized", group, [node])

    def _unplaced(self, group: Sequence[Candidate], schedule: Schedule) -> Blocker | None:
        """Karpenter prefers a node that is not initialized to a new one, and then refuses to count on it."""
        left = [*(pod for node in schedule.nodes for pod in node.pods), *schedule.unschedulable_pods]
        if expected := self._state.on_overdue_nodes(left, [candidate.name for candidate in group]):
            pod, node = min(expected.items())
            message = f"the pod {pod} would go to {node}, which is not initialized"
            return Blocker("pods-do-not-fit", message, f"Node/{node}")
        if not schedule.unschedulable_pods:
            return None
        reason = unschedulable_reason(schedule, group[0].pool.name)
        return Blocker("pods-do-not-fit", reason, f"Pod/{schedule.unschedulable[0].pod.key}")

    def _over_limits(self, nodes: Sequence[NewNode]) -> Blocker | None:
        """A simulation counts the candidates' share of a limit as free. The launch, which comes first, does not."""
        for name in dict.fromkeys(node.pool for node in nodes):
            usage = self._state.provisioner.cluster.usage.get(name, {})
            for resource, limit in amounts_of(self._state.snapshot.pools[name].pool.spec.limits).items():
                if usage.get(resource, 0) > limit:
                    message = f"NodePool {name} is over its limit on {resource}, so it launches no replacement"
                    return Blocker("limits", message, f"NodePool/{name}")
        return None

    def _cheaper(self, group: Sequence[Candidate], node: NewNode) -> Replacement | Blocker:
        replacement = Replacement.of(node)
        spot_to_spot = replacement.allows_spot and all(candidate.capacity_type == SPOT for candidate in group)
        if spot_to_spot and not self._state.snapshot.settings.gate("SpotToSpotConsolidation"):
            message = "its pods need a new spot node, and the feature gate SpotToSpotConsolidation is off"
            return Blocker("spot-to-spot", message)
        if node.price is None or any(candidate.price is None for candidate in group):
            return Blocker("price-unknown", "its pods need a new node, and not every price is known")
        if spot_to_spot:
            replacement = replacement.spot_only()
        replacement = replacement.cheaper_than(sum(candidate.price or 0 for candidate in group))
        if replacement.allows_spot:
            replacement = replacement.spot_only()
        # To replace several nodes with one like any of them would only be a worse way to delete the others.
        alike = [each.price or 0 for each in group if replacement.has_type(each.instance_type)]
        if len(group) > 1 and alike:
            replacement = replacement.cheaper_than(min(alike))
        if not replacement.offerings:
            message = f"no other node and no cheaper one can take {some([pod.key for pod in node.pods], 2)}"
            return Blocker("no-cheaper-node", message)
        if not replacement.meets_min_values:
            return _TOO_FEW_VALUES
        if not spot_to_spot or len(group) > 1:
            return replacement
        cheaper = replacement.count_types(SPOT_CHOICE)
        if cheaper < SPOT_CHOICE:
            message = (
                f"a spot node is replaced only if {SPOT_CHOICE} instance types are cheaper, and here {cheaper} are"
            )
            return Blocker("spot-to-spot", message)
        return replacement.cheapest_types(SPOT_CHOICE)

    def _if_balanced(self, command: Command) -> Command | Blocker:
        """Only the policy `Balanced` asks for a minimum saving."""
        minimum = self._minimum_savings.of(command.candidates)
        if command.saving >= minimum:
            return command
        saving = dollars(command.saving)
        message = f"it would save at most {saving} an hour, and the policy Balanced asks {dollars(minimum)}"
        return Blocker("policy", message, f"NodePool/{command.candidates[0].pool.name}")
