"""Matches the Cluster API pools of two sides, and decides what happens to each.

A managed pool is matched by its MachinePool's namespace and name, and `edits.py` compares the two. Of a pool that was
skipped only a name and a digest are known, so an edit may replace its nodes, and only its deletion is certain.
"""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from nodeyard.apis.findings import Finding
from nodeyard.capi.names import MACHINE_POOL
from nodeyard.model.managedpools import ManagedPoolPlan, PoolName
from nodeyard.planning.diff.clusterapi.edits import effects_between, managed_edits
from nodeyard.planning.diff.result import ACTION_OF, Change, PoolDiff, strongest
from nodeyard.planning.diff.sides import Side
from nodeyard.planning.diff.unexamined import file_that_may_hold
from nodeyard.rules.managedpools import EDIT_REFUSED

_POOL_KINDS = (MACHINE_POOL, "MachineDeployment")


def cluster_api_pools(old: Side, new: Side) -> Iterator[PoolDiff]:
    """Every managed pool, and each other pool that is created, deleted or edited."""
    before, after = _managed(old), _managed(new)
    for key in sorted(before.keys() | after.keys()):
        yield _managed_pool(key, old, new, before, after)
    # A pool that is managed on one side and skipped on the other has its entry already.
    on_one_side = {f"{MACHINE_POOL}/{key.name}" for key in before.keys() ^ after.keys()}
    yield from _skipped_pools(old, new, on_one_side)


def refused_edits(old: Side, new: Side) -> Iterator[Finding]:
    before = _managed(old)
    for key, plan in _managed(new).items():
        if plan and (was := before.get(key)):
            for change, source, path in managed_edits(was, plan):
                if change.refused:
                    fix = "create a pool of another name, move the pods, and then delete this one"
                    yield source.finding(EDIT_REFUSED, path, f"this edit is refused: {change.reason}", fix)


def _managed(side: Side) -> dict[PoolName, ManagedPoolPlan | None]:
    """The value is None for a pool that is there and could not be planned."""
    planned = {PoolName(plan.name, plan.namespace): plan for plan in side.plan.managed_pools}
    return {**dict.fromkeys(side.plan.unplanned_managed_pools), **planned}


def _managed_pool(
    key: PoolName,
    old: Side,
    new: Side,
    before: dict[PoolName, ManagedPoolPlan | None],
    after: dict[PoolName, ManagedPoolPlan | None],
) -> PoolDiff:
    was, now = before.get(key), after.get(key)
    known = now or was
    kind = known.kind if known else MACHINE_POOL
    entry = PoolDiff(name=key.name, namespace=key.namespace, kind=kind, action="may-replace")
    if was and now:
        changes = tuple(edit.change for edit in managed_edits(was, now))
        return replace(
            entry,
            action=ACTION_OF[strongest(change.replaces for change in changes)] if changes else "none",
            changes=changes,
            effects=effects_between(was, now, changes),
            price=(was.price.desired, now.price.desired),
        )
    subject = f"{MACHINE_POOL}/{key.name}"
    if key in before and key in after:
        side = "the new side" if was else "the old side" if now else "both sides"
        doubt: str | None = f"it has errors, or a placeholder for a whole part of it, on {side}"
    elif key in after:
        doubt = _why_unseen(key.name, old, "old")
    elif was and _lost_infrastructure(was, old, new):
        reason = f"its {kind} is deleted or renamed, which deletes every node"
        deletion = _deletion(was.pair.infrastructure.source.object, reason)
        return replace(entry, action="delete", changes=(deletion,), price=(was.price.desired, 0.0))
    else:
        doubt = _why_unseen(key.name, new, "new") or _why_elsewhere(key.name, old, new)
    if doubt:
        return replace(entry, changes=(_not_compared(subject, doubt),))
    if key in after:
        return replace(entry, action="create", price=(0.0, now.price.desired) if now else None)
    return replace(
        entry, action="delete", changes=(_deletion(subject),), price=(was.price.desired, 0.0) if was else None
    )


