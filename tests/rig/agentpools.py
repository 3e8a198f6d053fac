"""Agent pools of every kind that an import must handle, for the loopback subscription."""

from tests.rig.azure import sample

_NETWORK = f"{sample.IN_NODE_GROUP}/Microsoft.Network"

ASSORTMENT = {
    "spot": {
        "scaleSetPriority": "Spot",
        "spotMaxPrice": 0.25,
        "scaleSetEvictionPolicy": "Delete",
        "enableAutoScaling": True,
        "minCount": 0,
        "maxCount": 9,
        "count": 0,
        "availabilityZones": ["2", "1"],
        "nodeLabels": {"kubernetes.azure.com/scalesetpriority": "spot", "team": "batch", "accelerator": "none"},
        "nodeTaints": ["dedicated:NoExecute", "kubernetes.azure.com/scalesetpriority=spot:NoSchedule"],
        "upgradeSettings": {"drainTimeoutInMinutes": 45},
    },
    "tuned": {
        "vmSize": "Standard_D8s_v5",
        "osSKU": "AzureLinux3",
        "osDiskSizeGB": 200,
        "maxPods": 60,
        "vnetSubnetID": sample.SUBNET_ID,
        "enableEncryptionAtHost": True,
        "securityProfile": {"enableVTPM": True, "enableSecureBoot": False},
        "tags": {"cost": "42"},
        "nodeImageVersion": "AKSAzureLinux-V3gen2-202609.03.0",
        "networkProfile": {"applicationSecurityGroups": [f"{_NETWORK}/applicationSecurityGroups/web"]},
        "kubeletConfig": {"cpuCfsQuota": False, "podMaxPids": 999, "containerLogMaxSizeMB": 20, "failSwapOn": False},
        "linuxOSConfig": {
            "swapFileSizeMB": 1500,
            "sysctls": {"netIpv4TcpkeepaliveIntvl": 30, "netIpv4IpLocalPortRange": "32000 60000", "vmSwappiness": 0},
        },
    },
    "win": {"osType": "Windows", "osSKU": "Windows2022"},
    "noble": {"osSKU": "Ubuntu2404", "provisioningState": "Creating", "osDiskSizeGB": 0},
    "fips": {"osSKU": "Ubuntu2204", "enableFIPS": True, "provisioningState": "Deleting"},
    "mixed": {
        "type": "VirtualMachines",
        "vmSize": None,
        "count": None,
        "virtualMachinesProfile": {
            "scale": {"manual": [{"size": "Standard_D2s_v5", "count": 1}, {"size": "Standard_E4s_v5", "count": 2}]}
        },
    },
}


def add_assortment(arm):
    for name, properties in ASSORTMENT.items():
        arm.add(sample.agent_pool(name, **properties))
    return arm
