"""Parses the name of a VM size, such as `Standard_NC24ads_A100_v4`.

The family, series, version and GPU name become labels, so they must be read as Karpenter reads them. Its Azure provider
uses the library Azure/skewer, from `pkg/providers/instancetype/instancetypes.go`. Read `instancetypes.py` next for the
labels.
"""

import re
from functools import lru_cache

from msgspec import Struct

_NAME = re.compile(
    r"""(?:Standard|Basic)_
    (?P<letters>[A-Z]{1,3}) [0-9]+ (?P<constrained>-[0-9]+)? (?P<features>[a-z]*)
    (?: _(?P<prefix>xl_)? (?P<accelerator>[A-Z]+[0-9]+[A-Z]*) | _cc | _[0-9]+ )??
    (?: _(?P<version>[vV][1-9][0-9]?) )? (?:_Promo)?""",
    re.VERBOSE,
)
_DISKLESS = re.compile(r"Standard_(?:[DEF][0-9-]+[a-ce-z]*_v[5-9]|[DE][0-9-]+i?s?_v4|B[0-9]+[a-z]*_v2)")


class VmSizeName(Struct, frozen=True, gc=False):
    family: str
    series: str
    version: str
    accelerator: str | None
    # This stands before the accelerator, as `xl_` does. It is empty for most.
    prefix: str
    is_constrained: bool


@lru_cache(maxsize=4096)
def parse_size(name: str) -> VmSizeName | None:
    """Returns None for a name that follows no known pattern, which Karpenter skips."""
    parts = _NAME.fullmatch(name)
    if parts is None:
        return None
    letters, constrained, features, prefix, accelerator, version = parts.groups()
    return VmSizeName(
        family=letters[0],
        series=letters + features + (f"_{version}" if version else ""),
        version=version[1:] if version else "1",
        # Karpenter's parser reads this one as a mark of the series, so its nodes have no GPU name.
        accelerator=None if accelerator == "MI300X" else accelerator,
        prefix=prefix or "",
        is_constrained=constrained is not None,
    )


def has_no_local_disk(name: str) -> bool:
    """Says whether the name alone shows that a VM size has no local disk. False means that it may have one.

    From Dv4, Ev4, Fv6 and Bv2 on, only a name with `d` has one. Dav4 and Eav4 came before that convention.
    """
    return _DISKLESS.fullmatch(name) is not None
