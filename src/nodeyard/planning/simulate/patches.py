"""Applies a patch to a NodePool of a cluster's snapshot, and marks the NodeClaims that it makes drift.

`simulate` and `audit` check every NodePool edit that they suggest by settling the result, from the same patch that they
print. A patch is a JSON merge patch, as `kubectl patch --type merge` takes it. Read `disruption.settling` next.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from nodeyard.apis.conditions import DRIFTED, is_true
from nodeyard.apis.findings import has_errors
from nodeyard.apis.labels import NODEPOOL
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.unstructured import merged
from nodeyard.cloudprovider.drift import CLASS_DRIFTED, POOL_DRIFTED, REQUIREMENTS_DRIFTED, pool_fingerprint
from nodeyard.cloudprovider.nodedrift import requirements_drift
from nodeyard.manifests.objects import read_object
from nodeyard.model.plan import PoolPlan
from nodeyard.planning.clouds import kind_of_pool
from nodeyard.planning.planner import Planner
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.util.errors import InputError


def with_pool_patch(
    planner: Planner, snapshot: ClusterSnapshot, name: str, patch: Mapping[str, Any]
) -> ClusterSnapshot:
    """Raises InputError for a patch that makes the NodePool invalid."""
    state = snapshot.pools[name]
    pool = _patched(state.pool, patch)
    pair = next(pair for pair in planner.pairs if pair.pool.name == name)
    plan = planner.resolve(replace(pair, pool=pool)) if "template" in patch["spec"] else replace(state.plan, pool=pool)
    pools = {**snapshot.pools, name: replace(state, pool=plan.pool, plan=plan)}
    return with_drift(snapshot, replace(snapshot, pools=pools))


def _patched(old: NodePool, patch: Mapping[str, Any]) -> NodePool:
    data = merged(old.source.data, patch)
    new, findings = read_object(NodePool, data, replace(old.source, data=data))
    if new is None or has_errors(findings):
        cause = next(finding.message for finding in findings if finding.severity == "error")
        raise InputError(f"the patch makes {old.source.object} invalid: {cause}")
    return new


def with_drift(old: ClusterSnapshot, new: ClusterSnapshot) -> ClusterSnapshot:
    """Sets the `Drifted` condition on the NodeClaims that the edits to their NodePool or node class make drift."""
    edited = {name for name, pool in new.pools.items() if name in old.pools and pool is not old.pools[name]}
    hashed = {name: _hash_drift(old.pools[name].plan, new.pools[name].plan) for name in edited}

    def marked(claim: NodeClaim) -> NodeClaim:
        labels = claim.metadata.labels
        name = labels.get(NODEPOOL, "")
        if name not in edited or is_true(claim, DRIFTED):
            return claim
        reason = hashed[name]
        if requirements_drift(new.pools[name].pool, labels) and not requirements_drift(old.pools[name].pool, labels):
            reason = reason or REQUIREMENTS_DRIFTED
        return as_drifted(claim, reason, new.now) if reason else claim

    return replace(new, claims=[marked(claim) for claim in new.claims])


def as_drifted(claim: NodeClaim, reason: str, now: datetime) -> NodeClaim:
    others = [each for each in claim.status.get("conditions", ()) if each["type"] != DRIFTED]
    drifted = {"type": DRIFTED, "status": "True", "reason": reason, "lastTransitionTime": now.isoformat()}
    return replace(claim, status={**claim.status, "conditions": [*others, drifted]})


def _hash_drift(old: PoolPlan, new: PoolPlan) -> str | None:
    if pool_fingerprint(old.pool).hash != pool_fingerprint(new.pool).hash:
        return POOL_DRIFTED
    kind = kind_of_pool(new.pool)
    assert kind
    before, after = (kind.drift.fingerprint(plan.class_object, plan.resolved_inputs).hash for plan in (old, new))
    return CLASS_DRIFTED if before != after else None
