import random
from datetime import timedelta

import pytest
from msgspec.structs import replace

from nodeyard.apis.labels import CAPACITY_TYPE, HOSTNAME, INSTANCE_TYPE, ZONE
from nodeyard.disruption.blockers import DisruptionHistory
from nodeyard.disruption.consolidation import confirm, consolidate, delete_empty
from nodeyard.disruption.cooldown import ConsolidationCooldown
from nodeyard.state.launchbackoff import LaunchBackoff
from nodeyard.state.provisioning import provision
from tests.disruption.kit import (
    LARGE,
    MEDIUM,
    NOW,
    PROTECTED,
    SMALL,
    THRESHOLDS,
    UNBUDGETED,
    claim,
    find_candidates,
    node,
    observe,
    outline,
    pdb,
    pod,
    pool,
)
from tests.scheduling import kit


def decide(*parts, **options):
    """The move, and what holds each node."""
    found = find_candidates(*parts, **options)
    command = delete_empty(found) or consolidate(found, THRESHOLDS)
    return command, {name: blocked_candidate.message for name, blocked_candidate in found.blocked.items()}


def disrupting(**disruption):
    return [pool(disruption=UNBUDGETED | disruption)]


def test_empty_nodes_go_costliest_first_as_far_as_the_budget_has_room():
    nodes = [node("a"), node("b", LARGE, [pod("agent", owner="DaemonSet")]), node("c", MEDIUM), node("d", deleted=True)]
    command, _ = decide(*nodes, pools=disrupting(budgets=[{"nodes": "75%"}]))
    assert (command.reason, outline(command)) == ("Empty", (["b", "c"], []))
    assert str(command).endswith("to save $1.0000 an hour ($730.00 a month)")


@pytest.mark.parametrize(
    ("nodes", "wanted"),
    [
        ([node("a", MEDIUM, [3]), node("b", SMALL, [1])], (["b"], [])),
        ([node("a", LARGE, [1])], (["a"], ["m.small"])),
        ([node("a", LARGE, [4, 2])], (["a"], ["m.medium", "m.small"])),
    ],
)
def test_nodes_are_deleted_shrunk_and_split(nodes, wanted):
    assert outline(decide(*nodes)[0]) == wanted


def test_a_node_is_not_replaced_where_a_price_is_unknown():
    unpriced = kit.machine("m.unpriced", 16, 64)
    command, blocked = decide(node("a", unpriced, [1]), pools=[pool(types=[SMALL, unpriced])])
    assert command is None and "price" in blocked["a"]


def test_several_nodes_become_one_and_a_node_that_would_only_be_swapped_is_spared():
    pools = [pool(types=[SMALL, kit.machine("m.wide", 5, 16, 0.22)])]
    command, _ = decide(*(node(name, SMALL, ["1500m"]) for name in "abcd"), pools=pools)
    assert (len(command.candidates), outline(command)[1]) == (3, ["m.wide"])


@pytest.mark.parametrize(("price", "wanted"), [(0.35, None), (0.3, (["a"], ["m.half", "m.half"]))])
def test_a_large_share_of_the_cluster_is_split_only_for_a_large_saving(price, wanted):
    full = [node(name, LARGE, [16], annotations=PROTECTED) for name in "bcd"]
    pools = [pool(types=[LARGE, kit.machine("m.half", 8, 32, price)])]
    assert outline(decide(node("a", LARGE, [8, 8]), *full, pools=pools)[0]) == wanted


@pytest.mark.parametrize(("budget", "wanted"), [("100%", None), ("1", (["a"], ["m.near"]))])
def test_a_launch_must_show_in_the_bill_unless_a_budget_keeps_commands_small(budget, wanted):
    full = [node(name, LARGE, [16], annotations=PROTECTED) for name in "bc"]
    types = [SMALL, LARGE, kit.machine("m.near", 2, 8, 0.09)]
    pools = [pool(types=types, disruption={"budgets": [{"nodes": budget}]})]
    assert outline(decide(node("a", SMALL, [2]), *full, pools=pools)[0]) == wanted


