"""An audit for the terminal. The summary fits one screen however large the cluster is."""

from collections import Counter
from collections.abc import Iterator, Sequence

import click

from nodeyard.cli.output.columns import columns
from nodeyard.cli.output.findings import one_line
from nodeyard.planning.audit.result import Audit, AuditedNode, NodesCost, Saving, monthly
from nodeyard.util.wording import count

_MOST_ROWS, _PROBLEMS = 5, 2
_SCREEN_HEIGHT, _SCREEN_WIDTH = 24, 130
_EXAMPLE_WIDTH, _LINE_WIDTH = 84, 100
_NAMES = {"karpenter": "Karpenter", "nodeyard": "nodeyard"}


def audit_text(audit: Audit, *, details: bool) -> str:
    """The summary's tables give up rows to make room for problems and caveats."""
    for most in range(_MOST_ROWS, 0, -1):
        text = _text(audit, details, most)
        height = sum(1 + max(len(line) - 1, 0) // _SCREEN_WIDTH for line in click.unstyle(text).splitlines())
        if details or height <= _SCREEN_HEIGHT:
            break
    return text


def _text(audit: Audit, details: bool, most: int) -> str:
    parts = [
        _headline(audit),
        _stranded(audit, details),
        _blockers(audit, details, most),
        _savings(audit, details, most),
        _problems(audit, details),
    ]
    if details:
        parts += [_costs(audit), _nodes(audit.nodes)]
    parts.append(_footer(audit, details))
    return "\n".join(filter(None, parts))


def _month(price: float) -> str:
    return f"${monthly(price):,.0f}"


def _brief(text: str, details: bool, width: int = _EXAMPLE_WIDTH) -> str:
    return text if details or len(text) <= width else text[: width - 1] + "…"


def _title(text: str) -> str:
    return click.style(text, bold=True) + "\n"


def _headline(audit: Audit) -> str:
    outcomes = Counter(node.outcome for node in audit.nodes)
    idle = f", {audit.costs.idle / audit.price:.0%} of it idle" if audit.price else ""
    if all(node.price is None for node in audit.nodes) and not audit.settled_price:
        return _title(f"{count(len(audit.nodes), 'node')} of unknown price")
    text = _title(f"{count(len(audit.nodes), 'node')} at {_month(audit.price)} a month{idle}")
    if audit.what_if and (replaced := audit.what_if.replaced_nodes):
        return text + (
            f"With {count(len(replaced), 'node')} of managed pools drained, it settles at "
            f"{count(audit.settled_nodes, 'node')} and {_month(audit.settled_price)} a month, "
            f"against {_month(audit.what_if.settled_price)} before"
            + (", but the pods below have no node and cost nothing.\n" if audit.what_if.stranded else ".\n")
        )
    left = f"{count(audit.settled_nodes, 'node')} and {_month(audit.settled_price)} a month"
    text += f"{_NAMES[audit.scheduler]} will delete {outcomes['deleted']:,} and replace {outcomes['replaced']:,}, "
    text += f"and settle at {left}.\n" if audit.is_settled else f"and perhaps more: the search stopped at {left}.\n"
    if what_if := audit.what_if:
        change = f"{_month(abs(what_if.saving))} {'less' if what_if.saving >= 0 else 'more'}"
        text += f"That is {change} than without the {count(len(what_if.objects), 'edited object')}.\n"
    return text


def _stranded(audit: Audit, details: bool) -> str:
    """Each of these is an outage, so all are listed even in the summary."""
    rows = [
        [
            each.workload,
            f"{each.pods:,}",
            _brief(f"it selects on {', '.join(each.labels)}" if each.labels else each.reason, details),
        ]
        for each in (audit.what_if.stranded if audit.what_if else ())
    ]
    return columns(["LEFT PENDING", "PODS", "WHY"], rows, right=(1,), indent=0) if rows else ""


def _blockers(audit: Audit, details: bool, most: int) -> str:
    def row(cost: NodesCost) -> list[str]:
        nodes = (node for node in audit.nodes if node.blockers and node.blockers[0].reason == cost.name)
        example = max(nodes, key=lambda node: node.price or 0.0)
        return [cost.name or "", f"{cost.nodes:,}", _month(cost.price), _brief(example.blockers[0].message, details)]

    costs = audit.costs.by_blocker
    shown = costs if details or len(costs) <= most + 1 else costs[:most]
    rows = [row(cost) for cost in shown]
    if rest := costs[len(shown) :]:
        nodes, price = sum(each.nodes for each in rest), sum(each.price for each in rest)
        rows.append(["others", f"{nodes:,}", _month(price), ", ".join(each.name or "" for each in rest)])
    return columns(["WHY NODES STAY", "NODES", "A MONTH", "FOR EXAMPLE"], rows, right=(1, 2), indent=0) if rows else ""


def _amount(saving: float, estimated: bool) -> str:
    return ("~" if estimated else "") + _month(saving)


def _savings(audit: Audit, details: bool, most: int) -> str:
    if not audit.savings:
        return "No edit that was tried saves anything.\n"
    shown = audit.savings if details else audit.savings[:most]
    rows = [[_amount(each.saving, each.estimated), f"{each.evictions:,}", each.title] for each in shown]
    if (combined := audit.combined) and combined.edits > 1:
        title = f"All {combined.edits} edits together, which leave {_month(combined.price)} a month"
        rows.append([_amount(combined.saving, combined.estimated), f"{combined.evictions:,}", title])
    text = columns(["SAVES A MONTH", "EVICTIONS", "EDIT"], rows, right=(0, 1), indent=0)
    return text + "".join(map(_how, shown)) if details else text


def _how(saving: Saving) -> str:
    lines = [*saving.risks, *filter(None, [saving.command])]
    return "\n" + _title(one_line(saving.title)) + "".join(f"  {one_line(line)}\n" for line in lines)


def _problems(audit: Audit, details: bool) -> str:
    def limited(lines: list[str], noun: str) -> Iterator[str]:
        if details or len(lines) <= _PROBLEMS:
            yield from (_brief(line, details, _LINE_WIDTH + 20) for line in lines)
        else:
            yield f"{_brief(lines[0], details, _LINE_WIDTH)} (and {count(len(lines) - 1, 'more ' + noun)})"

    stuck = [f"Stuck: {each.node} ({each.problem}): {each.message}" for each in audit.stuck]
    pending = [f"Pending: {each.pod}: {each.reason}" for each in audit.pending]
    return "".join(f"{one_line(line)}\n" for line in (*limited(stuck, "node"), *limited(pending, "pod")))


def _costs(audit: Audit) -> str:
    costs = audit.costs
    pools = [
        [each.name or "(none)", f"{each.nodes:,}", _month(each.price), _month(each.idle)] for each in costs.by_pool
    ]
    tables = [columns(["NODEPOOL", "NODES", "A MONTH", "IDLE"], pools, right=(1, 2, 3), indent=0)]
    for title, shares in (("NAMESPACE", costs.by_namespace), ("WORKLOAD", costs.by_workload)):
        rows = [[each.name, f"{each.pods:,}", _month(each.price)] for each in shares]
        tables.append(
            columns([title, "PODS", "A MONTH"], [*rows, ["(idle)", "", _month(costs.idle)]], right=(1, 2), indent=0)
        )
    return "\n".join(tables)


def _nodes(nodes: Sequence[AuditedNode]) -> str:
    rows = []
    for node in nodes:
        price = "unknown" if node.price is None else _month(node.price)
        used = [f"{node.utilization[key]:.0%}" for key in ("cpu", "memory")]
        first, *others = [f"{each.reason}: {each.message}" for each in node.blockers] or [node.outcome]
        rows.append([node.name, node.pool or "", node.instance_type or "", price, *used, first])
        rows += [[""] * 6 + [other] for other in others]
    header = ["NODE", "NODEPOOL", "TYPE", "A MONTH", "CPU", "MEMORY", "OUTCOME OR BLOCKERS"]
    return columns(header, rows, right=(3, 4, 5), indent=0)


def _footer(audit: Audit, details: bool) -> str:
    lines = list(audit.caveats if details else audit.caveats[: _PROBLEMS + 1])
    if hidden := len(audit.caveats) - len(lines):
        lines[-1] += f" ({count(hidden, 'more caveat')})"
    assumed = next(iter(audit.assumed.values()), {})
    release = f"Karpenter {assumed['karpenter']}, " if "karpenter" in assumed else ""
    prices = f"list prices in {assumed['region']}" if "region" in assumed else "list prices"
    more = "" if details else " --details shows patches, risks and nodes."
    lines.append(f"Assumed: {release}{prices}, at {audit.at:%Y-%m-%d %H:%M %Z}.{more}")
    return "".join(click.style(one_line(line), dim=True) + "\n" for line in lines)