def _why_unseen(name: str, side: Side, which: str) -> str | None:
    """Why a side that has no managed pool of this name may have the pool all the same."""
    if not side.knows_managed_pools:
        return f"the {which} side is a plan that an earlier release saved, without its managed pools"
    if any(entry.object == f"{MACHINE_POOL}/{name}" for entry in side.plan.skipped):
        return f"it was skipped on the {which} side"
    return f"it has errors on the {which} side" if _is_rejected(MACHINE_POOL, name, side) else None


def _why_elsewhere(name: str, old: Side, new: Side) -> str | None:
    file = file_that_may_hold(name, old, new)
    return file and f"it may be in {file}, which was skipped"


def _is_rejected(kind: str, name: str, side: Side) -> bool:
    """A saved plan counts every object with an error as rejected, even one that is planned in another namespace."""
    planned = {plan.name for plan in side.plan.managed_pools} if side.planner is None else set()
    return (kind, name) in side.rejected and name not in planned


def _lost_infrastructure(was: ManagedPoolPlan, old: Side, new: Side) -> bool:
    """Whether the MachinePool is still there, and the object that stands for the cloud's pool certainly is not."""
    source, skipped = was.pair.infrastructure.source, {entry.object for entry in new.plan.skipped}
    return (
        new.knows_managed_pools
        and was.pair.machine_pool.source.object in skipped
        and source.object not in skipped
        and not _is_rejected(source.kind, source.name, new)
        and not _why_elsewhere(source.name, old, new)
    )


def _skipped_pools(old: Side, new: Side, listed: Collection[str]) -> Iterator[PoolDiff]:
    before, after = _digests(old), _digests(new)
    for subject in sorted(before.keys() | after.keys()):
        kind, _, name = subject.partition("/")
        if subject in listed and (subject in before) != (subject in after):
            continue
        if subject not in before:
            yield PoolDiff(name=name, kind=kind, action="create")
            continue
        if subject in after and len(before[subject]) > len(after[subject]):
            change = _deletion(subject, f"a {kind} of this name is deleted, and loses every node")
        elif subject in after:
            if before[subject] == after[subject]:
                continue
            change = _not_compared(subject, "Cluster API and the cloud decide what this edit does to the nodes")
        elif (kind, name) in new.rejected or any(finding.object == subject for finding in new.plan.findings):
            change = _not_compared(subject, "it has errors on the new side")
        elif why := _why_elsewhere(name, old, new):
            change = _not_compared(subject, why)
        else:
            change = _deletion(subject)
        yield PoolDiff(name=name, kind=kind, action="delete" if change.replaces else "may-replace", changes=(change,))


def _digests(side: Side) -> dict[str, list[object]]:
    """By `Kind/name`, what is known of the pool of that name in each namespace, where it is no managed pool."""
    pools: dict[str, list[object]] = {}
    managed = _managed(side)
    for pool in side.plan.agent_pools:
        if PoolName(pool.name, pool.namespace or "default") not in managed:
            pools.setdefault(f"{MACHINE_POOL}/{pool.name}", []).append(pool.resource)
    for entry in sorted(side.plan.skipped, key=lambda each: each.digest):
        if entry.object and entry.object.partition("/")[0] in _POOL_KINDS:
            pools.setdefault(entry.object, []).append(entry.digest)
    return pools


def _deletion(subject: str, reason: str | None = None) -> Change:
    kind, _, name = subject.partition("/")
    reason = reason or f"a deleted or renamed {kind} loses every node"
    return Change(object=subject, field="metadata.name", old=name, new=None, replaces=True, reason=reason)


def _not_compared(subject: str, why: str) -> Change:
    return Change(object=subject, field="spec", old=None, new=None, replaces=None, reason=f"not compared: {why}")
