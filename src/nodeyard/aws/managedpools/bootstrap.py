"""What an EKSConfig or a NodeadmConfig says about the kubelet. It counts only for a pool with a launch template."""

from typing import Any

from nodeyard.apis.schema import Document
from nodeyard.apis.unstructured import dig
from nodeyard.aws.managedpools.sizing import NOTHING_RESERVED
from nodeyard.aws.userdata.bootsettings import BootSettings, from_flags

# Without a limit from the bootstrap script, the kubelet's own applies.
_KUBELET_MAX_PODS = 110
# A flag replaces the image's whole map, so an entry that it leaves out is nothing.
_REPLACED = {"kubeReserved": NOTHING_RESERVED, "evictionHard": {"memory.available": "0", "nodefs.available": "0"}}


def kubelet_settings(bootstrap: Document) -> dict[str, Any]:
    """The document has not been validated, so a value of the wrong type counts as unset."""
    spec, configured = bootstrap.data.get("spec"), BootSettings()
    for name, value in _mapping(dig(spec, "kubelet", "config")).items():
        configured.set_field(name, value, 0)
    if dig(spec, "useMaxPods") is False:
        configured.set_field("maxPods", _KUBELET_MAX_PODS, 0)
    flags = [f"--{name}={value}" for name, value in _mapping(dig(spec, "kubeletExtraArgs")).items()]
    if isinstance(listed := dig(spec, "kubelet", "flags"), list):
        flags += map(str, listed)
    flagged = from_flags(flags).kubelet
    return configured.kubelet | flagged | {name: _REPLACED[name] | flagged[name] for name in _REPLACED.keys() & flagged}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
