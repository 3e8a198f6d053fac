"""Finds the nodes that the workloads among some manifests need, with their planned price."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.findings import Finding, in_order
from nodeyard.apis.labels import SPOT
from nodeyard.apis.skipped import Skipped
from nodeyard.model.plan import PoolPlan
from nodeyard.model.schedulers import SchedulerName
from nodeyard.planning.document import assumed_document, document, resources_document
from nodeyard.planning.planner import Planner
from nodeyard.planning.simulate.comparison import causes, differs_much, left_pending
from nodeyard.planning.simulate.scenario import read_scenario
from nodeyard.planning.simulate.settled import Settled, settled_document, settled_outcomes
from nodeyard.planning.simulate.staticpools import static_findings
from nodeyard.planning.simulate.suggestion import SuggestedEdit
from nodeyard.planning.simulate.workloads.autoscalers import Scale
from nodeyard.planning.simulate.workloads.kinds import AUTOSCALERS
from nodeyard.planning.simulate.workloads.unmodelled import unmodelled
from nodeyard.rules.simulate import NOT_MODELLED, PRICE_UNKNOWN
from nodeyard.scheduling.karpenter.launches import Launches, first_launches, later_launches
from nodeyard.scheduling.newnodes import NewNode
from nodeyard.scheduling.nominations import pods_to_nominate
from nodeyard.scheduling.reasons import SchedulingError
from nodeyard.scheduling.scheduler import Schedule, Scheduler
from nodeyard.util.quantity import Resources
from nodeyard.util.wording import count

_PRICE_DIGITS = 6
# This is as many instance types as one launch asks a cloud for.
_TYPES_LISTED = 60
# A maximum is often set far above any load, and simulating more pods than this unasked would take too long.
_MOST_SCALED_PODS = 20_000


class PlannedNode(Struct, frozen=True, kw_only=True):
    pool: str
    instance_type: str
    zone: str
    capacity_type: str
    # The price is the instance's list price, and the cost is that of the whole node.
    price: float | None
    cost: float | None
    estimated: bool
    # Each pod is written as `namespace/name`.
    pods: tuple[str, ...]
    # These are the requests of its pods, DaemonSet pods included.
    requests: Resources
    allocatable: Resources
    # These are the cheapest other instance types that fit the same pods, in order.
    alternatives: tuple[str, ...]


class UnschedulablePod(Struct, frozen=True):
    pod: str
    reason: str
    # The NodePool that came nearest is first.
    pools: tuple[SchedulingError, ...]


class Outcome(Struct, frozen=True, kw_only=True):
    """What one scheduler launches for the pending pods."""

    price: float | None
    cost: float | None
    estimated: bool
    nodes: int
    unschedulable_pods: int
    planned: tuple[PlannedNode, ...]
    # These are the least and the most that the simulated runs cost, where chance made a difference.
    price_range: tuple[float, float] | None = None
    # This is the whole cluster once that scheduler's consolidation has run, if that was asked for.
    settled: Settled | None = None

    @property
    def unpriced_nodes(self) -> int:
        return sum(node.price is None for node in self.planned)


class Outcomes(Struct, frozen=True):
    karpenter: Outcome
    nodeyard: Outcome


class Simulation(Struct, frozen=True, kw_only=True):
    """Prices are planned, in US dollars an hour, for the new nodes that have one; None if no new node has."""

    # The nodes, the unschedulable pods and the price below are this scheduler's.
    scheduler: SchedulerName
    nodes: tuple[PlannedNode, ...]
    # These are the pods that go to each existing node.
    existing: Mapping[str, tuple[str, ...]]
    unschedulable: tuple[UnschedulablePod, ...]
    price: float | None
    cost: float | None
    # This is set if the price or the cost of any node is an estimate.
    estimated: bool
    # This is a bound on the price, not on the cost.
    lower_bound: float | None
    nodeyard: Outcome
    karpenter: Outcome
    # This is set if later passes of Karpenter place pods that its first leaves pending. It includes the first.
    karpenter_later: Outcome | None
    # These sentences say why Karpenter's price is much higher than nodeyard's, if it is.
    causes: tuple[str, ...]
    # nodeyard's operator could not nominate this many pods to their planned nodes, and so may launch other nodes.
    pods_not_nominated: int = 0
    # This is a NodePool edit that saves under Karpenter, if one was asked for and found.
    edit: SuggestedEdit | None = None
    # Under `minimum` and `maximum`, this is what is launched with every autoscaled workload at that bound.
    autoscaled: Mapping[str, Outcomes] = {}
    # This many of the instance types that the NodePools allow have no price.
    unpriced_types: int
    assumed: Mapping[str, Mapping[str, str]]
    findings: tuple[Finding, ...]
    # These files and objects may describe nodes, and were not examined.
    skipped: tuple[Skipped, ...] = ()

    @property
    def settled(self) -> Settled | None:
        return (self.karpenter if self.scheduler == "karpenter" else self.nodeyard).settled

    @property
    def unpriced_nodes(self) -> int:
        return sum(node.price is None for node in self.nodes)


def simulate(planner: Planner, scheduler: SchedulerName = "nodeyard", settle: bool = False) -> Simulation:
    """The manifests must have been loaded with `WORKLOAD_KINDS`."""
    scenario = read_scenario(planner)
    pools, workloads, both = scenario.pools, scenario.workloads, scenario.scheduler()
    static = scenario.static
    ours = both.schedule(workloads.pending)
    first = first_launches(both, workloads.pending)
    last = later_launches(both, first)
    nodeyard, karpenter = _outcome(ours, static), _outcome(first, static)
    if settle:
        by_karpenter, by_nodeyard = settled_outcomes(scenario)
        karpenter, nodeyard = replace(karpenter, settled=by_karpenter), replace(nodeyard, settled=by_nodeyard)
    chosen, outcome = (first, karpenter) if scheduler == "karpenter" else (ours, nodeyard)
    static_price = sum(node.price or 0.0 for node in static.values())
    findings = [
        *planner.findings(),
        *(finding for pool in pools for finding in pool.findings),
        *workloads.findings,
        *unmodelled(planner.manifests, workloads, both.offering_tables, ours),
        *_about_pools(pools, outcome.planned),
        *static_findings(pools, planner.settings),
        *(left_pending(workloads, last, ours) if last else ()),
    ]
    return Simulation(
        scheduler=scheduler,
        nodes=outcome.planned,
        existing={
            name: tuple(sorted(pod.key for pod in pods)) for name, pods in chosen.existing.items() if name not in static
        },
        unschedulable=tuple(
            UnschedulablePod(entry.pod.key, entry.reason, entry.errors) for entry in chosen.unschedulable
        ),
        price=outcome.price,
        cost=outcome.cost,
        estimated=outcome.estimated,
        lower_bound=None
        if outcome.price is None
        else round(_lower_bound(both, ours, chosen) + static_price, _PRICE_DIGITS),
        nodeyard=nodeyard,
        karpenter=karpenter,
        karpenter_later=_outcome(last, static) if last and len(last.unschedulable) < len(first.unschedulable) else None,
        causes=tuple(causes(last or first, ours)) if differs_much(last or first, ours) else (),
        pods_not_nominated=sum(len(node.pods) - len(pods_to_nominate(node.pods)) for node in ours.nodes),
        unpriced_types=len(
            {
                instance_type.name
                for pool in pools
                for instance_type in pool.instance_types
                if instance_type.price is None
            }
        ),
        assumed=planner.assumed,
        findings=in_order(findings),
    )


def with_autoscaled(simulation: Simulation, planner: Planner) -> Simulation:
    """Adds what is launched at the autoscalers' bounds, if the input has an autoscaler with its workload."""
    if not planner.manifests.documents_of(AUTOSCALERS):
        return simulation
    found: dict[str, Outcomes] = {}
    findings = list(simulation.findings)
    autoscalers = read_scenario(planner).workloads.autoscalers
    bounds: tuple[Scale, ...] = ("minimum", "maximum") if autoscalers else ()
    for scale in bounds:
        if scale == "maximum" and sum(each.maximum for each in autoscalers) > _MOST_SCALED_PODS:
            largest = max(autoscalers, key=lambda each: each.maximum)
            message = f"the autoscalers allow more than {_MOST_SCALED_PODS:,} pods, so their maximum is not simulated"
            findings.append(largest.source.finding(NOT_MODELLED, ("spec",), message, "simulate a part"))
            continue
        scenario = read_scenario(planner, scale)
        both, pending = scenario.scheduler(), scenario.workloads.pending
        first = first_launches(both, pending)
        found[scale] = Outcomes(
            karpenter=_outcome(later_launches(both, first) or first, scenario.static),
            nodeyard=_outcome(both.schedule(pending), scenario.static),
        )
    return replace(simulation, autoscaled=found, findings=in_order(findings))


