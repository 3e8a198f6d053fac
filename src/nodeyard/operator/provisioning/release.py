"""Keeps the nodes of one batch cordoned until all are ready, and then has them opened to kube-scheduler together.

Left alone, kube-scheduler fills the first nodes to join with whichever pods come first, and the pods that the later
nodes cannot hold then need more nodes. A cordon, unlike a taint of ours, lets every DaemonSet start meanwhile.

Batches live in memory only. A node that we have closed and that no batch explains is opened, as it is after a restart.
Read `opening.py` next.
"""

import asyncio
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import replace

from nodeyard.apis.conditions import INITIALIZED, is_true
from nodeyard.apis.core import Node
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.nodeclaim.initialization import why_not_initialized
from nodeyard.operator.provisioning.cordons import is_closed, open_node
from nodeyard.operator.provisioning.opening import Opening, still_pending
from nodeyard.state.nodeclaims import provider_id
from nodeyard.state.plannedclaims import PlannedNodeClaim

_WORKERS = 100
# A large batch has too many changes of Nodes to look at all of it after each.
_POLL_SECONDS = 0.5
# A node that is not ready may be waiting for a pod, so it is cordoned for at most this many times `--cordon-seconds`.
_WHILE_NOT_READY = 4


@dataclass
class _Batch:
    joinable_until: float
    # These are the NodeClaims that are yet to be opened, by name, each with only its pods that have no node.
    claims: dict[str, PlannedNodeClaim] = field(default_factory=dict)
    # The nodes that are ready are opened at this time, whatever the others do.
    deadline: float | None = None
    # One node, or pods that are all alike, fill in any order, and so wait for nothing.
    is_mixed: bool = False


