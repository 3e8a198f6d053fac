"""Encodes the templates and tags of a CreateFleet request, on which the SDK would spend most of a launch's CPU.

A fleet has dozens of launch templates, and an override for each instance type and zone, so hundreds. The SDK validates
and flattens each field, and then percent-encodes all of them twice. `session` installs the hooks, which send the same
form fields.
"""

from functools import lru_cache
from typing import Any
from urllib.parse import quote_plus

from nodeyard.apis.unstructured import Json

_CONFIGS, _TAGS = "LaunchTemplateConfigs", "TagSpecifications"


def encode_fleet_lists_directly(client: Any) -> None:
    client.meta.events.register("provide-client-params.ec2.CreateFleet", _set_aside)
    client.meta.events.register_last("before-call.ec2.CreateFleet", _add_to_body)


def _set_aside(params: Json, context: Json, **_: Any) -> Json:
    context["nodeyard_lists"] = params[_CONFIGS], params.get(_TAGS, ())
    return params | {_CONFIGS: [], _TAGS: []}


def _add_to_body(params: Json, context: Json, **_: Any) -> None:
    """Each field of a template's specification, an override and a tag must be a string or a number."""
    fields = [f"{name}={_quoted(value)}" for name, value in params["body"].items()]
    configs, tagged = context["nodeyard_lists"]
    for number, config in enumerate(configs, 1):
        prefix = f"{_CONFIGS}.{number}"
        fields.append(_encoded(f"{prefix}.LaunchTemplateSpecification", *config["LaunchTemplateSpecification"].items()))
        for position, override in enumerate(config.get("Overrides", ()), 1):
            fields.append(_encoded(f"{prefix}.Overrides.{position}", *override.items()))
    for number, resource in enumerate(tagged, 1):
        prefix = f"TagSpecification.{number}"
        fields.append(_encoded(prefix, ("ResourceType", resource["ResourceType"])))
        fields += [_encoded(f"{prefix}.Tag.{n}", *tag.items()) for n, tag in enumerate(resource["Tags"], 1)]
    params["body"] = "&".join(fields)


# The fleets of a burst mostly have the same templates, overrides and tags.
@lru_cache(2048)
def _encoded(prefix: str, *fields: tuple[str, object]) -> str:
    return "&".join(f"{prefix}.{name}={_quoted(value)}" for name, value in fields)


@lru_cache(4096, typed=True)
def _quoted(value: object) -> str:
    return quote_plus(str(value))
