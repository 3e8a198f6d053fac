"""Packs one NodePool's deferred pods onto new nodes by price.

The LP relaxation says which candidate offerings to launch, which pods suit each, and what each pod is worth. Nodes are
filled to that mix and kept while their pods are worth nearly their price. The remaining pods go to whichever candidate
gives the most value for its price. Work is limited by steps and never by the clock, so the same input gives the same
nodes. Read `lprelaxation.py`, `patterns.py` and `filling.py` next.
"""

from collections import Counter
from collections.abc import Sequence
from heapq import heapify, heappop, heappush

import numpy as np

from nodeyard.scheduling.binpack.filling import Filler, Pattern
from nodeyard.scheduling.binpack.lprelaxation import Flags, Floats, Integers, LinearProgram, Problem
from nodeyard.scheduling.binpack.parts import is_large, packing_patterns
from nodeyard.scheduling.binpack.patterns import waste
from nodeyard.scheduling.binpack.reduction import need_matrix, room_matrix, undominated
from nodeyard.scheduling.inputs.rows import best, each, flags_of, has_row
from nodeyard.scheduling.placement.inflight import Batch, InFlightNodeClaim
from nodeyard.scheduling.placement.limits import RemainingLimits
from nodeyard.scheduling.placement.offerings import OfferingTable

_GUIDED_ROUNDS = 3
_WORTH_KEEPING = 0.97
# The remaining pods stay with one candidate while it is this close to the best last seen of any other.
_NEARLY_BEST = 0.99
_MOST_CANDIDATES = 160
_MANY = 10**6
# Fewer pods than this are regrouped exactly afterwards.
_MIN_PODS_FOR_PATTERNS = 24
_REMAINDER_PASSES, _LEAST_NODES_OF_A_REMAINDER = 2, 25


def pack(
    table: OfferingTable, batches: Sequence[Batch], claims: list[InFlightNodeClaim], remaining: RemainingLimits
) -> None:
    """Moves the batches' pods to `claims`, except for those that the remaining limits have no room for."""
    packer = _Packer(table, batches, claims, remaining)
    packer.use_free_room()
    packer.pack_onto(table.priced & ~table.reserved)
    packer.pack_onto(table.everything & ~table.priced & ~table.reserved)


