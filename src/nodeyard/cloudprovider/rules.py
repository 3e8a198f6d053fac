"""What a rule of `check` is given, and what a cloud adds to the rules that hold everywhere.

A rule is a function that yields findings. It reports no value that holds a placeholder, quotes nothing of user data but
a key, and renders no launch. Its object has the right shape, but may break the schema's patterns and cross-field rules.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from msgspec import Struct

from nodeyard.apis.findings import Finding, Source
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Object
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.model.plan import PoolPlan
from nodeyard.model.settings import Settings
from nodeyard.rules.rule import Rule

# A class rule is given the cloud's own kind of node class, once however many NodePools use it.
ClassRule: TypeAlias = Callable[[Any, Resolver], Iterable[Finding]]
# A pool rule is given a NodePool that names this cloud's kind of node class, whether or not the node class is in the
# input.
PoolRule: TypeAlias = Callable[[NodePool, Resolver], Iterable[Finding]]
PlanRule: TypeAlias = Callable[[PoolPlan, Resolver], Iterable[Finding]]
# An add-on rule is given a NodePool with its node class, and the containers of the workloads beside them.
AddOnRule: TypeAlias = Callable[[NodePool, Any, "Containers", Settings], Iterable[Finding]]

KARPENTER_IMAGES = ("karpenter/controller", "karpenter-controller")


class Container(Struct, frozen=True):
    # This is its workload's.
    source: Source
    # A variable whose value comes from elsewhere has an empty one.
    variables: Mapping[str, str]
    # These are its command and arguments as one text. They are None in a dump, of which they are not always kept.
    arguments: str | None
    is_on_host_network: bool


class Containers(Protocol):
    """Finds containers by the ends of their images' names, which a mirror keeps."""

    def anywhere(self, *images: str) -> Iterable[Container]: ...

    def on_nodes(self, *images: str) -> Iterable[Container]:
        """Returns those that may run on the NodePool's nodes."""


def is_offline(resolver: Resolver) -> bool:
    return resolver.assumed["facts"] == "catalogue"


def given_region(resolver: Resolver) -> str | None:
    """The region, if it is the user's own and no default."""
    return resolver.assumed["region"] if "region" in resolver.given else None


class ValueForm(Struct, frozen=True):
    """The values that a well-known label can have at all, whatever the region sells."""

    allows: Callable[[str], object]
    # This completes "it must be …".
    description: str
    # This lists all of the values, where they are few.
    members: tuple[str, ...] = ()

    @staticmethod
    def one_of(*members: str) -> "ValueForm":
        return ValueForm(
            members.__contains__, " or ".join(filter(None, (", ".join(members[:-1]), members[-1]))), members
        )


BOOLEAN = ValueForm.one_of("true", "false")
INTEGER = ValueForm(lambda value: value.isascii() and value.isdigit(), "a whole number with no unit")


class ZoneError(Struct, frozen=True):
    # This completes "'1' …", as in "is a zone's number, not its name".
    cause: str
    fix: str


class CloudRules(Struct, frozen=True, kw_only=True):
    # The forms are by label key. Architecture and OS are the same everywhere, and need no entry.
    value_forms: Mapping[str, ValueForm]
    # This says why a value cannot be a zone, given the region if it is the user's own. It returns None if it can be
    # one.
    zone_error: Callable[[str, str | None], ZoneError | None]
    # The values of these keys name instance types or groups of them. Each key has its noun: "instance type", "family".
    naming_keys: Mapping[str, str]
    # Each of these naming keys decides the values of those after it, as a family decides the category.
    nested_keys: tuple[str, ...] = ()
    # This returns the values of a well-known key among all instance types of the facts, usable or not.
    known_values: Callable[[Resolver, str], Collection[str]]
    # Every instance carries these keys of the cloud's own: family, size, CPU, memory.
    universal_keys: frozenset[str]
    # This returns `linux`, `windows` or, where that cannot be told, None. Its argument is None for a node class that is
    # not in the input.
    operating_system: Callable[[Any], str | None]
    # This completes the fix of a NodePool that asks for an OS which its node class does not have.
    other_os_fix: str
    # This returns the ids of the rules that were skipped for this node class, since the facts do not hold what they
    # need.
    skipped_rules: Callable[[Any, Resolver], Collection[str]]
    # This returns the label keys and the resources whose values a placeholder in this node class leaves open.
    undetermined_keys: Callable[[Any], Collection[str]]
    # This returns values of a well-known key that are known to be real, whether or not the catalogue has them.
    real_values: Callable[[str], Collection[str]] = lambda key: ()
    # This tells whether a zone that the catalogue lacks may exist in some account.
    may_be_unlisted: Callable[[str], object] = lambda zone: False
    # This node class rules out as few instance types as one can. A NodePool is tried under it when its own is not in
    # the input.
    plain_class: Object | None = None

    class_rules: Sequence[ClassRule] = ()
    pool_rules: Sequence[PoolRule] = ()
    # These rules run on a plan that has instance types.
    plan_rules: Sequence[PlanRule] = ()
    # These rules run on a plan that has none, and no error that says why. Any finding from these stands in for
    # `no-instance-types`.
    empty_plan_rules: Sequence[PlanRule] = ()
    add_on_rules: Sequence[AddOnRule] = ()

    # This lists every rule that only this cloud reports, including those that its resolver reports.
    declared: Sequence[Rule]
