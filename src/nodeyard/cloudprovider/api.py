"""The effectful side of a cloud.

Every method blocks, may be called from many threads, and raises `CloudError` with one clear line when the cloud fails
or refuses. None returns a partial answer: a list with a page missing is an error.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

from msgspec import Struct

from nodeyard.apis.schema import Object
from nodeyard.cloudprovider.identity import ControlPlane
from nodeyard.cloudprovider.instances import InstanceProvider, NodeClassProvider
from nodeyard.cloudprovider.resolver import Facts
from nodeyard.cloudprovider.templates import Templates
from nodeyard.model.managedpools import MachinePoolPair
from nodeyard.util.errors import InputError

# This callback is told what has just been read, how many reads are done, and how many there are.
Progress: TypeAlias = Callable[[str, int, int], None]


def reply_seconds(environment: Mapping[str, str], variable: str) -> float:
    """How long a cloud may keep a call waiting, which this variable can change."""
    text = environment.get(variable) or "30"
    try:
        if 0 < float(text) <= 3600:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"{variable} must be a number of seconds up to 3600, not {text!r}")


class Identity(Struct, frozen=True):
    # This is the AWS account or the Azure subscription.
    account: str
    region: str
    cluster: str | None


class CloudApi(Protocol):
    def identity(self) -> Identity:
        """Where calls will go. Raises if the settings expect another account."""

    def control_plane(self) -> ControlPlane:
        """What the account says of the cluster that the settings name. Read-only."""

    def read_facts(
        self, node_classes: Sequence[Object], progress: Progress | None = None, pools: Sequence[MachinePoolPair] = ()
    ) -> Facts:
        """All that these node classes and managed pools need. Read-only. A query with a placeholder is not made."""

    @property
    def templates(self) -> Templates | None:
        """None where the cloud has no launch templates."""

    @property
    def node_classes(self) -> NodeClassProvider: ...

    @property
    def instances(self) -> InstanceProvider: ...
