"""Chooses packing patterns by column generation. A packing pattern is the list of whole pods on one node.

On small nodes, the LP relaxation promises more than any real packing can achieve. Divided pods are therefore charged
for the room that they can be expected to waste. Patterns join the linear program as columns at their true price, for as
long as one is worth more than its node at the duals. Read `patternsearch.py`, then `parts.py`.
"""

from collections.abc import Iterator

import numpy as np

from nodeyard.scheduling.binpack.lprelaxation import Floats, Integers, LinearProgram, Problem, Round, node_shares
from nodeyard.scheduling.binpack.patternsearch import MOST_PODS, Patterns, PatternSearch, running_counts

# This limits the items of one linear program, whose time grows with about their cube.
MOST_ITEMS = 100
# These set the part of a pod that greedy filling wastes, and how that grows with the pod's share of the node.
_WASTE, _MORE_WASTE = 0.5, 7
_NEARLY_A_NODE = 0.7
_MOST_ROUNDS = 30
# The solution is rounded to whole nodes this often, with this many rounds of search in between.
_ROUNDINGS, _ROUNDS_AFTER_ROUNDING = 4, 2
_PATTERNS_AN_ITEM = 5
_HALF_A_POD = 0.5
# The search ends when this many rounds together have saved less than this part of the cost.
_STALLED_ROUNDS, _LEAST_GAIN = 3, 0.001


def waste(problem: Problem) -> Floats:
    """Estimates, by item and candidate, the cost of the room that a pod leaves unused on a node of such pods alone."""
    shares = np.where(problem.allowed, node_shares(problem), 0)
    wasted: Floats = np.minimum(shares * shares * (_WASTE + _MORE_WASTE * shares**2), 1 - shares).clip(0) * problem.cost
    return wasted


def useful_candidates(problem: Problem) -> Integers:
    """Returns the candidates that take any item, and that no other candidate dominates."""
    allowed, room, cost = problem.allowed, problem.room, problem.cost
    serves_less = allowed.T.astype(np.float32) @ (~allowed).astype(np.float32) == 0
    no_better = serves_less & (cost[:, None] >= cost) & (room[:, None] <= room).all(axis=2)
    is_beaten = (no_better & (~no_better.T | np.tri(len(cost), k=-1, dtype=bool))).any(axis=1)
    return np.flatnonzero(allowed.any(axis=0) & ~is_beaten)


