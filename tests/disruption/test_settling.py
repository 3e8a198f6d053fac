"""What Karpenter's methods and ours do to a cluster in the end, and why each node that stays does."""

from datetime import timedelta

import pytest

from nodeyard.apis.labels import HOSTNAME
from nodeyard.disruption.applying import apply, initial_state
from nodeyard.disruption.karpenter import consolidate_one
from nodeyard.disruption.methods import karpenter_methods, nodeyard_methods
from nodeyard.disruption.settling import FOREVER, settle
from nodeyard.releases.table import release_of
from nodeyard.state.eviction import read_pdb
from tests.disruption.kit import (
    LARGE,
    MEDIUM,
    PROTECTED,
    SMALL,
    UNBUDGETED,
    claim,
    node,
    observe,
    outline,
    pdb,
    pod,
    pool,
)
from tests.scheduling import kit

KARPENTER, OURS = karpenter_methods(release_of("aws", "1.14")), nodeyard_methods()
both = pytest.mark.parametrize("methods", [KARPENTER, OURS], ids=["karpenter", "nodeyard"])


def settled(*parts, methods=KARPENTER, **options):
    return settle(observe(*parts, **options), methods)


def fates(result):
    """For each node, this is its outcome, or its blockers if it stays."""
    return {name: [b.reason for b in each.blockers] or each.outcome for name, each in result.outcomes.items()}


def types(result):
    return sorted(each.labels["node.kubernetes.io/instance-type"] for each in result.nodes.values())


@both
def test_each_node_has_its_outcome_and_evictions_are_counted(methods):
    pinned = node("pinned", MEDIUM, [pod("p", 3, annotations=PROTECTED)])
    result = settled(node("empty"), node("fits", SMALL, [1]), node("big", LARGE, [2]), pinned, methods=methods)
    assert fates(result)["empty"] == "deleted"
    assert fates(result)["big"] == "replaced"
    assert fates(result)["pinned"] == ["do-not-disrupt", "no-cheaper-node"]
    assert (result.price_before, result.price) == pytest.approx((1.2, 0.3))
    assert result.evictions == 2 and result.stopped is None
    assert sorted(each.key for own in result.nodes.values() for each in own.pods) == [
        *("default/big-0", "default/fits-0", "default/p")
    ]
    assert not settle(result.snapshot, methods).commands


def test_applying_a_command_leaves_the_old_state_as_it_was():
    state = initial_state(observe(node("a", LARGE, [1])), KARPENTER, FOREVER)
    after = apply(state, consolidate_one(state.candidates))
    assert list(state.candidates.nodes) == ["a"] and outline(consolidate_one(state.candidates)) == (["a"], ["m.small"])
    assert [len(each.pods) for each in after.candidates.nodes.values()] == [1] and "a" not in after.candidates.nodes


def test_karpenter_replaces_several_nodes_with_one_within_the_budget():
    bargain = [MEDIUM, kit.machine("m.bargain", 16, 64, 0.35)]
    nodes = [node(name, MEDIUM, [3]) for name in "abc"]
    assert outline(settled(*nodes, pools=[pool(types=bargain)]).commands[0]) == (["a", "b", "c"], ["m.bargain"])
    one_at_a_time = pool(types=bargain, disruption={"budgets": [{"nodes": "1"}]})
    assert not settled(*nodes, pools=[one_at_a_time]).commands


def test_karpenter_never_splits_a_node_and_we_do():
    apart = [pod(name, affinity=kit.apart(kit.term("web", HOSTNAME))) for name in "pq"]
    assert fates(settled(node("a", LARGE, apart))) == {"a": ["needs-several-nodes"]}
    assert types(settled(node("a", LARGE, apart), methods=OURS)) == ["m.small", "m.small"]


def test_the_order_of_candidates_follows_the_release():
    nodes = [node("cheap", MEDIUM, [1]), node("dear", LARGE, [1, 1])]
    pools = [pool(disruption={"budgets": [{"nodes": "1"}]})]
    for version, first in (("1.13", "cheap"), ("1.14", "dear")):
        methods = karpenter_methods(release_of("aws", version))
        assert outline(settled(*nodes, pools=pools, methods=methods).commands[0])[0] == [first]


