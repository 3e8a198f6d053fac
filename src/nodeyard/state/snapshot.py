"""A snapshot is the cluster at one time, as data that no later change touches. Every decision is a function of one."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from nodeyard.apis.core import Node
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.unstructured import Json
from nodeyard.model.settings import Settings
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.inputs.selectors import Labels
from nodeyard.scheduling.placement.offerings import Availability
from nodeyard.state.discoveredcapacity import Capacities
from nodeyard.state.eviction import PodDisruptionBudget
from nodeyard.state.nodepools import NodePoolState
from nodeyard.state.pods import StatePod


class ClusterSnapshot(Struct, frozen=True, kw_only=True):
    now: datetime
    settings: Settings
    well_known: Collection[str]
    # This is how long a launched instance may take to become a ready node.
    initialization_timeout: timedelta
    # These are this cloud's NodePools that can be read, by name.
    pools: Mapping[str, NodePoolState]
    claims: Sequence[NodeClaim] = ()
    nodes: Sequence[Node] = ()
    pods: Sequence[StatePod] = ()
    daemon_sets: Sequence[Json] = ()
    # If this is set, it has the pod of each DaemonSet, and `daemon_sets` is not read.
    daemonset_pods: Sequence[SchedulingPod] | None = None
    # These are PersistentVolumeClaims, PersistentVolumes and StorageClasses.
    storage: Sequence[Json] = ()
    csi_nodes: Sequence[Json] = ()
    namespaces: Mapping[str, Labels] = {}
    pdbs: Sequence[PodDisruptionBudget] = ()
    memory: Capacities = {}
    # This maps a pod's UID to the NodeClaim that was created for it.
    nominations: Mapping[str, str] = {}
    # The pods of these nodes are being evicted in an order in which all of them are predicted to be bound again.
    drained_in_order: Collection[str] = ()
    is_available: Availability | None = None
