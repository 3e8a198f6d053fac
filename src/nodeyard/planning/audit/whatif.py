"""Puts edited manifests in the place of a dump's objects.

An edited object replaces the one of the same kind and name, and any other is added. Where a workload's template differs
from its running pods in what scheduling reads, those pods are rolled out: a DaemonSet's change where they stand, and
the others are placed anew.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from nodeyard.apis import core
from nodeyard.apis.findings import in_order
from nodeyard.apis.labels import DO_NOT_DISRUPT
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Document, Object
from nodeyard.apis.unstructured import dig, merged
from nodeyard.manifests.loading import Manifests
from nodeyard.planning.audit.cluster import name_of, workload_of
from nodeyard.planning.simulate.workloads import kinds

_CONTROLLERS = {kind.name for kind in kinds.CONTROLLERS}


def edited_objects(edits: Manifests) -> list[str]:
    return [*(found.source.object for found in edits.objects), *map(name_of, edits.documents)]


def with_edits(dump: Manifests, edits: Manifests) -> Manifests:
    replaced = set(edited_objects(edits))
    pods: dict[str, list[Document]] = defaultdict(list)
    documents = []
    for document in dump.documents:
        if document.kind == kinds.POD.name and workload_of(document) in replaced:
            pods[workload_of(document)].append(document)
        elif name_of(document) not in replaced and workload_of(document) not in replaced:
            documents.append(document)
    for document in edits.documents:
        documents += _rolled_out(document, pods[name_of(document)])
    kept = (_without_stale_status(found, replaced) for found in dump.objects if found.source.object not in replaced)
    objects = [*kept, *edits.objects]
    return replace(
        dump,
        objects=tuple(sorted(objects, key=lambda found: (found.KIND, found.name))),
        documents=tuple(documents),
        rejected=(*(found for found in dump.rejected if found.source.object not in replaced), *edits.rejected),
        findings=in_order([*(each for each in dump.findings if each.object not in replaced), *edits.findings]),
        skipped=(*dump.skipped, *edits.skipped),
    )


def _without_stale_status(found: Object, replaced: set[str]) -> Object:
    """An edit of its node class may make a NodePool ready."""
    reference = found.node.node_class_ref if isinstance(found, NodePool) else None
    return replace(found, status={}) if reference and f"{reference.kind}/{reference.name}" in replaced else found


def _rolled_out(document: Document, pods: Sequence[Document]) -> Iterator[Document]:
    """Yields an edited object, and those of its pods that stay."""
    template, replicas = dig(document.data, "spec", "template"), dig(document.data, "spec", "replicas")
    if document.kind == kinds.PDB.name:
        # Its status is computed from its new spec.
        yield _patched(document, {"status": None})
    elif document.kind == kinds.DAEMON_SET.name:
        yield document
        resized = {"spec": {"containers": dig(template, "spec", "containers")}, "status": {"containerStatuses": None}}
        yield from (pod if _is_current(pod, template) else _patched(pod, resized) for pod in pods)
    elif document.kind in _CONTROLLERS and pods:
        # A manifest leaves its replicas out where an autoscaler sets them.
        yield document if replicas is not None else _patched(document, {"spec": {"replicas": len(pods)}})
        current = [pod for pod in pods if _is_current(pod, template)]
        yield from current[:replicas] if isinstance(replicas, int) else current
    else:
        yield document
        # The pods of a kind that is not modelled stay as they are.
        yield from pods if document.kind != kinds.POD.name else ()


def _patched(document: Document, patch: dict[str, Any]) -> Document:
    data = merged(document.data, patch)
    return replace(document, data=data, source=replace(document.source, data=data))


def _is_current(pod: Document, template: Any) -> bool:
    """Admission adds containers and tolerations to a pod, so it may have more of those than its template."""
    with suppress(core.InvalidObject):
        running, wanted = core.read(pod.data, core.Pod), core.read(template, core.PodTemplate)
        have, want = running.spec, wanted.spec
        return (
            all(each in _sizes(have) for each in _sizes(want))
            and all(each in have.tolerations for each in want.tolerations)
            and (have.node_selector, have.affinity) == (want.node_selector, want.affinity)
            and have.topology_spread_constraints == want.topology_spread_constraints
            and running.metadata.annotations.get(DO_NOT_DISRUPT) == wanted.metadata.annotations.get(DO_NOT_DISRUPT)
        )
    return False


def _sizes(spec: core.PodSpec) -> list[tuple[str, Any]]:
    containers = (*spec.containers, *spec.init_containers)
    return [(c.name, core.read_resources(c.resources.limits | c.resources.requests, "")) for c in containers]
