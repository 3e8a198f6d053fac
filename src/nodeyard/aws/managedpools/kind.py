"""The AWSManagedMachinePool as a `ManagedPoolKind`. All but its schema is imported on first use."""

from collections.abc import Sequence

from msgspec.structs import replace

from nodeyard.apis.schema import Document, Kind
from nodeyard.apis.unknown import has_placeholder
from nodeyard.apis.unstructured import dig
from nodeyard.aws.managedpools.schema import AWSManagedMachinePool
from nodeyard.cloudprovider.managedpools import Compared, EditRule
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.model.managedpools import ControlPlaneSpec, MachinePoolPair, ManagedNodes
from nodeyard.rules.rule import Rule, declared_in

_BOOTSTRAP_GROUP = "bootstrap.cluster.x-k8s.io"


class CapaKind:
    cloud = "aws"
    model = AWSManagedMachinePool
    control_plane_kind = Kind("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane")
    related_kinds = (Kind(_BOOTSTRAP_GROUP, "EKSConfig"), Kind(_BOOTSTRAP_GROUP, "NodeadmConfig"))

    def read_control_plane(self, control_plane: Document) -> ControlPlaneSpec:
        values = (dig(control_plane.data, "spec", name) for name in ("region", "version"))
        return ControlPlaneSpec(*(v if v and isinstance(v, str) and not has_placeholder(v) else None for v in values))

    def region_named(self, pair: MachinePoolPair) -> str | None:
        from nodeyard.aws.managedpools.pool import CapaPool, region_of_zone

        return next(filter(None, map(region_of_zone, CapaPool(pair).placement[2])), None)

    def resolve(self, pair: MachinePoolPair, resolver: Resolver, siblings: Sequence[MachinePoolPair]) -> ManagedNodes:
        from nodeyard.aws.managedpools.pool import CapaPool
        from nodeyard.aws.managedpools.resolver import resolve
        from nodeyard.aws.managedpools.rules import findings_of
        from nodeyard.aws.rules.known import of_aws

        pool, own = CapaPool(pair), of_aws(resolver)
        others = [CapaPool(each) for each in siblings] if pool.spec.eks_nodegroup_name else []
        return replace(resolve(pool, own), findings=tuple(findings_of(pool, own, others)))

    @property
    def rules(self) -> Sequence[Rule]:
        from nodeyard.aws.managedpools import declarations

        return declared_in(declarations)

    def compared(self, pair: MachinePoolPair) -> Compared:
        from nodeyard.aws.managedpools.edits import compared

        return compared(pair)

    @property
    def edit_rules(self) -> Sequence[EditRule]:
        from nodeyard.aws.managedpools.edits import EDIT_RULES

        return EDIT_RULES
