"""Every row of the table of edits."""

from functools import cache

import msgspec
import pytest

from nodeyard.aws.managedpools.edits import EDIT_RULES
from nodeyard.aws.managedpools.schema import LaunchTemplateSpec, PoolSpec
from tests.rig.aws.capa import bootstrap_config, control_plane, machine_pool, node_group, pool_diffs, templated

BY_ID = templated(ami={"id": "ami-1"})
HOOK = {"name": "drain", "lifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING"}
LONG = {"name": "a" * 60}


def version(text, **spec):
    return spec | {"owner": {"version": text}}


def in_template(effect, **fields):
    return [(effect, templated(), templated(**{name: value})) for name, value in fields.items()]


def alone(effect, **fields):
    return [(effect, {}, {name: value}) for name, value in fields.items()]


# Each case has the effect, and the old and the new fields. Under `owner` are those of the MachinePool, and under
# `cluster` those of the control plane.
CASES = [
    ("in-place", {}, {"owner": {"replicas": 4}}),
    ("replace", {}, version("v1.33.0")),
    ("in-place", {}, version("v1.32.5")),
    ("in-place", {}, version(None)),
    ("may-replace", version(None), {}),
    ("may-replace", {}, version("${VERSION}")),
    ("refused", {}, version("v1.31.0")),
    ("refused", BY_ID, version("v1.33.0", **BY_ID)),
    ("replace", BY_ID, version("v1.33.0", **templated(ami={"id": "ami-2"}))),
    ("replace", templated(), version("v1.31.0", **templated())),
    ("may-replace", templated(imageLookupOrg="1"), version("v1.32.1", **templated(imageLookupOrg="1"))),
    ("replace", templated(), templated() | {"owner": {"bootstrap": {"dataSecretName": "other"}}}),
    ("refused", {}, {"owner": {"failureDomains": ["us-east-1a"]}}),
    ("in-place", {"subnetIDs": ["a"]}, {"subnetIDs": ["a"], "owner": {"failureDomains": ["us-east-1a"]}}),
    ("refused", {}, templated()),
    ("refused", templated(), {}),
    *in_template("refused", name="other", iamInstanceProfile="nodes"),
    *in_template(
        "replace",
        instanceType="m5.xlarge",
        ami={"id": "ami-1"},
        sshKeyName="ops",
        additionalSecurityGroups=[{"id": "sg-1"}],
        instanceMetadataOptions={"httpTokens": "required"},
        privateDnsName={"hostnameType": "resource-name"},
        enclaveOptions={"enabled": True},
        spotMarketOptions={},
        capacityReservationId="cr-1",
    ),
    *in_template(
        "may-replace",
        imageLookupFormat="a",
        imageLookupOrg="a",
        imageLookupBaseOS="a",
        rootVolume={"size": 50},
        nonRootVolumes=[{"deviceName": "/dev/xvdb", "size": 50}],
        marketType="OnDemand",
        capacityReservationPreference="Open",
    ),
    *in_template("in-place", versionNumber=2),
    ("in-place", BY_ID, templated(ami={"id": "ami-1", "eksLookupType": "AmazonLinux"})),
    *(
        ("in-place", BY_ID, templated(ami={"id": "ami-1"}, **{f"imageLookup{name}": "a"}))
        for name in ("Format", "Org", "BaseOS")
    ),
    *alone(
        "refused",
        eksNodegroupName="other",
        amiType="BOTTLEROCKET_x86_64",
        capacityType="spot",
        diskSize=20,
        remoteAccess={"sshKeyName": "ops"},
        subnetIDs=["subnet-1"],
        availabilityZones=["us-east-1a"],
        availabilityZoneSubnetType="public",
        instanceType="m5.xlarge",
    ),
    ("may-replace", LONG, LONG | {"eksNodegroupName": "capa_x"}),
    ("refused", {"roleName": "a"}, {"roleName": "b"}),
    *alone("may-replace", roleName="a", amiVersion="1.32.3-20250501", diskSize="${SIZE}"),
    ("in-place", {"amiVersion": "1.32.3-20250501"}, {}),
    ("replace", {"amiVersion": "1.32.3-20250501"}, {"amiVersion": "1.32.3-20250601"}),
    ("refused", {"amiVersion": "1.32.3-20250501"}, {"amiVersion": "1.32.3-20250401"}),
    *alone(
        "in-place",
        labels={"a": "b"},
        taints=[{"key": "a", "value": "", "effect": "no-execute"}],
        scaling={"minSize": 1, "maxSize": 9},
        updateConfig={"maxUnavailablePercentage": 50},
        nodeRepairConfig={"enabled": True},
        additionalTags={"a": "b"},
        roleAdditionalPolicies=["arn"],
        rolePath="/a/",
        rolePermissionsBoundary="arn",
        lifecycleHooks=[HOOK],
    ),
    ("replace", templated(), templated() | {"additionalTags": {"a": "b"}}),
    ("refused", {"cluster": {"region": "us-east-1"}}, {"cluster": {"region": "us-east-2"}}),
    ("none", {"cluster": {"version": "1.32"}}, {"cluster": {"version": "1.33", "additionalTags": {"a": "b"}}}),
    ("may-replace", {"cluster": {}}, {}),
    *(
        (effect, templated() | {"cluster": {}}, templated() | {"cluster": fields})
        for effect, fields in (
            ("replace", {"additionalTags": {"a": "b"}}),
            ("may-replace", {"imageLookupFormat": "a", "imageLookupOrg": "a", "imageLookupBaseOS": "a"}),
        )
    ),
]


