"""Fakes the kubelet of every instance, and the controllers that judge a node's health.

An instance joins with the labels, taints and pod limit in its own user data. Pods that are bound to it run at once,
and end at once when they are deleted. This module shares no code with nodeyard, so that a fault in nodeyard's client,
informer or quantities cannot cancel itself out in a test.
"""

import logging
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from fractions import Fraction

from tests.rig.cluster.boot import kubelet_of
from tests.rig.kubernetes.api import Refused
from tests.rig.kubernetes.watch import Watch

NOT_READY = "node.kubernetes.io/not-ready"
_SYNC_SECONDS = 0.1
_SUFFIXES = {"m": Fraction(1, 1000), "": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_log = logging.getLogger(__name__)


class Kubelets:
    """Tests may replace `joins` and `turns_ready` (given a `Running`), and `ends` (given a pod's key), at any time."""

    def __init__(self, cloud):
        self.cloud = cloud
        self.joins = self.turns_ready = self.ends = lambda _: True
        # While this is false, a Node whose instance has gone stays Ready, as a real one does for 50 s.
        self.are_missed = True
        # This holds what each instance's Node was first created with, by provider ID.
        self.joined = {}
        self._version = None

    @contextmanager
    def running(self, api):
        """Runs the kubelets on threads of their own, until the block ends."""
        self._api, self._instances = api, set()
        self._version = api.request("GET", "/version")["gitVersion"]
        stop = threading.Event()
        self._nodes = Watch(api, "Node", _provider_id, _node, stop)
        self._pods = Watch(api, "Pod", _pod_key, _pod, stop)
        loops = [(self._changed_instances, self._sync_instance), (self._pods.take_changed, self._sync_pod)]
        threads = [threading.Thread(target=_sync_until, args=(stop, *loop), daemon=True) for loop in loops]
        for thread in threads:
            thread.start()
        try:
            yield self
        finally:
            stop.set()
            for thread in threads:
                thread.join()

    def step(self, api, nodes, pods):
        """Takes each Node and pod one step, for a test that keeps its own time and so does not use `running`."""
        self._api, self._instances = api, self.cloud.machine_ids()
        self._version = self._version or api.request("GET", "/version")["gitVersion"]
        self._nodes = {_provider_id(node): _node(node) for node in nodes}
        self._pods = {_pod_key(pod): _pod(pod) for pod in pods}
        for sync, keys in ((self._sync_instance, self._instances | self._nodes.keys()), (self._sync_pod, self._pods)):
            for key in keys:
                _must_retry(sync, key)

    def _changed_instances(self):
        before, self._instances = self._instances, self.cloud.machine_ids()
        return (before ^ self._instances) | self._nodes.take_changed()

    def _sync_instance(self, provider_id):
        """Takes the Node one step towards the state of its instance. Returns whether to try again."""
        node = self._nodes.get(provider_id)
        if provider_id not in self._instances:
            if node and provider_id in self.joined and node["ready"] != "Unknown":
                if not self.are_missed:
                    return True
                self._report(node, "Unknown")
        elif node is None:
            return provider_id not in self.joined and not self._join(self.cloud.describe(provider_id))
        elif node["ready"] != "True":
            if not self.turns_ready(self.cloud.describe(provider_id)):
                return True
            self._report(node, "True")
        elif any(taint["key"] == NOT_READY for taint in node["taints"]):
            spec = {"taints": [taint for taint in node["taints"] if taint["key"] != NOT_READY]}
            self._api.patch("Node", node["name"], _if_unchanged(node) | {"spec": spec})
        return False

    def _join(self, instance):
        """Creates the instance's Node, if its kubelet starts. Returns whether it did."""
        kubelet = kubelet_of(instance.user_data)
        if kubelet is None or not self.joins(instance):
            return False
        reserved = instance.reserved | kubelet.reserved
        memory = instance.mebibytes * 2**20
        allocatable_cpus = instance.cpus - _amount(reserved["cpu"])
        allocatable_memory = memory - _amount(reserved["memory"]) - instance.eviction_mebibytes * 2**20
        others = {"pods": str(kubelet.max_pods), "ephemeral-storage": "17Gi"} | instance.devices
        node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": instance.name,
                "labels": instance.labels | kubelet.labels | {"kubernetes.io/hostname": instance.name},
            },
            "spec": {"providerID": instance.provider_id, "taints": kubelet.taints},
            "status": {
                "capacity": _resources(instance.cpus, memory) | others,
                "allocatable": _resources(allocatable_cpus, allocatable_memory) | others,
                "conditions": [_condition("Ready", str(self.turns_ready(instance)))],
                "nodeInfo": {"kubeletVersion": self._version},
            },
        }
        self._api.request("POST", self._api.path("Node"), node)
        self.joined[instance.provider_id] = node
        return True

    def _report(self, node, state):
        status = {"conditions": [_condition("Ready", state)]}
        self._api.patch("Node", node["name"], _if_unchanged(node) | {"status": status}, subresource="status")

    def _sync_pod(self, key):
        """Starts or ends a bound pod. Returns whether to try again."""
        pod = self._pods.get(key)
        if pod is None or not pod["node"]:
            return False
        namespace, name = key.split("/")
        if pod["deleted"]:
            if not self.ends(key):
                return True
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["uid"]}}
            self._api.request("DELETE", self._api.path("Pod", name, namespace), options)
        elif pod["phase"] == "Pending":
            conditions = [_condition(each, "True") for each in ("PodScheduled", "Ready")]
            status = {"phase": "Running", "startTime": _now(), "conditions": conditions}
            self._api.patch("Pod", name, _if_unchanged(pod) | {"status": status}, namespace, "status")
        return False


