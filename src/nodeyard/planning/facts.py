"""Reads each cloud's data from a file or from the live account."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from nodeyard.apis.schema import Kind, Object
from nodeyard.capi.pairing import pair_documents
from nodeyard.cloudprovider.cloud import Cloud
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.manifests.characters import REPLACEMENT, encoding_error
from nodeyard.manifests.files import read_file
from nodeyard.manifests.loading import Manifests
from nodeyard.model.settings import ClusterFacts, Settings
from nodeyard.planning.clouds import CLOUDS, INFRASTRUCTURE_KINDS
from nodeyard.planning.regions import settings_for

if TYPE_CHECKING:
    from nodeyard.cloudprovider.api import CloudApi, Progress
    from nodeyard.planning.managedpools import ManagedPools


def clouds_in(manifests: Manifests) -> list[Cloud]:
    """The clouds that have a node class or a managed pool among the manifests."""
    return [cloud for cloud in CLOUDS if node_classes_of(cloud, manifests) or _has_managed_pools(cloud, manifests)]


def _has_managed_pools(cloud: Cloud, manifests: Manifests) -> bool:
    return bool(manifests.documents_of(Kind.of(kind.model) for kind in cloud.pool_kinds))


def node_classes_of(cloud: Cloud, manifests: Manifests) -> list[Object]:
    return [found for kind in cloud.kinds for found in manifests.of(kind.model)]


def with_cluster(settings: Settings, cluster: ClusterFacts) -> Settings:
    """The settings, with what the cluster knows in place of those that were not given."""
    return replace(settings, **{k: v for k, v in cluster.as_settings().items() if getattr(settings, k) is None})


def stored_facts(settings: Settings) -> Mapping[str, Facts]:
    """Read the cloud data of the file that the settings name, by cloud."""
    if settings.facts is None:
        return {}
    from nodeyard.planning.snapshot import parse_facts

    text = read_file(Path(settings.facts))
    if REPLACEMENT in text:
        raise encoding_error("this line", settings.facts, text.count("\n", 0, text.index(REPLACEMENT)) + 1)
    return parse_facts(text, settings.facts, settings)


def with_price_lists(settings: Settings) -> Settings:
    """The settings, with the content of the file of prices that they name."""
    if settings.prices is None or settings.price_lists:
        return settings
    from nodeyard.pricing.file import parse_price_file

    return replace(settings, price_lists=parse_price_file(read_file(Path(settings.prices)), settings.prices))


def live_facts(manifests: Manifests, settings: Settings, progress: "Progress | None" = None) -> Mapping[str, Facts]:
    """Read what these manifests need from each account, by cloud."""
    in_use, facts = clouds_in(manifests), {}
    for cloud in in_use:
        own = settings_for(cloud, in_use, settings)
        if own.region is None and not node_classes_of(cloud, manifests):
            own = replace(own, region=_managed_pools(manifests).only_region(cloud))
        facts[cloud.name] = read_facts(cloud, cloud.connect(own), manifests, progress)
    return facts


def read_facts(cloud: Cloud, api: "CloudApi", manifests: Manifests, progress: "Progress | None") -> Facts:
    pools = _managed_pools(manifests).pairs_of(cloud) if _has_managed_pools(cloud, manifests) else []
    return api.read_facts(node_classes_of(cloud, manifests), progress, pools)


def _managed_pools(manifests: Manifests) -> "ManagedPools":
    from nodeyard.planning.managedpools import ManagedPools

    return ManagedPools(manifests, pair_documents(manifests, INFRASTRUCTURE_KINDS), Settings(), {})
