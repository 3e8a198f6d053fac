"""CAPA's own templates, and the reference data's pool that is wrong in every way."""

import pytest

import nodeyard
from tests.rig.providers import needs_providers, provider_file
from tests.shared import SHARED, needs_shared

VALUES = {
    "CLUSTER_NAME": "demo",
    "AWS_REGION": "eu-west-1",
    "KUBERNETES_VERSION": "v1.32.0",
    "WORKER_MACHINE_COUNT": "2",
}


@needs_providers
@pytest.mark.parametrize("values", [{}, VALUES])
@pytest.mark.parametrize("release", ["capa-v2.9.3", "capa-v2.11.1"])
def test_the_providers_templates_are_planned_with_no_error(release, values):
    files = [*provider_file(release, "templates").glob("*.yaml"), *provider_file(release, "test").rglob("*.yaml")]
    files = [file for file in files if "kind: AWSManagedMachinePool\n" in file.read_text()]
    assert len(files) >= 5
    for file in files:
        plan = nodeyard.plan(file, var=values)
        assert [finding for finding in plan.findings if finding.severity == "error"] == [], file
        assert [len(pool.instance_types) for pool in plan.managed_pools] == [1], file
        assert (plan.managed_pools[0].price.desired is None) == (not values), file


@needs_shared
def test_every_mistake_of_the_nonsensical_pool_is_found_in_one_run():
    checked = nodeyard.check(SHARED / "cases/managed-pools/capa-nonsense.yaml")
    fields = ["instanceType", "amiType", "capacityType", "diskSize", "scaling.maxSize"]
    assert [(each.severity, each.field) for each in checked.findings] == [("error", f"spec.{name}") for name in fields]
