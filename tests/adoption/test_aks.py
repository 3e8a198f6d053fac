"""`import aks` against the loopback Azure Resource Manager."""

import json
import re

import pytest

from nodeyard.azure.settings import ARM_VARIABLE, AUTHORITY_VARIABLE
from tests.rig.agentpools import ASSORTMENT, add_assortment
from tests.rig.azure import sample
from tests.rig.azure.wire import Refusal
from tests.shared import ROOT

IMPORT = ("import", "aks", sample.CLUSTER, "--resource-group", sample.GROUP)


@pytest.fixture
def aks(arm):
    return add_assortment(arm)


def test_every_pool_becomes_observe_only_cluster_api_objects(nodeyard, aks):
    run = nodeyard(*IMPORT)
    pools, infrastructure = run.specs("MachinePool"), run.specs("AzureASOManagedMachinePool")
    assert list(pools) == list(infrastructure) == [f"demo-{name}" for name in sorted([*ASSORTMENT, "system"])]
    assert [pools[f"demo-{name}"]["replicas"] for name in ("spot", "tuned", "mixed")] == [0, 2, 3]
    for name, spec in infrastructure.items():
        (resource,) = spec["resources"]
        assert resource["metadata"] == {
            "name": name,
            "annotations": {"serviceoperator.azure.com/reconcile-policy": "skip"},
        }
        assert resource["spec"]["owner"] == {"name": "demo"}
        assert resource["spec"].keys().isdisjoint({"count", "orchestratorVersion", "provisioningState"})
        assert pools[name]["template"]["spec"]["version"] == f"v{sample.KUBERNETES_VERSION}"
    tuned = infrastructure["demo-tuned"]["resources"][0]["spec"]
    assert tuned["vnetSubnetReference"] == {"armId": sample.SUBNET_ID}
    assert tuned["linuxOSConfig"] == ASSORTMENT["tuned"]["linuxOSConfig"]
    assert run.stdout.count("cluster.x-k8s.io/replicas-managed-by: aks") == 1
    assert "agentpool/noble: osSKU is not carried over" in run.stderr
    assert "agentpool/noble: the pool is Creating" in run.stderr
    assert "agentpool/fips: the pool is Deleting" in run.stderr
    assert "null" not in run.stdout
    assert aks.writes == []


def test_to_karpenter_skips_what_cannot_launch_and_says_what_differs(nodeyard, aks):
    run = nodeyard(*IMPORT, "--to", "karpenter", "--pool", "*")
    assert (
        list(run.specs("NodePool"))
        == list(run.specs("AKSNodeClass"))
        == ["fips", "mixed", "noble", "spot", "system", "tuned"]
    )
    for warning in (
        "agentpool/win: the pool is skipped",
        "agentpool/system: this is a system pool",
        "agentpool/spot: spotMaxPrice is not carried over",
        "agentpool/spot: nodeLabels[accelerator] is not carried over",
        "agentpool/spot: upgradeSettings.drainTimeoutInMinutes is not carried over",
        "agentpool/tuned: an AKSNodeClass cannot pin AKSAzureLinux-V3gen2-202609.03.0",
        "agentpool/tuned: networkProfile.applicationSecurityGroups is not carried over",
    ):
        assert warning in run.stderr


def test_a_property_that_azure_adds_later_is_reported(nodeyard, arm):
    arm.add(sample.agent_pool("next", warpProfile={"factor": 9}))
    for target in ("capi", "karpenter"):
        assert "agentpool/next: warpProfile.factor is not carried over" in nodeyard(*IMPORT, "--to", target).stderr


def test_250_pools_over_several_pages(nodeyard, arm):
    for number in range(249):
        arm.add(sample.agent_pool(f"p{number}"))
    arm.page_size = 60
    assert len(nodeyard(*IMPORT).specs("MachinePool")) == 250
    assert sum(call.path.endswith("/agentPools") for call in arm.calls) == 5


def test_a_failed_page_prints_nothing(nodeyard, aks):
    aks.fail("denied", nth=2)
    run = nodeyard(*IMPORT, status=3)
    assert run.stdout == ""
    assert "cannot list the agent pools of 'demo'" in run.stderr


