"""Each role in deploy/azure is enough for its commands, and holds no action that they do not take."""

import json
from pathlib import Path

from nodeyard.azure.cloud import Azure
from nodeyard.cloudprovider.adoption.source import ClusterAddress, ReadOptions
from tests.rig.azure import sample
from tests.rig.azure.leader import Leader, claim, node_class, settings

ROOT = Path(__file__).parents[3]
KEY = f"{sample.IN_NODE_GROUP}/Microsoft.Compute/diskEncryptionSets/own-key"


def role(name):
    return set(json.loads((ROOT / "deploy" / "azure" / f"{name}.json").read_text())["Actions"])


def taken(arm):
    return {action for call in arm.calls for action in call.actions}


def test_reading_facts(arm):
    arm.role = role("read")
    Azure().connect(settings()).read_facts([node_class()])
    subnet = sample.bring_own_network(arm)
    del arm.get(sample.CLUSTER_ID)["identity"]
    Azure().connect(settings(gallery="shared")).read_facts([node_class(vnetSubnetID=subnet)])
    assert taken(arm) == role("read")


def test_importing(arm):
    arm.role = role("import")
    Azure().pool_source.read(ClusterAddress(name=sample.CLUSTER, resource_group=sample.GROUP), ReadOptions("karpenter"))
    assert taken(arm) == role("import")


def test_the_operator(arm):
    arm.role = role("read") | role("nodes")
    sample.bring_own_network(arm)
    leader = Leader(disk_encryption_set=KEY, provision_mode="bootstrappingclient")
    provider_id = leader.launch().provider_id
    leader.instances.update(provider_id, claim(), node_class(tags={"new": "1"}))
    leader.instances.list()
    arm.add({"id": f"{sample.INTERFACES}/aks-leaked", "tags": arm.interfaces[0]["tags"]})
    leader.sweep_twice()
    leader.delete(provider_id)
    assert taken(arm) - role("read") == role("nodes")


def test_the_manual_names_every_role():
    page = (ROOT / "docs" / "permissions.md").read_text()
    assert [
        file.name for file in (ROOT / "deploy" / "azure").iterdir() if f"deploy/azure/{file.name}" not in page
    ] == []
