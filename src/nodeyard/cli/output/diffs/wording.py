"""The sentences of a diff, which the terminal and Markdown lay out each in their own way."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from nodeyard.apis.budgets import BLOCKED, Limit, Window
from nodeyard.apis.skipped import by_place, not_examined
from nodeyard.cloudprovider.drift import IMAGE
from nodeyard.model.fingerprint import as_json
from nodeyard.model.instancetypes import HOURS_A_MONTH
from nodeyard.planning.diff.effects import unified
from nodeyard.planning.diff.result import (
    Change,
    ClusterDiff,
    Diff,
    Effects,
    NodeBlocker,
    NodeOutcome,
    Nodes,
    PoolDiff,
    PriceChange,
    Upgrade,
)
from nodeyard.planning.diff.running.rollout import pace
from nodeyard.util.quantity import MI, Quantity
from nodeyard.util.wording import count, some

_REPLACES_LABELS = {True: "replaces", None: "may replace", False: "in place"}
# The most disruptive action comes first.
ACTIONS = ("delete", "replace", "may-replace", "in-place", "create", "none")
_TOPICS = {"crd": "CRD", "iam": "IAM action", "feature-gate": "feature gate", "behaviour": "changes"}
_LONGEST_VALUE = 300
_MOST_DIFFS = 3
_MOST_NODES = 50


def summary(diff: Diff) -> str:
    counts: Counter[str] = Counter(pool.action for pool in diff.pools)
    where = f" in {len(diff.clusters)} clusters" if len(diff.clusters) > 1 else ""
    tally = ", ".join(f"{counts[a]} {'unchanged' if a == 'none' else a}" for a in ACTIONS if a in counts)
    return f"{count(len(diff.pools), noun(diff))}{where}" + (f": {tally}." if tally else ".")


def noun(diff: Diff) -> str:
    """What all the pools of a diff can be called."""
    return "pool" if any(pool.kind for pool in diff.pools) else "NodePool"


def unexamined(diff: Diff) -> str:
    """What follows the summary, after a space. It holds the names of files, which are users' text."""
    changed = [entry.name for entry in by_place(diff.changed_skipped)]
    sentence = f" Changed and not examined, so may replace nodes: {some(changed, 5)}." if changed else ""
    return sentence + not_examined(set(diff.skipped).difference(diff.changed_skipped))


def changed_pools(cluster: ClusterDiff) -> list[PoolDiff]:
    """The NodePools to show, the most disruptive first.

    One that is unchanged is there only if it has nodes that have drifted all the same.
    """
    shown = (pool for pool in cluster.pools if pool.action != "none" or (pool.nodes and pool.nodes.already_drifted))
    return sorted(shown, key=lambda pool: ACTIONS.index(pool.action))


def aside(pool: PoolDiff) -> str:
    if pool.implied:
        return "a node class that no NodePool in the input uses; this holds for each NodePool that does"
    if pool.kind:
        return pool.kind if pool.namespace in (None, "default") else f"{pool.kind} in namespace {pool.namespace}"
    return f"node class {pool.node_class}" if pool.node_class else ""


def replaces_label(pool: PoolDiff, change: Change) -> str:
    if change.refused:
        return "refused"
    return "deletes" if pool.action == "delete" else _REPLACES_LABELS[change.replaces]


def subject(change: Change) -> str:
    return f"{change.object} {change.field}" if change.object else change.field


def values(change: Change) -> tuple[str, str] | None:
    """Old and new in a line each, less the items that two lists share. None where other rows show them."""
    old, new = change.old, change.new
    if (old is None and new is None) or change.field in ("metadata.name", IMAGE) or _is_text(change):
        return None
    if isinstance(old, list) and isinstance(new, list):
        return _formatted(_apart(old, new)), _formatted(_apart(new, old))
    # A number and its string would look the same, so they are shown as JSON.
    return (as_json(old), as_json(new)) if _formatted(old) == _formatted(new) else (_formatted(old), _formatted(new))


def _is_text(change: Change) -> bool:
    return any(isinstance(value, str) and "\n" in value for value in (change.old, change.new))


