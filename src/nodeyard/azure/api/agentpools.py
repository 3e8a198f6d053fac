"""Reads every agent pool of a managed cluster."""

from nodeyard.azure.api.endpoints import Endpoints
from nodeyard.azure.api.errors import calling
from nodeyard.azure.api.facts.cluster import read_managed_cluster
from nodeyard.azure.api.session import WHOLE_PAGES, ServicePrincipal, Session
from nodeyard.azure.pools.agentpool import AgentPool, ManagedCluster
from nodeyard.azure.pools.aso import with_canonical_enumerations
from nodeyard.azure.pools.credentials import StepCredentials
from nodeyard.azure.settings import AzureSettings
from nodeyard.cloudprovider.adoption.manifests import tidy
from nodeyard.cloudprovider.adoption.source import ClusterAddress, check_deadline
from nodeyard.util.errors import CloudError


def read_agent_pools(
    address: ClusterAddress, credentials: StepCredentials | None, deadline: float | None
) -> list[AgentPool]:
    session = _session(address.settings.of(AzureSettings), credentials)
    cluster = read_managed_cluster(session, address.name, address.resource_group)
    purpose = f"list the agent pools of {address.name!r}"
    pools = {}
    with calling(purpose):
        owner = ManagedCluster(cluster["name"], cluster["location"].replace(" ", ""))
        group = address.resource_group or ""
        for listed in session.containers.agent_pools.list(group, address.name, **WHOLE_PAGES):
            check_deadline(deadline, purpose)
            pool = tidy(listed.as_dict())
            properties = with_canonical_enumerations(pool.get("properties", {}))
            pools[pool["name"]] = AgentPool.of(pool["name"], properties, owner)
    if not pools and cluster.get("properties", {}).get("agentPoolProfiles"):
        raise CloudError(f"Azure: cannot {purpose}: the list is empty, yet the cluster has some")
    return [pools[name] for name in sorted(pools)]


def _session(settings: AzureSettings, credentials: StepCredentials | None) -> Session:
    endpoints = Endpoints.of(settings)
    if credentials is None:
        return Session(settings.subscription, endpoints=endpoints)
    principal = ServicePrincipal(credentials.tenant_id, credentials.client_id, credentials.client_secret)
    return Session(credentials.subscription_id or settings.subscription, principal=principal, endpoints=endpoints)
