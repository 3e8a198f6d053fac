"""What an EKSConfig, a NodeadmConfig or a Secret says about a node. It counts only beside a launch template."""

from typing import Any

from nodeyard.apis.schema import Document
from nodeyard.apis.unstructured import dig
from nodeyard.aws.managedpools.sizing import NOTHING_RESERVED
from nodeyard.aws.userdata.bootsettings import BootSettings, from_flags
from nodeyard.aws.userdata.reading import decoded, read_boot_settings
from nodeyard.capi.pairing import SECRET

# Without a limit from the bootstrap script, the kubelet's own applies.
_KUBELET_MAX_PODS = 110
# A flag replaces the image's whole map, so an entry that it leaves out is nothing.
_REPLACED = {"kubeReserved": NOTHING_RESERVED, "evictionHard": {"memory.available": "0", "nodefs.available": "0"}}


def boot_settings_of(bootstrap: Document) -> BootSettings | None:
    """The result is None for a Secret that cannot be read. A value of the wrong type counts as unset."""
    if bootstrap.kind != SECRET.name:
        return BootSettings(kubelet=_kubelet_settings(bootstrap))
    text, encoded = (dig(bootstrap.data, name, "value") for name in ("stringData", "data"))
    if text is None and isinstance(encoded, str):
        text = decoded(encoded)
    return read_boot_settings(text) if isinstance(text, str) and "sops" not in bootstrap.data else None


def _kubelet_settings(bootstrap: Document) -> dict[str, Any]:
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
