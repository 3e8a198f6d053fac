"""The JSON or YAML that `plan` printed, read back as a side."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from nodeyard.apis import labels
from nodeyard.apis.findings import Finding, has_errors
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Document, Object
from nodeyard.apis.skipped import Skipped
from nodeyard.manifests.files import Text
from nodeyard.manifests.formats.parsing import parse
from nodeyard.manifests.invalid import read_document
from nodeyard.manifests.objects import read_object, source_of
from nodeyard.model.instancetypes import InstanceType, Offering
from nodeyard.model.managedpools import MachinePoolPair, ManagedPoolPlan, PoolName, Replicas
from nodeyard.model.plan import (
    FORMAT_VERSION,
    AgentPoolPlan,
    Cause,
    Exclusion,
    Image,
    Launch,
    Plan,
    PoolPlan,
    Rendering,
)
from nodeyard.planning.clouds import KINDS, POOL_KINDS
from nodeyard.planning.diff.sides import Side
from nodeyard.planning.snapshot import SNAPSHOT_KIND
from nodeyard.util.errors import InputError
from nodeyard.util.quantity import Quantity

_Object = TypeVar("_Object", bound=Object)
_HAS_FORMAT_VERSION = re.compile(r'^formatVersion:|"formatVersion"', re.MULTILINE)
_AGAIN = "save it again with `nodeyard plan -o json`"


class _Saved(Struct, frozen=True, rename="camel"):
    pass


class _Offering(_Saved, frozen=True):
    zone: str
    capacity_type: str


class _Type(_Saved, frozen=True):
    name: str
    labels: dict[str, str]
    label_choices: dict[str, tuple[str, ...]]
    allocatable: dict[str, str]
    offerings: tuple[_Offering, ...]


class _Exclusion(_Saved, frozen=True):
    reason: str
    cause: Cause
    instance_types: tuple[str, ...]


class _Launch(_Saved, frozen=True):
    name: str
    instance_types: tuple[str, ...]
    capacity_types: tuple[str, ...]
    image: Image
    user_data: str
    request: dict[str, Any] = {}


class _Inputs(_Saved, frozen=True):
    pool: dict[str, Any] | None
    node_class: dict[str, Any]
    narrowed: bool
    resolved: dict[str, tuple[str, ...]]
    offering_labels: tuple[dict[str, str], ...]


class _Pool(_Saved, frozen=True):
    name: Annotated[str, Meta(min_length=1)]
    cloud: str
    instance_types: tuple[_Type, ...]
    excluded: tuple[_Exclusion, ...]
    launches: tuple[_Launch, ...]
    inputs: _Inputs
    cluster: str | None = None
    overlays: dict[str, str] = {}


class _ManagedInputs(_Saved, frozen=True):
    machine_pool: dict[str, Any]
    infrastructure: dict[str, Any]
    control_plane: dict[str, Any] | None = None
    bootstrap: dict[str, Any] | None = None


class _PricedOffering(_Offering, frozen=True):
    price: float | None = None


class _ManagedType(_Saved, frozen=True):
    name: str
    allocatable: dict[str, str]
    offerings: tuple[_PricedOffering, ...]


class _ManagedPool(_Saved, frozen=True):
    kind: str
    region: str
    instance_types: tuple[_ManagedType, ...]
    image: Image | None
    replicas: Replicas
    inputs: _ManagedInputs
    cluster: str | None = None


class _PoolName(_Saved, frozen=True):
    name: str
    namespace: str
    cluster: str | None = None


class _AgentPool(_Saved, frozen=True):
    name: str
    resource: dict[str, Any]
    namespace: str | None = None
    cluster: str | None = None


class _Assumed(_Saved, frozen=True):
    clouds: dict[str, dict[str, str]]


class _Cluster(_Saved, frozen=True):
    name: str | None
    assumed: _Assumed


class _Finding(Finding, frozen=True):
    cluster: str | None = None


class _Skipped(Skipped, frozen=True):
    cluster: str | None = None


class _Plan(_Saved, frozen=True):
    assumed: _Assumed
    pools: tuple[_Pool, ...]
    unplanned_pools: tuple[dict[str, Any], ...]
    agent_pools: tuple[_AgentPool, ...]
    findings: tuple[_Finding, ...]
    skipped: tuple[_Skipped, ...] = ()
    clusters: tuple[_Cluster, ...] = ()
    managed_pools: tuple[_ManagedPool, ...] | None = None
    unplanned_managed_pools: tuple[_PoolName, ...] = ()


def saved_sides(text: Text) -> dict[str | None, Side] | None:
    """A side for each cluster of the plan, by the name of its table if it has one.

    The result is None for a text that is not one of nodeyard's own documents.
    """
    data = _document(text)
    if data is None:
        return None
    if data.get("kind") == SNAPSHOT_KIND:
        raise InputError(
            "is a snapshot of cloud data, not a plan", file=text.file, fix="pass it as --old-facts or --facts"
        )
    if data["formatVersion"] != FORMAT_VERSION:
        message = f"is not of format version {FORMAT_VERSION}, which this release reads"
        raise InputError(message, file=text.file, fix="upgrade nodeyard")
    try:
        saved = msgspec.convert(data, _Plan)
        plans: dict[str | None, Plan] = {each.name: _plan(saved, each.name, each.assumed) for each in saved.clusters}
        plans = plans or {None: _plan(saved, None, saved.assumed)}
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"is not a whole saved plan: {error}", file=text.file, fix=_AGAIN) from None
    is_whole = saved.managed_pools is not None
    return {name: side_of_plan(plan, text.file, knows_managed_pools=is_whole) for name, plan in plans.items()}


def side_of_plan(plan: Plan, file: str | None = None, *, knows_managed_pools: bool = True) -> Side:
    if any(pool.narrowed for pool in plan.pools):
        message = "a plan that is narrowed to some instance types says too little to be compared"
        raise InputError(message, file=file, fix="plan it again without --instance-type")
    # An object that has an error and is not in the plan was rejected.
    invalid = {(f.object or "").partition("/")[::2] for f in plan.findings if f.severity == "error"}
    objects = [*plan.unplanned, *(found for pool in plan.pools for found in (pool.pool, pool.class_object))]
    rejected = invalid - {(found.KIND, found.name) for found in objects if found.source.data}
    return Side(plan, rejected, knows_managed_pools=knows_managed_pools)


def _document(text: Text) -> dict[str, Any] | None:
    if not _HAS_FORMAT_VERSION.search(text.content):
        return None
    try:
        data = msgspec.json.decode(text.content)
    except (msgspec.DecodeError, RecursionError):
        data = next((found.value for found in parse(text.content, text.file) if found.value is not None), None)
    return data if isinstance(data, dict) and "formatVersion" in data else None


def _plan(saved: _Plan, cluster: str | None, assumed: _Assumed) -> Plan:
    unplanned = [dict(data) for data in saved.unplanned_pools]
    agent_pools = [pool for pool in saved.agent_pools if pool.cluster == cluster]
    return Plan(
        assumed=assumed.clouds,
        pools=tuple(_pool(pool) for pool in saved.pools if pool.cluster == cluster),
        unplanned=tuple(_object(NodePool, data) for data in unplanned if data.pop("cluster", cluster) == cluster),
        managed_pools=tuple(_managed_pool(pool) for pool in saved.managed_pools or () if pool.cluster == cluster),
        unplanned_managed_pools=tuple(
            PoolName(pool.name, pool.namespace) for pool in saved.unplanned_managed_pools if pool.cluster == cluster
        ),
        agent_pools=tuple(AgentPoolPlan(pool.name, pool.resource, (), pool.namespace) for pool in agent_pools),
        # The files that they name may since have changed, so they lose their lines.
        findings=tuple(
            Finding(f.rule, f.severity, f.message, f.fix, f.file, None, f.object, f.field)
            for f in saved.findings
            if f.cluster == cluster
        ),
        skipped=tuple(Skipped(s.file, s.object, s.reason, s.digest) for s in saved.skipped if s.cluster == cluster),
    )


def _object(model: type[_Object], data: Mapping[str, Any]) -> _Object:
    found, findings = read_object(model, data, source_of(data))
    if found is None or has_errors(findings):
        raise ValueError(f"one {model.KIND} in it is not valid")
    return found


def _pool(saved: _Pool) -> PoolPlan:
    named = saved.cloud, saved.inputs.node_class.get("kind")
    kind = next((kind for kind in KINDS if (kind.cloud, kind.model.KIND) == named), None)
    if kind is None:
        raise ValueError("a NodePool's cloud or kind of node class is not known")
    inputs = saved.inputs
    node_class = _object(kind.model, inputs.node_class)
    slots: dict[_Offering, list[Offering]] = {}
    for each in inputs.offering_labels:
        slot = _Offering(each.get(labels.ZONE, ""), each.get(labels.CAPACITY_TYPE, ""))
        slots.setdefault(slot, []).append(Offering(slot.zone, slot.capacity_type, None, each))
    return PoolPlan(
        cloud=kind.cloud,
        hosted_by=kind.hosted_by,
        overlays=saved.overlays,
        pool=_object(NodePool, inputs.pool) if inputs.pool else NodePool.unconstrained(saved.name, node_class),
        class_object=node_class,
        instance_types=tuple(_instance_type(found, slots) for found in saved.instance_types),
        excluded=tuple(Exclusion(each.reason, each.instance_types, each.cause) for each in saved.excluded),
        launches=tuple(map(_launch, saved.launches)),
        narrowed=inputs.narrowed,
        resolved_inputs=inputs.resolved,
    )


def _instance_type(saved: _Type, slots: Mapping[_Offering, list[Offering]]) -> InstanceType:
    return InstanceType(
        name=saved.name,
        labels={key: value for key, value in saved.labels.items() if key not in saved.label_choices},
        choices=saved.label_choices,
        offerings=tuple(offering for slot in dict.fromkeys(saved.offerings) for offering in slots.get(slot, ())),
        capacity={},
        allocatable={name: Quantity.parse(amount) for name, amount in saved.allocatable.items()},
    )


def _managed_pool(saved: _ManagedPool) -> ManagedPoolPlan:
    from nodeyard.capi.machinepool import read_machine_pool

    kind = next((kind for kind in POOL_KINDS if saved.kind == kind.model.KIND), None)
    if kind is None:
        raise ValueError("a managed pool's kind is not known")
    inputs = saved.inputs
    machine_pool = read_machine_pool(_as_document(inputs.machine_pool)).value
    # A later release may know a limit that the one which saved the plan did not, so what can be read is enough.
    infrastructure = read_document([kind.model], _as_document(inputs.infrastructure)).value
    if machine_pool is None or infrastructure is None:
        raise ValueError(f"one {saved.kind} in it is not valid")
    types = (
        InstanceType(
            name=found.name,
            labels={},
            offerings=tuple(Offering(each.zone, each.capacity_type, each.price, {}) for each in found.offerings),
            capacity={},
            allocatable={name: Quantity.parse(amount) for name, amount in found.allocatable.items()},
        )
        for found in saved.instance_types
    )
    return ManagedPoolPlan(
        cloud=kind.cloud,
        region=saved.region,
        instance_types=tuple(types),
        image=saved.image,
        replicas=saved.replicas,
        pair=MachinePoolPair(
            machine_pool=machine_pool,
            infrastructure=infrastructure,
            control_plane=_as_document(inputs.control_plane) if inputs.control_plane else None,
            bootstrap=_as_document(inputs.bootstrap) if inputs.bootstrap else None,
        ),
    )


def _as_document(data: dict[str, Any]) -> Document:
    group, _, version = str(data.get("apiVersion")).rpartition("/")
    return Document(group, version, str(data.get("kind")), data, source_of(data))


def _launch(saved: _Launch) -> Launch:
    rendering = Rendering(saved.name, saved.user_data, saved.request)
    return Launch(saved.instance_types, saved.capacity_types, saved.image, lambda: rendering)
