"""Marks a registered NodeClaim as initialized once its Node can run the pods that it was launched for."""

from nodeyard.apis.conditions import INITIALIZED
from nodeyard.apis.core import Node, parse_resources
from nodeyard.apis.labels import CORDONED_FOR_BATCH
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.taints import is_transient
from nodeyard.kube.resources import NODES
from nodeyard.operator.conditions import StatusEdit
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.objects import INITIALIZED_LABEL, subject

CONSISTENT_STATE_FOUND = "ConsistentStateFound"


async def initialize(context: ControllerContext, claim: NodeClaim, edit: StatusEdit) -> None:
    node = context.nodes.get(edit.status.get("nodeName", ""))
    if node is None:
        edit.set(INITIALIZED, None, "NodeNotFound", "the Node has gone")
    elif reason := why_not_initialized(claim, node):
        edit.set(INITIALIZED, None, *reason)
    elif CORDONED_FOR_BATCH in node.metadata.annotations:
        edit.set(INITIALIZED, None, "WaitingForBatch", "the Node is cordoned until the others of its batch are ready")
    else:
        if node.metadata.labels.get(INITIALIZED_LABEL) != "true":
            await context.nodes.patch(node.name, {"metadata": {"labels": {INITIALIZED_LABEL: "true"}}})
        edit.set(INITIALIZED, True)
        _compare_capacity(context, claim, node, edit)


def why_not_initialized(claim: NodeClaim, node: Node) -> tuple[str, str] | None:
    if not node.ready:
        return "NodeNotReady", "the Node is not ready"
    if waiting := [taint for taint in claim.spec.startup_taints if node.has_taint(taint)]:
        return "StartupTaintsExist", f"the startup taint {waiting[0]} is still there"
    if waiting := [taint for taint in node.taints if is_transient(taint)]:
        return "KnownEphemeralTaintsExist", f"the taint {waiting[0]} is still there"
    requested = claim.spec.resources.requests
    if absent := [name for name, amount in requested.items() if amount and not node.allocatable.get(name)]:
        return "ResourceNotRegistered", f"the Node has no {absent[0]} yet"
    return None


def _compare_capacity(context: ControllerContext, claim: NodeClaim, node: Node, edit: StatusEdit) -> None:
    """Pods were packed by the expected size, so a node that is much smaller is worth a warning."""
    expected = parse_resources(claim.status.get("capacity", {}))
    short = [
        f"{node.capacity[name]} of {name}, where {expected[name]} was expected"
        for name in claim.spec.resources.requests
        if name in expected and name in node.capacity and node.capacity[name] * 10 < expected[name] * 9
    ]
    message = f"the Node has {'; '.join(short)}" if short else ""
    edit.set(CONSISTENT_STATE_FOUND, not short, "ConsistencyCheckFailed" if short else "", message)
    if short:
        context.events.warning(subject(NODES, node.metadata), "FailedConsistencyCheck", message)
