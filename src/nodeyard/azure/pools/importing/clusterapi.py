"""An agent pool as a MachinePool and an AzureASOManagedMachinePool whose resource is only read."""

from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.azure.pools.aso import API_VERSION, agent_pool_spec
from nodeyard.azure.pools.conversionwarnings import conversion_warnings
from nodeyard.capi.names import (
    AGENT_POOL,
    AKS_AUTOSCALER,
    AKS_GROUP,
    INFRASTRUCTURE_GROUP,
    INFRASTRUCTURE_POOL,
    RECONCILE_POLICY,
)
from nodeyard.capi.objects import machine_pool, metadata
from nodeyard.cloudprovider.adoption.manifests import tidy
from nodeyard.cloudprovider.adoption.objectnames import object_name, short_name
from nodeyard.cloudprovider.adoption.source import ClusterApiOptions, Converted


def to_cluster_api(pool: AgentPool, stem: str, options: ClusterApiOptions) -> Converted:
    warnings = conversion_warnings(pool, f"a {AGENT_POOL}")
    name, owner = object_name(f"{options.name_prefix}{pool.cluster.name}-{stem}"), short_name(pool.cluster.name)
    resource = {
        "apiVersion": f"{AKS_GROUP}/{API_VERSION}",
        "kind": AGENT_POOL,
        "metadata": {"name": name, "annotations": {RECONCILE_POLICY: "skip"}},
        "spec": {"azureName": pool.name, "owner": {"name": owner}, **agent_pool_spec(pool.properties, warnings)},
    }
    infrastructure = tidy(
        {
            "apiVersion": f"{INFRASTRUCTURE_GROUP}/v1beta1",
            "kind": INFRASTRUCTURE_POOL,
            "metadata": metadata(name, pool.cluster.name, options, {}),
            "spec": {"resources": [resource]},
        }
    )
    front = machine_pool(
        name,
        pool.cluster.name,
        infrastructure,
        options,
        replicas=pool.wanted_nodes,
        version=pool.version,
        replica_manager=AKS_AUTOSCALER if pool.is_autoscaled else None,
    )
    warnings.caveat(
        f"each {AGENT_POOL} has the reconcile policy skip, which makes it observe-only: without that annotation, "
        "deleting it deletes the real agent pool"
    )
    warnings.caveat(
        f"the Cluster {owner}, its control plane, the ManagedCluster {owner} and the credentials of Azure Service "
        "Operator are not imported",
        "supply them in the same namespace",
    )
    return Converted(pool.name, stem, [front, infrastructure], warnings.findings)
