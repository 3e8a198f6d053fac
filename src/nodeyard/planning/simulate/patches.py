"""Applies edits to manifests, and settles the cluster that they then describe under Karpenter.

`simulate` and `audit` check every edit that they suggest in this way, from the same patch that they print. A patch is a
JSON merge patch, as `kubectl patch --type merge` takes it. Read `snapshot.py` next.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from nodeyard.apis.findings import Source, has_errors
from nodeyard.apis.schema import Document, Object
from nodeyard.apis.unstructured import merged
from nodeyard.disruption.methods import karpenter_methods
from nodeyard.disruption.settling import EFFORT, FOREVER, Settlement, settle
from nodeyard.manifests.loading import Manifests
from nodeyard.manifests.objects import read_object
from nodeyard.planning.planner import Planner
from nodeyard.planning.simulate.scenario import read_scenario
from nodeyard.planning.simulate.snapshot import cluster_snapshot
from nodeyard.util.errors import InputError


class Patch(NamedTuple):
    # This is `Kind/name`, or `Kind/namespace/name`.
    object: str
    patch: Mapping[str, Any]


def settled_after(
    planner: Planner, patches: Sequence[Patch], now: datetime | None = None, effort: int = EFFORT
) -> Settlement:
    """Returns where Karpenter's consolidation ends once the patches are applied. Its `price` is the settled price."""
    if patches:
        planner = Planner(patched(planner.manifests, patches), planner.settings, planner.facts)
    scenario = read_scenario(planner)
    snapshot = cluster_snapshot(planner, scenario.pools, scenario.workloads, now)
    methods = karpenter_methods(planner.settings.release(planner.clouds[0].name))
    return settle(snapshot, methods, wait=FOREVER, effort=effort, explain=False)


def patched(manifests: Manifests, patches: Sequence[Patch]) -> Manifests:
    """Raises InputError for a patch that names no object, or that makes its object invalid."""
    for name, patch in patches:
        if not any(_is_named(found.source, name) for found in manifests.objects) and not any(
            _is_named(found.source, name) for found in manifests.documents
        ):
            raise InputError(f"there is no {name} to patch")
        objects = [_object(o, patch) if _is_named(o.source, name) else o for o in manifests.objects]
        documents = [_document(d, patch) if _is_named(d.source, name) else d for d in manifests.documents]
        manifests = replace(manifests, objects=tuple(objects), documents=tuple(documents))
    return manifests


def _is_named(source: Source, name: str) -> bool:
    kind, *namespace, own = name.split("/")
    if (source.kind, source.name) != (kind, own):
        return False
    return not namespace or [source.data["metadata"].get("namespace") or "default"] == namespace


def _object(old: Object, patch: Mapping[str, Any]) -> Object:
    data = merged(old.source.data, patch)
    new, findings = read_object(type(old), data, replace(old.source, data=data))
    if new is None or has_errors(findings):
        cause = next(finding.message for finding in findings if finding.severity == "error")
        raise InputError(f"the patch makes {old.source.object} invalid: {cause}")
    return new


def _document(old: Document, patch: Mapping[str, Any]) -> Document:
    data = merged(old.data, patch)
    return replace(old, data=data, source=replace(old.source, data=data))
