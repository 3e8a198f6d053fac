"""Rules on Cluster API's MachinePools that hold for every kind of managed pool."""

from nodeyard.rules.rule import Rule
from nodeyard.rules.sources import CLUSTER_API

UNPAIRED_MACHINE_POOL = Rule(
    id="unpaired-machine-pool",
    severity="warning",
    summary="A `MachinePool` or its infrastructure object lacks the other.",
    text=(
        "A managed pool is planned from a `MachinePool` and the object that its `infrastructureRef` names, in one "
        "namespace. One of the two is not in the input."
    ),
    fix="Pass both objects, and check the reference and the namespace.",
    source=f"{CLUSTER_API}/docs/book/src/developer/providers/contracts/infra-machinepool.md",
)

MACHINE_POOL_REFUSED = Rule(
    id="machine-pool-refused",
    severity="error",
    summary="Cluster API's webhook refuses this `MachinePool`.",
    text=(
        "Its two `clusterName` fields must agree, its `version` must have three numbers, and `bootstrap` needs a "
        "`configRef` or a `dataSecretName`, which may be empty. It may have no `taints`, and no reference to another "
        "namespace. Its template's labels and annotations, and the autoscaler's size annotations, must be well formed."
    ),
    fix="Do as the finding says.",
    source=f"{CLUSTER_API}/internal/webhooks/machinepool.go",
)

EDIT_REFUSED = Rule(
    id="managed-pool-edit-refused",
    severity="error",
    summary="`diff`: a webhook or the cloud refuses this edit of an existing managed pool.",
    text=(
        "Many fields of a managed pool are fixed once it exists. A tool that answers the refusal by deleting the pool "
        "and creating it again takes every node down at once."
    ),
    fix="Create a pool of another name, move the pods, and then delete the old one.",
    source=f"{CLUSTER_API}/internal/webhooks/machinepool.go",
)
