"""Each row of the two tables of edits, on an edit that reaches it."""

from functools import cache

import pytest

from nodeyard.azure.managedpools.asoschema import VERSIONS, agent_pool_spec
from nodeyard.azure.managedpools.kinds import AsoManagedPoolKind, AzureManagedPoolKind
from nodeyard.azure.managedpools.schema import MANAGED_POOL_SPEC, PATCHES
from nodeyard.planning.diff.clusterapi.edits import managed_edits
from tests.azure.managedpools.kit import PREFIX, SIZE, aso, capz, control_plane, patches, web
from tests.azure.plans import account, sku

FACTS = account(sku(SIZE))
PREVIEW = "v1api20240402preview"
WINDOWS = {"osType": "Windows"}
ONE, OTHER = ({"armId": f"{PREFIX}/things/{name}"} for name in ("one", "other"))
IN_PLACE, REPLACE, MAY_REPLACE, REFUSED, NOT_COMPARED = "in-place", "replace", "may-replace", "refused", "not compared"


def machines(size, count):
    return {"vmSize": None, "virtualMachinesProfile": {"scale": {"manual": [{"size": size, "count": count}]}}}


def added(effect, **fields):
    return [({}, {key: value}, effect) for key, value in fields.items()]


OF_AGENT_POOL = [
    *added(IN_PLACE, mode="System", nodeLabels={"a": "b"}, nodeTaints=["a=b:NoSchedule"], tags={"a": "b"}),
    *added(IN_PLACE, enableAutoScaling=True, minCount=1, maxCount=3, scaleDownMode="Deallocate"),
    *added(IN_PLACE, upgradeSettings={"maxSurge": "1"}, securityProfile={"sshAccess": "Disabled"}),
    *added(IN_PLACE, networkProfile={"allowedHostPorts": [{"portStart": 1}]}),
    *added(IN_PLACE, networkProfile={"applicationSecurityGroupsReferences": [ONE]}),
    *added(IN_PLACE, operatorSpec={"secretExpressions": [{"name": "a", "value": "b"}]}),
    *added(IN_PLACE, osSKU="Ubuntu2204", vmSize=SIZE.lower()),
    *added(REPLACE, osSKU="AzureLinux", enableFIPS=True, powerState={"code": "Stopped"}),
    *added(REPLACE, securityProfile={"enableVTPM": True}),
    *added(REPLACE, securityProfile={"enableSecureBoot": True}),
    *added(MAY_REPLACE, creationData={"sourceResourceReference": ONE}, capacityReservationGroupReference=ONE),
    *added(REFUSED, azureName="other", owner={"name": "other"}, vmSize="Standard_D8ds_v5", osType="Windows"),
    *added(REFUSED, availabilityZones=["1"], scaleSetPriority="Spot", spotMaxPrice=0.5),
    *added(REFUSED, scaleSetEvictionPolicy="Deallocate", enableEncryptionAtHost=True, enableUltraSSD=True),
    *added(REFUSED, enableNodePublicIP=True, nodePublicIPPrefixReference=ONE, podSubnetReference=ONE),
    *added(REFUSED, kubeletConfig={"podMaxPids": 9}, kubeletDiskType="Temporary", linuxOSConfig={"swapFileSizeMB": 9}),
    *added(REFUSED, hostGroupReference=ONE, proximityPlacementGroupReference=ONE, gpuInstanceProfile="MIG1g"),
    *added(REFUSED, gpuProfile={"driver": "None"}, windowsProfile={"disableOutboundNat": True}),
    *added(REFUSED, networkProfile={"nodePublicIPTags": [{"tag": "a"}]}),
    *added(NOT_COMPARED, maxPods=50, osDiskSizeGB=64, osDiskType="Managed", vnetSubnetReference=ONE, mode="Gateway"),
    ({"maxPods": 30}, {"maxPods": 50}, REFUSED),
    ({"osDiskSizeGB": 30}, {"osDiskSizeGB": 64}, REFUSED),
    ({"osDiskType": "Managed"}, {"osDiskType": "Ephemeral"}, REFUSED),
    ({"vnetSubnetReference": ONE}, {"vnetSubnetReference": OTHER}, REFUSED),
    ({"osSKU": "AzureLinux"}, {}, MAY_REPLACE),
    (WINDOWS | {"osSKU": "Windows2019"}, WINDOWS | {"osSKU": "Windows2022"}, REFUSED),
    (WINDOWS, WINDOWS | {"enableFIPS": True}, REFUSED),
    ({"powerState": {"code": "Stopped"}}, {}, IN_PLACE),
    (machines(SIZE, 1), machines(SIZE, 2), IN_PLACE),
    (machines(SIZE, 1), machines("Standard_D8ds_v5", 1), REPLACE),
]
OF_MANAGED_POOL = [
    *added(REFUSED, name="other", osType="Windows", sku="Standard_D8ds_v5", osDiskSizeGB=64, osDiskType="Ephemeral"),
    *added(REFUSED, maxPods=30, availabilityZones=["1"], scaleSetPriority="Regular", enableUltraSSD=False),
    *added(REFUSED, enableNodePublicIP=False, nodePublicIPPrefixID="p", kubeletConfig={"podMaxPids": 9}),
    *added(REFUSED, kubeletDiskType="OS", linuxOSConfig={"swapFileSizeMB": 9}),
    *added(REFUSED, enableEncryptionAtHost=True, spotMaxPrice="0.5"),
    *added(IN_PLACE, enableFIPS=False, enableEncryptionAtHost=False, mode="System", nodeLabels={"a": "b"}),
    *added(IN_PLACE, taints=[{"key": "a", "value": "b", "effect": "NoSchedule"}], additionalTags={"a": "b"}),
    *added(IN_PLACE, scaling={"minSize": 1, "maxSize": 3}, scaleDownMode="Deallocate", providerIDList=["a"]),
    *added(MAY_REPLACE, enableFIPS=True),
    *added(NOT_COMPARED, subnetName="one"),
    ({"subnetName": "one"}, {"subnetName": "other"}, REFUSED),
    ({"enableFIPS": False}, {"enableFIPS": True}, REFUSED),
    ({"enableEncryptionAtHost": False}, {}, REFUSED),
    ({}, patches({"osSKU": "AzureLinux"}), REPLACE),
    (patches({"upgradeSettings": {"maxSurge": "1"}}), patches({"upgradeSettings": {"maxSurge": "2"}}), IN_PLACE),
]


