"""Drains a node while there is time, when the cloud gives notice that its instance is about to go or has failed."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.cloudprovider.instances import Interruption
from nodeyard.kube.clock import timestamp
from nodeyard.kube.errors import NotFound
from nodeyard.kube.resources import NODES
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.disruption.evictionorder import EvictionOrder
from nodeyard.operator.nodeclaim.termination import DEADLINE
from nodeyard.operator.objects import CLAIMS, subject
from nodeyard.util.timestamps import parse_timestamp

_BETWEEN_POLLS = 1
_HANDLING_SECONDS = 60


class _Response(NamedTuple):
    event: str
    # This is the label in the metrics.
    reason: str


_RESPONSES = {
    "spot": _Response("SpotInterrupted", "spot_interrupted"),
    "rebalance": _Response("SpotRebalanceRecommendation", "rebalance_recommendation"),
    "reservation": _Response("CapacityReservationInterrupted", "capacity_reservation_interrupted"),
    "scheduled": _Response("InstanceUnhealthy", "scheduled_change"),
    "stopping": _Response("InstanceStopping", "instance_stopped"),
    "terminating": _Response("InstanceTerminating", "instance_terminated"),
    "unhealthy": _Response("InstanceUnhealthy", "instance_status"),
}


async def delete_at_once(context: ControllerContext, claim: NodeClaim, reason: str, why: str) -> None:
    """Deletes an instance that no longer works. Its drain waits for no pod, even if it has begun."""
    now, deadline = context.clock.now(), parse_timestamp(claim.metadata.annotations.get(DEADLINE))
    if deadline is None or deadline > now:
        patch = {"metadata": {"uid": claim.metadata.uid, "annotations": {DEADLINE: timestamp(now)}}}
        await context.claims.patch(claim.name, patch)
    await context.delete_claim(claim, reason, why)


class Interruptions:
    def __init__(self, context: ControllerContext) -> None:
        self._context, metrics = context, context.runtime.metrics
        self._order = context.shared(EvictionOrder)
        self._received = metrics.counter(
            "karpenter_interruption_received_messages_total", "Notices about the cluster's instances.", "message_type"
        )
        self._handled = metrics.counter("karpenter_interruption_deleted_messages_total", "Notices acted on.")
        context.runtime.controller("interruption", self._poll, backoff=(1, 15)).queue.add("")

    async def _poll(self, _: str) -> float | None:
        context, loop = self._context, asyncio.get_running_loop()
        # Even reading a message hides it from whoever is acting on them.
        if not context.runtime.kube.guard.admits("act on interruption notices"):
            return None

        def handle(notice: Interruption) -> None:
            asyncio.run_coroutine_threadsafe(self._handle(notice), loop).result(_HANDLING_SECONDS)

        await context.calls.slow(context.calls.instances.poll_interruptions, handle)
        return _BETWEEN_POLLS

    async def _handle(self, notice: Interruption) -> None:
        response = _RESPONSES[notice.kind]
        self._received.labels(response.reason).inc()
        for claim in self._context.claims_with(notice.provider_id):
            if self._context.own_claim(claim.name):
                with suppress(NotFound):
                    await self._respond(claim, notice, response)
        self._handled.inc()

    async def _respond(self, claim: NodeClaim, notice: Interruption, response: _Response) -> None:
        context, why = self._context, notice.message or response.reason
        nodes = (subject(NODES, node.metadata) for node in context.nodes_with(notice.provider_id))
        # Our own terminations come back as notices too.
        for about in () if claim.metadata.deletion_timestamp else (subject(CLAIMS, claim.metadata), *nodes):
            if notice.kind == "rebalance":
                context.events.normal(about, response.event, why)
            else:
                context.events.warning(about, response.event, why)
                context.events.warning(about, "TerminatingOnInterruption", f"the node is being drained: {why}")
        if notice.kind == "unhealthy":
            await delete_at_once(context, claim, response.reason, why)
        elif notice.kind != "rebalance":
            for node in context.nodes_with(notice.provider_id):
                self._order.release(node.name)
            await context.delete_claim(claim, response.reason, why)
