"""Decides which of the files and objects that were not examined may describe nodes.

Nothing here can render a template or run Terraform, so it goes by names: a file counts if its text names one of the
kinds or API groups that describe nodes, or if it feeds a file that does. A label such as `karpenter.sh/discovery` names
no API group, since half of a repository would count otherwise. `manifests/loading.py` records what counts.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from nodeyard.apis.schema import Kind
from nodeyard.apis.unstructured import dig
from nodeyard.manifests.files import Text

_KINDS = r"NodePool|NodeClaim|\w{0,40}NodeClass|\w{0,40}MachinePool|MachineDeployment|AWSNodeTemplate"
_GROUPS = r"karpenter\.(?:sh|k8s\.aws|azure\.com)|(?:infrastructure\.)?cluster\.x-k8s\.io"
_VERSION = r"/v\d+(?:(?:alpha|beta)\d+)?(?![\w.])"
# The full pattern is slow, so it is tried only on a text that holds one of these.
_HINTS = ("NodePool", "NodeCla", "Machine", "NodeTemplate", "karpenter.", "cluster.x-k8s")
_MENTION = re.compile(rf"\b(?:{_KINDS})\b|(?<![\w./-])(?:{_GROUPS})(?:{_VERSION}|(?![\w./-]))")
_KIND = re.compile(_KINDS)
_EMBEDDED = re.compile(rf"""\bkind["']?: *["']?(?:{_KINDS})\b""")
_VALUES_KEY = re.compile(r"(?:ec2|aks)?[_-]?node[_-]?(?:pools?|class(?:es)?)", re.IGNORECASE)
_CLUSTER_API_KIND = re.compile(r"Machine(?:Pool|Deployment|Set)?(?:Template)?$|^ClusterClass$|^KubeadmControlPlane$")
_TERRAFORM = (".tf", ".tofu")
_TERRAFORM_VALUES = re.compile(r"^(?:variable|locals)\b", re.MULTILINE)
# By API group, these kinds install manifests that are kept elsewhere.
_INSTALLERS = {
    "helm.toolkit.fluxcd.io": ("HelmRelease",),
    "kustomize.toolkit.fluxcd.io": ("Kustomization",),
    "helm.cattle.io": ("HelmChart",),
    "helm.crossplane.io": ("Release",),
    "argoproj.io": ("Application", "ApplicationSet"),
}
# These kinds make pods even when they state neither a container nor a count.
_POD_MAKERS = {
    "argoproj.io": ("Workflow", "CronWorkflow"),
    "tekton.dev": ("PipelineRun", "TaskRun"),
    "sparkoperator.k8s.io": ("SparkApplication", "ScheduledSparkApplication"),
    "monitoring.coreos.com": ("Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"),
    "kafka.strimzi.io": ("Kafka",),
    "elasticsearch.k8s.elastic.co": ("Elasticsearch",),
    "flink.apache.org": ("FlinkDeployment",),
    "serving.kserve.io": ("InferenceService",),
    "kubevirt.io": ("VirtualMachine", "VirtualMachineInstance"),
}
_COMPANIONS = (
    ("policy", "PodDisruptionBudget"),
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("keda.sh", "ScaledObject"),
)
_COUNTS = ("replicas", "instances")
_FILE_NAME = re.compile(r"[\w.-]+")


def names_nodes(text: str) -> bool:
    """Whether a text names one of the kinds or API groups that describe nodes."""
    return any(hint in text for hint in _HINTS) and _MENTION.search(text) is not None


def makes_nodes(group: str, kind: str, data: Mapping[str, Any]) -> bool:
    """Whether an object of a kind that is not read makes nodes, or decides how they boot."""
    if group.endswith("cluster.x-k8s.io"):
        has_workers = kind == "Cluster" and dig(data, "spec", "topology") is not None
        return has_workers or group.startswith("bootstrap.") or _CLUSTER_API_KIND.search(kind) is not None
    # Strimzi's pools are of Kafka brokers.
    return group != "kafka.strimzi.io" and kind.endswith(
        ("NodePool", "NodeClass", "NodeGroup", "Nodegroup", "AgentPool")
    )


def makes_pods(group: str, kind: str, data: Mapping[str, Any]) -> bool:
    """Whether an object of a kind that is not read makes pods, or installs something that may."""
    if kind in _INSTALLERS.get(group, ()) or kind in _POD_MAKERS.get(group, ()):
        return True
    if kind == "Pod":
        return group == ""
    # A policy or a schema may describe containers without making any.
    if (
        group.endswith(("apiextensions.k8s.io", "kyverno.io", "gatekeeper.sh", "crossplane.io"))
        or kind == "PodTemplate"
    ):
        return False
    spec = data.get("spec")
    if not isinstance(spec, dict):
        return False
    return any(type(spec.get(key)) is int for key in _COUNTS) or _holds_containers(spec)


def is_companion(group: str, kind: str, name: str) -> bool:
    """Whether an object of a kind that is not read says how pods are scaled or evicted, or how nodes are tainted."""
    return (group, kind) in _COMPANIONS or (group, kind, name) == ("", "ConfigMap", "cilium-config")


def _holds_containers(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_holds_containers, value))
    if not isinstance(value, dict):
        return False
    has_own = isinstance(value.get("containers"), list) or ("image" in value and "resources" in value)
    return has_own or any(map(_holds_containers, value.values()))


