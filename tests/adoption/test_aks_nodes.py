"""Every node that the imported manifests would launch is like its agent pool's, as the launches themselves show."""

import json
import re

from nodeyard.apis.labels import ON_DEMAND
from tests.rig.aws.account import CA_BUNDLE
from tests.rig.azure import sample

KEY = f"{sample.ROOT}/resourceGroups/keys/providers/Microsoft.Compute/diskEncryptionSets/own"
POOLS = {
    "web": {"maxPods": 75, "nodeLabels": {"tier": "web"}, "availabilityZones": ["1", "3"], "tags": {"owner": "shop"}},
    "batch": {"scaleSetPriority": "Spot", "nodeTaints": ["queue=low:NoExecute"], "osSKU": "AzureLinux"},
    "vault": {"enableEncryptionAtHost": True, "osDiskSizeGB": 64, "nodeTaints": ["secret=yes:NoSchedule"]},
}


def test_every_launch_has_its_pools_labels_taints_pod_limit_and_disk_key(nodeyard, arm):
    arm.get(sample.CLUSTER_ID)["properties"]["diskEncryptionSetID"] = KEY
    for name, properties in POOLS.items():
        arm.add(sample.agent_pool(name, **properties))
    imported = nodeyard("import", "aks", sample.CLUSTER, "-g", sample.GROUP, "--to", "karpenter")
    live = ("--live", "--cluster-name=demo", f"--cluster-ca-bundle={CA_BUNDLE}")
    plan = json.loads(nodeyard("plan", "-", "-o", "json", *live, stdin=imported.stdout).stdout)
    planned = {pool["name"]: pool["launches"] for pool in plan["pools"]}
    for name, properties in POOLS.items():
        old = sample.agent_pool(name, **properties)["properties"]
        (launch,) = planned[name]
        boot, machine = launch["userData"], launch["request"]["properties"]
        spot = (
            [] if launch["capacityTypes"] == [ON_DEMAND] else ["kubernetes.azure.com/scalesetpriority=spot:NoSchedule"]
        )
        taints = set(re.search(r"--register-with-taints=([^\s\"']+)", boot)[1].split(","))
        assert {each for each in taints if not each.startswith("karpenter.sh/")} == {*old.get("nodeTaints", []), *spot}
        assert bool(spot) == ("scaleSetPriority" in old)
        assert all(f"{key}={value}" in boot for key, value in old.get("nodeLabels", {}).items())
        assert re.search(r"--max-pods=(\d+)", boot)[1] == str(old["maxPods"])
        disk = machine["storageProfile"]["osDisk"]
        assert (disk["diskSizeGB"], disk["managedDisk"]["diskEncryptionSet"]["id"]) == (old["osDiskSizeGB"], KEY)
        assert machine.get("securityProfile", {}).get("encryptionAtHost") == old.get("enableEncryptionAtHost")
        assert launch["request"]["tags"].items() >= old.get("tags", {}).items()
        assert ("zones" in launch["request"]) == ("availabilityZones" in old)
