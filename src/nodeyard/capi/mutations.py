"""Carries a MachinePool's version and size over to the agent pool that is embedded in its infrastructure object.

`plan` shows what these functions return and the operator applies it. They never change their arguments, so an
error leaves nothing half done.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, Literal

from msgspec import Struct

from nodeyard.apis.findings import FieldPath
from nodeyard.apis.unstructured import Json, dig
from nodeyard.capi.names import (
    AGENT_POOL,
    AKS_AUTOSCALER,
    AKS_GROUP,
    MACHINE_POOL,
    RECONCILE_POLICY,
    REPLICAS_MANAGED_BY,
    is_a,
)
from nodeyard.model.managedpools import REPLICAS, VERSION
from nodeyard.model.plan import Mutation

ErrorKind = Literal["no-agent-pool", "incompatible", "other-replica-manager", "wrong-type"]

RESOURCES = ("spec", "resources")

_TYPE_NAMES: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    dict: "a mapping",
    list: "a list",
}


class Mutated(Struct, frozen=True):
    resources: list[Json]
    index: int
    """This is the agent pool's position among the resources."""
    annotations: dict[str, str]
    """These are all of the MachinePool's annotations, as they should be."""
    mutations: tuple[Mutation, ...]

    @property
    def agent_pool(self) -> Json:
        return self.resources[self.index]


class MutationError(Exception):
    def __init__(
        self, kind: ErrorKind, message: str, fix: str, path: FieldPath, in_machine_pool: bool = False, value: Any = None
    ) -> None:
        """`in_machine_pool` says whether the path is in the MachinePool, and not in its infrastructure object."""
        self.kind = kind
        self.message = message
        self.fix = fix
        self.path = path
        self.in_machine_pool = in_machine_pool
        self.value = value

    @property
    def location(self) -> str:
        return location_of(self.path)

    @property
    def terminal(self) -> bool:
        """Says whether only an edit can fix the error. Another replica manager may release the pool by itself."""
        return self.kind != "other-replica-manager"

    def __str__(self) -> str:
        return f"{self.message}; {self.fix}"


