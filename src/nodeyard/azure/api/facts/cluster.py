"""Finds the managed cluster, and what Azure says of it."""

from nodeyard.apis.unstructured import Json
from nodeyard.azure.api.errors import ArmError, calling
from nodeyard.azure.api.session import WHOLE_PAGES, Session
from nodeyard.azure.facts import ClusterFeatures, ClusterInfo, Network
from nodeyard.cloudprovider.adoption.source import ClusterNotFoundError
from nodeyard.cloudprovider.identity import ControlPlane
from nodeyard.util.errors import CloudError


def read_managed_cluster(session: Session, name: str, group: str | None) -> Json:
    """Returns the cluster as ARM describes it. Without a group, its name must be unique in the subscription."""
    place = f"subscription {session.subscription}"
    if group:
        found, place = _in_group(session, name, group), f"resource group {group!r} of {place}"
    else:
        with calling(f"look for the cluster {name!r}"):
            listed = session.containers.managed_clusters.list(**WHOLE_PAGES)
            found = [each.as_dict() for each in listed if (each.name or "").lower() == name.lower()]
    if not found:
        advice = "check its name, its group and the subscription, and that the credentials may read it"
        raise ClusterNotFoundError(f"Azure: there is no AKS cluster {name!r} in {place}; {advice}")
    if len(found) > 1:
        groups = ", ".join(sorted(map(group_of, found)))
        raise CloudError(f"Azure: {place} has a cluster {name!r} in each of {groups}; pass --resource-group")
    return found[0]


def read_tenant(session: Session) -> str:
    with calling("read the subscription"):
        url = session.endpoints.arm + session.subscription_path
        return str(session.get(url, {"api-version": "2022-12-01"})["tenantId"])


def group_of(resource: Json) -> str:
    return str(resource["id"]).split("/")[4]


def is_auto_provisioned(cluster: Json) -> bool:
    return str(_part(cluster, "properties", "nodeProvisioningProfile").get("mode")).lower() == "auto"


def control_plane(cluster: Json) -> ControlPlane:
    """Returns the cluster's hosts. Azure gives out the CA only with a kubeconfig, which nodeyard never asks for."""
    properties = _part(cluster, "properties")
    hosts = (properties.get(field) for field in ("fqdn", "privateFQDN", "azurePortalFQDN"))
    return ControlPlane(domains=(".azmk8s.io",), endpoints=tuple(filter(None, hosts)))


def cluster_info(cluster: Json) -> ClusterInfo:
    """Returns all that the managed cluster itself holds; the rest is in its node resource group."""
    properties = _part(cluster, "properties")
    kubelet, linux = _part(properties, "identityProfile", "kubeletidentity"), _part(properties, "linuxProfile")
    network, keys = _part(properties, "networkProfile"), _part(linux, "ssh").get("publicKeys") or [{}]
    host = _api_server_name(properties)

    def chosen(field: str) -> str:
        value = str(network.get(field) or "").lower()
        return "" if value == "none" else value

    plugin = chosen("networkPlugin") or "none"
    return ClusterInfo(
        name=cluster["name"],
        tenant=_part(cluster, "identity").get("tenantId"),
        resource_group=group_of(cluster),
        node_resource_group=properties.get("nodeResourceGroup"),
        version=properties.get("currentKubernetesVersion") or properties.get("kubernetesVersion"),
        endpoint=f"https://{host}" if host else None,
        dns=network.get("dnsServiceIP"),
        kubelet_client_id=kubelet.get("clientId"),
        kubelet_identity=kubelet.get("resourceId"),
        admin_username=linux.get("adminUsername"),
        ssh_key=keys[0].get("keyData"),
        network=Network(plugin, chosen("networkPluginMode"), chosen("networkPolicy"), chosen("networkDataplane")),
        features=_features(properties),
        subnet_id=(properties.get("agentPoolProfiles") or [{}])[0].get("vnetSubnetID"),
        disk_encryption_set=properties.get("diskEncryptionSetID") or None,
    )


def _api_server_name(properties: Json) -> str | None:
    """The nodes of a private cluster use its private name, unless it has no private DNS zone to resolve that name."""
    public, private = properties.get("fqdn"), properties.get("privateFQDN")
    zone = str(_part(properties, "apiServerAccessProfile").get("privateDNSZone") or "system")
    name: str | None = (public or private) if zone.lower() == "none" else (private or public)
    return name


def _features(properties: Json) -> ClusterFeatures:
    proxy = _part(properties, "httpProxyConfig")
    families = _part(properties, "networkProfile").get("ipFamilies") or ()
    return ClusterFeatures(
        pod_subnet=any(pool.get("podSubnetID") for pool in properties.get("agentPoolProfiles") or ()),
        ipv6=any(family.lower() == "ipv6" for family in families),
        http_proxy=bool(proxy.get("httpProxy") or proxy.get("httpsProxy")) and proxy.get("enabled") is not False,
        custom_certificate_authorities=bool(_part(properties, "securityProfile").get("customCATrustCertificates")),
        network_isolation=str(_part(properties, "bootstrapProfile").get("artifactSource")).lower() == "cache",
    )


def _in_group(session: Session, name: str, group: str) -> list[Json]:
    try:
        with calling(f"read the cluster {name!r}"):
            return [session.containers.managed_clusters.get(group, name).as_dict()]
    except ArmError as error:
        if error.status == 404 and error.code != "SubscriptionNotFound":
            return []
        raise


def _part(whole: Json, *path: str) -> Json:
    """ARM ignores the case of keys."""
    for key in path:
        by_lower_key = {name.lower(): value for name, value in whole.items()}
        whole = by_lower_key.get(key.lower()) or {}
    return whole
