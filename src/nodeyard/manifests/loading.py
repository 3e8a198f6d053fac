"""Turns texts into `Manifests`: the objects of the kinds asked for, and what is wrong with them.

Each document is parsed, lists are opened, and each object is decoded by its kind. An object whose only errors are
unknown fields is kept without them. Any other invalid object is kept as `Rejected`, so that later steps can tell it
from one that is absent. What may describe nodes and is not examined is kept as `Skipped`. Read `parsing`, `identity`,
`objects`, `invalid` and `relevance` beside this module for those steps.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.findings import FieldPath, Finding, Source, has_errors, in_order
from nodeyard.apis.schema import Document, Kind, Object
from nodeyard.apis.skipped import Skipped, by_place, digest_of
from nodeyard.apis.unstructured import dig
from nodeyard.manifests.characters import CURLY, REPLACEMENT, curly_quotes, require_decoded
from nodeyard.manifests.files import Text, Unread
from nodeyard.manifests.formats.parsing import Duplicate, Parsed, parse
from nodeyard.manifests.formats.syntax import UnrenderedTemplateError
from nodeyard.manifests.identity import Kinds, letters_of
from nodeyard.manifests.invalid import read_leniently, read_pruned
from nodeyard.manifests.limits import MAX_OBJECT_VALUES
from nodeyard.manifests.objects import read_object, source_of
from nodeyard.manifests.relevance import holds_nodes, is_companion, makes_nodes, makes_pods, names_nodes, relevant_files
from nodeyard.releases.detection import controller_version
from nodeyard.rules.manifests import DUPLICATE_KEY, DUPLICATE_OBJECT, FILE_PASSED_OVER, OBJECT_PASSED_OVER
from nodeyard.rules.rule import Severity
from nodeyard.util.errors import InputError
from nodeyard.util.wording import quoted

_Object = TypeVar("_Object", bound=Object)
_WRITTEN_KIND = re.compile(r"""\bkind["']?: *["']?(\w+)""")
# Nothing is decided by what is under these keys, in an object that is not typed.
_UNUSED_KEYS = ("annotations", "env", "command", "args", "description", "status")


class Rejected(Struct, frozen=True):
    """An object that cannot be used. `value` is set where enough of it can be read, for rules to read with care."""

    source: Source
    value: Object | None = None


class Manifests(Struct, frozen=True):
    # These are the valid objects, sorted by kind and name.
    objects: tuple[Object, ...] = ()
    documents: tuple[Document, ...] = ()
    rejected: tuple[Rejected, ...] = ()
    findings: tuple[Finding, ...] = ()
    # These of the findings are the errors of objects that are in `objects` all the same, without their unknown fields.
    pruned: tuple[Finding, ...] = ()
    # This holds the text of each file that has a typed object or a finding, for showing the line that a finding names.
    texts: Mapping[str, str] = {}
    # These files and objects may describe nodes, and were not examined.
    skipped: tuple[Skipped, ...] = ()
    # These objects are of kinds that were not asked for, and make pods or install something that may.
    pod_makers: tuple[Document, ...] = ()
    # These were not asked for either. `check` judges workloads by them: see `is_companion`. Among them are the
    # DaemonSets of a dump that an operator owns.
    companions: tuple[Document, ...] = ()
    # These are of the kinds that were asked for as context, such as a Cluster API pool's control plane.
    context: tuple[Document, ...] = ()
    # These are the releases that the Deployments of Karpenter's own controller run, each once.
    controller_versions: tuple[str, ...] = ()

    def of(self, model: type[_Object]) -> list[_Object]:
        return [found for found in self.objects if isinstance(found, model)]

    def documents_of(self, kinds: Iterable[Kind]) -> list[Document]:
        wanted = {(kind.group, kind.name) for kind in kinds}
        return [document for document in self.documents if (document.group, document.kind) in wanted]


class _Marks(Struct, frozen=True):
    """What a whole text holds. Its objects are searched only for these, which few texts have."""

    names_nodes: bool
    has_replacement: bool
    has_curly_quotes: bool

    @staticmethod
    def of(text: str) -> "_Marks":
        return _Marks(names_nodes(text), REPLACEMENT in text, any(quote in text for quote in CURLY))


class _Loader:
    def __init__(self, kinds: Iterable[Kind], variables: Mapping[str, str]) -> None:
        kinds = list(kinds)
        self._kinds = Kinds(kind for kind in kinds if not kind.is_context)
        self._context_kinds = {(kind.group, kind.name) for kind in kinds if kind.is_context}
        self._variables = variables
        self.objects: list[Object] = []
        self.documents: list[Document] = []
        self.rejected: list[Rejected] = []
        self.findings: list[Finding] = []
        self.pruned: list[Finding] = []
        self.skipped: list[Skipped] = []
        self.pod_makers: list[Document] = []
        self.companions: list[Document] = []
        self.context: list[Document] = []
        self.controller_versions: set[str] = set()
        # Whether these describe nodes is decided once all are known, since one may feed another.
        self.unread: list[Text] = []

    def read(self, text: Text) -> None:
        self.findings += text.findings
        if text.unread:
            self.unread.append(text)
        elif text.dump:
            marks = _Marks.of(text.content)
            for data, line in text.dump.items:
                self._take(data, replace(source_of(data), file=text.file, first_line=line), [], marks)
        elif text.is_saved_plan:
            return
        elif not (text.walked and text.file.lower().endswith(".json") and _is_other_json(text.content)):
            self._read_documents(text, self._parse(text))

    def count_kept(self) -> int:
        """Count what a finding may point at."""
        return len(self.objects) + len(self.findings) + len(self.pod_makers) + len(self.companions) + len(self.context)

    def _parse(self, text: Text) -> list[Parsed]:
        """A broken file in a folder is an error only if it holds a kind that is read, and is not a template."""
        try:
            documents = parse(text.content, text.file, self._variables)
            return [_with_lines_in_file(document, text) for document in documents] if text.rows else documents
        except InputError as error:
            if text.rows:
                line = text.line_in_file(error.line or 1)
                raise InputError(error.cause, file=text.file, line=line, fix=error.fix) from None
            if not text.walked:
                raise
            if isinstance(error, UnrenderedTemplateError):
                reason = "it is an unrendered template"
            elif names_nodes(text.content) or self._kinds.named(*_WRITTEN_KIND.findall(text.content)):
                raise
            else:
                reason = error.cause
            self.unread.append(replace(text, unread=Unread(reason, error.fix, noted=True, line=error.line)))
            return []

    def _read_documents(self, text: Text, documents: list[Parsed]) -> None:
        if any(_is_values_for_nodes(document.value) for document in documents):
            reason = "it holds values for nodes, and is not a manifest"
            self._skip_file(text, Unread(reason, "render what uses it, and pass the result"))
        marks = _Marks.of(text.content)
        for document in documents:
            _require_one_list(document, text.file)
            objects = list(_objects_in((), document.value, document.line, document.lines))
            duplicates = _duplicates_by_object(document, {path for path, *_ in objects})
            for path, data, line, lines in objects:
                source = replace(source_of(data), file=text.file, first_line=line, lines=lines)
                if not text.followed or source.object not in text.followed:
                    self._take(data, source, duplicates.get(path, []), marks)

    def _pass_over(self, group: str, source: Source, marks: _Marks) -> None:
        """Record an object of a kind that is not read, if it makes nodes or wraps something that does."""
        if not source.data.get("kind"):
            return
        is_release = source.kind in ("HelmRelease", "HelmChart", "Application", "ApplicationSet")
        if makes_nodes(group, source.kind, source.data):
            reason = f"nodeyard does not model the kind {source.kind} of {group or 'the core group'}"
        elif (is_release or marks.names_nodes) and holds_nodes(source.data, by_key=is_release):
            reason = "it holds manifests or values for nodes, which were not rendered"
        else:
            return
        self.skipped.append(Skipped.of(source, reason))
        self.findings.append(source.finding(OBJECT_PASSED_OVER, (), f"skipped: {reason}"))

    def _skip_file(self, text: Text, unread: Unread) -> None:
        self.skipped.append(Skipped(text.file, unread.object, unread.reason, digest_of(text.content)))
        self.findings.append(_passed_over(text.file, unread, "error" if unread.is_error else "warning"))

    def record_unread(self) -> set[str]:
        """Return the names of the files that may describe nodes."""
        relevant = relevant_files([text for text in self.unread if text.unread and not text.unread.relevant])
        for text in self.unread:
            assert text.unread
            if text.unread.relevant or text.file in relevant:
                self._skip_file(text, text.unread)
            elif text.unread.noted:
                self.findings.append(_passed_over(text.file, text.unread, "note"))
        return relevant

    def _take(self, data: dict[str, Any], source: Source, duplicates: list[Duplicate], marks: _Marks) -> None:
        group, _, version = str(data.get("apiVersion") or "").rpartition("/")
        kind = self._kinds.get(group, source.kind)
        if release := controller_version(data):
            self.controller_versions.add(release)
        if rejection := self._run_together(source, duplicates) or self._kinds.rejection(group, version, source):
            self.findings.append(rejection)
            self.rejected.append(Rejected(source))
            return
        if kind is None:
            self._pass_over(group, source, marks)
            if (group, source.kind) in self._context_kinds:
                self.context.append(Document(group, version, source.kind, data, source))
                return
            # A dump holds very many Pods and ReplicaSets, for which their owners stand.
            is_dumped = dig(data, "metadata", "uid") and dig(data, "metadata", "ownerReferences")
            if not is_dumped and makes_pods(group, source.kind, data) and not makes_nodes(group, source.kind, data):
                self.pod_makers.append(Document(group, version, source.kind, data, source))
            elif is_companion(group, source.kind, source.name) or (group, source.kind) == ("apps", "DaemonSet"):
                self.companions.append(Document(group, version, source.kind, data, source))
            return
        if kind.model and _has_more_values(data, MAX_OBJECT_VALUES):
            message = f"this {kind.name} is past the limit of {MAX_OBJECT_VALUES:,} values"
            raise InputError(message, file=source.file, line=source.line(), fix="check what generated it")
        if marks.has_replacement:
            require_decoded(_without_annotations(source), ("status",) if kind.model else _UNUSED_KEYS)
        severity: Severity = "error" if kind.model else "warning"
        found = [_duplicate_key(source, one, severity, "keep one, or merge the two") for one in duplicates]
        if kind.model is None:
            self.documents.append(Document(group, version, kind.name, data, source))
            self.findings += found
        else:
            self._take_typed(kind.model, source, found, marks)

    def _take_typed(self, model: type[Object], source: Source, of_text: list[Finding], marks: _Marks) -> None:
        """`of_text` holds what is wrong with the object's YAML."""
        value, found = read_object(model, source.data, source)
        if marks.has_curly_quotes:
            reported = {finding.field for finding in found}
            of_text = [*of_text, *(finding for finding in curly_quotes(source) if finding.field not in reported)]
        self.findings += [*of_text, *found]
        if value and not has_errors([*of_text, *found]):
            self.objects.append(value)
            return
        pruned, remaining = read_pruned(model, source)
        if pruned and not has_errors([*of_text, *remaining]):
            self.objects.append(pruned)
            self.pruned += [finding for finding in found if finding.severity == "error"]
            return
        if value is None:
            value, hidden = read_leniently(model, source)
            self.findings += hidden
        self.rejected.append(Rejected(source, value))

    def _run_together(self, source: Source, duplicates: list[Duplicate]) -> Finding | None:
        """Objects with no `---` between them read as the last one alone, which may be of a kind that is skipped."""
        kinds = [one for one in duplicates if one.path == ("kind",)]
        if not (kinds and self._kinds.named(source.kind, *(one.lost for one in kinds))):
            return None
        return _duplicate_key(source, kinds[-1], "error", "put a line of --- between two objects; in one, keep one")

    def reject_duplicate_names(self) -> None:
        by_name: dict[tuple[str, str], list[Object]] = {}
        for found in sorted(
            self.objects, key=lambda o: (o.KIND, o.name, o.source.file or "", o.source.first_line or 0)
        ):
            by_name.setdefault((found.KIND, found.name), []).append(found)
        self.objects = []
        for first, *others in by_name.values():
            if not others or not first.metadata.name:
                self.objects += [first, *others]
                continue
            self.rejected += [Rejected(found.source, found) for found in (first, *others)]
            message = f"duplicate object: {first.source.object} is also at {first.source.file}:{first.source.line()}"
            fix = "rename one, or read each cluster's files on their own"
            path = ("metadata", "name")
            self.findings += [o.source.finding(DUPLICATE_OBJECT, path, message, fix) for o in others]


def load_texts(texts: Iterable[Text], kinds: Iterable[Kind], variables: Mapping[str, str]) -> Manifests:
    """Raises InputError for text that cannot be parsed. Kinds that are not in `kinds` are skipped."""
    loader = _Loader(kinds, variables)
    kept: dict[str, str] = {}
    for text in texts:
        before = loader.count_kept()
        loader.read(text)
        if loader.count_kept() != before:
            if not text.rows:
                kept.setdefault(text.file, text.content)
            elif text.written:
                kept[text.file] = text.written
    relevant = loader.record_unread()
    kept |= {text.file: text.content for text in loader.unread if text.file in relevant}
    loader.reject_duplicate_names()
    documents = sorted(loader.documents, key=lambda d: (d.kind, d.source.name, d.source.file or ""))
    return Manifests(
        objects=tuple(loader.objects),
        documents=tuple(documents),
        rejected=tuple(loader.rejected),
        findings=in_order(loader.findings),
        pruned=in_order(loader.pruned),
        texts=kept,
        pod_makers=tuple(loader.pod_makers),
        companions=tuple(loader.companions),
        context=tuple(loader.context),
        skipped=by_place(loader.skipped),
        controller_versions=tuple(sorted(loader.controller_versions)),
    )


def _with_lines_in_file(document: Parsed, text: Text) -> Parsed:
    """A document of a generated text, with the lines of the file that it was generated from."""

    def moved(entry: Any) -> Any:
        if isinstance(entry, dict):
            return {key: moved(inner) for key, inner in entry.items()}
        if isinstance(entry, tuple):
            return tuple(map(moved, entry))
        return entry and text.line_in_file(entry)

    duplicates = [replace(one, line=moved(one.line)) for one in document.duplicates]
    return Parsed(document.value, moved(document.line), moved(document.lines), duplicates)


def _passed_over(file: str, unread: Unread, severity: Severity) -> Finding:
    return Finding.of(FILE_PASSED_OVER, f"skipped: {unread.reason}", unread.fix, file, unread.line, severity=severity)


def _without_annotations(source: Source) -> Source:
    """An object's own annotations reach no node, unlike those in a NodePool's template."""
    metadata = source.data.get("metadata")
    if not isinstance(metadata, dict):
        return source
    return replace(source, data={**source.data, "metadata": metadata | {"annotations": None}})


def _is_other_json(text: str) -> bool:
    return '"apiVersion"' not in text and not names_nodes(text)


def _is_values_for_nodes(value: Any) -> bool:
    """Whether a document is neither an object, a list of them nor nodeyard's own output, and yet describes nodes."""
    is_other = isinstance(value, dict) and value.keys().isdisjoint(("kind", "apiVersion", "items", "formatVersion"))
    return is_other and holds_nodes(value, by_key=True)


def _objects_in(path: FieldPath, value: Any, line: int, lines: Any) -> Iterator[tuple[FieldPath, Any, int, Any]]:
    """The objects of a document: itself, or the items of a `List` or of a bare array."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, dict):
                yield from _objects_in((*path, index), item, *lines[index])
    elif isinstance(value, dict):
        kind, items = str(value.get("kind") or ""), value.get("items")
        if isinstance(items, list) and (not kind or letters_of(kind).endswith("list")):
            # The API's own lists, such as a PodList, say once what their items are.
            common = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
            whole = [common | item if isinstance(item, dict) else item for item in items]
            yield from _objects_in((*path, "items"), whole, *lines["items"])
        else:
            yield path, value, line, lines


def _require_one_list(document: Parsed, file: str) -> None:
    """`kubectl get -o yaml >> FILE` writes no `---`, and the items of all lists but the last would be lost."""
    for one in document.duplicates:
        if one.path == ("items",) and "kind" in document.value:
            message = f"the key 'items' is a duplicate of the one on line {one.line}, whose objects would be lost"
            line = Source(lines=document.lines).line(one.path)
            raise InputError(message, file=file, line=line, fix="put a line of --- between the two lists")


def _duplicates_by_object(document: Parsed, objects: set[FieldPath]) -> dict[FieldPath, list[Duplicate]]:
    """Each with its path from the object that holds it."""
    found: dict[FieldPath, list[Duplicate]] = {}
    for one in document.duplicates:
        for end in range(len(one.path)):
            if one.path[:end] in objects:
                found.setdefault(one.path[:end], []).append(replace(one, path=one.path[end:]))
    return found


def _duplicate_key(source: Source, one: Duplicate, severity: Severity, fix: str) -> Finding:
    message = f"the key {quoted(one.path[-1])} is a duplicate of the one on line {one.line}, whose value would be lost"
    return source.finding(DUPLICATE_KEY, one.path, message, fix, severity=severity)


def _has_more_values(data: Any, most: int) -> bool:
    pending = [data]
    while pending and most >= 0:
        value = pending.pop()
        if isinstance(value, dict | list):
            most -= len(value)
            pending += value.values() if isinstance(value, dict) else value
    return most < 0
