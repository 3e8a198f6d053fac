"""Rules on a NodePool's own disruption settings and startup taints."""

import pytest

from tests.checks.manifests import ec2_class, found, pool

TENTH = {"nodes": "10%"}
QUIET = {"nodes": "0", "schedule": "0 8 * * mon-fri", "duration": "10h"}
WINDOW = {"nodes": "2", "schedule": "0 2 * * *", "duration": "2h"}


@pytest.mark.parametrize(
    ("budgets", "expiry", "expected"),
    [
        ([TENTH, QUIET], "168h", ["warning expiry-ignores-budget"]),
        ([TENTH, QUIET], "720h", ["note expiry-ignores-budget"]),
        ([TENTH, QUIET], "Never", []),
        ([TENTH, QUIET | {"reasons": ["Underutilized"]}], "168h", []),
        ([TENTH | {"reasons": ["Empty", "Underutilized"]}], "Never", ["warning budget-reason-unlimited"]),
        ([TENTH | {"reasons": ["Drifted", "Underutilized"]}], "Never", []),
        ([QUIET | {"reasons": ["Drifted", "Underutilized"]}], "Never", ["note budget-reason-unlimited"]),
        ([{"nodes": "0"}, WINDOW], "Never", ["warning never-consolidated"]),
        ([{"nodes": "0"}], "Never", []),
        ([TENTH, {"nodes": "0", "reasons": ["Drifted"]}, WINDOW], "Never", []),
        ([TENTH, {"nodes": "0", "schedule": "@daily", "duration": "24h"}], "Never", ["warning never-consolidated"]),
        ([TENTH], "30s", ["warning never-consolidated"]),
    ],
)
def test_budgets_and_expiry(budgets, expiry, expected):
    assert found(pool(budgets=budgets, node={"expireAfter": expiry}), ec2_class()) == expected


def test_an_add_ons_taint_belongs_among_the_startup_taints():
    taints = [{"key": "ebs.csi.aws.com/agent-not-ready", "effect": "NoExecute"}]
    assert found(pool(node={"taints": taints}), ec2_class()) == ["warning startup-taint-missing"]
    assert found(pool(node={"startupTaints": taints}), ec2_class()) == []


def test_an_empty_list_of_budgets_limits_nothing():
    unlimited = pool(disruption={"consolidateAfter": "1m", "budgets": []})
    assert found(unlimited, ec2_class()) == ["warning budget-reason-unlimited"]
