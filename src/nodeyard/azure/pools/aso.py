"""Converts an agent pool's properties into the spec of Azure Service Operator's ManagedClustersAgentPool.

The two are nearly the same, so one table of allowed fields drives the conversion, and any other field or value becomes
a conversion warning. Read `importing/clusterapi.py` next, which wraps the spec.
"""

from typing import Any

from nodeyard.apis.unstructured import Json
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings

API_VERSION = "v1api20250801"


def _free(names: str) -> Json:
    return dict.fromkeys(names.split())


# The schema lists what that version takes, under ARM's names. None allows any value, and a tuple or a range lists the
# allowed values. A table describes an object or a list of objects. A string names the reference that an id becomes.
SCHEMA: Json = {
    **_free(
        "vmSize availabilityZones enableAutoScaling minCount maxCount maxPods nodeLabels nodeTaints tags spotMaxPrice "
        "enableEncryptionAtHost enableFIPS enableNodePublicIP enableUltraSSD messageOfTheDay"
    ),
    "mode": ("System", "User", "Gateway"),
    "type": ("VirtualMachineScaleSets", "VirtualMachines", "AvailabilitySet"),
    "osType": ("Linux", "Windows"),
    "osSKU": ("Ubuntu", "Ubuntu2204", "AzureLinux", "AzureLinux3", "CBLMariner", "Windows2019", "Windows2022"),
    "osDiskSizeGB": range(2049),
    "osDiskType": ("Managed", "Ephemeral"),
    "kubeletDiskType": ("OS", "Temporary"),
    "workloadRuntime": ("OCIContainer", "WasmWasi"),
    "scaleSetPriority": ("Regular", "Spot"),
    "scaleSetEvictionPolicy": ("Delete", "Deallocate"),
    "scaleDownMode": ("Delete", "Deallocate"),
    "podIPAllocationMode": ("DynamicIndividual", "StaticBlock"),
    "gpuInstanceProfile": ("MIG1g", "MIG2g", "MIG3g", "MIG4g", "MIG7g"),
    "vnetSubnetID": "vnetSubnetReference",
    "podSubnetID": "podSubnetReference",
    "nodePublicIPPrefixID": "nodePublicIPPrefixReference",
    "proximityPlacementGroupID": "proximityPlacementGroupReference",
    "hostGroupID": "hostGroupReference",
    "capacityReservationGroupID": "capacityReservationGroupReference",
    "creationData": {"sourceResourceId": "sourceResourceReference"},
    "gatewayProfile": {"publicIPPrefixSize": range(28, 32)},
    "gpuProfile": {"driver": ("Install", "None")},
    "powerState": {"code": ("Running", "Stopped")},
    "windowsProfile": _free("disableOutboundNat"),
    "securityProfile": {**_free("enableVTPM enableSecureBoot"), "sshAccess": ("LocalUser", "Disabled")},
    "virtualMachinesProfile": {"scale": {"manual": _free("size count")}},
    "upgradeSettings": {
        **_free("maxSurge maxUnavailable"),
        "drainTimeoutInMinutes": range(1, 1441),
        "nodeSoakDurationInMinutes": range(31),
        "undrainableNodeBehavior": ("Cordon", "Schedule"),
    },
    "networkProfile": {
        "allowedHostPorts": {"portStart": range(1, 65536), "portEnd": range(1, 65536), "protocol": ("TCP", "UDP")},
        "applicationSecurityGroups": "applicationSecurityGroupsReferences",
        "nodePublicIPTags": _free("ipTagType tag"),
    },
    "kubeletConfig": {
        **_free(
            "cpuManagerPolicy cpuCfsQuota cpuCfsQuotaPeriod imageGcHighThreshold imageGcLowThreshold failSwapOn "
            "topologyManagerPolicy allowedUnsafeSysctls containerLogMaxSizeMB podMaxPids"
        ),
        "containerLogMaxFiles": range(2, 2**31),
    },
    "linuxOSConfig": {
        **_free("swapFileSizeMB transparentHugePageEnabled transparentHugePageDefrag"),
        "sysctls": {
            **_free(
                "fsAioMaxNr fsFileMax fsInotifyMaxUserWatches fsNrOpen kernelThreadsMax netCoreNetdevMaxBacklog "
                "netCoreOptmemMax netCoreRmemDefault netCoreRmemMax netCoreSomaxconn netCoreWmemDefault netCoreWmemMax "
                "netIpv4IpLocalPortRange netIpv4NeighDefaultGcThresh1 netIpv4NeighDefaultGcThresh2 "
                "netIpv4NeighDefaultGcThresh3 netIpv4TcpFinTimeout netIpv4TcpKeepaliveProbes netIpv4TcpKeepaliveTime "
                "netIpv4TcpMaxSynBacklog netIpv4TcpMaxTwBuckets netIpv4TcpTwReuse vmMaxMapCount vmSwappiness "
                "vmVfsCachePressure"
            ),
            "netIpv4TcpkeepaliveIntvl": range(10, 91),
            "netNetfilterNfConntrackBuckets": range(65536, 524289),
            "netNetfilterNfConntrackMax": range(131072, 2097153),
        },
    },
}


def with_canonical_enumerations(value: Any, rule: Any = SCHEMA) -> Any:
    """Returns an agent pool's properties with each enumeration in the schema's letter case, which ARM ignores."""
    if isinstance(rule, tuple) and isinstance(value, str):
        return next((allowed for allowed in rule if allowed.lower() == value.lower()), value)
    if isinstance(rule, dict) and isinstance(value, list):
        return [with_canonical_enumerations(item, rule) for item in value]
    if isinstance(rule, dict) and isinstance(value, dict):
        return {key: with_canonical_enumerations(item, rule.get(key)) for key, item in value.items()}
    return value


def agent_pool_spec(properties: Json, warnings: ConversionWarnings) -> Json:
    return _convert(properties, SCHEMA, "", warnings)


def _convert(data: Json, schema: Json, prefix: str, warnings: ConversionWarnings) -> Json:
    warnings.rest(data, schema, prefix=prefix)
    spec: Json = {}
    for key in sorted(data.keys() & schema.keys()):
        value, rule = data[key], schema[key]
        if value in (None, ""):
            continue
        if isinstance(rule, str):
            spec[rule] = [{"armId": each} for each in value] if isinstance(value, list) else {"armId": value}
        elif isinstance(rule, dict):
            spec[key] = _nested(value, rule, f"{prefix}{key}.", warnings)
        elif rule is None or value in rule:
            spec[key] = dict(sorted(value.items())) if isinstance(value, dict) else value
        else:
            warnings.dropped(prefix + key, f"{API_VERSION} does not allow the value {value}")
    return spec


def _nested(value: Any, schema: Json, prefix: str, warnings: ConversionWarnings) -> Any:
    if isinstance(value, list):
        return [_convert(item, schema, prefix, warnings) for item in value]
    return _convert(value, schema, prefix, warnings)
