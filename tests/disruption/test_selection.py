"""The nodes of a command are selected all at once, by the shape and the zone of the room that is left."""

import random
from datetime import timedelta

import pytest

from nodeyard.apis.labels import HOSTNAME, ZONE
from nodeyard.disruption.consolidation import confirm, consolidate
from nodeyard.disruption.memory import SearchMemory
from nodeyard.disruption.methods import nodeyard_methods
from nodeyard.disruption.rebinding import Rebinding
from nodeyard.disruption.savings import Charges
from nodeyard.disruption.selection import Selector
from nodeyard.disruption.settling import settle
from tests.disruption.kit import (
    LARGE,
    MEDIUM,
    NOW,
    PROTECTED,
    SMALL,
    THRESHOLDS,
    find_candidates,
    node,
    observe,
    outline,
    pod,
    pool,
)
from tests.scheduling import kit

CHARGES = Charges(eviction=0.001, overlap=0.3, free_overlap=10, most_overlap=10)
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def selected(*nodes, budget=9, headroom=0, preferences=True, may_launch=True, **options):
    found = find_candidates(*nodes, **options)
    candidates, budgets = found.eligible["Underutilized"], {"default": budget}
    selector = Selector(found.scheduler(), candidates, budgets, preferences=preferences, may_launch=may_launch)
    selection = selector.select(CHARGES, headroom)
    return sorted(each.name for each in selection.group) if selection else []


def test_a_node_with_more_pods_goes_if_the_other_has_the_shape_for_all():
    lean, roomy = kit.machine("c.lean", 4, 8, 0.2), kit.machine("r.roomy", 4, 32, 0.2)
    light = [pod(f"light{number}", "500m", "1Gi") for number in range(4)]
    nodes = node("lean", lean, light), node("roomy", roomy, [pod("heavy", 1, "16Gi")])
    assert selected(*nodes, pools=[pool(types=[lean, roomy])], may_launch=False) == ["lean"]


def test_a_selection_keeps_to_the_budget_and_the_headroom():
    host, others = node("host", MEDIUM, [2], annotations=PROTECTED), [node(name, SMALL, [1]) for name in "ab"]
    assert selected(host, *others) == ["a", "b"]
    assert len(selected(host, *others, budget=1)) == 1
    assert selected(host, node("a", SMALL, [2])) == ["a"]
    assert selected(host, node("a", SMALL, [2]), headroom=0.5) == []


@pytest.mark.parametrize(
    "rule",
    [
        {"topologySpreadConstraints": [kit.spread("web")]},
        {"topologySpreadConstraints": [kit.spread("web", when="ScheduleAnyway")]},
        {"affinity": kit.apart(kit.term("web", HOSTNAME))},
        {"affinity": kit.apart(kit.term("web", ZONE))},
        {"affinity": {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": kit.term("web", ZONE)}]}}},
        {"nodeSelector": {ZONE: "b"}},
    ],
)
def test_room_that_a_pod_may_not_use_does_not_count(rule):
    host = node("host", LARGE, [pod("there", 2)], annotations=PROTECTED)
    assert selected(host, node("b", SMALL, [pod("p", 2)], zone="b")) == ["b"]
    assert selected(host, node("b", SMALL, [pod("p", 2, **rule)], zone="b")) == []


def test_preferences_do_not_count_where_the_operator_ignores_them():
    host = node("host", LARGE, [pod("there", 2)], annotations=PROTECTED)
    spread = pod("p", 2, topologySpreadConstraints=[kit.spread("web", when="ScheduleAnyway")])
    assert selected(host, node("b", SMALL, [spread], zone="b"), preferences=False) == ["b"]


def test_pods_that_must_spread_are_evicted_before_larger_ones():
    spread = pod("spread", "100m", app="spread", topologySpreadConstraints=[kit.spread("spread")])
    found = find_candidates(node("a", LARGE, [pod("large", 4), spread]))
    assert [step[0].uid for step in Rebinding(found, found.candidates).steps] == ["spread", "large"]


def half_empty(seed):
    rng, nodes = random.Random(seed), []
    for number, instance_type in enumerate([LARGE, LARGE, LARGE, MEDIUM, MEDIUM, SMALL]):
        sizes = [rng.choice((300, 700, 900)) for _ in range(rng.randint(1, instance_type.capacity["cpu"].value))]
        pods = [pod(f"p{number}-{n}", f"{size}m", app=f"app{size}") for n, size in enumerate(sizes)]
        nodes.append(node(f"n{number}", instance_type, pods))
    return nodes


@pytest.mark.parametrize(("seed", "price", "evictions"), [(11, 1.4, 18), (13, 0.7, 16)])
def test_no_pod_is_moved_twice_after_a_scale_down(seed, price, evictions):
    """Without a selection, the same prices take 35 and 36 evictions."""
    result = settle(observe(*half_empty(seed)), nodeyard_methods(), explain=False)
    assert (len(result.commands), result.price, result.evictions) == (1, pytest.approx(price), evictions)


def test_a_selected_command_keeps_its_replacements_only_while_they_can_be_launched():
    nodes = half_empty(13)
    command = consolidate(find_candidates(*nodes), THRESHOLDS)
    again = confirm(command, find_candidates(*nodes), THRESHOLDS)
    assert command.launch_inputs and command.planned_claims and outline(again) == outline(command)
    short = {planned.instance_type for planned in command.planned_claims}
    other = confirm(command, find_candidates(*nodes, is_available=lambda name, _: name not in short), THRESHOLDS)
    assert not (other and short & set(outline(other)[1]))
    assert confirm(command, find_candidates(*nodes, pools=[pool(limits={"cpu": "1"})]), THRESHOLDS) is None


@pytest.mark.parametrize(("others", "wanted"), [(1, (["a"], [])), (15, None)])
def test_a_node_is_removed_only_if_that_shows_in_the_bill(others, wanted):
    full = [node(f"full{number}", LARGE, [15], annotations=PROTECTED) for number in range(others)]
    assert outline(consolidate(find_candidates(node("a", SMALL, [1]), *full), THRESHOLDS)) == wanted


def test_many_small_nodes_that_show_in_the_bill_together_are_removed():
    full = [node(f"full{number}", LARGE, [15], annotations=PROTECTED) for number in range(15)]
    command = consolidate(find_candidates(*(node(name, SMALL, [1]) for name in "abcd"), *full), THRESHOLDS)
    assert outline(command) == (list("abcd"), [])


def test_replacements_that_would_raise_the_bill_by_over_a_tenth_wait_for_a_smaller_command():
    nodes = [node(zone, LARGE, [pod(zone, 4, nodeSelector={ZONE: zone})], zone=zone) for zone in "abc"]
    result = settle(observe(*nodes), nodeyard_methods(), explain=False)
    assert [len(command.candidates) for command in result.commands] == [1, 2]
    assert result.evictions == 3 and result.price == pytest.approx(0.6)


def test_the_highest_price_is_forgotten_after_an_hour():
    memory, prices = SearchMemory(), [(0, 10), (30, 5), (61, 4), (62, 6)]
    assert [memory.highest_price(price, NOW + timedelta(minutes=at)) for at, price in prices] == [10, 10, 4, 6]
