import base64
import json
import logging
import traceback
from collections import Counter

import pytest

from nodeyard.azure.api.endpoints import Endpoints
from nodeyard.azure.api.launch.choice import options_of
from nodeyard.azure.settings import AzureSettings
from nodeyard.cloudprovider.instances import InsufficientCapacityError
from nodeyard.util.errors import CloudError
from nodeyard.util.parallel import parallel_map
from tests.rig.azure import sample
from tests.rig.azure.arm import GALLERY_TOKEN, TOKEN_PLACEHOLDER
from tests.rig.azure.leader import CLUSTER_UID, TOKEN, Deposed, Leader, claim, node_class
from tests.rig.azure.wire import Refusal

MACHINE, INTERFACE = f"{sample.MACHINES}/aks-one", f"{sample.INTERFACES}/aks-one"
BILLING, SCRIPT = "computeAksLinuxBilling", "cse-agent-karpenter"
SERVICE = {"provision_mode": "bootstrappingclient"}
BOTH = ("spot", "on-demand")
FAMILY_QUOTA = "exceeding approved standardDSv5Family Cores quota. Current Limit: {}, Current Usage: 0"


def offering_of(instance):
    return instance.instance_type.removeprefix("Standard_"), instance.zone.rpartition("-")[2], instance.capacity_type


def vm_puts(arm):
    return [call for call in arm.writes if call.method == "PUT" and call.path.lower() == MACHINE.lower()]


def test_a_launch_makes_the_interface_the_instance_and_its_extension(arm, leader):
    wanted, plan, facts = leader.plan(claim(zones=["2"]), node_class(tags={"team/name": "a"}))
    instance = leader.instances.launch(wanted, plan, facts)
    assert [call.path for call in arm.writes] == [INTERFACE, MACHINE, f"{MACHINE}/extensions/{BILLING}"]
    assert instance.provider_id == f"azure://{MACHINE}".replace(sample.NODE_GROUP, sample.NODE_GROUP.lower())
    assert (offering_of(instance), instance.image_id) == (("D2s_v5", "2", "on-demand"), plan.launches[0].image.id)
    assert (instance.owned, instance.cluster_uid, instance.claim_name) == (True, CLUSTER_UID, "one")
    assert instance.labels["karpenter.azure.com/placement-scope"] == "zonal"
    for call in arm.writes:
        assert {"team_name": "a", "nodeyard_owner": "demo", "nodeyard_claim-uid": "uid-one"}.items() <= call.body[
            "tags"
        ].items()


def test_what_is_launched_is_what_the_plan_shows_but_for_the_token(arm, leader):
    wanted, plan, facts = leader.plan(claim(zones=["2"]))
    leader.instances.launch(wanted, plan, facts)
    (launch,) = plan.launches
    assert arm.custom_data(arm.get(MACHINE)) == launch.user_data.replace("'<set at launch>'", TOKEN)
    assert TOKEN not in launch.user_data
    sent, shown = arm.sent[MACHINE.lower()], json.loads(json.dumps(launch.request))
    for body in (sent, shown):
        del body["properties"]["osProfile"]["customData"], body["tags"]
    assert sent == shown


def test_the_cheapest_that_fits_goes_first_and_nodeclaims_spread_over_zones(leader):
    wanted, plan, _ = leader.plan(claim(sizes=None, capacity=BOTH, resources={"requests": {"cpu": "5"}}))
    first = [(size, offering.capacity_type, offering.zone == "0") for size, offering in options_of(plan, wanted)[:4]]
    assert first == [("Standard_F8s_v2", "spot", False)] * 3 + [("Standard_F8s_v2", "spot", True)]
    zones = Counter(options_of(plan, claim(f"claim-{index}"))[0].offering.zone for index in range(90))
    assert len(zones) == 3
    assert min(zones.values()) > 15


@pytest.mark.parametrize("pool", ["general", None])
def test_a_second_launch_after_a_restart_writes_nothing(arm, leader, pool):
    first = leader.launch(claim(pool=pool))
    arm.calls.clear()
    assert Leader().launch(claim(pool=pool)) == first
    assert Leader().launch(claim(pool=pool, sizes=["E4s_v5"])).instance_type == first.instance_type
    assert arm.writes == []


