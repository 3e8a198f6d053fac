"""Cluster API's objects for an EKS node group, and the shortest ways to plan and compare them."""

from datetime import date

from nodeyard.checks.runner import checked_plan
from nodeyard.planning.config import Layer, build_settings
from nodeyard.planning.diff.pools import Comparison, Options
from nodeyard.planning.diff.sides import Side
from nodeyard.planning.planner import Planner
from tests.rig.manifests import read

INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"
BOOTSTRAP = "bootstrap.cluster.x-k8s.io"


def _set(fields):
    return {key: value for key, value in fields.items() if value is not None}


def machine_pool(name="web", *, metadata=None, replicas=2, failureDomains=None, cluster="prod", **machine):
    """A field that is None is left out."""
    reference = {"apiGroup": INFRASTRUCTURE, "kind": "AWSManagedMachinePool", "name": name}
    usual = {"clusterName": cluster, "version": "v1.32.0", "bootstrap": {"dataSecretName": "boot"}}
    template = {"spec": _set({**usual, "infrastructureRef": reference, **machine})}
    spec = _set({"clusterName": cluster, "replicas": replicas, "failureDomains": failureDomains, "template": template})
    own = {"name": name, **(metadata or {})}
    return {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachinePool", "metadata": own, "spec": spec}


def node_group(name="web", *, metadata=None, **spec):
    usual = {"amiType": "AL2023_x86_64_STANDARD", "instanceType": "m5.large", "scaling": {"minSize": 1, "maxSize": 5}}
    own = {"name": name, **(metadata or {})}
    kind = "AWSManagedMachinePool"
    return {"apiVersion": f"{INFRASTRUCTURE}/v1beta2", "kind": kind, "metadata": own, "spec": _set(usual | spec)}


def templated(**template):
    """The fields of a node group that has a launch template."""
    usual = {"instanceType": "m5.large", "ami": {"eksLookupType": "AmazonLinux2023"}}
    return {"amiType": "CUSTOM", "instanceType": None, "awsLaunchTemplate": _set(usual | template)}


def control_plane(name="prod", **spec):
    group = "controlplane.cluster.x-k8s.io"
    return {
        "apiVersion": f"{group}/v1beta2",
        "kind": "AWSManagedControlPlane",
        "metadata": {"name": name},
        "spec": spec,
    }


def bootstrap_config(kind, **spec):
    """The object, and the MachinePool's field that refers to it."""
    found = {"apiVersion": f"{BOOTSTRAP}/v1beta2", "kind": kind, "metadata": {"name": "boot"}, "spec": spec}
    return found, {"configRef": {"apiGroup": BOOTSTRAP, "kind": kind, "name": "boot"}}


def planner_of(*objects, facts=None, **settings):
    return Planner(read(*objects, **settings), build_settings(Layer(settings)), facts and {"aws": facts})


def plan_of(*objects, **options):
    return checked_plan(planner_of(*objects, **options))


def brief(plan):
    return [(finding.rule, finding.severity, finding.field) for finding in plan.findings]


def pool_diffs(old, new):
    sides = Side.of(planner_of(*old)), Side.of(planner_of(*new))
    return Comparison(*sides, Options(today=date(2026, 1, 1))).pools()
