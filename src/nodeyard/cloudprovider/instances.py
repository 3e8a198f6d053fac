"""What the operator asks of a cloud: keep node classes ready, and launch, find and delete instances."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Protocol

from msgspec import Struct

from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.schema import Object
from nodeyard.cloudprovider.drift import Running
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.model.instancetypes import Offering
from nodeyard.model.plan import PoolPlan
from nodeyard.util.errors import CloudError


class InsufficientCapacityError(CloudError):
    """No offering that the NodeClaim allows can be had now. Its pods should be planned again."""


class LaunchUnconfirmedError(CloudError):
    """A launch was requested, and whether it made an instance is not known. Launching again settles that."""


class LaunchUnrepeatableError(LaunchUnconfirmedError):
    """An earlier request reached the cloud and cannot be repeated, so only the cloud's lists can show its outcome."""


class ImageSelectionError(CloudError):
    """Looking up the images of a family failed. The operator counts these by family."""

    def __init__(self, message: str, *, family: str, code: str | None = None):
        self.family = family
        super().__init__(message, code=code)


class ClusterAccess(Protocol):
    """What a cloud may read from the cluster that it launches for."""

    @property
    def uid(self) -> str:
        """The UID of kube-system, which every instance is tagged with."""

    def now(self) -> datetime: ...

    def bootstrap_token(self) -> str:
        """A secret: read it at launch, and keep it out of logs, errors and plans."""

    def config_map(self, name: str) -> Mapping[str, str] | None:
        """The data of a ConfigMap in the operator's namespace."""


class AttachedCluster:
    """The operator's cluster once it has started. Until then, and for a command, there is only the wall clock."""

    def __init__(self) -> None:
        self.cluster: ClusterAccess | None = None

    def now(self) -> datetime:
        return self.cluster.now() if self.cluster else datetime.now(UTC)

    @property
    def started(self) -> ClusterAccess:
        assert self.cluster, "NodeClassProvider.start comes first"
        return self.cluster

    @property
    def uid(self) -> str:
        return self.started.uid


class Condition(Struct, frozen=True):
    type: str
    status: bool
    reason: str = ""
    message: str = ""


class NodeClassState(Struct, frozen=True):
    # The node class is resolved against these facts until the next refresh.
    facts: Facts
    # This is the node class's status without `conditions`.
    status: dict[str, Any]
    # The operator adds ValidationSucceeded and Ready.
    conditions: tuple[Condition, ...]
    # A NodeClaim that no image fits is counted under this family, the effective one.
    image_family: str = ""
    # These say why prices could not be read.
    price_failures: tuple[str, ...] = ()
    # This says why a spot instance would be interrupted without a drain, and is empty if it would not.
    spot_problem: str = ""


class NodeClassProvider(Protocol):
    def other_provisioner(self) -> str | None:
        """The name of the cloud's own node provisioner, if it manages this cluster. Read-only, and called first."""

    def start(self, cluster: ClusterAccess, may_write: Callable[[], None]) -> None:
        """Called on becoming leader, before the methods below and those of `InstanceProvider`: warm the caches.

        `may_write` raises once leadership is lost. It is called before every write to the cloud, retries included.
        A failure is retried, and nothing is launched meanwhile.
        """

    def refresh(self, node_class: Object) -> NodeClassState:
        """Read the node class's facts. Read-only; what all node classes share, and what changes slowly, is cached."""

    def forget_lists(self) -> None:
        """Have the next `refresh` read again each cached list that drift is decided by, since one may be partial."""

    def omitted(self, node_class: Object, facts: Facts, node: Running) -> str | None:
        """Name something that the node has and the facts lack, though a read by its id shows that they should have it.

        The node has then not drifted: a list was partial. Read-only.
        """

    def ensure(self, node_class: Object) -> None:
        """Make what the node class needs before any launch. Idempotent."""

    def remove(self, node_class: Object) -> None:
        """Delete all that was made for the node class, going on past failures and reporting them together.

        Idempotent.
        """

    def expire(self, wanted: Sequence[PoolPlan]) -> None:
        """Delete what was made for launches, has been idle for its time to live, and no plan here needs."""


class Instance(Struct, frozen=True, kw_only=True):
    provider_id: str
    instance_type: str
    zone: str
    capacity_type: str
    image_id: str
    created: datetime
    # These are the labels of the offering that was launched, and any others that the cloud adds.
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    # The next fields come from its tags. `owned` is our owner tag, with this cluster's name.
    owned: bool = False
    cluster_uid: str | None = None
    claim_name: str | None = None
    claim_uid: str | None = None
    terminating: bool = False
    # The cloud's drift rules compare these values, such as `subnet` and `securityGroups`.
    details: Mapping[str, tuple[str, ...]] = {}


class Interruption(Struct, frozen=True):
    provider_id: str
    kind: Literal["spot", "rebalance", "scheduled", "stopping", "terminating", "unhealthy", "reservation"]
    message: str = ""


class InstanceProvider(Protocol):
    @property
    def listing_delay(self) -> timedelta:
        """For this long after a launch, `find` and `get` may miss its instance."""

    @property
    def shares_plans(self) -> bool:
        """Whether an instance boots without its NodeClaim's name and labels, so that one plan serves many."""

    def launch(self, claim: NodeClaim, plan: PoolPlan, facts: Facts) -> Instance:
        """Launch one instance of `plan`, which was resolved from `facts` for this NodeClaim.

        Idempotent on the NodeClaim's UID, across restarts. Insufficient capacity marks its offering unavailable and the
        next is tried; when none is left it raises InsufficientCapacityError. A failure that may have left an instance
        which `find` does not show yet is a LaunchUnconfirmedError.
        """

    def find(self, claim: NodeClaim) -> Instance | None:
        """The instance launched for a NodeClaim that has no provider id yet."""

    def get(self, provider_id: str) -> Instance | None:
        """None if it is gone or is not listed. Only `is_gone` tells these apart."""

    def is_gone(self, provider_id: str, launched: datetime | None = None) -> bool:
        """Whether the cloud confirms that the instance, which was launched no later than `launched`, is gone."""

    def is_in_account(self, provider_id: str) -> bool | None:
        """Whether a running instance is in the account, or None if that is not known. It may precede `start`."""

    def list(self) -> Sequence[Instance]:
        """Every instance that carries Karpenter's tags for this cluster, ours or not."""

    def update(self, provider_id: str, claim: NodeClaim, node_class: Object) -> None:
        """Bring a registered instance's tags up to date, adopting it.

        A denied owner tag is not an error. Idempotent.
        """

    def delete(self, provider_id: str, launched: datetime | None = None) -> bool:
        """Start or go on deleting an instance, listed or not. True once the cloud confirms that it is gone."""

    def sweep(self, claim_names: Collection[str]) -> None:
        """Delete what failed launches left behind, unless one of these NodeClaims could still use it."""

    def is_available(self, instance_type: str, offering: Offering) -> bool:
        """False while the offering is marked unavailable. Makes no call."""

    def poll_interruptions(self, handle: Callable[[Interruption], None]) -> None:
        """Pass on pending notices, each acknowledged only once `handle` has returned. Expect repeats and strangers."""
