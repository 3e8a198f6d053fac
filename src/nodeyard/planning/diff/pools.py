"""Matches the NodePools of two sides, and decides what happens to each.

NodePools are matched by name, as the API server matches them, so a rename is a deletion and a creation. The action of a
NodePool is that of its most disruptive change. Running nodes, where given, settle the changes that depend on them. Read
`fields.py`, `requirements.py` and `resolved.py` beside this module for the three kinds of change.
"""

import os
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from nodeyard.apis import labels
from nodeyard.apis.nodepool import NodePool
from nodeyard.cloudprovider.drift import (
    POOL_RULES,
    REQUIREMENTS,
    DriftRules,
    Running,
    entry_requirements,
    pool_fingerprint,
)
from nodeyard.cloudprovider.kinds import is_built_in
from nodeyard.model.fingerprint import Fingerprint
from nodeyard.model.plan import PoolPlan
from nodeyard.planning.clouds import cloud_of, kind_of_object
from nodeyard.planning.diff.clusterapi.pools import cluster_api_pools
from nodeyard.planning.diff.effects import effects_of
from nodeyard.planning.diff.fields import field_changes, metadata_changes, overlay_changes
from nodeyard.planning.diff.requirements import fails_both, requirement_edits
from nodeyard.planning.diff.resolved import Resolution
from nodeyard.planning.diff.result import ACTION_OF, Action, Change, Edit, Effects, Nodes, PoolDiff, Replaces, strongest
from nodeyard.planning.diff.running.nodes import NodeStates, fates, read_nodes
from nodeyard.planning.diff.running.rollout import rollout_of, with_budget_blockers
from nodeyard.planning.diff.sides import Key, PoolEntry, Side
from nodeyard.planning.diff.unexamined import file_that_may_hold
from nodeyard.planning.diff.unknowns import doubt_of_absent_class, doubts_of_plans, which_sides
from nodeyard.planning.diff.upgrade import fields_lost, release_changes, upgraded_clouds
from nodeyard.releases.release import Release
from nodeyard.sources.reader import read_texts

_NO_BUDGET = "loses every node at once, and no disruption budget applies"


class Options(Struct, frozen=True, kw_only=True):
    # This is the first of the seven days over which budgets are shown.
    today: date
    nodes: Sequence[Running] | None = None
    states: NodeStates = NodeStates()
    show_user_data: bool = False

    @staticmethod
    def of(nodes: str | os.PathLike[str] | None, *, show_user_data: bool) -> "Options":
        """From today, with the NodeClaims of this file."""
        running, states = (None, NodeStates()) if nodes is None else read_nodes(read_texts([nodes]))
        return Options(today=datetime.now(UTC).date(), nodes=running, states=states, show_user_data=show_user_data)


