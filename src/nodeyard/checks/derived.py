"""Drops the findings that only follow from another finding, so that one cause is reported once.

Rules run independently, which keeps each of them simple, so a value that the schema rejects can trip several. This pass
compares findings by file, object and field, and keeps the one that names the cause. `checks/runner.py` calls it.
"""

from collections.abc import Collection

from nodeyard.apis.findings import Finding
from nodeyard.checks.registry import rules_by_id
from nodeyard.rules.facts import SELECTOR_MATCHES_NOTHING
from nodeyard.rules.manifests import DUPLICATE_KEY, SCHEMA
from nodeyard.rules.nodepool import NODE_CLASS_KIND

_OF_THE_TEXT = (SCHEMA.id, DUPLICATE_KEY.id)


def without_derived(findings: Collection[Finding]) -> list[Finding]:
    errors = [f for f in findings if f.severity == "error" and f.field]
    rejected = {(f.file, f.object, f.field) for f in errors if f.rule == SCHEMA.id}
    never_found = (f for f in errors if rules_by_id()[f.rule].rejects_in_any_account)
    impossible = {(f.file, f.object, str(f.field).partition(".values[")[0]) for f in never_found}

    def is_derived(finding: Finding) -> bool:
        place = finding.file, finding.object, finding.field
        if finding.rule == NODE_CLASS_KIND.id:
            return any((*place[:2], f"{finding.field}.{part}") in rejected for part in ("group", "kind"))
        if finding.rule == SELECTOR_MATCHES_NOTHING.id and place in impossible:
            return True
        return place in rejected and finding.rule not in _OF_THE_TEXT

    return [finding for finding in findings if not is_derived(finding)]