def location_of(path: FieldPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def _never(_: Any) -> bool:
    return False


def mutate(
    machine_pool: Mapping[str, Any],
    resources: Any,
    read_existing: Callable[[str], Json | None],
    is_unknown: Callable[[str], bool] = _never,
) -> Mutated:
    """`read_existing` gives the agent pool object of a name, and is asked only if an autoscaler owns the count.

    Text that `is_unknown` accepts stands for a value of any type, and conflicts with nothing.
    """
    changed = _copy_of(resources)
    index = next((index for index, each in enumerate(changed) if is_a(each, AKS_GROUP, AGENT_POOL)), None)
    if index is None:
        message = f"spec.resources holds no {AGENT_POOL} of group {AKS_GROUP}"
        raise MutationError("no-agent-pool", message, "add one to spec.resources", RESOURCES)
    pool = _Fields(changed[index], (*RESOURCES, index), is_unknown)
    owner = _Fields(dict(machine_pool), (), is_unknown, in_machine_pool=True)
    name = f"{MACHINE_POOL} {dig(machine_pool, 'metadata', 'name')}"
    mutations = []

    if version := owner.read(str, *VERSION):
        reason = f"{name} has spec.template.spec.version {version}"
        mutations.append(pool.enforce(str, ("spec", "orchestratorVersion"), version.removeprefix("v"), reason))

    annotations = _follow_autoscaling(pool, dict(owner.read(dict, "metadata", "annotations") or {}), name)

    replicas = owner.read(int, *REPLICAS)
    if replicas is not None and not (REPLICAS_MANAGED_BY in annotations and _has_count(pool, read_existing)):
        mutations.append(pool.enforce(int, ("spec", "count"), replicas, f"{name} has spec.replicas {replicas}"))
    return Mutated(changed, index, annotations, tuple(mutations))


def pause(resources: Any) -> list[Json]:
    """Returns the resources, each marked so that Azure Service Operator leaves its Azure counterpart alone."""
    changed = _copy_of(resources)
    for index, resource in enumerate(changed):
        path = ("metadata", "annotations", RECONCILE_POLICY)
        _Fields(resource, (*RESOURCES, index)).enforce(str, path, "skip", "the pool is paused")
    return changed


def _follow_autoscaling(pool: "_Fields", annotations: dict[str, str], name: str) -> dict[str, str]:
    manager = annotations.get(REPLICAS_MANAGED_BY)
    enabled = pool.read(bool, "spec", "enableAutoScaling")
    if pool.unknown(enabled) or pool.unknown(manager):
        return annotations
    if not enabled:
        if manager == AKS_AUTOSCALER:
            del annotations[REPLICAS_MANAGED_BY]
        return annotations
    if manager not in (None, AKS_AUTOSCALER):
        raise MutationError(
            "other-replica-manager",
            f"the agent pool enables AKS's autoscaler, but {name} gives its replicas to {_show(manager)} "
            f"with the annotation {REPLICAS_MANAGED_BY}",
            "remove the annotation, or turn enableAutoScaling off",
            ("metadata", "annotations", REPLICAS_MANAGED_BY),
            in_machine_pool=True,
        )
    return annotations | {REPLICAS_MANAGED_BY: AKS_AUTOSCALER}


def _has_count(pool: "_Fields", read_existing: Callable[[str], Json | None]) -> bool:
    name = pool.read(str, "metadata", "name")
    return bool(name) and dig(read_existing(name), "status", "count") is not None


def _copy_of(resources: Any) -> list[Json]:
    """Copies through JSON, so that a YAML anchor does not carry a change to a second place."""
    copies = []
    for index, resource in enumerate(_Fields({"spec": {"resources": resources}}, ()).read(list, *RESOURCES) or []):
        path = (*RESOURCES, index)
        if not _Fields(resource, path).read(str, "kind"):
            raise MutationError("wrong-type", f"{location_of(path)} has no kind", "give it a kind", path)
        copies.append(json.loads(json.dumps(resource)))
    return copies


class _Fields(Struct, frozen=True):
    """Typed access to a free-form object, in which null counts as absent."""

    content: Any
    root: FieldPath
    is_unknown: Callable[[str], bool] = _never
    in_machine_pool: bool = False

    def unknown(self, value: Any) -> bool:
        return isinstance(value, str) and self.is_unknown(value)

    def read(self, expected: type, *path: str) -> Any:
        value = self.content
        for depth, key in enumerate(path):
            self._require(dict, value, path[:depth])
            value = value.get(key)
            if value is None:
                return None
        if expected is dict or not self.unknown(value):
            self._require(expected, value, path)
        return value

    def enforce(self, expected: type, path: tuple[str, ...], value: str | int, reason: str) -> Mutation:
        """Sets a field that the user may only omit or agree with."""
        location = location_of((*self.root, *path))
        present = self.read(expected, *path)
        if present not in (None, value) and not (self.unknown(present) or self.unknown(value)):
            raise MutationError(
                "incompatible",
                f"{location} is {_show(present)}, but must be {_show(value)} because {reason}",
                f"remove the value, or set it to {_show(value)}",
                (*self.root, *path),
                value=value,
            )
        holder = self.content
        for key in path[:-1]:
            holder[key] = holder.get(key) or {}
            holder = holder[key]
        holder[path[-1]] = value
        return Mutation(location, value, reason)

    def _require(self, expected: type, value: Any, path: tuple[str, ...]) -> None:
        if isinstance(value, expected) and (expected is bool or not isinstance(value, bool)):
            return
        needs_quotes = expected is str and isinstance(value, int | float)
        found = f"{_show(value)}, as YAML reads it" if needs_quotes else _show(value)
        raise MutationError(
            "wrong-type",
            f"{location_of((*self.root, *path))} must be {_TYPE_NAMES[expected]}, not {found}",
            "quote it" if needs_quotes else f"write {_TYPE_NAMES[expected]} there",
            (*self.root, *path),
            in_machine_pool=self.in_machine_pool,
        )


def _show(value: Any) -> str:
    return _TYPE_NAMES[type(value)] if type(value) in (dict, list) else json.dumps(value, ensure_ascii=False)
