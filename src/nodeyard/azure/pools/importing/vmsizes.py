"""The requirements that stand for an agent pool's VM sizes: those sizes alone or, widened, all that are like them."""

import re
from functools import cache

from nodeyard.apis.labels import ARCH
from nodeyard.apis.unstructured import Json
from nodeyard.azure import labels
from nodeyard.azure.catalogue import catalogue_facts
from nodeyard.azure.facts import SizeFacts
from nodeyard.azure.instancetype.instancetypes import size_labels
from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.releases.release import Release

# The letter s among a series' features, or S at the end of an older series' capitals, marks premium storage.
_PREMIUM_SERIES = re.compile(r"[A-Z]+S(_.*)?|[A-Z]+[a-z]*s.*")


def known_size(name: str) -> SizeFacts | None:
    """AKS keeps a VM size in the case that it was typed in."""
    return _sizes_by_lower_name().get(name.lower())


@cache
def _sizes_by_lower_name() -> dict[str, SizeFacts]:
    return {vm_size.name.lower(): vm_size for vm_size in catalogue_facts(None).sizes}


def listed_sizes(pool: AgentPool, warnings: ConversionWarnings) -> list[str]:
    """Karpenter matches only the canonical form of a name."""
    names = []
    for name in pool.sizes:
        known = known_size(name)
        if known is None and not re.match(r"Standard_[A-Z]+[0-9]", name):
            message = f"the catalogue has no VM size {name}, and Karpenter matches VM sizes in their exact case"
            warnings.differs("vmSize", message, "write it as az vm list-skus does")
        names.append(known.name if known else name)
    return list(dict.fromkeys(names))


def widened_sizes(pool: AgentPool, release: Release, warnings: ConversionWarnings) -> list[Json]:
    """Returns no terms, with a warning, where requirements cannot say what the pool's VM sizes have in common."""
    sizes = [size_labels(known, release) if (known := known_size(name)) else {} for name in pool.sizes]

    def values(key: str) -> list[str]:
        """A term on a label that one size lacks would exclude that size."""
        return sorted({each[key] for each in sizes}) if all(key in each for each in sizes) else []

    if not (values(ARCH) and values(labels.FAMILY)):
        warnings.differs("vmSize", "it is not widened, because the catalogue lacks a VM size", "widen it by hand")
        return []
    allowed = {ARCH: values(ARCH), labels.FAMILY: values(labels.FAMILY)}
    if "N" in allowed[labels.FAMILY]:
        # An older size with an accelerator does not name it, and then only its series tells it from the others.
        accelerator = labels.GPU_NAME if values(labels.GPU_NAME) else labels.SERIES
        allowed[accelerator] = values(accelerator)
    if all(map(_PREMIUM_SERIES.fullmatch, values(labels.SERIES))):
        # Pods' premium disks could not be attached to a size without it.
        allowed[labels.PREMIUM_STORAGE] = ["true"]
    terms = [{"key": key, "operator": "In", "values": among} for key, among in allowed.items()]
    if (oldest := min(map(int, values(labels.VERSION)))) > 1:
        terms.append({"key": labels.VERSION, "operator": "Gt", "values": [str(oldest - 1)]})
    return terms