class Releaser:
    def __init__(self, context: ControllerContext) -> None:
        self._context, runtime = context, context.runtime
        self._batches: dict[str, _Batch] = {}
        self._numbers = count(1)
        # This holds the key of each waiting NodeClaim's batch, by the NodeClaim's name.
        self._key_of: dict[str, str] = {}
        # This holds when each closed Node was first seen so, by name.
        self._closed_at: dict[str, float] = {}
        self._is_stopping = False
        self.binding: set[str] = set()
        """These are the UIDs of the pods whose nodes are being opened."""
        self.when_tried: Callable[[Collection[str]], None] = lambda _: None
        """This is called with the UIDs of the pods that kube-scheduler has had its chance to bind."""
        self._queue = runtime.controller("provisioner.release", self._reconcile, workers=_WORKERS).queue
        self._strays = runtime.controller("node.uncordon", self._open_stray, workers=_WORKERS, backoff=(1, 10)).queue
        context.nodes.on_change(self._node_changed)
        runtime.on_shutdown(self._open_all)

    def add(self, made: Mapping[str, PlannedNodeClaim]) -> None:
        """Takes new NodeClaims, by name. They join a batch that is recent, whose nodes would take their pods."""
        context, now = self._context, self._context.clock.monotonic()
        claims = {name: replace(each, pods=tuple(p for p in each.pods if not p.node)) for name, each in made.items()}
        claims = {name: planned for name, planned in claims.items() if planned.pods}
        if not (claims and context.options.cordon_seconds):
            return
        key = next((key for key, batch in self._batches.items() if now < batch.joinable_until), None)
        self._add_to(key or self._new_batch(now + context.options.cordon_seconds / 2), claims)

    def _new_batch(self, joinable_until: float) -> str:
        key = str(next(self._numbers))
        self._batches[key] = _Batch(joinable_until)
        return key

    def _add_to(self, key: str, claims: Mapping[str, PlannedNodeClaim]) -> None:
        batch = self._batches[key]
        batch.claims |= claims
        kinds = {pod.requirements for planned in batch.claims.values() for pod in planned.pods}
        batch.is_mixed = len(batch.claims) > 1 and len(kinds) > 1
        self._key_of |= dict.fromkeys(claims, key)
        self._queue.add(key)

    def is_waiting(self, claim_name: str) -> bool:
        key = self._key_of.get(claim_name)
        return key is not None and self._batches[key].is_mixed and not self._is_stopping

    def _node_changed(self, name: str, _old: Node | None, new: Node | None) -> None:
        if new is None or not is_closed(new):
            self._closed_at.pop(name, None)
            return
        self._closed_at.setdefault(name, self._context.clock.monotonic())
        if not self._is_in_a_batch(new):
            self._strays.add(name)

    def _is_in_a_batch(self, node: Node) -> bool:
        return any(claim.name in self._key_of for claim in self._context.claims_with(node.provider_id))

    async def _reconcile(self, key: str) -> float | None:
        batch = self._batches.get(key)
        if batch is None:
            return None
        is_needed = any(still_pending(self._context, pod) for each in batch.claims.values() for pod in each.pods)
        self._dismiss(batch, [name for name in batch.claims if not (is_needed and self._is_starting(name))])
        if due := self._due(batch):
            await self._open(batch, due)
        if batch.claims:
            return _POLL_SECONDS
        del self._batches[key]
        return None

    def _is_starting(self, claim_name: str) -> bool:
        claim = self._context.claims.get(claim_name)
        return claim is not None and not claim.metadata.deletion_timestamp and not is_true(claim, INITIALIZED)

    def _dismiss(self, batch: _Batch, claim_names: Collection[str]) -> None:
        for name in claim_names:
            del batch.claims[name], self._key_of[name]
            if node := self._closed_node(name):
                self._strays.add(node.name)

    def _closed_node(self, claim_name: str) -> Node | None:
        claim = self._context.claims.get(claim_name)
        return next(filter(is_closed, self._context.nodes_with(provider_id(claim))), None) if claim else None

    def _due(self, batch: _Batch) -> dict[str, str]:
        """Returns the name of the Node of each NodeClaim that is to be opened now."""
        context = self._context
        now, limit = context.clock.monotonic(), context.options.cordon_seconds
        nodes = {name: node for name in batch.claims if (node := self._closed_node(name))}
        ready = [claim for name, node in nodes.items() if node.ready and (claim := context.claims.get(name))]
        if ready and batch.deadline is None:
            batch.deadline = now + limit
        is_complete = sum(not why_not_initialized(claim, nodes[claim.name]) for claim in ready) == len(batch.claims)
        is_time = batch.deadline is not None and (is_complete or now >= batch.deadline)
        return {
            name: node.name
            for name, node in nodes.items()
            if (is_time if node.ready else now > self._closed_at[node.name] + _WHILE_NOT_READY * limit)
        }

    async def _open(self, batch: _Batch, nodes: Mapping[str, str]) -> None:
        # The others must not wait for this binding to end as well.
        batch.joinable_until = -math.inf
        if others := {name: batch.claims.pop(name) for name in batch.claims.keys() - nodes.keys()}:
            self._add_to(self._new_batch(-math.inf), others)
        by_price = sorted(nodes, key=lambda name: -(batch.claims[name].price or 0))
        pods = {nodes[name]: batch.claims[name].pods for name in by_price}
        uids = {pod.uid for own in pods.values() for pod in own}
        self.binding |= uids
        try:
            await Opening(self._context, pods).run()
        finally:
            self.binding -= uids
            self._dismiss(batch, nodes)
            self.when_tried(uids)

    async def _open_stray(self, name: str) -> None:
        node = self._context.nodes.get(name)
        if node and not self._is_in_a_batch(node):
            await open_node(self._context, name)

    async def _open_all(self) -> None:
        """No other replica may follow, as when the cluster goes back to Karpenter."""
        context = self._context
        self._is_stopping = True
        await asyncio.gather(*(open_node(context, name) for name in self._closed_at), return_exceptions=True)
        if any(batch.is_mixed for batch in self._batches.values()):
            # A request that closes a node may have been under way.
            await context.clock.sleep(_POLL_SECONDS)
            await asyncio.gather(*(open_node(context, name) for name in self._closed_at), return_exceptions=True)
