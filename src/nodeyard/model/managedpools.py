"""A Cluster API MachinePool whose nodes EKS or AKS manages: the objects that describe it, and its plan.

`capi/pairing.py` makes the pairs, a cloud's `ManagedPoolKind` resolves them, and `planning/managedpools.py` joins the
two.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct

from nodeyard.apis.findings import Finding, Source
from nodeyard.apis.schema import Document, Object
from nodeyard.apis.unstructured import dig
from nodeyard.model.instancetypes import InstanceType, Offering
from nodeyard.model.plan import Image

REPLICAS = ("spec", "replicas")
VERSION = ("spec", "template", "spec", "version")
FAILURE_DOMAINS = ("spec", "failureDomains")


class PoolName(NamedTuple):
    """What tells one MachinePool from all others."""

    name: str
    namespace: str

    @staticmethod
    def of(source: Source) -> "PoolName":
        return PoolName(source.name, str(dig(source.data, "metadata", "namespace") or "default"))


class MachinePool(Struct, frozen=True, kw_only=True):
    """What a MachinePool of any version says. A value that is absent, invalid or a placeholder is None.

    `source.is_unknown` tells an absent value from the other two.
    """

    source: Source
    namespace: str
    cluster_name: str | None
    replicas: int | None
    # The webhook gives this to a new pool that states no replicas.
    default_replicas: int | None = None
    # This is as it was written, such as `v1.33.4`.
    version: str | None
    failure_domains: tuple[str, ...] = ()
    annotations: Mapping[str, str] = {}

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def wanted_replicas(self) -> int | None:
        return self.default_replicas if self.replicas is None else self.replicas


class ControlPlaneSpec(Struct, frozen=True):
    """What a control plane's manifest says of its cluster. A value that is absent or a placeholder is None."""

    region: str | None = None
    version: str | None = None


class MachinePoolPair(Struct, frozen=True, kw_only=True):
    """A MachinePool with the object that its `infrastructureRef` names, and what the input has of their cluster."""

    machine_pool: MachinePool
    # A value that is a placeholder, or that the schema rejects, is listed in this object's `source.unknown`.
    infrastructure: Object
    control_plane: Document | None = None
    # This is the object of one of the kind's `related_kinds` that `bootstrap.configRef` names, or else the Secret that
    # `dataSecretName` does. A plan has only a digest of the Secret.
    bootstrap: Document | None = None
    # These are the objects of the kind's `related_kinds` in the same namespace. A saved plan does not keep them.
    related: tuple[Document, ...] = ()


class Replicas(Struct, frozen=True):
    """The least, the wanted and the greatest number of nodes. Each is None if it is unknown."""

    min: int | None = None
    desired: int | None = None
    max: int | None = None


class PriceRange(Struct, frozen=True):
    """US dollars an hour at the least, the wanted and the greatest size. Each is None if it is unknown."""

    min: float | None = None
    desired: float | None = None
    max: float | None = None


class ManagedNodes(Struct, frozen=True, kw_only=True):
    """What a cloud makes of a pair."""

    # Each has the allocatable that the managed service gives it, and only the offerings that the pool can launch.
    instance_types: tuple[InstanceType, ...] = ()
    image: Image | None = None
    replicas: Replicas = Replicas()
    # These are the fields that rest on an estimate, such as `allocatable`.
    estimates: tuple[str, ...] = ()
    # These are the names of the values that only the account knows.
    unknown: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()


class ManagedPoolPlan(ManagedNodes, frozen=True, kw_only=True):
    cloud: str
    region: str
    pair: MachinePoolPair

    @property
    def name(self) -> str:
        return self.pair.machine_pool.name

    @property
    def namespace(self) -> str:
        return self.pair.machine_pool.namespace

    @property
    def kind(self) -> str:
        return self.pair.infrastructure.KIND

    @property
    def price(self) -> PriceRange:
        """The instances' list price. The nodes are taken to be spread evenly over the offerings."""
        return self._total(lambda offering: offering.price)

    @property
    def cost(self) -> PriceRange:
        """The price less discounts, with volumes and fees."""
        return self._total(lambda offering: offering.cost)

    @property
    def estimated(self) -> bool:
        """Whether the price or the cost rests on an estimate."""
        return any(offering.estimated for found in self.instance_types for offering in found.offerings)

    def _total(self, amount: Callable[[Offering], float | None]) -> PriceRange:
        amounts = (amount(offering) for found in self.instance_types for offering in found.offerings)
        known = [each for each in amounts if each is not None]
        if not known:
            return PriceRange()
        counts = self.replicas.min, self.replicas.desired, self.replicas.max
        return PriceRange(*(None if count is None else round(count * sum(known) / len(known), 6) for count in counts))
