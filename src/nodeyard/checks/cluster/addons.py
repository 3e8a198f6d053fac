"""Rules on add-ons that a NodePool's nodes wait for, and on the taints that add-ons expect of a NodePool.

An add-on is known by the end of its image's name, which a mirror keeps. A repository seldom holds every add-on, so the
absence of one is reported only where the input seems to hold all DaemonSets. Karpenter decides what a node waits for in
`pkg/controllers/nodeclaim/lifecycle/initialization.go`. Read `checks/startuptaints.py` next.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from nodeyard.apis.findings import FieldPath, Finding
from nodeyard.apis.labels import NODEPOOL
from nodeyard.apis.nodepool import TEMPLATE_SPEC, NodePool
from nodeyard.apis.schema import Document, Object
from nodeyard.apis.unstructured import Json, dig
from nodeyard.checks.cluster.pods import PoolNodes, Workload, untolerated
from nodeyard.checks.startuptaints import CILIUM_TAINT, REMOVED_BY
from nodeyard.cloudprovider.rules import KARPENTER_IMAGES, Container
from nodeyard.model.settings import Settings
from nodeyard.planning.clouds import kind_of_pool
from nodeyard.rules.disruption import (
    ADD_ON_MISSING,
    CONTROLLER_ON_OWN_NODES,
    POD_RANGE_TOO_SMALL,
    STARTUP_TAINT_MISSING,
)

_NVIDIA_PLUGIN = ("nvidia/k8s-device-plugin", "nvidia-device-plugin")
# By resource, these are the images of its device plugin.
_DEVICE_PLUGINS = {
    "nvidia.com/gpu": _NVIDIA_PLUGIN,
    "aws.amazon.com/neuron": ("neuron-device-plugin",),
    "aws.amazon.com/neuroncore": ("neuron-device-plugin",),
    "vpc.amazonaws.com/efa": ("aws-efa-k8s-device-plugin",),
}
_FEATURE_DISCOVERY = ("node-feature-discovery",)
_DISCOVERED_LABELS = "feature.node.kubernetes.io/"
_POD_ENI = "vpc.amazonaws.com/pod-eni"
_VPC_CNI = ("amazon-k8s-cni",)
# A DaemonSet's pods tolerate the taints of node conditions without saying so.
_CONDITION_TAINTS = "node.kubernetes.io/"
_REMOVED_BY_KUBERNETES = (_CONDITION_TAINTS, "node.cloudprovider.kubernetes.io/", "readiness.k8s.io/")
_STARTUP_TAINTS = (*TEMPLATE_SPEC, "startupTaints")
# Karpenter's troubleshooting page advises these.
_ADVISED_TAINTS = ("ebs.csi.aws.com/agent-not-ready", "efs.csi.aws.com/agent-not-ready")
# The usual large instance types have network interfaces for this many pods.
_MOST_PODS_BY_INTERFACES = 737


class _Need(Struct, frozen=True):
    images: tuple[str, ...]
    # This completes the sentence "nothing …".
    task: str
    path: FieldPath


class AddOns:
    def __init__(self, documents: Sequence[Document], workloads: Sequence[Workload], is_all_read: bool) -> None:
        self._workloads = workloads
        self._by_images: dict[tuple[str, ...], list[tuple[Workload, Container]]] = {}
        self._daemons = [workload for workload in workloads if workload.pod.is_daemon]
        self._is_complete = is_all_read and any(each.document.source.name == "kube-proxy" for each in self._daemons)
        self._cilium_config = _cilium_config(documents)
        self._device_users = {
            resource: [each.pod for each in workloads if not each.pod.is_daemon and _requests(each, resource)]
            for resource in (*_DEVICE_PLUGINS, _POD_ENI)
        }

    def findings(self, nodes: PoolNodes, node_class: Object | None, settings: Settings) -> Iterator[Finding]:
        pool, kind = nodes.pool, kind_of_pool(nodes.pool)
        # EKS Auto Mode runs its add-ons outside the cluster, and the add-ons here are for Linux.
        if pool.node.node_class_ref.group == "eks.amazonaws.com" or _is_of_family(node_class, "windows"):
            return
        yield from self._cilium_taint_missing(nodes)
        yield from self._pod_eni_off(nodes)
        yield from self._driver_taints_missing(nodes)
        yield from self._taints_only_tolerated(nodes)
        yield from self._controller_on_own_nodes(nodes)
        if node_class and kind:
            yield from self._cilium_range_too_small(node_class)
            for rule in kind.rules.add_on_rules:
                yield from rule(pool, node_class, _Containers(self, nodes), settings)
        for need in (*_taint_needs(pool), *self._device_needs(nodes, node_class)):
            yield from self._unmet(nodes, need)
        # A VPC CNI that selects other nodes has made way for another CNI.
        if any(not nodes.contradicts(daemon.pod) for daemon in self._with_image(_VPC_CNI)):
            yield from self._unmet(nodes, _Need(_VPC_CNI, "sets up their network", (*TEMPLATE_SPEC, "taints")))

    def _with_image(self, images: tuple[str, ...]) -> list[Workload]:
        return [workload for workload, _ in self.containers(images) if workload.pod.is_daemon]

    def containers(self, images: tuple[str, ...]) -> list[tuple[Workload, Container]]:
        if images not in self._by_images:
            everyone = ((each, *entry) for each in self._workloads for entry in each.containers.items())
            self._by_images[images] = [(each, found) for each, image, found in everyone if image.endswith(images)]
        return self._by_images[images]

    def _driver_taints_missing(self, nodes: PoolNodes) -> Iterator[Finding]:
        node = nodes.pool.node
        for key in _ADVISED_TAINTS:
            drivers = [each for each in self._with_image(REMOVED_BY[key]) if _obstacle(nodes, each) is None]
            if drivers and all(taint.key != key for taint in (*node.taints, *node.startup_taints)):
                message = (
                    f"without the startup taint {key}, pods can be bound to a new node before "
                    f"{drivers[0].document.source.object} runs there, and then fail to mount their volumes"
                )
                fix = f"add startupTaints: [{{key: {key}, effect: NoExecute}}]"
                yield nodes.pool.source.finding(STARTUP_TAINT_MISSING, _STARTUP_TAINTS, message, fix, severity="note")

    def _taints_only_tolerated(self, nodes: PoolNodes) -> Iterator[Finding]:
        for index, taint in enumerate(nodes.pool.node.startup_taints):
            if taint.key in REMOVED_BY or taint.key.startswith(_REMOVED_BY_KUBERNETES):
                continue
            naming = (
                each for each in self._daemons if any(t.key == taint.key for t in each.pod.requirements.tolerations)
            )
            if (daemon := next(naming, None)) and not any(_may_remove(each, taint.key) for each in self._workloads):
                message = (
                    f"{daemon.document.source.object} tolerates {taint.key}, but neither that nor Karpenter removes "
                    "it, and a node that keeps it is never initialized or consolidated"
                )
                fix = "check that something removes the taint, or else move it to taints"
                yield nodes.pool.source.finding(
                    ADD_ON_MISSING, (*_STARTUP_TAINTS, index), message, fix, severity="note"
                )

    def _controller_on_own_nodes(self, nodes: PoolNodes) -> Iterator[Finding]:
        for workload, _ in self.containers(KARPENTER_IMAGES):
            if nodes.may_run(workload.pod):
                message = "Karpenter may run on its own nodes, and nothing launches a node for it once those have gone"
                fix = f"require {NODEPOOL} DoesNotExist in its node affinity, as its chart does"
                yield workload.document.source.finding(
                    CONTROLLER_ON_OWN_NODES, ("spec", "template", "spec"), message, fix
                )

    def _cilium_range_too_small(self, node_class: Object) -> Iterator[Finding]:
        config, source = self._cilium_config or {}, node_class.source
        mask = str(config.get("cluster-pool-ipv4-mask-size"))
        if config.get("ipam") != "cluster-pool" or not re.fullmatch("[12][0-9]", mask):
            return
        addresses, pods = 2 ** (32 - int(mask)) - 2, dig(source.data, "spec", "kubelet", "maxPods")
        cause = f"Cilium gives each node {addresses} addresses"
        fix = f"set maxPods to at most {addresses}, or lower clusterPoolIPv4MaskSize"
        path = ("spec", "kubelet", "maxPods")
        if isinstance(pods, int) and pods > addresses:
            yield source.finding(POD_RANGE_TOO_SMALL, path, f"{cause}, so further pods hang without one", fix)
        elif pods is None and node_class.KIND == "EC2NodeClass" and addresses < _MOST_PODS_BY_INTERFACES:
            message = f"{cause}, and Karpenter allows a large instance more pods, which then hang without one"
            yield source.finding(POD_RANGE_TOO_SMALL, path, message, fix, severity="note")

    def _cilium_taint_missing(self, nodes: PoolNodes) -> Iterator[Finding]:
        key, node = _cilium_taint(self._cilium_config), nodes.pool.node
        if key is None or any(taint.key == key for taint in (*node.taints, *node.startup_taints)):
            return
        if any(_obstacle(nodes, agent) is None for agent in self._with_image(REMOVED_BY[CILIUM_TAINT])):
            message = (
                f"Cilium taints each new node with {key}, which is not a startup taint here, "
                "so Karpenter launches a second node for the same pods"
            )
            fix = f'add startupTaints: [{{key: {key}, value: "true", effect: NoExecute}}]'
            yield nodes.pool.source.finding(STARTUP_TAINT_MISSING, _STARTUP_TAINTS, message, fix)

    def _pod_eni_off(self, nodes: PoolNodes) -> Iterator[Finding]:
        agents = self._with_image(_VPC_CNI)
        if agents and all(map(_has_pod_eni_off, agents)) and any(map(nodes.may_run, self._device_users[_POD_ENI])):
            message = f"pods request {_POD_ENI}, which the VPC CNI has off, so their nodes are never initialized"
            fix = f"set ENABLE_POD_ENI to true in {agents[0].document.source.object}"
            yield nodes.pool.source.finding(ADD_ON_MISSING, TEMPLATE_SPEC, message, fix)

    def _device_needs(self, nodes: PoolNodes, node_class: Object | None) -> Iterator[_Need]:
        # Bottlerocket and AKS may bring a plugin in the image.
        if node_class is None or node_class.KIND != "EC2NodeClass" or _is_of_family(node_class, "bottlerocket"):
            return
        for resource, images in _DEVICE_PLUGINS.items():
            is_tainted = any(taint.key == resource for taint in nodes.pool.node.taints)
            is_requested = any(nodes.may_run(pod) for pod in self._device_users[resource])
            if is_tainted or (is_requested and _asks_for_accelerators(nodes.pool)):
                path = (*TEMPLATE_SPEC, "requirements")
                yield _Need(images, f"registers {resource}", path)
                plugins = self._with_image(images)
                if plugins and all(_waits_for_discovery(nodes, plugin) for plugin in plugins):
                    yield _Need(_FEATURE_DISCOVERY, f"sets the label that the plugin for {resource} selects", path)

    def _unmet(self, nodes: PoolNodes, need: _Need) -> Iterator[Finding]:
        obstacles = [_obstacle(nodes, daemon) for daemon in self._with_image(need.images)]
        if None in obstacles or not (obstacles or self._is_complete):
            return
        cause = obstacles[0] if obstacles else f"no DaemonSet in the input runs {need.images[0]}"
        message = f"{cause}, so nothing {need.task}, and the nodes are never initialized or consolidated"
        fix = "let that DaemonSet tolerate and select these nodes" if obstacles else "install the add-on"
        yield nodes.pool.source.finding(ADD_ON_MISSING, need.path, message, fix)


class _Containers(Struct, frozen=True):
    add_ons: AddOns
    nodes: PoolNodes

    def anywhere(self, *images: str) -> list[Container]:
        return [container for _, container in self.add_ons.containers(images)]

    def on_nodes(self, *images: str) -> list[Container]:
        return [container for workload, container in self.add_ons.containers(images) if self._may_run(workload)]

    def _may_run(self, workload: Workload) -> bool:
        return _obstacle(self.nodes, workload) is None if workload.pod.is_daemon else self.nodes.may_run(workload.pod)


def _requests(workload: Workload, resource: str) -> bool:
    return resource in dict(workload.pod.requirements.requests)


def _has_pod_eni_off(agent: Workload) -> bool:
    """Whether the VPC CNI says so outright, as its manifests do by default."""
    return any(each.variables.get("ENABLE_POD_ENI") == "false" for each in agent.containers.values())


def _may_remove(workload: Workload, key: str) -> bool:
    """Whether a container names the taint, or it is not known what they name."""
    containers = workload.containers.values()
    return any(
        each.arguments is None or key.lower() in f"{each.arguments} {each.variables}".lower() for each in containers
    )


def _waits_for_discovery(nodes: PoolNodes, plugin: Workload) -> bool:
    """Whether the plugin selects these nodes only once Node Feature Discovery has labelled them."""
    keys = (requirement.key for term in plugin.pod.requirements.terms for requirement in term)
    is_selective = any(key.startswith(_DISCOVERED_LABELS) for key in keys)
    return is_selective and _obstacle(nodes, plugin) is None and not nodes.may_run(plugin.pod)


def _asks_for_accelerators(pool: NodePool) -> bool:
    """Whether a requirement names a GPU or an accelerator, or EC2's categories of instance types that have one."""
    for requirement in pool.requirements():
        name = requirement.key.rpartition("/")[2]
        if name.startswith(("instance-gpu", "instance-accelerator")) and not requirement.allows(None):
            return True
        names_types = name in ("instance-type", "instance-family", "instance-category") and not requirement.complement
        if names_types and any(value.startswith(("g", "p", "inf", "trn")) for value in requirement.values):
            return True
    return False


