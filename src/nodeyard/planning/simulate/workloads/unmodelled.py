"""Finds what in the input bears on scheduling and is not simulated. It is reported, so that no result hides it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from nodeyard.apis.findings import FieldPath, Finding
from nodeyard.apis.requirements import Requirements
from nodeyard.apis.taints import first_untolerated
from nodeyard.apis.unknown import UNKNOWN, has_placeholder
from nodeyard.apis.unstructured import dig
from nodeyard.manifests.loading import Manifests
from nodeyard.planning.clouds import kind_of
from nodeyard.planning.simulate.workloads.kinds import DAEMON_SET, POD, UNMODELLED
from nodeyard.planning.simulate.workloads.priorities import displacing
from nodeyard.planning.simulate.workloads.reading import Origin, Workloads
from nodeyard.rules.simulate import NOT_MODELLED
from nodeyard.scheduling.inputs.amounts import CPU, added
from nodeyard.scheduling.inputs.cluster import ClusterIndex
from nodeyard.scheduling.inputs.constraints import NodeFilter
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.inputs.volumes import usual_limits
from nodeyard.scheduling.placement.offerings import OfferingTable
from nodeyard.scheduling.scheduler import Schedule
from nodeyard.util.wording import some

_KINDS = {
    "VerticalPodAutoscaler": "its target is simulated with the requests that the target states",
    "ResourceQuota": "pods are simulated even if they would exceed it",
}
_Gap = tuple[FieldPath, str, str | None]


def unmodelled(
    manifests: Manifests, workloads: Workloads, offering_tables: Sequence[OfferingTable], schedule: Schedule
) -> Iterator[Finding]:
    for document in manifests.documents_of(UNMODELLED):
        message = f"a {document.kind} is not modelled: {_KINDS[document.kind]}"
        yield document.source.finding(NOT_MODELLED, ("kind",), message)
    yield from _pod_makers(manifests)
    yield from _uncounted_daemonsets(manifests, workloads.cluster, offering_tables)
    users = Counter((pod.namespace, use.claim) for pod in workloads.pending for use in pod.volumes)
    outranked = {origin.pods[0]: other for origin, other in displacing(manifests, workloads, schedule)}
    overloaded = dict(_overloaded(schedule, workloads.cluster))
    said = set()
    for origin in (origin for origin in workloads.origins if origin.pods):
        pod, cluster = origin.pods[0], workloads.cluster
        gaps = [*_of_spec(origin), *_of_rules(pod, cluster), *_of_labels(pod, cluster, offering_tables)]
        gaps += (
            *_of_taints(pod, offering_tables),
            *_of_volumes(pod, cluster, users),
            *_of_priority(outranked.get(pod)),
        )
        for path, message, fix in (*gaps, *[overloaded[own] for own in origin.pods if own in overloaded][:1]):
            # The replicas of a dump would all say the same.
            if origin.path or (pod.requirements, message) not in said:
                said.add((pod.requirements, message))
                yield origin.source.finding(NOT_MODELLED, (*origin.path, "spec", *path), message, fix)


def _pod_makers(manifests: Manifests) -> Iterator[Finding]:
    """A dump that holds pods holds theirs too."""
    has_dumped_pods = any(dig(pod.data, "metadata", "uid") for pod in manifests.documents_of([POD]))
    for document in manifests.pod_makers:
        if not (has_dumped_pods and dig(document.data, "metadata", "uid")):
            message = f"this {document.kind} may make pods, which are not modelled and are left out of the price"
            fix = "pass the workloads that it makes, rendered or from kubectl get -o yaml"
            yield document.source.finding(NOT_MODELLED, ("kind",), message, fix)


def _uncounted_daemonsets(
    manifests: Manifests, cluster: ClusterIndex, tables: Sequence[OfferingTable]
) -> Iterator[Finding]:
    """A cloud lets a NodePool state some labels that nodes get at boot, since Karpenter cannot otherwise know them."""
    sources = {
        (dig(each.data, "metadata", "namespace") or "default", each.source.name): each.source
        for each in manifests.documents_of([DAEMON_SET])
        if isinstance(dig(each.data, "metadata", "namespace"), str | None)
    }
    for table in tables:
        reference = table.pool.node.node_class_ref
        kind = kind_of(reference.group, reference.kind)
        stated = {requirement.key for requirement in table.requirements}
        may_be_stated = kind.labels.allowed - kind.labels.well_known - stated if kind else frozenset()
        at_boot = may_be_stated | table.boot_labels.keys()
        running = {daemon for daemon, _ in table.daemonset_pods}
        counted = {daemon for daemon, _ in table.as_karpenter_counts().daemonset_pods} if at_boot else running
        for daemon in cluster.daemonset_pods if at_boot else ():
            terms, source = daemon.requirements.terms, sources.get((daemon.namespace, daemon.name))
            keys = {r.key for term in terms for r in term if r.key in at_boot}
            # Whether nodes get a label that is not among the boot labels is not known here.
            others = tuple(
                Requirements(r for r in term if r.key not in keys - table.boot_labels.keys()) for term in terms
            )
            may_run = daemon in running or table.passing(NodeFilter(others, daemon.requirements.tolerations))
            if daemon in counted or not source or not may_run:
                continue
            message = (
                f"it selects {some(sorted(keys))}, which a node gets only at boot, so Karpenter keeps no room for it "
                f"in NodePool {table.name}: a pod that needs that room gets a node and never fits on it"
            )
            fix = "if the nodes get that label, write it in the NodePool's template too"
            if not keys <= may_be_stated:
                fix = "select a label that the NodePool or its instance types have"
            yield source.finding(NOT_MODELLED, ("spec", "template", "spec"), message, fix)


def _of_spec(origin: Origin) -> Iterator[_Gap]:
    spec, requirements = origin.spec, origin.pods[0].requirements
    if spec.scheduler_name not in ("", "default-scheduler"):
        yield ("schedulerName",), f"{spec.scheduler_name} is not modelled: kube-scheduler's rules are used", None
    if spec.node_name and origin.path:
        yield ("nodeName",), "nodeName in a template is not modelled: the pods are placed like any others", None
    written = [[r.key, *r.values] for term in requirements.terms for r in term] + [
        [t.key, t.value] for t in requirements.tolerations
    ]
    if has_placeholder(written):
        yield (
            (),
            "a placeholder in its node constraints is not filled in, and is taken as plain text",
            "pass --var NAME=VALUE",
        )


def _of_rules(pod: SchedulingPod, cluster: ClusterIndex) -> Iterator[_Gap]:
    for rule in pod.requirements.constraints:
        if not isinstance(rule.subject, tuple):
            continue
        field = "topologySpreadConstraints" if rule.kind == "spread" else "affinity"
        if not cluster.namespaces and any(selector.reads_namespace_labels for selector in rule.subject):
            message = "a namespaceSelector reads labels of namespaces, and the input has no Namespace"
            yield (field,), message, "add the output of: kubectl get namespaces -o yaml"
        for daemon in cluster.daemonset_pods:
            if cluster.selects(rule.subject, daemon):
                yield (field,), f"{rule} matches the DaemonSet {daemon.key}, which is not counted on new nodes", None
    for daemon in cluster.daemonset_pods:
        for rule in daemon.requirements.constraints:
            if rule.required and rule.kind != "spread" and cluster.selects(rule.subject, pod):
                yield (), f"the DaemonSet {daemon.key} has {rule}, which is not applied on new nodes", None


def _of_labels(pod: SchedulingPod, cluster: ClusterIndex, offering_tables: Sequence[OfferingTable]) -> Iterator[_Gap]:
    terms = (*pod.requirements.terms, *pod.requirements.preferred_terms, *cluster.storage.requirements_of(pod).terms)
    for key in sorted({r.key for term in terms for r in term} | {rule.key for rule in pod.requirements.constraints}):
        if any(UNKNOWN in menu.labelled(key) for menu in offering_tables):
            message = (
                f"it depends on {key}, whose values are not known here: new nodes count as one value that suits it"
            )
            yield (), message, "pass --live, or a snapshot with --facts"


def _of_taints(pod: SchedulingPod, offering_tables: Sequence[OfferingTable]) -> Iterator[_Gap]:
    """The ExtendedResourceToleration admission plug-in lets a pod past a taint named after a resource that it needs."""
    requests = dict(pod.requirements.requests)
    named = (
        t for menu in offering_tables for t in menu.pool.node.taints if t.key in requests and t.effect == "NoSchedule"
    )
    if taint := first_untolerated(named, pod.requirements.tolerations):
        message = f"it is taken not to tolerate {taint}, though EKS and some other clusters add that toleration"
        yield ("tolerations",), message, "write the toleration in the pod's spec"


def _of_priority(outranked: SchedulingPod | None) -> Iterator[_Gap]:
    if outranked:
        message = f"priority is not modelled: in a cluster it may take the place of pods such as {outranked.key}"
        yield ("priorityClassName",), message, None


def _overloaded(schedule: Schedule, cluster: ClusterIndex) -> Iterator[tuple[SchedulingPod, _Gap]]:
    """Yields a pod with volumes from each new node that has more of them than such a node is likely to attach."""
    for node in schedule.nodes:
        attaching = {pod: cluster.storage.requirements_of(pod).attachments for pod in node.pods if pod.volumes}
        limits = usual_limits(node.instance_type.capacity[CPU].value) if attaching else {}
        for driver, volumes in added(*attaching.values()).items():
            if volumes > limits.get(driver, volumes):
                message = (
                    f"a new {node.instance_type.name} gets {volumes} {driver}, perhaps more than it can attach: "
                    "volume limits are modelled only on existing nodes"
                )
                fix = "cap the pods on a node, with a spread over host names or a smaller maxPods"
                yield next(pod for pod, own in attaching.items() if driver in dict(own)), (("volumes",), message, fix)


def _of_volumes(pod: SchedulingPod, cluster: ClusterIndex, users: Counter[tuple[str, str]]) -> Iterator[_Gap]:
    for use in pod.volumes:
        if users[pod.namespace, use.claim] > 1 and cluster.storage.ties_its_users(pod.namespace, use.claim):
            message = (
                f"several pods share the volume claim {use.claim}, which only one node can mount; that is not modelled"
            )
            yield ("volumes",), message, "give each pod its own volume claim, or use ReadWriteMany"