def embedded_version(version):
    return aso({"orchestratorVersion": version}, version=None)


def annotated(objects):
    objects[1]["spec"]["resources"][0]["metadata"]["annotations"] = {"a": "b"}
    return objects


EDITS = [
    (aso(), annotated(aso()), IN_PLACE),
    *((aso(old), aso(new), effect) for old, new, effect in OF_AGENT_POOL),
    *((capz(old), capz(new), effect) for old, new, effect in OF_MANAGED_POOL),
    *((make(), make(replicas=3), IN_PLACE) for make in (aso, capz)),
    *((make(), make(failureDomains=["1"]), IN_PLACE) for make in (aso, capz)),
    *((make(), make(version="v1.34.0"), REPLACE) for make in (aso, capz)),
    *((make(), make(version=None), IN_PLACE) for make in (aso, capz)),
    *((make(version=None), make(), MAY_REPLACE) for make in (aso, capz)),
    (aso(), aso(version="v1.33.3"), REFUSED),
    (capz(), capz(version="v1.33.3"), IN_PLACE),
    (embedded_version("1.33.1"), embedded_version("1.33.2"), REPLACE),
    (embedded_version("1.33.1"), embedded_version("1.32"), REFUSED),
    (embedded_version("1.33.1"), embedded_version("1.33"), IN_PLACE),
    (embedded_version("1.33"), embedded_version("1.33.2"), MAY_REPLACE),
    (aso({"count": 1}, replicas=None), aso({"count": 3}, replicas=None), IN_PLACE),
    (aso(), aso({"vmSize": "Standard_D8ds_v5"}, inner_name="other"), REPLACE),
    (aso(api="v1api20240901"), aso(), IN_PLACE),
    (aso(api=PREVIEW), aso({"artifactStreamingProfile": {"enabled": True}}, api=PREVIEW), REPLACE),
    (aso(api=PREVIEW), aso({"nodeInitializationTaints": ["a=b:NoSchedule"]}, api=PREVIEW), IN_PLACE),
    (aso(api="v1api20210501"), aso({"proximityPlacementGroupID": "a"}, api="v1api20210501"), REFUSED),
    (
        [*aso(), *control_plane(aso, system=False, networkPlugin="azure")],
        [*aso({"maxPods": 30}), *control_plane(aso, system=False, networkPlugin="azure")],
        IN_PLACE,
    ),
]


