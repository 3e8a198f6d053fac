"""Converts an agent pool's properties into the spec of Azure Service Operator's ManagedClustersAgentPool.

The two are nearly the same, so the schema that `check` applies drives the conversion, and any other field or value
becomes a conversion warning. Read `importing/clusterapi.py` next, which wraps the spec.
"""

from typing import Any

from msgspec import inspect

from nodeyard.apis.unstructured import Json
from nodeyard.azure.managedpools.asoschema import agent_pool_spec as spec_schema
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings

API_VERSION = "v1api20250801"
# These fields of the spec are not taken from the agent pool's properties.
_APART = ("azureName", "owner", "count", "orchestratorVersion", "operatorSpec", "virtualMachineNodesStatus")
_ARM_NAMES = {
    "applicationSecurityGroupsReferences": "applicationSecurityGroups",
    "sourceResourceReference": "sourceResourceId",
}


def _rule(kind: inspect.Type) -> Any:
    match kind:
        case (
            inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, *_)) | inspect.VarTupleType(item_type=inner)
        ):
            return _rule(inner)
        case inspect.LiteralType(values=values):
            return values
        case inspect.IntType(ge=int(least), le=most):
            return range(least, 2**31 if most is None else most + 1)
        case inspect.StructType(fields=fields):
            return dict(_entry(each.name, each.type) for each in fields)
    return None


def _entry(name: str, kind: inspect.Type) -> tuple[str, Any]:
    if name.endswith(("Reference", "References")):
        return _ARM_NAMES.get(name, name.replace("Reference", "ID")), name
    return name, _rule(kind)


# The schema lists what that version takes, under ARM's names. None allows any value, and a tuple or a range lists the
# allowed values. A table describes an object or a list of objects. A string names the reference that an id becomes.
SCHEMA: Json = {
    key: rule for key, rule in _rule(inspect.type_info(spec_schema(API_VERSION))).items() if key not in _APART
}


def with_canonical_enumerations(value: Any, rule: Any = SCHEMA) -> Any:
    """Returns an agent pool's properties with each enumeration in the schema's letter case, which ARM ignores."""
    if isinstance(rule, tuple) and isinstance(value, str):
        return next((allowed for allowed in rule if allowed.lower() == value.lower()), value)
    if isinstance(rule, dict) and isinstance(value, list):
        return [with_canonical_enumerations(item, rule) for item in value]
    if isinstance(rule, dict) and isinstance(value, dict):
        return {key: with_canonical_enumerations(item, rule.get(key)) for key, item in value.items()}
    return value


def agent_pool_spec(properties: Json, warnings: ConversionWarnings) -> Json:
    return _convert(properties, SCHEMA, "", warnings)


def _convert(data: Json, schema: Json, prefix: str, warnings: ConversionWarnings) -> Json:
    warnings.rest(data, schema, prefix=prefix)
    spec: Json = {}
    for key in sorted(data.keys() & schema.keys()):
        value, rule = data[key], schema[key]
        if value in (None, ""):
            continue
        if isinstance(rule, str):
            spec[rule] = [{"armId": each} for each in value] if isinstance(value, list) else {"armId": value}
        elif isinstance(rule, dict):
            spec[key] = _nested(value, rule, f"{prefix}{key}.", warnings)
        elif rule is None or value in rule:
            spec[key] = dict(sorted(value.items())) if isinstance(value, dict) else value
        else:
            warnings.dropped(prefix + key, f"Azure Service Operator does not allow the value {value}")
    return spec


def _nested(value: Any, schema: Json, prefix: str, warnings: ConversionWarnings) -> Any:
    if isinstance(value, list):
        return [_convert(item, schema, prefix, warnings) for item in value]
    return _convert(value, schema, prefix, warnings)
