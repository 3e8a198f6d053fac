"""Resolve a NodePool and its Auto Mode `NodeClass` into instance types.

Auto Mode is a closed fork of Karpenter's AWS provider, so its offerings, labels and sizes come from the code that
serves an `EC2NodeClass`, given the settings that Auto Mode fixes. AWS keeps the image and the launch templates to
itself, so a plan has no launches. It does not publish what it reserves on a node either, so allocatable is an estimate.
Read `nodeyard.aws.resolver` first.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from nodeyard.apis.nodeclaim import ResolveConstraints
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Object
from nodeyard.apis.unstructured import dig
from nodeyard.aws import labels as aws
from nodeyard.aws.automode import labels as auto
from nodeyard.aws.automode.instancetypes import fee_share, why_unsupported
from nodeyard.aws.automode.nodeclass import SERVICE, NodeClass
from nodeyard.aws.facts import AwsFacts, TypeFacts
from nodeyard.aws.families.table import family_of
from nodeyard.aws.instancetype.offerings import OfferingBuilder, OfferingKey, why_not_offered
from nodeyard.aws.instancetype.sizing import Disk, Sizing, address_limited_pods
from nodeyard.aws.prices.volumes import volume_cost
from nodeyard.aws.resolver import AwsResolver, subnets_outside
from nodeyard.aws.selections import Selections, selector_findings
from nodeyard.aws.settings import AwsSettings
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.model.instancetypes import Candidate, InstanceType, Offering
from nodeyard.model.plan import ExclusionReason, PoolPlan, exclusions
from nodeyard.model.selection import TypeIndex
from nodeyard.model.settings import Settings
from nodeyard.pricing.book import Charges
from nodeyard.releases.table import DEFAULT
from nodeyard.util.quantity import GI, Quantity

_MOST_PODS = 110
# A c6a.large of Auto Mode had this much less allocatable than Bottlerocket has under Karpenter.
_SYSTEM_RESERVED = {"cpu": "150m", "memory": "75Mi"}
_ROOT_VOLUME_GIB = 4
# This is the size of the data volume where local NVMe holds the pods' files.
_SPARE_VOLUME_GIB = 20
_GATES = {"ReservedCapacity": True, "StaticCapacity": True}
_CACHE_SIZE = 16


class AutoModeResolver(AwsResolver):
    def __init__(self, facts: AwsFacts, settings: Settings) -> None:
        super().__init__(facts, settings)
        self._index = lru_cache(_CACHE_SIZE)(self._build_index)

    @staticmethod
    def beside(of_cloud: Resolver) -> "AutoModeResolver":
        """The release and the settings of the user's own Karpenter say nothing of the one that AWS runs."""
        assert isinstance(of_cloud.facts, AwsFacts)
        defaults = Settings()
        settings = replace(
            of_cloud.settings,
            karpenter_version=DEFAULT,
            feature_gates=_GATES,
            vm_memory_overhead_percent=defaults.vm_memory_overhead_percent,
            min_values_policy=defaults.min_values_policy,
        )
        return AutoModeResolver(of_cloud.facts, settings)

    def resolve(self, node_class: Object, pool: NodePool, constraints: ResolveConstraints) -> PoolPlan:
        assert isinstance(node_class, NodeClass)
        as_ec2 = node_class.as_ec2()
        selections = Selections.of(as_ec2.spec, self.facts)
        if not node_class.spec.subnet_selector_terms:
            selections = replace(selections, subnets=None)
        offering_key = self._auto_mode_key(selections, pool)
        candidates, excluded = self._index(offering_key).select(pool, constraints)
        sizes = _Sizes(self, node_class)
        eligible: list[InstanceType] = []
        reasons: list[tuple[str, ExclusionReason]] = []
        for candidate in candidates:
            facts = self.types[candidate.name]
            if reason := why_unsupported(facts):
                reasons.append((candidate.name, reason))
            elif not candidate.offerings:
                reasons.append((candidate.name, why_not_offered(self.facts, offering_key, facts)))
            else:
                eligible.append(sizes.sized(candidate, facts))
        return PoolPlan(
            cloud="aws",
            pool=pool,
            class_object=node_class,
            instance_types=tuple(eligible),
            excluded=(*excluded, *exclusions(reasons, node_class.source)),
            unknown=tuple(selections.unknown if node_class.spec.subnet_selector_terms else ()),
            findings=(*selector_findings(as_ec2, self.facts), *subnets_outside(pool, as_ec2, offering_key)),
            quote=sizes.quote,
            hosted_by=SERVICE,
        )

    def _auto_mode_key(self, selections: Selections, pool: NodePool) -> OfferingKey:
        keys = map(auto.key_for, aws.RESERVATION_KEYS)
        reservations = selections.reservations_for(pool.requirements(), keys)
        return OfferingKey(
            None, selections.zones, reservations, selections.placement_group, self.account.release, frozenset()
        )

    def _build_index(self, offering_key: OfferingKey) -> TypeIndex:
        candidates = _relabelled(OfferingBuilder(self.facts, offering_key).candidates())
        return TypeIndex(candidates, auto.LABELS.well_known, as_karpenter=True)


