"""What holds for any workload, judged by a checker that shares no code with the scheduler."""

import random
from collections import Counter, defaultdict
from itertools import product

import pytest

from nodeyard.apis.labels import CAPACITY_TYPE, NODEPOOL, ZONE
from tests.scheduling import checker, kit
from tests.scheduling.checker import Checker
from tests.scheduling.outcome import daemon_pods, key_of, node_object, outcome
from tests.scheduling.scenarios import scenario

QUICK_SEEDS = 200


def assert_admitted(result):
    judge = Checker(result.objects)
    for pod, node in result.placements:
        assert judge.rejection(pod, node) is None, f"{key_of(pod)} on {node}"
        judge.bind(pod, node)


def instances(plan, node):
    """Every instance that the node's NodeClaim allows: its labels, its instance type and its offering."""
    for instance_type in plan.instance_types:
        for offering in instance_type.offerings:
            labels = {**node.labels, **instance_type.labels, **offering.labels}
            if node.requirements.unmet_by(labels) is None:
                yield labels, instance_type, offering


def assert_within_the_pools(case, schedule):
    for plan in case.pools:
        own = [node for node in schedule.nodes if node.pool == plan.name]
        used = sum((checker.thousandths({**node.instance_type.capacity, "nodes": 1}) for node in own), Counter())
        assert all(used[name] <= limit for name, limit in checker.thousandths(plan.pool.spec.limits).items())
        for node in own:
            assert node.labels[NODEPOOL] == plan.name
            assert plan.pool.requirements().unmet_by(node.labels) is None
            allowed = list(instances(plan, node))
            assert (node.labels, node.price) in [(labels, offering.price) for labels, _, offering in allowed]
            assert {instance_type.name for _, instance_type, _ in allowed} == {
                instance_type.name for instance_type in node.instance_types
            }
            assert not node.min_values_relaxed or case.settings["min_values_policy"] == "BestEffort"
            for wanted in (r for r in plan.pool.requirements() if r.min_values and not node.min_values_relaxed):
                assert len({labels[wanted.key] for labels, _, _ in allowed}) >= wanted.min_values
    stock = {o.reservation: o.remaining for p in case.pools for t in p.instance_types for o in t.offerings}
    taken = Counter(node.reservation for node in schedule.nodes if node.reservation)
    assert all(count <= stock[name] for name, count in taken.items())


def assert_unschedulable_for_cause(case, schedule, result):
    """A pod without rules about other pods is unschedulable only if no node, old or new, would take it."""
    written = {key_of(pod): pod for pod in kit.of_kind(case.objects, "Pod")}
    placed = [{**pod, "spec": {**pod["spec"], "nodeName": node}} for pod, node in result.placements]
    for entry in schedule.unschedulable:
        assert [error.pool for error in entry.errors if error.message] and len(entry.errors) == len(case.pools)
        pod, constraint = written[entry.pod.key], {error.pool: error.constraint for error in entry.errors}
        for plan in case.pools:
            if constraint[plan.name] not in ("taint", "requirement", "resources", "host-port"):
                continue
            if any(r.key not in kit.KNOWN and r.only_value is None for r in plan.pool.requirements()):
                continue
            fixed = {r.key: r.only_value for r in plan.pool.requirements() if r.key not in kit.KNOWN}
            for instance_type, offering in ((t, o) for t in plan.instance_types for o in t.offerings):
                spare = node_object("spare", plan, {**fixed, **instance_type.labels, **offering.labels}, instance_type)
                judge = Checker([*result.objects, *placed, spare, *daemon_pods(case.objects, spare)])
                assert judge.rejection(pod, "spare"), f"{entry.pod.key} fits {instance_type.name}: {entry.reason}"
        break


