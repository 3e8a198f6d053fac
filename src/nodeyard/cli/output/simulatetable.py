"""A simulation as text: each scheduler's nodes by instance type, their prices, and the unschedulable pods by reason."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import click

from nodeyard.cli.output.columns import columns
from nodeyard.cli.output.findings import one_line
from nodeyard.cli.output.plantable import ESTIMATE_LEGEND, assumptions, dollars
from nodeyard.model.instancetypes import HOURS_A_MONTH
from nodeyard.planning.simulate.simulation import Outcome, PlannedNode, Simulation
from nodeyard.planning.simulate.suggestion import SuggestedEdit
from nodeyard.scheduling.reasons import SchedulingError, by_message
from nodeyard.util.quantity import ZERO
from nodeyard.util.wording import count, some

_WIDTH = 120
_AMOUNTS = ("PRICE", "COST", "A MONTH")
_HEADER = ("NODEPOOL", "INSTANCE TYPE", "CAPACITY", "NODES", "PODS", "CPU", "MEMORY", *_AMOUNTS, "ZONES")
_SETTLED_HEADER = ("SETTLED BY", "NODES", "PENDING PODS", "EVICTIONS", "PRICE ONCE BOUND", *_AMOUNTS)


def simulation_text(simulation: Simulation, list_both: bool) -> str:
    listed = [
        _titled(title, outcome)
        for name, title, outcome in (
            ("karpenter", "Karpenter launches, in its first pass:", simulation.karpenter),
            ("nodeyard", "nodeyard's operator launches:", simulation.nodeyard),
        )
        if list_both or name == simulation.scheduler
    ]
    summary = "".join(_summary(simulation))
    sections = [
        *listed,
        _comparison(simulation),
        summary,
        _autoscaled(simulation),
        _settled(simulation),
        _edit(simulation.edit),
        *_unschedulable(simulation),
    ]
    return assumptions(simulation.assumed) + "\n".join(filter(None, sections))


def _edit(edit: SuggestedEdit | None) -> str:
    if edit is None:
        return ""
    before, after = dollars(edit.price_before), dollars(edit.price)
    caveat = "" if edit.is_settled else " Consolidation was not simulated to its end."
    return (
        f"To save under Karpenter, add this requirement to {one_line(edit.object)}:\n"
        f"  - {json.dumps(edit.requirement)}\n"
        f"It keeps {edit.instance_types:,} of its {edit.instance_types_before:,} instance types.\n"
        f"After consolidation the cluster then costs {after} an hour on {count(edit.nodes, 'node')}, "
        f"in place of {before}.{caveat}\n"
    )


def _titled(title: str, outcome: Outcome) -> str:
    return f"{click.style(title, bold=True)}\n{_new_nodes(outcome.planned)}" if outcome.planned else ""


def _comparison(simulation: Simulation) -> str:
    if not (simulation.karpenter.nodes or simulation.nodeyard.nodes):
        return ""
    outcomes = {
        "Karpenter": simulation.karpenter,
        "Karpenter, after later passes": simulation.karpenter_later,
        "nodeyard": simulation.nodeyard,
    }
    rows = [
        [name, f"{one.nodes:,}", f"{one.unschedulable_pods:,}", *_amounts(one.price, one.cost, one.estimated)]
        for name, one in outcomes.items()
        if one
    ]
    if simulation.lower_bound is not None:
        rows.append(["lower bound", "", "", dollars(simulation.lower_bound, simulation.nodeyard.estimated), "", ""])
    return columns(("PLANNED BY", "NODES", "PENDING PODS", *_AMOUNTS), rows, right=range(1, 6), indent=0)


def _autoscaled(simulation: Simulation) -> str:
    rows = [
        [scale, name, f"{one.nodes:,}", f"{one.unschedulable_pods:,}", *_amounts(one.price, one.cost, one.estimated)]
        for scale, both in simulation.autoscaled.items()
        for name, one in (("Karpenter", both.karpenter), ("nodeyard", both.nodeyard))
    ]
    header = ("AUTOSCALERS AT", "PLANNED BY", "NODES", "PENDING PODS", *_AMOUNTS)
    return columns(header, rows, right=range(2, 7), indent=0) if rows else ""


def _settled(simulation: Simulation) -> str:
    rows, notes = [], []
    for name, settled in (("Karpenter", simulation.karpenter.settled), ("nodeyard", simulation.nodeyard.settled)):
        if settled is None:
            continue
        counts = [f"{number:,}" for number in (len(settled.nodes), len(settled.pending), settled.evictions)]
        provisioned = dollars(settled.price_provisioned, settled.estimated)
        rows.append([name, *counts, provisioned, *_amounts(settled.price, settled.cost, settled.estimated)])
        by_type = Counter(node.instance_type for node in settled.nodes)
        if by_type:
            types = some([f"{number} {instance_type}" for instance_type, number in by_type.most_common()], 5)
            notes.append(f"{name} ends with {one_line(types)}.\n")
        if settled.price_range:
            least, most = (dollars(end, settled.estimated) for end in settled.price_range)
            notes.append(f"That depends on which node is ready first: its simulated runs end at {least} to {most}.\n")
        if unpriced := sum(node.price is None for node in settled.nodes):
            notes.append(f"Its total leaves out {count(unpriced, 'node')} with no known price.\n")
        if settled.stopped:
            notes.append(f"It has not settled: {settled.stopped}.\n")
    if not rows:
        return ""
    title = click.style("The whole cluster, once pods are bound and consolidation has run:", bold=True)
    return f"{title}\n{columns(_SETTLED_HEADER, rows, right=range(1, 8), indent=0)}{''.join(notes)}"


def _amounts(price: float | None, cost: float | None, estimated: bool) -> list[str]:
    """The price and the cost of an hour, and the cost of a month."""
    mark = "~" if estimated else ""
    a_month = "unknown" if cost is None else f"{mark}${cost * HOURS_A_MONTH:,.2f}"
    return [dollars(price, estimated), dollars(cost, estimated), a_month]


def _new_nodes(nodes: Sequence[PlannedNode]) -> str:
    def kind(node: PlannedNode) -> tuple[str, str, str]:
        return node.pool, node.instance_type, node.capacity_type

    rows = []
    for key, group in groupby(sorted(nodes, key=kind), kind):
        alike = list(group)
        rows.append([*key, *_figures(alike), ", ".join(sorted({node.zone for node in alike}))])
    total = [["total", "", "", *_figures(nodes), ""]] if len(rows) > 1 else []
    return columns(_HEADER, [*rows, *total], right=range(3, 10), indent=0) if rows else ""


def _figures(nodes: Sequence[PlannedNode]) -> list[str]:
    def fullness(resource: str) -> str:
        room = sum(node.allocatable.get(resource, ZERO).nanos for node in nodes)
        return f"{sum(node.requests.get(resource, ZERO).nanos for node in nodes) / max(room, 1):.0%}"

    prices = [node.price for node in nodes if node.price is not None]
    price, pods = sum(prices) if prices else None, sum(len(node.pods) for node in nodes)
    cost = sum(node.cost or 0.0 for node in nodes) if prices else None
    amounts = _amounts(price, cost, any(node.estimated for node in nodes))
    return [f"{len(nodes):,}", f"{pods:,}", fullness("cpu"), fullness("memory"), *amounts]


def _summary(simulation: Simulation) -> Iterator[str]:
    if simulation.nodes and simulation.price is not None:
        legend = f"; {ESTIMATE_LEGEND}" if simulation.nodeyard.estimated or simulation.karpenter.estimated else ""
        yield f"PRICE is the instances' list price for an hour. COST and A MONTH are for the whole nodes{legend}.\n"
    if simulation.pods_not_nominated and not simulation.nodeyard.settled:
        pods_text = count(simulation.pods_not_nominated, "pod")
        yield f"{pods_text} must spread over zones, so the operator may launch other nodes. --settle shows which.\n"
    if simulation.existing:
        pods = sum(map(len, simulation.existing.values()))
        yield f"{count(pods, 'pod')} on {count(len(simulation.existing), 'existing node')}, at no added price.\n"
    if not simulation.nodes:
        has_pods = simulation.existing or simulation.unschedulable
        yield "No new node is planned.\n" if has_pods else "No pod in the input needs a node.\n"
    elif simulation.price is None:
        yield "No price is known, so the nodes are packed by size.\n"
    elif simulation.unpriced_types:
        used = count(simulation.unpriced_nodes, "node") if simulation.unpriced_nodes else "no node"
        unpriced = count(simulation.unpriced_types, "allowed instance type")
        yield f"{unpriced} without a price: {used} excluded from the total.\n"
    if simulation.karpenter.price_range:
        least, most = (dollars(end, simulation.karpenter.estimated) for end in simulation.karpenter.price_range)
        yield f"Karpenter leaves some choices to chance: its simulated runs cost {least} to {most} an hour.\n"
    for cause in simulation.causes:
        yield textwrap.fill(one_line(cause), _WIDTH, break_on_hyphens=False) + "\n"


def _unschedulable(simulation: Simulation) -> Iterator[str]:
    alike: dict[tuple[str, tuple[SchedulingError, ...]], list[str]] = {}
    for entry in simulation.unschedulable:
        alike.setdefault((entry.reason, entry.pools), []).append(entry.pod)
    for (reason, errors), pods in alike.items():
        title = click.style(f"{count(len(pods), 'pod')} unschedulable", fg="red", bold=True)
        rows = [[some(pools), message] for message, pools in by_message(errors).items()] or [[reason]]
        yield f"{title}: {one_line(some(pods))}\n{columns((), rows)}"
