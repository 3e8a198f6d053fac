"""Writes imported pools to a folder, a file each, without harm to what is there."""

import itertools
import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from nodeyard.cloudprovider.adoption.objectnames import object_name
from nodeyard.cloudprovider.adoption.source import Document
from nodeyard.manifests.formats.writing import dump_manifests
from nodeyard.util.errors import InputError
from nodeyard.util.files import write_atomically

_LONGEST_STEM = 250
_REPORT = "import-report"


def write_pools(pools: Mapping[str, Sequence[Document]], report: str, folder: Path, *, force: bool) -> Path:
    """All files are written aside before any is moved into place, so an error or a full disk changes nothing.

    Return the path of the report. An earlier import's is replaced only with `force`, and otherwise the new one gets a
    number, so that pools can be imported one after another. It is Markdown, which neither kubectl nor `check` reads.
    """
    files = {folder / f"{object_name(name, _LONGEST_STEM)}.yaml": documents for name, documents in pools.items()}
    names = itertools.chain([f"{_REPORT}.md"], (f"{_REPORT}-{number}.md" for number in itertools.count(2)))
    report_file = next(folder / name for name in names if force or not os.path.lexists(folder / name))
    try:
        _reject_existing([path for path in (*files, report_file) if os.path.lexists(path)], force)
        folder.mkdir(parents=True, exist_ok=True)
        contents = {path: dump_manifests(documents).encode() for path, documents in files.items()}
        # As a block of code, it is shown just as it is.
        contents[report_file] = textwrap.indent(report, "    ").encode(errors="backslashreplace")
        # A pool's user data may hold secrets.
        write_atomically(contents, private=True)
    except OSError as error:
        raise InputError(f"cannot write there: {error.strerror}", file=str(folder)) from error
    return report_file


def _reject_existing(existing: list[Path], force: bool) -> None:
    for path in existing:
        if path.is_dir() and not path.is_symlink():
            raise InputError("is a folder; nothing was written", file=str(path), fix="choose another --out")
    if existing and not force:
        others = f", like {len(existing) - 1} more" if len(existing) > 1 else ""
        raise InputError(f"exists{others}; nothing was written", file=str(existing[0]), fix="add --force to overwrite")
