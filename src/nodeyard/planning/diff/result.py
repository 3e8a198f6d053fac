"""The result of a diff, as the library returns it and the command prints it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias, get_args

from msgspec import Struct

from nodeyard.apis.budgets import Window
from nodeyard.apis.findings import Finding, has_errors
from nodeyard.apis.skipped import Skipped
from nodeyard.cloudprovider.drift import Running
from nodeyard.util.errors import InputError
from nodeyard.util.quantity import Quantity
from nodeyard.util.wording import nearest, quoted

Action: TypeAlias = Literal["none", "in-place", "may-replace", "replace", "create", "delete"]
FailOn: TypeAlias = Literal["replace", "may-replace"]
# This says whether nodes are replaced. None means that it depends on the account or on the running nodes.
Replaces: TypeAlias = bool | None
ACTION_OF: Mapping[Replaces, Action] = {True: "replace", None: "may-replace", False: "in-place"}


def strongest(answers: Iterable[Replaces]) -> Replaces:
    found = set(answers)
    return True if True in found else None if None in found else False


def common_answer(answers: Iterable[Replaces]) -> Replaces:
    """For nodes that could be of any of several kinds, from the verdict on each kind."""
    found = set(answers)
    return found.pop() if len(found) == 1 else None


class Change(Struct, frozen=True, kw_only=True):
    # This is a field of `object`, or with no object the name of a fact.
    field: str
    old: Any
    new: Any
    replaces: Replaces
    reason: str
    object: str | None = None
    # The `Drifted` condition of a replaced node gives this reason.
    drift: str | None = None
    # A webhook or the cloud refuses this edit of a managed pool, so only a new pool can have the new value.
    refused: bool = False
    # For a managed pool, this links to the upstream page or source file that decides what the edit does.
    source: str | None = None


class Edit(Struct, frozen=True):
    """A change, and what it does to one node where that is not the same for all."""

    change: Change
    test: Callable[[Running], Replaces] | None = None

    def hits(self, node: Running) -> Replaces:
        return self.test(node) if self.test else self.change.replaces


class ImageChange(Struct, frozen=True):
    # Each is an id, or where that is unknown what it is found by.
    old: str
    new: str
    instance_types: tuple[str, ...]
    replaces: Replaces


class AllocatableChange(Struct, frozen=True):
    instance_type: str
    resource: str
    old: Quantity
    new: Quantity


class UserDataChange(Struct, frozen=True):
    instance_types: tuple[str, ...]
    # This is a unified diff.
    diff: str


class Effects(Struct, frozen=True, kw_only=True):
    """What the manifests do not show."""

    gained: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()
    images: tuple[ImageChange, ...] = ()
    allocatable: tuple[AllocatableChange, ...] = ()
    # User data is compared only on request.
    user_data: tuple[UserDataChange, ...] = ()


class NodeBlocker(Struct, frozen=True):
    reason: str
    message: str
    object: str | None = None


class NodeOutcome(Struct, frozen=True):
    # These are the NodeClaim's name and its Node's.
    name: str
    node: str | None
    reason: str | None
    field: str | None
    # The node drifts, but stays until its blockers are lifted.
    held: bool = False
    blockers: tuple[NodeBlocker, ...] = ()


class Nodes(Struct, frozen=True):
    total: int
    replaced: tuple[NodeOutcome, ...]
    may_be_replaced: tuple[NodeOutcome, ...]
    # These nodes are out of date with or without this change.
    already_drifted: tuple[NodeOutcome, ...]
    # This many of the nodes use up the disruption budget by not being ready.
    not_ready: int = 0


class Rollout(Struct, frozen=True):
    """When and how fast the NodePool's budgets let drifted nodes go."""

    summary: str
    # The windows cover seven days with no gap. There are none where the budgets are unknown.
    windows: tuple[Window, ...] = ()


class PoolDiff(Struct, frozen=True, kw_only=True):
    name: str
    action: Action
    node_class: str | None = None
    # It is a node class that no NodePool in the input uses, and stands for any NodePool that does.
    implied: bool = False
    changes: tuple[Change, ...] = ()
    effects: Effects = Effects()
    rollout: Rollout | None = None
    nodes: Nodes | None = None
    cluster: str | None = None
    # For a pool of Cluster API, these are its MachinePool's namespace and the kind of its infrastructure, where known.
    namespace: str | None = None
    kind: str | None = None
    # For a managed pool, this is the price at its wanted size on each side.
    price: tuple[float | None, float | None] | None = None


