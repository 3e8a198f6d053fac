"""What Karpenter's other controllers do to a dump before any disruption command."""

import copy

import pytest

import nodeyard
from nodeyard.apis.unstructured import merged
from nodeyard.planning.audit import savings
from tests.planning.audit.test_audit import only_pool
from tests.rig.manifests import write_yaml

OPEN = {"spec": {"disruption": {"budgets": [{"nodes": "100%"}]}}}
HASH = "karpenter.sh/nodepool-hash"


@pytest.fixture
def audited(tmp_path, monkeypatch):
    """Audits two nodes that a zero budget keeps, with a patch for each object of a kind."""
    monkeypatch.setattr(savings, "_MOST_EDITS", 0)

    def audited(at=None, **patches):
        items = [merged(item, patches.get(item["kind"], {})) for item in copy.deepcopy(only_pool("reports"))]
        return nodeyard.audit(write_yaml(tmp_path / "dump.yaml", *items), at=at)

    return audited


@pytest.mark.parametrize(("at", "outcome"), [("2026-12-30T23:59:00Z", "stays"), ("2026-12-31T00:00:00Z", "deleted")])
def test_a_node_expires_whatever_the_budget(audited, at, outcome):
    claim = {"metadata": {"creationTimestamp": "2026-12-30T00:00:00Z"}, "spec": {"expireAfter": "24h"}}
    audit = audited(at, NodeClaim=claim)
    assert [node.outcome for node in audit.nodes] == [outcome] * 2
    assert audit.settled_nodes and not audit.pending


def test_drift_that_is_not_marked_yet_counts(audited):
    other_types = [{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["c6i.4xlarge"]}]
    claim = {"metadata": {"uid": "1", "annotations": {HASH: "1"}}}
    for pool, drifted in (
        ({"metadata": {"annotations": {HASH: "1"}}}, False),
        ({"metadata": {"annotations": {HASH: "2"}}}, True),
        ({"spec": {"template": {"spec": {"requirements": other_types}}}}, True),
    ):
        assert [node.drifted for node in audited(NodeClaim=claim, NodePool=pool).nodes] == [drifted] * 2


def test_a_nodepool_that_is_not_ready_launches_no_replacement(audited):
    status = {"conditions": [{"type": "Ready", "status": "False", "message": "NodeClassReady=False"}]}
    audit = audited(NodePool=OPEN | {"status": status})
    (staying,) = (node for node in audit.nodes if node.outcome != "deleted")
    assert "NodeClassReady=False" in staying.blockers[0].message


def test_a_static_nodepool_keeps_its_replicas(audited):
    static = {"limits": None, "weight": None}
    assert sorted(n.outcome for n in audited(NodePool={"spec": static | {"replicas": 1}}).nodes) == ["deleted", "stays"]
    assert any("lacks 1 node" in each for each in audited(NodePool={"spec": static | {"replicas": 3}}).caveats)
