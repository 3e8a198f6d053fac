"""Decides which of a new node's pods can be nominated to it, and plans large pods so that they can be.

kube-scheduler filters a node as if the other pods that are nominated to it were already there
(`RunFilterPluginsWithNominatedPods` in `pkg/scheduler/framework/runtime/framework.go`). So two pods of one required
spread over zones would each add to the other's skew, and neither would be bound. Read `launches.py` next.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np

from nodeyard.apis.labels import HOSTNAME
from nodeyard.scheduling.inputs.constraints import Subject, TopologyConstraint
from nodeyard.scheduling.inputs.pods import PodRequirements
from nodeyard.scheduling.placement.podgroups import PodGroup


class _AnyPod(Protocol):
    @property
    def requirements(self) -> PodRequirements: ...


_Pod = TypeVar("_Pod", bound=_AnyPod)


def required_spreads(pod: PodRequirements) -> list[Subject]:
    """Returns the pods that each of its `DoNotSchedule` spreads counts, except for spreads over hosts."""
    spreads = (each for each in pod.constraints if each.kind == "spread" and each.required and each.key != HOSTNAME)
    return list(dict.fromkeys(each.subject for each in spreads))


def pods_to_nominate(planned: Sequence[_Pod]) -> list[_Pod]:
    """Returns those of one node's planned pods that share no such spread with another."""
    spreads = [required_spreads(pod.requirements) for pod in planned]
    pods_with = Counter(subject for own in spreads for subject in own)
    return [pod for pod, own in zip(planned, spreads, strict=True) if all(pods_with[each] == 1 for each in own)]


def with_large_pods_apart(pod_groups: Sequence[PodGroup], least: float) -> list[PodGroup]:
    """Returns the groups, of which those that must spread prefer one pod on each node if they are large.

    `least` is a multiple of the mean requests of all pods that must spread.
    """
    spreading = [group for group in pod_groups if required_spreads(group.pod_requirements)]
    requests = np.abs([group.largest_first for group in spreading], dtype=float).reshape(-1, 2)
    pods = np.array([len(group.pods) for group in spreading])
    sizes = (requests * pods.sum() / (pods @ requests).clip(1)).mean(axis=1)
    large = {id(group) for group, size in zip(spreading, sizes, strict=True) if size >= least}
    return [_one_to_a_node(group) if id(group) in large else group for group in pod_groups]


def _one_to_a_node(group: PodGroup) -> PodGroup:
    spreads = required_spreads(group.pod_requirements)
    preferred = (TopologyConstraint("spread", subject, HOSTNAME, required=False, max_skew=1) for subject in spreads)
    return group._replace(constraints=tuple(dict.fromkeys([*group.constraints, *preferred])))
