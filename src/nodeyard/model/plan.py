"""The result of resolving manifests against facts: what is printed, checked, compared and launched."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec import Struct

from nodeyard.apis.findings import FieldPath, Finding, Source, format_path
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Object
from nodeyard.apis.skipped import Skipped
from nodeyard.model.instancetypes import InstanceType, Offering

if TYPE_CHECKING:
    from nodeyard.model.managedpools import ManagedPoolPlan, PoolName

FORMAT_VERSION = 1

# A cause is what excluded an instance type: a term of the NodePool, the NodeClaim, a setting of the node class, the
# lack of an image, the lack of any offering, a rule of the cloud that no manifest can change, or that
# the scheduler would never choose it.
Cause: TypeAlias = Literal["requirement", "claim", "class", "image", "offering", "cloud", "scheduler"]


class Exclusion(Struct, frozen=True):
    reason: str
    instance_types: tuple[str, ...]
    cause: Cause
    # This is the label key, where the cause is a requirement.
    key: str | None = None
    file: str | None = None
    line: int | None = None
    field: str | None = None


class ExclusionReason(Struct, frozen=True):
    """Why an instance type that meets the requirements is excluded. `path` is the node class's field that did it."""

    reason: str
    cause: Cause
    path: FieldPath = ()


def exclusions(reasons: Iterable[tuple[str, ExclusionReason]], node_class: Source) -> list[Exclusion]:
    """One exclusion for each distinct reason, from pairs of an instance type's name and the reason to exclude it."""
    names: dict[ExclusionReason, list[str]] = {}
    for name, reason in reasons:
        names.setdefault(reason, []).append(name)
    return [
        Exclusion(o.reason, tuple(types), o.cause, None, node_class.file, node_class.line(o.path), format_path(o.path))
        if o.path
        else Exclusion(o.reason, tuple(types), o.cause)
        for o, types in names.items()
    ]


class Image(Struct, frozen=True):
    id: str
    family: str
    variant: str | None
    architecture: str
    # The image is found by this parameter, selector or gallery image.
    source: str
    name: str | None = None
    # Where a fact that chooses between images is unknown, these are the sources that it could be, the likeliest first.
    candidates: tuple[str, ...] = ()


class Rendering(Struct, frozen=True):
    name: str
    user_data: str
    request: dict[str, Any]
    # These are further request bodies of the same launch, by the name of their field in the plan's JSON.
    companions: Mapping[str, Any] = {}


class Launch:
    """Machines that boot alike. The texts are rendered on first use, since a table or a check needs few of them."""

    def __init__(
        self,
        instance_types: tuple[str, ...],
        capacity_types: tuple[str, ...],
        image: Image,
        render: Callable[[], Rendering],
        reservation: str | None = None,
    ) -> None:
        self.instance_types = instance_types
        self.capacity_types = capacity_types
        self.image = image
        self.reservation = reservation
        # This is for a reader that goes through thousands of launches, and must not leave each holding its texts.
        self.render = render

    @cached_property
    def rendering(self) -> Rendering:
        return self.render()

    @property
    def name(self) -> str:
        return self.rendering.name

    @property
    def user_data(self) -> str:
        return self.rendering.user_data

    @property
    def request(self) -> dict[str, Any]:
        return self.rendering.request

    def __repr__(self) -> str:
        return f"Launch({self.instance_types}, {self.capacity_types}, {self.image})"


class PoolPlan(Struct, frozen=True, kw_only=True):
    """One NodePool resolved. With an error among its findings it has no launches."""

    cloud: str
    pool: NodePool
    class_object: Object
    # These are sorted by name, each with only the offerings that the NodePool allows.
    instance_types: tuple[InstanceType, ...] = ()
    # These are in the order that they were ruled out.
    excluded: tuple[Exclusion, ...] = ()
    launches: tuple[Launch, ...] = ()
    # A launch needs these values, and neither the facts nor the manifests give them. A plan that has any cannot be
    # applied.
    unknown: tuple[str, ...] = ()
    # If this is set, the plan covers only the instance types that the user asked about.
    narrowed: bool = False
    # This is what the node class resolved to in the account, by the subjects that the cloud's drift rules compare.
    resolved_inputs: Mapping[str, tuple[str, ...]] = {}
    # This prices a running node by instance type, zone and capacity type, even if the NodePool no longer allows them.
    quote: Callable[[str, str, str], Offering] | None = None
    findings: tuple[Finding, ...] = ()
    # This service runs the controller, and publishes neither its launches nor what it reserves on a node. The plan then
    # has no launches, and its allocatable is an estimate.
    hosted_by: str | None = None
    # These NodeOverlays apply to its node class's instance types. Each name has its spec, as JSON.
    overlays: Mapping[str, str] = {}
    # Every node gets these labels when it boots. Karpenter does not know them while it schedules.
    boot_labels: Mapping[str, str] = {}

    @property
    def name(self) -> str:
        return self.pool.name

    @property
    def node_class(self) -> str:
        return self.class_object.name


class Mutation(Struct, frozen=True):
    """A change that is made to a user's object before it is applied."""

    location: str
    value: Any
    reason: str


class AgentPoolPlan(Struct, frozen=True):
    name: str
    resource: dict[str, Any]
    mutations: tuple[Mutation, ...]
    namespace: str | None = None
    # These are the MachinePool's annotations, as they will be.
    annotations: Mapping[str, str] = {}


class Plan(Struct, frozen=True, kw_only=True):
    # For each cloud in use, by name, this holds the region, versions and facts that the plan rests on.
    assumed: Mapping[str, Mapping[str, str]]
    pools: tuple[PoolPlan, ...]
    # These NodePools are valid, but their node class is missing, unusable or another provider's.
    unplanned: tuple[NodePool, ...] = ()
    managed_pools: tuple["ManagedPoolPlan", ...] = ()
    # These MachinePools, or their infrastructure objects, have a schema error or a placeholder for a whole part.
    unplanned_managed_pools: tuple["PoolName", ...] = ()
    agent_pools: tuple[AgentPoolPlan, ...] = ()
    findings: tuple[Finding, ...] = ()
    # These files and objects may describe nodes, and were not examined.
    skipped: tuple[Skipped, ...] = ()

    @property
    def unknown(self) -> tuple[str, ...]:
        of_pools = [*(pool.unknown for pool in self.pools), *(pool.unknown for pool in self.managed_pools)]
        return tuple(sorted({name for names in of_pools for name in names}))
