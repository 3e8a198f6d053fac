"""AWS as a `Cloud`. All but the node class is imported on first use, to keep start-up short."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from nodeyard.apis.findings import Source
from nodeyard.aws.facts import AwsFacts
from nodeyard.aws.kinds import AutoModeKind, Ec2Kind
from nodeyard.aws.managedpools.kind import CapaKind
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass
from nodeyard.aws.settings import AwsSettings
from nodeyard.cloudprovider.cloud import RepairPolicy
from nodeyard.cloudprovider.identity import Provenance
from nodeyard.cloudprovider.resolver import Facts, Resolver
from nodeyard.model.pricelists import PriceList
from nodeyard.model.settings import Settings
from nodeyard.util.errors import needs_extra

if TYPE_CHECKING:
    from nodeyard.cloudprovider.adoption.source import PoolSource
    from nodeyard.cloudprovider.api import CloudApi, Progress

_TOLERATED = timedelta(minutes=30)

# A node with one of these conditions is replaced. All but `Ready` come from EKS's node monitoring agent.
_REPAIR_POLICIES = (
    RepairPolicy("Ready", "False", _TOLERATED),
    RepairPolicy("Ready", "Unknown", _TOLERATED),
    RepairPolicy("AcceleratedHardwareReady", "False", timedelta(minutes=10)),
    *(
        RepairPolicy(f"{part}Ready", "False", _TOLERATED)
        for part in ("ContainerRuntime", "Kernel", "Networking", "Storage")
    ),
)


class Aws:
    name = "aws"
    node_class = EC2NodeClass
    managed_kind = Ec2Kind()
    kinds = (managed_kind, AutoModeKind())
    pool_kinds = (CapaKind(),)
    repair_policies = _REPAIR_POLICIES
    orphan_age = timedelta(seconds=30)
    settings_group = AwsSettings
    facts_type = AwsFacts

    def names_region(self, region: str) -> bool:
        return re.fullmatch(r"[a-z]+(-[a-z]+)+-[0-9]+", region) is not None

    def catalogue(self, settings: Settings) -> Facts:
        from nodeyard.aws.catalogue import catalogue_facts

        return catalogue_facts(settings.region)

    def instance_type_names(self, facts: Facts) -> Sequence[str]:
        assert isinstance(facts, AwsFacts)
        return [found.name for found in facts.types]

    def family_of(self, instance_type: str) -> str:
        from nodeyard.aws.prices.book import family_of

        return family_of(instance_type)

    def foreign_facts(self, data: Any, settings: Settings) -> Facts | None:
        return None

    def provenance(self, facts: Facts) -> Provenance:
        assert isinstance(facts, AwsFacts)
        present = {
            "on-demand prices": facts.prices and not facts.prices_date,
            "spot prices": facts.spot_prices,
            "service CIDR": facts.cluster.cidr,
        }
        return Provenance(
            account=facts.account,
            region=facts.region,
            cluster=facts.cluster.name,
            missing=frozenset(name for name, value in present.items() if not value),
            failures=facts.price_failures,
        )

    def expected_account(self, settings: Settings) -> str | None:
        return settings.of(AwsSettings).account

    def resolver(self, facts: Facts, settings: Settings) -> Resolver:
        from nodeyard.aws.resolver import AwsResolver

        assert isinstance(facts, AwsFacts)
        return AwsResolver(facts, settings)

    def gates_needed(self, source: Source) -> dict[str, str]:
        from nodeyard.aws.nodeclass.kubelet import has_expressions

        if source.kind == EC2NodeClass.KIND and has_expressions(source):
            return {
                "NodeClassCEL": "turn it on in AWS_FEATURE_GATES, or a node class with an expression is never ready"
            }
        return {}

    @property
    def pool_source(self) -> "PoolSource":
        from nodeyard.aws.pools.source import EksSource

        return EksSource()

    def public_prices(
        self, regions: Sequence[str], settings: Settings, today: str, progress: "Progress | None"
    ) -> dict[str, PriceList]:
        from nodeyard.aws.prices.feeds import read_feeds

        return read_feeds(regions, settings.of(AwsSettings).aws_prices_endpoint, today, progress)

    def connect(self, settings: Settings) -> "CloudApi":
        with needs_extra("aws", "Reaching AWS"):
            from nodeyard.aws.api.live import LiveAws
        return LiveAws(settings)
