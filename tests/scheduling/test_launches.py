"""The nodes that the operator launches hold their pods in whichever order kube-scheduler takes them."""

import random
from collections import Counter

import pytest

from nodeyard.apis.labels import HOSTNAME
from nodeyard.scheduling.binpack.gathering import Gathering
from nodeyard.scheduling.launches import launches, left_over
from nodeyard.scheduling.nominations import pods_to_nominate, required_spreads
from nodeyard.scheduling.scheduler import Repacking
from tests.scheduling import kit
from tests.scheduling.scenarios import scenario
from tests.scheduling.test_properties import assert_valid

TYPES = [
    kit.machine(f"{family}.{cpus}", cpus, cpus * gibibytes, cpus * price)
    for family, gibibytes, price in (("c", 2, 0.04), ("m", 4, 0.05), ("r", 8, 0.066))
    for cpus in (2, 4, 8, 16, 32)
]


def spreading(number, app, cpu="1", memory=None, **spread):
    return kit.replicas(number, app, cpu, memory, topologySpreadConstraints=[kit.spread(app, **spread)])


def services():
    return [
        *spreading(6, "cache", "2", "15Gi"),
        *spreading(9, "api", "2", "2Gi"),
        *spreading(24, "proxy", "250m", "1Gi"),
        *kit.replicas(12, "worker", "1", "2Gi"),
        *kit.replicas(6, "index", "1", "8Gi"),
    ]


def test_pods_that_must_spread_get_nodes_that_hold_them_in_orders_that_the_choice_did_not_try():
    scheduler, pods = kit.scheduler_of(pools=[kit.pool(types=TYPES)]), kit.pending(services())
    cheapest, chosen = scheduler.schedule(pods), launches(scheduler, pods, pods)
    assert sum(bool(left_over(scheduler, cheapest, pods, seed=seed)) for seed in range(100, 110)) >= 8
    assert not any(left_over(scheduler, chosen, pods, seed=seed) for seed in range(100, 110))
    assert chosen.price <= 1.06 * cheapest.price


def test_pods_that_can_all_be_nominated_get_the_cheapest_packing():
    objects = [*spreading(9, "api", "2", "2Gi", when="ScheduleAnyway"), *kit.replicas(6, "index", "1", "8Gi")]
    scheduler, pods = kit.scheduler_of(pools=[kit.pool(types=TYPES)]), kit.pending(objects)
    assert [node.pods for node in launches(scheduler, pods).nodes] == [n.pods for n in scheduler.schedule(pods).nodes]


@pytest.mark.parametrize(("further_sets", "most_nodes"), [(0, 1), (1, 2)])
def test_the_gathered_pods_of_a_zone_are_on_few_nodes(further_sets, most_nodes):
    scheduler, pods = kit.scheduler_of(pools=[kit.pool(types=TYPES)]), kit.pending(services())
    schedule = scheduler.repack(pods, Repacking(gathering=Gathering(further_sets)))
    shared = [node.zone for node in schedule.nodes if any(required_spreads(pod.requirements) for pod in node.pods)]
    assert set(shared) == set(kit.ZONES) and max(Counter(shared).values()) <= most_nodes
    assert Counter(pod for node in schedule.nodes for pod in node.pods) == Counter(pods)


def test_large_pods_that_are_kept_apart_can_all_be_nominated():
    scheduler, pods = kit.scheduler_of(pools=[kit.pool(types=TYPES)]), kit.pending(services())
    schedule = scheduler.repack(pods, Repacking(1.25, Gathering()))
    nominated = Counter(pod.labels["app"] for node in schedule.nodes for pod in pods_to_nominate(node.pods))
    assert nominated == {"cache": 6, "api": 9, "worker": 12, "index": 6}


def test_gathered_pods_that_no_instance_type_holds_together_are_divided():
    scheduler = kit.scheduler_of(pools=[kit.pool(types=TYPES)])
    schedule = scheduler.repack(
        kit.pending(spreading(48, "api", "4")), Repacking(gathering=Gathering(), surcharge=0.01)
    )
    assert [(node.instance_type.name, len(node.pods)) for node in schedule.nodes] == [("c.32", 8)] * 6


def test_a_limit_that_gathering_would_exceed_leaves_no_further_pod_without_a_node():
    pools = [kit.pool(types=TYPES, limits={"cpu": "18"})]
    scheduler, pods = kit.scheduler_of(pools=pools), kit.pending(spreading(9, "api", "2"))
    assert scheduler.repack(pods, Repacking(gathering=Gathering())) is None
    assert not launches(scheduler, pods).unschedulable_pods


def test_only_a_pod_that_shares_its_spread_over_zones_with_another_on_the_node_is_not_nominated():
    objects = [*spreading(2, "pair"), *spreading(1, "single"), *kit.replicas(2, "plain")]
    objects += [*spreading(2, "soft", when="ScheduleAnyway"), *spreading(2, "hosts", key=HOSTNAME, skew=2)]
    nominated = Counter(pod.labels["app"] for pod in pods_to_nominate(kit.pending(objects)))
    assert nominated == {"single": 1, "plain": 2, "soft": 2, "hosts": 2}


def test_replicas_are_planned_for_the_zones_in_turn_in_the_order_of_their_creation():
    apart = {"affinity": kit.apart(kit.term("web", HOSTNAME)), "topologySpreadConstraints": [kit.spread("web")]}
    pods = kit.pending(kit.replicas(9, **apart))
    random.Random(0).shuffle(pods)
    zones = {pod: node.zone for node in launches(kit.scheduler_of(), pods).nodes for pod in node.pods}
    assert all({zones[pod] for pod in pods[start : start + 3]} == set(kit.ZONES) for start in (0, 3, 6))


def check(seed):
    case = scenario(seed)
    scheduler, pods = kit.scheduler_of(case.objects, case.pools, **case.settings), kit.pending(case.objects)
    if any(required_spreads(pod.requirements) for pod in pods):
        chosen = launches(scheduler, pods)
        assert_valid(case, pods, chosen, seed)
        assert set(chosen.unschedulable_pods) <= set(scheduler.schedule(pods).unschedulable_pods)
        if gathered := scheduler.repack(pods, Repacking(1 + seed % 3, Gathering(seed % 2, 0.02), 0.01)):
            assert_valid(case, pods, gathered, seed)


def test_every_launch_keeps_every_constraint():
    for seed in range(40):
        check(seed)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(40, 1000))
def test_every_launch_keeps_every_constraint_on_many_more_seeds(seed):
    check(seed)
