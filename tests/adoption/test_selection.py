"""Which pools are imported, and which stays for Karpenter's own pods."""

import json
import textwrap

import pytest

from nodeyard.adoption.comparison import Comparison, Row
from nodeyard.adoption.selection import Selection, controller_pool
from nodeyard.apis.findings import Finding
from nodeyard.cli.output.importreport import report_json, report_text
from nodeyard.cloudprovider.adoption.description import NodeSize, NodeTaint, PoolDescription
from nodeyard.engine.importing import ImportResult, ImportWarning
from nodeyard.util.quantity import Quantity

KARPENTER = ("import", "eks", "demo", "--to", "karpenter")


def pool(nodes=2, cpu=2, taint=None, capacity_type="on-demand", **fields):
    return PoolDescription(
        node_label=("pool", "a"),
        capacity_type=capacity_type,
        nodes=nodes,
        sizes=(NodeSize("any", {"cpu": Quantity.of(cpu)}),),
        taints=(NodeTaint.parse(taint),) if taint else (),
        **fields,
    )


ADDONS = "CriticalAddonsOnly=true:NoSchedule"


@pytest.mark.parametrize(
    "pools, kept",
    [
        ({"a": pool(), "b": pool(9, 16, ADDONS)}, "b"),
        ({"a": pool(2, 16), "b": pool(3, 2), "c": pool(1, 1)}, "b"),
        ({"a": pool(), "b": pool(9, is_system=True)}, "b"),
        ({"a": pool(taint="gpu:NoSchedule"), "b": pool(9, taint="soft:PreferNoSchedule")}, "b"),
        ({"a": pool(0, taint=ADDONS), "b": pool(9)}, "b"),
        ({"a": pool(taint=ADDONS, capacity_type="spot"), "b": pool(is_linux=False), "c": pool(1)}, None),
        ({"a": pool(), "skipped": pool(9)}, "skipped"),
        ({"a": pool(), "skipped": pool(capacity_type="spot")}, "a"),
        ({"a": pool(9, taint=ADDONS), "skipped": pool()}, "a"),
        ({"a": pool(taint=ADDONS), "b": pool(9, labels={"karpenter.sh/controller": "true"})}, "b"),
        ({"a": pool(taint="node.cilium.io/agent-not-ready=true:NoExecute")}, "a"),
    ],
)
def test_the_pool_that_stays(pools, kept):
    assert (controller_pool(pools, Selection(skipped=("skipped",))) or [None])[0] == kept


def test_one_group_is_left_out_unless_it_is_named(nodeyard, assortment):
    run = nodeyard(*KARPENTER, "--skip-pool", "[Gg][Pp]*", "--skip-pool", "*ing")
    assert list(run.specs("NodePool")) == ["templated"]
    assert "nodegroup/plain: the pool is left out" in run.stderr
    assortment.aws.calls.clear()
    run = nodeyard(*KARPENTER, "--pool", "plain")
    assert list(run.specs("NodePool")) == ["plain"]
    assert "no pool was left out" in run.stderr
    assert len(assortment.aws.calls_to("DescribeNodegroup")) == 1


@pytest.mark.parametrize("flag", ["--pool", "--skip-pool"])
def test_a_misspelled_pool_is_an_error(nodeyard, assortment, flag):
    run = nodeyard("import", "eks", "demo", flag, "plian", status=2)
    assert (run.stdout, "did you mean plain?" in run.stderr) == ("", True)


def test_warnings_are_said_once_and_kept_in_files_that_are_no_manifests(nodeyard, assortment, tmp_path):
    run = nodeyard(*KARPENTER, "--pool", "gpu-a", "--pool", "templated", "--widen", "--out", tmp_path)
    assert run.stderr.count("must be allowed to pass") == 1
    assert "no smaller" in run.stderr
    assert run.stderr.startswith(textwrap.dedent((tmp_path / "import-report.md").read_text()))
    warnings = json.loads(nodeyard(*KARPENTER, "--pool", "[gt]*", "--report", "json").stderr)["warnings"]
    assert ["nodegroup/templated"] in [each["objects"] for each in warnings]
    nodeyard(*KARPENTER, "--pool", "plain", "--out", tmp_path)
    assert "gpu-a" in (tmp_path / "import-report.md").read_text()
    assert "plain" in (tmp_path / "import-report-2.md").read_text()
    checked = nodeyard("check", tmp_path, "-o", "json").stdout
    assert "import-report" not in checked


def test_a_warning_of_every_pool_does_not_list_them_in_text():
    objects, finding = tuple(f"nodegroup/{name}" for name in "abcd"), Finding("rule", "warning", "so", None)
    comparisons = [Comparison(name, "NodePool", name, (Row("labels", "none", "none"),)) for name in "abcd"]
    result = ImportResult({}, comparisons, [ImportWarning(finding, objects), ImportWarning(finding, objects[:2])], True)
    assert report_text(result).endswith("all 4 pools: so [rule]\nwarning: nodegroup/a, nodegroup/b: so [rule]\n")
    assert json.loads(report_json(result))["warnings"][0]["objects"] == list(objects)
