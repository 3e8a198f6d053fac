"""Resolve the parts of a plan that depend on the node class and the facts, but not on the NodePool.

The resolver and the node class's status both start from this, so they agree. Read `resolver` next.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.findings import Finding, format_path, has_errors
from nodeyard.apis.unknown import UNKNOWN, has_placeholder
from nodeyard.aws.account import Account
from nodeyard.aws.ami.findings import image_version_for, selection_findings
from nodeyard.aws.ami.images import IMAGE_TERMS, Images, select_images
from nodeyard.aws.ami.published import predating_findings
from nodeyard.aws.families.family import Family, UserData, UserDataProblem
from nodeyard.aws.families.table import alias_family, family_of
from nodeyard.aws.instancetype.instancetypes import HardwareRequirements
from nodeyard.aws.instancetype.sizing import Disk, Sizing
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass
from nodeyard.aws.nodeclass.kubelet import read_kubelet
from nodeyard.aws.observed import observed_images, observed_subnets
from nodeyard.aws.rules.declarations import USER_DATA_TOO_LARGE
from nodeyard.aws.selections import Selections, never_asked, selector_findings
from nodeyard.manifests.limits import MAX_USER_DATA_BYTES
from nodeyard.util.wording import some

USER_DATA = ("spec", "userData")
_CLUSTER_FIELDS = {"name": "name", "endpoint": "endpoint", "ca_bundle": "caBundle", "cidr": "cidr"}


class PreparedClass(Struct, frozen=True, kw_only=True):
    node_class: EC2NodeClass
    family: Family
    kubelet: Mapping[str, Any]
    # This is the user's own text, before anything is added to it.
    user_data: UserData
    images: Images
    selections: Selections
    sizing: Sizing
    disk: Disk
    hardware: HardwareRequirements
    unknown: tuple[str, ...]
    findings: tuple[Finding, ...]


def prepare(node_class: EC2NodeClass, account: Account) -> PreparedClass:
    spec, source, facts = node_class.spec, node_class.source, account.facts
    release = account.release
    family = family_of(spec, release)
    kubelet, findings = read_kubelet(node_class, family, release, gate=account.settings.gate("NodeClassCEL"))
    user_data = read_user_data(spec.user_data or "", family)
    findings += [
        source.finding(f.rule, USER_DATA, f.message, f.fix, f.row, severity=f.severity) for f in user_data.problems
    ]
    images, about_images = _images(node_class, family, account)
    selections = Selections.of(spec, facts)
    if selections.subnets is None and not facts.account:
        selections = replace(selections, subnets=observed_subnets(node_class))
    group = selections.placement_group
    needed = [field for field in ("name", *family.needs) if getattr(account.cluster, field) == UNKNOWN]
    return PreparedClass(
        node_class=node_class,
        family=family,
        kubelet=kubelet,
        user_data=user_data,
        images=images,
        selections=selections,
        sizing=Sizing.of(spec, family, kubelet, release),
        disk=Disk.of(spec, family, kubelet, release),
        hardware=HardwareRequirements.of(
            spec, family, group.strategy if group and group.strategy != UNKNOWN else None, release
        ),
        unknown=(
            *(f"cluster.{_CLUSTER_FIELDS[field]}" for field in needed),
            *selections.unknown,
            *(["images"] if images.unasked else []),
            *([] if user_data.is_known else [f"{source.object}:{format_path(USER_DATA)}"]),
        ),
        findings=(*findings, *about_images, *selector_findings(node_class, facts)),
    )


# The resolver and the rules ask for the same text in turn.
@lru_cache(1)
def read_user_data(text: str, family: Family) -> UserData:
    """What `family.read` makes of the text, unless it is too long to be worth parsing."""
    if len(text) <= MAX_USER_DATA_BYTES:
        return family.read(text)
    message = f"the user data has over {MAX_USER_DATA_BYTES:,} bytes, and EC2 takes 16,384"
    problem = UserDataProblem(USER_DATA_TOO_LARGE, message, "bake it into the image, or fetch it at boot")
    return UserData(family.read("").content, [problem])


def _images(node_class: EC2NodeClass, family: Family, account: Account) -> tuple[Images, list[Finding]]:
    version, findings = image_version_for(node_class, account.version, given="kubernetesVersion" in account.given)
    published_for = alias_family(node_class.spec)
    if published_for and family.name != UNKNOWN and published_for.os != family.os:
        # Under Custom every instance type is labelled as Linux, so no Windows image matches.
        return Images(selected=()), findings
    images = select_images(node_class.spec, account.facts, version, account.release)
    if images.unasked and not account.facts.account:
        images = observed_images(node_class, version if "kubernetesVersion" in account.given else None) or images
    if not account.release.refuses_late_al2_alias and any(image.found for image in images.selected):
        findings = [finding for finding in findings if finding.severity != "error"]
    findings += predating_findings(node_class, images, version if "kubernetesVersion" in account.given else None)
    if has_errors(findings):
        return images, findings
    unasked = [asked for asked in images.unasked if not has_placeholder(asked)]
    if unasked and account.facts.account:
        findings.append(never_asked(node_class.source, IMAGE_TERMS, f"the image of {some(unasked, 1)}"))
    return images, [*findings, *selection_findings(node_class, images, version)]
