"""The rule `schema` against a real kube-apiserver that has each cloud's own CRDs, under strict validation."""

import json
from collections import Counter
from functools import partial

import pytest
import yaml

from nodeyard.checks.result import check_result
from nodeyard.manifests.files import Text
from nodeyard.model.settings import Settings
from nodeyard.planning.inputs import load_from
from nodeyard.planning.planner import Planner
from tests.checks.agreement.mutations import mutants, seeds
from tests.rig.kubernetes.api import Refused
from tests.rig.kubernetes.control_plane import ControlPlane
from tests.rig.kubernetes.processes import eventually
from tests.shared import SHARED, needs_shared

pytestmark = needs_shared
CLASSES = {"aws": "karpenter.k8s.aws_ec2nodeclasses.yaml", "azure": "karpenter.azure.com_aksnodeclasses.yaml"}
# Each name is that of a file of Cluster API's objects, with the CRDs that judge them.
CLUSTER_API = {
    "machinepool": ["cluster.x-k8s.io_machinepools.yaml"],
    "capa": ["infrastructure.cluster.x-k8s.io_awsmanagedmachinepools.yaml"],
}
RESERVED_DOMAINS = {"aws": "karpenter.k8s.aws", "azure": "karpenter.azure.com"}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("agreement")) as plane:
        yield plane


def install(plane, cloud):
    files = [SHARED / "schemas" / CLASSES[cloud], *sorted((SHARED / "schemas" / "variants" / cloud).iterdir())]
    crds = [yaml.load(file.read_text(), yaml.CSafeLoader) for file in files]
    plane.install_crds(*crds)
    # The other cloud's pool and claim are served until the server has caught up.
    pool, _, claim, *_ = seeds(cloud)
    for found, node in ((pool, pool["spec"]["template"]["spec"]), (claim, claim["spec"])):
        node["requirements"][0]["key"] = f"{RESERVED_DOMAINS[cloud]}/other"
        eventually(lambda found=found: rejection(plane, found), what=f"{found['kind']} is {cloud}'s")
    return crds


def rejection(plane, found, namespace=None):
    path = plane.api.path(found["kind"], namespace=namespace, api_version=found["apiVersion"])
    try:
        plane.api.request("POST", path, found, fieldValidation="Strict", dryRun="All")
    except Refused as refused:
        assert refused.code in (400, 422), refused
        return refused.message
    return None


def schema_errors(found):
    findings = load_from([Text("mutant.json", json.dumps(found))], Settings()).findings
    assert all(finding.fix for finding in findings), findings
    return [finding.message for finding in findings if finding.rule == "schema"]


@pytest.mark.parametrize("number", [400, pytest.param(25000, marks=pytest.mark.soak)])
@pytest.mark.parametrize("cloud", CLASSES)
def test_the_schema_rule_fires_on_exactly_what_the_server_refuses(plane, cloud, number):
    crds = install(plane, cloud)
    assert [(rejection(plane, found), schema_errors(found)) for found in seeds(cloud)] == [(None, [])] * len(
        seeds(cloud)
    )

    def ours(mutant):
        # The server lets any list stand for a time, which no controller can then read.
        errors = schema_errors(mutant)
        is_excused = errors == ["timeAdded must be a string, not a list"] and not rejection(plane, mutant)
        return [] if is_excused else errors

    require_agreement(mutants(cloud, number, crds), partial(rejection, plane), ours)


def require_agreement(cases, theirs, ours):
    """`cases` are pairs of an object and what was done to it. Both verdicts must be common among them."""
    verdicts, disagreements = Counter(), []
    for mutant, change in cases:
        refusal, errors = theirs(mutant), ours(mutant)
        verdicts[bool(refusal)] += 1
        if bool(refusal) != bool(errors):
            disagreements.append(f"{change}\n    {'server: ' + refusal[:300] if refusal else f'we: {errors}'}")
    assert not disagreements, "\n".join(disagreements)
    assert min(verdicts[True], verdicts[False]) > verdicts.total() // 5


def schema_errors_of_check(found):
    """A pool's objects are decoded when they are paired, and every rule must bear with what the schema rejects."""
    planner = Planner(load_from([Text("mutant.json", json.dumps(found))], Settings()), Settings())
    errors = [finding for finding in check_result(planner).findings if finding.severity == "error"]
    assert all(finding.fix for finding in errors), errors
    return [finding.message for finding in errors if finding.rule == "schema"]


@pytest.mark.parametrize("number", [60, pytest.param(1500, marks=pytest.mark.soak)])
@pytest.mark.parametrize("name", CLUSTER_API)
def test_the_same_holds_for_the_pools_of_cluster_api(plane, name, number):
    crds = [yaml.load((SHARED / "schemas" / file).read_text(), yaml.CSafeLoader) for file in CLUSTER_API[name]]
    plane.install_crds(*crds)
    theirs = partial(rejection, plane, namespace="default")
    assert [(theirs(found), schema_errors_of_check(found)) for found in seeds(name)] == [(None, [])] * len(seeds(name))
    require_agreement(mutants(name, number, crds), theirs, schema_errors_of_check)
