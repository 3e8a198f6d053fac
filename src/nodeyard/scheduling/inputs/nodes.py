"""Reduces a node that exists, or is launching, to what scheduling reads."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from nodeyard.apis import core
from nodeyard.apis.labels import ALIASES, CORDONED_FOR_BATCH, HOSTNAME, NODEPOOL
from nodeyard.apis.taints import CORDONED, Taint, is_transient
from nodeyard.scheduling.inputs.amounts import Amounts, amounts_of
from nodeyard.scheduling.inputs.pods import SchedulingPod
from nodeyard.scheduling.inputs.selectors import Labels
from nodeyard.scheduling.inputs.volumes import attachment
from nodeyard.util.quantity import Resources

_INITIALIZED = "karpenter.sh/initialized"


class ExistingNode(Struct, frozen=True, kw_only=True):
    name: str
    labels: Labels
    allocatable: Amounts
    # This is what it counts for against its NodePool's limits.
    capacity: Amounts = {}
    taints: tuple[Taint, ...] = ()
    # These are the pods bound to it that have not finished.
    pods: Sequence[SchedulingPod] = ()
    initialized: bool = True
    # If false it gets no more pods, though those that it has still count.
    takes_pods: bool = True
    # This is how many volumes it can attach, by `volumes.attachment`.
    volume_limits: Amounts = {}


def existing_node(
    node: core.Node | None, expected: core.Node | None = None, csi_node: Mapping[str, Any] | None = None
) -> ExistingNode:
    """Returns a node without its pods, from a Node, the Node that a NodeClaim expects, or both. Raises InvalidObject.

    Until a NodePool's node is initialized it is taken for what it will be: its NodeClaim fills in what it does not
    report yet, and the taints that it will shed are dropped. Karpenter decides this in
    `pkg/controllers/state/statenode.go`.
    """
    own = node or expected
    assert own is not None
    managed = expected is not None or NODEPOOL in own.metadata.labels
    expected = expected or own
    initialized = not managed or own.metadata.labels.get(_INITIALIZED) == "true"
    taints = list(own.taints)
    if own.unschedulable:
        taints.append(CORDONED)
    sources = [own] if initialized else [expected, own]
    if not initialized:
        shed = {taint.identity for taint in expected.startup_taints}
        if CORDONED_FOR_BATCH in own.metadata.annotations:
            shed.add(CORDONED.identity)
        taints = [t for t in (*taints, *expected.taints) if t.identity not in shed and not is_transient(t)]
    drivers = core.read(csi_node, core.CsiNode).spec.drivers if csi_node else []
    labels = {key: value for source in sources for key, value in source.metadata.labels.items()}
    # Pods' requirements are read under the stable keys, which a node may have only in a deprecated form.
    stable = {ALIASES[key]: value for key, value in labels.items() if key in ALIASES and value}
    return ExistingNode(
        name=own.name,
        labels={HOSTNAME: own.name} | stable | labels,
        allocatable=_reported([source.allocatable or source.capacity for source in sources]),
        capacity=_reported([source.capacity or source.allocatable for source in sources]),
        taints=tuple(dict.fromkeys(Taint(taint.key, taint.effect, taint.value or None) for taint in taints)),
        initialized=initialized,
        takes_pods=not (own.metadata.deletion_timestamp or expected.metadata.deletion_timestamp),
        volume_limits={attachment(d.name): d.allocatable.count for d in drivers if d.allocatable.count is not None},
    )


def _reported(sources: Sequence[Resources]) -> Amounts:
    """A later source overrides an earlier one, except where it reports zero."""
    return {name: amount for source in sources for name, amount in amounts_of(source).items() if amount}


def hard_taints(taints: Sequence[Taint]) -> list[Taint]:
    """Returns the NoSchedule and NoExecute taints."""
    return [taint for taint in taints if taint.effect != "PreferNoSchedule"]
