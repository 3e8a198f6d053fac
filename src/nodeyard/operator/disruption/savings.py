"""Exports what consolidation commands were predicted to save, beside what they have saved."""

from nodeyard.apis.labels import CAPACITY_TYPE, INSTANCE_TYPE, ZONE
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.disruption.commands import Candidate, Command
from nodeyard.operator.context import ControllerContext
from nodeyard.operator.disruption.observer import Observer
from nodeyard.state.plannedclaims import PlannedNodeClaim


class SavingsMetrics:
    def __init__(self, context: ControllerContext) -> None:
        metrics, cooldown = context.runtime.metrics, context.shared(Observer).cooldown
        self._predicted = metrics.counter(
            "nodeyard_consolidation_predicted_savings_total",
            "US dollars an hour that the commands started were to save once their pods were bound.",
            "reason",
        )
        realized = metrics.gauge(
            "nodeyard_consolidation_realized_savings",
            "US dollars an hour of the nodes deleted, less the nodes launched for their pods.",
            "reason",
        )
        self._freed = {"Empty": 0.0, "Underutilized": 0.0}
        realized.labels("empty").set_function(lambda: self._freed["Empty"])
        realized.labels("underutilized").set_function(lambda: self._freed["Underutilized"] - cooldown.charged)
        for reason in self._freed:
            self._predicted.labels(reason.lower())

    def record_start(self, command: Command) -> None:
        if command.reason in self._freed:
            self._predicted.labels(command.reason.lower()).inc(max(command.saving, 0))

    def record_deletion(self, command: Command, candidate: Candidate) -> None:
        if command.reason in self._freed:
            self._freed[command.reason] += candidate.price or 0

    def record_replacement(self, command: Command, planned: PlannedNodeClaim, claim: NodeClaim) -> None:
        """A replacement counts at the price of what was launched, even if its command has been rolled back."""
        if command.reason in self._freed:
            self._freed[command.reason] -= _launched_price(planned, claim) or planned.price or 0


def _launched_price(planned: PlannedNodeClaim, claim: NodeClaim) -> float | None:
    launched = tuple(claim.metadata.labels.get(key) for key in (INSTANCE_TYPE, ZONE, CAPACITY_TYPE))
    for instance_type in planned.node.instance_types if planned.node else ():
        for offering in instance_type.offerings:
            if (instance_type.name, offering.zone, offering.capacity_type) == launched:
                return offering.rank
    return None
