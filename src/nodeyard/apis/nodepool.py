"""Karpenter's `NodePool`, and the part of its template that a `NodeClaim` shares.

The fields, patterns and defaults must match Karpenter's `pkg/apis/v1/nodepool.go`, from which its CRD is generated.
`apis/schema.py` explains how they are declared.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Annotated, Literal

from msgspec import Meta, Struct

from nodeyard.apis import labels
from nodeyard.apis.findings import FieldPath
from nodeyard.apis.requirements import BOUNDS, Operator, Requirement, Requirements, as_integer, describe
from nodeyard.apis.schema import UNIQUE, Kind, Metadata, NonEmpty, Object, Problem, Spec
from nodeyard.apis.taints import KEY_FORM, KEY_PATTERN, Taint
from nodeyard.apis.unknown import has_placeholder
from nodeyard.util.quantity import Quantity
from nodeyard.util.wording import quoted

GROUP = "karpenter.sh"
DEFAULT_EXPIRY = "720h"
TEMPLATE_LABELS = ("spec", "template", "metadata", "labels")
TEMPLATE_SPEC = ("spec", "template", "spec")
# `import` writes this annotation. Its value is the label, as `key=value`, of the nodes that the NodePool is to replace.
REPLACES = "nodeyard/replaces"

_NO_DAYS = {"fix": "write whole numbers, each with its unit; there are no days, so 30d is 720h"}
_Duration = Annotated[
    str, Meta(pattern=r"^([0-9]+(s|m|h))+$", description="a duration in h, m and s, such as 1h30m", extra=_NO_DAYS)
]
_DurationOrNever = Annotated[
    str,
    Meta(
        pattern=r"^(([0-9]+(s|m|h))+|Never)$",
        description="a duration in h, m and s, such as 720h, or Never",
        extra=_NO_DAYS,
    ),
]
_LabelValue = Annotated[
    str,
    Meta(
        max_length=63,
        pattern=r"^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$",
        description="letters, digits, '-', '_' and '.', starting and ending with a letter or digit",
    ),
]
_Schedule = Annotated[
    str,
    Meta(
        pattern=r"^(@(annually|yearly|monthly|weekly|daily|midnight|hourly))|((.+)\s(.+)\s(.+)\s(.+)\s(.+))$",
        description="five cron fields, or a shorthand such as @daily",
        # This is the same test in linear time: a backtracking engine needs ages to reject a long line by the pattern
        # above.
        extra={
            "pattern": r"^@(annually|yearly|monthly|weekly|daily|midnight|hourly)"
            r"|^(?>[\s\S]*?.\s)(?>[\s\S]*?.\s){3}[\s\S]*.$"
        },
    ),
]


def restricted_key(key: str, path: FieldPath, *, in_pool: bool) -> Iterator[Problem]:
    """The keys that Karpenter keeps to itself on every cloud. A NodeClaim may name its NodePool; a NodePool may not."""
    allowed = (labels.CAPACITY_TYPE,) if in_pool else (labels.CAPACITY_TYPE, labels.NODEPOOL)
    if key == labels.HOSTNAME or (key.partition("/")[0].endswith(GROUP) and key not in allowed):
        yield Problem(path, f"the label {quoted(key)} is restricted", "remove it, or use a key in a domain of your own")


class RequirementEntry(Spec, frozen=True):
    key: Annotated[str, Meta(max_length=316, pattern=KEY_PATTERN, description=KEY_FORM)]
    operator: Operator
    values: tuple[str, ...] = ()
    min_values: Annotated[int, Meta(ge=1, le=50)] | None = None

    def problems(self) -> Iterator[Problem]:
        if self.operator == "In" and not self.values:
            yield Problem(("values",), "the operator In needs at least one value", "list values, or use Exists")
        elif self.operator == "In" and len(self.values) < (self.min_values or 0):
            message = f"minValues is {self.min_values}, but only {len(self.values)} are listed"
            yield Problem(("minValues",), message, "list more values, or lower minValues")
        elif self.operator in BOUNDS and not self._has_one_bound():
            message = f"the operator {self.operator} needs exactly one integer that is not negative"
            yield Problem(("values",), message, 'write it as values: ["4"]')

    def _has_one_bound(self) -> bool:
        bound = as_integer(self.values[0]) if len(self.values) == 1 else None
        return bound is not None and bound >= 0


class NodeClassRef(Spec, frozen=True):
    group: Annotated[str, Meta(min_length=1, pattern=r"^[^/]*$", description="an API group without a version")]
    kind: NonEmpty
    name: NonEmpty

    @property
    def label(self) -> str:
        """The key under which a node names its node class."""
        return f"{self.group}/{self.kind.lower()}"


class NodeSpec(Spec, frozen=True):
    node_class_ref: NodeClassRef
    requirements: Annotated[tuple[RequirementEntry, ...], Meta(max_length=100)]
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    expire_after: _DurationOrNever = DEFAULT_EXPIRY
    termination_grace_period: _Duration | None = None


class TemplateMetadata(Spec, frozen=True):
    labels: Annotated[dict[str, _LabelValue], Meta(max_length=100)] = {}
    annotations: dict[str, str] = {}


class Template(Spec, frozen=True):
    spec: NodeSpec
    metadata: TemplateMetadata = TemplateMetadata()

    def problems(self) -> Iterator[Problem]:
        for key in self.metadata.labels:
            yield from restricted_key(key, ("metadata", "labels", key), in_pool=True)
        for index, entry in enumerate(self.spec.requirements):
            yield from restricted_key(entry.key, ("spec", "requirements", index, "key"), in_pool=True)


_BudgetReason = Literal["Underutilized", "Empty", "Drifted", "Unhealthy"]


class Budget(Spec, frozen=True):
    nodes: Annotated[
        str, Meta(pattern=r"^((100|[0-9]{1,2})%|[0-9]+)$", description='a count or a percentage, such as "5" or "10%"')
    ] = "10%"
    reasons: Annotated[tuple[_BudgetReason, ...], Meta(max_length=50), UNIQUE] | None = None
    schedule: _Schedule | None = None
    duration: (
        Annotated[
            str,
            Meta(
                pattern=r"^((([0-9]+(h|m))|([0-9]+h[0-9]+m))(0s)?)$",
                description="hours and minutes, such as 8h30m",
                extra=_NO_DAYS,
            ),
        ]
        | None
    ) = None

    def problems(self) -> Iterator[Problem]:
        if (self.schedule is None) != (self.duration is None):
            missing = "schedule" if self.schedule is None else "duration"
            yield Problem((missing,), "a budget's schedule and duration come together", f"add {missing}")


class Disruption(Spec, frozen=True):
    consolidation_policy: Literal["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"] = "WhenEmptyOrUnderutilized"
    consolidate_after: _DurationOrNever = "0s"
    budgets: Annotated[tuple[Budget, ...], Meta(max_length=50)] = (Budget(),)


class NodePoolSpec(Spec, frozen=True):
    template: Template
    disruption: Disruption = Disruption()
    limits: dict[str, Quantity] = {}
    weight: Annotated[int, Meta(ge=1, le=100)] | None = None
    replicas: Annotated[int, Meta(ge=0, le=2**31 - 1)] | None = None

    def problems(self) -> Iterator[Problem]:
        if self.replicas is None:
            return
        if self.weight is not None:
            yield Problem(("weight",), "a NodePool with replicas cannot have a weight", "remove weight or replicas")
        for name in self.limits.keys() - {"nodes"}:
            yield Problem(("limits", name), "a NodePool with replicas can limit only nodes", "remove this limit")


class Term(Struct, frozen=True):
    """One template label or requirement entry of a NodePool, with the place and the words that it was written in."""

    requirement: Requirement
    path: FieldPath
    text: str


@lru_cache(1024)
def _read_entry(entry: RequirementEntry) -> tuple[Requirement, str] | None:
    """Return the entry's requirement and its text, or None if it has a placeholder. Many NodePools share entries."""
    if has_placeholder((entry.key, entry.operator, entry.values)):
        return None
    requirement = Requirement.of(entry.key, entry.operator, entry.values, entry.min_values)
    return requirement, describe(entry.key, entry.operator, entry.values)


