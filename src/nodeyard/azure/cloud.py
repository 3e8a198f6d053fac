"""Azure as a `Cloud`. Everything but the node class is imported on first use, to keep start-up short."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from nodeyard.apis.findings import Source
from nodeyard.azure.facts import AzureFacts
from nodeyard.azure.kinds import AksKind
from nodeyard.azure.managedpools.kinds import AsoManagedPoolKind, AzureManagedPoolKind
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClass
from nodeyard.azure.settings import AzureSettings
from nodeyard.cloudprovider.cloud import RepairPolicy
from nodeyard.cloudprovider.identity import Provenance
from nodeyard.cloudprovider.resolver import Facts, Resolver
from nodeyard.model.pricelists import PriceList
from nodeyard.model.settings import Settings
from nodeyard.util.errors import needs_extra

if TYPE_CHECKING:
    from nodeyard.cloudprovider.adoption.source import PoolSource
    from nodeyard.cloudprovider.api import CloudApi, Progress

_TOLERATED = timedelta(minutes=10)

# A node is replaced for these Node conditions. `PreemptionScheduled` is a spot instance's eviction notice. Karpenter's
# Azure provider lists its repair policies in `pkg/cloudprovider/cloudprovider.go`.
_REPAIR_POLICIES = (
    RepairPolicy("Ready", "False", _TOLERATED),
    RepairPolicy("Ready", "Unknown", _TOLERATED),
    RepairPolicy("kubernetes.azure.com/NodeHealthy", "False", timedelta()),
    RepairPolicy("PreemptionScheduled", "True", timedelta()),
)


class Azure:
    name = "azure"
    node_class = AKSNodeClass
    managed_kind = AksKind()
    kinds = (managed_kind,)
    pool_kinds = (AzureManagedPoolKind(), AsoManagedPoolKind())
    repair_policies = _REPAIR_POLICIES
    orphan_age = timedelta(minutes=5)
    settings_group = AzureSettings
    facts_type = AzureFacts

    def names_region(self, region: str) -> bool:
        return re.fullmatch(r"[A-Za-z][A-Za-z0-9]+", region) is not None

    def catalogue(self, settings: Settings) -> Facts:
        from nodeyard.azure.catalogue import catalogue_facts

        return catalogue_facts(settings.region)

    def instance_type_names(self, facts: Facts) -> Sequence[str]:
        assert isinstance(facts, AzureFacts)
        return [vm_size.name for vm_size in facts.sizes]

    def family_of(self, instance_type: str) -> str:
        from nodeyard.azure.prices import series_of

        return series_of(instance_type)

    def foreign_facts(self, data: Any, settings: Settings) -> Facts | None:
        from nodeyard.azure.instancetype.skus import facts_from_listing

        region = settings.region if self.names_region(settings.region or "") else None
        return facts_from_listing(data, region, settings.facts)

    def provenance(self, facts: Facts) -> Provenance:
        assert isinstance(facts, AzureFacts)
        present = {"on-demand prices": facts.prices, "spot prices": facts.spot_prices}
        return Provenance(
            account=facts.subscription,
            region=facts.region,
            cluster=facts.cluster.name,
            resource_group=facts.cluster.resource_group,
            missing=frozenset(name for name, value in present.items() if not value),
            failures=facts.price_failures,
        )

    def expected_account(self, settings: Settings) -> str | None:
        return settings.of(AzureSettings).subscription

    def resolver(self, facts: Facts, settings: Settings) -> Resolver:
        from nodeyard.azure.resolver import AzureResolver

        assert isinstance(facts, AzureFacts)
        return AzureResolver(facts, settings)

    def gates_needed(self, source: Source) -> dict[str, str]:
        return {}

    @property
    def pool_source(self) -> "PoolSource":
        from nodeyard.azure.pools.source import AksSource

        return AksSource()

    def public_prices(
        self, regions: Sequence[str], settings: Settings, today: str, progress: "Progress | None"
    ) -> dict[str, PriceList]:
        from nodeyard.azure.pricefeed import read_feed

        return read_feed(regions, settings.of(AzureSettings).azure_prices_endpoint, today, progress)

    def connect(self, settings: Settings) -> "CloudApi":
        with needs_extra("azure", "Reaching Azure"):
            from nodeyard.azure.api.live import LiveAzure
        return LiveAzure(settings)
