"""The objects that an infrastructure pool embeds: applied as its children, and deleted when it stops listing them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from nodeyard.apis.unstructured import Json, dig, key_of
from nodeyard.capi.names import RECONCILE_POLICY
from nodeyard.kube.client import FIELD_MANAGER, Kube
from nodeyard.kube.errors import ClusterError, Conflict, NotFound
from nodeyard.kube.resources import Resource
from nodeyard.operator.runtime.controller import TerminalError

# This is Cluster API for Azure's own record, so that either controller can follow the other.
OWNED_KINDS = "sigs.k8s.io/cluster-api-provider-azure-owned-aso-kinds"

# This annotation tells a skip policy that a pause added from one that the user wrote.
PAUSED_BY_US = "nodeyard/paused"

# Cluster API for Azure applies as this field manager, in its `controllers/resource_reconciler.go`.
_CAPZ_MANAGER = "capz-manager"

_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9]+")


class Identity(NamedTuple):
    """The same object under another API version has the same identity."""

    group: str
    kind: str
    name: str


@dataclass(frozen=True)
class Child:
    resource: Resource
    content: Json

    @property
    def identity(self) -> Identity:
        return Identity(self.resource.group, self.resource.kind, self.content["metadata"]["name"])

    @property
    def ready(self) -> bool:
        generation = self.content["metadata"].get("generation", 0)
        return not self.content["metadata"].get("deletionTimestamp") and any(
            (each.get("type"), each.get("status")) == ("Ready", "True")
            and each.get("observedGeneration", 0) >= generation
            for each in dig(self.content, "status", "conditions") or []
        )

    def status(self, ready: bool) -> Json:
        return {"resource": {**self.identity._asdict(), "version": _version(self.resource)}, "ready": ready}


class Children:
    """Reads the API server itself and no cache: a child missed here would outlive its owner's finalizer."""

    def __init__(self, kube: Kube, watch: Callable[[Resource], None]) -> None:
        self._kube, self._watch = kube, watch
        self._served: dict[tuple[str, str], Resource] = {}
        self._applied: dict[str, dict[Identity, tuple[Json, str]]] = {}

    def forget(self, owner_key: str) -> None:
        self._applied.pop(owner_key, None)

    async def resource_of(self, api_version: str, kind: str) -> Resource:
        resource = await self._discover(api_version, kind)
        if resource is None:
            raise ClusterError(f"the cluster does not serve {kind} at {api_version}; install its definition")
        return resource

    async def wanted(self, owner: Json, resources: list[Json]) -> list[Child]:
        """Returns the embedded objects as they are to be applied: in the owner's namespace, and controlled by it."""
        children: dict[Identity, Child] = {}
        for index, embedded in enumerate(resources):
            place, api_version = f"spec.resources[{index}]", embedded.get("apiVersion")
            name = dig(embedded, "metadata", "name")
            if not (isinstance(api_version, str) and _API_VERSION.fullmatch(api_version)):
                raise TerminalError(f"{place} has no valid apiVersion")
            if not isinstance(name, str) or "/" in name or not name.strip("."):
                raise TerminalError(f"{place}, a {embedded['kind']}, has no valid metadata.name")
            child = Child(await self.resource_of(api_version, embedded["kind"]), _as_child(owner, embedded))
            if not child.resource.namespaced:
                raise TerminalError(f"{place} is a {embedded['kind']}, which has no namespace and cannot be owned")
            if children.setdefault(child.identity, child) is not child:
                raise TerminalError(f"{place} repeats {embedded['kind']} {name}; remove one of them")
        return list(children.values())

    async def recorded_kinds(self, owner: Json) -> list[Resource]:
        recorded = dig(owner, "metadata", "annotations", OWNED_KINDS) or ""
        found = []
        for entry in filter(None, recorded.split(";")):
            kind, version, group = [*entry.split(".", 2), "", ""][:3]
            api_version = f"{group}/{version}".removeprefix("/")
            if not _API_VERSION.fullmatch(api_version):
                raise TerminalError(f"the annotation {OWNED_KINDS} holds {entry!r}, which is not Kind.version.group")
            found.append(await self._discover(api_version, kind) or await self._in_any_version(group, kind))
        return [resource for resource in found if resource]

    async def existing(self, owner: Json, kinds: Iterable[Resource]) -> dict[Identity, Child]:
        """Lists every object of those kinds in the owner's namespace, whoever owns it."""
        found: dict[Identity, Child] = {}
        for resource in {(each.group, each.kind): each for each in kinds}.values():
            listed = [Child(resource, obj) for obj in await self._kube.list(resource, owner["metadata"]["namespace"])]
            found |= {child.identity: child for child in listed}
            self._watch(resource)
        return found

    async def apply(self, owner: Json, child: Child, present: Child | None) -> Child:
        """Returns the child as it now stands. Nothing is sent if neither side has changed since the last time."""
        applied = self._applied.setdefault(key_of(owner), {})
        if present:
            _require_not_anothers(owner, present)
            if applied.get(child.identity) == (child.content, present.content["metadata"]["resourceVersion"]):
                return present
            await self._take_over_fields(present)
        reply = await self._kube.apply(child.resource, child.content)
        if reply is None:
            return present or child
        if _keeps_count_under_autoscaler(child.content, reply):
            reply = await self._kube.patch(child.resource, key_of(reply), {"spec": {"count": None}}) or reply
        if PAUSED_BY_US in _annotations(reply):
            # A pause that was patched in is not removed by an apply.
            policy = _annotations(child.content).get(RECONCILE_POLICY)
            reply = await self._annotate(Child(child.resource, reply), policy, None) or reply
        applied[child.identity] = child.content, reply["metadata"]["resourceVersion"]
        return Child(child.resource, reply)

    async def _take_over_fields(self, present: Child) -> None:
        """Makes Cluster API for Azure's fields ours, since an apply removes only fields that no other manager has."""
        metadata = present.content["metadata"]
        entries = metadata.get("managedFields") or []
        theirs = _apply_entry(entries, _CAPZ_MANAGER)
        if theirs is None:
            return
        ours = _apply_entry(entries, FIELD_MANAGER) or theirs
        merged = ours | {"manager": FIELD_MANAGER, "fieldsV1": _union(ours["fieldsV1"], theirs["fieldsV1"])}
        others = [entry for entry in entries if entry not in (ours, theirs)]
        change = {"resourceVersion": metadata["resourceVersion"], "managedFields": [*others, merged]}
        await self._kube.patch(present.resource, key_of(present.content), {"metadata": change})

    async def pause(self, owner: Json, child: Child, present: Child) -> None:
        """Takes no field from another manager, and never creates: the UID makes that a conflict."""
        _require_not_anothers(owner, present)
        metadata = child.content["metadata"] | {"uid": present.content["metadata"]["uid"]}
        try:
            await self._kube.apply(child.resource, child.content | {"metadata": metadata}, force=False)
        except Conflict as error:
            raise ClusterError(f"cannot pause {child.resource.kind} {child.identity.name}: {error}") from error

    async def pause_in_place(self, present: Child) -> None:
        """Changes the annotations alone. Another policy is never overwritten, since it may guard against deletion."""
        policy = _annotations(present.content).get(RECONCILE_POLICY)
        if present.content["metadata"].get("deletionTimestamp") or policy == "skip":
            return
        if policy:
            name = f"{present.resource.kind} {present.identity.name}"
            raise TerminalError(
                f"cannot pause {name}: its {RECONCILE_POLICY} is {policy}; remove it, or set it to skip"
            )
        await self._annotate(present, "skip", "true")

    async def _annotate(self, child: Child, policy: str | None, paused_by_us: str | None) -> Json | None:
        annotations = {RECONCILE_POLICY: policy, PAUSED_BY_US: paused_by_us}
        return await self._kube.patch(child.resource, key_of(child.content), {"metadata": {"annotations": annotations}})

    async def delete(self, child: Child) -> bool:
        """Whether it is gone; one with a finalizer lingers."""
        metadata = child.content["metadata"]
        if metadata.get("deletionTimestamp"):
            return False
        if PAUSED_BY_US in _annotations(child.content):
            # If it were deleted under the skip policy, the object would go and leave its instances running in Azure.
            await self._annotate(child, None, None)
        return await self._kube.delete(child.resource, key_of(child.content), metadata["uid"]) is None

    async def _discover(self, api_version: str, kind: str) -> Resource | None:
        if (api_version, kind) not in self._served and (resource := await self._kube.discover(api_version, kind)):
            self._served[api_version, kind] = resource
        return self._served.get((api_version, kind))

    async def _in_any_version(self, group: str, kind: str) -> Resource | None:
        """Objects outlive the version under which they were recorded."""
        try:
            versions = (await self._kube.read(f"/apis/{group}")).get("versions", [])
        except NotFound:
            return None
        for version in versions:
            if resource := await self._discover(version["groupVersion"], kind):
                return resource
        return None


