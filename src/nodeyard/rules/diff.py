"""Rules that `diff` reports."""

from nodeyard.rules.rule import Rule
from nodeyard.rules.sources import KARPENTER, KARPENTER_DOCS

IMAGE_STAYS_BEHIND = Rule(
    id="image-stays-behind",
    severity="warning",
    summary="`diff`: the cluster changes, but this node class's image stays the same.",
    text=(
        "The two sides differ in their Kubernetes version or their cloud data, and the node class selects its image "
        "by id, name, tags or parameter. Its nodes keep the old image and the old kubelet, which may be at most "
        "three minor versions behind the API server."
    ),
    fix="Select the newer image in the same change, or use an alias.",
    source=f"{KARPENTER_DOCS}/tasks/managing-amis.md",
)

EMPTY_VALUE_HASHED = Rule(
    id="empty-value-hashed",
    severity="warning",
    summary="`diff`: a list or map changes between empty and absent, which Karpenter treats as drift.",
    text=(
        "`taints: []` describes the same nodes as no `taints` at all. Yet the library with which Karpenter hashes a "
        "NodePool or node class skips an absent list or map, and counts an empty one. So the edit is `replace` under "
        "every release of Karpenter, and `none` under `--karpenter-version nodeyard`."
    ),
    fix="Leave the field as it was, or expect Karpenter to replace every node of the NodePool.",
    source=f"{KARPENTER}/pkg/apis/v1/nodepool.go",
)

IMMUTABLE_FIELD = Rule(
    id="immutable-field",
    severity="warning",
    summary="`diff`: the API server rejects this update of an existing NodePool or node class.",
    text=(
        "The group and kind of `nodeClassRef` cannot change, and `replicas` can be neither added nor removed. Before "
        "Karpenter 1.7, an EC2NodeClass's `role` cannot change, nor change places with `instanceProfile`. A tool that "
        "answers the rejection by deleting the NodePool and creating it again takes every node down at once."
    ),
    fix="Create an object of another name, move the pods, and then delete the old one.",
    source=f"{KARPENTER}/pkg/apis/v1/nodepool.go",
)

NOT_COMPARED = Rule(
    id="not-compared",
    severity="warning",
    summary="`diff`: part of the input is not compared.",
    text=(
        "The sides rest on different sources of cloud data or on different regions; something that was not "
        "examined changes; `--nodes` lists NodeClaims of NodePools that are not in the input; or "
        "the workloads cannot be priced."
    ),
    fix="Do as the finding says, or review that part by hand.",
    source=f"{KARPENTER_DOCS}/concepts/disruption.md#drift",
)
