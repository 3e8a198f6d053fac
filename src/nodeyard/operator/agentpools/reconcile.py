"""One pass over one infrastructure pool: pause it, delete it, or apply its resources and report on them."""

from contextlib import suppress
from dataclasses import dataclass, field

from nodeyard.apis.unstructured import Json, dig, key_of
from nodeyard.capi.mutations import Mutated, MutationError, mutate, pause
from nodeyard.capi.names import (
    AGENT_POOL,
    AKS_GROUP,
    CLUSTER_NAME,
    CORE_GROUP,
    INFRASTRUCTURE_GROUP,
    MACHINE_POOL,
    PAUSED,
    REPLICAS_MANAGED_BY,
    is_a,
)
from nodeyard.kube.client import Kube
from nodeyard.kube.errors import ClusterError, NotFound
from nodeyard.kube.informer import Informer
from nodeyard.operator.agentpools.nodes import provider_ids
from nodeyard.operator.agentpools.owned import (
    OWNED_KINDS,
    Child,
    Children,
    controller_of,
    kinds_annotation,
    mark_paused,
)
from nodeyard.operator.runtime.controller import TerminalError

FINALIZER = "cluster.cluster.x-k8s.io"
BLOCK_MOVE = "clusterctl.cluster.x-k8s.io/block-move"
CONTROL_PLANE = "AzureASOManagedControlPlane"

# Neither nodes nor the ManagedCluster are watched.
RESYNC_SECONDS = 60
WAIT_SECONDS = 5


@dataclass(frozen=True)
class ReconcileContext:
    kube: Kube
    pools: Informer[Json]
    machine_pools: Informer[Json]
    clusters: Informer[Json]
    children: Children


def owner_key(pool: Json) -> str | None:
    """Returns the key of the MachinePool that has claimed this pool, if one has."""
    references = pool["metadata"].get("ownerReferences") or []
    name = next((each["name"] for each in references if is_a(each, CORE_GROUP, MACHINE_POOL)), None)
    return name and _beside(pool, name)


def cluster_key(machine_pool: Json) -> str | None:
    name = dig(machine_pool, "metadata", "labels", CLUSTER_NAME)
    return _beside(machine_pool, name) if name else None


