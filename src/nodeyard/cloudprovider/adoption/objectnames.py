"""Valid, stable and distinct Kubernetes names for what a cloud names freely.

Clusters store these names: a change here would delete and recreate their objects.
"""

import hashlib
import re
from collections.abc import Callable, Sequence

from nodeyard.apis.labels import is_label_value, is_subdomain
from nodeyard.cloudprovider.adoption.source import Converted, Pool

_LONGEST_NAME = 253
_LONGEST_LABEL = 63


def object_name(text: str, longest: int = _LONGEST_NAME) -> str:
    """A valid name as it is. Any other is made valid and ends in a hash of the original, so `GPU_a` is not `gpu-a`."""
    if len(text) <= longest and is_subdomain(text):
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    stem = re.sub(r"[^a-z0-9-]", "-", text.lower()).strip("-")[: longest - len(digest) - 1].rstrip("-")
    return f"{stem}-{digest}" if stem else digest


def short_name(text: str) -> str:
    """A name that also serves as a label's value, as a Cluster's and a NodePool's must."""
    return object_name(text, _LONGEST_LABEL)


def label_value(text: str) -> str:
    return text if is_label_value(text) else short_name(text)


def name_by_kind(cluster: str, kind: str, pool: str, prefix: str = "") -> str:
    return object_name(f"{prefix}{cluster}-{kind.lower()}-{pool}")


def convert_apart(pools: Sequence[Pool], convert: Callable[[Pool, str], Converted]) -> list[Converted]:
    """Convert each pool, naming its objects after the text given: its own name, unless another's objects have that.

    A pool that is named like another's hashed name was named after it, and so is the newer. It is the one that gives
    way, by getting a hash too, and the older keeps its objects.
    """
    taken: set[tuple[str, str]] = set()
    converted = {}
    for pool in sorted(pools, key=lambda pool: (short_name(pool.name) == pool.name, pool.name)):
        stem = pool.name
        while not taken.isdisjoint(_names(result := convert(pool, stem))):
            stem += "_"
        taken |= _names(result)
        converted[pool.name] = result
    return [converted[pool.name] for pool in pools]


def _names(converted: Converted) -> set[tuple[str, str]]:
    return {(document["kind"], document["metadata"]["name"]) for document in converted.documents}
