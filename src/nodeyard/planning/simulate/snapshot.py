"""Turns manifests into a snapshot of their cluster, so that `disruption.settling` can run an autoscaler on it.

The Nodes, NodeClaims and bound Pods among the manifests are the cluster as it is, and the pods that the workloads still
need are pending. A PodDisruptionBudget that was never in a cluster has no status, so it is given the one that it will
have once all of its pods are ready.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.structs import replace

from nodeyard.apis import core
from nodeyard.apis.findings import has_errors
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.schema import Kind
from nodeyard.apis.unstructured import Json, dig
from nodeyard.manifests.loading import Manifests
from nodeyard.model.plan import PoolPlan
from nodeyard.planning.planner import Planner
from nodeyard.planning.simulate.scenario import Scenario
from nodeyard.planning.simulate.workloads import kinds
from nodeyard.planning.simulate.workloads.reading import Origin, Workloads
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.state.builder import ClusterBuilder
from nodeyard.state.eviction import PodDisruptionBudget, read_pdb
from nodeyard.state.nodeclaims import errors_in
from nodeyard.state.nodepools import NodePoolState
from nodeyard.state.pods import StatePod, read_pod
from nodeyard.state.simulated import launched_node
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.state.statenode import join
from nodeyard.util.timestamps import parse_timestamp

# Manifests that were never in a cluster have no time. This is a Wednesday's noon, for their budgets' schedules.
_NO_TIME = datetime(2026, 1, 14, 12, tzinfo=UTC)
_INITIALIZATION_TIMEOUT = timedelta(minutes=15)
# This is the kind of a pod's owner, where it is not the workload itself.
_OWNER_KINDS = {"Deployment": "ReplicaSet", "Rollout": "ReplicaSet", "CronJob": "Job"}


def scenario_snapshot(scenario: Scenario) -> ClusterSnapshot:
    """Returns the snapshot with the nodes that static NodePools lack."""
    snapshot = cluster_snapshot(scenario.planner, scenario.pools, scenario.workloads)
    static = [launched_node(name, node, snapshot.pools, snapshot.now) for name, node in scenario.static.items()]
    return replace(
        snapshot,
        claims=[*snapshot.claims, *(each.claim for each in static if each.claim)],
        nodes=[*snapshot.nodes, *(each.node for each in static if each.node)],
    )


def cluster_snapshot(
    planner: Planner, pools: Sequence[PoolPlan], workloads: Workloads, now: datetime | None = None
) -> ClusterSnapshot:
    """By default the time is the latest that a Node or a NodeClaim shows. `workloads` has reported what is invalid."""
    manifests, builder = planner.manifests, ClusterBuilder()
    for obj in _objects(manifests, (kinds.NODE, kinds.CSI_NODE, kinds.NAMESPACE, kinds.POD, *kinds.STORAGE)):
        with suppress(core.InvalidObject):
            builder.add(obj)
    # A pod on a node that is being deleted stays there, since settling decides whether that drain ends.
    names = {node.name for node in builder.nodes}
    bound = {pod.key for pod in builder.pods if pod.node in names and not (pod.finished or pod.deletion)}
    pending = [pod for origin in workloads.origins for pod in _pending_pods(origin) if pod.key not in bound]
    placed_anew = {pod.key for pod in pending}
    builder.pods = [*(pod for pod in builder.pods if pod.node and pod.key not in placed_anew), *pending]
    joined = join(manifests.of(NodeClaim), builder.nodes)
    builder.claims = [claim for claim, node in joined if claim and (node or claim.status.get("allocatable"))]
    builder.pdbs = list(_pdbs(manifests, builder.pods))
    return builder.snapshot(
        now=now or max(_timestamps(builder), default=_NO_TIME),
        settings=planner.settings,
        well_known={key for pair in planner.pairs for key in pair.kind.labels.well_known},
        initialization_timeout=_INITIALIZATION_TIMEOUT,
        pools={plan.name: _pool_state(plan) for plan in pools},
        daemonset_pods=workloads.cluster.daemonset_pods,
    )


def _objects(manifests: Manifests, wanted: Iterable[Kind]) -> Iterator[Json]:
    """Yields each named object once, with its namespace filled in."""
    seen = set()
    for document in manifests.documents_of(wanted):
        with suppress(core.InvalidObject):
            metadata = core.read(document.data.get("metadata") or {}, core.Metadata)
            identity = document.kind, metadata.namespace or "default", metadata.name
            if metadata.name and identity not in seen:
                seen.add(identity)
                yield document.data | {"metadata": document.data["metadata"] | {"namespace": identity[1]}}


def _pool_state(plan: PoolPlan) -> NodePoolState:
    return NodePoolState(plan.pool, plan, errors_in(plan.findings), is_invalid=has_errors(plan.findings))


def _pending_pods(origin: Origin) -> Iterator[StatePod]:
    if not origin.pods:
        return
    template: Any = origin.source.data
    for part in origin.path:
        template = template[part]
    metadata = dict(template.get("metadata") or {})
    if origin.path:
        kind = _OWNER_KINDS.get(origin.source.kind, origin.source.kind)
        metadata["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": kind, "name": origin.source.name}]
    metadata["namespace"] = origin.pods[0].namespace
    first = read_pod({"metadata": metadata, "spec": template["spec"]})
    for pod in origin.pods:
        yield _like(first, pod)


def _like(first: StatePod, pod: SchedulingPod) -> StatePod:
    return replace(
        first,
        key=pod.key,
        uid=pod.key,
        node=None,
        labels=pod.labels,
        requirements=pod.requirements,
        volumes=pod.volumes,
    )


def _pdbs(manifests: Manifests, pods: Sequence[StatePod]) -> Iterator[PodDisruptionBudget]:
    written = list(_objects(manifests, [kinds.PDB]))
    ready: dict[str, list[StatePod]] = {}
    for pod in pods if written else ():
        ready.setdefault(pod.namespace, []).append(pod if pod.node else replace(pod, ready=True))
    for obj in written:
        with suppress(core.InvalidObject):
            # `kubectl create --dry-run` writes a status of zeros, which says nothing.
            has_status = obj.get("status") and (obj["metadata"].get("uid") or dig(obj, "status", "expectedPods"))
            yield read_pdb(obj, None if has_status else ready.get(obj["metadata"]["namespace"], ()))


def _timestamps(builder: ClusterBuilder) -> Iterator[datetime]:
    for node in builder.nodes:
        yield from filter(None, (condition.since for condition in node.conditions.values()))
    for claim in builder.claims:
        written = [each.get("lastTransitionTime") for each in claim.status.get("conditions", ())]
        yield from filter(None, map(parse_timestamp, [*written, claim.status.get("lastPodEventTime")]))
