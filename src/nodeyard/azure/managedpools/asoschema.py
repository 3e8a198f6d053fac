"""The schema of Azure Service Operator's (ASO's) ManagedClustersAgentPool, in each version that CAPZ serves.

It rejects what the CRD in CAPZ's `config/aso/crds.yaml` rejects, from CAPZ 1.21 to 1.24.
"""

from functools import cache
from typing import Annotated, Any, Literal

from msgspec import Meta

from nodeyard.apis.schema import Object
from nodeyard.azure.managedpools.schema import Texts, between, list_of, mapping, object_model
from nodeyard.capi.names import AGENT_POOL, AKS_GROUP

_2021, _2023_02, _2023_10 = "v1api20210501", "v1api20230201", "v1api20231001"
_PREVIEW_2023, _PREVIEW_2024 = "v1api20231102preview", "v1api20240402preview"
_2024, _2025 = "v1api20240901", "v1api20250801"
# The versions sort by their dates.
VERSIONS = (_2021, _2023_02, _2023_10, _PREVIEW_2023, _PREVIEW_2024, _2024, _2025)
REMOVED_IN_CAPZ_1_24 = (_2021, _PREVIEW_2023)
# CAPZ writes these for an AzureManagedMachinePool, without and with its control plane's `enablePreviewFeatures`.
GENERATED, GENERATED_PREVIEW = _2023_10, _PREVIEW_2024

NAME_PATTERN = r"^[a-z][a-z0-9]{0,11}$"
NAME_FORM = "at most 12 lower-case letters and digits, starting with a letter"
_SCOPE = "/subscriptions/[^/]+(/resourcegroups/[^/]+)?"
_ARM_ID = Annotated[
    str,
    Meta(
        pattern=f"(?i)^(({_SCOPE})?/providers/[^/]+(/[^/]+/[^/]+)+|{_SCOPE})$",
        description="a resource id such as /subscriptions/…/resourceGroups/…/providers/…",
    ),
]
_REFERENCE = mapping(armId=_ARM_ID, group=str, kind=str, name=str)
_EXPRESSIONS = list_of(mapping("name", "value", key=str, name=str, value=str))
_PORT = between(1, 65535)

_INTEGER_SYSCTLS = (
    "fsAioMaxNr fsFileMax fsInotifyMaxUserWatches fsNrOpen kernelThreadsMax netCoreNetdevMaxBacklog netCoreOptmemMax "
    "netCoreRmemDefault netCoreRmemMax netCoreSomaxconn netCoreWmemDefault netCoreWmemMax netIpv4NeighDefaultGcThresh1 "
    "netIpv4NeighDefaultGcThresh2 netIpv4NeighDefaultGcThresh3 netIpv4TcpFinTimeout netIpv4TcpKeepaliveProbes "
    "netIpv4TcpKeepaliveTime netIpv4TcpMaxSynBacklog netIpv4TcpMaxTwBuckets vmMaxMapCount vmSwappiness "
    "vmVfsCachePressure"
)
_KUBELET_CONFIG = mapping(
    allowedUnsafeSysctls=Texts,
    containerLogMaxFiles=between(2),
    **dict.fromkeys(("containerLogMaxSizeMB", "imageGcHighThreshold", "imageGcLowThreshold", "podMaxPids"), int),
    **dict.fromkeys(("cpuCfsQuotaPeriod", "cpuManagerPolicy", "topologyManagerPolicy"), str),
    cpuCfsQuota=bool,
    failSwapOn=bool,
)
_NETWORK_PROFILE = mapping(
    allowedHostPorts=list_of(mapping(portStart=_PORT, portEnd=_PORT, protocol=Literal["TCP", "UDP"])),
    applicationSecurityGroupsReferences=list_of(_REFERENCE),
    nodePublicIPTags=list_of(mapping(ipTagType=str, tag=str)),
)


@cache
def agent_pool_model(version: str) -> type[Object]:
    return object_model(AKS_GROUP, AGENT_POOL, (version,), agent_pool_spec(version))


