"""Deletes each NodeClaim when its own `expireAfter` has passed. No budget blocks that."""

from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.objects import CLAIMS, subject
from nodeyard.util.timestamps import duration_or_none, parse_timestamp


class Expiry:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._queue = context.runtime.controller("nodeclaim.expiration", self._reconcile, workers=4).queue
        context.claims.on_change(self._claim_changed)

    def _claim_changed(self, name: str, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if not (old and new) or (old.metadata.uid, old.spec) != (new.metadata.uid, new.spec):
            self._queue.add(name)

    async def _reconcile(self, name: str) -> float | None:
        context, claim = self._context, self._context.own_claim(name)
        if claim is None or claim.metadata.deletion_timestamp:
            return None
        created, life = parse_timestamp(claim.metadata.creation_timestamp), duration_or_none(claim.spec.expire_after)
        if created is None or life is None:
            return None
        if (left := (created + life - context.clock.now()).total_seconds()) > 0:
            return left
        why = f"it is older than its expireAfter, {claim.spec.expire_after}"
        context.events.normal(subject(CLAIMS, claim.metadata), "DisruptionTerminating", f"Expired: {why}")
        await context.delete_claim(claim, "expired", why)
        return None
