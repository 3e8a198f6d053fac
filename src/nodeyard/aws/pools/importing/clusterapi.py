"""A node group as a MachinePool and a paused AWSManagedMachinePool."""

from typing import get_args

from nodeyard.apis.unstructured import Json, dig
from nodeyard.aws.managedpools.schema import AmiType
from nodeyard.aws.managedpools.webhook import MOST_TAGS, tag_problem
from nodeyard.aws.pools.importing.clusterapi_template import if_released, launch_template
from nodeyard.aws.pools.importing.uncarried import (
    GROUP_DEFAULTS,
    GROUP_FIELDS,
    conversion_warnings,
    propagated_tags,
    whole_taints,
)
from nodeyard.aws.pools.nodegroup import LaunchTemplate, NodeGroup
from nodeyard.capi.names import INFRASTRUCTURE_GROUP, MACHINE_POOL, PAUSED
from nodeyard.capi.objects import machine_pool, metadata
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.manifests import in_key_order, tidy
from nodeyard.cloudprovider.adoption.objectnames import name_by_kind
from nodeyard.cloudprovider.adoption.source import ClusterApiOptions, Converted

KIND = "AWSManagedMachinePool"
_READY = ("ACTIVE", "UPDATING", "DEGRADED")
_EFFECTS = {"NoSchedule": "no-schedule", "NoExecute": "no-execute", "PreferNoSchedule": "prefer-no-schedule"}


def to_cluster_api(node_group: NodeGroup, stem: str, options: ClusterApiOptions) -> Converted:
    warnings = conversion_warnings(node_group, f"an {KIND}")
    cluster = node_group.cluster.name
    name = name_by_kind(cluster, KIND, stem, options.name_prefix)
    spec = _spec(node_group, dig(options.earlier.get(name), "spec") or {}, options.provider_version, warnings)
    annotations = {PAUSED: "true", **_without_a_field(node_group, warnings)}
    infrastructure = tidy(
        {
            "apiVersion": f"{INFRASTRUCTURE_GROUP}/v1beta2",
            "kind": KIND,
            "metadata": metadata(name, cluster, options, annotations),
            "spec": spec,
            "status": {
                "ready": node_group.status in _READY,
                "replicas": len(spec["providerIDList"]),
                "launchTemplateID": dig(node_group.others, "launchTemplate", "id"),
                "launchTemplateVersion": dig(node_group.others, "launchTemplate", "version"),
            },
        }
    )
    front = machine_pool(
        name_by_kind(cluster, MACHINE_POOL, stem, options.name_prefix),
        cluster,
        infrastructure,
        options,
        replicas=node_group.desired_size,
        version=node_group.version,
        replica_manager="external-autoscaler",
    )
    warnings.rest(node_group.others, GROUP_FIELDS, GROUP_DEFAULTS)
    warnings.caveat(
        f"each {KIND} is paused, which makes it observe-only: once unpaused, deleting it deletes the real node group",
        "before unpausing, tag the group kubernetes.io/cluster/<cluster> and, if it has a launch template, give the "
        "MachinePool a real bootstrap Secret; the provider then makes a launch template of its own",
    )
    warnings.caveat(
        f"a paused {KIND} gets no status, so its MachinePool stays in Provisioning and lists no nodes",
        "have health checks, such as Argo CD's or Flux's, not wait for it",
    )
    is_partial = bool(node_group.lost_template) or node_group.has_lost_generated
    return Converted(node_group.name, stem, [front, infrastructure], warnings.findings, is_partial)


def _spec(node_group: NodeGroup, earlier: Json, release: tuple[int, int] | None, warnings: ConversionWarnings) -> Json:
    # The provider's webhook rejects these two beside a launch template.
    untemplated = {"instanceType": next(iter(node_group.instance_types), None), "diskSize": node_group.disk_size_gib}
    return {
        "eksNodegroupName": node_group.name,
        **_image(node_group, warnings),
        "capacityType": _capacity_type(node_group, warnings),
        **(
            {"awsLaunchTemplate": launch_template(node_group, release, warnings)}
            if node_group.template
            else untemplated
        ),
        "scaling": {"minSize": node_group.min_size, "maxSize": node_group.max_size},
        "updateConfig": _update_config(node_group),
        "nodeRepairConfig": {
            "enabled": if_released(node_group.repairs_nodes, "nodeRepairConfig.enabled", (2, 10), release, warnings)
        },
        "roleName": node_group.role_name,
        "rolePath": None if node_group.role_path == "/" else node_group.role_path,
        "availabilityZones": _zones(node_group, earlier, warnings),
        "subnetIDs": _immutable(set(node_group.subnets), earlier.get("subnetIDs", [])),
        "remoteAccess": _remote_access(node_group),
        "labels": in_key_order(node_group.labels),
        "taints": [
            {"key": key, "value": value, "effect": _EFFECTS[effect]}
            for key, value, effect in whole_taints(node_group.taints, warnings)
        ],
        "additionalTags": _tags(node_group, warnings),
        "providerIDList": sorted(each for scaling in node_group.scaling_groups for each in scaling.provider_ids),
    }


