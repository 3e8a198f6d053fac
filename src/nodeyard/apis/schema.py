"""How a manifest kind is declared.

A kind is a tree of `Spec` structs. Annotations give the types, enums and defaults; `msgspec.Meta` gives patterns and
limits, with `description` saying in plain words what a pattern means; `problems` holds the rules across fields that a
CRD writes in CEL. `manifests.decoding` enforces all of it, and `nodeyard crds` is generated from the same classes.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

from nodeyard.apis.findings import FieldPath, Source
from nodeyard.rules.manifests import OBJECT_UNUSABLE, SCHEMA
from nodeyard.rules.rule import Rule

# An API server accepts a larger number, but a controller cannot decode it, so it breaks a rule of its own.
Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1, extra={"rule": OBJECT_UNUSABLE})]
NonEmpty = Annotated[str, Meta(min_length=1)]
Timestamp = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
GO_DURATION = Meta(extra_json_schema={"format": "duration"})
# This marks a list that may not hold an item twice.
UNIQUE = Meta(extra_json_schema={"uniqueItems": True})
# This marks text or data that is not ours to read, in which `${…}` is no placeholder.
OPAQUE = Meta(extra={"opaque": True})


class Problem(Struct, frozen=True):
    """A broken rule. `path` starts at the struct that reports it, and ends at the offending value."""

    path: FieldPath
    message: str
    fix: str | None = None
    rule: Rule = SCHEMA
    # If this is set, the path's last key is kept out of the finding, since it may be a line of user data.
    private_key: bool = False


class Spec(Struct, frozen=True, rename="camel"):
    def problems(self) -> Iterator[Problem]:
        """Rules across fields. Values have the right types here, but may break their patterns or hold placeholders."""
        return iter(())


class Metadata(Spec, frozen=True):
    name: str = ""
    generate_name: str | None = None
    namespace: str | None = None
    labels: dict[str, str] = {}
    annotations: Annotated[dict[str, str], OPAQUE] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[dict[str, Any], ...] = ()
    uid: str | None = None
    resource_version: str | None = None
    generation: int | None = None
    creation_timestamp: Timestamp | None = None
    deletion_timestamp: Timestamp | None = None
    deletion_grace_period_seconds: int | None = None
    self_link: str | None = None
    managed_fields: Annotated[Any, OPAQUE] = None


class Object(Spec, frozen=True, kw_only=True):
    """A whole manifest. Subclasses set the class variables and add `spec`."""

    GROUP: ClassVar[str]
    KIND: ClassVar[str]
    # These versions are served; the last is the stored one.
    VERSIONS: ClassVar[tuple[str, ...]]
    CRD_REQUIRES_SPEC: ClassVar[bool] = True
    # Without a published CRD, a field of the spec that is not declared may still exist.
    CRD_IS_PUBLISHED: ClassVar[bool] = True
    # People bring these fields of the spec along from a similar kind. Each has what to do instead.
    FOREIGN_FIELDS: ClassVar[tuple[tuple[str, str], ...]] = ()

    api_version: str = ""
    kind: str = ""
    metadata: Metadata
    status: Annotated[dict[str, Any], OPAQUE] = {}
    # This is not a field of the manifest.
    source: Source = Source()

    @property
    def name(self) -> str:
        return self.metadata.name or self.metadata.generate_name or ""


class Kind(Struct, frozen=True):
    """A kind that the reader keeps: typed by `model`, or else as a plain `Document`."""

    group: str
    name: str
    model: type[Object] | None = None
    # These versions are no longer served. Each has a sentence on where its fields went.
    retired: Mapping[str, str] = {}
    # An object of such a kind only tells more about others. It is kept as it is, and is never an error.
    is_context: bool = False

    @staticmethod
    def of(model: type[Object], retired: Mapping[str, str] | None = None) -> "Kind":
        return Kind(model.GROUP, model.KIND, model, retired or {})


class Document(Struct, frozen=True):
    """An object of a kind that its user reads by itself."""

    group: str
    version: str
    kind: str
    data: dict[str, Any]
    source: Source
