"""Opens cordoned nodes together, so that kube-scheduler binds each pod to the node that was planned for it.

kube-scheduler tries a pod's `status.nominatedNodeName` first, and keeps that room from other pods of no higher priority
(`pkg/scheduler/schedule_one.go`). But it clears the field whenever it fails to place the pod, and it tries every
pending pod as soon as one node opens. So the pods are nominated while it is quiet, the nodes are opened in one go, and
what it has cleared meanwhile is set again. With `--steer-pods`, each node is at first opened to its own pods alone.

Nothing here is needed for a pod to be bound. Whatever fails, `release.py` opens the nodes afterwards.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from nodeyard.kube.errors import ClusterError, Rejected
from nodeyard.kube.resources import PODS
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.provisioning.cordons import open_node, reservation
from nodeyard.scheduling.nominations import pods_to_nominate
from nodeyard.state.pods import StatePod
from nodeyard.util.wording import count

log = logging.getLogger(__name__)

_FORBIDDEN = 403
# Other controllers' requests get their turn between this many of ours.
_PODS_AT_ONCE = 100
# Where other events keep kube-scheduler trying the pods, no nomination lasts, however often it is set.
_MOST_NOMINATIONS, _MOST_NOMINATIONS_ONCE_OPEN = 4, 3
_MOST_ROUNDS_OF_TOLERATIONS = 3
_POLL_SECONDS, _STANDING_SECONDS = 0.1, 1
# Binding has ended once nothing has happened for longer than kube-scheduler's longest backoff.
_QUIET_SECONDS = 11
_LONGEST_BINDING_SECONDS = 120


def still_pending(context: ControllerContext, planned: StatePod) -> StatePod | None:
    """Returns the pod as it is now, unless it has been bound or deleted."""
    pod = context.pods.get(planned.key)
    return pod if pod and pod.uid == planned.uid and not (pod.node or pod.deletion) else None


class Opening:
    def __init__(self, context: ControllerContext, planned: Mapping[str, Sequence[StatePod]]) -> None:
        """`planned` has each Node's pods by its name. The first are opened first, and so lose the fewest pods."""
        self._context, self._clock = context, context.clock
        self._planned = [(pod, node) for node, pods in planned.items() for pod in pods]
        self._to_nominate = {pod.uid for pods in planned.values() for pod in pods_to_nominate(pods)}
        # A pod that is tried before its own node has opened takes any room that is not kept, so such room opens last.
        shared = dict.fromkeys(node for pod, node in self._planned if pod.uid not in self._to_nominate)
        self._stages = [node for node in planned if node not in shared], list(shared)
        # These count each pod's nominations, and name the pods that have their toleration, by UID.
        self._nominations: Counter[str] = Counter()
        self._tolerating: set[str] = set()
        self._can_nominate = True

    async def run(self) -> None:
        deadline = self._clock.monotonic() + self._context.options.cordon_seconds
        is_steered = self._context.options.steer_pods and await self._add_tolerations(deadline)
        while not is_steered and await self._nominate(deadline) and self._clock.monotonic() < deadline:
            await self._clock.sleep(_STANDING_SECONDS)
        log.info("opening %s for %s", count(sum(map(len, self._stages)), "node"), count(len(self._pending()), "pod"))
        await self._await_binding(is_steered)
        # A nomination that has not worked would only keep its room from the other pods.
        await _errors_of(self._set_nomination(pod, None) for pod, node in self._pending() if pod.nominated_node == node)
        bound = [(self._context.pods.get(planned.key), node) for planned, node in self._planned]
        as_planned = sum(pod is not None and pod.node == node for pod, node in bound)
        log.info("%s bound as planned, and %d still pending", count(as_planned, "pod"), len(self._pending()))

    async def _await_binding(self, is_steered: bool) -> None:
        deadline = self._clock.monotonic() + _LONGEST_BINDING_SECONDS
        left, active_at = None, 0.0
        while True:
            # A node whose patch has failed is tried again.
            for nodes in self._stages:
                await _errors_of(open_node(self._context, name, reserved=is_steered) for name in nodes)
            most = _MOST_NOMINATIONS + _MOST_NOMINATIONS_ONCE_OPEN
            were_cleared = not is_steered and await self._nominate(deadline, most)
            before, left, now = left, len(self._pending()), self._clock.monotonic()
            if left != before or were_cleared:
                active_at = now
            if not left or now > min(active_at + _QUIET_SECONDS, deadline):
                return
            await self._clock.sleep(_POLL_SECONDS)

    def _pending(self) -> list[tuple[StatePod, str]]:
        return [(pod, node) for planned, node in self._planned if (pod := still_pending(self._context, planned))]

    async def _nominate(self, deadline: float, most: int = _MOST_NOMINATIONS) -> bool:
        """Returns whether any pod was nominated. One that kube-scheduler has nominated is left as it is."""
        missing = [
            (pod, node)
            for pod, node in self._pending()
            if not pod.nominated_node and self._nominations[pod.uid] < most and pod.uid in self._to_nominate
        ]
        if self._can_nominate and missing:
            log.debug("nominating %s", count(len(missing), "pod"))
            self._can_nominate = await self._write_each(self._set_nomination, missing, deadline)
        return self._can_nominate and bool(missing)

    async def _set_nomination(self, pod: StatePod, node: str | None) -> None:
        self._nominations[pod.uid] += 1
        body = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": node}}
        await self._context.pods.patch(pod.key, body, status=True)

    async def _add_tolerations(self, deadline: float) -> bool:
        """Returns whether every pod has one. If not, the nodes' taints would keep some from every node."""

        def missing() -> list[tuple[StatePod, str]]:
            return [(pod, node) for pod, node in self._pending() if pod.uid not in self._tolerating]

        for _ in range(_MOST_ROUNDS_OF_TOLERATIONS):
            is_allowed = await self._write_each(self._add_toleration, missing(), deadline)
            if not is_allowed or self._clock.monotonic() > deadline:
                break
        return not missing()

    async def _add_toleration(self, pod: StatePod, name: str) -> None:
        if node := self._context.nodes.get(name):
            toleration = reservation(node).as_dict()
            await self._context.runtime.kube.append(PODS, pod.key, pod.uid, "spec.tolerations", toleration)
        self._tolerating.add(pod.uid)

    async def _write_each(
        self, write: Callable[[StatePod, str], Awaitable[None]], pods: Sequence[tuple[StatePod, str]], deadline: float
    ) -> bool:
        """Returns False if the writes are forbidden. Once time is up it makes only the first of them."""
        for start in range(0, len(pods), _PODS_AT_ONCE):
            if start and self._clock.monotonic() > deadline:
                break
            for error in await _errors_of(write(*each) for each in pods[start : start + _PODS_AT_ONCE]):
                if isinstance(error, Rejected) and error.code == _FORBIDDEN:
                    log.warning("%s; kube-scheduler may now need more nodes than were planned", error)
                    return False
        return True


async def _errors_of(writes: Iterable[Awaitable[None]]) -> list[ClusterError]:
    """Makes all the writes at once. Any other error, such as the loss of the lease, is raised once they have ended."""
    errors = [each for each in await asyncio.gather(*writes, return_exceptions=True) if each is not None]
    for error in errors:
        if not isinstance(error, ClusterError):
            raise error
    return [error for error in errors if isinstance(error, ClusterError)]
