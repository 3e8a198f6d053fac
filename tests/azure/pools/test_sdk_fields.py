"""Every field of the SDK's agent pool and cluster changes what an import prints or says, or is listed here.

A new release of the SDK that adds a field or a value fails these tests until the import knows what to do with it.
"""

import enum
import re

import pytest
from azure.mgmt.containerservice import models

from nodeyard.azure.api.agentpools import managed_cluster
from nodeyard.azure.pools.agentpool import AgentPool, ManagedCluster
from nodeyard.azure.pools.importing.cluster import cluster_findings, planning_settings
from nodeyard.azure.pools.importing.clusterapi import to_cluster_api
from nodeyard.azure.pools.importing.karpenter import to_karpenter
from nodeyard.cloudprovider.adoption.source import ClusterApiOptions, KarpenterOptions
from tests.rig.azure import sample

TARGETS = {
    "karpenter": lambda pool: to_karpenter(pool, "web", KarpenterOptions()),
    "capi": lambda pool: to_cluster_api(pool, "web", ClusterApiOptions("nodeyard")),
    "capi-1.24": lambda pool: to_cluster_api(pool, "web", ClusterApiOptions("nodeyard", provider_version=(1, 24))),
}
# These describe the pool's state and set nothing. A path stands for all below it, and `path=value` for one value.
STATE = "eTag status localDNSProfile.state virtualMachineNodesStatus"
MEANINGLESS = {
    # Karpenter's nodes are single virtual machines, and behave as a pool with these values does.
    "karpenter": f"""{STATE} type osType=Linux osSKU=Ubuntu mode=User workloadRuntime=OCIContainer kubeletDiskType=OS
        osDiskType=Managed scaleDownMode=Delete scaleSetPriority=Regular scaleSetEvictionPolicy=Delete
        powerState.code=Running securityProfile.sshAccess=LocalUser networkProfile.dranet.mode=Unmanaged
        gpuProfile.nvidia.managementMode=Unmanaged""",
    # AKS takes these values where the older API version has no field.
    "capi": f"""{STATE} nodeImageVersion gpuProfile.driver=Install podIPAllocationMode=DynamicIndividual
        securityProfile.sshAccess=LocalUser upgradeSettings.undrainableNodeBehavior=Schedule""",
    "capi-1.24": f"{STATE} nodeImageVersion",
}
MEANINGLESS_IN_A_CLUSTER = {
    "state, or names of the resource": """id name type systemData eTag kind sku properties.provisioningState
        properties.powerState properties.maxAgentPools properties.resourceUID properties.status""",
    "of the control plane alone": """identity properties.dnsPrefix properties.fqdnSubdomain properties.azurePortalFQDN
        properties.oidcIssuerProfile properties.enableRBAC properties.supportPlan properties.aadProfile
        properties.apiServerAccessProfile properties.privateLinkResources properties.disableLocalAccounts
        properties.publicNetworkAccess properties.schedulerProfile properties.hostedSystemProfile
        properties.upgradeSettings properties.autoUpgradeProfile.upgradeChannel properties.nodeProvisioningProfile
        properties.securityProfile.azureKeyVaultKms
        properties.securityProfile.kubernetesResourceObjectEncryptionProfile""",
    "add-ons, whose pods reach any node": """properties.addonProfiles properties.podIdentityProfile
        properties.storageProfile properties.ingressProfile properties.workloadAutoScalerProfile
        properties.azureMonitorProfile properties.serviceMeshProfile properties.metricsProfile
        properties.aiToolchainOperatorProfile properties.securityProfile.defender
        properties.securityProfile.workloadIdentity properties.securityProfile.imageCleaner
        properties.networkProfile.advancedNetworking properties.networkProfile.staticEgressGatewayProfile""",
    "of the network that all nodes share": """properties.networkProfile.networkMode properties.networkProfile.podCidr
        properties.networkProfile.podCidrs properties.networkProfile.serviceCidr properties.networkProfile.serviceCidrs
        properties.networkProfile.outboundType properties.networkProfile.loadBalancerSku
        properties.networkProfile.loadBalancerProfile properties.networkProfile.natGatewayProfile""",
    "AKS does not put a cluster's tags on its nodes": "tags",
    "the pools are read one by one": "properties.agentPoolProfiles",
    "no Windows pool is imported": "properties.windowsProfile",
    "the kubelet's identity is read by its own key, which a walk cannot guess": "properties.identityProfile",
    "details of what is reported as a whole": """extendedLocation.type properties.servicePrincipalProfile.secret
        properties.httpProxyConfig.noProxy properties.httpProxyConfig.trustedCa properties.httpProxyConfig.enabled
        properties.bootstrapProfile.containerRegistryId""",
}
# A field has an effect only beside these.
BESIDE = {
    "minCount": {"enableAutoScaling": True},
    "maxCount": {"enableAutoScaling": True},
    "localDNSProfile": {"localDNSProfile": {"mode": "Required"}},
}


