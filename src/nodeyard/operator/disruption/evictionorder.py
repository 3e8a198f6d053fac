"""Makes the drains of a consolidation command evict its pods in the order for which their binding was predicted.

A step's pods are evicted together, from all of the command's nodes. The next step begins once kube-scheduler has dealt
with their successors. The order only ever delays an eviction, and for a bounded time. It lives in memory, so after a
restart the drains simply evict what is left. Read `nodeclaim.drain` next, which asks it.
"""

import asyncio
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from nodeyard.disruption.commands import EvictionSteps
from nodeyard.operator.context import ControllerContext
from nodeyard.state.pods import StatePod

# A step ends after this many seconds whatever has become of its pods, and the whole order after this many.
STEP_SECONDS, ORDER_SECONDS = 45, 300


@dataclass(eq=False)
class _Order:
    nodes: set[str]
    later: deque[Sequence[StatePod]]
    ends: float
    step: Sequence[StatePod] = ()
    step_ends: float = 0
    # This is how many scheduled pods each owner of the step's pods had when the step began.
    scheduled: dict[str, int] = field(default_factory=dict)


class EvictionOrder:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._orders: list[_Order] = []
        # For each node that is drained in order, this has the UIDs of the pods whose step has yet to begin.
        self._held: dict[str, set[str]] = {}
        self._turns: dict[str, asyncio.Event] = {}
        self._by_owner = context.pods.index(lambda pod: pod.owner if pod.is_replica else None)
        self._queue = context.runtime.controller("disruption.order", self._reconcile).queue
        context.pods.on_change(lambda *_: self._queue.add("") if self._orders else None)

    @property
    def nodes(self) -> frozenset[str]:
        """Returns the names of the nodes that are being drained in order."""
        return frozenset(self._held)

    def begin(self, steps: EvictionSteps, nodes: Collection[str]) -> None:
        """Call this just before these nodes' NodeClaims are deleted."""
        new = set(nodes) - self._held.keys()
        later = deque[Sequence[StatePod]](filter(None, ([pod for pod in step if pod.node in new] for step in steps)))
        if not later:
            return
        for name in new:
            self._held[name] = {pod.uid for step in later for pod in step if pod.node == name}
            self._turns[name] = asyncio.Event()
        self._orders.append(_Order(new, later, self._context.clock.monotonic() + ORDER_SECONDS))
        self._queue.add("")

    def holds(self, pod: StatePod) -> bool:
        return pod.uid in self._held.get(pod.node or "", ())

    def release(self, node: str) -> None:
        """Lets all of the node's pods be evicted now."""
        if self._held.pop(node, None) is not None:
            self._turns.pop(node).set()

    async def next_turn(self, node: str, seconds: float) -> None:
        """Returns once more of the node's pods may be evicted, or after this long."""
        if turn := self._turns.get(node):
            turn.clear()
            timer = self._context.clock.call_later(seconds, turn.set)
            try:
                await turn.wait()
            finally:
                timer.cancel()

    async def _reconcile(self, _: str) -> float | None:
        now = self._context.clock.monotonic()
        for order in list(self._orders):
            while order.later and self._is_step_over(order, now):
                self._begin_step(order, now)
            if now >= order.ends or (not order.later and self._is_step_over(order, now)):
                self._orders.remove(order)
                for name in order.nodes:
                    self.release(name)
        return 1 if self._orders else None

    def _begin_step(self, order: _Order, now: float) -> None:
        order.step, order.step_ends = order.later.popleft(), now + STEP_SECONDS
        order.scheduled = {owner: self._scheduled(owner) for owner in {pod.owner for pod in order.step}}
        for pod in order.step:
            if pod.node in self._held:
                self._held[pod.node].discard(pod.uid)
                self._turns[pod.node].set()

    def _is_step_over(self, order: _Order, now: float) -> bool:
        if now >= order.step_ends:
            return True
        found = ((pod, self._context.pods.get(pod.key)) for pod in order.step)
        if any(current and current.uid == pod.uid and _is_live(current) for pod, current in found):
            return False
        return all(self._scheduled(owner) >= before for owner, before in order.scheduled.items())

    def _scheduled(self, owner: str) -> int:
        """Counts the owner's pods that kube-scheduler has bound or rejected."""
        return sum(_is_live(pod) and bool(pod.node or pod.unschedulable) for pod in self._by_owner[owner])


def _is_live(pod: StatePod) -> bool:
    return not (pod.deletion or pod.finished)
