"""A real API server with the CRDs of each release of Cluster API for Azure accepts what `import aks` prints."""

import pytest

from nodeyard.azure.pools.aso import API_VERSION
from nodeyard.azure.pools.importing.asoversions import COMMON_VERSION, NEWER_FIELDS, NEWER_VALUES
from tests.rig.agentpools import add_assortment
from tests.rig.azure import sample
from tests.rig.kubernetes.control_plane import ControlPlane
from tests.rig.providers import agent_pool_crd, needs_providers, provider_file
from tests.shared import SHARED, needs_shared

pytestmark = [needs_providers, needs_shared]
INFRASTRUCTURE = "config/crd/bases/infrastructure.cluster.x-k8s.io_azureasomanagedmachinepools.yaml"
NEWER = {
    "mode": "Gateway",
    "gatewayProfile": {"publicIPPrefixSize": 30},
    "gpuProfile": {"driver": "None"},
    "messageOfTheDay": "aGk=",
    "podIPAllocationMode": "StaticBlock",
    "securityProfile": {"sshAccess": "Disabled"},
    "upgradeSettings": {"maxUnavailable": "1", "undrainableNodeBehavior": "Cordon"},
}


@pytest.mark.parametrize(
    "release, flags",
    [
        ("capz-v1.21.3", [(), ("--machine-pool-version=v1beta1", "--provider-version=1.21")]),
        ("capz-v1.24.2", [(), ("--provider-version=1.24",)]),
    ],
)
def test_the_objects_and_the_embedded_pool_are_accepted(nodeyard, arm, tmp_path, release, flags):
    add_assortment(arm).add(sample.agent_pool("newer", **NEWER))
    with ControlPlane(tmp_path, scheduler=False, controller_manager=False) as plane:
        machine_pools = SHARED / "schemas/cluster.x-k8s.io_machinepools.yaml"
        plane.install_crds(machine_pools, provider_file(release, INFRASTRUCTURE), agent_pool_crd(release))
        for given in flags:
            run = nodeyard("import", "aks", sample.CLUSTER, "-g", sample.GROUP, *given)
            embedded = [each for document in run.documents for each in document["spec"].get("resources", [])]
            assert len([plane.api.create(each, dry_run=True) for each in [*run.documents, *embedded]]) == 24
            named = {path for path in [*NEWER_FIELDS, *NEWER_VALUES] if f"{path} is not carried over" in run.stderr}
            assert named == ({"osSKU"} if "--provider-version=1.24" in given else {*NEWER_FIELDS, *NEWER_VALUES})


def test_our_tables_are_the_whole_difference_between_the_two_api_versions():
    def fields(schema, path=""):
        inner = schema.get("items", schema).get("properties")
        if inner is None:
            return {path: {key: value for key, value in schema.items() if key != "description"}}
        return {at: rule for key in inner for at, rule in fields(inner[key], f"{path}.{key}".lstrip(".")).items()}

    def spec_fields(release, name):
        (version,) = (each for each in agent_pool_crd(release)["spec"]["versions"] if each["name"] == name)
        return fields(version["schema"]["openAPIV3Schema"]["properties"]["spec"])

    fitted = {}
    for path, rule in spec_fields("capz-v1.24.2", API_VERSION).items():
        if not any(f"{path}.".startswith(f"{each}.") for each in [*NEWER_FIELDS, "virtualMachineNodesStatus"]):
            lacking = NEWER_VALUES.get(path)
            fitted[path] = rule | {"enum": [each for each in rule["enum"] if each not in lacking]} if lacking else rule
    assert fitted == spec_fields("capz-v1.21.3", COMMON_VERSION) == spec_fields("capz-v1.24.2", COMMON_VERSION)
