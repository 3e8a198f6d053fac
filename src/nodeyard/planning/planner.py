"""Resolves manifests against cloud data into a `Plan`.

Each NodePool is paired with its node class and handed to that cloud's resolver. The engine and the operator both go
through `resolve_pool`, so a preview cannot disagree with a launch. Read `pairing` and `regions` next, and then
`checks.runner`, which adds the findings of the rules.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from nodeyard.apis.findings import Finding, format_path, in_order
from nodeyard.apis.nodeclaim import ResolveConstraints
from nodeyard.apis.nodeoverlay import NodeOverlay
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Object
from nodeyard.apis.validity import invalid_labels
from nodeyard.capi.pairing import MACHINE_POOL, pair_documents
from nodeyard.capi.plan import plan_agent_pools
from nodeyard.cloudprovider.cloud import Cloud
from nodeyard.cloudprovider.kinds import NodeClassKind
from nodeyard.cloudprovider.resolver import Facts, Resolver
from nodeyard.manifests.loading import Manifests
from nodeyard.model.instancetypes import InstanceType
from nodeyard.model.plan import Plan, PoolPlan
from nodeyard.model.settings import Settings
from nodeyard.planning.builtins import with_built_ins
from nodeyard.planning.clouds import INFRASTRUCTURE_KINDS, cloud_of, kind_of_object
from nodeyard.planning.facts import clouds_in, node_classes_of, stored_facts, with_price_lists
from nodeyard.planning.pairing import Pair, pair_up
from nodeyard.planning.regions import resolver_in_region
from nodeyard.planning.releases import held_to_release, unsupported_kubernetes, with_detected_release
from nodeyard.rules.facts import FACTS_MISSING
from nodeyard.rules.manifests import SCHEMA

if TYPE_CHECKING:
    from nodeyard.model.managedpools import ManagedPoolPlan
    from nodeyard.planning.managedpools import ManagedPools
    from nodeyard.planning.overlays import Overlays

ANY_INSTANCE = ResolveConstraints()


def resolve_pool(
    resolver: Resolver, node_class: Object, pool: NodePool, claim: ResolveConstraints = ANY_INSTANCE
) -> PoolPlan:
    """Ask the cloud's resolver, and drop the launches of a NodePool whose labels keep it from becoming ready."""
    resolved = resolver.resolve(node_class, pool, claim)
    label_errors = tuple(invalid_labels(pool))
    placeholders = [f"{o.source.object}:{format_path(path)}" for o in (pool, node_class) for path in o.source.unknown]
    kind = kind_of_object(node_class)
    return replace(
        resolved,
        resolved_inputs=kind.drift.resolved_inputs(resolver, node_class) if kind else {},
        launches=() if label_errors else resolved.launches,
        unknown=tuple(sorted({*resolved.unknown, *placeholders})),
        findings=(*resolved.findings, *label_errors),
    )


