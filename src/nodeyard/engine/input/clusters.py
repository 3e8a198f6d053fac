"""Turns a request into clusters, each with its objects, its settings and its cloud data.

Every verb starts from a `ClusterInput`, and only `read_cluster` makes one. Whatever else is learnt while a cluster is
read therefore belongs in a field here, where it reaches every verb and both sides of a diff. `selection` decides which
clusters there are; `planning.regions` settles the region where no setting names one.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.schema import Kind
from nodeyard.apis.skipped import Skipped
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.engine.input.discovery import with_module_settings
from nodeyard.engine.input.request import Request
from nodeyard.engine.input.selection import only_cluster, select_clusters
from nodeyard.engine.input.terraformplans import with_terraform_plans
from nodeyard.manifests.files import Text
from nodeyard.manifests.limits import MAX_PARSED_UNRELATED_FILES
from nodeyard.manifests.loading import Manifests
from nodeyard.manifests.relevance import may_hold_workloads, without_unrelated
from nodeyard.model.settings import Settings
from nodeyard.planning.config import Origin
from nodeyard.planning.dumps import dump_region, with_dump_version, without_observed
from nodeyard.planning.facts import live_facts, stored_facts, with_cluster
from nodeyard.planning.inputs import require_nodes
from nodeyard.planning.planner import Planner
from nodeyard.planning.repository.clusters import ClusterTable
from nodeyard.util.errors import InputError


class ClusterInput(Struct, frozen=True, kw_only=True, dict=True):
    request: Request
    # The name of its `[clusters]` table, or None if no table describes it.
    name: str | None
    manifests: Manifests
    settings: Settings
    # Where each setting came from, by the name of its flag.
    origins: Mapping[str, Origin]
    # These files of a large repository were not parsed, and may hold workloads or what goes with them.
    workload_texts: tuple[Text, ...] = ()

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        """The files and objects that may describe nodes, and that were not examined."""
        return self.manifests.skipped

    @cached_property
    def facts(self) -> Mapping[str, Facts]:
        """The cloud data of the account or of a file, by cloud. A cloud that has none uses its embedded catalogue.

        It is read on first use, so that a verb can refuse bad input before it calls a cloud.
        """
        return self.read_account() if self.request.live else stored_facts(self.settings)

    @cached_property
    def planner(self) -> Planner:
        return Planner(without_observed(self.manifests), self.settings, self.facts)

    @cached_property
    def observing_planner(self) -> Planner:
        """For a question about a running cluster. Offline, it takes what it can from a node class's status."""
        settings = self.settings if self.facts else with_dump_version(self.manifests, self.settings)
        return Planner(self.manifests, settings, self.facts)

    def read_account(self) -> Mapping[str, Facts]:
        with self.request.progress("Reading the account") as progress:
            return live_facts(self.manifests, self.settings, progress)


def resolve_inputs(request: Request, more_kinds: Iterable[Kind] = ()) -> list[ClusterInput]:
    """Every cluster of the request. `more_kinds` are read besides the kinds that describe nodes."""
    clusters = select_clusters(request)
    if "-" in request.paths:
        # Standard input can be read only once.
        only_cluster(clusters)
    return read_clusters(request, clusters, more_kinds)


def read_clusters(
    request: Request, tables: Sequence[ClusterTable], more_kinds: Iterable[Kind] = ()
) -> list[ClusterInput]:
    """A cluster that the user listed must describe nodes. Of those that were discovered, one is enough."""
    clusters = [read_cluster(request, table, more_kinds) for table in tables]
    if any(table.is_discovered for table in tables):
        require_any_nodes(request, clusters)
    options = request.reader.options
    if (options.values or options.set) and not request.reader.has_read_chart:
        fix = "pass a chart, or a folder with one that holds NodePools; --var fills placeholders"
        raise InputError("--values and --set are for Helm, and no chart was read", fix=fix)
    return clusters


def require_any_nodes(request: Request, clusters: Iterable[ClusterInput]) -> None:
    try:
        if not request.allow_empty:
            require_nodes(*(cluster.manifests for cluster in clusters))
    except InputError as error:
        raise InputError(error.cause, file=", ".join(request.paths) or None, fix=error.fix) from None


def resolve_input(request: Request, more_kinds: Iterable[Kind] = ()) -> ClusterInput:
    """The request's one cluster. Raises InputError if it has several."""
    return read_clusters(request, [only_cluster(select_clusters(request))], more_kinds)[0]


def read_cluster(
    request: Request, cluster: ClusterTable, more_kinds: Iterable[Kind] = (), texts: Iterable[Text] | None = None
) -> ClusterInput:
    """`texts` replace the contents of the cluster's paths, for a caller that has read them from elsewhere."""
    if request.manifests is None:
        cluster = with_module_settings(request, cluster)
        texts = cluster.texts(request.reader) if texts is None else texts
        cluster, texts = with_terraform_plans(cluster, texts, request.context)
    origins = dict(cluster.origins)
    for name in request.context.as_settings():
        if getattr(cluster.settings, name) is None:
            origins[name.replace("_", "-")] = Origin("context")
    cluster = replace(cluster, settings=with_cluster(cluster.settings, request.context))
    manifests = request.manifests
    workload_texts: tuple[Text, ...] = ()
    if manifests is None:
        texts = list(texts or ())
        if len(texts) > MAX_PARSED_UNRELATED_FILES:
            related = without_unrelated(texts, more_kinds)
            parsed = set(map(id, related))
            workload_texts = tuple(text for text in texts if id(text) not in parsed and may_hold_workloads(text))
            texts = related
        manifests = cluster.load_texts(texts, more_kinds, allow_empty=request.allow_empty or cluster.is_discovered)
    settings = cluster.settings
    if not (settings.region or settings.facts or request.live) and (region := dump_region(manifests, settings)):
        settings = replace(settings, region=region)
        origins["region"] = Origin("dump")
    return ClusterInput(
        request=request,
        name=cluster.name,
        manifests=manifests,
        settings=settings,
        origins=origins,
        workload_texts=workload_texts,
    )


def require_cluster_name(settings: Settings, origins: Mapping[str, Origin] = {}) -> None:
    """With `origins`, a name that only the input states is not enough: the user says which cluster is changed."""
    origin = origins.get("cluster-name")
    if settings.cluster_name is None or (origin and origin.source == "repository"):
        raise InputError("this command needs the cluster's name", fix="pass --cluster-name NAME")
