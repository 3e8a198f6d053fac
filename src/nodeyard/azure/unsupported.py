"""Finds what a cluster has, or lacks, that keeps a node of an `AKSNodeClass` from working in it.

Such a VM would be paid for and then fail to join or to run its pods, so each case stops every launch. The boot script
and the network interface follow Karpenter's Azure provider, which has the same limits: see its README,
`pkg/operator/options/options_validation.go` and `pkg/providers/imagefamily/bootstrap/aksbootstrap.go`. Read
`api/facts/cluster.py` next for how the features are recognized.
"""

from collections.abc import Iterator

from nodeyard.apis.findings import Finding
from nodeyard.apis.unknown import UNKNOWN
from nodeyard.azure.cluster import ASSUMED_NETWORK, AksCluster
from nodeyard.azure.facts import AzureFacts, ClusterFeatures, ClusterInfo, Network
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClass
from nodeyard.azure.rules.declarations import AZURE_CLUSTER_UNSUPPORTED, AZURE_SSH_KEY_MISSING
from nodeyard.azure.settings import AzureSettings
from nodeyard.releases.release import Release
from nodeyard.rules.rule import Severity

_NAME = ("metadata", "name")
_USE_AGENT_POOLS = "use AKS agent pools in this cluster"
_CALICO = (
    "the cluster's network policy is Calico, which an AKSNodeClass does not support",
    f"move the cluster to Cilium, or {_USE_AGENT_POOLS}",
)


def unsupported_features(
    node_class: AKSNodeClass, cluster: AksCluster, settings: AzureSettings, release: Release
) -> Iterator[Finding]:
    source = node_class.source
    for _, message, fix in _network_errors(cluster.network, cluster.features):
        yield source.finding(AZURE_CLUSTER_UNSUPPORTED, _NAME, message, fix)
    if cluster.network.policy == "calico":
        severity: Severity = "warning" if release.launches_under_calico else "error"
        yield source.finding(AZURE_CLUSTER_UNSUPPORTED, _NAME, *_CALICO, severity=severity)
    for _, feature, effect in _boot_script_gaps(cluster.features):
        if settings.is_scriptless:
            yield source.finding(AZURE_CLUSTER_UNSUPPORTED, _NAME, _not_set_up(feature, effect), _USE_AGENT_POOLS)
        else:
            message = f"the cluster has {feature}; unless the bootstrapping service sets that up, {effect}"
            yield source.finding(AZURE_CLUSTER_UNSUPPORTED, _NAME, message, "try one node first", severity="warning")


def limits_of_cluster(cluster: ClusterInfo) -> Iterator[tuple[str, str, str]]:
    """Yields the field, a message and a fix for each of the same limits, before there is a node class."""
    network = cluster.network or ASSUMED_NETWORK
    yield from _network_errors(network, cluster.features)
    if network.policy == "calico":
        yield "networkProfile.networkPolicy", *_CALICO
    for field, feature, effect in _boot_script_gaps(cluster.features):
        yield field, _not_set_up(feature, effect), "under node auto-provisioning, try one node first"


def _network_errors(network: Network, features: ClusterFeatures) -> Iterator[tuple[str, str, str]]:
    """Yields the field, a message and a fix for each network that neither provision mode serves."""
    if network.plugin == "kubenet":
        message = "the cluster's network plugin is kubenet, and a node is set up for Azure CNI, so pods get no address"
        yield "networkProfile.networkPlugin", message, f"move the cluster to Azure CNI Overlay, or {_USE_AGENT_POOLS}"
    if features.pod_subnet:
        message = "the cluster has a pod subnet (podSubnetID), and a node's pods would get no address from it"
        yield "agentPoolProfiles.podSubnetID", message, _USE_AGENT_POOLS
    if features.ipv6:
        message = "the cluster has IPv6 (ipFamilies), and a node is set up for IPv4 alone"
        yield "networkProfile.ipFamilies", message, _USE_AGENT_POOLS


def _boot_script_gaps(features: ClusterFeatures) -> Iterator[tuple[str, str, str]]:
    """Yields the field of each feature that a node's boot script must set up, its name, and what happens without."""
    if features.http_proxy:
        effect = "a node bypasses the proxy, and cannot join where egress is closed"
        yield "httpProxyConfig", "an HTTP proxy (httpProxyConfig)", effect
    if features.custom_certificate_authorities:
        feature = "custom certificate authorities (customCATrustCertificates)"
        yield "securityProfile.customCATrustCertificates", feature, "image pulls that rely on them fail"
    if features.network_isolation:
        effect = "a node asks the public registry instead of the cluster's cache"
        yield "bootstrapProfile", "network isolation (bootstrapProfile)", effect


def _not_set_up(feature: str, effect: str) -> str:
    return f"the cluster has {feature}, which the boot script does not set up, so {effect}"


def missing_ssh_key(node_class: AKSNodeClass, cluster: AksCluster, facts: AzureFacts) -> Iterator[Finding]:
    """The key is only unknown, and not missing, until the cluster has been read from its subscription."""
    if facts.subscription and facts.cluster.name and cluster.ssh_key == UNKNOWN:
        message = "the cluster has no SSH key (linuxProfile), which a VM requires, and --ssh-public-key gives none"
        fix = "pass --ssh-public-key, or set it in nodeyard.toml; under Karpenter, use the value of its SSH_PUBLIC_KEY"
        yield node_class.source.finding(AZURE_SSH_KEY_MISSING, _NAME, message, fix)
