"""CAPZ's two kinds as `ManagedPoolKind`s. All but their schemas is imported on first use, to keep start-up short."""

from collections.abc import Sequence
from functools import cached_property

from nodeyard.apis.schema import Document, Kind
from nodeyard.azure.managedpools.schema import ASO_POOL, MANAGED_POOL
from nodeyard.capi.names import INFRASTRUCTURE_GROUP
from nodeyard.cloudprovider.managedpools import Compared, EditRule
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.model.managedpools import ControlPlaneSpec, MachinePoolPair, ManagedNodes
from nodeyard.rules.rule import Rule, declared_in


class _CapzKind:
    cloud = "azure"
    related_kinds: Sequence[Kind] = ()

    def read_control_plane(self, control_plane: Document) -> ControlPlaneSpec:
        from nodeyard.azure.managedpools.controlplane import read_control_plane

        read = read_control_plane(control_plane)
        return ControlPlaneSpec(read.region, read.version)

    def region_named(self, pair: MachinePoolPair) -> str | None:
        """Azure's zones are bare numbers, so they name no region."""
        return None

    @property
    def rules(self) -> Sequence[Rule]:
        from nodeyard.azure.managedpools.rules import declarations

        return declared_in(declarations)


class AzureManagedPoolKind(_CapzKind):
    model = MANAGED_POOL
    control_plane_kind = Kind(INFRASTRUCTURE_GROUP, "AzureManagedControlPlane")

    def resolve(self, pair: MachinePoolPair, resolver: Resolver, siblings: Sequence[MachinePoolPair]) -> ManagedNodes:
        from nodeyard.azure.managedpools import capz, resolving

        return resolving.resolve(pair, resolver, siblings, capz.read_pool, capz.admission_findings(pair))

    def compared(self, pair: MachinePoolPair) -> Compared:
        from nodeyard.azure.managedpools.compared import of_managed_pool

        return of_managed_pool(pair)

    @cached_property
    def edit_rules(self) -> Sequence[EditRule]:
        from nodeyard.azure.managedpools.edits import managed_pool_rows

        return managed_pool_rows()


class AsoManagedPoolKind(_CapzKind):
    model = ASO_POOL
    control_plane_kind = Kind(INFRASTRUCTURE_GROUP, "AzureASOManagedControlPlane")

    def resolve(self, pair: MachinePoolPair, resolver: Resolver, siblings: Sequence[MachinePoolPair]) -> ManagedNodes:
        from nodeyard.azure.managedpools import aso, resolving

        return resolving.resolve(pair, resolver, siblings, aso.read_pool, aso.admission_findings(pair))

    def compared(self, pair: MachinePoolPair) -> Compared:
        from nodeyard.azure.managedpools.compared import of_aso_pool

        return of_aso_pool(pair)

    @cached_property
    def edit_rules(self) -> Sequence[EditRule]:
        from nodeyard.azure.managedpools.edits import aso_pool_rows

        return aso_pool_rows()
