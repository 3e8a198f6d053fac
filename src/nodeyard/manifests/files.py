"""Paths into text: files and standard input, in whatever encoding they were saved."""

import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis.findings import Finding
from nodeyard.manifests.dumps import Dump, is_dump, read_dump
from nodeyard.manifests.limits import MAX_FILE_BYTES, MAX_SEPARATORS, STREAMED_FROM_BYTES
from nodeyard.util.errors import InputError

_GZIP = b"\x1f\x8b"
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
STDIN = "<stdin>"
# After the name of a kustomization or Chart.yaml, this suffix names what that renders to.
RENDERED = " (rendered)"
# What `plan` prints starts in this way. It has no limit on its size, since `diff` must read whatever `plan` saves.
_SAVED_PLAN = re.compile(r"\W{0,20}formatVersion\W{1,4}\d+\W{1,20}assumed\b")


class Unread(Struct, frozen=True):
    """Why a file that was found in a folder is not read as a manifest."""

    reason: str
    fix: str | None = None
    # This is the folder of the chart that the file is part of.
    chart: str | None = None
    # A patch is for these kinds. An empty name stands for any kind.
    targets: tuple[str, ...] = ()
    # A note is given even if the file has nothing to do with nodes.
    noted: bool = False
    line: int | None = None
    # Whoever made the text knows that it may describe nodes, whatever words it holds.
    relevant: bool = False
    # This names the part of the file that was not read, such as a Terraform resource.
    object: str | None = None
    # The file is meant as a manifest and is broken, so it is reported as an error.
    is_error: bool = False


class Text(Struct, frozen=True):
    # Findings give the file this name.
    file: str
    content: str
    # If this is set, the file was found in a folder, and not asked for by name.
    walked: bool = False
    # This is set if the file is not a manifest as it stands.
    unread: Unread | None = None
    # If the content was generated from the file, this holds the file's line for each line of the content.
    rows: tuple[int, ...] = ()
    # With `rows`, this is the file as it is written, if excerpts and suppressing comments may be taken from it.
    written: str | None = None
    # These were found while the content was generated.
    findings: tuple[Finding, ...] = ()
    # These objects, each as `Kind/name`, deploy paths of the repository which are read in their place.
    followed: frozenset[str] = frozenset()
    # A large dump of a cluster has its items here, and no content.
    dump: Dump | None = None

    def line_in_file(self, line: int) -> int:
        return self.rows[min(line, len(self.rows)) - 1] if self.rows else line

    @property
    def is_saved_plan(self) -> bool:
        return _SAVED_PLAN.match(self.content) is not None


def read_text(given: str) -> Text:
    """One file, or with `-` standard input."""
    if given == "-":
        return _read_input(sys.stdin.buffer, STDIN)
    path = Path(given)
    with _opened(path, str(path)) as stream:
        return _read_input(stream, _name(path))


def _name(path: Path) -> str:
    """A file's name need not be UTF-8, and JSON must be."""
    return os.fsencode(path).decode(errors="backslashreplace")


def read_if_text(path: str) -> str:
    """Empty for a binary file, and for one that cannot be opened: a private key must not stop a check."""
    try:
        with open(path, "rb") as stream:  # noqa: PTH123 - a Path for each file of a large repository takes too long
            head = stream.read(4096)
            rest = stream.read(MAX_FILE_BYTES) if len(head) == 4096 and "\0" not in _decoded(head) else b""
    except OSError:
        return ""
    text = _decoded(head + rest)
    return "" if "\0" in text[:4096] else text


@contextmanager
def _opened(path: Path | str, file: str) -> Iterator[IO[bytes]]:
    try:
        with open(path, "rb") as stream:  # noqa: PTH123
            yield stream
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=file, fix="check the path") from None


def read_file(path: Path, most_bytes: int = MAX_FILE_BYTES) -> str:
    with _opened(path, str(path)) as stream:
        return decode_text(stream.read(most_bytes + 1), str(path), most_bytes)


def read_found(path: str, file: str) -> Text | None:
    """A manifest that was found in a folder, and that findings call `file`. It is None for a saved plan."""
    with _opened(path, file) as stream:
        # Asking for all that the limit allows would allocate as much.
        content = stream.read(2**16)
        if is_dump(_decoded(content[:400])):
            stream.seek(0)
            return replace(_read_input(stream, file), walked=True)
        content += stream.read(MAX_FILE_BYTES) if len(content) == 2**16 else b""
    return None if _is_saved_plan(content) else Text(file, decode_text(content, file), walked=True)


def read_if_gzipped_dump(path: str, file: str) -> Text | None:
    """A gzip file that was found in a folder is read only if it holds a list that kubectl printed."""
    with _opened(path, file) as stream:
        try:
            head = zlib.decompressobj(wbits=_GZIP_FORMAT).decompress(stream.read(2**16), 400)
        except zlib.error:
            return None
        stream.seek(0)
        return replace(_read_input(stream, file), walked=True) if is_dump(_decoded(head)) else None


def _read_input(stream: IO[bytes], file: str) -> Text:
    head = stream.read(STREAMED_FROM_BYTES)
    if not head.startswith(_GZIP):
        return _read_rest(head, stream, file)
    import gzip

    try:
        with gzip.open(_rejoined(head, stream)) as unzipped:
            return _read_rest(unzipped.read(STREAMED_FROM_BYTES), cast(IO[bytes], unzipped), file)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("is a gzip file that is damaged or cut short", file=file, fix="save it again") from None


def _read_rest(head: bytes, stream: IO[bytes], file: str) -> Text:
    if len(head) == STREAMED_FROM_BYTES and is_dump(_decoded(head[:400])):
        text = io.TextIOWrapper(_rejoined(head, stream), json.detect_encoding(head), errors="replace")
        return Text(file, "", dump=read_dump(text, file))
    content = head + stream.read(MAX_FILE_BYTES + 1 - len(head)) if len(head) == STREAMED_FROM_BYTES else head
    return Text(file, _decoded(content + stream.read()) if _is_saved_plan(content) else decode_text(content, file))


class _Rejoined(io.RawIOBase):
    """A stream with what was read from it put back in front, since a pipe cannot be rewound."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)


def _rejoined(head: bytes, rest: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Rejoined(head, rest))


def _is_saved_plan(content: bytes) -> bool:
    return _SAVED_PLAN.match(_decoded(content[:400])) is not None


def decode_text(content: bytes, file: str, most_bytes: int = MAX_FILE_BYTES) -> str:
    """Bytes as text with LF line ends, if they are within the limits."""
    if len(content) > most_bytes:
        raise InputError(f"is larger than the limit of {most_bytes // 2**20} MiB", file=file, fix="split it")
    text = _decoded(content)
    if len(text) > MAX_SEPARATORS and sum(map(text.count, ("\n", ",", "- ", "[", "{"))) > MAX_SEPARATORS:
        message = f"is past the limit of {MAX_SEPARATORS:,} lines, list items, commas and opening brackets"
        raise InputError(message, file=file, fix="split it")
    return text


def _decoded(content: bytes) -> str:
    """Bad bytes are replaced, since they do no harm in a comment. `characters.py` finds them in values."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    # Files joined with `cat` keep a byte order mark at the start of each.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
