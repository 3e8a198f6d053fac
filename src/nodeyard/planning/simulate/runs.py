"""Settles a cluster under Karpenter, several times where chance decides much.

Pending pods go to whichever of their nodes is ready first, so they end up mixed in a way that Karpenter did not plan,
and its consolidation may or may not undo that. On a few large nodes, real runs can end a quarter apart. Read
`disruption.settling` next.
"""

from typing import NamedTuple

from nodeyard.disruption.methods import karpenter_methods
from nodeyard.disruption.settling import EFFORT, FOREVER, Settlement, settle
from nodeyard.planning.simulate.scenario import Scenario
from nodeyard.releases.release import Release
from nodeyard.releases.table import NODEYARD, RELEASES, release_of
from nodeyard.state.snapshot import ClusterSnapshot

_MOST_RUNS = 9
# Chance matters most in a small cluster, where several runs also cost little. These bound the work of all runs.
_PODS_IN_ALL_RUNS = 3200
_COMMANDS_IN_ALL_RUNS = 40


class Runs(NamedTuple):
    median: Settlement
    # This holds the settled price of every run, from the least to the most.
    prices: tuple[float, ...]


def settle_under_karpenter(scenario: Scenario, snapshot: ClusterSnapshot, effort: int = EFFORT) -> Runs:
    """A cluster with no pending pod is settled once and without chance, as `audit` does it."""

    def run(seed: int | None) -> Settlement:
        methods = karpenter_methods(_release(scenario), seed)
        return settle(snapshot, methods, wait=FOREVER, effort=effort, explain=False)

    is_left_to_chance = bool(scenario.workloads.pending)
    runs = [run(0 if is_left_to_chance else None)]
    # The number of runs stays odd, so that one of them is the median.
    while is_left_to_chance and _has_room_for_two_more(runs, len(snapshot.pods)):
        runs += [run(len(runs)), run(len(runs) + 1)]
    runs.sort(key=lambda each: each.price)
    return Runs(runs[len(runs) // 2], tuple(each.price for each in runs))


def _has_room_for_two_more(runs: list[Settlement], pods: int) -> bool:
    total, commands = len(runs) + 2, sum(len(each.commands) for each in runs) / len(runs)
    is_small = total * pods <= _PODS_IN_ALL_RUNS and total * commands <= _COMMANDS_IN_ALL_RUNS
    return total <= _MOST_RUNS and is_small and not any(each.stopped for each in runs)


def _release(scenario: Scenario) -> Release:
    """Where the settings name our own operator, Karpenter's default release stands in."""
    cloud = scenario.pools[0].cloud if scenario.pools else RELEASES[0].cloud or ""
    release = scenario.planner.settings.release(cloud)
    return release_of(cloud, None) if release.name == NODEYARD else release
