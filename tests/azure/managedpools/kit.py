"""Manifests of CAPZ's two kinds, and the plans that come of them."""

import json

from nodeyard.apis.unstructured import merged
from tests.azure.plans import plan_of

INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io/v1beta1"
CAPZ, ASO = "AzureManagedMachinePool", "AzureASOManagedMachinePool"
SIZE = "Standard_D4ds_v5"
PREFIX = "/subscriptions/00000000-0000-0000-0000-00000000000a/resourceGroups/g/providers/Microsoft.Network"


def an_object(api_version, kind, name, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def machine_pool(kind, name="web", replicas=2, version="v1.33.4", **spec):
    machine = {
        "clusterName": "prod",
        "version": version,
        "bootstrap": {"dataSecretName": ""},
        "infrastructureRef": {"apiVersion": INFRASTRUCTURE, "kind": kind, "name": name},
    }
    whole = merged({}, {"clusterName": "prod", "replicas": replicas, "template": {"spec": machine}, **spec})
    return an_object("cluster.x-k8s.io/v1beta1", "MachinePool", name, whole)


def capz(spec=None, name="web", **owner):
    """A None in `spec` removes the field."""
    pool = an_object(INFRASTRUCTURE, CAPZ, name, merged({"mode": "User", "sku": SIZE}, spec or {}))
    return [machine_pool(CAPZ, name, **owner), pool]


def aso(spec=None, name="web", api="v1api20250801", inner_name=None, **owner):
    whole = merged({"owner": {"name": "prod"}, "vmSize": SIZE}, spec or {})
    inner = an_object(f"containerservice.azure.com/{api}", "ManagedClustersAgentPool", inner_name or name, whole)
    return [machine_pool(ASO, name, **owner), an_object(INFRASTRUCTURE, ASO, name, {"resources": [inner]})]


def patches(*specs):
    return {"asoManagedClustersAgentPoolPatches": [json.dumps({"spec": spec}) for spec in specs]}


def control_plane(make, version="v1.33.4", location="eastus", system=True, **more):
    """A Cluster and its control plane, with a system pool. `more` is the network profile, or any other setting."""
    if make is capz:
        kind, spec = "AzureManagedControlPlane", {"version": version, "location": location, **more}
    else:
        cluster = {"location": location, "networkProfile": more}
        inner = an_object("containerservice.azure.com/v1api20240901", "ManagedCluster", "prod", cluster)
        kind, spec = "AzureASOManagedControlPlane", {"version": version, "resources": [inner]}
    reference = {"controlPlaneRef": {"apiVersion": INFRASTRUCTURE, "kind": kind, "name": "prod"}}
    return [
        an_object("cluster.x-k8s.io/v1beta1", "Cluster", "prod", reference),
        an_object(INFRASTRUCTURE, kind, "prod", spec),
        *(make({"mode": "System"}, "zsystem", version=version) if system else ()),
    ]


def text_of(objects):
    return "\n---\n".join(json.dumps(each, indent=1) for each in objects)


def planned(objects, facts=None, **settings):
    return plan_of(text_of(objects), facts, **settings)


def web(objects, facts=None, **settings):
    return next(pool for pool in planned(objects, facts, **settings).managed_pools if pool.name == "web")


def findings(objects, facts=None, **settings):
    """Each finding as its rule, its severity unless it is an error, and its field within the agent pool's spec."""
    return sorted(
        " ".join([each.rule, *([each.severity] if each.severity != "error" else []), _short(each.field or "")])
        for each in planned(objects, facts, **settings).findings
    )


def _short(field):
    return field.removeprefix("spec.resources[0].").removeprefix("spec.")
