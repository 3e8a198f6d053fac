import base64
import gzip
from dataclasses import replace
from types import SimpleNamespace

import pytest

from nodeyard.aws.pools.importing.karpenter import to_karpenter
from nodeyard.aws.pools.nodegroup import EksCluster
from nodeyard.cloudprovider.adoption.source import KarpenterOptions

BOTTLEROCKET = {"amiType": "BOTTLEROCKET_x86_64", "releaseVersion": "1.35.0-af533f46"}


@pytest.fixture
def convert(node_group):
    def run(widen=False, **fields):
        converted = to_karpenter(node_group(**fields), "web", KarpenterOptions(widen=widen))
        pool, node_class = [document["spec"] for document in converted.documents] or [None, None]
        return SimpleNamespace(
            pool=pool,
            spec=node_class,
            wants=pool and {each["key"]: each.get("values") for each in pool["template"]["spec"]["requirements"]},
            reported={finding.field: finding.rule for finding in converted.findings if finding.object},
        )

    return run


def test_the_pool_neither_expires_nor_repacks(convert):
    taints = [{"key": "k", "value": "", "effect": "PREFER_NO_SCHEDULE"}]
    assert convert(labels={"a": "b"}, taints=taints, updateConfig={"maxUnavailablePercentage": 25}).pool == {
        "template": {
            "metadata": {"labels": {"a": "b"}},
            "spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "web"},
                "requirements": [
                    {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large"]},
                    {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
                    {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]},
                    {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]},
                    {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a"]},
                ],
                "taints": [{"key": "k", "effect": "PreferNoSchedule"}],
                "expireAfter": "Never",
            },
        },
        "limits": {"nodes": "3"},
        "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "10m", "budgets": [{"nodes": "25%"}]},
    }


@pytest.mark.parametrize(
    "fields, selector, family, warned",
    [
        ({}, "al2023@v20250403", None, False),
        ({"amiType": "AL2_x86_64_GPU", "instanceTypes": ["g5.xlarge", "inf2.xlarge"]}, "al2@v20250403", None, False),
        ({"amiType": "AL2023_x86_64_NEURON", "instanceTypes": ["trn1.2xlarge"]}, "al2023@v20250403", None, False),
        ({"amiType": "BOTTLEROCKET_ARM_64", "releaseVersion": "1.35.0-af533f46"}, "bottlerocket@v1.35.0", None, False),
        ({"amiType": "WINDOWS_CORE_2022_x86_64"}, "windows2022@latest", None, True),
        ({"amiType": "WINDOWS_FULL_2019_x86_64"}, "ami-9", "Windows2019", True),
        ({"amiType": "BOTTLEROCKET_x86_64_FIPS"}, "ami-9", "Bottlerocket", True),
        ({"amiType": "CUSTOM", "data": {"ImageId": "ami-1"}}, "ami-1", "Custom", True),
        ({"version": "1.30"}, "ami-9", "AL2023", True),
        ({"version": "1.30", "generated": {}}, "al2023@v20250403", None, True),
        ({"instanceTypes": ["g5.xlarge"]}, "ami-9", "AL2023", True),
        ({"instanceTypes": ["g4ad.xlarge"]}, "ami-9", "AL2023", True),
        ({"instanceTypes": ["dl1.24xlarge"]}, "ami-9", "AL2023", True),
        ({"instanceTypes": ["g99.large"]}, "ami-9", "AL2023", True),
        ({"instanceTypes": ["m99.large"]}, "al2023@v20250403", None, False),
        ({"amiType": "AL2023_x86_64_NVIDIA", "instanceTypes": ["g6.xlarge"]}, "al2023@v20250403", None, False),
        ({"amiType": "AL2023_x86_64_NVIDIA", "instanceTypes": ["g99.xlarge"]}, "ami-9", "AL2023", True),
        ({"amiType": "AL2_ARM_64", "instanceTypes": ["g5g.xlarge"]}, "ami-9", "AL2", True),
        (BOTTLEROCKET | {"instanceTypes": ["inf2.xlarge"]}, "bottlerocket@v1.35.0", None, False),
        (BOTTLEROCKET | {"instanceTypes": ["g5.xlarge"]}, "ami-9", "Bottlerocket", True),
        ({"amiType": "WINDOWS_CORE_2022_x86_64", "instanceTypes": ["g5.xlarge"]}, "windows2022@latest", None, True),
        ({"amiType": "AL2023_x86_64_NVIDIA"}, "ami-9", "AL2023", True),
    ],
)
def test_the_image_in_use_is_pinned(convert, fields, selector, family, warned):
    result = convert(**fields)
    assert result.spec["amiSelectorTerms"] == [{"alias" if "@" in selector else "id": selector}]
    assert result.spec.get("amiFamily") == family
    assert bool(result.reported.keys() & {"releaseVersion", "amiType"}) == warned


