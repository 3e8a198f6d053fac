"""`simulate` and `diff` show what Karpenter launches beside nodeyard's packing."""

import json

import pytest

import nodeyard
from nodeyard.apis.labels import HOSTNAME
from tests.rig.manifests import CAPACITY, ec2_class, node_pool, only, run, term, write_yaml
from tests.scheduling import kit
from tests.shared import SHARED, needs_shared

GPU = {"nvidia.com/gpu": "1"}
TRAINER = kit.pod("train", labels={"app": "train"}, containers=[kit.container(resources={"limits": GPU})])
REQUIREMENTS = only("g5.xlarge", "g5.12xlarge"), term(CAPACITY, "In", "on-demand")


def manifests(path, *more, replicas=2):
    workload = kit.workload("Deployment", TRAINER, replicas=replicas)
    return write_yaml(path, node_pool(*REQUIREMENTS, *more), ec2_class(), workload)


def simulated(path, *flags):
    return json.loads(run("simulate", path, "-ojson", *flags).stdout)


def test_the_json_lists_nodeyards_nodes_unless_asked(tmp_path):
    path = manifests(tmp_path / "a.yaml")
    ours, theirs = simulated(path), simulated(path, "--scheduler=karpenter")
    assert (ours["scheduler"], [node["instanceType"] for node in ours["nodes"]]) == ("nodeyard", ["g5.xlarge"] * 2)
    assert (theirs["scheduler"], [node["instanceType"] for node in theirs["nodes"]]) == ("karpenter", ["g5.12xlarge"])
    assert (ours["karpenter"]["price"], ours["karpenter"]["nodes"]) == (theirs["price"], 1)
    assert nodeyard.simulate(path, scheduler="karpenter").price == theirs["price"] > 2 * ours["price"]


def test_the_suggested_edit_gives_the_price_that_it_promises(tmp_path):
    path = manifests(tmp_path / "a.yaml")
    edit = simulated(path, "--suggest")["edit"]
    edited = simulated(manifests(tmp_path / "b.yaml", edit["requirement"]))
    assert edited["karpenter"]["price"] == edit["price"] < edit["priceBefore"] / 2
    table = run("simulate", path).stdout
    assert json.dumps(edit["requirement"]) in table and "g5.12xlarge: 48 CPUs" in " ".join(table.split())


def test_a_family_is_excluded_where_no_cap_on_the_size_helps(tmp_path):
    pool = node_pool(only("m5.xlarge", "x1e.xlarge"), term(CAPACITY, "In", "on-demand"))
    workload = kit.workload("Deployment", kit.pod("cache", "500m", "10Gi", labels={"app": "cache"}), replicas=2)
    edit = simulated(write_yaml(tmp_path / "a.yaml", pool, ec2_class(), workload), "--suggest")["edit"]
    assert edit["requirement"] == term("karpenter.k8s.aws/instance-category", "In", "m")
    assert (edit["instanceTypes"], edit["nodes"], edit["price"], edit["priceBefore"]) == (1, 2, 0.384, 0.834)


def test_a_pod_that_only_karpenter_leaves_pending_is_a_warning(tmp_path):
    arm = {"kubernetes.io/arch": "arm64"}
    follower = kit.pod("follower", "100m", nodeSelector=arm, affinity=kit.near(kit.term("db", HOSTNAME)))
    x86 = kit.pod("x86", "500m", nodeSelector={"kubernetes.io/arch": "amd64"})
    pool = node_pool(only("m5.large", "m6g.large"), term(CAPACITY, "In", "on-demand"))
    path = write_yaml(tmp_path / "a.yaml", pool, ec2_class(), x86, *kit.replicas(1, "db", "200m"), follower)
    document = simulated(path)
    assert (document["unschedulable"], document["karpenter"]["unschedulablePods"]) == ([], 1)
    assert [(found["rule"], found["object"]) for found in document["findings"]] == [
        ("karpenter-leaves-pending", "Pod/follower")
    ]


def test_diff_says_whose_price_it_is(tmp_path):
    sides = manifests(tmp_path / "a.yaml", replicas=1), manifests(tmp_path / "b.yaml")
    price = json.loads(run("diff", *sides, "-ojson").stdout)["price"]
    assert price["scheduler"] == "nodeyard" and price["karpenter"]["change"] > 4 * price["change"] > 0
    text = " ".join(run("diff", *sides).stdout.split())
    assert "Price under Karpenter: " in text and "Under nodeyard's operator: " in text


@needs_shared
@pytest.mark.parametrize("workload", ["micro", "gpu", "anti"])
def test_the_recorded_first_passes(workload):
    folder = SHARED / "recordings" / "clusters"
    recorded = json.loads((folder / "results.json").read_text())[workload]["karpenter"]["first"]
    result = nodeyard.simulate(folder / workload / "input", facts=folder / "facts.json", cluster_name="demo")
    assert result.karpenter.price == pytest.approx(recorded["price"], rel=0.03)
    assert result.karpenter.nodes == pytest.approx(recorded["nodes"], rel=0.1)
