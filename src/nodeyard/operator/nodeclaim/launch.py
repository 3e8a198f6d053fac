"""Launches an instance for a NodeClaim, from the same resolver that `plan` prints from."""

import asyncio
import logging

from msgspec.structs import replace

from nodeyard.apis import labels
from nodeyard.apis.conditions import INITIALIZED, LAUNCHED, REGISTERED, TIMED_OUT
from nodeyard.apis.core import format_resources
from nodeyard.apis.nodeclaim import NodeClaim, custom_labels
from nodeyard.apis.nodepool import NodePool
from nodeyard.cloudprovider.instances import (
    Instance,
    InsufficientCapacityError,
    LaunchUnconfirmedError,
    LaunchUnrepeatableError,
)
from nodeyard.kube.errors import Conflict
from nodeyard.kube.guard import NotLeader
from nodeyard.model.instancetypes import InstanceType
from nodeyard.model.plan import PoolPlan
from nodeyard.operator.conditions import StatusEdit
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.nodeclaim.launchrecords import LAUNCH_REQUESTED_BY, LaunchRecords
from nodeyard.operator.nodeclass.resolved import UNREAD, ResolvedClass, lacks_image, plan_problem
from nodeyard.operator.objects import CLAIMS, FINALIZER, adding_finalizer, subject
from nodeyard.operator.runtime.cloud import in_thread
from nodeyard.planning.planner import resolve_pool
from nodeyard.state.discoveredcapacity import constrain_by_discovered_capacity, with_discovered_capacity
from nodeyard.state.nodeclaims import pool_name
from nodeyard.util.errors import NodeyardError

log = logging.getLogger(__name__)

# A NodeClaim waits this long for the instance of a request that cannot be repeated. Then its pods are planned again.
_UNREPEATABLE_SECONDS = 60
_ANY_NAME = "any"


