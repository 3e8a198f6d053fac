"""The settings of each kind that `diff` compares, written so that two manifests which mean the same are equal."""

from contextlib import suppress
from typing import Any

from nodeyard.apis.unstructured import Json, dig, merged
from nodeyard.azure.managedpools import aso, capz
from nodeyard.azure.managedpools.schema import PATCHES
from nodeyard.capi.mutations import RESOURCES
from nodeyard.cloudprovider.managedpools import Compared
from nodeyard.model.managedpools import MachinePoolPair
from nodeyard.util.quantity import Quantity

_SWITCHES = ("enableAutoScaling", "enableEncryptionAtHost", "enableFIPS", "enableNodePublicIP", "enableUltraSSD")
_FREE_MAPPINGS = ("nodeLabels", "tags", "additionalTags")
_AKS_DEFAULTS: Json = {
    **dict.fromkeys(_SWITCHES, False),
    "kubeletDiskType": "OS",
    "mode": "User",
    "osType": "Linux",
    "powerState": {"code": "Running"},
    "scaleDownMode": "Delete",
    "scaleSetEvictionPolicy": "Delete",
    "scaleSetPriority": "Regular",
    "securityProfile": {"enableSecureBoot": False, "enableVTPM": False, "sshAccess": "LocalUser"},
    "spotMaxPrice": -1,
    "type": "VirtualMachineScaleSets",
    "workloadRuntime": "OCIContainer",
}


def of_managed_pool(pair: MachinePoolPair) -> Compared:
    """CAPZ's webhook tells an absent value from its default, so only the defaults that it fills in are added."""
    source = pair.infrastructure.source
    spec = merged(capz.DEFAULTS, _mapping(source.data.get("spec")))
    spec["name"] = spec.get("name") or source.name
    with suppress(ValueError):
        spec["spotMaxPrice"] = Quantity.parse(spec.get("spotMaxPrice", -1)).nanos / 10**9
    # What the patches do is compared, and not their text.
    if not source.is_unknown(("spec", PATCHES)):
        spec[PATCHES] = capz.patched_fields(pair)
    return Compared(_in_order(spec, "availabilityZones", "taints"))


def of_aso_pool(pair: MachinePoolPair) -> Compared:
    source = pair.infrastructure.source
    at, resource = next(iter(aso.embedded_pools(source)), (None, {}))
    if at is None:
        return Compared(_mapping(source.data.get("spec")))
    # The first API version has other names for its references.
    written = {key.replace("IDReference", "Reference"): value for key, value in _mapping(resource.get("spec")).items()}
    spec = merged(_AKS_DEFAULTS, {key: value for key, value in written.items() if value is not None})
    spec["azureName"] = spec.get("azureName") or dig(resource, "metadata", "name")
    # CAPZ sets these two from the MachinePool, so the MachinePool's rows cover them.
    if pair.machine_pool.replicas is not None:
        spec.pop("count", None)
    if pair.machine_pool.version:
        spec.pop("orchestratorVersion", None)
    values = {key: value for key, value in resource.items() if key != "status"}
    others = [each for each in dig(source.data, *RESOURCES) if each is not resource]
    if not isinstance(values.get("spec"), str):
        values["spec"] = _in_order(spec, "availabilityZones", "nodeTaints")
    return Compared(values | {"otherResources": others}, at)


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _in_order(spec: Json, *sets: str) -> Json:
    """Sorts the lists whose order means nothing, and leaves out empty lists, labels and tags."""
    ordered = spec | {key: sorted(spec[key], key=_sort_key) for key in sets if isinstance(spec.get(key), list)}
    return {key: value for key, value in ordered.items() if value != [] and (value != {} or key not in _FREE_MAPPINGS)}


def _sort_key(item: Any) -> str:
    return repr(sorted(item.items()) if isinstance(item, dict) else item)