@pytest.mark.parametrize(
    "fields",
    [
        {"instanceTypes": []},
        {"amiType": "BOTTLEROCKET_x86_64_FIPS", "generated": {}},
        {"amiType": "AL2031_x86_64"},
        {"capacityType": "CAPACITY_BLOCK"},
    ],
)
def test_a_group_whose_instance_is_unknown_is_skipped_and_not_guessed(convert, fields):
    result = convert(**fields)
    assert (result.pool, list(result.reported.values())) == (None, ["import-skipped"])


@pytest.mark.parametrize(
    "types, architecture", [(["m6g.large", "c7g.large"], ["arm64"]), (["m5.large"], ["amd64"]), (["m99.large"], None)]
)
def test_the_instance_types_give_a_custom_images_architecture(convert, types, architecture):
    assert convert(amiType="CUSTOM", instanceTypes=types).wants.get("kubernetes.io/arch") == architecture


def test_taints_that_an_agent_removes_are_startup_taints_and_incomplete_ones_are_named(convert):
    keys = ("node.cilium.io/agent-not-ready", "startup-taint.cluster-autoscaler.kubernetes.io/a", "dedicated")
    result = convert(taints=[*({"key": key, "effect": "NO_EXECUTE"} for key in keys), {"key": "half"}])
    node = result.pool["template"]["spec"]
    assert [[taint["key"] for taint in node[name]] for name in ("startupTaints", "taints")] == [[*keys[:2]], [keys[2]]]
    assert [field for field in result.reported if field.startswith("taints")] == ["taints[half]"]


def test_a_template_that_contradicts_its_group_is_named(convert):
    assert "launchTemplate.InstanceType" in convert(data={"InstanceType": "c5.large"}).reported
    assert "launchTemplate.InstanceType" not in convert(data={"InstanceType": "m5.large"}).reported


def test_an_interfaces_prefixes_and_connection_tracking_are_carried(convert):
    interface = {"Ipv4PrefixCount": 2, "ConnectionTrackingSpecification": {"TcpEstablishedTimeout": 600}}
    result = convert(data={"NetworkInterfaces": [interface]})
    assert (result.spec["ipPrefixCount"], result.spec["connectionTracking"]) == (2, {"tcpEstablishedTimeout": 600})
    assert not any("NetworkInterfaces" in field for field in result.reported)


def test_a_capacity_block_is_reserved(convert):
    data = {"CapacityReservationSpecification": {"CapacityReservationTarget": {"CapacityReservationId": "cr-1"}}}
    result = convert(capacityType="CAPACITY_BLOCK", data=data)
    assert result.wants["karpenter.sh/capacity-type"] == ["reserved"]
    assert result.spec["capacityReservationSelectorTerms"] == [{"id": "cr-1"}]
    assert "launchTemplate.CapacityReservationSpecification" in convert(data=data).reported


@pytest.mark.parametrize(
    "kind, sizes",
    [
        ("AL2_x86_64", {"/dev/xvda": "80Gi"}),
        ("WINDOWS_CORE_2022_x86_64", {"/dev/sda1": "80Gi"}),
        ("BOTTLEROCKET_x86_64", {"/dev/xvda": "4Gi", "/dev/xvdb": "80Gi"}),
    ],
)
def test_the_disk_size_goes_to_the_familys_device(convert, kind, sizes):
    generated = {"ImageId": "ami-9", "BlockDeviceMappings": [{"Ebs": {"VolumeType": "gp2"}}, {"NoDevice": ""}]}
    result = convert(amiType=kind, diskSize=80, generated=generated)
    assert result.spec["blockDeviceMappings"] == [
        {"deviceName": name, "ebs": {"volumeSize": size, "volumeType": "gp3"}} for name, size in sizes.items()
    ]
    assert result.reported["diskSize"] == "import-differs"


