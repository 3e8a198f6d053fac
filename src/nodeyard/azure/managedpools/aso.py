"""Reads the ManagedClustersAgentPool that an AzureASOManagedMachinePool embeds.

CAPZ's CRD takes any object in `spec.resources`. Its controller then applies each one, and only at that point do Azure
Service Operator's CRD and webhooks see it. So an embedded pool is validated here as if it had been submitted alone.
"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from nodeyard.apis.findings import FieldPath, Finding, Source, format_path
from nodeyard.apis.unknown import has_placeholder
from nodeyard.apis.unstructured import Json, dig
from nodeyard.azure.managedpools.asoschema import REMOVED_IN_CAPZ_1_24, VERSIONS, agent_pool_model, agent_pool_spec
from nodeyard.azure.managedpools.declared import DeclaredPool, declare, known_values
from nodeyard.azure.managedpools.rules.declarations import ASO_API_VERSION, ASO_REFERENCE
from nodeyard.capi.mutations import RESOURCES
from nodeyard.capi.names import AGENT_POOL, AKS_GROUP, is_a
from nodeyard.manifests.objects import read_object
from nodeyard.model.managedpools import MachinePoolPair
from nodeyard.rules.manifests import SCHEMA, UNEXPANDED_PLACEHOLDER
from nodeyard.util.wording import quoted

_DATED_VERSION = re.compile(r"v(?:1api)?([0-9]{8})(?:preview)?(?:storage)?")
_CLUSTER_ID = re.compile(r"(?i).*/providers/Microsoft\.ContainerService/managedClusters/[^/]+")


def embedded_pools(source: Source) -> list[tuple[FieldPath, Json]]:
    resources = dig(source.data, *RESOURCES)
    listed = enumerate(resources if isinstance(resources, list) else ())
    return [((*RESOURCES, index), each) for index, each in listed if is_a(each, AKS_GROUP, AGENT_POOL)]


def read_pool(pair: MachinePoolPair) -> DeclaredPool:
    """Reads the first agent pool, which is the MachinePool's. If there is none, everything is unknown."""
    source = pair.infrastructure.source
    at, resource = next(iter(embedded_pools(source)), (RESOURCES, {}))
    version = _version(resource)
    spec, unknown = known_values(
        agent_pool_spec(version if version in VERSIONS else VERSIONS[-1]), resource.get("spec")
    )
    places: dict[FieldPath, FieldPath] = {(): (*at, "spec")}
    if not spec.get("azureName") and "azureName" not in unknown:
        # The operator's defaulting webhook takes the object's name.
        name = dig(resource, "metadata", "name")
        places["azureName",] = (*at, "metadata", "name")
        if isinstance(name, str) and name and not has_placeholder(name):
            spec["azureName"] = name
        else:
            unknown.add("azureName")
    return declare(spec, unknown, source, pair.machine_pool, places)


def admission_findings(pair: MachinePoolPair) -> Iterator[Finding]:
    """What the operator's CRD and webhooks refuse of each embedded agent pool."""
    source = pair.infrastructure.source
    for at, resource in embedded_pools(source):
        version = _version(resource)
        yield from _on_version(source, (*at, "apiVersion"), version)
        if version in VERSIONS:
            yield from _on_schema(source, at, resource, version)
            spec = resource.get("spec")
            _, unknown = known_values(agent_pool_spec(version), spec)
            for key, value in spec.items() if isinstance(spec, dict) else ():
                if key not in unknown:
                    yield from _on_references(source, (*at, "spec", key), value)


def _version(resource: Json) -> str:
    return str(resource.get("apiVersion")).rpartition("/")[2]


def _on_version(source: Source, path: FieldPath, version: str) -> Iterator[Finding]:
    fix = f"write {AKS_GROUP}/v1api20240901, which every CAPZ from 1.21 to 1.24 serves"
    dated = _DATED_VERSION.fullmatch(version)
    if version in REMOVED_IN_CAPZ_1_24:
        yield source.finding(ASO_API_VERSION, path, f"CAPZ no longer serves {version} from 1.24", fix)
    elif version in VERSIONS or has_placeholder(version):
        return
    elif version.removesuffix("storage") in VERSIONS or (dated and f"v1api{dated[1]}" >= VERSIONS[-1]):
        message = f"nodeyard has no schema of {version}, so it reads the pool as {VERSIONS[-1]} and validates no field"
        yield source.finding(ASO_API_VERSION, path, message, fix)
    else:
        yield source.finding(SCHEMA, path, f"no {AGENT_POOL} is served in the version {quoted(version)}", fix)


def _on_schema(source: Source, at: FieldPath, resource: Json, version: str) -> Iterator[Finding]:
    lines: Any = source.lines
    for part in at:
        entry = lines.get(part)
        lines = entry[1] if isinstance(entry, tuple) else {}
    inner = replace(source, first_line=source.line(at), lines=lines, data=resource)
    for finding in read_object(agent_pool_model(version), resource, inner)[1]:
        # The placeholders were reported when the outer object was read.
        if finding.rule != UNEXPANDED_PLACEHOLDER.id:
            yield replace(finding, field=".".join(filter(None, (format_path(at), finding.field))))


def _on_references(source: Source, path: FieldPath, value: Any) -> Iterator[Finding]:
    key = str(path[-1] if isinstance(path[-1], str) else path[-2])
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _on_references(source, (*path, index), item)
    elif not isinstance(value, dict) or key in ("nodeLabels", "tags"):
        return
    elif key == "owner" or key.endswith(("Reference", "References")):
        needed = ("name",) if key == "owner" else ("group", "kind", "name")
        given = tuple(part for part in ("armId", *needed) if value.get(part))
        if given not in (("armId",), needed):
            message = f"{key} must have either armId alone, or {', '.join(needed)}"
            yield source.finding(ASO_REFERENCE, path, message, "refer to the resource in one of the two ways")
        elif key == "owner" and given == ("armId",) and not _CLUSTER_ID.fullmatch(value["armId"]):
            message = "the owner of an agent pool must be a Microsoft.ContainerService/managedClusters resource"
            yield source.finding(ASO_REFERENCE, (*path, "armId"), message, "write the id of the AKS cluster")
    else:
        for inner, item in value.items():
            yield from _on_references(source, (*path, inner), item)
