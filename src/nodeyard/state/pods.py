"""Reduces a pod to what decisions need. A cluster can have very many, so little is kept and equal parts are shared."""

import sys
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis import core
from nodeyard.apis.labels import DO_NOT_DISRUPT
from nodeyard.apis.requirements import as_integer
from nodeyard.apis.taints import DISRUPTED, Toleration
from nodeyard.apis.unstructured import Json
from nodeyard.scheduling.inputs import pods as scheduled
from nodeyard.scheduling.inputs.selectors import Labels
from nodeyard.util.duration import parse_duration
from nodeyard.util.timestamps import parse_timestamp

_CRITICAL = ("system-cluster-critical", "system-node-critical")
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_SIZE = ("containers", "init_containers", "resources", "overhead")
_STUCK_AFTER = timedelta(minutes=1)
_REPLICA_OWNERS = ("/replicasets/", "/statefulsets/", "/replicationcontrollers/")


class StatePod(Struct, frozen=True, kw_only=True, gc=False):
    key: str
    uid: str
    node: str | None
    finished: bool
    is_daemon: bool
    is_static: bool
    is_critical: bool
    tolerates_disruption: bool
    do_not_disrupt: str | None
    started: datetime | None
    # This is when its grace period ends, once it has been deleted.
    deletion: datetime | None
    grace_seconds: int
    volume_claims: tuple[str, ...]
    created: datetime | None
    phase: str
    ready: bool
    # kube-scheduler has found no node for it, and it is nominated to none.
    unschedulable: bool
    # This is the `nominatedNodeName` of a pod that kube-scheduler has found no node for, or empty.
    nominated_node: str = ""
    # This is the API path of its first owner, or empty if it has none.
    owner: str
    is_stateful: bool
    # This is what evicting it weighs against a saving. It is 1 for most pods.
    eviction_cost: float
    # These are the parts of the scheduler's pod, which itself is compared by identity and so would always look changed.
    labels: Labels
    requirements: scheduled.PodRequirements
    volumes: tuple[scheduled.VolumeUse, ...]
    daemon_set: str | None

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def is_movable(self) -> bool:
        """Whether it needs another node if its own goes. A StatefulSet's pod has no successor until it has gone."""
        return not (self.finished or self.is_daemon or self.is_static) and (self.deletion is None or self.is_stateful)

    @property
    def is_replica(self) -> bool:
        """Whether its owner keeps a number of such pods, which kube-scheduler spreads by default."""
        return any(kind in self.owner for kind in _REPLICA_OWNERS)

    @property
    def wave(self) -> tuple[bool, bool, bool]:
        """A drain evicts the pods of a lower wave first."""
        return self.is_critical, self.is_daemon, self.tolerates_disruption

    def for_scheduler(self) -> scheduled.SchedulingPod:
        namespace, _, name = self.key.partition("/")
        terminating = self.deletion is not None
        return scheduled.SchedulingPod(
            namespace, name, self.labels, self.requirements, self.volumes, self.daemon_set, terminating
        )

    def is_drained(self, now: datetime) -> bool:
        """Whether a drain evicts this pod and waits for it.

        Karpenter leaves every pod that tolerates its taint to die with the instance, whatever protects it
        (`pkg/utils/pod/scheduling.go`). Here only a DaemonSet's pod is left so.
        """
        stuck = self.deletion is not None and now > self.deletion + _STUCK_AFTER
        return not (self.finished or self.is_static or (self.is_daemon and self.tolerates_disruption) or stuck)

    def is_protected(self, now: datetime) -> bool:
        if self.do_not_disrupt == "true":
            return True
        duration = self.protection_duration
        return duration is not None and (self.started is None or now < self.started + duration)

    @property
    def protection_duration(self) -> timedelta | None:
        try:
            duration = parse_duration(self.do_not_disrupt or "")
        except ValueError:
            return None
        return duration if duration > timedelta(0) else None


def read_pod(obj: Json) -> StatePod:
    pod, placed = _decode(obj)
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    owners = {(owner.api_version, owner.kind) for owner in metadata.owner_references}
    conditions = {each.type: each for each in status.conditions}
    rejected = "PodScheduled" in conditions and conditions["PodScheduled"].reason == "Unschedulable"
    tolerations = (Toleration(each.key, each.operator, each.value, each.effect) for each in spec.tolerations)
    return StatePod(
        key=placed.key,
        uid=metadata.uid,
        node=sys.intern(spec.node_name) or None,
        finished=status.phase in ("Succeeded", "Failed"),
        is_daemon=("apps/v1", "DaemonSet") in owners,
        is_static=("v1", "Node") in owners,
        is_critical=spec.priority_class_name in _CRITICAL,
        tolerates_disruption=any(toleration.tolerates(DISRUPTED) for toleration in tolerations),
        do_not_disrupt=metadata.annotations.get(DO_NOT_DISRUPT),
        started=parse_timestamp(status.start_time),
        deletion=parse_timestamp(metadata.deletion_timestamp),
        grace_seconds=spec.termination_grace_period_seconds,
        volume_claims=tuple(use.claim for use in scheduled.volume_uses(spec, metadata.name)),
        created=parse_timestamp(metadata.creation_timestamp),
        phase=sys.intern(status.phase),
        ready="Ready" in conditions and str(conditions["Ready"].status) == "True",
        unschedulable=rejected and not (spec.node_name or status.nominated_node_name),
        nominated_node=status.nominated_node_name if rejected and not spec.node_name else "",
        owner=sys.intern(_owner_path(metadata)),
        is_stateful=("apps/v1", "StatefulSet") in owners,
        eviction_cost=_eviction_cost(pod),
        labels=placed.labels,
        requirements=placed.requirements,
        volumes=placed.volumes,
        daemon_set=placed.daemon_set,
    )


def _decode(obj: Json) -> tuple[core.Pod, scheduled.SchedulingPod]:
    """A pod with a constraint that the scheduler cannot read still takes up room, but no node is planned for it."""
    try:
        pod = core.read(obj, core.Pod)
        return pod, scheduled.pod_of(pod)
    except core.InvalidObject as error:
        reason = f"its {error.field or 'spec'} is not understood: {error}"
    pod = core.read(obj | {"spec": core.without_unreadable(obj["spec"], core.PodSpec)}, core.Pod)
    sized = core.PodSpec(**{name: getattr(pod.spec, name) for name in _SIZE})
    try:
        placed = scheduled.pod_of(core.Pod(metadata=pod.metadata, spec=sized))
    except core.InvalidObject:
        placed = scheduled.pod_of(core.Pod(metadata=pod.metadata, spec=core.PodSpec()))
    placed.requirements = replace(placed.requirements, unschedulable_reason=reason)
    return pod, placed


def _owner_path(metadata: core.Metadata) -> str:
    for owner in metadata.owner_references:
        plural = f"{owner.kind.lower()}s"
        return f"/apis/{owner.api_version}/namespaces/{metadata.namespace}/{plural}/{owner.name}"
    return ""


def _eviction_cost(pod: core.Pod) -> float:
    """Karpenter decides this in `pkg/utils/disruption/disruption.go`."""
    deletion_cost = as_integer(pod.metadata.annotations.get(_DELETION_COST, "")) or 0
    cost = 1 + deletion_cost / 2**27 + (pod.spec.priority or 0) / 2**25
    return float(min(max(cost, -10), 10))
