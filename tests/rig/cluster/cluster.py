"""Puts the parts together. The end-to-end tests, the benchmarks and `make demo-cluster` all use this."""

import base64
import gc
import itertools
import json
import os
import sys
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from unittest import mock

from nodeyard.cli.commands.run import command
from nodeyard.kube.config import config_from_files
from nodeyard.operator.app import Operator
from nodeyard.operator.crds import definitions
from nodeyard.operator.nodeclaim.tags import TAGGED
from nodeyard.planning.clouds import CLOUDS
from tests.rig.cluster import chart
from tests.rig.cluster.clouds import fake_cloud
from tests.rig.cluster.kubelets import Kubelets
from tests.rig.kubernetes.control_plane import ControlPlane
from tests.rig.kubernetes.processes import Process, eventually
from tests.rig.kubernetes.runtime import in_background
from tests.shared import SHARED

BOOTSTRAP_TOKEN = "abcdef.0123456789abcdef"
NODEYARD = [sys.executable, "-c", "from nodeyard.cli.main import main; main()"]

_AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [
        {
            "level": "Metadata",
            "userGroups": [f"system:serviceaccounts:{chart.NAMESPACE}"],
            "verbs": ["create", "update", "patch", "delete"],
        }
    ],
}
_KINDS = (
    *("Deployment", "ReplicaSet", "DaemonSet", "Pod", "PodDisruptionBudget", "VolumeAttachment"),
    *("NodePool", "NodeClaim", "Node", *(cloud.node_class.KIND for cloud in CLOUDS)),
)
_RUNS = itertools.count(1)


