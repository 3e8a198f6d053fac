"""Drains a node: it evicts the pods within their PodDisruptionBudgets, and then waits for the volumes to detach.

Pods go in waves, with DaemonSet pods and critical pods last, because the others depend on them. Those of a
consolidation command also wait for their turn in its order of evictions. A pod is deleted without an eviction only when
its grace period would outlast the node's. The cache of pods only says when to look: what is evicted, and whether the
node is empty, is decided on the API server's own list.

The successor of a pod that tolerates the node's taint can be bound to the same node, and a drain that waited for it
might never end. Such a pod is evicted once, just before the instance is deleted. Read `termination` next, which drives
the drain.
"""

from datetime import datetime, timedelta

from nodeyard.apis.core import Node
from nodeyard.apis.labels import DO_NOT_DISRUPT
from nodeyard.apis.unstructured import Json, split_key
from nodeyard.kube.errors import Conflict, NotFound, Rejected
from nodeyard.kube.resources import NODES, VOLUME_ATTACHMENTS, Resource
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.disruption.evictionorder import EvictionOrder
from nodeyard.operator.objects import pod_subject, subject
from nodeyard.state.pods import StatePod
from nodeyard.util.timestamps import parse_timestamp

_VOLUME_CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
# The order of evictions may use this share of the time that a `terminationGracePeriod` leaves for evicting.
_ORDERED_SHARE = 0.25


class Drain:
    """The drain of one node. All that it remembers is when to retry an eviction that was rejected."""

    def __init__(self, context: ControllerContext, node: Node) -> None:
        self._context, self._node = context, node
        self._began, self._order = _drain_began(context, node), context.shared(EvictionOrder)
        self._waits_for_turn = False
        # For each pod UID, this has the last pause and when it ends.
        self._retries: dict[str, tuple[float, float]] = {}
        self.rejection = ""
        """This is the cause of the last eviction that failed."""

    async def step(self, deadline: datetime | None) -> list[StatePod]:
        """Moves the drain on, and returns the pods that it still waits for."""
        await self._await_turn(deadline)
        now = self._context.clock.now()
        pods = _drained(self._context.pods_by_node[self._node.name], self._began, now)
        if not pods or self._context.pods.problem or self._due(pods, deadline, now):
            pods = _drained(await read_pods_on(self._context, self._node.name), self._began, now)
        for pod in self._due(pods, deadline, now):
            if deadline and _would_outlast(pod, deadline, now):
                await self._force(pod, deadline, now)
            else:
                await self._evict(pod)
        return pods

    async def _await_turn(self, deadline: datetime | None) -> None:
        name, now = self._node.name, self._context.clock.now()
        pods = _drained(self._context.pods_by_node[name], self._began, now)
        if held := [pod for pod in pods if self._order.holds(pod)]:
            node = self._context.nodes.get(name)
            if not (node and node.ready) or self._is_short_of_time(held, deadline, now):
                self._order.release(name)
            elif not self._due(pods, deadline, now):
                await self._order.next_turn(name, self._seconds_to_retry())
        self._waits_for_turn = bool(held)

    def _is_short_of_time(self, pods: list[StatePod], deadline: datetime | None, now: datetime) -> bool:
        if deadline is None:
            return False
        began, grace = self._began or now, timedelta(seconds=max(pod.grace_seconds for pod in pods))
        return now >= began + _ORDERED_SHARE * (deadline - grace - began)

    async def finish(self, deadline: datetime | None) -> bool:
        """Evicts the pods that have come to the node despite its taint. Returns True if the instance may go now."""
        now = self._context.clock.now()
        if deadline and now >= deadline:
            return True
        pods = await read_pods_on(self._context, self._node.name)
        if _drained(pods, self._began, now):
            return False
        for pod in (each for each in pods if each.is_drained(now) and each.deletion is None):
            if self._is_protected(pod, now) or not await self._evict(pod):
                message = self.rejection or f"{pod.key} has yet to be evicted"
                self._context.events.warning(subject(NODES, self._node.metadata), "FailedDraining", message)
                return False
        return True

    def _due(self, pods: list[StatePod], deadline: datetime | None, now: datetime) -> list[StatePod]:
        """Returns the pods to evict or delete now."""
        wave, due = min((pod.wave for pod in pods), default=None), []
        for pod in pods:
            is_next = pod.wave == wave and not (pod.deletion or self._is_paused(pod) or self._order.holds(pod))
            if (deadline and _would_outlast(pod, deadline, now)) or (is_next and not self._is_protected(pod, now)):
                due.append(pod)
        return due

    def _is_paused(self, pod: StatePod) -> bool:
        return self._context.clock.monotonic() < self._retries.get(pod.uid, (0, 0))[1]

    def seconds_to_next_step(self) -> float:
        """A drain that waits for its turn does so in `step`, from which it can be woken."""
        return _FIRST_PAUSE if self._waits_for_turn else self._seconds_to_retry()

    def _seconds_to_retry(self) -> float:
        now = self._context.clock.monotonic()
        return min([1.0, *(due - now for _, due in self._retries.values() if due > now)])

    def _is_protected(self, pod: StatePod, now: datetime) -> bool:
        if pod.do_not_disrupt not in (None, "true") and pod.protection_duration is None:
            message = f'{DO_NOT_DISRUPT} is neither "true" nor a positive duration, and is ignored'
            self._context.events.warning(pod_subject(pod), "InvalidDoNotDisruptAnnotation", message)
        if protected := pod.is_protected(now):
            self.rejection = f"{pod.key} has {DO_NOT_DISRUPT}"
        return protected

    async def _evict(self, pod: StatePod) -> bool:
        if self._is_paused(pod):
            return False
        context, evicted = self._context, False
        pause, _ = self._retries.get(pod.uid, (0, 0))
        try:
            await context.runtime.kube.evict(pod.key, pod.uid)
        except (NotFound, Conflict):
            pause = _LONGEST_PAUSE
        except Rejected as error:
            self.rejection = f"{pod.key}: {error}"
            pause = min(2 * pause or _FIRST_PAUSE, _LONGEST_PAUSE)
        else:
            context.events.normal(
                pod_subject(pod), "Evicted", f"evicted, because the node {self._node.name} is being deleted"
            )
            pause, evicted = _LONGEST_PAUSE, True
        self._retries[pod.uid] = pause, context.clock.monotonic() + pause
        return evicted

    async def _force(self, pod: StatePod, deadline: datetime, now: datetime) -> None:
        grace = max(int((deadline - now).total_seconds()), 1)
        try:
            await self._context.pods.delete(pod.key, pod.uid, grace)
        except Conflict:
            return
        message = f"deleted with {grace} s of grace, because the termination grace period of {self._node.name} ends"
        self._context.events.warning(pod_subject(pod), "Disrupted", message)