def changes(old, new):
    return [edit.change for edit in managed_edits(web(old, FACTS), web(new, FACTS))]


@cache
def changes_of(case):
    return changes(*EDITS[case][:2])


def effect_of(change):
    if change.source is None:
        return NOT_COMPARED
    return REFUSED if change.refused else {True: REPLACE, None: MAY_REPLACE, False: IN_PLACE}[change.replaces]


@pytest.mark.parametrize("case", range(len(EDITS)))
def test_an_edit_has_its_effect(case):
    assert {effect_of(change) for change in changes_of(case)} == {EDITS[case][2]}, EDITS[case]


@pytest.mark.parametrize("kind", [AsoManagedPoolKind(), AzureManagedPoolKind()], ids=["aso", "capz"])
def test_every_row_is_reached_by_an_edit(kind):
    """The rows for patches are those of the embedded pool, under another prefix."""
    of_kind = [case for case, (old, _, _) in enumerate(EDITS) if old[1]["kind"] == kind.model.KIND]
    found = [change for case in of_kind for change in changes_of(case)]
    missed = [
        row
        for row in kind.edit_rules
        if not row.field.startswith(PATCHES)
        and not any(
            row.field in each.field and (each.reason, each.source) == (row.reason, row.source) for each in found
        )
    ]
    assert not missed


def test_only_fields_whose_effect_no_source_gives_have_no_row():
    def without_row(kind, schemas, prefix):
        covered = {row.field.removeprefix(prefix).partition(".")[0] for row in kind.edit_rules}
        fields = {field.replace("IDReference", "Reference") for each in schemas for field in each.__struct_fields__}
        return sorted(fields - covered)

    assert without_row(AzureManagedPoolKind(), [MANAGED_POOL_SPEC], "") == []
    assert without_row(AsoManagedPoolKind(), map(agent_pool_spec, VERSIONS), "spec.") == [
        "enableCustomCATrust",
        "gatewayProfile",
        "messageOfTheDay",
        "podIPAllocationMode",
        "type",
        "virtualMachineNodesStatus",
        "workloadRuntime",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (capz(), capz({"name": "web", "osType": "Linux", "osDiskType": "Managed", "availabilityZones": []})),
        (capz({"availabilityZones": ["1", "2"]}), capz({"availabilityZones": ["2", "1"]})),
        (capz({"spotMaxPrice": "0.5"}), capz({"spotMaxPrice": "500m"})),
        (
            capz(patches({"osSKU": "Ubuntu", "mode": "User"})),
            capz(patches({"osSKU": "AzureLinux"}, {"osSKU": "Ubuntu"})),
        ),
        (aso(), aso({"azureName": "web", "mode": "User", "enableFIPS": False, "count": 2, "nodeLabels": {}})),
    ],
)
def test_another_way_to_write_the_same_pool_is_no_edit(old, new):
    assert changes(old, new) == []
