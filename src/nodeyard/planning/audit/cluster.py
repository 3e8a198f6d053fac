"""Holds a running cluster in the form in which it is settled, and applies patches to it.

An audit tries dozens of patches, and reading a large dump again for each would take minutes. A patch is therefore
merged into its one object, which is read again by the usual reader and put into the snapshot. A patch to a workload's
template changes its pods where they stand. Read `edits.py` next.
"""

import copy
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.findings import Finding
from nodeyard.apis.labels import DO_NOT_DISRUPT
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Document, Metadata, Object
from nodeyard.apis.unstructured import Json, dig, merged
from nodeyard.manifests.loading import Manifests
from nodeyard.planning.audit.lifecycle import reconciled
from nodeyard.planning.clouds import kind_of_pool
from nodeyard.planning.planner import Planner
from nodeyard.planning.simulate.patches import with_pool_patch
from nodeyard.planning.simulate.scenario import read_scenario
from nodeyard.planning.simulate.snapshot import cluster_snapshot
from nodeyard.planning.simulate.workloads import kinds
from nodeyard.scheduling.inputs.pods import read_daemon
from nodeyard.state.eviction import read_pdb
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.util.timestamps import parse_timestamp

# A node that was launched longer ago than this, and is not initialized, is taken to stay so.
_TIME_TO_INITIALIZE = timedelta(seconds=90)
# A ReplicaSet's name ends with the value of one of these labels, which tells the kind of its owner.
_REVISION_LABELS = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}


class RunningCluster(Struct, frozen=True, kw_only=True):
    # It resolves a patched NodePool. Its own manifests are never patched.
    planner: Planner
    snapshot: ClusterSnapshot
    # This has each pod's workload, as `Kind/namespace/name`, by the pod's key.
    workloads: Mapping[str, str]
    # These are the PodDisruptionBudgets and DaemonSets, by `Kind/namespace/name`.
    objects: Mapping[str, Json]
    # The input lacks these node classes, and each is taken to have only defaults.
    assumed_classes: tuple[str, ...]
    findings: tuple[Finding, ...]

    def workload_of(self, pod: str) -> str:
        return self.workloads.get(pod) or f"Pod/{pod}"

    def data_of(self, name: str) -> Mapping[str, Any]:
        """Returns an object as it is now, or nothing if it is not kept."""
        kind, _, own = name.partition("/")
        return self.snapshot.pools[own].pool.source.data if kind == "NodePool" else self.objects.get(name, {})


def read_running(planner: Planner, now: datetime | None) -> RunningCluster:
    """By default the time is the latest that the objects show."""
    assumed = _assumed_classes(planner)
    if assumed:
        objects = (*planner.manifests.objects, *assumed)
        planner = Planner(replace(planner.manifests, objects=objects), planner.settings, planner.facts)
    manifests = planner.manifests
    scenario = read_scenario(_with_documents(planner, _needed_for_scenario(manifests)))
    planner = scenario.planner
    snapshot = cluster_snapshot(_with_documents(planner, manifests.documents), scenario.pools, scenario.workloads, now)
    if now is None:
        snapshot = replace(
            snapshot, now=max(_timestamps(snapshot, manifests.documents_of([kinds.NODE]))).astimezone(UTC)
        )
    snapshot = reconciled(replace(snapshot, initialization_timeout=_TIME_TO_INITIALIZE))
    workloads = {name_of(pod).partition("/")[2]: workload_of(pod) for pod in manifests.documents_of([kinds.POD])}
    for origin in scenario.workloads.origins:
        for pod in origin.pods if origin.path else ():
            workloads[pod.key] = f"{origin.source.kind}/{pod.namespace}/{origin.source.name}"
    of_pools = (finding for pool in scenario.pools for finding in pool.findings)
    return RunningCluster(
        planner=planner,
        snapshot=snapshot,
        workloads=workloads,
        objects={name_of(each): each.data for each in manifests.documents_of([kinds.PDB, kinds.DAEMON_SET])},
        assumed_classes=tuple(f"{found.KIND}/{found.name}" for found in assumed),
        findings=(*planner.findings(), *of_pools, *scenario.workloads.findings),
    )


def _assumed_classes(planner: Planner) -> list[Object]:
    """An account's cloud data answers only the selectors of its own node classes, so none is assumed with that."""
    manifests, assumed = planner.manifests, {}
    present = {(found.KIND, found.name) for found in manifests.objects}
    present |= {(found.source.kind, found.source.name) for found in manifests.rejected}
    for pool in () if planner.facts else manifests.of(NodePool):
        kind, reference = kind_of_pool(pool), pool.node.node_class_ref
        if kind and (plain := kind.rules.plain_class) and (reference.kind, reference.name) not in present:
            assumed[reference.kind, reference.name] = replace(plain, metadata=Metadata(reference.name))
    return list(assumed.values())


def _with_documents(planner: Planner, documents: Iterable[Document]) -> Planner:
    other = copy.copy(planner)
    other.manifests = replace(planner.manifests, documents=tuple(documents))
    return other


def _needed_for_scenario(manifests: Manifests) -> Iterator[Document]:
    """The snapshot reads the running pods itself. The scenario needs them only to count a workload's replicas."""
    has_workloads = bool(manifests.documents_of([*kinds.CONTROLLERS, kinds.CAPACITY_BUFFER]))
    nodes = {document.source.name for document in manifests.documents_of([kinds.NODE])}
    for document in manifests.documents:
        is_admitted = document.kind == kinds.POD.name and dig(document.data, "metadata", "uid")
        is_running = is_admitted and str(dig(document.data, "spec", "nodeName")) in nodes
        if has_workloads or not is_running or workload_of(document).startswith("DaemonSet/"):
            yield document


