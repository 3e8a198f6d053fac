"""What neither target of `import` carries of a node group, and the fields that need no carrying."""

from collections.abc import Iterable

from nodeyard.aws.pools.nodegroup import LaunchTemplate, NodeGroup
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.description import NodeTaint

# These fields of a node group only describe it, or point to what is read separately.
GROUP_FIELDS = frozenset(["nodegroupArn", "clusterName", "createdAt", "modifiedAt", "resources", "launchTemplate"])
GROUP_DEFAULTS = {"updateConfig.updateStrategy": "DEFAULT"}
TEMPLATE_FIELDS = frozenset(
    [
        "NetworkInterfaces.DeviceIndex",
        "NetworkInterfaces.NetworkCardIndex",
        "NetworkInterfaces.DeleteOnTermination",
        "NetworkInterfaces.Description",
        "Operator",
        "EbsOptimized",
        "InstanceMarketOptions.MarketType",
        "MetadataOptions.State",
    ]
)
TEMPLATE_DEFAULTS = {
    "Placement.Tenancy": "default",
    "NetworkInterfaces.InterfaceType": "interface",
    "MetadataOptions.InstanceMetadataTags": "disabled",
    "CapacityReservationSpecification.CapacityReservationPreference": "open",
    "MaintenanceOptions.AutoRecovery": "default",
    "PrivateDnsNameOptions.HostnameType": "ip-name",
}
_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")
# These fields of an Auto Scaling group describe it, repeat the node group, or tune how Auto Scaling itself replaces
# instances. None of them shapes a node.
SCALING_FIELDS = frozenset(
    [
        *("AutoScalingGroupName", "AutoScalingGroupARN", "CreatedTime", "Status", "ServiceLinkedRoleARN", "Operator"),
        *("MinSize", "MaxSize", "DesiredCapacity", "DesiredCapacityType", "PredictedCapacity", "WarmPoolSize"),
        *("AvailabilityZones", "AvailabilityZoneIds", "VPCZoneIdentifier", "LaunchTemplate"),
        *("DefaultCooldown", "DefaultInstanceWarmup", "HealthCheckGracePeriod", "TerminationPolicies"),
        *("CapacityRebalance", "EnabledMetrics", "InstanceMaintenancePolicy", "InstanceLifecyclePolicy"),
        "DeletionProtection",
        "AvailabilityZoneImpairmentPolicy.ImpairedZoneHealthCheckBehavior",
        "MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification",
        "MixedInstancesPolicy.LaunchTemplate.Overrides.InstanceType",
        "MixedInstancesPolicy.InstancesDistribution.OnDemandAllocationStrategy",
        "MixedInstancesPolicy.InstancesDistribution.OnDemandPercentageAboveBaseCapacity",
        "MixedInstancesPolicy.InstancesDistribution.SpotAllocationStrategy",
        "MixedInstancesPolicy.InstancesDistribution.SpotInstancePools",
    ]
)
_SCALING_DEFAULTS = {
    "HealthCheckType": "EC2",
    "AvailabilityZoneDistribution.CapacityDistributionStrategy": "balanced-best-effort",
    "CapacityReservationSpecification.CapacityReservationPreference": "default",
}
# EKS puts these tags on every Auto Scaling group, and cluster-autoscaler reads the last kind.
TAGS_OF_EKS = ("aws:", "eks:", "kubernetes.io/cluster/", "k8s.io/cluster-autoscaler/")


def conversion_warnings(group: NodeGroup, target: str) -> ConversionWarnings:
    """Start the conversion warnings with what no target carries."""
    warnings = ConversionWarnings(f"nodegroup/{group.name}", target)
    if group.status != "ACTIVE":
        issues = ", ".join(group.health_issues)
        warnings.unsettled("status", f"{group.status} ({issues})" if issues else group.status)
    if (own := group.own.instance_type) and group.instance_types != (own,):
        message = f"the group names {', '.join(group.instance_types)}, but its launch template names {own}"
        warnings.differs("launchTemplate.InstanceType", message, "check which the nodes run")
    _report_lost_templates(group, warnings)
    for scaling in group.scaling_groups:
        warnings.rest(scaling.others, SCALING_FIELDS, _SCALING_DEFAULTS, "autoScalingGroup.")
        for key in sorted(scaling.tags.keys() - scaling.propagated_tags.keys() - group.tags.keys()):
            if not key.startswith(TAGS_OF_EKS):
                warnings.dropped(f"autoScalingGroup.Tags[{key}]", "it is not propagated, so no instance has it")
    return warnings


def _report_lost_templates(group: NodeGroup, warnings: ConversionWarnings) -> None:
    if group.lost_template:
        message = f"its launch template {group.lost_template} no longer exists, so EKS's copy of it was read"
        warnings.differs("launchTemplate", message)
        if group.generated.user_data and not group.own.user_data:
            reason = "EKS's copy mixes it with EKS's own bootstrap"
            warnings.dropped("launchTemplate.UserData", reason, "take any script of yours from a running instance")
    if group.has_lost_generated and group.status != "DELETING":
        message = (
            "the launch template that EKS made no longer exists, so the image and settings that EKS chose are unknown"
        )
        warnings.differs("resources.autoScalingGroups", message)


def propagated_tags(group: NodeGroup) -> dict[str, str]:
    """Return the user's tags that the Auto Scaling groups put on their instances."""
    tags = (tag for scaling in group.scaling_groups for tag in scaling.propagated_tags.items())
    return {key: value for key, value in tags if not key.startswith(TAGS_OF_EKS)}


def whole_taints(taints: Iterable[NodeTaint], warnings: ConversionWarnings) -> list[NodeTaint]:
    whole = []
    for taint in taints:
        if taint.key and taint.effect in _EFFECTS:
            whole.append(taint)
        else:
            warnings.dropped(f"taints[{taint.key}]", "a taint needs a key and a known effect")
    return whole


def report_other_devices(template: LaunchTemplate, warnings: ConversionWarnings) -> None:
    for name in template.other_devices:
        warnings.dropped(device_field(name), "only EBS volumes can be expressed")


def device_field(name: str) -> str:
    return f"launchTemplate.BlockDeviceMappings[{name}]"
