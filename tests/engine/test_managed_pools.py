"""The commands on Cluster API's managed pools."""

import base64
import json
import subprocess
from pathlib import Path

import pytest

import nodeyard
from tests.rig.aws.capa import control_plane, machine_pool, node_group, templated
from tests.rig.manifests import run, write_yaml

POOL = machine_pool(), node_group()


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def file(name, *objects):
    return write_yaml(Path(name), *objects)


def saved(name, *objects, lacking=()):
    document = json.loads(run("plan", file("saved.yaml", *objects), "-o", "json").stdout)
    Path(name).write_text(json.dumps({key: value for key, value in document.items() if key not in lacking}))
    return name


def actions(old, new):
    return [(pool.name, pool.action) for pool in nodeyard.diff(old, new, allow_empty=True).pools]


def test_the_plan_has_the_fields_of_the_contract():
    path = file("pools.yaml", *POOL, control_plane(region="us-east-2", version="1.33"))
    document = json.loads(run("plan", path, "-o", "json").stdout)
    (pool,) = document["managedPools"]
    assert {key: pool[key] for key in ("name", "cloud", "kind", "cluster", "file", "replicas", "price")} == {
        "name": "web",
        "cloud": "aws",
        "kind": "AWSManagedMachinePool",
        "cluster": None,
        "file": "pools.yaml",
        "replicas": {"min": 1, "desired": 2, "max": 5},
        "price": {"min": 0.096, "desired": 0.192, "max": 0.48},
    }
    assert (pool["instanceTypes"][0]["allocatable"]["pods"], pool["image"]["family"]) == ("29", "AL2023")
    assert (document["assumed"]["region"], document["assumed"]["kubernetesVersion"]) == ("us-east-2", "1.33")
    assert ["greatest", "5", "$0.4800"] in [line.split()[:3] for line in run("plan", path).stdout.splitlines()]
    assert isinstance(nodeyard.plan(path).managed_pools[0], nodeyard.ManagedPoolPlan)


def test_check_passes_a_valid_pool_strictly_and_honours_what_is_ignored():
    assert run("check", "--strict", file("good.yaml", *POOL)).exit_code == 0
    path = file("bad.yaml", machine_pool(replicas=9), node_group())
    for output in ("text", "json", "sarif", "github"):
        result = run("check", path, "-o", output)
        assert (result.exit_code, "node-group-size" in result.stdout) == (1, True)
    assert nodeyard.plan(path, ignore=["node-group-size"]).managed_pools[0].findings == ()


def test_a_refused_edit_is_an_error_in_every_output():
    old, new = file("old.yaml", *POOL), file("new.yaml", machine_pool(), node_group(diskSize=50))
    for output in ("text", "markdown"):
        result = run("diff", old, new, "-o", output)
        assert (result.exit_code, "refused" in result.stdout, "1 pool: 1 replace" in result.stdout) == (1, True, True)
    document = json.loads(run("diff", old, new, "-o", "json").stdout)
    (change,), (finding,) = document["pools"][0]["changes"], document["findings"]
    assert (change["field"], change["old"], change["new"], change["refused"]) == ("spec.diskSize", None, 50, True)
    assert (finding["rule"], finding["severity"]) == ("managed-pool-edit-refused", "error")
    assert Path(new).read_text().splitlines()[finding["line"] - 1].strip() == "diskSize: 50"


@pytest.mark.parametrize("as_side", [file, saved])
@pytest.mark.parametrize(
    ("new", "action"),
    [
        (POOL, "none"),
        ((machine_pool(version="v1.33.0"), node_group()), "replace"),
        ((machine_pool(),), "delete"),
        ((node_group(),), "delete"),
        ((machine_pool(), node_group(diskSize="huge")), "may-replace"),
        ((machine_pool(replicas="two"), node_group()), "may-replace"),
        ((machine_pool(), node_group(), node_group()), "may-replace"),
        ((machine_pool() | {"apiVersion": "cluster.x-k8s.io/v1beta"}, node_group()), "may-replace"),
    ],
)
def test_files_and_saved_plans_are_compared_alike(as_side, new, action):
    assert actions(as_side("old.json" if as_side is saved else "old.yaml", *POOL), as_side("new.yaml", *new)) == [
        ("web", action)
    ]


def test_a_pool_is_known_by_its_namespace_too():
    elsewhere = {"metadata": {"namespace": "b"}}
    both = file("both.yaml", *POOL, machine_pool(**elsewhere), node_group(**elsewhere))
    one = file("one.yaml", *POOL)
    assert actions(one, both) == [("web", "create"), ("web", "none")]
    assert actions(both, one) == [("web", "delete"), ("web", "none")]
    assert run("diff", both, one, "--fail-on", "replace").exit_code == 1


def test_a_saved_plan_that_does_not_list_managed_pools_is_not_compared():
    earlier = saved("earlier.json", *POOL, lacking=("managedPools", "unplannedManagedPools"))
    for sides in ((earlier, file("pools.yaml", *POOL)), ("pools.yaml", earlier)):
        (pool,) = nodeyard.diff(*sides).pools
        assert (pool.action, pool.changes[0].reason.startswith("not compared")) == ("may-replace", True)


def test_user_data_in_a_secret_is_read_and_compared_and_is_in_no_plan():
    def side(pods):
        script = f"#!/bin/bash\n/etc/eks/bootstrap.sh prod --kubelet-extra-args '--max-pods={pods}'\n"
        data = {"value": base64.b64encode(script.encode()).decode()}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "boot"}, "data": data}
        return secret, machine_pool(), node_group(**templated(ami={}))

    old = saved("old.json", *side(40))
    assert json.loads(Path(old).read_text())["managedPools"][0]["instanceTypes"][0]["allocatable"]["pods"] == "40"
    assert side(40)[0]["data"]["value"] not in Path(old).read_text() + repr(nodeyard.plan("saved.yaml"))
    assert actions(old, file("same.yaml", *side(40))) == [("web", "none")]
    assert actions(old, file("new.yaml", *side(50))) == [("web", "replace")]


def test_a_repository_is_compared_with_its_base_whichever_files_hold_the_objects():
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments], check=True)

    for name, region in (("dev", "eu-west-1"), ("prod", "sa-east-1")):
        Path("clusters", name).mkdir(parents=True)
        file(f"clusters/{name}/plane.yaml", control_plane(name, region=region))
        file(f"clusters/{name}/owner.yaml", machine_pool(cluster=name))
        file(f"clusters/{name}/group.yaml", node_group())
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    assert [pool.region for pool in nodeyard.plan(".").managed_pools] == ["eu-west-1", "sa-east-1"]
    file("clusters/prod/owner.yaml", machine_pool(cluster="prod", version="v1.33.0"))
    document = json.loads(run("diff", "--base", "HEAD", "-o", "json").stdout)
    assert [(pool["name"], pool["action"]) for pool in document["pools"] if pool["action"] != "none"] == [
        ("web", "replace")
    ]


def test_simulate_says_that_it_leaves_managed_pools_out():
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a"}]}}
    simulated = nodeyard.simulate(file("pools.yaml", *POOL, pod))
    assert [entry.object for entry in simulated.skipped] == ["AWSManagedMachinePool/web"]
