"""A diff as a comment on a pull request, in GitHub's Markdown. Users' text can neither format it nor mention anyone."""

import re
from collections.abc import Iterable, Iterator

from nodeyard.apis.findings import Finding
from nodeyard.cli.output.console import printable
from nodeyard.cli.output.diffs import wording
from nodeyard.cli.output.diffs.sections import Section, sections
from nodeyard.cli.output.findings import one_line
from nodeyard.planning.diff.result import ClusterDiff, Diff, PoolDiff
from nodeyard.util.wording import count

# This lets a workflow find its earlier comment.
_MARK = "<!-- nodeyard diff -->"
# GitHub rejects a comment of more than 65,536 characters.
_MOST_BYTES = 64_000
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!$]")
# This matches a mention, a reference to an issue, and the two starts of a bare link.
_LINKED = re.compile(r"(?<!\w)@(?=\w)|#(?=\d)|:(?=//)|\bwww(?=\.)")


def markdown_report(diff: Diff, *, show_user_data: bool) -> str:
    headline = wording.summary(diff) + _plain(wording.unexamined(diff))
    head = [_MARK, f"### nodeyard diff\n\n**{headline}**", *_overview(diff)]
    blocks = [block for cluster in diff.clusters for block in _cluster(cluster, show_user_data)]
    return "\n\n".join(_fitting([*head, *blocks])) + "\n"


def _fitting(blocks: Iterable[str]) -> Iterator[str]:
    room, left_out = _MOST_BYTES, 0
    for block in blocks:
        size = len(block.encode()) + 2
        if size > room:
            left_out += 1
        else:
            room -= size
            yield block
    if left_out:
        yield f"**{count(left_out, 'part')} omitted to fit a comment.** Run `nodeyard diff` to see all."


def _overview(diff: Diff) -> Iterator[str]:
    pools = [pool for cluster in diff.clusters for pool in wording.changed_pools(cluster)]
    if len(pools) > 1:
        rows = [
            (_code("/".join(filter(None, (pool.cluster, pool.name))), in_table=True), _action(pool)) for pool in pools
        ]
        yield _table(("NodePool" if wording.noun(diff) == "NodePool" else "Pool", "Action"), rows)


def _cluster(cluster: ClusterDiff, show_user_data: bool) -> Iterator[str]:
    if cluster.name:
        yield f"#### Cluster {_code(cluster.name)}\n\n{wording.summary(Diff((cluster,)))}"
    for upgrade in cluster.upgrades:
        rows = "\n".join(f"- {label}: {_plain(text)}" for label, text in wording.upgrade_details(upgrade))
        yield f"##### {_plain(wording.upgrade_title(upgrade))}\n\n{rows}"
    if cluster.findings:
        yield "\n".join(map(_finding, cluster.findings))
    for section in sections(cluster):
        yield "\n\n".join(_section(section))
        for title, text in wording.text_diffs(section.content, show_user_data=show_user_data):
            yield _plain(title) + (f":\n\n{_fenced(text)}" if text else "")
    if cluster.price:
        yield _plain(wording.price(cluster.price))
    yield from (f"<sub>{_plain(sentence)}</sub>" for sentence in wording.assumptions(cluster))


def _section(section: Section) -> Iterator[str]:
    names, aside, pool = section
    yield f"##### {', '.join(map(_code, names))}: {_action(pool)}" + (f" ({_plain(aside)})" if aside else "")
    rows = [
        (
            _code(wording.subject(change), in_table=True),
            *(_code(value, in_table=True) for value in wording.values(change) or ("", "")),
            f"**{wording.replaces_label(pool, change)}**: {_plain(change.reason)}",
        )
        for change in pool.changes
    ]
    if rows:
        yield _table(("Field", "Old", "New", "Nodes"), rows)
    details = [
        f"- {label}: {_plain(text)}" if label else f"  - {_plain(text)}" for label, text in wording.details(pool)
    ]
    if details:
        yield "\n".join(details)


def _action(pool: PoolDiff) -> str:
    return f"**{pool.action}**" if pool.action in ("replace", "delete") else pool.action


def _finding(finding: Finding) -> str:
    place = ":".join(str(part) for part in (finding.file, finding.line) if part)
    parts = (f"- **{finding.severity}**", _code(finding.rule), _code(place), _code(finding.object or ""))
    fix = f" Fix: {_plain(finding.fix)}" if finding.fix else ""
    return f"{' '.join(filter(None, parts))}: {_plain(finding.message)}.{fix}"


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ("---",) * len(head), *rows))


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _LINKED.sub("\\g<0>\u200b", one_line(text)))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str, *, in_table: bool = False) -> str:
    text = one_line(text)
    # A table is cut into cells before code spans are read.
    text = re.sub(r"(\\*)\|", r"\1\1\\|", text) if in_table else text
    ticks = _ticks(text, 1)
    pad = " " if "`" in text else ""
    return f"{ticks}{pad}{text}{pad}{ticks}" if text else ""


def _fenced(text: str) -> str:
    fence = _ticks(text, 3)
    return f"{fence}diff\n{printable(text.expandtabs())}\n{fence}"
