"""Moves a running cluster from its managed pools to the NodePools that `import` made of them.

Each imported NodePool names the label of the nodes that it replaces. Those nodes are drained, as the user will drain
them, and settling then finds new nodes for their pods. A pool that was left out of the import keeps its nodes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from nodeyard.apis.core import Node
from nodeyard.apis.labels import HOSTNAME, NODEPOOL
from nodeyard.apis.nodepool import REPLACES, NodePool
from nodeyard.apis.requirements import Requirement
from nodeyard.disruption.applying import PendingPod
from nodeyard.disruption.settling import Settlement
from nodeyard.manifests.loading import Manifests
from nodeyard.planning.audit.cluster import RunningCluster
from nodeyard.planning.audit.result import StrandedWorkload
from nodeyard.scheduling.inputs.pods import PodRequirements
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.util.wording import some


class Migration:
    """`snapshot` is the cluster with the edits, and with its old nodes still in it."""

    def __init__(self, edits: Manifests, snapshot: ClusterSnapshot) -> None:
        self._snapshot = snapshot
        marked = (pool for pool in edits.of(NodePool) if REPLACES in pool.metadata.annotations)
        self._replaced = {pool.name: _labelled(snapshot.nodes, pool.metadata.annotations[REPLACES]) for pool in marked}
        self.nodes = {node.name: node for nodes in self._replaced.values() for node in nodes}
        """These are the nodes to be drained, by name."""
        self._old_labels = {pair for node in self.nodes.values() for pair in node.metadata.labels.items()}

    def drained(self) -> ClusterSnapshot:
        """`kubectl drain` waits for a PodDisruptionBudget, and knows nothing of `do-not-disrupt`."""
        snapshot, now = self._snapshot, self._snapshot.now.isoformat()
        nodes = [
            replace(node, metadata=replace(node.metadata, deletion_timestamp=now)) if node.name in self.nodes else node
            for node in snapshot.nodes
        ]
        pods = [replace(pod, do_not_disrupt=None) if pod.node in self.nodes else pod for pod in snapshot.pods]
        return replace(snapshot, nodes=nodes, pods=pods)

    def stranded(self, cluster: RunningCluster, settled: Settlement) -> Iterator[StrandedWorkload]:
        """Yields each workload that ran on the old nodes, and that has a pod without a node afterwards."""
        moved = {pod.key for pod in self._snapshot.pods if pod.node in self.nodes}
        by_workload: dict[str, list[PendingPod]] = defaultdict(list)
        for each in settled.pending:
            if each.pod.key in moved:
                by_workload[cluster.workload_of(each.pod.key)].append(each)
        for workload, (first, *others) in sorted(by_workload.items()):
            labels = self._lost_labels(first.pod.requirements)
            yield StrandedWorkload(workload=workload, pods=len(others) + 1, labels=labels, reason=first.reason)

    def caveats(self, settled: Settlement) -> Iterator[str]:
        if blocked := sorted(name for name in self.nodes if name in settled.nodes):
            yield f"A PodDisruptionBudget keeps {some(blocked)} from being drained, so they count as staying."
        for daemon in self._snapshot.daemonset_pods or ():
            if labels := self._lost_labels(daemon.requirements):
                name = f"{daemon.namespace}/{daemon.daemon_set}"
                yield f"The DaemonSet {name} selects on {some(labels)}, so it will not run on the new nodes."
        if unmatched := sorted(name for name, nodes in self._replaced.items() if not nodes):
            yield f"The dump has no node of the pool that is replaced by {some(unmatched)}."

    def _lost_labels(self, requirements: PodRequirements) -> tuple[str, ...]:
        """Returns the old nodes' labels that the pod requires and no NodePool gives, if each of its terms needs one."""
        by_term = [[each for each in term if not self._is_still_met(each)] for term in requirements.terms]
        lost = (each for term in by_term for each in term) if all(by_term) else ()
        pairs = {
            (key, value) for each in lost for key, value in self._old_labels if key == each.key and each.allows(value)
        }
        return tuple(sorted(map("=".join, pairs)))

    def _is_still_met(self, requirement: Requirement) -> bool:
        key = requirement.key
        if requirement.allows(None) or (key in self._snapshot.well_known and key != HOSTNAME):
            return True
        offered = (state.pool.requirements().get(key) for state in self._snapshot.pools.values())
        return any(each is not None and each.overlaps(requirement) for each in offered)


def _labelled(nodes: Iterable[Node], label: str) -> list[Node]:
    """A node that Karpenter launched is not an old one, even if its user data still sets the old label."""
    key, _, value = label.partition("=")
    return [node for node in nodes if node.metadata.labels.get(key) == value and NODEPOOL not in node.metadata.labels]


def with_prices_of(before: ClusterSnapshot, after: ClusterSnapshot) -> ClusterSnapshot:
    """Nodes are priced through a NodePool's plan, so a cluster that has none borrows some that may launch nothing."""
    borrowed = {name: replace(state, problem="it is not in the cluster yet") for name, state in after.pools.items()}
    return before if before.pools else replace(before, pools=borrowed)
