"""`audit DUMP --with IMPORTED` on a cluster that has only managed node groups."""

import json

import pytest

from tests.rig.manifests import write_yaml

GROUP, M5_LARGE = "eks.amazonaws.com/nodegroup", 0.096


def node(name, group, capacity_type="ON_DEMAND", region="us-east-1", **labels):
    room = {"cpu": "1930m", "memory": "7Gi", "pods": "29"}
    labels |= {
        GROUP: group,
        "eks.amazonaws.com/capacityType": capacity_type,
        "node.kubernetes.io/instance-type": "m5.large",
        "topology.kubernetes.io/zone": f"{region}a",
        "kubernetes.io/hostname": name,
    }
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}


def pod(name, on, selector=None, annotations=None):
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name}
    metadata = {"name": f"{name}-0", "uid": name, "namespace": "shop", "labels": {"app": name}}
    containers = [{"name": "main", "resources": {"requests": {"cpu": "500m"}}}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"ownerReferences": [owner], "annotations": annotations or {}},
        "spec": {"nodeName": on, "nodeSelector": selector or {}, "containers": containers},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }


@pytest.fixture
def audit(nodeyard, eks, tmp_path):
    eks.add("system", instances=2, labels={"role": "system"})
    eks.add("web", instances=3, labels={"role": "web"})
    eks.add("idle")
    nodeyard("import", "eks", "demo", "--to", "karpenter", "--out", tmp_path / "pools")

    def run(*objects, output="json"):
        dump = write_yaml(tmp_path / "dump.yaml", *objects)
        printed = nodeyard("audit", dump, "--with", tmp_path / "pools", "-o", output).stdout
        return json.loads(printed) if output == "json" else printed

    return run


def test_the_bill_before_and_after_and_what_is_left_pending(audit):
    template = {"spec": {"nodeSelector": {GROUP: "web"}, "containers": [{"name": "agent"}]}}
    daemon = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "logs"},
        "spec": {"template": template},
    }
    cluster = [
        *(node(f"system-{number}", "system", role="system") for number in (1, 2)),
        *(node(f"web-{number}", "web", role="web") for number in (1, 2, 3)),
        pod("front", "web-1", {"role": "web"}, {"karpenter.sh/do-not-disrupt": "true"}),
        pod("cart", "web-2", {"role": "web"}),
        pod("pinned", "web-3", {GROUP: "web", "role": "web"}),
        pod("dns", "system-1", {GROUP: "system"}),
        daemon,
    ]
    result = audit(*cluster)
    assert (result["whatIf"]["settledPrice"], result["settledPrice"]) == pytest.approx((5 * M5_LARGE, 3 * M5_LARGE))
    assert result["whatIf"]["replacedNodes"] == ["web-1", "web-2", "web-3"]
    assert [(each["workload"], each["pods"], each["labels"]) for each in result["whatIf"]["stranded"]] == [
        ("StatefulSet/shop/pinned", 1, [f"{GROUP}=web"])
    ]
    assert result["skipped"] == []
    assert f"default/logs selects on {GROUP}=web" in result["caveats"][0]
    assert "replaced by idle" in result["caveats"][1]
    assert "3 nodes and $210 a month, against $350 before" in audit(*cluster, output="table")
    assert f"it selects on {GROUP}=web" in audit(*cluster, output="html")


def test_old_nodes_are_priced_in_their_region_and_as_spot_and_a_blocked_drain_is_named(audit):
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "db", "namespace": "shop"},
        "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}},
    }
    nodes = node("a", "web", region="sa-east-1"), node("b", "web", "SPOT", region="sa-east-1")
    result = audit(*nodes, pod("db", "a"), budget)
    on_demand, spot = result["nodes"]
    assert (on_demand["price"], spot["capacityType"], spot["price"] < 0.1) == (0.153, "spot", True)
    assert (on_demand["outcome"], spot["outcome"]) == ("stays", "deleted")
    assert "keeps a from being drained" in result["caveats"][0]
