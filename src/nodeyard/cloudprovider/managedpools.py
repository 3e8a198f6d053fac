"""One Cluster API kind of managed pool, with all that differs between such kinds.

`planning/managedpools.py` decodes each object by its kind's `model`, pairs it with its MachinePool, chooses the region
and calls `resolve`. `planning/diff/managedpools.py` compares two sides by the kind's `edit_rules`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

from msgspec import Struct

from nodeyard.apis.findings import FieldPath
from nodeyard.apis.schema import Document, Kind, Object
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.model.managedpools import ControlPlaneSpec, MachinePoolPair, ManagedNodes
from nodeyard.rules.rule import Rule

# An edit is applied to the running nodes or to none of them; replaces them; replaces them or not, depending on the
# account; or is refused by a webhook or by the cloud.
EditEffect: TypeAlias = Literal["in-place", "replace", "may-replace", "refused"]


class EditRule(Struct, frozen=True):
    """A row of a kind's table of edits. The first row that applies to a changed value decides."""

    # This is a path such as `scaling.minSize` within `Compared.values`, or within the MachinePool's `spec` if
    # `of_machine_pool` is set. It covers all that is under it.
    field: str
    effect: EditEffect
    # This is a sentence without its capital and its full stop.
    reason: str
    # This links to the upstream page or source file that decides the effect.
    source: str
    # If this is set, the row applies only where it holds for the old and the new pair.
    when: Callable[[MachinePoolPair, MachinePoolPair], bool] | None = None
    of_machine_pool: bool = False
    # The field is in the control plane's `spec`. An edit there that no row covers is not listed under the pool.
    of_control_plane: bool = False


class Compared(Struct, frozen=True):
    """The settings of a pool as plain data with their defaults filled in, so that writing a default is no edit."""

    values: Mapping[str, Any]
    # This is where they stand in the infrastructure object.
    at: FieldPath = ("spec",)


class ManagedPoolKind(Protocol):
    @property
    def cloud(self) -> str:
        """The name of its cloud."""

    @property
    def model(self) -> type[Object]:
        """The schema, which must reject what the CRD rejects and nothing else."""

    @property
    def control_plane_kind(self) -> Kind: ...

    @property
    def related_kinds(self) -> Sequence[Kind]:
        """The other kinds that `resolve` reads, as plain documents."""

    def read_control_plane(self, control_plane: Document) -> ControlPlaneSpec:
        """The document has not been validated, so any of its values may have any type."""

    def region_named(self, pair: MachinePoolPair) -> str | None:
        """The region that the pool's own zones show, which counts where the control plane states none."""

    def resolve(self, pair: MachinePoolPair, resolver: Resolver, siblings: Sequence[MachinePoolPair]) -> ManagedNodes:
        """The pool's nodes, with the findings of all the kind's rules. An error is a finding, never an exception.

        `resolver` is the cloud's own, for the control plane's region and Kubernetes version. `siblings` are all the
        pairs of this kind in the same Cluster, in order of name, with `pair` among them.
        """

    @property
    def rules(self) -> Sequence[Rule]:
        """The rules that it reports and that are declared nowhere else."""

    def compared(self, pair: MachinePoolPair) -> Compared: ...

    @property
    def edit_rules(self) -> Sequence[EditRule]:
        """A changed value that no row covers is reported as not compared."""
