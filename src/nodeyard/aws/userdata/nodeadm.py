"""Reads the NodeConfigs of Amazon Linux 2023.

They are merged as in `nodeadm/internal/api/merge.go` of awslabs/amazon-eks-ami: a later value wins, maps are merged,
and flags are appended.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from nodeyard.apis.unstructured import Json
from nodeyard.aws.families.mime import Part
from nodeyard.aws.userdata.bootsettings import BootSettings, Unread
from nodeyard.cloudprovider.adoption.description import NodeTaint
from nodeyard.manifests.formats.parsing import parse
from nodeyard.manifests.formats.writing import dump_yaml
from nodeyard.util.errors import InputError

_WRITTEN_BY_KARPENTER = ("name", "apiServerEndpoint", "certificateAuthority", "cidr")
_SECTIONS = (("kubelet", "config"), ("kubelet",), ("instance", "localStorage"), ("instance",), ("cluster",))


def read_node_configs(parts: Sequence[Part], settings: BootSettings) -> list[str | None]:
    """Add what the parts say to `settings`. Return the text of each without that, or None if nothing is left of it."""
    originals = [_document(part, settings) for part in parts]
    documents = deepcopy(originals)
    for part, document in zip(parts, documents, strict=True):
        _take_fields(within(document, "spec", dict), part.row, settings)
    # Flags beat the configuration of every part.
    for part, document in zip(parts, documents, strict=True):
        kubelet = within(within(document, "spec", dict), "kubelet", dict)
        flags = " ".join(str(flag) for flag in within(kubelet, "flags", list) if flag)
        if (kept := settings.add_flags(flags, part.row)) != flags:
            kubelet["flags"] = [f"--{flag}" for flag in f" {kept}".split(" --")[1:]]
    return [
        part.body if document == original else _text(document)
        for part, original, document in zip(parts, originals, documents, strict=True)
    ]


def within(parent: Any, key: str, kind: type) -> Any:
    """Return the value, or an empty one if it is unset or of another type, as a placeholder is."""
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, kind) else kind()


def _document(part: Part, settings: BootSettings) -> Json:
    try:
        first: Any = next((each.value for each in parse(part.body, "") if each.value is not None), {})
    except InputError:
        first = None
    if not isinstance(first, dict):
        settings.unread.append(Unread(part.row, "what a NodeConfig says, since it is not a YAML mapping"))
        return {}
    return first


def _take_fields(spec: Json, row: int, settings: BootSettings) -> None:
    kubelet = within(spec, "kubelet", dict)
    config = within(kubelet, "config", dict)
    for name in [name for name, value in config.items() if settings.set_field(name, value, row)]:
        del config[name]
    if taints := within(config, "registerWithTaints", list):
        settings.taints = [NodeTaint(*(within(taint, key, str) for key in NodeTaint._fields)) for taint in taints]
        del config["registerWithTaints"]
    if kubelet.get("maxPodsExpression"):
        settings.unread.append(Unread(row, "the pod limit that maxPodsExpression gives"))
    if config.get("reservedSystemCPUs"):
        settings.unread.append(Unread(row, "how much CPU reservedSystemCPUs leaves to pods"))
    storage = within(within(spec, "instance", dict), "localStorage", dict)
    if storage.get("strategy") == "RAID0":
        settings.raid0 = True
        del storage["strategy"]
    elif storage.get("strategy") not in (None, "Mount"):
        settings.unread.append(Unread(row, "how much of the local disks pods get, since they are not set up as RAID0"))
    for name in _WRITTEN_BY_KARPENTER:
        within(spec, "cluster", dict).pop(name, None)


def _text(document: Json) -> str | None:
    spec = document["spec"]
    if not within(spec, "kubelet", dict).get("flags", True):
        del spec["kubelet"]["flags"]
    for *outer, name in _SECTIONS:
        parent = within(spec, outer[0], dict) if outer else spec
        if not parent.get(name, True):
            del parent[name]
    return dump_yaml([document]) if spec else None
