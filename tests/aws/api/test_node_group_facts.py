"""`--live` and `snapshot` for a node group of Cluster API."""

import json
from pathlib import Path

from tests.rig.aws.capa import machine_pool, node_group
from tests.rig.manifests import run, write_yaml


def test_the_account_gives_the_image_the_zones_and_the_control_planes_version(aws, cluster):
    subnets = [cluster.subnets[f"{aws.region}b"], "subnet-0123456789abcdef0"]
    objects = machine_pool(version=None), node_group(subnetIDs=subnets), machine_pool("new", version="v1.35.0")
    file = write_yaml(Path("pools.yaml"), *objects, node_group("new"))
    assert run("snapshot", file, "--cluster-name=demo", "--out=facts.json").exit_code == 0
    live, stored = (
        json.loads(run("plan", file, "--cluster-name=demo", "-o", "json", source).stdout)
        for source in ("--live", "--facts=facts.json")
    )
    assert live["managedPools"] == stored["managedPools"]
    _, pool = live["managedPools"]
    assert pool["image"]["id"] == aws.market.parameters[pool["image"]["source"]]
    assert "/1.34/" in pool["image"]["source"]
    assert [each["zone"] for each in pool["instanceTypes"][0]["offerings"]] == [f"{aws.region}b"]
    assert [(each["rule"], each["field"]) for each in live["findings"]] == [
        ("node-group-zone", "spec.subnetIDs[1]"),
        ("node-group-version-skew", "spec.template.spec.version"),
    ]
