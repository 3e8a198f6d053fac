"""Rules on NodePools."""

from nodeyard.rules.rule import Rule
from nodeyard.rules.sources import KARPENTER, KARPENTER_DOCS

NODE_CLASS_MISSING = Rule(
    id="node-class-missing",
    severity="warning",
    summary="The node class that a NodePool names is not in the input.",
    text=(
        "The node class may well live elsewhere. If the cluster lacks it too, the NodePool never becomes ready. The "
        "rules that need only the NodePool still run."
    ),
    fix="Pass the node class's file too, or correct the name.",
    source=f"{KARPENTER}/pkg/controllers/nodepool/readiness/controller.go",
)

NODE_CLASS_KIND = Rule(
    id="node-class-kind",
    severity="error",
    summary="`nodeClassRef` has a group and kind that no controller handles.",
    text=(
        "The reference has the group or the kind of an `EC2NodeClass`, an `AKSNodeClass` or the `NodeClass` of EKS "
        "Auto Mode, but is not exactly that pair, and the NodePool is ignored silently. Another provider's pair is a "
        "note, and the NodePool is skipped."
    ),
    fix="Write the exact group and kind.",
    source=f"{KARPENTER}/pkg/utils/nodepool/nodepool.go",
)

INVALID_LABEL = Rule(
    id="invalid-label",
    severity="error",
    summary="A label, requirement or taint has a key or value that no node can carry.",
    text=(
        "A key or a taint's value is not a qualified name, or a requirement's value is not a label value, as in "
        "`m5.*` or `a, b`. The API server accepts the NodePool, and Karpenter never marks it ready."
    ),
    fix="Write one plain value in each entry. There are no wildcards.",
    source=f"{KARPENTER}/pkg/apis/v1/nodeclaim_validation.go",
)

DUPLICATE_TAINT = Rule(
    id="duplicate-taint",
    severity="error",
    summary="A NodePool has the same taint twice.",
    text=(
        "One key and effect appear twice across `taints` and `startupTaints`, whatever their values. The NodePool "
        "never becomes ready."
    ),
    fix="Keep one.",
    source=f"{KARPENTER}/pkg/apis/v1/nodeclaim_validation.go",
)

INVALID_REQUIREMENT_VALUE = Rule(
    id="invalid-requirement-value",
    severity="error",
    summary="A requirement names a value that its label never has.",
    text=(
        "Capacity types, architectures and operating systems are closed sets, in which case matters. CPU, memory, "
        "generations and counts are integers with no unit, and instance types and families have a fixed form. It is "
        "an error if every value of an `In` is impossible, and a warning if only some are, or in a `NotIn`."
    ),
    fix="Write the value that was meant, or move it to the key that it belongs to.",
    source=f"{KARPENTER_DOCS}/concepts/nodepools.md#well-known-labels",
    rejects_in_any_account=True,
)

INVALID_ZONE = Rule(
    id="invalid-zone",
    severity="error",
    summary="A value of `topology.kubernetes.io/zone` cannot be a zone.",
    text=(
        "On AWS a zone is a name such as `us-east-1a`, never a region or a zone id. On Azure it is the region and a "
        "digit, such as `westus2-1`, or `0` for no zone. Where a flag or the cloud data gives the region, a zone "
        "must lie in it. It is an error if no value of an `In` can be a zone, and a warning if only some cannot."
    ),
    fix="Write the zone's full name.",
    source=f"{KARPENTER_DOCS}/concepts/nodepools.md#availability-zones",
    rejects_in_any_account=True,
)

UNKNOWN_INSTANCE_TYPE = Rule(
    id="unknown-instance-type",
    severity="warning",
    summary="A requirement names an instance type or family that the cloud data does not have.",
    text=(
        "The name is well formed, but the catalogue or the account has no such instance type, family, category, size "
        "or series in the region. Offline, a NodePool that is empty for that reason alone gets no error: the type "
        "may be newer than the catalogue."
    ),
    fix="Correct the name, or check with `--live`.",
    source=f"{KARPENTER_DOCS}/concepts/nodepools.md#instance-types",
)

MISSPELLED_LABEL_KEY = Rule(
    id="misspelled-label-key",
    severity="warning",
    summary="A key looks like a well-known label, and is not one.",
    text=(
        "A requirement's key has the name of a well-known label under another official prefix, as in "
        "`node.kubernetes.io/instance-family`, or is the other cloud's. It filters no instance type: Karpenter "
        "treats it as a custom label, and puts it on whatever node it launches."
    ),
    fix="Use the real key.",
    source=f"{KARPENTER_DOCS}/concepts/nodepools.md#well-known-labels",
)

CONFLICTING_REQUIREMENTS = Rule(
    id="conflicting-requirements",
    severity="error",
    summary="Entries on one key have no value in common.",
    text=(
        "All of a NodePool's requirements and template labels must hold at once, so two entries on one key allow "
        "only what both allow. It is an error on a key that every node carries, such as the architecture, the zone "
        "or the family, and a warning on any other."
    ),
    fix="Merge the entries into one that lists every value that you want.",
    source=f"{KARPENTER}/pkg/scheduling/requirements.go",
)

