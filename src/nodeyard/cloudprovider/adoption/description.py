"""A pool's nodes in terms that know no cloud, so that `import` can choose pools and show the old beside the new."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from nodeyard.util.quantity import Resources

_REMOVED_AT_START = re.compile(
    r".+/agent-not-ready|cni\.istio\.io/not-ready|(startup|ignore)-taint\.cluster-autoscaler\.kubernetes\.io/.+"
)


def is_startup_taint(key: str) -> bool:
    """Whether an agent on the node removes it: Cilium's, the CSI drivers', Istio's, and any that is marked so."""
    return _REMOVED_AT_START.fullmatch(key) is not None


class NodeTaint(NamedTuple):
    """A taint as a cloud or a script gives it, with the effect in Kubernetes' spelling. It may be invalid."""

    key: str
    value: str
    effect: str

    @staticmethod
    def parse(text: str) -> "NodeTaint":
        """Read `key=value:Effect` or `key:Effect`."""
        pair, _, effect = text.partition(":")
        key, _, value = pair.partition("=")
        return NodeTaint(key, value, effect)

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


@dataclass(frozen=True)
class Disk:
    """What is None is left to the image, the account or the cloud."""

    name: str
    size_gib: int | None = None
    type: str | None = None
    encrypted: bool | None = None
    key: str | None = None
    """The customer's key or disk encryption set."""


@dataclass(frozen=True)
class NodeSize:
    """What the managed service gives a node of one instance type."""

    instance_type: str
    allocatable: Resources | None = None
    """It includes `pods`. It is None for an instance type that the catalogue lacks."""


@dataclass(frozen=True, kw_only=True)
class PoolDescription:
    """An existing pool. Its price is not here: both sides of a comparison are priced from one plan."""

    node_label: tuple[str, str]
    """The key and value of the label by which the service marks this pool's nodes, and no others."""
    capacity_type: str
    """As in `karpenter.sh/capacity-type`."""
    nodes: int
    """How many nodes it is meant to have now."""
    sizes: tuple[NodeSize, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    """The labels that the user gave its nodes, through the API or at boot."""
    taints: tuple[NodeTaint, ...] = ()
    disks: tuple[Disk, ...] = ()
    is_linux: bool = True
    is_partly_read: bool = False
    """Whether its user data may change the nodes in a way that is not described here."""
    is_system: bool = False
    """Whether the service keeps this pool for the cluster's own pods."""