def leaves(model, path=(), above=()):
    """Yields each path, in which `[]` and `{}` stand for an item, with values to try: all those of an enumeration."""
    model()  # The SDK lists a model's fields when it first makes one.
    hints = {
        name: hint for each in reversed(model.__mro__) for name, hint in vars(each).get("__annotations__", {}).items()
    }
    for name, field in model._attr_to_rest_field.items():
        hint = str(hints[name])
        here = (*path, field._rest_name, *(["[]"] if "list[" in hint else ["{}"] if "dict[" in hint else []))
        named = re.search(r"_models\.(\w+)", hint)
        inner = getattr(models, named[1]) if named else None
        if inner and issubclass(inner, enum.Enum):
            yield here, [each.value for each in inner]
        elif inner and inner not in (*above, model):
            yield from leaves(inner, here, (*above, model))
        else:
            yield here, [True if "bool" in hint else 37 if re.search(r"\b(int|float)\b", hint) else "1.7"]


def with_value(base, path, value):
    if not path:
        return value
    if path[0] == "[]":
        return [with_value((base or [None])[0], path[1:], value)]
    key = "key" if path[0] == "{}" else path[0]
    return (base or {}) | {key: with_value((base or {}).get(key), path[1:], value)}


def dotted(path):
    return ".".join(part for part in path if part not in ("[]", "{}"))


def entries_for(path, value, listed):
    return {each for each in listed if each == f"{dotted(path)}={value}" or f"{dotted(path)}.".startswith(f"{each}.")}


@pytest.mark.parametrize("target", TARGETS)
def test_every_field_of_an_agent_pool_is_carried_or_reported(target):
    def outcome(properties):
        pool = AgentPool.of("web", properties, ManagedCluster("demo", "westus2"))
        assert not [path for path in pool.unknown if path.partition(".")[0] not in ("eTag", "status")]
        return TARGETS[target](pool)

    listed, used, silent = MEANINGLESS[target].split(), set(), []
    fields = [(path[1:], values) for path, values in leaves(models.AgentPool) if path[0] == "properties"]
    for path, values in fields:
        base = {"vmSize": "Standard_D4s_v5", **BESIDE.get(path[0], {})}
        for value in values:
            if (changed := with_value(base, path, value)) != base and outcome(changed) == outcome(base):
                used |= (entries := entries_for(path, value, listed))
                if not entries and not is_reported(path, outcome(changed).findings):
                    silent.append(f"{dotted(path)}={value}")
    assert len(fields) > 120
    assert silent == []
    assert set(listed) - used <= set(STATE.split()), "these are listed, yet have an effect"


def is_reported(path, findings):
    return any(f"{dotted(path)}.".startswith(f"{finding.field}.") for finding in findings)


def test_every_field_of_a_cluster_reaches_the_nodes_or_is_reported():
    def outcome(described):
        """What is in the cluster's `info` reaches a node through the cloud data, at every launch."""
        cluster = managed_cluster(described)
        converted = TARGETS["karpenter"](AgentPool("web", cluster, vm_size="Standard_D4s_v5"))
        return converted, cluster_findings(cluster), planning_settings(cluster), cluster.info

    base = {"id": sample.CLUSTER_ID, "name": "demo", "location": "westus2"}
    listed = " ".join(MEANINGLESS_IN_A_CLUSTER.values()).split()
    fields = [(path, values) for path, values in leaves(models.ManagedCluster) if not entries_for(path, None, listed)]
    silent = [
        dotted(path)
        for path, values in fields
        if all(
            outcome(with_value(base, path, value)) == outcome(base)
            for value in ([True, False] if values == [True] else values)
        )
    ]
    assert len(fields) > 40
    assert silent == []
