"""What neither target of `import` carries of a node group, and the fields that need no carrying."""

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
_ATTACHMENTS = (
    "LoadBalancerNames",
    "TargetGroupARNs",
    "TrafficSources",
    "WarmPoolConfiguration",
    "MaxInstanceLifetime",
)


def conversion_warnings(group: NodeGroup, target: str) -> ConversionWarnings:
    """Start the conversion warnings with what no target carries."""
    warnings = ConversionWarnings(f"nodegroup/{group.name}", target)
    if group.status != "ACTIVE":
        issues = ", ".join(group.health_issues)
        warnings.unsettled("status", f"{group.status} ({issues})" if issues else group.status)
    if (own := group.own.instance_type) and group.instance_types != (own,):
        message = f"the group names {', '.join(group.instance_types)}, but its launch template names {own}"
        warnings.differs("launchTemplate.InstanceType", message, "check which the nodes run")
    for name in _ATTACHMENTS:
        if any(scaling.others.get(name) for scaling in group.scaling_groups):
            warnings.dropped(f"autoScalingGroup.{name}")
    return warnings


def whole_taints(group: NodeGroup, warnings: ConversionWarnings) -> list[NodeTaint]:
    whole = []
    for taint in group.taints:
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