def _relabelled(candidates: Iterator[Candidate]) -> Iterator[Candidate]:
    """Offerings that shared a mapping of labels still share one, which `TypeIndex` relies on."""
    shared: dict[int, dict[str, str]] = {}
    for candidate in candidates:
        for offering in candidate.offerings:
            if id(offering.labels) not in shared:
                shared[id(offering.labels)] = auto.renamed(offering.labels)
        yield replace(
            candidate,
            labels=auto.renamed(candidate.labels) | {auto.COMPUTE_TYPE: "auto"},
            offerings=tuple(replace(offering, labels=shared[id(offering.labels)]) for offering in candidate.offerings),
            choices=auto.renamed(candidate.choices),
        )


class _Sizes:
    """Sizes and prices instance types under one node class."""

    def __init__(self, resolver: AutoModeResolver, node_class: NodeClass) -> None:
        self._resolver, self._storage = resolver, node_class.spec.ephemeral_storage
        spec, release = node_class.as_ec2().spec, resolver.account.release
        family = family_of(spec, release)
        kubelet: dict[str, Any] = {"systemReserved": _SYSTEM_RESERVED}
        self._sizing = Sizing.of(spec, family, kubelet, release)
        self._disk = Disk.of(spec, family, kubelet, release)
        # A size for which a placeholder stands counts as the default.
        self._volume = spec.block_device_mappings[0].size or Quantity.of(80 * GI, binary=True)
        asked = dig(node_class.spec.advanced_compute, "kubelet", "maxPods")
        self._most_pods = min(asked, _MOST_PODS) if isinstance(asked, int) and asked > 0 else _MOST_PODS

    def sized(self, candidate: Candidate, facts: TypeFacts) -> InstanceType:
        resolver = self._resolver
        pods = min(address_limited_pods(facts), self._most_pods)
        sizing = replace(self._sizing, max_pods=pods, raid0=self._uses_nvme(facts))
        # Auto Mode has no security groups for single pods, and so no branch interfaces.
        settings = AwsSettings(pod_eni={facts.name: 0})
        size = sizing.size(facts, resolver.settings.vm_memory_overhead_percent, settings)
        capacity, allocatable = self._disk.added_to(size)
        priced = resolver.prices.priced(candidate, self._charges(facts.name))
        return InstanceType.sized(priced, capacity, allocatable, aws.is_exotic(facts.name, capacity))

    def quote(self, name: str, zone: str, capacity_type: str) -> Offering:
        return self._resolver.prices.quote(self._charges(name), name, zone, capacity_type)

    def _uses_nvme(self, facts: TypeFacts | None) -> bool:
        return bool(facts and facts.nvme and (facts.instance_store_gb or 0) * 10**9 > self._volume.value)

    def _charges(self, name: str) -> Charges:
        uses_nvme = self._uses_nvme(self._resolver.types.get(name))
        prices, storage = self._resolver.prices.volumes, self._storage
        data_gib = _SPARE_VOLUME_GIB if uses_nvme else -(-self._volume.value // GI)
        volumes = volume_cost(prices, "gp3", _ROOT_VOLUME_GIB)
        volumes += volume_cost(prices, "gp3", data_gib, storage.iops, storage.throughput)
        share, is_estimate = fee_share(name)
        return Charges(volumes=volumes, fee_share=share, estimated=is_estimate)
