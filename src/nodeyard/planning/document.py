"""A plan as the plain data of `plan -o json`, whose fields are a public contract."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from nodeyard.apis.findings import Finding, Source
from nodeyard.apis.schema import Object
from nodeyard.apis.skipped import Skipped
from nodeyard.apis.unstructured import dig
from nodeyard.model.instancetypes import InstanceType, Offering
from nodeyard.model.managedpools import ManagedPoolPlan
from nodeyard.model.plan import FORMAT_VERSION, AgentPoolPlan, Exclusion, Image, Launch, Plan, PoolPlan
from nodeyard.util.quantity import Resources

_Sequence = Callable[[Iterable[Any]], Iterable[Any]]
_GENERATED_ANNOTATION = re.compile(r"^(karpenter\.[\w.]+|nodeyard)/.*-hash(-version)?$|/last-applied")


def document(findings: Iterable[Finding], skipped: Iterable[Skipped] = (), **fields: Any) -> dict[str, Any]:
    """The frame that every command's JSON shares."""
    return {"formatVersion": FORMAT_VERSION, **fields, "findings": listed(findings), "skipped": listed(skipped)}


def listed(entries: Iterable[Finding | Skipped], cluster: str | None = None) -> list[dict[str, Any]]:
    """The entries as plain data, each with the name of its cluster if that has one."""
    label = {"cluster": cluster} if cluster else {}
    return [entry | label for entry in msgspec.to_builtins(list(entries))]


