"""A user's own `NodeConfig` on AL2023: whether nodeadm can read it, and what in it fights Karpenter's."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from nodeyard.apis.findings import FieldPath, Source, format_path
from nodeyard.apis.unknown import has_placeholder
from nodeyard.aws.families.family import UserDataProblem
from nodeyard.aws.families.mime import Part
from nodeyard.aws.nodeclass.typecheck import ANY_KEY, ANYTHING, BOOLEAN, TEXT, TEXT_MAP, TEXTS, Shape, each, mismatches
from nodeyard.aws.rules.declarations import USER_DATA_INVALID_NODE_CONFIG
from nodeyard.aws.rules.overrides import forbidden_label, overridden
from nodeyard.aws.userdata.bootsettings import FIELD_OF_FLAG, LABELS_FLAG, TAINTS_FLAG, split_flags
from nodeyard.aws.userdata.nodeadm import within
from nodeyard.manifests.formats.parsing import parse
from nodeyard.util.errors import InputError
from nodeyard.util.wording import quoted

API_VERSION = "node.eks.aws/v1alpha1"
_BASE64 = re.compile(r"[A-Za-z0-9+/=\n]*")
_SHAPE: Shape = {
    **each(TEXT, "apiVersion kind"),
    "metadata": {ANY_KEY: ANYTHING},
    "spec": {
        "cluster": {**each(TEXT, "name apiServerEndpoint certificateAuthority cidr id"), "enableOutpost": BOOLEAN},
        "containerd": {"config": TEXT, "baseRuntimeSpec": {ANY_KEY: ANYTHING}},
        "instance": {
            "localStorage": {**each(TEXT, "strategy mountPath"), "disabledMounts": TEXTS},
            "environment": {ANY_KEY: TEXT_MAP},
            "network": each(TEXTS, "nameservers domains"),
        },
        "kubelet": {"config": {ANY_KEY: ANYTHING}, "flags": TEXTS, "maxPodsExpression": TEXT},
        "featureGates": {ANY_KEY: BOOLEAN},
    },
}
_KUBELET = ("spec", "kubelet")
# The scheduler counts with these fields of the kubelet's configuration. Each is listed under its flag.
_FIELD_OF_FLAG = {TAINTS_FLAG: "registerWithTaints"} | {
    flag: field
    for flag, (field, _) in FIELD_OF_FLAG.items()
    if field in ("maxPods", "kubeReserved", "systemReserved", "evictionHard")
}
_WRAP = "wrap it in MIME, as a part with its true Content-Type"
_MAX_PROBLEMS = 100


def node_config_problems(part: Part, is_bare: bool, kubelet: Mapping[str, Any]) -> Iterator[UserDataProblem]:
    """`is_bare` says that Karpenter chose the part's type; `kubelet` is the node class's own."""
    # nodeadm also takes a part in base64, gzipped or not.
    if part.body.strip() and _BASE64.fullmatch(part.body):
        return
    try:
        documents = parse(part.body, "")
    except InputError as error:
        # Terraform's directives are not YAML until they are rendered.
        if "%{" not in part.body and "{{" not in part.body:
            message = "this NodeConfig is not valid YAML, so nodeadm stops and the node never joins"
            yield UserDataProblem(
                USER_DATA_INVALID_NODE_CONFIG, message, error.fix or "correct it", part.row + (error.line or 1) - 1
            )
        return
    first = next((document for document in documents if document.value is not None), None)
    config = first.value if first and isinstance(first.value, dict) else {}
    place = Source(first_line=first.line, lines=first.lines) if first and config else Source(first_line=1)
    found = [*_identity_problems(config, place, part.body, is_bare)] or [*_shape_problems(config, place)]
    if not any(problem.severity == "error" for problem in found):
        spec = config.get("spec")
        found += [*_certificate_problems(spec, place), *_kubelet_problems(spec, place, kubelet)]
    yield from (
        UserDataProblem(f.rule, f.message, f.fix, part.row + f.row - 1, f.severity) for f in found[:_MAX_PROBLEMS]
    )


def _row(place: Source, path: FieldPath) -> int:
    return place.line(path) or 1


def _identity_problems(config: Mapping[str, Any], place: Source, body: str, is_bare: bool) -> Iterator[UserDataProblem]:
    identity = {"apiVersion": API_VERSION, "kind": "NodeConfig"}
    wrong = [
        key for key, value in identity.items() if config.get(key) != value and not has_placeholder(config.get(key))
    ]
    if not wrong:
        return
    outcome = "so nodeadm stops and the node never joins"
    if config.keys() & {*identity, "spec"}:
        fix = "write " + " and ".join(f"{key}: {identity[key]}" for key in wrong)
        message = f"this is not a NodeConfig of {API_VERSION}, {outcome}"
        yield UserDataProblem(USER_DATA_INVALID_NODE_CONFIG, message, fix, _row(place, (wrong[0],)))
    elif is_bare:
        what = "#cloud-config" if body.lstrip().startswith("#cloud-config") else "this text"
        why = "parses as a YAML mapping" if config else "holds only comments and white space"
        message = f"{what} {why}, so Karpenter sends it as a NodeConfig: nodeadm stops, and the node never joins"
        yield UserDataProblem(USER_DATA_INVALID_NODE_CONFIG, message, _WRAP if config else "remove userData", 1)
    else:
        message = f"this part has the type of a NodeConfig and holds none, {outcome}"
        yield UserDataProblem(USER_DATA_INVALID_NODE_CONFIG, message, "give it its true Content-Type, or remove it", 1)


def _shape_problems(config: Mapping[str, Any], place: Source) -> Iterator[UserDataProblem]:
    for mismatch in mismatches(config, _SHAPE):
        key, row = quoted(format_path(mismatch.path), 120), _row(place, mismatch.path)
        if not mismatch.wanted:
            fix = f"did you mean {mismatch.meant}?" if mismatch.meant else "check its indentation, or remove it"
            yield UserDataProblem(
                USER_DATA_INVALID_NODE_CONFIG,
                f"a NodeConfig has no field {key}, so nodeadm ignores it",
                fix,
                row,
                other_severity="warning",
            )
        elif not _is_placeholder(config, mismatch.path):
            message = f"nodeadm can read {key} only as {mismatch.wanted}, so it stops and the node never joins"
            yield UserDataProblem(USER_DATA_INVALID_NODE_CONFIG, message, f"write it as {mismatch.wanted}", row)


def _is_placeholder(value: Any, path: FieldPath) -> bool:
    for part in path:
        value = value[part]
    return isinstance(value, str) and has_placeholder(value)


def _certificate_problems(spec: Any, place: Source) -> Iterator[UserDataProblem]:
    """This is only a warning, since such text is usually filled in before the manifest is applied."""
    text = within(within(spec, "cluster", dict), "certificateAuthority", str)
    if not _BASE64.fullmatch(text) and not has_placeholder(text):
        message = "certificateAuthority is not base64, and nodeadm stops if it gets it as it stands"
        row = _row(place, ("spec", "cluster", "certificateAuthority"))
        yield UserDataProblem(
            USER_DATA_INVALID_NODE_CONFIG,
            message,
            "remove it: Karpenter writes the cluster's own",
            row,
            other_severity="warning",
        )


def _kubelet_problems(spec: Any, place: Source, own: Mapping[str, Any]) -> Iterator[UserDataProblem]:
    kubelet = within(spec, "kubelet", dict)
    for field in within(kubelet, "config", dict).keys() & _FIELD_OF_FLAG.values():
        is_lost = field in own or field in ("maxPods", "registerWithTaints")
        yield overridden(field, field, _row(place, (*_KUBELET, "config", field)), is_lost=is_lost)
    if kubelet.get("maxPodsExpression"):
        yield overridden("maxPodsExpression", "maxPods", _row(place, (*_KUBELET, "maxPodsExpression")), is_lost=True)
    flags = [flag or "" for flag in within(kubelet, "flags", list)]
    for index, entry in enumerate(flags):
        row = _row(place, (*_KUBELET, "flags", index))
        # The entries are joined by spaces, so a flag's value may be the next one.
        for flag in split_flags(" ".join(flags[index : index + 2])):
            if flag.start < len(entry):
                yield from _flag_problems(flag.name, flag.value, row)


def _flag_problems(name: str, value: str, row: int) -> Iterator[UserDataProblem]:
    if name in _FIELD_OF_FLAG:
        # A flag beats the configuration file, which is where Karpenter writes.
        yield overridden(name, _FIELD_OF_FLAG[name], row, is_lost=False)
    elif name == LABELS_FLAG:
        for pair in value.split(","):
            yield from forbidden_label(pair.partition("=")[0], row)
