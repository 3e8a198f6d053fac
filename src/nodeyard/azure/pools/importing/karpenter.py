"""Converts an agent pool into a NodePool and an AKSNodeClass that launch the same kind of instance.

The VM sizes, zones and priority become requirements, the maximum count becomes a limit, and the surge becomes a
disruption budget. Every other property is either mapped or reported as a conversion warning, so that no setting is lost
silently. Read `karpenter_class.py` next.
"""

import re
from functools import cache

from nodeyard.apis.labels import CAPACITY_TYPE, ON_DEMAND, OS, SPOT, ZONE
from nodeyard.apis.unstructured import Json, dig
from nodeyard.azure.catalogue import catalogue_facts
from nodeyard.azure.labels import LABELS, MODE, NAME, ULTRA_SSD, zone_label
from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.azure.pools.conversionwarnings import STATE, VERSIONS, conversion_warnings
from nodeyard.azure.pools.karpenter_class import CLASS_FIELDS, IMAGE_FAMILIES, node_class_spec
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.manifests import karpenter_pool, pool_labels, pool_taints
from nodeyard.cloudprovider.adoption.objectnames import short_name
from nodeyard.cloudprovider.adoption.source import Converted
from nodeyard.releases.release import Release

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
        "type",
        "osType",
        "workloadRuntime",
        "osDiskType",
        "powerState",
        "localDNSProfile",
    ]
)
# Karpenter's instances behave as an agent pool with these values does.
_DEFAULTS = {
    "kubeletDiskType": "OS",
    "scaleDownMode": "Delete",
    "scaleSetEvictionPolicy": "Delete",
    "spotMaxPrice": -1,
    "upgradeSettings.maxUnavailable": "0",
    "securityProfile.sshAccess": "LocalUser",
}


def to_karpenter(pool: AgentPool, stem: str, name_prefix: str, release: Release) -> Converted:
    warnings = conversion_warnings(pool, "Karpenter")
    if not _can_launch(pool, warnings):
        return Converted(pool.name, stem, [], warnings.findings)
    properties = pool.properties
    node_class = {
        "apiVersion": "karpenter.azure.com/v1beta1",
        "kind": "AKSNodeClass",
        "metadata": {"name": short_name(name_prefix + stem)},
        "spec": node_class_spec(properties, release, warnings),
    }
    documents = karpenter_pool(
        node_class,
        requirements=_requirements(pool, warnings),
        labels=pool_labels(properties.get("nodeLabels"), LABELS, "nodeLabels", warnings),
        taints=pool_taints(pool.taints, "nodeTaints", warnings),
        most_nodes=pool.most_nodes,
        budget=_budget(properties, warnings),
        warnings=warnings,
    )
    _report_differences(pool, warnings)
    return Converted(pool.name, stem, documents, warnings.findings)


def _can_launch(pool: AgentPool, warnings: ConversionWarnings) -> bool:
    supported = {
        "osType": ["Linux"],
        "mode": ["User", "System"],
        "workloadRuntime": ["OCIContainer"],
        "osSKU": list(IMAGE_FAMILIES),
    }
    for field, values in supported.items():
        if (value := pool.properties.get(field)) and value not in values:
            warnings.skipped(
                field, f"Karpenter cannot launch a node whose {field} is {value}", "keep it as an agent pool"
            )
            return False
    if not pool.sizes:
        warnings.skipped("vmSize", "it names no VM size")
    return bool(pool.sizes)


def _requirements(pool: AgentPool, warnings: ConversionWarnings) -> dict[str, list[str]]:
    properties = pool.properties
    return {
        NAME: list(dict.fromkeys(_canonical_vm_size(vm_size, warnings) for vm_size in pool.sizes)),
        CAPACITY_TYPE: [SPOT if properties.get("scaleSetPriority") == "Spot" else ON_DEMAND],
        OS: ["linux"],
        ZONE: [
            zone_label(pool.cluster.location.lower(), zone)
            for zone in sorted(properties.get("availabilityZones") or [])
        ],
        MODE: [(properties.get("mode") or "User").lower()],
        ULTRA_SSD: ["true"] if properties.get("enableUltraSSD") else [],
    }


def _canonical_vm_size(vm_size: str, warnings: ConversionWarnings) -> str:
    """AKS keeps a VM size in the case that it was typed in, and Karpenter matches only the canonical form."""
    known = _canonical_vm_sizes().get(vm_size.lower())
    if known is None and not re.match(r"Standard_[A-Z]+[0-9]", vm_size):
        message = f"the catalogue has no VM size {vm_size}, and Karpenter matches VM sizes in their exact case"
        warnings.differs("vmSize", message, "write it as az vm list-skus does")
    return known or vm_size


@cache
def _canonical_vm_sizes() -> dict[str, str]:
    return {vm_size.name.lower(): vm_size.name for vm_size in catalogue_facts(None).sizes}


def _budget(properties: Json, warnings: ConversionWarnings) -> str | None:
    """A pool that upgrades without a surge has 0 here, which as a budget would forbid every replacement."""
    for field in ("maxSurge", "maxUnavailable"):
        value = str(dig(properties, "upgradeSettings", field))
        if re.fullmatch(r"(100|[1-9][0-9]?)%|[1-9][0-9]*", value):
            message = f"{field} {value} becomes the disruption budget, which limits the removal of empty nodes too"
            warnings.differs(f"upgradeSettings.{field}", message)
            return value
    return None


def _report_differences(pool: AgentPool, warnings: ConversionWarnings) -> None:
    properties = pool.properties
    if properties.get("mode") == "System":
        warnings.differs(
            "mode", "this is a system pool, and AKS needs one as an agent pool", "do not delete the last one"
        )
    floor = "minCount" if properties.get("enableAutoScaling") else "count"
    if properties.get(floor):
        warnings.dropped(floor, f"Karpenter sizes a pool by its pods and will not keep {properties[floor]}")
    if dig(properties, "powerState", "code") == "Stopped":
        warnings.differs(
            "powerState", "the pool is stopped, but a NodePool launches nodes, up to its limit, for pending pods"
        )
    if properties.get("osDiskType"):
        warnings.dropped("osDiskType", "Karpenter chooses an ephemeral disk whenever it fits, and else a managed one")
    if dig(properties, "localDNSProfile", "mode") not in (None, "Disabled"):
        warnings.dropped("localDNSProfile", "an AKSNodeClass describes it in another form", "set spec.localDNS")
    image = properties.get("nodeImageVersion") or "the image in use"
    warnings.differs(
        "nodeImageVersion",
        f"an AKSNodeClass cannot pin {image} or Kubernetes {pool.version or ''}: new nodes get the newest image of "
        "the family, at the cluster's version",
    )
    warnings.rest(properties, STATE | VERSIONS | _POOL_FIELDS | CLASS_FIELDS, _DEFAULTS)
    warnings.caveat(
        "new nodes lack the labels agentpool and kubernetes.azure.com/agentpool",
        "have workloads select on karpenter.sh/nodepool",
    )