def objects(case):
    spec = dict(case)
    planes = [control_plane(**spec.pop("cluster"))] if "cluster" in spec else []
    return [machine_pool(spec.get("name", "web"), **spec.pop("owner", {})), node_group(**spec), *planes]


@cache
def outcome(number):
    (pool,) = pool_diffs(*map(objects, CASES[number][1:]))
    return pool


@pytest.mark.parametrize("number", range(len(CASES)), ids=lambda number: str(CASES[number])[:100])
def test_an_edit_has_its_effect(number):
    pool = outcome(number)
    assert ("refused" if any(change.refused for change in pool.changes) else pool.action) == CASES[number][0]
    assert all(change.source.startswith("https://") for change in pool.changes)


def test_every_row_decides_a_case():
    changes = [change for number in range(len(CASES)) for change in outcome(number).changes]
    unused = [
        rule
        for rule in EDIT_RULES
        if not any(change.reason == rule.reason and change.field.startswith(f"spec.{rule.field}") for change in changes)
    ]
    assert unused == []


def test_every_field_has_a_row_without_a_condition():
    fields = {field.encode_name for field in msgspec.structs.fields(PoolSpec)} - {"awsLaunchTemplate", "providerIDList"}
    fields |= {f"awsLaunchTemplate.{field.encode_name}" for field in msgspec.structs.fields(LaunchTemplateSpec)}
    assert fields - {rule.field for rule in EDIT_RULES if rule.when is None} == set()


def test_writing_a_default_or_what_a_controller_writes_is_no_edit():
    defaults = {"capacityType": "onDemand", "eksNodegroupName": "default_web", "updateConfig": {"maxUnavailable": 1}}
    written = defaults | {"providerIDList": ["aws:///a/i-1"], "labels": {}, "taints": []} | version("1.32.0")
    assert [pool.action for pool in pool_diffs(objects({}), objects(written))] == ["none"]
    unset, default = (objects({"instanceType": each}) for each in (None, "t3.medium"))
    assert [pool.action for pool in pool_diffs(unset, default)] == ["none"]


def test_a_new_instance_type_shows_its_price():
    (pool,) = pool_diffs(objects(templated()), objects(templated(instanceType="m5.xlarge")))
    assert (pool.effects.gained, pool.effects.lost, pool.price) == (("m5.xlarge",), ("m5.large",), (0.192, 0.384))


@pytest.mark.parametrize(("spec", "action"), [(templated(), "replace"), ({}, "in-place")])
def test_an_edit_of_the_bootstrap_configuration_shows_no_value(spec, action):
    def side(command):
        config, reference = bootstrap_config("EKSConfig", preBootstrapCommands=[command])
        return [config, *objects(spec | {"owner": {"bootstrap": reference}})]

    (pool,) = pool_diffs(side("login hunter2"), side("login hunter3"))
    assert (pool.action, [change.field for change in pool.changes]) == (action, ["spec.preBootstrapCommands"])
    assert "hunter" not in repr(pool)