@contextmanager
def control_plane(folder, crds=None, *, scheduler=False, controller_manager=False):
    """With the CRDs (by default our own), a DNS Service and a bootstrap token, and a log of the operator's writes."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "audit.json").write_text(json.dumps(_AUDIT))
    (folder / "audit.log").touch()
    flags = ["--audit-policy-file=audit.json", "--audit-log-path=audit.log", "--audit-log-maxsize=10000"]
    flags.append("--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
    with ControlPlane(folder, scheduler=scheduler, apiserver_flags=flags) as plane:
        plane.install_crds(*(crds or definitions()))
        if controller_manager:
            plane.start_controller_manager()
        dns = {"clusterIP": "10.96.0.10", "ports": [{"port": 53}]}
        plane.api.create(_in_kube_system("Service", "kube-dns") | {"spec": dns})
        token_id, secret = BOOTSTRAP_TOKEN.split(".")
        data = {"token-id": token_id, "token-secret": secret, "usage-bootstrap-authentication": "true"}
        token = {"type": "bootstrap.kubernetes.io/token", "stringData": data}
        plane.api.create(_in_kube_system("Secret", f"bootstrap-token-{token_id}") | token)
        yield plane


def karpenters_crds(cloud):
    """The paths of the definitions that Karpenter installs on that cloud; none without the shared files."""
    schemas = SHARED / "schemas"
    return [*(schemas / "variants" / cloud).glob("*.yaml"), *schemas.glob("karpenter.*.*_*.yaml")]


def _in_kube_system(kind, name):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "kube-system"}}


@contextmanager
def cluster_on(plane, cloud="aws", *, clean_up=True, kubelets=True, **options):
    """A fresh cloud account and its kubelets on a control plane, which is left empty for the next."""
    with ExitStack() as stack:
        if clean_up:
            stack.callback(_empty, plane)
        # The collector would otherwise walk all of moto and the SDKs again and again.
        gc.freeze()
        stack.callback(gc.unfreeze)
        fake = stack.enter_context(fake_cloud(cloud, **options))
        stack.enter_context(mock.patch.dict(os.environ, fake.env))
        if cloud == "aws":
            # The operator stops if EKS gives another CA than the API server's.
            authority = base64.b64encode(plane.ca_pem.encode()).decode()
            fake.fake.backend("eks").clusters[fake.cluster.name].certificate_authority = {"data": authority}
        cluster = Cluster(plane, fake, stack)
        if kubelets:
            stack.enter_context(cluster.kubelets.running(plane.api))
        yield cluster


def _empty(plane):
    for kind in _KINDS:
        plane.api.purge(kind)
    plane.api.request("DELETE", plane.api.path("Event", namespace="default"))
    for lease in plane.api.list("Lease", labels="!apiserver.kubernetes.io/identity"):
        plane.api.delete("Lease", lease["metadata"]["name"], lease["metadata"]["namespace"])


class Cluster:
    # What an operator runs unless `--controllers` is given.
    controllers = ("nodeclasses", "nodepools", "nodeclaims", "garbage")

    def __init__(self, plane, cloud, stack):
        self.plane, self.api, self.cloud, self.kubelets = plane, plane.api, cloud, Kubelets(cloud)
        self._stack, self._audit = stack, plane.folder / "audit.log"
        self._outcome = Future()
        self._audit_start = self._audit.stat().st_size
        self.uid = plane.api.get("Namespace", "kube-system")["metadata"]["uid"]

    @contextmanager
    def operator(self, *flags, clock=None):
        """Runs `nodeyard run FLAGS` on a thread of this process, under the chart's roles. Yields the `Operator`."""
        # A loaded machine must not cost it the lease. A flag that is given comes later, and wins.
        settings, options = parse_flags(["--lease-seconds=600", *self._arguments(flags)])
        operator = Operator(config_from_files([self._kubeconfig(flags)]), settings, options, clock)
        with in_background(operator.run) as outcome:
            operator.outcome = self._outcome = outcome
            yield operator

    def start_operator(self, *flags, clock=None):
        """The same, until the cluster ends."""
        return self._stack.enter_context(self.operator(*flags, clock=clock))

    def spawn_operator(self, *flags, program=NODEYARD):
        """The real command in a process of its own, to be killed, frozen or measured. Returns the `Process`."""
        env = os.environ | {"KUBECONFIG": str(self._kubeconfig(flags))}
        log = self.plane.folder / f"operator-{next(_RUNS)}.log"
        process = Process([*program, "run", *self._arguments(flags)], log, env).start()
        self._stack.callback(process.kill)
        return process

    def _arguments(self, flags):
        quick = ["--poll-seconds=0.2", "--metrics-port=0", "--health-port=0"]
        if not any(flag.startswith("--controllers=") for flag in flags):
            quick.append(f"--controllers={','.join(self.controllers)}")
        return [*self.cloud.flags, f"--cloud={self.cloud.name}", *quick, *flags]

    def _kubeconfig(self, flags):
        values = {"clusterName": "demo", "cloud": self.cloud.name, "takeOver": "--take-over" in flags}
        values["dryRun"] = "--dry-run" in flags
        if "--steer-pods" in flags:
            values["steerPods"] = True
        if gates := [flag for flag in flags if "NodeOverlay" in flag]:
            values["extraArgs"] = gates
        for flag in self._arguments(flags):
            if flag.startswith("--controllers="):
                values["controllers"] = flag.partition("=")[2].split(",")
        return chart.install_roles(self.plane, **values)

    def pool(self, name="default", *, node_class="default", node=None, labels=None, **spec):
        """A NodePool's manifest. `node` is added to its template's spec."""
        reference = {"group": self.cloud.class_group, "kind": self.cloud.class_kind, "name": node_class}
        template = {
            "metadata": {"labels": labels or {}},
            "spec": {"nodeClassRef": reference, "requirements": []} | (node or {}),
        }
        kind = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool"}
        return kind | {"metadata": {"name": name}, "spec": {"template": template, **spec}}

    def claim(self, name, **node):
        """The manifest of a NodeClaim that no NodePool owns."""
        kind = {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim"}
        metadata = {"name": name, "labels": {"karpenter.sh/nodepool": "by-hand"}}
        return kind | {"metadata": metadata, "spec": self.pool(node=node)["spec"]["template"]["spec"]}

    def pod(self, name, node, *, metadata=None, **spec):
        """The manifest of a pod that is already bound, and labelled `app=NAME`."""
        metadata = {"name": name, "namespace": "default", "labels": {"app": name}} | (metadata or {})
        spec = {"nodeName": node, "containers": [{"name": "main", "image": "none"}]} | spec
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def apply(self, *manifests):
        for manifest in manifests:
            self.api.apply(manifest)

    def settled(self, count, timeout=90):
        """Waits until there are that many NodeClaims, all ready, each with one instance and one Node. Returns them."""

        def probe():
            if self._outcome.done():
                self._outcome.result()  # raises what ended the last operator, if anything did
            claims = self.api.list("NodeClaim")
            states = [(claim["metadata"]["name"], condition(claim, "Ready")) for claim in claims]
            assert len(claims) == count and all(state.get("status") == "True" for _, state in states), states[:5]
            assert not any("deletionTimestamp" in claim["metadata"] for claim in claims), "a NodeClaim is being deleted"
            named = sorted(claim["status"]["providerID"] for claim in claims)
            assert named == sorted(self.cloud.machine_ids()), "the instances are not those of the NodeClaims"
            nodes = sorted(node["spec"]["providerID"] for node in self.api.list("Node"))
            assert named == nodes, "the Nodes are not those of the NodeClaims"
            return [claims]

        return eventually(probe, timeout, f"{count} ready NodeClaims")[0]

    def require_rest(self, operator):
        """Once the last writes have been made, passes of every timer must go by with none but the lease's."""

        def is_up_to_date():
            claims = self.api.list("NodeClaim")
            counted = sum(pool["status"]["nodes"] for pool in self.api.list("NodePool"))
            return counted == len(claims) and all(TAGGED in each["metadata"]["annotations"] for each in claims)

        def writes_after_passes():
            for controller in ("garbage", "nodeclass", "nodeclass.expiry"):
                await_passes(operator, controller)
            return [each for each in self.writes() if "leases" not in each], len(self.cloud.writes())

        eventually(is_up_to_date)
        before = writes_after_passes()
        assert writes_after_passes() == before

    def reports(self, kind, name, condition_type, status):
        """Waits until an object has a condition in that status, and returns the condition."""

        def probe():
            found = condition(self.api.get(kind, name), condition_type)
            assert found.get("status") == status, found
            return found

        return eventually(probe, what=f"{kind} {name} has {condition_type}={status}")

    def events(self, reason, name=None):
        fields = f"reason={reason}" + (f",involvedObject.name={name}" if name else "")
        return [event["message"] for event in self.api.list("Event", fields=fields)]

    def writes(self, status=None):
        """Every write that an operator has asked of the API server, as `verb resource[/subresource] name`."""
        *lines, _unfinished = self._audit.read_bytes()[self._audit_start :].split(b"\n")
        return [
            f"{entry['verb']} {'/'.join(filter(None, (ref['resource'], ref.get('subresource'))))} {ref.get('name', '')}"
            for entry in map(json.loads, lines)
            if status in (None, entry["responseStatus"]["code"])
            for ref in [entry["objectRef"]]
        ]


def parse_flags(arguments):
    """The settings and options that `nodeyard run` makes of its arguments."""
    with mock.patch("nodeyard.cli.commands.run._serve") as serve:
        command.main(arguments, standalone_mode=False)
    return serve.call_args.args[:2]


def metric(operator, name, /, **labels):
    """A sample of an operator that runs in this process; 0 if there is none."""
    runtime = operator.probes.runtime
    return (runtime and runtime.metrics.registry.get_sample_value(name, labels)) or 0


def await_passes(operator, controller, count=2, *, or_until=lambda: False):
    """Waits until a controller that runs on a timer has ended so many more passes: after two, one began after now.

    A controller that does what it must not may stop passing. `or_until` then ends the wait, for the test to say so.
    """

    def passes():
        return metric(operator, "controller_runtime_reconcile_total", controller=controller, result="requeue_after")

    wanted = passes() + count
    eventually(lambda: passes() >= wanted or or_until(), what=f"{count} passes of {controller}")


def condition(obj, name):
    """Empty if the object, or the condition, is missing."""
    conditions = (obj or {}).get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == name), {})
