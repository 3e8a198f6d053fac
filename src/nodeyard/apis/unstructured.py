"""Objects as plain JSON, as an API server or an SDK returns them."""

from collections.abc import Mapping
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]


def dig(value: Any, *path: str) -> Any:
    """The value at a path, or None where the path ends early."""
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def key_of(obj: Json) -> str:
    """`namespace/name`, or the name alone for an object that has no namespace."""
    meta = obj["metadata"]
    return f"{meta['namespace']}/{meta['name']}" if meta.get("namespace") else str(meta["name"])


def split_key(key: str) -> tuple[str | None, str]:
    namespace, _, name = key.rpartition("/")
    return namespace or None, name


def merged(old: Any, patch: Mapping[str, Any]) -> Json:
    """Applies a JSON merge patch (RFC 7386), and changes neither argument."""
    new = dict(old) if isinstance(old, Mapping) else {}
    for key, value in patch.items():
        if value is None:
            new.pop(key, None)
        else:
            new[key] = merged(new.get(key), value) if isinstance(value, Mapping) else value
    return new
