"""Lifts what keeps pods off a batch's node: the cordon that it got at registration, or the taint that steers pods."""

from nodeyard.apis.core import Node
from nodeyard.apis.labels import CORDONED_FOR_BATCH
from nodeyard.apis.taints import CORDONED, RESERVED_FOR_PODS, Taint
from nodeyard.apis.unstructured import Json
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.objects import if_unchanged, taints_field


def is_cordoned(node: Node) -> bool:
    """Someone else's cordon does not count."""
    return CORDONED_FOR_BATCH in node.metadata.annotations


def is_closed(node: Node) -> bool:
    return is_cordoned(node) or node.has_taint(RESERVED_FOR_PODS)


def reservation(node: Node) -> Taint:
    """Returns the taint that only the pods that are steered to this node tolerate."""
    return Taint(RESERVED_FOR_PODS.key, RESERVED_FOR_PODS.effect, node.metadata.uid)


async def open_node(context: ControllerContext, name: str, *, reserved: bool = False) -> None:
    """Opens it to all pods, or with `reserved` to those that tolerate its `reservation`."""
    node = context.nodes.get(name)
    if node is None or not (is_cordoned if reserved else is_closed)(node):
        return
    patch: Json = {"metadata": {}, "spec": {}}
    lifted = {RESERVED_FOR_PODS.identity}
    if is_cordoned(node):
        patch = {"metadata": {"annotations": {CORDONED_FOR_BATCH: None}}, "spec": {"unschedulable": None}}
        # Kubernetes would remove the cordon's taint by itself, but slowly and from one node after another.
        lifted.add(CORDONED.identity)
    taints = [taint for taint in node.taints if taint.identity not in lifted] + [reservation(node)] * reserved
    if tuple(taints) != node.taints:
        patch["metadata"] |= if_unchanged(node.metadata)["metadata"]
        patch["spec"]["taints"] = taints_field(taints)
    await context.nodes.patch(name, patch)