def assumed_document(assumed: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
    """The first cloud's assumptions, and under `clouds` those of each."""
    return {**next(iter(assumed.values()), {}), "clouds": {name: dict(values) for name, values in assumed.items()}}


def plan_document(plan: Plan, sequence: _Sequence = list, clusters: Mapping[str, Plan] = {}) -> dict[str, Any]:
    """With `iter` as the `sequence`, each pool and launch is made only when it is read.

    `clusters` are the parts of the plan by the name of their `[clusters]` table, if it has any. Each entry of a list
    then names its cluster.
    """
    parts = [({"cluster": name}, part) for name, part in clusters.items()] or [({}, plan)]
    assumed: dict[str, Any] = {"assumed": assumed_document(plan.assumed)}
    assumed["clusters"] = [{"name": label.get("cluster"), "assumed": assumed_document(p.assumed)} for label, p in parts]

    def pools() -> Iterator[dict[str, Any]]:
        for label, part in parts:
            for pool in part.pools:
                file = pool.pool.source.file if pool.pool.source.data else None
                yield _pool(pool, sequence) | {"cluster": label.get("cluster"), "file": file}

    findings = [finding | label for label, part in parts for finding in msgspec.to_builtins(part.findings)]
    skipped = [entry | label for label, part in parts for entry in listed(part.skipped)]
    return document(
        (),
        **assumed,
        pools=sequence(pools()),
        unplannedPools=[(_manifest(pool) or {}) | label for label, part in parts for pool in part.unplanned],
        managedPools=[
            _managed_pool(pool, label.get("cluster")) for label, part in parts for pool in part.managed_pools
        ],
        unplannedManagedPools=[
            name._asdict() | label for label, part in parts for name in part.unplanned_managed_pools
        ],
        agentPools=[_agent_pool(pool) | label for label, part in parts for pool in part.agent_pools],
        unknown=list(plan.unknown),
    ) | {"findings": findings, "skipped": skipped}


def _pool(pool: PoolPlan, sequence: _Sequence) -> dict[str, Any]:
    return {
        "name": pool.name,
        "cloud": pool.cloud,
        "nodeClass": pool.node_class,
        "instanceTypes": [_instance_type(found) for found in pool.instance_types],
        "excluded": [_exclusion(exclusion) for exclusion in pool.excluded],
        "launches": sequence(map(_launch, pool.launches)),
        "unknown": list(pool.unknown),
        **({"hostedBy": pool.hosted_by, "estimates": ["allocatable"]} if pool.hosted_by else {}),
        **({"overlays": dict(pool.overlays)} if pool.overlays else {}),
        "inputs": _inputs(pool),
    }


def _inputs(pool: PoolPlan) -> dict[str, Any]:
    """These fields let a saved plan be a side of a diff."""
    offered = {id(o.labels): o.labels for found in pool.instance_types for o in found.offerings}
    return {
        "pool": _manifest(pool.pool),
        "nodeClass": _manifest(pool.class_object),
        "narrowed": pool.narrowed,
        "resolved": {subject: list(values) for subject, values in sorted(pool.resolved_inputs.items())},
        "offeringLabels": [dict(pairs) for pairs in sorted({tuple(sorted(each.items())) for each in offered.values()})],
    }


def _manifest(found: Object) -> dict[str, Any] | None:
    """Return the object as it was written, without what a cluster adds, or None for an implied NodePool."""
    if not found.source.data:
        return None
    metadata = {"name": found.name, **own_metadata(found)}
    kept = {"apiVersion": found.api_version, "kind": found.KIND, "metadata": metadata}
    return dict(msgspec.to_builtins(kept | {"spec": found.source.data.get("spec") or {}}, order="deterministic"))


def own_metadata(found: Object) -> dict[str, dict[str, str]]:
    """An object's labels and annotations, except drift hashes and the copy of it that a deployment tool keeps."""
    return {"labels": found.metadata.labels, "annotations": _own_annotations(found.metadata.annotations)}


def _own_annotations(notes: Mapping[str, Any]) -> dict[str, str]:
    return {k: v for k, v in notes.items() if not _GENERATED_ANNOTATION.search(k) and '"apiVersion"' not in str(v)}


def _instance_type(found: InstanceType) -> dict[str, Any]:
    # A label that differs between offerings is not the instance type's. One that is chosen at launch shows its default.
    first, *rest = {id(offering.labels): offering.labels for offering in found.offerings}.values() or [{}]
    common = {key: value for key, value in first.items() if all(other.get(key) == value for other in rest)}
    chosen = {key: values[0] for key, values in found.choices.items() if values}
    return {
        "name": found.name,
        "labels": dict(sorted({**common, **chosen, **found.labels}.items())),
        "labelChoices": {key: list(values) for key, values in sorted(found.choices.items()) if len(values) > 1},
        "capacity": resources_document(found.capacity),
        "allocatable": resources_document(found.allocatable),
        "offerings": [_offering(offering) for offering in found.offerings],
    }


def resources_document(resources: Resources) -> dict[str, str]:
    return {name: str(amount) for name, amount in sorted(resources.items())}


def _offering(offering: Offering) -> dict[str, Any]:
    fields = {"zone": offering.zone, "capacityType": offering.capacity_type, "price": offering.price}
    fields["cost"] = offering.cost
    if offering.estimated:
        fields["estimated"] = True
    if offering.interruptions:
        fields["interruptions"] = offering.interruptions
    if offering.reservation:
        fields |= {"reservation": offering.reservation, "remaining": offering.remaining}
    return fields


def _exclusion(exclusion: Exclusion) -> dict[str, Any]:
    place = {"file": exclusion.file, "line": exclusion.line, "field": exclusion.field}
    return {
        "reason": exclusion.reason,
        "cause": exclusion.cause,
        **place,
        "instanceTypes": list(exclusion.instance_types),
    }


def _image(image: Image) -> dict[str, Any]:
    return {
        "id": image.id,
        "family": image.family,
        "variant": image.variant,
        "architecture": image.architecture,
        "source": image.source,
        **({"name": image.name} if image.name else {}),
        **({"candidates": list(image.candidates)} if image.candidates else {}),
    }


def _launch(launch: Launch) -> dict[str, Any]:
    rendering = launch.render()
    return {
        "name": rendering.name,
        "instanceTypes": list(launch.instance_types),
        "capacityTypes": list(launch.capacity_types),
        "image": _image(launch.image),
        "userData": rendering.user_data,
        "request": rendering.request,
        **rendering.companions,
    }


def _managed_pool(pool: ManagedPoolPlan, cluster: str | None) -> dict[str, Any]:
    pair = pool.pair
    return {
        "name": pool.name,
        "namespace": pool.namespace,
        "cloud": pool.cloud,
        "kind": pool.kind,
        "cluster": cluster,
        "clusterName": pair.machine_pool.cluster_name,
        "file": pair.machine_pool.source.file,
        "region": pool.region,
        "instanceTypes": [_instance_type(found) for found in pool.instance_types],
        "image": pool.image and _image(pool.image),
        "replicas": msgspec.to_builtins(pool.replicas),
        "price": msgspec.to_builtins(pool.price),
        "cost": msgspec.to_builtins(pool.cost),
        **({"estimated": True} if pool.estimated else {}),
        "estimates": list(pool.estimates),
        "unknown": list(pool.unknown),
        # These let a saved plan be a side of a diff.
        "inputs": {
            "machinePool": _written(pair.machine_pool.source),
            "infrastructure": _written(pair.infrastructure.source),
            "controlPlane": pair.control_plane and _written(pair.control_plane.source),
            "bootstrap": pair.bootstrap and _written(pair.bootstrap.source),
        },
    }


def _written(source: Source) -> dict[str, Any]:
    """A Cluster API object as it was written, without what a cluster or a deployment tool adds."""
    metadata = {key: dig(source.data, "metadata", key) for key in ("name", "generateName", "namespace", "labels")}
    notes = dig(source.data, "metadata", "annotations")
    metadata["annotations"] = _own_annotations(notes) if isinstance(notes, dict) else None
    kept = {key: source.data[key] for key in ("apiVersion", "kind", "spec") if key in source.data}
    kept["metadata"] = {key: value for key, value in metadata.items() if value}
    return dict(msgspec.to_builtins(kept, order="deterministic"))


def _agent_pool(pool: AgentPoolPlan) -> dict[str, Any]:
    return {
        "name": pool.name,
        "namespace": pool.namespace,
        "resource": pool.resource,
        "machinePoolAnnotations": dict(pool.annotations),
        "mutations": msgspec.to_builtins(list(pool.mutations)),
    }
