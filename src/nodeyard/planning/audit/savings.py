"""Ranks edits by what they save, each found by settling the cluster with it and without it.

Edits overlap, so their savings cannot be added, and the combined figure is a simulation of its own. On a large cluster
one settling uses up the time that all of them may take. An edit is then tried on an evenly spaced sample of the nodes
that it may free, beside a sample of the others, and the saving is scaled by price. The work is bounded by a count of
simulated pods, so one dump always gives one answer. Read `edits.py` and `requirements.py` for what is tried.
"""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from nodeyard.apis.labels import SPOT
from nodeyard.apis.unstructured import dig
from nodeyard.disruption.methods import Methods, nodeyard_methods
from nodeyard.disruption.settling import Settlement, settle
from nodeyard.planning.audit.cluster import RunningCluster, with_patch
from nodeyard.planning.audit.edits import Edit, daemon_set_edits, unblocking_edits
from nodeyard.planning.audit.requirements import requirement_edits
from nodeyard.planning.audit.result import CombinedSaving, Saving, hourly, monthly
from nodeyard.state.snapshot import ClusterSnapshot
from nodeyard.util.errors import InputError
from nodeyard.util.wording import count

# A cluster within both of these sizes is simulated whole for every edit.
_WHOLE_NODES, _WHOLE_PODS = 100, 1500
# A sample has about this many pods on the nodes that an edit may free, and as many again on others.
_SAMPLE_PODS, _LEAST_SAMPLE, _MOST_SAMPLE = 400, 8, 40
# An edit whose nodes have less than this share of the price gets the least sample.
_SMALL_SHARE = 0.01
# One edit may simulate this many pods, and all edits together the second number.
_EFFORT, _TOTAL_EFFORT = 40_000, 300_000
_MOST_EDITS = 80
# An edit is listed if it saves this many dollars a month.
_LEAST_SAVING = 1.0
_OPERATOR_RISK = "It takes Karpenter's place in the cluster, which is a migration and not a patch."


class Trial(NamedTuple):
    saving: float
    evictions: int
    estimated: bool
    # More pods are left pending with the edit than without it.
    strands_pods: bool
    after: Settlement


class Ranking(NamedTuple):
    savings: tuple[Saving, ...]
    combined: CombinedSaving | None
    best_price: float
    caveats: tuple[str, ...]


def rank_savings(cluster: RunningCluster, methods: Methods, settled: Settlement, *, is_nodeyard: bool) -> Ranking:
    """`settled` is the cluster as it settles with no edit."""
    trials = _Trials(cluster, methods, settled)
    proposed = [
        *unblocking_edits(cluster, settled),
        *requirement_edits(cluster, settled),
        *daemon_set_edits(cluster, settled),
    ]
    is_hosted = any(pool.plan.hosted_by for pool in cluster.snapshot.pools.values())
    proposed = [edit for edit in proposed if not (is_hosted and _is_out_of_reach(cluster, edit))]
    proposed.sort(key=lambda edit: -trials.price_of(edit.nodes))
    best: dict[str, tuple[Edit, Trial]] = {}
    tried = 0
    for edit in proposed[:_MOST_EDITS]:
        if trials.effort_left <= 0:
            break
        tried += 1
        trial, choice = trials.of_edits([edit]), edit.choice or edit.title
        if trial and _is_worthwhile(trial) and (choice not in best or trial.saving > best[choice][1].saving):
            best[choice] = edit, trial
    ranked = sorted(best.values(), key=lambda each: (-hourly(each[1].saving), each[0].title))
    savings = [_saving(cluster, edit, trial) for edit, trial in ranked]
    managed = [name for name, outcome in settled.outcomes.items() if outcome.node.claim]
    operator = trials.run(cluster, managed, nodeyard_methods()) if managed and not (is_nodeyard or is_hosted) else None
    best_price = settled.price
    if operator and _is_worthwhile(operator):
        best_price -= operator.saving
        savings.append(_saving(cluster, Edit(title="Run nodeyard's operator", risks=(_OPERATOR_RISK,)), operator))
    savings.sort(key=lambda each: -each.saving)
    combined = _combined(trials, [edit for edit, _ in ranked], settled.price)
    return Ranking(tuple(savings), combined, best_price, tuple(_caveats(trials, len(proposed) - tried)))


