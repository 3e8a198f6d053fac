"""The pure side of a cloud. Only `public_prices` and what `connect` returns read a network."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from nodeyard.apis.findings import Source
from nodeyard.apis.schema import Object
from nodeyard.cloudprovider.identity import Provenance
from nodeyard.cloudprovider.kinds import NodeClassKind
from nodeyard.cloudprovider.managedpools import ManagedPoolKind
from nodeyard.cloudprovider.resolver import Facts, Resolver
from nodeyard.model.pricelists import PriceList
from nodeyard.model.settings import Settings, SettingsGroup

if TYPE_CHECKING:
    from nodeyard.cloudprovider.adoption.source import PoolSource
    from nodeyard.cloudprovider.api import CloudApi, Progress


class RepairPolicy(Struct, frozen=True):
    """A state of one of a Node's conditions, and how long it may last before the node is repaired."""

    condition: str
    status: str
    tolerated: timedelta


class Cloud(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def kinds(self) -> Sequence[NodeClassKind]: ...

    @property
    def managed_kind(self) -> NodeClassKind:
        """The one of its kinds that our operator manages."""

    @property
    def node_class(self) -> type[Object]:
        """The model of that kind."""

    @property
    def pool_kinds(self) -> Sequence[ManagedPoolKind]:
        """Its Cluster API kinds of managed pool."""

    @property
    def settings_group(self) -> type[SettingsGroup]: ...

    @property
    def facts_type(self) -> type[Facts]: ...

    def names_region(self, region: str) -> bool:
        """Whether `region` has the form of this cloud's regions, whether or not the catalogue has it."""

    def catalogue(self, settings: Settings) -> Facts:
        """The embedded facts for the region of `settings`, or a default one. Raises InputError if it has none."""

    def instance_type_names(self, facts: Facts) -> Sequence[str]: ...

    def family_of(self, instance_type: str) -> str:
        """The name by which `family-discount-percent` knows the instance type."""

    def foreign_facts(self, data: Any, settings: Settings) -> Facts | None:
        """Facts from JSON that the cloud's own tools print, or None if `data` is not that."""

    def provenance(self, facts: Facts) -> Provenance: ...

    def expected_account(self, settings: Settings) -> str | None:
        """The account or subscription that the settings name."""

    def resolver(self, facts: Facts, settings: Settings) -> Resolver:
        """Settings override the facts. Raises InputError where they cannot go together."""

    def gates_needed(self, source: Source) -> Mapping[str, str]:
        """The feature gates that an object needs for the values that it holds, each with the reason."""

    @property
    def repair_policies(self) -> Sequence[RepairPolicy]: ...

    @property
    def orphan_age(self) -> timedelta:
        """How old an instance that no NodeClaim names must be before it is collected."""

    @property
    def pool_source(self) -> "PoolSource":
        """The managed service whose existing NodePools can be imported."""

    def public_prices(
        self, regions: Sequence[str], settings: Settings, today: str, progress: "Progress | None"
    ) -> dict[str, PriceList]:
        """Download each region's prices, with no credentials and no SDK. Raises CloudError unless all arrive."""

    def connect(self, settings: Settings) -> "CloudApi":
        """The effectful side. Imports the SDK, and makes no call yet."""
