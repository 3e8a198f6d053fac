"""The instance type, allocatable, image and price of a node group."""

from typing import get_args

import pytest

from nodeyard.apis.unknown import UNKNOWN
from nodeyard.aws.catalogue import catalogue_facts
from nodeyard.aws.managedpools.amitypes import AmiKind
from nodeyard.aws.managedpools.schema import AmiType
from nodeyard.aws.managedpools.sizing import node_size
from nodeyard.aws.pools.nodegroup import EksCluster, NodeGroup
from nodeyard.model.managedpools import PriceRange, Replicas
from nodeyard.util.quantity import GI, MI
from tests.rig.aws.capa import bootstrap_config, control_plane, machine_pool, node_group, plan_of, templated

EKS = "/aws/service/eks/optimized-ami/1.32"


def planned(*others, owner=None, **spec):
    (pool,) = plan_of(machine_pool(**owner or {}), node_group(**spec), *others).managed_pools
    return pool


def held_back(pool):
    """The pod limit, and the millicores and MiB that pods cannot have."""
    (found,) = pool.instance_types
    cpu, memory = (found.capacity[name] - found.allocatable[name] for name in ("cpu", "memory"))
    return found.allocatable["pods"].value, cpu.milli, memory.value // MI


# The pods are those of AWS's eni-max-pods.txt under the EKS User Guide's caps. The image reserves 255 MiB and 11 for
# each pod of that file, and evicts below 100 MiB.
@pytest.mark.parametrize(
    ("instance_type", "expected"),
    [
        ("t3.micro", (4, 70, 399)),
        ("t3.medium", (17, 70, 542)),
        ("m5.large", (29, 70, 674)),
        ("c5.xlarge", (58, 80, 993)),
        ("m5.4xlarge", (110, 110, 2929)),
        ("m5.8xlarge", (234, 150, 2929)),
        ("m5.24xlarge", (250, 310, 8462)),
    ],
)
def test_amazon_linux_has_the_published_limit_and_reservations(instance_type, expected):
    assert held_back(planned(instanceType=instance_type)) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"amiType": "BOTTLEROCKET_x86_64", "instanceType": "m5.4xlarge"}, (110, 110, 1565)),
        ({"amiType": "WINDOWS_CORE_2022_x86_64"}, (110, 0, 500)),
        (templated(instanceType="m5.4xlarge"), (234, 110, 2929)),
        (templated(instanceType="m5.4xlarge", ami={"id": "ami-1"}), (234, 110, 2929)),
        ({"instanceType": None}, (17, 70, 542)),
    ],
)
def test_other_images_have_their_own(spec, expected):
    assert held_back(planned(**spec)) == expected


def test_every_type_of_a_group_gets_the_limit_of_the_smallest():
    types = {found.name: found for found in catalogue_facts().types}
    names = ("m5.4xlarge", "t3.medium")
    group = NodeGroup(name="a", cluster=EksCluster("c"), image_type="AL2023_x86_64_STANDARD", instance_types=names)
    assert [node_size(group, types[name], {}, types, 0)[1]["pods"].value for name in names] == [17, 17]


@pytest.mark.parametrize(
    ("kind", "spec", "expected"),
    [
        ("EKSConfig", {"kubeletExtraArgs": {"max-pods": "60"}}, (60, 70, 674)),
        ("EKSConfig", {"useMaxPods": False}, (110, 70, 674)),
        ("EKSConfig", {"kubeletExtraArgs": {"kube-reserved": "memory=1Gi"}}, (29, 0, 1124)),
        ("NodeadmConfig", {"kubelet": {"config": {"kubeReserved": {"memory": "1Gi"}}}}, (29, 70, 1124)),
        ("NodeadmConfig", {"kubelet": {"config": {"maxPods": 40}, "flags": ["--max-pods=50"]}}, (50, 70, 674)),
        ("NodeadmConfig", {"kubelet": {"config": {"maxPods": "x", "kubeReserved": {"cpu": "x"}}}}, (29, 70, 674)),
    ],
)
def test_the_bootstrap_configuration_counts_beside_a_launch_template(kind, spec, expected):
    config, reference = bootstrap_config(kind, **spec)
    assert held_back(planned(config, owner={"bootstrap": reference}, **templated())) == expected
    assert held_back(planned(config, owner={"bootstrap": reference})) == (29, 70, 674)


def test_allocatable_is_an_estimate_where_the_user_data_is_not_read():
    assert (planned().estimates, planned(**templated()).estimates) == (("allocatable memory",), ("allocatable",))


@pytest.mark.parametrize(
    ("spec", "gib"),
    [
        ({}, 20),
        ({"diskSize": 100}, 100),
        ({"amiType": "BOTTLEROCKET_x86_64", "diskSize": 100}, 100),
        ({"amiType": "WINDOWS_FULL_2019_x86_64"}, 50),
        (templated(rootVolume={"size": 80}, nonRootVolumes=[{"deviceName": "/dev/xvdb", "size": 500}]), 80),
    ],
)
def test_the_disk_of_the_pods(spec, gib):
    assert planned(**spec).instance_types[0].capacity["ephemeral-storage"].value == gib * GI


