import pytest
import yaml

from nodeyard.capi.names import REPLICAS_MANAGED_BY
from nodeyard.capi.pairing import pair_documents
from nodeyard.capi.plan import plan_agent_pools
from nodeyard.manifests.files import Text
from nodeyard.manifests.loading import load_texts
from nodeyard.planning.clouds import INFRASTRUCTURE_KINDS
from nodeyard.planning.inputs import CLUSTER_API_KINDS
from tests.rig.azure.capi import INFRASTRUCTURE, agent_pool, infrastructure_pool, machine_pool


def plan(*objects):
    manifests = load_texts([Text("pools.yaml", yaml.safe_dump_all(objects))], CLUSTER_API_KINDS, {})
    pairing = pair_documents(manifests, INFRASTRUCTURE_KINDS)
    plans, findings = plan_agent_pools(manifests, pairing)
    return plans, [*pairing.findings, *findings]


def brief(findings):
    return [(each.rule, each.severity, each.field) for each in findings]


def test_a_pair_is_planned_as_it_will_be_applied():
    (pool,), findings = plan(
        machine_pool(replicas=3, version="v1.33.4"), infrastructure_pool(agent_pool(enableAutoScaling=True))
    )
    assert findings == []
    assert pool.resource["metadata"] == {"name": "pool", "namespace": "default"}
    assert pool.resource["spec"] == {"enableAutoScaling": True, "orchestratorVersion": "1.33.4", "count": 3}
    assert pool.annotations == {REPLICAS_MANAGED_BY: "aks"}
    assert [each.value for each in pool.mutations] == ["1.33.4", 3]


def test_a_v1beta1_reference_pairs_and_other_providers_are_passed_over():
    old, foreign = machine_pool(replicas=1), machine_pool("eks")
    reference = old["spec"]["template"]["spec"]["infrastructureRef"]
    reference["apiVersion"] = f"{reference.pop('apiGroup')}/v1alpha1"
    foreign["spec"]["template"]["spec"]["infrastructureRef"]["kind"] = "AWSMachinePool"
    plans, findings = plan(
        old, foreign, infrastructure_pool(agent_pool()) | {"apiVersion": f"{INFRASTRUCTURE}/v1alpha1"}
    )
    assert ([each.name for each in plans], [each.rule for each in findings]) == (["pool"], ["object-passed-over"])


@pytest.mark.parametrize(("namespace", "count"), [("default", None), ("other", 3)])
def test_the_existing_pool_is_the_one_in_the_same_namespace(namespace, count):
    existing = agent_pool() | {"metadata": {"name": "pool", "namespace": namespace}, "status": {"count": 7}}
    (pool,), _ = plan(machine_pool(replicas=3), infrastructure_pool(agent_pool(enableAutoScaling=True)), existing)
    assert pool.resource["spec"].get("count") == count


def test_a_conflict_is_an_error_on_the_users_own_line():
    objects = machine_pool(replicas=3), infrastructure_pool(agent_pool(count=2))
    plans, (finding,) = plan(*objects)
    assert plans == ()
    assert (finding.rule, finding.object) == ("agent-pool-incompatible", "AzureASOManagedMachinePool/pool")
    assert yaml.safe_dump_all(objects).splitlines()[finding.line - 1].strip() == "count: 2"
    assert finding.fix == "remove the value, or set it to 3"


COUNT = "spec.resources[0].spec.count"


@pytest.mark.parametrize(
    ("owner", "resources", "expected"),
    [
        ({}, [], ("no-agent-pool", "error", "spec.resources")),
        ({"version": 1.3}, [agent_pool()], ("schema", "error", "spec.template.spec.version")),
        (
            {"annotations": {REPLICAS_MANAGED_BY: "other"}},
            [agent_pool(enableAutoScaling=True)],
            ("other-replica-manager", "error", f'metadata.annotations["{REPLICAS_MANAGED_BY}"]'),
        ),
        ({}, [agent_pool(), agent_pool("b")], ("second-agent-pool", "warning", "spec.resources[1]")),
        ({}, [agent_pool("")], ("no-agent-pool", "warning", "spec.resources[0]")),
        ({"replicas": 2}, [agent_pool(count=2, enableAutoScaling=True)], ("count-under-autoscaler", "warning", COUNT)),
        ({}, [agent_pool(count=2)], ("count-without-replicas", "warning", COUNT)),
        ({"replicas": 0}, [agent_pool(minCount=1, maxCount=3)], ("replicas-out-of-range", "warning", "spec.replicas")),
        ({"replicas": 4}, [agent_pool(minCount=1, maxCount=3)], ("replicas-out-of-range", "warning", "spec.replicas")),
    ],
)
def test_findings(owner, resources, expected):
    plans, findings = plan(machine_pool(**owner), infrastructure_pool(*resources))
    assert brief(findings) == [expected]
    assert len(plans) == (expected[1] != "error")


def test_a_placeholder_is_an_unknown_value_and_no_conflict():
    owner = machine_pool(replicas="${COUNT}", version="${VERSION}")
    (pool,), findings = plan(owner, infrastructure_pool(agent_pool(count=5, enableAutoScaling="${AUTO}")))
    assert {each.rule for each in findings} == {"unexpanded-placeholder"}
    assert pool.resource["spec"]["orchestratorVersion"] == "${VERSION}"
    assert pool.annotations == {}


def test_objects_in_different_namespaces_do_not_pair():
    plans, findings = plan(machine_pool(namespace="a"), infrastructure_pool(agent_pool(), namespace="b"))
    assert (plans, [each.rule for each in findings]) == ((), ["unpaired-machine-pool"] * 2)


def test_two_objects_of_one_name_are_refused():
    plans, findings = plan(machine_pool(), infrastructure_pool(agent_pool()), infrastructure_pool(agent_pool("b")))
    assert (plans, brief(findings)) == ((), [("duplicate-object", "error", "metadata.name")])
