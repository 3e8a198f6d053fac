"""Taints, and the tolerations that let a pod past them.

The taints that a starting node sheds by itself are those of Karpenter's `pkg/scheduling/taints.go`. Karpenter's own
taints are in `pkg/apis/v1/taints.go`.
"""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from nodeyard.apis.schema import Spec, Timestamp

KEY_PATTERN = (
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$"
)
KEY_FORM = "letters, digits, '-', '_' and '.', starting and ending with a letter or digit, after an optional 'domain/'"
_Name = Annotated[str, Meta(pattern=KEY_PATTERN, description=KEY_FORM)]


class Taint(Spec, frozen=True):
    key: _Name
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: _Name | None = None
    time_added: Timestamp | None = None

    @property
    def identity(self) -> tuple[str, str]:
        """A node holds one taint for each key and effect."""
        return self.key, self.effect

    def as_dict(self) -> dict[str, str]:
        return {"key": self.key} | ({"value": self.value} if self.value else {}) | {"effect": self.effect}

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


# This taint keeps pods off a node until its labels and taints have been copied from its NodeClaim.
UNREGISTERED = Taint("karpenter.sh/unregistered", "NoExecute")
DISRUPTED = Taint("karpenter.sh/disrupted", "NoSchedule")
# Kubernetes gives this taint to a Node with `spec.unschedulable`, and every DaemonSet's pods tolerate it.
CORDONED = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
# With `--steer-pods`, a new node has this taint until the pods that were planned for it have been bound.
RESERVED_FOR_PODS = Taint("nodeyard/reserved-for-pods", "NoSchedule")

_TRANSIENT = {
    ("node.kubernetes.io/not-ready", "NoSchedule"),
    ("node.kubernetes.io/not-ready", "NoExecute"),
    ("node.kubernetes.io/unreachable", "NoSchedule"),
    ("node.cloudprovider.kubernetes.io/uninitialized", "NoSchedule"),
    UNREGISTERED.identity,
    RESERVED_FOR_PODS.identity,
}


def is_transient(taint: Taint) -> bool:
    """Whether a starting node sheds this taint by itself."""
    return taint.identity in _TRANSIENT or taint.key.startswith("readiness.k8s.io/")


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == (taint.value or ""))


def first_untolerated(taints: Iterable[Taint], tolerations: Iterable[Toleration]) -> Taint | None:
    listed = tuple(tolerations)
    return next((taint for taint in taints if not any(t.tolerates(taint) for t in listed)), None)
