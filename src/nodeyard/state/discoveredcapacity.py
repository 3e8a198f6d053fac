"""Replaces a plan's estimate of memory with what running nodes of the same instance type and image report.

Without it, a pod that fits the estimate and not the instance would have one node after another launched for it.
"""

from collections.abc import Mapping
from typing import TypeAlias

from msgspec.structs import replace

from nodeyard.apis import labels
from nodeyard.apis.nodeclaim import ResolveConstraints
from nodeyard.apis.requirements import Requirement, Requirements
from nodeyard.model.instancetypes import InstanceType
from nodeyard.model.plan import PoolPlan
from nodeyard.scheduling.inputs.amounts import MEMORY
from nodeyard.util.quantity import ZERO, Quantity

# The keys are the instance type, and then the image ID in lower case.
Capacities: TypeAlias = Mapping[str, Mapping[str, Quantity]]


def with_discovered_capacity(plan: PoolPlan, capacities: Capacities) -> PoolPlan:
    """Reservations stay as planned, so allocatable changes by as much as capacity. An unchanged plan is not copied."""
    real: dict[str, Quantity] = {}
    for launch in plan.launches if capacities else ():
        for name in capacities.keys() & launch.instance_types:
            if capacity := capacities[name].get(launch.image.id.lower()):
                real[name] = min(capacity, real.get(name, capacity))
    if not real:
        return plan
    return replace(
        plan, instance_types=tuple(_resized(t, real[t.name]) if t.name in real else t for t in plan.instance_types)
    )


def _resized(instance_type: InstanceType, capacity: Quantity) -> InstanceType:
    allocatable = instance_type.allocatable.get(MEMORY, ZERO) + capacity - instance_type.capacity[MEMORY]
    return replace(
        instance_type,
        capacity={**instance_type.capacity, MEMORY: capacity},
        allocatable={**instance_type.allocatable, MEMORY: allocatable},
    )


def constrain_by_discovered_capacity(
    claim: ResolveConstraints, whole: PoolPlan, capacities: Capacities
) -> ResolveConstraints:
    """Excludes by name the instance types that are too small, since a resolver would go by its estimates."""
    wanted = claim.requests.get(MEMORY)
    if wanted is None or (real := with_discovered_capacity(whole, capacities)) is whole:
        return claim
    small = (
        instance_type.name
        for instance_type in real.instance_types
        if instance_type.allocatable.get(MEMORY, ZERO) < wanted
    )
    return replace(
        claim,
        requests={name: amount for name, amount in claim.requests.items() if name != MEMORY},
        requirements=claim.requirements & Requirements([Requirement.of(labels.INSTANCE_TYPE, "NotIn", small)]),
    )
