"""The verb `simulate`: the nodes that a cluster's workloads need."""

from msgspec.structs import replace

from nodeyard.apis.findings import has_errors
from nodeyard.apis.skipped import Skipped, by_place
from nodeyard.checks.suppression import Suppressor
from nodeyard.engine.input.clusters import ClusterInput
from nodeyard.model.schedulers import SchedulerName
from nodeyard.planning.clouds import INFRASTRUCTURE_KINDS
from nodeyard.planning.simulate import simulation
from nodeyard.planning.simulate.scenario import read_scenario
from nodeyard.planning.simulate.suggestion import suggest_edit


def simulate(
    cluster: ClusterInput, scheduler: SchedulerName = "nodeyard", settle: bool = False, suggest: bool = False
) -> simulation.Simulation:
    """The cluster must have been read with `WORKLOAD_KINDS`. Suppressed findings are dropped."""
    suppressor = Suppressor(cluster.settings.ignore, cluster.manifests.texts)
    planner = cluster.observing_planner
    result = simulation.with_autoscaled(simulation.simulate(planner, scheduler, settle), planner)
    if suggest and result.causes and not has_errors(result.findings):
        cheaper: dict[str, set[str]] = {}
        for node in result.nodeyard.planned:
            cheaper.setdefault(node.pool, set()).add(node.instance_type)
        result = replace(result, edit=suggest_edit(read_scenario(planner), cheaper))
    return replace(result, findings=tuple(suppressor.unsuppressed(result.findings)), skipped=_unused(cluster))


def _unused(cluster: ClusterInput) -> tuple[Skipped, ...]:
    """What was skipped, and the managed pools, whose nodes might hold some of the pods."""
    pools = cluster.manifests.documents_of(INFRASTRUCTURE_KINDS)
    entries = [
        *(Skipped.of(pool.source, "simulate places no pod on a managed pool") for pool in pools),
        *cluster.skipped,
    ]
    return by_place({(entry.file, entry.object, entry.digest): entry for entry in entries}.values())
