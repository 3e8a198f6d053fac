"""A node group as a NodePool and an EC2NodeClass that launch the same kind of instance."""

from nodeyard.apis.labels import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, OS, ZONE
from nodeyard.apis.unstructured import Json
from nodeyard.aws.labels import LABELS
from nodeyard.aws.pools.importing.karpenter_boot import boot_of
from nodeyard.aws.pools.importing.karpenter_class import node_class_spec
from nodeyard.aws.pools.importing.karpenter_image import Image, image_of
from nodeyard.aws.pools.importing.uncarried import (
    GROUP_DEFAULTS,
    GROUP_FIELDS,
    TAGS_OF_EKS,
    conversion_warnings,
    whole_taints,
)
from nodeyard.aws.pools.importing.widening import size_floor, widened
from nodeyard.aws.pools.nodegroup import CAPACITY_TYPES, NodeGroup
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.manifests import karpenter_pool, pool_labels, pool_taints
from nodeyard.cloudprovider.adoption.objectnames import short_name
from nodeyard.cloudprovider.adoption.source import Converted, KarpenterOptions
from nodeyard.util.wording import some


def to_karpenter(node_group: NodeGroup, stem: str, options: KarpenterOptions) -> Converted:
    warnings = conversion_warnings(node_group, "Karpenter")
    image = image_of(node_group, warnings) if _can_launch(node_group, warnings) else None
    if image is None:
        return Converted(node_group.name, stem, [], warnings.findings)
    wider = widened(node_group, warnings) if options.widen else None
    boot = boot_of(node_group, image.family, wider is not None, warnings)
    spec = node_class_spec(node_group, image, boot, warnings)
    node_class = {
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": short_name(options.name_prefix + stem)},
        "spec": spec,
    }
    taints = whole_taints(boot.taints, warnings)
    documents = karpenter_pool(
        node_class,
        requirements=_requirements(node_group, image) | ({INSTANCE_TYPE: []} if wider else {}),
        other_requirements=[*wider, *size_floor(node_group, boot.kubelet["maxPods"])] if wider else (),
        labels=pool_labels(boot.labels, LABELS, "labels", warnings),
        taints=pool_taints(taints, "taints", warnings),
        most_nodes=node_group.max_size,
        budget=_budget(node_group),
        warnings=warnings,
    )
    if len(node_group.instance_types) > 1 and not wider:
        warnings.differs("instanceTypes", "the order of the instance types is not kept: Karpenter chooses by price")
    _report_differences(node_group, spec, warnings)
    _report_prerequisites(node_group, spec, warnings)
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
        ZONE: list(node_group.zones),
    }


def _budget(node_group: NodeGroup) -> str | None:
    if count := node_group.max_unavailable:
        return str(count)
    return f"{share}%" if (share := node_group.max_unavailable_percentage) else None


def _report_differences(node_group: NodeGroup, spec: Json, warnings: ConversionWarnings) -> None:
    if node_group.min_size:
        warnings.dropped("scalingConfig.minSize", "Karpenter sizes a NodePool by its pods, and keeps no spare nodes")
    lost = sorted(key for key in node_group.tags if key not in spec["tags"] and not key.startswith(TAGS_OF_EKS))
    if lost:
        warnings.dropped("tags", f"a node group's own tags never reach its instances: {some(lost)}")
    for name in node_group.lifecycle_hooks:
        warnings.dropped(f"autoScalingGroup.LifecycleHooks[{name}]", "Karpenter's nodes are in no Auto Scaling group")
    for name in node_group.scheduled_actions:
        reason = "Karpenter sizes a NodePool by its pods"
        fix = "delete it before you drain the group, or it may bring the old nodes back"
        warnings.dropped(f"autoScalingGroup.ScheduledActions[{name}]", reason, fix)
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


def _report_prerequisites(node_group: NodeGroup, spec: Json, warnings: ConversionWarnings) -> None:
    """Auto Scaling launched the old nodes and EKS drained them, each with rights that Karpenter may lack."""
    warnings.caveat(
        "Karpenter's controller now launches the instances, and must be allowed to pass their roles",
        "allow it iam:PassRole on the spec.role of each EC2NodeClass",
    )
    for key in sorted({key for mapping in spec["blockDeviceMappings"] if (key := mapping["ebs"].get("kmsKeyID"))}):
        warnings.differs(
            "launchTemplate.BlockDeviceMappings.Ebs.KmsKeyId",
            f"instances end as soon as they start unless Karpenter's controller may use the disk key {key}",
            "allow its role kms:CreateGrant, kms:Decrypt, kms:DescribeKey, kms:GenerateDataKeyWithoutPlaintext and "
            "kms:ReEncrypt* in the key's policy",
        )
    if node_group.capacity_type == "SPOT":
        warnings.differs(
            "capacityType",
            "EKS drained spot nodes before they were reclaimed, which Karpenter does only with an interruption queue",
            "set Karpenter's settings.interruptionQueue",
        )
    warnings.caveat(
        "cluster-autoscaler, if it runs, and Karpenter would both add nodes for the same pending pods",
        "scale cluster-autoscaler to zero before you drain the old nodes",
    )
