"""Marks each NodeClaim that no longer matches its NodePool or node class as `Drifted`, by the same rules as `diff`.

A cloud's list can be partial, and drift replaces nodes. So drift that follows from cloud data is marked only when a
later reading, which bypasses every cache, shows it again, and the cloud has been asked by id about whatever the node
has and that reading lacks. Drift that follows from an edit is marked at once.
"""

import logging
from collections.abc import Mapping

from nodeyard.apis.conditions import DRIFTED, LAUNCHED, condition, is_true
from nodeyard.apis.core import Node
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.nodepool import NodePool
from nodeyard.cloudprovider.drift import CLASS_DRIFTED, POOL_DRIFTED, REQUIREMENTS_DRIFTED, Running
from nodeyard.cloudprovider.nodedrift import Drift, find_drift
from nodeyard.operator.conditions import StatusEdit
from nodeyard.operator.context import ControllerContext, class_ref
from nodeyard.operator.nodeclass.resolved import ResolvedClass
from nodeyard.operator.nodepool.controller import launchable_plan
from nodeyard.operator.objects import Read
from nodeyard.operator.runtime.cloud import in_thread
from nodeyard.state.nodeclaims import pool_name, provider_id

log = logging.getLogger(__name__)

_RECHECK = 300
_FROM_EDITS = (POOL_DRIFTED, REQUIREMENTS_DRIFTED, CLASS_DRIFTED)


class DriftMarks:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        # This is what only the cloud knows of each instance, by provider ID in lower case. It is None until the first
        # list.
        self._details: dict[str, Mapping[str, tuple[str, ...]]] | None = None
        self._resolved_inputs: dict[str, object] = {}
        # For each NodeClaim whose drift awaits a second look, this has the reason and when it was first found.
        self._suspected: dict[str, tuple[str, float]] = {}
        self._queue = context.runtime.controller("nodeclaim.drift", self._reconcile, workers=4).queue
        self._listing = context.runtime.every("nodeclaim.drift.machines", _RECHECK, self._list_instances).queue
        context.claims.on_change(self._claim_changed)
        context.nodes.on_change(self._node_changed)
        context.pools.on_change(self._pool_changed)
        context.resolved.on_change(self._class_changed)

    def _claim_changed(self, name: str, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if new is None:
            self._suspected.pop(name, None)
        elif is_true(new, LAUNCHED) and (old is None or _inputs(old) != _inputs(new)):
            self._queue.add(name)

    def _node_changed(self, _name: str, old: Node | None, new: Node | None) -> None:
        if new and (
            old is None or (old.metadata.labels, old.kubelet_version) != (new.metadata.labels, new.kubelet_version)
        ):
            self._check(self._context.claims_with(new.provider_id))

    def _pool_changed(self, name: str, old: Read[NodePool] | None, new: Read[NodePool] | None) -> None:
        if new and (old is None or old.spec != new.spec):
            self._check(self._context.claims_by_pool[name])

    def _class_changed(self, name: str) -> None:
        context, resolved = self._context, self._context.resolved.get(name)
        if resolved:
            # Instances launched since the last list matched the node class then.
            # Other subnets or groups need a new list.
            resolved_inputs = resolved.resolved_inputs
            if self._resolved_inputs.setdefault(name, resolved_inputs) != resolved_inputs:
                self._resolved_inputs[name] = resolved_inputs
                self._listing.add("")
            self._check(context.claims_by_class[name])

    def _check(self, claims: list[NodeClaim]) -> None:
        for claim in claims:
            self._queue.add(claim.name)

    async def _list_instances(self) -> None:
        instances = await self._context.calls.read(self._context.calls.instances.list)
        self._details = {instance.provider_id.lower(): instance.details for instance in instances}
        self._check(self._context.claims.all())

    async def _reconcile(self, name: str) -> None:
        """A NodePool that can launch nothing leaves its NodeClaims as they are, since they could not be replaced."""
        context, claim = self._context, self._context.own_claim(name)
        if claim is None or claim.metadata.deletion_timestamp or not is_true(claim, LAUNCHED) or self._details is None:
            return
        pool = context.own_pool(pool_name(claim))
        # This is read before the plan, so the plan is from that look or a later reading.
        second_look = context.resolved.last_second_look(claim.spec.node_class_ref.name)
        resolved = context.resolved.get(class_ref(pool).name) if pool else None
        plan = await launchable_plan(context, pool) if pool else None
        if plan is None or resolved is None:
            return
        node = next(iter(context.nodes_with(provider_id(claim))), None)
        details = self._details.get(provider_id(claim).lower(), {})
        running = (
            Running(claim, details, node.metadata.labels, node.kubelet_version) if node else Running(claim, details)
        )
        drift = await in_thread(find_drift, context.cloud.managed_kind.drift, plan, running, context.clock.now())
        edit = StatusEdit(claim, context.clock.now())
        if drift is None:
            self._suspected.pop(name, None)
            edit.remove(DRIFTED)
        elif await self._is_confirmed(resolved, running, drift, second_look) and context.runtime.kube.guard.admits(
            f"replace NodeClaim {name}, which has drifted: {drift.message}"
        ):
            edit.set(DRIFTED, True, drift.reason, drift.message)
        if await edit.write(context.claims):
            log.info("%s", f"has drifted: {drift.message}" if drift else "matches its NodePool again")

    async def _is_confirmed(self, resolved: ResolvedClass, node: Running, drift: Drift, second_look: float) -> bool:
        """Asks for the second look, if that is what is lacking."""
        context, claim = self._context, node.claim
        if drift.reason in _FROM_EDITS or is_true(claim, DRIFTED):
            return True
        if self._suspected.get(claim.name, ("", 0))[0] != drift.reason:
            self._suspected[claim.name] = drift.reason, context.clock.monotonic()
        if self._suspected[claim.name][1] >= second_look:
            context.resolved.ask_for_second_look(claim.spec.node_class_ref.name)
            return False
        provider = context.calls.node_classes
        if omitted := await context.calls.read(provider.omitted, resolved.node_class, resolved.state.facts, node):
            log.warning("not marked as drifted, since the cloud's lists omit %s, which its node class selects", omitted)
            provider.forget_lists()
        return not omitted


def _inputs(claim: NodeClaim) -> object:
    return claim.metadata.labels, claim.metadata.annotations, condition(claim, LAUNCHED), condition(claim, DRIFTED)
