"""Reads an AzureManagedMachinePool as the ManagedClustersAgentPool that CAPZ makes of it.

CAPZ maps the fields in `azure/services/agentpools/spec.go`, and then applies the pool's JSON merge patches to the
result. The patches are the only way to set such fields as `osSKU`, so they are applied here too.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from nodeyard.apis.findings import FieldPath, Finding, Source
from nodeyard.apis.unknown import has_placeholder
from nodeyard.apis.unstructured import Json, dig, merged
from nodeyard.azure.labels import AKS
from nodeyard.azure.managedpools.asoschema import GENERATED, GENERATED_PREVIEW, agent_pool_spec
from nodeyard.azure.managedpools.declared import DeclaredPool, declare, known_values
from nodeyard.azure.managedpools.rules import declarations as rules
from nodeyard.azure.managedpools.schema import MANAGED_POOL_SPEC, PATCHES
from nodeyard.manifests.decoding import Report, decode
from nodeyard.manifests.formats.parsing import parse
from nodeyard.model.managedpools import REPLICAS, MachinePoolPair
from nodeyard.rules.agentpools import REPLICAS_OUT_OF_RANGE
from nodeyard.util.errors import InputError
from nodeyard.util.quantity import Quantity
from nodeyard.util.wording import quoted

# The CRD gives these defaults.
DEFAULTS = {"osType": "Linux", "osDiskType": "Managed", "scaleDownMode": "Delete"}
# For each field that the agent pool names otherwise, this is the field of the AzureManagedMachinePool.
_RENAMED = {
    "azureName": ("name",),
    "vmSize": ("sku",),
    "tags": ("additionalTags",),
    "nodeTaints": ("taints",),
    "enableAutoScaling": ("scaling",),
    "minCount": ("scaling", "minSize"),
    "maxCount": ("scaling", "maxSize"),
    "nodePublicIPPrefixReference": ("nodePublicIPPrefixID",),
}
_NOT_COPIED = {path[0] for path in _RENAMED.values()} | {PATCHES, "providerIDList", "subnetName"}
_SYSCTLS = ("linuxOSConfig", "sysctls")
_SUBNET_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9._-]{0,78}[a-zA-Z0-9]")
_PUBLIC_IP_PREFIX = re.compile(
    r"/?subscriptions/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/resourcegroups/[^/]+"
    r"/providers/microsoft\.network/publicipprefixes/[^/]+",
    re.IGNORECASE,
)
_LAST_PORT = 65000


class _Generated(NamedTuple):
    """The spec of the ManagedClustersAgentPool, before and after the patches."""

    unpatched: Json
    spec: Json
    unknown: set[str]
    places: dict[FieldPath, FieldPath]
    bad_patches: list[int]


def read_pool(pair: MachinePoolPair) -> DeclaredPool:
    generated = _generate(pair)
    spec, rejected = known_values(agent_pool_spec(_api_version(pair)), generated.spec)
    # The name keeps its value, so that the rule on names can say what CAPZ's webhook says of it.
    if isinstance(name := generated.spec.get("azureName"), str) and not has_placeholder(name):
        spec["azureName"], rejected = name, rejected - {"azureName"}
    return declare(spec, generated.unknown | rejected, pair.infrastructure.source, pair.machine_pool, generated.places)


def patched_fields(pair: MachinePoolPair) -> Json:
    """The fields of the agent pool to which the patches give another value."""
    generated = _generate(pair)
    return {key: value for key, value in generated.spec.items() if value != generated.unpatched.get(key)}


def _api_version(pair: MachinePoolPair) -> str:
    """Without the control plane, the fields of the preview are given the benefit of the doubt."""
    if pair.control_plane and not dig(pair.control_plane.data, "spec", "enablePreviewFeatures"):
        return GENERATED
    return GENERATED_PREVIEW


def _generate(pair: MachinePoolPair) -> _Generated:
    source = pair.infrastructure.source
    written, unknown = known_values(MANAGED_POOL_SPEC, source.data.get("spec"))
    places: dict[FieldPath, FieldPath] = {(): ("spec",)}
    places |= {(key,): ("spec", *path) for key, path in _RENAMED.items()}
    places |= {(*_SYSCTLS, _sysctl_name(key)): ("spec", *_SYSCTLS, key) for key in dig(written, *_SYSCTLS) or ()}
    unpatched = _convert({key: value for key, value in DEFAULTS.items() if key not in unknown} | written)
    unknown |= {key for key, path in _RENAMED.items() if path[0] in unknown}
    if not written.get("name") and "name" not in unknown:
        places["azureName",] = ("metadata", "name")
        unpatched["azureName"] = source.name
    spec, bad_patches = unpatched, []
    texts = dig(source.data, "spec", PATCHES)
    for index, text in enumerate(texts if isinstance(texts, list) else ()):
        patch = _patch(text) if isinstance(text, str) else {}
        if patch is None and not has_placeholder(text):
            bad_patches.append(index)
        elif patch:
            spec = merged(spec, patch)
            places = {path: place for path, place in places.items() if not path or path[0] not in patch}
            places |= {(key,): ("spec", PATCHES, index) for key in patch}
    return _Generated(unpatched, spec, unknown, places, bad_patches)


def _convert(written: Json) -> Json:
    spec = {key: value for key, value in written.items() if key not in _NOT_COPIED}
    spec |= {key: value for key, path in _RENAMED.items() if (value := dig(written, *path)) is not None}
    spec |= {"owner": {}, "type": "VirtualMachineScaleSets", "enableAutoScaling": "scaling" in written}
    spec["nodeTaints"] = [_taint_text(taint) for taint in written.get("taints", ())]
    if prefix := spec.pop("nodePublicIPPrefixReference", None):
        spec["nodePublicIPPrefixReference"] = {"name": prefix}
    if "spotMaxPrice" in spec:
        spec["spotMaxPrice"] = Quantity.parse(spec["spotMaxPrice"]).nanos / 10**9
    if sysctls := dig(written, *_SYSCTLS):
        renamed = {_sysctl_name(key): value for key, value in sysctls.items()}
        spec["linuxOSConfig"] = written["linuxOSConfig"] | {"sysctls": renamed}
    return spec


def _taint_text(taint: Any) -> str:
    """A taint of which a part is unknown reads as an empty one."""
    return "{key}={value}:{effect}".format_map(taint) if len(taint) == 3 else ""


def _sysctl_name(name: str) -> str:
    return name.replace("TCP", "Tcp").replace("IPLocal", "IpLocal")


def _patch(text: str) -> Json | None:
    """Returns what a patch does to the spec, or None if it is no patch of an object."""
    try:
        document = next((each.value for each in parse(text, "")), None)
    except InputError:
        return None
    spec = document.get("spec", {}) if isinstance(document, dict) else None
    return spec if isinstance(spec, dict) else None


def admission_findings(pair: MachinePoolPair) -> Iterator[Finding]:
    """What CAPZ's webhook refuses and AKS would not, and what the operator's CRD refuses of the generated pool."""
    source = pair.infrastructure.source
    yield from _on_webhook(source, known_values(MANAGED_POOL_SPEC, source.data.get("spec"))[0])
    generated, version, report = _generate(pair), _api_version(pair), Report()
    yield from _on_replicas(pair, generated.spec)
    for index in generated.bad_patches:
        message = "this patch is not a JSON or YAML mapping with the fields to change under spec"
        yield source.finding(rules.CAPZ_PATCH, ("spec", PATCHES, index), message, 'write {"spec": {"osSKU": "Ubuntu"}}')
    decode(agent_pool_spec(version), generated.spec, report)
    declared = declare({}, set(), source, pair.machine_pool, generated.places)
    for problem in report.problems:
        if problem.path in report.unknown_fields:
            message = f"CAPZ writes the agent pool as {version}, and drops what that lacks: {problem.message}"
            fix = "check its spelling; a preview field needs the control plane's enablePreviewFeatures"
            yield declared.finding(rules.CAPZ_PATCH, problem.path, message, fix, "warning")
        elif problem.path != ("azureName",):
            message = f"Azure Service Operator refuses the agent pool that CAPZ writes: {problem.message}"
            yield declared.finding(rules.CAPZ_AGENT_POOL_REFUSED, problem.path, message, problem.fix or "change it")


def _on_replicas(pair: MachinePoolPair, spec: Json) -> Iterator[Finding]:
    replicas, least, most = pair.machine_pool.replicas, spec.get("minCount"), spec.get("maxCount")
    if replicas is None or type(least) is not int or type(most) is not int:
        return
    if least <= most and not least <= replicas <= most:
        message = f"replicas is {replicas}, outside the agent pool's bounds of {least} and {most}"
        fix = "keep replicas between minSize and maxSize"
        yield pair.machine_pool.source.finding(REPLICAS_OUT_OF_RANGE, REPLICAS, message, fix)


def _on_webhook(source: Source, written: Json) -> Iterator[Finding]:
    subnet, prefix = written.get("subnetName"), written.get("nodePublicIPPrefixID")
    if subnet is not None and not _SUBNET_NAME.fullmatch(subnet):
        message = f"{quoted(subnet)} is not the name of a subnet"
        fix = "use 2 to 80 letters, digits, '.', '_' and '-', starting and ending with a letter or digit"
        yield source.finding(rules.CAPZ_WEBHOOK, ("spec", "subnetName"), message, fix)
    if prefix is not None and not _PUBLIC_IP_PREFIX.fullmatch(prefix):
        message = f"{quoted(prefix)} is not the id of a public IP prefix"
        fix = "write /subscriptions/GUID/resourceGroups/GROUP/providers/Microsoft.Network/publicIPPrefixes/NAME"
        yield source.finding(rules.CAPZ_WEBHOOK, ("spec", "nodePublicIPPrefixID"), message, fix)
    for key in written.get("nodeLabels", ()):
        if key.startswith(AKS):
            message = f"the label {quoted(key)} starts with {AKS}, which AKS reserves"
            yield source.finding(rules.AKS_NODE_LABEL, ("spec", "nodeLabels", key), message, "remove or rename it")
    path = (*_SYSCTLS, "netIpv4IPLocalPortRange")
    ports = re.fullmatch(r"[0-9]+ ([0-9]{5})", dig(written, *path) or "")
    if ports and _LAST_PORT < int(ports[1]) <= 65535:
        message = f"CAPZ allows no last port above {_LAST_PORT}, though AKS does"
        yield source.finding(rules.CAPZ_WEBHOOK, ("spec", *path), message, f"end the range at {_LAST_PORT}")
    if written.get("maxPods") == 0:
        message = "maxPods is 0, and must be from 10 to 250"
        yield source.finding(rules.AKS_MAX_PODS, ("spec", "maxPods"), message, "remove it to get AKS's default")
