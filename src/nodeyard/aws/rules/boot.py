"""Rules on what an image needs in order to boot: its volume, its local disks, its instance type and its metadata.

Read `bottlerocket` next for that family's settings.
"""

import re
from collections.abc import Iterator

from nodeyard.apis import labels
from nodeyard.apis.findings import Finding
from nodeyard.apis.nodepool import TEMPLATE_SPEC, NodePool
from nodeyard.aws import labels as aws
from nodeyard.aws.families.table import family_of
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClass
from nodeyard.aws.prepared import USER_DATA
from nodeyard.aws.rules.declarations import (
    DISK_SMALLER_THAN_IMAGE,
    INSTANCE_STORE_SET_UP_TWICE,
    INSTANCE_TYPE_HAS_SWAP,
    METADATA_UNREACHABLE,
    WINDOWS_UNSUPPORTED_TYPE,
)
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.model.plan import PoolPlan
from nodeyard.util.quantity import GI
from nodeyard.util.wording import some

_MAKES_ARRAY = re.compile(r"^[^#\n]{0,200}?\bmdadm\s[^#\n]{0,200}?(?:--create|-C)\b", re.MULTILINE)
# By alias, this is the device of the image's own volume, and the size of its snapshot in GiB.
_SNAPSHOTS = {"al2": ("/dev/xvda", 4), "al2023": ("/dev/xvda", 20), "bottlerocket": ("/dev/xvda", 4)}
# These x86 families have no price for Windows, as listed in aws/karpenter-provider-aws#7985.
LINUX_ONLY = ("dl1.", "f1.4xlarge", "f2.", "inf2.", "p4d.", "p4de.", "p5.48xlarge", "trn1.", "trn1n.", "vt1.")
_WITH_SWAP = ("c1.medium", "m1.small")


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
    is_named = _names_instance_types(plan.pool, (labels.INSTANCE_TYPE, aws.FAMILY, aws.CATEGORY))
    if refused and (is_all or is_named):
        outcome = ", so this NodePool launches nothing" if is_all else ""
        message = f"EC2 does not run Windows on {some(refused)}, and Karpenter tries all the same{outcome}"
        fix = "allow only instance types that run Windows, such as g5 or g6 for GPUs"
        yield plan.pool.source.finding(WINDOWS_UNSUPPORTED_TYPE, (*TEMPLATE_SPEC, "requirements"), message, fix)


def instance_type_has_swap(plan: PoolPlan, resolver: Resolver) -> Iterator[Finding]:
    swapping = [found.name for found in plan.instance_types if found.name in _WITH_SWAP]
    if swapping and _names_instance_types(plan.pool, (labels.INSTANCE_TYPE, aws.FAMILY)):
        message = f"EC2 gives {some(swapping)} a swap volume, on which the kubelet refuses to start"
        fix = "allow only newer instance types"
        yield plan.pool.source.finding(INSTANCE_TYPE_HAS_SWAP, (*TEMPLATE_SPEC, "requirements"), message, fix)


def _names_instance_types(pool: NodePool, keys: tuple[str, ...]) -> bool:
    naming = (pool.requirements().get(key) for key in keys)
    return any(requirement is not None and not requirement.complement for requirement in naming)


def metadata_disabled(node_class: EC2NodeClass, resolver: Resolver) -> Iterator[Finding]:
    if node_class.spec.metadata_options.http_endpoint == "disabled" and node_class.spec.family != "Custom":
        message = "an instance reads its user data and its credentials from the metadata service, so no node joins"
        fix = "remove it; the default hop limit of 1 already keeps pods away from the service"
        yield node_class.source.finding(METADATA_UNREACHABLE, ("spec", "metadataOptions", "httpEndpoint"), message, fix)
