"""The algebra of node requirements: for each label key, the set of values allowed.

A requirement is a finite set or the complement of one, with optional integer bounds. That form is closed under
intersection, so any number of entries on one key reduce to one requirement. Karpenter's `pkg/scheduling/requirement.go`
and `pkg/scheduling/requirements.go` decide what the operators mean. Read `model/selection.py` next, which applies
requirements to instance types.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from itertools import count
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.labels import normalize
from nodeyard.apis.unknown import UNKNOWN

Operator: TypeAlias = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]
BOUNDS = {"Gt": (1, None), "Gte": (0, None), "Lt": (None, -1), "Lte": (None, 0)}
_INTEGER = re.compile(r"[+-]?[0-9]{1,64}")


def as_integer(value: str) -> int | None:
    """The 64-bit integer that a label value represents, if it does."""
    number = int(value) if _INTEGER.fullmatch(value) else None
    return number if number is not None and -(2**63) <= number < 2**63 else None


class Requirement(Struct, frozen=True, cache_hash=True):
    """Either exactly `values`, or with `complement` all but `values`, within optional integer bounds."""

    key: str
    values: frozenset[str] = frozenset()
    complement: bool = False
    least: int | None = None
    most: int | None = None
    # If this is set, a node without the label qualifies. It is kept apart from the values so that a contradiction stays
    # one.
    may_be_absent: bool = False
    min_values: int | None = None

    @staticmethod
    def of(key: str, operator: str, values: Iterable[str] = (), min_values: int | None = None) -> "Requirement":
        """An entry of a manifest. Raises ValueError for an unknown operator or a bound that is no integer."""
        key, listed = normalize(key, tuple(values))
        if operator in BOUNDS:
            bound = as_integer(listed[0]) if len(listed) == 1 else None
            if bound is None:
                raise ValueError(f"{operator} needs exactly one integer")
            least, most = (None if step is None else bound + step for step in BOUNDS[operator])
            return Requirement(key, complement=True, least=least, most=most, min_values=min_values)
        if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            raise ValueError(f"{operator!r} is not an operator")
        return Requirement(
            key,
            frozenset(listed if operator in ("In", "NotIn") else ()),
            complement=operator in ("NotIn", "Exists"),
            may_be_absent=operator in ("NotIn", "DoesNotExist"),
            min_values=min_values,
        )

    @property
    def is_bounded(self) -> bool:
        return self.least is not None or self.most is not None

    def allows(self, value: str | None) -> bool:
        """Whether a label with this value qualifies; None is a missing label. An unknown value is not ruled out."""
        if value is None:
            return self.may_be_absent
        if value == UNKNOWN:
            return not self.is_contradiction
        return (value in self.values) != self.complement and self._within_bounds(value)

    def allowed_among(self, values: Set[str]) -> frozenset[str]:
        """The values that `allows` accepts, found without a call for each: a NodeClaim lists hundreds."""
        if self.is_bounded or UNKNOWN in values:
            return frozenset(filter(self.allows, values))
        return frozenset(values - self.values if self.complement else values & self.values)

    def _within_bounds(self, value: str) -> bool:
        if not self.is_bounded:
            return True
        number = as_integer(value)
        return (
            number is not None
            and (self.least is None or number >= self.least)
            and (self.most is None or number <= self.most)
        )

    def __and__(self, other: "Requirement") -> "Requirement":
        absent = self.may_be_absent and other.may_be_absent
        min_values = max(self.min_values or 0, other.min_values or 0) or None
        if self.complement and other.complement:
            least = max((r.least for r in (self, other) if r.least is not None), default=None)
            most = min((r.most for r in (self, other) if r.most is not None), default=None)
            return Requirement(self.key, self.values | other.values, True, least, most, absent, min_values)
        finite, rest = (other, self) if self.complement else (self, other)
        return Requirement(self.key, rest.allowed_among(finite.values), may_be_absent=absent, min_values=min_values)

    def as_karpenter_merges(self) -> "Requirement":
        """Karpenter derives whether the label may be absent from the merged values, and not from the entries.

        A contradiction thus becomes `DoesNotExist`, and `NotIn` with `Exists` or a bound stays `NotIn`.
        """
        if not self.complement:
            return replace(self, may_be_absent=not self.values)
        is_empty_range = self.least is not None and self.most is not None and self.least > self.most
        excludes_a_value = any(map(self._within_bounds, self.values))
        return replace(self, may_be_absent=self.may_be_absent or is_empty_range or excludes_a_value)

    def least_value(self) -> str | None:
        """The value that a node gets where the choice is free: the least allowed. None if there is none."""
        if not self.complement:
            return min(self.values, default=None)
        numbers = count(max(self.least or 0, 0))
        first = next(number for number in numbers if str(number) not in self.values)
        return str(first) if self.most is None or first <= self.most else None

    @property
    def only_value(self) -> str | None:
        """The value, where the requirement lists exactly one."""
        return next(iter(self.values)) if not self.complement and len(self.values) == 1 else None

    @property
    def is_contradiction(self) -> bool:
        """Whether no node can meet it, with the label or without."""
        return not self.may_be_absent and (self.least_value() is None if self.complement else not self.values)

    def overlaps(self, other: "Requirement") -> bool:
        return not (self & other).is_contradiction

    def entries(self) -> list[dict[str, Any]]:
        """The same requirement as entries of a manifest, which are ANDed."""
        parts: list[tuple[str, list[str]]] = []
        if not self.complement:
            parts.append(("In", sorted(self.values)) if self.values else ("DoesNotExist", []))
        elif self.values or self.may_be_absent:
            parts.append(("NotIn", sorted(self.values)))
        if self.least is not None:
            parts.append(("Gt", [str(self.least - 1)]) if self.least > 0 else ("Gte", [str(self.least)]))
        if self.most is not None:
            parts.append(("Lt", [str(self.most + 1)]))
        if not self.may_be_absent and not self.is_bounded and (self.complement or not self.values):
            parts.append(("Exists", []))
        entries: list[dict[str, Any]] = [
            {"key": self.key, "operator": operator} | ({"values": values} if values else {})
            for operator, values in parts
        ]
        if self.min_values:
            entries[0]["minValues"] = self.min_values
        return entries

    def __str__(self) -> str:
        return " and ".join(describe(self.key, e["operator"], e.get("values", ())) for e in self.entries())


def describe(key: str, operator: str, values: Collection[str]) -> str:
    """`kubernetes.io/arch In [amd64]`, with a long list cut short."""
    shown = [*values][:6] + (["…"] if len(values) > 6 else [])
    listed = f" {shown[0]}" if operator in BOUNDS and shown else f" [{', '.join(shown)}]" if shown else ""
    return f"{key} {operator}{listed}"


class Requirements:
    """Requirements on any number of keys, all of which must hold. Immutable; iteration is by key."""

    __slots__ = ("_by_key", "_hash")

    def __init__(self, requirements: Iterable[Requirement] = ()) -> None:
        by_key: dict[str, Requirement] = {}
        for new in requirements:
            by_key[new.key] = by_key[new.key] & new if new.key in by_key else new
        self._by_key = dict(sorted(by_key.items()))
        self._hash: int | None = None

    @staticmethod
    def of_labels(labels: Mapping[str, str]) -> "Requirements":
        return Requirements(Requirement.of(key, "In", [value]) for key, value in labels.items())

    def get(self, key: str) -> Requirement | None:
        return self._by_key.get(key)

    def allows(self, key: str, value: str | None) -> bool:
        """Whether this value of one key qualifies. Any does where the key is not constrained."""
        return key not in self._by_key or self._by_key[key].allows(value)

    def unmet_by(self, labels: Mapping[str, str]) -> Requirement | None:
        """The first requirement that a real node with exactly these labels fails."""
        return next((r for r in self if not r.allows(labels.get(r.key))), None)

    def overlaps(self, other: "Requirements") -> bool:
        """Whether one node could meet both on the keys that they share."""
        return all(r.overlaps(other._by_key[r.key]) for r in self if r.key in other._by_key)

    def entries(self) -> list[dict[str, Any]]:
        return [entry for requirement in self for entry in requirement.entries()]

    def __and__(self, other: "Requirements") -> "Requirements":
        return Requirements([*self, *other])

    def __iter__(self) -> Iterator[Requirement]:
        return iter(self._by_key.values())

    def __len__(self) -> int:
        return len(self._by_key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Requirements) and self._by_key == other._by_key

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(tuple(self))
        return self._hash

    def __repr__(self) -> str:
        return f"Requirements({'; '.join(map(str, self))})"
