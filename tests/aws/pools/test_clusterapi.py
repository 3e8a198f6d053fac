from types import SimpleNamespace

import pytest

from nodeyard.apis.labels import is_label_value, is_subdomain
from nodeyard.aws.pools.importing.clusterapi import to_cluster_api
from nodeyard.cloudprovider.adoption.source import ClusterApiOptions


@pytest.fixture
def convert(node_group):
    def run(earlier=None, release=None, **fields):
        converted = to_cluster_api(
            node_group(**fields), "web", ClusterApiOptions("nodeyard", earlier=earlier or {}, provider_version=release)
        )
        front, pool = converted.documents
        return SimpleNamespace(
            **pool,
            front=front,
            template=pool["spec"].get("awsLaunchTemplate"),
            reported=[finding.field for finding in converted.findings if finding.object],
        )

    return run


def ebs(name, **settings):
    return {"DeviceName": name, "Ebs": settings}


def test_the_objects_are_observe_only(convert):
    pool = convert()
    assert pool.metadata["annotations"] == {
        "cluster.x-k8s.io/managed-by": "nodeyard",
        "cluster.x-k8s.io/paused": "true",
    }
    assert pool.front["metadata"]["annotations"] == {
        "cluster.x-k8s.io/managed-by": "nodeyard",
        "cluster.x-k8s.io/replicas-managed-by": "external-autoscaler",
    }
    assert pool.reported == []


@pytest.mark.parametrize(
    "status, ready",
    [("UPDATING", True), ("DEGRADED", True), ("CREATING", False), ("DELETING", False), ("CREATE_FAILED", False)],
)
def test_readiness_is_true_to_the_group(convert, status, ready):
    pool = convert(status=status)
    assert (pool.status, pool.reported) == ({"ready": ready, "replicas": 0}, ["status"])


def test_a_capacity_block(convert):
    target = {"CapacityReservationTarget": {"CapacityReservationId": "cr-1"}}
    pool = convert(capacityType="CAPACITY_BLOCK", data={"CapacityReservationSpecification": target})
    assert (pool.spec["capacityType"], pool.reported) == ("onDemand", ["capacityType"])
    assert (pool.template["marketType"], pool.template["capacityReservationId"]) == ("CapacityBlock", "cr-1")


@pytest.mark.parametrize("kind", ["WINDOWS_CORE_2025_x86_64", "BOTTLEROCKET_x86_64_NVIDIA_FIPS", "CUSTOM"])
def test_image_types_outside_the_schema_are_custom_and_have_no_release(convert, kind):
    pool = convert(amiType=kind)
    assert (pool.spec["amiType"], pool.spec.get("amiVersion")) == ("CUSTOM", None)
    assert pool.reported == ([] if kind == "CUSTOM" else ["amiType"])


def test_every_effect_is_converted(convert):
    taints = [{"key": "k", "effect": effect} for effect in ("NO_SCHEDULE", "NO_EXECUTE", "PREFER_NO_SCHEDULE")]
    effects = [taint["effect"] for taint in convert(taints=taints).spec["taints"]]
    assert effects == ["no-schedule", "no-execute", "prefer-no-schedule"]


def test_provider_ids_are_sorted_over_all_scaling_groups(convert):
    def scaling(zone, *ids):
        return {"AvailabilityZones": [zone], "Instances": [{"AvailabilityZone": zone, "InstanceId": i} for i in ids]}

    pool = convert(scaling=[scaling("b", "i-3", "i-2"), scaling("a", "i-9")])
    assert pool.spec["providerIDList"] == ["aws:///a/i-9", "aws:///b/i-2", "aws:///b/i-3"]
    assert (pool.spec["availabilityZones"], pool.status["replicas"], pool.front["spec"]["replicas"]) == (
        ["a", "b"],
        3,
        0,
    )


def test_immutable_lists_keep_their_earlier_order_and_outlive_the_scaling_group(convert):
    spec = {"subnetIDs": ["subnet-2", "subnet-1"], "availabilityZones": ["b", "a"]}
    earlier = {"demo-awsmanagedmachinepool-web": {"spec": spec}}
    assert convert().spec["subnetIDs"] == ["subnet-1", "subnet-2"]
    assert spec.items() <= convert(earlier, scaling=[]).spec.items()
    assert convert(earlier, subnets=["subnet-3", "subnet-1"]).spec["subnetIDs"] == ["subnet-1", "subnet-3"]


def test_what_the_webhook_rejects_is_left_out(convert):
    profile = {"IamInstanceProfile": {"Name": "eks-1", "Arn": "arn:profile"}}
    pool = convert(data={}, generated=profile, diskSize=20, updateConfig={"updateStrategy": "DEFAULT"})
    assert pool.spec.keys().isdisjoint({"instanceType", "diskSize", "updateConfig"})
    assert pool.template == {"name": "t", "versionNumber": 3, "instanceType": "m5.large"}
    assert pool.metadata["annotations"]["nodeyard/instance-profile"] == "arn:profile"


def test_an_empty_list_of_instance_types(convert):
    assert "instanceType" not in convert(instanceTypes=[]).spec
    assert convert(instanceTypes=[], generated={"InstanceType": "t3.medium"}).spec["instanceType"] == "t3.medium"


def test_volumes_that_the_schema_rejects_are_reported(convert):
    devices = [
        {"DeviceName": "/dev/sdb", "VirtualName": "ephemeral0"},
        ebs("/dev/xvda", VolumeSize=4),
        ebs(
            "/dev/xvdb", VolumeSize=20, KmsKeyId="key", Encrypted=False, SnapshotId="snap-1", DeleteOnTermination=False
        ),
        ebs("/dev/xvdc"),
    ]
    pool = convert(data={"BlockDeviceMappings": devices})
    assert "rootVolume" not in pool.template
    assert pool.template["nonRootVolumes"] == [
        {"deviceName": "/dev/xvdb", "size": 20, "encrypted": False, "encryptionKey": "key"}
    ]
    assert [field.partition("[")[2] for field in pool.reported] == [
        *("/dev/sdb]", "/dev/xvda]", "/dev/xvdb].SnapshotId", "/dev/xvdb].DeleteOnTermination", "/dev/xvdc]")
    ]