def test_an_unsized_volume_takes_the_images_size_or_is_reported(convert):
    data = {"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"KmsKeyId": "key"}}]}
    image = {"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 30}}]}
    assert convert(data=data, image=image).spec["blockDeviceMappings"][0]["ebs"] == {
        "volumeSize": "30Gi",
        "kmsKeyID": "key",
    }
    assert "launchTemplate.BlockDeviceMappings[/dev/xvda]" in convert(data=data).reported


def test_a_custom_images_root_is_marked_where_karpenter_would_count_another_disk(convert):
    devices = [{"DeviceName": name, "Ebs": {"VolumeSize": 50}} for name in ("/dev/sda1", "/dev/sdf")]
    data = {"ImageId": "ami-1", "BlockDeviceMappings": devices}
    spec = convert(amiType="CUSTOM", data=data, image={"RootDeviceName": "/dev/sda1"}).spec
    assert [mapping.get("rootVolume") for mapping in spec["blockDeviceMappings"]] == [True, None]


@pytest.mark.parametrize(
    "generated, term",
    [({"NetworkInterfaces": [{"Groups": ["sg-7"]}]}, {"id": "sg-7"}), ({}, {"tags": {"aws:eks:cluster-name": "demo"}})],
)
def test_a_cluster_that_names_no_security_group(node_group, generated, term):
    converted = to_karpenter(
        replace(node_group(generated=generated), cluster=EksCluster("demo")), "web", KarpenterOptions()
    )
    assert converted.documents[1]["spec"]["securityGroupSelectorTerms"] == [term]
    assert ("launchTemplate.SecurityGroupIds" in {each.field for each in converted.findings}) == ("tags" in term)


def test_the_rest_of_a_template_is_carried_or_named(convert):
    tags = [{"Key": "a", "Value": "b"}, {"Key": "kubernetes.io/cluster/demo", "Value": "owned"}]
    result = convert(
        data={
            "KeyName": "ops",
            "Monitoring": {"Enabled": True},
            "Placement": {"GroupName": "close", "Tenancy": "dedicated"},
            "NetworkInterfaces": [{"DeviceIndex": 1}, {"DeviceIndex": 0, "AssociatePublicIpAddress": False}],
            "MetadataOptions": {"HttpProtocolIpv6": "enabled", "HttpTokens": "optional"},
            "TagSpecifications": [{"ResourceType": "instance", "Tags": tags}],
        },
        generated={"MetadataOptions": {"HttpPutResponseHopLimit": 2, "HttpTokens": "required"}},
        labels={"karpenter.sh/controller": "true", "karpenter.k8s.aws/made-up": "x", "a": "not valid"},
        remoteAccess={"ec2SshKey": "ops"},
        scalingConfig={"minSize": 1, "maxSize": 3, "desiredSize": 0},
    )
    assert result.spec == {
        "role": "nodes",
        "amiSelectorTerms": [{"alias": "al2023@v20250403"}],
        "subnetSelectorTerms": [{"id": "subnet-1"}, {"id": "subnet-2"}],
        "securityGroupSelectorTerms": [{"id": "sg-0"}],
        "placementGroupSelector": {"name": "close"},
        "associatePublicIPAddress": False,
        "metadataOptions": {"httpProtocolIPv6": "enabled", "httpPutResponseHopLimit": 2, "httpTokens": "optional"},
        "detailedMonitoring": True,
        "tags": {"a": "b"},
    }
    assert [field for field, rule in sorted(result.reported.items()) if rule == "import-not-carried"] == [
        "labels[a]",
        "labels[karpenter.k8s.aws/made-up]",
        "labels[karpenter.sh/controller]",
        "launchTemplate.KeyName",
        "launchTemplate.NetworkInterfaces[1:]",
        "launchTemplate.Placement.Tenancy",
        "launchTemplate.TagSpecifications[instance][kubernetes.io/cluster/demo]",
        "remoteAccess.ec2SshKey",
        "scalingConfig.minSize",
    ]


@pytest.mark.parametrize(
    "kind, raw, kept",
    [
        ("WINDOWS_CORE_2022_x86_64", b"<powershell>\r\n  Write-Host 1\r\n</powershell>\r\n", "  Write-Host 1\r\n"),
        ("AL2_x86_64", b"echo '<powershell>a</powershell>'", "echo '<powershell>a</powershell>'"),
        ("CUSTOM", gzip.compress(b"echo", mtime=0), "echo"),
        ("CUSTOM", gzip.compress(b"#" * 16_385, mtime=0), None),
        ("CUSTOM", gzip.compress(b"echo", mtime=0)[:-9], None),
        ("CUSTOM", b"\xff", None),
    ],
    ids=["windows", "linux", "packed", "too-long-unpacked", "cut-short", "binary"],
)
def test_user_data(convert, kind, raw, kept):
    result = convert(amiType=kind, data={"UserData": base64.b64encode(raw).decode()})
    assert result.spec.get("userData") == kept
    assert result.reported["launchTemplate.UserData"] == ("import-differs" if kept else "import-not-carried")


def user_data(text):
    return {"UserData": base64.b64encode(text.encode()).decode()}


NODE_CONFIG = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n"


def test_what_user_data_says_moves_into_fields(convert):
    text = NODE_CONFIG + (
        "  instance: {localStorage: {strategy: RAID0}}\n"
        "  kubelet:\n    config: {maxPods: 110, kubeReserved: {cpu: 1}}\n"
        "    flags: ['--node-labels=a=old,b=c,eks.amazonaws.com/nodegroup=web', --register-with-taints=d:NoSchedule]\n"
    )
    result = convert(data=user_data(text), labels={"a": "new"}, taints=[{"key": "d", "effect": "NO_SCHEDULE"}])
    assert result.pool["template"]["metadata"]["labels"] == {"a": "new", "b": "c"}
    assert result.pool["template"]["spec"]["taints"] == [{"key": "d", "effect": "NoSchedule"}]
    assert result.spec["kubelet"] == {"kubeReserved": {"cpu": "1"}, "maxPods": 110}
    assert (result.spec["instanceStorePolicy"], result.spec.get("userData")) == ("RAID0", None)
    assert "labels[a]" in result.reported


def test_what_is_written_for_another_family_never_reached_the_nodes(convert):
    config = user_data(NODE_CONFIG + "  kubelet: {config: {maxPods: 7}}")
    call = user_data("#!/bin/sh\n/etc/eks/bootstrap.sh demo --kubelet-extra-args --max-pods=7")
    assert "kubelet" not in convert(amiType="AL2_x86_64", data=config).spec
    assert "kubelet" not in convert(data=call).spec


@pytest.mark.parametrize(
    "text, family, is_kept",
    [
        (NODE_CONFIG + "  cluster: {name: demo}\n  kubelet: {config: {maxPods: 7}}", "AL2023", False),
        ('[settings.kubernetes]\ncluster-name = "demo"\nmax-pods = 7', "Bottlerocket", False),
        ("#!/bin/sh\n/etc/eks/bootstrap.sh demo --kubelet-extra-args --max-pods=7", "Custom", True),
    ],
)
def test_a_custom_image_gets_the_family_of_its_user_data_and_keeps_its_own_disk(convert, text, family, is_kept):
    image = {"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 60, "SnapshotId": "snap-1"}}]}
    spec = convert(amiType="CUSTOM", data={"ImageId": "ami-1", **user_data(text)}, image=image).spec
    assert (spec["amiFamily"], spec["kubelet"], "userData" in spec) == (family, {"maxPods": 7}, is_kept)
    assert spec.get("blockDeviceMappings") == [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "60Gi"}}]


def test_propagated_tags_beat_the_templates_and_ekss_own_are_left_out(convert):
    tags = {"cost": "42", "eks:nodegroup-name": "web", "k8s.io/cluster-autoscaler/enabled": "true"}
    listed = [{"Key": key, "Value": value, "PropagateAtLaunch": True} for key, value in tags.items()]
    data = {"TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "cost", "Value": "7"}]}]}
    result = convert(data=data, scaling=[{"Tags": [*listed, {"Key": "only-here"}]}])
    assert result.spec["tags"] == {"cost": "42"}
    assert [field for field in result.reported if "Tags" in field] == ["autoScalingGroup.Tags[only-here]"]


@pytest.mark.parametrize(
    "fields, wanted",
    [
        ({"instanceTypes": ["m6i.large", "c5.xlarge"]}, {"category": ["c", "m"], "generation": ["4"]}),
        ({"instanceTypes": ["m5d.large"]}, {"category": ["m"], "generation": ["4"], "local-nvme": None}),
        (
            {"instanceTypes": ["g4dn.xlarge", "g5.xlarge"]},
            {"category": ["g"], "gpu-name": ["a10g", "t4"], "generation": ["3"], "local-nvme": None},
        ),
        (
            {"instanceTypes": ["inf2.xlarge"]},
            {"category": ["inf"], "accelerator-name": ["inferentia2"], "generation": ["1"]},
        ),
        (
            {"instanceTypes": ["m5.2xlarge"], "data": user_data(NODE_CONFIG + "  kubelet: {config: {maxPods: 30}}")},
            {"category": ["m"], "generation": ["4"], "cpu": ["7"]},
        ),
        ({"instanceTypes": ["m5.large", "g5.xlarge"]}, {}),
        ({"instanceTypes": ["m5.large", "m99.large"]}, {}),
    ],
)
def test_widening(convert, fields, wanted):
    result = convert(widen=True, **fields)
    own = {key.partition("/instance-")[2]: values for key, values in result.wants.items() if "k8s.aws" in key}
    assert own == wanted
    assert ("node.kubernetes.io/instance-type" in result.wants) == (not wanted)
    assert result.wants["kubernetes.io/arch"] == ["amd64"]


@pytest.mark.parametrize(
    "types, written_by_eks, widen, limit",
    [
        (["m5.large"], None, False, None),
        (["m5.large", "m5.xlarge"], None, False, 29),
        (["m5.4xlarge"], None, False, 110),
        (["m5.24xlarge"], None, False, 250),
        (["m5.large"], 110, False, 110),
        (["m5.large"], 110, True, 110),
        (["m5.4xlarge"], 110, True, None),
    ],
)
def test_the_pod_limit_is_the_groups(convert, types, written_by_eks, widen, limit):
    bootstrap = (
        user_data(NODE_CONFIG + f"  kubelet: {{config: {{maxPods: {written_by_eks}}}}}") if written_by_eks else {}
    )
    spec = convert(instanceTypes=types, widen=widen, generated={"ImageId": "ami-9", **bootstrap}).spec
    assert spec.get("kubelet", {}).get("maxPods") == limit


def custom(convert, text, **image):
    data = {"ImageId": "ami-1", "UserData": base64.b64encode(text.encode()).decode()}
    return convert(amiType="CUSTOM", data=data, image=image)


def test_a_custom_images_script_joins_as_a_node_of_karpenter_and_not_of_the_old_group(convert):
    call = "#!/bin/bash\n/etc/eks/bootstrap.sh demo --kubelet-extra-args '{}--node-labels={}a=b'\n"
    result = custom(convert, call.format("", "eks.amazonaws.com/nodegroup=web,"))
    assert result.spec["userData"] == call.format("--register-with-taints=karpenter.sh/unregistered:NoExecute ", "")
    computed = custom(convert, "#!/bin/sh\nK=nodegroup\n" + call.format("", "'eks.amazonaws.com/$K=web',"))
    assert "launchTemplate.UserData.labels" in computed.reported


def test_a_custom_windows_image_gets_its_family_or_is_skipped(convert):
    script = (
        "<powershell>\nA\n& $Start `\n -EKSClusterName demo `\n -KubeletExtraArgs --node-labels=a=b\nB\n</powershell>"
    )
    result = custom(convert, script, Platform="windows", Name="Windows_Server-2022-English-Core-2025.10.18")
    assert (result.spec["amiFamily"], result.spec["userData"]) == ("Windows2022", "A\nB\n")
    assert (result.wants["kubernetes.io/os"], result.pool["template"]["metadata"]) == (
        ["windows"],
        {"labels": {"a": "b"}},
    )
    assert custom(convert, script, Platform="windows", Name="golden-2025").reported == {"amiType": "import-skipped"}


def test_the_images_own_volumes_are_named_beside_those_of_the_template(convert):
    root, extra = ({"DeviceName": name, "Ebs": {"VolumeSize": 90}} for name in ("/dev/sda1", "/dev/sdf"))
    image = {"RootDeviceName": "/dev/sda1", "BlockDeviceMappings": [root]}
    spec = convert(amiType="CUSTOM", data={"ImageId": "ami-1", "BlockDeviceMappings": [extra]}, image=image).spec
    found = [(each["deviceName"], each.get("rootVolume")) for each in spec["blockDeviceMappings"]]
    assert found == [("/dev/sda1", True), ("/dev/sdf", None)]


def test_a_groups_tags_are_missed_only_if_its_instances_lack_them(convert):
    data = {
        "TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "karpenter.sh/discovery", "Value": "a"}]}]
    }
    result = convert(data=data, tags={"karpenter.sh/discovery": "a"})
    assert (result.spec["tags"], "tags" in result.reported) == ({"karpenter.sh/discovery": "a"}, False)
    assert "tags" in convert(data=data, tags={"team": "a"}).reported
