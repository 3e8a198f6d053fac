"""Plans the Cluster API pools among manifests, each by its cloud's `ManagedPoolKind`.

Every MachinePool and infrastructure object is checked, even one that has errors or lacks its partner, so that one run
shows all that is wrong. Only a pair that the schemas accept is planned. A management cluster's manifests describe many
clusters, so each pair is resolved for the region and the version of its own control plane.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from nodeyard.apis.findings import Finding, Source, format_path, in_order
from nodeyard.apis.schema import Document, Kind
from nodeyard.apis.unstructured import dig
from nodeyard.capi.machinepool import read_machine_pool, unknown_machine_pool
from nodeyard.capi.pairing import MACHINE_POOL, Pairing, Surroundings, without_secret
from nodeyard.cloudprovider.cloud import Cloud
from nodeyard.cloudprovider.managedpools import ManagedPoolKind
from nodeyard.cloudprovider.resolver import Facts, Resolver
from nodeyard.manifests.invalid import read_document
from nodeyard.manifests.loading import Manifests
from nodeyard.model.managedpools import ControlPlaneSpec, MachinePoolPair, ManagedPoolPlan, PoolName
from nodeyard.model.settings import Settings
from nodeyard.planning.clouds import POOL_KINDS, cloud_of
from nodeyard.planning.facts import clouds_in
from nodeyard.planning.regions import resolver_in_region
from nodeyard.rules.facts import FACTS_MISSING
from nodeyard.util.errors import InputError
from nodeyard.util.versions import minor_of
from nodeyard.util.wording import quoted

# This stands in for the MachinePool of an infrastructure object that has none.
_ABSENT = Source()


class _Entry(NamedTuple):
    kind: ManagedPoolKind
    pair: MachinePoolPair
    is_planned: bool


class ManagedPools:
    def __init__(self, manifests: Manifests, pairing: Pairing, settings: Settings, facts: Mapping[str, Facts]) -> None:
        self._settings, self._facts, self._clouds = settings, facts, clouds_in(manifests)
        self._resolvers: dict[tuple[str, ControlPlaneSpec], Resolver] = {}
        self._read_findings: list[Finding] = []
        self._entries = list(self._read(manifests, pairing))
        self._names = {PoolName.of(owner.source) for owner in (*pairing.ambiguous, *(one for one, _ in pairing.pairs))}

    @property
    def plans(self) -> tuple[ManagedPoolPlan, ...]:
        return self._resolved[0]

    @property
    def unplanned(self) -> tuple[PoolName, ...]:
        """The pairs that have a schema error, or a placeholder for a whole part."""
        return tuple(sorted(self._names - {PoolName.of(plan.pair.machine_pool.source) for plan in self.plans}))

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self._resolved[1]

    def pairs_of(self, cloud: Cloud) -> list[MachinePoolPair]:
        return [entry.pair for entry in self._entries if entry.kind.cloud == cloud.name]

    def only_region(self, cloud: Cloud) -> str | None:
        """The region of the cloud's pools, if the manifests state one and no other."""
        regions = {self._place(entry).region for entry in self._entries if entry.kind.cloud == cloud.name} - {None}
        return regions.pop() if len(regions) == 1 else None

    def usual_resolver(self, cloud: Cloud) -> Resolver | None:
        """The one for the region and the version that most of the cloud's pools have."""
        places = Counter(self._place(entry) for entry in self._entries if entry.kind.cloud == cloud.name)
        return self._resolver(cloud, places.most_common(1)[0][0]) if places else None

    def _read(self, manifests: Manifests, pairing: Pairing) -> Iterator[_Entry]:
        machine_pools = {id(each): read_machine_pool(each) for each in manifests.documents_of([MACHINE_POOL])}
        self._read_findings += [finding for reading in machine_pools.values() for finding in reading.findings]
        surroundings = Surroundings([*manifests.documents, *manifests.context])
        owners: dict[int, list[Document]] = {}
        for owner, document in pairing.pairs:
            owners.setdefault(id(document), []).append(owner)
        for kind in POOL_KINDS:
            for document in manifests.documents_of([Kind.of(kind.model)]):
                infrastructure, findings, is_usable = read_document([kind.model], document)
                self._read_findings += findings
                if infrastructure is None:
                    continue
                if id(document) not in owners:
                    alone = MachinePoolPair(machine_pool=unknown_machine_pool(_ABSENT), infrastructure=infrastructure)
                    yield _Entry(kind, alone, is_planned=False)
                for owner in owners.get(id(document), ()):
                    reading = machine_pools[id(owner)]
                    assert reading.value
                    pair = MachinePoolPair(
                        machine_pool=reading.value,
                        infrastructure=infrastructure,
                        control_plane=surroundings.control_plane_of(owner, kind.control_plane_kind),
                        bootstrap=surroundings.bootstrap_of(owner),
                        related=surroundings.beside(owner, kind.related_kinds),
                    )
                    yield _Entry(kind, pair, is_usable and reading.is_usable)

    @cached_property
    def _resolved(self) -> tuple[tuple[ManagedPoolPlan, ...], tuple[Finding, ...]]:
        entries = sorted(self._entries, key=lambda entry: PoolName.of(entry.pair.machine_pool.source))
        clusters: dict[object, list[MachinePoolPair]] = {}
        for entry in entries:
            clusters.setdefault(_cluster_of(entry), []).append(entry.pair)
        plans = [self._plan(entry, clusters[_cluster_of(entry)]) for entry in entries]
        findings = [*self._read_findings, *(finding for plan in plans for finding in plan.findings)]
        findings += [finding for resolver in self._resolvers.values() for finding in resolver.findings]
        return (
            tuple(plan for entry, plan in zip(entries, plans, strict=True) if entry.is_planned),
            in_order(finding for finding in findings if finding.object != _ABSENT.object),
        )

    def _plan(self, entry: _Entry, siblings: list[MachinePoolPair]) -> ManagedPoolPlan:
        kind, pair, _ = entry
        place = self._place(entry)
        resolver = self._resolver(cloud_of(kind), place)
        region = resolver.assumed["region"]
        nodes = kind.resolve(pair, resolver, siblings)
        findings = list(nodes.findings)
        if place.region and place.region.lower() != region.lower():
            message = f"the catalogue has no region {quoted(place.region)}, so this pool is planned in {region}"
            source = (pair.control_plane or pair.infrastructure).source
            findings.append(source.finding(FACTS_MISSING, ("spec",), message, "check the region, or pass --live"))
        sources = pair.machine_pool.source, pair.infrastructure.source
        placeholders = [f"{source.object}:{format_path(path)}" for source in sources for path in source.unknown]
        nodes = replace(nodes, findings=in_order(findings), unknown=tuple(sorted({*nodes.unknown, *placeholders})))
        fields: dict[str, Any] = asdict(nodes)
        kept = replace(pair, bootstrap=without_secret(pair.bootstrap))
        return ManagedPoolPlan(**fields, cloud=kind.cloud, region=region, pair=kept)

    @staticmethod
    def _place(entry: _Entry) -> ControlPlaneSpec:
        kind, pair, _ = entry
        stated = kind.read_control_plane(pair.control_plane) if pair.control_plane else ControlPlaneSpec()
        version = None
        with suppress(ValueError):
            minor_of(stated.version or "")
            version = stated.version
        return ControlPlaneSpec(stated.region or kind.region_named(pair), version)

    def _resolver(self, cloud: Cloud, place: ControlPlaneSpec) -> Resolver:
        if (cloud.name, place) not in self._resolvers:
            facts = self._facts.get(cloud.name)
            settings = replace(self._settings, kubernetes_version=place.version or self._settings.kubernetes_version)
            try:
                in_region = replace(settings, region=place.region or settings.region)
                resolver = resolver_in_region(cloud, self._clouds, (), in_region, facts)
            except InputError:
                resolver = resolver_in_region(cloud, self._clouds, (), settings, facts)
            self._resolvers[cloud.name, place] = resolver
        return self._resolvers[cloud.name, place]


def _cluster_of(entry: _Entry) -> object:
    """An infrastructure object that has no MachinePool is in a cluster of its own."""
    source = entry.pair.machine_pool.source
    if not source.data:
        return id(entry.pair)
    return entry.kind, entry.pair.machine_pool.namespace, str(dig(source.data, "spec", "clusterName"))
