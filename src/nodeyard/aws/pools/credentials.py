"""Who the function signs in as, from a step's secret and an AWS ProviderConfig. No message quotes a secret."""

import base64
import configparser
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from nodeyard.apis.unstructured import Json, dig
from nodeyard.cloudprovider.adoption.source import CredentialSources, ObjectRef
from nodeyard.util.errors import InputError

_POD_IDENTITIES = (None, "None", "IRSA", "PodIdentity")
_SecretReader = Callable[[Json | None, str], bytes]


@dataclass(frozen=True, repr=False)
class Keys:
    access_key: str
    secret_key: str
    token: str | None = None


@dataclass(frozen=True)
class Role:
    arn: str
    external_id: str | None = field(default=None, repr=False)
    tags: tuple[tuple[str, str], ...] = ()
    transitive_tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class WebIdentity:
    role: str
    token: str | None = field(default=None, repr=False)
    """None stands for the token that is mounted in the pod."""


@dataclass(frozen=True)
class SignIn:
    base: Keys | WebIdentity | None = None
    """None stands for the SDK's usual chain."""
    roles: tuple[Role, ...] = ()


def sign_in_from(sources: CredentialSources) -> SignIn:
    keys = None if sources.step is None else _keys(sources.step, "the step's credentials")
    if not sources.provider_config:
        return SignIn(keys)
    config = _provider_config(sources, sources.provider_config)
    owner, spec = f"{config.kind} {config.name}", sources.look_up(config).get("spec", {})
    roles = tuple(
        _role(entry, f"{owner}: spec.assumeRoleChain[{n}]") for n, entry in enumerate(spec.get("assumeRoleChain") or [])
    )
    secret = partial(_secret, sources, config.namespace)
    return SignIn(keys or _base(spec.get("credentials") or {}, secret, f"{owner}: spec.credentials"), roles)


def _provider_config(sources: CredentialSources, name: str) -> ObjectRef:
    """A namespaced resource never uses the older kind, so one of that name may well be for another account."""
    if sources.namespace is None:
        return ObjectRef("aws.upbound.io/v1beta1", "ProviderConfig", name)
    namespace = sources.namespace if sources.provider_config_kind == "ProviderConfig" else None
    return ObjectRef("aws.m.upbound.io/v1beta1", sources.provider_config_kind, name, namespace)


def _base(credentials: Json, secret: _SecretReader, place: str) -> Keys | WebIdentity | None:
    source = credentials.get("source")
    if source == "Secret":
        return _keys(secret(credentials.get("secretRef"), f"{place}.secretRef"), f"{place}.secretRef")
    if source == "WebIdentity":
        return _web_identity(credentials.get("webIdentity") or {}, secret, f"{place}.webIdentity")
    if source not in _POD_IDENTITIES:
        raise InputError(f"{place}.source is {source}, which only the provider can use; give the step credentials")
    return None


def _web_identity(settings: Json, secret: _SecretReader, place: str) -> WebIdentity:
    role = _role(settings, place).arn
    if dig(settings, "tokenConfig", "source") != "Secret":
        return WebIdentity(role)
    token = secret(dig(settings, "tokenConfig", "secretRef"), f"{place}.tokenConfig.secretRef")
    return WebIdentity(role, token.decode(errors="replace").strip())


def _role(entry: Json, place: str) -> Role:
    if not entry.get("roleARN"):
        raise InputError(f"{place}.roleARN is missing")
    tags = tuple((tag["key"], tag["value"]) for tag in entry.get("tags") or [])
    return Role(entry["roleARN"], entry.get("externalID"), tags, tuple(entry.get("transitiveTagKeys") or []))


def _secret(sources: CredentialSources, own_namespace: str | None, reference: Json | None, place: str) -> bytes:
    """As in the provider, a configuration in a namespace reads Secrets only there, whatever its reference says."""
    namespace, name, key = own_namespace or dig(reference, "namespace"), dig(reference, "name"), dig(reference, "key")
    if not (namespace and name and key):
        raise InputError(f"{place} needs a namespace, a name and a key")
    value = dig(sources.look_up(ObjectRef("v1", "Secret", name, namespace)), "data", key)
    if not value:
        raise InputError(f"{place}: Secret {namespace}/{name} has no key {key}")
    return base64.b64decode(value)


def _keys(ini: bytes, place: str) -> Keys:
    try:
        profile = _default_profile(ini.decode("utf-8-sig"))
        return Keys(profile["aws_access_key_id"], profile["aws_secret_access_key"], profile.get("aws_session_token"))
    except (configparser.Error, UnicodeDecodeError, KeyError):
        # The parser's own message would quote the secret.
        wanted = "an INI profile [default] with aws_access_key_id and aws_secret_access_key"
        raise InputError(f"{place} must be {wanted}") from None


def _default_profile(ini: str) -> dict[str, str]:
    """As Crossplane's AWS provider reads it: in any case and indentation, with or without quotes and a header."""
    profiles = configparser.ConfigParser(
        interpolation=None, strict=False, default_section="", inline_comment_prefixes=("#", ";")
    )
    profiles.read_file(["[default]", *(line.strip() for line in ini.splitlines())])
    return {
        key: value.strip("\"'")
        for name in profiles.sections()
        if name.lower() == "default"
        for key, value in profiles[name].items()
        if value
    }
