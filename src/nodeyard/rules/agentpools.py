"""Rules on Cluster API MachinePools and the agent pools that they embed."""

from nodeyard.rules.rule import Rule
from nodeyard.rules.sources import CLUSTER_API_AZURE

NO_AGENT_POOL = Rule(
    id="no-agent-pool",
    severity="error",
    summary="An `AzureASOManagedMachinePool` holds no agent pool.",
    text=(
        "None of its `spec.resources` is a `ManagedClustersAgentPool`, so there is nothing to create. One without a "
        "name is a warning."
    ),
    fix="Add one, with a `metadata.name`.",
    source=f"{CLUSTER_API_AZURE}/pkg/mutators/azureasomanagedmachinepool.go",
)

AGENT_POOL_INCOMPATIBLE = Rule(
    id="agent-pool-incompatible",
    severity="error",
    summary="An agent pool contradicts its `MachinePool`.",
    text=(
        "The count and the Kubernetes version of an agent pool are set from its `MachinePool`. Where the agent pool "
        "states another value, the controller applies nothing."
    ),
    fix="Remove the field from the agent pool, or make the two agree.",
    source=f"{CLUSTER_API_AZURE}/pkg/mutators/azureasomanagedmachinepool.go",
)

OTHER_REPLICA_MANAGER = Rule(
    id="other-replica-manager",
    severity="error",
    summary="Two autoscalers manage one agent pool.",
    text=(
        "The agent pool turns on the autoscaler of AKS, and the `MachinePool` is annotated as having its replicas "
        "managed by something else."
    ),
    fix="Turn one of them off.",
    source=f"{CLUSTER_API_AZURE}/pkg/mutators/azureasomanagedmachinepool.go",
)

SECOND_AGENT_POOL = Rule(
    id="second-agent-pool",
    severity="warning",
    summary="An `AzureASOManagedMachinePool` holds more than one agent pool.",
    text="Only the first gets the version and the size of the `MachinePool`. Any other is applied as it is written.",
    fix="Give each agent pool a `MachinePool` of its own.",
    source=f"{CLUSTER_API_AZURE}/pkg/mutators/azureasomanagedmachinepool.go",
)

COUNT_UNDER_AUTOSCALER = Rule(
    id="count-under-autoscaler",
    severity="warning",
    summary="An autoscaled agent pool has a fixed count.",
    text="The autoscaler owns the size of the pool, but Azure Service Operator keeps setting it back to `count`.",
    fix="Remove `count`.",
    source=f"{CLUSTER_API_AZURE}/pkg/mutators/azureasomanagedmachinepool.go",
)

COUNT_WITHOUT_REPLICAS = Rule(
    id="count-without-replicas",
    severity="warning",
    summary="An agent pool has a count, and its `MachinePool` no replicas.",
    text="A cluster gives `replicas` a default, usually 1, and a `count` that differs from it then stops the pool.",
    fix="Remove `count`, and set `replicas` on the `MachinePool`.",
    source=f"{CLUSTER_API_AZURE}/pkg/mutators/azureasomanagedmachinepool.go",
)

REPLICAS_OUT_OF_RANGE = Rule(
    id="replicas-out-of-range",
    severity="warning",
    summary="A `MachinePool` has replicas outside its agent pool's bounds.",
    text="`replicas` is below the agent pool's `minCount`, or above its `maxCount`.",
    fix="Keep `replicas` between the two.",
    source=f"{CLUSTER_API_AZURE}/pkg/mutators/azureasomanagedmachinepool.go",
)