def _outcome(result: Schedule | Launches, static: Mapping[str, NewNode]) -> Outcome:
    """The `static` nodes were existing ones to the scheduler, and are new to the user."""
    kept = [node.holding(result.existing.get(name, ())) for name, node in static.items()]
    nodes = sorted(map(_planned, (*result.nodes, *kept)), key=lambda n: (n.pool, n.instance_type, n.zone, n.pods))
    has_price = not nodes or any(node.price is not None for node in nodes)
    fixed = sum(node.price or 0.0 for node in kept)
    prices = [round(price + fixed, _PRICE_DIGITS) for price in result.prices] if isinstance(result, Launches) else []
    return Outcome(
        price=round(result.price + fixed, _PRICE_DIGITS) if has_price else None,
        cost=round(sum(node.cost or 0.0 for node in nodes), _PRICE_DIGITS) if has_price else None,
        estimated=any(node.estimated for node in nodes),
        nodes=len(nodes),
        unschedulable_pods=len(result.unschedulable),
        planned=tuple(nodes),
        price_range=(prices[0], prices[-1]) if has_price and len(set(prices)) > 1 else None,
    )


def _lower_bound(scheduler: Scheduler, ours: Schedule, chosen: Schedule | Launches) -> float:
    """Returns the bound for the pods that the chosen scheduler placed."""
    if chosen is ours or {entry.pod for entry in chosen.unschedulable} == set(ours.unschedulable_pods):
        return ours.lower_bound
    batches = (*chosen.existing.values(), *(node.pods for node in chosen.nodes))
    return scheduler.schedule(pod for pods in batches for pod in pods).lower_bound


