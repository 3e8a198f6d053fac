"""Audits a dump of a running cluster: settles it, describes its nodes, and ranks the edits that would save money.

Every prediction comes from `disruption.settling`, so an audit cannot disagree with `simulate` or with the operator.
Read `cluster.py`, `nodes.py` and `savings.py` next.
"""

from datetime import datetime

from msgspec.structs import replace

from nodeyard.apis.findings import in_order
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.disruption.methods import Methods, karpenter_methods, nodeyard_methods
from nodeyard.disruption.settling import EFFORT, Settlement, settle
from nodeyard.manifests.loading import Manifests
from nodeyard.model.schedulers import SchedulerName
from nodeyard.planning.audit.caveats import missing_kinds, simulation_limits
from nodeyard.planning.audit.cluster import RunningCluster, read_running
from nodeyard.planning.audit.migration import Migration, with_prices_of
from nodeyard.planning.audit.nodes import describe_nodes, stuck_nodes
from nodeyard.planning.audit.result import Audit, PendingPod, WhatIf, hourly, monthly
from nodeyard.planning.audit.savings import rank_savings
from nodeyard.planning.audit.whatif import edited_objects, with_edits
from nodeyard.planning.clouds import CLOUDS
from nodeyard.planning.planner import Planner
from nodeyard.planning.simulate.patches import with_drift
from nodeyard.planning.simulate.workloads.kinds import NODE
from nodeyard.releases.table import NODEYARD
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.util.errors import InputError

_MANY_PODS = 50_000
_RESOLVED_DRIFT = (
    "Drift that only the account can tell, such as from another image or subnet, is not simulated; `diff` reports it."
)


def audit(
    planner: Planner,
    scheduler: SchedulerName = "karpenter",
    at: datetime | None = None,
    edits: Manifests | None = None,
    *,
    has_every_kind: bool = False,
) -> Audit:
    """The manifests must have been loaded with `WORKLOAD_KINDS`. With `edits`, it is the edited cluster's audit."""
    if not (planner.manifests.documents_of([NODE]) or planner.manifests.of(NodeClaim)):
        fix = "pass a dump of a cluster or --context NAME; `simulate` is for manifests alone"
        raise InputError("the input holds no Node and no NodeClaim", fix=fix)
    cluster = read_running(planner, at)
    methods = _methods(planner, scheduler)
    caveats: list[str] = []
    unedited = migration = None
    if edits is not None:
        before = cluster.snapshot
        planner = Planner(with_edits(planner.manifests, edits), planner.settings, planner.facts)
        cluster = read_running(planner, before.now)
        methods = _methods(planner, scheduler)
        unedited = settle(with_prices_of(before, cluster.snapshot), methods, effort=_effort(before), explain=False)
        migration = Migration(edits, with_drift(before, cluster.snapshot))
        cluster = replace(cluster, snapshot=migration.drained())
        if before.claims and any(found.KIND.endswith("NodeClass") for found in edits.objects):
            caveats.append(_RESOLVED_DRIFT)
    settled = settle(cluster.snapshot, methods, effort=_effort(cluster.snapshot))
    nodes, costs = describe_nodes(cluster, settled)
    ranking = rank_savings(cluster, methods, settled, is_nodeyard=scheduler == NODEYARD)
    caveats += migration.caveats(settled) if migration else ()
    caveats += [
        *missing_kinds(planner.manifests, cluster, settled, has_every_kind),
        *simulation_limits(cluster, settled),
    ]
    pending = sorted(settled.pending, key=lambda each: each.pod.key)
    return Audit(
        cluster=planner.settings.cluster_name,
        at=cluster.snapshot.now,
        scheduler=scheduler,
        price=hourly(settled.price_before),
        settled_price=hourly(settled.price),
        best_price=hourly(ranking.best_price),
        settled_nodes=len(settled.nodes),
        is_settled=not settled.stopped,
        evictions=settled.evictions,
        nodes=nodes,
        pending=tuple(PendingPod(pod=each.pod.key, reason=each.reason) for each in pending),
        stuck=tuple(stuck_nodes(settled, planner.manifests.of(NodeClaim))),
        savings=ranking.savings,
        combined=ranking.combined,
        costs=costs,
        what_if=_what_if(edits, migration, cluster, unedited, settled) if edits and migration and unedited else None,
        caveats=(*caveats, *ranking.caveats),
        assumed=planner.assumed,
        findings=in_order(cluster.findings),
        skipped=planner.manifests.skipped,
    )


def _effort(snapshot: ClusterSnapshot) -> int:
    """Reading a very large dump takes half of the minute that an audit should, so its search gets half as much."""
    return EFFORT // 2 if len(snapshot.pods) > _MANY_PODS else EFFORT


def _methods(planner: Planner, scheduler: SchedulerName) -> Methods:
    if scheduler == NODEYARD:
        return nodeyard_methods()
    return karpenter_methods(planner.settings.release((planner.clouds or CLOUDS)[0].name))


def _what_if(
    edits: Manifests, migration: Migration, cluster: RunningCluster, unedited: Settlement, settled: Settlement
) -> WhatIf:
    saving = unedited.price - settled.price
    return WhatIf(
        objects=tuple(edited_objects(edits)),
        settled_price=hourly(unedited.price),
        saving=hourly(saving),
        monthly_saving=monthly(saving),
        replaced_nodes=tuple(sorted(migration.nodes)),
        stranded=tuple(migration.stranded(cluster, settled)),
    )