def _is_out_of_reach(cluster: RunningCluster, edit: Edit) -> bool:
    """A service that runs the controller lets nobody change its settings or its built-in NodePools."""
    if edit.object is None:
        return True
    manager = dig(cluster.data_of(edit.object), "metadata", "labels", "app.kubernetes.io/managed-by")
    return edit.object.startswith("NodePool/") and manager == "eks"


def _is_worthwhile(trial: Trial) -> bool:
    return monthly(trial.saving) >= _LEAST_SAVING and not trial.strands_pods


def _combined(trials: "_Trials", edits: Sequence[Edit], price: float) -> CombinedSaving | None:
    trial = trials.of_edits(edits) if edits else None
    if trial is None or not _is_worthwhile(trial):
        return None
    return CombinedSaving(
        price=hourly(price - trial.saving),
        saving=hourly(trial.saving),
        monthly_saving=monthly(trial.saving),
        evictions=trial.evictions,
        edits=len(edits),
        estimated=trial.estimated,
    )


def _caveats(trials: "_Trials", untried: int) -> Iterator[str]:
    if trials.is_sampled:
        yield (
            f"The cluster is too large to simulate whole for each edit, so savings are scaled from samples of up to "
            f"{2 * trials.sample_size} nodes, and are estimates."
        )
    if untried:
        yield f"The search for savings stopped at its limit, and left {count(untried, 'edit')} untried."


