"""The rule `schema` against a real kube-apiserver that has the CRDs of CAPZ and of its Azure Service Operator."""

import re
from collections import Counter

import pytest
import yaml

from nodeyard.apis.unstructured import dig
from nodeyard.capi.names import AGENT_POOL, AKS_GROUP, is_a
from tests.azure.managedpools.kit import ASO, INFRASTRUCTURE, an_object, machine_pool, planned
from tests.azure.plans import account
from tests.checks.agreement.mutations import mutants, seeds
from tests.rig.kubernetes.api import Refused
from tests.rig.kubernetes.control_plane import ControlPlane
from tests.rig.providers import agent_pool_crd, needs_providers, provider_file

pytestmark = needs_providers
OLDEST, NEWEST = "capz-v1.21.3", "capz-v1.24.2"
FACTS = account()


def definitions():
    """The agent pool's has every version that either release serves."""
    pool = agent_pool_crd(NEWEST)
    served = {version["name"] for version in pool["spec"]["versions"]}
    pool["spec"]["versions"] += [
        each | {"storage": False} for each in agent_pool_crd(OLDEST)["spec"]["versions"] if each["name"] not in served
    ]
    paths = (
        f"config/crd/bases/infrastructure.cluster.x-k8s.io_azure{aso}managedmachinepools.yaml" for aso in ("", "aso")
    )
    return [pool, *(yaml.load(provider_file(NEWEST, path).read_text(), yaml.CSafeLoader) for path in paths)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("capz"), scheduler=False, controller_manager=False) as plane:
        crds = definitions()
        plane.install_crds(*crds)
        yield plane, crds


def rejection(plane, found):
    """Why the server refuses an object, or one that it embeds."""
    path = plane.api.path(found["kind"], namespace="default", api_version=found["apiVersion"])
    try:
        plane.api.request("POST", path, found, fieldValidation="Strict", dryRun="All")
    except Refused as refused:
        assert refused.code in (400, 404, 422), refused
        return refused.message
    return next(filter(None, (embedded_rejection(plane, each) for each in dig(found, "spec", "resources") or ())), None)


def embedded_rejection(plane, found):
    if not (found.get("kind") and isinstance(found["kind"], str)):
        return "an object without a kind cannot be submitted"
    if not is_a(found, AKS_GROUP, AGENT_POOL):
        return None
    return rejection(plane, found) if re.fullmatch(r"[\w./]+", found["apiVersion"], re.ASCII) else "no such URL"


def schema_errors(found):
    if found["kind"] == AGENT_POOL:
        found = an_object(INFRASTRUCTURE, ASO, "web", {"resources": [found]})
    name = dig(found, "metadata", "name")
    owner = machine_pool(found["kind"], name, version=None) | {"metadata": {"name": "web"}}
    objects = [found, owner] if isinstance(name, str) and name.isalnum() and name.islower() else [found]
    findings = planned(objects, FACTS).findings
    return [each.message for each in findings if each.rule == "schema"]


@pytest.mark.parametrize("number", [100, pytest.param(3000, marks=pytest.mark.soak)])
def test_the_schema_rule_fires_on_exactly_what_the_server_refuses(server, number):
    plane, crds = server
    for found in seeds("capz"):
        assert (rejection(plane, found), schema_errors(found)) == (None, [])
    verdicts, disagreements = Counter(), []
    for mutant, change in mutants("capz", number, crds):
        theirs, ours = rejection(plane, mutant), schema_errors(mutant)
        verdicts[bool(theirs)] += 1
        if bool(theirs) != bool(ours):
            disagreements.append(f"{change}\n    {'server: ' + theirs[:300] if theirs else f'we: {ours}'}")
    assert not disagreements, "\n".join(disagreements)
    assert min(verdicts[True], verdicts[False]) > number // 5
