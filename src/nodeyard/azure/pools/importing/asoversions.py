"""Chooses the API version of an imported agent pool, and fits its spec to that version.

Cluster API for Azure (CAPZ) installs its own Azure Service Operator, whose versions are in `config/aso/crds.yaml` at
each of its tags. The embedded resource is free-form, so a version that is not served is accepted and never gets ready.
"""

from nodeyard.apis.unstructured import Json, dig
from nodeyard.azure.pools.aso import API_VERSION
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.manifests import tidy
from nodeyard.cloudprovider.adoption.source import ClusterApiOptions

# CAPZ 1.20 to 1.24 all serve this version. They serve `API_VERSION` only from the release below.
COMMON_VERSION = "v1api20240901"
_NEWER_FROM = (1, 24)

# The common version lacks these fields. Each has the value that AKS takes in its absence, if there is one.
NEWER_FIELDS = {
    "gatewayProfile": None,
    "gpuProfile": {"driver": "Install"},
    "messageOfTheDay": None,
    "podIPAllocationMode": "DynamicIndividual",
    "securityProfile.sshAccess": "LocalUser",
    "upgradeSettings.maxUnavailable": "0",
    "upgradeSettings.undrainableNodeBehavior": "Schedule",
    "virtualMachinesProfile": None,
}
# It has these fields, and lacks these values of them.
NEWER_VALUES = {"mode": ("Gateway",), "osSKU": ("AzureLinux3", "Ubuntu2204"), "type": ("VirtualMachines",)}


def api_version_for(name: str, options: ClusterApiOptions) -> str:
    """Unless a release is given, an object that was written earlier keeps its version, and with it all its fields."""
    if options.provider_version:
        return API_VERSION if options.provider_version >= _NEWER_FROM else COMMON_VERSION
    earlier = dig(options.earlier.get(name), "spec", "resources") or []
    is_newer = any(str(dig(each, "apiVersion")).endswith(f"/{API_VERSION}") for each in earlier)
    return API_VERSION if is_newer else COMMON_VERSION


def in_common_version(spec: Json, warnings: ConversionWarnings) -> Json:
    """Returns a spec of the newer version without what the common one lacks."""
    fitted: Json = tidy(spec)
    release = ".".join(map(str, _NEWER_FROM))
    reason = f"it needs {API_VERSION}, which Cluster API for Azure serves only from {release}"
    fix = f"if you run such a release, pass --provider-version {release}"
    for path, default in NEWER_FIELDS.items():
        *parents, last = path.split(".")
        if (dig(fitted, *parents) or {}).pop(last, None) not in (None, default):
            warnings.dropped(path, reason, fix)
    for field, values in NEWER_VALUES.items():
        if fitted.get(field) in values:
            warnings.dropped(field, f"the value {fitted.pop(field)}{reason.removeprefix('it')}", fix)
    return fitted