def _taint_needs(pool: NodePool) -> Iterator[_Need]:
    for index, taint in enumerate(pool.node.startup_taints):
        if images := REMOVED_BY.get(taint.key):
            yield _Need(images, f"removes the taint {taint.key}", (*_STARTUP_TAINTS, index))


def _obstacle(nodes: PoolNodes, daemon: Workload) -> str | None:
    """Says why the DaemonSet has no pod on a new node, if it surely has none."""
    name, node = daemon.document.source.object, nodes.pool.node
    # Any other startup taint may yet be removed by something else.
    own = [t for t in node.startup_taints if any(i.endswith(REMOVED_BY.get(t.key, ())) for i in daemon.containers)]
    lasting = [taint for taint in node.taints if not taint.key.startswith(_CONDITION_TAINTS)]
    is_known = not any("taints" in path or "startupTaints" in path for path in nodes.pool.source.unknown)
    if is_known and (taint := untolerated((*lasting, *own), daemon.pod)):
        return f"{name} does not tolerate the taint {taint}"
    return f"{name} selects other nodes" if nodes.contradicts(daemon.pod) else None


def _cilium_config(documents: Sequence[Document]) -> Json | None:
    for document in documents:
        if (document.kind, document.source.name) == ("ConfigMap", "cilium-config"):
            data = document.data.get("data")
            return data if isinstance(data, dict) else {}
    return None


def _cilium_taint(config: Json | None) -> str | None:
    """Returns the key of the taint that Cilium's operator sets. Its chart sets one by default."""
    if config is None:
        return CILIUM_TAINT
    is_set = str(config.get("set-cilium-node-taints")).lower() == "true"
    return str(config.get("agent-not-ready-taint-key") or CILIUM_TAINT) if is_set else None


def _is_of_family(node_class: Object | None, family: str) -> bool:
    spec = node_class.source.data.get("spec") if node_class else None
    return family in f"{dig(spec, 'amiFamily')} {dig(spec, 'amiSelectorTerms')}".lower()
