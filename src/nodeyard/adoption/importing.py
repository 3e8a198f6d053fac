"""Turns a cluster's pools into manifests fit to commit, with one list of what they do not carry."""

from dataclasses import dataclass

from nodeyard.apis.findings import Finding
from nodeyard.cloudprovider.adoption.objectnames import convert_apart
from nodeyard.cloudprovider.adoption.source import (
    ClusterAddress,
    ClusterApiOptions,
    Document,
    KarpenterOptions,
    PoolSource,
    ReadOptions,
    Target,
)
from nodeyard.planning.clouds import CLOUDS


@dataclass(frozen=True)
class Imported:
    pools: dict[str, list[Document]]
    """Each pool's documents are keyed by the name of the first, which is unique and safe as a file's name."""
    findings: list[Finding]


def pool_sources() -> list[PoolSource]:
    return [cloud.pool_source for cloud in CLOUDS]


def import_pools(source: PoolSource, cluster: ClusterAddress, target: Target, options: ClusterApiOptions) -> Imported:
    reading = source.read(cluster, ReadOptions(target))
    if target == "karpenter":
        wanted = KarpenterOptions(options.name_prefix, settings=cluster.settings)
        converted = convert_apart(reading.pools, lambda pool, stem: source.to_karpenter(pool, stem, wanted))
    else:
        converted = convert_apart(reading.pools, lambda pool, stem: source.to_cluster_api(pool, stem, options))
    pools = {
        pool.documents[0]["metadata"]["name"]: [_without_status(document) for document in pool.documents]
        for pool in converted
        if pool.documents
    }
    findings = dict.fromkeys([*(finding for pool in converted for finding in pool.findings), *reading.findings])
    return Imported(pools, sorted(findings, key=lambda finding: finding.object is None))


def _without_status(document: Document) -> Document:
    return {key: value for key, value in document.items() if key != "status"}
