"""`import eks` against moto."""

import copy
import json
import re

import pytest

from tests.rig.aws.wire import AwsError
from tests.rig.nodegroups import EKS_BOOTSTRAP, SCRIPT
from tests.shared import ROOT

HOOKS, ACTIONS = "autoscaling:DescribeLifecycleHooks", "autoscaling:DescribeScheduledActions"
TARGETS = ["capi", "karpenter"]


def by_group(run):
    return {spec["eksNodegroupName"]: spec for spec in run.specs("AWSManagedMachinePool").values()}


def test_a_group_without_a_launch_template(nodeyard, assortment):
    run = nodeyard("import", "eks", "demo")
    scaling = assortment.aws.admin("autoscaling:DescribeAutoScalingGroups", AutoScalingGroupNames=["eks-plain"])
    instances = scaling["AutoScalingGroups"][0]["Instances"]
    assert len(instances) == 2
    assert by_group(run)["plain"] == {
        "eksNodegroupName": "plain",
        "amiType": "AL2023_x86_64_STANDARD",
        "amiVersion": "1.34.2-20260101",
        "capacityType": "onDemand",
        "instanceType": "m5.large",
        "diskSize": 50,
        "scaling": {"minSize": 0, "maxSize": 5},
        "updateConfig": {"maxUnavailable": 2},
        "roleName": assortment.cluster.role,
        "availabilityZones": ["us-east-1a", "us-east-1b"],
        "subnetIDs": sorted(list(assortment.cluster.subnets.values())[:2]),
        "providerIDList": sorted(f"aws:///{each['AvailabilityZone']}/{each['InstanceId']}" for each in instances),
    }
    assert run.specs("MachinePool")["demo-machinepool-plain"]["replicas"] == 2
    assert "nodegroup/plain" not in run.stderr


def test_a_spot_group_with_several_types_a_bare_taint_and_a_role_path(nodeyard, assortment):
    run = nodeyard("import", "eks", "demo")
    spec = by_group(run)["GPU_a"]
    assert (spec["capacityType"], spec["instanceType"]) == ("spot", "m5.large")
    assert (spec["roleName"], spec["rolePath"]) == (assortment.cluster.role, "/team/nodes/")
    assert spec["taints"][0] == {"key": "dedicated", "value": "", "effect": "no-schedule"}
    assert spec["remoteAccess"] == {"sshKeyName": "ops", "public": True}
    assert spec["additionalTags"] == {"owner": "ml"}
    assert "nodeyard/instance-types: m5.large,c5.large" in run.stdout
    assert re.search(r"warning: nodegroup/GPU_a: .*m5.large, c5.large", run.stderr)
    assert len(run.specs("MachinePool")) == len(by_group(run)) == 6


def test_a_launch_template_with_several_disks_and_groups_on_an_interface(nodeyard, assortment):
    run = nodeyard("import", "eks", "demo")
    assert by_group(run)["templated"]["awsLaunchTemplate"] == {
        "name": "templated",
        "versionNumber": 1,
        "instanceType": "m5.xlarge",
        "ami": {"id": assortment.image()},
        "additionalSecurityGroups": [{"id": assortment.cluster.security_groups[1]}],
        "rootVolume": {"deviceName": "/dev/xvda", "size": 80, "type": "gp2", "encrypted": True},
        "nonRootVolumes": [{"deviceName": "/dev/xvdb", "size": 200, "type": "gp3", "throughput": 250}],
    }
    assert "launchTemplate.UserData is not carried over" in run.stderr
    assert "héllo" not in run.stdout + run.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_groups_being_created_or_deleted_are_imported_with_a_warning(nodeyard, assortment, target):
    run = nodeyard("import", "eks", "demo", "--to", target, "--pool", "*")
    assert len(run.documents) == 12
    assert "nodegroup/creating: the pool is CREATING" in run.stderr
    assert "nodegroup/deleting: the pool is DELETING" in run.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_output_is_tidy_stable_and_made_by_reads_alone(nodeyard, assortment, target):
    run = nodeyard("import", "eks", "demo", "--to", target)
    assortment.aws.page_size = 1
    assert nodeyard("import", "eks", "demo", "--to", target) == run
    assert not re.search(r"null|\{\}|\[\]|^status:", run.stdout, re.MULTILINE)
    assert EKS_BOOTSTRAP not in run.stdout
    assert assortment.aws.writes() == []
    caveats = [line for line in run.stderr.splitlines() if line.endswith("[import-caveat]")]
    assert len(caveats) == len(set(caveats)) > 0


def test_the_users_own_user_data_is_kept(nodeyard, assortment):
    run = nodeyard("import", "eks", "demo", "--to", "karpenter")
    assert run.specs("EC2NodeClass")["templated"]["userData"] == SCRIPT
    assert "may hold secrets" in run.stderr
    assert "héllo" not in run.stderr


