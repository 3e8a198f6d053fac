"""The fields in which two plans of one managed pool differ, and what each change does to its nodes.

Both MachinePools are put in one form, so that moving from v1beta1 to v1beta2 is no edit. The kind's table decides each
changed value, and the rows here decide what it leaves open. A value that no row covers is not compared.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from nodeyard.apis.findings import FieldPath, Source, format_path
from nodeyard.apis.unknown import UNKNOWN, find_placeholders, has_placeholder
from nodeyard.apis.unstructured import dig
from nodeyard.capi.names import MACHINE, REPLICAS_MANAGED_BY, group_of
from nodeyard.capi.pairing import SECRET
from nodeyard.cloudprovider.managedpools import EditEffect, EditRule
from nodeyard.model.fingerprint import as_json
from nodeyard.model.managedpools import MachinePool, MachinePoolPair, ManagedPoolPlan
from nodeyard.planning.clouds import POOL_KINDS
from nodeyard.planning.diff.effects import allocatable_changes
from nodeyard.planning.diff.fields import written_at
from nodeyard.planning.diff.result import Change, Effects, ImageChange, Replaces, strongest
from nodeyard.rules.sources import CLUSTER_API
from nodeyard.util.duration import parse_duration

_WEBHOOK = f"{CLUSTER_API}/internal/webhooks/machinepool.go"
_CONTRACT = f"{CLUSTER_API}/docs/book/src/developer/providers/contracts/infra-machinepool.md"
_CONTROLLER = f"{CLUSTER_API}/internal/controllers/machinepool/machinepool_controller_phases.go"
_NOT_PASSED_ON = "Cluster API does not pass it on to the cloud"
_UNFILLED = "it depends on what the unfilled placeholder stands for; pass --var or --old-var"
_BOOTSTRAP = "template.spec.bootstrap"
_ANOTHER_POOL = "the pool comes to stand for another object, which makes all its nodes anew"


def _row(field: str, effect: EditEffect, reason: str, source: str) -> EditRule:
    return EditRule(field, effect, reason, source, of_machine_pool=True)


MACHINE_POOL_EDITS = (
    _row("clusterName", "refused", "Cluster API's webhook lets no pool move to another cluster", _WEBHOOK),
    _row(
        "template.spec.clusterName", "refused", "Cluster API's webhook lets no pool move to another cluster", _WEBHOOK
    ),
    _row("template.spec.infrastructureRef", "replace", _ANOTHER_POOL, _CONTRACT),
    _row(_BOOTSTRAP, "in-place", "the cloud supplies this pool's bootstrap data", _CONTROLLER),
    _row("template.metadata", "in-place", _NOT_PASSED_ON, _CONTROLLER),
    _row("template.spec.minReadySeconds", "in-place", _NOT_PASSED_ON, _CONTROLLER),
    _row("template.spec.deletion", "in-place", _NOT_PASSED_ON, _CONTROLLER),
    _row("template.spec.readinessGates", "in-place", _NOT_PASSED_ON, _CONTROLLER),
    _row("template.spec.failureDomain", "in-place", _NOT_PASSED_ON, _CONTROLLER),
)
_REPLICA_MANAGER = _row("", "in-place", "it says who sets the number of nodes", _CONTROLLER)
_REPLACES: dict[EditEffect, Replaces] = {"in-place": False, "may-replace": None, "replace": True, "refused": True}
_TIMEOUTS = ("nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout")


class ManagedEdit(NamedTuple):
    change: Change
    # This is where the change is on the new side.
    source: Source
    path: FieldPath


def managed_edits(old: ManagedPoolPlan, new: ManagedPoolPlan) -> Iterator[ManagedEdit]:
    kind = next(kind for kind in POOL_KINDS if new.kind == kind.model.KIND)
    pairs = before, after = old.pair, new.pair
    rules = (*kind.edit_rules, *MACHINE_POOL_EDITS) if old.kind == new.kind else MACHINE_POOL_EDITS
    of_machine_pool = [rule for rule in rules if rule.of_machine_pool]
    sources = before.machine_pool.source, after.machine_pool.source
    values = _machine_pool_values(before.machine_pool), _machine_pool_values(after.machine_pool)
    yield from _edits(of_machine_pool, pairs, sources, values, [("spec",), ("spec",)])
    managers = [pair.machine_pool.annotations.get(REPLICAS_MANAGED_BY) for pair in pairs]
    if managers[0] != managers[1]:
        yield _edit(_REPLICA_MANAGER, sources[1], ("metadata", "annotations", REPLICAS_MANAGED_BY), *managers)
    yield from _bootstrap_edits(of_machine_pool, before, after)
    yield from _control_plane_edits([rule for rule in rules if rule.of_control_plane], before, after)
    # Another object is created from nothing, so none of its fields is edited.
    if before.infrastructure.source.object == after.infrastructure.source.object:
        sources = before.infrastructure.source, after.infrastructure.source
        was, now = kind.compared(before), kind.compared(after)
        own = [rule for rule in rules if not (rule.of_machine_pool or rule.of_control_plane)]
        if len(was.at) == len(now.at):
            yield from _edits(own, pairs, sources, (was.values, now.values), [was.at, now.at])
        else:
            reason = "not compared: on one side the pool's settings are missing, or hidden by a placeholder"
            yield _edit(EditRule("", "may-replace", reason, _CONTRACT), sources[1], ("spec",), None, None)


def _edits(
    rules: Sequence[EditRule],
    pairs: tuple[MachinePoolPair, MachinePoolPair],
    sources: tuple[Source, Source],
    values: tuple[Mapping[str, Any], Mapping[str, Any]],
    places: Sequence[FieldPath],
) -> Iterator[ManagedEdit]:
    """`places` are where the values stand in each of the two objects."""
    if any(path == at[: len(path)] for source, at in zip(sources, places, strict=True) for path in source.unknown):
        if sources[0].data.get("spec") != sources[1].data.get("spec"):
            yield _edit(EditRule("", "may-replace", _UNFILLED, _CONTRACT), sources[1], ("spec",), None, None)
        return
    old, new = map(_with_placeholders, values, sources, places)
    for path, was, now in _differences((), old, new, {rule.field for rule in rules}):
        rule = _rule_for(".".join(map(str, path)), rules, pairs)
        is_unfilled = has_placeholder((was, now)) and not _is_same_text(was, now)
        if rule and rule.effect != "in-place" and is_unfilled:
            rule = EditRule(rule.field, "may-replace", _UNFILLED, rule.source)
        yield _edit(rule, sources[1], (*places[1], *path), was, now)


def _is_same_text(old: Any, new: Any) -> bool:
    """Whether two values hold the same placeholders, so that what differs between them is written out."""
    return find_placeholders(as_json(old)) == find_placeholders(as_json(new))


def _rule_for(field: str, rules: Sequence[EditRule], pairs: tuple[MachinePoolPair, MachinePoolPair]) -> EditRule | None:
    covering = (rule for rule in rules if f"{field}.".startswith(f"{rule.field}."))
    return next((rule for rule in covering if rule.when is None or rule.when(*pairs)), None)


def _edit(rule: EditRule | None, source: Source, path: FieldPath, old: Any, new: Any) -> ManagedEdit:
    change = Change(
        object=source.object,
        field=format_path(path),
        old=old,
        new=new,
        replaces=_REPLACES[rule.effect] if rule else None,
        reason=rule.reason if rule else "not compared: nodeyard does not know what this edit does to the nodes",
        refused=rule is not None and rule.effect == "refused",
        source=rule.source if rule else None,
    )
    return ManagedEdit(change, source, path)


def _differences(path: FieldPath, old: Any, new: Any, fields: set[str]) -> Iterator[tuple[FieldPath, Any, Any]]:
    """A block that comes or goes is one difference if a row is about the block itself."""
    if as_json(old) == as_json(new):
        return
    blocks: list[Any] = [{} if value is None else value for value in (old, new)]
    is_whole = None in (old, new) and ".".join(map(str, path)) in fields
    if is_whole or not all(isinstance(block, Mapping) for block in blocks):
        yield path, old, new
        return
    for key in sorted({*blocks[0], *blocks[1]}):
        yield from _differences((*path, key), blocks[0].get(key), blocks[1].get(key), fields)


def _with_placeholders(values: Mapping[str, Any], source: Source, at: FieldPath) -> Mapping[str, Any]:
    """A placeholder for a number or a block reads as unset, which must not pass for the default."""
    for path in source.unknown:
        if path[: len(at)] == at:
            inner = path[len(at) :]
            keys = inner[: next((index for index, part in enumerate(inner) if isinstance(part, int)), None)]
            if keys and has_placeholder(written := written_at(source, (*at, *keys))):
                values = _put(values, keys, written)
    return values


def _put(values: Any, path: FieldPath, value: Any) -> Any:
    if not path:
        return value
    block = values if isinstance(values, Mapping) else {}
    return {**block, path[0]: _put(block.get(path[0]), path[1:], value)}


def _machine_pool_values(pool: MachinePool) -> dict[str, Any]:
    """The spec as v1beta2 has it, without the provider IDs that a controller writes."""
    spec = _mapping(pool.source.data.get("spec"))
    machine = _mapping(dig(pool.source.data, *MACHINE))
    bootstrap = _mapping(machine.get("bootstrap"))
    deletion = {f"{name}Seconds": _seconds(machine.pop(name, None)) for name in _TIMEOUTS}
    reference = _reference(bootstrap.get("configRef"))
    machine |= {
        "version": pool.version and "v" + pool.version.removeprefix("v"),
        "infrastructureRef": _reference(machine.get("infrastructureRef")),
        # A controller writes the name of the secret that it makes from a configRef.
        "bootstrap": {"configRef": reference} if reference else {"dataSecretName": bootstrap.get("dataSecretName")},
        "minReadySeconds": machine.get("minReadySeconds", spec.get("minReadySeconds")) or None,
        "deletion": deletion | _mapping(machine.get("deletion")),
        "providerID": None,
    }
    return {
        "clusterName": spec.get("clusterName"),
        "replicas": pool.wanted_replicas,
        "failureDomains": list(pool.failure_domains) or None,
        "template": {"metadata": _mapping(dig(spec, "template", "metadata")), "spec": machine},
    }


def _mapping(value: Any) -> dict[str, Any]:
    return dict(value) if isinstance(value, dict) else {}


def _reference(written: Any) -> dict[str, Any] | None:
    if not isinstance(written, dict):
        return None
    return {"apiGroup": group_of(written), "kind": written.get("kind"), "name": written.get("name")}


def _seconds(duration: Any) -> Any:
    with suppress(ValueError):
        return int(parse_duration(str(duration)).total_seconds())
    return duration


def _bootstrap_edits(rules: Sequence[EditRule], old: MachinePoolPair, new: MachinePoolPair) -> Iterator[ManagedEdit]:
    """A bootstrap configuration becomes user data, so its values are not shown."""
    before, after = old.bootstrap, new.bootstrap
    either = after or before
    if either is None or (before and after and before.source.object != after.source.object):
        return
    rule = _rule_for(_BOOTSTRAP, rules, (old, new))
    if before and after:
        blocks = _mapping(before.data.get("spec")), _mapping(after.data.get("spec"))
        for key in sorted({*blocks[0], *blocks[1]}):
            if as_json(blocks[0].get(key)) != as_json(blocks[1].get(key)):
                yield _edit(rule, after.source, (key,) if after.kind == SECRET.name else ("spec", key), None, None)
    elif rule and rule.effect != "in-place":
        reason = "not compared: it is in the input on one side only"
        yield _edit(EditRule(rule.field, "may-replace", reason, rule.source), either.source, ("spec",), None, None)


def _control_plane_edits(
    rules: Sequence[EditRule], old: MachinePoolPair, new: MachinePoolPair
) -> Iterator[ManagedEdit]:
    before, after = old.control_plane, new.control_plane
    if before and after:
        values = _mapping(before.data.get("spec")), _mapping(after.data.get("spec"))
        edits = _edits(rules, (old, new), (before.source, after.source), values, [("spec",), ("spec",)])
        yield from (edit for edit in edits if edit.change.source)
    elif before:
        reason = "not compared: it is no longer in the input, and if it is deleted, so is every node"
        yield _edit(EditRule("", "may-replace", reason, _CONTRACT), before.source, ("spec",), None, None)


def effects_between(old: ManagedPoolPlan, new: ManagedPoolPlan, changes: Sequence[Change]) -> Effects:
    """What the edits do to the plan. Without any, a difference comes from the cloud data and moves no node."""
    if not (changes and old.instance_types and new.instance_types):
        return Effects()
    before, after = ({found.name for found in plan.instance_types} for plan in (old, new))
    images: tuple[ImageChange, ...] = ()
    if old.image and new.image:
        is_known = UNKNOWN not in (old.image.id, new.image.id)
        was, now = (image.id if is_known else image.source for image in (old.image, new.image))
        replaces = strongest(change.replaces for change in changes)
        if was != now and replaces is not False:
            images = (ImageChange(was, now, tuple(sorted(after)), replaces),)
    return Effects(
        gained=tuple(sorted(after - before)),
        lost=tuple(sorted(before - after)),
        images=images,
        allocatable=tuple(allocatable_changes(old.instance_types, new.instance_types)),
    )
