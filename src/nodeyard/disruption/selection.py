"""Selects all the nodes of one consolidation command at once, with a linear program that HiGHS solves.

Removing the emptiest nodes one after another moves pods twice, and can leave nodes of the wrong shape or in the wrong
zone. For a given set of nodes that go, the program divides their pods among the room that is left and new nodes. Pods
and new nodes are divisible, and nodes that are alike pool their room. The set is then improved by adding, dropping and
swapping nodes, where the duals of the sets tried so far say that it may help.

Of the topology constraints, the program knows spreads and anti-affinity over hosts and zones. So its answer is only a
suggestion, which `disruption.proposals` has the model of binding check. Read that next.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import highspy
import numpy as np

from nodeyard.apis.labels import HOSTNAME, NODEPOOL, ZONE
from nodeyard.disruption.commands import Candidate
from nodeyard.disruption.savings import Charges
from nodeyard.scheduling.binpack.lprelaxation import Floats, quiet_solver
from nodeyard.scheduling.inputs.amounts import CPU, MEMORY
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.constraints import NodeFilter, TopologyConstraint
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.inputs.rows import each, flags_of
from nodeyard.scheduling.placement.offerings import OfferingTable
from nodeyard.scheduling.placement.podgroups import PodGroup, group_pods, required_terms
from nodeyard.scheduling.scheduler import Scheduler

# At most this many sets of nodes are tried, and none if the pod groups times the nodes are more than that.
_MOST_TRIED, _LARGEST = 30, 10_000
# New nodes are whole and not quite full, so their room costs this much more than that of the best offering.
_NEW_ROOM = 1.05


class Selection(NamedTuple):
    group: tuple[Candidate, ...]
    # These pods are expected on nodes that stay, by the name of one such node in their zone. The rest need new nodes.
    bound: Mapping[str, Sequence[SchedulingPod]]
    worth: float


class _Room(NamedTuple):
    """Describes a node, or else an offering, which has no name."""

    name: str | None
    price: float
    free: Mapping[str, int]
    allocatable: Mapping[str, int]
    # For each pod group, by its position, this is how many of its pods fit.
    fitting: Floats


class _Place(NamedTuple):
    zone: str | None
    rooms: list[_Room]


class _Spread(NamedTuple):
    """Each array is indexed by zone, and `own` also by candidate."""

    rows: list[int]
    own: Floats
    others: Floats
    max_skew: int


class Selector:
    """`budgets` says how many nodes of each NodePool may go. With `preferences`, pods move only where those are met."""

    def __init__(
        self,
        scheduler: Scheduler,
        candidates: Sequence[Candidate],
        budgets: Mapping[str, int],
        *,
        preferences: bool,
        may_launch: bool = True,
    ) -> None:
        self.cluster, self.candidates, self._preferences = scheduler.cluster, candidates, preferences
        self.position_of = {pod.for_scheduler(): n for n, each in enumerate(candidates) for pod in each.pods}
        self.groups = group_pods(self.position_of, self.cluster, frozenset(), preferences)
        self.in_pool = np.array([[each.pool.name == pool for each in candidates] for pool in budgets], dtype=float)
        self.budgets = np.array(list(budgets.values()))
        self._resources = list(dict.fromkeys(r for group in self.groups for r, _ in group.pod_requirements.requests))
        self._room = cache(lambda table, resource: np.array(table.room(resource).amounts))
        is_small = 0 < len(self.groups) * len(self.cluster.row_of) <= _LARGEST
        tables = scheduler.offering_tables if may_launch else ()
        self.places = [*self._nodes(), *self._offerings(tables)] if is_small else []

    def select(self, charges: Charges, headroom: float) -> Selection | None:
        """`headroom` is the share of each node's CPU and memory that kube-scheduler is not expected to fill."""
        if not self.places:
            return None
        program = _Program(self, charges, headroom)
        stays, tried, slopes, offsets = self._rounded(program.relaxed()), set(), [], []
        least, best, near, lowest = math.inf, None, np.empty((0, len(stays))), np.empty(0)
        for _ in range(_MOST_TRIED):
            tried.add(stays.tobytes())
            cost, slope = program.solve(stays)
            slopes.append(slope)
            offsets.append(cost - slope @ stays if cost < math.inf else -math.inf)
            if cost < least:
                least, best, near = cost, program.selection(stays), self._neighbours(stays)
                lowest = (near @ np.array(slopes).T + np.array(offsets)).max(axis=1)
                lowest[[each.tobytes() in tried for each in near]] = math.inf
            else:
                lowest = np.maximum(lowest, near @ slope + offsets[-1])
            if lowest.min(initial=math.inf) >= least:
                break
            stays, lowest[lowest.argmin()] = near[lowest.argmin()], math.inf
        return best if best and best.group else None

    def _rounded(self, shares: Floats) -> Floats:
        stays = np.ones(len(shares))
        for position in shares.argsort(kind="stable"):
            stays[position] = shares[position] >= 0.5
            stays[position] += (self.in_pool @ (1 - stays) > self.budgets).any()
        return stays

    def _neighbours(self, stays: Floats) -> Floats:
        """Returns the sets within the budgets in which at most one more node stays, and at most one more goes."""
        flips, nothing = np.diag(1 - 2 * stays), np.zeros(len(stays))
        back, away = np.vstack([nothing, flips[stays == 0]]), np.vstack([nothing, flips[stays == 1]])
        near = stays + (back[:, None] + away).reshape(-1, len(stays))
        allowed: Floats = near[((1 - near) @ self.in_pool.T <= self.budgets).all(axis=1)]
        return allowed

    def _nodes(self) -> Iterator[_Place]:
        """Nodes pool their room if they are in one NodePool and zone, and that room has about the same shape."""
        cluster, places = self.cluster, dict[object, _Place]()
        fitting = np.array([self._fitting_nodes(group) for group in self.groups])
        for row in each(cluster.taking_pods):
            node, zone = cluster.nodes[row], cluster.label(row, ZONE)
            free = {resource: max(cluster.room(resource).amounts[row], 0) for resource in self._resources}
            shape = round(math.log2((free.get(MEMORY, 0) + 1) / (free.get(CPU, 0) + 1)))
            place = places.setdefault((cluster.label(row, NODEPOOL), zone, shape), _Place(zone, []))
            place.rooms.append(_Room(node.name, 0, free, node.allocatable, fitting[:, row]))
        yield from places.values()

    def _offerings(self, tables: Sequence[OfferingTable]) -> Iterator[_Place]:
        """Each pod group brings the offering in each zone that holds its pods cheapest, from its first NodePool."""
        waiting = np.ones(len(self.groups), dtype=bool)
        for table in (table for table in tables if table.usable & table.priced):
            fitting = np.array([self._fitting_offerings(table, group) for group in self.groups]) * waiting[:, None]
            waiting &= ~fitting.any(axis=1)
            prices = _NEW_ROOM * np.array([row.cost for row in table.offerings])
            for zone, rows in table.labelled(ZONE).items():
                pods_a_dollar = fitting * flags_of(rows, table.size) / np.maximum(prices, 1e-9)
                for row in np.unique(pods_a_dollar.argmax(axis=1)[pods_a_dollar.any(axis=1)]).tolist():
                    free = {resource: table.room(resource).amounts[row] for resource in self._resources}
                    yield _Place(zone, [_Room(None, prices[row], free, {}, fitting[:, row])])

    def _fitting_nodes(self, group: PodGroup) -> Floats:
        cluster = self.cluster
        tolerated = cluster.tolerated(group.pod_requirements.tolerations, ignore_prefer_no_schedule=False)
        fitting = self._fitting(cluster, tolerated, group)
        for constraint in _over(HOSTNAME, group):
            census, left = cluster.census(constraint.subject), np.full(cluster.size, _most(constraint))
            left[list(census)] -= np.minimum(list(census.values()), _most(constraint)).astype(int)
            fitting = np.minimum(fitting, left) if constraint.subject in group.subjects else fitting * (left > 0)
        return fitting

    def _fitting_offerings(self, table: OfferingTable, group: PodGroup) -> Floats:
        most = min((_most(each) for each in _over(HOSTNAME, group) if each.subject in group.subjects), default=math.inf)
        return np.minimum(self._fitting(table, table.usable & table.priced & ~table.reserved, group), most)

    def _fitting(self, table: ClusterIndex | OfferingTable, rows: int, group: PodGroup) -> Floats:
        """The model of binding does not insist on preferences, so a pod stays if the program cannot follow its own."""
        requirements, known = group.pod_requirements, {*_over(HOSTNAME, group), *_over(ZONE, group)}
        if group.unschedulable_reason or not all(each.required or each in known for each in group.constraints):
            return np.zeros(table.size)
        preferred = requirements.preferred_terms if self._preferences else ()
        terms = tuple(term & preferred[0] if preferred else term for term in required_terms(group))
        rows &= table.passing(NodeFilter(terms, requirements.tolerations))
        fitting = np.min([self._room(table, resource) // amount for resource, amount in requirements.requests], axis=0)
        return np.where(flags_of(rows, table.size), np.maximum(fitting, 0), 0.0)


class _Program:
    """Its first columns say whether each candidate stays. It minimizes what the nodes cost, with the charges."""

    def __init__(self, selector: Selector, charges: Charges, headroom: float) -> None:
        self._selector, self._solver, candidates = selector, quiet_solver(), selector.candidates
        gains = [(each.price or 0) - charges.of([each]) for each in candidates]
        self._most_worth = sum(gains)
        self._stays = {each.name: self._column(gain, 0, 1) for each, gain in zip(candidates, gains, strict=True)}
        for in_pool, most in zip(selector.in_pool, selector.budgets, strict=True):
            self._row(dict(enumerate(in_pool)), least=in_pool.sum() - most)
        # For each pod group, this has the column of its pods in each place that suits them, by the place's position.
        self._moved: list[dict[int, int]] = [{} for _ in selector.groups]
        self._spreads: list[_Spread] = []
        always, launched = self._column(0, 1, 1), dict[int, float]()
        for position, place in enumerate(selector.places):
            rooms = [(self._stays.get(r.name, always) if r.name else self._column(r.price), r) for r in place.rooms]
            launched |= {column: room.price for column, room in rooms if not room.name}
            self._fill(position, rooms, headroom)
        self._row(launched | {self._column(charges.overlap): -1}, most=charges.free_overlap)
        for group, moved in zip(selector.groups, self._moved, strict=True):
            # A pod may have no place at all, at a cost that no saving makes up for.
            columns = *moved.values(), self._column(sum(each.price or 0 for each in candidates) + 1)
            staying = Counter(selector.position_of[pod] for pod in group.pods)
            self._row({**dict.fromkeys(columns, 1), **staying}, len(group.pods), len(group.pods))
            for constraint in _over(ZONE, group) if moved else ():
                self._share_zones(group, constraint, moved)

    def relaxed(self) -> Floats:
        """Returns how much of each candidate would stay if nodes were divisible. Call this first."""
        self._solver.run()
        return np.array(self._solver.getSolution().col_value[: len(self._stays)])

    def solve(self, stays: Floats) -> tuple[float, Floats]:
        """Returns the cost if just these candidates stay, and how it changes with each of them."""
        solver = self._solver
        solver.changeColsBounds(len(stays), np.arange(len(stays), dtype=np.int32), stays, stays)
        for spread in self._spreads:
            staying = spread.own @ stays + spread.others
            filled, level, spare = staying.copy(), 0, spread.max_skew - 1
            # Each successor goes to the zone that has the fewest.
            for _ in range(round((spread.own @ (1 - stays)).sum())):
                filled[filled.argmin()] = level = filled.min() + 1
            for row, present, others in zip(spread.rows, staying, spread.others, strict=True):
                solver.changeRowBounds(row, filled.min() - spare - others, max(level + spare, present) - others)
        solver.run()
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return math.inf, np.zeros(len(stays))
        return solver.getObjectiveValue(), np.array(solver.getSolution().col_dual[: len(stays)])

    def selection(self, stays: Floats) -> Selection:
        """Rounds the last solution to whole pods."""
        selector, values = self._selector, self._solver.getSolution().col_value
        bound: dict[str, list[SchedulingPod]] = defaultdict(list)
        group = tuple(each for each, stay in zip(selector.candidates, stays, strict=True) if not stay)
        gone = {None, *(each.name for each in group)}
        hosts = [next((room.name for room in place.rooms if room.name not in gone), None) for place in selector.places]
        for pod_group, moved in zip(selector.groups, self._moved, strict=True):
            pods = [pod for pod in pod_group.pods if not stays[selector.position_of[pod]]]
            ends = map(round, accumulate((values[column] for column in moved.values()), initial=0.0))
            for position, (start, end) in zip(moved, pairwise(ends), strict=True):
                if host := hosts[position]:
                    bound[host] += pods[start:end]
        return Selection(group, bound, self._most_worth - self._solver.getObjectiveValue())

    def _fill(self, position: int, rooms: Sequence[tuple[int, _Room]], headroom: float) -> None:
        """Each room comes with the column that says how many of it there are afterwards."""
        used: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for number, (group, moved) in enumerate(zip(self._selector.groups, self._moved, strict=True)):
            fitting: dict[int, float] = defaultdict(float)
            for column, room in rooms:
                fitting[column] -= room.fitting[number]
            if any(fitting.values()):
                moved[position] = self._column(0)
                self._row(fitting | {moved[position]: 1}, most=0)
                for resource, amount in group.pod_requirements.requests:
                    used[resource][moved[position]] = amount
        for resource, amounts in used.items():
            for column, room in rooms:
                unused = headroom * room.allocatable.get(resource, 0) if resource in (CPU, MEMORY) else 0
                amounts[column] -= max(room.free[resource] - unused, 0)
            # Bytes and counts of pods are too far apart for the solver's tolerances.
            largest = max(amounts.values())
            self._row({column: amount / largest for column, amount in amounts.items()}, most=0)

    def _share_zones(self, group: PodGroup, constraint: TopologyConstraint, moved: Mapping[int, int]) -> None:
        """No zone gets more of the pods than it has now, or than it may have once they are spread evenly."""
        cluster, places, candidates = self._selector.cluster, self._selector.places, self._selector.candidates
        zones = list(dict.fromkeys(places[position].zone for position in moved))
        counts = cluster.by_domain(constraint.subject, ZONE, constraint.nodes, 0)
        even = (counts.total() - 1) // len(zones) if constraint.kind == "spread" else 0
        own, rows = np.zeros((len(zones), len(candidates))), []
        for position in (self._selector.position_of[pod] for pod in group.pods):
            if (zone := cluster.label(cluster.row_of[candidates[position].name], ZONE)) in zones:
                own[zones.index(zone), position] += 1
        others = np.array([counts[zone] for zone in zones]) - own.sum(axis=1)
        for zone, staying, other in zip(zones, own, others, strict=True):
            coming = {column: 1 for position, column in moved.items() if places[position].zone == zone}
            most = max(even + _most(constraint), counts[zone]) - other
            rows.append(self._row(dict(enumerate(staying)) | coming, most=most))
        if constraint.kind == "spread":
            self._spreads.append(_Spread(rows, own, others, constraint.max_skew))

    def _column(self, cost: float, least: float = 0, most: float = math.inf) -> int:
        self._solver.addCol(cost, least, most, 0, [], [])
        return self._solver.getNumCol() - 1

    def _row(self, factors: Mapping[int, float], least: float = -math.inf, most: float = math.inf) -> int:
        factors = {column: factor for column, factor in factors.items() if factor}
        self._solver.addRow(least, most, len(factors), list(factors), list(factors.values()))
        return self._solver.getNumRow() - 1


def _over(key: str, group: PodGroup) -> Iterator[TopologyConstraint]:
    """Yields the constraints over hosts or zones that the program knows."""
    apart = (each for each in group.constraints if each.key == key and each.kind != "affinity")
    return (each for each in apart if key == HOSTNAME or each.subject in group.subjects)


def _most(constraint: TopologyConstraint) -> int:
    """Returns how many pods one domain may have while another has none."""
    return constraint.max_skew if constraint.kind == "spread" else 1
