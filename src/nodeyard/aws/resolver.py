"""Resolve a NodePool and its `EC2NodeClass` into instance types and launch templates.

The NodePool's requirements select candidates from an index of offerings. Each candidate is then sized and given an AMI,
or excluded with a reason, and the eligible ones are grouped into launch templates. The resolver calls no API, so
offline commands and the operator get the same answer. Indexes and sizes are cached, because many NodePools share them.
Read `prepared`, `instancetype` and `launchtemplate.launches` next.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import TypeAlias

from msgspec import Struct

from nodeyard.apis import labels
from nodeyard.apis.findings import Finding, has_errors
from nodeyard.apis.nodeclaim import ResolveConstraints
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Object
from nodeyard.apis.unknown import UNKNOWN
from nodeyard.aws import labels as aws
from nodeyard.aws.account import Account
from nodeyard.aws.ami.findings import use_findings, why_no_image
from nodeyard.aws.ami.images import IMAGE_TERMS, architecture_and_variant
from nodeyard.aws.facts import AwsFacts, TypeFacts
from nodeyard.aws.families.family import Variant
from nodeyard.aws.instancetype.instancetypes import HardwareRequirements
from nodeyard.aws.instancetype.offerings import OfferingBuilder, OfferingKey, why_not_offered, why_reservations_exclude
from nodeyard.aws.instancetype.sizing import Size, Sizing
from nodeyard.aws.launchtemplate.launches import (
    CapacityOptions,
    Eligible,
    EligibleInstanceType,
    Launches,
    RecentLaunches,
)
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass
from nodeyard.aws.nodeclass.kubelet import KUBELET
from nodeyard.aws.prepared import PreparedClass, prepare
from nodeyard.aws.prices.book import price_book
from nodeyard.aws.prices.volumes import volume_charges
from nodeyard.aws.rules.declarations import KUBELET_INVALID
from nodeyard.aws.settings import AwsSettings
from nodeyard.model.instancetypes import Candidate, InstanceType
from nodeyard.model.plan import ExclusionReason, Launch, PoolPlan, exclusions
from nodeyard.model.selection import TypeIndex
from nodeyard.model.settings import Settings
from nodeyard.pricing.book import Charges
from nodeyard.releases.table import newest_release
from nodeyard.rules.facts import SELECTOR_MATCHES_NOTHING
from nodeyard.rules.nodepool import INVALID_LABEL
from nodeyard.util.recent import RecentResults
from nodeyard.util.wording import some

# This many offering keys and sizings are cached. Each has an entry for every instance type, so this bounds memory.
_CACHE_SIZE = 16


_Hardware: TypeAlias = tuple[str, Variant]
# This is what became of a candidate, with its architecture and variant if it came as far as needing an image.
_Outcome: TypeAlias = tuple[EligibleInstanceType | ExclusionReason, _Hardware | None]


class _Filtered(Struct, frozen=True):
    """A NodePool's candidates, split into the eligible and the excluded."""

    eligible: Eligible
    reasons: Sequence[tuple[str, ExclusionReason]]
    hardware: Collection[_Hardware]


class _FilterCache(Struct):
    """What is known for node classes that size, price and boot every instance type alike.

    A candidate is known by its identity, which is safe because the cache's key holds the index that keeps it.
    """

    outcomes: dict[int, _Outcome] = {}
    selections: dict[tuple[int, ...], _Filtered] = {}


class _InstanceTypeCache:
    """The instance types of one offering key, with what each NodePool would otherwise compute again for them."""

    def __init__(self, facts: AwsFacts, offering_key: OfferingKey) -> None:
        candidates = OfferingBuilder(facts, offering_key).candidates()
        as_karpenter = offering_key.release.matches_as_karpenter
        matched = aws.LABELS.well_known - (_undefined_labels(offering_key) if as_karpenter else set())
        self.index = TypeIndex(candidates, matched, as_karpenter=as_karpenter)
        # The key is the identity of a candidate's offerings, which is safe because the index keeps every candidate
        # that it returns.
        self._capacity_options: dict[int, CapacityOptions] = {}

    def capacity_options(self, candidate: Candidate) -> CapacityOptions:
        key = id(candidate.offerings)
        if key not in self._capacity_options:
            self._capacity_options[key] = frozenset((o.capacity_type, o.reservation) for o in candidate.offerings)
        return self._capacity_options[key]


def _undefined_labels(offering_key: OfferingKey) -> set[str]:
    """Karpenter says nothing of these labels, not even that they are absent, so no requirement on them excludes."""
    group = offering_key.placement_group
    if group is None:
        return {aws.PLACEMENT_GROUP_ID, aws.PLACEMENT_GROUP_PARTITION}
    return set() if group.strategy in ("partition", UNKNOWN) else {aws.PLACEMENT_GROUP_PARTITION}


