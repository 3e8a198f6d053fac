import pytest
from msgspec.structs import replace

from nodeyard.apis.labels import INSTANCE_TYPE, NODEPOOL, ZONE
from nodeyard.apis.nodeclaim import ResolveConstraints
from nodeyard.model.plan import Image, Launch
from nodeyard.state.discoveredcapacity import constrain_by_discovered_capacity, with_discovered_capacity
from nodeyard.state.launchbackoff import LaunchBackoff
from nodeyard.state.provisioning import provision
from nodeyard.util.quantity import Quantity
from tests.disruption.kit import MEDIUM, PROTECTED, SMALL, claim, node, observe, pdb, pod, pool
from tests.scheduling import kit


def planned_types(*parts, **options):
    return sorted(
        (planned.pool.name, planned.instance_type) for planned in provision(observe(*parts, **options)).planned_claims
    )


def test_the_claims_are_the_scheduler_s_nodes_with_room_for_daemons():
    objects = [pod(f"web-{n}", "700m") for n in range(40)] + [kit.workload("DaemonSet", kit.pod("agent", "500m"))]
    planned_claims, planned = provision(observe(objects)).planned_claims, kit.schedule(objects).nodes
    assert [(o.requirements, o.requests, len(o.pods)) for o in planned_claims] == [
        (n.requirements, n.requests, len(n.pods)) for n in planned
    ]


