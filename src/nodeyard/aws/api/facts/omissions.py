"""Tells a partial list from a real change, before a node is marked as drifted.

A filtered list that lacks a node's subnet looks the same whether the subnet has lost its tag or the reply is partial.
So whatever the node has and the facts lack is read by its id, with no filter, and the node class's selectors are
applied to the reply here. Read `operator/disruption/drift.py` next, which asks.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from nodeyard.apis import labels
from nodeyard.apis.unstructured import Json
from nodeyard.aws import queries
from nodeyard.aws.api.session import Session
from nodeyard.aws.api.wire import tags_of
from nodeyard.aws.facts import AwsFacts
from nodeyard.aws.nodeclass.ec2nodeclass import EC2NodeClassSpec
from nodeyard.aws.queries import Query
from nodeyard.cloudprovider.drift import Running
from nodeyard.util.singleflight import Cache

# Many nodes drift together, and ask about the same things.
_BRIEFLY = timedelta(seconds=5)
# For each filter that a selector uses, this is the field of the reply that it tests.
_FIELDS = {
    "subnet-id": "SubnetId",
    "group-id": "GroupId",
    "group-name": "GroupName",
    "image-id": "ImageId",
    "name": "Name",
    "capacity-reservation-id": "CapacityReservationId",
    "owner-id": "OwnerId",
    "instance-match-criteria": "InstanceMatchCriteria",
}


class _Kind(NamedTuple):
    noun: str
    # The call is `Describe` and this, and its reply has a list of this name.
    plural: str
    parameter: str
    absent: tuple[str, ...]
    # Only one in this state is selected.
    state: str | None = None
    # EC2 says nothing of one that has gone, where it would deny that another kind's id exists.
    goes_silently: bool = False


_SUBNET = _Kind("subnet", "Subnets", "SubnetIds", ("InvalidSubnetID.NotFound",))
_GROUP = _Kind("security group", "SecurityGroups", "GroupIds", ("InvalidGroup.NotFound",))
_IMAGE = _Kind("image", "Images", "ImageIds", ("InvalidAMIID.NotFound", "InvalidAMIID.Unavailable"), "available", True)
_RESERVATION = _Kind(
    "capacity reservation",
    "CapacityReservations",
    "CapacityReservationIds",
    ("InvalidCapacityReservationId.NotFound",),
    "active",
    True,
)
_TYPE = _Kind("instance type", "InstanceTypes", "InstanceTypes", ("InvalidInstanceType",), None, True)


class Omissions:
    def __init__(self, session: Session, now: Callable[[], datetime]) -> None:
        self._session, self._cache = session, Cache(now)

    def find(self, spec: EC2NodeClassSpec, facts: AwsFacts, node: Running) -> str | None:
        """Names something that the node has and the node class selects, but that the facts lack."""
        for kind, name, selectors in _unlisted(spec, facts, node):
            found = self._cache.get((kind, name), _BRIEFLY, partial(self._describe, kind, name))
            is_unclear = found == [] and not kind.goes_silently
            usable = [each for each in found or () if kind.state in (None, each.get("State"))]
            if is_unclear or any(_selects(query, each, facts.account) for query in selectors for each in usable):
                return f"the {kind.noun} {name}"
        return None

    def _describe(self, kind: _Kind, name: str) -> list[Json] | None:
        """Returns None if EC2 denies that it exists."""
        params: Json = {kind.parameter: [name]} | ({"IncludeDeprecated": True} if kind is _IMAGE else {})
        reply = self._session.find(f"ec2:Describe{kind.plural}", kind.absent, **params)
        return None if reply is None else list(reply.get(kind.plural, ()))


def _unlisted(spec: EC2NodeClassSpec, facts: AwsFacts, node: Running) -> Iterator[tuple[_Kind, str, list[Query]]]:
    """Yields what the node has and the facts lack, each with the queries that could have found it."""
    images = [query for term in spec.ami_selector_terms if (query := queries.image_query(term))]
    images += [queries.image_by_id(value) for value in facts.parameters.values() if value]
    table: tuple[tuple[_Kind, Sequence[str] | None, list[Query], Mapping[str, tuple[Any, ...]]], ...] = (
        (_SUBNET, node.details.get("subnet"), queries.subnet_queries(spec), facts.subnets),
        (_GROUP, node.details.get("securityGroups"), queries.security_group_queries(spec), facts.security_groups),
        (_RESERVATION, node.details.get("reservation"), queries.reservation_queries(spec), facts.reservations),
        (_IMAGE, node.image, images, facts.images),
    )
    for kind, ids, selectors, answers in table:
        listed = {each.id for query in selectors for each in answers.get(query.key, ())}
        yield from ((kind, each, selectors) for each in ids or () if selectors and each not in listed)
    instance_type = node.labels.get(labels.INSTANCE_TYPE)
    if instance_type and not any(each.name == instance_type for each in facts.types):
        yield _TYPE, instance_type, [Query(())]


def _selects(query: Query, described: Json, account: str | None) -> bool:
    tags = tags_of(described)
    values = {name: [described[field]] for name, field in _FIELDS.items() if field in described}
    values |= {f"tag:{key}": [value] for key, value in tags.items()} | {"tag-key": list(tags)}
    owners = {account if owner == "self" else owner for owner in query.owners}
    if owners and owners.isdisjoint(filter(None, (described.get("OwnerId"), described.get("ImageOwnerAlias")))):
        return False
    return all(
        any(fnmatchcase(value, pattern.replace("[", "[[]")) for value in values.get(name, ()))
        for name, pattern in query.filters
    )
