"""The verb `audit`: why each node of a running cluster is still there, and which edits would save how much."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.nodeoverlay import NodeOverlay
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Kind
from nodeyard.checks.suppression import Suppressor
from nodeyard.engine.input.clusters import ClusterInput, read_cluster, resolve_input
from nodeyard.engine.input.request import Request
from nodeyard.manifests.dumps import Dump
from nodeyard.manifests.files import Text
from nodeyard.manifests.loading import Manifests
from nodeyard.model.schedulers import SchedulerName
from nodeyard.model.settings import Settings
from nodeyard.planning.audit.audit import audit as audit_cluster
from nodeyard.planning.audit.result import Audit
from nodeyard.planning.clouds import KINDS
from nodeyard.planning.dumps import dump_region
from nodeyard.planning.inputs import load_from
from nodeyard.planning.repository.clusters import cluster_with_paths, require_known, table_for_cluster_name
from nodeyard.planning.simulate.workloads import kinds
from nodeyard.planning.simulate.workloads.kinds import WORKLOAD_KINDS
from nodeyard.sources.entries import Entry
from nodeyard.sources.reader import Context
from nodeyard.util.errors import InputError
from nodeyard.util.timestamps import parse_timestamp
from nodeyard.util.wording import quoted

# `--context` reads these. A workload is known by its pods, and a Secret or a ConfigMap is never asked for.
_LISTED_KINDS = (
    *(Kind.of(NodePool), Kind.of(NodeClaim), Kind.of(NodeOverlay)),
    *(Kind.of(kind.model) for kind in KINDS),
    *(kinds.NODE, kinds.POD, kinds.DAEMON_SET, kinds.PDB, kinds.NAMESPACE, kinds.CSI_NODE, *kinds.STORAGE),
)


def audit(
    request: Request,
    scheduler: SchedulerName = "karpenter",
    at: datetime | str | None = None,
    edited: Sequence[str] = (),
) -> Audit:
    """`edited` are the paths of manifests that replace the cluster's objects. Suppressed findings are dropped."""
    now = None if at is None else _time(at)
    # A cluster that has yet to move to Karpenter has no NodePool, and gets its first ones from the edits.
    request = replace(request, allow_empty=request.allow_empty or bool(edited))
    context = request.context_name if not request.paths and request.manifests is None else None
    if context:
        now = now or datetime.now(UTC).replace(microsecond=0)
        cluster = _read_from_context(request, context)
    else:
        cluster = resolve_input(request, WORKLOAD_KINDS)
    edits = _read_edits(cluster, edited) if edited else None
    cluster = _in_region_of_dump(cluster, edits) if edits else cluster
    result = audit_cluster(cluster.observing_planner, scheduler, now, edits, has_every_kind=bool(context))
    suppressor = Suppressor(cluster.settings.ignore, {**cluster.manifests.texts, **(edits.texts if edits else {})})
    return replace(result, findings=tuple(suppressor.unsuppressed(result.findings)))


def _in_region_of_dump(cluster: ClusterInput, edits: Manifests) -> ClusterInput:
    """Only a node class tells which cloud a dump's region is of."""
    settings = cluster.settings
    if settings.region or settings.facts or cluster.request.live:
        return cluster
    both = replace(cluster.manifests, objects=(*cluster.manifests.objects, *edits.objects))
    return replace(cluster, settings=replace(settings, region=dump_region(both, settings)))


def _time(at: datetime | str) -> datetime:
    found = parse_timestamp(at if isinstance(at, str) else at.isoformat())
    if found is None or not 2000 <= found.year < 3000:
        raise InputError(f"--at {quoted(str(at))} is not a time with its zone", fix="write it as 2026-12-31T09:00:00Z")
    return found.astimezone(UTC)


def _read_from_context(request: Request, context: str) -> ClusterInput:
    from nodeyard.kube.dump import list_objects

    require_known(request.clusters, list(request.config.clusters))
    name = next(iter(request.clusters), None) or table_for_cluster_name(request.config, *request.flags)
    table = cluster_with_paths(request.config, name, (), *request.flags)
    wanted: dict[str, list[str]] = {}
    for kind in _LISTED_KINDS:
        wanted.setdefault(kind.group, []).append(kind.name)
    file = f"<context {context}>"
    dump = Dump(file)
    with request.progress("Reading the cluster") as progress:
        list_objects(context, wanted, dump.add, progress)
    return read_cluster(request, table, WORKLOAD_KINDS, [Text(file, "", dump=dump)])


def _read_edits(cluster: ClusterInput, paths: Sequence[str]) -> Manifests:
    settings = cluster.settings
    texts = cluster.request.reader.read(map(Entry, paths), Context(settings.var, settings.kubernetes_version))
    edits = load_from(texts, replace(settings, built_in_pools=Settings().built_in_pools), WORKLOAD_KINDS)
    if not (edits.objects or edits.documents or edits.rejected):
        message = "--with holds no NodePool, node class, workload or PodDisruptionBudget"
        raise InputError(message, file=", ".join(paths), fix="check the path and whatever rendered it")
    return edits
