"""Finds the instance types that a NodePool allows, and for each of the others the requirement that excluded it.

A set of instance types is an integer with one bit for each, indexed by label value, so a requirement costs one test for
each distinct value. Requirements apply in the order written, which lets an exclusion name its line. As in Karpenter's
`pkg/controllers/provisioning/scheduling/nodeclaim.go`, one offering must meet all the requirements on offerings
together.

Karpenter merges the entries of one key before it matches them, and the result can allow a missing label where the
entries do not: a contradiction becomes `DoesNotExist`, and `NotIn` with `Exists` stays `NotIn`. It also
ignores a requirement on a key that it never defines for the instance type. Read `apis/requirements.py` for the
operators.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress

from msgspec.structs import replace

from nodeyard.apis.findings import format_path
from nodeyard.apis.labels import CAPACITY_TYPE, NODEPOOL, ZONE
from nodeyard.apis.nodeclaim import ResolveConstraints
from nodeyard.apis.nodepool import NodePool, Term
from nodeyard.apis.requirements import Requirement, Requirements
from nodeyard.model.instancetypes import Candidate
from nodeyard.model.plan import Exclusion

_BITS = bytes.maketrans(b"01", b"\0\1")


class TypeIndex:
    """A region's instance types as bit sets by label value, so that a requirement is tested once for each value."""

    def __init__(
        self, candidates: Iterable[Candidate], well_known: Collection[str], *, as_karpenter: bool = False
    ) -> None:
        """A key that is not `well_known` excludes nothing."""
        self._as_karpenter = as_karpenter
        self.candidates = sorted(candidates, key=lambda candidate: candidate.name)
        self._well_known = well_known
        # Many NodePools exclude the same instance types.
        self._names = lru_cache(256)(self._names_of)
        self._by_value: dict[str, tuple[dict[str, int], int]] = {}
        self._narrowed: dict[tuple[str, frozenset[int], tuple[Requirement, ...]], Candidate] = {}
        # A slot is what offerings with the same labels have in common; it is known by the identity of that mapping.
        # Many candidates share one tuple of offerings, which is gone through once.
        shared = {id(candidate.offerings): candidate.offerings for candidate in self.candidates}
        sharing_types = dict.fromkeys(shared, 0)
        for position, candidate in enumerate(self.candidates):
            sharing_types[id(candidate.offerings)] |= 1 << position
        self._slot_labels = {id(o.labels): o.labels for offerings in shared.values() for o in offerings}
        self._slot_types = dict.fromkeys(self._slot_labels, 0)
        for identity, offerings in shared.items():
            for offering in offerings:
                self._slot_types[id(offering.labels)] |= sharing_types[identity]
        self._offered = _union(self._slot_types.values())
        self._offering_keys = {ZONE, CAPACITY_TYPE}.union(*self._slot_labels.values())
        self._choice_keys = {key for candidate in self.candidates for key in candidate.choices}

    def select(self, pool: NodePool, claim: ResolveConstraints) -> tuple[list[Candidate], list[Exclusion]]:
        """The instance types that meet every term, and the exclusions of the others.

        Each keeps only the offerings and choices that meet the terms. One that has no offering at all is not excluded
        here, because the cloud knows better why it has none.
        """
        terms = [*pool.terms(), *(Term(r, (), str(r)) for r in claim.requirements)]
        kept, slots = (1 << len(self.candidates)) - 1, frozenset(self._slot_labels)
        so_far: dict[str, Requirement] = {}
        excluded = []
        merged = Requirements(term.requirement for term in terms) if self._as_karpenter else ()
        absent_allowed = {requirement.key for requirement in merged if _allows_absence_once_merged(requirement)}
        for term in terms:
            key = term.requirement.key
            if key not in self._well_known or key == NODEPOOL:
                continue
            wanted = so_far[key] = so_far[key] & term.requirement if key in so_far else term.requirement
            if key in absent_allowed:
                wanted = replace(wanted, may_be_absent=True)
            if key in self._offering_keys:
                slots = frozenset(slot for slot in slots if wanted.allows(self._slot_labels[slot].get(key)))
                meeting = _union(self._slot_types[slot] for slot in slots) | ~self._offered
            else:
                meeting = self._meeting(wanted)
            if kept & ~meeting:
                excluded.append(_exclusion(pool, term, self._names(kept & ~meeting)))
            kept &= meeting
        on_choices = tuple(wanted for key, wanted in sorted(so_far.items()) if key in self._choice_keys)
        if len(slots) == len(self._slot_labels) and not on_choices:
            return list(self._members(kept)), excluded
        return [self._narrow(candidate, slots, on_choices) for candidate in self._members(kept)], excluded

    def _names_of(self, types: int) -> tuple[str, ...]:
        return tuple(candidate.name for candidate in self._members(types))

    def _members(self, types: int) -> Iterator[Candidate]:
        return compress(self.candidates, bin(types)[:1:-1].encode().translate(_BITS))

    def _meeting(self, wanted: Requirement) -> int:
        by_value, without_label = self._values(wanted.key)
        labelled = _union(map(by_value.__getitem__, wanted.allowed_among(by_value.keys())))
        return labelled | without_label if wanted.may_be_absent else labelled

    def _values(self, key: str) -> tuple[dict[str, int], int]:
        """The instance types by their value of a label, and those that have none."""
        if key not in self._by_value:
            found: dict[str | None, int] = {}
            for position, candidate in enumerate(self.candidates):
                for value in candidate.choices.get(key) or (candidate.labels.get(key),):
                    found[value] = found.get(value, 0) | 1 << position
            self._by_value[key] = {v: types for v, types in found.items() if v is not None}, found.get(None, 0)
        return self._by_value[key]

    def _narrow(self, candidate: Candidate, slots: frozenset[int], on_choices: tuple[Requirement, ...]) -> Candidate:
        key = candidate.name, slots, on_choices
        if key not in self._narrowed:
            offerings = tuple(o for o in candidate.offerings if id(o.labels) in slots)
            choices = candidate.choices
            if on_choices:
                wanted = Requirements(on_choices)
                choices = {k: tuple(v for v in values if wanted.allows(k, v)) for k, values in choices.items()}
            self._narrowed[key] = replace(candidate, offerings=offerings, choices=choices)
        return self._narrowed[key]


def _allows_absence_once_merged(merged: Requirement) -> bool:
    """The NodeClaim keeps only the bound of a bounded `NotIn`, so its launch needs the label after all."""
    is_bounded_not_in = merged.is_bounded and not merged.is_contradiction
    return merged.as_karpenter_merges().may_be_absent and not is_bounded_not_in


def _union(sets: Iterable[int]) -> int:
    result = 0
    for members in sets:
        result |= members
    return result


def _exclusion(pool: NodePool, term: Term, names: Sequence[str]) -> Exclusion:
    if not term.path:
        return Exclusion(f"not asked for: {term.text}", tuple(names), "claim", term.requirement.key)
    source = pool.source
    place = source.file, source.line(term.path), format_path(term.path)
    return Exclusion(f"does not meet {term.text}", tuple(names), "requirement", term.requirement.key, *place)