@pytest.mark.parametrize("writes", [0, 1, 2, 3])
def test_a_leader_that_is_deposed_stops_and_the_next_finishes(arm, writes):
    leader = Leader(**SERVICE)
    arguments = leader.plan(claim())
    arm.before = lambda call: setattr(leader, "leads", len(arm.writes) + call.writes < writes)
    with pytest.raises(Deposed):
        leader.instances.launch(*arguments)
    assert len(arm.writes) == writes
    Leader(**SERVICE).launch()
    assert len(vm_puts(arm)) == 1
    assert [each["name"] for each in arm.of_kind("extensions")] == [SCRIPT, BILLING]


def test_an_instance_that_arrives_between_the_look_and_the_request_is_resumed(arm, leader):
    earlier, arguments = Leader(), leader.plan(claim(zones=["1"]))

    def overtake(call):
        if call.writes and call.path == MACHINE:
            arm.before = None
            earlier.launch(claim(zones=["3"]))

    arm.before = overtake
    with pytest.raises(CloudError, match="PropertyChangeNotAllowed"):
        leader.instances.launch(*arguments)
    assert offering_of(leader.instances.launch(*arguments))[1] == "3"
    assert not any(call.method == "DELETE" for call in arm.calls)


def test_many_nodeclaims_at_once_get_one_instance_each(arm, leader):
    launches = [leader.plan(claim(f"claim-{index}")) for index in range(12)]
    instances = parallel_map(lambda arguments: leader.instances.launch(*arguments), launches)
    assert len({instance.provider_id for instance in instances}) == len(arm.machines) == len(arm.interfaces) == 12


@pytest.mark.parametrize("path", [MACHINE, INTERFACE])
def test_a_stranger_of_the_same_name_is_left_alone(arm, leader, path):
    arm.add({"id": path, "location": sample.REGION, "tags": {"owner": "someone"}})
    with pytest.raises(CloudError, match="is not this NodeClaim's"):
        leader.launch()
    assert arm.writes == []


@pytest.mark.parametrize(("cluster", "uid"), [("another-cluster", None), (CLUSTER_UID, "a-later-claim")])
def test_the_instance_of_another_nodeclaim_of_that_name_is_not_taken(arm, leader, cluster, uid):
    leader.launch()
    arm.calls.clear()
    other = Leader(cluster)
    assert other.instances.find(claim(uid=uid)) is None
    with pytest.raises(CloudError, match="is not this NodeClaim's"):
        other.launch(claim(uid=uid))
    assert arm.writes == []


@pytest.mark.parametrize(
    ("code", "message", "where", "expected", "minutes"),
    [
        ("OperationNotAllowed", "exceeding approved LowPriorityCores quota", {}, ("D2s_v5", "1", "on-demand"), 60),
        ("OperationNotAllowed", FAMILY_QUOTA.format(10), {}, ("E4s_v5", "1", "spot"), 10),
        ("OperationNotAllowed", FAMILY_QUOTA.format(0), {}, ("E4s_v5", "1", "spot"), 60),
        ("SkuNotAvailable", "", {"zone": "1"}, ("D2s_v5", "0", "spot"), 60),
        ("ZonalAllocationFailed", "", {"zone": "1"}, ("D2s_v5", "0", "spot"), 60),
        ("AllocationFailed", "", {"zone": "1"}, ("D2s_v5", "0", "spot"), 60),
        ("OverconstrainedZonalAllocationRequest", "", {"zone": "1"}, ("D2s_v5", "0", "spot"), 60),
        ("OverconstrainedAllocationRequest", "", {"zone": "1"}, ("D2s_v5", "0", "spot"), 60),
    ],
)
def test_an_unavailable_offering_is_skipped_and_remembered(arm, leader, code, message, where, expected, minutes):
    late = "Allocation" in code  # Azure finds these only while it builds the machine
    arm.run_out(code, message, size="Standard_D2s_v5", priority="Spot", late=late, **where)
    arguments = leader.plan(claim(sizes=["D2s_v5", "D4s_v5", "E4s_v5"], zones=["0", "1"], capacity=BOTH))
    assert offering_of(leader.instances.launch(*arguments)) == expected
    assert (len(vm_puts(arm)), len(arm.machines), len(arm.interfaces)) == (2, 1, 1)
    refused = options_of(arguments[1], arguments[0])[0]
    leader.skip(minutes=minutes - 1)
    assert not leader.instances.is_available(*refused)
    assert not leader.instances.is_available("Standard_D4s_v5", refused.offering)
    leader.skip(minutes=1)
    assert leader.instances.is_available(*refused)


