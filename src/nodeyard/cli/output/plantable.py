"""A plan for a person to read: one screen for each NodePool, or with `details` all of it."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

import click
from msgspec.structs import astuple

from nodeyard.apis.labels import ARCH, CAPACITY_TYPES, ON_DEMAND
from nodeyard.apis.unknown import UNKNOWN
from nodeyard.cli.output.columns import columns
from nodeyard.cli.output.console import printable
from nodeyard.cli.output.findings import one_line
from nodeyard.cloudprovider.kinds import is_built_in
from nodeyard.manifests.formats.writing import dump_yaml
from nodeyard.model.instancetypes import InstanceType, Offering
from nodeyard.model.managedpools import ManagedPoolPlan
from nodeyard.model.plan import AgentPoolPlan, Image, Launch, PoolPlan
from nodeyard.planning.clouds import TEMPLATE_CLOUD
from nodeyard.util.quantity import GI, MI, ZERO
from nodeyard.util.wording import count, some

_TYPES_SHOWN = 8
# Karpenter gives this zone to an instance that is in none.
_NO_ZONE = "0"
ESTIMATE_LEGEND = "~ marks an estimate"
_ASSUMED_EVERYWHERE = (
    "karpenter",
    "karpenterRelease",
    "region",
    "kubernetesVersion",
    "facts",
    "catalogueDate",
    "pricesDate",
)
_SHOWN_IN_COLUMNS = ("cpu", "memory", "ephemeral-storage", "pods")


def cluster_title(name: str | None) -> str:
    if name is None:
        return ""
    return click.style(one_line(f"Cluster {name}"), bold=True, underline=True) + "\n"


def assumptions(assumed: Mapping[str, Mapping[str, str]], *, has_node_pools: bool = True) -> str:
    """A managed pool has no Karpenter, and its own manifests override the other settings."""
    lines = []
    for cloud, values in assumed.items():
        dated, prices = values["catalogueDate"], values.get("pricesDate")
        facts = f"the embedded catalogue of {dated}" if values["facts"] == "catalogue" else f"the account on {dated}"
        facts += f" with prices of {prices}" if prices not in (None, dated) else ""
        versions = f"Kubernetes {values['kubernetesVersion']}, Karpenter {values['karpenter']}"
        versions += " (assumed)" if values.get("karpenterRelease") == "assumed" else ""
        if not has_node_pools:
            versions = f"Kubernetes {values['kubernetesVersion']} unless a pool states its own"
        lines.append(click.style(one_line(f"{cloud} {values['region']}, {versions}, from {facts}"), dim=True))
        own = [f"{key} {value}" for key, value in values.items() if key not in _ASSUMED_EVERYWHERE]
        if own and has_node_pools:
            lines.append(click.style(one_line(f"  with {', '.join(own)}"), dim=True))
    return "".join(f"{line}\n" for line in lines) + ("\n" if lines else "")


def pool_text(pool: PoolPlan, *, details: bool) -> str:
    title = click.style(one_line(f"NodePool {pool.name}"), bold=True, fg="cyan")
    uses = "" if pool.pool.source.data else ", which no NodePool uses"
    uses += " (built in)" if is_built_in(pool.class_object) else ""
    sections = [f"{title} on {one_line(pool.class_object.source.object)}{uses}\n"]
    sections += [_types(pool.instance_types, details), _caveats(pool), _launches(pool), _excluded(pool, details)]
    if details:
        sections += map(_launch_in_full, pool.launches)
    return "\n".join(filter(None, sections)) + "\n"


def _heading(text: str, rest: str = "") -> str:
    return f"  {click.style(one_line(text), bold=True)}{one_line(rest)}\n"


def dollars(price: float | None, estimated: bool = False) -> str:
    if price is None:
        return "unknown"
    mark = "~" if estimated else ""
    return f"{mark}${price:.4f}" if price < 10 else f"{mark}${price:.2f}"


def _cheapest(found: InstanceType) -> Offering:
    priced = [offering for offering in found.offerings if offering.cost is not None]
    return min(priced, key=attrgetter("cost")) if priced else found.offerings[0]


def _types(types: Sequence[InstanceType], details: bool) -> str:
    if not types:
        return _heading("No instance type qualifies")
    cheapest = {found.name: _cheapest(found) for found in types}
    known = sorted((one.price, one.estimated) for one in cheapest.values() if one.price is not None)
    ranked = sorted(
        types, key=lambda t: (cheapest[t.name].cost or math.inf, t.capacity["cpu"].nanos, t.capacity["memory"].nanos)
    )
    ends = known[:1] + known[-1:]
    summary = " to ".join(dict.fromkeys(dollars(*end) for end in ends))
    summary = f"{summary} an hour" if known else "no prices"
    summary += f" ({len(types) - len(known):,} without a price)" if 0 < len(known) < len(types) else ""
    shown = ranked if details or len(ranked) <= _TYPES_SHOWN + 1 else ranked[:_TYPES_SHOWN]
    rows = [_type_row(found, cheapest[found.name]) for found in shown]
    header = ["TYPE", "ARCH", "CPU", "MEMORY", "DISK", "PODS", "ZONES", "PRICE", "COST"]
    header.append("ALSO" if any(row[-1] for row in rows) else "")
    text = _heading(count(len(types), "instance type"), f", {summary}; allocatable:")
    text += columns(header, rows, right=range(2, 9), indent=4)
    if any(cheapest[found.name].estimated for found in shown) or any(estimated for _, estimated in ends):
        text += click.style(f"    {ESTIMATE_LEGEND}\n", dim=True)
    if len(shown) < len(types):
        text += click.style(f"    and {len(types) - len(shown):,} more; --details lists them\n", dim=True)
    return text


def _type_row(found: InstanceType, offering: Offering) -> list[str]:
    cpu, memory, disk, pods = (found.allocatable.get(name) for name in _SHOWN_IN_COLUMNS)
    zones = {one.zone for one in found.offerings} - {_NO_ZONE}
    others = [f"{name}={amount}" for name, amount in sorted(found.allocatable.items()) if amount]
    return [
        found.name,
        found.labels.get(ARCH, "").replace(UNKNOWN, "?"),
        "?" if cpu is None else f"{cpu.milli}m",
        # Sizes are rounded down, so that what is shown does fit.
        "?" if memory is None else f"{memory.value // MI}Mi",
        "?" if disk is None else f"{disk.value // GI}Gi",
        str((pods or ZERO).value),
        "?" if UNKNOWN in zones else str(len(zones)),
        dollars(offering.price, offering.estimated),
        dollars(offering.cost, offering.estimated),
        " ".join([*_bought_as(offering), *(one for one in others if one.partition("=")[0] not in _SHOWN_IN_COLUMNS)]),
    ]


def _bought_as(offering: Offering) -> Iterator[str]:
    """Say which capacity type a price is for, unless it is on-demand."""
    if offering.price is not None and offering.capacity_type != ON_DEMAND:
        yield offering.capacity_type
    if offering.price is not None and offering.interruptions:
        yield f"({offering.interruptions} interrupted)"


def _caveats(pool: PoolPlan) -> str:
    lines = []
    if pool.hosted_by:
        lines.append(f"Allocatable is estimated. {pool.hosted_by} chooses the image and the boot configuration.")
    if pool.overlays:
        lines.append(f"With the NodeOverlay {some(sorted(pool.overlays), 6)}; the prices shown are those billed.")
    return "".join(f"  {one_line(line)}\n" for line in lines)


def _launches(pool: PoolPlan) -> str:
    launches = pool.launches
    has_templates = pool.cloud == TEMPLATE_CLOUD.name
    noun, column = ("launch template", "TEMPLATES") if has_templates else ("VM configuration", "CONFIGS")
    by_image: dict[Image, list[Launch]] = {}
    for launch in launches:
        by_image.setdefault(launch.image, []).append(launch)
    rows = []
    for image, alike in by_image.items():
        types = {name for launch in alike for name in launch.instance_types}
        capacity_types = [one for one in CAPACITY_TYPES if any(one in launch.capacity_types for launch in alike)]
        rows.append(
            [_image_kind(image), f"{len(alike):,}", f"{len(types):,}", ", ".join(capacity_types), _image_place(image)]
        )
    header = ["IMAGE", column, "TYPES", "CAPACITY", "FROM"]
    title = _heading(count(len(launches), noun), f" for {count(len(by_image), 'image')}:")
    text = title + columns(header, rows, right=(1, 2), indent=4) if rows else ""
    unknown = {(image.source, image.architecture) for image in by_image if image.id == UNKNOWN}
    if len({source for source, _ in unknown}) < len(unknown):
        text += click.style("    only --live tells which architectures have an image\n", dim=True)
    return text


def _image_kind(image: Image) -> str:
    return " ".join(filter(None, (image.family, image.architecture, image.variant))).replace(UNKNOWN, "?")


def _image_place(image: Image) -> str:
    if image.candidates[1:]:
        return f"{image.candidates[0]} (or {some([other.rpartition('/')[2] for other in image.candidates[1:]])})"
    return image.source if image.id == UNKNOWN else f"{image.id} ({image.name})" if image.name else image.id


def _excluded(pool: PoolPlan, details: bool) -> str:
    rows = []
    for exclusion in pool.excluded:
        names = exclusion.instance_types
        place = f" ({exclusion.file}:{exclusion.line})" if exclusion.line else ""
        rows.append([f"{len(names):,}", f"{exclusion.reason}{place}: {some(names, 3 if details else 2)}"])
    total = sum(len(exclusion.instance_types) for exclusion in pool.excluded)
    return _heading(f"{total:,} excluded", ":") + columns((), rows, right=(0,), indent=4) if rows else ""


def _block(text: str) -> str:
    return textwrap.indent(printable(text.replace(UNKNOWN, "<unknown>").expandtabs(4).rstrip("\n")), " " * 6) + "\n"


def _launch_in_full(launch: Launch) -> str:
    rest = f": {' or '.join(launch.capacity_types)} {', '.join(launch.instance_types)}"
    blocks = {"request": launch.request, **launch.rendering.companions}
    texts = {name: dump_yaml([_without_payload(value)]) for name, value in blocks.items()}
    parts = (f"    {name}:\n{_block(text)}" for name, text in (texts | {"userData": launch.user_data}).items())
    return _heading(launch.name, rest) + "".join(parts)


def _without_payload(value: object) -> object:
    """A request with a pointer in place of its encoded user data."""
    if not isinstance(value, dict):
        return value
    payloads = ("userdata", "customdata")
    return {k: "(userData, in base64)" if k.lower() in payloads else _without_payload(v) for k, v in value.items()}


def managed_pool_text(pool: ManagedPoolPlan) -> str:
    name = pool.name if pool.namespace == "default" else f"{pool.namespace}/{pool.name}"
    title = click.style(one_line(f"MachinePool {name}"), bold=True, fg="cyan")
    sections = [f"{title} on {one_line(pool.pair.infrastructure.source.object)} in {one_line(pool.region)}\n"]
    sections.append(
        _types(pool.instance_types, details=True) if pool.instance_types else _heading("No instance type is known")
    )
    if pool.estimates:
        sections.append(f"  Estimated: {', '.join(pool.estimates)}.\n")
    if pool.image:
        sections.append(_heading("Image", f": {_image_kind(pool.image)}, from {_image_place(pool.image)}"))
    sizes = zip(("least", "wanted", "greatest"), *map(astuple, (pool.replicas, pool.price, pool.cost)), strict=True)
    rows = [
        [size, "?" if nodes is None else f"{nodes:,}", dollars(price, pool.estimated), dollars(cost, pool.estimated)]
        for size, nodes, price, cost in sizes
    ]
    sections.append(
        _heading("An hour", ":") + columns(["SIZE", "NODES", "PRICE", "COST"], rows, right=(1, 2, 3), indent=4)
    )
    return "\n".join(sections) + "\n"


def agent_pool_texts(pools: Iterable[AgentPoolPlan]) -> Iterator[str]:
    for pool in pools:
        name = f"{pool.namespace}/{pool.name}" if pool.namespace else pool.name
        rows = [[change.location, str(change.value), change.reason] for change in pool.mutations]
        title = click.style(one_line(f"Agent pool {name}"), bold=True, fg="cyan")
        changes = _heading(count(len(rows), "change"), " before it is applied:" if rows else "")
        changes += columns(["PLACE", "VALUE", "REASON"], rows, indent=4) if rows else ""
        yield f"{title}\n\n{changes}\n{_heading('As applied', ':')}{_block(dump_yaml([pool.resource]))}\n"


def unknowns(names: Iterable[str]) -> str:
    """The last line of a plan: what keeps it from being applied."""
    listed = sorted(names)
    # A placeholder is named by its object and field, with a colon between them.
    of_account = [name for name in listed if ":" not in name]
    placeholders = [name for name in listed if ":" in name]
    lines = []
    if of_account:
        lines.append(f"Unknown without --live: {some(of_account, 8)}")
    if placeholders:
        lines.append(f"Unknown without --var, and taken as unset above: {some(placeholders)}")
    return "".join(f"{one_line(line)}\n" for line in lines)
