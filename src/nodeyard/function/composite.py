"""What the function reads from its input and from the observed composite."""

from dataclasses import dataclass
from typing import Any, cast

from nodeyard.apis.unstructured import dig
from nodeyard.cloudprovider.adoption.source import ClusterAddress, Document, MachinePoolVersion, PoolSource
from nodeyard.model.settings import Settings
from nodeyard.util.errors import InputError
from nodeyard.util.versions import minor_of

PROVIDER_CONFIG_KINDS = ("ClusterProviderConfig", "ProviderConfig")


@dataclass(frozen=True)
class Input:
    cluster_ref: str
    machine_pool_version: MachinePoolVersion
    provider_config_kind: str
    provider_version: tuple[int, int] | None


@dataclass(frozen=True)
class Composite:
    cluster: ClusterAddress
    namespace: str
    is_namespaced: bool
    labels: dict[str, str]
    cloud_provider_config: str | None
    cluster_provider_config: str
    deletion_policy: str | None


class _Fields:
    def __init__(self, document: Document, owner: str) -> None:
        self._document, self._owner = document, owner

    def optional(self, path: str, *allowed: str) -> str | None:
        value = self._at(path)
        if value in (None, ""):
            return None
        if not isinstance(value, str) or (allowed and value not in allowed):
            raise InputError(f"{self._owner}'s {path} must be {' or '.join(allowed) or 'a string'}")
        return value

    def required(self, path: str) -> str:
        if (value := self.optional(path)) is None:
            raise InputError(f"{self._owner} has no {path}")
        return value

    def labels(self, path: str) -> dict[str, str]:
        labels = self._at(path) or {}
        if not (isinstance(labels, dict) and all(isinstance(value, str) for value in labels.values())):
            raise InputError(f"{self._owner}'s {path} must be a map of strings")
        return labels

    def _at(self, path: str) -> Any:
        return dig(self._document, *path.split("."))


def read_input(document: Document) -> Input:
    """The input's apiVersion and kind are not checked, because compositions in use write them in several ways."""
    fields = _Fields(document, "the step's input")
    version = fields.optional("spec.machinePoolVersion", "v1beta2", "v1beta1") or "v1beta2"
    kind = fields.optional("spec.providerConfigKind", *PROVIDER_CONFIG_KINDS)
    release = fields.optional("spec.providerVersion")
    try:
        provider_version = minor_of(release) if release else None
    except ValueError:
        raise InputError("the step's input's spec.providerVersion must be a release, such as \"1.24\"") from None
    cluster_ref = fields.required("spec.clusterRef")
    return Input(cluster_ref, cast(MachinePoolVersion, version), kind or "ClusterProviderConfig", provider_version)


def provider_of(document: Document) -> str:
    fields = _Fields(document, "the composite")
    label = "compositionSelector.matchLabels.provider"
    return (fields.optional(f"spec.{label}") or fields.optional(f"spec.crossplane.{label}") or "").lower()


def read_composite(document: Document, source: PoolSource, settings: Settings) -> Composite:
    fields = _Fields(document, "the composite")
    name = fields.required("spec.clusterName")
    if source.needs_resource_group:
        cluster = ClusterAddress(name, resource_group=fields.required("spec.resourceGroupName"), settings=settings)
    else:
        cluster = ClusterAddress(name, region=fields.required("spec.regionOrLocation"), settings=settings)
    own_namespace = fields.optional("metadata.namespace")
    namespace = fields.optional("spec.claimRef.namespace") or own_namespace
    if namespace is None:
        raise InputError("the composite has neither spec.claimRef.namespace nor metadata.namespace")
    return Composite(
        cluster=cluster,
        namespace=namespace,
        is_namespaced=own_namespace is not None,
        labels=fields.labels("metadata.labels") | fields.labels("spec.kubernetesAdditionalLabels"),
        cloud_provider_config=fields.optional("spec.cloudProviderConfigRef"),
        cluster_provider_config=fields.required("spec.clusterProviderConfigRef"),
        deletion_policy=fields.optional("spec.objectDeletionPolicy", "Delete", "Orphan"),
    )
