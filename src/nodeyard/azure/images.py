"""Lists a node class's images, and chooses the one that each VM size boots from.

An image family orders its images, and a VM size gets the first with its architecture and one of its Hyper-V
generations. The catalogue has no generations, so offline the choice may stay unknown among several candidates.
Karpenter's Azure provider chooses in `pkg/providers/imagefamily/resolver.go`. Read `families/table.py` next.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from msgspec import Struct

from nodeyard.apis.labels import ARCH
from nodeyard.apis.unknown import UNKNOWN
from nodeyard.apis.unstructured import dig
from nodeyard.azure.facts import SizeFacts
from nodeyard.azure.families.family import Definition, Family, Variant
from nodeyard.azure.families.table import family_of, variant_of
from nodeyard.azure.labels import HYPERV_GENERATION
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClass, AKSNodeClassSpec
from nodeyard.azure.settings import AzureSettings
from nodeyard.model.plan import ExclusionReason, Image

# Each pair is an image's key and its version.
ImageVersions: TypeAlias = tuple[tuple[str, str | None], ...]
_IMAGE_ID = re.compile(r"/images/([\w.-]+)/versions/([\w.-]+)$")
_CHOOSING_FIELDS = (("spec", "imageFamily"), ("spec", "fipsMode"), ("spec", "security", "trustedLaunch"))


class NodeImage(Struct, frozen=True):
    gallery: str
    definition: Definition
    # This is the id of any of the image's versions, without the last two parts.
    source: str

    @property
    def key(self) -> str:
        return f"{self.gallery}/{self.definition.name}"

    def id(self, version: str) -> str:
        return f"{self.source}/versions/{version}"

    @property
    def requirements(self) -> list[dict[str, Any]]:
        """Returns the requirements as a node class's `status.images` lists them."""
        wanted = {ARCH: self.definition.architecture, HYPERV_GENERATION: self.definition.generation}
        return [{"key": key, "operator": "In", "values": [value]} for key, value in wanted.items()]


def node_images(spec: AKSNodeClassSpec, kubernetes_version: str, settings: AzureSettings) -> tuple[NodeImage, ...]:
    """Returns the images in order of preference."""
    return _images_of(family_of(spec, kubernetes_version), variant_of(spec), settings)


def _images_of(family: Family, variant: Variant, settings: AzureSettings) -> tuple[NodeImage, ...]:
    if settings.uses_shared_gallery:
        name, subscription = family.gallery.shared_name, settings.gallery_subscription or UNKNOWN
        group = f"/subscriptions/{subscription}/resourceGroups/{family.gallery.shared_group}"
        gallery = f"{group}/providers/Microsoft.Compute/galleries/{name}"
    elif variant.startswith("fips"):
        # Only the shared gallery has these.
        return ()
    else:
        name = family.gallery.community_name
        gallery = f"/CommunityGalleries/{name}"
    return tuple(NodeImage(name, each, f"{gallery}/images/{each.name}") for each in family.variants.get(variant, ()))


def images_are_unknown(node_class: AKSNodeClass) -> bool:
    """Says whether a field that chooses the images holds a placeholder."""
    return any(map(node_class.source.is_unknown, _CHOOSING_FIELDS))


def known_family(node_class: AKSNodeClass, kubernetes_version: str) -> Family | None:
    return None if images_are_unknown(node_class) else family_of(node_class.spec, kubernetes_version)


def observed_versions(node_class: AKSNodeClass, wanted: Sequence[NodeImage]) -> ImageVersions:
    """Returns the versions in the node class's status, with None for an image that it does not list.

    Returns nothing if the status lists an image that the spec no longer selects, or cannot be read.
    """
    listed = node_class.status.get("images")
    ids = [_IMAGE_ID.search(str(dig(each, "id"))) for each in listed] if isinstance(listed, list) else []
    by_name = {found[1].lower(): found[2] for found in ids if found}
    if not (ids and all(ids)) or by_name.keys() - {image.definition.name.lower() for image in wanted}:
        return ()
    return tuple((image.key, by_name.get(image.definition.name.lower())) for image in wanted)


def lacks_local_dns(node_class: AKSNodeClass, version: str) -> bool:
    family = known_family(node_class, version)
    return family is not None and not family.has_local_dns


class ImageChoice(Struct, frozen=True):
    image: Image
    distro: str


class ImageChooser:
    """The images of one family and variant, with their versions."""

    def __init__(
        self, family: Family | None, variant: Variant, settings: AzureSettings, versions: Mapping[str, str | None]
    ) -> None:
        self.family = family
        self.wanted = _images_of(family, variant, settings) if family else ()
        published = tuple(image for image in self.wanted if versions.get(image.key, UNKNOWN))
        self.has_any_version = bool(published)
        # The shared gallery lists what each region has, and Karpenter skips the rest.
        self._images = published if settings.uses_shared_gallery else self.wanted
        self._variant = variant
        self._versions = versions
        self._chosen: dict[tuple[str, tuple[str, ...] | None], ImageChoice | ExclusionReason] = {}

    def choose(self, vm_size: SizeFacts) -> ImageChoice | ExclusionReason:
        shape = vm_size.architecture or "", vm_size.details.generations if vm_size.details else None
        if shape not in self._chosen:
            self._chosen[shape] = self._choose(*shape)
        return self._chosen[shape]

    def _choose(self, architecture: str, generations: tuple[str, ...] | None) -> ImageChoice | ExclusionReason:
        if self.family is None:
            return ImageChoice(Image(UNKNOWN, UNKNOWN, None, architecture, UNKNOWN), UNKNOWN)
        family, variant = self.family.name, self._variant
        suited = [
            image
            for image in self._images
            if image.definition.architecture == architecture
            and (generations is None or image.definition.generation in generations)
        ]
        if not suited:
            of = "" if generations is None else f" of Hyper-V generation {' or '.join(generations) or 'none'}"
            reason = f"the gallery has no {variant} image of {family} for {architecture} VM sizes{of}"
            return ExclusionReason(reason, "image", ("spec", "imageFamily"))
        if generations is None and len(suited) > 1:
            source = " or ".join([suited[0].source, *(image.definition.name for image in suited[1:])])
            candidates = tuple(image.source for image in suited)
            return ImageChoice(Image(UNKNOWN, family, variant, architecture, source, candidates=candidates), UNKNOWN)
        first = suited[0]
        name, version = first.definition.name, self._versions.get(first.key, UNKNOWN)
        if version is None:
            return ExclusionReason(f"the gallery has no version of the image {name}", "image", ("spec", "imageFamily"))
        image_id = UNKNOWN if UNKNOWN in first.id(version) else first.id(version)
        return ImageChoice(Image(image_id, family, variant, architecture, first.source, name), first.definition.distro)
