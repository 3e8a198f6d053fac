"""Plans the agent pool that each pair of a MachinePool and an `AzureASOManagedMachinePool` embeds.

The pairs go through the same function as in the operator, so a plan shows what would be applied. Each `MutationError`
becomes a finding at the user's line. Read `mutations.py` next.
"""

from collections.abc import Iterator
from typing import Any

from nodeyard.apis.findings import FieldPath, Finding
from nodeyard.apis.schema import Document, Kind
from nodeyard.apis.unknown import find_placeholder, has_placeholder
from nodeyard.apis.unstructured import Json, dig
from nodeyard.capi import names
from nodeyard.capi.mutations import RESOURCES, Mutated, MutationError, mutate
from nodeyard.capi.names import is_a, namespace_of
from nodeyard.capi.pairing import Pairing
from nodeyard.manifests.loading import Manifests
from nodeyard.manifests.objects import placeholder_warning
from nodeyard.model.managedpools import REPLICAS, VERSION
from nodeyard.model.plan import AgentPoolPlan
from nodeyard.rules.agentpools import (
    AGENT_POOL_INCOMPATIBLE,
    COUNT_UNDER_AUTOSCALER,
    COUNT_WITHOUT_REPLICAS,
    NO_AGENT_POOL,
    OTHER_REPLICA_MANAGER,
    REPLICAS_OUT_OF_RANGE,
    SECOND_AGENT_POOL,
)
from nodeyard.rules.manifests import SCHEMA

AGENT_POOL = Kind(names.AKS_GROUP, names.AGENT_POOL)

_NAME = ("metadata", "name")
_ERROR_RULES = {
    "no-agent-pool": NO_AGENT_POOL,
    "incompatible": AGENT_POOL_INCOMPATIBLE,
    "other-replica-manager": OTHER_REPLICA_MANAGER,
    "wrong-type": SCHEMA,
}

_Key = tuple[str, str]


def plan_agent_pools(manifests: Manifests, pairing: Pairing) -> tuple[tuple[AgentPoolPlan, ...], list[Finding]]:
    """A pair with an error has findings and no plan."""
    findings: list[Finding] = []
    existing = {(namespace_of(each.data), each.source.name): each.data for each in manifests.documents_of([AGENT_POOL])}
    pairs = ((owner, pool) for owner, pool in pairing.pairs if pool.kind == names.INFRASTRUCTURE_POOL)
    plans = [_plan(owner, pool, existing, findings) for owner, pool in pairs]
    return tuple(filter(None, plans)), findings


def _plan(owner: Document, pool: Document, existing: dict[_Key, Json], findings: list[Finding]) -> AgentPoolPlan | None:
    resources = dig(pool.data, *RESOURCES)
    try:
        mutated = mutate(
            owner.data, resources, lambda name: existing.get((namespace_of(owner.data), name)), has_placeholder
        )
    except MutationError as error:
        document = owner if error.in_machine_pool else pool
        if hiding := list(_hiding_placeholders(document, error)):
            findings += hiding
            return None
        source = document.source
        findings.append(
            source.finding(_ERROR_RULES[error.kind], error.path, error.message, error.fix, severity="error")
        )
        return None
    findings += [*_warnings(owner, pool, mutated), *_placeholders(owner, pool, mutated.index)]
    resource, namespace = mutated.agent_pool, dig(pool.data, "metadata", "namespace")
    if namespace and isinstance(resource.get("metadata"), dict):
        resource["metadata"]["namespace"] = namespace
    return AgentPoolPlan(
        owner.source.name, resource, mutated.mutations, namespace and str(namespace), mutated.annotations
    )


def _warnings(owner: Document, pool: Document, mutated: Mutated) -> Iterator[Finding]:
    resources, at = dig(pool.data, *RESOURCES), (*RESOURCES, mutated.index)
    warn = pool.source.finding
    for index, other in enumerate(resources):
        if index > mutated.index and is_a(other, names.AKS_GROUP, names.AGENT_POOL):
            message = (
                "only the first agent pool gets the MachinePool's version and size; this one is applied as written"
            )
            yield warn(SECOND_AGENT_POOL, (*RESOURCES, index), message, "give it a MachinePool of its own")
    written = resources[mutated.index]
    if not dig(written, *_NAME) and not isinstance(written.get("metadata"), str):
        yield warn(
            NO_AGENT_POOL, at, "an agent pool without a name cannot be applied", "add metadata.name", severity="warning"
        )
    count, replicas = dig(written, "spec", "count"), dig(owner.data, *REPLICAS)
    if count is not None and names.REPLICAS_MANAGED_BY in mutated.annotations:
        message = f"an autoscaler owns this pool's size, but Azure Service Operator will keep resetting it to {count}"
        yield warn(COUNT_UNDER_AUTOSCALER, (*at, "spec", "count"), message, "remove count")
    elif count is not None and replicas is None:
        message = (
            f"the MachinePool has no replicas; a cluster defaults it, usually to 1, and it must then equal {count}"
        )
        fix = f"remove count, and give the MachinePool spec.replicas: {count}"
        yield warn(COUNT_WITHOUT_REPLICAS, (*at, "spec", "count"), message, fix)
    for field, sign, word in (("minCount", -1, "below"), ("maxCount", 1, "above")):
        bound = dig(written, "spec", field)
        if type(replicas) is int and type(bound) is int and sign * (replicas - bound) > 0:
            message = f"replicas is {replicas}, {word} the agent pool's {field} of {bound}"
            fix = "keep replicas between minCount and maxCount"
            yield owner.source.finding(REPLICAS_OUT_OF_RANGE, REPLICAS, message, fix)


def _hiding_placeholders(document: Document, error: MutationError) -> Iterator[Finding]:
    """A placeholder may stand for a whole mapping or list, or for the kind of the agent pool."""
    value: Any = document.data
    if error.kind == "wrong-type":
        for key in error.path:
            value = value[key]
        if isinstance(value, str):
            yield from _placeholders_in(document, error.path, value)
    elif error.kind == "no-agent-pool":
        for index, resource in enumerate(dig(value, *RESOURCES) or ()):
            if resource["kind"] == names.AGENT_POOL or has_placeholder(resource["kind"]):
                for key in ("apiVersion", "kind"):
                    yield from _placeholders_in(document, (*RESOURCES, index, key), resource.get(key))


def _placeholders(owner: Document, pool: Document, index: int) -> Iterator[Finding]:
    for path in (REPLICAS, VERSION):
        yield from _placeholders_in(owner, path, dig(owner.data, *path))
    yield from _placeholders_in(pool, (*RESOURCES, index), dig(pool.data, *RESOURCES)[index])


def _placeholders_in(document: Document, path: FieldPath, value: Any) -> Iterator[Finding]:
    if isinstance(value, str) and (placeholder := find_placeholder(value)):
        yield placeholder_warning(document.source, path, placeholder)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _placeholders_in(document, (*path, key), item)
