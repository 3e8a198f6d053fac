"""Rules on a NodePool whose nodes are disrupted more freely, or less, than its settings suggest.

The budgets are reduced by `apis/budgets.py`, as for the operator. Read `budgets` next for the rules on schedules.
"""

from collections.abc import Iterator
from datetime import timedelta

from nodeyard.apis.budgets import BLOCKED, REASONS, Reason, applies, unreadable_budget, windows
from nodeyard.apis.findings import Finding
from nodeyard.apis.labels import DO_NOT_DISRUPT
from nodeyard.apis.nodepool import DEFAULT_EXPIRY, TEMPLATE_SPEC, Budget, NodePool
from nodeyard.checks.budgets import BUDGETS, SOME_DAY, is_weekly
from nodeyard.rules.disruption import BUDGET_REASON_UNLIMITED, EXPIRY_IGNORES_BUDGET, NEVER_CONSOLIDATED
from nodeyard.rules.rule import Severity
from nodeyard.util.duration import parse_duration

_EXPIRY = (*TEMPLATE_SPEC, "expireAfter")
_CONSOLIDATE_AFTER = ("spec", "disruption", "consolidateAfter")


def disruption_findings(pool: NodePool) -> Iterator[Finding]:
    yield from _protected_by_annotation(pool)
    if any(path[:2] == ("spec", "disruption") for path in pool.source.unknown) or unreadable_budget(pool):
        return
    yield from _unlimited_reasons(pool)
    yield from _window_never_opens(pool)
    if pool.node.expire_after != "Never" and not pool.source.is_unknown(_EXPIRY):
        yield from _expiry_ignores_budget(pool)
        yield from _expires_first(pool)


def _is_zero(budget: Budget) -> bool:
    return int(budget.nodes.removesuffix("%")) == 0


def _reasons_in_use(pool: NodePool) -> tuple[Reason, ...]:
    disruption = pool.spec.disruption
    if disruption.consolidate_after == "Never" or pool.spec.replicas is not None:
        return ("Drifted",)
    return ("Empty", "Drifted") if disruption.consolidation_policy == "WhenEmpty" else REASONS


def _unlimited_reasons(pool: NodePool) -> Iterator[Finding]:
    budgets = pool.spec.disruption.budgets
    unlimited = [reason for reason in _reasons_in_use(pool) if not any(applies(b, reason) for b in budgets)]
    has_quiet_hours = any(budget.schedule and _is_zero(budget) for budget in budgets)
    is_only_empty = unlimited == ["Empty"]
    if not unlimited or (is_only_empty and not has_quiet_hours):
        return
    message = f"no budget applies to {', '.join(unlimited)}, so all such nodes may go at once, at any hour"
    fix = "add a budget without reasons, such as nodes: 10%"
    yield pool.source.finding(
        BUDGET_REASON_UNLIMITED, BUDGETS, message, fix, severity="note" if is_only_empty else "warning"
    )


def _window_never_opens(pool: NodePool) -> Iterator[Finding]:
    blocked = [reason for reason in _reasons_in_use(pool) if _is_always_overruled(pool, reason)]
    if blocked:
        message = (
            f"a budget of zero is active at all times for {', '.join(blocked)}, and the tightest budget wins, "
            "so no window ever opens"
        )
        fix = "give the budgets of zero schedules that leave some hours free"
        yield pool.source.finding(NEVER_CONSOLIDATED, BUDGETS, message, fix)


def _is_always_overruled(pool: NodePool, reason: Reason) -> bool:
    """Whether schedules suggest that there is a window for this reason, and there is none."""
    budgets = [budget for budget in pool.spec.disruption.budgets if applies(budget, reason)]
    zeros = [budget for budget in budgets if _is_zero(budget)]
    if constant := [budget for budget in zeros if budget.schedule is None]:
        # A zero that names its reasons is an exception from a window that names none.
        openings = [budget for budget in budgets if budget.schedule and not _is_zero(budget)]
        return any(opening.reasons or not zero.reasons for opening in openings for zero in constant)
    if not zeros or len(budgets) == 1 or not is_weekly(budgets):
        return False
    return all(window.limit == BLOCKED for window in windows(pool, reason, SOME_DAY, SOME_DAY + timedelta(weeks=1)))


def _expiry_ignores_budget(pool: NodePool) -> Iterator[Finding]:
    # Whoever lets drift replace nodes has accepted that nodes are renewed.
    zeros = [budget for budget in pool.spec.disruption.budgets if _is_zero(budget) and applies(budget, "Drifted")]
    is_scheduled = any(budget.schedule for budget in zeros)
    if not is_scheduled and all(budget.reasons for budget in zeros):
        return
    expiry = pool.node.expire_after
    when = "in the hours that the budget of zero protects" if is_scheduled else "despite the budget of zero"
    message = f"nodes expire after {expiry}, and expiry obeys no budget, so they are drained {when}"
    fix = "write expireAfter: Never, and renew nodes through drift"
    severity: Severity = "warning" if is_scheduled and expiry != DEFAULT_EXPIRY else "note"
    yield pool.source.finding(EXPIRY_IGNORES_BUDGET, _EXPIRY, message, fix, severity=severity)


def _expires_first(pool: NodePool) -> Iterator[Finding]:
    wait, expiry = pool.spec.disruption.consolidate_after, pool.node.expire_after
    try:
        expires_first = parse_duration(wait) >= parse_duration(expiry) > timedelta()
    except ValueError:
        return
    if expires_first and pool.spec.replicas is None:
        message = f"nodes expire after {expiry}, so none is ever consolidated after {wait}, even if it is empty"
        fix = "shorten consolidateAfter, or write Never if that is meant"
        yield pool.source.finding(NEVER_CONSOLIDATED, _CONSOLIDATE_AFTER, message, fix)


def _protected_by_annotation(pool: NodePool) -> Iterator[Finding]:
    if pool.spec.template.metadata.annotations.get(DO_NOT_DISRUPT) == "true":
        path = ("spec", "template", "metadata", "annotations", DO_NOT_DISRUPT)
        message = "every node gets this annotation, so none is consolidated or replaced on drift, even if it is empty"
        fix = "annotate the pods that need it instead"
        yield pool.source.finding(NEVER_CONSOLIDATED, path, message, fix, severity="note")
