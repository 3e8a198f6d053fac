"""What differs between two plans of one NodePool without showing in its manifests.

Launches have no identity that lasts across an edit, so they are paired by the instance types that they share. Images
and user data are compared once for each pair. Read `planning/diff/resolved.py` next, which decides whether an image
change replaces nodes.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import TypeAlias

from nodeyard.apis.findings import FieldPath
from nodeyard.apis.unknown import UNKNOWN, has_placeholder
from nodeyard.cloudprovider.drift import DriftRules
from nodeyard.model.instancetypes import InstanceType
from nodeyard.model.plan import Image, Launch, PoolPlan
from nodeyard.planning.diff.result import AllocatableChange, Effects, ImageChange, Replaces, UserDataChange
from nodeyard.util.quantity import Quantity

# Matching lines takes quadratic time.
_MOST_LINES = 5000
_POD_ENI = "vpc.amazonaws.com/pod-eni"
_LaunchPairs: TypeAlias = dict[tuple[Launch, Launch], list[str]]


def effects_of(rules: DriftRules, old: PoolPlan, new: PoolPlan, *, with_user_data: bool) -> Effects:
    before, after = _allowed_types(old), _allowed_types(new)
    pairs = launch_pairs(old, new)
    # A plan leaves out what a placeholder stands for, which would read as a change.
    is_sure = _placeholder_fields(old) == _placeholder_fields(new)
    return Effects(
        gained=tuple(sorted(after - before)) if is_sure else (),
        lost=tuple(sorted(before - after)) if is_sure else (),
        images=tuple(_image_changes(rules, pairs)),
        allocatable=tuple(allocatable_changes(old.instance_types, new.instance_types)) if is_sure else (),
        user_data=tuple(_user_data_changes(pairs)) if with_user_data else (),
    )


def _allowed_types(plan: PoolPlan) -> set[str]:
    """A saved plan lists among its exclusions what the scheduler never chooses, and a resolved one does not."""
    unchosen = (name for each in plan.excluded if each.cause == "scheduler" for name in each.instance_types)
    return {*(found.name for found in plan.instance_types), *unchosen}


def _placeholder_fields(plan: PoolPlan) -> set[FieldPath]:
    """The fields that hold a placeholder, wherever in a list they stand."""
    paths = (*plan.pool.source.unknown, *plan.class_object.source.unknown)
    return {tuple(part for part in path if isinstance(part, str)) for path in paths}


def launch_pairs(old: PoolPlan, new: PoolPlan) -> _LaunchPairs:
    """The instance types that both plans launch, by their two launches. Pairs of one capacity type are preferred."""
    before, after = _launches_by_type(old), _launches_by_type(new)
    alike: dict[tuple[tuple[Launch, ...], tuple[Launch, ...]], list[str]] = {}
    for name in sorted(before.keys() & after.keys()):
        alike.setdefault((before[name], after[name]), []).append(name)
    pairs: _LaunchPairs = {}
    for launches, names in alike.items():
        pair = max(product(*launches), key=lambda two: not set(two[0].capacity_types).isdisjoint(two[1].capacity_types))
        pairs.setdefault(pair, []).extend(names)
    return pairs


def _launches_by_type(plan: PoolPlan) -> dict[str, tuple[Launch, ...]]:
    found: dict[str, tuple[Launch, ...]] = {}
    for launch in plan.launches:
        for name in launch.instance_types:
            found[name] = (*found.get(name, ()), launch)
    return found


def _image_changes(rules: DriftRules, pairs: _LaunchPairs) -> Iterator[ImageChange]:
    changes: dict[tuple[str, str, Replaces], list[str]] = {}
    for (old, new), names in pairs.items():
        if change := _image_change(rules, old.image, new.image):
            changes.setdefault(change, []).extend(names)
    for (was, now, replaces), names in changes.items():
        yield ImageChange(was, now, tuple(sorted(names)), replaces)


def _image_change(rules: DriftRules, old: Image, new: Image) -> tuple[str, str, Replaces] | None:
    if UNKNOWN not in (old.id, new.id) and not has_placeholder((old.id, new.id)):
        return None if old.id == new.id else (old.id, new.id, True)
    before, after = (image.candidates or (image.source,) for image in (old, new))
    # One side's facts may settle a choice that the other's leave open.
    if set(before) <= set(after) or set(after) <= set(before):
        return None
    is_certain = not has_placeholder((old.source, new.source)) and rules.is_other_image(old, new)
    return old.source, new.source, is_certain or None


def allocatable_changes(old: Sequence[InstanceType], new: Sequence[InstanceType]) -> Iterator[AllocatableChange]:
    before = {found.name: found.allocatable for found in old}
    # A plan that 0.1.0 saved has this resource on no instance type, which says nothing of its nodes.
    is_recorded = any(_POD_ENI in allocatable for allocatable in before.values())
    for found in new:
        had, has = before.get(found.name, found.allocatable), found.allocatable
        for resource in sorted({*had, *has}) if had != has else ():
            was, now = had.get(resource, Quantity()), has.get(resource, Quantity())
            # Every node has storage, so a plan that lacks it does not know how much.
            is_known = resource != "ephemeral-storage" or (resource in had and resource in has)
            if was != now and is_known and (is_recorded or resource != _POD_ENI):
                yield AllocatableChange(found.name, resource, was, now)


def _user_data_changes(pairs: _LaunchPairs) -> list[UserDataChange]:
    """One for each distinct set of changed lines, the commonest first."""
    changes: dict[tuple[str, ...], tuple[str, list[str]]] = {}
    for (old, new), names in pairs.items():
        if diff := unified(old.user_data, new.user_data):
            changed = tuple(line for line in diff.split("\n") if line.startswith(("+", "-")))
            changes.setdefault(changed, (diff, []))[1].extend(names)
    found = (UserDataChange(tuple(sorted(names)), diff) for diff, names in changes.values())
    return sorted(found, key=lambda change: -len(change.instance_types))


def unified(old: str, new: str) -> str:
    import difflib

    if max(old.count("\n"), new.count("\n")) > _MOST_LINES:
        return "" if old == new else f"(not shown: over {_MOST_LINES:,} lines)"
    return "\n".join(difflib.unified_diff(old.split("\n"), new.split("\n"), "old", "new", lineterm=""))