class AwsResolver:
    def __init__(self, facts: AwsFacts, settings: Settings) -> None:
        self.account = account = Account.of(facts, settings)
        self.facts, self.settings, self.version = account.facts, settings, account.version
        self.prices = price_book(self.facts, settings)
        self.given, self.findings = account.given, (*account.findings, *self.prices.findings())
        self._own_settings = settings.of(AwsSettings)
        self._instance_type_cache = lru_cache(_CACHE_SIZE)(partial(_InstanceTypeCache, self.facts))
        self._filter_cache = lru_cache(_CACHE_SIZE)(self._empty_filter_cache)
        self._sizes = lru_cache(_CACHE_SIZE)(self._empty_size_cache)
        self._recent = RecentLaunches()
        self._prepared: RecentResults[PreparedClass] = RecentResults(1)

    @property
    def assumed(self) -> Mapping[str, str]:
        facts = self.facts
        return {
            **self.settings.release("aws").assumptions,
            "region": facts.region,
            "kubernetesVersion": self.version,
            "facts": "account" if facts.account else "catalogue",
            "catalogueDate": facts.date,
            "pricesDate": self.prices.date or facts.date,
        }

    @cached_property
    def types(self) -> Mapping[str, TypeFacts]:
        return {found.name: found for found in self.facts.types}

    def resolve(self, node_class: Object, pool: NodePool, constraints: ResolveConstraints) -> PoolPlan:
        assert isinstance(node_class, EC2NodeClass)
        prepared = self._prepared.get((id(node_class), node_class), partial(prepare, node_class, self.account))
        offering_key = self._offering_key(prepared, pool)
        cache = self._instance_type_cache(offering_key)
        candidates, excluded = cache.index.select(pool, constraints)
        charges = volume_charges(node_class.spec, prepared.family, self.prices.volumes)
        found = self._filter(prepared, offering_key, cache, candidates, pool, charges)
        findings = [
            *prepared.findings,
            *use_findings(node_class, prepared.images, found.hardware),
            *_failed_expressions(node_class, found.reasons),
            *subnets_outside(pool, node_class, offering_key),
            *(_node_class_label(pool) if offering_key.release.matches_as_karpenter else ()),
        ]
        launches: tuple[Launch, ...] = ()
        if found.eligible.types and not has_errors(findings):
            templates = Launches(self.account, prepared, pool, constraints, found.eligible, self._recent)
            findings += templates.findings()
            launches = () if has_errors(findings) else templates.launches
        return PoolPlan(
            cloud="aws",
            pool=pool,
            class_object=node_class,
            instance_types=found.eligible.instance_types,
            excluded=(*excluded, *exclusions(found.reasons, node_class.source)),
            launches=launches,
            unknown=prepared.unknown,
            quote=partial(self.prices.quote, charges),
            findings=tuple(findings),
        )

    def _offering_key(self, prepared: PreparedClass, pool: NodePool) -> OfferingKey:
        selections, wanted = prepared.selections, pool.requirements()
        reserves = self.settings.gate("ReservedCapacity")
        reservations = selections.reservations_for(wanted, aws.RESERVATION_KEYS) if reserves else ()
        release = self.account.release
        # A NodePool that selects on a later label is planned with it. `planning/releases.py` reports that.
        later = frozenset(key for key in newest_release(release).labels - release.labels if not wanted.get(key))
        build = prepared.family.windows_build
        return OfferingKey(build, selections.zones, reservations, selections.placement_group, release, later)

    @staticmethod
    def _empty_size_cache(hardware: HardwareRequirements, sizing: Sizing) -> dict[str, Size | ExclusionReason]:
        return {}

    @staticmethod
    def _empty_filter_cache(*key: Hashable) -> _FilterCache:
        return _FilterCache()

    def _size_or_reason(self, prepared: PreparedClass, facts: TypeFacts) -> Size | ExclusionReason:
        overhead = self.settings.vm_memory_overhead_percent
        try:
            return prepared.hardware.exclusion_reason(facts) or prepared.sizing.size(
                facts, overhead, self._own_settings
            )
        except ValueError as error:
            return ExclusionReason(str(error), "class", KUBELET)

    def _filter(
        self,
        prepared: PreparedClass,
        offering_key: OfferingKey,
        cache: _InstanceTypeCache,
        candidates: Sequence[Candidate],
        pool: NodePool,
        charges: Charges,
    ) -> _Filtered:
        wanted = pool.requirements()
        # Karpenter gives only amd64 instance types the label of a Windows system.
        needs_windows = bool(prepared.family.windows_build) and not wanted.allows(labels.OS, None)
        checks_reservations = bool(offering_key.reservations) and offering_key.release.matches_as_karpenter
        sizes = self._sizes(prepared.hardware, prepared.sizing)
        image_for = lru_cache(prepared.images.for_hardware)

        def outcome(candidate: Candidate) -> _Outcome:
            name = candidate.name
            if not candidate.offerings:
                return why_not_offered(self.facts, offering_key, self.types[name]), None
            if checks_reservations and (reason := why_reservations_exclude(name, offering_key, wanted)):
                return reason, None
            if needs_windows and candidate.labels[labels.ARCH] != "amd64":
                return ExclusionReason(f"cannot run {prepared.family.name}", "class", IMAGE_TERMS), None
            if name not in sizes:
                sizes[name] = self._size_or_reason(prepared, self.types[name])
            size = sizes[name]
            if isinstance(size, ExclusionReason):
                return size, None
            hardware = architecture_and_variant(candidate.labels)
            image = image_for(*hardware)
            if image is None:
                return why_no_image(prepared.node_class, prepared.images, *hardware), hardware
            capacity, allocatable = prepared.disk.added_to(size)
            priced = self.prices.priced(candidate, charges)
            sized = InstanceType.sized(priced, capacity, allocatable, aws.is_exotic(name, capacity))
            return EligibleInstanceType(sized, size, image, cache.capacity_options(candidate)), hardware

        # The key must hold all that `outcome` reads.
        of_class = (
            prepared.hardware,
            prepared.sizing,
            prepared.disk.key,
            prepared.images,
            prepared.node_class.spec.alias,
        )
        known = self._filter_cache(
            cache, of_class, charges, needs_windows, tuple(wanted) if checks_reservations else None
        )
        selection = tuple(map(id, candidates))
        if (found := known.selections.get(selection)) is None:
            for candidate in candidates:
                if id(candidate) not in known.outcomes:
                    known.outcomes[id(candidate)] = outcome(candidate)
            if len(known.selections) >= _CACHE_SIZE:
                known.selections.clear()
            found = known.selections[selection] = _split(candidates, [known.outcomes[each] for each in selection])
        return found


