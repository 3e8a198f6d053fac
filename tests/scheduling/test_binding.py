"""The model of binding, and the index that follows it. `test_kube_scheduler.py` compares it with the real one."""

import pytest
from msgspec.structs import replace

from nodeyard.apis.labels import HOSTNAME, ZONE
from nodeyard.scheduling.binding import bind, bind_successors
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.pods import read_pod
from tests.scheduling import kit
from tests.scheduling.bindingcases import binding_case


def bound_counts(*objects, as_replicas=False):
    pods = kit.pending(objects)
    return {name: len(own) for name, own in bind(kit.cluster_of(objects), pods, pods if as_replicas else ()).items()}


def test_pods_go_to_the_emptiest_node_and_not_to_the_first():
    assert bound_counts(kit.node("a"), kit.node("b"), *kit.replicas(4, memory="4Gi")) == {"a": 2, "b": 2}


def test_replicas_are_spread_even_if_one_node_is_far_emptier():
    objects = [kit.node("big", "64", "256Gi"), kit.node("small", zone="b"), *kit.replicas(4, cpu="500m", memory="2Gi")]
    assert bound_counts(*objects) == {"big": 4}
    assert bound_counts(*objects, as_replicas=True)["small"] >= 1


def test_a_spread_over_hosts_counts_from_the_emptiest_node_that_exists():
    pods = kit.replicas(4, topologySpreadConstraints=[kit.spread("web", HOSTNAME)])
    assert bound_counts(kit.node("a"), kit.node("b"), *pods) == {"a": 2, "b": 2}


def test_a_pod_is_tried_again_once_the_pod_that_it_follows_is_bound():
    follower = kit.pod("follower", affinity=kit.near(kit.term("web", HOSTNAME)))
    assert bound_counts(kit.node("a"), kit.node("b"), follower, *kit.replicas(1)) == {"a": 2}


def test_volumes_keep_a_pod_in_their_zone_and_within_the_nodes_limit():
    objects = [kit.node("a"), kit.node("b", zone="b"), kit.csi_node("b", 1)]
    for name in ("one", "two"):
        objects += [*kit.bound_volume(name, "b"), kit.pod(name, volumes=kit.mounting(name))]
    assert bound_counts(*objects) == {"b": 1}


def test_a_seed_decides_ties():
    cluster, pods = kit.cluster_of([kit.node("a"), kit.node("b")]), kit.pending(kit.replicas(1))
    assert {name for seed in range(8) for name in bind(cluster, pods, seed=seed)} == {"a", "b"}


def test_a_pod_that_is_yet_to_be_evicted_still_counts_for_a_spread():
    """The first successor avoids the zone of the other pod, and the second then takes that zone."""
    spread = {"labels": {"app": "web"}, "topologySpreadConstraints": [kit.spread("web")]}
    first, second = read_pod(kit.pod("first", 2, **spread)), read_pod(kit.pod("second", 1, **spread))
    written = [kit.node("old"), kit.node("a", "64", "256Gi"), kit.node("b", zone="b")]
    old, *others = map(kit.read_node, written)
    cluster = ClusterIndex([replace(old, pods=[first, second]), *others])
    assert bind_successors(cluster, ["old"], {first: "old", second: "old"}) == {"b": [first], "a": [second]}


@pytest.mark.parametrize("seed", range(4))
def test_pods_bound_together_land_where_they_do_one_by_one(seed):
    nodes, _, written = binding_case(seed)
    pods, cluster = [read_pod(pod) for pod in written], kit.cluster_of(nodes)
    together = {pod: name for name, own in bind(cluster, pods, pods).items() for pod in own}
    for pod in pods:
        bound = bind(cluster, [pod], pods)
        assert not bound or list(bound) == [together[pod]]
        cluster = cluster.after(bound=bound)


def answers(cluster, subjects):
    def names(rows):
        return {name for name, row in cluster.row_of.items() if rows >> row & 1}

    return (
        {name: cluster.room("cpu").amounts[row] for name, row in cluster.row_of.items()},
        names(cluster.holding([("cpu", 1500)])),
        names(cluster.tolerated((), ignore_prefer_no_schedule=False)),
        {zone: names(rows) for zone, rows in cluster.labelled(ZONE).items() if names(rows)},
        [cluster.by_domain(subject, ZONE, None, 0) for subject in subjects],
        cluster.usage,
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_changed_index_answers_as_a_new_one_does_and_the_old_one_as_before(seed):
    written_nodes, _, written = binding_case(seed)
    pods = [read_pod(pod) for pod in written]
    subjects = [mark for pod in pods for mark in pod.requirements.marks]
    subjects += [constraint.subject for pod in pods for constraint in pod.requirements.constraints]
    nodes = [kit.read_node(node | {"metadata": in_pool(node["metadata"])}) for node in written_nodes]
    nodes = [replace(node, pods=pods[number:24:6]) for number, node in enumerate(nodes)]
    daemons = [read_pod(kit.pod("agent", "100m"))]
    old = ClusterIndex(nodes[:4], daemons)
    before = answers(old, subjects)
    changed = old.after([nodes[0].name], nodes[4:], {nodes[1].name: pods[24:]})
    fresh = ClusterIndex([replace(nodes[1], pods=[*nodes[1].pods, *pods[24:]]), *nodes[2:]], daemons)
    assert answers(changed, subjects) == answers(fresh, subjects)
    assert answers(old, subjects) == before


def in_pool(metadata):
    return metadata | {"labels": metadata["labels"] | {"karpenter.sh/nodepool": "default"}}


def test_a_nominated_pod_takes_its_node_and_its_room_is_kept_until_then():
    objects = [kit.node("a"), kit.node("b", "3"), kit.pod("small", "2"), kit.pod("large", "4")]
    cluster, (small, large) = kit.cluster_of(objects), kit.pending(objects)
    assert bind(cluster, [small, large]) == {"a": [small]}
    assert bind(cluster, [small, large], nominated={large: "a"}) == {"b": [small], "a": [large]}
    assert bind(cluster, [small], nominated={small: "b"}) == {"b": [small]}


def test_a_pod_that_its_nominated_node_refuses_goes_elsewhere_and_gives_up_that_room():
    objects = [kit.node("a"), kit.node("b", zone="b"), kit.pod("held", "4", nodeSelector={ZONE: "b"}), kit.pod(cpu="4")]
    cluster, (held, other) = kit.cluster_of(objects), kit.pending(objects)
    assert bind(cluster, [held, other], nominated={held: "a"}) == {"b": [held], "a": [other]}


def test_what_is_asked_of_an_index_without_a_node_does_not_change_the_index_that_has_it():
    objects = [kit.node("a"), kit.node("b", zone="b"), kit.pod(nodeSelector={ZONE: "a"})]
    cluster, pods = kit.cluster_of(objects), kit.pending(objects)
    smaller = cluster.after(["a"])
    assert not bind(smaller, pods) and smaller.allocatable("cpu").array.sum() == 4000
    assert bind(cluster, pods) == {"a": pods} and cluster.allocatable("cpu").array.sum() == 8000
