"""The rules on images, disks, networks and identity. Each case lists all of its findings."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from nodeyard.aws.catalogue import catalogue_facts
from nodeyard.aws.facts import ImageFacts, SecurityGroup, Subnet
from tests.checks.manifests import ec2_class, findings_on, found, pool, verdict_on

SMALL = pool("type In m5.large")
AL2023_X86 = "amazon-eks-node-al2023-x86_64-standard-1.33-*"
EKS = "/aws/service/eks/optimized-ami/1.32"
BOTTLEROCKET = "bottlerocket@v1.47.0"
MISMATCH, DISK, MISPLACED = "error image-family-mismatch", "error disk-invalid", "warning pod-volume-misplaced"
INTERFACES = [{"networkCardIndex": 0, "deviceIndex": index, "interfaceType": "interface"} for index in (0, 1)]


def named(name, family="AL2023", **term):
    return ec2_class([{"name": name, **term}], amiFamily=family)


def disk(device="/dev/xvda", root=False, **ebs):
    return {"deviceName": device, "rootVolume": root, "ebs": {"volumeSize": "200Gi", **ebs}}


def with_disks(*disks, image="al2023@v20250915"):
    return ec2_class(image, blockDeviceMappings=list(disks))


@pytest.mark.parametrize(
    ("node_class", "expected"),
    [
        (ec2_class("al2023@latest"), "note image-unpinned"),
        (ec2_class("windows2022@latest"), None),
        *((ec2_class(f"al2023@{v}"), "error image-alias-version") for v in ("20250915", "v1.33", "2023.6", "Latest")),
        (ec2_class("bottlerocket@v20250915"), "error image-alias-version"),
        (ec2_class("bottlerocket@1.47.0-6154605b"), None),
        (ec2_class("al2023@${RELEASE}"), "warning unexpanded-placeholder"),
        (ec2_class("al2@v20250915"), "warning image-family-unsupported"),
        (named("amazon-eks-gpu-node-1.32-*"), MISMATCH),
        (named("bottlerocket-aws-k8s-1.33-x86_64-*"), MISMATCH),
        (named(AL2023_X86, "Bottlerocket"), MISMATCH),
        (named(AL2023_X86, "Bottlerocket", owner="self"), None),
        (ec2_class([{"ssmParameter": f"{EKS}/amazon-linux-2/recommended/image_id"}], amiFamily="AL2023"), MISMATCH),
        (named("amazon-eks-node-al2023-x86_64-*"), "warning image-wildcard"),
        (named("bottlerocket-aws-k8s-*-x86_64-v1.47.0-*", "Bottlerocket"), "warning image-wildcard"),
        (named("hardened-*"), None),
        (named("amazon-eks-node-al2023-arm64-standard-1.33-*"), "error image-architecture-mismatch"),
        (ec2_class([{"tags": {"stage": "released"}}], amiFamily="AL2023"), "warning image-owner-missing"),
        (ec2_class([{"tags": {"stage": "released"}, "owner": "self"}], amiFamily="AL2023"), None),
        (with_disks({"ebs": {"volumeSize": "50Gi"}}), DISK),
        (with_disks({"deviceName": "/dev/xvda"}), DISK),
        (with_disks(disk(), disk()), DISK),
        (with_disks(disk(volumeType="gp2", throughput=200)), DISK),
        (with_disks(disk(volumeType="gp3", throughput=100)), DISK),
        (with_disks(disk(volumeType="gp3", throughput=2001)), DISK),
        (with_disks(disk(volumeType="gp2", iops=3000)), DISK),
        (with_disks(disk(volumeType="io1")), DISK),
        (with_disks(disk(volumeType="st1", volumeSize="125G")), DISK),
        (with_disks(disk(volumeType="st1", volumeSize="125Gi")), None),
        (with_disks(disk(volumeType="gp3", throughput=2000, iops=8000)), None),
        (with_disks(disk(throughput=200, iops=3000)), None),
        (with_disks(disk(volumeType="io2", iops="${IOPS}")), "warning unexpanded-placeholder"),
        (with_disks(disk("/dev/sda1")), MISPLACED),
        (with_disks(disk("/dev/xvdb", root=True)), None),
        (with_disks(disk(), image="windows2022@latest"), MISPLACED),
        (with_disks(disk(root=True), disk("/dev/xvdb"), image=BOTTLEROCKET), MISPLACED),
        (with_disks(disk("/dev/xvdb"), image=BOTTLEROCKET), None),
        (ec2_class("windows2022@latest", instanceStorePolicy="RAID0"), "warning instance-store-unused"),
        (ec2_class(instanceStorePolicy="RAID0", metadataOptions={"httpPutResponseHopLimit": 1}), None),
        (ec2_class(kubelet={"maxPods": 30}), "warning max-pods-exceeds-addresses"),
        (ec2_class(kubelet={"maxPods": 29}), None),
        (ec2_class(kubelet={"maxPods": 110, "podsPerCore": 10}), None),
        (ec2_class(kubelet={"maxPods": 110}, ipPrefixCount=1), None),
        (ec2_class("windows2022@latest", kubelet={"maxPods": 110}), None),
        (ec2_class(kubelet={"maxpods": 20}), "error kubelet-invalid"),
        (ec2_class(BOTTLEROCKET, kubelet={"podsPerCore": 2}), "warning kubelet-not-applied"),
        (ec2_class(associatePublicIPAddress=True, networkInterfaces=INTERFACES), "error public-address-refused"),
        (ec2_class(associatePublicIPAddress=True, networkInterfaces=INTERFACES[:1]), None),
        (ec2_class(role=None, instanceProfile="arn:aws-cn:iam::1:instance-profile/a/b"), "error instance-profile-arn"),
        (ec2_class(role="arn:aws:iam::111122223333:role/node"), None),
        (ec2_class(tags={"AWS:team": "web"}), "error tags-invalid"),
        (ec2_class(tags={"team": "w" * 257}), "error tags-invalid"),
        (ec2_class(tags={f"k{n}": "v" for n in range(46)}), "error tags-invalid"),
        (ec2_class(tags={f"k{n}": "v" for n in range(45)}), "warning tags-invalid"),
        (ec2_class(tags={f"k{n}": "v" for n in range(41)}), None),
    ],
)
def test_a_class(node_class, expected):
    assert found(SMALL, node_class) == [expected] * bool(expected)


def test_versions_count_only_if_they_are_the_users_own():
    assert found(SMALL, ec2_class("al2@v20250915"), kubernetes_version="1.33") == ["error image-family-unsupported"]
    assert found(SMALL, named(AL2023_X86), kubernetes_version="1.32") == ["warning image-wildcard"]
    assert found(SMALL, named(AL2023_X86.replace("33", "40"))) == []


def test_types_that_lack_an_image_beside_others_are_a_warning_for_a_pool_that_asks_for_them():
    (finding,) = findings_on(pool("type In m5.large m6g.large"), named(AL2023_X86))
    assert (finding.rule, finding.severity) == ("image-architecture-mismatch", "warning")
    assert "m6g.large" in finding.message
    assert found(named(AL2023_X86)) == []


def test_ipv6_has_addresses_for_any_number_of_pods():
    assert found(SMALL, ec2_class(kubelet={"maxPods": 110}), cluster_cidr="fd00::/108") == []


def account(image="hardened", architecture="x86_64", subnet_vpcs=("vpc-1",)):
    catalogue = catalogue_facts("us-east-1")
    subnets = tuple(Subnet(f"subnet-{n}", "us-east-1a", "use1-az1", vpc) for n, vpc in enumerate(subnet_vpcs))
    facts = replace(
        catalogue,
        account="111122223333",
        types=tuple(found for found in catalogue.types if found.name == "m5.large"),
        images={'image-id="ami-1"': (ImageFacts("ami-1", image, architecture, datetime(2025, 1, 1, tzinfo=UTC)),)},
        instance_profiles={"node": True, "gone": False},
        subnets={'tag:discovery="demo"': subnets},
        security_groups={'tag:discovery="demo"': (SecurityGroup("sg-1", "nodes", "vpc-1"),)},
    )
    return {"aws": facts}


BY_ID = ec2_class([{"id": "ami-1"}], amiFamily="AL2023")


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({}, None),
        ({"image": "amazon-eks-node-1.32-v20250915"}, MISMATCH),
        ({"architecture": "arm64"}, "error image-architecture-mismatch"),
        ({"subnet_vpcs": ()}, "error selector-matches-nothing"),
        ({"subnet_vpcs": ("vpc-2",)}, "error vpc-mismatch"),
        ({"subnet_vpcs": ("vpc-1", "vpc-2")}, "warning vpc-mismatch"),
    ],
)
def test_what_only_the_account_shows(state, expected):
    assert found(SMALL, BY_ID, facts=account(**state)) == [expected] * bool(expected)


def test_an_account_settles_what_the_catalogue_leaves_open():
    assert found(pool("zone In us-east-1b"), BY_ID, facts=account()) == ["error selector-matches-nothing"]
    assert found(pool("zone In us-east-1"), BY_ID, facts=account()) == ["error invalid-zone"]
    assert found(pool("zone Exists min=2"), BY_ID, facts=account()) == ["error min-values-unmet"]
    unsold = found(pool("type In m99.large"), BY_ID, facts=account())
    assert unsold == ["error no-instance-types", "warning unknown-instance-type"]


@pytest.mark.parametrize(("profile", "expected"), [("node", []), ("gone", ["error instance-profile-missing"])])
def test_an_instance_profile_must_exist(profile, expected):
    node_class = ec2_class([{"id": "ami-1"}], amiFamily="AL2023", role=None, instanceProfile=profile)
    assert found(SMALL, node_class, facts=account()) == expected


def test_live_rules_are_skipped_offline_alone():
    assert "selector-matches-nothing" in verdict_on(SMALL, BY_ID).passed_over
    assert verdict_on(SMALL, BY_ID, facts=account()).passed_over == ()


@pytest.mark.parametrize(
    ("families", "size", "policy", "expected"),
    [
        ("m6id", "100Gi", "RAID0", []),
        ("m6id m6i", "100Gi", "RAID0", [MISPLACED]),
        ("m6id", "100Gi", None, [MISPLACED]),
        ("m6i", "4Gi", None, []),
    ],
)
def test_a_disk_is_misplaced_only_if_it_was_sized_and_pods_need_one(families, size, policy, expected):
    disk = {"deviceName": "/dev/xvda", "ebs": {"volumeSize": size}}
    node_class = ec2_class("bottlerocket@v1.62.0", blockDeviceMappings=[disk], instanceStorePolicy=policy)
    assert found(pool(f"instance-family In {families}"), node_class) == expected
