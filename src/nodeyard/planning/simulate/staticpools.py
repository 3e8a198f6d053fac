"""Plans the nodes that a static NodePool keeps whatever the pods need.

Karpenter creates NodeClaims from the template until the NodePool has its replicas, in
`pkg/controllers/static/provisioning/controller.go` of kubernetes-sigs/karpenter. They ask for no resources, so each is
launched as the cheapest offering. To both schedulers these nodes then exist, and fill first. Read `scenario` next.
"""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from nodeyard.apis import core
from nodeyard.apis.findings import Finding
from nodeyard.apis.labels import NODEPOOL
from nodeyard.model.plan import PoolPlan
from nodeyard.model.settings import Settings
from nodeyard.rules.simulate import NOT_MODELLED
from nodeyard.scheduling.inputs.cluster import NODES, ClusterIndex
from nodeyard.scheduling.inputs.pods import pod_of
from nodeyard.scheduling.newnodes import NewNode
from nodeyard.scheduling.scheduler import Scheduler
from nodeyard.util.errors import InputError

MAX_STATIC_NODES = 10_000


def static_nodes(
    pools: Iterable[PoolPlan], well_known: Collection[str], cluster: ClusterIndex, settings: Settings
) -> dict[str, NewNode]:
    """Return the nodes that static NodePools lack, by the names given to them here. They have no pods."""
    found: dict[str, NewNode] = {}
    for plan in pools if settings.gate("StaticCapacity") else ():
        spec, source = plan.pool.spec, plan.pool.source
        wanted = spec.replicas or 0
        if NODES in spec.limits:
            wanted = min(wanted, spec.limits[NODES].value)
        present = sum(node.labels.get(NODEPOOL) == plan.name and node.takes_pods for node in cluster.nodes)
        if len(found) + wanted - present > MAX_STATIC_NODES:
            message = f"{source.object} takes the static nodes past {MAX_STATIC_NODES:,}, the most that are simulated"
            line = source.line(("spec", "replicas"))
            raise InputError(message, file=source.file, line=line, fix="simulate a part, and scale its price")
        if wanted > present and (node := _cheapest_node(plan, well_known, cluster, settings)):
            found |= {f"{plan.name}/static-{number}": node for number in range(wanted - present)}
    return found


def static_findings(pools: Iterable[PoolPlan], settings: Settings) -> Iterator[Finding]:
    for pool in (plan.pool for plan in pools if plan.pool.spec.replicas is not None):
        if not settings.gate("StaticCapacity"):
            message = "a static NodePool launches nothing without the StaticCapacity feature gate, so it adds no node"
            fix = "if the controller has the gate on, pass --feature-gates StaticCapacity=true"
            yield pool.source.finding(NOT_MODELLED, ("spec", "replicas"), message, fix)


def _cheapest_node(
    plan: PoolPlan, well_known: Collection[str], cluster: ClusterIndex, settings: Settings
) -> NewNode | None:
    """This is the node that Karpenter launches for a pod that asks for nothing and tolerates everything."""
    growing = replace(plan.pool, spec=replace(plan.pool.spec, replicas=None, limits={}))
    scheduler = Scheduler([replace(plan, pool=growing)], well_known, ClusterIndex((), cluster.daemonset_pods), settings)
    pod = pod_of(core.Pod(spec=core.PodSpec(tolerations=[core.Toleration(operator="Exists")])))
    return next((node.holding(()) for node in scheduler.karpenter([pod]).nodes), None)
