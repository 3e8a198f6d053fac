"""The audit of the example cluster, and of the cluster that the real Karpenter was recorded on."""

import json
from functools import cache

import pytest
import yaml
from msgspec.structs import replace

import nodeyard
from nodeyard.apis.unstructured import merged
from nodeyard.cli.output.audittable import audit_text
from nodeyard.planning.audit import savings
from nodeyard.planning.audit.result import PendingPod
from tests.rig.manifests import run, write_yaml
from tests.shared import ROOT, SHARED, needs_shared

EXAMPLE = ROOT / "examples/audit/cluster.yaml"
ITEMS = yaml.load(EXAMPLE.read_text(), yaml.CSafeLoader)["items"]


@cache
def example():
    return nodeyard.audit(EXAMPLE)


def named(name):
    kind, *_, own = name.split("/")
    return next(item for item in ITEMS if (item["kind"], item["metadata"]["name"]) == (kind, own))


def only_pool(pool):
    def is_kept(item):
        name = item["spec"]["nodeName"] if item["kind"] == "Pod" else item["metadata"]["name"]
        return item["kind"] not in ("NodePool", "NodeClaim", "Node", "Pod") or name.startswith(pool)

    return list(filter(is_kept, ITEMS))


def test_each_node_that_stays_names_what_keeps_it():
    decisive = {
        node.name: (node.blockers[0].reason, node.blockers[0].object) for node in example().nodes if node.blockers
    }
    assert decisive["data-2"] == ("pdb", "PodDisruptionBudget/data/postgres")
    assert decisive["shop-7"] == ("do-not-disrupt", "Pod/shop/export-7d9f-0")
    assert decisive["ci-1"] == ("policy", "NodePool/ci")
    assert decisive["reports-1"] == ("budget", "NodePool/reports")
    assert "shop-8" not in decisive
    assert [(each.node, each.problem) for each in example().stuck] == [("data-1", "drifted")]


def test_every_way_to_split_the_price_adds_up():
    audit, costs = example(), example().costs
    assert sum(each.price for each in costs.by_pool) == pytest.approx(audit.price)
    for shares in (costs.by_namespace, costs.by_workload):
        assert sum(each.price for each in shares) + costs.idle == pytest.approx(audit.price, abs=1e-4)
    assert "Deployment/shop/front" in [each.name for each in costs.by_workload]


def test_savings_are_ranked_and_combined_by_simulation():
    amounts = [each.saving for each in example().savings]
    assert amounts == sorted(amounts, reverse=True)
    assert amounts[0] < example().combined.saving < example().settled_price
    assert example().combined.saving != pytest.approx(sum(amounts))
    assert all(each.risks for each in example().savings)


@pytest.mark.parametrize(
    ("pool", "title"), [("data", "postgres allow one"), ("ci", "consolidationPolicy"), ("shop", "Allow arm64")]
)
def test_a_patch_that_is_applied_to_the_manifest_saves_what_was_promised(tmp_path, monkeypatch, pool, title):
    (saving,) = (each for each in example().savings if title in each.title and pool in each.object)
    edited = write_yaml(tmp_path / "edited.yaml", merged(named(saving.object), saving.patch))
    monkeypatch.setattr(savings, "_MOST_EDITS", 0)
    audit = nodeyard.audit(write_yaml(tmp_path / "dump.yaml", *only_pool(pool)), edited=edited)
    assert audit.what_if.saving == pytest.approx(saving.saving)
    assert any("stopped at its limit" in caveat for caveat in audit.caveats)


def test_preferences_that_keep_a_node_can_be_ignored(tmp_path):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}
    apart = {
        "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}
    }
    patches = {
        "Pod": {"spec": {"affinity": apart, "nodeName": "reports-1"}},
        "NodePool": {"spec": {"disruption": {"budgets": None}}},
    }
    items = (merged(item, patches.get(item["kind"], {})) for item in only_pool("reports"))
    audit = nodeyard.audit(write_yaml(tmp_path / "dump.yaml", *items))
    assert any("preferred anti-affinity" in each.message for node in audit.nodes for each in node.blockers)
    assert any("PREFERENCE_POLICY" in each.title for each in audit.savings)


def test_an_edited_workload_is_rolled_out(tmp_path):
    dump = write_yaml(tmp_path / "dump.yaml", *only_pool("reports"))
    spec = named("Pod/dashboards-7d9f-0")["spec"] | {"nodeName": ""}
    spec["containers"] = [{"name": "main", "resources": {"requests": {"cpu": "500"}}}]
    metadata = {"name": "dashboards", "namespace": "reports"}
    edited = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": {"spec": spec}}}
    audit = nodeyard.audit(dump, edited=write_yaml(tmp_path / "edited.yaml", edited))
    assert [each.pod for each in audit.pending] == ["reports/dashboards-0", "reports/dashboards-1"]
    assert "needs 500 CPU" in audit.pending[0].reason


def test_a_sample_is_scaled_by_price_and_said_to_be_one(tmp_path, monkeypatch):
    for name in ("_WHOLE_NODES", "_LEAST_SAMPLE", "_MOST_SAMPLE"):
        monkeypatch.setattr(savings, name, 1)
    audit = nodeyard.audit(write_yaml(tmp_path / "dump.yaml", *only_pool("data")))
    (sampled,), (whole,) = ([e for e in each.savings if "postgres" in e.title] for each in (audit, example()))
    assert sampled.estimated
    assert sampled.saving == pytest.approx(whole.saving, rel=0.25)
    assert any("samples" in caveat for caveat in audit.caveats)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("PodDisruptionBudget", "no PodDisruptionBudgets"),
        ("NodeClaim", "no NodeClaims"),
        ("EC2NodeClass", "node class"),
    ],
)
def test_a_missing_kind_is_a_caveat(tmp_path, kind, words):
    dump = write_yaml(tmp_path / "dump.yaml", *(item for item in only_pool("reports") if item["kind"] != kind))
    assert [words in caveat for caveat in nodeyard.audit(dump).caveats].count(True) == 1


