"""Rules on what an image needs in order to boot, where Karpenter passes the settings on without a look.

Bottlerocket applies its user data as one request, and stops booting if a value has the wrong type. Only settings whose
types are documented are listed here, and any other passes. Read `userdata` next for what Karpenter itself changes.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from nodeyard.apis import labels
from nodeyard.apis.findings import Finding, format_path
from nodeyard.apis.nodepool import TEMPLATE_SPEC
from nodeyard.apis.unknown import has_placeholder
from nodeyard.aws import labels as aws
from nodeyard.aws.families.bottlerocket_settings import row_of
from nodeyard.aws.families.table import family_of
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass
from nodeyard.aws.nodeclass.typecheck import (
    ANY_KEY,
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
    DISK_SMALLER_THAN_IMAGE,
    INSTANCE_STORE_SET_UP_TWICE,
    WINDOWS_UNSUPPORTED_TYPE,
)
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.model.plan import PoolPlan
from nodeyard.util.quantity import GI
from nodeyard.util.wording import quoted, some

_MODES = ("always", "once", "off")
_LOCKDOWNS = ("none", "integrity", "confidentiality")


def _one_of(choices: tuple[str, ...]) -> Scalar:
    return Scalar(f"one of {', '.join(choices)}", lambda value: value in choices or has_placeholder(value))


_BASE64 = Scalar(
    "a string in base64",
    lambda value: isinstance(value, str) and (has_placeholder(value) or not re.search(r"[^A-Za-z0-9+/=\s]", value)),
)
_SETTINGS: Shape = {
    "motd": TEXT,
    "kernel": {
        "sysctl": TEXT_MAP,
        "lockdown": _one_of(_LOCKDOWNS),
        "modules": {ANY_KEY: each(BOOLEAN, "allowed autoload")},
    },
    "boot": {"reboot-to-reconcile": BOOLEAN, **each({ANY_KEY: TEXTS}, "kernel-parameters init-parameters")},
    "host-containers": {ANY_KEY: {"source": TEXT, "user-data": _BASE64, **each(BOOLEAN, "enabled superpowered")}},
    "bootstrap-containers": {
        ANY_KEY: {"source": TEXT, "user-data": _BASE64, "mode": _one_of(_MODES), "essential": BOOLEAN}
    },
    "container-runtime": {
        **each(INT64, "max-container-log-line-size max-concurrent-downloads"),
        **each(BOOLEAN, "enable-unprivileged-ports enable-unprivileged-icmp"),
    },
    "network": {"hostname": TEXT, "https-proxy": TEXT, "no-proxy": TEXTS},
    "ntp": each(TEXTS, "time-servers options"),
    "dns": each(TEXTS, "name-servers search-list"),
    "pki": {ANY_KEY: {"data": _BASE64, "trusted": BOOLEAN}},
    "metrics": {"send-metrics": BOOLEAN},
    "autoscaling": {"should-wait": BOOLEAN},
    "updates": {"ignore-waves": BOOLEAN, "version-lock": TEXT},
}
_MAX_PROBLEMS = 100
_KARPENTERS_COMMAND = "000-mount-instance-storage"
# These are minor versions of Bottlerocket 1.x.
_BOOTSTRAP_COMMANDS_SINCE = 22
_DEFAULT_BOOTSTRAP_IMAGE_SINCE = 33
_MAKES_ARRAY = re.compile(r"^[^#\n]{0,200}?\bmdadm\s[^#\n]{0,200}?(?:--create|-C)\b", re.MULTILINE)
# By alias, this is the device of the image's own volume, and the size of its snapshot in GiB.
_SNAPSHOTS = {"al2": ("/dev/xvda", 20), "al2023": ("/dev/xvda", 20), "bottlerocket": ("/dev/xvda", 4)}
# These x86 families have no price for Windows, as listed in aws/karpenter-provider-aws#7985.
LINUX_ONLY = ("dl1.", "f1.4xlarge", "f2.", "inf2.", "p4d.", "p4de.", "p5.48xlarge", "trn1.", "trn1n.", "vt1.")


def bottlerocket_findings(node_class: EC2NodeClass, resolver: Resolver) -> Iterator[Finding]:
    spec, release = node_class.spec, resolver.settings.release("aws")
    if spec.family != "Bottlerocket":
        return
    settings = read_user_data(spec.user_data, family_of(spec, release)).content if spec.user_data else {}
    adds_command = spec.instance_store_policy == "RAID0" and release.has_bottlerocket_raid0
    yield from _wrong_types(node_class, settings)
    yield from _newer_than_image(node_class, settings, adds_command)
    if adds_command:
        yield from _own_storage_commands(node_class, settings)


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
    if int(pinned[1]) < _BOOTSTRAP_COMMANDS_SINCE:
        lack = f"Bottlerocket {pinned[0]} has no bootstrap commands, and does not boot with one"
        fix = f"pin at least v1.{_BOOTSTRAP_COMMANDS_SINCE}.0"
        if settings.get("bootstrap-commands"):
            yield source.finding(BOTTLEROCKET_TOO_OLD, USER_DATA, lack, fix, _row(node_class, "bootstrap-commands"))
        elif adds_command:
            message = f"{lack}, which Karpenter adds for RAID0"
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


def own_array(node_class: EC2NodeClass, resolver: Resolver) -> Iterator[Finding]:
    spec, text = node_class.spec, node_class.spec.user_data or ""
    if spec.instance_store_policy != "RAID0" or spec.family not in ("AL2", "AL2023"):
        return
    if found := _MAKES_ARRAY.search(text):
        message = "RAID0 has the image make an array of all local disks, which clashes with this one if it uses them"
        fix = "leave the local disks to instanceStorePolicy"
        row = text.count("\n", 0, found.start()) + 1
        yield node_class.source.finding(INSTANCE_STORE_SET_UP_TWICE, USER_DATA, message, fix, row)


def disk_smaller_than_image(node_class: EC2NodeClass, resolver: Resolver) -> Iterator[Finding]:
    alias = node_class.spec.alias
    if alias is None or alias.family not in _SNAPSHOTS:
        return
    device, least = _SNAPSHOTS[alias.family]
    images = "the NVIDIA images" if alias.family == "bottlerocket" else "the images"
    for index, mapping in enumerate(node_class.spec.block_device_mappings):
        ebs, path = mapping.ebs, ("spec", "blockDeviceMappings", index, "ebs", "volumeSize")
        if mapping.device_name != device or ebs is None or ebs.snapshot_id or node_class.source.is_unknown(path):
            continue
        # A size is rounded up to whole GiB.
        if ebs.size and ebs.size.value <= (least - 1) * GI:
            message = f"{images} of {alias.family} need {least}Gi on {device}, and EC2 refuses a smaller volume"
            yield node_class.source.finding(DISK_SMALLER_THAN_IMAGE, path, message, f"write at least {least}Gi")


def windows_unsupported_type(plan: PoolPlan, resolver: Resolver) -> Iterator[Finding]:
    node_class = plan.class_object
    assert isinstance(node_class, EC2NodeClass)
    if not family_of(node_class.spec).windows_build or plan.pool.may_allow_fewer_types:
        return
    refused = [found.name for found in plan.instance_types if found.name.startswith(LINUX_ONLY)]
    is_all = len(refused) == len(plan.instance_types)
    naming = (plan.pool.requirements().get(key) for key in (labels.INSTANCE_TYPE, aws.FAMILY, aws.CATEGORY))
    is_named = any(requirement is not None and not requirement.complement for requirement in naming)
    if refused and (is_all or is_named):
        outcome = ", so this NodePool launches nothing" if is_all else ""
        message = f"EC2 does not run Windows on {some(refused)}, and Karpenter tries all the same{outcome}"
        fix = "allow only instance types that run Windows, such as g5 or g6 for GPUs"
        yield plan.pool.source.finding(WINDOWS_UNSUPPORTED_TYPE, (*TEMPLATE_SPEC, "requirements"), message, fix)