def assert_nothing_else_fits(case, schedule, result):
    """No unschedulable pod fits on a planned node, or on any new one that a NodePool has room for in its limits.

    With minValues, it must fit on enough of the instances that such a node could be. A plan assumes that a DaemonSet
    runs on every node of a NodePool that leaves open a label which the DaemonSet selects, so those nodes are skipped.
    """
    written = {key_of(pod): pod for pod in kit.of_kind(case.objects, "Pod")}
    placed = [{**pod, "spec": {**pod["spec"], "nodeName": node}} for pod, node in result.placements]
    cluster, plans = [*result.objects, *placed], {plan.name: plan for plan in case.pools}
    has_min_values = {plan.name for plan in case.pools if any(r.min_values for r in plan.pool.requirements())}
    varied = {f"new-{number}": node for number, node in enumerate(schedule.nodes) if node.pool in has_min_values}
    uncertain = {plan.name for plan in case.pools if has_uncertain_daemonset(case, plan)}
    skipped = {f"new-{number}" for number, node in enumerate(schedule.nodes) if node.pool in uncertain}
    names = [node["metadata"]["name"] for node in kit.of_kind(cluster, "Node")]
    for entry in {entry.pod.requirements: entry for entry in schedule.unschedulable}.values():
        pod = written[entry.pod.key]
        assert has_min_values or "minValues" not in entry.reason
        assert "all of its constraints at once" not in entry.reason
        empty = empty_domains(case.pools) if pod["spec"].get("topologySpreadConstraints") else []
        for name in admitting(pod, cluster, empty, [name for name in names if name not in skipped]):
            assert name in varied, f"{entry.pod.key} fits on {name}: {entry.reason}"
            plan = plans[varied[name].pool]
            others = [found for found in cluster if found["kind"] != "Node" or found["metadata"]["name"] != name]
            allowed = [node_object(name, plan, labels, own) for labels, own, _ in instances(plan, varied[name])]
            fitting = [node for node in allowed if admitting(pod, [*others, node], empty, [name])]
            assert plan.pool.spec.limits or not meets_min_values(plan, fitting, written), (
                f"{entry.pod.key} fits on {name}: {entry.reason}"
            )
        for plan in case.pools:
            fitting = [
                spare
                for spare in spare_nodes(case, schedule, [plan])
                if admitting(pod, [*cluster, spare, *daemon_pods(case.objects, spare)], empty, ["spare"])
            ]
            is_strict = case.settings["min_values_policy"] == "Strict"
            fits = meets_min_values(plan, fitting, written) if is_strict else fitting
            assert not fits, f"{entry.pod.key} fits on a new node: {entry.reason}"


def has_uncertain_daemonset(case, plan):
    open_keys = [r.key for r in plan.pool.requirements() if r.key not in kit.KNOWN and r.only_value is None]
    return any(key in str(daemon_set) for key in open_keys for daemon_set in kit.of_kind(case.objects, "DaemonSet"))


def admitting(pod, cluster, empty, names):
    """The nodes that a plan may give the pod. It asks two things more than kube-scheduler does.

    A spread must also hold over the domains that have no node yet, and the pods must be able to bind in any order.
    """
    judge = Checker(cluster)
    names = [name for name in names if not judge.rejection(pod, name) and not judge.breaks_hostname_spread(pod, name)]
    if names and empty:
        judge = Checker([*cluster, *empty])
        return [name for name in names if not judge.rejection(pod, name)]
    return names


def empty_domains(plans):
    """A node without pods for each set of labels that the NodePools could launch."""
    found = []
    for plan in plans:
        custom = [r for r in plan.pool.requirements() if r.key not in kit.KNOWN]
        for values in product(*(sorted(r.values) or [None] for r in custom)):
            chosen = {r.key: value for r, value in zip(custom, values, strict=True) if value}
            for instance_type, offering in ((t, o) for t in plan.instance_types for o in t.offerings):
                labels = chosen | instance_type.labels | offering.labels
                found.append(node_object(f"empty-{len(found)}", plan, labels, instance_type))
    return found


