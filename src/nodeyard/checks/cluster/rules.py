"""Runs the rules that compare NodePools with the workloads beside them. Read `pods` next."""

from collections.abc import Iterator, Sequence

from nodeyard.apis.findings import Finding
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Document
from nodeyard.checks.cluster.addons import AddOns
from nodeyard.checks.cluster.evictions import blocking_budgets, protected_pods, vain_annotations
from nodeyard.checks.cluster.pods import PoolNodes, Workload, read_workload
from nodeyard.manifests.loading import Manifests
from nodeyard.model.settings import Settings
from nodeyard.planning.clouds import CLOUDS


def cluster_findings(
    manifests: Manifests, documents: Sequence[Document], companions: Sequence[Document], settings: Settings
) -> Iterator[Finding]:
    """`documents` are the workloads, and `companions` the objects that say how they are scaled and evicted."""
    pools = [PoolNodes(pool) for pool in manifests.of(NodePool)]
    if not pools:
        return
    workloads: list[Workload] = []
    unreadable: list[Document] = []
    for document in (*documents, *(each for each in companions if each.kind == "DaemonSet")):
        if workload := read_workload(document):
            workloads.append(workload)
        else:
            unreadable.append(document)
    yield from protected_pods(workloads, pools)
    yield from vain_annotations(workloads, pools)
    yield from blocking_budgets(companions, workloads, unreadable, pools, settings.release(CLOUDS[0].name))
    add_ons = AddOns(companions, workloads, is_all_read=all(each.kind != "DaemonSet" for each in unreadable))
    by_name = {(found.KIND, found.name): found for found in manifests.objects}
    found: list[Finding] = []
    for nodes in pools:
        reference = nodes.pool.node.node_class_ref
        found += add_ons.findings(nodes, by_name.get((reference.kind, reference.name)), settings)
    # NodePools that share a node class or an add-on repeat its findings.
    yield from dict.fromkeys(found)
