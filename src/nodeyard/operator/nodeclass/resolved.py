"""Binds node classes to their latest good cloud data. All of the operator's plans come from here."""

import math
from collections.abc import Awaitable, Callable

from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Object
from nodeyard.cloudprovider.cloud import Cloud
from nodeyard.cloudprovider.instances import NodeClassState
from nodeyard.kube.informer import Informer
from nodeyard.model.plan import PoolPlan
from nodeyard.model.settings import Settings
from nodeyard.operator.objects import Read
from nodeyard.operator.runtime.cloud import in_thread
from nodeyard.planning.overlays import Overlays
from nodeyard.planning.planner import resolve_pool
from nodeyard.state.nodeclaims import errors_in
from nodeyard.util.recent import RecentResults

# This is a node class's readiness reason until the first reading of its cloud data has ended, one way or the other.
UNREAD = "AwaitingReconciliation"


_CurrentOverlays = Callable[[], Awaitable[Overlays]]
_NO_OVERLAYS = Overlays()


async def _no_overlays() -> Overlays:
    return _NO_OVERLAYS


def plan_problem(plan: PoolPlan) -> str:
    """Returns why nothing can be launched from a plan, or an empty string if something can."""
    if errors := errors_in(plan.findings):
        return errors
    if plan.unknown:
        return f"the cloud data does not give {', '.join(plan.unknown)}"
    return "" if plan.launches else "no instance type fits"


def lacks_image(plan: PoolPlan) -> bool:
    return not plan.launches and any(exclusion.cause == "image" for exclusion in plan.excluded)


class ResolvedClass:
    """One generation of a node class with one reading of its cloud data.

    It is slow to make, and replaced with either.
    """

    def __init__(self, cloud: Cloud, settings: Settings, node_class: Object, state: NodeClassState) -> None:
        self.node_class, self.state = node_class, state
        self.resolver = cloud.resolver(state.facts, settings)
        self.resolved_inputs = cloud.managed_kind.drift.resolved_inputs(self.resolver, node_class)
        self.fingerprint = cloud.managed_kind.drift.fingerprint(node_class, self.resolved_inputs)
        # This says why nothing can be launched from the node class, whatever the NodePool.
        self.invalid = plan_problem(alone := resolve_pool(self.resolver, node_class, self._unconstrained()))
        # This says why the node class is not ready, and is empty if it is.
        self.problem = next((f"{c.type}: {c.message}" for c in state.conditions if not c.status), self.invalid)
        self.lacks_image = lacks_image(alone)
        self.instance_types = alone.instance_types
        # This returns the cluster's NodeOverlays as they now are. It is set once the node class is published.
        self.overlays: _CurrentOverlays = _no_overlays
        self._plans: dict[str | None, PoolPlan] = {None: alone}
        # These were resolved for NodeClaims. Those of a burst are mostly equal.
        self.claim_plans: RecentResults[PoolPlan] = RecentResults(4)
        self._overlaid: dict[str, tuple[PoolPlan, Overlays, PoolPlan]] = {}

    async def plan(self, pool: NodePool | None = None) -> PoolPlan:
        """Returns what `nodeyard plan` shows for the NodePool, or with no NodePool for the node class alone."""
        name = pool.name if pool else None
        pool = pool or self._unconstrained()
        known = self._plans.get(name)
        if known is None or (known.pool.metadata.uid, known.pool.spec) != (pool.metadata.uid, pool.spec):
            known = self._plans[name] = await in_thread(resolve_pool, self.resolver, self.node_class, pool)
        return await self._with_overlays(known) if name else known

    async def _with_overlays(self, plan: PoolPlan) -> PoolPlan:
        overlays = await self.overlays()
        if not overlays.changes(plan.name):
            return plan
        known = self._overlaid.get(plan.name)
        if known is None or known[0] is not plan or known[1] is not overlays:
            known = self._overlaid[plan.name] = plan, overlays, await in_thread(overlays.apply, plan)
        return known[2]

    def _unconstrained(self) -> NodePool:
        return NodePool.unconstrained(self.node_class.name, self.node_class)


class ResolvedClasses:
    def __init__(self, classes: Informer[Read[Object]]) -> None:
        self._classes = classes
        # `operator/overlays.py` replaces this where the feature gate is on.
        self.overlays: _CurrentOverlays = _no_overlays
        self._by_name: dict[str, ResolvedClass] = {}
        # This says why the last reading of a node class's cloud data failed.
        self._failures: dict[str, str] = {}
        self._handlers: list[Callable[[str], None]] = []
        self._second_look_handlers: list[Callable[[str], None]] = []
        # This is when the last reading of each node class that bypassed the caches began, on the monotonic clock.
        self._second_looks: dict[str, float] = {}

    def get(self, name: str) -> ResolvedClass | None:
        """Returns None until cloud data has been read for the node class as it now is."""
        current, resolved = self._classes.get(name), self._by_name.get(name)
        if current is None or resolved is None:
            return None
        now, then = current.metadata, resolved.node_class.metadata
        return resolved if (now.uid, now.generation) == (then.uid, then.generation) else None

    def readiness(self, name: str) -> tuple[bool | None, str, str]:
        """Whether instances may be launched from the node class, with a reason and a message. None is unknown."""
        current, resolved = self._classes.get(name), self.get(name)
        described = f"{self._classes.resource.kind} {name}"
        if current is None:
            return False, "NodeClassNotFound", f"there is no {described}"
        if current.metadata.deletion_timestamp:
            return False, "NodeClassTerminating", f"{described} is being deleted"
        if problem := current.errors or (resolved and resolved.problem):
            return False, "NodeClassNotReady", f"{described} is not ready: {problem}"
        if resolved is None and name in self._failures:
            return (
                None,
                "NodeClassReadinessUnknown",
                f"the cloud data of {described} is unknown: {self._failures[name]}",
            )
        if resolved is None:
            return None, UNREAD, f"the cloud data of {described} has not been read yet"
        return True, "", ""

    def ready(self, name: str) -> ResolvedClass | None:
        return self.get(name) if self.readiness(name)[0] else None

    def on_change(self, handler: Callable[[str], None]) -> None:
        """Calls `handler(name)` when a node class, its cloud data or its readiness has changed."""
        self._handlers.append(handler)
        self._classes.on_change(lambda name, _old, _new: handler(name))

    def publish(self, resolved: ResolvedClass) -> None:
        resolved.overlays = self.overlays
        self._by_name[resolved.node_class.name] = resolved
        self._failures.pop(resolved.node_class.name, None)
        self._notify(resolved.node_class.name)

    def ask_for_second_look(self, name: str) -> None:
        """Asks for a reading that bypasses the caches. The handlers of `on_change` are called when it has ended."""
        for handler in self._second_look_handlers:
            handler(name)

    def on_second_look_asked(self, handler: Callable[[str], None]) -> None:
        self._second_look_handlers.append(handler)

    def record_second_look(self, name: str, began: float) -> None:
        self._second_looks[name] = began
        self._notify(name)

    def last_second_look(self, name: str) -> float:
        return self._second_looks.get(name, -math.inf)

    def fail(self, name: str, why: str) -> None:
        if self.get(name) is None and self._failures.get(name) != why:
            self._failures[name] = why
            self._notify(name)

    def forget(self, name: str) -> None:
        self._second_looks.pop(name, None)
        self._by_name.pop(name, None)
        self._failures.pop(name, None)

    def notify_all(self) -> None:
        """Calls the handlers of `on_change` for every node class, since all their plans may have changed."""
        for name in self._by_name:
            self._notify(name)

    def _notify(self, name: str) -> None:
        for handler in self._handlers:
            handler(name)