@dataclass
class Pass:
    world: ReconcileContext
    pool: Json
    status: Json = field(default_factory=lambda: {"ready": False})
    """This is what has been learnt so far, to be saved however the pass ends."""

    async def run(self) -> float | None:
        """Returns the seconds until the next pass, or None to wait for a change."""
        deleting = bool(self.pool["metadata"].get("deletionTimestamp"))
        owner = owner_key(self.pool)
        if owner is None and not deleting:
            return None
        machine_pool = self.world.machine_pools.get(owner or "")
        cluster = machine_pool and self.world.clusters.get(cluster_key(machine_pool) or "")
        if not (machine_pool and cluster):
            if not deleting:
                raise ClusterError(_why_no_cluster(owner, machine_pool))
            # Its owners went first, and waiting for them would hold the finalizer for ever.
            return None if self._paused({}) else await self._delete({})
        if not is_a(dig(cluster, "spec", "controlPlaneRef"), INFRASTRUCTURE_GROUP, CONTROL_PLANE):
            raise TerminalError(f"the controlPlaneRef of Cluster {key_of(cluster)} must be an {CONTROL_PLANE}")
        if self._paused(cluster):
            return await self._pause(machine_pool)
        return await self._delete(cluster) if deleting else await self._apply(machine_pool, cluster)

    async def save_status(self) -> None:
        changes = {name: value for name, value in self.status.items() if dig(self.pool, "status", name) != value}
        if changes:
            with suppress(NotFound):  # It goes with its last finalizer.
                await self.world.pools.patch(key_of(self.pool), {"status": changes}, status=True)

    def _paused(self, cluster: Json) -> bool:
        return bool(dig(cluster, "spec", "paused")) or PAUSED in (self.pool["metadata"].get("annotations") or {})

    async def _pause(self, machine_pool: Json) -> float | None:
        """An error in the manifests is still reported, but only after the objects that exist have been paused."""
        try:
            await self._apply_paused(machine_pool)
        except (MutationError, TerminalError, ClusterError):
            await self._pause_as_they_are()
            raise
        await self._pause_as_they_are()
        return None

    async def _apply_paused(self, machine_pool: Json) -> None:
        children = self.world.children
        resources = (await self._mutate(machine_pool)).resources
        wanted = await children.wanted(self.pool, list(map(mark_paused, pause(resources), resources)))
        existing = await children.existing(self.pool, [child.resource for child in wanted])
        for child in wanted:
            if present := existing.get(child.identity):
                await children.pause(self.pool, child, present)

    async def _pause_as_they_are(self) -> None:
        """Pauses each of our children that is still running, listed or not, and then lets a move go ahead."""
        children = self.world.children
        existing = await children.existing(self.pool, await children.recorded_kinds(self.pool))
        for child in existing.values():
            if controller_of(child.content).get("uid") == self.pool["metadata"]["uid"]:
                await children.pause_in_place(child)
        await self._save(annotations={BLOCK_MOVE: None})

    async def _delete(self, cluster: Json) -> float | None:
        # Azure deletes agent pools with their cluster, and refuses to delete its last system pool alone.
        if not dig(cluster, "metadata", "deletionTimestamp"):
            await self._sync([])
            if self.status["resources"]:
                return RESYNC_SECONDS
        await self._save(finalizers=[each for each in self._finalizers if each != FINALIZER])
        return None

    async def _apply(self, machine_pool: Json, cluster: Json) -> float:
        finalizers = list(dict.fromkeys([*self._finalizers, FINALIZER]))
        await self._save(finalizers=finalizers, annotations={BLOCK_MOVE: "true"})
        mutated = await self._mutate(machine_pool)
        wanted = await self.world.children.wanted(self.pool, mutated.resources)
        manager = mutated.annotations.get(REPLICAS_MANAGED_BY)
        machine_pool = await _patch(
            self.world.machine_pools, machine_pool, {"metadata": {"annotations": {REPLICAS_MANAGED_BY: manager}}}
        )
        agent_pool = (await self._sync(wanted))[mutated.index].content
        if not all(entry["ready"] for entry in self.status["resources"]):
            return RESYNC_SECONDS
        node_group = await self._node_group(agent_pool)
        name = dig(agent_pool, "spec", "azureName") or agent_pool["metadata"]["name"]
        found = await provider_ids(self.world.kube, cluster, name, node_group) if node_group else None
        if found is None:
            return WAIT_SECONDS
        self.pool = await _patch(self.world.pools, self.pool, {"spec": {"providerIDList": found or None}})
        count = dig(agent_pool, "status", "count")
        # An unreported count is not zero: copied as that, it would come back as the size to apply.
        if manager is not None and count is not None:
            await _patch(self.world.machine_pools, machine_pool, {"spec": {"replicas": count}})
        self.status.update(ready=True, replicas=count or 0)
        return RESYNC_SECONDS

    async def _mutate(self, machine_pool: Json) -> Mutated:
        """`mutate` cannot wait for a read, so a first run finds out whether it wants one."""
        resources = dig(self.pool, "spec", "resources")
        asked: list[str] = []

        def assume_a_count(name: str) -> Json:
            asked.append(name)
            return {"status": {"count": 0}}

        mutated = mutate(machine_pool, resources, assume_a_count)
        if not asked:
            return mutated
        child = (await self.world.children.wanted(self.pool, mutated.resources))[mutated.index]
        existing = await self.world.kube.get(child.resource, key_of(child.content))
        return mutate(machine_pool, resources, lambda _: existing)

    async def _sync(self, wanted: list[Child]) -> list[Child]:
        """Applies the wanted children, deletes our others, and returns the wanted ones as they now stand."""
        children = self.world.children
        kinds = [*await children.recorded_kinds(self.pool), *(child.resource for child in wanted)]
        existing = await children.existing(self.pool, kinds)
        # A kind is on record before anything of it is made, so that a crash cannot orphan an object.
        await self._save(annotations={OWNED_KINDS: kinds_annotation(kinds)})
        applied = [await children.apply(self.pool, child, existing.pop(child.identity, None)) for child in wanted]
        uid = self.pool["metadata"]["uid"]
        unwanted = [child for child in existing.values() if controller_of(child.content).get("uid") == uid]
        lingering = [child for child in unwanted if not await children.delete(child)]
        entries = [*(child.status(child.ready) for child in applied), *(child.status(False) for child in lingering)]
        self.status["resources"] = entries or None
        await self._save(annotations={OWNED_KINDS: kinds_annotation(each.resource for each in applied + lingering)})
        return applied

    async def _node_group(self, agent_pool: Json) -> str | None:
        name = dig(agent_pool, "spec", "owner", "name")
        if not name:
            raise TerminalError(f"the {AGENT_POOL} needs spec.owner.name, the name of a ManagedCluster beside it")
        resource = await self.world.children.resource_of(agent_pool["apiVersion"], "ManagedCluster")
        managed_cluster = await self.world.kube.get(resource, _beside(self.pool, name))
        if managed_cluster is None:
            raise ClusterError(f"there is no ManagedCluster.{AKS_GROUP} {_beside(self.pool, name)}")
        node_group: str | None = dig(managed_cluster, "status", "nodeResourceGroup")
        return node_group

    @property
    def _finalizers(self) -> list[str]:
        return self.pool["metadata"].get("finalizers") or []

    async def _save(self, **metadata: object) -> None:
        self.pool = await _patch(self.world.pools, self.pool, {"metadata": metadata})


async def _patch(cache: Informer[Json], obj: Json, body: Json) -> Json:
    """Sends what differs, provided that the object is still as it was read."""
    changes = _differences(obj, body)
    if not changes:
        return obj
    changes.setdefault("metadata", {})["resourceVersion"] = obj["metadata"]["resourceVersion"]
    return await cache.patch(key_of(obj), changes) or obj


def _differences(present: object, wanted: Json) -> Json:
    changes = {}
    for name, value in wanted.items():
        held = dig(present, name)
        if isinstance(value, dict):
            if inner := _differences(held, value):
                changes[name] = inner
        elif value != held and (value not in (None, []) or held not in (None, [])):
            changes[name] = value
    return changes


def _beside(obj: Json, name: str) -> str:
    return f"{obj['metadata']['namespace']}/{name}"


def _why_no_cluster(owner: str | None, machine_pool: Json | None) -> str:
    if machine_pool is None:
        return f"its owner, {MACHINE_POOL} {owner}, does not exist"
    if key := cluster_key(machine_pool):
        return f"Cluster {key} does not exist"
    return f"{MACHINE_POOL} {owner} lacks the label {CLUSTER_NAME}"