class Cost(Struct, frozen=True):
    """The planned price of one side's workloads in US dollars an hour, and what that leaves out."""

    price: float | None
    unschedulable_pods: int
    unpriced_nodes: int
    nodes: int
    # This is the whole cost of the nodes, of which the price is the instances' part.
    cost: float | None = None
    estimated: bool = False


class PriceChange(Struct, frozen=True):
    old: Cost
    new: Cost
    # The outer change is that of nodeyard's packing. This is the same for Karpenter's first pass.
    karpenter: "PriceChange | None" = None

    @property
    def change(self) -> float | None:
        old, new = self.old.price, self.new.price
        return None if old is None or new is None else round(new - old, 6)

    @property
    def cost_change(self) -> float | None:
        old, new = self.old.cost, self.new.cost
        return None if old is None or new is None else round(new - old, 6)

    @property
    def estimated(self) -> bool:
        return self.old.estimated or self.new.estimated


class UpgradeNeed(Struct, frozen=True):
    """An IAM action, a CRD or a feature gate that the new release needs, or a behaviour that it changes."""

    topic: Literal["iam", "crd", "feature-gate", "behaviour"]
    name: str
    reason: str
    # These objects call for it. There are none where every cluster does.
    objects: tuple[str, ...] = ()


class Upgrade(Struct, frozen=True, kw_only=True):
    """One cloud's change from one release of Karpenter to another. What it does to nodes is in the pools."""

    cloud: str
    old: str
    new: str
    # These objects have an error on the new side that they did not have on the old.
    invalid: tuple[str, ...]
    needs: tuple[UpgradeNeed, ...]


class ClusterDiff(Struct, frozen=True, kw_only=True):
    # This is None where the sides were given as paths.
    name: str | None
    pools: tuple[PoolDiff, ...]
    # These have an entry for each cloud in use, as in a plan.
    assumed: Mapping[str, Mapping[str, str]]
    old_assumed: Mapping[str, Mapping[str, str]]
    # This is set only where both sides hold workloads.
    price: PriceChange | None
    findings: tuple[Finding, ...]
    # This is what the new side did not examine, and what only the old side had of that.
    skipped: tuple[Skipped, ...] = ()
    # These entries of `skipped` differ between the sides, and so may replace nodes.
    changed_skipped: tuple[Skipped, ...] = ()
    upgrades: tuple[Upgrade, ...] = ()


class Diff(Struct, frozen=True):
    clusters: tuple[ClusterDiff, ...]

    @property
    def pools(self) -> tuple[PoolDiff, ...]:
        return tuple(pool for cluster in self.clusters for pool in cluster.pools)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for cluster in self.clusters for finding in cluster.findings)

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        return tuple(entry for cluster in self.clusters for entry in cluster.skipped)

    @property
    def changed_skipped(self) -> tuple[Skipped, ...]:
        return tuple(entry for cluster in self.clusters for entry in cluster.changed_skipped)

    @property
    def upgrades(self) -> tuple[Upgrade, ...]:
        return tuple(upgrade for cluster in self.clusters for upgrade in cluster.upgrades)

    def fails(self, fail_on: FailOn | None = None) -> bool:
        """Whether the new side has errors, or a pool reaches this level or is deleted.

        A change to something that was skipped counts as `may-replace`. Raises InputError for an unknown level.
        """
        levels = get_args(FailOn)
        if fail_on is not None and fail_on not in levels:
            close = nearest(str(fail_on), levels)
            fix = f"did you mean {close}?" if close else f"use {' or '.join(levels)}"
            raise InputError(f"there is no level {quoted(fail_on)}", fix=fix)
        if fail_on == "may-replace" and self.changed_skipped:
            return True
        actions = {"replace", "delete", fail_on} if fail_on else set()
        return has_errors(self.findings) or any(pool.action in actions for pool in self.pools)
