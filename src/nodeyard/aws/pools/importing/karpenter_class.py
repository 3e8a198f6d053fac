"""The spec of the EC2NodeClass that stands for a node group and its launch template."""

from dataclasses import replace

from nodeyard.apis.unstructured import Json, dig
from nodeyard.aws.labels import EFA
from nodeyard.aws.nodeclass.ec2nodeclass import is_restricted_tag
from nodeyard.aws.pools.importing.description import pods_device, volumes_in_use
from nodeyard.aws.pools.importing.karpenter_boot import Boot
from nodeyard.aws.pools.importing.karpenter_image import Image
from nodeyard.aws.pools.importing.uncarried import (
    TEMPLATE_DEFAULTS,
    TEMPLATE_FIELDS,
    device_field,
    propagated_tags,
    report_other_devices,
)
from nodeyard.aws.pools.nodegroup import Ami, LaunchTemplate, NodeGroup
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.manifests import in_key_order, renamed

_LARGEST_VOLUME = 59000
_METADATA = {
    "HttpEndpoint": "httpEndpoint",
    "HttpProtocolIpv6": "httpProtocolIPv6",
    "HttpPutResponseHopLimit": "httpPutResponseHopLimit",
    "HttpTokens": "httpTokens",
}
_TRACKING = {
    "TcpEstablishedTimeout": "tcpEstablishedTimeout",
    "UdpStreamTimeout": "udpStreamTimeout",
    "UdpTimeout": "udpTimeout",
}
_CARRIED = TEMPLATE_FIELDS | {
    "Monitoring.Enabled",
    "NetworkInterfaces.AssociatePublicIpAddress",
    "NetworkInterfaces.InterfaceType",
    "NetworkInterfaces.Ipv4PrefixCount",
    "NetworkInterfaces.Ipv6PrefixCount",
    *(f"NetworkInterfaces.ConnectionTrackingSpecification.{name}" for name in _TRACKING),
    "Placement.GroupName",
    "Placement.GroupId",
    "CpuOptions.NestedVirtualization",
    "TagSpecifications",
    *(f"MetadataOptions.{name}" for name in _METADATA),
}


def node_class_spec(node_group: NodeGroup, image: Image, boot: Boot, warnings: ConversionWarnings) -> Json:
    data = node_group.own.others
    warnings.rest(data | {"KeyName": node_group.own.key_name}, _CARRIED, TEMPLATE_DEFAULTS, "launchTemplate.")
    interface = _first_interface(data, warnings)
    return {
        "role": node_group.role_name,
        "amiFamily": None if "alias" in image.term else image.family,
        "amiSelectorTerms": [image.term],
        "subnetSelectorTerms": [{"id": subnet} for subnet in sorted(node_group.subnets)],
        "securityGroupSelectorTerms": _security_group_terms(node_group, warnings),
        "capacityReservationSelectorTerms": _reservations(node_group, warnings),
        "placementGroupSelector": _placement_group(data.get("Placement", {})),
        "associatePublicIPAddress": interface.get("AssociatePublicIpAddress"),
        "ipPrefixCount": interface.get("Ipv4PrefixCount") or interface.get("Ipv6PrefixCount") or None,
        "connectionTracking": renamed(interface.get("ConnectionTrackingSpecification"), _TRACKING),
        "blockDeviceMappings": _disks(node_group, image.family, warnings),
        "metadataOptions": _metadata_options(node_group, warnings),
        "detailedMonitoring": dig(data, "Monitoring", "Enabled"),
        "cpuOptions": {"nestedVirtualization": dig(data, "CpuOptions", "NestedVirtualization")},
        "tags": _tags(node_group, warnings),
        "instanceStorePolicy": "RAID0" if boot.raid0 else None,
        "kubelet": boot.kubelet,
        "userData": boot.user_data,
    }


def _security_group_terms(node_group: NodeGroup, warnings: ConversionWarnings) -> list[Json]:
    if groups := node_group.security_groups:
        return [{"id": group} for group in groups]
    message = "no security group's id is known, so the cluster's own is selected by the tag that EKS gives it"
    warnings.differs("launchTemplate.SecurityGroupIds", message, "see what it matches with plan --live")
    return [{"tags": {"aws:eks:cluster-name": node_group.cluster.name}}]


def _reservations(node_group: NodeGroup, warnings: ConversionWarnings) -> list[Json]:
    if node_group.capacity_type == "CAPACITY_BLOCK":
        return [{"id": node_group.own.reservation}]
    if node_group.own.reservation:
        warnings.dropped(
            "launchTemplate.CapacityReservationSpecification",
            f"Karpenter uses {node_group.own.reservation} only for the capacity type reserved",
            "allow reserved in the NodePool, and select the reservation in capacityReservationSelectorTerms",
        )
    return []


def _placement_group(placement: Json) -> Json:
    name = placement.get("GroupName")
    return {"name": name} if name else {"id": placement.get("GroupId") or None}


def _first_interface(data: Json, warnings: ConversionWarnings) -> Json:
    interfaces = data.get("NetworkInterfaces", [])
    if len(interfaces) > 1:
        reason = "nodes get one interface, with the security groups of all"
        warnings.dropped("launchTemplate.NetworkInterfaces[1:]", reason, "list them in spec.networkInterfaces")
    if any(nic.get("InterfaceType", "interface") != "interface" for nic in interfaces):
        reason = "Karpenter attaches EFA interfaces only to a node that it launches for a pod that requests them"
        fix = f"have the pods request {EFA}, or list the interfaces in spec.networkInterfaces"
        warnings.dropped("launchTemplate.NetworkInterfaces.InterfaceType", reason, fix)
    first: Json = min(
        interfaces, key=lambda nic: (nic.get("NetworkCardIndex", 0), nic.get("DeviceIndex", 0)), default={}
    )
    return first