def test_the_generated_template_is_read_outside_a_mixed_instances_policy_too(nodeyard, assortment):
    classes = nodeyard("import", "eks", "demo", "--to", "karpenter", "--pool", "*").specs("EC2NodeClass")
    for name in ("plain", "gpu-a"):
        assert classes[name]["metadataOptions"] == {"httpPutResponseHopLimit": 2, "httpTokens": "required"}


@pytest.mark.parametrize("version, disk", [("2", 200), (None, 100)])
def test_the_template_is_read_at_the_version_in_use_else_the_default(nodeyard, eks, version, disk):
    def data(size):
        return {
            "InstanceType": "m5.large",
            "BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": size}}],
        }

    group = eks.add("web", template=data(100))
    for size in (200, 300):
        eks.aws.admin("ec2:CreateLaunchTemplateVersion", LaunchTemplateName="web", LaunchTemplateData=data(size))
    group.launch_template = {"name": "web"} | ({"version": version} if version else {})
    assert by_group(nodeyard("import", "eks", "demo"))["web"]["awsLaunchTemplate"]["rootVolume"]["size"] == disk
    assert all(call.params["ResolveAlias"] for call in eks.aws.calls_to("DescribeLaunchTemplateVersions"))


def test_250_groups_over_several_pages(nodeyard, eks):
    names = [f"group-{number:03}" for number in range(250)]
    model = eks.add(names[-1], scaling=False)
    for name in reversed(names):
        group = eks.stored.nodegroups[name] = copy.copy(model)
        group.nodegroup_name, group.resources = name, {"autoScalingGroups": [{"name": f"eks-{name}"}]}
    eks.aws.handlers["autoscaling:DescribeAutoScalingGroups"] = lambda call: {
        "AutoScalingGroups": [
            {"AutoScalingGroupName": name, "AvailabilityZones": [name]}
            for name in call.params.get("AutoScalingGroupNames", ())
        ]
    }
    eks.aws.page_size = 40
    groups = by_group(nodeyard("import", "eks", "demo"))
    assert [(name, spec["availabilityZones"]) for name, spec in groups.items()] == [(n, [f"eks-{n}"]) for n in names]
    assert len(eks.aws.calls_to("ListNodegroups")) == 7
    asked = [call.params.get("AutoScalingGroupNames", ()) for call in eks.aws.calls_to("DescribeAutoScalingGroups")]
    assert set(map(len, asked)) == {50, 0}


def test_auto_scaling_is_never_asked_for_every_group(nodeyard, eks):
    assert nodeyard("import", "eks", "demo") == (0, "", "imported 0 pools\n")
    eks.add("new", status="CREATING", scaling=False)
    assert "availabilityZones" not in by_group(nodeyard("import", "eks", "demo"))["new"]
    assert all(call.params["Filters"] for call in eks.aws.calls_to("DescribeAutoScalingGroups"))


def test_self_managed_groups_are_named(nodeyard, eks):
    eks.add("web")
    ours, theirs = "kubernetes.io/cluster/demo", "kubernetes.io/cluster/demo-2"
    tagged = {"a": [ours], "b": ["k8s.io/cluster-autoscaler/demo"], "c": [theirs], "d": [ours, "eks:nodegroup-name"]}
    for name, keys in tagged.items():
        eks.aws.admin(
            "autoscaling:CreateAutoScalingGroup",
            AutoScalingGroupName=name,
            MinSize=0,
            MaxSize=1,
            AvailabilityZones=["us-east-1a"],
            LaunchTemplate={"LaunchTemplateName": "eks-web", "Version": "1"},
            Tags=[{"Key": key, "Value": "owned"} for key in keys],
        )
    assert "warning: autoscalinggroup/a, autoscalinggroup/b: this self" in nodeyard("import", "eks", "demo").stderr


def test_hooks_and_scheduled_actions_are_named_if_they_may_be_read(nodeyard, eks):
    eks.add("web")
    ending = {"AutoScalingGroupName": "eks-web", "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING"}
    for name in ("Terminate-LC-Hook", "save-logs"):
        eks.aws.admin("autoscaling:PutLifecycleHook", LifecycleHookName=name, **ending)
    night = {"ScheduledActionName": "night", "Recurrence": "0 0 * * *", "DesiredCapacity": 0}
    eks.aws.admin("autoscaling:PutScheduledUpdateGroupAction", AutoScalingGroupName="eks-web", **night)
    report = nodeyard("import", "eks", "demo", "--to", "karpenter").stderr
    assert re.findall(r"autoScalingGroup\.(\S+)", report) == ["LifecycleHooks[save-logs]", "ScheduledActions[night]"]
    eks.aws.fail("denied", HOOKS)
    assert f"could not be named: AWS: {HOOKS} was denied" in nodeyard("import", "eks", "demo", "--to=karpenter").stderr