def test_a_dump_without_node_classes_is_still_audited(tmp_path):
    items = (item for item in only_pool("reports") if item["kind"] != "EC2NodeClass")
    audit = nodeyard.audit(write_yaml(tmp_path / "dump.yaml", *items))
    assert [(node.price, node.blockers[0].reason) for node in audit.nodes] == [(0.384, "budget"), (0.192, "budget")]
    assert "budget" in audit.savings[0].title


def test_a_pdb_that_cannot_be_read_is_a_caveat(tmp_path):
    broken = merged(
        named("PodDisruptionBudget/postgres"), {"metadata": {"name": "odd"}, "status": {"expectedPods": "2"}}
    )
    audit = nodeyard.audit(write_yaml(tmp_path / "dump.yaml", *only_pool("reports"), broken))
    assert any("data/odd cannot be read" in caveat for caveat in audit.caveats)


def test_no_output_holds_an_environment_value_user_data_or_a_secret(tmp_path):
    items = json.loads(json.dumps(only_pool("reports")))
    for item in items:
        spec = item.get("spec", {})
        for container in spec.get("template", item).get("spec", {}).get("containers", ()):
            container["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
        if item["kind"] == "EC2NodeClass":
            spec |= {"userData": "#!/bin/sh\necho hunter2", "unknownField": 1}
    items.append({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"a": "hunter2"}})
    (tmp_path / "dump.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    for flags in (["--details"], ["-o", "json"], ["-o", "html"]):
        output = run("audit", tmp_path / "dump.json", *flags).output
        assert "reports-1" in output
        assert "hunter2" not in output


AZURE = {
    "karpenter.k8s.aws/instance-family": "karpenter.azure.com/sku-series",
    "karpenter.k8s.aws/instance-": "example.com/",
    "karpenter.k8s.aws": "karpenter.azure.com",
    "EC2NodeClass": "AKSNodeClass",
    "m6i.2xlarge": "Standard_D8s_v5",
    "m6i.xlarge": "Standard_D4s_v5",
    "m6i": "Ds_v5",
    "us-east-1b": "eastus-2",
    "us-east-1c": "eastus-3",
}
AUTO_MODE = {"karpenter.k8s.aws": "eks.amazonaws.com", "EC2NodeClass": "NodeClass"}


@pytest.mark.parametrize("words", [AZURE, AUTO_MODE], ids=["azure", "auto mode"])
def test_other_kinds_of_node_class(tmp_path, words):
    text = json.dumps([item for item in only_pool("reports") if item["kind"] != "EC2NodeClass"])
    for old, new in (words | {"al2023": "default"}).items():
        text = text.replace(old, new)
    (tmp_path / "dump.json").write_text(text)
    audit = nodeyard.audit(tmp_path / "dump.json")
    assert [node.blockers[0].reason for node in audit.nodes] == ["budget", "budget"]
    assert audit.price > audit.savings[0].saving > 0
    assert "budget" in audit.savings[0].title


@pytest.mark.parametrize("troubles", [0, 2])
def test_the_summary_fits_one_screen(troubles):
    pending = (PendingPod(pod="shop/web", reason="no NodePool has room"),) * troubles
    audit = replace(example(), caveats=("The dump lacks a kind.",) * 3 * troubles, pending=pending)
    lines = audit_text(audit, details=False).splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 130


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([ROOT / "examples/aws"], "no Node and no NodeClaim"), ([EXAMPLE, "--at", "noon"], "is not a time")],
)
def test_bad_input_is_refused(arguments, words):
    result = run("audit", *arguments)
    assert (result.exit_code, words in result.output) == (2, True)


@needs_shared
def test_the_largest_savings_are_those_that_karpenter_made_with_their_patches():
    folder, facts = SHARED / "recordings/audit", SHARED / "recordings/clusters/facts.json"
    recorded = json.loads((folder / "outcomes.json").read_text())
    audit = nodeyard.audit(folder / "cluster-dump.json.gz", facts=facts, cluster_name="demo", at=recorded["at"])
    assert (audit.price, audit.settled_price) == (recorded["price"], recorded["settledPrice"])
    assert [(each.object, each.saving) for each in audit.savings[:3]] == [
        ("PodDisruptionBudget/data/queue", 0.384),
        ("Deployment/pinned/trainer", 0.34),
        ("NodePool/slow", 0.299),
    ]


def test_a_search_that_stops_at_its_limit_does_not_say_where_the_cluster_settles(monkeypatch):
    assert example().document()["isSettled"] and "and settle at" in audit_text(example(), details=False)
    monkeypatch.setattr(savings, "_MOST_EDITS", 0)
    monkeypatch.setattr("nodeyard.planning.audit.audit.EFFORT", 1)
    stopped = nodeyard.audit(EXAMPLE, scheduler="nodeyard")
    assert not stopped.document()["isSettled"] and stopped.settled_price > example().settled_price
    assert "and perhaps more: the search stopped at" in audit_text(stopped, details=False)