@pytest.mark.parametrize(
    ("spec", "source"),
    [
        ({"amiType": None}, f"{EKS}/amazon-linux-2/recommended/image_id"),
        (
            {"amiVersion": "1.32.3-20250501"},
            f"{EKS}/amazon-linux-2023/x86_64/standard/amazon-eks-node-al2023-x86_64-standard-1.32-v20250501/image_id",
        ),
        ({"amiType": "BOTTLEROCKET_x86_64_FIPS"}, "/aws/service/bottlerocket/aws-k8s-1.32-fips/x86_64/latest/image_id"),
        (
            {"amiType": "WINDOWS_FULL_2022_x86_64"},
            "/aws/service/ami-windows-latest/Windows_Server-2022-English-Full-EKS_Optimized-1.32/image_id",
        ),
        (templated(instanceType="m6g.large"), f"{EKS}/amazon-linux-2023/arm64/standard/recommended/image_id"),
        (templated(ami={"eksLookupType": "AmazonLinuxGPU"}), f"{EKS}/amazon-linux-2-gpu/recommended/image_id"),
        (templated(imageLookupOrg="111122223333"), "imageLookupOrg 111122223333"),
    ],
)
def test_the_image_is_unknown_offline_and_says_where_it_comes_from(spec, source):
    pool = planned(**spec)
    assert (pool.image.id, pool.image.source, pool.unknown) == (UNKNOWN, source, ("image.id",))


def test_an_image_id_is_known():
    pool = planned(**templated(ami={"id": "ami-1"}))
    assert (pool.image.id, pool.image.family, pool.unknown) == ("ami-1", "Custom", ())


def test_each_ami_type_has_an_image_of_its_own():
    own = [name for name in get_args(AmiType) if name != "CUSTOM"]
    assert len({AmiKind.of(name).parameter("1.32") for name in own}) == len(own)


def test_the_price_is_given_at_the_three_sizes():
    pool = planned()
    assert (pool.replicas, pool.price) == (Replicas(1, 2, 5), PriceRange(0.096, 0.192, 0.48))
    assert pool.cost.min == pytest.approx(0.096 + 20 * 0.08 / 730, abs=1e-6)
    assert planned(capacityType="spot").price.min < 0.096
    assert planned(control_plane(region="sa-east-1")).price.min == 0.153


def test_a_pool_without_bounds_has_one_size_and_one_without_replicas_has_the_default():
    assert planned(scaling=None).replicas == Replicas(2, 2, 2)
    assert planned(owner={"replicas": None}).replicas == Replicas(1, 1, 5)


def test_the_zones_give_the_offerings_and_a_region_that_nothing_else_states():
    pool = planned(owner={"failureDomains": ["us-east-1a"]}, availabilityZones=["eu-west-1b", "eu-west-1a"])
    assert (pool.region, [each.zone for each in pool.instance_types[0].offerings]) == (
        "eu-west-1",
        ["eu-west-1a", "eu-west-1b"],
    )


def with_image_id(ami_type, *, paused=False, **template):
    pool = node_group(
        amiType=ami_type, awsLaunchTemplate={"instanceType": "m5.4xlarge", "ami": {"id": "ami-1"}, **template}
    )
    pool["spec"].pop("instanceType", None)
    pool["metadata"]["annotations"] = {"cluster.x-k8s.io/paused": "true"} if paused else {}
    return plan_of(machine_pool(), pool).managed_pools[0]


def test_an_image_by_id_is_sized_as_its_ami_type_says():
    assert held_back(with_image_id("WINDOWS_CORE_2022_x86_64")) == (110, 0, 500)
    assert held_back(with_image_id("AL2023_x86_64_STANDARD"))[0] == 234
    imported = with_image_id("AL2023_x86_64_STANDARD", paused=True)
    assert (held_back(imported)[0], imported.image.id, imported.image.family) == (110, "ami-1", "AL2023")


def test_windows_and_a_capacity_block_do_not_get_the_price_of_linux_on_demand():
    windows = planned(amiType="WINDOWS_CORE_2022_x86_64", instanceType="m5.xlarge")
    assert (windows.instance_types[0].price, windows.estimated) == (0.376, True)
    assert planned(amiType="WINDOWS_CORE_2022_x86_64", instanceType="t3.large").price == PriceRange()
    assert with_image_id("CUSTOM", marketType="CapacityBlock", capacityReservationId="cr-1").price == PriceRange()


def test_an_imported_pool_is_planned_in_the_zones_of_its_subnets():
    pool = node_group(subnetIDs=["subnet-1"], availabilityZones=["us-east-1b"])
    pool["metadata"]["annotations"] = {"cluster.x-k8s.io/paused": "true"}
    (found,) = plan_of(machine_pool(), pool).managed_pools[0].instance_types
    assert [each.zone for each in found.offerings] == ["us-east-1b"]
