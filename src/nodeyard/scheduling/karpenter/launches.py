"""Follows Karpenter from pending pods to launched nodes, which can take more than one pass of its scheduler.

Karpenter schedules the pods that are still pending again every ten seconds
(`pkg/controllers/provisioning/controller.go`). Its NodeClaims have their instance types and zones by then, and it fills
them one after the other where it had filled them evenly, so some pods no longer fit and it launches more. Settling
always counts that second pass. The first pass that is shown counts it from `_MANY_CLAIMS` on: in recorded clusters it
came before any node had joined when the first made 20 NodeClaims, which took longer to launch, and not when it made 3
or 6. Later passes matter where the first left pods pending, above all near a limit. Read `attempt.py` next.
"""

from collections.abc import Mapping, Sequence
from hashlib import blake2s

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.nodes import ExistingNode
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.newnodes import NewNode
from nodeyard.scheduling.reasons import SchedulingError, format_errors
from nodeyard.scheduling.scheduler import Schedule, Scheduler, Unschedulable

_MANY_CLAIMS = 11
_MOST_LATER_PASSES = 50
# Karpenter leaves some choices to chance. These matter most with few pods, where several runs also cost little.
_MOST_RUNS = 7
_PODS_IN_ALL_RUNS = 5000
_NO_ROOM_ONCE_BOOTED = (
    "Karpenter launches a {} for it, where a DaemonSet that selects a label set at boot then takes its room"
)


class Launches(Struct, frozen=True):
    nodes: tuple[NewNode, ...]
    # This holds the pods that were added to each existing node, by node name.
    existing: Mapping[str, tuple[SchedulingPod, ...]]
    unschedulable: tuple[Unschedulable, ...]
    # This holds the price of every run that was simulated, from the least to the most.
    prices: tuple[float, ...] = ()

    @property
    def price(self) -> float:
        return sum(node.price or 0.0 for node in self.nodes)


def first_launches(scheduler: Scheduler, pods: Sequence[SchedulingPod]) -> Launches:
    """Returns what Karpenter launches for the pods before any of its nodes has joined: the median of a few runs."""
    seeds = range(max(min(_MOST_RUNS, _PODS_IN_ALL_RUNS // max(len(pods), 1)), 1))
    runs = [_once_booted(_one_run(scheduler, pods, seed)) for seed in seeds]
    runs.sort(key=lambda run: (run.price, len(run.nodes)))
    return replace(runs[len(runs) // 2], prices=tuple(run.price for run in runs))


def _one_run(scheduler: Scheduler, pods: Sequence[SchedulingPod], seed: int) -> Launches:
    first = scheduler.karpenter(pods, seed=seed)
    if len(first.nodes) < _MANY_CLAIMS:
        return Launches(first.nodes, first.existing, first.unschedulable)
    return _with_second_pass(scheduler, pods, first, seed)


def launches_while_booting(scheduler: Scheduler, pods: Sequence[SchedulingPod], seed: int) -> Launches:
    """Returns one run of what Karpenter launches before any of its nodes is ready, however few those are."""
    return _once_booted(_with_second_pass(scheduler, pods, scheduler.karpenter(pods, seed=seed), seed))


def _with_second_pass(scheduler: Scheduler, pods: Sequence[SchedulingPod], first: Schedule, seed: int) -> Launches:
    booting = Launches(tuple(node.holding(()) for node in first.nodes), {}, ())
    return _after(booting, _with(scheduler, booting).karpenter(pods, seed=seed))


def later_launches(scheduler: Scheduler, launches: Launches) -> Launches | None:
    """Repeats the pass for the pods left pending until it places none. Returns None if that takes too many passes."""
    for _ in range(_MOST_LATER_PASSES):
        pending = [entry.pod for entry in launches.unschedulable]
        if not pending:
            return launches
        after = _once_booted(_after(launches, _with(scheduler, launches).karpenter(pending)))
        if len(after.unschedulable) == len(pending):
            return replace(launches, unschedulable=after.unschedulable)
        launches = after
    return None


def _once_booted(launches: Launches) -> Launches:
    """Takes from each node the pods whose room goes to a DaemonSet that Karpenter did not count."""
    nodes, unschedulable = [], list(launches.unschedulable)
    for node in launches.nodes:
        if left_out := set(node.without_room()):
            error = SchedulingError(node.pool, "resources", _NO_ROOM_ONCE_BOOTED.format(node.instance_type.name))
            unschedulable += (Unschedulable(pod, format_errors([error]), (error,)) for pod in left_out)
        nodes.append(node.holding(tuple(pod for pod in node.pods if pod not in left_out)) if left_out else node)
    return replace(
        launches, nodes=tuple(nodes), unschedulable=tuple(sorted(unschedulable, key=lambda each: each.pod.key))
    )


def _name(number: int, node: NewNode) -> str:
    """Karpenter tries nodes by name, and a NodeClaim's name is its NodePool's with a random ending."""
    return f"{node.pool}-{blake2s(str(number).encode(), digest_size=8).hexdigest()}"


def nodes_after(cluster: ClusterIndex, launches: Launches) -> list[ExistingNode]:
    """Returns the cluster's nodes and the launched ones, each with the pods that Karpenter meant for it."""
    old = [replace(node, pods=(*node.pods, *launches.existing.get(node.name, ()))) for node in cluster.nodes]
    return old + [node.as_existing(_name(number, node)) for number, node in enumerate(launches.nodes)]


def _with(scheduler: Scheduler, launches: Launches) -> Scheduler:
    old = scheduler.cluster
    return scheduler.among(ClusterIndex(nodes_after(old, launches), old.daemonset_pods, old.storage, old.namespaces))


def _after(before: Launches, schedule: Schedule) -> Launches:
    added = dict(schedule.existing)
    nodes = [node.holding((*node.pods, *added.pop(_name(n, node), ()))) for n, node in enumerate(before.nodes)]
    existing = {name: (*before.existing.get(name, ()), *added.get(name, ())) for name in {*before.existing, *added}}
    return Launches((*nodes, *schedule.nodes), dict(sorted(existing.items())), schedule.unschedulable)