def _timestamps(snapshot: ClusterSnapshot, nodes: list[Document]) -> Iterator[datetime]:
    yield snapshot.now
    for pod in snapshot.pods:
        yield from filter(None, (pod.created, pod.started))
    for node in nodes:
        for condition in _mappings(dig(node.data, "status", "conditions")):
            if heartbeat := parse_timestamp(str(condition.get("lastHeartbeatTime"))):
                yield heartbeat


def _mappings(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def name_of(document: Document) -> str:
    """Returns `Kind/namespace/name`. An object that has no namespace counts as being in the default one."""
    return f"{document.kind}/{dig(document.data, 'metadata', 'namespace') or 'default'}/{document.source.name}"


def workload_of(pod: Document) -> str:
    metadata = pod.data.get("metadata")
    owners = _mappings(dig(metadata, "ownerReferences"))
    if not owners or owners[0].get("kind") == "Node":
        return name_of(pod)
    kind, name = owners[0].get("kind"), str(owners[0].get("name"))
    for label, above in _REVISION_LABELS.items():
        revision = dig(metadata, "labels", label)
        if kind == "ReplicaSet" and revision and name.endswith(f"-{revision}"):
            kind, name = above, name.removesuffix(f"-{revision}")
    return sys.intern(f"{kind}/{dig(metadata, 'namespace') or 'default'}/{name}")


def with_patch(cluster: RunningCluster, name: str, patch: Mapping[str, Any] | None) -> RunningCluster:
    """Applies one of the patches that `edits.py` makes. No patch deletes a PodDisruptionBudget."""
    kind, _, key = name.partition("/")
    if kind == "PodDisruptionBudget":
        return _with_pdb(cluster, name, patch)
    assert patch is not None
    if kind == "NodePool":
        return replace(cluster, snapshot=with_pool_patch(cluster.planner, cluster.snapshot, key, patch))
    if kind == "DaemonSet" and dig(patch, "spec", "template", "spec"):
        return _with_daemon_set(cluster, name, patch)
    if kind == "Node":
        return _with_node(cluster, key, patch)
    metadata = patch["metadata"] if kind == "Pod" else patch["spec"]["template"]["metadata"]
    value = metadata["annotations"][DO_NOT_DISRUPT]
    keys = {key} if kind == "Pod" else {pod for pod, workload in cluster.workloads.items() if workload == name}
    pods = [replace(pod, do_not_disrupt=value) if pod.key in keys else pod for pod in cluster.snapshot.pods]
    return replace(cluster, snapshot=replace(cluster.snapshot, pods=pods))


def _with_pdb(cluster: RunningCluster, name: str, patch: Mapping[str, Any] | None) -> RunningCluster:
    snapshot, key = cluster.snapshot, name.partition("/")[2]
    pdbs = [pdb for pdb in snapshot.pdbs if pdb.key != key]
    if patch is not None:
        namespace = key.partition("/")[0]
        data = merged(cluster.objects[name], {**patch, "metadata": {"namespace": namespace}, "status": None})
        # Replicas share one mapping of labels, so the selector is tried on one pod of each.
        selector = read_pdb(data).selector
        alike = {id(pod.labels): pod.labels for pod in snapshot.pods}
        selected = {each for each, labels in alike.items() if selector.matches(namespace, labels, {})}
        pdbs.append(read_pdb(data, [pod for pod in snapshot.pods if id(pod.labels) in selected]))
    return replace(cluster, snapshot=replace(snapshot, pdbs=pdbs))


def _with_node(cluster: RunningCluster, name: str, patch: Mapping[str, Any]) -> RunningCluster:
    nodes = list(cluster.snapshot.nodes)
    for index, node in enumerate(nodes):
        if node.name == name:
            annotations = merged(node.metadata.annotations, patch["metadata"]["annotations"])
            nodes[index] = replace(node, metadata=replace(node.metadata, annotations=annotations))
    return replace(cluster, snapshot=replace(cluster.snapshot, nodes=nodes))


def _with_daemon_set(cluster: RunningCluster, name: str, patch: Mapping[str, Any]) -> RunningCluster:
    """Containers are merged by name. The running pods change by as much as the template does."""
    old = cluster.objects[name]
    changes = {each["name"]: each for each in patch["spec"]["template"]["spec"]["containers"]}
    containers = [merged(c, changes.get(c.get("name"), {})) for c in old["spec"]["template"]["spec"]["containers"]]
    new = merged(old, {"spec": {"template": {"spec": {"containers": containers}}}})
    before, after = (dict(read_daemon(each).requirements.requests) for each in (old, new))
    _, namespace, own = name.split("/")

    def changed(requirements: Any) -> Any:
        amounts = ((key, amount + after.get(key, 0) - before.get(key, 0)) for key, amount in requirements.requests)
        return replace(requirements, requests=tuple((key, amount) for key, amount in amounts if amount > 0))

    snapshot = cluster.snapshot
    daemons = list(snapshot.daemonset_pods or ())
    for index, daemon in enumerate(daemons):
        if (daemon.namespace, daemon.daemon_set) == (namespace, own):
            daemons[index] = read_daemon(new)
            daemons[index].requirements = changed(daemon.requirements)
    pods = [
        replace(pod, requirements=changed(pod.requirements)) if cluster.workloads.get(pod.key) == name else pod
        for pod in snapshot.pods
    ]
    return replace(cluster, snapshot=replace(snapshot, pods=pods, daemonset_pods=daemons))
