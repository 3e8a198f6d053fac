"""Converts an agent pool into a NodePool and an AKSNodeClass that launch the same kind of instance.

The VM sizes, zones and priority become requirements, the maximum count becomes a limit, and the surge becomes a
disruption budget. Every other property is either mapped or reported as a conversion warning, so that no setting is lost
silently. Read `karpenter_class.py` next.
"""

import re

from nodeyard.apis.labels import CAPACITY_TYPE, ON_DEMAND, OS, SPOT, ZONE
from nodeyard.azure.instancetype.sizenames import has_no_local_disk
from nodeyard.azure.labels import LABELS, MODE, NAME, PLACEMENT_SCOPE, ULTRA_SSD, zone_label
from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.azure.pools.importing.cluster import consolidate_after
from nodeyard.azure.pools.importing.conversionwarnings import STATE, VERSIONS, conversion_warnings
from nodeyard.azure.pools.importing.karpenter_class import CLASS_FIELDS, IMAGE_FAMILIES, node_class_spec
from nodeyard.azure.pools.importing.vmsizes import listed_sizes, widened_sizes
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.manifests import karpenter_pool, pool_labels, pool_taints
from nodeyard.cloudprovider.adoption.objectnames import short_name
from nodeyard.cloudprovider.adoption.source import Converted, KarpenterOptions

_POOL_FIELDS = frozenset(
    [
        "vmSize",
        "virtualMachinesProfile",
        "scaleSetPriority",
        "availabilityZones",
        "mode",
        "enableUltraSSD",
        "nodeLabels",
        "nodeTaints",
        "enableAutoScaling",
        "count",
        "minCount",
        "maxCount",
        "upgradeSettings.maxSurge",
        "upgradeSettings.maxUnavailable",
        "type",
        "osType",
        "workloadRuntime",
        "osDiskType",
        "powerState",
    ]
)
# Karpenter's instances behave as an agent pool with these values does.
_DEFAULTS = {
    "kubeletDiskType": "OS",
    "scaleDownMode": "Delete",
    "scaleSetEvictionPolicy": "Delete",
    "spotMaxPrice": -1,
    "gpuProfile.nvidia.managementMode": "Unmanaged",
    "networkProfile.dranet.mode": "Unmanaged",
    "securityProfile.sshAccess": "LocalUser",
}


def to_karpenter(pool: AgentPool, stem: str, options: KarpenterOptions) -> Converted:
    warnings, release = conversion_warnings(pool, "Karpenter"), options.settings.release("azure")
    if not _can_launch(pool, warnings):
        return Converted(pool.name, stem, [], warnings.findings)
    node_class = {
        "apiVersion": "karpenter.azure.com/v1beta1",
        "kind": "AKSNodeClass",
        "metadata": {"name": short_name(options.name_prefix + stem)},
        "spec": node_class_spec(pool, release, warnings),
    }
    widened = widened_sizes(pool, release, warnings) if options.widen else []
    documents = karpenter_pool(
        node_class,
        requirements={NAME: [] if widened else listed_sizes(pool, warnings), **_requirements(pool)},
        other_requirements=widened,
        labels=pool_labels(pool.node_labels, LABELS, "nodeLabels", warnings),
        taints=pool_taints(pool.taints, "nodeTaints", warnings),
        most_nodes=pool.most_nodes,
        budget=_budget(pool, warnings),
        consolidate_after=consolidate_after(pool.cluster),
        warnings=warnings,
    )
    _report_scaling(pool, warnings)
    _report_nodes(pool, warnings, is_widened=bool(widened))
    warnings.rest(pool.properties, STATE | VERSIONS | _POOL_FIELDS | CLASS_FIELDS, _DEFAULTS)
    return Converted(pool.name, stem, documents, warnings.findings)


