"""A disruption command names nodes to remove voluntarily, and the NodeClaims that must be ready before they go."""

from typing import TypeAlias

from msgspec import Struct

from nodeyard.apis.budgets import Reason
from nodeyard.apis.core import Node
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.nodepool import NodePool
from nodeyard.model.instancetypes import HOURS_A_MONTH
from nodeyard.state.plannedclaims import PlannedNodeClaim, describe_planned_claims
from nodeyard.state.pods import StatePod
from nodeyard.util.wording import count, some

# The pods of one step are evicted together, and the next step waits for their successors to be scheduled.
EvictionSteps: TypeAlias = tuple[tuple[StatePod, ...], ...]


class Candidate(Struct, frozen=True, eq=False):
    """An initialized node of one of our NodePools that is not marked for deletion."""

    claim: NodeClaim
    node: Node
    pool: NodePool
    # These pods would need another node.
    pods: list[StatePod]
    instance_type: str
    capacity_type: str
    # The autoscaler compares this amount: its offering's `rank` for us, and `karpenter_price` for Karpenter.
    price: float | None
    # This is the sum of its pods' positive eviction costs.
    eviction_cost: float
    # This is the name of its Node.
    name: str


class Command(Struct, frozen=True):
    reason: Reason
    candidates: tuple[Candidate, ...]
    planned_claims: tuple[PlannedNodeClaim, ...] = ()
    # Without these, the pods are evicted all at once.
    steps: EvictionSteps = ()
    # This is the mean price of the nodes that pods would need which kube-scheduler leaves over.
    shortfall: float = 0.0
    # This is what its replacements were planned from, if its validation is to start from them and not plan them anew.
    launch_inputs: object = None

    @property
    def pods(self) -> list[StatePod]:
        return [pod for candidate in self.candidates for pod in candidate.pods]

    @property
    def saving(self) -> float:
        """The saving is for one hour once the evicted pods are bound, and counts the prices that are known."""
        return sum(each.price or 0 for each in self.candidates) - self.launch_price - self.shortfall

    @property
    def launch_price(self) -> float:
        return sum(planned.price or 0 for planned in self.planned_claims)

    @property
    def decision(self) -> str:
        return "replace" if self.planned_claims else "delete"

    @property
    def consolidation_type(self) -> str:
        """These are the values of the label in Karpenter's metric."""
        return {"Drifted": "", "Empty": "empty"}.get(self.reason, "single" if len(self.candidates) == 1 else "multi")

    def __str__(self) -> str:
        nodes = some([f"{each.name} ({each.instance_type})" for each in self.candidates])
        text = (
            f"replace {nodes} with {describe_planned_claims(self.planned_claims)}"
            if self.planned_claims
            else f"delete {nodes}"
        )
        text += f", moving {count(len(self.pods), 'pod')}" * bool(self.pods)
        if self.reason != "Drifted" and self.saving > 0:
            text += f", to save {dollars(self.saving)} an hour (${self.saving * HOURS_A_MONTH:,.2f} a month)"
        return text


def dollars(price: float) -> str:
    return f"${price:.4f}"
