"""Encodes the overrides of a CreateFleet request without the SDK, which would spend most of a launch's CPU on them.

A fleet has an override for each instance type and zone, so hundreds. The SDK validates and flattens each field, and
then percent-encodes all of them twice. `session` installs the hooks, which send the same form fields.
"""

from functools import lru_cache
from typing import Any
from urllib.parse import quote_plus, urlencode

from nodeyard.apis.unstructured import Json

_OVERRIDES = "nodeyard_overrides"
_quoted = lru_cache(4096)(quote_plus)


def encode_overrides_directly(client: Any) -> None:
    client.meta.events.register("provide-client-params.ec2.CreateFleet", _set_aside)
    client.meta.events.register_last("before-call.ec2.CreateFleet", _add_to_body)


def _set_aside(params: Json, context: Json, **_: Any) -> Json:
    configs = [dict(config) for config in params["LaunchTemplateConfigs"]]
    context[_OVERRIDES] = [config.pop("Overrides", ()) for config in configs]
    return params | {"LaunchTemplateConfigs": configs}


def _add_to_body(params: Json, context: Json, **_: Any) -> None:
    """Each field of an override must be a string or a number."""
    fields = [urlencode(params["body"])]
    for config, overrides in enumerate(context[_OVERRIDES], 1):
        for position, override in enumerate(overrides, 1):
            prefix = f"LaunchTemplateConfigs.{config}.Overrides.{position}"
            fields += [f"{prefix}.{name}={_quoted(str(value))}" for name, value in override.items()]
    params["body"] = "&".join(fields)
