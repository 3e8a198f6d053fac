"""Applies to a dump what Karpenter's other controllers would do at its time, before any disruption command.

They delete expired NodeClaims, scale static NodePools down, mark NodeClaims as drifted, and launch nothing for a
NodePool that is not ready. A dump shows most of that already, unless `--at` is later, `--with` edits a NodePool, or the
controller was not running. Karpenter decides this in `pkg/controllers/nodeclaim/expiration`, `nodeclaim/disruption` and
`static/deprovisioning`. Read `disruption.settling` next.
"""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from nodeyard.apis.conditions import DRIFTED, is_true
from nodeyard.apis.labels import NODEPOOL
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.requirements import Requirements
from nodeyard.apis.unstructured import dig
from nodeyard.cloudprovider.drift import POOL_DRIFTED, POOL_RULES, REQUIREMENTS_DRIFTED, entry_requirements
from nodeyard.planning.simulate.patches import as_drifted
from nodeyard.state.eviction import has_do_not_disrupt
from nodeyard.state.nodepools import NodePoolState
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.state.statenode import StateNode, build_state_nodes
from nodeyard.util.timestamps import duration_or_none, parse_timestamp


def reconciled(snapshot: ClusterSnapshot) -> ClusterSnapshot:
    now, surplus = snapshot.now, set(_static_surplus(snapshot))
    required = {name: entry_requirements(state.pool) for name, state in snapshot.pools.items()}

    def changed(claim: NodeClaim) -> NodeClaim:
        state = snapshot.pools.get(claim.metadata.labels.get(NODEPOOL, ""))
        if state is None or claim.metadata.deletion_timestamp:
            return claim
        if claim.name in surplus or has_expired(claim, now):
            return replace(claim, metadata=replace(claim.metadata, deletion_timestamp=now.isoformat()))
        reason = _unmarked_drift(claim, state.pool, required[state.pool.name])
        return as_drifted(claim, reason, now) if reason else claim

    pools = {name: _with_readiness(state) for name, state in snapshot.pools.items()}
    return replace(snapshot, claims=[changed(claim) for claim in snapshot.claims], pools=pools)


def has_expired(claim: NodeClaim, now: datetime) -> bool:
    """The API server fills `expireAfter` in, so a NodeClaim without it was written by hand and has no known age."""
    lifetime = duration_or_none(claim.spec.expire_after) if dig(claim.source.data, "spec", "expireAfter") else None
    created = parse_timestamp(claim.metadata.creation_timestamp)
    return lifetime is not None and created is not None and now - created >= lifetime


def _with_readiness(state: NodePoolState) -> NodePoolState:
    listed = state.pool.status.get("conditions")
    for each in listed if isinstance(listed, list) and not state.problem else ():
        if (dig(each, "type"), dig(each, "status")) == ("Ready", "False"):
            return replace(state, problem=f"its Ready condition is False ({each.get('message') or each.get('reason')})")
    return state


def _unmarked_drift(claim: NodeClaim, pool: NodePool, required: Requirements) -> str | None:
    """A NodeClaim that was written by hand is taken at its word."""
    if is_true(claim, DRIFTED) or not claim.metadata.uid:
        return None
    keys, own, wanted = POOL_RULES.keys, claim.metadata.annotations, pool.metadata.annotations
    is_comparable = keys.hash in own and keys.hash in wanted and own.get(keys.version) == wanted.get(keys.version)
    if is_comparable and own[keys.hash] != wanted[keys.hash]:
        return POOL_DRIFTED
    labels = claim.metadata.labels
    is_unmet = any(each.key in labels and not each.allows(labels[each.key]) for each in required)
    return REQUIREMENTS_DRIFTED if is_unmet else None


def _static_surplus(snapshot: ClusterSnapshot) -> Iterator[str]:
    """Yields the NodeClaims beyond their NodePool's replicas. No budget limits their removal."""

    def cost(node: StateNode) -> tuple[bool, bool, float]:
        return bool(node.movable), any(has_do_not_disrupt(pod, snapshot.now) for pod in node.pods), node.eviction_cost

    static = {name: count for name, each in snapshot.pools.items() if (count := each.pool.spec.replicas) is not None}
    nodes = list(build_state_nodes(snapshot.claims, snapshot.nodes, snapshot.pods)) if static else []
    for name, replicas in static.items():
        running = [node for node in nodes if node.claim and node.pool == name and not node.is_marked_for_deletion]
        leaving = sorted(running, key=cost)[: max(len(running) - replicas, 0)]
        yield from (node.claim.name for node in leaving if node.claim)
