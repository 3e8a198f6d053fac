"""What `import` prints, read by the rest of nodeyard, describes the machines that the pools run."""

import json
import re

import pytest

from tests.rig.agentpools import ASSORTMENT, add_assortment
from tests.rig.aws.account import CA_BUNDLE, publish_images
from tests.rig.azure import sample

EKS = ("import", "eks", "demo")
AKS = ("import", "aks", sample.CLUSTER, "-g", sample.GROUP)
LIVE = ("--live", "--cluster-name", "demo")


def read_back(nodeyard, command, manifests, *flags):
    run = nodeyard(command, "-", "-o", "json", *flags, stdin=manifests, status=None)
    assert run.stdout, run.stderr
    return json.loads(run.stdout)


def errors(document):
    return [(f["object"], f["rule"], f["message"]) for f in document["findings"] if f["severity"] == "error"]


def planned_pools(nodeyard, imported, *flags):
    plan = read_back(nodeyard, "plan", imported.stdout, *LIVE, *flags)
    assert (errors(plan), plan["unknown"]) == ([], [])
    return {pool["name"]: pool for pool in plan["pools"]}


def offered(pool, key):
    return {offering[key] for each in pool["instanceTypes"] for offering in each["offerings"]}


def disks(data):
    return {each["DeviceName"]: each["Ebs"] for each in data["BlockDeviceMappings"]}


def security_groups(data):
    return [*data.get("SecurityGroupIds", []), *(g for nic in data.get("NetworkInterfaces", []) for g in nic["Groups"])]


def test_node_groups_are_planned_as_the_instances_that_they_run(nodeyard, assortment):
    imported = nodeyard(*EKS, "--to", "karpenter", "--pool", "*")
    pools = planned_pools(nodeyard, imported)
    # A plan shows zones alone; the subnets behind them are in its facts.
    facts = nodeyard("snapshot", "-", "--cluster-name=demo", "--out=-", stdin=imported.stdout).stdout
    assert set(re.findall(r'"id": ?"(subnet-\w+)"', facts)) == set(assortment.stored.nodegroups["plain"].subnets)
    (spot,) = (name for name in pools if name.startswith("gpu-a-"))
    shared, own = assortment.cluster.security_groups
    both = {
        "/dev/xvda": {"VolumeSize": 80, "VolumeType": "gp2", "Encrypted": True},
        "/dev/xvdb": {"VolumeSize": 200, "VolumeType": "gp3", "Throughput": 250},
    }

    def root(size):
        return {"/dev/xvda": {"VolumeSize": size, "VolumeType": "gp3"}}

    for name, types, capacity_type, architecture, volumes, group in (
        ("plain", ["m5.large"], "on-demand", "x86_64", root(50), shared),
        (spot, ["c5.large", "m5.large"], "spot", "x86_64", root(20), shared),
        ("gpu-a", ["m6g.large"], "on-demand", "arm64", root(20), shared),
        ("templated", ["m5.xlarge"], "on-demand", "x86_64", both, own),
    ):
        pool = pools[name]
        assert [each["name"] for each in pool["instanceTypes"]] == types
        assert (offered(pool, "capacityType"), offered(pool, "zone")) == ({capacity_type}, {"us-east-1a", "us-east-1b"})
        assert pool["launches"]
        for launch in pool["launches"]:
            data = launch["request"]["LaunchTemplateData"]
            assert (data["ImageId"], disks(data)) == (assortment.image(architecture), volumes)
            assert security_groups(data) == [group]
    boot = pools[spot]["launches"][0]["userData"]
    for setting in ("team=ml", "enabled=yes", "version=08", "key: dedicated", "key: a/b", "effect: NoExecute"):
        assert setting in boot
    assert 'echo "héllo $HOME"' in pools["templated"]["launches"][0]["userData"]