def _planned(node: NewNode) -> PlannedNode:
    return PlannedNode(
        pool=node.pool,
        instance_type=node.instance_type.name,
        zone=node.zone,
        capacity_type=node.capacity_type,
        price=node.price,
        cost=node.offering.cost,
        estimated=node.offering.estimated,
        pods=tuple(sorted(pod.key for pod in node.pods)),
        requests=node.requests,
        allocatable=node.instance_type.allocatable,
        alternatives=tuple(
            instance_type.name
            for instance_type in node.instance_types[:_TYPES_LISTED]
            if instance_type is not node.instance_type
        ),
    )


def _about_pools(pools: Sequence[PoolPlan], nodes: Sequence[PlannedNode]) -> Iterator[Finding]:
    for plan in pools:
        source, own = plan.pool.source, [node for node in nodes if node.pool == plan.name]
        if unpriced := sum(node.price is None for node in own):
            message = f"no price is known for {count(unpriced, 'node')}, chosen by size and excluded from the total"
            yield source.finding(PRICE_UNKNOWN, (), message, "pass --live, or current prices with --prices")
        elif own and {o.price for t in plan.instance_types for o in t.offerings if o.capacity_type == SPOT} == {None}:
            message = "the NodePool would launch spot, whose prices are not known here: its nodes are priced on demand"
            yield source.finding(PRICE_UNKNOWN, (), message, "pass --live, or a snapshot with --facts", severity="note")


def simulation_document(simulation: Simulation) -> dict[str, Any]:
    """Returns the plain data of `simulate -o json`, whose fields are a public contract."""
    return document(
        simulation.findings,
        simulation.skipped,
        assumed=assumed_document(simulation.assumed),
        nodes=[
            {
                "pool": node.pool,
                "instanceType": node.instance_type,
                "zone": node.zone,
                "capacityType": node.capacity_type,
                **_amounts(node),
                "pods": list(node.pods),
                "requests": resources_document(node.requests),
                "allocatable": resources_document(node.allocatable),
                "alternatives": list(node.alternatives),
            }
            for node in simulation.nodes
        ],
        existingNodes=[{"name": name, "pods": list(pods)} for name, pods in simulation.existing.items()],
        unschedulable=[
            {
                "pod": entry.pod,
                "reason": entry.reason,
                "pools": [{"pool": m.pool, "constraint": m.constraint, "reason": m.message} for m in entry.pools],
            }
            for entry in simulation.unschedulable
        ],
        **_amounts(simulation),
        lowerBound=simulation.lower_bound,
        settledPrice=simulation.settled.price if simulation.settled else None,
        scheduler=simulation.scheduler,
        nodeyard=_outcome_document(simulation.nodeyard),
        karpenter=_outcome_document(simulation.karpenter),
        karpenterLater=simulation.karpenter_later and _outcome_document(simulation.karpenter_later),
        causes=list(simulation.causes),
        edit=simulation.edit and msgspec.to_builtins(simulation.edit),
        autoscaled={
            scale: {"karpenter": _outcome_document(each.karpenter), "nodeyard": _outcome_document(each.nodeyard)}
            for scale, each in simulation.autoscaled.items()
        },
        unpricedTypes=simulation.unpriced_types,
        unpricedNodes=simulation.unpriced_nodes,
    )


def _amounts(priced: PlannedNode | Outcome | Simulation) -> dict[str, Any]:
    return {"price": priced.price, "cost": priced.cost, **({"estimated": True} if priced.estimated else {})}


def _outcome_document(outcome: Outcome) -> dict[str, Any]:
    return {
        **_amounts(outcome),
        "nodes": outcome.nodes,
        "unschedulablePods": outcome.unschedulable_pods,
        "priceRange": outcome.price_range and list(outcome.price_range),
        "settled": outcome.settled and settled_document(outcome.settled),
    }
