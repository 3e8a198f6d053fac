"""Collects garbage both ways: instances that no NodeClaim names, and NodeClaims whose instance has gone.

Each direction lists what it might delete first and the counterpart second, so that something made in between is never
taken for an orphan. A list that fails deletes nothing. An instance must be found unclaimed twice, some seconds apart,
so that NodeClaims which vanish one after another are counted together against the limit. The limit guards
against NodeClaims that were lost by accident, so it does not cover an instance that is proven to serve no NodeClaim.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from nodeyard.apis.conditions import REGISTERED, is_true
from nodeyard.apis.core import Node
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.taints import UNREGISTERED
from nodeyard.cloudprovider.instances import Instance
from nodeyard.kube.events import Subject
from nodeyard.kube.resources import NAMESPACES, NODES
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.nodeclaim.launchrecords import LaunchRecords, launch_time
from nodeyard.operator.nodeclaim.termination import release_node
from nodeyard.operator.objects import CLAIMS, FINALIZER, REGISTERED_LABEL, resource_of, subject
from nodeyard.state.nodeclaims import provider_id
from nodeyard.util.errors import CloudError
from nodeyard.util.wording import count, some

log = logging.getLogger(__name__)

# A new leader looks more often for a while, since it may follow a crash.
_EARLY_PASSES, _SOON = 20, 10
# A long list is costly to read, so those passes list no more than this many instances a second on average.
_LISTED_A_SECOND = 10


class GarbageCollector:
    def __init__(self, context: ControllerContext) -> None:
        self._context, self._records = context, context.shared(LaunchRecords)
        metrics = context.runtime.metrics
        self._held_back = metrics.gauge(
            "nodeyard_garbage_held_back_machines", "Unclaimed instances left running because there are too many."
        )
        self._collected = metrics.counter("nodeyard_garbage_collected_machines_total", "Unclaimed instances deleted.")
        self._passes, self._every = 0, context.options.collect_seconds
        self._soon = min(self._every, _SOON)
        # This is when each instance that has no NodeClaim was first found so, by provider ID.
        self._unclaimed_since: dict[str, float] = {}
        context.runtime.controller("garbage", self._collect, backoff=(min(1, self._every), self._every)).queue.add("")

    async def _collect(self, _key: str) -> float:
        context = self._context
        if context.claims.problem or context.nodes.problem:
            return self._soon
        registered = [
            claim for claim in context.claims.all() if context.own_claim(claim.name) and is_true(claim, REGISTERED)
        ]
        stranded = [node for node in context.nodes.all() if self._is_stranded(node)]
        instances = await context.calls.read(context.calls.instances.list)
        listed = {instance.provider_id.lower() for instance in instances}
        await self._collect_instances(instances)
        for claim in registered:
            if provider_id(claim).lower() not in listed:
                with _or_else_log(f"look for the instance of NodeClaim {claim.name}"):
                    await self._collect_claim(claim)
        for node in stranded:
            with _or_else_log(f"look for the instance of Node {node.name}"):
                await self._collect_node(node)
        self._passes += 1
        if self._unclaimed_since:
            return self._soon
        early = max(self._soon, len(instances) / _LISTED_A_SECOND)
        return min(early, self._every) if self._passes < _EARLY_PASSES else self._every

    async def _collect_instances(self, instances: Sequence[Instance]) -> None:
        context = self._context
        ours = [
            each
            for each in instances
            if each.owned and each.cluster_uid == context.cluster_uid and not each.terminating
        ]
        claims = {claim.name: provider_id(claim).lower() for claim in context.claims.all()}
        if orphans := _unclaimed(ours, claims):
            claims = await self._claims_now()
            orphans = _unclaimed(ours, claims)
        # Those too young to be collected count as well, or a batch of new instances would go a few at a time as they
        # aged.
        proven = [each for each in orphans if self._is_proven_orphan(each)]
        doubtful = [each for each in orphans if not self._is_proven_orphan(each)]
        total = len(ours) - len(proven)
        is_held_back = len(doubtful) > context.options.collect_limit and 5 * len(doubtful) > total
        if is_held_back:
            self._raise_alarm(doubtful, total)
        else:
            self._held_back.set(0)
        for instance in self._due(proven if is_held_back else orphans):
            with _or_else_log(f"delete the instance {instance.provider_id}, which no NodeClaim names"):
                await self._delete(instance)
        if not is_held_back:
            action = "sweep up anything that failed launches left"
            await context.calls.write(action, context.calls.instances.sweep, set(claims))

    def _is_proven_orphan(self, instance: Instance) -> bool:
        """Whether an instance that no NodeClaim names cannot be one whose NodeClaim was lost by accident."""
        context = self._context
        if instance.claim_uid and self._records.was_released(instance.claim_uid):
            return True
        claim = context.claims.get(instance.claim_name or "")
        if claim and claim.metadata.uid == instance.claim_uid and provider_id(claim):
            # Its NodeClaim has recorded another instance.
            return True
        # A node that was never registered has never taken a pod.
        nodes = context.nodes_with(instance.provider_id)
        return bool(nodes) and all(
            node.has_taint(UNREGISTERED) and REGISTERED_LABEL not in node.metadata.labels for node in nodes
        )

    def _due(self, orphans: Sequence[Instance]) -> list[Instance]:
        now, born_before = self._context.clock.monotonic(), self._context.clock.now() - self._context.cloud.orphan_age
        since = {each.provider_id: self._unclaimed_since.get(each.provider_id, now) for each in orphans}
        self._unclaimed_since = since
        return [each for each in orphans if each.created <= born_before and now - since[each.provider_id] >= self._soon]

    async def _claims_now(self) -> dict[str, str]:
        """Reads each NodeClaim's provider ID from the API server, since a stale cache must not cost an instance."""
        return {
            claim["metadata"]["name"]: claim.get("status", {}).get("providerID", "").lower()
            async for page in self._context.runtime.kube.pages(CLAIMS)
            for claim in page["items"]
        }

    def _raise_alarm(self, orphans: list[Instance], total: int) -> None:
        message = (
            f"{len(orphans)} of {count(total, 'instance')} have no NodeClaim, so none is deleted: "
            f"{some(sorted(each.provider_id for each in orphans))}. "
            "Restore the NodeClaims, or if the instances should go, "
            f"run with --collect-limit {len(orphans)}"
        )
        self._held_back.set(len(orphans))
        log.error("%s", message)
        self._context.events.warning(
            Subject(NAMESPACES, "kube-system", self._context.cluster_uid), "GarbageCollectionStopped", message
        )

    async def _delete(self, instance: Instance) -> None:
        context, instance_id = self._context, instance.provider_id
        action = f"delete the instance {instance_id}, which no NodeClaim names"
        if await context.calls.write(action, context.calls.instances.delete, instance_id) is None:
            return
        log.info("deleted the instance %s, which no NodeClaim named", instance_id)
        self._collected.inc()
        for node in context.nodes_with(instance_id):
            await release_node(context, node)

    async def _collect_claim(self, claim: NodeClaim) -> None:
        context = self._context
        if claim.metadata.deletion_timestamp or any(node.ready for node in context.nodes_with(provider_id(claim))):
            return
        if await context.calls.read(context.calls.instances.is_gone, provider_id(claim), launch_time(claim)):
            await context.delete_claim(claim, "garbage_collected", "its instance has gone")

    def _is_stranded(self, node: Node) -> bool:
        """Whether the Node has our finalizer, and no NodeClaim is left to remove it."""
        node_class, metadata = resource_of(self._context.cloud.node_class), node.metadata
        ours = f"{node_class.group}/{node_class.kind.lower()}" in metadata.labels and FINALIZER in metadata.finalizers
        return ours and not self._context.claims_with(node.provider_id)

    async def _collect_node(self, node: Node) -> None:
        """Removing a Node kills its pods with no drain, so it stays for as long as its instance does."""
        context = self._context
        if not node.ready and await context.calls.read(context.calls.instances.is_gone, node.provider_id):
            await release_node(context, node)
        elif node.metadata.deletion_timestamp and context.nodes.get(node.name):
            message = "the Node has no NodeClaim and its instance still runs; it goes when the instance has gone"
            context.events.warning(subject(NODES, node.metadata), "NodeClaimMissing", message)


def _unclaimed(instances: Sequence[Instance], claims: Mapping[str, str]) -> list[Instance]:
    """A NodeClaim that has no provider ID yet may be about to record the instance that is tagged with its name."""
    named = set(claims.values())
    return [m for m in instances if m.provider_id.lower() not in named and claims.get(m.claim_name or "") != ""]


@contextmanager
def _or_else_log(action: str) -> Iterator[None]:
    """An error from the cloud about one instance must not keep the others from being collected."""
    try:
        yield
    except CloudError as error:
        log.error("cannot %s: %s", action, error)
