"""The newest version of each node image, in the community gallery or in AKS's shared one."""

from datetime import UTC, datetime
from urllib.parse import quote

from nodeyard.apis.unstructured import Json
from nodeyard.azure.api.errors import calling, unless_missing
from nodeyard.azure.api.session import WHOLE_PAGES, Session
from nodeyard.util.errors import CloudError


def newest_in_community(session: Session, region: str, gallery: str, definition: str) -> str | None:
    """Returns None if the region has no such image, or no version of it that may be taken as the latest."""
    versions = session.compute.community_gallery_image_versions
    listed: list[Json] = []

    def read_all() -> bool:
        for version in versions.list(region, gallery, definition, **WHOLE_PAGES):
            listed.append(version.as_dict())
        return True

    purpose = f"list the versions of the image {definition}"
    if not unless_missing(purpose, read_all) and listed:
        raise CloudError(f"Azure: cannot {purpose}: a later page was not found")
    usable = list(filter(_may_be_latest, listed))
    return str(max(usable, key=_publication)["name"]) if usable else None


def supersedes(session: Session, region: str, gallery: str, definition: str, version: str, other: str | None) -> bool:
    """Whether a community gallery has `version`, which a whole list would take as the latest rather than `other`."""

    def read(name: str) -> Json | None:
        versions = session.compute.community_gallery_image_versions
        purpose = f"read the version {name} of the image {definition}"
        return unless_missing(purpose, lambda: versions.get(region, gallery, definition, name).as_dict())

    found = read(version)
    if found is None or not _may_be_latest(found):
        return False
    rival = read(other) if other else None
    return rival is None or _publication(rival) < _publication(found)


def newest_in_shared(session: Session, region: str) -> dict[tuple[str, str], str]:
    """Returns the versions by gallery and definition. The call exists only in a preview API, which the SDK lacks."""
    url = session.provider_url(f"Microsoft.ContainerService/locations/{quote(region, safe='')}/nodeImageVersions")
    with calling("list node image versions"):
        listed = list(session.pages(url, {"api-version": "2025-10-02-preview"}))
        listed.sort(key=lambda each: version_order(each["version"]))
        return {(each["os"], each["sku"]): each["version"] for each in listed}


def version_order(version: str) -> tuple[int, ...]:
    return tuple(int(part) if part.isdecimal() else -1 for part in version.split("."))


def _may_be_latest(version: Json) -> bool:
    return not version.get("properties", {}).get("excludeFromLatest")


def _publication(version: Json) -> tuple[datetime, tuple[int, ...]]:
    published = version.get("properties", {}).get("publishedDate")
    timestamp = datetime.fromisoformat(published) if published else datetime.min.replace(tzinfo=UTC)
    return timestamp, version_order(version["name"])
