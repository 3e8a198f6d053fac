"""The cluster that nodes are planned for. Settings override its cloud data, and what neither gives is UNKNOWN."""

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.findings import Finding
from nodeyard.apis.unknown import UNKNOWN
from nodeyard.azure.catalogue import catalogue_facts
from nodeyard.azure.facts import AzureFacts, ClusterFeatures, ClusterInfo, Network
from nodeyard.azure.settings import AzureSettings
from nodeyard.model.settings import Settings
from nodeyard.rules.facts import FACTS_MISSING
from nodeyard.util.errors import InputError
from nodeyard.util.versions import minor_of, patch_of
from nodeyard.util.wording import quoted

DEFAULT_VERSION = "1.35"
_DEFAULT_USER = "azureuser"
ASSUMED_NETWORK = Network("azure", "overlay", "", "cilium")
_OTHER_CLOUDS = ("usgov", "usdod", "china")


class AksCluster(Struct, frozen=True, kw_only=True):
    name: str
    region: str
    tenant: str
    subscription: str
    node_resource_group: str
    # The version is `1.34.2`, or `1.34` where the patch is not known.
    version: str
    endpoint: str
    ca_bundle: str
    dns: str
    kubelet_client_id: str
    # These are the resource ids of the kubelet's identity and of the other identities that every node gets.
    identities: tuple[str, ...]
    admin_username: str
    ssh_key: str
    network: Network
    features: ClusterFeatures
    subnet_id: str
    vnet_guid: str
    security_group: str
    backend_pools: tuple[str, ...]
    disk_encryption_set: str | None = None

    @staticmethod
    def of(facts: AzureFacts, settings: Settings) -> "AksCluster":
        own, read = settings.of(AzureSettings), facts.cluster
        identities = (read.kubelet_identity or UNKNOWN, *own.node_identities)
        return AksCluster(
            name=settings.cluster_name or read.name or UNKNOWN,
            region=facts.region,
            tenant=own.tenant or read.tenant or UNKNOWN,
            subscription=own.subscription or facts.subscription or UNKNOWN,
            node_resource_group=own.node_resource_group or read.node_resource_group or UNKNOWN,
            version=_version(settings.kubernetes_version, read.version),
            endpoint=settings.cluster_endpoint or read.endpoint or UNKNOWN,
            ca_bundle=settings.cluster_ca_bundle or read.ca_bundle or UNKNOWN,
            dns=settings.cluster_dns or read.dns or UNKNOWN,
            kubelet_client_id=read.kubelet_client_id or UNKNOWN,
            identities=tuple({each.lower(): each for each in identities}.values()),
            admin_username=own.admin_username or read.admin_username or _DEFAULT_USER,
            ssh_key=own.ssh_public_key or read.ssh_key or UNKNOWN,
            network=_network(own, read.network or ASSUMED_NETWORK),
            features=read.features,
            subnet_id=own.subnet_id or read.subnet_id or UNKNOWN,
            vnet_guid=read.vnet_guid or UNKNOWN,
            security_group=read.security_group or UNKNOWN,
            backend_pools=(UNKNOWN,) if read.backend_pools is None else read.backend_pools,
            disk_encryption_set=own.disk_encryption_set or read.disk_encryption_set,
        )

    @property
    def minor(self) -> tuple[int, int]:
        return minor_of(self.version)

    @property
    def full_version(self) -> str:
        return self.version if patch_of(self.version) is not None else f"{self.version}.{UNKNOWN}"

    def resource_id(self, kind: str, name: str) -> str:
        """Returns the id of a `Microsoft.Network` resource in the node resource group."""
        if UNKNOWN in (self.subscription, self.node_resource_group, name):
            return UNKNOWN
        group = f"/subscriptions/{self.subscription}/resourceGroups/{self.node_resource_group}"
        return f"{group}/providers/Microsoft.Network/{kind}/{name}"

    def unknown(self, *, scriptless: bool) -> list[str]:
        """Names the values that every launch needs and that are unknown."""
        needed = {
            "name": self.name,
            "subscription": self.subscription,
            "nodeResourceGroup": self.node_resource_group,
            "patchVersion": self.full_version,
            "kubeletIdentity": self.kubelet_client_id + self.identities[0],
            "sshPublicKey": self.ssh_key,
            "securityGroup": self.security_group,
            "backendPools": "".join(self.backend_pools),
            "vnetGuid": self.vnet_guid if self.network.is_overlay else "",
        }
        if scriptless:
            needed |= {"tenant": self.tenant, "endpoint": self.endpoint, "caBundle": self.ca_bundle, "dns": self.dns}
        return [f"cluster.{name}" for name, value in needed.items() if UNKNOWN in value]


def applicable(facts: AzureFacts, settings: Settings) -> tuple[AzureFacts, list[Finding]]:
    """Returns the cloud data without what it says of another region or cluster than the settings name.

    Raises InputError for another subscription, or for a region outside Azure's public cloud.
    """
    expected, name = settings.of(AzureSettings).subscription, facts.cluster.name
    if facts.region.startswith(_OTHER_CLOUDS):
        raise InputError(f"{quoted(facts.region)} is not in Azure's public cloud, the only one that nodeyard knows")
    if _differ(expected, facts.subscription):
        message = f"this is the cloud data of subscription {facts.subscription}, and the settings expect {expected}"
        raise InputError(message, file=settings.facts, fix="take the snapshot in that subscription")
    if _differ(settings.region, facts.region):
        message = f"the cloud data is for {facts.region}, so for {settings.region} the embedded catalogue is used"
        facts = catalogue_facts(settings.region)
    elif _differ(settings.cluster_name, name):
        message = f"the cloud data is for the cluster {name}, so all that belongs to {settings.cluster_name} is unknown"
        facts = replace(facts, cluster=ClusterInfo())
    else:
        return facts, []
    return facts, [Finding.of(FACTS_MISSING, message, "take a new snapshot", settings.facts)]


def _differ(given: str | None, read: str | None) -> bool:
    return bool(given and read and given.lower() != read.lower())


def _version(given: str | None, read: str | None) -> str:
    """A version given as `1.34` takes its patch from a cluster that runs 1.34."""
    version = given or read or DEFAULT_VERSION
    try:
        if read and patch_of(version) is None and minor_of(read) == minor_of(version):
            version = read
        numbers = (*minor_of(version), patch_of(version))
    except ValueError as error:
        raise InputError(f"the cluster's version in the cloud data, {quoted(read)}, is {error}") from None
    return ".".join(str(number) for number in numbers if number is not None)


def _network(own: AzureSettings, read: Network) -> Network:
    base = Network(read.plugin.lower(), read.mode.lower(), read.policy.lower(), read.dataplane.lower())
    if own.network_plugin not in (None, base.plugin):
        base = ASSUMED_NETWORK if own.network_plugin == "azure" else Network(own.network_plugin or "")
    mode, policy = own.network_plugin_mode or base.mode, own.network_policy or base.policy
    return Network(
        base.plugin,
        "" if mode == "none" else mode,
        "" if policy == "none" else policy,
        own.network_dataplane or base.dataplane,
    )
