"""Makes the objects that a simulation adds to a cluster: a node that has been launched and is ready, and a bound pod.

They go through the same rules as real ones. Read `disruption.applying` next, which decides when they are made.
"""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import asdict, replace

from nodeyard.apis.conditions import INITIALIZED, LAUNCHED, READY, REGISTERED
from nodeyard.apis.core import Node, NodeCondition
from nodeyard.apis.labels import HOSTNAME
from nodeyard.apis.nodeclaim import NodeClaim, NodeClaimSpec
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Metadata
from nodeyard.scheduling.newnodes import NewNode
from nodeyard.state.nodepools import NodePoolState
from nodeyard.state.pods import StatePod
from nodeyard.state.statenode import StateNode


def launched_node(name: str, new: NewNode, pools: Mapping[str, NodePoolState], now: datetime) -> StateNode:
    """Returns the node without pods. The scheduler keeps room for its DaemonSet pods all the same."""
    pool: NodePool = pools[new.pool].pool
    metadata = Metadata(
        name=name,
        uid=name,
        labels=new.labels_once_booted | {HOSTNAME: name, "karpenter.sh/initialized": "true"},
        annotations=pool.spec.template.metadata.annotations,
        creation_timestamp=now.isoformat(),
    )
    conditions = [
        {"type": stage, "status": "True", "lastTransitionTime": now.isoformat()}
        for stage in (LAUNCHED, REGISTERED, INITIALIZED)
    ]
    claim = NodeClaim(
        metadata=metadata, spec=NodeClaimSpec(**asdict(pool.node)), status={"nodeName": name, "conditions": conditions}
    )
    node = Node(
        metadata=metadata,
        taints=tuple(pool.node.taints),
        conditions={READY: NodeCondition("True", now)},
        capacity=new.instance_type.capacity,
        allocatable=new.instance_type.allocatable,
    )
    return StateNode(claim, node)


def bound_pod(pod: StatePod, node: str, now: datetime) -> StatePod:
    """Returns the pod, or the successor of an evicted one, running on the node."""
    return replace(pod, node=node, phase="Running", ready=True, unschedulable=False, started=now, deletion=None)


def pending_pod(pod: StatePod) -> StatePod:
    return replace(pod, node=None, phase="Pending", ready=False, unschedulable=True, started=None, deletion=None)
