"""Pins a node class to the image that a node group runs: by alias where that names the same image, else by id."""

import re
from dataclasses import dataclass
from functools import cache

from nodeyard.aws.ami.images import architecture_and_variant
from nodeyard.aws.catalogue import catalogue_facts
from nodeyard.aws.families.family import Variant
from nodeyard.aws.families.table import FAMILIES
from nodeyard.aws.instancetype.instancetypes import type_labels
from nodeyard.aws.managedpools.amitypes import AmiKind
from nodeyard.aws.pools.boot import custom_family, is_windows
from nodeyard.aws.pools.nodegroup import NodeGroup
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings

_ACCELERATED_SERIES = ("g", "p", "dl", "inf", "trn")


@dataclass(frozen=True)
class Image:
    family: str
    architecture: str | None
    term: dict[str, str]


def image_of(node_group: NodeGroup, warnings: ConversionWarnings) -> Image | None:
    """Return None, and report the node group as skipped, if no selector can name the image."""
    kind = node_group.image_type
    known = AmiKind.of(kind)
    family = known.family.name if known else "Custom" if kind == "CUSTOM" else None
    if family is None:
        warnings.skipped("amiType", f"Karpenter has no image family for {kind}")
        return None
    if family == "Custom":
        family = _custom_family(node_group, warnings)
        if family is None:
            return None
        term = {"id": node_group.image_id} if node_group.image_id else None
    else:
        term = _eks_optimized_term(node_group, family, warnings)
    if term is None:
        warnings.skipped("amiType", f"no alias names this {kind} image, and no launch template gives its id")
        return None
    return Image(family, _architecture(node_group), term)


def _architecture(node_group: NodeGroup) -> str | None:
    """A custom image's type does not say, and then the instance types do."""
    if node_group.image_type != "CUSTOM":
        return "arm64" if "ARM_64" in node_group.image_type else "amd64"
    found = {kind[0] if (kind := _architecture_and_variant(name)) else None for name in node_group.instance_types}
    return found.pop() if len(found) == 1 else None


def _custom_family(node_group: NodeGroup, warnings: ConversionWarnings) -> str | None:
    """An image that boots as one of EKS's does can take the user data that Karpenter writes for that family."""
    if not node_group.image_id:
        return "Custom"
    if family := custom_family(node_group):
        message = f"the custom image is taken to be of the family {family}, so Karpenter now writes the cluster's part"
    elif is_windows(node_group):
        # Karpenter takes the family Custom for Linux, and would launch Windows nodes for Linux pods.
        reason = "the custom image is Windows, and its name does not say which release, as Karpenter's family must"
        warnings.skipped("amiType", reason, "write a node class with amiFamily Windows2019, Windows2022 or Windows2025")
        return None
    else:
        message = "a custom image joins the cluster through its own user data, to which Karpenter adds nothing"
    warnings.differs("amiType", message, "check that a node joins")
    return family or "Custom"


def _eks_optimized_term(node_group: NodeGroup, family: str, warnings: ConversionWarnings) -> dict[str, str] | None:
    alias = None if node_group.own.image_id else _alias(node_group, family)
    mismatch = _alias_mismatch(node_group, family)
    if node_group.image_id and (alias is None or mismatch):
        reason = mismatch or "no alias names it"
        message = f"the image is pinned by id, which will not follow an upgrade of the cluster: {reason}"
        warnings.differs("releaseVersion", message, "change amiSelectorTerms with each upgrade")
        return {"id": node_group.image_id}
    if alias is None:
        return None
    if mismatch or alias.endswith("@latest"):
        reason = f"its id is unknown, and {mismatch}" if mismatch else f"{alias} follows each new release"
        warnings.differs("releaseVersion", f"the image in use is not pinned: {reason}", "select the image by id")
    return {"alias": alias}


def _alias(node_group: NodeGroup, family: str) -> str | None:
    if node_group.image_type.endswith("_FIPS") or "_FULL_" in node_group.image_type:
        return None
    if family.startswith("Windows"):
        return f"{family.lower()}@latest"
    # Bottlerocket's release is its own version and a commit; Amazon Linux's is Kubernetes's version and a date.
    pattern = r"(\d+\.\d+\.\d+)-[0-9a-f]+" if family == "Bottlerocket" else r"[\d.]+-(\d{8})"
    release = re.fullmatch(pattern, node_group.release_version or "")
    return f"{family.lower()}@v{release[1]}" if release else None


def _alias_mismatch(node_group: NodeGroup, family: str) -> str | None:
    """An alias stands for the cluster's Kubernetes version, in the variant that suits each instance type."""
    own, clusters = node_group.version, node_group.cluster.version
    if own and clusters and own != clusters:
        return f"the group runs Kubernetes {own} and the cluster {clusters}"
    variant = known.variant if (known := AmiKind.of(node_group.image_type)) else "standard"
    # One image may serve several variants, and one that names none serves them all.
    in_use = [
        image
        for image in FAMILIES[family].parameters(own or "", "latest")
        if image.architecture == _architecture(node_group) and (not image.variants or variant in image.variants)
    ]
    for name in node_group.instance_types:
        kind = _architecture_and_variant(name)
        if kind and not any(not image.variants or kind[1] in image.variants for image in in_use):
            return f"an alias would give {name} another variant than {node_group.image_type}"
        if kind is None and (variant != "standard" or name.startswith(_ACCELERATED_SERIES)):
            return f"the catalogue lacks {name}, so the variant that an alias would give it is unknown"
    return None


@cache
def _architecture_and_variant(instance_type: str) -> tuple[str, Variant] | None:
    """Return what a plan chooses the image by, or None for an instance type newer than the catalogue."""
    facts = catalogue_facts()
    kinds = (
        architecture_and_variant(type_labels(each, facts.region, None))
        for each in facts.types
        if each.name == instance_type
    )
    return next(kinds, None)
