"""Solves the LP relaxation of the packing problem, in which pods and nodes are divisible, with HiGHS.

An item is a set of identical pods, and a candidate is an offering that is worth trying. The variables are the pods of
each item on each candidate, and the number of nodes of each candidate. The duals put a value on each item such that no
node can hold more value than it costs, which makes their sum a lower bound and guides the packer. Read `patterns.py`
next.
"""

from typing import NamedTuple

import highspy
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

_MOST_ROUNDS = 40
_CLOSE_ENOUGH = 0.0005
_ITEMS_PER_CANDIDATE = 3
# The primal simplex method continues from the last solution when columns are added.
_PRIMAL_SIMPLEX = 4


class Problem(NamedTuple):
    # `need` is indexed by item and resource, and `pods` by item.
    need: Floats
    pods: Integers
    # These are indexed by candidate, and `room` also by resource. `stock` is finite only for a reservation.
    room: Floats
    cost: Floats
    stock: Floats
    # This says, by item and candidate, whether such a pod may run on such a node. Every item has a candidate.
    allowed: Flags

    def part(self, items: Integers, candidates: Integers) -> "Problem":
        need, pods, room, cost, stock, allowed = self
        return Problem(
            need[items],
            pods[items],
            room[candidates],
            cost[candidates],
            stock[candidates],
            allowed[items][:, candidates],
        )


class Round(NamedTuple):
    cost: float
    # With no surcharge no packing costs less, whatever the solver's tolerances: it is worked out apart from the solver.
    bound: float
    # `duals` is indexed by item, and `prices` by item and candidate.
    duals: Floats
    prices: Floats


def quiet_solver(**options: float) -> highspy.Highs:
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("presolve", "off")
    for name, value in {"threads": 1, **options}.items():
        solver.setOptionValue(name, value)
    return solver


class LinearProgram:
    """Starts with few item-and-candidate columns, and adds those that the duals show to be worth having.

    `surcharge` is indexed by item and candidate. It is what one such pod costs on top of the room that it takes.
    """

    def __init__(self, problem: Problem, surcharge: Floats | None = None) -> None:
        self._problem = problem
        self._surcharge = np.zeros(problem.allowed.shape) if surcharge is None else surcharge
        self._items, self._resources = problem.need.shape
        self._candidates = len(problem.cost)
        self._per_room = np.divide(1, problem.room, out=np.zeros_like(problem.room), where=problem.room > 0)
        # This holds the column of each item and candidate, or 0 if they have none yet.
        self._column = np.zeros(problem.allowed.shape, dtype=np.int64)
        self._highs = quiet_solver(simplex_strategy=_PRIMAL_SIMPLEX)
        capacities = self._candidates * self._resources
        lower = np.concatenate([problem.pods, np.full(capacities, -np.inf)])
        upper = np.concatenate([np.full(self._items, np.inf), np.zeros(capacities)])
        self._highs.addRows(len(lower), lower, upper, 0, np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))
        rows = self._capacity_rows(np.arange(self._candidates))
        self.add_columns(problem.cost, rows, np.full(rows.shape, -1.0), problem.stock)
        limited = np.isfinite(problem.stock)
        fullest = np.where(problem.allowed & ~limited, node_shares(problem) * problem.cost + self._surcharge, np.inf)
        self._wanted = problem.allowed & (limited | (np.arange(self._candidates) == fullest.argmin(axis=1)[:, None]))

    def _capacity_rows(self, candidates: Integers) -> Integers:
        rows: Integers = self._items + candidates[:, None] * self._resources + np.arange(self._resources)
        return rows

    def add_columns(self, cost: Floats, rows: Integers, entries: Floats, most: Floats | None = None) -> Integers:
        """Adds columns and returns their numbers. The first rows belong to the items, and an entry of 0 is omitted."""
        first, used = self._highs.getNumCol(), entries != 0
        starts = (used.sum(axis=1).cumsum() - used.sum(axis=1)).astype(np.int32)
        indices, upper = rows[used].astype(np.int32), np.full(len(cost), np.inf) if most is None else most
        self._highs.addCols(len(cost), cost, np.zeros(len(cost)), upper, len(indices), starts, indices, entries[used])
        return np.arange(first, first + len(cost))

    def solve(self) -> Round:
        """Adds the columns that the last round wanted, and solves again."""
        items, candidates = np.nonzero(self._wanted)
        rows = np.column_stack([items, self._capacity_rows(candidates)])
        entries = np.column_stack([np.ones(len(items)), self._problem.need[items] * self._per_room[candidates]])
        self._column[items, candidates] = self.add_columns(self._surcharge[items, candidates], rows, entries)
        self._highs.run()
        all_duals = np.array(self._highs.getSolution().row_dual[: self._items + self._candidates * self._resources])
        duals, shares = all_duals[: self._items].clip(0), np.maximum(-all_duals[self._items :], 0)
        prices, excess = _prices(self._problem, self._per_room, shares.reshape(self._candidates, self._resources))
        prices += self._surcharge
        gain = np.where(self._column > 0, np.inf, prices / duals.clip(1e-12)[:, None])
        self._wanted = np.arange(self._candidates) == gain.argmin(axis=1)[:, None]
        self._wanted[np.argsort(gain, axis=0, kind="stable")[:_ITEMS_PER_CANDIDATE], np.arange(self._candidates)] = True
        self._wanted &= gain < 1 - _CLOSE_ENOUGH
        bound = float(prices.min(axis=1) @ self._problem.pods) - excess
        return Round(float(self._highs.getObjectiveValue()), bound, duals, prices)

    def converge(self) -> Round:
        """Solves until little is left to gain, and returns the round with the highest bound."""
        last = proven = self.solve()
        for _ in range(_MOST_ROUNDS):
            if proven.bound >= last.cost * (1 - _CLOSE_ENOUGH) or not self._wanted.any():
                break
            last = self.solve()
            proven = last if last.bound > proven.bound else proven
        return proven

    def amounts(self) -> Floats:
        """Returns the solution by column. The first columns are the numbers of nodes of the candidates."""
        return np.array(self._highs.getSolution().col_value)

    def pods(self) -> Floats:
        """Returns the number of pods by item and candidate."""
        return np.where(self._column > 0, self.amounts()[self._column], 0)


def node_shares(problem: Problem) -> Floats:
    """Returns, by item and candidate, the share of a node that one pod takes in its dominant resource."""
    shares: Floats = (problem.need[:, None, :] / problem.room.clip(1e-9)).max(axis=2)
    return shares


def _prices(problem: Problem, per_room: Floats, shares: Floats) -> tuple[Floats, float]:
    """Returns what each item costs on each candidate, and the value that reservations hold beyond their cost.

    The cost that a candidate's duals do not cover is spread over its resources by their worth on other candidates.
    """
    limited = np.isfinite(problem.stock)
    borne = shares.sum(axis=1)
    excess = np.maximum(borne - problem.cost, 0)
    shares = shares * np.where(limited | (excess == 0), 1, problem.cost / np.maximum(borne, 1e-300))[:, None]
    unit_worth = (shares * per_room).sum(axis=0)
    if not unit_worth.any():
        unit_worth = per_room.mean(axis=0)
    weights = np.maximum(problem.room, 0) * unit_worth + 1e-300
    shares = shares + np.maximum(problem.cost - borne, 0)[:, None] * weights / weights.sum(axis=1, keepdims=True)
    prices = np.where(problem.allowed, problem.need @ (shares * per_room).T, np.inf)
    return prices, float(excess[limited] @ problem.stock[limited])
