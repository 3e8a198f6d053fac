"""The findings of a diff: the new side's errors, and whatever the comparison cannot see or should not be trusted on."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from nodeyard.apis import labels
from nodeyard.apis.findings import FieldPath, Finding, in_order
from nodeyard.apis.nodepool import TEMPLATE_SPEC, NodePool
from nodeyard.apis.schema import Object
from nodeyard.cloudprovider.drift import IMAGE, POOL_RULES, KindRules, Running
from nodeyard.model.plan import PoolPlan
from nodeyard.planning.clouds import KINDS
from nodeyard.planning.diff.clusterapi.pools import refused_edits
from nodeyard.planning.diff.fields import written_at
from nodeyard.planning.diff.sides import PoolEntry, Side
from nodeyard.rules.diff import EMPTY_VALUE_HASHED, IMAGE_STAYS_BEHIND, IMMUTABLE_FIELD, NOT_COMPARED
from nodeyard.rules.facts import FACTS_MISSING, UNKNOWN_DISCOUNT_FAMILY
from nodeyard.rules.manifests import FILE_PASSED_OVER, UNEXPANDED_PLACEHOLDER
from nodeyard.rules.nodepool import NODE_CLASS_KIND, NODE_CLASS_MISSING
from nodeyard.rules.releases import KUBERNETES_UNSUPPORTED
from nodeyard.util.wording import count, some

# These findings say what a side leaves out. The other warnings are for `check` to show.
_OF_COVERAGE = frozenset({FILE_PASSED_OVER.id, NODE_CLASS_MISSING.id, NODE_CLASS_KIND.id, FACTS_MISSING.id})
_OF_SETTINGS = frozenset({KUBERNETES_UNSUPPORTED.id, UNKNOWN_DISCOUNT_FAMILY.id})
_REFERENCE = (*TEMPLATE_SPEC, "nodeClassRef")


def side_findings(old: Iterable[Finding], new: Iterable[Finding]) -> list[Finding]:
    """An error on the old side alone is one that the change mends, so it fails nothing."""
    kept = list(_relevant(new))
    said = {_identity(finding) for finding in kept}
    return kept + [
        replace(finding, severity="note" if finding.severity == "note" else "warning", message=message)
        for finding in _relevant(old)
        if _identity(finding) not in said
        for message in [f"on the old side: {finding.message}"]
    ]


def _identity(finding: Finding) -> tuple[str | None, ...]:
    return finding.rule, finding.object, finding.field, finding.message


def _relevant(findings: Iterable[Finding]) -> Iterator[Finding]:
    for finding in findings:
        if finding.severity == "error" or finding.rule in _OF_COVERAGE or finding.rule in _OF_SETTINGS:
            yield finding
        elif finding.rule == UNEXPANDED_PLACEHOLDER.id and _replaces_nodes(finding):
            yield replace(finding, message=f"{finding.message}; a new value here can replace nodes without showing")


def _replaces_nodes(finding: Finding) -> bool:
    kind, field = (finding.object or "").partition("/")[0], finding.field or ""
    rules = _rules_of(kind)
    names = [name for name, rule in rules.fields.items() if rule.effect != "free"] if rules else []
    return bool(rules) and (field == "metadata.name" or any(field.startswith(n) or n.startswith(field) for n in names))


def _rules_of(kind: str) -> KindRules | None:
    by_class = (own.drift.node_class for own in KINDS if kind == own.model.KIND)
    return POOL_RULES if kind == NodePool.KIND else next(by_class, None)


def diff_warnings(old: Side, new: Side, nodes: Sequence[Running], *, has_old_facts: bool) -> tuple[Finding, ...]:
    found = [*_unlike_facts(old, new), *_stray_nodes(old, new, nodes)]
    found += refused_edits(old, new)
    for key in old.entries.keys() & new.entries.keys():
        before, after = old.entries[key], new.entries[key]
        if before.pool and after.pool and after.pool.source.data:
            found += [*_immutable(before.pool, after.pool), *_empty_values(before.pool, after.pool)]
        if before.plan and after.plan and before.kind is after.kind:
            versions = old.version(before.plan.cloud), new.version(after.plan.cloud)
            found += _empty_values(before.plan.class_object, after.plan.class_object)
            found += _immutable_in_class(before.plan, after)
            found += _staying_behind(before.plan, after, versions, has_old_facts)
    return in_order(found)


def _unlike_facts(old: Side, new: Side) -> Iterator[Finding]:
    for cloud in sorted(old.plan.assumed.keys() & new.plan.assumed.keys()):
        before, after = old.plan.assumed[cloud], new.plan.assumed[cloud]
        if before.get("region") != after.get("region"):
            message = f"the old side is planned in {before.get('region')} and the new one in {after.get('region')}"
            yield Finding.of(NOT_COMPARED, message, "pass --region, or cloud data of one region for both")
        if before.get("facts") != after.get("facts"):
            message = "only one side has an account's cloud data, so a new image release, subnet or group cannot show"
            yield Finding.of(NOT_COMPARED, message, "give both sides cloud data, or neither")


def _stray_nodes(old: Side, new: Side, nodes: Sequence[Running]) -> Iterator[Finding]:
    known = old.entries.keys() | new.entries.keys()
    stray = [
        node.claim.name
        for node in nodes
        for reference in [node.claim.spec.node_class_ref]
        if known.isdisjoint({(NodePool.KIND, node.labels.get(labels.NODEPOOL)), (reference.kind, reference.name)})
    ]
    if stray:
        message = f"{count(len(stray), 'NodeClaim is', 'NodeClaims are')} of no NodePool in the input: {some(stray)}"
        yield Finding.of(NOT_COMPARED, message, "check that the NodeClaims are this cluster's, and pass every NodePool")


def _immutable(old: NodePool, new: NodePool) -> Iterator[Finding]:
    before, after = old.node.node_class_ref, new.node.node_class_ref
    fields: dict[FieldPath, tuple[bool, str]] = {
        (*_REFERENCE, "group"): (before.group != after.group, "the group of a NodePool's node class"),
        (*_REFERENCE, "kind"): (before.kind != after.kind, "the kind of a NodePool's node class"),
        ("spec", "replicas"): (
            (old.spec.replicas is None) != (new.spec.replicas is None),
            "whether a NodePool is static",
        ),
    }
    for path, (differs, what) in fields.items():
        if differs and not old.source.is_unknown(path) and not new.source.is_unknown(path):
            message = f"the API server refuses an update that changes {what}"
            yield new.source.finding(IMMUTABLE_FIELD, path, message, "create a NodePool of another name")


def _immutable_in_class(old: PoolPlan, new: PoolEntry) -> Iterator[Finding]:
    assert new.plan and new.kind and new.release
    before, after = old.class_object.source, new.plan.class_object.source
    for field in new.kind.drift.immutable_fields(new.release) if before.name == after.name else ():
        path = ("spec", field)
        is_known = not before.is_unknown(path) and not after.is_unknown(path)
        if is_known and written_at(before, path) != written_at(after, path):
            message = f"under Karpenter {new.release.name} the API server refuses an update that changes the {field}"
            yield after.finding(IMMUTABLE_FIELD, path, message, "create a node class of another name")


def _empty_values(old: Object, new: Object) -> Iterator[Finding]:
    """Karpenter hashes Go values, in which an empty list or map is not the zero value that an absent one is."""
    rules = _rules_of(new.KIND)
    assert rules
    for name, rule in rules.fields.items():
        path = tuple(name.split("."))
        values = [written_at(found.source, path) for found in (old, new)]
        if rule.when_empty and None in values and ([] in values or {} in values):
            message = f"{path[-1]} goes between empty and absent: the nodes are the same, yet Karpenter's hash is not"
            fix = "leave the field as it was, or expect Karpenter to replace every node; `nodeyard run` replaces none"
            yield new.source.finding(EMPTY_VALUE_HASHED, path, message, fix)


def _staying_behind(
    old: PoolPlan, new: PoolEntry, versions: tuple[str | None, str | None], has_old_facts: bool
) -> Iterator[Finding]:
    assert new.plan and new.kind
    rules, node_class = new.kind.drift, new.plan.class_object
    check = next(check for check in rules.checks if check.subject == IMAGE)
    path = tuple(check.field.split("."))
    if rules.follows_version(node_class) or written_at(old.class_object.source, path) != written_at(
        node_class.source, path
    ):
        return
    ids = rules.fixed_images(node_class)
    chosen = f"is fixed by id ({some(ids)})" if ids else "is not chosen by an alias"
    was, now = (".".join((version or "").split(".")[:2]) for version in versions)
    if was != now:
        message = f"the image {chosen}, so its nodes stay behind when Kubernetes goes from {was} to {now}"
    elif ids and has_old_facts:
        message = f"the image {chosen}, so its nodes stay behind when a new one is released"
    else:
        return
    yield node_class.source.finding(IMAGE_STAYS_BEHIND, path, message, "select the newer image, or an alias")
