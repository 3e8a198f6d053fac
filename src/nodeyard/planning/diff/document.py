"""A diff as the plain data of `diff -o json`, whose fields are a public contract."""

from typing import Any

import msgspec

from nodeyard.planning.diff.result import Change, ClusterDiff, Diff, Nodes, PoolDiff, PriceChange, Rollout
from nodeyard.planning.document import assumed_document, document, listed


def diff_document(diff: Diff) -> dict[str, Any]:
    """Pools and findings are one list each, in which an entry names its cluster."""
    first = diff.clusters[0]
    about = _about(first) if first.name is None else {"clusters": [{"name": c.name} | _about(c) for c in diff.clusters]}
    findings = [finding for cluster in diff.clusters for finding in listed(cluster.findings, cluster.name)]
    skipped = [
        written | {"changed": entry in cluster.changed_skipped}
        for cluster in diff.clusters
        for entry, written in zip(cluster.skipped, listed(cluster.skipped, cluster.name), strict=True)
    ]
    pools = [_pool(pool) for pool in diff.pools]
    return document((), **about, pools=pools) | {"findings": findings, "skipped": skipped}


def _about(cluster: ClusterDiff) -> dict[str, Any]:
    return {
        "assumed": assumed_document(cluster.assumed),
        "oldAssumed": assumed_document(cluster.old_assumed),
        "price": cluster.price and _prices(cluster.price),
        "upgrades": msgspec.json.decode(msgspec.json.encode(cluster.upgrades)),
    }


def _prices(price: PriceChange) -> dict[str, Any]:
    return _price(price) | {"scheduler": "nodeyard", "karpenter": price.karpenter and _price(price.karpenter)}


def _price(price: PriceChange) -> dict[str, Any]:
    return {
        "old": price.old.price,
        "new": price.new.price,
        "change": price.change,
        "cost": {"old": price.old.cost, "new": price.new.cost, "change": price.cost_change},
        **({"estimated": True} if price.estimated else {}),
        "nodes": {"old": price.old.nodes, "new": price.new.nodes},
        "unschedulablePods": {"old": price.old.unschedulable_pods, "new": price.new.unschedulable_pods},
        "unpricedNodes": {"old": price.old.unpriced_nodes, "new": price.new.unpriced_nodes},
    }


def _pool(pool: PoolDiff) -> dict[str, Any]:
    effects = pool.effects
    return {
        **({"cluster": pool.cluster} if pool.cluster else {}),
        "name": pool.name,
        "action": pool.action,
        "nodeClass": pool.node_class,
        "implied": pool.implied,
        **({"kind": pool.kind, "namespace": pool.namespace} if pool.kind else {}),
        **({"price": {"old": pool.price[0], "new": pool.price[1]}} if pool.price else {}),
        "changes": [_change(change) for change in pool.changes],
        "instanceTypes": {"gained": list(effects.gained), "lost": list(effects.lost)},
        "images": [
            {
                "old": change.old,
                "new": change.new,
                "replaces": change.replaces,
                "instanceTypes": list(change.instance_types),
            }
            for change in effects.images
        ],
        "allocatable": [
            {
                "instanceType": change.instance_type,
                "resource": change.resource,
                "old": str(change.old),
                "new": str(change.new),
            }
            for change in effects.allocatable
        ],
        "userData": [
            {"instanceTypes": list(change.instance_types), "diff": change.diff} for change in effects.user_data
        ],
        "rollout": pool.rollout and _rollout(pool.rollout),
        "nodes": pool.nodes and _nodes(pool.nodes),
    }


def _change(change: Change) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(change)
    return fields if change.source else {key: fields[key] for key in fields if key not in ("refused", "source")}


def _rollout(rollout: Rollout) -> dict[str, Any]:
    windows = [
        {"start": window.start, "end": window.end, "nodes": window.limit.count, "percent": window.limit.percent}
        for window in rollout.windows
    ]
    return {"summary": rollout.summary, "windows": msgspec.to_builtins(windows)}


def _nodes(nodes: Nodes) -> dict[str, Any]:
    groups = {
        "replaced": nodes.replaced,
        "mayBeReplaced": nodes.may_be_replaced,
        "alreadyDrifted": nodes.already_drifted,
    }
    return {"total": nodes.total, "notReady": nodes.not_ready} | {
        name: msgspec.to_builtins(list(group)) for name, group in groups.items()
    }
