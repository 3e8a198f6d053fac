"""Packing for price, against the true optimum of small cases."""

import random
from functools import cache
from math import inf

import pytest

from nodeyard.apis.labels import HOSTNAME
from nodeyard.scheduling.binpack import parts
from tests.scheduling import kit
from tests.scheduling.kit import machine, pod, pool, replicas, schedule


def catalogue(generator):
    return [
        machine(f"{family}.{cpu}", cpu, cpu * ratio, cpu * (0.03 + 0.004 * ratio) * generator.uniform(0.85, 1.15))
        for family, ratio in (("c", 2), ("m", 4), ("r", 8))
        for cpu in (2, 4, 8, 16)
    ]


def sizes(generator, pod_groups, pods):
    """Returns requests in millicores and mebibytes."""
    drawn = [(50 * generator.randint(2, 60), 128 * generator.randint(1, 80)) for _ in range(pod_groups)]
    return generator.choices(drawn, k=pods)


def pods_of(requests):
    return [pod(f"pod-{n}", f"{cpu}m", f"{memory}Mi") for n, (cpu, memory) in enumerate(requests)]


def price_of(requests, offered):
    """Returns the price of the cheapest instance type that holds them all."""
    cpu, memory = sum(request[0] for request in requests), sum(request[1] for request in requests) * 2**20
    fitting = (t for t in offered if t.allocatable["cpu"].milli >= cpu and t.allocatable["memory"].value >= memory)
    return min((instance_type.price for instance_type in fitting), default=inf)


def optimum(requests, offered):
    """Returns the least price over every way to divide the pods."""

    @cache
    def alone(group):
        return price_of([request for n, request in enumerate(requests) if group >> n & 1], offered)

    @cache
    def least(left):
        groups = (group for group in range(1, left + 1) if group & left == group and group & left & -left)
        return min((alone(group) + least(left ^ group) for group in groups), default=0)

    return least(2 ** len(requests) - 1)


@pytest.mark.parametrize("seed", range(15))
def test_a_few_pods_get_the_cheapest_packing_and_the_bound_is_below_it(seed):
    generator = random.Random(seed)
    offered, requests = catalogue(generator), sizes(generator, 5, 7)
    result, least = schedule(pods_of(requests), [pool(types=offered)]), optimum(requests, offered)
    assert result.lower_bound <= least
    assert result.price == pytest.approx(least)


@pytest.mark.parametrize("pod_groups", [20, 150])
def test_many_pods_come_close_to_the_bound_and_the_same_way_each_time(pod_groups):
    generator = random.Random(pod_groups)
    pools, pods = [pool(types=catalogue(generator))], kit.pending(pods_of(sizes(generator, pod_groups, 3000)))
    result, again = (kit.scheduler_of(pools=pools).schedule(order) for order in (pods, pods[::-1]))
    assert result.lower_bound <= result.price < 1.02 * result.lower_bound
    assert result.price < 0.92 * kit.scheduler_of(pools=pools).first_fit(pods).price
    assert [node.pods for node in again.nodes] == [node.pods for node in result.nodes]


def test_two_small_nodes_beat_one_large():
    result = schedule(replicas(6))
    assert result.price == pytest.approx(0.3) == result.lower_bound


def test_pods_that_lean_opposite_ways_share_nodes():
    offered = [machine("c.4", 4, 8, 0.17), machine("m.4", 4, 16, 0.19), machine("r.4", 4, 32, 0.25)]
    result = schedule([*replicas(10, "busy", "3", "2Gi"), *replicas(10, "big", "1", "14Gi")], [pool(types=offered)])
    assert [node.instance_type.name for node in result.nodes] == ["m.4"] * 10


def test_the_bound_knows_that_lone_pods_need_whole_nodes():
    result = schedule(replicas(5, cpu="100m", affinity=kit.apart(kit.term("web", HOSTNAME))))
    assert result.lower_bound == pytest.approx(0.5) == result.price


def test_the_bound_allows_for_a_better_use_of_existing_nodes():
    offered = [machine("c.4", 4, 4, 0.1), machine("r.4", 4, 64, 1.0)]
    result = schedule([kit.node("old"), pod("busy", "4"), pod("big", "1", "16Gi")], [pool(types=offered)])
    assert result.lower_bound <= 0.1


def test_each_node_keeps_its_other_types_cheapest_first():
    [node] = schedule(
        [pod(cpu="3")], [pool(types=[*kit.SIZES, machine("a.new", 4, 8), machine("z.8", 8, 8, 0.3)])]
    ).nodes
    assert [instance_type.name for instance_type in node.instance_types] == ["m.medium", "z.8", "m.large", "a.new"]


def test_a_type_with_no_price_is_used_only_when_no_priced_one_fits():
    offered = [pool(types=[*kit.SIZES, machine("new.huge", 64, 256)])]
    assert all(node.price for node in schedule(replicas(60), offered).nodes)
    assert [node.price for node in schedule([pod(cpu="20")], offered).nodes] == [None]


def test_with_no_prices_pods_are_packed_by_size():
    offered = [
        pool(types=[machine("m.2", 2, 8), machine("m.4", 4, 16), machine("r.4", 4, 32), machine("m.16", 16, 64)])
    ]
    assert sum(node.instance_type.capacity["cpu"].value for node in schedule(replicas(6), offered).nodes) == 6


def test_the_bound_knows_that_pods_are_whole():
    """Divided at will, three pods would fill two small nodes. Whole, one large node for five is the best."""
    offered = [machine("m.small", 3, 12, 0.1), machine("m.large", 10, 40, 0.45)]
    result = schedule(replicas(1000, cpu="2"), [pool(types=offered)])
    assert result.price == pytest.approx(90)
    assert 88 < result.lower_bound <= 90


def test_pods_that_spread_over_zones_come_close_to_the_bound():
    generator = random.Random(0)
    offered, objects = catalogue(generator), []
    for number in range(80):
        [(cpu, memory)] = sizes(generator, 1, 1)
        spreads = [kit.spread(f"app{number}")] if number % 2 else []
        objects += replicas(15, f"app{number}", f"{cpu}m", f"{memory}Mi", topologySpreadConstraints=spreads)
    result = schedule(objects, [pool(types=offered)])
    assert not result.unschedulable
    assert result.lower_bound <= result.price < 1.025 * result.lower_bound


def test_one_program_for_all_zones_places_every_pod_once_and_keeps_pods_apart(monkeypatch):
    monkeypatch.setattr(parts, "_LEAST_JOINT_ITEMS", 30)
    monkeypatch.setattr(parts, "_LEAST_JOINT_PODS", 500)
    generator = random.Random(1)
    offered, objects = catalogue(generator), []
    for number in range(24):
        [(cpu, memory)], app = sizes(generator, 1, 1), f"app{number}"
        rules = [{}, {"topologySpreadConstraints": [kit.spread(app)]}, {"affinity": kit.apart(kit.term(app, HOSTNAME))}]
        objects += replicas(30, app, f"{cpu}m", f"{memory}Mi", **rules[number % 3])
    result = schedule(objects, [pool(types=offered)])
    assert sorted(each.name for node in result.nodes for each in node.pods) == sorted(
        each["metadata"]["name"] for each in objects
    )
    for node in result.nodes:
        apart = [each.labels["app"] for each in node.pods if int(each.labels["app"].removeprefix("app")) % 3 == 2]
        assert len(apart) == len(set(apart))
    assert result.lower_bound <= result.price < 1.03 * result.lower_bound
