"""What the user data of a node group's launch templates says about its nodes."""

import re

from nodeyard.aws.managedpools.amitypes import AmiKind
from nodeyard.aws.pools.nodegroup import LaunchTemplate, NodeGroup
from nodeyard.aws.userdata.bootsettings import BootSettings, Unread
from nodeyard.aws.userdata.reading import ReadUserData, decoded, read_text
from nodeyard.cloudprovider.adoption.description import NodeTaint

EKS_LABELS = "eks.amazonaws.com/"
_WINDOWS_RELEASE = re.compile(r"win(?:dows)?[\W_]*+(?:server[\W_]*+)?(2019|2022|2025)", re.IGNORECASE)


def read_user_data(group: NodeGroup, template: LaunchTemplate) -> ReadUserData:
    if not template.user_data:
        return ReadUserData(None, BootSettings(), None)
    text = decoded(template.user_data)
    if text is None:
        return ReadUserData(None, BootSettings(unread=[Unread(0, "what it says, since it is not text")]), None)
    kind = AmiKind.of(group.image_type)
    return read_text(text, kind.family.name if kind else None)


def is_windows(group: NodeGroup) -> bool:
    if group.image_type != "CUSTOM":
        return group.image_type.startswith("WINDOWS")
    return group.image.is_windows if group.image else "<powershell>" in (read_user_data(group, group.own).text or "")


def custom_family(group: NodeGroup) -> str | None:
    """Return the family that a custom image behaves as, if its user data shows one, or for Windows its name."""
    if not is_windows(group):
        return read_user_data(group, group.own).family
    release = _WINDOWS_RELEASE.search((group.image and group.image.name) or "")
    return f"Windows{release[1]}" if release else None


def boot_settings(group: NodeGroup) -> BootSettings:
    """Return the user's settings. Where they give no pod limit, it is the one that EKS wrote into its own template."""
    generated = read_user_data(group, group.generated).settings
    if group.lost_template:
        return generated
    settings = read_user_data(group, group.own).settings
    if "maxPods" not in settings.kubelet and "maxPods" in generated.kubelet:
        settings.kubelet["maxPods"] = generated.kubelet["maxPods"]
    return settings


def node_labels(group: NodeGroup, settings: BootSettings) -> dict[str, str]:
    """EKS applies the group's own labels to a node that has joined, so they win."""
    return {key: value for key, value in settings.labels.items() if not key.startswith(EKS_LABELS)} | dict(group.labels)


def node_taints(group: NodeGroup, settings: BootSettings) -> list[NodeTaint]:
    return list(dict.fromkeys([*group.taints, *settings.taints]))
