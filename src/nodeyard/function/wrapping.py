"""Puts Cluster API objects into provider-kubernetes Objects, and knows such Objects when it meets them again."""

from nodeyard.apis.unstructured import dig
from nodeyard.capi.names import MACHINE_POOL
from nodeyard.cloudprovider.adoption.objectnames import label_value, name_by_kind, object_name, short_name
from nodeyard.cloudprovider.adoption.source import Converted, Document
from nodeyard.function.composite import Composite

_POOL_LABEL = "giantswarm.io/machine-pool"
_ALL_BUT_DELETE = ["Observe", "Create", "Update", "LateInitialize"]
# provider-kubernetes applies as the field manager `provider-kubernetes/<name>`, which may have 128 characters.
_LONGEST_NAME = 108


def key_of(document: Document, pool: Converted, composite: Composite) -> str:
    """Returns the Object's key among the composed resources. A changed key deletes the Object and recreates it.

    It holds the kind because a MachinePool and its infrastructure may share a name.
    """
    return name_by_kind(composite.cluster.name, document["kind"], pool.stem)


def name_of(key: str, composite: Composite, observed: Document | None) -> str:
    """An Object that exists keeps its name. One in no namespace names its claim's, since clusters share names."""
    if name := dig(observed, "metadata", "name"):
        return str(name)
    return object_name(key if composite.is_namespaced else f"{key}.{composite.namespace}", _LONGEST_NAME)


def wrap(document: Document, name: str, pool: Converted, composite: Composite, provider_config_kind: str) -> Document:
    cluster = composite.cluster.name
    own_labels = {"giantswarm.io/cluster": short_name(cluster), _POOL_LABEL: label_value(pool.pool)}
    labels = composite.labels | document["metadata"]["labels"] | own_labels
    spec: Document = {
        "forProvider": {"manifest": document | {"metadata": document["metadata"] | {"labels": labels}}},
        "providerConfigRef": {"name": composite.cluster_provider_config},
        "writeConnectionSecretToRef": {"name": name},
    }
    metadata = {"name": name, "labels": labels}
    if composite.is_namespaced:
        api_version = "kubernetes.m.crossplane.io/v1alpha1"
        metadata["namespace"] = composite.namespace
        spec["providerConfigRef"]["kind"] = provider_config_kind
        if composite.deletion_policy == "Orphan":
            spec["managementPolicies"] = _ALL_BUT_DELETE
    else:
        api_version = "kubernetes.crossplane.io/v1alpha2"
        spec["writeConnectionSecretToRef"]["namespace"] = composite.namespace
        if composite.deletion_policy:
            spec["deletionPolicy"] = composite.deletion_policy
    return {"apiVersion": api_version, "kind": "Object", "metadata": metadata, "spec": spec}


def manifest_of(resource: Document) -> Document:
    return dig(resource, "spec", "forProvider", "manifest") or {}


def is_ours(resource: Document) -> bool:
    holds_a_pool = str(manifest_of(resource).get("kind")).endswith(MACHINE_POOL)
    return resource.get("kind") == "Object" and holds_a_pool and any(_pool_labels(resource))


def is_of_pool(resource: Document, pool: str) -> bool:
    return label_value(pool) in _pool_labels(resource)


def _pool_labels(resource: Document) -> list[str | None]:
    return [dig(each, "metadata", "labels", _POOL_LABEL) for each in (resource, manifest_of(resource))]


def condition_of(resource: Document, kind: str) -> Document:
    return next((each for each in dig(resource, "status", "conditions") or [] if each.get("type") == kind), {})


def is_ready(observed: Document) -> bool:
    """An Object stays `Ready` when a later apply fails, and only `Synced` says so."""
    return condition_of(observed, "Ready").get("status") == "True" and failure_of(observed) is None


def failure_of(observed: Document) -> str | None:
    """Returns why provider-kubernetes cannot apply the Object, if it says that it cannot."""
    synced = condition_of(observed, "Synced")
    if synced.get("status") != "False" or synced.get("reason") == "ReconcilePaused":
        return None
    reason = str(synced.get("message") or synced.get("reason") or "it gives no reason")
    if len(dig(observed, "metadata", "name") or "") > _LONGEST_NAME and "fieldManager" in reason:
        return f"{reason}; delete the Object, and it is created again under a shorter name"
    return reason


def as_desired(observed: Document) -> Document:
    """Returns an observed Object without what the API server and its provider added around the spec."""
    metadata = {
        key: value for key, value in observed.get("metadata", {}).items() if key in ("name", "namespace", "labels")
    }
    return {"apiVersion": observed.get("apiVersion"), "kind": "Object", "metadata": metadata, "spec": observed["spec"]}
