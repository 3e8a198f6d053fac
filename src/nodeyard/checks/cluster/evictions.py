"""Rules on pods that can never be evicted, and on pods that are evicted although they are annotated against it.

Each PodDisruptionBudget is asked, by `state/eviction.py`, what it would allow if all of its pods were healthy. Where
the number of those pods is unknown, it is reported only if no number would do.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from nodeyard.apis import core
from nodeyard.apis.findings import FieldPath, Finding
from nodeyard.apis.labels import DO_NOT_DISRUPT
from nodeyard.apis.schema import Document
from nodeyard.apis.unknown import has_placeholder
from nodeyard.apis.unstructured import Json, dig
from nodeyard.checks.cluster.pods import PoolNodes, Workload, namespace_of
from nodeyard.planning.simulate.workloads.autoscalers import Autoscaler, read_autoscaler
from nodeyard.planning.simulate.workloads.controllers import template_path
from nodeyard.planning.simulate.workloads.kinds import AUTOSCALERS, PDB
from nodeyard.releases.release import Release
from nodeyard.rules.disruption import ANNOTATION_IGNORED, PDB_BLOCKS_EVICTION, POD_BLOCKS_DISRUPTION
from nodeyard.rules.rule import Severity
from nodeyard.state.eviction import EvictionBlockers, PodDisruptionBudget, read_pdb
from nodeyard.util.wording import count, some

_REPLICATED = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Rollout")
# No pod here has a time of its own, so any moment serves.
_SOME_TIME = datetime(2024, 1, 1, tzinfo=UTC)
_MAX_COUNTED_REPLICAS = 1000
_DO_NOT_EVICT = "karpenter.sh/do-not-evict"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_OUTCOME = "their nodes are never consolidated"


def protected_pods(workloads: Sequence[Workload], pools: Sequence[PoolNodes]) -> Iterator[Finding]:
    path = ("spec", "template", "metadata", "annotations", DO_NOT_DISRUPT)
    for workload in workloads:
        document, pod = workload.document, workload.pod
        if pod.do_not_disrupt != "true" or not any(nodes.may_run(pod) for nodes in pools):
            continue
        if pod.is_daemon:
            message = "this DaemonSet's pods keep every node that they run on from being consolidated"
            yield document.source.finding(POD_BLOCKS_DISRUPTION, path, message, "remove the annotation")
        elif document.kind in _REPLICATED:
            message = f"these pods never finish, so {_OUTCOME}"
            reached = (nodes.pool.node for nodes in pools if nodes.may_run(pod))
            if any(node.expire_after != "Never" and not node.termination_grace_period for node in reached):
                message += ", and without a terminationGracePeriod the drain of one that expires never ends"
            fix = "use a PodDisruptionBudget instead, unless that is meant"
            yield document.source.finding(POD_BLOCKS_DISRUPTION, path, message, fix, severity="note")


def vain_annotations(workloads: Sequence[Workload], pools: Sequence[PoolNodes]) -> Iterator[Finding]:
    for workload in workloads:
        document, pod = workload.document, workload.pod
        template = () if document.kind == "Pod" else template_path(document.kind)
        problem = _vain_annotation(workload, (*map(str, template), "metadata", "annotations"))
        if problem and not pod.is_daemon and any(nodes.may_run(pod) for nodes in pools):
            path, cause, severity = problem
            message = f"{cause}, so Karpenter evicts these pods like any others"
            fix = f'give the pods {DO_NOT_DISRUPT}: "true", or a PodDisruptionBudget'
            yield document.source.finding(ANNOTATION_IGNORED, path, message, fix, severity=severity)
        elif pod.do_not_disrupt == "true":
            yield from _overruled_by_grace_period(
                workload, pools, (*template, "metadata", "annotations", DO_NOT_DISRUPT)
            )


def _overruled_by_grace_period(workload: Workload, pools: Sequence[PoolNodes], path: FieldPath) -> Iterator[Finding]:
    bounded = (
        nodes.pool for nodes in pools if nodes.pool.node.termination_grace_period and nodes.may_run(workload.pod)
    )
    if pool := next(bounded, None):
        message = (
            f"NodePool {pool.name} has a terminationGracePeriod, so once a node drifts or expires these pods are "
            f"deleted within {pool.node.termination_grace_period} in spite of the annotation"
        )
        fix = "check that they finish in that time, or run them in a NodePool without it"
        yield workload.document.source.finding(ANNOTATION_IGNORED, path, message, fix, severity="note")


def _vain_annotation(workload: Workload, path: tuple[str, ...]) -> tuple[tuple[str, ...], str, Severity] | None:
    """`path` leads to the pods' annotations."""
    data, value = workload.document.data, workload.pod.do_not_disrupt
    if value is not None:
        is_read = value in ("true", "false") or workload.pod.protection_duration or has_placeholder(value)
        return None if is_read else ((*path, DO_NOT_DISRUPT), 'the value is neither "true" nor a duration', "warning")
    # A Deployment hands its own annotations to its ReplicaSets, and no further.
    if dig(data, "metadata", "annotations", DO_NOT_DISRUPT) == "true":
        return ("metadata", "annotations", DO_NOT_DISRUPT), "the annotation is not in the pod template", "warning"
    if dig(data, *path[:-1], "labels", DO_NOT_DISRUPT) == "true":
        return (*path[:-1], "labels", DO_NOT_DISRUPT), "this is a label and not an annotation", "warning"
    if dig(data, *path, _DO_NOT_EVICT) == "true":
        return (*path, _DO_NOT_EVICT), f"{_DO_NOT_EVICT} was dropped in Karpenter 1.0", "warning"
    if dig(data, *path, _SAFE_TO_EVICT) == "false":
        return (*path, _SAFE_TO_EVICT), "only the Cluster Autoscaler reads safe-to-evict", "note"
    return None


