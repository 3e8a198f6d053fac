"""Reads the cloud data that some node classes need from an Azure subscription.

The subscription, region and cluster are read first, because every other call depends on them. The remaining calls run
in parallel. The operator asks again at each reconcile, so each answer is cached for a time that suits how often it
changes. Read `azure/facts.py` next for the shape of the result.
"""

import os
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from msgspec.structs import replace

from nodeyard.apis.unknown import has_placeholder
from nodeyard.apis.unstructured import Json
from nodeyard.azure.api.facts import galleries, network
from nodeyard.azure.api.facts.cluster import cluster_info, group_of, read_managed_cluster, read_tenant
from nodeyard.azure.api.facts.prices import read_prices
from nodeyard.azure.api.facts.sizes import read_quotas, read_sizes
from nodeyard.azure.api.session import Session
from nodeyard.azure.cluster import DEFAULT_VERSION
from nodeyard.azure.facts import AzureFacts, ClusterInfo, SizeFacts
from nodeyard.azure.families.table import family_of
from nodeyard.azure.images import NodeImage, images_are_unknown, node_images
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClass
from nodeyard.azure.pins import IMAGES_KEPT
from nodeyard.azure.prices import Prices
from nodeyard.azure.settings import AzureSettings
from nodeyard.azure.subnets import Subnet, subnet_error
from nodeyard.cloudprovider.api import Progress
from nodeyard.cloudprovider.instances import ImageSelectionError
from nodeyard.model.settings import Settings
from nodeyard.util.errors import CloudError, InputError
from nodeyard.util.parallel import read_parts
from nodeyard.util.singleflight import Cache

# Each read is keyed by the words that the progress display shows for it.
_Parts = dict[str, Callable[[], Any]]

_COMMUNITY_VERSION = re.compile(r"/CommunityGalleries/([^/]+)/images/([^/]+)/versions/([^/]+)", re.IGNORECASE)

_FIFTEEN_SECONDS, _FIVE_MINUTES, _TEN_MINUTES = timedelta(seconds=15), timedelta(minutes=5), timedelta(minutes=10)
_TWO_HOURS, _HALF_A_DAY = timedelta(hours=2), timedelta(hours=12)