async def read_pods_on(context: ControllerContext, node: str) -> list[StatePod]:
    """Asks the API server, and not the cache."""
    return list((await context.pods.read(fields=f"spec.nodeName={node}")).values())


def _drain_began(context: ControllerContext, node: Node) -> datetime | None:
    times = (parse_timestamp(claim.metadata.deletion_timestamp) for claim in context.claims_with(node.provider_id))
    return min(filter(None, times), default=None)


def _drained(pods: list[StatePod], began: datetime | None, now: datetime) -> list[StatePod]:
    """Returns the pods that a drain waits for."""
    return [pod for pod in pods if pod.is_drained(now) and not _came_during_drain(pod, began)]


def _came_during_drain(pod: StatePod, began: datetime | None) -> bool:
    return pod.tolerates_disruption and began is not None and pod.created is not None and pod.created > began


def _would_outlast(pod: StatePod, deadline: datetime, now: datetime) -> bool:
    if pod.deletion is None:
        return (deadline - now).total_seconds() <= pod.grace_seconds
    # Times are kept to the second, and a pod always gets one second: it need not be deleted again for that.
    return pod.deletion > max(deadline, now) + timedelta(seconds=2)


class Attachments:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._attachments = context.runtime.informer(VOLUME_ATTACHMENTS, _node_and_volume)
        self._by_node = self._attachments.index(lambda pair: pair[0])

    async def awaited(self, node: Node) -> list[str]:
        """Returns the volumes still attached, but for those of pods that a drain leaves running."""
        is_stale = self._attachments.problem
        attachments = (await self._attachments.read()).values() if is_stale else self._by_node[node.name]
        volumes = {volume for name, volume in attachments if volume and name == node.name}
        pods = self._context.pods_by_node[node.name] if volumes else []
        drained = _drained(pods, _drain_began(self._context, node), self._context.clock.now())
        staying = [pod for pod in pods if pod not in drained]
        for pod in staying:
            for name in pod.volume_claims:
                claim = await self._context.runtime.kube.get(_VOLUME_CLAIMS, f"{split_key(pod.key)[0]}/{name}")
                volumes.discard(claim["spec"].get("volumeName") if claim else None)
        return sorted(volumes)


def _node_and_volume(attachment: Json) -> tuple[str, str | None]:
    return attachment["spec"]["nodeName"], attachment["spec"]["source"].get("persistentVolumeName")
