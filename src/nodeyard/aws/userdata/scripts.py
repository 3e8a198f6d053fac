"""Reads scripts: a call of `bootstrap.sh` or of its Windows counterpart, and the usual edits of the one that EKS calls.

The options are those of `templates/al2/runtime/bootstrap.sh` in awslabs/amazon-eks-ami. Any other command that names a
setting of the kubelet is listed as unread, since only running it would tell what it does.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from nodeyard.aws.families.mime import Part
from nodeyard.aws.userdata.bootsettings import AT_BOOT, BootSettings, Unread
from nodeyard.aws.userdata.shell import Command, commands

BOOTSTRAP = "/etc/eks/bootstrap.sh"
_KUBELETS_OWN_POD_LIMIT = 110
_SHELLS = ("bash", "sh", "/bin/bash", "/bin/sh", "/usr/bin/bash")
_WRAPPERS = frozenset({*_SHELLS, "sudo", "exec", "source", ".", "env", "time", "nohup"})
_VARIABLE_OF_OPTION = {
    "--kubelet-extra-args": "KUBELET_EXTRA_ARGS",
    "--use-max-pods": "USE_MAX_PODS",
    "--dns-cluster-ip": "DNS_CLUSTER_IP",
    "--local-disks": "LOCAL_DISKS",
}
# eksctl sets maxPodsPerNode by this edit of the script.
_APPENDED_FLAGS = re.compile(r'KUBELET_EXTRA_ARGS=\\?\$2(.)KUBELET_EXTRA_ARGS="\\?\$2 ([^"]++)"\1')
_SETTING = re.compile(
    r"\b(max[-_]?pods|node[-_](?:labels|taints)|register-?with-?taints|(?:kube|system)[-_]?reserved|reserved-cpus"
    r"|eviction[-_]?(?:hard|soft)|pods-?per-?core|KUBELET_EXTRA_ARGS|USE_MAX_PODS|LOCAL_DISKS|NodeConfig|mdadm)\b"
    r"|\bkubectl\b.{0,200}?\b(label|taint)\b",
    re.IGNORECASE,
)
_WINDOWS_FLAGS = re.compile(r"""-KubeletExtraArgs\s++(?:'([^']*+)'|"([^"]*+)"|(--[^\s$]++(?!\S))|\S)""", re.IGNORECASE)


def bootstrap_calls(part: Part) -> list[int]:
    """Return the rows on which a script runs `bootstrap.sh`, as opposed to editing it."""
    found = _commands(part) if BOOTSTRAP in part.body else ()
    return [command.row for command in found if _program(command)[:1] == [BOOTSTRAP]]


def read_scripts(parts: Sequence[Part], settings: BootSettings, *, has_bootstrap: bool) -> bool:
    """Add what the scripts say to `settings`, and return whether one of them joins the cluster itself."""
    found = [command for part in parts for command in _commands(part)]
    calls = [command for command in found if _program(command)[:1] == [BOOTSTRAP]]
    joins, appended = bool(calls), ""
    for command in found:
        program, *arguments = _program(command) or [""]
        name = program.rpartition("/")[2]
        joins = joins or (name == "nodeadm" and "init" in arguments)
        if name == "sed" and BOOTSTRAP in arguments and (edit := _APPENDED_FLAGS.search(" ".join(arguments))):
            appended += f" {edit[2]}"
        elif name == "setup-local-disks" and arguments and not command.is_conditional:
            _set_local_disks(arguments[-1], command.row, settings)
        elif program != BOOTSTRAP and (program or not calls):
            assigned = [f"{key}={value}" for key, value in command.assigned.items()]
            report_mentions(
                " ".join([*command.words, *assigned, *command.substituted, command.input]), command.row, settings
            )
    if not has_bootstrap:
        return joins
    if len({tuple(call.words) for call in calls}) > 1:
        settings.unread.append(Unread(calls[0].row, "which of several calls of bootstrap.sh runs"))
    elif calls:
        _read_call(calls[0], appended, settings)
    else:
        settings.add_flags(appended, 0)
    return joins


def read_powershell(text: str, settings: BootSettings) -> None:
    for row, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith("#"):
            continue
        if found := _WINDOWS_FLAGS.search(line):
            expanded = re.sub(r"\$(?:\([^)]*+\)?|[\w:]*+)", AT_BOOT, found[2] if found[2] is not None else AT_BOOT)
            settings.add_flags(found[3] or (expanded if found[1] is None else found[1]), row)
        else:
            report_mentions(line, row, settings)


def report_mentions(text: str, row: int, settings: BootSettings) -> None:
    if names := dict.fromkeys(found[1] or f"kubectl {found[2]}" for found in _SETTING.finditer(text)):
        settings.unread.append(Unread(row, f"what a command does with {', '.join(names)}"))


def _commands(part: Part) -> Iterator[Command]:
    """Rows are those of the whole user data. The text of `bash -c` counts as commands of the script."""
    for command in commands(part.body):
        command.row += part.row - 1
        is_shell = not set(_SHELLS).isdisjoint(command.words[:2]) and "-c" in command.words[:-1]
        for each in commands(command.words[command.words.index("-c") + 1]) if is_shell else [command]:
            each.row = command.row
            each.is_conditional = each.is_conditional or command.is_conditional
            yield each


def _program(command: Command) -> list[str]:
    """Return the words from the program on, without `sudo`, `env` and the like."""
    for index, word in enumerate(command.words):
        if not (word in _WRAPPERS or (index and (word.startswith("-") or "=" in word))):
            return command.words[index:]
    return []


def _read_call(call: Command, appended: str, settings: BootSettings) -> None:
    """An option of the script beats the environment variable that stands for it."""
    words = _program(call)
    given = call.environment | {
        _VARIABLE_OF_OPTION[option]: value for option, value in pairwise(words) if option in _VARIABLE_OF_OPTION
    }
    # The first word that is no option's value is the cluster's name.
    loose = [word for before, word in pairwise(words) if not (before.startswith("--") or word.startswith("--"))]
    if any(AT_BOOT in word for word in loose[1:]):
        settings.unread.append(Unread(call.row, "arguments of bootstrap.sh that are computed at boot"))
    if given.get("USE_MAX_PODS", "true") not in ("true", AT_BOOT):
        settings.kubelet["maxPods"] = _KUBELETS_OWN_POD_LIMIT
    if (dns := given.get("DNS_CLUSTER_IP")) and AT_BOOT not in dns:
        settings.kubelet["clusterDNS"] = dns.split(",")
    if disks := given.get("LOCAL_DISKS"):
        _set_local_disks(disks, call.row, settings)
    settings.add_flags(given.get("KUBELET_EXTRA_ARGS", "") + appended, call.row)


def _set_local_disks(strategy: str, row: int, settings: BootSettings) -> None:
    if strategy == "raid0":
        settings.raid0 = True
    elif strategy != "mount":
        settings.unread.append(Unread(row, "how much of the local disks pods get, since they are not set up as RAID0"))