class FactReader:
    def __init__(self, session: Session, settings: Settings, now: Callable[[], datetime]) -> None:
        self._session, self._settings, self._now = session, settings, now
        self._azure = settings.of(AzureSettings)
        self._cache, self._lists = Cache(now), Cache(now)
        # The group is kept once found, so that a cluster of the same name that is created later changes nothing.
        self._group = self._azure.resource_group
        self._last_prices = Prices({}, {})

    def subscription(self) -> str:
        """Raises if the environment and the settings disagree."""
        chosen, expected = os.environ.get("AZURE_SUBSCRIPTION_ID"), self._azure.subscription
        if chosen and expected and chosen.lower() != expected.lower():
            raise CloudError(
                f"Azure: AZURE_SUBSCRIPTION_ID is {chosen}, but the settings expect subscription {expected}; "
                "check that variable, or `subscription` in nodeyard.toml"
            )
        return self._session.subscription

    def forget_lists(self) -> None:
        self._lists = Cache(self._now)

    def lacks_version(self, facts: AzureFacts, image_id: str) -> bool:
        """Whether the community gallery has that version of an image, and it is newer than the facts' newest."""
        named = _COMMUNITY_VERSION.fullmatch(image_id)
        if named is None or (key := f"{named[1]}/{named[2]}") not in facts.image_versions:
            return False
        gallery, definition, version = named.groups()
        newest = facts.image_versions[key]
        read = partial(galleries.supersedes, self._session, facts.region, gallery, definition, version, newest)
        return version != newest and self._cache.get((image_id, newest), _FIFTEEN_SECONDS, read)

    def forget_quotas(self) -> None:
        self._cache.forget("quotas")

    def managed_cluster(self) -> Json:
        name = self._settings.cluster_name
        if name is None:
            raise InputError("Azure needs the cluster's name, or at least a region", fix="pass --cluster-name NAME")
        self.subscription()
        found = self._cache.get(
            "cluster", _FIVE_MINUTES, lambda: read_managed_cluster(self._session, name, self._group)
        )
        self._group = group_of(found)
        return found

    def region(self) -> str:
        given = self._settings.region
        if given and self._settings.cluster_name is None:
            return given.lower()
        cluster = self.managed_cluster()
        found = str(cluster["location"]).replace(" ", "").lower()
        if given and given.lower() != found:
            raise CloudError(f"Azure: the cluster {cluster['name']!r} is in {found}, not in {given}; check --region")
        return found

    def cluster(self) -> ClusterInfo:
        """Describes the managed cluster. The settings may override its node resource group and its subnet."""
        if self._settings.cluster_name is None:
            return ClusterInfo()
        found = cluster_info(self.managed_cluster())
        node_group = self._azure.node_resource_group or found.node_resource_group
        if not node_group:
            raise CloudError(f"Azure: the cluster {found.name!r} has no node resource group yet")
        return replace(found, node_resource_group=node_group, subnet_id=self._azure.subnet_id or found.subnet_id)

    def backend_pools(self, node_group: str, *, stale: Sequence[str] | None = None) -> tuple[str, ...]:
        """Returns the backend pools. If they equal `stale` they are read again, unless another thread has done so."""
        read = partial(network.read_backend_pools, self._session, node_group)
        if stale is not None and self._cache.get("pools", _TWO_HOURS, read) == tuple(stale):
            self._cache.forget("pools")
        return self._cache.get("pools", _TWO_HOURS, read)

    def read(self, classes: Sequence[AKSNodeClass], progress: Progress | None = None) -> AzureFacts:
        # These go first, so that the wrong credentials, name or region cost one call and give one message.
        subscription, region, cluster = self.subscription(), self.region(), self.cluster()
        if cluster.name is None:
            self._sizes(region)
        images, subnets = self._image_parts(classes, region, cluster), self._subnet_parts(classes, cluster)
        parts: _Parts = {
            "VM sizes": partial(self._sizes, region),
            "prices": partial(self._cache.get, "tried prices", _FIVE_MINUTES, partial(self._prices, region)),
            "quotas": partial(self._cache.get, "quotas", _TEN_MINUTES, partial(read_quotas, self._session, region)),
            **self._cluster_parts(cluster),
            **images,
            **subnets,
        }
        found = dict(zip(parts, read_parts(parts, progress), strict=True))
        if cluster.name:
            subnet_id, guid = found["virtual network"]
            cluster = replace(cluster, subnet_id=subnet_id, vnet_guid=guid, tenant=found["tenant"])
            cluster = replace(cluster, security_group=found["security group"], backend_pools=found["load balancers"])
        sizes, quotas, (prices, failures) = found["VM sizes"], found["quotas"], found["prices"]
        names = [vm_size.name for vm_size in sizes]
        return AzureFacts(
            subscription=subscription,
            region=region,
            date=f"{self._now():%Y-%m-%d}",
            cluster=cluster,
            sizes=sizes,
            prices={name: prices.on_demand[name] for name in names if name in prices.on_demand},
            spot_prices={name: prices.spot[name] for name in names if name in prices.spot},
            price_failures=failures,
            quotas={
                vm_size.family: quotas[vm_size.family.lower()] for vm_size in sizes if vm_size.family.lower() in quotas
            },
            image_versions={key: found[key] for key in images},
            subnets={key: found[key] for key in subnets},
        )

    def _sizes(self, region: str) -> tuple[SizeFacts, ...]:
        return self._lists.get("sizes", _HALF_A_DAY, lambda: read_sizes(self._session, region))

    def _prices(self, region: str) -> tuple[Prices, tuple[str, ...]]:
        """Reads prices, the only cloud data whose failure is a warning. After a failure the last prices are used."""
        try:
            self._last_prices = self._cache.get("prices", _HALF_A_DAY, lambda: read_prices(self._session, region))
        except CloudError as error:
            return self._last_prices, (str(error),)
        return self._last_prices, ()

    def _cluster_parts(self, cluster: ClusterInfo) -> _Parts:
        session, group, tenant = self._session, cluster.node_resource_group, self._azure.tenant or cluster.tenant
        if group is None:
            return {}
        reads: _Parts = {
            # A cluster with an identity of the user's own does not name its tenant.
            "tenant": lambda: tenant or read_tenant(session),
            "virtual network": lambda: network.read_cluster_subnet(session, group, cluster.subnet_id),
            "security group": lambda: network.read_security_group(session, group),
        }
        cached: _Parts = {what: partial(self._cache.get, what, _TWO_HOURS, read) for what, read in reads.items()}
        return cached | {"load balancers": partial(self.backend_pools, group)}

    def _subnet_parts(self, classes: Sequence[AKSNodeClass], cluster: ClusterInfo) -> _Parts:
        """A subnet that the cluster cannot use anyway is not looked up, since the credentials need not reach it."""

        def could_serve(subnet_id: str, subnet: Subnet) -> bool:
            group = cluster.node_resource_group or ""
            if subnet.subscription.lower() != self._session.subscription.lower():
                return False
            if cluster.name and not cluster.subnet_id:
                return subnet.is_managed(group)
            return subnet_error(subnet_id, cluster.subnet_id or "", group, None) is None

        named = {each.spec.vnet_subnet_id or "" for each in classes}
        return {
            one.lower(): partial(
                self._cache.get, one, _FIFTEEN_SECONDS, partial(network.subnet_exists, self._session, subnet)
            )
            for one in sorted(named)
            if not has_placeholder(one) and (subnet := Subnet.parse(one)) and could_serve(one, subnet)
        }

    def _image_parts(self, classes: Sequence[AKSNodeClass], region: str, cluster: ClusterInfo) -> _Parts:
        """Images are read for both Kubernetes versions, so that a snapshot taken for an upgrade also covers today."""
        versions = sorted({each for each in (self._settings.kubernetes_version, cluster.version) if each})
        return {
            image.key: partial(self._newest, image, region, family_of(each.spec, version).name)
            for each in classes
            if not images_are_unknown(each)
            for version in versions or [DEFAULT_VERSION]
            for image in node_images(each.spec, version, self._azure)
        }

    def _newest(self, image: NodeImage, region: str, family: str) -> str | None:
        """Returns the image's newest version. The answer that it has none is cached only briefly."""
        session, name = self._session, image.definition.name

        def read() -> str | None:
            if not self._azure.uses_shared_gallery:
                return galleries.newest_in_community(session, region, image.gallery, name)
            listed = self._lists.get(
                "shared gallery", _FIVE_MINUTES, lambda: galleries.newest_in_shared(session, region)
            )
            return listed.get((image.gallery, name))

        try:
            found = self._lists.get(image.key, IMAGES_KEPT, lambda: self._lists.get(image, _FIVE_MINUTES, read))
        except CloudError as error:
            raise ImageSelectionError(str(error), family=family, code=error.code) from error
        if found is None:
            self._lists.forget(image.key)
        return found
