"""Says which answers of an audit are weakened by what the dump lacks, or by what the simulation leaves out."""

from collections.abc import Iterator

from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.disruption.settling import Settlement
from nodeyard.manifests.loading import Manifests
from nodeyard.planning.audit.cluster import RunningCluster
from nodeyard.planning.audit.edits import opens_at
from nodeyard.planning.simulate.workloads import kinds
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.util.wording import count, some


def missing_kinds(
    manifests: Manifests, cluster: RunningCluster, settled: Settlement, has_every_kind: bool
) -> Iterator[str]:
    """`has_every_kind` says that each kind was asked for, so that the cluster has none of those that are absent."""
    snapshot = cluster.snapshot
    pools = {outcome.node.pool for outcome in settled.outcomes.values()} - {""}
    if unknown := sorted(pools - snapshot.pools.keys()):
        yield (
            f"The dump lacks the NodePool or the node class of {some(unknown)}, or it is invalid, so those nodes are "
            "listed as unmanaged and nothing is predicted for them."
        )
    if cluster.assumed_classes:
        yield (
            f"The dump lacks the node class {some(cluster.assumed_classes)}, which is taken to have only defaults, so "
            "new nodes may differ in their room for pods, their zones and their instance types."
        )
    read = {f"{kinds.PDB.name}/{pdb.key}" for pdb in snapshot.pdbs}
    if unread := sorted(name for name in cluster.objects if name.startswith(kinds.PDB.name) and name not in read):
        yield f"{some(unread)} cannot be read and is left out, so fewer nodes may go than is said here."
    if not has_every_kind:
        yield from _absent_kinds(manifests, cluster.snapshot, has_pools=bool(pools))


def _absent_kinds(manifests: Manifests, snapshot: ClusterSnapshot, *, has_pools: bool) -> Iterator[str]:
    present = {document.kind for document in manifests.documents}
    if has_pools and not manifests.of(NodeClaim):
        yield "The dump has no NodeClaims, so every node is listed as unmanaged and nothing is predicted for it."
    if kinds.NODE.name not in present:
        yield "The dump has no Nodes, so every NodeClaim is listed as uninitialized and nothing is predicted for it."
    if kinds.POD.name not in present:
        yield "The dump has no Pods, so every node looks empty, and the outcomes and savings mean nothing."
    if kinds.PDB.name not in present:
        yield "The dump has no PodDisruptionBudgets. If the cluster has any, fewer nodes may go than is said here."
    if kinds.DAEMON_SET.name not in present and any(pod.is_daemon for pod in snapshot.pods):
        yield "The dump has no DaemonSets, so new nodes keep no room for their pods, and may come out too small."
    if any(pod.volume_claims for pod in snapshot.pods):
        if lacking := [f"{kind.name}s" for kind in kinds.STORAGE[:2] if kind.name not in present]:
            yield f"The dump has no {' and no '.join(lacking)}, so it is not known where pods with volumes can run."
        if kinds.CSI_NODE.name not in present:
            yield "The dump has no CSINodes, so the number of volumes that a node can attach is not checked."


def simulation_limits(cluster: RunningCluster, settled: Settlement) -> Iterator[str]:
    snapshot, outcomes = cluster.snapshot, settled.outcomes.values()
    if settled.stopped:
        yield f"The cluster had not settled: {settled.stopped}."
    if unpriced := sum(outcome.price is None for outcome in outcomes):
        yield f"No price is known for {count(unpriced, 'node')}, which the totals leave out."
    if placed := max(sum(pod.node is None and pod.is_movable for pod in snapshot.pods) - len(settled.pending), 0):
        yield f"The settled price includes room for {count(placed, 'pod')} that had no node."
    failing = (each for each in outcomes if each.blockers and each.blockers[0].reason == "limits")
    if over := sorted(
        {each.node.pool for each in failing if snapshot.pools[each.node.pool].pool.spec.replicas is None}
    ):
        yield (
            f"Karpenter keeps trying to replace nodes of {some(over)} in spite of the limits, and until those are "
            "raised it may never get to other nodes that are said to go here."
        )
    draining = {pod.key for node in settled.nodes.values() if node.is_marked_for_deletion for pod in node.pods}
    if unplaced := sorted(each.pod.key for each in settled.pending if each.pod.key in draining):
        yield (
            f"The node of {some(unplaced)} is being deleted, and no other can be had. Until one can, Karpenter "
            "replaces and consolidates no node that has pods, whatever is said here."
        )
    for name, state in snapshot.pools.items():
        replicas = state.pool.spec.replicas
        if replicas and (lacking := replicas - sum(node.pool == name for node in settled.nodes.values())) > 0:
            yield f"The static NodePool {name} lacks {count(lacking, 'node')}, which the settled price leaves out."
    waiting = {each.node.pool for each in outcomes if each.blockers and each.blockers[0].reason == "budget"}
    for name in sorted(waiting):
        opening = opens_at(snapshot.pools[name].pool, snapshot.now)
        if opening and opening > snapshot.now:
            when = opening.isoformat(timespec="minutes")
            yield f"The budget of NodePool {name} opens at {when}. Pass that as --at to see what goes then."
