"""Reads a launch template's user data, whichever image family it is for. The text itself tells the family."""

import base64
import gzip
import io
import re
import zlib
from dataclasses import dataclass

from msgspec.structs import replace

from nodeyard.aws.families import mime
from nodeyard.aws.families.al2023 import NODE_CONFIG
from nodeyard.aws.userdata.bootsettings import BootSettings, Unread
from nodeyard.aws.userdata.bottlerocket import read_bottlerocket
from nodeyard.aws.userdata.eksctl import read_eksctl
from nodeyard.aws.userdata.nodeadm import read_node_configs
from nodeyard.aws.userdata.scripts import read_powershell, read_scripts, report_mentions
from nodeyard.manifests.limits import MAX_USER_DATA_BYTES

_GZIP = b"\x1f\x8b"
_NODE_CONFIG = re.compile(r"""^[ \t{]*+["']?apiVersion["']?:\s*+["']?node\.eks\.aws/""", re.MULTILINE)
_TOML = re.compile(r"^[ \t]*+(?:\[[ \t]*+settings[.\] ]|settings\.)", re.MULTILINE)


@dataclass(frozen=True)
class ReadUserData:
    text: str | None
    settings: BootSettings
    rest: str | None
    """The text without the settings that it held as data, or None if nothing else is in it. Scripts are kept whole."""
    family: str | None = None
    """The family for which Karpenter can write the cluster's part of this text, if the text shows one."""


def read_boot_settings(text: str) -> BootSettings:
    return read_text(text).settings


def decoded(encoded: str) -> str | None:
    """Undo base64 and gzip, as cloud-init does. Return None if the result is not text, or is too long to read."""
    try:
        raw = base64.b64decode(encoded)
        if raw.startswith(_GZIP):
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MAX_USER_DATA_BYTES + 1)
        return raw.decode() if len(raw) <= MAX_USER_DATA_BYTES else None
    except (ValueError, OSError, EOFError, zlib.error):
        return None


def read_text(text: str, family: str | None = None) -> ReadUserData:
    """`family` is that of the image, if it is known. What is written for another family then has no effect."""
    settings = BootSettings()
    is_mime = text.lstrip().lower().startswith(("mime-version:", "content-type:"))
    if not is_mime and not text.startswith("#!"):
        if "<powershell>" in text.lower():
            read_powershell(text, settings)
            return ReadUserData(text, settings, text)
        if family == "Bottlerocket" or (family is None and _TOML.search(text)):
            rest = read_bottlerocket(text, settings)
            return ReadUserData(text, settings, rest, "Bottlerocket")
    read = mime.read(text, _bare_type)
    if not read.problems:
        return _read_parts(text, list(read.content), is_mime, family)
    if parts := _as_cloud_init_reads(text):
        # Karpenter refuses the text as it stands, so it is written anew.
        found = _read_parts(mime.archive(parts), parts, is_mime, family)
        return ReadUserData(text, found.settings, found.rest, found.family)
    settings.unread.append(Unread(read.problems[0].row, f"what it says, since {read.problems[0].message}"))
    return ReadUserData(text, settings, text)


def _as_cloud_init_reads(text: str) -> list[mime.Part]:
    """cloud-init uses `email`, which does without the blank line after a part's headers and the closing boundary."""
    import email

    text, parts, position = text.replace("\r", ""), [], 0
    try:
        messages = list(email.message_from_string(text).walk())
    except RecursionError:
        return []
    for message in messages:
        body = message.get_payload()
        if isinstance(body, str) and message.get_content_maintype() != "multipart" and "Content-Type" in message:
            position = max(text.find(body, position), position)
            headers = tuple((name, str(value)) for name, value in message.items())
            parts.append(mime.Part(headers, body, text.count("\n", 0, position) + 1))
    return parts


def _bare_type(text: str) -> str:
    if text.startswith("#cloud-config"):
        return "text/cloud-config"
    return NODE_CONFIG if not text.startswith("#!") and _NODE_CONFIG.search(text) else mime.SHELL_SCRIPT


def _read_parts(text: str, written: list[mime.Part], is_mime: bool, family: str | None) -> ReadUserData:
    settings = BootSettings()
    parts = [_plain(part, settings) for part in written]
    configs = [part for part in parts if part.media_type == NODE_CONFIG and family != "AL2"]
    scripts = [part for part in parts if part not in configs and _is_script(part)]
    rests = iter(read_node_configs(configs, settings))
    joins = read_scripts(scripts, settings, has_bootstrap=family != "AL2023")
    for part in parts:
        if part not in configs and part not in scripts and not read_eksctl(part, settings):
            for row, line in enumerate(part.body.split("\n"), part.row):
                report_mentions(line.partition("#")[0], row, settings)
    bodies = [next(rests) if part in configs else part.body for part in parts]
    kept = [replace(part, body=body) for part, body in zip(parts, bodies, strict=True) if body is not None]
    rest = text if kept == written else None if not kept else mime.archive(kept) if is_mime else kept[0].body
    return ReadUserData(text, settings, rest, "AL2023" if configs and not joins else None)


def _is_script(part: mime.Part) -> bool:
    return part.media_type in ("text/x-shellscript", "text/cloud-boothook") or part.body.startswith("#!")


def _plain(part: mime.Part, settings: BootSettings) -> mime.Part:
    """nodeadm takes a NodeConfig in base64 even without the header that says so."""
    is_bare_base64 = part.media_type == NODE_CONFIG and re.fullmatch(r"[A-Za-z0-9+/=\n]++", part.body)
    if part.header("Content-Transfer-Encoding").lower() != "base64" and not is_bare_base64:
        return part
    if (body := decoded(part.body)) is None:
        settings.unread.append(Unread(part.row, "what a MIME part says, since it is not text"))
        return part
    headers = tuple(pair for pair in part.headers if pair[0].lower() != "content-transfer-encoding")
    return mime.Part(headers, body.replace("\r", ""), part.row)
