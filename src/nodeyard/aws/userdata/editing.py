"""Edits a script that joins a node to the cluster itself, so that it does so as a node of Karpenter.

Karpenter gives a node its NodePool's labels and taints once it has joined, and needs only its own taint to be there
from the start. An edit is made only if the text then reads as it did before, but for the change that was meant.
"""

import re
from dataclasses import replace

from nodeyard.apis.taints import UNREGISTERED
from nodeyard.aws.userdata.bootsettings import TAINTS_FLAG
from nodeyard.aws.userdata.reading import read_boot_settings
from nodeyard.aws.userdata.scripts import BOOTSTRAP
from nodeyard.cloudprovider.adoption.description import NodeTaint

_TAINT = NodeTaint.parse(str(UNREGISTERED))
_FLAG = f"{TAINTS_FLAG}={_TAINT}"
_OPTION = r"--kubelet-extra-args[ \t]++(?:\\\r?\n[ \t]*+)?"
# Each is a pattern and what is written after it. The kubelet takes only the last list of taints that it is given.
_INSERTIONS = (
    (r"^[ \t]*+NODE_TAINTS=(?=\r?$)", f"{_TAINT}"),
    (r"^[ \t]*+NODE_TAINTS=(?=\w)", f"{_TAINT},"),
    (rf"""{TAINTS_FLAG}[= ]["']?(?=[\w$])""", f"{_TAINT},"),
    (rf"""{_OPTION}["']""", f"{_FLAG} "),
    (rf"{_OPTION}(?=[-$])", f"'{_FLAG} '"),
    (r"""\bKUBELET_EXTRA_ARGS=["']""", f"{_FLAG} "),
)
_NEW_OPTION = (rf"^[ \t]*+(?:sudo |bash |sh )*+{re.escape(BOOTSTRAP)}(?=\s)", f" --kubelet-extra-args '{_FLAG}'")
_MAY_GIVE_FLAGS = re.compile(
    r"KUBELET_EXTRA_ARGS|--kubelet-extra-args|(?:^|[;&|])[ \t]*+(?:source|\.|eval)[ \t]", re.MULTILINE
)
_END_OF_STATEMENT = re.compile(r"(?<!`)(?<!`\r)\n")


def with_unregistered_taint(text: str) -> str:
    """Return the text as it is if it has the taint, or if no place for it is certain."""
    before = read_boot_settings(text)
    if UNREGISTERED.key in text:
        return text
    # A new option would hide the flags that bootstrap.sh already gets, also from its environment.
    may_hide_flags = before.unread or _MAY_GIVE_FLAGS.search(text)
    for pattern, addition in _INSERTIONS if may_hide_flags else (*_INSERTIONS, _NEW_OPTION):
        edited = re.sub(pattern, rf"\g<0>{addition}", text, flags=re.MULTILINE)
        if edited != text and read_boot_settings(edited) == replace(before, taints=[_TAINT, *before.taints]):
            return edited
    return text


def without_labels(text: str, prefix: str) -> str:
    """Return the text without the labels whose keys start so, or as it is if they cannot all be taken out."""
    before, edited = read_boot_settings(text), text
    label = rf"""{re.escape(prefix)}[\w.-]++=[\w.-]*+(?![^,\s"'])"""
    for pattern in (f",{label}", f"{label},", f"(?<=--node-labels=){label}"):
        edited = re.sub(pattern, "", edited)
    kept = {key: value for key, value in before.labels.items() if not key.startswith(prefix)}
    return edited if kept != before.labels and read_boot_settings(edited) == replace(before, labels=kept) else text


def without_windows_bootstrap(script: str) -> str:
    """Return a PowerShell script without its calls of `Start-EKSBootstrap.ps1`."""
    return "\n".join(each for each in _END_OF_STATEMENT.split(script) if "-eksclustername" not in each.lower())