def _tags(node_group: NodeGroup, warnings: ConversionWarnings) -> Json:
    """The provider puts these on the node group, and on its Auto Scaling group to be propagated."""
    propagated = propagated_tags(node_group)
    kept: dict[str, str] = {}
    for key, value in in_key_order(propagated | dict(node_group.tags)).items():
        field = f"tags[{key}]" if key in node_group.tags else f"autoScalingGroup.Tags[{key}]"
        if propagated.get(key, value) != value:
            warnings.dropped(f"autoScalingGroup.Tags[{key}]", "the node group has this tag with another value")
        if key.startswith("aws:"):
            continue
        if cause := tag_problem(key, value):
            warnings.dropped(field, f"for the provider's webhook, a tag {cause}")
        elif len(kept) == MOST_TAGS:
            warnings.dropped(field, f"the provider takes at most {MOST_TAGS} tags")
        else:
            kept[key] = value
    return kept


def _image(node_group: NodeGroup, warnings: ConversionWarnings) -> Json:
    if node_group.image_type not in get_args(AmiType):
        warnings.differs(
            "amiType", f"an {KIND} does not know the image type {node_group.image_type}, so CUSTOM is written"
        )
        return {"amiType": "CUSTOM"}
    release = None if node_group.image_type == "CUSTOM" else node_group.release_version
    return {"amiType": node_group.image_type, "amiVersion": release}


def _capacity_type(node_group: NodeGroup, warnings: ConversionWarnings) -> str:
    kind = node_group.capacity_type
    if kind not in ("ON_DEMAND", "SPOT"):
        warnings.differs("capacityType", f"an {KIND} does not know the capacity type {kind}, so onDemand is written")
    return "spot" if kind == "SPOT" else "onDemand"


def _zones(node_group: NodeGroup, earlier: Json, warnings: ConversionWarnings) -> list[str]:
    if not node_group.scaling_groups:
        warnings.dropped("resources.autoScalingGroups", "none was found, so zones and instances are unknown")
    elif "eksNodegroupName" in earlier and "availabilityZones" not in earlier:
        # Adding them would have the provider's webhook reject this update and every later one.
        reason = "the object was written before they were known, and the field is immutable; the subnets imply them"
        warnings.dropped("autoScalingGroup.AvailabilityZones", reason)
        return []
    return _immutable(set(node_group.zones), earlier.get("availabilityZones", []))


def _immutable(values: set[str], earlier: list[str]) -> list[str]:
    """The provider rejects any change to these lists, their order included; and not knowing them is no change."""
    return earlier if not values or set(earlier) == values else sorted(values)


def _update_config(node_group: NodeGroup) -> Json:
    """The provider's webhook wants exactly one of the two, or no object at all."""
    if node_group.max_unavailable:
        return {"maxUnavailable": node_group.max_unavailable}
    return {"maxUnavailablePercentage": node_group.max_unavailable_percentage or None}


def _remote_access(node_group: NodeGroup) -> Json:
    sources = sorted(node_group.ssh_source_groups)
    open_to_all = bool(node_group.ssh_key) and not sources
    return {"sshKeyName": node_group.ssh_key, "sourceSecurityGroups": sources, "public": open_to_all or None}


def _without_a_field(node_group: NodeGroup, warnings: ConversionWarnings) -> dict[str, str | None]:
    """Annotations for what the schema cannot hold, or the provider's webhook rejects."""
    annotations: dict[str, str | None] = {}
    if len(types := node_group.instance_types) > 1:
        annotations["nodeyard/instance-types"] = ",".join(types)
        message = f"an {KIND} holds one instance type, {types[0]}; the annotation nodeyard/instance-types lists all"
        warnings.differs("instanceTypes", f"{message}: {', '.join(types)}")
    if node_group.template:
        annotations["nodeyard/instance-profile"] = _profile(node_group.own) or _profile(node_group.generated)
    return annotations


def _profile(template: LaunchTemplate) -> str | None:
    profile = template.others.get("IamInstanceProfile", {})
    name: str | None = profile.get("Name")
    return name if name and not name.startswith("eks-") else profile.get("Arn")
