"""Reconciles NodeClaims. One worker has a NodeClaim at a time, so its launch and its termination never race."""

from nodeyard.apis.conditions import INITIALIZED, LAUNCHED, REGISTERED, TIMED_OUT, condition, is_true
from nodeyard.apis.core import Node
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.operator.conditions import StatusEdit
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.nodeclaim.initialization import initialize
from nodeyard.operator.nodeclaim.launch import Launcher
from nodeyard.operator.nodeclaim.launchrecords import LAUNCH_REQUESTED_BY, launching_cluster
from nodeyard.operator.nodeclaim.registration import register
from nodeyard.operator.nodeclaim.termination import Terminator
from nodeyard.operator.objects import FINALIZER, adding_finalizer
from nodeyard.operator.provisioning.release import Releaser
from nodeyard.state.nodeclaims import provider_id

# Most of them wait for a turn at the cloud or the API server, each of which has a limit of its own.
_WORKERS = 2000


class Lifecycle:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._launcher, self._terminator = Launcher(context), Terminator(context)
        self._releaser = context.shared(Releaser)
        self._controller = context.runtime.controller("nodeclaim.lifecycle", self._reconcile, workers=_WORKERS)
        # These NodeClaims have lost their Node while this process watched.
        self._lost_nodes: set[str] = set()
        context.nodes.on_change(self._node_changed)
        self._controller.watch(context.claims)
        self._controller.watch(
            context.nodes, lambda node: [claim.name for claim in context.claims_with(node.provider_id)]
        )
        self._controller.watch(context.pods, lambda pod: self._going_claims(pod.node))
        context.resolved.on_change(self._class_changed)

    def _node_changed(self, _name: str, old: Node | None, new: Node | None) -> None:
        if old and old.provider_id and new is None:
            self._lost_nodes.update(claim.name for claim in self._context.claims_with(old.provider_id))

    def _going_claims(self, node_name: str | None) -> list[str]:
        node = self._context.nodes.get(node_name or "")
        claims = self._context.claims_with(node.provider_id) if node else []
        return [claim.name for claim in claims if claim.metadata.deletion_timestamp]

    def _class_changed(self, name: str) -> None:
        for claim in self._context.claims_by_class[name]:
            if not is_true(claim, LAUNCHED):
                self._controller.queue.add(claim.name)

    async def _reconcile(self, name: str) -> float | None:
        context = self._context
        claim = context.own_claim(name)
        if claim is None:
            self._terminator.forget(name)
            self._lost_nodes.discard(name)
            return None
        if claim.metadata.deletion_timestamp:
            return await self._terminator.finalize(claim) if FINALIZER in claim.metadata.finalizers else None
        # One that nothing has been done for gets it from the launcher, in the write that precedes its launch.
        is_untouched = not claim.status and LAUNCH_REQUESTED_BY not in claim.metadata.annotations
        if FINALIZER not in claim.metadata.finalizers and not is_untouched:
            claim = await context.claims.patch(name, adding_finalizer(claim.metadata, FINALIZER)) or claim
        if not is_true(claim, LAUNCHED):
            return await self._launcher.launch(claim)
        if any(node.metadata.deletion_timestamp for node in context.nodes_with(provider_id(claim))):
            await context.delete_claim(claim, "node_deleted", "its Node was deleted")
            return None
        if await self._has_lost_its_node(claim):
            await context.delete_claim(claim, "node_deleted", "its Node was removed without its finalizer")
            return None
        return None if is_true(claim, INITIALIZED) else await self._join(claim)

    async def _has_lost_its_node(self, claim: NodeClaim) -> bool:
        """A running kubelet does not register again, so an instance whose Node was force-deleted is of no more use."""
        context, node_name = self._context, claim.status.get("nodeName")
        if not (node_name and is_true(claim, REGISTERED)) or context.nodes_with(provider_id(claim)):
            return False
        node = await context.nodes.read_one(node_name)
        # A later instance may have been given the same address, and so the same name.
        if node and node.provider_id.lower() == provider_id(claim).lower():
            return False
        if claim.name in self._lost_nodes:
            return True
        # A NodeClaim that was restored into another cluster has no Node there either.
        instance = await context.calls.read(context.calls.instances.get, provider_id(claim))
        return launching_cluster(claim, instance) == context.cluster_uid

    async def _join(self, claim: NodeClaim) -> float | None:
        context, edit = self._context, StatusEdit(claim, self._context.clock.now())
        if context.nodes.problem:
            # The Node may have joined since the cache was last current.
            return 1
        if not is_true(edit, REGISTERED):
            await register(context, claim, edit, cordon=self._releaser.is_waiting(claim.name))
        left = None
        if is_true(edit, REGISTERED):
            await initialize(context, claim, edit)
        else:
            left = context.options.register_seconds - edit.seconds_in(REGISTERED)
        if left is not None and left <= 0:
            edit.set(REGISTERED, None, TIMED_OUT, (condition(edit, REGISTERED) or {}).get("message", ""))
        edit.summarise([LAUNCHED, REGISTERED, INITIALIZED])
        await edit.write(context.claims)
        if left is None or left > 0:
            return left
        await context.delete_claim(claim, "registration_timeout", "its node did not join in time")
        return None
