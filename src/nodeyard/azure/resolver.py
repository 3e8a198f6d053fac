"""Resolves a NodePool and its `AKSNodeClass` into instance types and launches.

The requirements select VM sizes from an index, the instance type filter excludes those that the node class cannot
launch, and each remaining VM size gets a launch for each capacity type. The resolver calls no API, so `plan` and the
operator get the same answer. The index and the filter are cached, since most NodePools share them. Read
`instancetype/filter.py` and `vm/launches.py` next.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache, partial

from msgspec.structs import replace

from nodeyard.apis.findings import Finding, has_errors
from nodeyard.apis.labels import ZONE
from nodeyard.apis.nodeclaim import ResolveConstraints
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.requirements import Requirement, Requirements
from nodeyard.apis.schema import Object
from nodeyard.apis.unknown import UNKNOWN
from nodeyard.azure import labels, launcherrors, unsupported
from nodeyard.azure.bootstrap.node import LaunchContext
from nodeyard.azure.catalogue import region_for
from nodeyard.azure.cluster import AksCluster, applicable
from nodeyard.azure.facts import AzureFacts
from nodeyard.azure.families.family import Family, Variant
from nodeyard.azure.families.table import variant_of
from nodeyard.azure.images import ImageChooser, ImageVersions, known_family, observed_versions
from nodeyard.azure.instancetype.eligibility import HardwareRequirements
from nodeyard.azure.instancetype.filter import EligibleInstanceType, InstanceTypeFilter
from nodeyard.azure.instancetype.instancetypes import candidates
from nodeyard.azure.instancetype.sizing import Sizer
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClass
from nodeyard.azure.prices import price_book
from nodeyard.azure.rules.declarations import AZURE_ALLOCATABLE_ESTIMATED
from nodeyard.azure.settings import AzureSettings
from nodeyard.azure.vm.disks import UNKNOWN_DISK, os_disk
from nodeyard.azure.vm.launches import launches_of
from nodeyard.capi.nodelabels import cluster_label
from nodeyard.model.instancetypes import Candidate
from nodeyard.model.plan import ExclusionReason, PoolPlan, exclusions
from nodeyard.model.selection import TypeIndex
from nodeyard.model.settings import Settings
from nodeyard.pricing.book import Charges
from nodeyard.rules.facts import PRICES_MISSING
from nodeyard.util.quantity import fits

# The caches keep this many entries. Each entry holds something for every VM size, so this bounds memory.
_REMEMBERED = 16
_TOO_SMALL = ExclusionReason("it cannot hold what the NodeClaim requests", "claim")
# No source gives the prices of managed disks, so a node's OS disk is not counted.
_CHARGES = Charges()
_IN_NO_ZONE = Requirements([Requirement.of(labels.PLACEMENT_SCOPE, "In", ["regional"])])


class AzureResolver:
    def __init__(self, facts: AzureFacts, settings: Settings) -> None:
        facts, self._on_facts = applicable(facts, settings)
        self.facts = facts
        self.settings = settings
        self.release = settings.release("azure")
        self.own_settings = settings.of(AzureSettings)
        self.cluster = AksCluster.of(facts, settings)
        self.sizes = {vm_size.name: vm_size for vm_size in facts.sizes}
        self._is_catalogue = facts.is_catalogue
        self._prices_in = cache(partial(price_book, facts, settings=settings))
        self._index = lru_cache(_REMEMBERED)(self._new_index)
        self._chooser = cache(self._new_chooser)
        self._filter = lru_cache(_REMEMBERED)(self._new_filter)

    @cached_property
    def assumed(self) -> dict[str, str]:
        network = self.cluster.network
        return {
            **self.release.assumptions,
            "region": self.cluster.region,
            "kubernetesVersion": self.cluster.version,
            "facts": "catalogue" if self._is_catalogue else "account",
            "catalogueDate": self.facts.date or "an unknown date",
            "pricesDate": self._prices_in(self.cluster.region).date or "an unknown date",
            "networkPlugin": network.plugin,
            "networkPluginMode": network.mode or "none",
            "networkPolicy": network.policy or "none",
            "networkDataplane": network.dataplane or "none",
            "gallery": self.own_settings.gallery_in_use,
            "provisionMode": self.own_settings.provision_mode,
        }

    @cached_property
    def given(self) -> frozenset[str]:
        sources = {
            "region": self.settings.region or not self._is_catalogue,
            "kubernetesVersion": self.settings.kubernetes_version or self.facts.cluster.version,
        }
        return frozenset(name for name, source in sources.items() if source)

    @cached_property
    def findings(self) -> Sequence[Finding]:
        found = self._on_facts + [
            Finding.of(PRICES_MISSING, failure, "try again later") for failure in self.facts.price_failures
        ]
        found += self._prices_in(self.cluster.region).findings()
        if not self.own_settings.is_scriptless:
            message = "the bootstrapping service chooses what a node reserves, so allocatable is an estimate"
            found.append(Finding.of(AZURE_ALLOCATABLE_ESTIMATED, message))
        return found

    def resolve(self, node_class: Object, pool: NodePool, claim: ResolveConstraints) -> PoolPlan:
        assert isinstance(node_class, AKSNodeClass)
        context = self._launch_context(node_class, pool, claim)
        family = known_family(node_class, self.cluster.version)
        chooser = self._chooser(family, variant_of(node_class.spec), context.settings.gallery)
        if self._is_catalogue and (observed := observed_versions(node_class, chooser.wanted)):
            chooser = self._chooser(family, variant_of(node_class.spec), context.settings.gallery, observed)
        os_sku = chooser.family.os_sku if chooser.family else UNKNOWN
        fips = context.unless_placeholder("true" if node_class.spec.fips else None, "fipsMode")
        index = self._index(context.cluster.region, os_sku, fips)
        allowed, excluded = index.select(pool, self._narrowed(context))
        eligible_types, exclusion_reasons = self._filter_candidates(allowed, context, chooser)
        findings = (
            *unsupported.unsupported_features(node_class, self.cluster, self.own_settings, self.release),
            *unsupported.missing_ssh_key(node_class, self.cluster, self.facts),
            *launcherrors.unreadable_settings(node_class),
            *launcherrors.missing_subnet(node_class, self.cluster, self.facts),
            *launcherrors.missing_images(node_class, chooser, self.own_settings),
            *launcherrors.missing_cloud_data(node_class, chooser, self.cluster, self.facts, self.own_settings),
        )
        launches = () if has_errors(findings) else launches_of(context, eligible_types)
        too_large = tuple(launcherrors.oversized_custom_data(context, launches))
        return PoolPlan(
            cloud="azure",
            pool=pool,
            class_object=node_class,
            instance_types=tuple(eligible.instance_type for eligible in eligible_types),
            excluded=(*excluded, *exclusions(exclusion_reasons, node_class.source)),
            launches=() if too_large else launches,
            unknown=tuple(sorted(self._unknown(context, eligible_types))),
            quote=partial(self._prices_in(context.cluster.region).quote, _CHARGES),
            findings=findings + too_large,
            boot_labels=context.aks_labels() | {labels.EFFECTIVE_OS_SKU: family.name if family else UNKNOWN},
        )

    def _launch_context(
        self, node_class: AKSNodeClass, pool: NodePool, constraints: ResolveConstraints
    ) -> LaunchContext:
        """The default gallery and region are only assumptions, so manifests that contradict them override them."""
        cluster, settings = self.cluster, self.own_settings
        if node_class.spec.fips and settings.gallery is None:
            settings = replace(settings, gallery="shared")
        if "region" not in self.given:
            cluster = replace(cluster, region=region_for(pool.requirements(), cluster.region))
        return LaunchContext(cluster, settings, node_class, pool, constraints, self.release)

    def _new_chooser(
        self, family: Family | None, variant: Variant, gallery: str | None, observed: ImageVersions = ()
    ) -> ImageChooser:
        versions = dict(observed) or self.facts.image_versions
        return ImageChooser(family, variant, replace(self.own_settings, gallery=gallery), versions)

    def _new_filter(
        self, hardware: HardwareRequirements, chooser: ImageChooser, disk_gb: int, pods: int
    ) -> InstanceTypeFilter:
        return InstanceTypeFilter(hardware, chooser, Sizer(disk_gb, pods, self.settings.vm_memory_overhead_percent))

    def _new_index(self, region: str, os_sku: str, fips: str | None) -> TypeIndex:
        group = self.cluster.node_resource_group
        common = {labels.OS_SKU: os_sku, labels.CLUSTER: group if group == UNKNOWN else cluster_label(group)}
        common |= {labels.FIPS: fips} if fips else {}
        prices = self._prices_in(region)
        bare = candidates(replace(self.facts, region=region), common, self.release)
        found = (prices.priced(candidate, _CHARGES) for candidate in bare)
        return TypeIndex(found, labels.LABELS.well_known, as_karpenter=self.release.matches_as_karpenter)

    def _narrowed(self, context: LaunchContext) -> ResolveConstraints:
        """An unknown zone meets any requirement on zones, though it is surely not the zone that means "none"."""
        zone, constraints = context.requirements.get(ZONE), context.constraints
        if self._is_catalogue and zone and zone.only_value == labels.REGIONAL:
            return replace(constraints, requirements=constraints.requirements & _IN_NO_ZONE)
        return constraints

    def _filter_candidates(
        self, allowed: Sequence[Candidate], context: LaunchContext, chooser: ImageChooser
    ) -> tuple[list[EligibleInstanceType], list[tuple[str, ExclusionReason]]]:
        node_class, requests = context.node_class, context.constraints.requests
        hardware = HardwareRequirements.of(node_class, chooser.family)
        type_filter = self._filter(hardware, chooser, node_class.spec.os_disk_size_gb, context.max_pods)
        eligible_types, exclusion_reasons = [], []
        for candidate in allowed:
            result = type_filter.evaluate(candidate, self.sizes[candidate.name])
            if isinstance(result, ExclusionReason):
                exclusion_reasons.append((candidate.name, result))
            elif requests and not fits(requests, result.instance_type.allocatable):
                exclusion_reasons.append((candidate.name, _TOO_SMALL))
            else:
                eligible_types.append(result)
        return eligible_types, exclusion_reasons

    def _unknown(self, context: LaunchContext, eligible_types: Sequence[EligibleInstanceType]) -> Iterator[str]:
        yield from self.cluster.unknown(scriptless=self.own_settings.is_scriptless)
        if context.cluster.region == UNKNOWN:
            yield "cluster.region"
        if context.subnet_id == UNKNOWN:
            yield "cluster.subnet"
        if launcherrors.subnet_is_unverified(context.node_class, self.cluster, self.facts):
            yield "subnet"
        if any(eligible.choice.image.id == UNKNOWN for eligible in eligible_types):
            yield "image.id"
        if unlisted := next(
            (eligible.vm_size for eligible in eligible_types if eligible.vm_size.details is None), None
        ):
            yield from ("size.capabilities", "size.generation", "size.spot", "size.zones")
            if os_disk(unlisted, context.node_class) == UNKNOWN_DISK:
                yield "size.osDisk"
