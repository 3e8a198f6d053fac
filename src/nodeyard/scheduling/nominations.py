"""Decides which of a new node's pods can be nominated to it.

kube-scheduler filters a node as if the other pods that are nominated to it were already there
(`RunFilterPluginsWithNominatedPods` in `pkg/scheduler/framework/runtime/framework.go`). So two pods of one required
spread over zones would each add to the other's skew, and neither would be bound. Read `launches.py` next.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol, TypeVar

from nodeyard.apis.labels import HOSTNAME
from nodeyard.scheduling.inputs.constraints import Subject
from nodeyard.scheduling.inputs.pods import PodRequirements


class _AnyPod(Protocol):
    @property
    def requirements(self) -> PodRequirements: ...


_Pod = TypeVar("_Pod", bound=_AnyPod)


def required_spreads(pod: PodRequirements) -> set[Subject]:
    """Returns the pods that each of its `DoNotSchedule` spreads counts, except for spreads over hosts."""
    return {
        each.subject for each in pod.constraints if each.kind == "spread" and each.required and each.key != HOSTNAME
    }


def pods_to_nominate(planned: Sequence[_Pod]) -> list[_Pod]:
    """Returns those of one node's planned pods that share no such spread with another."""
    spreads = [required_spreads(pod.requirements) for pod in planned]
    pods_with = Counter(subject for own in spreads for subject in own)
    return [pod for pod, own in zip(planned, spreads, strict=True) if all(pods_with[each] == 1 for each in own)]