def _disks(node_group: NodeGroup, family: str, warnings: ConversionWarnings) -> list[Json]:
    own = node_group.own
    if node_group.disk_size_gib and not (own.volumes or own.other_devices):
        return _sized_disks(node_group, node_group.disk_size_gib, family, warnings)
    # The image's own volumes are named too, since Karpenter would give or assume those of the family.
    if (volumes := volumes_in_use(node_group)) or own.other_devices:
        return _mappings(node_group, replace(own, volumes=volumes), family, warnings)
    if family != "Custom":
        message = "the group takes its disks from the image; new nodes get Karpenter's default, encrypted gp3 volumes"
        warnings.differs("launchTemplate.BlockDeviceMappings", message, "set spec.blockDeviceMappings")
    return []


def _sized_disks(node_group: NodeGroup, size: int, family: str, warnings: ConversionWarnings) -> list[Json]:
    """A list replaces all of the family's disks, so Bottlerocket's small system disk must be named too."""
    sizes = ({"/dev/xvda": 4} if family == "Bottlerocket" else {}) | {pods_device(node_group): size}
    in_use = {volume.type for volume in node_group.generated.volumes if volume.type}
    if others := sorted(in_use - {"gp3"}):
        warnings.differs("diskSize", f"the group's volumes are {', '.join(others)}; new nodes get gp3")
    encryption = {
        volume.device: {"encrypted": volume.encrypted, "kmsKeyID": volume.kms_key}
        for volume in node_group.generated.volumes
    }
    return [
        {"deviceName": name, "ebs": {"volumeSize": f"{gib}Gi", "volumeType": "gp3", **encryption.get(name, {})}}
        for name, gib in sizes.items()
    ]


def _mappings(node_group: NodeGroup, template: LaunchTemplate, family: str, warnings: ConversionWarnings) -> list[Json]:
    image = node_group.image or Ami()
    of_image = {volume.device: volume.size_gib for volume in image.volumes}
    report_other_devices(template, warnings)
    mappings: list[Json] = []
    for volume in template.volumes:
        name = volume.device
        size = volume.size_gib or (None if volume.snapshot else of_image.get(name))
        if not (size or volume.snapshot) or (size or 0) > _LARGEST_VOLUME:
            reason = f"Karpenter wants a snapshot or a size of up to {_LARGEST_VOLUME} GiB"
            warnings.dropped(device_field(name), reason, "add the device, with a size, to spec.blockDeviceMappings")
            continue
        ebs = {
            "volumeSize": f"{size}Gi" if size else None,
            "volumeType": volume.type,
            "iops": volume.iops,
            "throughput": volume.throughput,
            "encrypted": volume.encrypted,
            "kmsKeyID": volume.kms_key,
            "snapshotID": volume.snapshot,
            "volumeInitializationRate": volume.initialization_rate,
            "deleteOnTermination": volume.delete_on_termination,
        }
        mappings.append({"deviceName": name, "ebs": ebs})
        warnings.rest(volume.others, (), prefix=f"{device_field(name)}.")
    # Of a custom image, Karpenter counts the last volume as the pods' disk unless another is marked.
    for mapping in mappings[:-1]:
        if family == "Custom" and mapping["deviceName"] == image.root_device:
            mapping["rootVolume"] = True
    return mappings


def _metadata_options(node_group: NodeGroup, warnings: ConversionWarnings) -> Json:
    options = renamed(node_group.generated.others.get("MetadataOptions"), _METADATA) | renamed(
        node_group.own.others.get("MetadataOptions"), _METADATA
    )
    defaults = {
        "httpPutResponseHopLimit": "a hop limit of 1, which cuts pods off from the instance's credentials",
        "httpTokens": "required tokens, which turns off IMDSv1",
    }
    if unknown := [effect for name, effect in defaults.items() if name not in options]:
        message = f"no launch template gives every metadata option, so new nodes get {', and '.join(unknown)}"
        warnings.differs("launchTemplate.MetadataOptions", message, "set spec.metadataOptions")
    return in_key_order(options)


def _tags(node_group: NodeGroup, warnings: ConversionWarnings) -> Json:
    by_resource: dict[str, dict[str, str]] = {}
    for specification in node_group.own.others.get("TagSpecifications", []):
        tags = {tag["Key"]: tag.get("Value", "") for tag in specification.get("Tags", [])}
        by_resource.setdefault(specification.get("ResourceType", ""), {}).update(tags)
    # Auto Scaling's tag wins over the template's.
    wanted = in_key_order(by_resource.pop("instance", {}) | propagated_tags(node_group))
    for resource, tags in sorted(by_resource.items()):
        if not tags.items() <= wanted.items():
            warnings.dropped(
                f"launchTemplate.TagSpecifications[{resource}]", "Karpenter gives everything the instance's tags"
            )
    for key in [key for key in wanted if key.startswith(("aws:", "eks:")) or is_restricted_tag(key)]:
        warnings.dropped(
            f"launchTemplate.TagSpecifications[instance][{key}]", "AWS or Karpenter keeps this tag for itself"
        )
        del wanted[key]
    return wanted