def _split(candidates: Sequence[Candidate], outcomes: Sequence[_Outcome]) -> _Filtered:
    results = [(candidate.name, result) for candidate, (result, _) in zip(candidates, outcomes, strict=True)]
    return _Filtered(
        eligible=Eligible([result for _, result in results if isinstance(result, EligibleInstanceType)]),
        reasons=[(name, result) for name, result in results if isinstance(result, ExclusionReason)],
        hardware={hardware for _, hardware in outcomes if hardware},
    )


def _failed_expressions(node_class: EC2NodeClass, reasons: Sequence[tuple[str, ExclusionReason]]) -> Iterator[Finding]:
    failure = next((reason for _, reason in reasons if reason.path == KUBELET), None)
    if failure:
        fix = "make it give a number that is not negative on every instance type, with max() if need be"
        yield node_class.source.finding(KUBELET_INVALID, KUBELET, failure.reason, fix)


def _node_class_label(pool: NodePool) -> Iterator[Finding]:
    """The CRD allows this key, and `pkg/apis/v1/nodepool_validation.go` of kubernetes-sigs/karpenter then does not."""
    for term in pool.terms():
        if term.requirement.key == aws.NODE_CLASS:
            message = f"the label {aws.NODE_CLASS} is Karpenter's to set, so the NodePool never becomes ready"
            yield pool.source.finding(INVALID_LABEL, term.path, message, "remove it; nodeClassRef names the node class")


def subnets_outside(pool: NodePool, node_class: EC2NodeClass, offering_key: OfferingKey) -> Iterator[Finding]:
    wanted = pool.requirements()
    zones = [zone for zone, _ in offering_key.zones or ()]
    allowed = [wanted.allows(labels.ZONE, z) and wanted.allows(aws.ZONE_ID, i) for z, i in offering_key.zones or ()]
    if zones and not any(allowed) and wanted.allows(labels.ZONE, UNKNOWN):
        path = next(term.path for term in pool.terms() if term.requirement.key in (labels.ZONE, aws.ZONE_ID))
        message = (
            f"the subnets of {node_class.name} are in {some(zones, 6)}, and the NodePool allows none of those zones"
        )
        fix = "allow one of them, or select a subnet in a zone that the NodePool allows"
        yield pool.source.finding(SELECTOR_MATCHES_NOTHING, path, message, fix)
