import pytest
import yaml

from nodeyard.azure.pools.agentpool import AgentPool, ManagedCluster
from nodeyard.azure.pools.aso import API_VERSION, SCHEMA
from nodeyard.azure.pools.importing.clusterapi import to_cluster_api
from nodeyard.azure.pools.importing.karpenter import to_karpenter
from nodeyard.cloudprovider.adoption.source import ClusterApiOptions, KarpenterOptions
from nodeyard.model.settings import Settings
from tests.rig.agentpools import ASSORTMENT
from tests.rig.azure import sample
from tests.shared import SHARED, needs_shared


def pool(**properties):
    return AgentPool.of("web", {"vmSize": "Standard_D4s_v5", **properties}, ManagedCluster("demo", "WestUS2"))


def karpenter(version="1.15", widen=False, **properties):
    converted = to_karpenter(
        pool(**properties), "web", KarpenterOptions(widen=widen, settings=Settings(karpenter_version=version))
    )
    reported = {finding.field for finding in converted.findings if finding.object} - {"nodeImageVersion"}
    return *(document["spec"] for document in converted.documents), reported


def test_a_spot_pool():
    spec, _, _ = karpenter(**ASSORTMENT["spot"], enableUltraSSD=True)
    assert {each["key"]: each["values"] for each in spec["template"]["spec"]["requirements"]} == {
        "karpenter.azure.com/sku-name": ["Standard_D4s_v5"],
        "karpenter.sh/capacity-type": ["spot"],
        "kubernetes.io/os": ["linux"],
        "topology.kubernetes.io/zone": ["westus2-1", "westus2-2"],
        "kubernetes.azure.com/mode": ["user"],
        "karpenter.azure.com/sku-storage-ultra-ssd": ["true"],
    }
    spot = {"key": "kubernetes.azure.com/scalesetpriority", "value": "spot", "effect": "NoSchedule"}
    assert spec["template"]["spec"]["taints"] == [{"key": "dedicated", "effect": "NoExecute"}, spot]
    assert spec["limits"] == {"nodes": "9"}
    assert karpenter(scaleSetPriority="Spot")[0]["template"]["spec"]["taints"] == [spot]


def test_a_tuned_pool():
    assert karpenter(**ASSORTMENT["tuned"])[1] == {
        "imageFamily": "AzureLinux",
        "osDiskSizeGB": 200,
        "maxPods": 60,
        "vnetSubnetID": sample.SUBNET_ID,
        "security": {"encryptionAtHost": True, "trustedLaunch": {"vtpm": True}},
        "kubelet": {"cpuCFSQuota": False, "failSwapOn": False, "podPidsLimit": 999, "containerLogMaxSize": "20Mi"},
        "linuxOSConfig": {
            "swapFileSize": "1500Mi",
            "sysctls": {"netIPv4IPLocalPortRange": "32000 60000", "netIPv4TCPKeepaliveIntvl": 30, "vmSwappiness": 0},
        },
        "tags": {"cost": "42"},
    }


@pytest.mark.parametrize(
    "typed, written, reported",
    [
        ("standard_d4ds_v5", "Standard_D4ds_v5", set()),
        ("Standard_NC4AS_T4_V3", "Standard_NC4as_T4_v3", set()),
        ("Standard_D4s_v99", "Standard_D4s_v99", set()),
        ("standard_d4s_v99", "standard_d4s_v99", {"vmSize"}),
    ],
)
def test_a_vm_size_is_written_in_azures_own_case(typed, written, reported):
    spec, _, fields = karpenter(vmSize=typed)
    assert (spec["template"]["spec"]["requirements"][0]["values"], fields) == ([written], reported)


@pytest.mark.parametrize(
    "version, is_kept, reported",
    [("1.15", True, set()), (None, True, {"securityProfile"}), ("1.14", False, {"securityProfile"})],
)
def test_trusted_launch_is_left_out_only_for_a_release_that_is_known_to_reject_it(version, is_kept, reported):
    _, spec, fields = karpenter(version, securityProfile={"enableSecureBoot": True})
    assert ("security" in spec, fields) == (is_kept, reported)


def test_no_surge_is_not_a_budget_of_nothing():
    spec, _, _ = karpenter(upgradeSettings={"maxSurge": "0", "maxUnavailable": "2"})
    assert spec["disruption"]["budgets"] == [{"nodes": "2"}]
    assert karpenter(upgradeSettings={"maxSurge": "33%"})[0]["disruption"]["budgets"] == [{"nodes": "33%"}]
    assert "budgets" not in karpenter(upgradeSettings={"maxSurge": "0%"})[0]["disruption"]


