"""What the user data of a node group's launch templates says about its nodes."""

from nodeyard.aws.pools.nodegroup import LaunchTemplate, NodeGroup
from nodeyard.aws.userdata.bootsettings import BootSettings, Unread
from nodeyard.aws.userdata.reading import ReadUserData, decoded, read_text


def read_user_data(template: LaunchTemplate) -> ReadUserData:
    if not template.user_data:
        return ReadUserData(BootSettings(), None)
    text = decoded(template.user_data)
    if text is None:
        return ReadUserData(BootSettings(unread=[Unread(0, "the user data, which is not UTF-8 text")]), None)
    return read_text(text)


def boot_settings(group: NodeGroup) -> BootSettings:
    """Return the user's settings. Where they give no pod limit, it is the one that EKS wrote into its own template."""
    if group.lost_template:
        return read_user_data(group.generated).settings
    settings = read_user_data(group.own).settings
    if "maxPods" not in settings.kubelet and (limit := read_user_data(group.generated).settings.kubelet.get("maxPods")):
        settings.kubelet["maxPods"] = limit
    return settings
