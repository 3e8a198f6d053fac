"""Finds what a dump of a cluster says of itself, and takes that out where it would mislead."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from nodeyard.apis.labels import REGION, ZONE
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.apis.schema import Object
from nodeyard.apis.unstructured import dig
from nodeyard.manifests.loading import Manifests
from nodeyard.model.settings import Settings
from nodeyard.planning.facts import clouds_in
from nodeyard.planning.regions import region_of
from nodeyard.util.errors import InputError
from nodeyard.util.versions import minor_of

_OBSERVED = ("subnets", "amis", "images")


def dump_region(manifests: Manifests, settings: Settings) -> str | None:
    """The region that most Nodes, NodeClaims and subnets in a node class's status are in, if it has a catalogue."""
    places = Counter(place for place in _places(manifests) if isinstance(place, str))
    for cloud in clouds_in(manifests) if places else ():
        votes: Counter[str] = Counter()
        for place, number in places.items():
            if region := region_of(cloud, place):
                votes[region] += number
        for region in sorted(votes, key=lambda name: (-votes[name], name)):
            with suppress(InputError):
                cloud.catalogue(replace(settings, region=region))
                return region
    return None


def with_dump_version(manifests: Manifests, settings: Settings) -> Settings:
    """Takes the Kubernetes version from a node class's status, unless a setting gives one. The newest counts."""
    versions = []
    for written in (found.status.get("kubernetesVersion") for found in manifests.objects):
        with suppress(ValueError):
            versions.append(minor_of(str(written)))
    if settings.kubernetes_version or not versions:
        return settings
    return replace(settings, kubernetes_version="{}.{}".format(*max(versions)))


def _places(manifests: Manifests) -> Iterator[object]:
    nodes = [document.data for document in manifests.documents if document.kind == "Node"]
    for data in (*nodes, *(claim.source.data for claim in manifests.of(NodeClaim))):
        yield dig(data, "metadata", "labels", REGION) or dig(data, "metadata", "labels", ZONE)
    for found in manifests.objects:
        subnets = found.status.get("subnets")
        if isinstance(subnets, list):
            yield from (dig(subnet, "zone") for subnet in subnets)


def without_observed(manifests: Manifests) -> Manifests:
    """A status describes the spec that a controller last saw, so in a plan it would hide an edit of that spec."""

    def stripped(found: Object) -> Object:
        if found.status.keys().isdisjoint(_OBSERVED):
            return found
        return replace(found, status={key: value for key, value in found.status.items() if key not in _OBSERVED})

    return replace(manifests, objects=tuple(map(stripped, manifests.objects)))