def _can_launch(pool: AgentPool, warnings: ConversionWarnings) -> bool:
    supported = (
        ("osType", pool.os_type, ["Linux"]),
        ("mode", pool.mode, ["User", "System"]),
        ("workloadRuntime", pool.workload_runtime, ["OCIContainer"]),
        ("osSKU", pool.os_sku, list(IMAGE_FAMILIES)),
    )
    for field, value, values in supported:
        if value and value not in values:
            reason = f"Karpenter cannot launch a node whose {field} is {value}"
            warnings.skipped(field, reason, "keep it as an agent pool")
            return False
    if not pool.sizes:
        warnings.skipped("vmSize", "it names no VM size")
    return bool(pool.sizes)


def _requirements(pool: AgentPool) -> dict[str, list[str]]:
    """The nodes of a pool without zones stay in none, since their pods' disks cannot be attached in a zone."""
    region = pool.cluster.location.lower()
    return {
        CAPACITY_TYPE: [SPOT if pool.is_spot else ON_DEMAND],
        OS: ["linux"],
        ZONE: [zone_label(region, zone) for zone in sorted(pool.availability_zones)],
        PLACEMENT_SCOPE: [] if pool.availability_zones else ["regional"],
        MODE: [(pool.mode or "User").lower()],
        ULTRA_SSD: ["true"] if pool.enable_ultra_ssd else [],
    }


def _budget(pool: AgentPool, warnings: ConversionWarnings) -> str | None:
    """A pool that upgrades without a surge has 0 here, which as a budget would forbid every replacement."""
    given = {"maxSurge": pool.upgrade_settings.max_surge, "maxUnavailable": pool.upgrade_settings.max_unavailable}
    budget = None
    for field, value in given.items():
        if not value or re.fullmatch(r"0+%?", value):
            continue
        if budget is None and re.fullmatch(r"(100|[1-9][0-9]?)%|[1-9][0-9]*", value):
            budget = value
            message = f"{field} becomes the disruption budget, which limits the removal of empty nodes too"
            warnings.differs(f"upgradeSettings.{field}", message)
        else:
            warnings.dropped(f"upgradeSettings.{field}", "a NodePool gets one disruption budget, a count or a share")
    return budget


def _report_scaling(pool: AgentPool, warnings: ConversionWarnings) -> None:
    if pool.is_system:
        message = "this is a system pool, and AKS needs one as an agent pool"
        warnings.differs("mode", message, "keep one system pool, on which a self-hosted Karpenter can run too")
    if pool.least_nodes:
        floor = "minCount" if pool.is_autoscaled else "count"
        warnings.dropped(floor, "Karpenter sizes a pool by its pods, and keeps no least number of nodes")
    if len(pool.sizes) > 1:
        message = "the counts of its VM sizes become one limit, within which Karpenter mixes them freely"
        warnings.differs("virtualMachinesProfile", message)
    if pool.is_stopped:
        message = "the pool is stopped, but a NodePool launches nodes, up to its limit, for pending pods"
        warnings.differs("powerState", message)
    if pool.is_autoscaled:
        warnings.differs(
            "enableAutoScaling",
            "AKS's autoscaler would add nodes for the same pending pods as Karpenter. It also removes nodes that are "
            "little used, and the NodePool only those that are empty",
            "first run az aks nodepool update --disable-cluster-autoscaler; to repack nodes, set consolidationPolicy: "
            "WhenEmptyOrUnderutilized",
        )


def _report_nodes(pool: AgentPool, warnings: ConversionWarnings, *, is_widened: bool) -> None:
    is_always_managed = not is_widened and all(map(has_no_local_disk, pool.sizes))
    if pool.os_disk_type and not (pool.os_disk_type == "Managed" and is_always_managed):
        warnings.dropped("osDiskType", "Karpenter chooses an ephemeral disk whenever it fits, and else a managed one")
    image = pool.node_image_version or "the image in use"
    warnings.differs(
        "nodeImageVersion",
        f"an AKSNodeClass cannot pin {image} or Kubernetes {pool.version or ''}: new nodes get the newest image of "
        "the family, at the cluster's version",
    )
    warnings.caveat(
        "new nodes lack the labels agentpool and kubernetes.azure.com/agentpool",
        "have workloads select on karpenter.sh/nodepool",
    )