OS_MISMATCH = Rule(
    id="os-mismatch",
    severity="error",
    summary="The requirements rule out the operating system of the node class.",
    text=(
        "The Windows families run `windows`, on `amd64` alone. Every other family runs `linux`, `Custom` and every "
        "`AKSNodeClass` included. A NodePool that rules that out has no instance type."
    ),
    fix="Change the requirement or the image. On Azure, use an agent pool for Windows.",
    source=f"{KARPENTER_DOCS}/concepts/nodepools.md#operating-system",
)

NO_INSTANCE_TYPES = Rule(
    id="no-instance-types",
    severity="error",
    summary="No instance type meets all of a NodePool's requirements.",
    text=(
        "The finding names the requirement that removed the last instance types, and what those were. It is omitted "
        "where another rule says why the NodePool is empty. Offline, a lower bound above all that the catalogue "
        "knows is a warning, as is a zone that only some accounts have. Where the region is only assumed, instance "
        "types that it does not offer are a warning, and zones outside it a note. Reserved capacity alone is an "
        "error only if the node class selects no reservation, or the account has none for it."
    ),
    fix="Relax the entry that the finding names.",
    source=f"{KARPENTER}/pkg/controllers/provisioning/scheduling/nodeclaim.go",
)

MIN_VALUES_UNMET = Rule(
    id="min-values-unmet",
    severity="error",
    summary="A NodePool's instance types have fewer values of a key than its `minValues`.",
    text=(
        "Under the default `Strict` policy, Karpenter skips such a NodePool for every pod. It does not apply to "
        "static NodePools, and zones are counted only with cloud data from an account."
    ),
    fix="Lower `minValues` to the count found, or widen the NodePool.",
    source=f"{KARPENTER}/pkg/controllers/provisioning/scheduling/nodeclaim.go",
)

LIMITS_TOO_SMALL = Rule(
    id="limits-too-small",
    severity="error",
    summary="Not even one node fits within a NodePool's limits.",
    text=(
        "Every instance type's capacity is above one of the limits. A missing unit is a common cause: `memory: 500` "
        "is 500 bytes. A limit of zero is treated as a deliberate pause, and is a note."
    ),
    fix="Raise the limit to at least the size of one node.",
    source=f"{KARPENTER}/pkg/controllers/provisioning/scheduling/scheduler.go",
)

NOTHING_ALLOCATABLE = Rule(
    id="nothing-allocatable",
    severity="error",
    summary="Reserved resources leave no room for a pod.",
    text=(
        "On every instance type of the NodePool, the reserved resources and the hard eviction threshold together "
        "reach the instance's CPU, memory or ephemeral storage."
    ),
    fix="Check the units of the reserved values and the size of the disk, or allow larger instance types.",
    source=f"{KARPENTER}/pkg/cloudprovider/types.go",
)

BUDGET_SCHEDULE_INVALID = Rule(
    id="budget-schedule-invalid",
    severity="error",
    summary="Karpenter cannot read a budget's schedule.",
    text=(
        "A schedule is a shorthand such as `@daily`, or five cron fields in UTC: minute 0-59, hour 0-23, day 1-31, "
        "month 1-12 and weekday 0-6, the last two also by name. Sunday is 0, so `fri-sun` runs backwards, and there "
        "is no time zone prefix. One bad schedule stops all voluntary disruption in the NodePool."
    ),
    fix="Write a list such as `fri,sat,sun`, and give times in UTC.",
    source=f"{KARPENTER}/pkg/apis/v1/nodepool.go",
)

BUDGET_SCHEDULE_NEVER_FIRES = Rule(
    id="budget-schedule-never-fires",
    severity="warning",
    summary="A budget's schedule names a day that does not exist.",
    text="A schedule such as `0 0 30 2 *` never fires, and Karpenter then treats its budget as active at all times.",
    fix="Correct the day or the month.",
    source=f"{KARPENTER}/pkg/apis/v1/nodepool.go",
)

BUDGET_OPEN_OUTSIDE_WINDOW = Rule(
    id="budget-open-outside-window",
    severity="warning",
    summary="Outside its budgets' windows, a NodePool has no limit on disruption.",
    text=(
        "A budget only restricts, and any list of budgets replaces the default of 10%. If every budget for a reason "
        "has a schedule and none is zero, then outside those windows all nodes may be disrupted at once. That is the "
        "opposite of the maintenance window that was probably meant."
    ),
    fix='Add a budget of `nodes: "0"` over the other hours, or one with no schedule.',
    source=f"{KARPENTER}/pkg/apis/v1/nodepool.go",
)

FEATURE_GATE_OFF = Rule(
    id="feature-gate-off",
    severity="note",
    summary="An object uses a feature that Karpenter has off by default.",
    text=(
        "A NodePool with `replicas` launches nothing unless the controller runs with the `StaticCapacity` feature gate."
        " A NodeOverlay and a CapacityBuffer each need the gate of their own name. Those are warnings, since the answer"
        " then leaves the object out."
    ),
    fix="Turn the gate on in the controller, and say so with `--feature-gates StaticCapacity=true`.",
    source=f"{KARPENTER_DOCS}/reference/settings.md#feature-gates",
)
