"""EKS as a source of existing pools. `--help` reads its attributes, so the mappings are imported on use."""

from nodeyard.aws.pools.credentials import SignIn, sign_in_from
from nodeyard.aws.pools.nodegroup import CAPACITY_TYPES, NodeGroup
from nodeyard.cloudprovider.adoption.description import Disk, NodeSize, PoolDescription
from nodeyard.cloudprovider.adoption.source import (
    ClusterAddress,
    ClusterApiOptions,
    Converted,
    KarpenterOptions,
    Reading,
    ReadOptions,
)
from nodeyard.model.plan import PoolPlan
from nodeyard.model.settings import Settings
from nodeyard.util.errors import needs_extra


class EksSource:
    service = "eks"
    provider = "aws"
    needs_resource_group = False
    setting_names: tuple[str, ...] = ()
    karpenter_setting_names: tuple[str, ...] = ()

    def read(self, cluster: ClusterAddress, options: ReadOptions) -> Reading[NodeGroup]:
        sign_in = sign_in_from(options.credentials) if options.credentials else SignIn()
        with needs_extra("aws", "reading EKS node groups"):
            from nodeyard.aws.api.nodegroups import NodeGroupReader

        return NodeGroupReader(cluster, sign_in, options).read()

    def to_cluster_api(self, pool: NodeGroup, stem: str, options: ClusterApiOptions) -> Converted:
        from nodeyard.aws.pools.clusterapi import to_cluster_api

        return to_cluster_api(pool, stem, options)

    def to_karpenter(self, pool: NodeGroup, stem: str, options: KarpenterOptions) -> Converted:
        from nodeyard.aws.pools.karpenter import to_karpenter

        return to_karpenter(pool, stem, options)

    def describe(self, pool: NodeGroup, settings: Settings) -> PoolDescription:
        return PoolDescription(
            node_label=("eks.amazonaws.com/nodegroup", pool.name),
            capacity_type=CAPACITY_TYPES.get(pool.capacity_type, pool.capacity_type),
            nodes=pool.desired_size or 0,
            sizes=tuple(map(NodeSize, pool.instance_types)),
            labels=pool.labels,
            taints=pool.taints,
        )

    def planned_disks(self, plan: PoolPlan) -> tuple[Disk, ...]:
        return ()