def mark_paused(paused: Json, written: Json) -> Json:
    if not dig(written, "metadata", "annotations", RECONCILE_POLICY):
        paused["metadata"]["annotations"][PAUSED_BY_US] = "true"
    return paused


def kinds_annotation(kinds: Iterable[Resource]) -> str | None:
    return ";".join(sorted({f"{each.kind}.{_version(each)}.{each.group}" for each in kinds})) or None


def controller_of(obj: Json) -> Json:
    """Returns the reference to the object's controlling owner, or an empty one."""
    return next((each for each in obj["metadata"].get("ownerReferences") or [] if each.get("controller")), {})


def _annotations(obj: Json) -> Json:
    return obj["metadata"].get("annotations") or {}


def _apply_entry(managed_fields: list[Json], manager: str) -> Json | None:
    applies = (entry for entry in managed_fields if entry["operation"] == "Apply" and not entry.get("subresource"))
    return next((entry for entry in applies if entry["manager"] == manager), None)


def _union(one: Json, other: Json) -> Json:
    return {key: _union(one.get(key, {}), other.get(key, {})) for key in one | other}


def _keeps_count_under_autoscaler(applied: Json, result: Json) -> bool:
    """Says whether some other manager's count outlived the apply. It would be sent to AKS against its autoscaler."""
    is_left_over = dig(applied, "spec", "count") is None and dig(result, "spec", "count") is not None
    return is_left_over and bool(dig(result, "spec", "enableAutoScaling"))


def _version(resource: Resource) -> str:
    return resource.api_version.rpartition("/")[2]


def _require_not_anothers(owner: Json, present: Child) -> None:
    other = controller_of(present.content)
    if other and other["uid"] != owner["metadata"]["uid"]:
        name = f"{present.resource.kind} {present.identity.name}"
        raise ClusterError(f"{name} belongs to {other['kind']} {other['name']}; give this one another name")


def _as_child(owner: Json, embedded: Json) -> Json:
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }
    others = [
        each for each in embedded["metadata"].get("ownerReferences") or [] if dig(each, "uid") != reference["uid"]
    ]
    place = {"namespace": owner["metadata"]["namespace"], "ownerReferences": [*others, reference]}
    return embedded | {"metadata": embedded["metadata"] | place}
