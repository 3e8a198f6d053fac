"""Finds what keeps a pod from being evicted: `do-not-disrupt` and PodDisruptionBudgets.

Karpenter decides this in `pkg/utils/pdb/pdb.go`. Read `disruption.blockers` next, which applies it to a whole node.
"""

import math
import re
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from nodeyard.apis import core
from nodeyard.apis.unstructured import Json, key_of
from nodeyard.releases.release import Release
from nodeyard.releases.table import OWN_OPERATOR
from nodeyard.scheduling.inputs.selectors import NO_POD, PodSelector, SelectorIndex, read_selector
from nodeyard.state.pods import StatePod


class PodDisruptionBudget(Struct, frozen=True):
    key: str
    selector: PodSelector
    allows_now: bool
    # Its spec leaves room for no eviction, however healthy its pods are.
    never_allows: bool
    allows_unready_eviction: bool
    # With as many pods as it expects now, it needs every one of them.
    needs_every_pod: bool


class _Status(Struct, rename="camel"):
    disruptions_allowed: int = 0
    expected_pods: int = 0
    desired_healthy: int = 0


def read_pdb(obj: Json, pods: Iterable[StatePod] | None = None) -> PodDisruptionBudget:
    """With `pods`, which may be all of the cluster's, its status is computed and not read. Raises InvalidObject."""
    spec, selector = obj.get("spec", {}), NO_POD
    if spec.get("selector") is not None:
        wanted = read_selector(core.read(spec["selector"], core.LabelSelector))
        selector = PodSelector(wanted, frozenset([obj["metadata"]["namespace"]]))
    if pods is None:
        status = core.read(obj.get("status") or {}, _Status)
        allowed = status.disruptions_allowed
        needs_every_pod = 0 < status.expected_pods <= status.desired_healthy
    else:
        selected = [pod for pod in pods if not pod.finished and selector.matches(pod.namespace, pod.labels, {})]
        needed = _desired_healthy(spec, len(selected))
        allowed = sum(pod.ready and pod.deletion is None for pod in selected) - needed
        needs_every_pod = needed >= len(selected)
    return PodDisruptionBudget(
        key_of(obj),
        selector,
        allows_now=allowed > 0,
        never_allows=spec.get("maxUnavailable") in (0, "0%") or spec.get("minAvailable") == "100%",
        allows_unready_eviction=spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
        needs_every_pod=needs_every_pod,
    )


def _desired_healthy(spec: Json, pods: int) -> int:
    """Kubernetes decides this in `pkg/controller/disruption/disruption.go`. We expect as many pods as there are."""
    if spec.get("maxUnavailable") is not None:
        return max(pods - _scaled(spec, "maxUnavailable", pods), 0)
    return pods if spec.get("minAvailable") is None else _scaled(spec, "minAvailable", pods)


def _scaled(spec: Json, field: str, pods: int) -> int:
    """A percentage rounds up."""
    value = spec[field]
    if isinstance(value, int):
        return value
    if not re.fullmatch(r"[0-9]{1,3}%", str(value)):
        raise core.InvalidObject("it must be a number of pods, or a percentage such as 25%", f"spec.{field}")
    return math.ceil(pods * int(value.removesuffix("%")) / 100)


def has_do_not_disrupt(pod: StatePod, now: datetime) -> bool:
    """Whether the annotation is in force on a pod that is still running."""
    return bool(pod.do_not_disrupt) and not (pod.finished or pod.deletion) and pod.is_protected(now)


class EvictionBlockers:
    def __init__(self, budgets: Iterable[PodDisruptionBudget], now: datetime, release: Release = OWN_OPERATOR) -> None:
        self._now, self._release = now, release
        self._index: SelectorIndex[PodDisruptionBudget] = SelectorIndex({})
        self.has_budgets = False
        for budget in budgets:
            self._index.add(budget, (budget.selector,))
            self.has_budgets = True
        # Replicas share one mapping of labels.
        self._matches: dict[tuple[str, int], list[PodDisruptionBudget]] = {}

    def blocks_indefinitely(self, pod: StatePod) -> bool:
        """Whether a drain would wait for this pod with no end in sight."""
        budgets = self.governing(pod)
        return has_do_not_disrupt(pod, self._now) or len(budgets) > 1 or any(b.never_allows for b in budgets)

    def governing(self, pod: StatePod) -> list[PodDisruptionBudget]:
        """Returns the PodDisruptionBudgets that the eviction of this pod would have to satisfy."""
        key = pod.namespace, id(pod.labels)
        if key not in self._matches:
            self._matches[key] = list(self._index.matching(pod.namespace, pod.labels))
        budgets = self._matches[key]
        if not budgets or pod.deletion or not pod.is_drained(self._now):
            return []
        if pod.tolerates_disruption and not self._release.protects_tolerating_pods:
            return []
        return [] if len(budgets) == 1 and budgets[0].allows_unready_eviction and not pod.ready else budgets
