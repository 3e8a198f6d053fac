"""Puts Karpenter's ways to disrupt nodes and our operator's behind one protocol, so that either can be simulated.

Read `disruption.settling` next, which runs them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from msgspec import Struct

from nodeyard.disruption import consolidation, drift, karpenter
from nodeyard.disruption.blockers import Blocker
from nodeyard.disruption.candidates import DisruptionCandidates
from nodeyard.disruption.commands import Candidate, Command
from nodeyard.disruption.savings import Thresholds
from nodeyard.releases.release import Release
from nodeyard.releases.table import OWN_OPERATOR
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.karpenter.launches import Launches, first_launches, launches_while_booting
from nodeyard.scheduling.launches import launches
from nodeyard.scheduling.scheduler import Scheduler


class Method(Protocol):
    def __call__(self, state: DisruptionCandidates, /) -> Command | None:
        """Returns the command to start next, if there is one, and records in `state.blocked` why other nodes stay."""


class Methods(Struct, frozen=True, kw_only=True):
    """Describes what one autoscaler does to a cluster."""

    # Its row says which rules block a node.
    release: Release
    # The first of these that finds a command wins.
    in_order: tuple[Method, ...]
    # This gives nodes to pods that kube-scheduler has found none for.
    provision: Callable[[Scheduler, Sequence[SchedulingPod]], Launches]
    # This is set if it nominates those pods to their new nodes.
    nominates: bool = False
    # This says what a simulation has against consolidating one node.
    explain: Callable[[Candidate, DisruptionCandidates], Blocker | None]
    # Pods are left alone once they have been evicted this many times for no saving.
    most_vain_evictions: int
    # With a seed, pods come in a random order and new nodes join one after another. Without one, they join together.
    seed: int | None = None


def karpenter_methods(release: Release, seed: int | None = None) -> Methods:
    first: tuple[Method, ...] = (karpenter.replace_drifted, karpenter.delete_empty)
    if release.deletes_empty_before_drift:
        first = (karpenter.delete_empty, karpenter.replace_drifted)
    return Methods(
        release=release,
        # The last method makes up for a pause. If there was none, it finds its results in the search's memory.
        in_order=(
            *first,
            karpenter.consolidate_several_unless_paused,
            karpenter.consolidate_one,
            karpenter.consolidate_several,
        ),
        provision=first_launches if seed is None else partial(launches_while_booting, seed=seed),
        explain=karpenter.explain,
        # Karpenter itself never gives up, but a simulation must end.
        most_vain_evictions=3,
        seed=seed,
    )


def nodeyard_methods(thresholds: Thresholds | None = None) -> Methods:
    thresholds = thresholds or Thresholds()
    return Methods(
        release=OWN_OPERATOR,
        in_order=(
            consolidation.delete_empty,
            drift.replace_drifted,
            partial(consolidation.consolidate, thresholds=thresholds),
        ),
        provision=_by_price,
        nominates=True,
        explain=partial(consolidation.explain, thresholds=thresholds),
        most_vain_evictions=1,
    )


def _by_price(scheduler: Scheduler, pods: Sequence[SchedulingPod]) -> Launches:
    schedule = launches(scheduler, pods)
    return Launches(schedule.nodes, schedule.existing, schedule.unschedulable)
