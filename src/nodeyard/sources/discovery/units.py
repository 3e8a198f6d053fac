"""Finds the units of a folder: the things that are deployed as a whole, and that hold pools or node classes.

Whatever uses a file claims it. So Terraform's root modules and the objects of Flux and Argo CD come first, then the
kustomizations that nothing else lists, then the charts that nothing installs, and last the plain files. Every file is
searched for a few words, and only those that hold them are parsed. `grouping.py` puts the units into clusters.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from nodeyard.manifests.files import Text
from nodeyard.manifests.layouts import CHART, KUSTOMIZATIONS
from nodeyard.manifests.relevance import holds_nodes, names_nodes
from nodeyard.sources.discovery.environments import environment_of, environment_of_values, names_environment
from nodeyard.sources.discovery.statements import SETTINGS, Statement, settings_of, statements_in
from nodeyard.sources.documents import (
    first_mapping,
    holds_links,
    mapping_at,
    mappings_in,
    name_of,
    text_at,
    writes_nodes,
)
from nodeyard.sources.entries import Entry
from nodeyard.sources.folders import SUFFIXES, files_of, is_hidden, is_manifest
from nodeyard.sources.gitops.deliveries import Delivery, Followed
from nodeyard.sources.helm import Chart
from nodeyard.sources.kustomize import kustomization_in, left_out
from nodeyard.sources.reader import TERRAFORM_SUFFIXES, Context, Reader, describes_nodes
from nodeyard.sources.renderer import Reading, Renderer
from nodeyard.sources.tree import Tree, ancestors, is_within

_NODE_KIND = re.compile(r"NodePool|\w*NodeClass|\w*MachinePool")
_VARIANT = re.compile(r"(?:values[-._][^/]+|[^/]+[-._]values|(?:values|envs?|environments|clusters)/.+)\.ya?ml")
_NODE_VALUE = re.compile(r"\.Values\.(\w{0,20}node_?(?:pool|class)\w{0,20})", re.IGNORECASE)
_ABOUT_NODES = re.compile(r"karpenter|node-?(?:pool|class)", re.IGNORECASE)


class Unit(Struct, frozen=True, kw_only=True):
    # Its paths are names of the tree.
    entry: Entry
    # This is the folder that it is written in.
    place: str
    environment: str
    files: frozenset[str]
    # These are its pools and node classes, and the objects that its pools refer to, each as `Kind/name`.
    defines: frozenset[str]
    refers_to: frozenset[str]
    statements: tuple[Statement, ...] = ()
    is_plain: bool = False
    # It lies beside a kustomization that does not list it, so it is not deployed with the others.
    is_unlisted: bool = False
    # For an object of Flux or Argo CD, this is the folder that it deploys.
    target: str | None = None


class Survey(Struct):
    tree: Tree
    folder: str
    files: list[str]
    outside: list[str]
    units: list[Unit] = field(default_factory=list)
    # These files are part of a unit, or of something else that was looked at.
    claimed: set[str] = field(default_factory=set)
    # These stand for kustomizations that show no nodes, and list something remote or outside. Each has its folder.
    opaque: list[tuple[str, Text]] = field(default_factory=list)
    # Whether a Terraform file mentions nodes. It has been evaluated, so it is not to be skipped as in a plain folder.
    has_modules: bool = False
    statements: list[Statement] = field(default_factory=list)
    followed: Followed = field(default_factory=Followed)


def survey(reader: Reader, renderer: Renderer, folder: str, variables: Mapping[str, str]) -> Survey:
    return _Surveyor(reader, renderer, folder, variables).run()


class _Surveyor:
    def __init__(self, reader: Reader, renderer: Renderer, folder: str, variables: Mapping[str, str]) -> None:
        self._reader, self._renderer, self._tree = reader, renderer, renderer.tree
        self._context = Context(variables)
        self._survey = Survey(self._tree, folder, *files_of(self._tree, folder))
        self._files = [name for name in self._survey.files if not is_hidden(name, folder)]
        self._charts = {_folder(name) for name in self._files if posixpath.basename(name) == CHART}
        self._recipes = [name for name in self._files if posixpath.basename(name) in KUSTOMIZATIONS]
        self._manifests = [name for name in self._files if name.endswith(SUFFIXES)]

    def run(self) -> Survey:
        self._terraform()
        self._gitops()
        self._kustomizations()
        self._unclaimed_charts()
        self._plain_files()
        self._survey.statements += statements_in(self._tree, self._manifests)
        if self._survey.units and self._has_terraform:
            self._terraform_statements()
        return self._survey

    def _add(self, entry: Entry, reading: Reading, place: str, environment: str, **more: object) -> None:
        self._survey.claimed |= reading.files
        texts = [text for text in reading.texts if not text.unread and writes_nodes(text.content)]
        objects = [data for text in texts for data in mappings_in(text.content) if "apiVersion" in data]
        nodes = [data for data in objects if _NODE_KIND.fullmatch(text_at(data, "kind"))]
        unit = Unit(
            entry=entry,
            place=place,
            environment=environment,
            files=reading.files,
            defines=frozenset(_identity(data, data["kind"], text_at(data, "metadata", "name")) for data in nodes),
            refers_to=frozenset(name for data in nodes for name in _referred_to(data)),
        )
        self._survey.units.append(replace(unit, **more))

    def _read(self, entry: Entry) -> Reading:
        return self._reader.reading(self._renderer, entry.path, entry.moved(self._tree.location), self._context)

    @property
    def _has_terraform(self) -> bool:
        return any(name.endswith(TERRAFORM_SUFFIXES) for name in self._files)

    def _terraform(self) -> None:
        if not self._has_terraform:
            return
        from nodeyard.sources.modules import find_modules

        modules = (name for name in self._files if name.endswith(TERRAFORM_SUFFIXES))
        self._survey.has_modules = any(names_nodes(self._tree.peek(name)) for name in modules)
        for root in find_modules(self._renderer, self._survey.folder, self._context.variables):
            entry = Entry(root.folder, terraform=True, var_files=tuple(root.var_files))
            reading = self._read(entry)
            environment = _environment(root.folder, root.var_files)
            # A root whose pools are turned off has only notes, which say how to turn them on.
            if root.texts or describes_nodes(reading):
                statement = Statement(posixpath.join(root.folder, ""), environment, root.settings)
                self._add(entry, reading, root.folder, environment, statements=(statement,))

    def _terraform_statements(self) -> None:
        if all(any(len(each.settings) == len(SETTINGS) for each in unit.statements) for unit in self._survey.units):
            return
        from nodeyard.sources.terraform.roots import stated_clusters

        for root in stated_clusters(self._tree.narrowed(self._survey.folder), self._context.variables):
            environment = _environment(root.folder, root.var_files)
            self._survey.statements.append(Statement(posixpath.join(root.folder, ""), environment, root.settings))

    def _gitops(self) -> None:
        linking = {name for name in self._manifests if holds_links(self._tree.peek(name))}
        kept: dict[str, Followed] = {}
        for start, files in self._starts(linking):
            if any(files <= followed.files for followed in kept.values()):
                continue
            followed = self._reader.followed(self._renderer, start, self._context)
            reached = {name for each in followed.deliveries for name in each.reading.files}
            kept = {other: each for other, each in kept.items() if not (each.files & linking) <= reached}
            kept[start] = followed
        for start, followed in kept.items():
            self._survey.followed.links |= followed.links
            for delivery in followed.deliveries:
                # The workloads of a delivery that makes no node are left to be read as they stand.
                self._survey.claimed |= {name for name in delivery.reading.files if not self._is_workload(name)}
                if describes_nodes(delivery.reading) or _wraps_nodes(delivery.reading, followed):
                    self._add_delivery(start, delivery, followed)

    def _starts(self, linking: set[str]) -> list[tuple[str, set[str]]]:
        """Where following may start, each with its files that lead further. The likeliest entry points come first."""
        starts: dict[str, set[str]] = {}
        listed = set[str]()
        for recipe in self._top_recipes() if linking else ():
            if files := self._renderer.listed(recipe).files:
                listed |= files
                if own := {name for name in files if holds_links(self._tree.peek(name))}:
                    starts[_folder(recipe)] = {recipe, *own}
        for name in linking - listed:
            chart = self._chart_of(name)
            # Flux applies a cluster's folder as a whole, while Argo CD's objects stand alone.
            is_flux = "fluxcd.io/" in self._tree.peek(name)
            is_whole = is_flux and _folder(name) != "." and not self._has_recipe(_folder(name))
            starts.setdefault(chart or (_folder(name) if is_whole else name), set()).add(name)
        return sorted(starts.items(), key=lambda each: ("clusters/" not in each[0], each[0].count("/"), each[0]))

    def _is_workload(self, name: str) -> bool:
        content = self._tree.peek(name)
        return "containers:" in content and not (names_nodes(content) or holds_links(content))

    def _has_recipe(self, folder: str) -> bool:
        return kustomization_in(self._tree, folder) is not None

    def _add_delivery(self, start: str, delivery: Delivery, followed: Followed) -> None:
        place = start if self._tree.is_folder(start) else _folder(start)
        name = delivery.name.partition("/")[2]
        destination = re.sub(r"[^\w.-]+", "-", delivery.destination.removeprefix("https://"))
        environments = (
            destination,
            environment_of(place),
            _environment(delivery.path, delivery.values_files),
            environment_of_values(start) if place != start else "",
            next(filter(names_environment, re.split(r"[-_ /]", name)), ""),
        )
        environment = next(filter(None, environments), "")
        objects = {name_of(data): data for where, data in followed.objects if where == delivery.destination}
        stated = (settings_of(data, objects) for data in objects.values() if data["kind"] != "OCIRepository")
        statements = tuple(Statement(start, environment, settings) for settings in stated if settings)
        entry = Entry(start, follow=delivery.name, lenient=True)
        self._add(entry, delivery.reading, place, environment, statements=statements, target=delivery.path)

    def _top_recipes(self) -> list[str]:
        """The kustomizations that no other lists. Of those that list each other, the first counts."""
        recipes = [recipe for recipe in self._recipes if not self._chart_of(recipe)]
        listers: dict[str, list[str]] = {}
        for recipe in recipes:
            for name in self._renderer.listed(recipe).files - {recipe}:
                listers.setdefault(name, []).append(recipe)

        def is_top(recipe: str) -> bool:
            own = self._renderer.listed(recipe).files
            return all(other in own and recipe < other for other in listers.get(recipe, ()))

        return list(filter(is_top, recipes))

    def _kustomizations(self) -> None:
        for recipe in self._top_recipes():
            listed = self._renderer.listed(recipe)
            if recipe in self._survey.claimed or "kind: Component" in self._tree.peek(recipe):
                continue
            entry = Entry(_folder(recipe), lenient=True)
            has_nodes = any(writes_nodes(self._tree.peek(name)) for name in listed.files)
            allow_remote = self._renderer.allow_remote
            if has_nodes or (listed.remote and allow_remote):
                reading = self._read(entry)
                if has_nodes or describes_nodes(reading):
                    self._add(entry, reading, entry.path, environment_of(entry.path))
            elif listed.outside or listed.remote or listed.charts:
                # What is not in the repository may hold anything.
                unread = [text for text in left_out(self._tree, listed, allow_remote=allow_remote) if text.unread]
                self._survey.opaque += [(entry.path, text) for text in unread]
                self._survey.claimed |= {recipe} if unread else set()

    def _chart_of(self, name: str) -> str | None:
        """The outermost chart that a file is a template or a dependency of."""
        above = reversed(ancestors(posixpath.dirname(name))) if self._charts else ()
        own = (each for each in above if each in self._charts)
        return next((each for each in own if _is_part_of(name, each, self._charts)), None)

    def _unclaimed_charts(self) -> None:
        charts = [self._renderer.chart(folder) for folder in sorted(self._charts)]
        dependencies = {name for chart in charts for name in chart.files.values() if name != chart.recipe}
        for chart in charts:
            is_nested = any(_is_dependency(chart.recipe, other.files) for other in charts if other is not chart)
            if chart.recipe in self._survey.claimed or (chart.recipe in dependencies and is_nested):
                continue
            has_nodes = any(writes_nodes(self._tree.peek(name)) for name in chart.templates)
            variants = self._variants(chart.folder) + (self._values_elsewhere(chart, charts) if has_nodes else [])
            values = [*variants, *filter(None, [chart.files.get("values.yaml")])]
            if not (has_nodes or any(writes_nodes(self._tree.peek(name)) for name in values)):
                continue
            has_environments = any(map(environment_of_values, (posixpath.relpath(v, chart.folder) for v in variants)))
            for files in [*([] if has_environments else [()]), *((name,) for name in variants)]:
                entry = Entry(chart.folder, values=files, lenient=True)
                reading = self._read(entry)
                used = frozenset(name for name in reading.files if _is_part_of(name, chart.folder, self._charts))
                if describes_nodes(reading):
                    reading = Reading(reading.texts, used | {chart.recipe, *values})
                    self._add(entry, reading, chart.folder, _environment(chart.folder, files))

    def _variants(self, chart: str) -> list[str]:
        """The values files that a chart keeps for its environments."""
        names = (name for name in self._manifests if is_within(name, chart))
        return [name for name in names if _VARIANT.fullmatch(posixpath.relpath(name, chart))]

    def _values_elsewhere(self, chart: Chart, charts: Iterable[Chart]) -> list[str]:
        """The files outside every chart that set a value for nodes which this chart alone reads.

        Helmfile, a script or an ApplicationSet that cannot be expanded passes such a file.
        """
        others = {key for other in charts if other is not chart for key in self._node_values(other)}
        keys = self._node_values(chart) - others
        if not keys:
            return []
        setting = re.compile(rf"^(?:{'|'.join(sorted(keys))}):", re.MULTILINE)
        names = [name for name in self._manifests if setting.search(self._tree.peek(name))]
        free = [name for name in names if name not in self._survey.claimed and not is_within(name, chart.folder)]
        outside = [name for name in free if self._charts.isdisjoint(ancestors(posixpath.dirname(name)))]
        # A file in a folder that is named for another chart is that chart's.
        named = set(map(posixpath.basename, self._charts)) - {posixpath.basename(chart.folder)}
        outside = [name for name in outside if posixpath.basename(_folder(name)) not in named]
        return [name for name in outside if first_mapping(self._tree.peek(name)).keys() & keys]

    def _node_values(self, chart: Chart) -> set[str]:
        templates = filter(writes_nodes, map(self._tree.peek, chart.templates))
        return {key for template in templates for key in _NODE_VALUE.findall(template)}

    def _plain_files(self) -> None:
        listed = {name for recipe in self._recipes for name in self._renderer.listed(recipe).files}
        kustomized = set(map(_folder, self._recipes))
        for name in self._files:
            content = self._tree.peek(name)
            if name in self._survey.claimed or name in listed or not writes_nodes(content):
                continue
            if not is_manifest(self._tree, name) or self._chart_of(name):
                continue
            if any(_NODE_KIND.fullmatch(text_at(data, "kind")) for data in mappings_in(content)):
                entry, place = Entry(name, lenient=True), _folder(name)
                more = {"is_plain": True, "is_unlisted": place in kustomized}
                self._add(entry, self._read(entry), place, environment_of(place), **more)


def _identity(holder: Mapping[str, Any], kind: str, name: str) -> str:
    """An object that `holder` is or refers to. Cluster API's pools have a namespace, and Karpenter's objects none."""
    namespace = text_at(holder, "metadata", "namespace") if kind.endswith("MachinePool") else ""
    return f"{kind}/{name}" if namespace in ("", "default") else f"{kind}/{namespace}/{name}"


def _referred_to(data: Mapping[str, Any]) -> Iterator[str]:
    for name in ("nodeClassRef", "infrastructureRef"):
        if reference := mapping_at(data, "spec", "template", "spec", name):
            yield _identity(data, text_at(reference, "kind"), text_at(reference, "name"))


def _folder(name: str) -> str:
    return posixpath.dirname(name) or "."


def _is_part_of(name: str, chart: str, charts: set[str]) -> bool:
    """A chart at the root of a repository does not own all that is in it. What is outside it is a dependency."""
    first = posixpath.relpath(name, chart).partition("/")[0]
    return first in ("templates", "charts", "crds", "files", "..", CHART, "values.yaml") and chart in charts


def _is_dependency(recipe: str, files: Mapping[str, str]) -> bool:
    return any(name == recipe and path.startswith("charts/") for path, name in files.items())


def _environment(folder: str, values_files: Iterable[str]) -> str:
    """That of a chart or a module with some values. The last file that names one decides."""
    named = [environment for environment in map(environment_of_values, values_files) if environment]
    return named[-1] if named else environment_of(folder)


def _wraps_nodes(reading: Reading, followed: Followed) -> bool:
    """Whether it holds a release of a chart from elsewhere that is given values for nodes."""

    def unfollowed() -> Iterator[object]:
        for text in reading.texts:
            if not text.unread and _ABOUT_NODES.search(text.content) and "Helm" in text.content:
                yield from (d for d in mappings_in(text.content) if (text.file, name_of(d)) not in followed.links)

    return any(holds_nodes(data, by_key=True) for data in unfollowed())
