"""What a managed cluster sets for all of its nodes, and how much of that Karpenter's nodes keep.

None of it has a field in a NodePool or an AKSNodeClass, apart from the autoscaler's wait. It becomes either a setting
under which the imported pools are planned, or a warning that is given once for the cluster.
"""

import re

from nodeyard.apis.findings import Finding
from nodeyard.apis.unstructured import dig
from nodeyard.azure.pools.agentpool import ManagedCluster
from nodeyard.azure.unsupported import limits_of_cluster
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings

_UNNEEDED_TIME = "scale-down-unneeded-time"
# AKS fills a profile with these values, which its page "Use the cluster autoscaler in AKS" lists. Nobody chose them.
_AUTOSCALER_DEFAULTS = {
    "balance-similar-node-groups": "false",
    "daemonset-eviction-for-empty-nodes": "false",
    "daemonset-eviction-for-occupied-nodes": "true",
    "expander": "random",
    "ignore-daemonsets-utilization": "false",
    "max-empty-bulk-delete": "10",
    "max-graceful-termination-sec": "600",
    "max-node-provision-time": "15m",
    "max-total-unready-percentage": "45",
    "new-pod-scale-up-delay": "0s",
    "ok-total-unready-count": "3",
    "scale-down-delay-after-add": "10m",
    "scale-down-delay-after-delete": "10s",
    "scale-down-delay-after-failure": "3m",
    _UNNEEDED_TIME: "10m",
    "scale-down-unready-time": "20m",
    "scale-down-utilization-threshold": "0.5",
    "scan-interval": "10s",
    "skip-nodes-with-local-storage": "false",
    "skip-nodes-with-system-pods": "true",
}
_IN_KARPENTER = {
    "balance-similar-node-groups": "spread the workloads with topologySpreadConstraints",
    "expander": "to prefer some NodePools, give them a spec.weight",
    "max-empty-bulk-delete": "add a disruption budget for the reason Empty",
    "max-graceful-termination-sec": "set terminationGracePeriod, after which a node goes whatever its pods' budgets",
    "scale-down-utilization-threshold": "to repack nodes, set consolidationPolicy: WhenEmptyOrUnderutilized",
    "skip-nodes-with-local-storage": "annotate such pods with karpenter.sh/do-not-disrupt before you repack nodes",
}


def consolidate_after(cluster: ManagedCluster) -> str:
    """An empty node stays for as long as the autoscaler keeps one that it does not need."""
    wait = str(cluster.autoscaler_profile.get(_UNNEEDED_TIME))
    return wait if re.fullmatch(r"([0-9]+[smh])+", wait) else _AUTOSCALER_DEFAULTS[_UNNEEDED_TIME]


def planning_settings(cluster: ManagedCluster) -> dict[str, str]:
    settings = {
        "region": cluster.location.lower(),
        "kubernetes-version": cluster.version,
        "disk-encryption-set": cluster.info.disk_encryption_set,
    }
    if network := cluster.info.network:
        settings |= {
            "network-plugin": network.plugin,
            "network-plugin-mode": network.mode or "none",
            "network-policy": network.policy or "none",
            "network-dataplane": network.dataplane or "azure",
        }
    return {name: value for name, value in settings.items() if value}


def cluster_findings(cluster: ManagedCluster) -> list[Finding]:
    warnings = ConversionWarnings(f"cluster/{cluster.name}", "Karpenter")
    if key := cluster.info.disk_encryption_set:
        warnings.differs(
            "diskEncryptionSetID",
            f"OS disks are encrypted with {key}, which an AKSNodeClass cannot name. Node auto-provisioning, nodeyard's "
            "operator and plan --live take it from the cluster; a self-hosted Karpenter does not",
            "give a self-hosted Karpenter this id as NODE_OSDISK_DISKENCRYPTIONSET_ID and an offline plan as "
            "--disk-encryption-set, and let the identity that launches nodes read the set",
        )
    _report_autoscaler_profile(cluster, warnings)
    for field, message, fix in limits_of_cluster(cluster.info):
        warnings.differs(field, message, fix)
    _report_other_properties(cluster, warnings)
    return warnings.findings


def _report_autoscaler_profile(cluster: ManagedCluster, warnings: ConversionWarnings) -> None:
    taken = _AUTOSCALER_DEFAULTS | {_UNNEEDED_TIME: consolidate_after(cluster)}
    for name, given in sorted(cluster.autoscaler_profile.items()):
        if (value := str(given).lower()) != taken.get(name):
            reason = f"a NodePool has no such setting, and here it is {value}"
            warnings.dropped(f"autoScalerProfile.{name}", reason, _IN_KARPENTER.get(name))


def _report_other_properties(cluster: ManagedCluster, warnings: ConversionWarnings) -> None:
    def value_of(path: str) -> str:
        return str(dig(cluster.properties, *path.split(".")) or "")

    if (channel := value_of(path := "autoUpgradeProfile.nodeOSUpgradeChannel")).lower() not in ("", "nodeimage"):
        message = f"the node OS upgrade channel is {channel}, but Karpenter replaces a node whenever its image is old"
        warnings.differs(path, message, "to choose when, add a disruption budget for the reason Drifted")
    if value_of(path := "servicePrincipalProfile.clientId").lower() not in ("", "msi"):
        message = "the cluster signs in with a service principal, and Karpenter's nodes need a managed identity"
        warnings.differs(path, message, "move the cluster to a managed identity first")
    if value_of(path := "nodeResourceGroupProfile.restrictionLevel").lower() == "readonly":
        message = "the node resource group is locked down, so only AKS itself can create virtual machines in it"
        warnings.differs(path, message, "use node auto-provisioning, or lift the lockdown")
    if cluster.edge_zone:
        warnings.dropped("extendedLocation", f"Karpenter launches in the region, and not in {cluster.edge_zone}")
