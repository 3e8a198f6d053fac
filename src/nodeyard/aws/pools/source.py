"""EKS as a source of existing pools. `--help` reads its attributes, so the mappings are imported on use."""

from nodeyard.aws.pools.credentials import SignIn, sign_in_from
from nodeyard.aws.pools.nodegroup import NodeGroup
from nodeyard.cloudprovider.adoption.description import Disk, PoolDescription
from nodeyard.cloudprovider.adoption.source import (
    ClusterAddress,
    ClusterApiOptions,
    Converted,
    KarpenterOptions,
    Reading,
    ReadOptions,
)
from nodeyard.model.managedpools import MachinePoolPair
from nodeyard.model.plan import PoolPlan
from nodeyard.model.settings import Settings
from nodeyard.util.errors import needs_extra


class EksSource:
    service = "eks"
    pool_kind = "nodegroup"
    provider = "aws"
    needs_resource_group = False
    setting_names: tuple[str, ...] = ()
    karpenter_setting_names: tuple[str, ...] = ("karpenter-version",)

    def read(self, cluster: ClusterAddress, options: ReadOptions) -> Reading[NodeGroup]:
        sign_in = sign_in_from(options.credentials) if options.credentials else SignIn()
        with needs_extra("aws", "reading EKS node groups"):
            from nodeyard.aws.api.nodegroups import NodeGroupReader

        return NodeGroupReader(cluster, sign_in, options).read()

    def to_cluster_api(self, pool: NodeGroup, stem: str, options: ClusterApiOptions) -> Converted:
        from nodeyard.aws.pools.importing.clusterapi import to_cluster_api

        return to_cluster_api(pool, stem, options)

    def to_karpenter(self, pool: NodeGroup, stem: str, options: KarpenterOptions) -> Converted:
        from nodeyard.aws.pools.importing.karpenter import to_karpenter

        return to_karpenter(pool, stem, options)

    def describe(self, pool: NodeGroup, settings: Settings) -> PoolDescription:
        from nodeyard.aws.pools.importing.description import describe

        return describe(pool, settings.vm_memory_overhead_percent)

    def describe_declared(self, pair: MachinePoolPair, settings: Settings) -> PoolDescription:
        from nodeyard.aws.managedpools.pool import CapaPool

        return self.describe(CapaPool(pair).node_group, settings)

    def planned_disks(self, plan: PoolPlan) -> tuple[Disk, ...]:
        from nodeyard.aws.pools.importing.description import planned_disks

        return planned_disks(plan)