def _sync_until(stop, changed, sync):
    """Calls `sync` for each key that has changed, and again in the next round if it asks for that or fails."""

    def must_retry(key):
        return not stop.is_set() and _must_retry(sync, key)

    retries = set()
    with ThreadPoolExecutor(8) as workers:
        while not stop.wait(_SYNC_SECONDS):
            try:
                keys = list(retries | changed())
            except Exception:
                _log.exception("the fake kubelet could not list the instances")
                continue
            retries = {key for key, again in zip(keys, workers.map(must_retry, keys), strict=True) if again}


def _must_retry(sync, key):
    try:
        return sync(key)
    except Exception as error:
        is_stale = isinstance(error, Refused) and error.code in (404, 409)
        if not is_stale:
            _log.warning("the fake kubelet could not sync %s: %r", key, error)
        return True


def _amount(quantity):
    number, suffix = re.fullmatch(r"([\d.]+)(\w*)", quantity).groups()
    return Fraction(number) * _SUFFIXES[suffix]


def _resources(cpus, memory):
    """Formats CPUs and bytes as a kubelet reports them."""
    return {
        "cpu": f"{int(cpus * 1000)}m" if cpus % 1 else str(int(cpus)),
        "memory": str(int(memory)) if memory % 1024 else f"{int(memory) // 1024}Ki",
    }


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _condition(name, state):
    return {"type": name, "status": state, "lastTransitionTime": _now()}


def _if_unchanged(cached):
    """Returns the part of a patch that makes it fail if the cache is behind."""
    return {"metadata": {"resourceVersion": cached["version"]}}


def _provider_id(node):
    return node["spec"].get("providerID")


def _pod_key(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def _node(obj):
    states = {each["type"]: each["status"] for each in obj["status"].get("conditions", ())}
    meta, taints = obj["metadata"], obj["spec"].get("taints", [])
    return {"name": meta["name"], "version": meta["resourceVersion"], "taints": taints, "ready": states.get("Ready")}


def _pod(obj):
    meta = obj["metadata"]
    state = {"node": obj["spec"].get("nodeName"), "phase": obj["status"].get("phase")}
    return state | {"uid": meta["uid"], "version": meta["resourceVersion"], "deleted": "deletionTimestamp" in meta}
