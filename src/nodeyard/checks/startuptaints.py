"""Rules on the taints that a new node is to lose, and on nodes that still wait to be initialized."""

from collections.abc import Iterable, Iterator

from nodeyard.apis.conditions import INITIALIZED
from nodeyard.apis.findings import Finding
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.nodepool import TEMPLATE_SPEC, NodePool
from nodeyard.apis.unstructured import dig
from nodeyard.rules.disruption import NODE_NOT_INITIALIZED, STARTUP_TAINT_MISSING

CILIUM_TAINT = "node.cilium.io/agent-not-ready"
# By taint, these are the ends of the names of the images that must run on a node before the taint is removed.
REMOVED_BY = {
    CILIUM_TAINT: ("cilium", "cilium-distroless"),
    "cni.istio.io/not-ready": ("install-cni",),
    "ebs.csi.aws.com/agent-not-ready": ("aws-ebs-csi-driver",),
    "efs.csi.aws.com/agent-not-ready": ("aws-efs-csi-driver",),
    "fsx.csi.aws.com/agent-not-ready": ("aws-fsx-csi-driver",),
    "s3.csi.aws.com/agent-not-ready": ("aws-mountpoint-s3-csi-driver", "aws-s3-csi-driver"),
}


def startup_taint_misplaced(pool: NodePool) -> Iterator[Finding]:
    for index, taint in enumerate(pool.node.taints):
        if taint.key in REMOVED_BY and taint.effect != "PreferNoSchedule":
            message = f"an add-on removes {taint.key}, but here only pods that tolerate it get a node"
            path = (*TEMPLATE_SPEC, "taints", index)
            yield pool.source.finding(STARTUP_TAINT_MISSING, path, message, "move it to startupTaints")


def uninitialized_nodes(claims: Iterable[NodeClaim]) -> Iterator[Finding]:
    for claim in claims:
        conditions = claim.status.get("conditions")
        if claim.metadata.deletion_timestamp or not isinstance(conditions, list):
            continue
        for index, found in enumerate(conditions):
            is_waiting = dig(found, "type") == INITIALIZED and str(dig(found, "status")) != "True"
            if is_waiting and (wait := _wait(claim, str(dig(found, "reason")))):
                cause, fix = wait
                message = f"{cause}, so it is not initialized, and until it is Karpenter does not consolidate it"
                yield claim.source.finding(NODE_NOT_INITIALIZED, ("status", "conditions", index), message, fix)


def _wait(claim: NodeClaim, reason: str) -> tuple[str, str] | None:
    """Returns what the node waits for, and the fix."""
    if reason == "ResourceNotRegistered":
        devices = " or ".join(name for name in claim.spec.resources.requests if "/" in name) or "a requested resource"
        return f"the node has not registered {devices}", "run the device plugin on it, or delete the NodeClaim"
    if reason in ("StartupTaintsExist", "KnownEphemeralTaintsExist"):
        return "the node still has a startup taint", "run what removes the taint on it, or delete the NodeClaim"
    if reason == "NodeNotReady":
        return "the node has joined but is not ready", "see whether the CNI runs on it, or delete the NodeClaim"
    return None
