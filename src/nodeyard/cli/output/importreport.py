"""What `import` says beside its manifests: the old nodes beside the new, and the warnings."""

import json

import click

from nodeyard.adoption.comparison import Comparison
from nodeyard.cli.output.columns import columns
from nodeyard.cli.output.findings import one_line
from nodeyard.engine.importing import ImportResult, ImportWarning
from nodeyard.model.plan import FORMAT_VERSION

_METHOD = "Allocatable is estimated, and prices are list prices of one node, from the embedded catalogue.\n"
_OBSERVE_ONLY = "No node changes while the objects are observe-only: new is what they say, read by themselves.\n"
_MOST_NAMED = 3


def report_text(result: ImportResult) -> str:
    tables = [_table(comparison) for comparison in result.comparisons]
    method = _METHOD + (_OBSERVE_ONLY if any(each.kind == "MachinePool" for each in result.comparisons) else "")
    pools = {each.pool for each in result.comparisons}
    warnings = "".join(_warning(each, pools) for each in result.warnings)
    return "\n".join([*tables, *([method] if tables else []), warnings])


def report_json(result: ImportResult) -> str:
    comparisons = [
        {"pool": each.pool, "kind": each.kind, "name": each.name, "rows": [row._asdict() for row in each.rows]}
        for each in result.comparisons
    ]
    warnings = [
        {
            "rule": each.finding.rule,
            "severity": each.finding.severity,
            "objects": each.objects,
            "field": each.finding.field,
            "message": each.finding.message,
            "fix": each.finding.fix,
        }
        for each in result.warnings
    ]
    return json.dumps({"formatVersion": FORMAT_VERSION, "comparisons": comparisons, "warnings": warnings}, indent=2)


def _table(comparison: Comparison) -> str:
    """The new is under the old and not to its right, since a row of labels or disks fills a terminal by itself."""
    rows: list[tuple[str, str, str]] = []
    for subject, old, new in comparison.rows:
        rows += [(subject, "both", old)] if old == new else [(subject, "old", old), ("", "new", new)]
    title = one_line(f"{comparison.pool} becomes {comparison.kind} {comparison.name}")
    return f"{title}\n{click.unstyle(columns((), rows))}"


def _warning(warning: ImportWarning, pools: set[str]) -> str:
    finding = warning.finding
    subject = f"{', '.join(warning.objects)}: " if warning.objects else ""
    if (
        len(warning.objects) == len(pools) > _MOST_NAMED
        and {each.partition("/")[2] for each in warning.objects} == pools
    ):
        subject = f"all {len(pools)} pools: "
    fix = f"  fix: {one_line(finding.fix)}\n" if finding.fix else ""
    return f"{one_line(f'{finding.severity}: {subject}{finding.message} [{finding.rule}]')}\n{fix}"
