"""An agent pool's nodes, and the disks of the nodes that replace them, as `import` compares them."""

from msgspec.structs import replace

from nodeyard.apis.labels import ON_DEMAND, SPOT
from nodeyard.azure.bootstrap.node import NodeParameters
from nodeyard.azure.cluster import ASSUMED_NETWORK, DEFAULT_VERSION
from nodeyard.azure.facts import ClusterInfo
from nodeyard.azure.instancetype.sizenames import has_no_local_disk
from nodeyard.azure.labels import AKS
from nodeyard.azure.managedpools.aso import read_pool
from nodeyard.azure.pools.agentpool import AgentPool, ManagedCluster
from nodeyard.azure.pools.importing.vmsizes import known_size
from nodeyard.azure.pools.sizing import node_resources, os_disk_gib
from nodeyard.azure.settings import AzureSettings
from nodeyard.azure.vm.disks import MANAGED, UNKNOWN_DISK
from nodeyard.azure.vm.launches import VmSizeLaunch
from nodeyard.cloudprovider.adoption.description import Disk, NodeSize, PoolDescription
from nodeyard.model.managedpools import MachinePoolPair
from nodeyard.model.plan import PoolPlan
from nodeyard.model.settings import Settings
from nodeyard.util.versions import minor_of


def describe(pool: AgentPool, settings: Settings) -> PoolDescription:
    known = next(filter(None, map(known_size, pool.sizes)), None)
    disk_gib = os_disk_gib(pool, known) if known else pool.os_disk_size_gb or None
    at_host = bool(pool.enable_encryption_at_host)
    return PoolDescription(
        node_label=(f"{AKS}/agentpool", pool.name),
        capacity_type=SPOT if pool.is_spot else ON_DEMAND,
        nodes=0 if pool.is_stopped else pool.wanted_nodes or 0,
        sizes=tuple(_node_size(pool, name, settings) for name in pool.sizes),
        labels=pool.node_labels,
        taints=tuple(pool.taints),
        disks=_disks(disk_gib, pool.os_disk_type, pool.cluster.info.disk_encryption_set, at_host=at_host),
        is_linux=pool.os_type != "Windows",
        is_system=pool.is_system,
    )


def describe_declared(pair: MachinePoolPair, settings: Settings) -> PoolDescription:
    """The disk encryption set is the cluster's, so it holds for an agent pool whoever manages that."""
    cluster = ManagedCluster(info=ClusterInfo(disk_encryption_set=settings.of(AzureSettings).disk_encryption_set))
    return describe(replace(read_pool(pair).pool, cluster=cluster), settings)


def _node_size(pool: AgentPool, name: str, settings: Settings) -> NodeSize:
    known = known_size(name)
    if known is None:
        return NodeSize(name)
    network = pool.cluster.info.network or ASSUMED_NETWORK
    minor = minor_of(pool.version or pool.cluster.version or DEFAULT_VERSION)
    return NodeSize(known.name, node_resources(pool, known, network, minor, settings.vm_memory_overhead_percent)[1])


def planned_disks(plan: PoolPlan) -> tuple[Disk, ...]:
    """The disk's type is left open where it differs between the plan's VM sizes, or only a subscription knows it."""
    nodes = [launch.node for launch in plan.launches if isinstance(launch, VmSizeLaunch)]
    if not nodes:
        return ()
    types = set(map(_disk_type, nodes))
    spec, key = nodes[0].context.node_class.spec, nodes[0].context.cluster.disk_encryption_set
    return _disks(spec.os_disk_size_gb, types.pop() if len(types) == 1 else None, key, at_host=spec.encrypts_at_host)


def _disk_type(node: NodeParameters) -> str | None:
    if node.disk == MANAGED or has_no_local_disk(node.vm_size.name):
        return "Managed"
    return None if node.disk == UNKNOWN_DISK else "Ephemeral"


def _disks(size_gib: int | None, disk_type: str | None, key: str | None, *, at_host: bool) -> tuple[Disk, ...]:
    """Azure encrypts every OS disk. Encryption at the host extends that to the temporary disk and the caches."""
    host = (Disk("host cache", encrypted=True),) if at_host else ()
    return Disk("os", size_gib, disk_type, encrypted=True, key=key), *host
