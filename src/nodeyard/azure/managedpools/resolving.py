"""Plans one pair of either kind, and runs every rule on it."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from nodeyard.apis.findings import Finding
from nodeyard.azure.managedpools.context import PoolContext
from nodeyard.azure.managedpools.controlplane import read_control_plane
from nodeyard.azure.managedpools.declared import DeclaredPool
from nodeyard.azure.managedpools.nodes import nodes_of
from nodeyard.azure.managedpools.rules.cluster import on_cluster, on_system_pool, on_version
from nodeyard.azure.managedpools.rules.nodeconfig import on_node_config
from nodeyard.azure.managedpools.rules.settings import on_settings
from nodeyard.azure.managedpools.rules.sizes import on_sizes
from nodeyard.azure.managedpools.rules.systems import on_operating_system
from nodeyard.azure.resolver import AzureResolver
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.model.managedpools import MachinePoolPair, ManagedNodes


def resolve(
    pair: MachinePoolPair,
    resolver: Resolver,
    siblings: Sequence[MachinePoolPair],
    read: Callable[[MachinePoolPair], DeclaredPool],
    of_kind: Iterable[Finding],
) -> ManagedNodes:
    """`of_kind` are the findings of the rules that only the pair's kind has."""
    assert isinstance(resolver, AzureResolver)
    declared = read(pair)
    context = PoolContext.of(declared, read_control_plane(pair.control_plane), resolver)
    findings = [*of_kind, *on_settings(declared), *on_node_config(declared)]
    for rule in (on_sizes, on_operating_system, on_version, on_system_pool):
        findings += rule(context)
    # The rules on the whole cluster run once, with its first pool.
    if pair is siblings[0]:
        findings += on_cluster([read(each) for each in siblings], pair.control_plane)
    return replace(nodes_of(context, resolver.settings), findings=tuple(dict.fromkeys(findings)))
