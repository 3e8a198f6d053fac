"""Reads each workload as one of its pods, and tells which NodePools' nodes that pod may run on.

The pod is the operator's own `StatePod`, so that the rules here judge it as disruption does. No replica is made, since
one pod and a number say as much. Read `evictions` and `addons` next, which hold the rules.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from nodeyard.apis import core
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.requirements import Requirement, Requirements
from nodeyard.apis.schema import Document
from nodeyard.apis.taints import Taint, first_untolerated
from nodeyard.apis.unstructured import dig
from nodeyard.cloudprovider.rules import Container
from nodeyard.planning.clouds import kind_of_pool
from nodeyard.planning.simulate.workloads.controllers import template_path
from nodeyard.state.pods import StatePod, read_pod

_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Workload(Struct, frozen=True):
    document: Document
    pod: StatePod
    # These are by their images, without tag or digest.
    containers: Mapping[str, Container]


def namespace_of(document: Document) -> str:
    return str(dig(document.data, "metadata", "namespace") or "default")


def read_workload(document: Document) -> Workload | None:
    """Returns None for a workload that cannot be read, such as one with a placeholder in its resources."""
    path = () if document.kind == "Pod" else template_path(document.kind)
    written = dig(document.data, *map(str, path))
    name = document.source.name
    try:
        template = core.read(written, core.PodTemplate)
        metadata = {
            "name": name,
            "namespace": namespace_of(document),
            "labels": template.metadata.labels,
            "annotations": {key: str(value) for key, value in template.metadata.annotations.items()},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": document.kind, "name": name}],
        }
        pod = read_pod({"metadata": metadata, "spec": written["spec"], "status": _READY})
    except core.InvalidObject:
        return None
    if pod.requirements.unschedulable_reason:
        return None
    containers = {
        _without_version(str(dig(each, "image") or "")): _container(document, written["spec"], each)
        for each in reversed(written["spec"].get("containers") or ())
    }
    return Workload(document, pod, containers)


def _container(document: Document, spec: Any, written: Any) -> Container:
    listed = dig(written, "env")
    entries = listed if isinstance(listed, list) else ()
    variables = {str(dig(entry, "name")): str(dig(entry, "value") or "").lower() for entry in entries}
    is_dumped = dig(document.data, "metadata", "uid")
    arguments = None if is_dumped else f"{dig(written, 'command')} {dig(written, 'args')}"
    return Container(document.source, variables, arguments, spec.get("hostNetwork") is True)


def _without_version(image: str) -> str:
    path, slash, name = image.partition("@")[0].rpartition("/")
    return path + slash + name.partition(":")[0]


class PoolNodes:
    """What is known of a NodePool's nodes without its instance types."""

    def __init__(self, pool: NodePool) -> None:
        self.pool = pool
        kind = kind_of_pool(pool)
        self._well_known = kind.labels.well_known if kind else ()
        self._labels = pool.requirements() & Requirements.of_labels(pool.own_labels())

    def may_run(self, pod: StatePod) -> bool:
        """Whether Karpenter may launch one of these nodes for the pod."""
        if untolerated(self.pool.node.taints, pod):
            return False
        return any(all(map(self._may_meet, term)) for term in pod.requirements.terms)

    def contradicts(self, pod: StatePod) -> bool:
        """Whether the NodePool's own labels rule the pod out. Add-ons often select labels that a node gets later."""
        return all(any(map(self._contradicts, term)) for term in pod.requirements.terms)

    def _contradicts(self, wanted: Requirement) -> bool:
        own = self._labels.get(wanted.key)
        return own is not None and not own.overlaps(wanted)

    def _may_meet(self, wanted: Requirement) -> bool:
        if self._labels.get(wanted.key) is None:
            return wanted.key in self._well_known or wanted.allows(None)
        return not self._contradicts(wanted)


def untolerated(taints: Iterable[Taint], pod: StatePod) -> Taint | None:
    binding = (taint for taint in taints if taint.effect != "PreferNoSchedule")
    return first_untolerated(binding, pod.requirements.tolerations)
