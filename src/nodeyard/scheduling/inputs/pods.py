"""Reduces pods to what scheduling reads. Equal parts are shared, so a replica costs little more than its name."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis import core
from nodeyard.apis.requirements import Requirement, Requirements
from nodeyard.apis.taints import RESERVED_FOR_PODS, Toleration
from nodeyard.scheduling.inputs import constraints as topology
from nodeyard.scheduling.inputs.amounts import CPU, MEMORY, Requests, pod_requests
from nodeyard.scheduling.inputs.constraints import Mark, NodeFilter, NoRequest, TopologyConstraint
from nodeyard.scheduling.inputs.selectors import Labels

# `matchFields` can name only this field. It is treated as a label that existing nodes have.
NODE_NAME = "metadata.name"
HAS_RESOURCE_CLAIMS = "it has resourceClaims, and no node is launched for dynamic resource allocation"
ANY_NODE = Requirements()
_SHARED = 2**15


class PodRequirements(Struct, frozen=True, cache_hash=True):
    """Holds all that a pod's spec requires of its node and of other pods."""

    requests: Requests
    # These are alternatives, each of which includes the node selector. With none, no node will do.
    terms: tuple[Requirements, ...]
    # The heaviest term comes first.
    preferred_terms: tuple[Requirements, ...]
    tolerations: tuple[Toleration, ...]
    constraints: tuple[TopologyConstraint, ...]
    marks: tuple[Mark, ...]
    # This says why no node can be planned for it, whatever the NodePools.
    unschedulable_reason: str | None
    # Only kube-scheduler's scores read the rest. There is one weight for each of `preferred_terms`.
    preferred_weights: tuple[int, ...] = ()
    scored_marks: tuple[Mark, ...] = ()


class VolumeUse(Struct, frozen=True):
    claim: str
    # The volume claim is made from this if it does not exist yet.
    template: core.ClaimSpec | None = None
    # This is set for a disk that the pod names itself. It has no volume claim, and `claim` only tells it from others.
    in_tree_plugin: str = ""


class SchedulingPod:
    """Compared and hashed by identity. `daemon_set` is the name of the DaemonSet that owns it, if one does."""

    __slots__ = ("daemon_set", "labels", "name", "namespace", "requirements", "terminating", "volumes")

    def __init__(
        self,
        namespace: str,
        name: str,
        labels: Labels,
        requirements: PodRequirements,
        volumes: tuple[VolumeUse, ...] = (),
        daemon_set: str | None = None,
        terminating: bool = False,
    ) -> None:
        self.namespace = namespace
        self.name = name
        self.labels = labels
        self.requirements = requirements
        self.volumes = volumes
        self.daemon_set = daemon_set
        self.terminating = terminating

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def __repr__(self) -> str:
        return f"Pod({self.key})"


def read_pod(data: Mapping[str, Any]) -> SchedulingPod:
    """Reads a Pod as the API server gives it or a user writes it. Raises InvalidObject."""
    return pod_of(core.read(data, core.Pod))


def pod_of(pod: core.Pod) -> SchedulingPod:
    metadata = pod.metadata
    namespace = sys.intern(metadata.namespace or "default")
    owner = next((sys.intern(o.name) for o in metadata.owner_references if o.kind == "DaemonSet"), None)
    return SchedulingPod(
        namespace,
        metadata.name,
        _shared_labels(tuple(sorted(metadata.labels.items()))),
        _shared_requirements(_requirements(pod, namespace)),
        volume_uses(pod.spec, metadata.name),
        owner,
        bool(metadata.deletion_timestamp),
    )


def read_daemon(daemon_set: Mapping[str, Any], live_pod: SchedulingPod | None = None) -> SchedulingPod:
    """Returns the pod that a DaemonSet puts on each node. A live pod's requests win, as admission may change them."""
    return daemon_of(core.read(daemon_set, core.Workload), live_pod)


