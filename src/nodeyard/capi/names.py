"""The groups, kinds and annotations of Cluster API and Azure Service Operator, and how their objects are read."""

from collections.abc import Mapping
from typing import Any

from nodeyard.apis.unstructured import dig

CORE_GROUP = "cluster.x-k8s.io"
INFRASTRUCTURE_GROUP = "infrastructure.cluster.x-k8s.io"
AKS_GROUP = "containerservice.azure.com"

MACHINE_POOL = "MachinePool"
INFRASTRUCTURE_POOL = "AzureASOManagedMachinePool"
AGENT_POOL = "ManagedClustersAgentPool"

# This is where a MachinePool describes its machines.
MACHINE = ("spec", "template", "spec")

CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
PAUSED = "cluster.x-k8s.io/paused"
REPLICAS_MANAGED_BY = "cluster.x-k8s.io/replicas-managed-by"
AKS_AUTOSCALER = "aks"
RECONCILE_POLICY = "serviceoperator.azure.com/reconcile-policy"


def group_of(reference: Mapping[str, Any]) -> str:
    """Returns the API group of an object, or of a reference in either the v1beta1 or the v1beta2 form."""
    return str(reference.get("apiGroup") or str(reference.get("apiVersion") or "").rpartition("/")[0])


def namespace_of(data: Mapping[str, Any]) -> str:
    return str(dig(data, "metadata", "namespace") or "default")


def is_a(reference: Any, group: str, kind: str) -> bool:
    return isinstance(reference, Mapping) and reference.get("kind") == kind and group_of(reference) == group
