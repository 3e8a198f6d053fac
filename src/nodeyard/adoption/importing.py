"""Turns the chosen pools of a cluster into manifests fit to commit, with what they do not carry.

`selection` chooses the pools. `engine.importing` then plans the manifests, to show the old beside the new.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from nodeyard.adoption.selection import Selection, controller_pool
from nodeyard.apis.findings import Finding
from nodeyard.apis.nodepool import REPLACES
from nodeyard.cloudprovider.adoption.description import PoolDescription
from nodeyard.cloudprovider.adoption.objectnames import convert_apart
from nodeyard.cloudprovider.adoption.source import (
    ClusterAddress,
    ClusterApiOptions,
    Converted,
    Document,
    KarpenterOptions,
    PoolSource,
    Reading,
    ReadOptions,
    Target,
)
from nodeyard.model.settings import Settings
from nodeyard.planning.clouds import CLOUDS
from nodeyard.planning.config import Layer, build_settings
from nodeyard.rules.adoption import IMPORT_CAVEAT, IMPORT_CONTROLLER_POOL, IMPORT_UNREAD

_KEEP_A_POOL = "keep one on-demand pool with two nodes, and pin Karpenter to it: it cannot run on its own nodes"


@dataclass(frozen=True)
class Imported:
    pools: dict[str, list[Document]]
    """Each pool's documents are keyed by the name of the first, which is unique and safe as a file's name."""
    findings: list[Finding]
    originals: Mapping[str, tuple[str, PoolDescription]]
    """These are the name and the description of the pool behind each key of `pools`."""
    settings: Settings
    """The manifests are to be planned with these."""

    @property
    def is_whole(self) -> bool:
        return all(finding.rule != IMPORT_UNREAD.id for finding in self.findings)


def pool_sources() -> list[PoolSource]:
    return [cloud.pool_source for cloud in CLOUDS]


def as_cluster_api(
    source: PoolSource, cluster: ClusterAddress, options: ClusterApiOptions, selection: Selection
) -> Imported:
    reading = _read(source, cluster, "capi", selection)
    converted = convert_apart(reading.pools, lambda pool, stem: source.to_cluster_api(pool, stem, options))
    chosen = [pool for pool in converted if selection.includes(pool.pool)]
    pools = {_key(pool): [_without_status(each) for each in pool.documents] for pool in chosen if pool.documents}
    settings, read = build_settings(Layer(reading.settings)), {pool.name: pool for pool in reading.pools}
    originals = {
        _key(each): (each.pool, source.describe(read[each.pool], settings)) for each in chosen if each.documents
    }
    return Imported(pools, _findings(chosen, reading, selection), originals, settings)


def as_karpenter(
    source: PoolSource, cluster: ClusterAddress, options: KarpenterOptions, selection: Selection
) -> Imported:
    reading = _read(source, cluster, "karpenter", selection)
    settings = replace(build_settings(Layer(reading.settings)), karpenter_version=cluster.settings.karpenter_version)
    described = {pool.name: source.describe(pool, settings) for pool in reading.pools}
    converted = convert_apart(reading.pools, lambda pool, stem: source.to_karpenter(pool, stem, options))
    kept, reason = (None if selection.pools else controller_pool(described, selection)) or (None, "")
    chosen = [pool for pool in converted if selection.includes(pool.pool) and pool.pool != kept]
    findings = _findings(chosen, reading, selection)
    if kept:
        message = f"the pool is left out, so that Karpenter's own pods keep their nodes: {reason}"
        fix = "pin Karpenter to it, and keep it"
        fix += "" if selection.skips(kept) else f"; or import it too, with --pool {kept} or --pool '*'"
        rule = IMPORT_CONTROLLER_POOL
        findings.insert(0, Finding(rule.id, rule.severity, message, fix, object=f"{source.pool_kind}/{kept}"))
    elif chosen:
        cause = "--pool chose the pools" if selection.pools else "no on-demand pool has two nodes that they tolerate"
        message = f"no pool was left out for Karpenter's own pods, because {cause}"
        findings.append(Finding.of(IMPORT_CONTROLLER_POOL, message, _KEEP_A_POOL))
    if chosen and options.widen:
        message = "widened NodePools allow larger nodes, so limits.nodes no longer bounds what they cost"
        findings.append(Finding.of(IMPORT_CAVEAT, message, "add limits.cpu"))
    written = [pool for pool in chosen if pool.documents]
    return Imported(
        {_key(pool): _marked(pool.documents, described[pool.pool]) for pool in written},
        findings,
        {_key(pool): (pool.pool, described[pool.pool]) for pool in written},
        settings,
    )


def _read(source: PoolSource, cluster: ClusterAddress, target: Target, selection: Selection) -> Reading[Any]:
    """A skipped pool is read too, if it can be, because it may be the one that stays for Karpenter's own pods."""
    wanted = Selection(selection.pools).includes
    reading = source.read(cluster, ReadOptions(target, wanted, selection.skips, finds_unmanaged=True))
    selection.require_known([*(pool.name for pool in (*reading.pools, *reading.unread)), *reading.unwanted])
    return reading


def _findings(chosen: Sequence[Converted], reading: Reading[Any], selection: Selection) -> list[Finding]:
    unread = [pool.finding for pool in reading.unread if selection.includes(pool.name)]
    return [*(finding for pool in chosen for finding in pool.findings), *reading.findings, *unread]


def _key(pool: Converted) -> str:
    return str(pool.documents[0]["metadata"]["name"])


def _marked(documents: Sequence[Document], old: PoolDescription) -> list[Document]:
    """The annotation tells `audit --with` which nodes the NodePool is to replace."""
    pool, *others = documents
    annotations = pool["metadata"].get("annotations", {}) | {REPLACES: "=".join(old.node_label)}
    return [pool | {"metadata": pool["metadata"] | {"annotations": annotations}}, *others]


def _without_status(document: Document) -> Document:
    return {key: value for key, value in document.items() if key != "status"}