@pytest.mark.parametrize(
    ("code", "left"),
    [
        ("ZonalAllocationFailed", {"0 spot", "0 on-demand", "2 spot", "2 on-demand"}),
        ("AllocationFailed", {"0 spot", "0 on-demand"}),
        ("SkuNotAvailable", {"0 spot", "0 on-demand", "1 spot", "2 spot"}),
        ("OverconstrainedZonalAllocationRequest", {"0 spot", "0 on-demand", "1 spot", "2 spot", "2 on-demand"}),
        ("OverconstrainedAllocationRequest", {"0 spot", "0 on-demand", "1 spot", "2 spot"}),
    ],
)
def test_how_far_a_capacity_error_reaches(arm, leader, code, left):
    arm.run_out(code)
    with pytest.raises(InsufficientCapacityError, match=code):
        leader.launch(claim(sizes=["D4s_v5"], zones=["1"]))
    assert arm.machines == arm.interfaces == []
    offerings = leader.plan(claim(zones=["0", "1", "2"], capacity=BOTH))[1].instance_types[0].offerings
    available = [each for each in offerings if leader.instances.is_available("Standard_D8s_v5", each)]
    assert {f"{each.zone[-1]} {each.capacity_type}" for each in available} == left
    assert all(leader.instances.is_available("Standard_D2s_v5", each) for each in offerings)


def test_the_regional_quota_ends_the_launch_and_marks_nothing(arm, leader):
    arm.run_out("OperationNotAllowed", "exceeding approved Total Regional Cores quota")
    with pytest.raises(InsufficientCapacityError, match="Total Regional Cores"):
        leader.launch(claim(sizes=None))
    assert (len(vm_puts(arm)), arm.interfaces) == (1, [])
    arm.shortages.clear()
    assert offering_of(leader.launch())[0] == "D2s_v5"


def test_any_other_rejection_is_an_error_and_leaves_nothing(arm, leader):
    arm.run_out("OSProvisioningTimedOut", late=True)
    with pytest.raises(CloudError, match="OSProvisioningTimedOut") as caught:
        leader.launch()
    assert not isinstance(caught.value, InsufficientCapacityError)
    assert arm.machines == arm.interfaces == []


def test_a_backend_pool_that_has_gone_is_dropped(arm, leader):
    arguments = leader.plan(claim())
    pools = arm.get(sample.LOAD_BALANCER_ID)["properties"]["backendAddressPools"]
    del pools[0]
    leader.instances.launch(*arguments)
    primary = arm.get(INTERFACE)["properties"]["ipConfigurations"][0]["properties"]
    assert primary["loadBalancerBackendAddressPools"] == [{"id": pools[0]["id"]}]


def test_the_services_scripts_get_the_token_and_the_service_does_not(arm):
    Leader(**SERVICE).launch()
    (asked,) = (call for call in arm.calls if call.name == "nodeBootstrapping")
    assert asked.path.lower() == f"{sample.CLUSTER_ID}/nodeBootstrapping".lower()
    assert (asked.method, asked.body["provisionProfile"]["vmSize"]) == ("GET", "Standard_D2s_v5")
    assert TOKEN not in json.dumps(asked.body)
    written = base64.b64decode(arm.bootstrapping["customData"]).decode()
    assert arm.custom_data(arm.get(MACHINE)) == written.replace(TOKEN_PLACEHOLDER, TOKEN)
    script = arm.sent[f"{MACHINE}/extensions/{SCRIPT}".lower()]["properties"]["protectedSettings"]
    assert script == {"commandToExecute": arm.bootstrapping["cse"].replace(TOKEN_PLACEHOLDER, TOKEN)}


