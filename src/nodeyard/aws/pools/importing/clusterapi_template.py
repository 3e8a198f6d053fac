"""The user's launch template as the `awsLaunchTemplate` of an AWSManagedMachinePool."""

from typing import Any

from nodeyard.apis.unstructured import Json, dig
from nodeyard.aws.pools.boot import EKS_LABELS, read_user_data
from nodeyard.aws.pools.importing.uncarried import (
    TEMPLATE_DEFAULTS,
    TEMPLATE_FIELDS,
    device_field,
    report_other_devices,
)
from nodeyard.aws.pools.nodegroup import NodeGroup
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.manifests import renamed
from nodeyard.util.wording import some

_SMALLEST_VOLUME = 8
_METADATA = {
    "HttpEndpoint": "httpEndpoint",
    "HttpTokens": "httpTokens",
    "HttpPutResponseHopLimit": "httpPutResponseHopLimit",
    "InstanceMetadataTags": "instanceMetadataTags",
}
_PRIVATE_DNS = {
    "HostnameType": "hostnameType",
    "EnableResourceNameDnsARecord": "enableResourceNameDnsARecord",
    "EnableResourceNameDnsAAAARecord": "enableResourceNameDnsAAAARecord",
}
_CARRIED = TEMPLATE_FIELDS | {
    "IamInstanceProfile",
    "InstanceMarketOptions.SpotOptions.MaxPrice",
    "MetadataOptions.HttpProtocolIpv6",
    *(f"MetadataOptions.{name}" for name in _METADATA),
    *(f"PrivateDnsNameOptions.{name}" for name in _PRIVATE_DNS),
}


def if_released(
    value: Any, field: str, since: tuple[int, int], release: tuple[int, int] | None, warnings: ConversionWarnings
) -> Any:
    """Return the value of a field that older releases of the provider refuse, or None if it is to be left out."""
    if value in (None, False, "disabled"):
        return None
    if release is not None and release >= since:
        return value
    needed = f"{since[0]}.{since[1]}"
    warnings.dropped(field, f"the provider has it only from release {needed}", f"pass --provider-version {needed}")
    return None


def launch_template(node_group: NodeGroup, release: tuple[int, int] | None, warnings: ConversionWarnings) -> Json:
    own, data = node_group.own, node_group.own.others
    if own.user_data:
        warnings.dropped("launchTemplate.UserData", _reason_for_user_data(node_group))
    if any(nic.get("AssociatePublicIpAddress") is False for nic in data.get("NetworkInterfaces", [])):
        warnings.dropped("launchTemplate.NetworkInterfaces.AssociatePublicIpAddress")
    warnings.rest(data, _CARRIED, TEMPLATE_DEFAULTS, "launchTemplate.")
    ipv6 = dig(data, "MetadataOptions", "HttpProtocolIpv6")
    ipv6 = if_released(ipv6, "launchTemplate.MetadataOptions.HttpProtocolIpv6", (2, 11), release, warnings)
    return {
        "name": own.name,
        "versionNumber": own.version,
        "instanceType": own.instance_type or next(iter(node_group.instance_types), None),
        "ami": {"id": node_group.image_id},
        "sshKeyName": own.key_name,
        "additionalSecurityGroups": [{"id": group} for group in own.security_groups],
        "marketType": "CapacityBlock" if node_group.capacity_type == "CAPACITY_BLOCK" else None,
        "capacityReservationId": own.reservation,
        "spotMarketOptions": {"maxPrice": dig(data, "InstanceMarketOptions", "SpotOptions", "MaxPrice")},
        **_volumes(node_group, warnings),
        "instanceMetadataOptions": renamed(data.get("MetadataOptions"), _METADATA) | {"httpProtocolIpv6": ipv6},
        "privateDnsName": renamed(data.get("PrivateDnsNameOptions"), _PRIVATE_DNS),
    }


def _reason_for_user_data(group: NodeGroup) -> str:
    settings = read_user_data(group, group.own).settings
    lost = [
        *(f"the label {key}" for key in settings.labels if key not in group.labels and not key.startswith(EKS_LABELS)),
        *(f"the taint {taint.key}" for taint in settings.taints if taint not in group.taints),
        *settings.kubelet,
        *(["RAID0"] if settings.raid0 else []),
    ]
    reason = "Cluster API takes user data from a bootstrap Secret"
    return f"{reason}, which must set {some(lost, 12)}" if lost else reason


def _volumes(node_group: NodeGroup, warnings: ConversionWarnings) -> Json:
    volumes = {}
    report_other_devices(node_group.own, warnings)
    for volume in node_group.own.volumes:
        name = volume.device
        if (volume.size_gib or 0) < _SMALLEST_VOLUME:
            warnings.dropped(device_field(name), f"the schema wants a size of at least {_SMALLEST_VOLUME} GiB")
            continue
        volumes[name] = {
            "deviceName": name,
            "size": volume.size_gib,
            "type": volume.type,
            "iops": volume.iops,
            "throughput": volume.throughput,
            "encrypted": volume.encrypted,
            "encryptionKey": volume.kms_key,
        }
        without_a_field = {"SnapshotId": volume.snapshot, "VolumeInitializationRate": volume.initialization_rate}
        warnings.rest(volume.others | without_a_field, (), prefix=f"{device_field(name)}.")
        if volume.delete_on_termination is False:
            warnings.dropped(f"{device_field(name)}.DeleteOnTermination", "the provider deletes every volume")
    root = next((name for name in _root_devices(node_group) if name in volumes), None)
    return {"rootVolume": volumes.pop(root) if root else None, "nonRootVolumes": list(volumes.values())}


def _root_devices(node_group: NodeGroup) -> list[str]:
    if node_group.image and node_group.image.root_device:
        return [node_group.image.root_device]
    return ["/dev/sda1", "/dev/xvda"] if node_group.image_type.startswith("WINDOWS") else ["/dev/xvda", "/dev/sda1"]
