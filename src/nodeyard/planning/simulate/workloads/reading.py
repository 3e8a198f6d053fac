"""Reads workload documents into a cluster and the pods that need a node in it.

A dump holds the same pods several times over, as a Deployment, its ReplicaSets and their Pods. Each counts once. A
pod that is yet to be made passes through `admission`, and its number is subject to `autoscalers`. Read those next.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis import core
from nodeyard.apis.findings import FieldPath, Finding, Source, has_errors
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.schema import Document, Kind
from nodeyard.apis.unknown import has_placeholder
from nodeyard.apis.unstructured import dig
from nodeyard.manifests.loading import Manifests
from nodeyard.manifests.objects import read_object
from nodeyard.model.settings import Settings
from nodeyard.planning.clouds import CLOUDS
from nodeyard.planning.overlayinputs import gate_findings
from nodeyard.planning.simulate.workloads import kinds
from nodeyard.planning.simulate.workloads.admission import Admission
from nodeyard.planning.simulate.workloads.autoscalers import Autoscaler, Scale, read_autoscaler
from nodeyard.planning.simulate.workloads.buffers import CapacityBuffer
from nodeyard.planning.simulate.workloads.controllers import as_workload, handed_over, template_path
from nodeyard.planning.simulate.workloads.resources import resource_findings
from nodeyard.rules.kinds import BUFFER_UNRESOLVED, RESOURCE_CLAIMS
from nodeyard.rules.manifests import DUPLICATE_OBJECT, SCHEMA, UNEXPANDED_PLACEHOLDER
from nodeyard.rules.simulate import NODE_MISSING, NOT_MODELLED
from nodeyard.scheduling.inputs import replicas
from nodeyard.scheduling.inputs.amounts import PODS
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.misspelling import misspelt
from nodeyard.scheduling.inputs.nodes import ExistingNode
from nodeyard.scheduling.inputs.pods import HAS_RESOURCE_CLAIMS, SchedulingPod, daemon_of, pod_of
from nodeyard.scheduling.inputs.volumes import Storage
from nodeyard.state.builder import ClusterBuilder
from nodeyard.state.nodeclaims import node_name
from nodeyard.state.statenode import StateNode, join
from nodeyard.util.errors import InputError
from nodeyard.util.wording import count, quoted

MAX_PODS = 200_000
TEMPLATE = ("spec", "template")
# This identifies an object by kind, namespace and name.
_Identity = tuple[str, str, str]


class Origin(Struct, frozen=True):
    """A document, the path of the pod within it, and the pods without a node that it stands for."""

    source: Source
    path: FieldPath
    spec: core.PodSpec
    pods: list[SchedulingPod]


class Workloads(Struct, frozen=True):
    cluster: ClusterIndex
    origins: list[Origin]
    # These are the pods on existing nodes, except DaemonSet pods and those that are terminating.
    running: dict[SchedulingPod, core.PodSpec]
    findings: list[Finding]
    # These are the autoscalers whose workloads are in the input.
    autoscalers: list[Autoscaler] = []

    @property
    def pending(self) -> list[SchedulingPod]:
        return [pod for origin in self.origins for pod in origin.pods]


def read_workloads(manifests: Manifests, settings: Settings, scale: Scale = "stated") -> Workloads:
    """An object that cannot be read is a finding. Raises InputError past `MAX_PODS`."""
    reader = _Reader(manifests, settings)
    reader.refuse_misgrouped()
    reader.read_admission()
    reader.read_nodes()
    reader.read_pods()
    reader.read_controllers(scale)
    reader.read_buffers()
    reader.settle_resource_claims()
    daemonset_pods, storage, namespaces = reader.daemonset_pods(), reader.storage(), reader.namespaces()
    nodes = (replace(node, pods=reader.bound[name]) for name, node in reader.nodes.items())
    cluster = ClusterIndex(nodes, daemonset_pods, storage, namespaces)
    return Workloads(cluster, reader.origins, reader.running, reader.findings, reader.autoscalers)


def _identity(kind: str, metadata: core.Metadata) -> _Identity:
    return kind, metadata.namespace or "default", metadata.name


def _with_pod_spec(workload: core.Workload, spec: core.PodSpec) -> core.Workload:
    template = replace(workload.spec.template, spec=spec)
    return replace(workload, spec=replace(workload.spec, template=template))


def _value_at(value: Any, path: FieldPath) -> Any:
    for part in path:
        value = value.get(part) if isinstance(value, dict) else value[part] if isinstance(part, int) else None
    return value


class _Reader:
    def __init__(self, manifests: Manifests, settings: Settings) -> None:
        self._manifests, self._settings = manifests, settings
        self._release = settings.release(CLOUDS[0].name)
        # Each pod template has its source, its path there, and the replicas of its workload.
        self._templates: dict[_Identity, tuple[Source, FieldPath, core.PodTemplate, int]] = {}
        self.findings: list[Finding] = []
        self.origins: list[Origin] = []
        self.nodes: dict[str, ExistingNode] = {}
        self.bound: dict[str, list[SchedulingPod]] = {}
        self.running: dict[SchedulingPod, core.PodSpec] = {}
        self.autoscalers: list[Autoscaler] = []
        self._admission = Admission()
        self._keys: set[str] = set()
        self._owned: dict[_Identity, list[SchedulingPod]] = {}
        self._first_of_owner: dict[_Identity, Source] = {}

    @contextmanager
    def _reading(self, source: Source, within: FieldPath = ()) -> Iterator[None]:
        try:
            yield
        except core.InvalidObject as error:
            path = (*within, *(int(n) if n else key for n, key in re.findall(r"\[(\d+)\]|([^.\[\]]+)", error.field)))
            if has_placeholder(_value_at(source.data, path)):
                message = "a placeholder here is not filled in, so this object is excluded from the simulation"
                finding = source.finding(UNEXPANDED_PLACEHOLDER, path, message, "pass --var NAME=VALUE")
            else:
                finding = source.finding(SCHEMA, path, str(error), "correct it; until then it is excluded")
            self.findings.append(finding)

    def _spell_check(self, source: Source, metadata: core.Metadata, view: type[Struct], within: FieldPath = ()) -> None:
        """An object with a UID has been through an API server, which keeps no unknown field."""
        spec = _value_at(source.data, (*within, "spec"))
        for path, fix in () if metadata.uid else misspelt({"spec": spec}, view, within):
            message = f"Kubernetes has no field {quoted(path[-1])} here, so the simulation goes without it"
            self.findings.append(source.finding(SCHEMA, path, message, fix))

    def _is_admitted(self, source: Source, metadata: core.Metadata, path: FieldPath, spec: core.PodSpec) -> bool:
        """Reports on the pod's resources. An object with a UID has been admitted already."""
        found = [] if metadata.uid else resource_findings(source, path, spec)
        self.findings += found
        return not has_errors(found)

    def _admitted(self, source: Source, path: FieldPath, namespace: str, spec: core.PodSpec) -> core.PodSpec | None:
        """Returns the spec that a new pod gets, or None if it is refused."""
        spec, found = self._admission.admit(source, path, namespace, spec)
        self.findings += found
        return None if has_errors(found) else spec

    def read_admission(self) -> None:
        for document, metadata in self._documents([kinds.LIMIT_RANGE]):
            with self._reading(document.source):
                self._admission.add_limit_range(document.data, metadata)
        for document, metadata in self._documents([kinds.RUNTIME_CLASS]):
            with self._reading(document.source):
                self._admission.add_runtime_class(document.data, metadata)

    def _documents(self, wanted: Iterable[Kind]) -> Iterator[tuple[Document, core.Metadata]]:
        """Yields each object once, with its metadata."""
        first_sources: dict[_Identity, Source] = {}
        for document in (found for kind in wanted for found in self._manifests.documents_of([kind])):
            source, metadata = document.source, None
            with self._reading(source, ("metadata",)):
                metadata = core.read(document.data.get("metadata") or {}, core.Metadata)
            if metadata is None:
                continue
            first = first_sources.setdefault(_identity(document.kind, metadata), source) if metadata.name else source
            if first is source:
                metadata.name = metadata.name or f"{source.name or document.kind.lower()}{len(self._keys)}"
                yield document, metadata
            else:
                message = f"duplicate object: {source.object} is also at {first.file}:{first.line()}; it counts once"
                fix = "rename one, or read each cluster's files on their own"
                self.findings.append(source.finding(DUPLICATE_OBJECT, ("metadata", "name"), message, fix))

    def refuse_misgrouped(self) -> None:
        groups = {kind.name: kind.group for kind in (*kinds.CONTROLLERS, kinds.DAEMON_SET)}
        for document in self._manifests.documents_of(kinds.MISGROUPED):
            message = f"no cluster serves a {document.kind} in {quoted(document.data.get('apiVersion') or '')}"
            fix = "write apiVersion: " + f"{groups[document.kind]}/v1".lstrip("/")
            self.findings.append(document.source.finding(SCHEMA, ("apiVersion",), message, fix))

    def read_nodes(self) -> None:
        builder = ClusterBuilder()
        sources: dict[str, Source] = {}
        for document, metadata in self._documents([kinds.CSI_NODE, kinds.NODE]):
            if document.kind == kinds.NODE.name:
                sources[metadata.name] = document.source
            named = (document.data.get("metadata") or {}) | {"name": metadata.name}
            with self._reading(document.source):
                builder.add(document.data | {"metadata": named})
        # A Node that cannot be read is excluded together with its NodeClaim.
        unreadable = sources.keys() - {node.name for node in builder.nodes}
        launched = [claim for claim in self._manifests.of(NodeClaim) if claim.status.get("allocatable")]
        claims = [claim for claim in launched if node_name(claim) not in unreadable]
        for claim, node in join(claims, builder.nodes):
            if node:
                source = sources[node.name]
                with self._reading(claim.source if claim else source):
                    self.nodes[node.name] = StateNode(claim, node).for_scheduler(builder.csi_nodes.get(node.name))
                    self._check_pod_capacity(self.nodes[node.name], source)
            elif claim:
                # A Node of another instance may have taken over the name.
                name = claim.name if node_name(claim) in sources else node_name(claim)
                with self._reading(claim.source):
                    self.nodes[name] = replace(StateNode(claim, None).for_scheduler(None), name=name)
        self.bound = {name: [] for name in self.nodes}

    def _check_pod_capacity(self, node: ExistingNode, source: Source) -> None:
        if node.initialized and not node.allocatable.get(PODS):
            message = "the node does not say how many pods it has room for, so it gets none"
            fix = "give status.allocatable its cpu, memory and pods"
            self.findings.append(source.finding(NOT_MODELLED, ("status", "allocatable"), message, fix))

    def read_pods(self) -> None:
        strays: list[Source] = []
        for document, metadata in self._documents([kinds.POD]):
            with self._reading(document.source):
                written = replace(core.read(document.data, core.Pod), metadata=metadata)
                self._spell_check(document.source, metadata, core.Pod)
                is_valid = self._is_admitted(document.source, metadata, ("spec",), written.spec)
                if not is_valid or written.status.phase in ("Succeeded", "Failed"):
                    continue
                spec: core.PodSpec | None = written.spec
                if not metadata.uid:
                    spec = self._admitted(document.source, ("spec",), metadata.namespace, written.spec)
                if spec and self._take_pod(replace(written, spec=spec), document.source):
                    strays.append(document.source)
        if strays:
            message = f"{count(len(strays), 'pod')} bound to nodes that are not in the input will be placed anew"
            fix = "to keep them where they are, add the output of: kubectl get nodes -o yaml"
            self.findings.append(strays[0].finding(NODE_MISSING, ("spec", "nodeName"), message, fix))

    def _take_pod(self, written: core.Pod, source: Source) -> bool:
        """The pods of a node that is being deleted are placed anew. Returns whether this one is for a missing node."""
        pod, owners = pod_of(written), written.metadata.owner_references
        if not pod.terminating:
            self._keys.add(pod.key)
            for owner in owners:
                self._owned.setdefault((owner.kind, pod.namespace, owner.name), []).append(pod)
                self._first_of_owner.setdefault((owner.kind, pod.namespace, owner.name), source)
        node = self.nodes.get(written.spec.node_name)
        can_move = not (pod.terminating or any(owner.kind in ("DaemonSet", "Node") for owner in owners))
        if node and (node.takes_pods or not can_move):
            self.bound[node.name].append(pod)
            if can_move:
                self.running[pod] = written.spec
        elif can_move:
            self.origins.append(Origin(source, (), written.spec, [pod]))
            return bool(written.spec.node_name) and node is None
        return False

    def _workloads(self, wanted: Iterable[Kind]) -> Iterator[tuple[Document, core.Workload]]:
        for document, metadata in self._documents(wanted):
            source, path, workload = document.source, template_path(document.kind), None
            data = as_workload(document, self._manifests)
            if data is None:
                message = "the Deployment that has its template is not in the input, so its pods are left out"
                self.findings.append(source.finding(NOT_MODELLED, ("spec", "workloadRef"), message, "pass it too"))
                continue
            if document.kind == kinds.ROLLOUT.name:
                # Whatever reads the pods' origin then finds a borrowed template there too.
                document = replace(document, source=replace(source, data=data))
            with self._reading(source, path[:-2]):
                workload = replace(core.read(data, core.Workload), metadata=metadata)
                self._spell_check(source, metadata, core.Workload, path[:-2])
            if workload and self._is_admitted(source, metadata, (*path, "spec"), workload.spec.template.spec):
                yield document, workload

    def read_controllers(self, scale: Scale) -> None:
        controllers = list(self._workloads((*kinds.CONTROLLERS, kinds.ROLLOUT)))
        known = {_identity(document.kind, workload.metadata): workload for document, workload in controllers}
        for (kind, namespace, name), pods in list(self._owned.items()):
            if kind == "ReplicaSet" and (above := replicas.owner_of(name, known.get((kind, namespace, name)), pods)):
                self._owned.setdefault((above[0], namespace, above[1]), []).extend(pods)
        autoscalers, idle = self._autoscalers(), handed_over(controllers)
        for document, workload in controllers:
            identity, source = _identity(document.kind, workload.metadata), document.source
            self._templates[identity] = source, TEMPLATE, workload.spec.template, workload.spec.replicas
            if autoscaler := autoscalers.pop((document.kind.lower(), *identity[1:]), None):
                self.autoscalers.append(autoscaler)
                scaled = autoscaler.replicas(workload.spec.replicas, scale)
                workload = replace(workload, spec=replace(workload.spec, replicas=scaled))
            owners = [owner for owner in workload.metadata.owner_references if owner.kind != "CronJob"]
            if document.kind == "CronJob" and workload.metadata.uid and not dig(document.data, "spec", "suspend"):
                message = "it is from a dump, so only the Jobs and pods that it had at that moment are counted"
                self.findings.append(source.finding(NOT_MODELLED, ("spec", "schedule"), message, severity="note"))
            if identity not in idle and not any((owner.kind, identity[1], owner.name) in known for owner in owners):
                self._add_missing_pods(document, workload)
        for autoscaler in autoscalers.values():
            message = "the workload that it scales is not among those simulated, so its pods are left out"
            path = ("spec", "scaleTargetRef")
            self.findings.append(autoscaler.source.finding(NOT_MODELLED, path, message, "pass that workload too"))

    def _autoscalers(self) -> dict[_Identity, Autoscaler]:
        found = {}
        for document, metadata in self._documents(kinds.AUTOSCALERS):
            with self._reading(document.source):
                autoscaler = read_autoscaler(document, metadata)
                found[autoscaler.target] = autoscaler
        return found

    def _add_missing_pods(self, document: Document, workload: core.Workload) -> None:
        kind, source, path = document.kind, document.source, template_path(document.kind)
        present = self._owned.get(_identity(kind, workload.metadata), [])
        missing = replicas.wanted(kind, workload) - len(present)
        if len(self._keys) + missing > MAX_PODS:
            message = f"{source.object} takes the workloads past {MAX_PODS:,} pods, the most that are simulated"
            line = source.line((*path[:-1], "parallelism" if kind in ("Job", "CronJob") else "replicas"))
            raise InputError(message, file=source.file, line=line, fix="simulate a part, and scale its price")
        if missing > 0:
            spec = self._admitted(source, (*path, "spec"), workload.metadata.namespace, workload.spec.template.spec)
            if spec is None:
                return
            workload = _with_pod_spec(workload, spec)
        with self._reading(source, path):
            pods = list(replicas.missing_pods(kind, workload, present, self._keys))
            self._keys.update(pod.key for pod in pods)
            self.origins.append(Origin(source, path, workload.spec.template.spec, pods))
        if missing > 0 and kind == "CronJob":
            message = "its pods are counted as running, at the same time as those of every other CronJob"
            self.findings.append(source.finding(NOT_MODELLED, ("spec", "schedule"), message, severity="note"))

    def read_buffers(self) -> None:
        buffers = [document for document, _ in self._documents([kinds.CAPACITY_BUFFER])]
        for document, metadata in self._documents([kinds.POD_TEMPLATE] if buffers else []):
            with self._reading(document.source, ("template",)):
                template = core.read(document.data.get("template"), core.PodTemplate)
                self._templates[_identity(document.kind, metadata)] = document.source, ("template",), template, 0
        for document in buffers:
            source = document.source
            buffer, findings = read_object(CapacityBuffer, document.data, source)
            if document.version not in CapacityBuffer.VERSIONS:
                fix = f"write apiVersion: {document.group}/{CapacityBuffer.VERSIONS[-1]}"
                findings.append(source.finding(SCHEMA, ("apiVersion",), "Karpenter does not serve this version", fix))
            self.findings += [*findings, *gate_findings(source, self._settings)]
            if buffer and not has_errors(findings) and self._settings.gate(buffer.KIND):
                self._take_buffer(buffer)

    def _take_buffer(self, buffer: CapacityBuffer) -> None:
        if buffer.target is None or buffer.target not in self._templates:
            message = "it names no PodTemplate, Deployment, StatefulSet or ReplicaSet of its namespace in the input"
            self.findings.append(buffer.source.finding(BUFFER_UNRESOLVED, ("spec",), message, "pass that object too"))
            return
        source, path, template, workload_replicas = self._templates[buffer.target]
        with self._reading(source, path):
            model = buffer.model_pod(template)
            size = buffer.size(model, workload_replicas)
            if len(self._keys) + size > MAX_PODS:
                own = buffer.source
                message = f"{own.object} takes the workloads past {MAX_PODS:,} pods, the most that are simulated"
                raise InputError(message, file=own.file, line=own.line(("spec",)), fix="simulate a smaller buffer")
            pods = buffer.pods(model, size)
            self._keys.update(pod.key for pod in pods)
            self.origins.append(Origin(source, path, template.spec, pods))

    def settle_resource_claims(self) -> None:
        """A release that does not know resource claims launches a node as if the pod had none."""
        for origin in self.origins:
            claiming = [pod for pod in origin.pods if pod.requirements.unschedulable_reason == HAS_RESOURCE_CLAIMS]
            if claiming and not self._release.skips_resource_claims:
                for pod in claiming:
                    pod.requirements = replace(pod.requirements, unschedulable_reason=None)
                message = f"Karpenter {self._release.name} disregards them, so the pod's node may lack the device"
                path = (*origin.path, "spec", "resourceClaims")
                self.findings.append(origin.source.finding(RESOURCE_CLAIMS, path, message, "select a node that has it"))

    def daemonset_pods(self) -> list[SchedulingPod]:
        found, missing = [], {owner: first for owner, first in self._first_of_owner.items() if owner[0] == "DaemonSet"}
        for document, workload in self._workloads([kinds.DAEMON_SET]):
            identity = _identity(document.kind, workload.metadata)
            missing.pop(identity, None)
            if workload.spec.template.spec.resource_claims and self._release.skips_resource_claims:
                message = "Karpenter keeps no room on new nodes for a DaemonSet with resourceClaims"
                path = (*TEMPLATE, "spec", "resourceClaims")
                self.findings.append(document.source.finding(RESOURCE_CLAIMS, path, message))
                continue
            live_pod = next(iter(self._owned.get(identity, ())), None)
            spec, notes = self._admission.admit(
                document.source, (*TEMPLATE, "spec"), identity[1], workload.spec.template.spec
            )
            # A live pod shows what admission makes of the template.
            if live_pod is None:
                self.findings += notes
                if has_errors(notes):
                    continue
            with self._reading(document.source, TEMPLATE):
                found.append(daemon_of(_with_pod_spec(workload, spec), live_pod))
        for (_, _, name), source in missing.items():
            message = f"its DaemonSet {name} is not in the input, so new nodes keep no room for it"
            fix = "add the output of: kubectl get daemonsets -A -o yaml"
            self.findings.append(source.finding(NOT_MODELLED, ("metadata", "name"), message, fix))
        return found

    def storage(self) -> Storage:
        storage = Storage()
        for document, _ in self._documents(kinds.STORAGE):
            with self._reading(document.source):
                storage.add(document.data)
        return storage

    def namespaces(self) -> dict[str, dict[str, str]]:
        return {metadata.name: metadata.labels for _, metadata in self._documents([kinds.NAMESPACE])}