@cache
def agent_pool_spec(version: str) -> Any:
    since_2023_02, since_2023_10 = version >= _2023_02, version >= _2023_10
    since_previews = version >= _PREVIEW_2023
    is_preview = version.endswith("preview")
    # These came with the first or the second preview, and reached a stable version in 2025.
    from_first, from_second = is_preview or version == _2025, version in (_PREVIEW_2024, _2025)
    references = (
        ("nodePublicIPPrefix", "podSubnet", "vnetSubnet", "hostGroup", "proximityPlacementGroup")
        if since_2023_02
        else ("nodePublicIPPrefixID", "podSubnetID", "vnetSubnetID")
    )
    switches = ("enableAutoScaling", "enableEncryptionAtHost", "enableFIPS", "enableNodePublicIP", "enableUltraSSD")
    deletion = _one_of("Deallocate", "Delete")
    return mapping(
        "owner",
        **{f"{name}Reference": _REFERENCE for name in references},
        **dict.fromkeys(switches, bool),
        **dict.fromkeys(("count", "minCount", "maxCount", "maxPods"), int),
        artifactStreamingProfile=is_preview and mapping(enabled=bool),
        availabilityZones=Texts,
        azureName=Annotated[str, Meta(pattern=NAME_PATTERN, description=NAME_FORM)] if since_2023_10 else str,
        capacityReservationGroupReference=since_2023_10 and _REFERENCE,
        creationData=since_2023_02 and mapping(sourceResourceReference=_REFERENCE),
        enableCustomCATrust=is_preview and bool,
        gatewayProfile=from_second and mapping(publicIPPrefixSize=between(28, 31)),
        gpuInstanceProfile=_one_of("MIG1g", "MIG2g", "MIG3g", "MIG4g", "MIG7g"),
        gpuProfile=from_first
        and mapping(installGPUDriver=is_preview and bool, driver=not is_preview and _one_of("Install", "None")),
        kubeletConfig=_KUBELET_CONFIG,
        kubeletDiskType=_one_of("OS", "Temporary"),
        linuxOSConfig=_linux_os_config(has_ranges=since_2023_10),
        messageOfTheDay=from_first and str,
        mode=_one_of("System", "User", from_second and "Gateway"),
        networkProfile=since_2023_10 and _NETWORK_PROFILE,
        nodeInitializationTaints=is_preview and Texts,
        nodeLabels=dict[str, str],
        nodeTaints=Texts,
        operatorSpec=mapping(configMapExpressions=_EXPRESSIONS, secretExpressions=_EXPRESSIONS),
        orchestratorVersion=str,
        osDiskSizeGB=between(0, 2048),
        osDiskType=_one_of("Ephemeral", "Managed"),
        osSKU=_one_of(
            "Ubuntu",
            "CBLMariner",
            since_2023_10 and "AzureLinux",
            *(("Windows2019", "Windows2022") if since_2023_02 else ()),
            *(("Mariner", "WindowsAnnual") if is_preview else ()),
            *(("AzureLinux3", "Ubuntu2204") if version == _2025 else ()),
        ),
        osType=_one_of("Linux", "Windows"),
        owner=mapping(armId=_ARM_ID, name=str),
        podIPAllocationMode=from_second and _one_of("DynamicIndividual", "StaticBlock"),
        powerState=since_2023_02 and mapping(code=_one_of("Running", "Stopped")),
        proximityPlacementGroupID=not since_2023_02 and str,
        scaleDownMode=since_2023_02 and deletion,
        scaleSetEvictionPolicy=deletion,
        scaleSetPriority=_one_of("Regular", "Spot"),
        securityProfile=since_previews
        and mapping(enableSecureBoot=bool, enableVTPM=bool, sshAccess=from_first and _one_of("Disabled", "LocalUser")),
        spotMaxPrice=float,
        tags=dict[str, str],
        type=_one_of("AvailabilitySet", "VirtualMachineScaleSets", from_first and "VirtualMachines"),
        upgradeSettings=mapping(
            maxSurge=str,
            maxUnavailable=version == _2025 and str,
            drainTimeoutInMinutes=since_2023_10 and between(1, 1440),
            nodeSoakDurationInMinutes=since_previews and between(0, 30),
            undrainableNodeBehavior=from_second and _one_of("Cordon", "Schedule"),
        ),
        virtualMachineNodesStatus=from_first and list_of(mapping(count=int, size=str)),
        virtualMachinesProfile=from_first and mapping(scale=_scale(version)),
        vmSize=str,
        windowsProfile=since_previews and mapping(disableOutboundNat=bool),
        workloadRuntime=since_2023_02 and _one_of("OCIContainer", "WasmWasi", is_preview and "KataMshvVmIsolation"),
    )


def _one_of(*values: str | bool) -> Any:
    return Literal[tuple(filter(None, values))]


def _linux_os_config(*, has_ranges: bool) -> Any:
    sysctls = mapping(
        **dict.fromkeys(_INTEGER_SYSCTLS.split(), int),
        netIpv4IpLocalPortRange=str,
        netIpv4TcpTwReuse=bool,
        netIpv4TcpkeepaliveIntvl=between(10, 90) if has_ranges else int,
        netNetfilterNfConntrackBuckets=between(65536, 524288) if has_ranges else int,
        netNetfilterNfConntrackMax=between(131072, 2097152) if has_ranges else int,
    )
    return mapping(swapFileSizeMB=int, sysctls=sysctls, transparentHugePageDefrag=str, transparentHugePageEnabled=str)


def _scale(version: str) -> Any:
    count = between(0, 1000) if version == _PREVIEW_2023 else int
    manual = mapping(count=count, size=str) if version == _2025 else mapping(count=count, sizes=Texts)
    autoscale = version == _PREVIEW_2024 and list_of(mapping(minCount=int, maxCount=int, sizes=Texts))
    return mapping(manual=list_of(manual), autoscale=autoscale)