def spot_type(name, cpus, *prices):
    return kit.machine(
        name, cpus, 4 * cpus, 1.0, more=[kit.offering(z, p, "spot") for z, p in zip("ab", prices, strict=True)]
    )


@pytest.mark.parametrize(
    ("gate", "cheaper", "fate"), [(False, 15, ["spot-to-spot"]), (True, 14, ["spot-to-spot"]), (True, 15, "replaced")]
)
def test_a_spot_node_needs_the_gate_and_fifteen_cheaper_types(gate, cheaper, fate):
    big = spot_type("big", 16, 0.5, 0.5)
    offered = [big, *(spot_type(f"small{n}", 2, 0.1 + n / 100, 0.3) for n in range(cheaper))]
    # This type is cheaper in one zone only, so it does not count.
    offered.append(spot_type("uneven", 2, 0.01, 0.6))
    running = node("a", big, [1], capacity_type="spot")
    result = settled(running, pools=[pool(types=offered)], gates={"SpotToSpotConsolidation": gate})
    assert fates(result) == {"a": fate}
    assert types(result) == (["small0"] if fate == "replaced" else ["big"])


def test_only_our_operator_keeps_the_pdb_of_a_pod_that_tolerates_everything():
    objects = node("a", LARGE, [pod("p", tolerations=[{"operator": "Exists"}])]), pdb()
    assert fates(settled(*objects)) == {"a": "replaced"}
    assert fates(settled(*objects, methods=OURS)) == {"a": ["pdb"]}


def test_only_karpenter_from_1_14_takes_a_node_of_very_cheap_pods_for_empty():
    cheap = pod("p", annotations={"controller.kubernetes.io/pod-deletion-cost": "-2147483647"})
    options = {"pools": [pool(disruption=UNBUDGETED | {"consolidationPolicy": "WhenEmpty"})]}
    result = settled(node("a", LARGE, [cheap]), **options)
    assert fates(result) == {"a": "deleted"} and result.commands[0].reason == "Empty"
    # Its pod needs a node again, which is empty again, so the simulation has to break the circle.
    assert types(result) == ["m.small"] and result.stopped is None
    for methods in (OURS, karpenter_methods(release_of("aws", "1.13"))):
        assert fates(settled(node("a", LARGE, [cheap]), methods=methods, **options)) == {"a": ["policy"]}


@both
def test_a_drifted_node_is_replaced_at_any_price_unless_its_pods_fit_nowhere(methods):
    stuck = node("stuck", SMALL, [pod("p", nodeSelector={"disk": "none"})], Drifted=5)
    result = settled(node("a", SMALL, [2], Drifted=5), stuck, methods=methods)
    assert fates(result)["a"] == "replaced" and fates(result)["stuck"][0] == "pods-do-not-fit"


@both
def test_a_static_nodepools_drifted_node_is_replaced_one_for_one(methods):
    result = settled(node("a", MEDIUM, [1], Drifted=5), pools=[pool(replicas=1)], methods=methods)
    assert fates(result) == {"a": "replaced"} and types(result) == ["m.small"]


def test_a_consolidate_after_is_waited_for_only_if_it_ends_soon():
    snapshot = observe(node("a", LARGE, [1]), pools=[pool(disruption=UNBUDGETED | {"consolidateAfter": "2h"})])
    assert fates(settle(snapshot, KARPENTER)) == {"a": ["consolidate-after"]}
    assert fates(settle(snapshot, KARPENTER, wait=timedelta(hours=1))) == {"a": "replaced"}


@both
def test_pending_pods_and_those_of_a_deleted_node_get_nodes_first(methods):
    stuck = node("stuck", SMALL, [pod("q", annotations=PROTECTED)], deleted=True)
    result = settled(node("a", SMALL, [2], deleted=True), stuck, pod("p", 2), pod("huge", 99), methods=methods)
    assert fates(result) == {"a": "deleted", "stuck": ["deleting", "do-not-disrupt"]}
    assert [each.pod.key for each in result.pending] == ["default/huge"] and "99 CPU" in result.pending[0].reason
    assert result.price == pytest.approx(0.3)


def test_balanced_asks_karpenter_for_a_saving_in_proportion_to_the_evictions():
    nearly = kit.machine("m.nearly", 4, 16, 0.19)
    for policy, fate in (("Balanced", ["policy"]), ("WhenEmptyOrUnderutilized", "replaced")):
        pools = [pool(types=[MEDIUM, nearly], disruption=UNBUDGETED | {"consolidationPolicy": policy})]
        assert fates(settled(node("a", MEDIUM, [3]), pools=pools)) == {"a": fate}