def daemon_of(workload: core.Workload, live_pod: SchedulingPod | None = None) -> SchedulingPod:
    pod = pod_of(workload.pod(workload.metadata.name))
    pod.daemon_set = workload.metadata.name
    if live_pod is not None:
        pod.requirements = replace(pod.requirements, requests=live_pod.requirements.requests)
    return pod


def volume_uses(spec: core.PodSpec, pod_name: str) -> tuple[VolumeUse, ...]:
    uses = []
    for volume in spec.volumes:
        if volume.persistent_volume_claim:
            uses.append(VolumeUse(volume.persistent_volume_claim.claim_name))
        elif volume.ephemeral:
            uses.append(VolumeUse(f"{pod_name}-{volume.name}", volume.ephemeral.volume_claim_template.spec))
        elif volume.in_tree_plugin:
            uses.append(VolumeUse(f"{pod_name}/{volume.name}", in_tree_plugin=volume.in_tree_plugin))
    return tuple(uses)


def node_terms(terms: Sequence[core.NodeTerm], field: str) -> Iterator[Requirements]:
    """An empty term matches no node, and is skipped."""
    for term in terms:
        expressions = (*term.match_expressions, *term.match_fields)
        try:
            if expressions:
                yield Requirements(Requirement.of(e.key, e.operator, e.values) for e in expressions)
        except ValueError as error:
            raise core.InvalidObject(str(error), field) from None


@lru_cache(_SHARED)
def _shared_labels(labels: tuple[tuple[str, str], ...]) -> Labels:
    return {sys.intern(key): sys.intern(value) for key, value in labels}


@lru_cache(_SHARED)
def _shared_requirements(requirements: PodRequirements) -> PodRequirements:
    return requirements


def _requirements(pod: core.Pod, namespace: str) -> PodRequirements:
    spec, labels = pod.spec, pod.metadata.labels
    terms = (Requirements.of_labels(spec.node_selector) if spec.node_selector else ANY_NODE,)
    # The toleration that steered a pod to its node would tell it from the other replicas for no purpose.
    own = (each for each in spec.tolerations if each.key != RESERVED_FOR_PODS.key)
    tolerations = tuple(Toleration(t.key, t.operator, t.value, t.effect) for t in own)
    ports = list(topology.host_ports(spec))
    found = [constraint for port in ports for constraint in topology.port_constraints(port)]
    allowed: tuple[Requirements, ...] = terms
    preferred: list[tuple[Requirements, int]] = []
    requests = pod_requests(spec, pod.status)
    requested = dict(requests)
    scored: list[Mark] = [NoRequest(resource) for resource in (CPU, MEMORY) if resource not in requested]
    if spec.affinity is not None:
        nodes, field = spec.affinity.node_affinity, "spec.affinity.nodeAffinity"
        if nodes.required is not None:
            allowed = tuple(terms[0] & term for term in node_terms(nodes.required.node_selector_terms, field))
        by_weight = sorted(nodes.preferred, key=lambda term: -term.weight)
        preferred = [(term, each.weight) for each in by_weight for term in node_terms([each.preference], field)]
        scored += topology.weighted_terms(spec.affinity, namespace, labels)
        found += topology.affinity_constraints(spec.affinity, namespace, labels)
    if spec.topology_spread_constraints:
        usable = NodeFilter(allowed, tolerations)
        found += topology.spread_constraints(spec.topology_spread_constraints, namespace, labels, usable)
    return PodRequirements(
        requests,
        allowed,
        tuple(term for term, _ in preferred),
        tolerations,
        tuple(dict.fromkeys(found)),
        topology.marks_of(ports, found),
        _unschedulable_reason(spec, allowed),
        tuple(weight for _, weight in preferred),
        tuple(scored),
    )


def _unschedulable_reason(spec: core.PodSpec, terms: tuple[Requirements, ...]) -> str | None:
    if spec.scheduling_gates:
        return "it has schedulingGates, so it is not scheduled until they are removed"
    if not terms:
        return "its required node affinity has no term with an expression, so it matches no node"
    return HAS_RESOURCE_CLAIMS if spec.resource_claims else None
