"""Finds packing patterns that are worth more than their node costs, by a seeded local search.

A step takes a few pods out of a pattern, and puts in the most valuable pod or pair that then fits. Hundreds of patterns
take each step together as arrays, which is much quicker than solving a knapsack problem for each candidate offering.
Read `patterns.py` for how the results are used.
"""

from typing import NamedTuple

import numpy as np

from nodeyard.scheduling.binpack.lprelaxation import Flags, Floats, Integers, Problem, Round

MOST_PODS = 32
# Each round uses this many new patterns, copies of those in use, pairs to end them with, and steps.
_FRESH, _VARIED, _PAIRS, _STEPS = 150, 350, 1000, 3
_NEW_COLUMNS = 200
_WORTH_ADDING = 1.0005


class Patterns(NamedTuple):
    # Both are indexed by pattern, and `items` also by place. An empty place holds the number of items.
    candidates: Integers
    items: Integers

    def at(self, chosen: Integers | Flags) -> "Patterns":
        return Patterns(self.candidates[chosen], self.items[chosen])

    def joined(self, other: "Patterns") -> "Patterns":
        return Patterns(np.concatenate([self.candidates, other.candidates]), np.concatenate([self.items, other.items]))


def running_counts(items: Integers) -> Integers:
    """Returns, for sorted rows, how often each entry has occurred in its row so far."""
    places = np.arange(items.shape[1])
    starts = np.where(np.diff(items, axis=1, prepend=-1) != 0, places, 0)
    counts: Integers = places - np.maximum.accumulate(starts, axis=1) + 1
    return counts


class PatternSearch:
    """Searches for patterns. Arrays that are indexed by item have one more entry, for an empty place.

    `pairs` has the pairs of items that a pattern may end with.
    """

    def __init__(self, problem: Problem, most: Integers, surcharge: Floats, pairs: Integers) -> None:
        self._problem, self._surcharge = problem, surcharge
        self._empty = len(most)
        self._need = np.vstack([problem.need, np.zeros(problem.need.shape[1])])
        self._allowed = np.vstack([problem.allowed, np.ones(len(problem.cost), dtype=bool)])
        self._most = np.append(np.minimum(most, problem.pods), MOST_PODS)
        self._random = np.random.default_rng(0)
        self._pairs = pairs

    def better(self, solved: Round, in_use: Patterns) -> Patterns:
        """Returns patterns that are worth more than they cost, each with its items sorted."""
        values = np.append(solved.duals, 0)
        patterns = self._fresh(solved)
        if len(in_use.candidates):
            patterns = patterns.joined(in_use.at(self._random.integers(len(in_use.candidates), size=_VARIED)))
        endings = self._endings(values)
        for _ in range(_STEPS):
            varied = self._completed(self._shortened(patterns), endings)
            improves = values[varied].sum(axis=1) > values[patterns.items].sum(axis=1)
            patterns.items[improves] = varied[improves]
        patterns.items.sort()
        hashes = np.column_stack([patterns.candidates, patterns.items]) @ self._random.integers(
            2**40, size=MOST_PODS + 1
        )
        distinct = patterns.at(np.unique(hashes, return_index=True)[1])
        ratios = values[distinct.items].sum(axis=1) / self._problem.cost[distinct.candidates].clip(1e-12)
        return distinct.at(np.argsort(-ratios, kind="stable")[: min(_NEW_COLUMNS, int((ratios > _WORTH_ADDING).sum()))])

    def _fresh(self, solved: Round) -> Patterns:
        """Draws patterns from the pods that a candidate would hold for less than their value if it wasted nothing."""
        gain = solved.duals[:, None] / (solved.prices - self._surcharge).clip(1e-12)
        weights = self._problem.pods[:, None] * ((gain - 0.98).clip(0, 0.1) + 1e-9 * self._problem.allowed)
        promise = np.sqrt(solved.duals @ weights) + 1e-12
        candidates = np.sort(self._random.choice(len(promise), _FRESH, p=promise / promise.sum()))
        items = np.zeros((_FRESH, MOST_PODS), dtype=np.int64)
        for candidate in np.unique(candidates):
            totals = weights[:, candidate].cumsum()
            items[candidates == candidate] = totals.searchsorted(
                self._random.random(((candidates == candidate).sum(), MOST_PODS)) * totals[-1], "right"
            )
        return self._valid(Patterns(candidates, items))

    def _valid(self, patterns: Patterns) -> Patterns:
        """Removes the pods that exceed their item's cap, and then those that come after the node is full."""
        order = np.argsort(patterns.items, axis=1, kind="stable")
        counts = np.zeros_like(order)
        np.put_along_axis(counts, order, running_counts(np.take_along_axis(patterns.items, order, axis=1)), axis=1)
        items = np.where(counts <= self._most[patterns.items], patterns.items, self._empty)
        fits = (self._need[items].cumsum(axis=1) <= self._problem.room[patterns.candidates, None]).all(axis=2)
        return Patterns(patterns.candidates, np.where(fits, items, self._empty))

    def _endings(self, values: Floats) -> Integers:
        """Returns every item alone and some pairs, the most valuable first."""
        alone = np.column_stack([np.arange(self._empty + 1), np.full(self._empty + 1, self._empty)])
        pairs = self._pairs[self._random.permutation(len(self._pairs))[:_PAIRS]]
        endings = np.vstack([alone, pairs[(pairs[:, 0] != pairs[:, 1]) | (self._most[pairs[:, 0]] > 1)]])
        return endings[np.argsort(-values[endings].sum(axis=1), kind="stable")]

    def _shortened(self, patterns: Patterns) -> Patterns:
        """Removes up to three pods from each pattern, and leaves its last two places empty."""
        shuffled = np.argsort(self._random.random(patterns.items.shape) + (patterns.items == self._empty), axis=1)
        items = np.take_along_axis(patterns.items, shuffled, axis=1)
        kept = (items < self._empty).sum(axis=1) - self._random.choice([0, 1, 1, 2, 2, 2, 3], len(items))
        is_kept = np.arange(MOST_PODS) < kept.clip(0, MOST_PODS - 2)[:, None]
        return Patterns(patterns.candidates, np.where(is_kept, items, self._empty))

    def _completed(self, patterns: Patterns, endings: Integers) -> Integers:
        free = self._problem.room[patterns.candidates] - self._need[patterns.items].sum(axis=1)
        fits = np.ascontiguousarray(self._allowed[endings].all(axis=1).T)[patterns.candidates]
        for need, room in zip(self._need[endings].sum(axis=1).T, free.clip(0).T, strict=True):
            fits &= need.astype(np.float32) <= room.astype(np.float32)[:, None]
        patterns.items[:, -2:] = endings[fits.argmax(axis=1)]
        return self._valid(patterns).items