def test_nodes_that_are_alike_all_move_to_a_slightly_cheaper_type():
    pools = [pool(types=[SMALL, kit.machine("m.near", 2, 8, 0.09)], disruption={"budgets": [{"nodes": "30%"}]})]
    command, _ = decide(*(node(f"n{number}", SMALL, [2]) for number in range(15)), pools=pools)
    assert set(outline(command)[1]) == {"m.near"}


def test_commands_that_each_count_on_the_same_room_are_not_made_together():
    kept = node("host", MEDIUM, [2], annotations=PROTECTED)
    command, _ = decide(kept, node("a", SMALL, ["1500m"]), node("b", SMALL, ["1500m"]))
    assert outline(command) == (["a"], [])


OVERSIZED = node("a", LARGE, [1])
CLOSED_AT_NOON = {"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"}


@pytest.mark.parametrize(
    ("objects", "options", "cause"),
    [
        (node("a", LARGE, [1], annotations=PROTECTED), {}, "the node has karpenter.sh/do-not-disrupt"),
        (node("a", LARGE, [pod("p", annotations=PROTECTED)]), {}, "the pod default/p has"),
        (node("a", LARGE, [pod("p", owner="DaemonSet", annotations=PROTECTED)]), {}, "the pod default/p has"),
        (node("a", LARGE, [pod("p", annotations={"karpenter.sh/do-not-disrupt": "2h"})]), {}, "the pod default/p has"),
        (node("a", LARGE, [pod("p", annotations=PROTECTED)], spec={"terminationGracePeriod": "1h"}), {}, "default/p"),
        ([*OVERSIZED, pdb()], {}, "default/web allows no eviction"),
        ([*OVERSIZED, pdb(selector={})], {}, "default/web allows no eviction"),
        ([*OVERSIZED, pdb("x", 1), pdb("y", 1)], {}, "several PodDisruptionBudgets"),
        ([*OVERSIZED, pod("pending")], {}, "pods that wait for a node are expected on it"),
        ([*node("a"), *node("old", SMALL, [1], DisruptionReason=0)], {}, "pods that wait for a node"),
        (OVERSIZED, {"pools": disrupting(consolidateAfter="2h")}, "within consolidateAfter, which is 2h"),
        (
            OVERSIZED,
            {"pools": disrupting(consolidateAfter="1m"), "history": DisruptionHistory({"a": NOW})},
            "consolidateAfter",
        ),
        (OVERSIZED, {"pools": disrupting(consolidationPolicy="WhenEmpty")}, "the consolidationPolicy is WhenEmpty"),
        (
            OVERSIZED,
            {"pools": disrupting(budgets=[CLOSED_AT_NOON])},
            "allows no node to be disrupted as Underutilized now",
        ),
        (OVERSIZED, {"pools": disrupting(budgets=[CLOSED_AT_NOON | {"schedule": "61 * * * *"}])}, "cannot be read"),
        ([*OVERSIZED, *node("b", ready=False, annotations=PROTECTED)], {"pools": disrupting(budgets=[{}])}, "used up"),
        (OVERSIZED, {"pools": [pool(problem="there is no class")]}, "is not ready: there is no class"),
        (OVERSIZED, {"pools": [pool(backoff=LaunchBackoff("x has not joined", 1))]}, "x has not joined"),
        (OVERSIZED, {"history": DisruptionHistory(backoffs={"a": "undone"})}, "undone"),
        (OVERSIZED, {"is_available": lambda name, _: name == "m.large"}, "no cheaper node holds the rest"),
        (node("a", LARGE, [pod("p", nodeSelector={HOSTNAME: "a"})]), {}, "default/p would have no other node"),
        (node("a", SMALL, [2]), {}, "no cheaper node holds the rest"),
        (node("a", kit.machine("m.gone", 8, 32, 1), [1]), {}, "not every price is known"),
        (node("a", SMALL, [2]), {"pools": [pool(types=[SMALL, kit.machine("n", 2, 8, 0.097)])]}, "from $0.0050"),
        (node("a", SMALL, ["10m"] * 60), {"pools": [pool(types=[SMALL, kit.machine("n", 2, 8, 0.08)])]}, "$0.0300"),
        (
            OVERSIZED,
            {"pools": [pool(requirements=[kit.expression(INSTANCE_TYPE, "Exists", minValues=3)])]},
            "minValues",
        ),
    ],
)
def test_a_node_that_stays_says_what_blocks_it(objects, options, cause):
    command, blocked = decide(objects, **options)
    assert command is None
    assert cause in blocked["a"]