def test_cluster_api_objects_are_shown_beside_their_groups(nodeyard, assortment):
    run = nodeyard("import", "eks", "demo", "--pool", "plain", "--pool", "GPU_a", "--report", "json")
    several, plain = sorted(json.loads(run.stderr)["comparisons"], key=lambda each: each["pool"])
    assert (plain["kind"], plain["name"]) == ("MachinePool", "demo-machinepool-plain")
    assert [row["subject"] for row in plain["rows"] if row["old"] != row["new"]] == []
    assert plain["rows"][1]["new"].endswith("44.0Gi storage, $0.096/h")
    assert several["rows"][0] == {"subject": "instance types", "old": "c5.large, m5.large", "new": "m5.large"}


def test_a_group_deleted_meanwhile_is_dropped(nodeyard, assortment):
    gone = AwsError("ResourceNotFoundException", "No node group found", 404)
    assortment.aws.fail(gone, "DescribeNodegroup", when=lambda call: call.params["nodegroupName"] == "plain")
    assert sorted(by_group(nodeyard("import", "eks", "demo"))) == [
        "GPU_a",
        "creating",
        "deleting",
        "gpu-a",
        "templated",
    ]


@pytest.mark.parametrize("code", ["InvalidLaunchTemplateId.NotFound", "InvalidLaunchTemplateId.VersionNotFound"])
def test_a_group_outlives_its_launch_template(nodeyard, assortment, code):
    own = assortment.stored.nodegroups["templated"].launch_template["id"]
    assortment.aws.fail(
        AwsError(code), "DescribeLaunchTemplateVersions", when=lambda call: call.params["LaunchTemplateId"] == own
    )
    run = nodeyard("import", "eks", "demo", "--to", "karpenter", "--pool", "templated")
    spec = run.specs("EC2NodeClass")["templated"]
    assert (spec["blockDeviceMappings"][1]["ebs"]["encrypted"], spec["tags"]) == (True, {"cost": "42"})
    assert (spec["amiSelectorTerms"], spec.get("userData")) == ([{"alias": "al2023@v20260101"}], None)
    assert "no longer exists" in run.stderr
    assert "launchTemplate.UserData is not carried over" in run.stderr


def test_a_group_with_neither_template_is_unread_and_one_without_ekss_is_imported(nodeyard, assortment):
    assortment.aws.fail(AwsError("InvalidLaunchTemplateId.NotFound"), "DescribeLaunchTemplateVersions", times=99)
    run = nodeyard("import", "eks", "demo", status=3)
    assert sorted(by_group(run)) == ["GPU_a", "creating", "deleting", "gpu-a", "plain"]
    assert "error: nodegroup/templated: the pool could not be read" in run.stderr
    assert "nodegroup/GPU_a, nodegroup/gpu-a, nodegroup/plain: the launch template that EKS made" in run.stderr
    assert "[import-unread]" in nodeyard("import", "eks", "demo", "--pool", "templated", status=3).stderr


@pytest.mark.parametrize("fault, printed", [(AwsError("ServerException", "Oops", 500), 10), ("denied", 0)])
def test_one_groups_failure_stops_the_others_only_if_it_is_a_denial(nodeyard, assortment, fault, printed):
    assortment.aws.fail(fault, "DescribeNodegroup", times=9, when=lambda call: call.params["nodegroupName"] == "plain")
    assert len(nodeyard("import", "eks", "demo", status=3).documents) == printed
    assert len(nodeyard("import", "eks", "demo", "--skip-pool", "plain").documents) == 10


def test_any_failed_read_prints_and_writes_nothing(nodeyard, assortment, tmp_path):
    nodeyard("import", "eks", "demo", "--to", "karpenter")
    for action in {call.action for call in assortment.aws.calls} - {HOOKS, ACTIONS}:
        assortment.aws.fail("denied", action)
        run = nodeyard("import", "eks", "demo", "--to", "karpenter", "--out", tmp_path / "out", status=3)
        assert run.stdout == ""
        assert f"{action} was denied" in run.stderr
        assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("target", TARGETS)
def test_an_unknown_cluster_is_named_with_its_region(nodeyard, assortment, target):
    run = nodeyard("import", "eks", "demo", "--region", "eu-west-1", "--to", target, status=3)
    assert "no EKS cluster 'demo'" in run.stderr
    assert "eu-west-1" in run.stderr


def test_the_documented_policy_is_enough_and_no_more(nodeyard, eks):
    policy = json.loads(re.findall(r"```json\n(.*?)```", (ROOT / "docs/import.md").read_text(), re.DOTALL)[0])
    eks.add("custom", amiType="CUSTOM", template={"ImageId": eks.image(), "InstanceType": "m5.large"})
    eks.aws.policy = policy
    nodeyard("import", "eks", "demo")
    assert eks.aws.calls_to("DescribeCluster") == []
    nodeyard("import", "eks", "demo", "--to", "karpenter")
    assert sorted({call.action for call in eks.aws.calls}) == policy["Statement"][0]["Action"]
