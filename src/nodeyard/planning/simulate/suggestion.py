"""Finds a requirement for one NodePool that makes Karpenter's nodes cheaper.

Each requirement that `narrowing` proposes is screened by scheduling alone, which is quick. Of those that get nearly all
of the best saving, the one that leaves the most instance types is checked by settling the cluster with it and without
it, since consolidation alone may save as much. If that fails, the one that leaves the fewest is.
Read `patches.py` next.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.requirements import Requirement
from nodeyard.apis.unstructured import Json
from nodeyard.disruption.settling import Settlement
from nodeyard.model.plan import PoolPlan
from nodeyard.planning.simulate import narrowing
from nodeyard.planning.simulate.patches import with_pool_patch
from nodeyard.planning.simulate.runs import settle_under_karpenter
from nodeyard.planning.simulate.scenario import Scenario
from nodeyard.planning.simulate.snapshot import scenario_snapshot
from nodeyard.scheduling.karpenter.launches import Launches, later_launches
from nodeyard.state.snapshot import ClusterSnapshot

# With more pending pods than this, settling takes too long to be done unasked.
MOST_PODS = 2000
_MOST_POOLS = 3
_MOST_OF_THE_SAVING = 0.9
# An edit is suggested only if it saves this share of the settled price.
_LEAST_SAVING = 0.03
_EFFORT = 30_000
_PRICE_DIGITS = 6


class SuggestedEdit(Struct, frozen=True, kw_only=True, rename="camel"):
    """Prices are Karpenter's, in US dollars an hour for the whole cluster, once its consolidation has run."""

    object: str
    # This is the requirement to add, and the merge patch that adds it.
    requirement: Mapping[str, Any]
    patch: Mapping[str, Any]
    # The NodePool allows this many instance types without the requirement, and with it.
    instance_types_before: int
    instance_types: int
    price_before: float
    price: float
    nodes: int
    # If this is false, the simulation of consolidation stopped at its limit, and either price may fall further.
    is_settled: bool


class _Screened(NamedTuple):
    plan: PoolPlan
    requirement: Json
    instance_types: int
    saving: float


def suggest_edit(scenario: Scenario, cheaper: Mapping[str, set[str]]) -> SuggestedEdit | None:
    """`cheaper` has the instance types that nodeyard launches, by NodePool.

    Returns None if no requirement saves much without leaving more pods pending.
    """
    if len(scenario.workloads.pending) > MOST_PODS:
        return None
    screened = list(_screened(scenario, cheaper))
    if not screened:
        return None
    best = max(each.saving for each in screened)
    near = [each for each in screened if each.saving >= _MOST_OF_THE_SAVING * best]
    near.sort(key=lambda each: -each.instance_types / len(each.plan.instance_types))
    snapshot = scenario_snapshot(scenario)
    before = _settled(scenario, snapshot)
    tried = (near[0], near[-1])[: len(near)]
    return next(filter(None, (_checked(scenario, snapshot, before, each) for each in tried)), None)


def _checked(
    scenario: Scenario, snapshot: ClusterSnapshot, before: Settlement, screened: _Screened
) -> SuggestedEdit | None:
    plan, requirement, instance_types, _ = screened
    patch = narrowing.requirements_patch([*narrowing.written_requirements(plan.pool.source.data), requirement])
    after = _settled(scenario, with_pool_patch(scenario.planner, snapshot, plan.name, patch))
    if len(after.pending) > len(before.pending) or after.price > (1 - _LEAST_SAVING) * before.price:
        return None
    return SuggestedEdit(
        object=plan.pool.source.object,
        requirement=requirement,
        patch=patch,
        instance_types_before=len(plan.instance_types),
        instance_types=instance_types,
        price_before=round(before.price, _PRICE_DIGITS),
        price=round(after.price, _PRICE_DIGITS),
        nodes=len(after.nodes),
        is_settled=not (before.stopped or after.stopped),
    )


def _settled(scenario: Scenario, snapshot: ClusterSnapshot) -> Settlement:
    return settle_under_karpenter(scenario, snapshot, _EFFORT).median


def _screened(scenario: Scenario, cheaper: Mapping[str, set[str]]) -> Iterator[_Screened]:
    """Yields the requirements that lower the price of Karpenter's launches, for the NodePools that cost the most."""
    before = _launches(scenario)
    written = [plan for plan in scenario.pools if plan.pool.source.kind == plan.pool.KIND and plan.pool.source.data]
    nodes = {plan.name: [node for node in before.nodes if node.pool == plan.name] for plan in written}
    by_price = sorted(written, key=lambda plan: -sum(node.price or 0.0 for node in nodes[plan.name]))
    for plan in (plan for plan in by_price[:_MOST_POOLS] if nodes[plan.name]):
        ours = [each.labels for each in plan.instance_types if each.name in cheaper.get(plan.name, ())]
        for requirements in narrowing.caps([node.instance_type.labels for node in nodes[plan.name]]):
            yield from _ever_tighter(scenario, before, plan, requirements)
        yield from _ever_tighter(scenario, before, plan, list(narrowing.only_those_of(ours)))


def _ever_tighter(
    scenario: Scenario, before: Launches, plan: PoolPlan, requirements: Sequence[Json]
) -> Iterator[_Screened]:
    """Stops at the first requirement that leaves more pods pending."""
    for written in requirements:
        requirement = Requirement.of(written["key"], written["operator"], written["values"])
        kept = tuple(each for each in plan.instance_types if requirement.allows(each.labels.get(requirement.key)))
        if len(kept) == len(plan.instance_types):
            continue
        pools = [replace(plan, instance_types=kept) if other is plan else other for other in scenario.pools]
        after = _launches(scenario._replace(pools=pools))
        if len(after.unschedulable) > len(before.unschedulable):
            return
        if after.price < before.price and all(node.price is not None for node in after.nodes):
            yield _Screened(plan, written, len(kept), before.price - after.price)


def _launches(scenario: Scenario) -> Launches:
    scheduler = scenario.scheduler()
    first = scheduler.karpenter(scenario.workloads.pending)
    launches = Launches(first.nodes, first.existing, first.unschedulable)
    return later_launches(scheduler, launches) or launches
