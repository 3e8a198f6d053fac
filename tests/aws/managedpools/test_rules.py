"""What CAPA's webhook, its controller and EKS refuse."""

import copy

import pytest
from msgspec.structs import replace

from nodeyard.aws.managedpools.kind import CapaKind
from tests.rig.aws.capa import brief, control_plane, machine_pool, node_group, plan_of, templated
from tests.rig.manifests import catalogue_of

HOOK = {"name": "drain", "lifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING"}
TAINT = {"key": "a", "value": "", "effect": "no-schedule"}
TEMPLATE = "awsLaunchTemplate"
PAUSED = {"annotations": {"cluster.x-k8s.io/paused": ""}}
AUTOSCALED = {"annotations": {"cluster.x-k8s.io/replicas-managed-by": "external-autoscaler"}}

# Each case has the rule without `node-group-`, the field under `spec`, and the node group's fields. Under `owner` are
# those of the MachinePool, and under `cluster` those of the control plane.
ERRORS = [
    ("size", "scaling.minSize", {"scaling": {"minSize": -1, "maxSize": 5}}),
    ("size", "scaling.maxSize", {"scaling": {"minSize": 3, "maxSize": 2}}),
    ("size", "scaling.maxSize", {"scaling": {"minSize": 0, "maxSize": 0}, "owner": {"replicas": 0}}),
    ("size", "scaling.minSize", {"scaling": {"maxSize": 5}}),
    ("size", "replicas", {"owner": {"replicas": 6}}),
    ("size", "replicas", {"scaling": {"minSize": 2, "maxSize": 5}, "owner": {"replicas": None}}),
    ("update-config", "updateConfig", {"updateConfig": {}}),
    ("update-config", "updateConfig", {"updateConfig": {"maxUnavailable": 1, "maxUnavailablePercentage": 1}}),
    ("remote-access", "remoteAccess.public", {"remoteAccess": {"public": True, "sourceSecurityGroups": ["sg-1"]}}),
    ("remote-access", "remoteAccess", templated() | {"remoteAccess": {"sshKeyName": "ops"}}),
    ("template-conflict", "instanceType", templated() | {"instanceType": "m5.large"}),
    ("template-conflict", "diskSize", templated() | {"diskSize": 50}),
    ("template-conflict", f"{TEMPLATE}.iamInstanceProfile", templated(iamInstanceProfile="nodes")),
    ("tags", 'additionalTags["aws:a"]', {"additionalTags": {"aws:a": "b"}}),
    ("tags", "additionalTags.a", {"additionalTags": {"a": "b,c"}}),
    ("tags", "additionalTags.a", {"additionalTags": {"a": "b" * 257}}),
    ("tags", "additionalTags", {"additionalTags": {f"k{number}": "" for number in range(51)}}),
    ("lifecycle-hook", "lifecycleHooks[0].name", {"lifecycleHooks": [HOOK | {"name": ""}]}),
    ("lifecycle-hook", "lifecycleHooks[0].roleARN", {"lifecycleHooks": [HOOK | {"notificationTargetARN": "arn"}]}),
    ("lifecycle-hook", "lifecycleHooks[0].heartbeatTimeout", {"lifecycleHooks": [HOOK | {"heartbeatTimeout": "29s"}]}),
    ("lifecycle-hook", "lifecycleHooks[0].heartbeatTimeout", {"lifecycleHooks": [HOOK | {"heartbeatTimeout": "1d"}]}),
    ("name", "eksNodegroupName", {"eksNodegroupName": "a.b"}),
    ("name", "eksNodegroupName", {"eksNodegroupName": "a" * 64}),
    ("instance-type", "instanceType", {"instanceType": "m99.nonsense"}),
    ("instance-type", f"{TEMPLATE}.instanceType", templated(instanceType="m5.larg")),
    ("instance-type", "instanceType", {"instanceType": "m4.large", "cluster": {"region": "eu-north-1"}}),
    ("zone", "availabilityZones[0]", {"availabilityZones": ["1"]}),
    ("zone", "availabilityZones[0]", {"availabilityZones": ["us-east-1z"]}),
    ("zone", "availabilityZones[1]", {"availabilityZones": ["us-east-1a", "eu-west-1a"]}),
    ("zone", "failureDomains[0]", {"owner": {"failureDomains": ["us-east-1a"]}, "cluster": {"region": "eu-west-1"}}),
    ("image", "amiType", {"instanceType": "m6g.large"}),
    ("image", "amiType", {"amiType": "BOTTLEROCKET_ARM_64"}),
    ("image", "amiType", {"amiType": None, "owner": {"version": "v1.33.0"}}),
    ("image", "amiType", {"amiType": "WINDOWS_CORE_2022_x86_64", "instanceType": "p4d.24xlarge"}),
    ("image", f"{TEMPLATE}.ami.eksLookupType", templated(ami={}) | {"owner": {"version": "v1.33.0"}}),
    ("image", "amiVersion", {"amiVersion": "1.31.2-20250101"}),
    ("launch-template", "amiType", {"amiType": "CUSTOM"}),
    ("launch-template", "amiType", templated() | {"amiType": None}),
    ("launch-template", f"{TEMPLATE}.spotMarketOptions", templated(spotMarketOptions={})),
    ("launch-template", f"{TEMPLATE}.capacityReservationId", templated(marketType="CapacityBlock")),
    ("launch-template", "template.spec.version", templated() | {"owner": {"version": None}}),
    (
        "launch-template",
        "template.spec.bootstrap.dataSecretName",
        templated() | {"owner": {"bootstrap": {"dataSecretName": ""}}},
    ),
    ("disk", "diskSize", {"diskSize": 0}),
    ("disk", f"{TEMPLATE}.rootVolume.type", templated(rootVolume={"size": 20, "type": "ssd"})),
    ("disk", f"{TEMPLATE}.rootVolume.iops", templated(rootVolume={"size": 20, "type": "io2"})),
    ("disk", f"{TEMPLATE}.nonRootVolumes[0].deviceName", templated(nonRootVolumes=[{"size": 20}])),
    ("label", "labels.a", {"labels": {"a": "b c"}}),
    ("label", "labels.a", {"labels": {"a": ""}}),
    ("label", 'labels["eks.amazonaws.com/a"]', {"labels": {"eks.amazonaws.com/a": "b"}}),
    ("label", 'labels["node-role.kubernetes.io/a"]', {"labels": {"node-role.kubernetes.io/a": "b"}}),
    ("taint", "taints[0].key", {"taints": [TAINT | {"key": "-a"}]}),
    ("taint", "taints[0].value", {"taints": [TAINT | {"value": "a b"}]}),
    ("taint", "taints", {"taints": [TAINT | {"key": f"k{number}"} for number in range(51)]}),
    ("version-skew", "template.spec.version", {"cluster": {"version": "1.31"}}),
    ("version-skew", "template.spec.version", {"cluster": {"version": "v1.36.0"}}),
]
WARNINGS = [
    ("size", "replicas", {"owner": {"replicas": 6, "metadata": AUTOSCALED}}),
    ("zone", "availabilityZones[0]", {"availabilityZones": ["us-west-1c"]}),
    ("zone", "availabilityZones[0]", {"availabilityZones": ["us-east-1e"]}),
    ("image", "amiType", {"amiType": None, "owner": {"version": None}, "cluster": {"version": "1.33"}}),
    ("image", "amiType", {"instanceType": "g5.xlarge"}),
    ("label", f'labels["example.com/{"a" * 60}"]', {"labels": {f"example.com/{'a' * 60}": "b"}}),
]
VALID = [
    {},
    {"amiType": None, "instanceType": None, "scaling": None, "owner": {"version": None, "replicas": None}},
    {"scaling": {"minSize": 0, "maxSize": 1}, "owner": {"replicas": 0}, "cluster": {"version": "1.35"}},
    {"labels": {"node.kubernetes.io/a": "b"}, "taints": [TAINT], "additionalTags": {"a b": "c:d/e"}},
    {"amiType": "AL2_x86_64_GPU", "instanceType": "inf2.xlarge", "amiVersion": "1.32.3-20250501"},
    {"amiType": "BOTTLEROCKET_x86_64", "amiVersion": "1.40.0-807acc8b", "availabilityZones": ["us-east-1-bos-1a"]},
    {"subnetIDs": ["subnet-1"], "owner": {"failureDomains": ["anything"]}},
    templated(ami={"id": "ami-1"}) | {"amiType": None, "owner": {"version": None}},
    templated() | {"amiType": "AL2023_x86_64_STANDARD", "labels": {"a": ""}, "metadata": PAUSED},
]