@pytest.mark.parametrize(
    ("objects", "options"),
    [
        (node("a", LARGE, [pod("p", annotations={"karpenter.sh/do-not-disrupt": "30m"})]), {}),
        ([*OVERSIZED, pdb(allowed=1)], {}),
        ([*OVERSIZED, pdb(selector=None)], {}),
        ([*OVERSIZED, pod("too-big", 99)], {}),
        (OVERSIZED, {"pools": disrupting(budgets=[CLOSED_AT_NOON | {"reasons": ["Drifted", "Empty"]}])}),
        (OVERSIZED, {"pools": disrupting(budgets=[CLOSED_AT_NOON | {"duration": "2h"}])}),
        (OVERSIZED, {"pools": [pool(limits={"cpu": "16"})]}),
    ],
)
def test_what_does_not_block_a_node(objects, options):
    assert outline(decide(objects, **options)[0]) == (["a"], ["m.small"])


@pytest.mark.parametrize("pools", [disrupting(consolidateAfter="Never"), [pool(replicas=1)]])
def test_some_pools_are_never_consolidated(pools):
    assert decide(node("a"), pools=pools) == (None, {})


def test_a_node_that_is_busy_or_on_its_way_receives_no_moved_pod():
    pools, moved = disrupting(consolidateAfter="10m"), node("a", SMALL, [1])
    assert decide(moved, node("b", SMALL, [1], age=5), pools=pools)[0] is None
    assert decide(moved, claim("b", Launched=1), pools=pools)[0] is None
    assert decide(moved, node("b", SMALL, [1], age=15), pools=pools)[0] is not None


def test_balanced_asks_for_a_saving_in_proportion_to_the_pods_moved():
    nodes = node("a", MEDIUM, ["100m"] * 10), node("b", LARGE, [16])
    assert outline(decide(*nodes)[0]) == (["a"], ["m.small"])
    assert decide(*nodes, pools=disrupting(consolidationPolicy="Balanced"))[0] is None


def spot(name, cpu, *prices):
    offerings = [kit.offering(zone, price, "spot") for zone, price in zip(kit.ZONES, prices, strict=False)]
    return kit.machine(name, cpu, 4 * cpu, 1.0, more=offerings)


def test_a_replacement_allows_no_instance_that_would_undo_the_saving():
    types = [MEDIUM, spot("s.even", 2, 0.06, 0.07), spot("s.uneven", 2, 0.05, 0.5), spot("s.dear", 2, 0.3)]
    (planned,) = decide(node("a", MEDIUM, [1]), pools=[pool(types=types)])[0].planned_claims
    allowed = {key: planned.requirements.get(key).values for key in (INSTANCE_TYPE, ZONE, CAPACITY_TYPE)}
    assert allowed == {INSTANCE_TYPE: {"s.even", "s.uneven"}, ZONE: {"a"}, CAPACITY_TYPE: {"spot"}}


def test_spot_replaces_spot_only_with_the_gate_and_fifteen_cheaper_types():
    old = spot("s.old", 8, 0.5)

    def with_cheaper(number, gate):
        types = [old, *(spot(f"s.{n}", 2, 0.1 + n / 1000) for n in range(number))]
        options = {"pools": [pool(types=types)], "gates": {"SpotToSpotConsolidation": gate}}
        return decide(node("a", old, [1], capacity_type="spot"), **options)

    assert "SpotToSpotConsolidation is off" in with_cheaper(20, False)[1]["a"]
    assert "the 15 that a spot node needs" in with_cheaper(14, True)[1]["a"]
    (planned,) = with_cheaper(20, True)[0].planned_claims
    assert planned.requirements.get(INSTANCE_TYPE).values == {f"s.{n}" for n in range(15)}