class _Packer:
    def __init__(
        self,
        table: OfferingTable,
        batches: Sequence[Batch],
        claims: list[InFlightNodeClaim],
        remaining: RemainingLimits,
    ) -> None:
        self._table, self._batches, self._claims, self._remaining = table, batches, claims, remaining
        self._left: Integers = np.array([len(batch.pods) for batch in batches])
        caps = [batch.resolved.host.caps for batch in batches]
        self._resources, self._need = need_matrix([b.resolved.requests for b in batches], caps, self._left.tolist())
        self._most = np.array([min((c.cap for c in own if c.own), default=_MANY) for own in caps])
        self._filler = Filler(batches, self._need)
        # Items differ far less often in the offerings that their labels allow than in those that they fit.
        reach = [batch.option.reach for batch in batches]
        numbers = {
            offerings: number
            for number, offerings in enumerate(sorted(dict.fromkeys(reach), key=lambda r: -r.bit_count()))
        }
        self._reaches, self._reach_of = list(numbers), np.array([numbers[offerings] for offerings in reach])
        self._reach_flags = np.array([flags_of(offerings, table.size) for offerings in self._reaches])
        self._sizes = (self._need / self._need.max(axis=0)).sum(axis=1)

    def _is_within_limits(self, row: int) -> bool:
        return has_row(self._remaining.affordable(self._table), row)

    def _room(self, offerings: Sequence[int]) -> Floats:
        return room_matrix(self._table, offerings, self._resources, self._need.shape[1])

    def _allowed(self, offerings: Sequence[int]) -> Flags:
        """Returns, by item and offering, whether one such pod fits on such a node."""
        allowed: Flags = self._reach_flags[:, offerings][self._reach_of]
        for need, room in zip(self._need.T, self._room(offerings).T, strict=True):
            allowed &= need[:, None] <= room
        return allowed

    def use_free_room(self) -> None:
        """Fills what is paid for already: in-flight NodeClaims and capacity reservations."""
        for claim in [claim for claim in self._claims if claim.table is self._table]:
            self._top_up(claim, claim.planned)
        for row in each(self._table.reserved):
            while self._is_within_limits(row):
                if not self._top_up(InFlightNodeClaim(self._table, self._remaining), row):
                    break

    def _top_up(self, claim: InFlightNodeClaim, row: int) -> bool:
        room = self._room([row])[0]
        room[: len(self._resources)] -= [claim.used.get(resource, 0) for resource in self._resources]
        supply = self._left * self._allowed([row])[:, 0]
        weights = self._sizes * self._filler.urgency(self._left)
        return self._load(claim, self._filler.fill(np.maximum(room, 0), [supply], weights, claim))

    def pack_onto(self, offerings: int) -> None:
        """Packs all pods that can be packed on these offerings."""
        rounds, was_large = 0, False
        if self._left.sum() >= _MIN_PODS_FOR_PATTERNS and (candidates := self._candidates(offerings)):
            was_large = self._pack_patterns(candidates)
        while self._left.any() and (candidates := self._candidates(offerings)):
            allowed, before = self._allowed(candidates), self._left.sum()
            values, shares = self._relax(candidates, allowed)
            rounds += 1
            if rounds <= _GUIDED_ROUNDS:
                for candidate, share in shares:
                    self._follow(candidates[candidate], share, allowed[:, candidate], values)
            if was_large and rounds == 1:
                self._pack_remainder(candidates, values)
            if self._left.sum() == before:
                self._greedily(candidates, allowed, values)
            if self._left.sum() == before:
                break

    def _pack_remainder(self, candidates: list[int], values: Floats) -> None:
        """Packs what a large problem leaves over onto nodes that are small beside it, so that whole ones come out."""
        for _ in range(_REMAINDER_PASSES):
            most = values @ self._left / _LEAST_NODES_OF_A_REMAINDER
            small = [row for row in candidates if self._table.offerings[row].cost <= most]
            if self._left @ self._allowed(small).any(axis=1) >= _MIN_PODS_FOR_PATTERNS:
                self._pack_patterns(small)

    def _candidates(self, offerings: int) -> list[int]:
        """Returns the candidate offerings. Each pending item that fits any of `offerings` fits one of these."""
        table, pending = self._table, np.flatnonzero(self._left)
        offerings &= self._remaining.affordable(table)
        wanted = [self._reaches[number] & offerings for number in np.unique(self._reach_of[pending])]
        candidates = self._thinned(list(undominated(table, wanted, self._resources, varied=bool(table.min_values))))
        allowed = self._allowed(candidates)[pending]
        candidates = [candidates[candidate] for candidate in np.flatnonzero(allowed.any(axis=0))]
        unserved = (self._batches[item].option.scope.offerings & offerings for item in pending[~allowed.any(axis=1)])
        return [*candidates, *dict.fromkeys(best(own) for own in unserved if own)]

    def _thinned(self, candidates: list[int]) -> list[int]:
        """Cuts a long list to the best value among candidates that are alike in size and serve the same items."""
        if len(candidates) <= _MOST_CANDIDATES:
            return candidates
        room = self._room(candidates)[:, : len(self._resources)] + 1
        typical = np.median(room, axis=0)
        unit_cost = [self._table.offerings[row].cost for row in candidates] / (room / typical).min(axis=1)
        served = [self._reach_flags[:, row].tobytes() for row in candidates]
        for ratio in (1.05, 1.15, 1.3, 1.5):
            sizes = np.floor(np.log(room) / np.log(ratio))
            kept = {(served[k], sizes[k].tobytes()): candidates[k] for k in np.argsort(-unit_cost, kind="stable")}
            if len(kept) <= _MOST_CANDIDATES:
                break
        return sorted(kept.values(), reverse=True)

    def _problem(self, candidates: list[int], allowed: Flags) -> tuple[Problem, Integers, list[Integers]]:
        """Returns the problem, how many of each of its items a node takes, and the batches behind each item.

        Batches that differ only in their topology constraints become one item.
        """
        items = np.flatnonzero(allowed.any(axis=1) & (self._left > 0))
        traits = np.column_stack([self._need, self._reach_of, self._most])[items]
        rows, first, row_of = np.unique(traits, axis=0, return_index=True, return_inverse=True)
        pods = np.bincount(row_of, self._left[items]).astype(np.int64)
        cost = np.array([self._table.offerings[row].cost for row in candidates])
        unlimited = np.full(len(candidates), np.inf)
        members = np.split(items[np.argsort(row_of, kind="stable")], np.bincount(row_of).cumsum()[:-1])
        problem = Problem(rows[:, :-2], pods, self._room(candidates), cost, unlimited, allowed[items[first]])
        return problem, self._most[items[first]], members

    def _pack_patterns(self, candidates: list[int]) -> bool:
        """Returns whether the problem was a large one."""
        problem, most, members = self._problem(candidates, self._allowed(candidates))
        short = []
        reach = self._reach_of[[own[0] for own in members]]
        for candidate, nodes, rows in packing_patterns(problem, most, reach):
            counts = Counter(rows.tolist())
            for _ in range(nodes):
                if self._is_within_limits(candidates[candidate]):
                    claim = InFlightNodeClaim(self._table, self._remaining)
                    for row, pods in counts.items():
                        wanted = claim.size + pods
                        for item in members[row].tolist():
                            if self._left[item] and claim.size < wanted:
                                self._load(claim, [(item, wanted - claim.size)])
                    if 0 < claim.size < len(rows):
                        short.append(claim)
        for claim in short:
            self._top_up(claim, claim.planned)
        return is_large(problem)

    def _relax(self, candidates: list[int], allowed: Flags) -> tuple[Floats, list[tuple[int, Floats]]]:
        """Returns each item's value, and for each candidate worth a whole node, its share of each item's pods."""
        problem, _, members = self._problem(candidates, allowed)
        items, row_of = np.concatenate(members), np.repeat(np.arange(len(members)), list(map(len, members)))
        program, values = LinearProgram(problem, waste(problem)), np.zeros(len(self._left))
        values[items] = program.converge().prices.min(axis=1)[row_of]
        nodes, pods, shares = program.amounts()[: len(candidates)], program.pods(), []
        for candidate in np.argsort(-nodes * problem.cost, kind="stable"):
            if nodes[candidate] >= _WORTH_KEEPING:
                share = np.zeros(len(self._left))
                share[items] = (pods[:, candidate] / problem.pods)[row_of] * self._left[items]
                shares.append((int(candidate), share))
        return values + 1e-4 * self._sizes * (values.max() or 1), shares

    def _follow(self, row: int, share: Floats, allowed: Flags, values: Floats) -> None:
        quota: Integers = np.ceil(share - 1e-6).astype(np.int64)
        room, cost = self._room([row])[0], self._table.offerings[row].cost
        while (quota := np.clip(quota, 0, self._left)) @ values >= cost / 2:
            weights = values * self._filler.urgency(self._left)
            pattern = self._filler.fill(room, [quota, self._left * allowed], weights)
            if not pattern or _worth(pattern, values) < _WORTH_KEEPING * cost:
                return
            before = self._left.copy()
            if not self._repeat(row, pattern, np.where(quota > 0, quota, self._left)):
                return
            quota -= before - self._left

    def _greedily(self, candidates: list[int], allowed: Flags, values: Floats) -> None:
        """Fills the best candidate first. Value for money only falls, so the last figures say which to try next."""
        room = self._room(candidates)
        heap = [(-np.inf, candidate) for candidate in range(len(candidates))]
        heapify(heap)
        while heap and self._left.any():
            _, candidate = heappop(heap)
            weights = values * self._filler.urgency(self._left)
            if pattern := self._filler.fill(room[candidate], [self._left * allowed[:, candidate]], weights):
                ratio = _worth(pattern, values) / max(self._table.offerings[candidates[candidate]].cost, 1e-9)
                is_best = not heap or ratio >= -heap[0][0] * _NEARLY_BEST
                if not is_best or self._repeat(candidates[candidate], pattern, self._left):
                    heappush(heap, (-ratio, candidate))

    def _repeat(self, row: int, pattern: Pattern, supply: Integers) -> bool:
        """Makes as many nodes of the pattern as `supply` has pods for, and at least one. Returns False if none fit."""
        made = False
        for _ in range(max(min(int(supply[item]) // pods for item, pods in pattern), 1)):
            if not self._is_within_limits(row):
                break
            made |= self._load(InFlightNodeClaim(self._table, self._remaining), pattern)
        return made

    def _load(self, claim: InFlightNodeClaim, pattern: Pattern) -> bool:
        """Gives the NodeClaim as much of the pattern as it accepts."""
        before = claim.size
        for item, pods in pattern:
            resolved, option, pending = self._batches[item]
            if taken := claim.take_some(resolved, option, pending[:pods]):
                del pending[: len(taken.pods)]
                self._left[item] = len(pending)
        if claim.size and not before:
            self._claims.append(claim)
        return claim.size > before


def _worth(pattern: Pattern, values: Floats) -> float:
    return float(sum(values[item] * pods for item, pods in pattern))
