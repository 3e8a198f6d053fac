"""Decides which NodeClaims to create for pending pods, and why the rest get none.

Only pods that kube-scheduler has rejected, and the pods of deleted nodes, are provisioned for. They go through the same
scheduler as in `simulate`. Read `state.schedulingstate` next for which nodes count as having room.
"""

from collections.abc import Collection, Mapping

from msgspec import Struct

from nodeyard.apis.labels import NODEPOOL
from nodeyard.scheduling.launches import launches
from nodeyard.state.plannedclaims import PlannedNodeClaim
from nodeyard.state.podbackoff import PodBackoffs
from nodeyard.state.pods import StatePod
from nodeyard.state.schedulingstate import SchedulingState
from nodeyard.state.snapshot import ClusterSnapshot


class Provision(Struct, frozen=True):
    planned_claims: tuple[PlannedNodeClaim, ...] = ()
    # These pods fit a node that exists or is launching. The key is its name.
    existing: Mapping[str, tuple[StatePod, ...]] = {}
    # Each pod comes with the reason that `simulate` gives, or with that of its backoff.
    unschedulable: tuple[tuple[StatePod, str], ...] = ()


def provision(
    snapshot: ClusterSnapshot,
    backoffs: PodBackoffs | None = None,
    binding: Collection[str] = (),
    *,
    by_nomination: bool = True,
) -> Provision:
    """`binding` has the UIDs of pods that kube-scheduler is about to try, which are left to it.

    With `by_nomination`, the pods will be nominated to their nodes, which are chosen so that this works.
    The pods of a node that is only marked are left to its disruption command, which may yet be rolled back.
    """
    scheduling = SchedulingState(snapshot)
    deleted = {state_node.name for state_node in scheduling.state_nodes if state_node.is_deleted}
    unplanned = deleted.difference(snapshot.drained_in_order)
    # A nomination that makes no room by pre-emption may be left over from an earlier leader, and never be cleared.
    making_room = {pod.node for pod in snapshot.pods if pod.deletion}
    pods = {
        pod.key: pod
        for pod in scheduling.waiting
        if pod.unschedulable or pod.node in unplanned or (pod.nominated_node and pod.nominated_node not in making_room)
        if _is_ours(pod) and pod.uid not in binding
    }
    reasons = backoffs.review(snapshot, scheduling.state_nodes) if backoffs else {}
    backing_off = tuple((pod, reasons[pod.uid]) for pod in pods.values() if pod.uid in reasons)
    pods = {key: pod for key, pod in pods.items() if pod.uid not in reasons}
    if not pods:
        return Provision(unschedulable=backing_off)
    scheduler = scheduling.scheduler(scheduling.cluster(scheduling.nodes.values()))
    queue = {pod.for_scheduler(): pod for pod in pods.values()}
    if by_nomination:
        schedule = launches(scheduler, list(queue), {key for key, pod in queue.items() if pod.is_replica}, deleted)
    else:
        schedule = scheduler.schedule(queue, deleted)
    return Provision(
        scheduling.planned_claims(schedule.nodes, pods, deleted),
        {name: tuple(pods[pod.key] for pod in placed) for name, placed in schedule.existing.items()},
        backing_off + tuple((pods[entry.pod.key], entry.reason) for entry in schedule.unschedulable),
    )


def _is_ours(pod: StatePod) -> bool:
    """Returns False for a pod that asks to stay off every NodePool's nodes, as the operator's own do."""
    wanted = [term.get(NODEPOOL) for term in pod.requirements.terms]
    return not (wanted and all(each and each.may_be_absent and not (each.complement or each.values) for each in wanted))
