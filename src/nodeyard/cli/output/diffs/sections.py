"""Arranges a cluster's changed NodePools so that a reader meets each change once.

The result of a diff repeats a node class's change under every NodePool that uses the class. Here what they share moves
to a section of the class's own, and NodePools that are then left with the same things to say share a section too. A
list of disks is split into the fields that differ. `text` and `markdown` lay the sections out.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from nodeyard.cli.output.diffs import wording
from nodeyard.model.fingerprint import as_json
from nodeyard.planning.diff.result import ACTION_OF, Change, ClusterDiff, Effects, PoolDiff, strongest
from nodeyard.util.wording import count, some

_DISKS = "spec.blockDeviceMappings"


class Section(NamedTuple):
    # These are the names of some NodePools, or the kind and name of one node class.
    names: list[str]
    aside: str
    # This holds the action, the changes and their effects.
    content: PoolDiff


def sections(cluster: ClusterDiff) -> list[Section]:
    """The node classes that several changed NodePools share come first."""
    pools = [replace(pool, changes=tuple(_disks_by_field(pool.changes))) for pool in wording.changed_pools(cluster)]
    users: dict[str, list[int]] = defaultdict(list)
    for position, pool in enumerate(pools):
        for name in {change.object for change in pool.changes}:
            if name and _is_class_of(pool, name):
                users[name].append(position)
    found = []
    for name, positions in sorted(users.items()):
        group = [pools[position] for position in positions]
        if len(group) > 1 and (shared := _shared(name, group)):
            aside = f"used by {count(len(group), 'NodePool')}: {some([pool.name for pool in group], 10)}"
            found.append(Section([name], aside, shared))
            for position in positions:
                pools[position] = _without(pools[position], shared)
    return [*found, *_merged(pools)]


def _is_class_of(pool: PoolDiff, name: str) -> bool:
    kind, _, own = name.partition("/")
    return kind != "NodePool" and own == pool.node_class and not pool.implied


def _shared(name: str, pools: Sequence[PoolDiff]) -> PoolDiff | None:
    """What the class's changes do to every one of these NodePools. A verdict that differs stays with its NodePool."""
    first = pools[0]
    changes = tuple(c for c in first.changes if c.object == name and all(c in pool.changes for pool in pools))
    if not changes:
        return None
    images: dict[Any, set[str]] = defaultdict(set)
    user_data: dict[Any, set[str]] = defaultdict(set)
    # An image or user data may differ because of a NodePool's own edit, or because it has only now come to this class.
    if all(change in changes for pool in pools for change in pool.changes if change.replaces is not False):
        for pool in pools:
            for image in pool.effects.images:
                images[replace(image, instance_types=())].update(image.instance_types)
            for text in pool.effects.user_data:
                user_data[replace(text, instance_types=())].update(text.instance_types)
    effects = Effects(images=_with_types(images), user_data=_with_types(user_data))
    action = ACTION_OF[strongest(change.replaces for change in changes)]
    return PoolDiff(name=name, action=action, changes=changes, effects=effects)


def _with_types(types_of: dict[Any, set[str]]) -> tuple[Any, ...]:
    return tuple(replace(effect, instance_types=tuple(sorted(names))) for effect, names in types_of.items())


def _without(pool: PoolDiff, shared: PoolDiff) -> PoolDiff:
    effects = pool.effects
    if shared.effects != Effects():
        effects = replace(effects, images=(), user_data=())
    return replace(pool, changes=tuple(c for c in pool.changes if c not in shared.changes), effects=effects)


def _merged(pools: Sequence[PoolDiff]) -> list[Section]:
    alike: dict[object, Section] = {}
    for position, pool in enumerate(pools):
        stands_alone = pool.changes or pool.effects.user_data or pool.implied
        key = position if stands_alone else (pool.action, wording.aside(pool), *wording.details(pool))
        alike.setdefault(key, Section([], wording.aside(pool), pool)).names.append(pool.name)
    return list(alike.values())


def _disks_by_field(changes: Sequence[Change]) -> Iterator[Change]:
    for change in changes:
        sides = (_by_device(change.old), _by_device(change.new)) if change.field == _DISKS else (None, None)
        old, new = sides
        if old is None or new is None or old == new:
            yield change
            continue
        for device in sorted(old.keys() | new.keys()):
            for field, was, now in _differences(f"{_DISKS}[{device}]", old.get(device), new.get(device)):
                yield replace(change, field=field, old=was, new=now)


def _by_device(disks: Any) -> dict[str, Any] | None:
    """Return None unless this is a list in which each disk has a device of its own."""
    if not isinstance(disks, list) or not all(isinstance(disk, dict) and disk.get("deviceName") for disk in disks):
        return None
    found = {str(disk["deviceName"]): {k: v for k, v in disk.items() if k != "deviceName"} for disk in disks}
    return found if len(found) == len(disks) else None


def _differences(field: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _differences(f"{field}.{key}", old.get(key), new.get(key))
    elif as_json(old) != as_json(new):
        yield field, old, new
