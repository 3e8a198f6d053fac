"""Tracks the outcome of recent consolidation, so that a command that saved nothing is not repeated.

kube-scheduler does not bind evicted pods where they were planned. If some are then left without a place, nodes are
launched for them, and the same command would look just as good afterwards.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodeyard.scheduling.inputs.amounts import CPU, MEMORY, added
from nodeyard.state.plannedclaims import PlannedNodeClaim
from nodeyard.state.pods import StatePod
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.state.statenode import StateNode

# After a command's last node has gone, its pods have been bound or rejected within this time.
_REBINDING_TIME = timedelta(minutes=1)
_COOLDOWN = timedelta(hours=6)
# A cooldown ends early once the cluster has shed this share of its requests.
_SHRUNK = 0.05


@dataclass
class _RecentCommand:
    claims: Collection[str]
    # For each owner whose pods it evicted, this is how many pods the owner had.
    workloads: dict[str, int]
    # This much may be spent on new nodes for those workloads before the command counts as having saved nothing.
    margin: float
    watched_until: datetime


@dataclass
class _Cooldown:
    pods: int
    requests: dict[str, int]
    until: datetime


class ConsolidationCooldown:
    """Its methods may read every pod, so call them off the event loop."""

    def __init__(self) -> None:
        self.charged = 0.0
        """This is the price of all the nodes that were launched for the pods of recent commands."""
        self._commands: list[_RecentCommand] = []
        self._cooldowns: dict[str, _Cooldown] = {}

    def record_command(
        self, snapshot: ClusterSnapshot, claims: Collection[str], pods: Iterable[StatePod], saving: float
    ) -> None:
        sizes = _sizes(snapshot)
        workloads = {pod.owner: sizes[pod.owner] for pod in pods if pod.owner}
        self._commands.append(_RecentCommand(claims, workloads, saving / 2, snapshot.now + _REBINDING_TIME))

    def record_launches(self, snapshot: ClusterSnapshot, planned_claims: Sequence[PlannedNodeClaim]) -> None:
        """Charges new nodes to the recent commands that evicted their workloads, unless those have grown since."""
        self._review(snapshot)
        if not (self._commands and planned_claims):
            return
        sizes = _sizes(snapshot)
        charged: dict[int, float] = {}
        for command in self._commands:
            steady = {owner for owner, pods in command.workloads.items() if sizes[owner] <= pods}
            own = {id(each): each.price or 0 for each in planned_claims if any(p.owner in steady for p in each.pods)}
            charged |= own
            command.margin -= sum(own.values())
            if own and command.margin < 0:
                requests = _requests(snapshot)
                self._cooldowns |= {
                    owner: _Cooldown(sizes[owner], requests, snapshot.now + _COOLDOWN) for owner in steady
                }
        self.charged += sum(charged.values())

    def cooling_down(self, snapshot: ClusterSnapshot) -> frozenset[str]:
        """Returns the owners whose pods are not to be moved for a saving."""
        self._review(snapshot)
        if self._cooldowns:
            sizes, requests = _sizes(snapshot), _requests(snapshot)
            self._cooldowns = {
                owner: cooldown
                for owner, cooldown in self._cooldowns.items()
                if snapshot.now < cooldown.until
                and sizes[owner] >= cooldown.pods
                and all(
                    requests.get(name, 0) >= cooldown.requests.get(name, 0) * (1 - _SHRUNK) for name in (CPU, MEMORY)
                )
            }
        return frozenset(self._cooldowns)

    def _review(self, snapshot: ClusterSnapshot) -> None:
        claims = {claim.name for claim in snapshot.claims if StateNode(claim, None).is_marked_for_deletion}
        for command in self._commands:
            if not claims.isdisjoint(command.claims):
                command.watched_until = snapshot.now + _REBINDING_TIME
        self._commands = [command for command in self._commands if snapshot.now <= command.watched_until]


def _sizes(snapshot: ClusterSnapshot) -> Counter[str]:
    return Counter(pod.owner for pod in snapshot.pods if pod.is_movable)


def _requests(snapshot: ClusterSnapshot) -> dict[str, int]:
    return added(*(pod.requirements.requests for pod in snapshot.pods if pod.is_movable))
