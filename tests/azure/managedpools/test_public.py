"""Manifests that others wrote: CAPZ's templates, and the reference data's pool that is wrong in every way."""

import pytest

import nodeyard
from tests.rig.providers import needs_providers, provider_file
from tests.shared import SHARED, needs_shared

FILLED = {
    "CLUSTER_NAME": "demo",
    "KUBERNETES_VERSION": "v1.33.4",
    "AZURE_LOCATION": "westus2",
    "AZURE_NODE_MACHINE_TYPE": "Standard_D2s_v3",
}
TEMPLATES = {
    "cluster-template-aks.yaml": 2,
    "cluster-template-aks-aso.yaml": 2,
    "test/ci/cluster-template-prow-aks.yaml": 3,
    "test/ci/cluster-template-prow-aks-aso.yaml": 3,
}


@needs_providers
@pytest.mark.parametrize("release", ["capz-v1.21.3", "capz-v1.24.2"])
@pytest.mark.parametrize("template", TEMPLATES)
def test_a_template_plans_with_its_placeholders_and_is_priced_without_them(release, template):
    path = provider_file(release, f"templates/{template}")
    unfilled, filled = nodeyard.plan(path), nodeyard.plan(path, var=FILLED)
    for plan in (unfilled, filled):
        assert {finding.rule for finding in plan.findings} <= {"unexpanded-placeholder"}
        assert len(plan.managed_pools) == TEMPLATES[template]
    assert all(pool.region == "westus2" and pool.price.desired for pool in filled.managed_pools)


@needs_shared
def test_a_pool_that_is_wrong_in_six_ways_has_six_errors():
    findings = nodeyard.check(SHARED / "cases/managed-pools/aso-nonsense.yaml").findings
    assert [(each.rule, each.line, each.severity) for each in findings] == [
        ("schema", 23, "error"),
        ("aks-system-pool", 26, "error"),
        ("aks-system-pool", 27, "error"),
        ("aks-vm-size", 28, "error"),
        ("aks-max-pods", 29, "error"),
        ("aks-zones", 30, "error"),
    ]
