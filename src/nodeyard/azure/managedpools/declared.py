"""An agent pool as a manifest declares it: the typed pool, what is unknown of it, and where each field was written.

Both of CAPZ's kinds end as a ManagedClustersAgentPool, so both are read into its spec, and every rule names fields as
that spec does. A value that the schema rejects, or that holds a placeholder, is left out and recorded as unknown. A
rule about a value therefore needs no guard, and a rule about an absent one asks `knows`. Read `capz.py` and `aso.py`
next, which fill it.
"""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Struct

from nodeyard.apis.findings import FieldPath, Finding, Source
from nodeyard.apis.unstructured import Json, dig
from nodeyard.azure.managedpools.schema import PATCHES
from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.manifests.decoding import Report, decode
from nodeyard.model.managedpools import REPLICAS, VERSION, MachinePool
from nodeyard.rules.rule import Rule, Severity

# This stands among the unknown fields if nothing of the spec could be read.
EVERYTHING = ""


class DeclaredPool(Struct, frozen=True, kw_only=True):
    pool: AgentPool
    spec: Json
    # These fields of the spec are unknown, in whole or in part.
    unknown: frozenset[str]
    source: Source
    machine_pool: MachinePool
    # For paths in the spec, these are the paths in the manifest. The empty path is always among them.
    places: Mapping[FieldPath, FieldPath]

    def knows(self, *fields: str) -> bool:
        return self.unknown.isdisjoint((EVERYTHING, *fields))

    def place(self, field: str | FieldPath) -> FieldPath:
        path = (field,) if isinstance(field, str) else field
        length = next(length for length in range(len(path), -1, -1) if path[:length] in self.places)
        found = self.places[path[:length]]
        return found if PATCHES in found else found + path[length:]

    def written(self, field: str | FieldPath) -> str:
        """The name that the user's kind has for a field."""
        place = self.place(field)
        own_name = field if isinstance(field, str) else field[-1]
        return str(own_name if PATCHES in place else place[-1])

    def finding(
        self, rule: Rule, field: str | FieldPath, message: str, fix: str, severity: Severity | None = None
    ) -> Finding:
        source, path = self.source, self.place(field)
        if field == "count" and self.machine_pool.replicas is not None:
            source, path = self.machine_pool.source, REPLICAS
        elif field == "orchestratorVersion" and self.machine_pool.version:
            source, path = self.machine_pool.source, VERSION
        return source.finding(rule, path, message, fix, severity=severity)


def known_values(schema: Any, data: object) -> tuple[Json, set[str]]:
    """Returns what the schema accepts of `data`, and the names of the fields in which something is unknown."""
    if not isinstance(data, dict):
        return {}, {EVERYTHING}
    report = Report(lenient=True)
    decode(schema, data, report)
    known = _without(data, {*report.placeholders, *report.unknown_fields}, ())
    return known, {str(path[0]) for path in report.placeholders}


def _without(value: Any, paths: Collection[FieldPath], at: FieldPath) -> Any:
    if isinstance(value, dict):
        kept = ((key, item) for key, item in value.items() if item is not None and (*at, key) not in paths)
        return {key: _without(item, paths, (*at, key)) for key, item in kept}
    if isinstance(value, list):
        # A list that lost an item would shift the places of the others, so an unknown item reads as an empty one.
        return [
            "" if (*at, index) in paths else _without(item, paths, (*at, index)) for index, item in enumerate(value)
        ]
    return value


def declare(
    spec: Json, unknown: set[str], source: Source, machine_pool: MachinePool, places: Mapping[FieldPath, FieldPath]
) -> DeclaredPool:
    """As CAPZ does, this takes the count and the version from the MachinePool."""
    spec, unknown = dict(spec), set(unknown)
    version = machine_pool.version and machine_pool.version.removeprefix("v")
    for field, value, path in (("count", machine_pool.replicas, REPLICAS), ("orchestratorVersion", version, VERSION)):
        if machine_pool.source.is_unknown(path):
            spec.pop(field, None)
            unknown.add(field)
        elif value not in (None, ""):
            spec[field] = value
            unknown.discard(field)
    pool = AgentPool.of(spec.get("azureName", ""), _arm_properties(spec))
    return DeclaredPool(
        pool=pool, spec=spec, unknown=frozenset(unknown), source=source, machine_pool=machine_pool, places=places
    )


def _arm_properties(spec: Json) -> Json:
    properties = {key: value for key, value in spec.items() if key != "virtualMachineNodesStatus"}
    for key, reference in spec.items():
        if key.endswith("Reference"):
            name = key.removesuffix("Reference").removesuffix("ID")
            properties[f"{name}ID"] = reference.get("armId") or reference.get("name") or key
    for key in ("availabilityZones", "nodeTaints"):
        properties[key] = [each for each in spec.get(key, ()) if each]
    if scale := dig(spec, "virtualMachinesProfile", "scale"):
        # The previews list several sizes for each entry, of which AKS takes the first that is available.
        entries = {
            key: [{"size": next(iter(each.get("sizes", ())), None), **each} for each in listed if each]
            for key, listed in scale.items()
        }
        properties["virtualMachinesProfile"] = {"scale": entries}
        if any(entries.values()):
            properties.pop("count", None)
    return properties
