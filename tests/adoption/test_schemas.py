"""A real API server with the real CRDs accepts all that `import` prints and the function returns."""

import pytest
import yaml

from tests.rig.agentpools import add_assortment
from tests.rig.azure import sample
from tests.rig.crossplane import AZURE, Crossplane, request, serving
from tests.rig.kubernetes.api import Refused
from tests.rig.kubernetes.control_plane import ControlPlane
from tests.shared import ROOT, SHARED, needs_shared

pytestmark = needs_shared
SCHEMAS = SHARED / "schemas"
PACKAGE = ROOT / "deploy/function"
CLUSTERS = {"aws": ("eks", "demo"), "azure": ("aks", sample.CLUSTER, "-g", sample.GROUP)}


@pytest.fixture(scope="module")
def cp(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("kube"), scheduler=False, controller_manager=False) as plane:
        patterns = ("*machinepools.yaml", "*agentpools.yaml", "*nodeclasses.yaml", "*_objects.yaml")
        crds = [path for pattern in patterns for path in SCHEMAS.glob(pattern)]
        # Both clouds' NodePool CRDs have one name, so each is served under a group of its own.
        variants = [(SCHEMAS / f"variants/{cloud}/karpenter.sh_nodepools.yaml", cloud) for cloud in CLUSTERS]
        plane.install_crds(*crds, *(regrouped(*variant) for variant in variants), PACKAGE / "package/input.yaml")
        yield plane


def regrouped(path, cloud):
    crd = yaml.load(path.read_text(), yaml.CSafeLoader)
    crd["metadata"]["name"], crd["spec"]["group"] = f"nodepools.{cloud}.karpenter.sh", f"{cloud}.karpenter.sh"
    return crd


def with_embedded(document):
    """The CRDs leave embedded objects unchecked, so each is submitted by itself as well."""
    spec = document["spec"]
    inner = [spec["forProvider"]["manifest"]] if "forProvider" in spec else spec.get("resources", [])
    return [document, *(each for embedded in inner for each in with_embedded(embedded))]


def accepted(cp, documents):
    return [cp.api.create(each, dry_run=True)["kind"] for document in documents for each in with_embedded(document)]


@pytest.mark.parametrize(
    "flags",
    [(), ("--machine-pool-version", "v1beta1", "-n", "default"), ("--to", "karpenter", "--pool", "*")],
    ids=" ".join,
)
@pytest.mark.parametrize("cloud", CLUSTERS)
def test_what_import_prints(nodeyard, cp, assortment, arm, cloud, flags):
    add_assortment(arm)
    text = nodeyard("import", *CLUSTERS[cloud], *flags).stdout.replace(
        "karpenter.sh/v1\n", f"{cloud}.karpenter.sh/v1\n"
    )
    documents = list(yaml.load_all(text, yaml.CSafeLoader))
    assert len(accepted(cp, documents)) >= 12
    # kubectl types scalars in its own way, so it gets the text as printed.
    created = cp.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", input=text).stdout
    assert len(created.splitlines()) == len(documents)


def test_groups_with_unusual_images_and_templates(nodeyard, cp, eks):
    eks.add_oddities()
    for target in ("capi", "karpenter"):
        text = nodeyard("import", "eks", "demo", "--to", target).stdout.replace(
            "karpenter.sh/v1\n", "aws.karpenter.sh/v1\n"
        )
        assert len(accepted(cp, yaml.load_all(text, yaml.CSafeLoader))) == 10


def test_what_the_function_returns(cp, assortment, arm):
    add_assortment(arm)
    scopes = (
        {"objectDeletionPolicy": "Delete"},
        {"metadata": {"namespace": "default"}, "objectDeletionPolicy": "Orphan"},
    )
    with serving("--insecure") as address:
        for cloud, objects in (({}, 24), (AZURE, 35)):
            for scope in scopes:
                added = Crossplane(address).run(request(**cloud, **scope)).added
                assert len(accepted(cp, map(whole_numbers, added.values()))) == objects


def whole_numbers(value):
    """Protobuf has only floats; Crossplane, like any Go program, writes 3.0 as 3."""
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def test_the_example_input_meets_its_crd_which_is_strict(cp):
    step = yaml.safe_load((PACKAGE / "example/composition.yaml").read_text())["spec"]["pipeline"][-1]
    example = step["input"] | {"metadata": {"name": "example"}}
    assert accepted(cp, [example]) == ["Input"]
    with pytest.raises(Refused, match="unknown field"):
        cp.api.create(example | {"spec": {"clusterRef": "a", "cluster": "b"}}, dry_run=True)
