"""An agent pool as a MachinePool and an AzureASOManagedMachinePool whose resource is only read."""

from nodeyard.apis.unstructured import Json
from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.azure.pools.aso import agent_pool_spec
from nodeyard.azure.pools.importing.asoversions import COMMON_VERSION, api_version_for, in_common_version
from nodeyard.azure.pools.importing.conversionwarnings import STATE, VERSIONS, conversion_warnings
from nodeyard.capi.names import (
    AGENT_POOL,
    AKS_AUTOSCALER,
    AKS_GROUP,
    INFRASTRUCTURE_GROUP,
    INFRASTRUCTURE_POOL,
    RECONCILE_POLICY,
)
from nodeyard.capi.objects import machine_pool, metadata
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.manifests import tidy
from nodeyard.cloudprovider.adoption.objectnames import object_name, short_name
from nodeyard.cloudprovider.adoption.source import ClusterApiOptions, Converted


def to_cluster_api(pool: AgentPool, stem: str, options: ClusterApiOptions) -> Converted:
    warnings = conversion_warnings(pool, f"a {AGENT_POOL}")
    name, owner = object_name(f"{options.name_prefix}{pool.cluster.name}-{stem}"), short_name(pool.cluster.name)
    version, spec = api_version_for(name, options), agent_pool_spec(_settings(pool, warnings), warnings)
    if version == COMMON_VERSION:
        # That version has no profile of single virtual machines, and so only this place for a VM size.
        spec = in_common_version({"vmSize": next(iter(pool.sizes), None), **spec}, warnings)
    resource = {
        "apiVersion": f"{AKS_GROUP}/{version}",
        "kind": AGENT_POOL,
        "metadata": {"name": name, "annotations": {RECONCILE_POLICY: "skip"}},
        "spec": {"azureName": pool.name, "owner": {"name": owner}, **spec},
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
        "supply them in the same namespace, with the cluster's disk encryption set and autoscaler profile",
    )
    return Converted(pool.name, stem, [front, infrastructure], warnings.findings)


def _settings(pool: AgentPool, warnings: ConversionWarnings) -> Json:
    """The count and the version are omitted, because they belong to the MachinePool and would conflict with it."""
    settings = {key: value for key, value in pool.properties.items() if key not in {*STATE, *VERSIONS, "count"}}
    if bounds := pool.virtual_machines_profile.scale.autoscale:
        reason = "Azure Service Operator has no such field, so each VM size is written with the count that it has now"
        warnings.dropped("virtualMachinesProfile.scale.autoscale", reason, "keep the reconcile policy skip")
        running = {each.size: each.count for each in pool.virtual_machine_nodes_status}
        scale = settings["virtualMachinesProfile"]["scale"]
        fixed = [{"size": each.size, "count": running.get(each.size, each.min_count)} for each in bounds]
        settings["virtualMachinesProfile"] = {"scale": {"manual": [*scale.get("manual", []), *fixed]}}
    return settings
