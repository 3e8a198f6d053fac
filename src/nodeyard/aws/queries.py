"""The questions that a node class asks of an account. Live reads make them, and resolving looks up their answers."""

import json
from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec import Struct

from nodeyard.apis.unknown import has_placeholder
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClassSpec
from nodeyard.aws.nodeclass.selectors import ImageTerm

_Found = TypeVar("_Found")


class Query(Struct, frozen=True):
    """EC2 filters, each with one value. Reads add those that always apply, such as `state`."""

    filters: tuple[tuple[str, str], ...]
    # Only image queries have owners.
    owners: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """How facts name it, and how messages show it: `tag:team="a" owners="self,amazon"`."""
        pairs = (*self.filters, *((("owners", ",".join(self.owners)),) if self.owners else ()))
        return " ".join(f"{name}={json.dumps(value)}" for name, value in pairs)

    @property
    def contains_placeholder(self) -> bool:
        return has_placeholder((self.filters, self.owners))


def _query(tags: Mapping[str, str] | None, *named: tuple[str, str | None], owners: tuple[str, ...] = ()) -> Query:
    by_tag = [("tag-key", key) if value == "*" else (f"tag:{key}", value) for key, value in (tags or {}).items()]
    return Query((*((name, value) for name, value in named if value), *sorted(by_tag)), owners)


def image_by_id(image_id: str) -> Query:
    return Query((("image-id", image_id),))


def image_query(term: ImageTerm) -> Query | None:
    """None for an alias or a parameter, whose value is then looked up with `image_by_id`."""
    if term.id:
        return image_by_id(term.id)
    if term.alias or term.ssm_parameter:
        return None
    owners = (term.owner,) if term.owner else ("self", "amazon") if term.name else ()
    return _query(term.tags, ("name", term.name), owners=owners)


def subnet_by_id(subnet: str) -> Query:
    return _query(None, ("subnet-id", subnet))


def subnet_queries(spec: EC2NodeClassSpec) -> list[Query]:
    """Return one query for each term, in order. The functions below do the same."""
    return [subnet_by_id(t.id) if t.id else _query(t.tags) for t in spec.subnet_selector_terms]


def security_group_queries(spec: EC2NodeClassSpec) -> list[Query]:
    return [
        _query(None, ("group-id", t.id)) if t.id else _query(None, ("group-name", t.name)) if t.name else _query(t.tags)
        for t in spec.security_group_selector_terms
    ]


def reservation_queries(spec: EC2NodeClassSpec) -> list[Query]:
    """EC2 has no filter `capacity-reservation-id`: a read passes its value as CapacityReservationIds."""
    return [
        _query(None, ("capacity-reservation-id", term.id))
        if term.id
        else _query(term.tags, ("owner-id", term.owner_id), ("instance-match-criteria", term.instance_match_criteria))
        for term in spec.capacity_reservation_selector_terms or ()
    ]


def placement_group_queries(spec: EC2NodeClassSpec) -> list[Query]:
    """EC2 has no filter `group-id`: a read passes its value as GroupIds."""
    selector = spec.placement_group_selector
    return [_query(None, ("group-id", selector.id), ("group-name", selector.name))] if selector else []


def answers(queries: Iterable[Query], known: Mapping[str, tuple[_Found, ...]]) -> list[_Found] | None:
    """All that the queries found, each once; None if any of them was never made."""
    keys = [query.key for query in queries]
    if any(key not in known for key in keys):
        return None
    return list(dict.fromkeys(found for key in keys for found in known[key]))
