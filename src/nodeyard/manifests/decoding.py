"""Decodes plain values into the structs that `apis/schema.py` describes, and rejects what an API server would.

A decoder is built once for each annotation. It is not msgspec's own, because it must report every error in one pass,
suggest fixes, and accept a placeholder in a field of any type. Read `manifests/constraints.py` for patterns and limits,
and `manifests/objects.py` for how problems become findings.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, Union, cast, get_args, get_origin

import msgspec
from msgspec import Meta

from nodeyard.apis.findings import FieldPath, format_path
from nodeyard.apis.schema import GO_DURATION, Object, Problem, Spec
from nodeyard.apis.unknown import find_placeholder, has_placeholder
from nodeyard.manifests.constraints import number_violations, text_violations
from nodeyard.rules.manifests import OBJECT_UNUSABLE, SCHEMA
from nodeyard.rules.rule import Rule
from nodeyard.util.quantity import Quantity
from nodeyard.util.wording import count, nearest, quoted

# A message uses this text for a key that is not a word, since the key may be a line of a script that lost its
# indentation.
STRAY_TEXT = "like the text on this line"
_Value = TypeVar("_Value")
# These stand in for a value: one that could not be read, and one that a placeholder stands for.
_INVALID: Any = object()
_UNKNOWN: Any = object()
_WRITTEN_METADATA = ("labels", "annotations")
_TYPE_NAMES = {str: "a string", int: "an integer", float: "a number", bool: "true or false"}


class Report:
    """What one decoding found: broken rules, and the placeholder that stands in each field that has one."""

    def __init__(self, *, allow_placeholders: bool = True, lenient: bool = False) -> None:
        """With `lenient`, a value that is rejected counts as one for which a placeholder stands, and is no problem."""
        self.allow_placeholders, self._lenient = allow_placeholders, lenient
        self.problems: list[Problem] = []
        self.placeholders: dict[FieldPath, str] = {}
        self.unknown_fields: list[FieldPath] = []
        # This is the outermost struct, in which a misplaced field's proper place is looked up.
        self.model: Any = None

    def reject(self, path: FieldPath, violation: str, fix: str, rule: Rule = SCHEMA) -> Any:
        if self._lenient:
            self.placeholders[path] = ""
            return _UNKNOWN
        self.problems.append(Problem(path, f"{_name(path)} {violation}", fix, rule))
        return _INVALID

    def note_placeholder(self, value: object, path: FieldPath) -> bool:
        placeholder = find_placeholder(value) if self.allow_placeholders and type(value) is str else None
        if placeholder:
            self.placeholders[path] = placeholder
        return placeholder is not None


_Decoder: TypeAlias = Callable[[Any, FieldPath, Report], Any]


def decode(model: type[_Value], data: object, report: Report, path: FieldPath = ()) -> _Value | None:
    """`data` as a `model`, or None where a value of the wrong type or a missing one leaves nothing to build.

    A value is returned even with problems in `report` if it has the right shape, so that rules can still read it.
    """
    report.model = model
    value = _decoder(cast(type, model))(data, path, report)
    return None if value is _INVALID or value is _UNKNOWN else value


def _name(path: FieldPath) -> str:
    last = max((index for index, part in enumerate(path) if isinstance(part, str)), default=0)
    return format_path(path[last:]) if path and not format_path(path[last:]).startswith("[") else format_path(path[-2:])


def _wrong_type(value: object, wanted: str, path: FieldPath, report: Report, rule: Rule = SCHEMA) -> Any:
    if report.note_placeholder(value, path):
        return _UNKNOWN
    found = {dict: "a mapping", list: "a list", NoneType: "empty", bool: "a boolean", float: "a number"}
    fix = f"write {wanted}"
    if "a mapping" in (wanted, found.get(type(value))):
        fix += ", and check the indentation"
    if wanted == "a string" and isinstance(value, int | float):
        fix = "put it in quotes: unquoted, YAML reads it as " + ("a boolean" if isinstance(value, bool) else "a number")
    elif type(value) is str and wanted in ("an integer", "a number", "true or false"):
        fix = f"write {wanted}, without quotes"
    elif wanted == "a list":
        fix = "start each item with '- ', or write [item]"
    return report.reject(path, f"must be {wanted}, not {found.get(type(value)) or _TYPE_NAMES[type(value)]}", fix, rule)


@cache
def _decoder(annotation: Any) -> _Decoder:
    return _build(annotation, ())


def _build(annotation: Any, metas: tuple[Meta, ...]) -> _Decoder:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _build(arguments[0], (*arguments[1:], *metas))
    if any(meta.extra and meta.extra.get("opaque") for meta in metas):
        return _opaque(_build(annotation, ()))
    if origin in (Union, UnionType):
        (only,) = (argument for argument in arguments if argument is not NoneType)
        return _build(only, metas)
    if origin is Literal:
        return _enum(arguments)
    if origin is tuple:
        return _list(_decoder(arguments[0]), metas)
    if origin is dict:
        return _map(_decoder(arguments[1]), metas)
    if annotation in _TYPE_NAMES:
        return _scalar(annotation, metas)
    return {Any: _anything, Quantity: _quantity}.get(annotation) or _struct(annotation)


def _opaque(inner: _Decoder) -> _Decoder:
    def read(value: Any, path: FieldPath, report: Report) -> Any:
        if inner is _anything:
            return value
        allowed, report.allow_placeholders = report.allow_placeholders, False
        result = inner(value, path, report)
        report.allow_placeholders = allowed
        return result

    return read


def _anything(value: Any, path: FieldPath, report: Report) -> Any:
    if report.allow_placeholders and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _anything(item, (*path, key), report)
    report.note_placeholder(value, path)
    return value


def _quantity(value: Any, path: FieldPath, report: Report) -> Any:
    if type(value) is float:
        return report.reject(path, "must be an integer or a string, not a fraction", f'put it in quotes: "{value}"')
    if type(value) not in (int, str) or (report.allow_placeholders and has_placeholder(value)):
        return _wrong_type(value, "a quantity", path, report)
    try:
        return Quantity.parse(value)
    except ValueError as error:
        return report.reject(path, f"is {quoted(value)}, which is {error}", "use m, k, M, G, T or Ki, Mi, Gi, Ti")


def _enum(allowed: tuple[str, ...]) -> _Decoder:
    def read(value: Any, path: FieldPath, report: Report) -> Any:
        if type(value) is not str:
            return _wrong_type(value, "a string", path, report)
        if value in allowed or report.note_placeholder(value, path):
            return value
        close = nearest(value, allowed)
        fix = f"did you mean {close}?" if close else "write one of those"
        return report.reject(path, f"is {quoted(value)}, which is not one of {', '.join(allowed)}", fix)

    return read


def _scalar(wanted: type, metas: tuple[Meta, ...]) -> _Decoder:
    if wanted is int:
        metas = (*metas, Meta(ge=-(2**63), le=2**63 - 1))
    violations: Callable[[Any, Meta], Iterable[tuple[str, str]]] = (
        text_violations if wanted is str else number_violations
    )

    def read(value: Any, path: FieldPath, report: Report) -> Any:
        if type(value) is not wanted and not (wanted is float and type(value) is int):
            # An API server lets any list stand for a duration, which no controller can then read.
            is_let_in = type(value) is list and GO_DURATION in metas
            return _wrong_type(value, _TYPE_NAMES[wanted], path, report, OBJECT_UNUSABLE if is_let_in else SCHEMA)
        if not report.note_placeholder(value, path) and metas:
            found = [
                ((meta.extra or {}).get("rule"), violation) for meta in metas for violation in violations(value, meta)
            ]
            if found:
                rule, (violation, fix) = min(found, key=lambda pair: pair[0] is not None)
                report.reject(path, violation, "give it a value, or remove it" if value == "" else fix, rule or SCHEMA)
        return value

    return read


def _check_size(size: int, metas: tuple[Meta, ...], path: FieldPath, report: Report) -> None:
    for meta in metas:
        if meta.min_length and size < meta.min_length:
            report.reject(path, f"needs at least {count(meta.min_length, 'entry', 'entries')}", "add one")
        if meta.max_length is not None and size > meta.max_length:
            report.reject(path, f"has {size} entries, and may have {meta.max_length}", "remove some")


def _list(item: _Decoder, metas: tuple[Meta, ...]) -> _Decoder:
    unique = any((meta.extra_json_schema or {}).get("uniqueItems") for meta in metas)

    def read(value: Any, path: FieldPath, report: Report) -> Any:
        if type(value) is not list:
            return _wrong_type(value, "a list", path, report)
        _check_size(len(value), metas, path, report)
        items = tuple(item(entry, (*path, index), report) for index, entry in enumerate(value))
        if any(entry is _INVALID for entry in items):
            return _INVALID
        if any(entry is _UNKNOWN for entry in items):
            return _UNKNOWN
        if unique and len(set(items)) < len(items):
            report.reject(path, "lists an item twice", "keep one")
        return items

    return read


def _map(item: _Decoder, metas: tuple[Meta, ...]) -> _Decoder:
    def read(value: Any, path: FieldPath, report: Report) -> Any:
        if type(value) is not dict:
            return _wrong_type(value, "a mapping", path, report)
        # The API server drops a null before it validates.
        entries = {key: item(entry, (*path, key), report) for key, entry in sorted(value.items()) if entry is not None}
        _check_size(len(entries), metas, path, report)
        for key in entries:
            report.note_placeholder(key, (*path, key))
        if any(entry is _INVALID for entry in entries.values()):
            return _INVALID
        return {key: entry for key, entry in entries.items() if entry is not _UNKNOWN}

    return read


def _struct(model: type[Spec]) -> _Decoder:
    fields = {
        field.encode_name: field
        for field in msgspec.structs.fields(model)
        if not (issubclass(model, Object) and field.name == "source")
    }
    required = [name for name, field in fields.items() if field.required]

    def read(value: Any, path: FieldPath, report: Report) -> Any:
        if type(value) is not dict:
            return _wrong_type(value, "a mapping", path, report)
        outcome, arguments = None, {}
        meant = {_unknown_field(key, fields, path, report) for key in value if key not in fields}
        for key, entry in value.items():
            if entry is not None and key in fields:
                decoded = _decoder(fields[key].type)(entry, (*path, key), report)
                if decoded is _INVALID or (decoded is _UNKNOWN and key in required):
                    outcome = _INVALID if outcome is _INVALID else decoded
                elif decoded is not _UNKNOWN:
                    arguments[fields[key].name] = decoded
        for key in required:
            if value.get(key) is None:
                outcome = _INVALID if key in meant else report.reject((*path, key), "is required", f"add {key}")
        if outcome is not None:
            return outcome
        built = model(**arguments)
        # A rule about a field that is misspelled would only repeat that finding.
        if not meant & fields.keys():
            _apply_rules(built, path, report)
        return built

    return read


def _unknown_field(key: str, fields: Iterable[str], path: FieldPath, report: Report) -> str | None:
    close = nearest(key, fields)
    where = f" in {format_path(path)}" if path else ""
    fix = f"did you mean {close}?" if close else f"check its indentation; the fields here are {', '.join(fields)}"
    if close is None and (home := _nearest_home(report.model, key, path)):
        fix = f"move it under {format_path(home)}"
    if key != key.strip():
        fix = "retype the space beside it: YAML takes a no-break space for part of the key"
    private = close is None and not re.fullmatch(r"[\w./-]*", key.strip())
    named = STRAY_TEXT if private else quoted(key)
    report.problems.append(Problem((*path, key), f"there is no field {named}{where}", fix, private_key=private))
    report.unknown_fields.append((*path, key))
    return close


def _nearest_home(model: Any, key: str, path: FieldPath) -> FieldPath | None:
    """Return the mapping that has a field of this name, and is the fewest steps away from `path`."""

    def steps(home: FieldPath) -> int:
        pairs = enumerate(zip(home, path, strict=False))
        shared = next((at for at, (one, other) in pairs if one != other), min(len(home), len(path)))
        return len(home) + len(path) - 2 * shared

    # Words such as `name` and `kind` are too common to say that a field belongs to the object itself.
    homes = [home for home in _homes(model, key, ()) if home and (home[0] != "metadata" or key in _WRITTEN_METADATA)]
    return min(homes, key=steps, default=None)


def _homes(annotation: Any, key: str, path: FieldPath) -> Iterator[FieldPath]:
    """Lists and maps are not searched, since no single place in them could be named."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        for argument in get_args(annotation):
            yield from _homes(argument, key, path)
    elif get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Spec):
        for name, inner in _field_types(annotation).items():
            if name == key:
                yield path
            yield from _homes(inner, key, (*path, name))


@cache
def _field_types(model: type[Spec]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(model)}


def _apply_rules(built: Spec, path: FieldPath, report: Report) -> None:
    for problem in built.problems():
        place = (*path, *problem.path)
        if not any(unknown[: len(place)] == place[: len(unknown)] for unknown in report.placeholders):
            report.problems.append(Problem(place, problem.message, problem.fix))