@pytest.mark.parametrize(
    "properties, field",
    [
        ({"osDiskSizeGB": 20}, "osDiskSizeGB"),
        ({"maxPods": 500}, "maxPods"),
        ({"tags": {"a<b": "c"}}, 'tags["a<b"]'),
        ({"linuxOSConfig": {"swapFileSizeMB": 10}}, "linuxOSConfig.swapFileSizeMB"),
        ({"linuxOSConfig": {"sysctls": {"vmMaxMapCount": 1}}}, "linuxOSConfig.sysctls.vmMaxMapCount"),
        ({"linuxOSConfig": {"sysctls": {"vmNew": 1}}}, "linuxOSConfig.sysctls.vmNew"),
        ({"podSubnetID": "id"}, "podSubnetID"),
        ({"nodeTaints": ["a=b:NoSchedule", "a=c:NoSchedule"]}, "nodeTaints[a=c]"),
        ({"count": 0}, "count"),
        ({"localDNSProfile": {"mode": "Required"}}, "localDNSProfile"),
        ({"nodeTaints": ["no effect"]}, "nodeTaints[no effect]"),
    ],
)
def test_what_the_node_class_rejects_is_dropped_and_named(properties, field):
    assert karpenter(**properties)[1:] == ({"imageFamily": "Ubuntu"}, {field})


@pytest.mark.parametrize(
    "family, trusted, becomes, field",
    [
        ("Ubuntu2204", True, "Ubuntu2204", None),
        ("Ubuntu2204", False, "Ubuntu", "osSKU"),
        ("Ubuntu2404", True, "Ubuntu", "osSKU"),
        ("AzureLinux", True, "AzureLinux", "securityProfile"),
    ],
)
def test_fips_is_always_kept(family, trusted, becomes, field):
    _, spec, reported = karpenter(osSKU=family, enableFIPS=True, securityProfile={"enableVTPM": trusted})
    assert (spec["fipsMode"], spec["imageFamily"], reported) == ("FIPS", becomes, {"enableFIPS", field} - {None})


@pytest.mark.parametrize("field, value", [("mode", "Gateway"), ("workloadRuntime", "WasmWasi"), ("osSKU", "Flatcar")])
def test_pools_that_karpenter_cannot_launch_are_skipped(field, value):
    assert karpenter(**{field: value}) == ({field},)


def test_ids_become_references():
    properties = {
        "hostGroupID": "h",
        "creationData": {"sourceResourceId": "s"},
        "networkProfile": {
            "applicationSecurityGroups": ["a"],
            "allowedHostPorts": [{"portStart": 1, "protocol": "SCTP"}],
        },
    }
    converted = to_cluster_api(pool(**properties), "web", ClusterApiOptions("nodeyard"))
    assert converted.documents[1]["spec"]["resources"][0]["spec"] == {
        "azureName": "web",
        "owner": {"name": "demo"},
        "vmSize": "Standard_D4s_v5",
        "hostGroupReference": {"armId": "h"},
        "creationData": {"sourceResourceReference": {"armId": "s"}},
        "networkProfile": {
            "applicationSecurityGroupsReferences": [{"armId": "a"}],
            "allowedHostPorts": [{"portStart": 1}],
        },
    }
    assert converted.findings[0].field == "networkProfile.allowedHostPorts.protocol"


@needs_shared
def test_our_table_of_the_operators_fields_is_the_real_schema():
    def compare(table, schema, apart=()):
        fields = schema.get("items", schema)["properties"]
        assert {rule if isinstance(rule, str) else key for key, rule in table.items()} == fields.keys() - set(apart)
        for key, rule in table.items():
            if isinstance(rule, dict):
                compare(rule, fields[key])
            elif not isinstance(rule, str):
                assert set(rule if isinstance(rule, tuple) else ()) == set(fields[key].get("enum", ())), key
                bounds = (rule[0], rule[-1]) if isinstance(rule, range) else (None, 2**31 - 1)
                assert bounds == (fields[key].get("minimum"), fields[key].get("maximum", 2**31 - 1)), key

    text = (SHARED / "schemas/containerservice.azure.com_managedclustersagentpools.yaml").read_text()
    (version,) = (each for each in yaml.load(text, yaml.CSafeLoader)["spec"]["versions"] if each["name"] == API_VERSION)
    apart = ("azureName", "owner", "count", "orchestratorVersion", "operatorSpec", "virtualMachineNodesStatus")
    compare(SCHEMA, version["schema"]["openAPIV3Schema"]["properties"]["spec"], apart)


def capi(provider_version=None, **properties):
    options = ClusterApiOptions("nodeyard", provider_version=provider_version)
    converted = to_cluster_api(pool(**properties), "web", options)
    front, infrastructure = converted.documents
    return front, infrastructure["spec"]["resources"][0], {each.field for each in converted.findings if each.object}


def test_an_agent_pool_of_single_virtual_machines_keeps_its_scale_entries():
    profile = {"scale": {"manual": [{"size": "Standard_D2s_v5", "count": 2}, {"size": "Standard_D4s_v5", "count": 1}]}}
    front, resource, reported = capi((1, 24), virtualMachinesProfile=profile)
    assert (resource["spec"]["virtualMachinesProfile"], front["spec"]["replicas"], reported) == (profile, 3, set())


