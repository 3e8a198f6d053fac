"""Reads what an agent pool depends on from an AzureManagedControlPlane or an AzureASOManagedControlPlane."""

from typing import Any

from msgspec import Struct

from nodeyard.apis.schema import Document
from nodeyard.apis.unknown import has_placeholder
from nodeyard.apis.unstructured import dig
from nodeyard.azure.facts import Network
from nodeyard.capi.mutations import RESOURCES
from nodeyard.capi.names import AKS_GROUP, is_a

_NETWORK_FIELDS = ("networkPlugin", "networkPluginMode", "networkPolicy", "networkDataplane")


class ControlPlane(Struct, frozen=True):
    """A value that is absent, of the wrong type or a placeholder is None."""

    region: str | None = None
    version: str | None = None
    network: Network | None = None
    # If this is set, the running cluster may be newer than its manifest.
    upgrades_itself: bool = False


def read_control_plane(document: Document | None) -> ControlPlane:
    if document is None:
        return ControlPlane()
    spec, resources = dig(document.data, "spec"), dig(document.data, *RESOURCES)
    if isinstance(resources, list):
        cluster = next((each.get("spec") for each in resources if is_a(each, AKS_GROUP, "ManagedCluster")), None)
        # AKS has changed its default plugin over the years, so an absent one stays unknown.
        network = _network(dig(cluster, "networkProfile"), default_plugin=None)
    else:
        cluster, network = spec, _network(spec, default_plugin="azure")
    location = _text(dig(cluster, "location"))
    return ControlPlane(
        region=location and location.replace(" ", "").lower(),
        version=_text(dig(spec, "version") or dig(cluster, "kubernetesVersion")),
        network=network,
        upgrades_itself=dig(cluster, "autoUpgradeProfile", "upgradeChannel") not in (None, "none", "node-image"),
    )


def _network(profile: Any, default_plugin: str | None) -> Network | None:
    values = [dig(profile, field) for field in _NETWORK_FIELDS]
    plugin, *others = (_text(value) for value in values)
    plugin = plugin or default_plugin
    if plugin is None or has_placeholder(values[:2]):
        return None
    return Network(plugin.lower(), *((value or "").lower() for value in others))


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value and not has_placeholder(value) else None
