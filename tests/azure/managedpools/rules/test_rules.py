"""Each rule on an agent pool, beside the nearest manifest that it must leave alone."""

import pytest

from nodeyard.azure.managedpools.rules import declarations
from nodeyard.rules.rule import declared_in
from tests.azure.managedpools.kit import PREFIX, aso, capz, control_plane, findings, patches
from tests.azure.plans import GIB, account, sku

SYSTEM, SPOT, WINDOWS = {"mode": "System"}, {"scaleSetPriority": "Spot"}, {"osType": "Windows"}
ARM = "Standard_D4pds_v5"
IP_PREFIX = f"{PREFIX}/publicIPPrefixes/p"
SPOT_LABEL = {"nodeLabels": {"kubernetes.azure.com/scalesetpriority": "spot"}}


def scaling(least, most):
    return {"enableAutoScaling": True, "minCount": least, "maxCount": most}


def sysctls(**values):
    return {"linuxOSConfig": {"sysctls": values}}


def taint(key, effect="NoSchedule"):
    return {"taints": [{"key": key, "value": "true", "effect": effect}]}


def in_cluster(make, spec=None, pool_version="v1.33.4", **cluster):
    return [*make(spec, version=pool_version), *control_plane(make, **cluster)]


OFFLINE = [
    (capz(), []),
    (aso(), []),
    # Names.
    (capz({"name": "a23456789012"}), []),
    (capz({"name": "a234567890123"}), ["aks-pool-name name"]),
    (capz(name="my-pool"), ["aks-pool-name metadata.name"]),
    (capz({"name": "pool"}, name="my-pool"), []),
    (capz({"name": "win456", **WINDOWS}), []),
    (capz({"name": "win4567", **WINDOWS}), ["aks-pool-name name"]),
    (aso({"azureName": "win4567", **WINDOWS}), ["aks-pool-name azureName"]),
    (aso(name="my-pool"), ["aks-pool-name metadata.name"]),
    (aso({"azureName": "Pool"}), ["schema azureName"]),
    (aso({"azureName": "Pool"}, api="v1api20230201"), ["aks-pool-name azureName"]),
    ([*capz(), *capz({"name": "web"}, "x")], ["aks-pool-name name"]),
    # Sizes and zones.
    (capz({"sku": "standard_d4ds_v5"}), []),
    (capz({"sku": "D4ds_v5"}), ["aks-vm-size sku"]),
    (aso({"vmSize": "Standard_Nonsense_v9"}), ["aks-vm-size vmSize"]),
    (aso({"vmSize": "Standard_D4ds_v9"}), ["aks-vm-size warning vmSize"]),
    (aso({"vmSize": "Standard_B1s"}), ["aks-vm-size warning vmSize"]),
    (aso({"vmSize": None}), []),
    (capz({"availabilityZones": ["1", "4"]}), []),
    (aso({"availabilityZones": ["auto"]}), []),
    (capz({"availabilityZones": ["1", "eastus-2"]}), ["aks-zones availabilityZones[1]"]),
    (in_cluster(capz, {"availabilityZones": ["1"]}, location="West US"), ["aks-zones warning availabilityZones[0]"]),
    (capz(failureDomains=["1"]), ["aks-zones warning failureDomains"]),
    # Bounds and the pod limit.
    (aso(scaling(0, 1000)), []),
    (aso(scaling(0, 1001)), ["aks-node-count maxCount"]),
    (aso(scaling(1, None)), ["aks-node-count maxCount"]),
    (aso({"minCount": 1}), ["aks-node-count warning minCount"]),
    (capz(replicas=1001), ["aks-node-count replicas"]),
    (capz({"scaling": {"minSize": 3, "maxSize": 2}}), ["aks-node-count scaling.minSize"]),
    (capz({"scaling": {"minSize": 3, "maxSize": 5}}), ["replicas-out-of-range warning replicas"]),
    (capz({"maxPods": 10}), []),
    (capz({"maxPods": 0}), ["aks-max-pods maxPods"]),
    (capz({"maxPods": 9}), ["aks-max-pods maxPods"]),
    (aso({"maxPods": 250}), []),
    (aso({"maxPods": 251}), ["aks-max-pods maxPods"]),
    # Version skew.
    (in_cluster(aso, pool_version="v1.30.0"), []),
    (in_cluster(aso, pool_version="v1.29.9"), ["aks-version-skew template.spec.version"]),
    (in_cluster(aso, pool_version="v1.24.0", version="v1.27.1"), ["aks-version-skew template.spec.version"]),
    (in_cluster(capz, pool_version="v1.33.5"), ["aks-version-skew template.spec.version"]),
    (in_cluster(aso, {"orchestratorVersion": "1.34"}, None), ["aks-version-skew orchestratorVersion"]),
    (in_cluster(aso, {"orchestratorVersion": "1.33"}, None), []),
    (
        in_cluster(capz, pool_version="v1.34.0", autoUpgradeProfile={"upgradeChannel": "stable"}),
        ["aks-version-skew warning template.spec.version"],
    ),
    (aso({"orchestratorVersion": "latest"}, version=None), ["aks-version-skew orchestratorVersion"]),
    (capz(version="v1.99.0"), []),
    # System pools.
    (capz(SYSTEM | {"sku": "Standard_D2s_v3"}, replicas=1), []),
    (capz(SYSTEM | WINDOWS), ["aks-system-pool osType"]),
    (capz(SYSTEM | SPOT), ["aks-system-pool scaleSetPriority"]),
    (capz(SYSTEM, replicas=0), ["aks-system-pool replicas"]),
    (capz(replicas=0), []),
    (aso(SYSTEM | scaling(0, 3)), ["aks-system-pool minCount"]),
    (aso(SYSTEM | {"powerState": {"code": "Stopped"}}), ["aks-system-pool powerState"]),
    (capz(SYSTEM | {"sku": "Standard_DS1_v2"}), ["aks-system-pool sku"]),
    (capz(SYSTEM | {"sku": "Standard_B2s"}), ["aks-system-pool warning sku"]),
    (capz(SYSTEM | {"maxPods": 15}), []),
    (capz(SYSTEM | {"maxPods": 14}), ["aks-system-pool maxPods"]),
    (capz(SYSTEM | taint("CriticalAddonsOnly")), []),
    (capz(SYSTEM | taint("mine", "PreferNoSchedule")), []),
    (capz(SYSTEM | taint("mine")), ["aks-system-pool taints[0]"]),
    (in_cluster(capz, system=False), ["aks-no-system-pool mode"]),
    (in_cluster(aso, {"mode": "${MODE}"}, system=False), ["unexpanded-placeholder warning mode"]),
    # Disks and spot.
    (capz({"osDiskSizeGB": 30}), []),
    (capz({"osDiskSizeGB": 29}), ["aks-os-disk osDiskSizeGB"]),
    (capz({"osDiskType": "Ephemeral", "osDiskSizeGB": 2000}), []),
    (capz({"osDiskType": "Ephemeral", "sku": "Standard_D4s_v5"}), ["aks-os-disk osDiskType"]),
    (capz(SPOT | {"spotMaxPrice": "0.12345"}), []),
    (capz(SPOT | {"spotMaxPrice": -1}), []),
    (capz(SPOT | {"spotMaxPrice": "0.123456"}), ["aks-spot spotMaxPrice"]),
    (aso(SPOT | {"spotMaxPrice": 0}), ["aks-spot spotMaxPrice"]),
    (aso(SPOT | {"type": "AvailabilitySet"}), ["aks-spot type"]),
    (aso(SPOT | {"upgradeSettings": {"maxSurge": "10%"}}), ["aks-spot upgradeSettings.maxSurge"]),
    (aso(SPOT | {"upgradeSettings": {"maxUnavailable": "1"}}), ["aks-spot upgradeSettings.maxUnavailable"]),
    (aso({"scaleSetEvictionPolicy": "Delete"}), ["aks-spot warning scaleSetEvictionPolicy"]),
    # Labels and taints.
    (aso({"nodeLabels": {"node.kubernetes.io/pool": "a"}}), []),
    (aso(SPOT | SPOT_LABEL), []),
    (capz(SPOT | SPOT_LABEL), ['aks-node-label nodeLabels["kubernetes.azure.com/scalesetpriority"]']),
    (capz({"nodeLabels": {"kubernetes.azure.com/a": ""}}), ['aks-node-label nodeLabels["kubernetes.azure.com/a"]']),
    (aso({"nodeLabels": {"kubernetes.io/os": "linux"}}), ['aks-node-label nodeLabels["kubernetes.io/os"]']),
    (
        aso({"nodeLabels": {"node-role.kubernetes.io/a": ""}}),
        ['aks-node-label nodeLabels["node-role.kubernetes.io/a"]'],
    ),
    (aso({"nodeLabels": {"team": "a b"}}), ["aks-node-label nodeLabels.team"]),
    (aso({"nodeTaints": ["a=b:NoExecute", "a:NoSchedule", "a=:NoSchedule"]}), []),
    (aso({"nodeTaints": ["a=b:NoSchedule", "a=b"]}), ["aks-node-taint nodeTaints[1]"]),
    (capz(taint("a b")), ["aks-node-taint taints[0]"]),
    # The kubelet and sysctls.
    (aso({"kubeletConfig": {"cpuManagerPolicy": "Static"}}), ["aks-node-config kubeletConfig.cpuManagerPolicy"]),
    (capz({"kubeletConfig": {"cpuManagerPolicy": "Static"}}), ["schema kubeletConfig.cpuManagerPolicy"]),
    (capz({"kubeletConfig": {"cpuCfsQuotaPeriod": "1s"}}), ["aks-node-config kubeletConfig.cpuCfsQuotaPeriod"]),
    (
        capz({"kubeletConfig": {"imageGcLowThreshold": 81, "imageGcHighThreshold": 80}}),
        ["aks-node-config kubeletConfig.imageGcLowThreshold"],
    ),
    (
        capz({"kubeletConfig": {"allowedUnsafeSysctls": ["net.*", "kernel.msg*", "vm.*"]}}),
        ["aks-node-config kubeletConfig.allowedUnsafeSysctls[2]"],
    ),
    (capz({"linuxOSConfig": {"swapFileSizeMB": 1}}), ["aks-node-config linuxOSConfig.swapFileSizeMB"]),
    (capz({"linuxOSConfig": {"swapFileSizeMB": 1}, "kubeletConfig": {"failSwapOn": False}}), []),
    (aso(sysctls(netCoreSomaxconn=4096, netIpv4IpLocalPortRange="1024 65535")), []),
    (aso(sysctls(netCoreSomaxconn=4095)), ["aks-node-config linuxOSConfig.sysctls.netCoreSomaxconn"]),
    (aso(sysctls(vmMaxMapCount=1048576)), ["aks-node-config warning linuxOSConfig.sysctls.vmMaxMapCount"]),
    (
        capz(sysctls(netIpv4IPLocalPortRange="80 40000")),
        ["aks-node-config linuxOSConfig.sysctls.netIpv4IPLocalPortRange"],
    ),
    # Operating systems.
    (aso({"osSKU": "Windows2022"}), ["aks-operating-system osSKU"]),
    (aso(WINDOWS | {"osSKU": "Windows2019"}), ["aks-operating-system osSKU"]),
    (aso(WINDOWS | {"osSKU": "Windows2019"}, version="v1.32.0"), ["aks-operating-system warning osSKU"]),
    (aso({"osSKU": "AzureLinux"}, version="v1.31.0"), ["aks-operating-system warning osSKU"]),
    (aso(WINDOWS | {"vmSize": ARM}), ["aks-operating-system vmSize"]),
    (aso({"vmSize": ARM, "enableFIPS": True}), ["aks-operating-system vmSize"]),
    (aso({"vmSize": ARM, "enableFIPS": True, "osSKU": "AzureLinux"}), []),
    (aso({"vmSize": ARM, "securityProfile": {"enableVTPM": True}}), ["aks-operating-system vmSize"]),
    (aso(WINDOWS | sysctls(vmSwappiness=1)), ["aks-operating-system linuxOSConfig"]),
    (in_cluster(capz, WINDOWS), []),
    (in_cluster(capz, WINDOWS, networkPlugin="kubenet"), ["aks-operating-system osType"]),
    (in_cluster(aso, WINDOWS, networkPlugin="azure", networkDataplane="cilium"), ["aks-operating-system osType"]),
    # Settings that need another, or have a form.
    (capz({"nodePublicIPPrefixID": IP_PREFIX, "enableNodePublicIP": True}), []),
    (capz({"nodePublicIPPrefixID": IP_PREFIX}), ["aks-pool-setting nodePublicIPPrefixID"]),
    (aso({"podIPAllocationMode": "StaticBlock"}), ["aks-pool-setting podIPAllocationMode"]),
    (aso({"gatewayProfile": {"publicIPPrefixSize": 30}}), ["aks-pool-setting gatewayProfile"]),
    (aso({"virtualMachinesProfile": {"scale": {"manual": []}}}), ["aks-pool-setting virtualMachinesProfile"]),
    (aso({"upgradeSettings": {"maxSurge": "100%", "maxUnavailable": "0"}}), []),
    (aso({"upgradeSettings": {"maxSurge": "0.5"}}), ["aks-pool-setting upgradeSettings.maxSurge"]),
    (capz({"additionalTags": {"R&D": ""}}), ['aks-pool-setting additionalTags["R&D"]']),
    # CAPZ's webhook, and the agent pool that CAPZ writes.
    (capz({"subnetName": "a"}), ["capz-webhook subnetName"]),
    (capz({"nodePublicIPPrefixID": "p", "enableNodePublicIP": True}), ["capz-webhook nodePublicIPPrefixID"]),
    (
        capz(sysctls(netIpv4IPLocalPortRange="1024 65001")),
        ["capz-webhook linuxOSConfig.sysctls.netIpv4IPLocalPortRange"],
    ),
    (capz({"osDiskSizeGB": 2049}), ["capz-agent-pool-refused osDiskSizeGB"]),
    (
        capz(sysctls(netIpv4TCPkeepaliveIntvl=9)),
        ["capz-agent-pool-refused linuxOSConfig.sysctls.netIpv4TCPkeepaliveIntvl"],
    ),
    (capz(patches({"osSKU": "AzureLinux"}, {"enableCustomCATrust": True})), []),
    (capz(patches({}, {"osSKU": "Debian"})), ["capz-agent-pool-refused asoManagedClustersAgentPoolPatches[1]"]),
    (capz(patches({"maxPods": 500})), ["aks-max-pods asoManagedClustersAgentPoolPatches[0]"]),
    (capz({"asoManagedClustersAgentPoolPatches": ["{"]}), ["capz-patch asoManagedClustersAgentPoolPatches[0]"]),
    (
        in_cluster(capz, patches({"enableCustomCATrust": True})),
        ["capz-patch warning asoManagedClustersAgentPoolPatches[0]"],
    ),
    (in_cluster(capz, patches({"enableCustomCATrust": True}), enablePreviewFeatures=True), []),
    # Azure Service Operator's CRD and webhooks.
    (aso({"owner": None}), ["schema owner"]),
    (aso({"owner": {"name": None}}), ["aso-reference owner"]),
    (aso({"owner": {"name": None, "armId": IP_PREFIX}}), ["aso-reference owner.armId"]),
    (aso({"vnetSubnetReference": {"group": "network.azure.com", "kind": "VirtualNetworksSubnet", "name": "a"}}), []),
    (aso({"vnetSubnetReference": {"name": "a"}}), ["aso-reference vnetSubnetReference"]),
    (aso({"vnetSubnetReference": {"armId": IP_PREFIX, "name": "a"}}), ["aso-reference vnetSubnetReference"]),
    (aso({"osSKU": "Ubuntu2204"}, api="v1api20240901"), ["schema osSKU"]),
    (aso(api="v1api20210501"), ["aso-api-version warning apiVersion"]),
    (aso({"novelty": 1, "osSKU": "Ubuntu2404"}, api="v20251002preview"), ["aso-api-version warning apiVersion"]),
    (aso(api="v1api20240101"), ["schema apiVersion"]),
]

