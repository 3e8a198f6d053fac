"""Label keys that mean something on every cloud, and what Kubernetes accepts as a key or a value.

The well-known keys and the aliases of old keys follow Karpenter's `pkg/apis/v1/labels.go`. Each cloud adds its own keys
as a `CloudLabels`.
"""

import re
from collections.abc import Mapping

from msgspec import Struct

NODEPOOL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DO_NOT_SYNC_TAINTS = "karpenter.sh/do-not-sync-taints"
# This annotation marks a Node that the operator has cordoned until the other nodes of its batch are ready.
CORDONED_FOR_BATCH = "nodeyard/cordoned-for-batch"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
HOSTNAME = "kubernetes.io/hostname"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
WINDOWS_BUILD = "node.kubernetes.io/windows-build"

RESERVED, SPOT, ON_DEMAND = "reserved", "spot", "on-demand"
# These are in the order that a launch prefers them.
CAPACITY_TYPES = (RESERVED, SPOT, ON_DEMAND)

WELL_KNOWN = frozenset({NODEPOOL, CAPACITY_TYPE, ZONE, REGION, ARCH, OS, INSTANCE_TYPE, WINDOWS_BUILD})

# One disk driver writes "no zone" as the empty string, where nodes say "0".
_ZONE_WITH_EMPTY_VALUE = "topology.disk.csi.azure.com/zone"
ALIASES = {
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "topology.ebs.csi.aws.com/zone": ZONE,
    _ZONE_WITH_EMPTY_VALUE: ZONE,
}
_KUBELET_KEYS = frozenset({HOSTNAME, OS, ARCH, ZONE, REGION, INSTANCE_TYPE, *(k for k in ALIASES if "beta." in k)})

_NAME = re.compile(r"(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]")
_SUBDOMAIN = re.compile(r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*")
QUALIFIED_NAME_FIX = "use up to 63 letters, digits, '-', '_' and '.', after an optional 'domain/'"


class CloudLabels(Struct, frozen=True):
    """The label keys of one kind of node class."""

    # An instance type or an offering settles each of these keys, the cloud-neutral ones included.
    well_known: frozenset[str]
    # In these domains a NodePool may use only the keys of `allowed`.
    restricted_domains: tuple[str, ...]
    allowed: frozenset[str]
    # A NodePool may not use these keys either, though they lie outside those domains.
    restricted_keys: frozenset[str] = frozenset()
    # These are the keys of the cloud's other kind of node class, each with the key that this kind has in its place.
    renamed: Mapping[str, str] = {}
    # The nodes of this kind have this key and value, and no others do.
    identifying: tuple[str, str] | None = None
    # The provider counts these resources itself, so a NodeOverlay may not set them.
    counted_resources: frozenset[str] = frozenset()

    def restricts(self, key: str) -> bool:
        in_domain = key.partition("/")[0].endswith(self.restricted_domains)
        return key in self.restricted_keys or (in_domain and key not in self.allowed)


def normalize(key: str, values: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """The stable key for an old or driver-specific one, with its values as nodes have them."""
    if key == _ZONE_WITH_EMPTY_VALUE:
        values = tuple(value or "0" for value in values)
    return ALIASES.get(key, key), values


def is_subdomain(text: str) -> bool:
    """Whether `text` can name an object, or be the prefix of a key."""
    return len(text) <= 253 and _SUBDOMAIN.fullmatch(text) is not None


def is_qualified_name(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return _NAME.fullmatch(name) is not None and (not slash or is_subdomain(prefix))


def is_label_value(value: str) -> bool:
    return value == "" or _NAME.fullmatch(value) is not None


def in_domain(key: str, *domains: str) -> bool:
    """Whether the key's prefix is one of `domains` or a subdomain of one."""
    prefix = key.rpartition("/")[0]
    return any(prefix == domain or prefix.endswith("." + domain) for domain in domains)


def belongs_to_kubernetes(key: str) -> bool:
    return in_domain(key, "kubernetes.io", "k8s.io")


def kubelet_may_set(key: str) -> bool:
    """Whether a kubelet starts with this key in `--node-labels`."""
    return (
        not belongs_to_kubernetes(key)
        or key in _KUBELET_KEYS
        or in_domain(key, "kubelet.kubernetes.io", "node.kubernetes.io")
    )
