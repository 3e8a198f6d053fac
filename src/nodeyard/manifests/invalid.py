"""Makes the most of an object that the schema rejects.

A client that does not validate strictly, such as Helm, gets an object accepted without its unknown fields, because the
API server prunes them. So an object with no other error is pruned here, and used. Any other invalid object is decoded
leniently, so that one run shows its other errors too: each value of the wrong type is treated as a placeholder, from
which rules conclude nothing. That result is only checked, and never planned. Read `manifests/decoding.py` next.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from nodeyard.apis.findings import FieldPath, Finding, Source, has_errors
from nodeyard.apis.nodepool import TEMPLATE_SPEC, RequirementEntry
from nodeyard.apis.schema import Document, Object
from nodeyard.apis.unknown import has_placeholder
from nodeyard.manifests.decoding import Report, decode
from nodeyard.manifests.objects import read_object
from nodeyard.rules.manifests import SCHEMA
from nodeyard.util.wording import quoted

_Value = TypeVar("_Value")
_UNKNOWN_ENTRY = {"key": "${unknown}", "operator": "Exists"}


class Reading(NamedTuple, Generic[_Value]):
    # This is None if too little can be read even for rules.
    value: _Value | None
    findings: list[Finding]
    # Whether the value may be planned. Otherwise it is only for rules to read.
    is_usable: bool


def read_source(model: type[Object], source: Source) -> Reading[Object]:
    """The object as it is, or else pruned, or else decoded leniently."""
    value, found = read_object(model, source.data, source)
    if value and not has_errors(found):
        return Reading(value, found, is_usable=True)
    pruned, remaining = read_pruned(model, source)
    if pruned and not has_errors(remaining):
        return Reading(pruned, found, is_usable=True)
    lenient, hidden = read_leniently(model, source)
    return Reading(lenient, [*found, *hidden], is_usable=False)


def read_document(models: Sequence[type[Object]], document: Document) -> Reading[Object]:
    """Read a document by the model of its version. The last model is the newest."""
    model = next((model for model in models if document.version in model.VERSIONS), None)
    if model:
        return read_source(model, document.source)
    if has_placeholder(document.version):
        readings = [read_source(model, document.source) for model in reversed(models)]
        return min(readings, key=lambda reading: has_errors(reading.findings))
    message = f"the {document.kind}'s CRD does not serve the version {quoted(document.version)}"
    fix = f"write apiVersion: {document.group}/{models[-1].VERSIONS[-1]}"
    return Reading(None, [document.source.finding(SCHEMA, ("apiVersion",), message, fix)], is_usable=False)


def read_pruned(model: type[Object], source: Source) -> tuple[Object | None, list[Finding]]:
    """Return what `read_object` makes of the object without its unknown fields, or None if it has none."""
    report = Report()
    decode(model, source.data, report)
    if not report.unknown_fields:
        return None, []
    source = without_fields(source, report.unknown_fields)
    return read_object(model, source.data, source)


def without_fields(source: Source, paths: Iterable[FieldPath]) -> Source:
    # YAML aliases share their values, and another place may allow the field, so each path is copied on its own.
    data = source.data
    for path in paths:
        data = _without(data, path)
    return replace(source, data=data)


def _without(value: Any, path: FieldPath) -> Any:
    first, rest = path[0], path[1:]
    value = copy.copy(value)
    if rest:
        value[first] = _without(value[first], rest)
    else:
        del value[first]
    return value


def read_leniently(model: type[Object], source: Source) -> tuple[Object | None, list[Finding]]:
    """Return the object with each value of the wrong type taken for unknown, and the errors that those had hidden."""
    report = Report(lenient=True)
    data = _with_readable_entries(source.data, (*TEMPLATE_SPEC, "requirements"))
    value = decode(model, data, report)
    if value is None:
        return None, []
    # A rule may break only because it requires a neighbouring field that was dropped.
    doubtful = {path[:-1] for path in report.placeholders}
    findings = [
        source.finding(problem.rule, problem.path, problem.message, problem.fix, severity="error")
        for problem in report.problems
        if problem.path[:-1] not in doubtful and problem.path not in report.unknown_fields
    ]
    return replace(value, source=replace(source, unknown=tuple(report.placeholders))), findings


def _with_readable_entries(data: Any, path: tuple[str, ...]) -> Any:
    """One requirement that cannot be read would make the whole NodePool unknown."""
    if path and isinstance(data, Mapping) and path[0] in data:
        return {**data, path[0]: _with_readable_entries(data[path[0]], path[1:])}
    if not path and isinstance(data, list):
        return [entry if decode(RequirementEntry, entry, Report()) else _UNKNOWN_ENTRY for entry in data]
    return data