def objects(case):
    spec = dict(case)
    owner, cluster = spec.pop("owner", {}), spec.pop("cluster", None)
    return [machine_pool(**owner), node_group(**spec), *([control_plane(**cluster)] if cluster else [])]


@pytest.mark.parametrize(("rule", "field", "case"), ERRORS)
def test_errors(rule, field, case):
    found = [each for each in brief(plan_of(*objects(case))) if each[1] != "note"]
    assert found == [(f"node-group-{rule}", "error", f"spec.{field}")]


@pytest.mark.parametrize(("rule", "field", "case"), WARNINGS)
def test_warnings(rule, field, case):
    assert brief(plan_of(*objects(case))) == [(f"node-group-{rule}", "warning", f"spec.{field}")]


@pytest.mark.parametrize("case", VALID)
def test_valid_pools_have_no_finding(case):
    plan = plan_of(*objects(case))
    assert (brief(plan), len(plan.managed_pools[0].instance_types)) == ([], 1)


def test_every_rule_has_a_case():
    assert {f"node-group-{rule}" for rule, _, _ in ERRORS} == {rule.id for rule in CapaKind().rules}


def test_a_valid_lifecycle_hook_is_noted_as_having_no_effect():
    plan = plan_of(*objects({"lifecycleHooks": [HOOK | {"heartbeatTimeout": "48h"}]}))
    assert brief(plan) == [("node-group-lifecycle-hook", "note", "spec.lifecycleHooks")]


