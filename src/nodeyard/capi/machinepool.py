"""Reads a MachinePool of either version, and applies the defaults and the rules of Cluster API's webhook.

The webhook is `internal/webhooks/machinepool.go` of kubernetes-sigs/cluster-api.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from nodeyard.apis.findings import FieldPath, Finding, Source
from nodeyard.apis.labels import QUALIFIED_NAME_FIX, is_label_value, is_qualified_name
from nodeyard.apis.schema import Document
from nodeyard.apis.unknown import has_placeholder
from nodeyard.apis.unstructured import dig
from nodeyard.capi.names import MACHINE, namespace_of
from nodeyard.capi.schema import MachinePoolV1Beta1, MachinePoolV1Beta2, MachineSpec, MachineSpecV1Beta1
from nodeyard.manifests.invalid import Reading, read_document
from nodeyard.model.managedpools import FAILURE_DOMAINS, REPLICAS, VERSION, MachinePool
from nodeyard.rules.managedpools import MACHINE_POOL_REFUSED
from nodeyard.rules.manifests import OBJECT_UNUSABLE
from nodeyard.util.duration import parse_duration
from nodeyard.util.wording import quoted

_SEMANTIC_VERSION = re.compile(r"v?(?:(?:0|[1-9][0-9]*)\.){2}[0-9][-\w.+]*", re.ASCII)
_AUTOSCALER_SIZES = tuple(f"cluster.x-k8s.io/cluster-api-autoscaler-node-group-{end}-size" for end in ("min", "max"))
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,10}")
_TIMEOUTS = ("nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout")

_Typed = MachinePoolV1Beta1 | MachinePoolV1Beta2


def read_machine_pool(document: Document) -> Reading[MachinePool]:
    """There is always a value. If nothing can be read, all its fields are unknown."""
    reading = read_document([MachinePoolV1Beta1, MachinePoolV1Beta2], document)
    typed = reading.value
    if not isinstance(typed, _Typed):
        return Reading(unknown_machine_pool(document.source), reading.findings, is_usable=False)
    source, spec = typed.source, typed.spec
    version = spec.template.spec.version if spec.template.spec else None
    pool = MachinePool(
        source=source,
        namespace=namespace_of(source.data),
        cluster_name=None if source.is_unknown(("spec", "clusterName")) else spec.cluster_name,
        replicas=None if source.is_unknown(REPLICAS) else spec.replicas,
        default_replicas=None if source.is_unknown(REPLICAS) else _default_replicas(typed),
        version=version if version and _SEMANTIC_VERSION.fullmatch(version) else None,
        failure_domains=() if source.is_unknown(FAILURE_DOMAINS) else spec.failure_domains,
        annotations=typed.metadata.annotations,
    )
    if version and pool.version is None and not source.is_unknown(VERSION):
        pool = replace(pool, source=replace(source, unknown=(*source.unknown, VERSION)))
    refusals = [
        source.finding(MACHINE_POOL_REFUSED, path, message, fix)
        for path, message, fix in _refusals(typed)
        if not source.is_unknown(path)
    ]
    return Reading(pool, [*reading.findings, *refusals, *_unreadable_timeouts(source)], reading.is_usable)


def unknown_machine_pool(source: Source) -> MachinePool:
    return MachinePool(
        source=replace(source, unknown=((),)),
        namespace=namespace_of(source.data),
        cluster_name=None,
        replicas=None,
        version=None,
    )


def _default_replicas(pool: _Typed) -> int | None:
    sizes = [pool.metadata.annotations.get(key) for key in _AUTOSCALER_SIZES]
    if None in sizes:
        return 1
    return int(str(sizes[0])) if _WHOLE_NUMBER.fullmatch(str(sizes[0])) else None


def _refusals(pool: _Typed) -> Iterator[tuple[FieldPath, str, str]]:
    spec, machine = pool.spec, pool.spec.template.spec
    if machine is None:
        yield MACHINE, "the template has no spec", "add one, with clusterName, bootstrap and infrastructureRef"
        return
    if machine.cluster_name != spec.cluster_name and not has_placeholder(spec.cluster_name):
        message = f"the template is of the cluster {quoted(machine.cluster_name)}, and not {quoted(spec.cluster_name)}"
        yield (*MACHINE, "clusterName"), message, "give both clusterName fields the same value"
    if machine.bootstrap.config_ref is None and machine.bootstrap.data_secret_name is None:
        fix = 'write dataSecretName: "" if the cloud supplies the bootstrap data'
        yield (*MACHINE, "bootstrap"), "bootstrap has neither a configRef nor a dataSecretName", fix
    if machine.version and not _SEMANTIC_VERSION.fullmatch(machine.version):
        yield VERSION, f"{quoted(machine.version)} is not a semantic version", "write all three numbers, as in v1.33.0"
    if machine.taints:
        yield (*MACHINE, "taints"), "a MachinePool may have no taints", "move them to its infrastructure object"
    yield from _references(machine, pool.metadata.namespace)
    yield from _template_metadata(pool)
    sizes = {key: pool.metadata.annotations.get(key) for key in _AUTOSCALER_SIZES}
    for key, size in sizes.items() if spec.replicas is None and None not in sizes.values() else ():
        if not (_WHOLE_NUMBER.fullmatch(str(size)) or has_placeholder(size) or pool.source.is_unknown(REPLICAS)):
            message = f"{quoted(size)} is not a whole number, so replicas cannot be defaulted"
            yield ("metadata", "annotations", key), message, "write a whole number in quotes"


def _references(
    machine: MachineSpec | MachineSpecV1Beta1, namespace: str | None
) -> Iterator[tuple[FieldPath, str, str]]:
    """Up to Cluster API 1.10 the webhook refuses another namespace. Later releases drop it, and so find nothing."""
    if not isinstance(machine, MachineSpecV1Beta1) or not namespace or has_placeholder(namespace):
        return
    references = {
        (*MACHINE, "infrastructureRef"): machine.infrastructure_ref,
        (*MACHINE, "bootstrap", "configRef"): machine.bootstrap.config_ref,
    }
    for path, reference in references.items():
        if reference and reference.namespace and reference.namespace != namespace:
            message = f"a MachinePool in {quoted(namespace)} cannot refer to an object in {quoted(reference.namespace)}"
            yield (*path, "namespace"), message, "put both in one namespace, and remove this field"


def _template_metadata(pool: _Typed) -> Iterator[tuple[FieldPath, str, str]]:
    metadata, at = pool.spec.template.metadata, ("spec", "template", "metadata")
    if metadata is None:
        return
    for key, value in (metadata.labels or {}).items():
        if not (is_qualified_name(key) and is_label_value(value)):
            fix = "keep the name and the value to 63 letters, digits, '-', '_' and '.'"
            yield (*at, "labels", key), f"{quoted(key)}: {quoted(value)} is not a valid label", fix
    for key in metadata.annotations or ():
        if not (is_qualified_name(key.lower()) or has_placeholder(key)):
            yield (*at, "annotations", key), f"{quoted(key)} is not a valid annotation key", QUALIFIED_NAME_FIX


def _unreadable_timeouts(source: Source) -> Iterator[Finding]:
    """The CRD of v1beta1 takes any text for these, and the webhook then cannot decode the object."""
    for path in ((*MACHINE, name) for name in _TIMEOUTS):
        text = dig(source.data, *path)
        try:
            if isinstance(text, str) and not source.is_unknown(path):
                parse_duration(text)
        except ValueError as error:
            yield source.finding(OBJECT_UNUSABLE, path, f"{quoted(text)} is {error}", "write a number with its unit")