def test_a_custom_images_root_is_its_own_root_device(convert):
    data = {
        "ImageId": "ami-1",
        "BlockDeviceMappings": [ebs("/dev/xvda", VolumeSize=9), ebs("/dev/sda1", VolumeSize=10)],
    }
    assert (
        convert(amiType="CUSTOM", data=data, image={"RootDeviceName": "/dev/sda1"}).template["rootVolume"]["size"] == 10
    )


def test_the_rest_of_a_template_is_carried(convert):
    pool = convert(
        data={
            "KeyName": "ops",
            "SecurityGroupIds": ["sg-2"],
            "NetworkInterfaces": [{"Groups": ["sg-1", "sg-2"]}, {"Groups": ["sg-3"]}],
            "InstanceMarketOptions": {"SpotOptions": {"MaxPrice": "0.2"}},
            "MetadataOptions": {"HttpTokens": "required", "InstanceMetadataTags": "enabled", "State": "applied"},
            "PrivateDnsNameOptions": {"HostnameType": "resource-name"},
        },
        remoteAccess={"ec2SshKey": "ops", "sourceSecurityGroups": ["sg-5"]},
        tags={"aws:cloudformation:stack": "x", "a": ""},
        release=(2, 11),
        nodeRepairConfig={"enabled": True},
    )
    assert pool.template == {
        "name": "t",
        "versionNumber": 3,
        "instanceType": "m5.large",
        "ami": {"id": "ami-9"},
        "sshKeyName": "ops",
        "additionalSecurityGroups": [{"id": "sg-2"}, {"id": "sg-1"}, {"id": "sg-3"}],
        "spotMarketOptions": {"maxPrice": "0.2"},
        "instanceMetadataOptions": {"httpTokens": "required", "instanceMetadataTags": "enabled"},
        "privateDnsName": {"hostnameType": "resource-name"},
    }
    assert pool.spec["remoteAccess"] == {"sshKeyName": "ops", "sourceSecurityGroups": ["sg-5"]}
    assert (pool.spec["additionalTags"], pool.spec["nodeRepairConfig"], pool.reported) == (
        {"a": ""},
        {"enabled": True},
        [],
    )


def test_whatever_has_no_field_is_named(convert):
    pool = convert(
        data={"Placement": {"GroupName": "g", "Tenancy": "default"}, "NetworkInterfaces": [{"InterfaceType": "efa"}]},
        scaling=[{"TargetGroupARNs": ["arn"]}],
        warmPoolConfig={"enabled": True},
        updateConfig={"maxUnavailablePercentage": 25, "updateStrategy": "MINIMAL"},
        addedNextYear=1,
    )
    assert pool.spec["updateConfig"] == {"maxUnavailablePercentage": 25}
    assert sorted(pool.reported) == [
        "addedNextYear",
        "autoScalingGroup.TargetGroupARNs",
        "launchTemplate.NetworkInterfaces.InterfaceType",
        "launchTemplate.Placement.GroupName",
        "updateConfig.updateStrategy",
        "warmPoolConfig.enabled",
    ]


def test_a_long_cluster_name_gives_valid_names_and_labels(convert):
    pool = convert(cluster="Prod_" + "x" * 95)
    name = pool.front["spec"]["clusterName"]
    assert is_subdomain(pool.metadata["name"])
    assert is_label_value(name)
    assert pool.metadata["labels"] == {"cluster.x-k8s.io/cluster-name": name}


@pytest.mark.parametrize(
    "release, repair, ipv6", [(None, None, None), ((2, 10), True, None), ((2, 11), True, "enabled")]
)
def test_a_field_is_written_only_for_a_release_that_has_it(convert, release, repair, ipv6):
    data = {"MetadataOptions": {"HttpProtocolIpv6": "enabled", "HttpTokens": "required"}}
    pool = convert(release=release, data=data, nodeRepairConfig={"enabled": True})
    assert pool.spec.get("nodeRepairConfig", {}).get("enabled") == repair
    assert pool.template["instanceMetadataOptions"].get("httpProtocolIpv6") == ipv6
    assert len(pool.reported) == (repair, ipv6).count(None)


def test_what_is_switched_off_is_neither_written_nor_reported(convert):
    data = {"MetadataOptions": {"HttpProtocolIpv6": "disabled"}, "EnclaveOptions": {"Enabled": False}}
    pool = convert(release=(2, 11), data=data, nodeRepairConfig={"enabled": False})
    assert not {"nodeRepairConfig", "instanceMetadataOptions", "enclaveOptions"} & {*pool.spec, *pool.template}
    assert pool.reported == []


def test_only_tags_that_the_webhook_takes_are_written(convert):
    refused = {"owner": "Jürgen", "R&D": "x", "k" * 129: "x", "long": "v" * 257, "space": "a\xa0b"}
    propagated = [{"Key": f"z{number:02}", "Value": "", "PropagateAtLaunch": True} for number in range(50)]
    pool = convert(tags=refused | {"a b": "_.:=+-@/", "aws:own": "x"}, scaling=[{"Tags": propagated}])
    assert list(pool.spec["additionalTags"]) == ["a b", *(f"z{number:02}" for number in range(49))]
    assert sorted(pool.reported) == sorted(["autoScalingGroup.Tags[z49]", *(f"tags[{key}]" for key in refused)])
