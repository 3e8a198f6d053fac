"""Rules that `import` reports."""

from nodeyard.rules.rule import Rule
from nodeyard.rules.sources import KARPENTER_DOCS

IMPORT_NOT_CARRIED = Rule(
    id="import-not-carried",
    severity="warning",
    summary="`import` found a setting that has no equivalent.",
    text="The pool has a setting that the target's objects cannot hold, so the printed manifests lack it.",
    fix="Check that the new nodes can do without it, or provide it some other way.",
    source=f"{KARPENTER_DOCS}/getting-started/migrating-from-cas/_index.md",
)

IMPORT_DIFFERS = Rule(
    id="import-differs",
    severity="warning",
    summary="`import` converted a setting that will behave differently.",
    text="The nearest equivalent was written. The finding says what changes.",
    fix="Read the finding, and edit the manifests if the difference matters.",
    source=f"{KARPENTER_DOCS}/getting-started/migrating-from-cas/_index.md",
)

IMPORT_SKIPPED = Rule(
    id="import-skipped",
    severity="warning",
    summary="`import` skipped a whole pool.",
    text="The target cannot launch this kind of node, or the cloud does not report its instance type.",
    fix="Keep the pool as it is, or write its manifests by hand.",
    source=f"{KARPENTER_DOCS}/getting-started/migrating-from-cas/_index.md",
)

IMPORT_UNREAD = Rule(
    id="import-unread",
    severity="error",
    summary="`import` could not read a pool.",
    text="The other pools were imported, and the status is 3, because the manifests do not cover the whole cluster.",
    fix="Import again, or leave the pool out with `--skip-pool`.",
    source=f"{KARPENTER_DOCS}/getting-started/migrating-from-cas/_index.md",
)

IMPORT_CONTROLLER_POOL = Rule(
    id="import-controller-pool",
    severity="warning",
    summary="`import` says which pool stays for Karpenter's own pods, or that none does.",
    text="Karpenter does not run on the nodes that it launches, so deleting every old pool would stop it for good.",
    fix="Keep that pool, and pin Karpenter's pods to it. `--pool` imports it all the same.",
    source=f"{KARPENTER_DOCS}/getting-started/migrating-from-cas/_index.md",
)

IMPORT_UNMANAGED = Rule(
    id="import-unmanaged",
    severity="warning",
    summary="`import` found nodes of the cluster that are in no managed pool.",
    text="A self-managed Auto Scaling group is tagged for the cluster. It is named, and not imported.",
    fix="Write its manifests by hand, or keep it. If it stays, it may still need cluster-autoscaler.",
    source=f"{KARPENTER_DOCS}/getting-started/migrating-from-cas/_index.md",
)

IMPORT_UNSETTLED = Rule(
    id="import-unsettled",
    severity="warning",
    summary="`import` read a pool that is changing or has failed.",
    text="The pool is being created, changed or deleted, or is unhealthy, so what was read may be incomplete.",
    fix="Import again once it has settled.",
    source=f"{KARPENTER_DOCS}/getting-started/migrating-from-cas/_index.md",
)

IMPORT_CAVEAT = Rule(
    id="import-caveat",
    severity="warning",
    summary="A caveat applies to every pool that `import` printed.",
    text="It follows from the target and not from any one pool, so it is shown once.",
    fix="Read it before you apply the manifests.",
    source=f"{KARPENTER_DOCS}/getting-started/migrating-from-cas/_index.md",
)
