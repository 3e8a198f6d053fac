"""Rules on user data that Karpenter can read, and that does not do what it says. No finding quotes more than a key."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from nodeyard.apis.findings import Finding
from nodeyard.apis.taints import UNREGISTERED
from nodeyard.apis.unknown import find_placeholder
from nodeyard.aws.families.al2023 import NODE_CONFIG
from nodeyard.aws.families.bottlerocket_settings import row_of
from nodeyard.aws.families.family import UserDataProblem
from nodeyard.aws.families.mime import Part
from nodeyard.aws.families.table import family_of
from nodeyard.aws.families.windows import WINDOWS
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass, EC2NodeClassSpec
from nodeyard.aws.prepared import USER_DATA, read_user_data
from nodeyard.aws.rules.declarations import (
    UNREGISTERED_TAINT_MISSING,
    USER_DATA_ENCODING_LOST,
    USER_DATA_NOT_ASCII,
    USER_DATA_OVERRIDDEN,
    USER_DATA_WRONG_FAMILY,
)
from nodeyard.aws.rules.nodeconfig import node_config_problems
from nodeyard.aws.rules.overrides import forbidden_label, overridden
from nodeyard.aws.userdata.bottlerocket import CLUSTER_SETTINGS, FIELD_OF_SETTING
from nodeyard.aws.userdata.scripts import BOOTSTRAP, bootstrap_calls
from nodeyard.cloudprovider.resolver import Resolver

_SCRIPT = "text/x-shellscript"
_GONE_FROM_AL2023 = {
    BOOTSTRAP: "is a stub that fails",
    "/etc/kubernetes/kubelet/kubelet-config.json": "does not exist",
}
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")
_NODE_CONFIG_HEADER = re.compile(r"^\s*+apiVersion:\s*+[\"']?node\.eks\.aws/")
_TOML_TABLE = re.compile(r"^\s*+\[settings[.\]]")
_POWERSHELL_TAG = re.compile(r"</?powershell>", re.IGNORECASE)
# Karpenter always writes these Bottlerocket keys. Each maps to the kubelet's name for it.
_ALWAYS_WRITTEN = {
    "max-pods": "maxPods",
    "node-taints": "registerWithTaints",
    **dict.fromkeys(CLUSTER_SETTINGS),
}
_COUNTED_BY_SCHEDULER = ("kubeReserved", "systemReserved", "evictionHard")


def user_data_findings(node_class: EC2NodeClass, resolver: Resolver) -> Iterator[Finding]:
    spec, source = node_class.spec, node_class.source
    text, family = (spec.user_data or "").strip(), family_of(spec, resolver.settings.release("aws"))
    # If the whole text is a placeholder, nothing is known of it.
    if find_placeholder(text) == text:
        return
    if family.name == "Custom" and not any(UNREGISTERED.key in line for _, line in _code(Part((), text))):
        message = f"the user data of a Custom image never names the taint {UNREGISTERED.key}, so pods may land early"
        fix = f"start the kubelet with --register-with-taints={UNREGISTERED}, unless the image does"
        yield source.finding(UNREGISTERED_TAINT_MISSING, USER_DATA if text else ("spec", "amiFamily"), message, fix)
    elif spec.user_data and family.name in _BY_FAMILY:
        content = read_user_data(spec.user_data, family).content
        for problem in _BY_FAMILY[family.name](content, spec):
            yield source.finding(
                problem.rule, USER_DATA, problem.message, problem.fix, problem.row, severity=problem.severity
            )


def _code(part: Part) -> Iterator[tuple[int, str]]:
    """Each row of the user's text that the part holds, less its comment."""
    return enumerate((_COMMENT.sub("", line) for line in part.body.split("\n")), part.row)


def _first_row(part: Part, pattern: re.Pattern[str]) -> int | None:
    return next((row for row, line in _code(part) if pattern.search(line)), None)


def _al2023(parts: Sequence[Part], spec: EC2NodeClassSpec) -> Iterator[UserDataProblem]:
    for part in parts:
        if part.media_type == NODE_CONFIG:
            yield from node_config_problems(part, part.row == 1, spec.kubelet)
        elif part.header("Content-Transfer-Encoding").lower() == "base64":
            message = (
                "Karpenter drops this part's Content-Transfer-Encoding, so it reaches the instance still in base64"
            )
            yield UserDataProblem(USER_DATA_ENCODING_LOST, message, "write the part as plain text", part.row)
        else:
            yield from _not_ascii(part)
            yield from _not_a_script(part, "its YAML has a mistake, or its Content-Type is wrong")
            for path, outcome in _GONE_FROM_AL2023.items():
                if row := next((row for row, line in _code(part) if path in line), None):
                    fix = "use spec.kubelet, or a NodeConfig"
                    yield UserDataProblem(USER_DATA_WRONG_FAMILY, f"{path} is AL2's: on AL2023 it {outcome}", fix, row)


