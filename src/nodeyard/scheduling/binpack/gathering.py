"""Gathers the pods that must spread over zones into a few stand-in pods, so that the packer keeps each set on one node.

Such pods cannot be nominated to a node that they share, so kube-scheduler puts them wherever there is room. Room that
is scattered over many nodes, in portions that suit particular pods, is then taken by the wrong ones. Room that is on
one node of a zone fills in any order. Read `../launches.py` for when this is done.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeyard.scheduling.inputs.amounts import added
from nodeyard.scheduling.nominations import required_spreads
from nodeyard.scheduling.placement.inflight import Batch, InFlightNodeClaim
from nodeyard.scheduling.placement.resolved import Option


class Gathering(NamedTuple):
    # The pods of one zone are divided into this many more sets than the largest instance type requires.
    further_sets: int = 0
    # Each set gets this share of its requests as spare room.
    margin: float = 0


class Gatherer:
    def __init__(self, gathering: Gathering) -> None:
        self._gathering = gathering
        self._members: dict[Option, list[Batch]] = {}

    def gathered(self, batches: Sequence[Batch]) -> list[Batch]:
        """Returns the batches of one NodePool, with a stand-in in place of each set of pods that is to share a node."""
        result, by_reach = [], dict[object, list[Batch]]()
        for batch in batches:
            resolved, option, _ = batch
            if required_spreads(resolved.pod_group.pod_requirements) and not any(resolved.host):
                by_reach.setdefault((option.reach, option.scope.custom), []).append(batch)
            else:
                result.append(batch)
        return [*result, *(stand_in for own in by_reach.values() for stand_in in self._stand_ins(own))]

    def restore(self, claim: InFlightNodeClaim) -> None:
        """Puts the pods in place of their stand-ins. The NodeClaim keeps the room for the margin."""
        claim.batches = [member for batch in claim.batches for member in self._members.get(batch.option, [batch])]
        claim.size = sum(len(batch.pods) for batch in claim.batches)

    def _stand_ins(self, batches: list[Batch]) -> list[Batch]:
        pods = sum(len(batch.pods) for batch in batches)
        least = next((sets for sets in range(1, pods) if all(map(self._fits, _dealt(batches, sets)))), pods)
        for number in range(least + self._gathering.further_sets, pods):
            if all(map(self._fits, sets := list(_dealt(batches, number)))):
                stand_ins = list(map(self._stand_in, sets))
                self._members |= {each.option: members for each, members in zip(stand_ins, sets, strict=True)}
                return stand_ins
        return batches

    def _fits(self, members: list[Batch]) -> bool:
        return bool(self._stand_in(members).option.scope.offerings)

    def _stand_in(self, members: list[Batch]) -> Batch:
        resolved, option, pods = members[0]
        total = added(*([(name, amount * len(own)) for name, amount in each.requests] for each, _, own in members))
        together = copy.copy(resolved)
        together.requests = tuple((name, math.ceil(n * (1 + self._gathering.margin))) for name, n in total.items())
        # A stand-in cannot move to another NodePool, which may not suit all of its pods.
        together.options = []
        scope = option.scope._replace(offerings=option.reach & option.table.holding(together.requests))
        return Batch(together, Option(option.table, scope, option.domains, (), option.reach, option.rank), pods[:1])


def _dealt(batches: Sequence[Batch], sets: int) -> Iterator[list[Batch]]:
    """Deals the pods out in turn, so that the sets are alike in size and in mix."""
    for number in range(sets):
        dealt, members = 0, []
        for batch in batches:
            if pods := batch.pods[(number - dealt) % sets :: sets]:
                members.append(batch._replace(pods=pods))
            dealt += len(batch.pods)
        yield members
