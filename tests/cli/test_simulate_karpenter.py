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


def test_the_suggested_price_counts_the_running_nodes_that_drift(tmp_path):
    labels = {"karpenter.sh/nodepool": "web", CAPACITY: "on-demand", "topology.kubernetes.io/zone": "us-east-1a"}
    large = next(t for t in nodeyard.plan(manifests(tmp_path / "a.yaml")).pools[0].instance_types if "12x" in t.name)
    metadata = {
        "name": "old",
        "labels": {**large.labels, **labels, HOSTNAME: "old", "karpenter.sh/initialized": "true"},
    }
    sizes = {
        "capacity": {"cpu": "48", "memory": "180Gi", "pods": "9"},
        "allocatable": {"cpu": "47", "memory": "170Gi", "pods": "9"},
    }
    pool = node_pool(*REQUIREMENTS)
    pool["spec"]["disruption"] = {"consolidateAfter": "Never"}
    ready = [{"type": stage, "status": "True"} for stage in ("Launched", "Registered", "Initialized", "Ready")]
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "spec": {"providerID": "aws:///us-east-1a/i-1"},
        "status": sizes | {"conditions": ready[-1:]},
    }
    claim = {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": metadata,
        "spec": pool["spec"]["template"]["spec"],
        "status": sizes | {"nodeName": "old", "providerID": "aws:///us-east-1a/i-1", "conditions": ready},
    }
    workload = kit.workload("Deployment", TRAINER, replicas=2)
    edit = simulated(write_yaml(tmp_path / "b.yaml", pool, ec2_class(), node, claim, workload), "--suggest")["edit"]
    assert (edit["priceBefore"], edit["price"], edit["nodes"]) == (2 * 5.672, 2 * 1.006, 2)


def test_karpenter_settles_differently_as_one_node_or_another_is_ready_first(tmp_path):
    def workload(name, cpu, **spec):
        return kit.workload("Deployment", kit.pod(name, cpu, labels={"app": name}, **spec), replicas=4)

    # Pods that can run anywhere take the room of the others if the m5 is ready before the m6g.
    pools = [node_pool(only(name), term(CAPACITY, "In", "on-demand")) for name in ("m5.2xlarge", "m6g.2xlarge")]
    pools[1]["metadata"]["name"], pools[1]["spec"]["weight"] = "arm", 10
    for pool in pools:
        pool["spec"]["disruption"] = {"consolidateAfter": "Never"}
    x86 = workload("x86", "1900m", nodeSelector={"kubernetes.io/arch": "amd64"})
    path = write_yaml(tmp_path / "a.yaml", *pools, ec2_class(), x86, workload("any", "1800m"))
    settled = simulated(path, "--settle")["karpenter"]["settled"]
    assert settled["priceRange"] == pytest.approx([0.384 + 0.308, 2 * 0.384 + 0.308])
    assert settled["price"] in settled["priceRange"]
    assert "its simulated runs end at $0.6920 to $1.0760" in run("simulate", path, "--settle").stdout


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
