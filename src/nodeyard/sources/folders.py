"""Reads the files of a folder as they stand, and says why each of the others is not a manifest. It renders nothing."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from nodeyard.manifests.files import Text, Unread, read_found, read_if_gzipped_dump
from nodeyard.manifests.layouts import CHART, KUSTOMIZATIONS
from nodeyard.sources.documents import first_mapping, list_at, mappings_in, text_at, writes_nodes
from nodeyard.sources.kustomize import kustomization_in, listed_by
from nodeyard.sources.tree import Tree, ancestors, is_documentation

SUFFIXES = (".yaml", ".yml", ".json")
_TEMPLATE_SUFFIX = re.compile(r"\.(tpl|tmpl|tftpl|template|envsubst|in)$")
_PATCH_LISTS = ("patches", "patchesStrategicMerge", "patchesJson6902")


def files_of(tree: Tree, folder: str) -> tuple[list[str], list[str]]:
    """The files under a folder, without documentation and what is excluded, and the links that lead outside."""
    files, outside = tree.listing(folder, excluding=True)
    # Of two names for one file, the one that is not hidden is kept.
    by_real_name: dict[str, str] = {}
    for name in sorted(files, key=lambda each: is_hidden(each, folder)):
        if not is_documentation(name):
            by_real_name.setdefault(tree.real_name(name) if tree.is_link(name) else name, name)
    return list(by_real_name.values()), outside


def is_hidden(name: str, folder: str) -> bool:
    return "/." in ("/" + name if folder == "." else name[len(folder) :])


def is_manifest(tree: Tree, name: str) -> bool:
    """A template counts if it is YAML with nothing but placeholders, and what it renders to is not beside it."""
    if name.lower().endswith(SUFFIXES):
        return True
    if not _TEMPLATE_SUFFIX.search(name):
        return False
    content = tree.peek(name)
    if not writes_nodes(content) or "{{" in content or "%{" in content:
        return False
    return bool(mappings_in(content)) and not tree.is_file(_TEMPLATE_SUFFIX.sub("", name))


def read_folder(tree: Tree, folder: str) -> Iterator[Text]:
    files, outside = files_of(tree, folder)
    yield from read_files(tree, files, folder)
    yield from tree.skipped_links(outside)


def read_files(tree: Tree, names: Sequence[str], folder: str) -> Iterator[Text]:
    """These files, which were found in `folder`."""
    folders = {each for parent in set(map(posixpath.dirname, names)) for each in ancestors(parent)}
    patches = _patches(tree, sorted(filter(None, (kustomization_in(tree, each) for each in folders))))

    @cache
    def is_chart(candidate: str) -> bool:
        return tree.is_file(posixpath.join(candidate, CHART))

    for name in names:
        has_suffix = name.lower().endswith(SUFFIXES)
        if is_hidden(name, folder):
            unread = Unread("it is hidden", "pass it by name, or remove the dot from its path")
        elif chart := next(filter(is_chart, _possible_charts(name)), None):
            is_template = "templates" in posixpath.relpath(name, chart).split("/")
            reason = "it is an unrendered template" if is_template else "it is part of a chart that was not rendered"
            unread = Unread(reason, _render(tree, chart), chart=chart, noted=is_template and has_suffix)
        elif name in patches:
            holder, targets = patches[name]
            unread = Unread("it is a kustomize patch", _render(tree, holder), targets=targets, noted=True)
        elif posixpath.basename(name) in KUSTOMIZATIONS:
            makes_nodes = any(writes_nodes(tree.peek(used)) for used in listed_by(tree, name).files)
            fix = _render(tree, posixpath.dirname(name) or ".")
            unread = Unread("it is a kustomization that was not rendered", fix, relevant=makes_nodes)
        elif name.lower().endswith(".gz"):
            yield from filter(None, [read_if_gzipped_dump(tree.location(name), tree.shown(name))])
            continue
        elif not is_manifest(tree, name):
            unread = Unread("it is not a YAML or JSON file", "render it, and pass the result")
        else:
            yield from filter(None, [read_found(tree.location(name), tree.shown(name))])
            continue
        if (has_suffix or not is_hidden(name, folder)) and (content := tree.peek(name)):
            yield Text(tree.shown(name), content, True, unread)


def _render(tree: Tree, folder: str) -> str:
    return f"pass {tree.shown(folder)} itself to have it rendered"


def _possible_charts(name: str) -> list[str]:
    """The folders of which a file would be a template, a values file or the Chart.yaml."""
    parent, base = posixpath.split(name)
    if "templates" not in parent and base != CHART and "values" not in base:
        return []
    above = ancestors(parent)
    holders = [posixpath.dirname(each) or "." for each in above if posixpath.basename(each) == "templates"]
    return holders + above[:2] if base == CHART or "values" in base else holders


def _patches(tree: Tree, recipes: Iterable[str]) -> dict[str, tuple[str, tuple[str, ...]]]:
    """For each patch, the folder of a kustomization that lists it and the kinds of its targets."""
    patches: dict[str, tuple[str, tuple[str, ...]]] = {}
    for recipe in recipes:
        folder, written = posixpath.dirname(recipe) or ".", first_mapping(tree.peek(recipe))
        for entry in (entry for key in _PATCH_LISTS for entry in list_at(written, key)):
            path = text_at(entry, "path") or text_at(entry)
            name = posixpath.normpath(posixpath.join(folder, path))
            # A target that names no kind gives an empty name.
            has_target = isinstance(entry, dict) and isinstance(entry.get("target"), dict)
            targets = (text_at(entry, "target", "kind"),) if has_target else ()
            patches[name] = folder, targets + patches.get(name, ("", ()))[1]
    return patches