class _Trials:
    def __init__(self, cluster: RunningCluster, methods: Methods, settled: Settlement) -> None:
        self._cluster, self._methods, self._settled = cluster, methods, settled
        nodes, pods = len(settled.outcomes), len(cluster.snapshot.pods)
        self.sample_size = min(max(_SAMPLE_PODS * nodes // max(pods, 1), _LEAST_SAMPLE), _MOST_SAMPLE)
        self.is_sampled = (nodes > _WHOLE_NODES or pods > _WHOLE_PODS) and nodes > 2 * self.sample_size
        self.effort_left, self._price = _TOTAL_EFFORT, settled.price_before
        self._unedited: dict[frozenset[str], Settlement] = {}

    def price_of(self, nodes: Sequence[str]) -> float:
        return sum(self._settled.outcomes[name].price or 0.0 for name in nodes)

    def of_edits(self, edits: Sequence[Edit]) -> Trial | None:
        """Returns None if the edits make an object invalid."""
        cluster = self._cluster
        try:
            for edit in edits:
                cluster = _edited(cluster, edit)
        except InputError:
            return None
        return self.run(cluster, list(dict.fromkeys(name for edit in edits for name in edit.nodes)), self._methods)

    def run(self, edited: RunningCluster, affected: Sequence[str], methods: Methods) -> Trial:
        before, snapshot, scale = self._settled, edited.snapshot, 1.0
        if self.is_sampled:
            is_small = self.price_of(affected) < _SMALL_SHARE * self._price
            size = _LEAST_SAMPLE if is_small else self.sample_size
            chosen = self._spaced(affected, size)
            names = frozenset([*chosen, *self._spaced(self._neighbours(affected), size)])
            scale = self.price_of(affected) / (self.price_of(chosen) or 1.0)
            if names not in self._unedited:
                self._unedited[names] = self._settle(self._sample(self._cluster.snapshot, names), self._methods)
            before, snapshot = self._unedited[names], self._sample(snapshot, names)
        after = self._settle(snapshot, methods)
        bought = [after.offerings[name] for name in after.launched]
        is_unpriced = any(each is None or each.price is None for each in bought)
        is_rough = self.is_sampled or bool(before.stopped or after.stopped)
        return Trial(
            saving=0.0 if is_unpriced else min((before.price - after.price) * scale, self._settled.price),
            evictions=round(max(after.evictions - before.evictions, 0) * scale),
            estimated=is_rough or any(each.estimated for each in bought if each and each.capacity_type == SPOT),
            strands_pods=len(after.pending) > len(before.pending),
            after=after,
        )

    def _settle(self, snapshot: ClusterSnapshot, methods: Methods) -> Settlement:
        settled = settle(snapshot, methods, effort=_EFFORT, explain=False)
        self.effort_left -= len(snapshot.pods) + (_EFFORT if settled.stopped else 3 * settled.evictions)
        return settled

    def _spaced(self, names: Sequence[str], most: int) -> list[str]:
        """Takes nodes evenly from among the NodePools and prices."""
        outcomes = self._settled.outcomes
        ordered = sorted(names, key=lambda name: (outcomes[name].node.pool, outcomes[name].price or 0.0, name))
        size = min(most, len(ordered))
        return [ordered[(2 * index + 1) * len(ordered) // (2 * size)] for index in range(size)]

    def _neighbours(self, affected: Sequence[str]) -> list[str]:
        """Returns other nodes that the pods may move to, which are most likely those of the same NodePools."""
        outcomes, excluded = self._settled.outcomes, set(affected)
        pools = {outcomes[name].node.pool for name in affected}
        others = [name for name in outcomes if name not in excluded]
        return [name for name in others if outcomes[name].node.pool in pools] or others

    def _sample(self, snapshot: ClusterSnapshot, names: frozenset[str]) -> ClusterSnapshot:
        claims = {claim.name for name in names if (claim := self._settled.outcomes[name].node.claim)}
        return replace(
            snapshot,
            claims=[claim for claim in snapshot.claims if claim.name in claims],
            nodes=[node for node in snapshot.nodes if node.name in names],
            pods=[pod for pod in snapshot.pods if pod.node in names],
        )


def _edited(cluster: RunningCluster, edit: Edit) -> RunningCluster:
    if edit.object:
        return with_patch(cluster, edit.object, edit.patch(cluster.data_of(edit.object)))
    settings = edit.settings(cluster.snapshot.settings)
    return replace(cluster, snapshot=replace(cluster.snapshot, settings=settings))


def _saving(cluster: RunningCluster, edit: Edit, trial: Trial) -> Saving:
    patch = edit.patch(cluster.data_of(edit.object)) if edit.object else None
    return Saving(
        title=edit.title,
        object=edit.object,
        patch=patch,
        command=_command(edit.object, patch) if edit.object else None,
        saving=hourly(trial.saving),
        monthly_saving=monthly(trial.saving),
        evictions=trial.evictions,
        risks=(*edit.risks, *_interruptions(edit, trial.after)),
        estimated=trial.estimated,
    )


def _interruptions(edit: Edit, after: Settlement) -> Iterator[str]:
    pools = {after.outcomes[name].node.pool for name in edit.nodes if name in after.outcomes}
    offerings = (node.offering for node in after.launched.values() if node.pool in pools)
    bands = Counter(offering.interruptions for offering in offerings if offering.interruptions)
    if bands:
        listed = ", ".join(f"{band} for {count(nodes, 'node')}" for band, nodes in bands.most_common())
        yield f"The share of such spot instances that is interrupted in a month is {listed}."


def _command(name: str, patch: Mapping[str, Any] | None) -> str:
    kind, *namespace, own = name.split("/")
    words = ["kubectl", "delete" if patch is None else "patch", kind.lower(), own]
    words += ["-n", *namespace] if namespace else []
    if patch is not None:
        # Only a strategic merge patch finds a container by its name.
        words += ["--type", "strategic" if kind == "DaemonSet" else "merge"]
        words += ["-p", json.dumps(patch, separators=(",", ":"))]
    return shlex.join(words)