def _al2(parts: Sequence[Part], spec: EC2NodeClassSpec) -> Iterator[UserDataProblem]:
    for part in parts:
        if part.media_type == NODE_CONFIG or (not part.body.startswith("#!") and _first_row(part, _NODE_CONFIG_HEADER)):
            fix = "use spec.kubelet or a script, or move to AL2023"
            yield UserDataProblem(
                USER_DATA_WRONG_FAMILY, "AL2 has no nodeadm, so nothing reads this NodeConfig", fix, part.row
            )
        elif part.header("Content-Transfer-Encoding").lower() != "base64":
            yield from _not_ascii(part)
            yield from _not_a_script(part, "")
            for row in bootstrap_calls(part)[:1]:
                message = (
                    "this call of bootstrap.sh runs before Karpenter's, so the node joins without its labels and taints"
                )
                yield UserDataProblem(
                    USER_DATA_OVERRIDDEN, message, "remove it, and use spec.kubelet and the NodePool's taints", row
                )


def _not_a_script(part: Part, why_no_node_config: str) -> Iterator[UserDataProblem]:
    text = part.body.lstrip()
    if (
        part.media_type != _SCRIPT
        or not text
        or part.body.startswith("#!")
        or text.startswith(find_placeholder(text) or "\0")
    ):
        return
    fix = "start it with #!/bin/bash"
    if text.startswith("#!"):
        fix = "remove the white space before #!"
    elif text.startswith("#cloud-config"):
        fix = "wrap it in MIME, as a part of type text/cloud-config"
    elif _first_row(part, _NODE_CONFIG_HEADER):
        fix = f"it looks like a NodeConfig: {why_no_node_config}"
    elif _first_row(part, _TOML_TABLE):
        fix = "it looks like Bottlerocket's TOML: use that family, or spec.kubelet"
    message = "this text is sent as a shell script, and does not start with #!, so it never runs"
    yield UserDataProblem(USER_DATA_WRONG_FAMILY, message, fix, part.row)


def _not_ascii(part: Part) -> Iterator[UserDataProblem]:
    if row := next((row for row, line in _code(part) if not line.isascii()), None):
        message = "cloud-init garbles characters outside ASCII in a MIME part, and this line has some"
        fix = "if they matter, write them as escapes, or pipe them from base64 -d"
        yield UserDataProblem(USER_DATA_NOT_ASCII, message, fix, row)


def _windows(text: str, spec: EC2NodeClassSpec) -> Iterator[UserDataProblem]:
    if row := _first_row(Part((), text), _POWERSHELL_TAG):
        message = "Karpenter puts this text within <powershell> tags, so tags of its own break the block"
        yield UserDataProblem(USER_DATA_WRONG_FAMILY, message, "remove the tags", row)


def _bottlerocket(settings: Mapping[str, Any], spec: EC2NodeClassSpec) -> Iterator[UserDataProblem]:
    kubernetes = settings.get("kubernetes", {})

    def row(*path: str) -> int:
        return row_of(spec.user_data or "", ("settings", "kubernetes", *path))

    for key in kubernetes:
        field = FIELD_OF_SETTING.get(key)
        if key in _ALWAYS_WRITTEN:
            yield overridden(key, _ALWAYS_WRITTEN[key], row(key), is_lost=True)
        elif field in spec.kubelet or field in _COUNTED_BY_SCHEDULER:
            yield overridden(key, field, row(key), is_lost=field in spec.kubelet)
    for key in kubernetes.get("node-labels", ()):
        if any(forbidden_label(key, 0)):
            yield from forbidden_label(key, row("node-labels", key))


# Each is given what its family makes of the text.
_BY_FAMILY: Mapping[str, Callable[[Any, EC2NodeClassSpec], Iterator[UserDataProblem]]] = {
    "AL2023": _al2023,
    "AL2": _al2,
    "Bottlerocket": _bottlerocket,
    **{family.name: _windows for family in WINDOWS},
}
