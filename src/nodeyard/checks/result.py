"""The result of `check` for one set of manifests."""

from collections.abc import Mapping

from msgspec import Struct

from nodeyard.apis.findings import Finding
from nodeyard.apis.skipped import Skipped
from nodeyard.checks.runner import RuleRunner
from nodeyard.planning.planner import Planner


class CheckResult(Struct, frozen=True, kw_only=True):
    # The findings are in order of their place, and do not include suppressed ones.
    findings: tuple[Finding, ...]
    # These rules were skipped, because they require an account's cloud data.
    passed_over: tuple[str, ...]
    # This holds the region, versions and cloud data that the findings rest on, for each cloud in use.
    assumed: Mapping[str, Mapping[str, str]]
    # This counts the objects that were read, valid or not.
    objects: int
    # These files and objects may describe nodes, and were not examined.
    skipped: tuple[Skipped, ...] = ()
    # Each cluster's own result, by the name of its table. It is empty if no `[clusters]` table applies.
    clusters: Mapping[str, "CheckResult"] = {}

    def fails(self, *, strict: bool = False) -> bool:
        """Whether there is an error, or with `strict` a warning or anything that was skipped."""
        if strict and self.skipped:
            return True
        return any(f.severity == "error" or (strict and f.severity == "warning") for f in self.findings)


def check_result(planner: Planner) -> CheckResult:
    runner, manifests = RuleRunner(planner), planner.manifests
    return CheckResult(
        findings=runner.findings(),
        passed_over=tuple(runner.passed_over),
        assumed=runner.assumed,
        skipped=manifests.skipped,
        objects=len(manifests.objects) + len(manifests.rejected) + len(manifests.documents),
    )
