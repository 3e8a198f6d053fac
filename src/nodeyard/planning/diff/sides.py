"""One side of a diff: its NodePools by identity, however they were read."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.nodepool import TEMPLATE_SPEC, NodePool
from nodeyard.apis.unstructured import dig
from nodeyard.cloudprovider.cloud import Cloud
from nodeyard.cloudprovider.kinds import NodeClassKind
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.model.plan import Plan, PoolPlan
from nodeyard.planning.clouds import CLOUDS, cloud_of, kind_of_pool
from nodeyard.planning.planner import Planner
from nodeyard.releases.release import Release
from nodeyard.releases.table import release_of

# A key is an object's kind and name.
Key: TypeAlias = tuple[str, str]


class PoolEntry(Struct, frozen=True):
    """A NodePool, or a node class that no NodePool uses.

    With no `pool` it has errors; with no `plan` it has no usable node class.
    """

    name: str
    pool: NodePool | None = None
    plan: PoolPlan | None = None
    # The plan rests on an account's facts, and not on the catalogue.
    from_account: bool = False
    release: Release | None = None

    @property
    def kind(self) -> NodeClassKind | None:
        return kind_of_pool(self.pool) if self.pool else None

    @property
    def cloud(self) -> Cloud | None:
        return cloud_of(self.kind) if self.kind else None


def _defaulted(entry: PoolEntry) -> NodePool | None:
    """The NodePool with the expiry that its kind of node class gives one that states none."""
    pool, kind = entry.pool, entry.kind
    if pool is None or kind is None or dig(pool.source.data, *TEMPLATE_SPEC, "expireAfter") is not None:
        return pool
    template = replace(pool.spec.template, spec=replace(pool.node, expire_after=kind.default_expiry))
    return replace(pool, spec=replace(pool.spec, template=template))


class Side:
    def __init__(
        self, plan: Plan, rejected: Iterable[Key], planner: Planner | None = None, *, knows_managed_pools: bool = True
    ) -> None:
        """A saved plan has no planner. One that an earlier release saved does not list its managed pools."""
        self.knows_managed_pools = knows_managed_pools
        self.plan = plan
        self.planner = planner
        self.rejected = frozenset(rejected)

    @staticmethod
    def of(planner: Planner) -> "Side":
        return Side(planner.plan(), ((r.source.kind, r.source.name) for r in planner.manifests.rejected), planner)

    @cached_property
    def entries(self) -> Mapping[Key, PoolEntry]:
        """An unused node class is under its own kind, so that it is never taken for a NodePool of the same name."""
        found = {key: PoolEntry(key[1]) for key in self.rejected if key[0] == NodePool.KIND}
        found |= {(NodePool.KIND, pool.name): PoolEntry(pool.name, pool) for pool in self.plan.unplanned}
        for plan in self.plan.pools:
            owner = plan.pool if plan.pool.source.data else plan.class_object
            from_account = self.plan.assumed.get(plan.cloud, {}).get("facts") == "account"
            found[owner.KIND, owner.name] = PoolEntry(plan.name, plan.pool, plan, from_account)
        return {
            key: replace(entry, pool=_defaulted(entry), release=self.release(entry.cloud))
            for key, entry in found.items()
        }

    @cached_property
    def classes(self) -> frozenset[Key]:
        return frozenset((plan.class_object.KIND, plan.node_class) for plan in self.plan.pools)

    @property
    def given_assumptions(self) -> tuple[str | None, Mapping[str, Facts]] | None:
        """The version and the facts that the user gave, which count even where no node class is there to use them."""
        return (self.planner.settings.kubernetes_version, self.planner.facts) if self.planner else None

    def release(self, cloud: Cloud | None) -> Release:
        """A NodePool of another provider has Karpenter's core too, so any cloud's row serves for it."""
        name = (cloud or CLOUDS[0]).name
        if self.planner:
            return self.planner.settings.release(name)
        return release_of(name, self.plan.assumed.get(name, {}).get("karpenter"))

    def version(self, cloud: str) -> str | None:
        return self.plan.assumed.get(cloud, {}).get("kubernetesVersion")

    def minor(self, cloud: str) -> list[str]:
        """Images follow only these two parts of the Kubernetes version."""
        return (self.version(cloud) or "").removeprefix("v").split(".")[:2]