def test_only_pods_that_kube_scheduler_gave_up_on_get_a_node():
    unjudged = pod("new") | {"status": {"phase": "Pending"}}
    preempting = pod("preempting")
    preempting["status"]["nominatedNodeName"] = "full"
    *full, victim = node("full", SMALL, [2])
    victim["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    off_the_pools = pod("operator", affinity=kit.on_nodes([kit.expression(NODEPOOL, "DoesNotExist")]))
    decided = provision(observe(full, victim, unjudged, preempting, off_the_pools, pod("agent", owner="DaemonSet")))
    assert not (decided.planned_claims or decided.unschedulable)


def test_a_nomination_that_makes_no_room_keeps_no_pod_from_a_node_but_a_pod_that_is_being_bound_waits():
    left_over = pod("left-over")
    left_over["status"]["nominatedNodeName"] = "full"
    decided = provision(observe(node("full", SMALL, [2]), left_over, pod("binding")), binding={"binding"})
    assert [each.key for planned in decided.planned_claims for each in planned.pods] == ["default/left-over"]


def test_a_node_that_waits_for_its_batch_counts_as_room_and_one_that_someone_else_cordoned_does_not():
    def cordoned(annotations):
        own, real = node("new", SMALL, annotations=annotations)
        own["status"]["conditions"] = claim("new", Launched=1, Registered=1)["status"]["conditions"]
        del real["metadata"]["labels"]["karpenter.sh/initialized"]
        return own, real | {"spec": real["spec"] | {"unschedulable": True}}

    assert not planned_types(*cordoned({"nodeyard/cordoned-for-batch": "true"}), pod("web"))
    assert planned_types(*cordoned({}), pod("web"))


def test_a_pod_with_a_rule_that_cannot_be_read_is_reported_and_still_takes_up_room():
    odd = {"tolerations": [{"key": "level", "operator": "Between"}]}
    decided = provision(observe(node("a", SMALL, [pod("bound", 2, **odd)]), pod("odd", **odd), pod("plain")))
    assert [each.key for planned in decided.planned_claims for each in planned.pods] == ["default/plain"]
    assert "spec.tolerations[0].operator is not understood" in decided.unschedulable[0][1]


@pytest.mark.parametrize(
    ("launching", "counts"),
    [
        (claim("a"), True),
        (claim("a", Launched=14), True),
        (claim("a", Launched=16), False),
        (claim("a", Launched=1, deleted=True), False),
        (claim("a", spec={"requirements": [kit.expression(ZONE, "In", "b")]}), False),
        (node("a", ready=False), False),
    ],
)
def test_which_nodes_are_counted_on(launching, counts):
    assert bool(planned_types(launching, pod("web", nodeSelector={ZONE: "a"}))) != counts


def test_a_claim_with_no_instance_yet_counts_against_the_limits():
    unlaunched = claim("a", spec={"requirements": [kit.expression(INSTANCE_TYPE, "In", "m.medium")]})
    decided = provision(observe(unlaunched, [pod(f"p{n}", 2) for n in range(4)], pools=[pool(limits={"cpu": "6"})]))
    assert [planned.instance_type for planned in decided.planned_claims] == ["m.small"]
    assert "limit" in decided.unschedulable[0][1]


def test_near_a_limit_new_claims_wait_to_see_how_large_the_last_ones_turn_out():
    pods, either = [pod(f"p{n}", 2) for n in range(2)], kit.expression(INSTANCE_TYPE, "In", "m.small", "m.medium")
    unlaunched = claim("a", spec={"requirements": [either]})
    decided = provision(observe(unlaunched, pods, pools=[pool(limits={"cpu": "4"})]))
    assert not (decided.planned_claims or decided.unschedulable)
    assert planned_types(claim("a", SMALL, Launched=0), pods, pools=[pool(limits={"cpu": "4"})])
    assert planned_types(unlaunched, pods, pools=[pool(limits={"cpu": "100"})])


def test_a_claim_whose_size_cannot_be_read_stops_nothing():
    broken = claim("a", Launched=1)
    broken["status"]["allocatable"]["memory"] = "-100Mi"
    assert planned_types(broken, pod("web"))


def test_pods_stay_with_the_claim_that_was_made_for_them():
    """First fit would put the two largest together, and need a third node."""
    pods = [pod(f"p{n}", cpu) for n, cpu in enumerate(("1700m", "1700m", "1200m", "1200m", "1100m", "1100m"))]
    claims = [claim(name, MEDIUM, Launched=1) for name in "ab"]
    assert planned_types(claims, pods)
    assert not planned_types(claims, pods, nominations={f"p{n}": "ab"[n % 2] for n in range(6)})


def test_a_nomination_lapses_when_other_pods_have_taken_the_room():
    assert planned_types(node("a", SMALL, [2], age=0), pod("web"), nominations={"web": "a"})


@pytest.mark.parametrize(
    ("objects", "launches"),
    [
        (node("a", SMALL, [1], deleted=True), True),
        (node("a", SMALL, [1], DisruptionReason=0), False),
        (node("a", SMALL, [pod("agent", owner="DaemonSet")], deleted=True), False),
        (node("a", SMALL, [pod("p", annotations=PROTECTED)], deleted=True), False),
        (
            node("a", SMALL, [pod("p", annotations=PROTECTED)], deleted=True, spec={"terminationGracePeriod": "1h"}),
            True,
        ),
        ([*node("a", SMALL, [1], deleted=True), pdb(maxUnavailable=0)], False),
        ([*node("a", SMALL, [1], deleted=True), pdb(maxUnavailable=1)], True),
    ],
)
def test_the_pods_of_a_draining_node_get_a_new_one_if_they_will_move(objects, launches):
    assert bool(planned_types(objects, pools=[pool(limits={"nodes": "1"})])) == launches


def test_a_pool_in_backoff_gets_few_claims_and_then_its_pods_go_elsewhere_or_are_told_why():
    pods, why = [pod(f"p{n}", 2) for n in range(5)], "the node of x has not joined"

    def first(room):
        return pool("first", [SMALL], weight=10, backoff=LaunchBackoff(why, room))

    assert planned_types(pods, pools=[first(2), pool()]) == [("first", "m.small")] * 2
    assert {name for name, _ in planned_types(pods, pools=[first(0), pool()])} == {"default"}
    assert why in provision(observe(pods, pools=[first(0)])).unschedulable[0][1]


def test_real_memory_counts_for_its_own_type_and_image_alone():
    state, gibibytes = pool(), Quantity.parse("7Gi")
    launch = Launch(("m.small", "m.medium"), ("on-demand",), Image("Image-1", "", None, "amd64", ""), None)
    state = replace(state, plan=replace(state.plan, launches=(launch,)))
    big = pod("big", 1, "7500Mi")
    assert planned_types(big, pools=[state], memory={"m.small": {"image-0": gibibytes}}) == [("default", "m.small")]
    assert planned_types(big, pools=[state], memory={"m.small": {"image-1": gibibytes}}) == [("default", "m.medium")]

    asked = ResolveConstraints(requests={"memory": Quantity.parse("7500Mi")})
    narrowed = constrain_by_discovered_capacity(asked, state.plan, {"m.small": {"image-1": gibibytes}})
    assert [narrowed.requirements.allows(INSTANCE_TYPE, name) for name in ("m.small", "m.medium")] == [False, True]
    assert (
        with_discovered_capacity(state.plan, {}) is state.plan
        and constrain_by_discovered_capacity(asked, state.plan, {}) is asked
    )