class Comparison:
    def __init__(self, old: Side, new: Side, options: Options) -> None:
        self._old, self._new, self._options = old, new, options
        self._nodes: dict[Key, list[Running]] = {}
        for node in options.nodes or ():
            reference = node.claim.spec.node_class_ref
            for key in ((NodePool.KIND, node.labels.get(labels.NODEPOOL, "")), (reference.kind, reference.name)):
                self._nodes.setdefault(key, []).append(node)

    def pools(self) -> list[PoolDiff]:
        found = (self._pool(key) for key in sorted({*self._old.entries, *self._new.entries}))
        pools = [*filter(None, found), *cluster_api_pools(self._old, self._new)]
        return sorted(pools, key=lambda pool: (pool.name, pool.implied))

    def _pool(self, key: Key) -> PoolDiff | None:
        old, new = (_entry(side, key) for side in (self._old, self._new))
        implied = key[0] != NodePool.KIND
        # A node class that gains its first NodePool or loses its last is reported under that NodePool.
        if implied and ((old is None and key in self._old.classes) or (new is None and key in self._new.classes)):
            return None
        effects = Effects()
        if old is None:
            edits = []
        elif new is None and (file := file_that_may_hold(key[1], self._old, self._new)):
            new = PoolEntry(old.name)
            edits = [_unknown("/".join(key), f"it may be in {file}, which was skipped")]
        elif new is None:
            edits = [self._deletion(key, old)]
        else:
            edits, effects = self._edits(key, old, new)
        nodes = self._node_outcomes(key, edits, old, new)
        changes = tuple(self._decided(edit, key) if new else edit.change for edit in edits)
        action = "create" if old is None else "delete" if new is None else _action(changes, effects)
        entry = new or old
        assert entry
        is_paced = action in ("replace", "may-replace") and not implied
        return PoolDiff(
            name=entry.name,
            action=action,
            node_class=entry.pool.node.node_class_ref.name if entry.pool else None,
            implied=implied,
            changes=changes,
            effects=effects,
            nodes=nodes,
            rollout=rollout_of(entry.pool, self._options.today, nodes) if entry.pool and is_paced else None,
        )

    def _deletion(self, key: Key, old: PoolEntry) -> Edit:
        renamed = next(self._possible_renames(old.pool), None) if old.pool and key[0] == NodePool.KIND else None
        if renamed:
            reason = f"it is renamed to {renamed}, which deletes the old NodePool: that {_NO_BUDGET}"
        elif key[0] == NodePool.KIND:
            reason = f"a deleted or renamed NodePool {_NO_BUDGET}"
        else:
            reason = (
                f"no NodePool in the input uses this node class; one that is deleted or renamed with it {_NO_BUDGET}"
            )
        return Edit(
            Change(object="/".join(key), field="metadata.name", old=key[1], new=renamed, replaces=True, reason=reason)
        )

    def _possible_renames(self, pool: NodePool) -> Iterator[str]:
        created = (new.pool for key, new in self._new.entries.items() if key not in self._old.entries)
        for other in created:
            if other and other.source.data and _identity(other) == _identity(pool):
                yield other.name

    def _edits(self, key: Key, old: PoolEntry, new: PoolEntry) -> tuple[list[Edit], Effects]:
        if old.pool is None or new.pool is None:
            return [
                _unknown(
                    "/".join(key),
                    f"it has errors, or a placeholder for a whole part of it, on {which_sides(old.pool, new.pool)}",
                )
            ], Effects()
        edits = list(_pool_edits(old, old.pool, new.pool, self._new.release(new.cloud)))
        cloud, kind = new.cloud, new.kind
        if old.plan and new.plan and kind and kind is old.kind:
            if is_built_in(old.plan.class_object) != is_built_in(new.plan.class_object):
                doubt = "it is in the input on one side only, and the built-in one is assumed on the other"
                return [*edits, _unknown(new.plan.class_object.source.object, doubt)], Effects()
            edits += map(Edit, overlay_changes(old.plan.overlays, new.plan.overlays))
            effects = effects_of(kind.drift, old.plan, new.plan, with_user_data=self._options.show_user_data)
            edits += self._class_edits(kind.drift, old.plan, new.plan, effects)
            releases = self._old.release(cloud), self._new.release(cloud)
            if kind.hosted_by is None:
                edits += map(Edit, release_changes(kind.drift, old.plan, new.plan, releases))
            if not any(edit.change.replaces for edit in edits):
                doubts = [*doubts_of_plans(self._old, self._new, kind, old.plan, new.plan)]
                if cloud in upgraded_clouds(self._old, self._new):
                    doubts += fields_lost(self._old, self._new, new.plan)
                edits += [_unknown(new.plan.class_object.source.object, why) for why in doubts]
            return edits, effects
        reference = new.pool.node.node_class_ref
        if why := doubt_of_absent_class(self._old, self._new, old, new):
            edits.append(_unknown(f"{reference.kind}/{reference.name}", why))
        return edits, Effects()

    def _class_edits(self, rules: DriftRules, old: PoolPlan, new: PoolPlan, effects: Effects) -> Iterator[Edit]:
        before, after = old.class_object, new.class_object
        specs = rules.canonical_spec(before), rules.canonical_spec(after)
        fingerprint = rules.fingerprint(after, new.resolved_inputs)
        selectors = {}
        kind = kind_of_object(after)
        release, show_secrets = self._new.release(cloud_of(kind) if kind else None), self._options.show_user_data
        for change in field_changes(rules.node_class, before, after, specs, release, show_secrets=show_secrets):
            if change.replaces is None and change.drift is None:
                selectors[change.field] = change
            else:
                yield _hashed(change, fingerprint, rules.hashed_subjects)
        is_upgrade = self._old.minor(old.cloud) != self._new.minor(new.cloud)
        yield from Resolution(rules, old, new, effects, release).edits(selectors, is_upgrade=is_upgrade)
        if before.name == after.name:
            yield from map(Edit, metadata_changes(before, after))

    def _node_outcomes(
        self, key: Key, edits: Sequence[Edit], old: PoolEntry | None, new: PoolEntry | None
    ) -> Nodes | None:
        if self._options.nodes is None:
            return None
        is_stale = partial(fails_both, old or PoolEntry(key[1]), new.pool if new else None)
        # Nothing holds back the deletion of a NodePool.
        nodes = fates(self._nodes.get(key, ()), edits, is_stale, self._options.states if new else NodeStates())
        return with_budget_blockers(nodes, new.pool, self._options.today) if new and new.pool else nodes

    def _decided(self, edit: Edit, key: Key) -> Change:
        """A change that depends on the running nodes, settled by those that were given."""
        change, nodes = edit.change, self._nodes.get(key)
        if change.replaces is True or not nodes or (replaces := strongest(map(edit.hits, nodes))) is change.replaces:
            return change
        hit = sum(edit.hits(node) is not False for node in nodes)
        outcome = f"{hit} {'would' if replaces else 'may'} no longer match" if hit else "all still match"
        return replace(change, replaces=replaces, reason=f"of the NodePool's running nodes, {outcome} it")


