"""The shipped package and example agree with each other and with the function."""

import json
import re

import yaml

from tests.rig.crossplane import EARLIER, request
from tests.shared import ROOT

FOLDER = ROOT / "deploy/function"


def read(name):
    return next(yaml.safe_load_all((FOLDER / name).read_text()))


def test_the_example_claim_and_composition_give_the_clusters_pools(crossplane, aws):
    first, ours = read("example/composition.yaml")["spec"]["pipeline"]
    assert ours["functionRef"]["name"] == read("example/function.yaml")["metadata"]["name"]
    config = {"apiVersion": "aws.upbound.io/v1beta1", "kind": "ProviderConfig", "metadata": {"name": "default"}}
    observed = {each["name"]: EARLIER for each in first["input"]["resources"]}
    made = request(step=ours["input"], observed=observed, **read("example/claim.yaml")["spec"])
    assert len(crossplane.run(made, [config]).added) == 6


def test_the_image_runs_the_function_as_a_user_other_than_root():
    instructions = dict(re.findall(r"^([A-Z]+) (.*)$", (FOLDER / "Dockerfile").read_text(), re.MULTILINE))
    assert json.loads(instructions["ENTRYPOINT"])[1:] == ["function"]
    assert int(instructions["USER"].partition(":")[0]) > 0
    assert (instructions["EXPOSE"], read("package/crossplane.yaml")["kind"]) == ("9443", "Function")


def test_the_package_installs_no_provider_and_needs_a_crossplane_that_reads_it():
    assert read("package/crossplane.yaml")["spec"] == {"crossplane": {"version": ">=v1.17.2"}}
