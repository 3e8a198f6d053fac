"""Rules on what keeps nodes from being initialized or disrupted, and on disruption that no budget limits."""

from nodeyard.rules.rule import Rule
from nodeyard.rules.sources import KARPENTER, KARPENTER_DOCS

_DISRUPTION = f"{KARPENTER_DOCS}/concepts/disruption.md"
_INITIALIZATION = f"{KARPENTER}/pkg/controllers/nodeclaim/lifecycle/initialization.go"

EXPIRY_IGNORES_BUDGET = Rule(
    id="expiry-ignores-budget",
    severity="warning",
    summary="A budget forbids all disruption, and nodes expire all the same.",
    text=(
        "Budgets limit only consolidation and drift. A node is drained as soon as it reaches `expireAfter`, even in "
        "the hours that a budget of zero protects. It is a note where `expireAfter` has its default of 720h, or the "
        "budget has no schedule."
    ),
    fix="Write `expireAfter: Never`, and renew nodes through drift, which obeys budgets.",
    source=_DISRUPTION,
)

BUDGET_REASON_UNLIMITED = Rule(
    id="budget-reason-unlimited",
    severity="warning",
    summary="No budget applies to one of the reasons for disruption.",
    text=(
        "Listing budgets replaces the default of 10%. If each names its `reasons`, a reason that none names has no "
        "limit at any hour, and an empty list limits nothing. `Empty` alone is reported, as a note, only beside a "
        "budget of zero with a schedule."
    ),
    fix="Add a budget without `reasons`.",
    source=f"{KARPENTER}/pkg/apis/v1/nodepool.go",
)

NEVER_CONSOLIDATED = Rule(
    id="never-consolidated",
    severity="warning",
    summary="A NodePool's own settings keep its nodes from ever being consolidated.",
    text=(
        "The tightest active budget wins, so a budget of zero that is always active overrules one that was meant to "
        "open a window. Nodes also stay if they expire before `consolidateAfter` has passed. It is a note where the "
        "template gives every node `karpenter.sh/do-not-disrupt`. A lone budget of zero and `consolidateAfter: Never` "
        "are taken as meant."
    ),
    fix="Give the budget of zero a schedule that leaves the window free, or shorten `consolidateAfter`.",
    source=_DISRUPTION,
)

PDB_BLOCKS_EVICTION = Rule(
    id="pdb-blocks-eviction",
    severity="warning",
    summary="A PodDisruptionBudget allows no eviction even when all of its pods are healthy.",
    text=(
        "The nodes of those pods are never consolidated, and are replaced on drift only if their NodePool has a "
        "`terminationGracePeriod`. The pods are counted from the workloads in the input, at the minimum of their "
        "autoscaler. A percentage rounds up. A pod that two PodDisruptionBudgets select cannot be evicted either. "
        "Workloads that no NodePool in the input can run are left alone."
    ),
    fix="Write `maxUnavailable: 1`, or run more replicas. Select each pod only once.",
    source=f"{KARPENTER}/pkg/utils/pdb/pdb.go",
)

POD_BLOCKS_DISRUPTION = Rule(
    id="pod-blocks-disruption",
    severity="warning",
    summary="Pods that never finish have `karpenter.sh/do-not-disrupt`.",
    text=(
        "A node is not consolidated while such a pod runs on it. On a DaemonSet that holds every node. It is a note "
        "on a Deployment or StatefulSet, which holds only its own nodes. Jobs are left alone."
    ),
    fix="Remove the annotation, and protect the pods with a PodDisruptionBudget.",
    source=_DISRUPTION,
)

