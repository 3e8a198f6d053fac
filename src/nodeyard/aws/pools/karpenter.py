"""A node group as a NodePool and an EC2NodeClass that launch the same kind of instance."""

from nodeyard.apis.labels import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, OS
from nodeyard.aws.labels import LABELS
from nodeyard.aws.pools.karpenter_class import node_class_spec
from nodeyard.aws.pools.karpenter_image import Image, image_of
from nodeyard.aws.pools.nodegroup import CAPACITY_TYPES, NodeGroup
from nodeyard.aws.pools.uncarried import GROUP_DEFAULTS, GROUP_FIELDS, conversion_warnings, whole_taints
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.manifests import karpenter_pool, pool_labels, pool_taints
from nodeyard.cloudprovider.adoption.objectnames import short_name
from nodeyard.cloudprovider.adoption.source import Converted, KarpenterOptions


def to_karpenter(node_group: NodeGroup, stem: str, options: KarpenterOptions) -> Converted:
    warnings = conversion_warnings(node_group, "Karpenter")
    image = image_of(node_group, warnings) if _can_launch(node_group, warnings) else None
    if image is None:
        return Converted(node_group.name, stem, [], warnings.findings)
    node_class = {
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": short_name(options.name_prefix + stem)},
        "spec": node_class_spec(node_group, image, warnings),
    }
    taints = whole_taints(node_group, warnings)
    documents = karpenter_pool(
        node_class,
        requirements=_requirements(node_group, image),
        labels=pool_labels(node_group.labels, LABELS, "labels", warnings),
        taints=pool_taints(taints, "taints", warnings),
        most_nodes=node_group.max_size,
        budget=_budget(node_group),
        warnings=warnings,
    )
    _report_differences(node_group, warnings)
    return Converted(node_group.name, stem, documents, warnings.findings)


def _can_launch(node_group: NodeGroup, warnings: ConversionWarnings) -> bool:
    """Without one of these, a NodePool would launch something else, or nothing."""
    capacity_type = node_group.capacity_type
    if not node_group.instance_types:
        warnings.skipped("instanceTypes", "neither the group nor its launch template names an instance type")
    elif capacity_type not in CAPACITY_TYPES:
        warnings.skipped("capacityType", f"Karpenter has no capacity type like {capacity_type}")
    elif capacity_type == "CAPACITY_BLOCK" and not node_group.own.reservation:
        warnings.skipped("capacityType", "the launch template names no capacity reservation")
    else:
        return True
    return False


def _requirements(node_group: NodeGroup, image: Image) -> dict[str, list[str]]:
    return {
        INSTANCE_TYPE: list(node_group.instance_types),
        CAPACITY_TYPE: [CAPACITY_TYPES[node_group.capacity_type]],
        ARCH: [image.architecture] if image.architecture else [],
        OS: ["windows" if image.family.startswith("Windows") else "linux"],
    }


def _budget(node_group: NodeGroup) -> str | None:
    if count := node_group.max_unavailable:
        return str(count)
    return f"{share}%" if (share := node_group.max_unavailable_percentage) else None


def _report_differences(node_group: NodeGroup, warnings: ConversionWarnings) -> None:
    for field, size in (("minSize", node_group.min_size), ("desiredSize", node_group.desired_size)):
        if size:
            warnings.dropped(
                f"scalingConfig.{field}", f"Karpenter sizes a NodePool by its pods and will not keep {size}"
            )
    if len(node_group.instance_types) > 1:
        warnings.differs("instanceTypes", "the order of the instance types is not kept: Karpenter chooses by price")
    if any(not key.startswith("aws:") for key in node_group.tags):
        warnings.dropped("tags", "a node group's own tags never reach its instances")
    access = {"ec2SshKey": node_group.ssh_key, "sourceSecurityGroups": node_group.ssh_source_groups}
    warnings.rest({"remoteAccess": access, "nodeRepairConfig": {"enabled": node_group.repairs_nodes}}, ())
    warnings.rest(node_group.others, GROUP_FIELDS, GROUP_DEFAULTS)
    warnings.caveat(
        "new nodes lack the eks.amazonaws.com/* labels that EKS adds, such as nodegroup and capacityType",
        "have workloads select on karpenter.sh/nodepool and karpenter.sh/capacity-type",
    )
    warnings.caveat(
        "EKS gave the node role its access to the cluster, and may remove it with the role's last node group",
        "check the role's access entry, or aws-auth, after deleting the old group",
    )
    warnings.caveat(
        "Karpenter takes the pod limit from each instance type's interfaces; EKS caps it at 110 or 250, "
        "and allows for prefix delegation",
        "set spec.kubelet.maxPods to keep the old limit",
    )
    warnings.caveat(
        "lifecycle hooks and scheduled actions of the Auto Scaling groups are neither read nor carried over"
    )
