"""Splits a packing problem with too many items for one search into parts, and joins their patterns.

Items with the same *reach* may use the same candidates, and the lowest reach allows the most: those are the free items.
A part packs well only if its pods can share nodes, so the other items, such as the pods that a spread sends to one
zone, are packed reach by reach, with free pods to fill the gaps. Each part takes the free pods that suit it best, which
leaves the later parts out of balance. So where there are many parts, they only propose patterns, and one linear program
chooses among all of those. Read `filling.py` next.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nodeyard.scheduling.binpack.lprelaxation import Integers, LinearProgram, Problem
from nodeyard.scheduling.binpack.patterns import (
    MOST_ITEMS,
    JointPatternProgram,
    PatternProgram,
    useful_candidates,
    waste,
)
from nodeyard.scheduling.binpack.patternsearch import Patterns

_MOST_PARTS = 8
_LEAST_COMPANIONS = 20
# A pod costs about this much more in a packing pattern than in the LP relaxation.
_WHOLE_OVER_DIVIDED = 1.01
# The joint program doubles the time to save under 1%, so it is for large problems alone.
_LEAST_JOINT_ITEMS, _LEAST_JOINT_PODS = 4 * MOST_ITEMS, 2000
_ROUNDS_BEFORE_CAPS = 15


class _Part(NamedTuple):
    program: PatternProgram
    # These give the whole problem's number for each of the program's items and candidates.
    items: Integers
    candidates: Integers


def is_large(problem: Problem) -> bool:
    """Returns whether the problem is worth a joint program."""
    return bool(len(problem.pods) >= _LEAST_JOINT_ITEMS and problem.pods.sum() >= _LEAST_JOINT_PODS)


def packing_patterns(problem: Problem, most: Integers, reach: Integers) -> Iterator[tuple[int, int, Integers]]:
    """Yields what `PatternProgram.chosen_patterns` does, for any number of items."""
    problem = problem._replace(pods=problem.pods.copy())
    items = _most_numerous(problem)
    parts = _parts(problem, most, items, reach)
    if is_large(problem) and np.ptp(reach[items]):
        parts = iter([_joint(problem, most, items, parts)])
    for part in parts:
        for candidate, nodes, pods in part.program.chosen_patterns():
            np.subtract.at(problem.pods, part.items[pods], nodes)
            yield int(part.candidates[candidate]), nodes, part.items[pods]


def _parts(problem: Problem, most: Integers, items: Integers, reach: Integers) -> Iterator[_Part]:
    """Makes each part from the pods that are left when it is asked for.

    The reach with the most pods comes last, together with all free pods.
    """
    free, held = items[reach[items] == reach.min()], items[reach[items] > reach.min()]
    last, size = free, MOST_ITEMS
    if len(held):
        is_last = reach[held] == np.bincount(reach[held], problem.pods[held]).argmax()
        last, held, size = np.concatenate([free, held[is_last]]), held[~is_last], 2 * MOST_ITEMS
    if len(held):
        values = LinearProgram(problem).converge().prices.min(axis=1) * _WHOLE_OVER_DIVIDED
        for own in _parts_by_reach(problem, held, reach):
            companions = _companions(problem, own, free)
            part = _part(problem, most, own, companions)
            part.program.may_leave(np.arange(len(own), len(part.items)), values[companions])
            yield part
    for own in _fair_samples(problem, last[problem.pods[last] > 0], size):
        yield _part(problem, most, own, free[:0])


def _part(problem: Problem, most: Integers, own: Integers, companions: Integers) -> _Part:
    items = np.concatenate([own, companions])
    candidates = np.flatnonzero(problem.allowed[own].any(axis=0))
    candidates = candidates[useful_candidates(problem.part(items, candidates))]
    part = problem.part(items, candidates)
    return _Part(PatternProgram(part, most[items], waste(part)), items, candidates)


def _joint(problem: Problem, most: Integers, items: Integers, parts: Iterator[_Part]) -> _Part:
    """Returns one program for all items, with the parts' best patterns and only the candidates that are in use."""
    place = np.zeros(len(most), dtype=np.int64)
    place[items] = np.arange(len(items))
    proposed = []
    for part in parts:
        part.program.search()
        own = part.program.promising()
        renumbered = np.append(place[part.items], len(items))[own.items]
        proposed.append(Patterns(part.candidates[own.candidates], np.sort(renumbered, axis=1)))
    whole = problem.part(items, np.arange(len(problem.cost)))
    divided = LinearProgram(whole, waste(whole))
    divided.converge()
    in_use = np.flatnonzero(divided.pods().any(axis=0))
    candidates = np.unique(np.concatenate([in_use, *(own.candidates for own in proposed)]))
    whole = problem.part(items, candidates)
    program = JointPatternProgram(whole, most[items], waste(whole))
    for own in proposed:
        program.add(own._replace(candidates=candidates.searchsorted(own.candidates)))
    program.search(_ROUNDS_BEFORE_CAPS)
    return _Part(program, items, candidates)


def _most_numerous(problem: Problem) -> Integers:
    """If there are very many items, only those with the most pods are worth the time."""
    items = np.argsort(-problem.pods, kind="stable")[: _MOST_PARTS * MOST_ITEMS]
    if len(items) < len(problem.pods):
        return items[: max(int((problem.pods[items] > 1).sum()), MOST_ITEMS)]
    return items


def _companions(problem: Problem, own: Integers, free: Integers) -> Integers:
    """Returns the most numerous `free` items that can share a node with `own` items, as many as the part can hold."""
    shared = problem.allowed[free] & problem.allowed[own].any(axis=0)
    free = free[shared.any(axis=1) & (problem.pods[free] > 0)]
    return free[np.argsort(-problem.pods[free], kind="stable")[: max(MOST_ITEMS - len(own), _LEAST_COMPANIONS)]]


def _parts_by_reach(problem: Problem, items: Integers, reach: Integers) -> list[Integers]:
    """Splits the items so that those of one reach stay together. Reaches with few items share a part."""
    parts: list[Integers] = []
    for number in np.unique(reach[items]):
        for sample in _fair_samples(problem, items[reach[items] == number], MOST_ITEMS):
            if parts and len(parts[-1]) + len(sample) <= MOST_ITEMS - _LEAST_COMPANIONS:
                parts[-1] = np.concatenate([parts[-1], sample])
            else:
                parts.append(sample)
    return parts


def _fair_samples(problem: Problem, items: Integers, size: int) -> list[Integers]:
    """Splits the items into parts of at most `size`, each with items that lean to every resource."""
    parts = -(-len(items) // size)
    relative = problem.need[items] / problem.need.max(axis=0).clip(1e-9)
    by_leaning = items[np.argsort(relative[:, 0] / relative.sum(axis=1), kind="stable")]
    return [by_leaning[number::parts] for number in range(parts)]
