"""A consolidation command saves what it says once kube-scheduler has bound its pods."""

import random

import pytest

from nodeyard.apis.labels import ZONE
from nodeyard.disruption.consolidation import confirm, consolidate
from nodeyard.disruption.methods import nodeyard_methods
from nodeyard.disruption.settling import settle
from nodeyard.state.provisioning import provision
from tests.disruption.kit import (
    LARGE,
    MEDIUM,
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


def sized(*cpus, **spec):
    return [pod(f"p{number}", cpu, app=f"app{cpu}", **spec) for number, cpu in enumerate(cpus)]


def hosts(*used):
    return [node(f"host{n}", MEDIUM, [cpus] if cpus else [], annotations=PROTECTED) for n, cpus in enumerate(used)]


def steps(command):
    return [[each.uid for each in step] for step in command.steps]


def test_the_largest_pods_are_evicted_first_and_critical_ones_last():
    critical = pod("critical", 2, app="dns", priorityClassName="system-cluster-critical")
    command = consolidate(find_candidates(*hosts(0, 0), node("a", LARGE, [*sized("500m", 1, 1), critical])), THRESHOLDS)
    assert steps(command) == [["p1", "p2"], ["p0"], ["critical"]]


def test_a_pod_that_would_be_left_over_is_evicted_before_larger_ones():
    picky = pod("picky", 2, app="picky", nodeSelector={"kubernetes.io/hostname": "host1"})
    found = find_candidates(*hosts(1, 0), node("a", LARGE, [*sized(3), picky]))
    command = consolidate(found, THRESHOLDS)
    assert (outline(command), steps(command)) == ((["a"], []), [["picky"], ["p0"]])


@pytest.mark.parametrize(
    ("used", "wanted"),
    [((0, 0, 0), [["p1", "p2", "p0"]]), ((1, 2, 3), [["p1"], ["p2"], ["p0"]])],
)
def test_steps_are_merged_only_where_any_order_binds_every_pod(used, wanted):
    found = find_candidates(*hosts(*used), node("a", LARGE, sized(1, 3, "1500m")))
    assert steps(confirm(consolidate(found, THRESHOLDS), found, THRESHOLDS)) == wanted


def test_pods_that_fit_only_as_kube_scheduler_will_not_bind_them_get_a_replacement_in_advance():
    """3 CPUs fit one host and 2 + 2 the other, but in either order the first pod takes the emptier host."""
    result = settle(observe(*hosts(1, 0), node("a", LARGE, sized(3, 2, 2))), nodeyard_methods())
    (command,) = result.commands
    assert outline(command) == (["a"], ["m.small"])
    assert command.saving == pytest.approx(result.price_before - result.price)


def test_a_node_stays_if_that_replacement_would_undo_the_saving():
    found = find_candidates(*hosts(1, 0), node("a", LARGE, sized(3, 2, 2)), pools=[pool(types=[LARGE])])
    assert consolidate(found, THRESHOLDS) is None
    assert "as kube-scheduler binds them, too little would be saved" in found.blocked["a"].message


def test_a_replacement_keeps_its_zone_if_evicted_pods_are_spread_over_zones():
    spread = pod("spread", 1, topologySpreadConstraints=[kit.spread("web", ZONE, 5)])
    command = consolidate(find_candidates(*hosts(3), node("a", LARGE, [spread, *sized(2)])), THRESHOLDS)
    assert [len(planned.requirements.get(ZONE).values) for planned in command.planned_claims] == [1]


def test_no_node_is_launched_in_advance_for_pods_that_are_evicted_in_order():
    draining = node("a", SMALL, [1], deleted=True)
    assert provision(observe(draining)).planned_claims
    assert not provision(observe(draining, drained_in_order={"a"})).planned_claims


@pytest.mark.parametrize("seed", range(3))
def test_what_is_promised_is_saved(seed):
    rng, nodes = random.Random(seed), []
    for number in range(8):
        instance_type = rng.choice([SMALL, MEDIUM, MEDIUM])
        sizes = [rng.choice((300, 700, 900)) for _ in range(rng.randint(1, instance_type.capacity["cpu"].value))]
        pods = [pod(f"p{number}-{n}", f"{size}m", app=f"app{size}") for n, size in enumerate(sizes)]
        nodes.append(node(f"n{number}", instance_type, pods, zone=rng.choice("ab")))
    result = settle(observe(*nodes), nodeyard_methods(), explain=False)
    saved = result.price_before - result.price
    assert saved > 0 and not result.pending and not result.stopped
    assert 0.85 * saved <= sum(command.saving for command in result.commands) <= saved + 1e-9
