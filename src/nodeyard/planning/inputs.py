"""Reads the manifests that describe nodes, with what each cloud's own CRDs add to the neutral ones."""

import os
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from nodeyard.apis.findings import FieldPath, Finding, in_order
from nodeyard.apis.nodeclaim import CLAIM_KINDS, NodeClaim
from nodeyard.apis.nodeoverlay import OVERLAY_KINDS
from nodeyard.apis.nodepool import POOL_KINDS, TEMPLATE_LABELS, TEMPLATE_SPEC, NodePool
from nodeyard.apis.schema import Kind, Object
from nodeyard.apis.skipped import Skipped, by_place
from nodeyard.apis.unknown import has_placeholder
from nodeyard.capi.pairing import CLUSTER, MACHINE_POOL, SECRET, Surroundings, pair_documents
from nodeyard.capi.plan import AGENT_POOL
from nodeyard.manifests.files import Text
from nodeyard.manifests.loading import Manifests, Rejected, load_texts
from nodeyard.model.settings import Settings
from nodeyard.planning import clouds
from nodeyard.planning.builtins import with_built_in_pools
from nodeyard.planning.clouds import INFRASTRUCTURE_KINDS, KINDS, kind_of
from nodeyard.rules.manifests import FILE_PASSED_OVER, OBJECT_PASSED_OVER, SCHEMA
from nodeyard.sources.reader import read_texts
from nodeyard.util.errors import InputError
from nodeyard.util.wording import nearest, quoted

CLUSTER_API_KINDS = (MACHINE_POOL, *INFRASTRUCTURE_KINDS, AGENT_POOL)
_AROUND_POOLS = (
    CLUSTER,
    SECRET,
    *(each for kind in clouds.POOL_KINDS for each in (kind.control_plane_kind, *kind.related_kinds)),
)
NODE_KINDS = (
    *POOL_KINDS,
    *CLAIM_KINDS,
    *OVERLAY_KINDS,
    *(kind for own in KINDS for kind in own.manifest_kinds),
    *CLUSTER_API_KINDS,
    *(replace(kind, is_context=True) for kind in _AROUND_POOLS),
)


def load(paths: Iterable[str | os.PathLike[str]], settings: Settings, more_kinds: Iterable[Kind] = ()) -> Manifests:
    return load_from(read_texts(paths), settings, more_kinds)


def load_from(texts: Iterable[Text], settings: Settings, more_kinds: Iterable[Kind] = ()) -> Manifests:
    manifests = load_texts(texts, (*NODE_KINDS, *more_kinds), settings.var)
    manifests = with_built_in_pools(manifests, settings.built_in_pools)
    valid, rejected, findings = [], list(manifests.rejected), list(manifests.findings)
    for found in manifests.objects:
        errors = list(cloud_schema_findings(found))
        findings += errors
        if errors:
            rejected.append(Rejected(found.source, found))
        else:
            valid.append(found)
    findings += [f for reject in manifests.rejected if reject.value for f in cloud_schema_findings(reject.value)]
    manifests = replace(
        manifests,
        objects=tuple(valid),
        rejected=tuple(rejected),
        findings=in_order(findings),
        skipped=by_place([*manifests.skipped, *_on_unknown_classes(valid)]),
    )
    return _with_pairing(manifests)


def _with_pairing(manifests: Manifests) -> Manifests:
    """Cluster API's pools that cannot be paired are skipped. The bootstrap configuration of a pair is not."""
    pairing = pair_documents(manifests, INFRASTRUCTURE_KINDS)
    surroundings = Surroundings(manifests.context)
    read = [found.source for owner, _ in pairing.pairs if (found := surroundings.bootstrap_of(owner))]
    digests = {(source.file, source.object, Skipped.of(source, "").digest) for source in read}
    places = {(OBJECT_PASSED_OVER.id, source.file, source.line()) for source in read}
    skipped = [entry for entry in manifests.skipped if (entry.file, entry.object, entry.digest) not in digests]
    findings = [each for each in manifests.findings if (each.rule, each.file, each.line) not in places]
    findings += [each for each in pairing.findings if each.rule == OBJECT_PASSED_OVER.id]
    return replace(manifests, findings=in_order(findings), skipped=by_place([*skipped, *pairing.skipped]))


def _on_unknown_classes(objects: Iterable[Object]) -> Iterator[Skipped]:
    for pool in objects:
        if isinstance(pool, NodePool):
            reference = pool.node.node_class_ref
            if kind_of(reference.group, reference.kind) is None:
                reason = f"nodeyard does not model its node class, {reference.group}/{reference.kind}"
                yield Skipped.of(pool.source, reason)


def has_nodes(manifests: Manifests) -> bool:
    return bool(manifests.objects or manifests.rejected or manifests.documents_of(CLUSTER_API_KINDS))


def require_nodes(*clusters: Manifests) -> None:
    """Refuse input that describes no node, so that a failed render never looks clean."""
    if any(map(has_nodes, clusters)):
        return
    findings = (finding for manifests in clusters for finding in manifests.findings)
    passed_over = [f for f in findings if f.rule in (FILE_PASSED_OVER.id, OBJECT_PASSED_OVER.id)]
    about_nodes = [f for f in passed_over if f.severity != "note" or (f.file or "").endswith((".tf", ".tofu"))]
    # The nearest to a manifest come first, and scripts that only mention one last.
    about_nodes.sort(key=lambda finding: not (finding.file or "").endswith((".yaml", ".yml", ".tf")))
    shown = (about_nodes or passed_over)[:3]
    skipped = "".join(f"; {finding.object or finding.file} was {finding.message}" for finding in shown)
    fixes = [finding.fix for finding in about_nodes[:1] if finding.fix] or ["check the path and whatever rendered it"]
    message = f"the input holds no NodePool, node class or machine pool{skipped}"
    raise InputError(message, fix=f"{fixes[0]}, or pass --allow-empty")


def cloud_schema_findings(found: Object) -> Iterator[Finding]:
    """Report what a cloud's NodePool and NodeClaim CRDs reject beyond the cloud-neutral ones."""
    keys: list[tuple[str, FieldPath]]
    if isinstance(found, NodePool):
        node = found.node
        keys = [(key, (*TEMPLATE_LABELS, key)) for key in found.spec.template.metadata.labels]
        keys += [(e.key, (*TEMPLATE_SPEC, "requirements", i, "key")) for i, e in enumerate(node.requirements)]
    elif isinstance(found, NodeClaim):
        node = found.spec
        keys = [(e.key, ("spec", "requirements", i, "key")) for i, e in enumerate(node.requirements)]
    else:
        return
    kind = kind_of(node.node_class_ref.group, node.node_class_ref.kind)
    if kind is None:
        return
    for key, path in keys:
        if kind.labels.restricts(key) and not has_placeholder(key):
            close = nearest(key, kind.labels.allowed, 0.9)
            fix = f"did you mean {close}?" if close else "remove it, or use a key in a domain of your own"
            yield found.source.finding(SCHEMA, path, f"the label {quoted(key)} is restricted", fix)
    disruption = found.source.data.get("spec", {}).get("disruption")
    if isinstance(found, NodePool) and isinstance(disruption, dict) and disruption.get("consolidateAfter") is None:
        message = "consolidateAfter is required once disruption is set"
        yield found.source.finding(
            SCHEMA, ("spec", "disruption", "consolidateAfter"), message, "add consolidateAfter: 0s"
        )
