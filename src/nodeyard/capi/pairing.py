"""Finds which Cluster API objects belong together, by their references alone and for any kind of infrastructure.

Nothing is validated here, so that an object with an error still finds its partner. `machinepool.py` and the kind's
model read the two halves.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.findings import FieldPath, Finding
from nodeyard.apis.schema import Document, Kind
from nodeyard.apis.skipped import Skipped, digest_of
from nodeyard.apis.unstructured import dig
from nodeyard.capi import names
from nodeyard.capi.names import group_of, is_a, namespace_of
from nodeyard.manifests.loading import Manifests
from nodeyard.rules.managedpools import UNPAIRED_MACHINE_POOL
from nodeyard.rules.manifests import DUPLICATE_OBJECT, OBJECT_PASSED_OVER
from nodeyard.util.wording import quoted

MACHINE_POOL = Kind(names.CORE_GROUP, names.MACHINE_POOL)
CLUSTER = Kind(names.CORE_GROUP, "Cluster")
SECRET = Kind("", "Secret")
_REFERENCE = (*names.MACHINE, "infrastructureRef")
_NAME = ("metadata", "name")

# A key is an object's namespace, group, kind and name.
_Key: TypeAlias = tuple[str, str, str, str]


class Pairing(Struct):
    # Each has a MachinePool and its infrastructure object. They are in order of name and namespace.
    pairs: list[tuple[Document, Document]] = []
    # These MachinePools share their name with another, or their infrastructure object does.
    ambiguous: list[Document] = []
    findings: list[Finding] = []
    # These are the MachinePools of other kinds of infrastructure, and the halves of pairs that are not complete.
    skipped: list[Skipped] = []


def pair_documents(manifests: Manifests, kinds: Collection[Kind]) -> Pairing:
    """`kinds` are the kinds of infrastructure that are modelled."""
    found = Pairing()
    pools = _by_key(manifests.documents_of(kinds), found.findings)
    owners = []
    for owner in manifests.documents_of([MACHINE_POOL]):
        reference = dig(owner.data, *_REFERENCE)
        if any(is_a(reference, kind.group, kind.name) for kind in kinds):
            owners.append(owner)
        else:
            reason = f"nodeyard does not model its kind of infrastructure, {quoted(dig(reference, 'kind') or '')}"
            found.skipped.append(Skipped.of(owner.source, reason))
            found.findings.append(owner.source.finding(OBJECT_PASSED_OVER, _REFERENCE, f"skipped: {reason}"))
    unique = _by_key(owners, found.findings)
    for owner in sorted(owners, key=lambda each: (each.source.name, namespace_of(each.data))):
        key = _target(owner, _REFERENCE)
        if key not in pools:
            _unpaired(found, owner, (*_REFERENCE, "name"), key[2])
        elif (pool := pools[key]) and unique[_key(owner)]:
            found.pairs.append((owner, pool))
        else:
            found.ambiguous.append(owner)
    claimed = {_target(owner, _REFERENCE) for owner in owners}
    for pool in manifests.documents_of(kinds):
        if _key(pool) not in claimed:
            _unpaired(found, pool, _NAME, names.MACHINE_POOL)
    return found


class Surroundings:
    """The objects that MachinePools refer to. One that shares its name with another counts as absent."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = _by_key(documents, [])
        self._by_kind: dict[tuple[str, str, str], list[Document]] = {}
        for document in documents:
            self._by_kind.setdefault(_key(document)[:3], []).append(document)

    def beside(self, owner: Document, kinds: Iterable[Kind]) -> tuple[Document, ...]:
        """The objects of these kinds in the owner's namespace."""
        keys = ((namespace_of(owner.data), kind.group, kind.name) for kind in kinds)
        return tuple(document for key in keys for document in self._by_kind.get(key, ()))

    def bootstrap_of(self, owner: Document) -> Document | None:
        """The bootstrap configuration, or for a MachinePool that names none the Secret with its bootstrap data."""
        at = (*names.MACHINE, "bootstrap")
        if dig(owner.data, *at, "configRef"):
            return self._documents.get(_target(owner, (*at, "configRef")))
        name = str(dig(owner.data, *at, "dataSecretName"))
        return self._documents.get((namespace_of(owner.data), SECRET.group, SECRET.name, name))

    def control_plane_of(self, owner: Document, kind: Kind) -> Document | None:
        """It is the one that the Cluster names, or without a Cluster the one that is named or labelled after it."""
        name = str(dig(owner.data, "spec", "clusterName"))
        if cluster := self._documents.get((namespace_of(owner.data), CLUSTER.group, CLUSTER.name, name)):
            key = _target(cluster, ("spec", "controlPlaneRef"))
            return self._documents.get(key) if key[1:3] == (kind.group, kind.name) else None
        named = [
            each
            for each in self.beside(owner, [kind])
            if each.source.name in (name, f"{name}-control-plane")
            or dig(each.data, "metadata", "labels", names.CLUSTER_NAME) == name
        ]
        return named[0] if len(named) == 1 else None


def without_secret(bootstrap: Document | None) -> Document | None:
    """For a plan, which may be saved or shown. A Secret keeps only a digest of its data, as its spec."""
    if bootstrap is None or bootstrap.kind != SECRET.name:
        return bootstrap
    digest = digest_of(json.dumps([bootstrap.data.get(name) for name in ("data", "stringData")], sort_keys=True))
    metadata = {"name": bootstrap.source.name, "namespace": namespace_of(bootstrap.data)}
    data = {"apiVersion": "v1", "kind": SECRET.name, "metadata": metadata, "spec": {"data": digest}}
    return replace(bootstrap, data=data, source=replace(bootstrap.source, data=data))


def _by_key(documents: Iterable[Document], findings: list[Finding]) -> dict[_Key, Document | None]:
    """The value is None where two objects share a name, since either could be the one that counts."""
    first: dict[_Key, Document] = {}
    duplicates = set()
    for document in documents:
        source = first.setdefault(_key(document), document).source
        if source is not document.source:
            duplicates.add(_key(document))
            message = f"duplicate object: {source.object} is also at {source.file}:{source.line()}"
            findings.append(document.source.finding(DUPLICATE_OBJECT, _NAME, message, "rename one"))
    return {key: None if key in duplicates else document for key, document in first.items()}


def _unpaired(found: Pairing, document: Document, path: FieldPath, partner: str) -> None:
    message = f"no {partner} in namespace {namespace_of(document.data)} is paired with it, so it is not planned"
    fix = "include both objects, in one namespace, and name this pool in the MachinePool's infrastructureRef"
    found.findings.append(document.source.finding(UNPAIRED_MACHINE_POOL, path, message, fix))
    found.skipped.append(Skipped.of(document.source, f"its {partner} is not in the input"))


def _key(document: Document) -> _Key:
    return namespace_of(document.data), document.group, document.kind, document.source.name


def _target(document: Document, path: tuple[str, ...]) -> _Key:
    written: Any = dig(document.data, *path)
    reference = written if isinstance(written, dict) else {}
    return namespace_of(document.data), group_of(reference), str(reference.get("kind")), str(reference.get("name"))