def _entry(side: Side, key: Key) -> PoolEntry | None:
    return side.entries.get(key) or (PoolEntry(key[1]) if key in side.rejected else None)


def _identity(pool: NodePool) -> object:
    """What a NodePool keeps through a rename, in which its node class is often renamed too."""
    fields = {name: value for name, value in pool_fingerprint(pool).fields.items() if "nodeClassRef" not in name}
    return fields, entry_requirements(pool)


def _pool_edits(old: PoolEntry, before: NodePool, after: NodePool, release: Release) -> Iterator[Edit]:
    if not after.source.data:
        return
    fingerprint = pool_fingerprint(after)
    for change in field_changes(POOL_RULES, before, after, (before.spec, after.spec), release, show_secrets=False):
        if change.field != REQUIREMENTS:
            yield _hashed(change, fingerprint, ())
    yield from requirement_edits(old, before, after)
    yield from map(Edit, metadata_changes(before, after))


def _hashed(change: Change, new: Fingerprint, from_claim: Sequence[str]) -> Edit:
    return Edit(change, partial(_unless_current, change.replaces, new, from_claim) if change.drift else None)


def _unless_current(replaces: Replaces, new: Fingerprint, from_claim: Sequence[str], node: Running) -> Replaces:
    """A node that was made from the new side stays, as when a rollout is reverted half way."""
    return False if new.matches(node.claim.metadata.annotations, from_claim) else replaces


def _unknown(name: str, why: str) -> Edit:
    return Edit(Change(object=name, field="spec", old=None, new=None, replaces=None, reason=f"not compared: {why}"))


def _action(changes: Sequence[Change], effects: Effects) -> Action:
    # User data is compared only on request, and asking to see it must not change the answer.
    differs = changes or replace(effects, user_data=()) != Effects()
    return ACTION_OF[strongest(change.replaces for change in changes)] if differs else "none"
