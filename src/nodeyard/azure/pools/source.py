"""AKS as a source of existing pools. `--help` reads its attributes, so the mappings are imported on use."""

from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.azure.pools.credentials import read_step_credentials
from nodeyard.cloudprovider.adoption.description import Disk, PoolDescription
from nodeyard.cloudprovider.adoption.source import (
    ClusterAddress,
    ClusterApiOptions,
    Converted,
    KarpenterOptions,
    Reading,
    ReadOptions,
    UnreadPool,
)
from nodeyard.model.managedpools import MachinePoolPair
from nodeyard.model.plan import PoolPlan
from nodeyard.model.settings import Settings
from nodeyard.util.errors import needs_extra


class AksSource:
    service = "aks"
    pool_kind = "agentpool"
    provider = "azure"
    needs_resource_group = True
    setting_names: tuple[str, ...] = ("subscription", "azure-arm-endpoint", "azure-authority-host")
    karpenter_setting_names: tuple[str, ...] = ("karpenter-version",)

    def read(self, cluster: ClusterAddress, options: ReadOptions) -> Reading[AgentPool]:
        with needs_extra("azure", "reading AKS agent pools"):
            from nodeyard.azure.api.agentpools import read_agent_pools

        from nodeyard.azure.pools.importing.cluster import cluster_findings, planning_settings

        secret = options.credentials.step if options.credentials else None
        credentials = None if secret is None else read_step_credentials(secret)
        managed_cluster, pools = read_agent_pools(cluster, credentials, options.deadline)
        wanted = [pool for pool in pools if options.wanted(pool.name)]
        return Reading(
            [pool for pool in wanted if not isinstance(pool, UnreadPool)],
            unread=[pool for pool in wanted if isinstance(pool, UnreadPool)],
            unwanted=[pool.name for pool in pools if not options.wanted(pool.name)],
            findings=cluster_findings(managed_cluster) if options.target == "karpenter" else (),
            settings=planning_settings(managed_cluster),
        )

    def to_cluster_api(self, pool: AgentPool, stem: str, options: ClusterApiOptions) -> Converted:
        from nodeyard.azure.pools.importing.clusterapi import to_cluster_api

        return to_cluster_api(pool, stem, options)

    def to_karpenter(self, pool: AgentPool, stem: str, options: KarpenterOptions) -> Converted:
        from nodeyard.azure.pools.importing.karpenter import to_karpenter

        return to_karpenter(pool, stem, options)

    def describe(self, pool: AgentPool, settings: Settings) -> PoolDescription:
        from nodeyard.azure.pools.importing.description import describe

        return describe(pool, settings)

    def describe_declared(self, pair: MachinePoolPair, settings: Settings) -> PoolDescription:
        from nodeyard.azure.pools.importing.description import describe_declared

        return describe_declared(pair, settings)

    def planned_disks(self, plan: PoolPlan) -> tuple[Disk, ...]:
        from nodeyard.azure.pools.importing.description import planned_disks

        return planned_disks(plan)
