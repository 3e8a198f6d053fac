"""Tags registered instances with the node's name, the node class's tags, and our owner tag if they were adopted."""

import msgspec

from nodeyard.apis.conditions import REGISTERED, is_true
from nodeyard.model.fingerprint import as_json, digest
from nodeyard.operator.context import ControllerContext
from nodeyard.state.nodeclaims import provider_id

# This annotation is a digest of the node class's tags and the cloud's settings, when the instance was last brought up
# to date.
TAGGED = "nodeyard/tagged"
# Their look-ups share calls. They leave half of the turns at the cloud to other controllers.
_WORKERS = 12


class Tagger:
    def __init__(self, context: ControllerContext) -> None:
        self._context, self._settings = context, msgspec.to_builtins(context.settings.of(context.cloud.settings_group))
        controller = context.runtime.controller("nodeclaim.tags", self._reconcile, workers=_WORKERS)
        controller.watch(context.claims, lambda claim: [claim.name] if is_true(claim, REGISTERED) else [])
        controller.watch(
            context.node_classes, lambda found: [c.name for c in context.claims_by_class[found.metadata.name]]
        )

    async def _reconcile(self, name: str) -> None:
        context, claim = self._context, self._context.own_claim(name)
        if claim is None or claim.metadata.deletion_timestamp or not is_true(claim, REGISTERED):
            return
        found, instance_id = context.node_classes.get(claim.spec.node_class_ref.name), provider_id(claim)
        # A NodeClaim restored into another cluster has no Node there, and must not win that cluster the instance.
        if found is None or found.valid is None or not context.nodes_with(instance_id):
            return
        wanted = digest(as_json([found.spec.get("tags", {}), self._settings]))
        if claim.metadata.annotations.get(TAGGED) != wanted:
            await context.calls.write(
                f"tag {instance_id}", context.calls.instances.update, instance_id, claim, found.valid
            )
            await context.claims.patch(name, {"metadata": {"annotations": {TAGGED: wanted}}})
