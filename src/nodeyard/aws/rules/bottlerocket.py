"""Rules on the Bottlerocket settings that Karpenter passes on without a look.

Bottlerocket applies its user data as one request, and stops booting if a setting is unknown or has the wrong type. The
types are those of the models in bottlerocket-os/bottlerocket-settings-sdk, and of the reference on bottlerocket.dev. A
newer release may have more settings, so an unknown one is reported only if it is nearly a known one. Read `userdata`
next for what Karpenter itself changes.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from nodeyard.apis.findings import Finding, format_path
from nodeyard.apis.unknown import has_placeholder
from nodeyard.apis.unstructured import dig
from nodeyard.aws.families.bottlerocket_settings import row_of
from nodeyard.aws.families.table import family_of
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass
from nodeyard.aws.nodeclass.typecheck import (
    ANY_KEY,
    ANYTHING,
    BOOLEAN,
    INT64,
    TEXT,
    TEXT_MAP,
    TEXTS,
    Scalar,
    Shape,
    each,
    mismatches,
)
from nodeyard.aws.prepared import USER_DATA, read_user_data
from nodeyard.aws.rules.declarations import (
    BOTTLEROCKET_SETTING_INVALID,
    BOTTLEROCKET_TOO_OLD,
    INSTANCE_STORE_SET_UP_TWICE,
)
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.model.plan import PoolPlan
from nodeyard.util.wording import nearest, quoted, some

_MODES = ("always", "once", "off")
_LOCKDOWNS = ("none", "integrity", "confidentiality")


def _one_of(choices: tuple[str, ...]) -> Scalar:
    return Scalar(f"one of {', '.join(choices)}", lambda value: value in choices or has_placeholder(value))


_BASE64 = Scalar(
    "a string in base64",
    lambda value: isinstance(value, str) and (has_placeholder(value) or not re.search(r"[^A-Za-z0-9+/=\s]", value)),
)
_COLLECTION = Scalar("a list", lambda value: isinstance(value, list | dict))
_SETTINGS: Shape = {
    "motd": TEXT,
    "kernel": {
        "sysctl": TEXT_MAP,
        "lockdown": _one_of(_LOCKDOWNS),
        "modules": {ANY_KEY: each(BOOLEAN, "allowed autoload")},
    },
    "boot": {"reboot-to-reconcile": BOOLEAN, **each({ANY_KEY: TEXTS}, "kernel-parameters init-parameters kernel init")},
    "host-containers": {ANY_KEY: {"source": TEXT, "user-data": _BASE64, **each(BOOLEAN, "enabled superpowered")}},
    "bootstrap-containers": {
        ANY_KEY: {"source": TEXT, "user-data": _BASE64, "mode": _one_of(_MODES), "essential": BOOLEAN}
    },
    "container-runtime": {
        **each(INT64, "max-container-log-line-size max-concurrent-downloads max-concurrent-unpacks"),
        **each(BOOLEAN, "enable-unprivileged-ports enable-unprivileged-icmp cgroup-writable"),
        "snapshotter": TEXT,
    },
    "container-registry": {
        "mirrors": _COLLECTION,
        "credentials": [{"auth": _BASE64, **each(TEXT, "registry username password identitytoken")}],
    },
    "kubelet-device-plugins": {
        "nvidia": {
            "pass-device-specs": BOOLEAN,
            **each(TEXT, "device-id-strategy device-sharing-strategy device-partitioning-strategy"),
            "time-slicing": {"replicas": INT64, **each(BOOLEAN, "rename-by-default fail-requests-greater-than-one")},
        }
    },
    "nvidia-container-runtime": each(
        BOOLEAN, "visible-devices-as-volume-mounts visible-devices-envvar-when-unprivileged"
    ),
    "oci-defaults": {
        "capabilities": {ANY_KEY: BOOLEAN},
        "resource-limits": {ANY_KEY: each(ANYTHING, "soft-limit hard-limit")},
    },
    "network": {"hostname": TEXT, "hosts": _COLLECTION, "https-proxy": TEXT, "no-proxy": TEXTS},
    "ntp": {"time-servers": _COLLECTION, "options": TEXTS},
    "dns": each(TEXTS, "name-servers search-list"),
    "pki": {ANY_KEY: {"data": _BASE64, "trusted": BOOLEAN}},
    "aws": {**each(_BASE64, "config credentials"), **each(TEXT, "profile region")},
    "cloudformation": {"should-signal": BOOLEAN, **each(TEXT, "stack-name logical-resource-id")},
    "metrics": {"send-metrics": BOOLEAN},
    "autoscaling": {"should-wait": BOOLEAN},
    "updates": {"ignore-waves": BOOLEAN, "version-lock": TEXT, "seed": INT64},
    **each(ANYTHING, "kubernetes bootstrap-commands container-runtime-plugins image-verifier-plugins oci-hooks"),
}
_MAX_PROBLEMS = 100
_NEARLY = 0.88
_KARPENTERS_COMMAND = "000-mount-instance-storage"
_NVIDIA_PLUGIN = ("kubelet-device-plugins", "nvidia")
_NVIDIA_ONLY = (_NVIDIA_PLUGIN, ("nvidia-container-runtime",))
# These are minor versions of Bottlerocket 1.x.
_BOOTSTRAP_COMMANDS_SINCE = 22
_DEFAULT_BOOTSTRAP_IMAGE_SINCE = 33
_SINCE: Mapping[tuple[str, ...], int] = {
    ("bootstrap-commands",): _BOOTSTRAP_COMMANDS_SINCE,
    **dict.fromkeys(_NVIDIA_ONLY, 23),
    (*_NVIDIA_PLUGIN, "device-sharing-strategy"): 25,
    (*_NVIDIA_PLUGIN, "device-partitioning-strategy"): 33,
    ("container-runtime", "snapshotter"): 44,
    ("container-runtime-plugins",): 44,
}


def bottlerocket_findings(node_class: EC2NodeClass, resolver: Resolver) -> Iterator[Finding]:
    spec, release = node_class.spec, resolver.settings.release("aws")
    if spec.family != "Bottlerocket":
        return
    settings = _settings_of(node_class, resolver)
    adds_command = spec.instance_store_policy == "RAID0" and release.has_bottlerocket_raid0
    yield from _wrong_types(node_class, settings)
    yield from _misspelled(node_class, settings)
    yield from _newer_than_image(node_class, settings, adds_command)
    if adds_command:
        yield from _own_storage_commands(node_class, settings)


def _settings_of(node_class: EC2NodeClass, resolver: Resolver) -> Mapping[str, Any]:
    spec, release = node_class.spec, resolver.settings.release("aws")
    return read_user_data(spec.user_data, family_of(spec, release)).content if spec.user_data else {}


def _row(node_class: EC2NodeClass, *path: str | int) -> int:
    return row_of(node_class.spec.user_data or "", ("settings", *path))


def _wrong_types(node_class: EC2NodeClass, settings: Mapping[str, Any]) -> Iterator[Finding]:
    wrong = [mismatch for mismatch in mismatches(dict(settings), _SETTINGS) if mismatch.wanted]
    for mismatch in wrong[:_MAX_PROBLEMS]:
        key = quoted(format_path(("settings", *mismatch.path)), 120)
        wanted = str(mismatch.wanted).replace("mapping", "table")
        message = f"Bottlerocket takes {key} only as {wanted}, and otherwise stops booting, so no node joins"
        fix = f"write it as {wanted}"
        if mismatch.path[:2] == ("kernel", "sysctl"):
            fix = "put both the key and the value in quotes"
        row = _row(node_class, *mismatch.path)
        yield node_class.source.finding(BOTTLEROCKET_SETTING_INVALID, USER_DATA, message, fix, row)


def _misspelled(node_class: EC2NodeClass, settings: Mapping[str, Any]) -> Iterator[Finding]:
    unknown = [mismatch for mismatch in mismatches(dict(settings), _SETTINGS) if not mismatch.wanted]
    for mismatch in unknown[:_MAX_PROBLEMS]:
        if meant := nearest(str(mismatch.path[-1]).replace("_", "-"), mismatch.known, _NEARLY):
            key = quoted(format_path(("settings", *mismatch.path)), 120)
            message = f"{key} is not a known setting, and Bottlerocket stops booting on one that it does not have"
            fix, row = f"did you mean {meant}?", _row(node_class, *mismatch.path)
            yield node_class.source.finding(
                BOTTLEROCKET_SETTING_INVALID, USER_DATA, message, fix, row, severity="warning"
            )


def _active(settings: Mapping[str, Any], key: str) -> dict[str, dict[str, Any]]:
    """Returns the bootstrap commands or containers that are to run."""
    tables = settings.get(key)
    found = tables.items() if isinstance(tables, dict) else ()
    return {name: table for name, table in found if isinstance(table, dict) and table.get("mode") in ("always", "once")}


def _newer_than_image(node_class: EC2NodeClass, settings: Mapping[str, Any], adds_command: bool) -> Iterator[Finding]:
    alias, source = node_class.spec.alias, node_class.source
    pinned = re.match(r"v?1\.([0-9]{1,4})\.[0-9]+", alias.version or "") if alias else None
    if pinned is None:
        return
    for path, since in _SINCE.items():
        if int(pinned[1]) < since and dig(settings, *path):
            message = f"Bottlerocket {pinned[0]} has no settings.{'.'.join(path)}, and does not boot with it"
            yield source.finding(
                BOTTLEROCKET_TOO_OLD, USER_DATA, message, f"pin at least v1.{since}.0", _row(node_class, *path)
            )
    if adds_command and int(pinned[1]) < _BOOTSTRAP_COMMANDS_SINCE:
        message = f"Bottlerocket {pinned[0]} does not boot with a bootstrap command, which Karpenter adds for RAID0"
        fix = f"pin at least v1.{_BOOTSTRAP_COMMANDS_SINCE}.0"
        yield source.finding(BOTTLEROCKET_TOO_OLD, ("spec", "instanceStorePolicy"), message, fix)
    if int(pinned[1]) < _DEFAULT_BOOTSTRAP_IMAGE_SINCE:
        for name, container in _active(settings, "bootstrap-containers").items():
            if "source" not in container:
                message = (
                    f"the bootstrap container {quoted(name)} has no source, and Bottlerocket {pinned[0]} has no "
                    "default image, so it cannot run"
                )
                fix = f"give it a source, or pin at least v1.{_DEFAULT_BOOTSTRAP_IMAGE_SINCE}.0"
                row = _row(node_class, "bootstrap-containers", name)
                yield source.finding(BOTTLEROCKET_TOO_OLD, USER_DATA, message, fix, row)


def _own_storage_commands(node_class: EC2NodeClass, settings: Mapping[str, Any]) -> Iterator[Finding]:
    for name, table in _active(settings, "bootstrap-commands").items():
        initializes = any(command[1:3] == ["ephemeral-storage", "init"] for command in table.get("commands", ()))
        # Karpenter writes its own command over one of the same name.
        if initializes and name != _KARPENTERS_COMMAND:
            outcome = "instances with local disks fail to boot" if table.get("essential") else "this one may fail"
            message = f"for RAID0 Karpenter adds a command that sets up the same disks as {quoted(name)}, so {outcome}"
            row = _row(node_class, "bootstrap-commands", name)
            yield node_class.source.finding(INSTANCE_STORE_SET_UP_TWICE, USER_DATA, message, "remove the command", row)


def nvidia_settings_on_other_images(plan: PoolPlan, resolver: Resolver) -> Iterator[Finding]:
    node_class = plan.class_object
    assert isinstance(node_class, EC2NodeClass)
    spec = node_class.spec
    if spec.family != "Bottlerocket" or not spec.alias or "nvidia" not in (spec.user_data or ""):
        return
    if not plan.pool.source.kind or plan.pool.may_allow_fewer_types:
        return
    settings = _settings_of(node_class, resolver)
    path = next((path for path in _NVIDIA_ONLY if dig(settings, *path)), None)
    others = sorted(found.name for found in plan.instance_types if not found.capacity.get("nvidia.com/gpu"))
    if path and others:
        message = (
            f"only Bottlerocket's NVIDIA images have settings.{path[0]}, and NodePool {plan.name} also allows "
            f"instance types that get another image, which does not boot with it: {some(others)}"
        )
        fix = "give the instance types with NVIDIA GPUs a node class of their own"
        row = _row(node_class, *path)
        yield node_class.source.finding(BOTTLEROCKET_SETTING_INVALID, USER_DATA, message, fix, row, severity="warning")
