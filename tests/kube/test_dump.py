"""`audit --context` against a real API server, with the role and the kubectl command that docs/audit.md gives."""

import gzip
import json
import re

import pytest
import yaml

import nodeyard
from nodeyard.kube import client
from nodeyard.kube.dump import list_objects
from tests.planning.audit.test_audit import only_pool
from tests.rig.manifests import run
from tests.shared import ROOT

PAGE = (ROOT / "docs/audit.md").read_text()
ROLE = yaml.safe_load(re.search(r"```yaml\n(.*?kind: ClusterRole.*?)```", PAGE, re.DOTALL)[1])
KINDS = re.search(r"kubectl get (\S+)", PAGE)[1]
AT = "2026-12-15T09:00:00Z"
ITEMS = [item for item in only_pool("reports") if item["kind"] != "PodDisruptionBudget"]
CUSTOM = {"NodePool": "nodepools", "NodeClaim": "nodeclaims", "EC2NodeClass": "ec2nodeclasses"}


def crd(item):
    group, _, version = item["apiVersion"].partition("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": item["kind"], "plural": CUSTOM[item["kind"]]}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
    spec = {"group": group, "scope": "Cluster", "names": names, "versions": versions}
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{names['plural']}.{group}", spec=spec)


def manifest(version, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def admissible(item):
    """The example leaves out images and the owners' uids."""
    item = json.loads(json.dumps(item).replace('"name": "main"', '"name": "main", "image": "app"'))
    for owner in item["metadata"].get("ownerReferences", ()):
        owner["uid"] = "1"
    return item


def account(plane, name, rules):
    """Returns the kubeconfig of a new service account with just those rights."""
    rbac, subject = ROLE["apiVersion"], {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    reference = {"apiGroup": rbac.partition("/")[0], "kind": "ClusterRole", "name": name}
    plane.api.apply(manifest("v1", "ServiceAccount", name, "default"))
    plane.api.apply(manifest(rbac, "ClusterRole", name, rules=rules))
    plane.api.apply(manifest(rbac, "ClusterRoleBinding", name, roleRef=reference, subjects=[subject]))
    return str(plane.service_account_kubeconfig("default", name))


@pytest.fixture(scope="module")
def kubeconfigs(plane):
    """Fills the cluster. The second account may not list PodDisruptionBudgets."""
    fewer = [rule for rule in ROLE["rules"] if rule["apiGroups"] != ["policy"]]
    accounts = account(plane, "auditor", ROLE["rules"]), account(plane, "half-blind", fewer)
    plane.install_crds(*{item["kind"]: crd(item) for item in ITEMS if item["kind"] in CUSTOM}.values())
    for namespace in {item["metadata"].get("namespace") for item in ITEMS} - {None}:
        plane.api.apply(manifest("v1", "Namespace", namespace))
    for item in map(admissible, ITEMS):
        metadata = plane.api.create(item)["metadata"]
        if item["kind"] == "Pod":
            plane.api.patch("Pod", metadata["name"], {"status": item["status"]}, metadata["namespace"], "status")
        elif item["kind"] == "Node":
            plane.api.patch("Node", metadata["name"], {"spec": {"taints": item["spec"].get("taints")}})
    yield accounts
    for kind in ("Pod", "Node"):
        plane.api.purge(kind)


def test_the_documented_role_reads_page_by_page_what_the_documented_command_dumps(
    plane, kubeconfigs, tmp_path, monkeypatch
):
    monkeypatch.setenv("KUBECONFIG", kubeconfigs[0])
    monkeypatch.setattr(client, "_PAGE", 1)
    dump = plane.kubectl(f"--kubeconfig={kubeconfigs[0]}", "get", KINDS, "-A", "-o", "json").stdout
    (tmp_path / "cluster.json.gz").write_bytes(gzip.compress(dump.encode()))
    live, dumped = nodeyard.audit(context="rig", at=AT), nodeyard.audit(tmp_path / "cluster.json.gz", at=AT)
    assert [(node.name, node.blockers[0].reason) for node in live.nodes] == [
        ("reports-1", "budget"),
        ("reports-2", "budget"),
    ]
    assert sum(len(node.pods) for node in live.nodes) == sum(item["kind"] == "Pod" for item in ITEMS)
    assert (live.nodes, live.savings) == (dumped.nodes, dumped.savings)
    # The cluster was asked for PodDisruptionBudgets and has none, which a dump cannot show.
    assert [any("PodDisruptionBudgets" in each for each in audit.caveats) for audit in (live, dumped)] == [False, True]


def test_progress_counts_the_pages_and_a_kind_that_is_not_served_is_skipped(kubeconfigs, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", kubeconfigs[0])
    monkeypatch.setattr(client, "_PAGE", 1)
    items, steps = [], []
    kinds = {"karpenter.sh": ["NodeClaim", "Nothing"], "example.com": ["Widget"]}
    list_objects("rig", kinds, items.append, lambda *step: steps.append(step))
    assert [item["metadata"]["name"] for item in items] == ["reports-1", "reports-2"]
    assert steps == [("nodeclaims", 1, 2), ("nodeclaims", 2, 2)]


def test_a_denied_list_ends_the_audit(kubeconfigs, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", kubeconfigs[1])
    result = run("audit", "--context", "rig")
    assert (result.exit_code, "poddisruptionbudgets" in result.output) == (3, True)