class NodePool(Object, frozen=True, kw_only=True, dict=True):
    GROUP = GROUP
    KIND = "NodePool"
    VERSIONS = ("v1",)

    spec: NodePoolSpec

    @staticmethod
    def unconstrained(name: str, node_class: Object) -> "NodePool":
        """The NodePool under which a node class is planned when no NodePool uses it."""
        reference = NodeClassRef(node_class.GROUP, node_class.KIND, node_class.name)
        return NodePool(metadata=Metadata(name), spec=NodePoolSpec(Template(NodeSpec(reference, ()))))

    @property
    def node(self) -> NodeSpec:
        return self.spec.template.spec

    def terms(self) -> list[Term]:
        """What the NodePool asks of a node, less the entries that a placeholder makes unknown."""
        found = [
            Term(Requirement.of(key, "In", [value]), (*TEMPLATE_LABELS, key), f"label {key}={value}")
            for key, value in sorted(self.spec.template.metadata.labels.items())
            if not has_placeholder((key, value))
        ]
        for index, entry in enumerate(self.node.requirements):
            path = (*TEMPLATE_SPEC, "requirements", index)
            if not self.source.is_unknown((*path, "values")) and (read := _read_entry(entry)):
                found.append(Term(read[0], path, read[1]))
        return found

    @property
    def may_allow_fewer_types(self) -> bool:
        """Whether a placeholder hides an entry that may rule out more than zones."""
        entries = enumerate(self.node.requirements)
        return any(
            e.key != labels.ZONE and self.source.is_unknown((*TEMPLATE_SPEC, "requirements", i)) for i, e in entries
        )

    def own_labels(self) -> dict[str, str]:
        """The labels that every node gets: the template's, and those that name the NodePool and its node class."""
        reference = self.node.node_class_ref
        named = {labels.NODEPOOL: self.name} if self.name else {}
        return self.spec.template.metadata.labels | named | {reference.label: reference.name}

    def requirements(self) -> Requirements:
        """All terms together, with the labels that name the NodePool and its node class."""
        return self._requirements

    @cached_property
    def _requirements(self) -> Requirements:
        named = {key: value for key, value in self.own_labels().items() if not has_placeholder((key, value))}
        return Requirements([*(term.requirement for term in self.terms()), *Requirements.of_labels(named)])


POOL_KINDS = (
    Kind.of(
        NodePool,
        retired={
            "v1beta1": "use karpenter.sh/v1: nodeClassRef takes group, kind and name; spec.template.spec.kubelet moved "
            "to the node class; disruption.expireAfter moved to spec.template.spec.expireAfter; WhenUnderutilized is "
            "now WhenEmptyOrUnderutilized, and needs consolidateAfter"
        },
    ),
    Kind(
        GROUP,
        "Provisioner",
        retired={
            "v1alpha5": "write a karpenter.sh/v1 NodePool: requirements, taints and startupTaints moved under "
            "spec.template.spec and labels under spec.template.metadata; providerRef is now nodeClassRef; "
            "limits.resources is limits; ttlSecondsUntilExpired is expireAfter; consolidation and "
            "ttlSecondsAfterEmpty are spec.disruption; kubeletConfiguration and provider moved to the node class"
        },
    ),
)