@both
def test_a_search_that_stops_at_its_limit_says_so(methods):
    result = settle(observe(node("a", LARGE, [1])), methods, effort=1)
    assert "stopped at its limit" in result.stopped and fates(result) == {"a": ["search-limit"]}


def test_a_large_cluster_settles_too():
    nodes = [node(f"n{number}", SMALL, [1 if number % 10 == 0 else 2]) for number in range(220)]
    result = settled(*nodes, pools=[pool(types=[SMALL])])
    assert len(result.nodes) == 220 - 11 and result.stopped is None and not result.pending


@pytest.mark.parametrize(
    ("spec", "allows"),
    [
        ({"minAvailable": 2}, True),
        ({"minAvailable": 3}, False),
        ({"minAvailable": "70%"}, False),
        ({"maxUnavailable": "1%"}, True),
        ({"maxUnavailable": 0}, False),
    ],
)
def test_a_pdbs_status_can_be_computed_from_its_pods(spec, allows):
    pods = observe(node("a", LARGE, [1, 1, 1, pod("other", app="other")])).pods
    assert read_pdb(pdb(allowed=int(not allows), **spec), pods).allows_now is allows


def test_karpenter_waits_for_a_node_that_never_initializes():
    overdue = claim("stuck", MEDIUM, Launched=30)
    result = settled(node("a", LARGE, [1]), overdue, pod("waiting", 2))
    assert fates(result) == {"a": ["pods-do-not-fit"], "stuck": ["uninitialized"]}
    assert result.outcomes["a"].blockers[0].object == "Node/stuck"
    assert [(each.pod.key, "stuck" in each.reason) for each in result.pending] == [("default/waiting", True)]
    assert fates(settled(node("a", LARGE, [6]), overdue))["a"] == ["no-cheaper-node"]


@pytest.mark.parametrize(("cpus", "fate"), [(15, ["limits"]), (16, "replaced")])
def test_karpenter_launches_no_replacement_for_a_nodepool_over_its_limits(cpus, fate):
    assert fates(settled(node("a", LARGE, [1]), pools=[pool(limits={"cpu": cpus})])) == {"a": fate}


def test_karpenter_deletes_but_does_not_replace_the_nodes_of_a_nodepool_that_is_not_ready():
    result = settled(node("a", LARGE, [6]), node("b", SMALL, [1]), pools=[pool(problem="it has no subnet")])
    assert fates(result) == {"a": ["pods-do-not-fit"], "b": "deleted"}
    assert "no subnet" in result.outcomes["a"].blockers[0].message


@pytest.mark.parametrize(("expected", "is_stuck"), [(1, True), (2, False)])
def test_a_drain_does_not_end_under_a_pdb_that_needs_every_pod(expected, is_stuck):
    budget = pdb(minAvailable=1) | {"status": {"disruptionsAllowed": 0, "desiredHealthy": 1, "expectedPods": expected}}
    result = settled(node("a", SMALL, [1], deleted=True), budget)
    assert fates(result) == {"a": ["deleting", "pdb"] if is_stuck else "deleted"}
    # Karpenter launches a node for the pod either way.
    assert len(result.launched) == 1


def test_an_empty_node_is_kept_for_a_pod_whose_eviction_is_refused():
    budget = pdb(minAvailable=1) | {"status": {"disruptionsAllowed": 0, "desiredHealthy": 1, "expectedPods": 1}}
    assert fates(settled(node("a", SMALL, [1], deleted=True), node("spare"), budget))["spare"][0] == "nominated"


def test_a_drain_that_does_not_end_still_evicts_the_other_pods():
    result = settled(node("a", MEDIUM, [pod("p", annotations=PROTECTED), pod("q")], deleted=True))
    assert sorted([each.key for each in own.pods] for own in result.nodes.values()) == [["default/p"], ["default/q"]]


def test_the_constraint_that_needs_several_nodes_is_named():
    apart = [pod(name, affinity=kit.apart(kit.term("web", HOSTNAME))) for name in "pq"]
    assert "has pod anti-affinity" in settled(node("a", LARGE, apart)).outcomes["a"].blockers[0].message
