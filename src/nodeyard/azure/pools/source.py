"""AKS as a source of existing pools. `--help` reads its attributes, so the mappings are imported on use."""

from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.azure.pools.credentials import read_step_credentials
from nodeyard.cloudprovider.adoption.description import Disk, NodeSize, NodeTaint, PoolDescription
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


class AksSource:
    service = "aks"
    provider = "azure"
    needs_resource_group = True
    setting_names: tuple[str, ...] = ("subscription", "azure-arm-endpoint", "azure-authority-host")
    karpenter_setting_names: tuple[str, ...] = ("karpenter-version",)

    def read(self, cluster: ClusterAddress, options: ReadOptions) -> Reading[AgentPool]:
        with needs_extra("azure", "reading AKS agent pools"):
            from nodeyard.azure.api.agentpools import read_agent_pools

        secret = options.credentials.step if options.credentials else None
        pools = read_agent_pools(cluster, None if secret is None else read_step_credentials(secret), options.deadline)
        return Reading(
            [pool for pool in pools if options.wanted(pool.name)],
            unwanted=[pool.name for pool in pools if not options.wanted(pool.name)],
        )

    def to_cluster_api(self, pool: AgentPool, stem: str, options: ClusterApiOptions) -> Converted:
        from nodeyard.azure.pools.clusterapi import to_cluster_api

        return to_cluster_api(pool, stem, options)

    def to_karpenter(self, pool: AgentPool, stem: str, options: KarpenterOptions) -> Converted:
        from nodeyard.azure.pools.karpenter import to_karpenter

        return to_karpenter(pool, stem, options.name_prefix, options.settings.release("azure"))

    def describe(self, pool: AgentPool, settings: Settings) -> PoolDescription:
        return PoolDescription(
            node_label=("kubernetes.azure.com/agentpool", pool.name),
            capacity_type="spot" if pool.properties.get("scaleSetPriority") == "Spot" else "on-demand",
            nodes=pool.count or 0,
            sizes=tuple(map(NodeSize, pool.sizes)),
            labels=pool.properties.get("nodeLabels") or {},
            taints=tuple(map(NodeTaint.parse, pool.properties.get("nodeTaints") or [])),
            is_linux=pool.properties.get("osType", "Linux") == "Linux",
            is_system=pool.properties.get("mode") == "System",
        )

    def planned_disks(self, plan: PoolPlan) -> tuple[Disk, ...]:
        return ()
