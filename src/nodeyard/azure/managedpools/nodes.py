"""Resolves a declared agent pool into its nodes: their VM sizes, resources, image, number and prices.

The VM sizes and the prices are those that NodePools are planned from. The resources come from `azure/pools/sizing.py`.
A value that rests on an unknown field is left out, or named among the estimates.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from nodeyard.apis.labels import ON_DEMAND, SPOT, ZONE
from nodeyard.apis.unknown import UNKNOWN
from nodeyard.azure.facts import SizeFacts
from nodeyard.azure.labels import REGIONAL, zone_label
from nodeyard.azure.managedpools.context import PoolContext
from nodeyard.azure.managedpools.declared import DeclaredPool
from nodeyard.azure.managedpools.images import image_of
from nodeyard.azure.pools.sizing import node_labels, node_resources
from nodeyard.azure.prices import price_book
from nodeyard.model.instancetypes import InstanceType, Offering
from nodeyard.model.managedpools import ManagedNodes, Replicas
from nodeyard.model.plan import Image
from nodeyard.model.settings import Settings
from nodeyard.pricing.book import Charges, PriceBook

_IMAGE_FIELDS = ("osType", "osSKU", "enableFIPS", "securityProfile")
_ALLOCATABLE_FIELDS = ("maxPods", "osType", "osDiskSizeGB", "osDiskType", "podSubnetReference")
# The price lists hold only Linux prices. In Azure's retail list a Windows licence adds this many US dollars an hour for
# each vCPU on nearly all current series, and far less on the B series.
_WINDOWS_LICENCE, _BURSTABLE_WINDOWS_LICENCE = 0.046, 0.004
_CONSTRAINED = re.compile(r"Standard_[A-Z]+([0-9]+)-[0-9]+\w*_v[3-9]")


def nodes_of(context: PoolContext, settings: Settings) -> ManagedNodes:
    prices = price_book(context.facts, context.facts.region, settings)
    found = tuple(_instance_type(context, vm_size, prices, settings) for vm_size in context.known_sizes)
    image = _image(context)
    return ManagedNodes(
        instance_types=found,
        image=image,
        replicas=replicas_of(context.declared),
        estimates=("allocatable",) if found and not _knows_allocatable(context) else (),
        unknown=tuple(sorted(set(_unknown(context, found, image)))),
    )


def replicas_of(declared: DeclaredPool) -> Replicas:
    pool = declared.pool
    if pool.power_state.get("code") == "Stopped":
        return Replicas(0, 0, 0)
    desired = pool.wanted_nodes
    if desired is None and declared.knows("count"):
        desired = declared.machine_pool.default_replicas
        if desired is not None and pool.is_autoscaled:
            # The autoscaler moves Cluster API's default within its bounds.
            desired = max(desired, pool.least_nodes or 0)
    if not declared.knows("virtualMachinesProfile"):
        return Replicas()
    if pool.is_autoscaled:
        return Replicas(pool.least_nodes, desired, pool.most_nodes)
    return Replicas(desired, desired, desired) if declared.knows("enableAutoScaling") else Replicas(desired=desired)


def _instance_type(context: PoolContext, vm_size: SizeFacts, prices: PriceBook, settings: Settings) -> InstanceType:
    pool = context.declared.pool
    overhead = settings.vm_memory_overhead_percent
    capacity, allocatable = node_resources(pool, vm_size, context.network, context.minor, overhead)
    return InstanceType(
        name=vm_size.name,
        labels=node_labels(pool, vm_size, context.facts.region),
        offerings=tuple(_offering(context, vm_size, zone, prices) for zone in _zones(context)),
        capacity={name: amount for name, amount in capacity.items() if amount},
        allocatable={name: amount for name, amount in allocatable.items() if capacity[name]},
    )


def _zones(context: PoolContext) -> list[str]:
    numbers = context.declared.pool.availability_zones
    if "auto" in numbers or not context.declared.knows("availabilityZones"):
        return [UNKNOWN]
    return [zone_label(context.facts.region, number) for number in sorted(set(numbers)) or [REGIONAL]]


def _offering(context: PoolContext, vm_size: SizeFacts, zone: str, prices: PriceBook) -> Offering:
    declared, pool = context.declared, context.declared.pool
    capacity_type = SPOT if pool.is_spot else ON_DEMAND
    labels, is_windows = {ZONE: zone}, pool.os_type == "Windows"
    # The licence of a spot VM is discounted by a share that no list here gives.
    if (
        not declared.knows("scaleSetPriority", "osType")
        or (is_windows and pool.is_spot)
        or not all(context.sizes.values())
    ):
        return Offering(zone, capacity_type, None, labels)
    # No source gives the prices of managed disks, so the OS disk is not counted.
    offering = replace(prices.quote(Charges(), vm_size.name, zone, capacity_type), labels=labels)
    if is_windows and offering.price is not None and offering.cost is not None:
        licence = _windows_licence(vm_size)
        price, cost = round(offering.price + licence, 6), round(offering.cost + licence, 6)
        return replace(offering, price=price, cost=cost, estimated=True)
    # The total takes the nodes to be spread evenly over the VM sizes.
    return replace(offering, estimated=offering.estimated or len(context.known_sizes) > 1)


def _windows_licence(vm_size: SizeFacts) -> float:
    """A VM size with constrained vCPUs is licensed for all those of its parent."""
    constrained = _CONSTRAINED.fullmatch(vm_size.name)
    rate = _BURSTABLE_WINDOWS_LICENCE if vm_size.name.startswith("Standard_B") else _WINDOWS_LICENCE
    return rate * (int(constrained[1]) if constrained else vm_size.vcpus)


def _image(context: PoolContext) -> Image | None:
    if not context.declared.knows(*_IMAGE_FIELDS):
        return None
    return image_of(context.declared.pool, next(iter(context.known_sizes), None), context.minor)


def _knows_pod_limit(context: PoolContext) -> bool:
    pool = context.declared.pool
    return bool(pool.max_pods or pool.pod_subnet_id or context.knows_network)


def _knows_allocatable(context: PoolContext) -> bool:
    return context.declared.knows(*_ALLOCATABLE_FIELDS) and _knows_pod_limit(context)


def _unknown(context: PoolContext, found: tuple[InstanceType, ...], image: Image | None) -> Iterator[str]:
    yield "image.id"
    if image and image.candidates:
        yield "size.generation"
    if not context.sizes and context.declared.knows("vmSize", "virtualMachinesProfile"):
        yield "size.name"
    if found and not _knows_pod_limit(context):
        yield "cluster.networkPlugin"
    if any("ephemeral-storage" not in each.capacity for each in found):
        yield "size.osDisk"
