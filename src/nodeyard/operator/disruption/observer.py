"""Copies a `ClusterSnapshot` from the caches, and creates the NodeClaims that were planned from it."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.unstructured import Json
from nodeyard.disruption.cooldown import ConsolidationCooldown
from nodeyard.kube.informer import Informer
from nodeyard.kube.resources import NAMESPACES, Resource
from nodeyard.model.plan import PoolPlan
from nodeyard.operator.context import ControllerContext, class_ref
from nodeyard.operator.disruption.evictionorder import EvictionOrder
from nodeyard.operator.nodeclaim.new import create_claim
from nodeyard.operator.nodeclass.resolved import UNREAD, plan_problem
from nodeyard.operator.nodepool.hashes import awaits_release
from nodeyard.operator.objects import Read
from nodeyard.state.eviction import read_pdb
from nodeyard.state.nodepools import NodePoolState
from nodeyard.state.plannedclaims import PlannedNodeClaim
from nodeyard.state.pods import StatePod
from nodeyard.state.snapshot import ClusterSnapshot

_DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets", namespaced=True)
_PDBS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", namespaced=True)
_CSI_NODES = Resource("storage.k8s.io/v1", "CSINode", "csinodes")
_STORAGE_CLASSES = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses")
_VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes")
_VOLUME_CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
_CLAIMS_AT_ONCE = 20


class Observer:
    """The controllers share one observer.

    Hold `deciding` from the snapshot until the last write that follows from it.
    """

    def __init__(self, context: ControllerContext) -> None:
        self._context, informer = context, context.runtime.informer
        self.deciding = asyncio.Lock()
        self._order = context.shared(EvictionOrder)
        self.cooldown = ConsolidationCooldown()
        self.pdbs = informer(_PDBS, read_pdb)
        self._daemon_sets, self._csi_nodes = informer(_DAEMON_SETS, _slim), informer(_CSI_NODES, _slim)
        self._storage = [informer(resource, _slim) for resource in (_VOLUME_CLAIMS, _VOLUMES, _STORAGE_CLASSES)]
        self._namespaces = informer(NAMESPACES, _slim)
        self._nominations: dict[str, str] = {}
        context.pods.on_change(self._pod_changed)

    def on_change(self, handler: Callable[[], None]) -> None:
        """Calls `handler` when anything that a snapshot is made from has changed."""
        context = self._context
        sources: list[Informer[Any]] = [context.pools, context.claims, context.nodes, context.pods, self.pdbs]
        sources += [self._daemon_sets, self._csi_nodes, self._namespaces, *self._storage]
        for source in sources:
            source.on_change(lambda *_: handler())
        context.resolved.on_change(lambda _: handler())

    async def observe(self) -> ClusterSnapshot | None:
        """Returns None while a node class's cloud data is being read, or pods would go to a NodePool of less weight."""
        context = self._context
        pools = [found for found in context.pools.all() if context.manages(class_ref(found))]
        states = {found.value.name: await self._state(found, found.value) for found in pools if found.value}
        if any(context.resolved.readiness(class_ref(found).name)[1] == UNREAD for found in pools):
            return None
        return ClusterSnapshot(
            now=context.clock.now(),
            settings=context.settings,
            well_known=context.cloud.managed_kind.labels.well_known,
            initialization_timeout=context.launch_backoffs.initialization_timeout,
            pools=states,
            claims=context.claims.all(),
            nodes=context.nodes.all(),
            pods=context.pods.all(),
            daemon_sets=self._daemon_sets.all(),
            storage=[each for informer in self._storage for each in informer.all()],
            csi_nodes=self._csi_nodes.all(),
            namespaces={
                each["metadata"]["name"]: each["metadata"].get("labels", {}) for each in self._namespaces.all()
            },
            pdbs=self.pdbs.all(),
            memory=context.memory.capacities(),
            nominations=dict(self._nominations),
            drained_in_order=self._order.nodes,
            is_available=context.calls.instances.is_available,
        )

    def is_current(self, pool: NodePool) -> bool:
        """Whether the NodePool is still as it was when something was decided from it."""
        found = self._context.pools.get(pool.name)
        if found is None or found.metadata.deletion_timestamp:
            return False
        return (found.metadata.uid, found.metadata.generation) == (pool.metadata.uid, pool.metadata.generation)

    async def place(
        self, planned_claims: Sequence[PlannedNodeClaim], reason: str
    ) -> list[NodeClaim | BaseException | None]:
        """Returns each outcome once every request has ended. It is None where the NodePool has changed since."""
        slots = asyncio.Semaphore(_CLAIMS_AT_ONCE)

        async def place_one(planned: PlannedNodeClaim) -> NodeClaim | None:
            async with slots:
                return await self._create(planned, reason) if self.is_current(planned.pool) else None

        return await asyncio.gather(*map(place_one, planned_claims), return_exceptions=True)

    def forget_nominations(self, uids: Iterable[str]) -> None:
        for uid in uids:
            self._nominations.pop(uid, None)

    async def _create(self, planned: PlannedNodeClaim, reason: str) -> NodeClaim | None:
        claim = await create_claim(
            self._context,
            planned.pool,
            reason,
            requirements=planned.requirements,
            requests=planned.requests,
            min_values_relaxed=planned.min_values_relaxed,
        )
        for pod in planned.pods:
            current = self._context.pods.get(pod.key)
            if claim and current and (current.uid, current.node) == (pod.uid, pod.node):
                self._nominations[pod.uid] = claim.name
        return claim

    async def _state(self, found: Read[NodePool], pool: NodePool) -> NodePoolState:
        context, class_name = self._context, class_ref(found).name
        resolved = context.resolved.get(class_name) if found.valid else None
        plan = (
            await resolved.plan(pool) if resolved else PoolPlan(cloud=context.cloud.name, pool=pool, class_object=pool)
        )
        deleted = "it is being deleted" if found.metadata.deletion_timestamp else ""
        problem = deleted or found.errors or context.resolved.readiness(class_name)[2] or plan_problem(plan)
        is_unreleased = awaits_release(context, found.metadata, context.claims_by_pool[pool.name])
        backoff = context.launch_backoffs.of(pool.name)
        return NodePoolState(pool, plan, problem, backoff, is_unreleased, is_invalid=found.valid is None)

    def _pod_changed(self, _key: str, old: StatePod | None, new: StatePod | None) -> None:
        if old and (new is None or (new.uid, new.node) != (old.uid, old.node)):
            self._nominations.pop(old.uid, None)


def _slim(obj: Json) -> Json:
    """Drops what is large, and what changes with no bearing on scheduling."""
    metadata = {k: v for k, v in obj["metadata"].items() if k in ("name", "namespace", "labels", "deletionTimestamp")}
    if obj["kind"] == _STORAGE_CLASSES.kind:
        metadata["annotations"] = obj["metadata"].get("annotations", {})
    return obj | {"metadata": metadata, "status": {"phase": obj.get("status", {}).get("phase", "")}}
