"""Reads Bottlerocket's settings, in every form that Bottlerocket takes, which are more than Karpenter does."""

from copy import deepcopy
from typing import Any

from nodeyard.apis.unstructured import Json
from nodeyard.aws.families.bottlerocket import SETTING_OF_FIELD
from nodeyard.aws.families.bottlerocket_settings import row_of
from nodeyard.aws.userdata.bootsettings import BootSettings, Unread
from nodeyard.aws.userdata.nodeadm import within
from nodeyard.cloudprovider.adoption.description import NodeTaint
from nodeyard.manifests.formats.toml import TomlError, parse_toml

# Each key of `settings.kubernetes` maps to the kubelet's name for it.
FIELD_OF_SETTING = {key: field for field, key in SETTING_OF_FIELD.items()} | {"cluster-dns-ip": "clusterDNS"}
CLUSTER_SETTINGS = ("cluster-name", "api-server", "cluster-certificate")
_PODS_DIRECTORIES = {"/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"}
_KUBELETS_DIRECTORY = "/var/lib/kubelet"


def read_bottlerocket(text: str, settings: BootSettings) -> str | None:
    """Add what the text says to `settings`. Return it without that, or None if nothing is left of it."""
    try:
        original = parse_toml(text, is_1_1=True)
    except TomlError as error:
        settings.unread.append(Unread(error.line or 0, "what it says, since it is not valid TOML"))
        return text
    document = deepcopy(original)
    tables = within(document, "settings", dict)
    _take_kubernetes(within(tables, "kubernetes", dict), text, settings)
    _take_local_disks(within(tables, "bootstrap-commands", dict), text, settings)
    for name in ("kubernetes", "bootstrap-commands"):
        if tables.get(name) == {}:
            del tables[name]
    if document == original:
        return text
    import tomli_w

    return None if document == {"settings": {}} else tomli_w.dumps(document)


def storage_steps(command: Json) -> list[list[str]]:
    """Return the arguments of each `apiclient ephemeral-storage` that a bootstrap command runs."""
    steps = [step for step in within(command, "commands", list) if isinstance(step, list)]
    return [list(map(str, step[2:])) for step in steps if step[1:2] == ["ephemeral-storage"]]


def _take_kubernetes(kubernetes: Json, text: str, settings: BootSettings) -> None:
    for key, value in list(kubernetes.items()):
        row = row_of(text, ("settings", "kubernetes", key))
        if key == "node-labels" and isinstance(value, dict) and all(isinstance(each, str) for each in value.values()):
            settings.labels |= value
        elif key == "node-taints" and isinstance(value, dict):
            # Before Bottlerocket 1.6 a key had one taint, and that form is still taken.
            listed = {name: each if isinstance(each, list) else [each] for name, each in value.items()}
            settings.taints += [_taint(name, str(entry)) for name, entries in listed.items() for entry in entries]
        elif key in ("node-labels", "node-taints", "reserved-cpus"):
            settings.unread.append(Unread(row, f"the effect of {key}"))
            continue
        elif key not in CLUSTER_SETTINGS:
            field = FIELD_OF_SETTING.get(key, "")
            if not settings.set_field(field, _as_kubelet(field, value), row):
                continue
        del kubernetes[key]


def _taint(key: str, text: str) -> NodeTaint:
    value, _, effect = text.rpartition(":")
    return NodeTaint(key, value, effect)


def _as_kubelet(field: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if field == "clusterDNS":
        return [value]
    return int(value) if value.isascii() and value.isdigit() and len(value) < 10 else value


def _take_local_disks(commands: Json, text: str, settings: BootSettings) -> None:
    """Take a command that does no more than Karpenter's own for RAID0, and gives the disks to the kubelet."""
    for name, command in list(commands.items()):
        steps = storage_steps(command)
        if not steps or command.get("mode") not in ("always", "once"):
            continue
        directories = set(steps[-1][2:]) if steps[-1][:2] == ["bind", "--dirs"] else set()
        binds_pods = steps[-1] == ["bind"] or {_KUBELETS_DIRECTORY} <= directories <= _PODS_DIRECTORIES
        if steps[:-1] == [["init"]] and binds_pods and len(command["commands"]) == len(steps):
            settings.raid0 = True
            del commands[name]
        else:
            row = row_of(text, ("settings", "bootstrap-commands", name))
            settings.unread.append(Unread(row, "how much of the local disks a bootstrap command gives to pods"))
