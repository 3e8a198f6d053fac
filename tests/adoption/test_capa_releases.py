"""A real API server accepts what `import eks` prints, under the CRD of each supported release of CAPA."""

import pytest
import yaml

from nodeyard.manifests.formats.writing import dump_manifests
from tests.rig.kubernetes.control_plane import ControlPlane
from tests.rig.providers import needs_providers, provider_file

pytestmark = needs_providers
GROUP = "infrastructure.cluster.x-k8s.io"
RELEASES = {"old": "capa-v2.9.3", "new": "capa-v2.11.1"}


@pytest.fixture(scope="module")
def cp(tmp_path_factory):
    """Both releases' CRDs have one name, so each is served under a group of its own."""
    crds = []
    for name, release in RELEASES.items():
        path = provider_file(release, f"config/crd/bases/{GROUP}_awsmanagedmachinepools.yaml")
        crds.append(yaml.load(path.read_text().replace(GROUP, f"{name}.example.com"), yaml.CSafeLoader))
    with ControlPlane(tmp_path_factory.mktemp("kube"), scheduler=False, controller_manager=False) as plane:
        plane.install_crds(*crds)
        yield plane


def test_strict_validation(nodeyard, cp, eks):
    eks.add_assortment().add_oddities()
    reply = eks.aws.admin("eks:DescribeNodegroup", clusterName="demo", nodegroupName="plain")
    reply["nodegroup"]["nodeRepairConfig"] = {"enabled": True}
    eks.aws.handlers["eks:DescribeNodegroup"] = lambda call: (
        {"nodegroup": reply["nodegroup"]} if call.params["nodegroupName"] == "plain" else eks.aws.forward(call)
    )
    for flags, servers in (((), ["old", "new"]), (("--provider-version", "2.11"), ["new"])):
        pools = [each for each in nodeyard("import", "eks", "demo", *flags).documents if each["kind"] != "MachinePool"]
        assert len(pools) == 11
        assert ("httpProtocolIpv6" in str(pools)) == ("nodeRepairConfig" in str(pools)) == bool(flags)
        for name in servers:
            text = dump_manifests(each | {"apiVersion": f"{name}.example.com/v1beta2"} for each in pools)
            created = cp.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", input=text).stdout
            assert len(created.splitlines()) == len(pools)
