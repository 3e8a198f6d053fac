"""The conversion warnings that an agent pool has for either target."""

from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings

# These properties describe an agent pool's state and set nothing.
STATE = frozenset({"provisioningState", "nodeImageVersion", "eTag", "status", "virtualMachineNodesStatus"})
VERSIONS = frozenset({"orchestratorVersion", "currentOrchestratorVersion"})


def conversion_warnings(pool: AgentPool, target: str) -> ConversionWarnings:
    warnings = ConversionWarnings(f"agentpool/{pool.name}", target)
    if pool.provisioning_state not in (None, "Succeeded"):
        warnings.unsettled("provisioningState", str(pool.provisioning_state))
    for path in pool.unknown:
        if path.partition(".")[0] not in STATE:
            warnings.dropped(path)
    return warnings