@pytest.mark.parametrize("answer", [{"cse": ""}, {"customData": None}, {"customData": "not base64!"}, {"cse": 5}])
def test_a_useless_answer_launches_nothing(arm, answer):
    arm.bootstrapping |= answer
    with pytest.raises(CloudError, match="bootstrapping service's answer"):
        Leader(**SERVICE).launch()
    assert arm.writes == []


@pytest.mark.parametrize("content_type", ["application/json", "text/plain"])
def test_the_services_reason_for_a_refusal_is_kept_without_any_token(arm, content_type):
    refusal = Refusal(400, "", "", {"Content-Type": content_type})
    refusal.reply.body = f"the distro is unknown\n(Bearer abc.def-ghi, {TOKEN})"
    arm.fail(refusal, when=lambda call: call.name == "nodeBootstrapping")
    with pytest.raises(CloudError) as caught:
        Leader(**SERVICE).launch()
    assert "HTTP 400: the distro is unknown (Bearer <access token>, <bootstrap token>)" in str(caught.value)


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("localhost:8080", "http://localhost:8080"),
        ("[::1]:8080", "http://[::1]:8080"),
        ("service.invalid:8080", "https://service.invalid:8080"),
    ],
)
def test_a_bare_address_of_the_service_is_plain_http_only_on_loopback(arm, monkeypatch, given, used):
    monkeypatch.setenv("NODEYARD_AZURE_BOOTSTRAP_ENDPOINT", given)
    assert Endpoints.of(AzureSettings()).bootstrap == used


@pytest.mark.parametrize("setting", [None, f"{sample.ROOT}/own"])
def test_an_instance_gets_the_clusters_disk_encryption_set_unless_a_setting_names_another(arm, setting):
    arm.get(sample.CLUSTER_ID)["properties"]["diskEncryptionSetID"] = key = f"{sample.ROOT}/clusters"
    Leader(disk_encryption_set=setting).launch()
    disk = arm.get(MACHINE)["properties"]["storageProfile"]["osDisk"]
    assert disk["managedDisk"]["diskEncryptionSet"] == {"id": setting or key}


def test_the_service_must_have_an_address(arm, monkeypatch):
    monkeypatch.delenv("NODEYARD_AZURE_BOOTSTRAP_ENDPOINT")
    with pytest.raises(CloudError, match="NODEYARD_AZURE_BOOTSTRAP_ENDPOINT"):
        Leader(**SERVICE)


def test_a_failed_script_is_cleaned_up_and_its_output_shows_no_token(arm, caplog):
    caplog.set_level(logging.DEBUG, "nodeyard")
    output = f"exit status=50 [stdout] + TLS_BOOTSTRAP_TOKEN={TOKEN} provision_start.sh"
    arm.failing_extensions[SCRIPT] = {"code": "VMExtensionProvisioningError", "message": output}
    with pytest.raises(CloudError, match="exit status=50") as caught:
        Leader(**SERVICE).launch()
    assert TOKEN not in "".join(traceback.format_exception(caught.value)) + caplog.text
    assert arm.machines == arm.interfaces == []


def test_the_shared_gallerys_token_goes_with_the_instance_alone(arm, monkeypatch):
    monkeypatch.setenv("NODEYARD_AZURE_GALLERY_TOKEN_ENDPOINT", f"{arm.url}/gallery-token")
    instance = Leader(gallery="shared", gallery_subscription=sample.SUBSCRIPTION).launch()
    assert instance.image_id.endswith(f"/galleries/AKSUbuntu/images/2204gen2containerd/versions/{sample.IMAGE_VERSION}")
    sent = {str(call): call.headers.get("x-ms-authorization-auxiliary") for call in arm.calls}
    assert {call: header for call, header in sent.items() if header} == {f"PUT {MACHINE}": f"Bearer {GALLERY_TOKEN}"}


def test_a_plan_with_an_unknown_in_it_is_refused(arm):
    with pytest.raises(CloudError, match="does not know"):
        Leader(cluster_ca_bundle=None).launch()
    assert arm.writes == []
