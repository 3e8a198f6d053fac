"""Registers a launched NodeClaim's Node by copying labels and taints to it."""

import logging

from msgspec.structs import replace

from nodeyard.apis import labels
from nodeyard.apis.conditions import REGISTERED
from nodeyard.apis.core import Node
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.taints import UNREGISTERED
from nodeyard.apis.unstructured import Json
from nodeyard.operator.conditions import StatusEdit
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.nodeclaim.initialization import why_not_initialized
from nodeyard.operator.objects import (
    CLAIMS,
    FINALIZER,
    INITIALIZED_LABEL,
    REGISTERED_LABEL,
    if_unchanged,
    owner_reference,
    subject,
    taints_field,
)
from nodeyard.state.nodeclaims import pool_name, provider_id

log = logging.getLogger(__name__)

_OF_THE_CLAIM_ALONE = ("kubectl.kubernetes.io/last-applied-configuration", "nodeyard/")


async def register(context: ControllerContext, claim: NodeClaim, edit: StatusEdit, *, cordon: bool) -> None:
    nodes = context.nodes_with(provider_id(claim))
    if not nodes:
        edit.set(REGISTERED, None, "NodeNotFound", "no Node has this provider ID yet")
        return
    if len(nodes) > 1:
        names = ", ".join(sorted(node.name for node in nodes))
        edit.set(REGISTERED, False, "MultipleNodesFound", f"the Nodes {names} have the same provider ID")
        return
    node = nodes[0]
    # After a crash the Node may be done already, and its startup taints lifted: they must not come back.
    if not any(owner["uid"] == claim.metadata.uid for owner in node.metadata.owner_references):
        if not node.has_taint(UNREGISTERED):
            message = f"the node joined without the taint {UNREGISTERED}, so pods may have reached it too early"
            context.events.warning(subject(CLAIMS, claim.metadata), "UnregisteredTaintMissing", message)
        if await context.nodes.patch(node.name, _registration(claim, node, cordon)):
            context.metrics.nodes_created.labels(pool_name(claim), claim.metadata.labels.get(labels.ZONE, "")).inc()
            log.info("registered Node %s", node.name)
    edit.status["nodeName"] = node.name
    edit.set(REGISTERED, True)


def _registration(claim: NodeClaim, node: Node, cordon: bool) -> Json:
    taints = list(node.taints)
    if node.metadata.labels.get(labels.DO_NOT_SYNC_TAINTS) != "true":
        wanted = {taint.identity: taint for taint in (*claim.spec.startup_taints, *claim.spec.taints)}
        taints += [taint for taint in wanted.values() if not node.has_taint(taint)]
    patch = if_unchanged(
        node.metadata,
        finalizers=list(dict.fromkeys([*node.metadata.finalizers, FINALIZER])),
        ownerReferences=[*node.metadata.owner_references, owner_reference(CLAIMS, claim.metadata)],
        labels=claim.metadata.labels | {REGISTERED_LABEL: "true"},
        annotations={k: v for k, v in claim.metadata.annotations.items() if not k.startswith(_OF_THE_CLAIM_ALONE)},
    )
    taints = [taint for taint in taints if taint.identity != UNREGISTERED.identity]
    patch["spec"] = {"taints": taints_field(taints)}
    # Someone else's cordon is not ours to lift.
    if cordon and not node.unschedulable:
        patch["metadata"]["annotations"][labels.CORDONED_FOR_BATCH] = "true"
        patch["spec"]["unschedulable"] = True
    elif not why_not_initialized(claim, replace(node, taints=tuple(taints))):
        # In a burst a Node is often ready before its turn comes, and then one write does for both steps.
        patch["metadata"]["labels"][INITIALIZED_LABEL] = "true"
    return patch