D4 = "Standard_D4ds_v5"
LOCAL_DISK = {"EphemeralOSDiskSupported": True, "MaxResourceVolumeMB": 150 * GIB // 2**20}
CLOSED = [{"type": "Location", "values": ["westus2"]}]
LIVE = [
    (sku("Standard_D2s_v3"), {}, ["aks-vm-size vmSize"]),
    (sku(D4, restrictions=CLOSED), {}, ["aks-vm-size vmSize"]),
    (sku(D4), {"availabilityZones": ["2", "3"]}, ["aks-zones availabilityZones[1]"]),
    (sku(D4, LowPriorityCapable=False), SPOT, ["aks-spot scaleSetPriority"]),
    (sku(D4), {"enableEncryptionAtHost": True}, ["aks-vm-size enableEncryptionAtHost"]),
    (sku(D4, EncryptionAtHostSupported=True), {"enableEncryptionAtHost": True}, []),
    (sku(D4), {"enableUltraSSD": True}, ["aks-vm-size enableUltraSSD"]),
    (sku(D4, UltraSSDAvailable=True), {"enableUltraSSD": True}, []),
    (sku(D4, TrustedLaunchDisabled=True), {"securityProfile": {"enableVTPM": True}}, ["aks-vm-size securityProfile"]),
    (sku(D4), {"osDiskType": "Ephemeral"}, ["aks-os-disk osDiskType"]),
    (sku(D4, **LOCAL_DISK), {"osDiskType": "Ephemeral", "osDiskSizeGB": 150}, []),
    (sku(D4, **LOCAL_DISK), {"osDiskType": "Ephemeral", "osDiskSizeGB": 151}, ["aks-os-disk osDiskSizeGB"]),
]


@pytest.mark.parametrize(("objects", "expected"), OFFLINE)
def test_offline(objects, expected):
    assert findings(objects) == expected


@pytest.mark.parametrize(("listed", "spec", "expected"), LIVE)
def test_with_a_subscriptions_skus(listed, spec, expected):
    assert findings(aso(spec), account(listed)) == expected


def test_every_rule_has_a_case():
    reported = {finding.split()[0] for *_, expected in (*OFFLINE, *LIVE) for finding in expected}
    assert {rule.id for rule in declared_in(declarations)} <= reported


def test_a_placeholder_in_any_field_is_no_error():
    fields = "mode vmSize azureName osType osSKU maxPods enableAutoScaling minCount scaleSetPriority nodeTaints owner"
    found = findings(in_cluster(aso, dict.fromkeys(fields.split(), "${X}") | {"availabilityZones": ["${Z}"]}))
    assert {each.split()[0] for each in found} == {"unexpanded-placeholder"}