@pytest.mark.parametrize("body", [{}, {"value": None}, []])
def test_a_page_without_a_list_is_not_the_end_of_the_pools(nodeyard, aks, body):
    spoiled = Refusal(200, "", "")
    spoiled.reply.body = body
    aks.fail(spoiled, nth=2)
    assert "holds no list" in nodeyard(*IMPORT, status=3).stderr


def test_an_unknown_cluster_is_named_with_its_place(nodeyard, arm):
    run = nodeyard("import", "aks", "other", "-g", sample.GROUP, status=3)
    assert f"no AKS cluster 'other' in resource group '{sample.GROUP}'" in run.stderr


def test_flags_say_where_azure_and_the_subscription_are(nodeyard, arm, monkeypatch):
    flags = [f"--subscription={sample.SUBSCRIPTION}"]
    monkeypatch.setenv("AZURE_SUBSCRIPTION_ID", sample.TENANT)
    for flag, variable in (("azure-arm-endpoint", ARM_VARIABLE), ("azure-authority-host", AUTHORITY_VARIABLE)):
        flags.append(f"--{flag}={arm.environment[variable]}")
        monkeypatch.setenv(variable, "unset://no-server")
    assert list(nodeyard(*IMPORT, *flags).specs("MachinePool")) == ["demo-system"]


def test_the_documented_role_is_enough_and_no_more(nodeyard, arm):
    role = json.loads(re.findall(r"```json\n(.*?)```", (ROOT / "docs/import.md").read_text(), re.DOTALL)[1])
    arm.role = set(role["Actions"])
    nodeyard(*IMPORT)
    assert {action for call in arm.calls for action in call.actions} == arm.role


def test_what_the_cluster_sets_for_its_nodes_is_carried_or_said_once(nodeyard, aks):
    key = f"{sample.ROOT}/resourceGroups/keys/providers/Microsoft.Compute/diskEncryptionSets/own"
    profile = {"scale-down-unneeded-time": "25m", "expander": "priority", "scan-interval": "10s"}
    aks.get(sample.CLUSTER_ID)["properties"] |= {
        "diskEncryptionSetID": key,
        "autoScalerProfile": profile,
        "httpProxyConfig": {"httpsProxy": "https://proxy.example:3128"},
    }
    run = nodeyard(*IMPORT, "--to", "karpenter")
    assert {spec["disruption"]["consolidateAfter"] for spec in run.specs("NodePool").values()} == {"25m"}
    for words in ("NODE_OSDISK_DISKENCRYPTIONSET_ID", "autoScalerProfile.", "autoScalerProfile.expander", "HTTP proxy"):
        assert run.stderr.count(words) == 1


def test_a_pool_that_cannot_be_read_stops_no_other(nodeyard, arm):
    arm.add(sample.agent_pool("broken", maxPods="many"))
    run = nodeyard(*IMPORT, status=3)
    assert list(run.specs("MachinePool")) == ["demo-system"]
    assert "agentpool/broken: the pool could not be read" in run.stderr
    nodeyard(*IMPORT, "--skip-pool", "broken")


def test_the_old_nodes_stand_beside_the_new_and_the_system_pool_stays(nodeyard, arm):
    arm.get(sample.CLUSTER_ID)["properties"]["diskEncryptionSetID"] = f"{sample.ROOT}/sets/own"
    arm.add(sample.agent_pool("web", maxPods=30, enableEncryptionAtHost=True))
    run = nodeyard(*IMPORT, "--to", "karpenter", "--widen")
    assert list(run.specs("NodePool")) == ["web"]
    said = " ".join(run.stderr.split())
    # Of 14.8 GiB, AKS keeps 20 MiB a pod, 50 and 100 more; Karpenter 2,662 MiB and 750 more.
    assert "old 30 pods, 3860m CPU, 14.1Gi memory" in said
    assert "new 30 pods, 3860m CPU, 11.5Gi memory" in said
    assert "new os 128Gi key own; host cache encrypted" in said
    listed = " ".join(nodeyard(*IMPORT, "--to", "karpenter").stderr.split())
    assert "both os 128Gi Managed key own; host cache encrypted" in listed
