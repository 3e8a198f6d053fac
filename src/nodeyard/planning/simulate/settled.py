"""The result of `simulate --settle`: the cluster that each autoscaler leaves in the end."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from nodeyard.apis.labels import CAPACITY_TYPE, INSTANCE_TYPE, ZONE
from nodeyard.disruption.methods import nodeyard_methods
from nodeyard.disruption.settling import FOREVER, Settlement, settle
from nodeyard.model.instancetypes import Offering
from nodeyard.planning.simulate.runs import settle_under_karpenter
from nodeyard.planning.simulate.scenario import Scenario
from nodeyard.planning.simulate.snapshot import scenario_snapshot
from nodeyard.state.statenode import StateNode

_PRICE_DIGITS = 6


class SettledNode(Struct, frozen=True, kw_only=True):
    # This is the name of a node in the input, and None for a new one.
    name: str | None
    pool: str
    instance_type: str
    zone: str
    capacity_type: str
    price: float | None
    cost: float | None
    # Each pod is written as `namespace/name`. DaemonSet pods are left out.
    pods: tuple[str, ...]


class Settled(Struct, frozen=True, kw_only=True):
    """Prices are in US dollars an hour, for the existing and new nodes that have one; None if no node has."""

    nodes: tuple[SettledNode, ...]
    price: float | None
    cost: float | None
    estimated: bool
    # These are the least and the most that the simulated runs settled at, where chance made a difference.
    price_range: tuple[float, float] | None
    # This is the price once all pods are bound, before any consolidation.
    price_provisioned: float | None
    # This gives the reason for each pod that is still pending, by `namespace/name`.
    pending: Mapping[str, str]
    commands: int
    evictions: int
    # This says that the search stopped at its limit, and is None if the cluster settled.
    stopped: str | None


def settled_outcomes(scenario: Scenario) -> tuple[Settled, Settled]:
    """Returns Karpenter's and then nodeyard's."""
    snapshot = scenario_snapshot(scenario)
    ours = settle(snapshot, nodeyard_methods(), wait=FOREVER, explain=False)
    return _settled(scenario, *settle_under_karpenter(scenario, snapshot)), _settled(scenario, ours)


def _settled(scenario: Scenario, result: Settlement, prices: Sequence[float] = ()) -> Settled:
    rounded = [round(price, _PRICE_DIGITS) for price in prices]
    new = {*result.launched, *scenario.static}
    nodes = [_node(node, result.offerings[name], name in new) for name, node in result.nodes.items()]
    has_price = not nodes or any(node.price is not None for node in nodes)
    return Settled(
        nodes=tuple(sorted(nodes, key=lambda node: (node.pool, node.instance_type, node.zone, node.pods))),
        price=round(result.price, _PRICE_DIGITS) if has_price else None,
        cost=round(sum(node.cost or 0.0 for node in nodes), _PRICE_DIGITS) if has_price else None,
        estimated=any(offering.estimated for offering in result.offerings.values() if offering),
        price_range=(rounded[0], rounded[-1]) if has_price and len(set(rounded)) > 1 else None,
        price_provisioned=round(result.price_provisioned, _PRICE_DIGITS) if has_price else None,
        pending=dict(sorted((each.pod.key, each.reason) for each in result.pending)),
        commands=len(result.commands),
        evictions=result.evictions,
        stopped=result.stopped,
    )


def _node(node: StateNode, offering: Offering | None, is_new: bool) -> SettledNode:
    return SettledNode(
        name=None if is_new else node.name,
        pool=node.pool,
        instance_type=node.labels.get(INSTANCE_TYPE, "unknown"),
        zone=node.labels.get(ZONE, ""),
        capacity_type=node.labels.get(CAPACITY_TYPE, ""),
        price=offering.price if offering else None,
        cost=offering.cost if offering else None,
        pods=tuple(sorted(pod.key for pod in node.movable)),
    )


def settled_document(settled: Settled) -> dict[str, Any]:
    return {
        "price": settled.price,
        "cost": settled.cost,
        **({"estimated": True} if settled.estimated else {}),
        "priceRange": settled.price_range and list(settled.price_range),
        "priceProvisioned": settled.price_provisioned,
        "nodes": [
            {
                "name": node.name,
                "pool": node.pool,
                "instanceType": node.instance_type,
                "zone": node.zone,
                "capacityType": node.capacity_type,
                "price": node.price,
                "cost": node.cost,
                "pods": list(node.pods),
            }
            for node in settled.nodes
        ],
        "pending": [{"pod": pod, "reason": reason} for pod, reason in settled.pending.items()],
        "commands": settled.commands,
        "evictions": settled.evictions,
        "stopped": settled.stopped,
    }