class PatternProgram(LinearProgram):
    """Extends the LP relaxation with packing patterns. A node takes no more than `most` pods of each item."""

    _least_gain = _LEAST_GAIN

    def __init__(self, problem: Problem, most: Integers, surcharge: Floats) -> None:
        super().__init__(problem, surcharge)
        self._most, self._pairs = most, self._pairs_of_items()
        self._search = PatternSearch(problem, most, surcharge, self._pairs)
        self._patterns = Patterns(np.zeros(0, dtype=np.int64), np.zeros((0, MOST_PODS), dtype=np.int64))
        self._pattern_columns = np.zeros(0, dtype=np.int64)
        self.converge()

    def _pairs_of_items(self) -> Integers:
        return np.column_stack(np.triu_indices(self._items))

    def search(self, most_rounds: int = _MOST_ROUNDS) -> Round:
        """Adds patterns until they stop lowering the cost."""
        rounds = [self.solve()]
        for number in range(most_rounds):
            if number >= _STALLED_ROUNDS and rounds[-1].cost > rounds[-1 - _STALLED_ROUNDS].cost * (
                1 - self._least_gain
            ):
                break
            self.add(self._search.better(rounds[-1], self._patterns.at(self.amounts()[self._pattern_columns] > 0)))
            rounds.append(self.solve())
        return rounds[-1]

    def add(self, new: Patterns) -> None:
        counts = running_counts(new.items)
        is_last = np.column_stack([counts[:, 1:] == 1, np.ones(len(counts), dtype=bool)]) & (new.items < self._items)
        columns = self.add_columns(self._problem.cost[new.candidates], new.items, np.where(is_last, counts, 0.0))
        self._patterns, self._pattern_columns = self._patterns.joined(new), np.append(self._pattern_columns, columns)

    def promising(self) -> Patterns:
        """Returns the patterns that are in the solution, and those that come nearest to joining it."""
        reduced = np.array(self._highs.getSolution().col_dual)[self._pattern_columns]
        order = np.argsort(reduced / self._problem.cost[self._patterns.candidates].clip(1e-12), kind="stable")
        return self._patterns.at(order[: _PATTERNS_AN_ITEM * self._items])

    def may_leave(self, items: Integers, values: Floats) -> None:
        """Lets the pods of these items stay unpacked, each at its value."""
        self.add_columns(values, items[:, None], np.ones((len(items), 1)))

    def chosen_patterns(self) -> Iterator[tuple[int, int, Integers]]:
        """Yields the candidate, the number of nodes and the items of each pattern that is worth launching.

        Rounding to whole nodes leaves pods over, so the program is solved again for those.
        """
        left = self._problem.pods
        for number in range(_ROUNDINGS):
            if number:
                self._keep_only(left)
            self.search(_ROUNDS_AFTER_ROUNDING if number else _MOST_ROUNDS)
            amounts, before = self.amounts()[self._pattern_columns], left.sum()
            for index in np.argsort(-amounts, kind="stable")[: int((amounts >= _NEARLY_A_NODE).sum())]:
                items = self._patterns.items[index]
                items = items[items < self._items]
                counts = np.bincount(items, minlength=self._items)
                nodes = min(int(amounts[index] + 1 - _NEARLY_A_NODE), int((left[items] // counts[items]).min()))
                if nodes:
                    left = left - nodes * counts
                    yield int(self._patterns.candidates[index]), nodes, items
            if left.sum() in (0, before):
                return

    def _keep_only(self, pods: Integers) -> None:
        """Reduces the problem to these pods, and closes the patterns that need more."""
        self._problem = self._problem._replace(pods=pods)
        self._search = PatternSearch(self._problem, self._most, self._surcharge, self._pairs)
        for item, number in enumerate(pods.tolist()):
            self._highs.changeRowBounds(item, number, np.inf)
        items = self._patterns.items
        needs_more = (running_counts(items) > np.append(pods, MOST_PODS)[items]).any(axis=1)
        closed = self._pattern_columns[needs_more].astype(np.int32)
        self._highs.changeColsBounds(len(closed), closed, np.zeros(len(closed)), np.zeros(len(closed)))


class JointPatternProgram(PatternProgram):
    """Is the program for all items of a large problem.

    Once `search` has run, it also holds divided pods to `most` for each node, so that no large node takes them all.
    There is such a row for each item and candidate, so one is added only when a solution breaks it.
    """

    # A round improves few of so many items' patterns.
    _least_gain = _LEAST_GAIN / 10
    _has_searched = False

    def _pairs_of_items(self) -> Integers:
        """These are the items of many zones, so most pairs cannot share a node."""
        allowed = self._problem.allowed.astype(np.float32)
        return np.argwhere(np.triu(allowed @ allowed.T))

    def search(self, most_rounds: int = _MOST_ROUNDS) -> Round:
        solved = super().search(most_rounds)
        self._has_searched = True
        return solved

    def solve(self) -> Round:
        while True:
            solved = super().solve()
            is_broken = self.pods() > self._most[:, None] * self.amounts()[: self._candidates] + _HALF_A_POD
            if not (self._has_searched and is_broken.any()):
                return solved
            for item, candidate in np.argwhere(is_broken):
                columns = np.array([self._column[item, candidate], candidate], dtype=np.int32)
                self._highs.addRow(-np.inf, 0, 2, columns, np.array([1.0, -self._most[item]]))