def _apart(items: list[Any], others: list[Any]) -> str:
    shared = set(map(as_json, others))
    own = [item for item in items if as_json(item) not in shared]
    shown = [_formatted(item) for item in own]
    if len(own) < len(items):
        shown.append("…")
    return f"[{', '.join(shown)}]"


def _formatted(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return f"[{some(value, 5)}]"
    if value is None:
        return "unset"
    text = value if value and isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"


def details(pool: PoolDiff) -> Iterator[tuple[str, str]]:
    """A label and a sentence for each thing that the changed fields do not show."""
    yield from _effects(pool.effects)
    if pool.price and pool.price[0] != pool.price[1]:
        old, new = pool.price
        yield "price", _amounts(old, new, None if old is None or new is None else round(new - old, 6))
    if pool.nodes:
        yield from _nodes(pool.nodes, "deleted" if pool.action == "delete" else "replaced")
    if pool.rollout:
        yield "budgets", pool.rollout.summary
        yield from _week(pool.rollout.windows, pool.nodes.total if pool.nodes else None)


def _effects(effects: Effects) -> Iterator[tuple[str, str]]:
    for label, names in (("types gained", effects.gained), ("types lost", effects.lost)):
        if names:
            yield label, f"{len(names):,}: {some(names, 6)}"
    for difference in effects.images:
        yield "image", f"of {some(difference.instance_types, 2)}"
        yield from (("", f"was {difference.old}"), ("", f"now {difference.new}"))
    differences = Counter(difference.resource for difference in effects.allocatable)
    for resource, number in sorted(differences.items()):
        one = next(difference for difference in effects.allocatable if difference.resource == resource)
        example = f"{one.instance_type}: {_amount(one.old)} → {_amount(one.new)}"
        yield (
            "allocatable",
            f"{resource} on " + (f"{number:,} instance types, such as {example}" if number > 1 else example),
        )


def _amount(amount: Quantity) -> str:
    """A share of an instance's memory or disk comes to an odd number of bytes."""
    return (
        f"about {round(amount.value / MI)}Mi"
        if amount.value > MI and amount.value % MI and amount.value % 10**6
        else str(amount)
    )


def _nodes(nodes: Nodes, verb: str) -> Iterator[tuple[str, str]]:
    if not nodes.total:
        yield "nodes", "none of those listed is of this NodePool"
        return
    if held := sum(outcome.held for outcome in nodes.replaced):
        verb = f"drift, and {len(nodes.replaced) - held:,} of those can be replaced"
    yield "nodes", f"{len(nodes.replaced):,} of {nodes.total:,} {verb}" + _named(nodes.replaced)
    if nodes.may_be_replaced:
        yield "nodes", f"{len(nodes.may_be_replaced):,} may be replaced" + _named(nodes.may_be_replaced)
    if nodes.already_drifted:
        yield "nodes", f"{len(nodes.already_drifted):,} drifted already" + _named(nodes.already_drifted)


def _blocked_by(blocker: NodeBlocker) -> str:
    if blocker.reason == "budget":
        return "blocked by the budget"
    if blocker.reason == "pdb":
        return f"blocked because {blocker.message}"
    return "blocked by do-not-disrupt"


def _named(outcomes: Sequence[NodeOutcome]) -> str:
    notes = [[*filter(None, [outcome.node]), *map(_blocked_by, outcome.blockers[:1])] for outcome in outcomes]
    names = [
        outcome.name + (f" ({', '.join(own)})" if own else "") for outcome, own in zip(outcomes, notes, strict=True)
    ]
    return f": {some(names, _MOST_NODES)}" if names else ""


def _week(windows: Sequence[Window], total: int | None) -> Iterator[tuple[str, str]]:
    """A row for each set of days that are alike, where the limit is not the same all week."""
    if len(windows) < 2:
        return
    days = sorted((windows[0].start + timedelta(days=number) for number in range(7)), key=datetime.weekday)
    alike: dict[str, list[str]] = {}
    for day in days:
        alike.setdefault(_day(windows, day, total), []).append(f"{day:%a}")
    for text, names in alike.items():
        yield "", f"{'every day' if len(names) == len(days) else ', '.join(names)}: {text}"


def _day(windows: Sequence[Window], start: datetime, total: int | None) -> str:
    end = start + timedelta(days=1)
    spans: dict[Limit, list[str]] = {}
    for window in windows:
        since, until = max(window.start, start), min(window.end, end)
        if since < until and window.limit != BLOCKED:
            last = "24:00" if until == end else f"{until:%H:%M}"
            spans.setdefault(window.limit, []).append(f"{since:%H:%M}-{last}")
    return "; ".join(f"{some(times, 4)} UTC {pace(limit, total)}" for limit, times in spans.items()) or "blocked"


def text_diffs(pool: PoolDiff, *, show_user_data: bool) -> Iterator[tuple[str, str]]:
    """A title and a unified diff for each text that changed."""
    differences = pool.effects.user_data
    for difference in differences[:_MOST_DIFFS]:
        yield f"user data of {some(difference.instance_types, 2)}", difference.diff
    if len(differences) > _MOST_DIFFS:
        yield f"the user data differs in {count(len(differences) - _MOST_DIFFS, 'more way')}, which -o json shows", ""
    for change in pool.changes:
        if _is_text(change) and not (differences and show_user_data and change.field == "spec.userData"):
            yield subject(change), unified(str(change.old or ""), str(change.new or ""))


def upgrade_title(upgrade: Upgrade) -> str:
    return f"Karpenter {upgrade.old} → {upgrade.new} on {upgrade.cloud}"


def upgrade_details(upgrade: Upgrade) -> Iterator[tuple[str, str]]:
    """A label and a sentence for each thing to do or to know before the upgrade."""
    if upgrade.invalid:
        yield "not valid", f"{some(upgrade.invalid, 10)}; the errors say why"
    else:
        yield "valid", "no manifest stops being valid"
    for topic, label in _TOPICS.items():
        for need in upgrade.needs:
            if need.topic == topic:
                yield label, f"{need.name}: {need.reason}" + (f" ({some(need.objects)})" if need.objects else "")


def price(difference: PriceChange) -> str:
    changes = {"Price under Karpenter": difference.karpenter, "Under nodeyard's operator": difference}
    return " ".join(_price_change(whose, change) for whose, change in changes.items() if change)


def _amounts(old: float | None, new: float | None, change: float | None) -> str:
    text = " → ".join("unknown" if amount is None else f"${amount:,.4f}" for amount in (old, new)) + " an hour"
    if change:
        sign = "+" if change > 0 else "-"
        text += f" ({sign}${abs(change):,.4f}; {sign}${abs(change) * HOURS_A_MONTH:,.2f} a month)"
    return text


def _price_change(whose: str, difference: PriceChange) -> str:
    old, new = difference.old, difference.new
    text = f"{whose}: {_amounts(old.price, new.price, difference.change)}"
    if (old.cost, new.cost) != (old.price, new.price):
        text += f"; whole cost: {_amounts(old.cost, new.cost, difference.cost_change)}"
    if difference.estimated:
        text += "; estimated"
    left_out = (
        ("unschedulable pods", difference.old.unschedulable_pods, difference.new.unschedulable_pods),
        ("nodes with no known price", difference.old.unpriced_nodes, difference.new.unpriced_nodes),
    )
    return text + "".join(f"; {what}: {was:,} → {now:,}" for what, was, now in left_out if was or now) + "."


def assumptions(cluster: ClusterDiff) -> Iterator[str]:
    for cloud in sorted({*cluster.old_assumed, *cluster.assumed}):
        sides = [each[cloud] for each in (cluster.old_assumed, cluster.assumed) if cloud in each]
        karpenter, version, region, facts, date = (
            " → ".join(dict.fromkeys(side.get(name, "unknown") for side in sides))
            for name in ("karpenter", "kubernetesVersion", "region", "facts", "catalogueDate")
        )
        yield f"Assumed for {cloud}: Karpenter {karpenter}, Kubernetes {version}, {region}, the {facts} as of {date}."
