"""Compares what nodeyard does not model: the files and objects that were skipped.

Only a digest of each is known, so a difference means that nodes may be replaced, and no more. `pools.py` compares the
NodePools, and `clusterapi/pools.py` the pools of Cluster API.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

from nodeyard.apis.findings import Finding
from nodeyard.apis.skipped import Skipped, by_place
from nodeyard.planning.diff.sides import Side
from nodeyard.rules.diff import NOT_COMPARED


def changed_skipped(old: Side, new: Side) -> tuple[Skipped, ...]:
    """What was skipped and differs between the sides. An entry that both have is given as the new side has it."""
    before, after = old.plan.skipped, new.plan.skipped
    added, removed = _only_in(after, before), _only_in(before, after)
    if not (added or removed):
        return _moved(before, after)
    edited = {_short_name(entry) for entry in added}
    return by_place([*added, *(entry for entry in removed if _short_name(entry) not in edited)])


def change_warning(entry: Skipped) -> Finding:
    message = f"{entry.object or 'this file'} differs between the sides and was not examined, so it may replace nodes"
    fix = "review it by hand" if entry.object else "compare the rendered manifests, or review it by hand"
    return Finding(NOT_COMPARED.id, NOT_COMPARED.severity, message, fix, entry.file, None, entry.object)


def file_that_may_hold(name: str, old: Side, new: Side) -> str | None:
    """A skipped file of the new side that an object of this name may have gone into, in place of being deleted."""
    skipped_before = {_short_name(entry) for entry in old.plan.skipped}
    texts = new.planner.manifests.texts if new.planner else {}
    written = re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])")
    for entry in _only_in(new.plan.skipped, old.plan.skipped):
        is_new = _short_name(entry) not in skipped_before
        if entry.may_hold_anything and (is_new or written.search(texts.get(entry.file or "", ""))):
            return entry.file
    return None


def _short_name(entry: Skipped) -> str:
    """The sides are in different folders or revisions, so a file's whole path cannot identify it."""
    return entry.object or PurePath((entry.file or "").rpartition(":")[2]).name


def _only_in(these: Sequence[Skipped], others: Sequence[Skipped]) -> list[Skipped]:
    unmatched = Counter((entry.object, entry.digest) for entry in others)
    found = []
    for entry in these:
        unmatched[entry.object, entry.digest] -= 1
        if unmatched[entry.object, entry.digest] < 0:
            found.append(entry)
    return found


def _moved(before: Sequence[Skipped], after: Sequence[Skipped]) -> tuple[Skipped, ...]:
    """The files whose content was elsewhere before, as when the patches of two overlays change places."""
    old_places = _by_relative_path(before)
    return tuple(entry for place, entry in _by_relative_path(after).items() if place not in old_places)


def _by_relative_path(entries: Sequence[Skipped]) -> dict[tuple[tuple[str, ...], str], Skipped]:
    files = [entry for entry in entries if entry.object is None]
    paths = [PurePath((entry.file or "").rpartition(":")[2]).parts for entry in files]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return {(path[shared:], entry.digest): entry for path, entry in zip(paths, files, strict=True)}
