"""What a cloud offers so that code that knows no cloud can import its existing pools, or compose them."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Protocol, TypeVar

from nodeyard.apis.findings import Finding
from nodeyard.cloudprovider.adoption.description import Disk, PoolDescription
from nodeyard.model.managedpools import MachinePoolPair
from nodeyard.model.plan import PoolPlan
from nodeyard.model.settings import Settings
from nodeyard.rules.adoption import IMPORT_UNREAD
from nodeyard.util.errors import CloudError

Document = dict[str, Any]
MachinePoolVersion = Literal["v1beta1", "v1beta2"]
Target = Literal["capi", "karpenter"]


@dataclass(frozen=True)
class ClusterAddress:
    """Where a managed cluster is. What is left out comes from the SDK's usual chain."""

    name: str
    region: str | None = None
    resource_group: str | None = None
    settings: Settings = field(default_factory=Settings)
    """Of which a source reads those in its `setting_names`."""


@dataclass(frozen=True)
class ObjectRef:
    api_version: str
    kind: str
    name: str
    namespace: str | None = None


@dataclass(frozen=True)
class CredentialSources:
    """What a composition says about signing in. Each cloud reads it in the way of its own Crossplane provider."""

    step: bytes | None = field(repr=False)
    """The secret given to the pipeline step."""
    provider_config: str | None
    look_up: Callable[[ObjectRef], Document]
    """Gives a Kubernetes object. Use it before any cloud call, and let what it raises reach the caller."""
    namespace: str | None = None
    """A namespaced composite's own. Its resources use the provider's namespaced API."""
    provider_config_kind: str = "ClusterProviderConfig"
    """The kind of `provider_config` in that API."""


@dataclass(frozen=True)
class ClusterApiOptions:
    managed_by: str
    name_prefix: str = ""
    namespace: str | None = None
    machine_pool_version: MachinePoolVersion = "v1beta2"
    earlier: Mapping[str, Document] = field(default_factory=dict)
    """The objects as they were last written, by name: their immutable fields must not move."""
    provider_version: tuple[int, int] | None = None
    """The release of Cluster API's provider that the objects are for. Without it they suit every supported release."""


@dataclass(frozen=True)
class KarpenterOptions:
    name_prefix: str = ""
    widen: bool = False
    """Whether to allow every instance type of the same architecture, category and accelerator that is no older."""
    settings: Settings = field(default_factory=Settings)


@dataclass(frozen=True)
class Converted:
    """One pool's objects (none if skipped) and what they do not carry. A finding with no object is of every pool."""

    pool: str
    stem: str
    """The text that its objects are named after."""
    documents: Sequence[Document]
    findings: Sequence[Finding]
    is_partial: bool = False
    """Whether a part of the pool no longer exists, so that objects that were written earlier know more than these."""


class NamedPool(Protocol):
    @property
    def name(self) -> str: ...


Pool = TypeVar("Pool", bound=NamedPool)


@dataclass(frozen=True)
class UnreadPool:
    """A pool that exists and could not be read. It does not stop the others."""

    name: str
    subject: str
    """What findings call it, such as `nodegroup/web`."""
    reason: str

    @property
    def finding(self) -> Finding:
        message, fix = f"the pool could not be read: {self.reason}", "import again, or leave it out with --skip-pool"
        return Finding(IMPORT_UNREAD.id, IMPORT_UNREAD.severity, message, fix, object=self.subject)


@dataclass(frozen=True)
class Reading(Generic[Pool]):
    """What was read of one cluster. Each wanted pool is either in `pools` or in `unread`; both are sorted by name."""

    pools: Sequence[Pool]
    unread: Sequence[UnreadPool] = ()
    unwanted: Sequence[str] = ()
    """The names of the cluster's other pools."""
    findings: Sequence[Finding] = ()
    """These concern the cluster and none of its pools."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """The manifests are planned with these settings, by flag name: the region, the version and so on."""


@dataclass(frozen=True)
class ReadOptions:
    target: Target
    wanted: Callable[[str], bool] = lambda _: True
    """It is asked with each pool's name. A source need not read the others."""
    is_skipped: Callable[[str], bool] = lambda _: False
    """A pool for which this holds will not be imported, so not even a denial to read it is a reason to raise."""
    finds_unmanaged: bool = False
    """Whether to look for nodes of the cluster that are in no managed pool, and report them."""
    credentials: CredentialSources | None = None
    deadline: float | None = None
    """Reading stops at this time, on `time.monotonic`."""


class ClusterNotFoundError(CloudError):
    """The cloud answered, and has no such cluster."""


class PoolSource(Protocol):
    """A managed Kubernetes service. `read` gives its pools in the cloud's own type, which the other methods take.

    Only `read` calls the cloud.
    """

    service: str
    """As in `nodeyard import eks`."""
    pool_kind: str
    """What findings call a pool, as in `nodegroup/web`."""
    provider: str
    """As in a composite's `provider` label, in lower case."""
    needs_resource_group: bool
    """Whether a resource group locates a cluster; otherwise a region does."""
    setting_names: tuple[str, ...]
    """The settings that say where its API and account are. Each is a flag of `import` and `function`."""
    karpenter_setting_names: tuple[str, ...]
    """The settings that change what `to_karpenter` writes, or how that is planned. Each is a flag of `import`."""

    def read(self, cluster: ClusterAddress, options: ReadOptions) -> Reading[Any]:
        """Account for every pool, or raise: never give a part of the list.

        It raises `ClusterNotFoundError`, `InputError` for unusable credentials, and `CloudError` for a failure that is
        not one pool's own, such as a denial or throttling.
        """

    def to_cluster_api(self, pool: Any, stem: str, options: ClusterApiOptions) -> Converted:
        """Return a MachinePool, then its infrastructure, named after `stem`."""

    def to_karpenter(self, pool: Any, stem: str, options: KarpenterOptions) -> Converted:
        """Return a NodePool, then its node class, named after `stem`."""

    def describe(self, pool: Any, settings: Settings) -> PoolDescription:
        """Return the old side of a comparison. `settings` include those of the reading."""

    def describe_declared(self, pair: MachinePoolPair, settings: Settings) -> PoolDescription:
        """Return what the objects that `to_cluster_api` wrote say of the pool."""

    def planned_disks(self, plan: PoolPlan) -> tuple[Disk, ...]:
        """Return the disks that an imported pool's nodes get, named as `describe` names them."""


def check_deadline(deadline: float | None, purpose: str) -> None:
    if deadline is not None and time.monotonic() >= deadline:
        raise CloudError(f"the deadline came before there was time to {purpose}")
