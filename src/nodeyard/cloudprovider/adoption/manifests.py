"""What imported manifests share on every cloud: no empty fields, and a NodePool that acts like a managed pool."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nodeyard.apis.labels import CloudLabels, is_label_value, is_qualified_name
from nodeyard.apis.nodepool import restricted_key
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.description import is_startup_taint
from nodeyard.cloudprovider.adoption.source import Document

_MOST_LABELS = 100
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def tidy(value: Any) -> Any:
    """A copy without nulls, empty maps and empty lists. `0`, `false` and `""` are values."""
    if isinstance(value, Mapping):
        return {key: item for key, raw in value.items() if (item := tidy(raw)) not in (None, {}, [])}
    if isinstance(value, list):
        return [item for raw in value if (item := tidy(raw)) not in (None, {}, [])]
    return value


def renamed(source: Mapping[str, Any] | None, names: Mapping[str, str]) -> Document:
    """The fields that `names` lists, in its order, under their new names."""
    return {new: source[old] for old, new in names.items() if source and source.get(old) is not None}


def in_key_order(values: Mapping[str, Any] | None) -> Document:
    return dict(sorted((values or {}).items()))


def pool_labels(
    labels: Mapping[str, str] | None, cloud: CloudLabels, field: str, warnings: ConversionWarnings
) -> dict[str, str]:
    """The labels that a NodePool of this cloud may set."""
    kept: dict[str, str] = {}
    for key, value in in_key_order(labels).items():
        if cloud.restricts(key) or any(restricted_key(key, (), in_pool=True)):
            warnings.dropped(f"{field}[{key}]", "a NodePool may not set this label", "select on another label")
        elif not (is_qualified_name(key) and is_label_value(value)):
            warnings.dropped(f"{field}[{key}]", "it is not a valid Kubernetes label")
        elif len(kept) == _MOST_LABELS:
            warnings.dropped(f"{field}[{key}]", f"a NodePool holds at most {_MOST_LABELS} labels")
        else:
            kept[key] = value
    return kept


def pool_taints(taints: Iterable[tuple[str, str, str]], field: str, warnings: ConversionWarnings) -> list[Document]:
    """Taints from their key, value and effect. The schema rejects an empty value, so that is left out."""
    kept: dict[tuple[str, str], Document] = {}
    for key, value, effect in taints:
        place = f"{field}[{key}]"
        if not (effect in _EFFECTS and is_qualified_name(key) and is_label_value(value)):
            warnings.dropped(place, "it is not a valid Kubernetes taint, and without it any pod can land here")
        elif (key, effect) in kept:
            warnings.dropped(f"{field}[{key}={value}]", f"a node has only one taint {key} with the effect {effect}")
        else:
            kept[key, effect] = {"key": key, "value": value or None, "effect": effect}
    return list(kept.values())


def karpenter_pool(
    node_class: Document,
    *,
    requirements: Mapping[str, list[str]],
    labels: Mapping[str, str],
    taints: list[Document],
    most_nodes: int | None,
    budget: str | None,
    warnings: ConversionWarnings,
    other_requirements: Sequence[Document] = (),
    consolidate_after: str = "10m",
) -> list[Document]:
    """A NodePool of the class's name, then the class. Like a managed pool, it neither expires nor repacks nodes.

    `requirements` holds the allowed values of each label, and `other_requirements` the terms of any other operator.
    """
    name = node_class["metadata"]["name"]
    if name == "default":
        message = (
            f"applying this replaces any NodePool and {node_class['kind']} named default, which most clusters have"
        )
        warnings.differs("name", message, "import with --name-prefix")
    if most_nodes == 0:
        warnings.differs("count", "the pool's size is 0, so the NodePool may launch no node", "raise spec.limits.nodes")
    warnings.caveat(
        "running nodes are not adopted: Karpenter starts new ones for pending pods, and removes those that are empty",
        "follow the steps in docs/import.md, and delete an old pool only after draining it",
    )
    reference = {"group": node_class["apiVersion"].partition("/")[0], "kind": node_class["kind"], "name": name}
    template = {
        "nodeClassRef": reference,
        "requirements": [
            *({"key": key, "operator": "In", "values": among} for key, among in requirements.items() if among),
            *other_requirements,
        ],
        "taints": [taint for taint in taints if not is_startup_taint(taint["key"])],
        "startupTaints": [taint for taint in taints if is_startup_taint(taint["key"])],
        "expireAfter": "Never",
    }
    spec = {
        "template": {"metadata": {"labels": labels}, "spec": template},
        "limits": {"nodes": None if most_nodes is None else str(most_nodes)},
        "disruption": {
            "consolidationPolicy": "WhenEmpty",
            "consolidateAfter": consolidate_after,
            "budgets": [{"nodes": budget}],
        },
    }
    pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec}
    return [tidy(pool), tidy(node_class)]
