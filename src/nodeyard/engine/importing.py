"""The verb `import`: a cluster's pools as manifests, which are then planned and checked."""

from dataclasses import dataclass

from msgspec.structs import replace

from nodeyard.adoption.comparison import Comparison, NewPool, compare, differences
from nodeyard.adoption.importing import Imported, as_cluster_api, as_karpenter
from nodeyard.adoption.selection import Selection
from nodeyard.apis.findings import Finding
from nodeyard.checks.runner import checked_plan
from nodeyard.cloudprovider.adoption.source import (
    ClusterAddress,
    ClusterApiOptions,
    Document,
    KarpenterOptions,
    PoolSource,
)
from nodeyard.manifests.files import Text
from nodeyard.manifests.formats.writing import dump_manifests
from nodeyard.planning.inputs import load_from
from nodeyard.planning.planner import Planner
from nodeyard.rules.adoption import IMPORT_CAVEAT
from nodeyard.util.errors import InputError


@dataclass(frozen=True)
class ImportWarning:
    """One finding, with every pool or object that it was made of. With none, it is about the whole import."""

    finding: Finding
    objects: tuple[str, ...]


@dataclass(frozen=True)
class ImportResult:
    pools: dict[str, list[Document]]
    comparisons: list[Comparison]
    warnings: list[ImportWarning]
    is_whole: bool
    """It is False if a chosen pool could not be read."""


def import_pools(
    source: PoolSource, cluster: ClusterAddress, options: ClusterApiOptions | KarpenterOptions, selection: Selection
) -> ImportResult:
    if isinstance(options, ClusterApiOptions):
        imported = as_cluster_api(source, cluster, options, selection)
    else:
        imported = as_karpenter(source, cluster, options, selection)
    comparisons, findings = _compared(source, imported) if imported.originals else ([], [])
    return ImportResult(imported.pools, comparisons, _each_once([*imported.findings, *findings]), imported.is_whole)


def _compared(source: PoolSource, imported: Imported) -> tuple[list[Comparison], list[Finding]]:
    """Plan the very text that is printed, with the embedded catalogue."""
    texts = [Text(f"{name}.yaml", dump_manifests(documents)) for name, documents in imported.pools.items()]
    try:
        plan = checked_plan(Planner(load_from(texts, imported.settings), imported.settings))
    except InputError as error:
        message = f"the new nodes are not compared with the old: {error.cause}"
        return [], [Finding.of(IMPORT_CAVEAT, message, "run plan --live on the manifests")]
    comparisons = []
    findings = [_of_check(finding) for finding in plan.findings if finding.severity != "note"]
    for pool in plan.pools:
        if pool.name in imported.originals:
            name, old = imported.originals[pool.name]
            new = NewPool.of_node_pool(pool, source.planned_disks(pool))
            comparisons.append(compare(name, old, new))
            findings += differences(f"{source.pool_kind}/{name}", old, new)
    # Cluster API objects leave the running nodes as they are, and the converter has named what they do not hold.
    for managed in plan.managed_pools:
        name, old = imported.originals[managed.name]
        declared = source.describe_declared(managed.pair, imported.settings)
        comparisons.append(compare(name, old, NewPool.of_machine_pool(managed, declared)))
    return comparisons, findings


def _of_check(finding: Finding) -> Finding:
    """The manifests are printed all the same, so even an error of `check` is a warning of `import`."""
    prefix = "check reports an error: " if finding.severity == "error" else ""
    return replace(finding, severity="warning", message=prefix + finding.message, file=None, line=None)


def _each_once(findings: list[Finding]) -> list[ImportWarning]:
    """Those of single pools come first, then those of the whole import, and errors last, where they are seen."""
    alike: dict[tuple[str, str, str | None], list[Finding]] = {}
    for finding in findings:
        alike.setdefault((finding.rule, finding.message, finding.fix), []).append(finding)
    merged = (
        ImportWarning(each[0], tuple(dict.fromkeys(finding.object for finding in each if finding.object)))
        for each in alike.values()
    )
    return sorted(merged, key=lambda warning: (warning.finding.severity == "error", not warning.objects))