class Planner:
    """One set of manifests with its settings and cloud data.

    `facts` are by cloud. Without them it reads the file that the settings name; a cloud that has none uses its
    catalogue. Where the settings name no release of Karpenter, it takes the one that the manifests show.
    """

    def __init__(self, manifests: Manifests, settings: Settings, facts: Mapping[str, Facts] | None = None) -> None:
        self._loaded = manifests
        self.settings = settings = with_detected_release(with_price_lists(settings), manifests)
        self.manifests = manifests = with_built_ins(held_to_release(manifests, settings), settings)
        self.clouds = clouds_in(manifests)
        self.pairs, self._pairing_findings = pair_up(manifests)
        self._pairing = pair_documents(manifests, INFRASTRUCTURE_KINDS)
        self.agent_pools, self._agent_pool_findings = plan_agent_pools(manifests, self._pairing)
        self.facts = stored_facts(settings) if facts is None else facts
        self._resolvers: dict[str, Resolver] = {}
        self._kind_resolvers: dict[NodeClassKind, Resolver] = {}

    def with_settings(self, settings: Settings) -> "Planner":
        """The same manifests and cloud data under other settings."""
        return Planner(self._loaded, settings, self.facts)

    def resolver(self, cloud: Cloud) -> Resolver:
        if cloud.name not in self._resolvers:
            self._resolvers[cloud.name] = self._new_resolver(cloud)
        return self._resolvers[cloud.name]

    def _new_resolver(self, cloud: Cloud) -> Resolver:
        """Where a cloud has only managed pools, their control planes say what is assumed."""
        has_node_pools = node_classes_of(cloud, self.manifests) or self.manifests.of(NodePool)
        if not has_node_pools and self._managed and (resolver := self._managed.usual_resolver(cloud)):
            return resolver
        pools = (pair.pool for pair in self.pairs if pair.cloud is cloud)
        return resolver_in_region(cloud, self.clouds, pools, self.settings, self.facts.get(cloud.name))

    @cached_property
    def _managed(self) -> "ManagedPools | None":
        if not self.manifests.documents_of([MACHINE_POOL, *INFRASTRUCTURE_KINDS]):
            return None
        from nodeyard.planning.managedpools import ManagedPools

        return ManagedPools(self.manifests, self._pairing, self.settings, self.facts)

    @property
    def managed_pools(self) -> tuple["ManagedPoolPlan", ...]:
        return self._managed.plans if self._managed else ()

    def managed_pool_findings(self) -> list[Finding]:
        """All that is wrong with Cluster API's pools. A value that the schema rejects is reported once."""
        found = self._managed.findings if self._managed else ()
        rejected = {(each.file, each.line, each.object, each.field) for each in found if each.rule == SCHEMA.id}
        of_agent_pools = (f for f in self._agent_pool_findings if (f.file, f.line, f.object, f.field) not in rejected)
        return [*self._pairing.findings, *found, *of_agent_pools]

    def kind_resolver(self, kind: NodeClassKind) -> Resolver:
        if kind not in self._kind_resolvers:
            self._kind_resolvers[kind] = kind.resolver(self.resolver(cloud_of(kind)))
        return self._kind_resolvers[kind]

    def resolve(self, pair: Pair, claim: ResolveConstraints = ANY_INSTANCE) -> PoolPlan:
        plan = resolve_pool(self.kind_resolver(pair.kind), pair.node_class, pair.pool, claim)
        overlays, _ = self._overlays
        return overlays.apply(plan) if overlays else plan

    @cached_property
    def _overlays(self) -> tuple["Overlays | None", list[Finding]]:
        written = self.manifests.of(NodeOverlay)
        if not written:
            return None, []
        from nodeyard.planning.overlayinputs import evaluate_overlays

        return evaluate_overlays(written, self.pairs, self.settings, self._types_of_class)

    def _types_of_class(self, pair: Pair) -> Sequence[InstanceType]:
        pool = NodePool.unconstrained(pair.pool.name, pair.node_class)
        return self.kind_resolver(pair.kind).resolve(pair.node_class, pool, ANY_INSTANCE).instance_types

    def pools(self, claim: ResolveConstraints = ANY_INSTANCE) -> Iterator[PoolPlan]:
        """Resolve the NodePools one at a time, so that a caller need not hold a thousand."""
        return (self.resolve(pair, claim) for pair in self.pairs)

    @property
    def assumed(self) -> dict[str, Mapping[str, str]]:
        return {cloud.name: self.resolver(cloud).assumed for cloud in self.clouds}

    def findings(self) -> list[Finding]:
        """Return the findings that are known before any pool is resolved."""
        found = [*self.manifests.findings, *self._pairing_findings, *self._overlays[1]]
        for cloud in self.clouds:
            found += self.resolver(cloud).findings
            if self.manifests.of(cloud.node_class):
                found += unsupported_kubernetes(cloud, self.resolver(cloud))
            if self.facts and cloud.name not in self.facts:
                message = f"the cloud data says nothing of {cloud.name}, so its embedded catalogue is used"
                found.append(Finding.of(FACTS_MISSING, message, "take a new snapshot", self.settings.facts))
        if self.settings.family_discount_percent:
            from nodeyard.planning.discounts import unknown_families

            in_use = {cloud.name: self.resolver(cloud).facts for cloud in self.clouds}
            found += unknown_families(self.settings.family_discount_percent, in_use)
        return found

    def assemble(self, pools: Sequence[PoolPlan], findings: Sequence[Finding]) -> Plan:
        paired, kept = {pair.pool.name for pair in self.pairs}, set(findings)
        return Plan(
            assumed=self.assumed,
            pools=tuple(pools),
            unplanned=tuple(pool for pool in self.manifests.of(NodePool) if pool.name not in paired),
            managed_pools=tuple(
                replace(pool, findings=tuple(each for each in pool.findings if each in kept))
                for pool in self.managed_pools
            ),
            unplanned_managed_pools=self._managed.unplanned if self._managed else (),
            agent_pools=tuple(self.agent_pools),
            findings=in_order(findings),
            skipped=self.manifests.skipped,
        )

    def plan(self, claim: ResolveConstraints = ANY_INSTANCE) -> Plan:
        """The plan with the findings of reading and resolving alone; `checks` adds those of the rules."""
        pools = list(self.pools(claim))
        of_pools = (finding for pool in pools for finding in pool.findings)
        return self.assemble(pools, [*self.findings(), *self.managed_pool_findings(), *of_pools])