def test_an_autoscaled_pool_of_single_virtual_machines_has_its_size_bounds_and_count():
    size = "Standard_E4s_v5"
    properties = {
        "vmSize": None,
        "type": "VirtualMachines",
        "virtualMachinesProfile": {"scale": {"autoscale": [{"size": size, "minCount": 2, "maxCount": 20}]}},
        "virtualMachineNodesStatus": [{"size": size, "count": 12}],
    }
    spec, _, reported = karpenter(**properties)
    assert (spec["template"]["spec"]["requirements"][0]["values"], spec["limits"]) == ([size], {"nodes": "20"})
    assert reported == {"minCount", "enableAutoScaling"}
    front, resource, reported = capi((1, 24), **properties)
    assert front["spec"]["replicas"] == 12
    assert front["metadata"]["annotations"]["cluster.x-k8s.io/replicas-managed-by"] == "aks"
    assert resource["spec"]["virtualMachinesProfile"] == {"scale": {"manual": [{"size": size, "count": 12}]}}
    assert reported == {"virtualMachinesProfile.scale.autoscale"}
    assert capi(**properties)[1]["spec"]["vmSize"] == size


@pytest.mark.parametrize(
    "release, version, reported",
    [
        (None, "v1api20240901", {"gpuProfile", "osSKU"}),
        ((1, 23), "v1api20240901", {"gpuProfile", "osSKU"}),
        ((1, 24), "v1api20250801", set()),
    ],
)
def test_the_api_version_is_one_that_the_release_serves(release, version, reported):
    unchosen = {"upgradeSettings": {"maxUnavailable": "0"}, "securityProfile": {"sshAccess": "LocalUser"}}
    _, resource, fields = capi(release, gpuProfile={"driver": "None"}, osSKU="AzureLinux3", **unchosen)
    assert (resource["apiVersion"], fields) == (f"containerservice.azure.com/{version}", reported)
    assert {"gpuProfile", "osSKU", *unchosen} & resource["spec"].keys() == (
        set() if reported else {"gpuProfile", "osSKU", *unchosen}
    )


def test_a_pool_without_zones_stays_in_none():
    terms = karpenter()[0]["template"]["spec"]["requirements"]
    assert {"key": "karpenter.azure.com/placement-scope", "operator": "In", "values": ["regional"]} in terms


def test_local_dns_is_carried():
    override = {
        "queryLogging": "Error",
        "protocol": "PreferUDP",
        "forwardPolicy": "Sequential",
        "maxConcurrent": 1000,
        "serveStale": "Immediate",
    }
    seconds = {"cacheDurationInSeconds": 3600, "serveStaleDurationInSeconds": 0}
    destinations = {".": "VnetDNS", "cluster.local": "ClusterCoreDNS"}
    zones = {zone: override | seconds | {"forwardDestination": to} for zone, to in destinations.items()}
    profile = {"mode": "Required", "state": "Enabled", "vnetDNSOverrides": zones, "kubeDNSOverrides": zones}
    _, spec, reported = karpenter(localDNSProfile=profile)
    durations = {"cacheDuration": "3600s", "serveStaleDuration": "0s"}
    written = [override | durations | {"zone": zone, "forwardDestination": to} for zone, to in destinations.items()]
    assert spec["localDNS"] == {"mode": "Required", "vnetDNSOverrides": written, "kubeDNSOverrides": written}
    assert reported == set()


@pytest.mark.parametrize(
    "vm_size, expected",
    [
        ("Standard_D4s_v5", "arch In amd64, sku-family In D, sku-storage-premium-capable In true, sku-version Gt 4"),
        ("Standard_E4ps_v5", "arch In arm64, sku-family In E, sku-storage-premium-capable In true, sku-version Gt 4"),
        ("Standard_DS2_v2", "arch In amd64, sku-family In D, sku-storage-premium-capable In true, sku-version Gt 1"),
        ("Standard_F4", "arch In amd64, sku-family In F"),
        (
            "Standard_NC4as_T4_v3",
            "arch In amd64, sku-family In N, sku-gpu-name In T4, sku-storage-premium-capable In true, sku-version Gt 2",
        ),
        (
            "Standard_NC6s_v3",
            "arch In amd64, sku-family In N, sku-series In NCs_v3, sku-storage-premium-capable In true, "
            "sku-version Gt 2",
        ),
        ("Standard_D4s_v99", "sku-name In Standard_D4s_v99"),
    ],
)
def test_widening(vm_size, expected):
    spec, _, reported = karpenter(widen=True, vmSize=vm_size)
    terms = [
        f"{each['key'].partition('/')[2]} {each['operator']} {' '.join(each['values'])}"
        for each in spec["template"]["spec"]["requirements"]
    ]
    assert ", ".join(term for term in terms if term.startswith(("arch", "sku-"))) == expected
    assert reported == ({"vmSize"} if "sku-name" in expected else set())
