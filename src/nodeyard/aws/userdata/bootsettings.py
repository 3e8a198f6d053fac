"""What user data says about a node's labels, taints, kubelet and local disks, and how the kubelet's flags say it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nodeyard.aws.families.flags import FLAGS
from nodeyard.aws.nodeclass.kubeletfields import FIELDS, MAPPED_FIELDS
from nodeyard.aws.nodeclass.typecheck import mismatches
from nodeyard.cloudprovider.adoption.description import NodeTaint

# This stands in a text for a part that is known only once the instance runs, such as a command's output.
AT_BOOT = "\0"
LABELS_FLAG, TAINTS_FLAG = "--node-labels", "--register-with-taints"
# Each flag maps to its field of the kubelet's configuration, and to the separator of key and value if that is a map.
FIELD_OF_FLAG = {flag: (name, between) for name, flag, between in FLAGS} | {"--cluster-dns": ("clusterDNS", "")}
_FLAG = re.compile(r"""(?<!\S)(--[\w-]++)(?:(?:=|\s++(?!-))((?:"[^"]*+"|'[^']*+'|\S)*+))?""")
_BOOLEANS = {"": True, "true": True, "false": False}


class Flag(NamedTuple):
    name: str
    value: str
    start: int
    end: int


class Unread(NamedTuple):
    """Something that may change the node. `what` completes "cannot tell", and quotes no more than a key."""

    row: int
    what: str


@dataclass
class BootSettings:
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[NodeTaint] = field(default_factory=list)
    kubelet: dict[str, Any] = field(default_factory=dict)
    """The fields that `spec.kubelet` holds in every release of Karpenter, under the kubelet's names."""
    raid0: bool = False
    unread: list[Unread] = field(default_factory=list)

    def set_field(self, name: str, value: Any, row: int) -> bool:
        """Take a field of the kubelet's configuration, merging a map as nodeadm does. Return whether it was taken."""
        if name not in MAPPED_FIELDS:
            return False
        if isinstance(value, dict):
            value = {key: str(item) if isinstance(item, int | float) else item for key, item in value.items()}
        is_text = isinstance(value, str)
        if value is None or is_text or any(mismatches({name: value}, FIELDS)):
            self.unread.append(Unread(row, f"the value of {name}"))
            return False
        self.kubelet[name] = self.kubelet.get(name, {}) | value if isinstance(value, dict) else value
        return True

    def add_flags(self, text: str, row: int) -> str:
        """Take the kubelet's flags, which beat its configuration. Return the text without those that were taken."""
        kept, position, replaced = [], 0, set[str]()
        for flag in split_flags(text):
            if self._add_flag(flag, row, replaced):
                kept.append(text[position : flag.start])
                position = flag.end
        if AT_BOOT in _FLAG.sub("", text):
            self.unread.append(Unread(row, "the kubelet flags that are computed at boot"))
        return " ".join(filter(None, map(str.strip, [*kept, text[position:]])))

    def _add_flag(self, flag: Flag, row: int, replaced: set[str]) -> bool:
        if flag.name not in (LABELS_FLAG, TAINTS_FLAG, *FIELD_OF_FLAG):
            return False
        entries = [entry for entry in flag.value.split(",") if entry and AT_BOOT not in entry]
        if AT_BOOT in flag.value:
            keys = [key for entry in flag.value.split(",") if AT_BOOT in entry if (key := _known_key(entry))]
            where = f" ({', '.join(keys)})" if keys else ""
            self.unread.append(Unread(row, f"a value of {flag.name} that is computed at boot{where}"))
        if flag.name == LABELS_FLAG:
            self.labels |= _pairs(entries, "=")
            return True
        if flag.name == TAINTS_FLAG:
            self.taints = [NodeTaint.parse(entry) for entry in entries]
            return True
        name, between = FIELD_OF_FLAG[flag.name]
        # The first use of a flag replaces the configuration's map, and later uses add to it.
        if name not in replaced:
            self.kubelet.pop(name, None)
            replaced.add(name)
        if between:
            return bool(entries) and self.set_field(name, _pairs(entries, between), row)
        return AT_BOOT not in flag.value and self.set_field(name, _scalar(name, flag.value), row)


def from_flags(flags: Iterable[str]) -> BootSettings:
    settings = BootSettings()
    settings.add_flags(" ".join(flags), 0)
    return settings


def split_flags(text: str) -> Iterator[Flag]:
    """Split flags as systemd hands them to the kubelet: at white space, and without their quotes."""
    for found in _FLAG.finditer(text):
        yield Flag(found[1].replace("_", "-"), re.sub("[\"']", "", found[2] or ""), found.start(), found.end())


def _known_key(entry: str) -> str:
    key, between, _ = entry.partition("=")
    return key if between and AT_BOOT not in key else ""


def _pairs(entries: list[str], between: str) -> dict[str, str]:
    return {key.strip(): value.strip() for key, _, value in (entry.partition(between) for entry in entries)}


def _scalar(name: str, text: str) -> Any:
    if name == "clusterDNS":
        return text.split(",")
    if name == "cpuCFSQuota":
        return _BOOLEANS.get(text.lower())
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None
