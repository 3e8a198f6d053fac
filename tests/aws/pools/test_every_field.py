"""Each field of the SDK's models changes the manifests, or gives a warning, or is listed as meaningless."""

import copy
from datetime import UTC, datetime
from itertools import pairwise

import botocore.session
import pytest

from nodeyard.aws.pools.importing.clusterapi import to_cluster_api
from nodeyard.aws.pools.importing.karpenter import to_karpenter
from nodeyard.aws.pools.importing.uncarried import GROUP_FIELDS, SCALING_FIELDS, TEMPLATE_FIELDS
from nodeyard.aws.pools.replies import node_group_of
from nodeyard.cloudprovider.adoption.source import ClusterApiOptions, KarpenterOptions

CLUSTER = {"name": "demo", "version": "1.31"}
CONVERTERS = {
    "capi": lambda group: to_cluster_api(group, "web", ClusterApiOptions("nodeyard")),
    "karpenter": lambda group: to_karpenter(group, "web", KarpenterOptions()),
}
# Each model has its service, its shape, the least reply that gives its nested fields a meaning, and what means nothing.
MODELS = {
    "group": (
        ("eks", "Nodegroup"),
        {
            "nodegroupName": "web",
            "version": "1.31",
            "releaseVersion": "1.31.7-20250403",
            "amiType": "AL2023_x86_64_STANDARD",
            "instanceTypes": ["m5.large"],
            "taints": [{"key": "a", "effect": "NO_SCHEDULE"}],
        },
        {*GROUP_FIELDS, "health"},
    ),
    "data": (
        ("ec2", "ResponseLaunchTemplateData"),
        {
            "BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 20}}],
            "TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "c", "Value": "d"}]}],
        },
        TEMPLATE_FIELDS,
    ),
    "scaling": (
        ("autoscaling", "AutoScalingGroup"),
        {
            "Tags": [{"Key": "a", "Value": "b", "PropagateAtLaunch": True}],
            "Instances": [{"InstanceId": "i-1", "AvailabilityZone": "a"}],
        },
        {*SCALING_FIELDS, "Instances", "Tags.ResourceId", "Tags.ResourceType"},
    ),
}
MEANINGLESS_FOR = {
    "capi": set(),
    # Karpenter sizes a NodePool by its pods.
    "karpenter": {"scalingConfig.desiredSize"},
}


def leaves(shape, path=()):
    if shape.type_name == "structure":
        for name, member in shape.members.items():
            yield from leaves(member, (*path, name))
    elif shape.type_name == "list" and shape.member.type_name == "structure":
        yield from leaves(shape.member, (*path, 0))
    else:
        yield path, shape


def samples(shape):
    """Of two or more values, one may be the default, which loses nothing."""
    if shape.type_name == "list":
        return [[each] for each in samples(shape.member)]
    if shape.type_name == "string":
        return shape.enum[:4] or ["role/a:role/b", "role/c:role/d"]
    if shape.type_name == "timestamp":
        return [datetime(2026, 1, day, tzinfo=UTC) for day in (1, 2)]
    return {"boolean": [True, False], "map": [{"b": "c"}, {"d": "e"}]}.get(shape.type_name, [31, 32])


def with_value(reply, path, value):
    reply = parent = copy.deepcopy(reply)
    for part, following in pairwise(path):
        parent = parent[0] if part == 0 else parent.setdefault(part, [{}] if following == 0 else {})
    parent[path[-1]] = value
    return reply


def outcome(target, **changed):
    replies = {name: least for name, (_, least, _) in MODELS.items()} | changed
    template = {"LaunchTemplateData": replies["data"]} if "data" in changed else None
    converted = CONVERTERS[target](
        node_group_of(CLUSTER, replies["group"], [replies["scaling"]], template, {"ImageId": "ami-9"}, {})
    )
    return converted.documents, converted.findings


@pytest.mark.parametrize("model", MODELS)
def test_every_field_is_carried_or_reported_or_meaningless(model):
    (service, name), least, meaningless = MODELS[model]
    fields = list(leaves(botocore.session.get_session().get_service_model(service).shape_for(name)))
    assert len(fields) > 40
    silent = []
    for target in CONVERTERS:
        unchanged = outcome(target, **{model: least})
        reported = {(finding.field or "").removeprefix("launchTemplate.") for finding in unchanged[1]}
        for path, shape in fields:
            names = [part for part in path if part != 0]
            within = {".".join(names[: length + 1]) for length in range(len(names))}
            if within.isdisjoint({*meaningless, *MEANINGLESS_FOR[target], *(reported & {"TagSpecifications"})}):
                same = [outcome(target, **{model: with_value(least, path, v)}) == unchanged for v in samples(shape)]
                silent += [f"{target}: {'.'.join(names)}"] if sum(same) > 1 or all(same) else []
    assert not silent, " ".join(silent)
