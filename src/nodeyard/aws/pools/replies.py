"""Fills a `NodeGroup` from the replies of EKS, Auto Scaling and EC2.

Each field that has a place is taken out of its reply. What is left goes into `others`, where the converters report it,
so a field that AWS adds later is not lost in silence.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from nodeyard.apis.unstructured import Json, dig
from nodeyard.aws.pools.nodegroup import Ami, EksCluster, LaunchTemplate, NodeGroup, ScalingGroup, Volume
from nodeyard.cloudprovider.adoption.description import NodeTaint


def node_group_of(
    cluster: Json, group: Json, scaling_groups: Sequence[Json], template: Json | None, generated: Json, image: Json
) -> NodeGroup:
    """`template` is a version of the user's launch template, and `generated` the data of EKS's own."""
    rest = deepcopy(group)
    own = None if template is None else _version(template)
    copy = _template(generated)
    path, _, role = str(_take(rest, "nodeRole") or "").partition(":role")[2].rpartition("/")
    return NodeGroup(
        name=_take(rest, "nodegroupName"),
        cluster=EksCluster(
            cluster["name"],
            cluster.get("version"),
            dig(cluster, "resourcesVpcConfig", "clusterSecurityGroupId"),
            dig(cluster, "kubernetesNetworkConfig", "ipFamily"),
        ),
        version=_take(rest, "version"),
        release_version=_take(rest, "releaseVersion"),
        image_type=_take(rest, "amiType") or "CUSTOM",
        capacity_type=_take(rest, "capacityType") or "ON_DEMAND",
        instance_types=_instance_types(_take(rest, "instanceTypes") or [], own, scaling_groups, copy),
        min_size=_take(rest, "scalingConfig", "minSize"),
        max_size=_take(rest, "scalingConfig", "maxSize"),
        desired_size=_take(rest, "scalingConfig", "desiredSize"),
        disk_size_gib=_take(rest, "diskSize"),
        subnets=tuple(_take(rest, "subnets") or ()),
        zones=tuple(sorted({zone for each in scaling_groups for zone in each.get("AvailabilityZones", [])})),
        role_name=role or None,
        role_path=f"{path}/",
        labels=_take(rest, "labels") or {},
        taints=tuple(map(_taint, _take(rest, "taints") or ())),
        tags=_take(rest, "tags") or {},
        max_unavailable=_take(rest, "updateConfig", "maxUnavailable"),
        max_unavailable_percentage=_take(rest, "updateConfig", "maxUnavailablePercentage"),
        ssh_key=_take(rest, "remoteAccess", "ec2SshKey"),
        ssh_source_groups=tuple(_take(rest, "remoteAccess", "sourceSecurityGroups") or ()),
        repairs_nodes=_take(rest, "nodeRepairConfig", "enabled"),
        template=own,
        status=_take(rest, "status") or "ACTIVE",
        health_issues=tuple(issue.get("code", "") for issue in _take(rest, "health", "issues") or ()),
        scaling_groups=tuple(map(_scaling_group, scaling_groups)),
        generated=copy,
        image=_image(image) if image else None,
        others=rest,
    )


def with_lost_template(group: NodeGroup, name: str) -> NodeGroup:
    """Put EKS's copy in the place of a template that was deleted, less what EKS adds to it.

    EKS adds neither an image nor user data for a custom image.
    """
    copy = replace(group.generated, name=dig(group.others, "launchTemplate", "name"), instance_type=None)
    copy = replace(copy, others={key: value for key, value in copy.others.items() if key != "IamInstanceProfile"})
    if group.image_type != "CUSTOM":
        copy = replace(copy, image_id=None, user_data=None)
    return replace(group, template=copy, lost_template=name)


def _take(reply: Json, *path: str) -> Any:
    return (dig(reply, *path[:-1]) or {}).pop(path[-1], None)


def _taint(taint: Json) -> NodeTaint:
    """EKS's API makes all three parts optional."""
    return NodeTaint(taint.get("key", ""), taint.get("value", ""), taint.get("effect", "").title().replace("_", ""))


def _instance_types(
    named: list[str], own: LaunchTemplate | None, scaling_groups: Sequence[Json], generated: LaunchTemplate
) -> tuple[str, ...]:
    """Where the user named none, what EKS chose shows in the Auto Scaling group or its template."""
    overrides = [
        override.get("InstanceType")
        for scaling in scaling_groups
        for override in dig(scaling, "MixedInstancesPolicy", "LaunchTemplate", "Overrides") or []
    ]
    places = (named, [own.instance_type if own else None], overrides, [generated.instance_type])
    return next((tuple(dict.fromkeys(filter(None, names))) for names in places if any(names)), ())


def _version(reply: Json) -> LaunchTemplate:
    return replace(
        _template(reply.get("LaunchTemplateData", {})),
        id=reply.get("LaunchTemplateId"),
        name=reply.get("LaunchTemplateName"),
        version=reply.get("VersionNumber"),
    )


def _template(data: Json) -> LaunchTemplate:
    rest = deepcopy(data)
    mappings = _take(rest, "BlockDeviceMappings") or []
    on_interfaces = [group for nic in rest.get("NetworkInterfaces", []) for group in _take(nic, "Groups") or []]
    return LaunchTemplate(
        image_id=_take(rest, "ImageId"),
        instance_type=_take(rest, "InstanceType"),
        volumes=volumes_of(mappings),
        other_devices=tuple(each.get("DeviceName", "") for each in mappings if "Ebs" not in each),
        security_groups=tuple(dict.fromkeys([*(_take(rest, "SecurityGroupIds") or []), *on_interfaces])),
        key_name=_take(rest, "KeyName") or None,
        reservation=_take(
            rest, "CapacityReservationSpecification", "CapacityReservationTarget", "CapacityReservationId"
        )
        or None,
        user_data=_take(rest, "UserData") or None,
        others=rest,
    )


def volumes_of(mappings: list[Json]) -> tuple[Volume, ...]:
    return tuple(_volume(each) for each in mappings if "Ebs" in each)


def _volume(mapping: Json) -> Volume:
    rest = dict(mapping)
    rest |= rest.pop("Ebs")
    return Volume(
        device=_take(rest, "DeviceName") or "",
        size_gib=_take(rest, "VolumeSize"),
        type=_take(rest, "VolumeType") or None,
        iops=_take(rest, "Iops"),
        throughput=_take(rest, "Throughput"),
        encrypted=_take(rest, "Encrypted"),
        kms_key=_take(rest, "KmsKeyId") or None,
        snapshot=_take(rest, "SnapshotId") or None,
        initialization_rate=_take(rest, "VolumeInitializationRate"),
        delete_on_termination=_take(rest, "DeleteOnTermination"),
        others=rest,
    )


def _image(reply: Json) -> Ami:
    return Ami(
        name=reply.get("Name"),
        root_device=reply.get("RootDeviceName"),
        is_windows=reply.get("Platform") == "windows",
        volumes=volumes_of(reply.get("BlockDeviceMappings", [])),
    )


def _scaling_group(reply: Json) -> ScalingGroup:
    rest = dict(reply)
    instances, tags = _take(rest, "Instances") or [], _take(rest, "Tags") or []
    return ScalingGroup(
        provider_ids=tuple(f"aws:///{each['AvailabilityZone']}/{each['InstanceId']}" for each in instances),
        tags={tag["Key"]: tag.get("Value", "") for tag in tags},
        propagated_tags={tag["Key"]: tag.get("Value", "") for tag in tags if tag.get("PropagateAtLaunch")},
        others=rest,
    )