def holds_nodes(value: Any, *, by_key: bool) -> bool:
    """Whether a manifest of a kind that describes nodes, or a patch for one, is nested in a value.

    With `by_key`, a key such as `nodePools` counts too, as in the values of a chart that is kept elsewhere.
    """
    if isinstance(value, str):
        return "kind" in value and _EMBEDDED.search(value) is not None
    if isinstance(value, list):
        return any(holds_nodes(item, by_key=by_key) for item in value)
    if not isinstance(value, dict):
        return False
    if _KIND.fullmatch(str(value.get("kind"))) and "spec" in value:
        return True
    if by_key and any(_VALUES_KEY.fullmatch(key) and isinstance(item, dict | list) for key, item in value.items()):
        return True
    return any(holds_nodes(item, by_key=by_key) for item in value.values())


def relevant_files(unread: Sequence[Text]) -> set[str]:
    """The files that name nodes, with their charts' other files, their Terraform values and the files they name."""
    naming = [text for text in unread if _names_nodes_itself(text)]
    charts = {text.unread.chart for text in naming if text.unread and text.unread.chart}
    modules = {PurePath(text.file).parent for text in naming if text.file.endswith(_TERRAFORM)}
    named = _words_of(text.content for text in naming)

    def feeds_one(text: Text) -> bool:
        path = PurePath(text.file)
        if text.unread and text.unread.chart:
            return text.unread.chart in charts
        if path.suffix == ".tfvars":
            return not modules.isdisjoint(path.parents)
        if path.suffix in _TERRAFORM:
            return path.parent in modules and _TERRAFORM_VALUES.search(text.content) is not None
        return bool(path.suffix) and path.name in named

    return {text.file for text in naming} | {text.file for text in unread if feeds_one(text)}


def _names_nodes_itself(text: Text) -> bool:
    targets = text.unread.targets if text.unread else ()
    return names_nodes(text.content) or any(not kind or names_nodes(kind) for kind in targets)


def _words_of(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in _FILE_NAME.findall(text)}


def without_unrelated(texts: Iterable[Text], more_kinds: Iterable[Kind]) -> list[Text]:
    """Parsing all the YAML of a large repository would take most of the time, and give nothing but notes."""
    words = ("karpenter", "nodepool", "nodecla", "machine", "x-k8s", *(kind.name.lower() for kind in more_kinds))
    if "pod" in words:
        # Whatever else makes pods is to be named.
        words += ("fluxcd.io", "argoproj.io", "containers", "replicas", "instances")

    def is_related(text: Text) -> bool:
        content = text.content.lower()
        return any(word in content for word in words)

    return [text for text in texts if not text.walked or text.unread or text.findings or text.dump or is_related(text)]


def may_hold_workloads(text: Text) -> bool:
    """Whether a text that is not parsed has containers."""
    return "containers:" in text.content or '"containers"' in text.content