def test_a_second_look_drops_what_no_longer_holds():
    host = node("host", MEDIUM, [2], annotations=PROTECTED)
    command, _ = decide(host, node("a", MEDIUM, [2]))
    assert outline(confirm(command, find_candidates(host, node("a", MEDIUM, [2])), THRESHOLDS)) == (["a"], [])
    fuller = node("host", MEDIUM, [2, 1], annotations=PROTECTED)
    assert confirm(command, find_candidates(fuller, node("a", MEDIUM, [2])), THRESHOLDS) is None

    empties, _ = decide(node("a"), node("b"))
    assert outline(confirm(empties, find_candidates(node("a", SMALL, [1]), node("b")), THRESHOLDS)) == (["b"], [])


def test_a_command_is_confirmed_when_nothing_has_changed():
    """First fit finds the one m.wide, and packing by price two smaller nodes."""
    nodes, pools = node("a", LARGE, [4, 2]), [pool(types=[*kit.SIZES, kit.machine("m.wide", 8, 32, 0.4)])]
    command, _ = decide(nodes, pools=pools)
    assert outline(confirm(command, find_candidates(nodes, pools=pools), THRESHOLDS)) == (
        ["a"],
        ["m.medium", "m.small"],
    )
    single = replace(command, planned_claims=command.planned_claims[:1])
    assert outline(confirm(single, find_candidates(nodes, pools=pools), THRESHOLDS)) == (["a"], ["m.wide"])


def test_a_command_whose_pods_then_needed_a_new_node_is_not_made_again_until_the_load_falls():
    nodes = node("host", MEDIUM, [3], annotations=PROTECTED), node("a", SMALL, [1])
    before, (command, _) = observe(*nodes), decide(*nodes)

    def held_after(*objects, later=timedelta(seconds=20)):
        cooldown, after = ConsolidationCooldown(), observe(*objects, now=NOW + later)
        cooldown.record_command(before, ["a"], command.pods, command.saving)
        cooldown.record_launches(after, provision(after).planned_claims)
        return cooldown

    refused = node("host", MEDIUM, [3, pod("other", app="other")]), pod("a-0")
    cooling_down = held_after(*refused).cooling_down(before_again := observe(*refused))
    assert (
        "pods of web were moved before" in decide(*nodes, history=DisruptionHistory(cooling_down=cooling_down))[1]["a"]
    )
    assert not held_after(*refused).cooling_down(replace(before_again, now=NOW + timedelta(hours=7)))
    assert not held_after(*refused).cooling_down(observe(refused[0]))
    assert not held_after(*refused, pod("scaled-up")).cooling_down(before_again)
    assert not held_after(*refused, later=timedelta(minutes=5)).cooling_down(before_again)


@pytest.mark.parametrize("seed", range(4))
def test_every_command_lowers_the_price_within_the_budget_and_they_come_to_an_end(seed):
    rng, types = random.Random(seed), {instance_type.name: instance_type for instance_type in kit.SIZES}
    pools, nodes = disrupting(budgets=[{"nodes": "3"}]), {}
    for n in range(12):
        instance_type = rng.choice(kit.SIZES)
        sizes = [rng.choice((100, 300, 500)) for _ in range(rng.randrange(2 * instance_type.capacity["cpu"].value))]
        nodes[f"n{n}"] = instance_type, [pod(f"p{n}-{k}", f"{size}m") for k, size in enumerate(sizes)]

    def millicores(pods):
        return sum(int(each["spec"]["containers"][0]["resources"]["requests"]["cpu"][:-1]) for each in pods)

    for step in range(40):
        command, _ = decide(*(node(name, *parts) for name, parts in nodes.items()), pools=pools)
        if command is None:
            return
        assert command.saving > 0 and len(command.candidates) <= 3
        moving = {p["metadata"]["name"]: p for each in command.candidates for p in nodes.pop(each.name)[1]}
        for n, planned in enumerate(command.planned_claims):
            nodes[f"new{step}-{n}"] = types[planned.instance_type], [moving.pop(each.uid) for each in planned.pods]
        for each in sorted(moving.values(), key=lambda p: -millicores([p])):
            homes = (v for _, v in sorted(nodes.items()) if millicores([*v[1], each]) <= v[0].allocatable["cpu"].milli)
            next(homes)[1].append(each)
    pytest.fail("it never settles")
