"""The schemas of CAPZ's two kinds of managed pool, which are the same from CAPZ 1.21 to 1.24.

They reject what the CRDs in CAPZ's `config/crd/bases` reject. Nothing reads the decoded structs: `declared.py` keeps
the plain values that they accept, so each schema is a table under the manifest's own field names.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, defstruct

from nodeyard.apis.schema import Object, Spec
from nodeyard.capi.names import INFRASTRUCTURE_GROUP, INFRASTRUCTURE_POOL
from nodeyard.util.quantity import Quantity

PATCHES = "asoManagedClustersAgentPoolPatches"
Texts = tuple[str, ...]


def mapping(*required: str, **fields: Any) -> Any:
    """Declares a mapping. A field whose type is None or False is left out."""
    declared = [(key, kind) if key in required else (key, kind | None, None) for key, kind in fields.items() if kind]
    return defstruct("Fields", declared, bases=(Spec,), frozen=True, kw_only=True)


def list_of(item: Any) -> Any:
    return tuple[item, ...]


def between(least: int, most: int | None = None) -> Any:
    return Annotated[int, Meta(ge=least, le=most)]


def object_model(group: str, kind: str, versions: Texts, spec: Any, *, needs_spec: bool = True) -> type[Object]:
    constants = {"GROUP": group, "KIND": kind, "VERSIONS": versions, "CRD_REQUIRES_SPEC": False}
    field: Any = ("spec", spec) if needs_spec else ("spec", spec | None, None)
    model = defstruct(kind, [field], bases=(Object,), namespace=constants, frozen=True, kw_only=True)
    assert issubclass(model, Object)
    return model


_BUFFER = between(212992, 134217728)
_SYSCTLS = mapping(
    fsAioMaxNr=between(65536, 6553500),
    fsFileMax=between(8192, 12000500),
    fsInotifyMaxUserWatches=between(781250, 2097152),
    fsNrOpen=between(8192, 20000500),
    kernelThreadsMax=between(20, 513785),
    netCoreNetdevMaxBacklog=between(1000, 3240000),
    netCoreOptmemMax=between(20480, 4194304),
    netCoreRmemDefault=_BUFFER,
    netCoreRmemMax=_BUFFER,
    netCoreSomaxconn=between(4096, 3240000),
    netCoreWmemDefault=_BUFFER,
    netCoreWmemMax=_BUFFER,
    netIpv4IPLocalPortRange=str,
    netIpv4NeighDefaultGcThresh1=between(128, 80000),
    netIpv4NeighDefaultGcThresh2=between(512, 90000),
    netIpv4NeighDefaultGcThresh3=between(1024, 100000),
    netIpv4TCPFinTimeout=between(5, 120),
    netIpv4TCPKeepaliveProbes=between(1, 15),
    netIpv4TCPKeepaliveTime=between(30, 432000),
    netIpv4TCPMaxSynBacklog=between(128, 3240000),
    netIpv4TCPMaxTwBuckets=between(8000, 1440000),
    netIpv4TCPTwReuse=bool,
    netIpv4TCPkeepaliveIntvl=between(1, 75),
    netNetfilterNfConntrackBuckets=between(65536, 147456),
    netNetfilterNfConntrackMax=between(131072, 1048576),
    vmMaxMapCount=between(65530, 262144),
    vmSwappiness=between(0, 100),
    vmVfsCachePressure=between(1, 500),
)
# CAPZ's CRD holds the values that Microsoft documents for these, and Azure Service Operator's takes any.
KUBELET_CONFIG = mapping(
    allowedUnsafeSysctls=Texts,
    containerLogMaxFiles=between(2),
    containerLogMaxSizeMB=int,
    cpuCfsQuota=bool,
    cpuCfsQuotaPeriod=str,
    cpuManagerPolicy=Literal["none", "static"],
    failSwapOn=bool,
    imageGcHighThreshold=between(0, 100),
    imageGcLowThreshold=between(0, 100),
    podMaxPids=between(-1),
    topologyManagerPolicy=Literal["none", "best-effort", "restricted", "single-numa-node"],
)
LINUX_OS_CONFIG = mapping(
    swapFileSizeMB=between(1),
    sysctls=_SYSCTLS,
    transparentHugePageDefrag=Literal["always", "defer", "defer+madvise", "madvise", "never"],
    transparentHugePageEnabled=Literal["always", "madvise", "never"],
)
_EFFECT = Literal["NoSchedule", "NoExecute", "PreferNoSchedule"]
_TAINT = mapping("key", "value", "effect", key=str, value=str, effect=_EFFECT)

MANAGED_POOL_SPEC = mapping(
    "mode",
    "sku",
    additionalTags=dict[str, str],
    asoManagedClustersAgentPoolPatches=Texts,
    availabilityZones=Texts,
    enableEncryptionAtHost=bool,
    enableFIPS=bool,
    enableNodePublicIP=bool,
    enableUltraSSD=bool,
    kubeletConfig=KUBELET_CONFIG,
    kubeletDiskType=Literal["OS", "Temporary"],
    linuxOSConfig=LINUX_OS_CONFIG,
    maxPods=int,
    mode=Literal["System", "User"],
    name=str,
    nodeLabels=dict[str, str],
    nodePublicIPPrefixID=str,
    osDiskSizeGB=int,
    osDiskType=Literal["Ephemeral", "Managed"],
    osType=Literal["Linux", "Windows"],
    providerIDList=Texts,
    scaleDownMode=Literal["Deallocate", "Delete"],
    scaleSetPriority=Literal["Regular", "Spot"],
    scaling=mapping(minSize=int, maxSize=int),
    sku=str,
    spotMaxPrice=Quantity,
    subnetName=str,
    taints=list_of(_TAINT),
)
MANAGED_POOL = object_model(INFRASTRUCTURE_GROUP, "AzureManagedMachinePool", ("v1beta1",), MANAGED_POOL_SPEC)

_RESOURCES = mapping(providerIDList=Texts, resources=tuple[dict[str, Any], ...])
ASO_POOL = object_model(
    INFRASTRUCTURE_GROUP, INFRASTRUCTURE_POOL, ("v1alpha1", "v1beta1"), _RESOURCES, needs_spec=False
)