def test_the_image_stays_the_one_in_use_when_newer_ones_exist(nodeyard, eks):
    current, behind = eks.image(), eks.aws.market.add_image("an older release", "x86_64")
    eks.add("current")
    eks.add("behind", version="1.33", releaseVersion="1.33.1-20250101", image=behind)
    publish_images(eks.aws, al="v20260202", created="2026-02-02")
    assert eks.image() != current
    pools = planned_pools(nodeyard, nodeyard(*EKS, "--to", "karpenter"))
    images = {name: {launch["image"]["id"] for launch in pool["launches"]} for name, pool in pools.items()}
    assert images == {"current": {current}, "behind": {behind}}


def test_agent_pools_are_planned_as_the_instances_that_they_run(nodeyard, arm):
    subnet = sample.bring_own_network(arm).replace("/nodes", "/pods")
    for name, changes in (("spot", {}), ("tuned", {"vnetSubnetID": subnet}), ("mixed", {})):
        arm.add(sample.agent_pool(name, **ASSORTMENT[name] | changes))
    imported = nodeyard(*AKS, "--to", "karpenter")
    # Reading a managed cluster does not give its CA.
    pools = planned_pools(nodeyard, imported, "--cluster-ca-bundle", CA_BUNDLE)
    assert [each["name"] for each in pools["mixed"]["instanceTypes"]] == ["Standard_D2s_v5", "Standard_E4s_v5"]
    assert offered(pools["spot"], "capacityType") == {"spot"}
    assert offered(pools["spot"], "zone") == {"westus2-1", "westus2-2"}
    boot = pools["spot"]["launches"][0]["userData"]
    assert "team=batch" in boot
    assert "dedicated:NoExecute" in boot.replace("=:", ":")
    assert (pools["tuned"]["instanceTypes"][0]["name"], offered(pools["tuned"], "capacityType")) == (
        "Standard_D8s_v5",
        {"on-demand"},
    )
    assert pools["tuned"]["instanceTypes"][0]["capacity"]["pods"] == "60"
    (launch,) = pools["tuned"]["launches"]
    assert launch["request"]["properties"]["storageProfile"]["osDisk"]["diskSizeGB"] == 200
    assert imported.specs("AKSNodeClass")["tuned"]["vnetSubnetID"] == subnet
    assert [re.search(r"\bSUBNET=\W?(\w+)", text)[1] for text in (launch["userData"], boot)] == ["pods", "nodes"]
    # The class cannot pin the version in use, and the import says so.
    assert re.search(rf"AzureLinux.*/V3gen2.*/{sample.IMAGE_VERSION}$", launch["image"]["id"])
    assert f"cannot pin AKSAzureLinux-V3gen2-{sample.OLD_IMAGE_VERSION}" in imported.stderr


def test_agent_pools_as_cluster_api_objects_have_no_conflict(nodeyard, arm):
    add_assortment(arm)
    plan = read_back(nodeyard, "plan", nodeyard(*AKS).stdout)
    assert plan["findings"] == []
    specs = {pool["name"]: pool["resource"]["spec"] for pool in plan["agentPools"]}
    assert len(specs) == 7
    assert {spec["orchestratorVersion"] for spec in specs.values()} == {sample.KUBERNETES_VERSION}
    assert [specs[f"demo-{name}"]["count"] for name in ("spot", "tuned")] == [0, 2]


@pytest.mark.parametrize("target", ["capi", "karpenter"])
@pytest.mark.parametrize("source", [EKS, AKS], ids=["eks", "aks"])
def test_check_finds_no_error_in_what_import_prints(nodeyard, assortment, arm, source, target):
    add_assortment(arm)
    imported = nodeyard(*source, "--to", target)
    advised = ("--gallery", "shared") if "--gallery shared" in imported.stderr else ()
    assert errors(read_back(nodeyard, "check", imported.stdout, *advised)) == []


def test_check_finds_no_error_in_groups_with_unusual_images_and_templates(nodeyard, eks):
    eks.add_oddities()
    assert errors(read_back(nodeyard, "check", nodeyard(*EKS, "--to", "karpenter").stdout)) == []