@pytest.mark.parametrize(("cluster", "count"), [("prod", 2), ("other", 0)])
def test_two_pools_of_one_cluster_cannot_share_a_node_group(cluster, count):
    groups = [node_group(name, eksNodegroupName="shared") for name in "ab"]
    plan = plan_of(machine_pool("a"), machine_pool("b", cluster=cluster), *groups)
    assert brief(plan) == [("node-group-name", "error", "spec.eksNodegroupName")] * count


def test_an_accounts_own_data_is_certain():
    facts = replace(catalogue_of("m5.large", "c5.large"), account="111122223333")
    facts = replace(facts, types=(replace(facts.types[0], usage_classes=("on-demand",)), facts.types[1]))
    facts = replace(facts, zones={"m5.large": ("us-east-1a",), "c5.large": ("us-east-1b",)})
    plan = plan_of(*objects({"capacityType": "spot", "availabilityZones": ["us-east-1b"]}), facts=facts)
    assert sorted(brief(plan)) == [
        ("node-group-instance-type", "error", "spec.instanceType"),
        ("node-group-zone", "error", "spec.availabilityZones[0]"),
    ]


def places(value, path=()):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(item, (*path, key))


@pytest.mark.parametrize(
    "case",
    [
        {"amiType": "AL2023_ARM_64_STANDARD", "instanceType": "m6g.large", "availabilityZones": ["eu-west-1a"]}
        | {"labels": {"a": "b"}, "taints": [TAINT], "updateConfig": {"maxUnavailable": 1}, "eksNodegroupName": "a"}
        | {"owner": {"version": "v1.34.0"}, "cluster": {"version": "1.34", "region": "eu-west-1"}},
        templated(instanceType="m6g.large", rootVolume={"size": 20, "type": "io2", "iops": 100})
        | {"owner": {"version": "v1.34.0"}},
    ],
)
def test_a_placeholder_in_any_field_is_no_error(case):
    originals = objects(case)
    assert brief(plan_of(*originals)) == []
    for index, original in enumerate(originals):
        for *parents, last in places(original["spec"], ("spec",)):
            varied = holder = copy.deepcopy(original)
            for key in parents:
                holder = holder[key]
            holder[last] = "${VALUE}"
            found = brief(plan_of(*originals[:index], varied, *originals[index + 1 :]))
            assert [each for each in found if each[1] == "error"] == [], (*parents, last)
