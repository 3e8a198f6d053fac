"""Moves what a node group's user data says into fields, where Karpenter's scheduler sees it, and keeps the rest."""

import re
from dataclasses import dataclass

from nodeyard.apis.taints import UNREGISTERED
from nodeyard.apis.unstructured import Json
from nodeyard.aws.families.table import FAMILIES
from nodeyard.aws.instancetype.sizing import address_limited_pods
from nodeyard.aws.launchtemplate.launches import EC2_USER_DATA_LIMIT
from nodeyard.aws.pools.boot import EKS_LABELS, boot_settings, node_labels, node_taints, read_user_data
from nodeyard.aws.pools.importing.description import catalogue_types, node_sizes
from nodeyard.aws.pools.nodegroup import NodeGroup
from nodeyard.aws.userdata.bootsettings import BootSettings
from nodeyard.aws.userdata.editing import with_unregistered_taint, without_labels, without_windows_bootstrap
from nodeyard.aws.userdata.reading import read_boot_settings
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.description import NodeTaint
from nodeyard.cloudprovider.adoption.manifests import in_key_order

_FIELD = "launchTemplate.UserData"
_POWERSHELL = re.compile(r"<powershell>(?:\r?\n)?(.*)</powershell>", re.DOTALL)


@dataclass(frozen=True)
class Boot:
    labels: dict[str, str]
    taints: list[NodeTaint]
    kubelet: Json
    raid0: bool
    user_data: str | None


def boot_of(group: NodeGroup, family: str, is_widened: bool, warnings: ConversionWarnings) -> Boot:
    settings, own = boot_settings(group), read_user_data(group, group.own)
    for row, what in settings.unread:
        place = f"line {row} of the user data" if row else "the user data"
        message = f"{place} may change the nodes in a way that the manifests do not show: import cannot tell {what}"
        warnings.differs(_FIELD, message, "look at a running node, and put its values in the manifests")
    for key, value in own.settings.labels.items():
        if group.labels.get(key, value) != value:
            warnings.differs(
                f"labels[{key}]", f"the group and its user data differ on the label {key}; the group's is kept"
            )
    limit = _pod_limit(group, family, settings, own.settings, is_widened, warnings)
    kubelet: Json = {**settings.kubelet, "maxPods": limit}
    if len(kubelet.get("clusterDNS", ())) > 1 and not FAMILIES[family].takes_any_kubelet_field:
        warnings.dropped(f"{_FIELD}.clusterDNS[1:]", f"Karpenter gives {family} one DNS address")
        kubelet["clusterDNS"] = kubelet["clusterDNS"][:1]
    # Karpenter adds nothing to the user data of the family Custom, so that keeps its settings.
    text = _joining_script(own.text, warnings) if family == "Custom" and own.text else own.rest
    return Boot(
        node_labels(group, settings),
        node_taints(group, settings),
        in_key_order(kubelet),
        settings.raid0,
        _user_data(group, text, family, warnings),
    )


def _joining_script(text: str, warnings: ConversionWarnings) -> str:
    """With EKS's labels, new nodes would pass for the old group's, and be cordoned and drained with them."""
    unlabelled = without_labels(text, EKS_LABELS)
    if left := sorted(key for key in read_boot_settings(unlabelled).labels if key.startswith(EKS_LABELS)):
        message = f"the user data still sets {', '.join(left)}, so new nodes pass for those of the old group"
        warnings.differs(f"{_FIELD}.labels", message, "remove those labels from spec.userData")
    edited = with_unregistered_taint(unlabelled)
    if edited != unlabelled:
        warnings.differs(_FIELD, f"the user data now also sets the taint {UNREGISTERED}, which Karpenter needs")
    return edited


def _pod_limit(
    group: NodeGroup,
    family: str,
    settings: BootSettings,
    own: BootSettings,
    is_widened: bool,
    warnings: ConversionWarnings,
) -> int | None:
    """Return the group's pod limit, or None where Karpenter comes to the same by itself."""
    if "maxPods" in own.kubelet:
        return int(own.kubelet["maxPods"])
    # podsPerCore is carried as it is, and so is no part of this limit.
    sizes = node_sizes(group, BootSettings(kubelet={"maxPods": settings.kubelet.get("maxPods")}))
    default = FAMILIES[family].default_pods
    karpenters = {each.name: default or address_limited_pods(each) for each in catalogue_types(group)}
    old = {size.instance_type: size.allocatable["pods"].value for size in sizes if size.allocatable}
    limit: int | None = settings.kubelet.get("maxPods") or min(old.values(), default=None)
    if len(karpenters) < len(group.instance_types) and "maxPods" not in settings.kubelet:
        message = "the group's pod limit is unknown, since the catalogue lacks one of its instance types"
        warnings.differs("maxPods", message, "look at a running node, and set spec.kubelet.maxPods")
        return None
    if old == karpenters and len(old) == len(group.instance_types):
        return None
    # A limit above the number of addresses is the user's doing, as with prefix delegation, and suits any size.
    return None if is_widened and limit and limit <= max(karpenters.values()) else limit


def _user_data(group: NodeGroup, text: str | None, family: str, warnings: ConversionWarnings) -> str | None:
    if text is None:
        if group.own.user_data and read_user_data(group, group.own).text is None:
            warnings.dropped(_FIELD, "it is not UTF-8 text", "put it in spec.userData as plain text")
        return None
    if len(text.encode()) > EC2_USER_DATA_LIMIT:
        reason = f"a node class holds it unpacked, which is over the {EC2_USER_DATA_LIMIT:,} bytes that EC2 takes"
        warnings.dropped(_FIELD, reason, "shorten it, and put it in spec.userData as plain text")
        return None
    message = "the user data is now plain text in spec.userData, and may hold secrets"
    warnings.differs(_FIELD, message, "read it before committing")
    if family.startswith("Windows") and (script := _POWERSHELL.search(text)):
        warnings.differs(
            _FIELD, "only the script inside <powershell> is kept, since Karpenter writes those tags itself"
        )
        text = script[1]
    if family.startswith("Windows") and (rest := without_windows_bootstrap(text)) != text:
        message = "the call of Start-EKSBootstrap.ps1 is removed, since Karpenter makes its own after the whole script"
        warnings.differs(_FIELD, message, "check the call's other options, and the commands that came after it")
        return rest
    return text