def blocking_budgets(
    documents: Sequence[Document],
    workloads: Sequence[Workload],
    unreadable: Sequence[Document],
    pools: Sequence[PoolNodes],
    release: Release,
) -> Iterator[Finding]:
    budgets = _read_budgets(documents)
    blockers = EvictionBlockers((budget for _, budget in budgets.values()), _SOME_TIME, release)
    governed: dict[str, list[Workload]] = {}
    for workload in workloads:
        governing = sorted(budget.key for budget in blockers.governing(workload.pod))
        for key in governing:
            governed.setdefault(key, []).append(workload)
        if len(governing) > 1 and _holds_nodes(workload, pools):
            message = (
                f"the pods of {workload.document.source.object} are selected by {some(governing)}, and Kubernetes "
                f"evicts no pod that has more than one PodDisruptionBudget, so {_OUTCOME}"
            )
            source = budgets[governing[-1]][0].source
            yield source.finding(PDB_BLOCKS_EVICTION, ("spec", "selector"), message, "select each pod only once")
    autoscalers = _read_autoscalers(documents)
    uncertain = {namespace_of(document) for document in unreadable}
    for key, selected in governed.items():
        document, budget = budgets[key]
        if any(_holds_nodes(workload, pools) for workload in selected):
            replicas = [_least_replicas(workload.document, autoscalers) for workload in selected]
            is_known = None not in replicas and namespace_of(document) not in uncertain
            pods = sum(filter(None, replicas)) if is_known else None
            yield from _allows_no_eviction(document, budget, selected, pods)


def _holds_nodes(workload: Workload, pools: Sequence[PoolNodes]) -> bool:
    return workload.document.kind in _REPLICATED and any(nodes.may_run(workload.pod) for nodes in pools)


def _allows_no_eviction(
    document: Document, budget: PodDisruptionBudget, selected: Sequence[Workload], pods: int | None
) -> Iterator[Finding]:
    spec = document.data["spec"]
    field = next((name for name in ("maxUnavailable", "minAvailable") if spec.get(name) is not None), None)
    # A dump's own status knows of pods that the input may lack.
    if field is None or pods == 0 or dig(document.data, "status", "disruptionsAllowed"):
        return
    names = some([workload.document.source.object or "" for workload in selected])
    if budget.never_allows:
        message = f"this allows no eviction of the pods of {names}, so {_OUTCOME}"
        yield document.source.finding(PDB_BLOCKS_EVICTION, ("spec", field), message, "write maxUnavailable: 1")
    elif pods and pods <= _MAX_COUNTED_REPLICAS:
        try:
            healthy = read_pdb(_as_stored(document), [selected[0].pod] * pods)
        except core.InvalidObject:
            return
        if not healthy.allows_now:
            message = f"with {count(pods, 'replica')} of {names} this allows no eviction, so {_OUTCOME}"
            fix = "write maxUnavailable: 1 instead, or run more replicas"
            yield document.source.finding(PDB_BLOCKS_EVICTION, ("spec", field), message, fix)


def _as_stored(document: Document) -> Json:
    metadata = {"name": document.source.name, "namespace": namespace_of(document)}
    return {"metadata": metadata, "spec": document.data["spec"]}


def _read_budgets(documents: Sequence[Document]) -> dict[str, tuple[Document, PodDisruptionBudget]]:
    found = {}
    for document in documents:
        if document.kind == PDB.name and isinstance(document.data.get("spec"), dict):
            with suppress(core.InvalidObject):
                budget = read_pdb(_as_stored(document))
                found[budget.key] = document, budget
    return found


def _read_autoscalers(documents: Sequence[Document]) -> dict[tuple[str, str], Autoscaler | None]:
    """By the namespace and name of the workload. One that cannot be read is None."""
    found: dict[tuple[str, str], Autoscaler | None] = {}
    for document in (each for kind in AUTOSCALERS for each in documents if each.kind == kind.name):
        target = namespace_of(document), str(dig(document.data, "spec", "scaleTargetRef", "name"))
        found[target] = None
        with suppress(core.InvalidObject):
            found[target] = read_autoscaler(document, core.read(document.data.get("metadata"), core.Metadata))
    return found


def _least_replicas(document: Document, autoscalers: dict[tuple[str, str], Autoscaler | None]) -> int | None:
    """Returns the fewest pods that the workload runs while it runs any, or None if that is unknown."""
    stated = dig(document.data, "spec", "replicas")
    stated = 1 if stated is None else stated
    if document.kind not in _REPLICATED or type(stated) is not int:
        return None
    target = namespace_of(document), document.source.name
    if target not in autoscalers:
        return max(stated, 0)
    autoscaler = autoscalers[target]
    # A workload that is scaled to zero frees its nodes by itself.
    return (autoscaler.replicas(stated, "minimum") or None) if autoscaler else None
