"""Runs every rule over one set of manifests.

NodePools are resolved and evaluated one at a time, so that a thousand need no more memory than one. Objects that the
schema rejected are then evaluated too, as far as they can be read, so that one error does not hide the others. Read
`evaluation` next for the order of the rules, and `derived` for the findings that are dropped as consequences of others.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from nodeyard.apis.findings import Finding, has_errors, in_order
from nodeyard.apis.nodeclaim import ResolveConstraints
from nodeyard.apis.nodepool import NodePool
from nodeyard.apis.schema import Object
from nodeyard.checks import evaluation
from nodeyard.checks.derived import without_derived
from nodeyard.checks.entries import without_rejected_entries
from nodeyard.checks.suppression import Suppressor
from nodeyard.cloudprovider.kinds import NodeClassKind
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.manifests.loading import Manifests, Rejected
from nodeyard.model.launchable import only_launchable
from nodeyard.model.plan import Plan, PoolPlan
from nodeyard.planning.clouds import cloud_of, kind_of_pool
from nodeyard.planning.pairing import Pair, pair_up
from nodeyard.planning.planner import ANY_INSTANCE, Planner
from nodeyard.rules.nodepool import NODE_CLASS_KIND


class RuleRunner:
    """Ask for `pools` as far as they are wanted, and then for `findings`. No plan is kept."""

    def __init__(self, planner: Planner, claim: ResolveConstraints = ANY_INSTANCE) -> None:
        self._planner = planner
        self._claim = claim
        self._suppressor = Suppressor(planner.settings.ignore, planner.manifests.texts)
        self._found = {*planner.findings(), *planner.managed_pool_findings()}
        self._by_class: dict[int, list[Finding]] = {}
        self._resolvers: dict[str, Resolver] = {}
        self._passed_over: set[str] = set()
        self._evaluated = ((pair, *self._evaluate(pair)) for pair in planner.pairs)
        self._unplanned = self._evaluate_unplanned()

    def pools(self) -> Iterator[PoolPlan]:
        """Each plan with its own findings and its node class's. One with an error has no launches."""
        return (self._shown(pair, plan, found) for pair, plan, found in self._evaluated)

    def findings(self) -> tuple[Finding, ...]:
        """Everything that is wrong with the input and not suppressed, in order."""
        for _ in self._evaluated:
            pass
        self._found.update(self._unplanned)
        return in_order(self._suppressor.unsuppressed(without_derived(self._found)))

    @property
    def passed_over(self) -> list[str]:
        """The rules that were skipped for the NodePools so far, because they require an account's cloud data."""
        return sorted(self._passed_over.difference(self._planner.settings.ignore))

    @property
    def assumed(self) -> dict[str, Mapping[str, str]]:
        """By cloud, what the findings so far rest on. A NodePool without its node class adds its cloud."""
        return self._planner.assumed | {name: resolver.assumed for name, resolver in sorted(self._resolvers.items())}

    def _resolver(self, kind: NodeClassKind) -> Resolver:
        self._resolvers.setdefault(kind.cloud, self._planner.resolver(cloud_of(kind)))
        return self._planner.kind_resolver(kind)

    def _evaluate(self, pair: Pair) -> tuple[PoolPlan, list[Finding]]:
        planner, claim = self._planner, self._claim
        resolver = self._resolver(pair.kind)
        plan = planner.resolve(pair, claim)
        # A NodePool is evaluated with all of its instance types, however few of them were asked for.
        is_narrowed = len(claim.requirements) or claim.requests
        whole = planner.resolve(pair, ResolveConstraints(standalone=claim.standalone)) if is_narrowed else plan
        found = [*plan.findings, *whole.findings, *self._class_findings(pair)]
        if not pair.implied:
            found += evaluation.evaluate_pool(pair.pool, pair.kind, resolver, pair.node_class)
        found += evaluation.evaluate_plan(whole, pair.kind, resolver, found)
        self._found.update(found)
        return plan, found

    def _shown(self, pair: Pair, plan: PoolPlan, found: list[Finding]) -> PoolPlan:
        if self._resolver(pair.kind).settings.release(pair.kind.cloud).excludes_unlaunchable:
            plan = only_launchable(plan, pair.kind.rules.undetermined_keys(pair.node_class))
        unsuppressed = in_order(self._suppressor.unsuppressed(without_derived(found)))
        return replace(plan, findings=unsuppressed, launches=() if has_errors(unsuppressed) else plan.launches)

    def _class_findings(self, pair: Pair) -> list[Finding]:
        if id(pair.node_class) not in self._by_class:
            resolver = self._resolver(pair.kind)
            self._by_class[id(pair.node_class)] = evaluation.evaluate_class(pair.node_class, pair.kind, resolver)
            self._passed_over.update(pair.kind.rules.skipped_rules(pair.node_class, resolver))
        return self._by_class[id(pair.node_class)]

    def _evaluate_unplanned(self) -> Iterator[Finding]:
        """The findings of objects that were rejected but can still be read, and of NodePools with no node class."""
        manifests, pairs = self._planner.manifests, self._planner.pairs
        if manifests.rejected:
            manifests, duplicate_names = _as_if_valid(manifests)
            planned = {(id(pair.pool), id(pair.node_class)) for pair in pairs}
            planned_classes = {id(pair.node_class) for pair in pairs}
            pairs, findings = pair_up(manifests)
            yield from findings
            for pair in [
                *pairs,
                *(pair for alone in duplicate_names for pair in pair_up(Manifests((alone,)))[0]),
            ]:
                is_old = pair.implied and id(pair.node_class) in planned_classes
                if not is_old and (id(pair.pool), id(pair.node_class)) not in planned:
                    yield from self._evaluate(pair)[1]
        paired = {id(pair.pool) for pair in pairs}
        for pool in manifests.of(NodePool):
            if id(pool) not in paired:
                yield from self._evaluate_unpaired(pool)

    def _evaluate_unpaired(self, pool: NodePool) -> list[Finding]:
        if kind := kind_of_pool(pool):
            return evaluation.evaluate_without_class(pool, kind, self._resolver(kind))
        of_another_provider = any(
            f.rule == NODE_CLASS_KIND.id and f.severity == "note" for f in pair_up(Manifests((pool,)))[1]
        )
        return [] if of_another_provider else evaluation.evaluate_any_pool(pool)


def _as_if_valid(manifests: Manifests) -> tuple[Manifests, list[Object]]:
    """Return the manifests with every object that can be read, and apart the node classes that share a name."""
    readable = list(manifests.objects)
    for value in filter(None, (invalid.value for invalid in manifests.rejected)):
        readable.append(without_rejected_entries(value) if isinstance(value, NodePool) else value)
    names = Counter((found.KIND, found.name) for found in readable if not isinstance(found, NodePool))
    objects = tuple(found for found in readable if names[found.KIND, found.name] <= 1)
    duplicate_names = [found for found in readable if names[found.KIND, found.name] > 1]
    # An unreadable NodePool is left out, so that its node class counts as unused and is evaluated by itself.
    unreadable = [each for each in manifests.rejected if each.value is None and each.source.kind != NodePool.KIND]
    rejected = (*unreadable, *(Rejected(found.source) for found in duplicate_names))
    return Manifests(objects, rejected=rejected), duplicate_names


def checked_plan(planner: Planner, claim: ResolveConstraints = ANY_INSTANCE) -> Plan:
    """The plan with the findings of every rule."""
    runner = RuleRunner(planner, claim)
    pools = list(runner.pools())
    return planner.assemble(pools, runner.findings())