class Launcher:
    def __init__(self, context: ControllerContext) -> None:
        self._context, self._records = context, context.shared(LaunchRecords)
        self._slots = asyncio.Semaphore(context.options.launches_at_once)
        # Resolving only computes, so more threads would just take turns, and starve the event loop of its own.
        self._resolving = asyncio.Lock()

    async def launch(self, claim: NodeClaim) -> float | None:
        """Returns the seconds until another attempt is due, if one is."""
        async with self._slots:
            # The wait for a turn can be long, and the NodeClaim may have been deleted meanwhile.
            current = self._context.claims.get(claim.name)
            if current is None or current.metadata.uid != claim.metadata.uid or current.metadata.deletion_timestamp:
                return None
            try:
                return await self._attempt(current)
            except InsufficientCapacityError as error:
                await self._give_up(current, "InsufficientCapacityError", "insufficient_capacity", str(error))
                return None
            except (NodeyardError, NotLeader):
                raise
            except Exception as error:
                # A bug of ours must time out too. Its text might contain user data, so the status only names it.
                if await self._keep_trying(
                    current, "LaunchFailed", f"an unexpected {type(error).__name__}; see the log"
                ):
                    raise
                return None

    async def _attempt(self, claim: NodeClaim) -> float | None:
        context, class_name = self._context, claim.spec.node_class_ref.name
        if problem := _broken_rules(claim):
            await self._give_up(claim, "ValidationFailed", "invalid", problem)
            return None
        resolved = context.resolved.ready(class_name)
        if resolved is None:
            return await self._without_class(claim, *context.resolved.readiness(class_name)[1:])
        plan = await self._plan_for(claim, resolved)
        if lacks_image(plan):
            context.metrics.image_errors.labels(resolved.state.image_family).inc()
        if problem := plan_problem(plan):
            raise InsufficientCapacityError(problem)
        if not context.runtime.kube.guard.admits(f"launch an instance for NodeClaim {claim.name}, {_choice_in(plan)}"):
            return None
        try:
            instance = await self._instance_for(claim, resolved, plan)
        except Conflict:
            raise
        except LaunchUnrepeatableError as error:
            return await self._await_earlier_launch(claim, str(error))
        except NodeyardError as error:
            if isinstance(error, InsufficientCapacityError) or await self._keep_trying(
                claim, "LaunchFailed", str(error)
            ):
                raise
            return None
        await self._record(claim, instance, await _type_of(instance, plan, resolved))
        log.info("launched %s, %s, from the image %s", instance.provider_id, instance.instance_type, instance.image_id)
        return None

    async def _plan_for(self, claim: NodeClaim, resolved: ResolvedClass) -> PoolPlan:
        pool, constraints = self._pool_of(claim), claim.resolve_constraints()
        if self._context.calls.instances.shares_plans:
            constraints = replace(constraints, name=_ANY_NAME, labels={})
        whole, memory = await resolved.plan(), self._context.memory.capacities()
        overlays = await resolved.overlays()

        def resolve() -> PoolPlan:
            wanted = constrain_by_discovered_capacity(constraints, whole, memory)
            plan = overlays.apply(resolve_pool(resolved.resolver, resolved.node_class, pool, wanted))
            return with_discovered_capacity(plan, memory)

        inputs = constraints, pool.name, pool.metadata.uid, pool.spec, overlays, memory
        async with self._resolving:
            return await in_thread(resolved.claim_plans.get, inputs, resolve)

    async def _instance_for(self, claim: NodeClaim, resolved: ResolvedClass, plan: PoolPlan) -> Instance:
        """Annotates the NodeClaim first, so that an instance found after a crash keeps its node class's hash."""
        context, calls = self._context, self._context.calls
        fingerprint, annotations = resolved.fingerprint, claim.metadata.annotations
        had_no_instance = not self._records.may_have_instance(claim)
        added = {} if LAUNCH_REQUESTED_BY in annotations else {LAUNCH_REQUESTED_BY: context.cluster_uid}
        if not fingerprint.annotations().items() <= annotations.items():
            if fingerprint.keys.hash in annotations and (found := await calls.read(calls.instances.find, claim)):
                return found
            added |= fingerprint.claim_annotations()
        if FINALIZER not in claim.metadata.finalizers:
            patch = adding_finalizer(claim.metadata, FINALIZER)
            patch["metadata"]["annotations"] = added
            await context.claims.patch(claim.name, patch)
        elif added:
            await context.claims.patch(claim.name, _same_claim(claim, annotations=added))
        self._records.forget_rejection(claim.name)
        try:
            return await calls.slow(calls.instances.launch, claim, plan, resolved.resolver.facts)
        except NodeyardError as error:
            if had_no_instance and not isinstance(error, LaunchUnconfirmedError):
                self._records.record_rejection(claim)
            raise

    async def _await_earlier_launch(self, claim: NodeClaim, message: str) -> float | None:
        """Giving up leaks nothing, since the NodeClaim's finalizer goes on waiting for the instance."""
        if StatusEdit(claim, self._context.clock.now()).seconds_in(LAUNCHED) >= _UNREPEATABLE_SECONDS:
            await self._give_up(claim, "LaunchUnconfirmed", "launch_unconfirmed", message)
            return None
        await self._report(claim, "LaunchUnconfirmed", message)
        return self._context.options.poll_seconds

    def _pool_of(self, claim: NodeClaim) -> NodePool:
        """Returns the NodePool while it still describes the NodeClaim, so that an instance boots exactly as its plan
        says.
        """
        found = self._context.pools.get(pool_name(claim))
        pool = found.valid if found else None
        if pool is None:
            return claim.own_pool()
        fields = ("node_class_ref", "taints", "startup_taints")
        same = all(getattr(pool.node, name) == getattr(claim.spec, name) for name in fields)
        labelled = pool.spec.template.metadata.labels.items() <= claim.metadata.labels.items()
        return pool if same and labelled and pool.requirements().overlaps(claim.requirements()) else claim.own_pool()

    async def _record(self, claim: NodeClaim, instance: Instance, instance_type: InstanceType | None) -> None:
        context = self._context
        known = {
            **custom_labels(claim.requirements(), context.cloud.managed_kind.labels.well_known),
            **(instance_type.labels if instance_type else {}),
            **instance.labels,
            labels.INSTANCE_TYPE: instance.instance_type,
            labels.ZONE: instance.zone,
            labels.CAPACITY_TYPE: instance.capacity_type,
            claim.spec.node_class_ref.label: claim.spec.node_class_ref.name,
        }
        added = {k: v for k, v in known.items() if k not in claim.metadata.labels and labels.is_label_value(v)}
        patch = _same_claim(claim, labels=added, annotations=dict(instance.annotations))
        edit = StatusEdit(await context.claims.patch(claim.name, patch) or claim, context.clock.now())
        edit.status |= {"providerID": instance.provider_id, "imageID": instance.image_id}
        if instance_type:
            edit.status |= {
                "capacity": format_resources(instance_type.capacity),
                "allocatable": format_resources(instance_type.allocatable),
            }
        edit.set(LAUNCHED, True)
        edit.set(REGISTERED, None, "NodeNotFound", "no Node has this provider ID yet")
        edit.set(INITIALIZED, None, "AwaitingReconciliation", "the node has not registered yet")
        edit.summarise([LAUNCHED, REGISTERED, INITIALIZED])
        await edit.write(context.claims)

    async def _without_class(self, claim: NodeClaim, reason: str, message: str) -> float | None:
        """A node class that is missing or unread may be just behind its NodeClaim.

        One that is not ready ends the NodeClaim.
        """
        if reason == UNREAD:
            return None
        if reason in ("NodeClassNotFound", "NodeClassReadinessUnknown"):
            waits = await self._keep_trying(claim, reason, message)
            return min(self._context.options.launch_seconds, 10) if waits else None
        await self._give_up(claim, "NodeClassNotReady", "nodeclass_not_ready", message)
        return None

    async def _keep_trying(self, claim: NodeClaim, reason: str, message: str) -> bool:
        if StatusEdit(claim, self._context.clock.now()).seconds_in(LAUNCHED) >= self._context.options.launch_seconds:
            await self._give_up(claim, TIMED_OUT, "launch_timeout", message)
            return False
        await self._report(claim, reason, message)
        return True

    async def _give_up(self, claim: NodeClaim, reason: str, metric_reason: str, message: str) -> None:
        await self._report(claim, reason, message)
        self._context.events.warning(subject(CLAIMS, claim.metadata), reason, message)
        await self._context.delete_claim(claim, metric_reason, message)

    async def _report(self, claim: NodeClaim, reason: str, message: str) -> None:
        edit = StatusEdit(self._context.claims.get(claim.name) or claim, self._context.clock.now())
        edit.set(LAUNCHED, None, reason, message)
        edit.summarise([LAUNCHED, REGISTERED, INITIALIZED])
        await edit.write(self._context.claims)


def _broken_rules(claim: NodeClaim) -> str:
    """Checks the rules that Karpenter's CRD has the API server enforce, and ours leaves to us."""
    parts = (claim.spec, *claim.spec.requirements)
    return "; ".join(problem.message for part in parts for problem in part.problems())


def _choice_in(plan: PoolPlan) -> str:
    types = plan.instance_types
    return f"of type {types[0].name}" if len(types) == 1 else f"the cheapest of {len(types)} types that can be had"


async def _type_of(instance: Instance, plan: PoolPlan, resolved: ResolvedClass) -> InstanceType | None:
    """An instance from before a restart may be of a type that the NodeClaim's plan no longer has."""
    found = next((each for each in plan.instance_types if each.name == instance.instance_type), None)
    return found or next((t for t in (await resolved.plan()).instance_types if t.name == instance.instance_type), None)


def _same_claim(claim: NodeClaim, **fields: dict[str, str]) -> dict[str, dict[str, object]]:
    """Returns a patch that applies whatever else has changed, but not to a later NodeClaim of the same name."""
    return {"metadata": {"uid": claim.metadata.uid, **fields}}
