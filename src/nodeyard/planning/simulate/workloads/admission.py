"""Changes a pod as the API server's admission does before any scheduler sees it.

LimitRanges come first (`limitranges`). A RuntimeClass then adds its overhead, its node selector and its tolerations, as
in Kubernetes' `plugin/pkg/admission/runtimeclass/admission.go`. Read `reading` next, which admits every pod that is yet
to be made.
"""

from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from nodeyard.apis import core
from nodeyard.apis.findings import FieldPath, Finding, Source
from nodeyard.planning.simulate.workloads.limitranges import LimitItem, read_limit_range, rejections, with_defaults
from nodeyard.rules.simulate import NOT_MODELLED, RESOURCES_INVALID


class _Overhead(Struct, rename="camel"):
    pod_fixed: core.Quantities = {}


class _Scheduling(Struct, rename="camel"):
    node_selector: dict[str, str] = {}
    tolerations: list[core.Toleration] = []


class _RuntimeClass(Struct):
    overhead: _Overhead = field(default_factory=_Overhead)
    scheduling: _Scheduling = field(default_factory=_Scheduling)


class Admitted(NamedTuple):
    spec: core.PodSpec
    # An error among these means that the pod is never created.
    findings: list[Finding]


class Admission:
    def __init__(self) -> None:
        # These are the items of each LimitRange, by namespace and name.
        self._limits: dict[str, dict[str, list[LimitItem]]] = {}
        self._runtime_classes: dict[str, _RuntimeClass] = {}

    def add_limit_range(self, data: object, metadata: core.Metadata) -> None:
        """Raises InvalidObject."""
        self._limits.setdefault(metadata.namespace or "default", {})[metadata.name] = read_limit_range(data)

    def add_runtime_class(self, data: object, metadata: core.Metadata) -> None:
        """Raises InvalidObject."""
        found = core.read(data, _RuntimeClass)
        core.read_resources(found.overhead.pod_fixed, "overhead.podFixed")
        self._runtime_classes[metadata.name] = found

    def admit(self, source: Source, path: FieldPath, namespace: str, spec: core.PodSpec) -> Admitted:
        """`path` leads to the pod's spec."""
        findings = []
        limit_ranges = self._limits.get(namespace or "default", {})
        for items in limit_ranges.values():
            spec = with_defaults(spec, items)
        for name, items in limit_ranges.items():
            for within, cause in rejections(spec, items):
                message = f"the LimitRange {name} keeps its pods from being created: {cause}"
                fix = "give each container a request and a limit within the LimitRange's bounds"
                findings.append(source.finding(RESOURCES_INVALID, (*path, *within), message, fix))
        if not spec.runtime_class_name:
            return Admitted(spec, findings)
        name, place = spec.runtime_class_name, (*path, "runtimeClassName")
        runtime_class = self._runtime_classes.get(name)
        if runtime_class is None:
            message = (
                f"the input has no RuntimeClass {name}, so its overhead, node selector and tolerations are unknown"
            )
            return Admitted(spec, [*findings, source.finding(NOT_MODELLED, place, message, "pass its file too")])
        scheduling = runtime_class.scheduling
        for key, value in scheduling.node_selector.items():
            if spec.node_selector.get(key, value) != value:
                message = f"the RuntimeClass {name} selects {key}={value} and the pod another value, so it is refused"
                findings.append(source.finding(RESOURCES_INVALID, place, message, "remove the pod's own selector"))
        spec = replace(
            spec,
            overhead=runtime_class.overhead.pod_fixed or spec.overhead,
            node_selector=spec.node_selector | scheduling.node_selector,
            tolerations=[*spec.tolerations, *(each for each in scheduling.tolerations if each not in spec.tolerations)],
        )
        return Admitted(spec, findings)