def meets_min_values(plan, nodes, written):
    """Whether enough of the nodes differ as minValues asks, while they agree in the topology keys that pods may use."""
    keys = [key for key in (ZONE, CAPACITY_TYPE) if any(f"'topologyKey': '{key}'" in str(p) for p in written.values())]
    alike = defaultdict(list)
    for labels in map(checker.labels_of, nodes):
        alike[tuple(labels[key] for key in keys)].append(labels)
    wanted = [r for r in plan.pool.requirements() if r.min_values]
    return any(all(len({labels[r.key] for labels in own}) >= r.min_values for r in wanted) for own in alike.values())


def spare_nodes(case, schedule, plans):
    for plan in plans:
        custom = [r for r in plan.pool.requirements() if r.key not in kit.KNOWN]
        if any(r.only_value is None for r in custom):
            continue
        old = [n for n in kit.of_kind(case.objects, "Node") if checker.labels_of(n).get(NODEPOOL) == plan.name]
        sizes = [node["status"].get("capacity") or node["status"]["allocatable"] for node in old]
        sizes += [node.instance_type.capacity for node in schedule.nodes if node.pool == plan.name]
        limits = checker.thousandths(plan.pool.spec.limits)
        for instance_type in plan.instance_types:
            all_sizes = (*sizes, instance_type.capacity)
            used = sum((checker.thousandths({**size, "nodes": 1}) for size in all_sizes), Counter())
            if all(used[name] <= limit for name, limit in limits.items()):
                for offering in (offering for offering in instance_type.offerings if not offering.reservation):
                    labels = {r.key: r.only_value for r in custom} | instance_type.labels | offering.labels
                    yield node_object("spare", plan, labels, instance_type)


def rank(schedule):
    return len(schedule.unschedulable_pods), any(node.price is None for node in schedule.nodes)


def assert_valid(case, pods, schedule, seed):
    plans = {plan.name: plan for plan in case.pools}
    placed = [pod for group in (*schedule.existing.values(), *(node.pods for node in schedule.nodes)) for pod in group]
    assert Counter([*placed, *(entry.pod for entry in schedule.unschedulable)]) == Counter(pods)
    assert Counter(schedule.order) == Counter(placed)

    result = outcome(case, schedule)
    assert_admitted(result)
    assert_within_the_pools(case, schedule)
    # A shortage may turn each node into any instance that its NodeClaim allows.
    choose = random.Random(seed).choice
    assert_admitted(outcome(case, schedule, launch=lambda node: choose(list(instances(plans[node.pool], node)))[:2]))
    return result


def check(seed, most_replicas=6):
    case = scenario(seed, most_replicas)
    scheduler, pods = kit.scheduler_of(case.objects, case.pools, **case.settings), kit.pending(case.objects)
    schedule = scheduler.schedule(pods)
    result = assert_valid(case, pods, schedule, seed)
    assert_unschedulable_for_cause(case, schedule, result)
    assert_nothing_else_fits(case, schedule, result)
    assert schedule.lower_bound <= schedule.price
    if seed % 4 == 0:
        baseline = scheduler.first_fit(pods)
        assert_admitted(outcome(case, baseline))
        assert len(schedule.unschedulable_pods) <= len(baseline.unschedulable_pods)
        if rank(schedule) == rank(baseline) == (len(baseline.unschedulable_pods), False):
            assert schedule.price <= baseline.price + 1e-8


def check_all(seeds, most_replicas=6):
    for seed in seeds:
        try:
            check(seed, most_replicas)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


def test_small_workloads():
    check_all(range(QUICK_SEEDS))


def test_a_spread_does_not_count_a_node_pool_that_lacks_the_key_of_another_spread():
    check(1091)


def test_workloads_with_many_replicas():
    check_all(range(5000, 5012), most_replicas=40)


@pytest.mark.soak
@pytest.mark.parametrize("first", range(QUICK_SEEDS, 30_000, 2000))
def test_many_more_workloads(first):
    check_all(range(first, first + 2000))
