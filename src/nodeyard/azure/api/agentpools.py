"""Reads a managed cluster and every agent pool of it."""

from msgspec import ValidationError

from nodeyard.apis.unstructured import Json, dig
from nodeyard.azure.api.endpoints import Endpoints
from nodeyard.azure.api.errors import calling
from nodeyard.azure.api.facts.cluster import cluster_info, read_managed_cluster
from nodeyard.azure.api.session import WHOLE_PAGES, ServicePrincipal, Session
from nodeyard.azure.pools.agentpool import AgentPool, ManagedCluster
from nodeyard.azure.pools.aso import with_canonical_enumerations
from nodeyard.azure.pools.credentials import StepCredentials
from nodeyard.azure.settings import AzureSettings
from nodeyard.cloudprovider.adoption.manifests import tidy
from nodeyard.cloudprovider.adoption.source import ClusterAddress, UnreadPool, check_deadline
from nodeyard.util.errors import CloudError


def read_agent_pools(
    address: ClusterAddress, credentials: StepCredentials | None, deadline: float | None
) -> tuple[ManagedCluster, list[AgentPool | UnreadPool]]:
    """Returns the cluster, and its pools in the order of their names."""
    session = _session(address.settings.of(AzureSettings), credentials)
    described = read_managed_cluster(session, address.name, address.resource_group)
    purpose = f"list the agent pools of {address.name!r}"
    pools = {}
    with calling(purpose):
        cluster = managed_cluster(described)
        for listed in session.containers.agent_pools.list(address.resource_group or "", address.name, **WHOLE_PAGES):
            check_deadline(deadline, purpose)
            pool = tidy(listed.as_dict())
            pools[pool["name"]] = _typed(pool["name"], pool.get("properties"), cluster)
    if not pools and cluster.properties.get("agentPoolProfiles"):
        raise CloudError(f"Azure: cannot {purpose}: the list is empty, yet the cluster has some")
    return cluster, [pools[name] for name in sorted(pools)]


def managed_cluster(described: Json) -> ManagedCluster:
    properties, info = tidy(described.get("properties") or {}), cluster_info(described)
    return ManagedCluster(
        name=described["name"],
        location=described["location"].replace(" ", ""),
        version=info.version,
        edge_zone=dig(described, "extendedLocation", "name"),
        autoscaler_profile=properties.get("autoScalerProfile", {}),
        info=info,
        properties=properties,
    )


def _typed(name: str, properties: object, cluster: ManagedCluster) -> AgentPool | UnreadPool:
    if not isinstance(properties, dict):
        return UnreadPool(name, f"agentpool/{name}", "Azure's reply has none of its properties")
    try:
        return AgentPool.of(name, with_canonical_enumerations(properties), cluster)
    except ValidationError as error:
        return UnreadPool(name, f"agentpool/{name}", f"Azure's reply is not as its API defines it ({error})")


def _session(settings: AzureSettings, credentials: StepCredentials | None) -> Session:
    endpoints = Endpoints.of(settings)
    if credentials is None:
        return Session(settings.subscription, endpoints=endpoints)
    principal = ServicePrincipal(credentials.tenant_id, credentials.client_id, credentials.client_secret)
    return Session(credentials.subscription_id or settings.subscription, principal=principal, endpoints=endpoints)