STARTUP_TAINT_MISSING = Rule(
    id="startup-taint-missing",
    severity="warning",
    summary="An add-on's taint is not among a NodePool's `startupTaints`.",
    text=(
        "Cilium taints a new node until its agent is ready, unless `cilium-config` says otherwise. Karpenter takes a "
        "taint that it was not told of for permanent, and launches another node for the same pods. An add-on's taint "
        "under `taints` is reported too: Karpenter then launches nodes only for pods that tolerate it. It is a "
        "note where the EBS or EFS driver runs without its taint, so that pods can be bound before it is ready."
    ),
    fix="List the taint under `startupTaints`.",
    source=f"{KARPENTER_DOCS}/concepts/nodepools.md",
)

ADD_ON_MISSING = Rule(
    id="add-on-missing",
    severity="warning",
    summary="A NodePool's nodes wait for an add-on that does not run on them.",
    text=(
        "A node is initialized once it is ready, its startup taints are gone and the devices that its pods requested "
        "are registered. Until then it is never consolidated. This knows the VPC CNI, Cilium, Istio's CNI, the EBS, "
        "EFS, FSx and S3 drivers, and the device plugins for NVIDIA, Neuron and EFA, each by its image's name. It "
        "reports one whose DaemonSet does not tolerate or select the nodes. It reports an absent one only where the "
        "input has the DaemonSet `kube-proxy`, and so seems to hold all of the cluster's DaemonSets. It also "
        "reports a Node Feature Discovery that misses the nodes of a plugin that needs its labels, and pods that "
        "request `vpc.amazonaws.com/pod-eni` where the VPC CNI has `ENABLE_POD_ENI` off. It is a note where a "
        "DaemonSet tolerates a startup taint of your own by its key, and no container in the input names that key."
    ),
    fix="Install the add-on, and let its DaemonSet tolerate the NodePool's taints.",
    source=_INITIALIZATION,
)

NODE_NOT_INITIALIZED = Rule(
    id="node-not-initialized",
    severity="warning",
    summary="A NodeClaim's status shows a node that waits for a device, for its network or for a taint to go.",
    text=(
        "Karpenter has no time limit for this, and neither consolidates the node nor replaces it on drift, even if it "
        "is empty. A node that had only just joined when the dump was taken shows the same status."
    ),
    fix="Run the device plugin, or whatever removes the taint, on the node. Otherwise delete the NodeClaim.",
    source=_INITIALIZATION,
)

ANNOTATION_IGNORED = Rule(
    id="annotation-ignored",
    severity="warning",
    summary="Pods are marked against eviction in a way that Karpenter does not read.",
    text=(
        "Karpenter reads only the annotation `karpenter.sh/do-not-disrupt` of the pod itself, with the value `true` or "
        "a duration. It does not read the workload's annotation, a label, or the old `karpenter.sh/do-not-evict`. It "
        "is a note for the Cluster Autoscaler's `safe-to-evict`, which many charts set, and where a NodePool's "
        "`terminationGracePeriod` ends the protection on drift and expiry."
    ),
    fix='Write `karpenter.sh/do-not-disrupt: "true"` among the annotations of the pod template.',
    source=f"{KARPENTER}/pkg/utils/pod/scheduling.go",
)

CONTROLLER_ON_OWN_NODES = Rule(
    id="controller-on-own-nodes",
    severity="note",
    summary="Karpenter's controller may run on the nodes that it manages.",
    text="It can then evict itself, and once its last node has gone nothing launches another.",
    fix="Require `karpenter.sh/nodepool DoesNotExist` in its node affinity, and run it on other nodes.",
    source=f"{KARPENTER_DOCS}/troubleshooting.md",
)

POD_RANGE_TOO_SMALL = Rule(
    id="pod-range-too-small",
    severity="warning",
    summary="A node may get more pods than Cilium has addresses for it.",
    text=(
        "With `ipam: cluster-pool` in `cilium-config`, each node has a range of a fixed size, of which Karpenter "
        "knows nothing. It is a note where an EC2NodeClass has no `maxPods`, since only large instances then exceed it."
    ),
    fix="Set `maxPods`, or give each node a larger range.",
    source=f"{KARPENTER_DOCS}/concepts/nodeclasses.md#pod-density",
)
