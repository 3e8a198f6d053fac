"""The MachinePool's CRD, in both of the versions that Cluster API serves."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import astuple

from nodeyard.apis.schema import OPAQUE, Int32, Object, Problem, Spec
from nodeyard.capi.names import CORE_GROUP, MACHINE_POOL

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
_NAME = r"([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
_QUALIFIED = Meta(pattern=rf"^({_SUBDOMAIN}/)?{_NAME}$", description="a name, with or without a domain before it")

ClusterName = Annotated[str, Meta(min_length=1, max_length=63)]
ShortText = Annotated[str, Meta(min_length=1, max_length=256)]
ProviderId = Annotated[str, Meta(min_length=1, max_length=512)]
SecretName = Annotated[str, Meta(max_length=253)]
Seconds = Annotated[Int32, Meta(ge=0)]
Subdomain = Annotated[
    str, Meta(max_length=253, pattern=rf"^{_SUBDOMAIN}$", description="lower-case letters, digits, '-' and '.'")
]
KindName = Annotated[
    str, Meta(max_length=63, pattern=r"^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$", description="the name of a kind")
]
TaintValue = Annotated[str, Meta(max_length=63, pattern=rf"^{_NAME}$", description="a label value that is not empty")]


class ReadinessGate(Spec, frozen=True):
    condition_type: Annotated[str, Meta(max_length=316), _QUALIFIED]
    polarity: Literal["Positive", "Negative"] | None = None


class MachineTaint(Spec, frozen=True):
    key: Annotated[str, Meta(max_length=317), _QUALIFIED]
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    propagation: Literal["Always", "OnInitialization"]
    value: TaintValue | None = None


class TemplateMetadata(Spec, frozen=True):
    labels: dict[str, str] | None = None
    annotations: Annotated[dict[str, str] | None, OPAQUE] = None


class _MachineSpec(Spec, frozen=True, kw_only=True):
    cluster_name: ClusterName
    version: ShortText | None = None
    failure_domain: ShortText | None = None
    provider_id: ProviderId | None = field(default=None, name="providerID")
    readiness_gates: Annotated[tuple[ReadinessGate, ...], Meta(max_length=32)] = ()
    taints: Annotated[tuple[MachineTaint, ...], Meta(min_length=1, max_length=64)] = ()

    def problems(self) -> Iterator[Problem]:
        yield from _repeated("readinessGates", (gate.condition_type for gate in self.readiness_gates))
        yield from _repeated("taints", (f"{taint.key}:{taint.effect}" for taint in self.taints))


def _repeated(name: str, keys: Iterable[str]) -> Iterator[Problem]:
    seen = set()
    for index, key in enumerate(keys):
        if key in seen:
            yield Problem((name, index), f"{name} lists this entry twice", "keep one")
        seen.add(key)


class _PoolSpec(Spec, frozen=True, kw_only=True):
    cluster_name: ClusterName
    # The scale subresource sets these limits.
    replicas: Annotated[int, Meta(ge=0, le=2**31 - 1)] | None = None
    failure_domains: Annotated[tuple[ShortText, ...], Meta(max_length=100)] = ()
    provider_ids: Annotated[tuple[ProviderId, ...], Meta(max_length=10_000)] = field(default=(), name="providerIDList")


class ObjectReference(Spec, frozen=True):
    api_version: str | None = None
    kind: str | None = None
    name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    field_path: str | None = None


class BootstrapV1Beta1(Spec, frozen=True):
    config_ref: ObjectReference | None = None
    data_secret_name: SecretName | None = None


class MachineSpecV1Beta1(_MachineSpec, frozen=True, kw_only=True):
    bootstrap: BootstrapV1Beta1
    infrastructure_ref: ObjectReference
    node_drain_timeout: str | None = None
    node_volume_detach_timeout: str | None = None
    node_deletion_timeout: str | None = None


class TemplateV1Beta1(Spec, frozen=True):
    metadata: TemplateMetadata | None = None
    spec: MachineSpecV1Beta1 | None = None


class PoolSpecV1Beta1(_PoolSpec, frozen=True, kw_only=True):
    template: TemplateV1Beta1
    min_ready_seconds: Int32 | None = None


class MachinePoolV1Beta1(Object, frozen=True, kw_only=True):
    GROUP = CORE_GROUP
    KIND = MACHINE_POOL
    VERSIONS = ("v1beta1",)
    CRD_REQUIRES_SPEC = False

    spec: PoolSpecV1Beta1


class GroupReference(Spec, frozen=True):
    api_group: Subdomain
    kind: KindName
    name: Subdomain


class Bootstrap(Spec, frozen=True):
    config_ref: GroupReference | None = None
    data_secret_name: SecretName | None = None


class Deletion(Spec, frozen=True):
    node_drain_timeout_seconds: Seconds | None = None
    node_volume_detach_timeout_seconds: Seconds | None = None
    node_deletion_timeout_seconds: Seconds | None = None


class MachineSpec(_MachineSpec, frozen=True, kw_only=True):
    bootstrap: Bootstrap
    infrastructure_ref: GroupReference
    readiness_gates: Annotated[tuple[ReadinessGate, ...], Meta(min_length=1, max_length=32)] = ()
    min_ready_seconds: Seconds | None = None
    deletion: Deletion | None = None

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from _empty("deletion", self.deletion)


class Template(Spec, frozen=True):
    spec: MachineSpec
    metadata: TemplateMetadata | None = None

    def problems(self) -> Iterator[Problem]:
        return _empty("metadata", self.metadata)


def _empty(name: str, block: Spec | None) -> Iterator[Problem]:
    if block is not None and all(value is None for value in astuple(block)):
        yield Problem((name,), f"{name} may not be empty", "give it a field, or remove it")


class PoolSpec(_PoolSpec, frozen=True, kw_only=True):
    template: Template


class MachinePoolV1Beta2(Object, frozen=True, kw_only=True):
    GROUP = CORE_GROUP
    KIND = MACHINE_POOL
    VERSIONS = ("v1beta2",)

    spec: PoolSpec
