from nodeyard.azure.api.agentpools import read_agent_pools
from nodeyard.cloudprovider.adoption.source import ClusterAddress
from tests.rig.azure import sample
from tests.rig.azure.leader import settings


def test_the_case_of_an_enumeration_changes_nothing(arm):
    written = {"scaleSetPriority": "spot", "osType": "LINUX", "gpuProfile": {"driver": "none"}, "tags": {"a": "linux"}}
    arm.get(f"{sample.CLUSTER_ID}/agentPools/system")["properties"] |= written
    address = ClusterAddress(name=sample.CLUSTER, resource_group=sample.CLUSTER_ID.split("/")[4], settings=settings())
    _, (pool,) = read_agent_pools(address, None, None)
    assert [pool.properties[key] for key in written] == ["Spot", "Linux", {"driver": "None"}, {"a": "linux"}]
