"""Applies a LimitRange to a pod: it gives containers the requests and limits that they lack, and sets bounds.

Kubernetes decides this in `plugin/pkg/admission/limitranger/admission.go`, and a LimitRange's own defaults in
`pkg/apis/core/v1/defaults.go`. Read `admission` next.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from nodeyard.apis import core
from nodeyard.apis.findings import FieldPath
from nodeyard.scheduling.inputs.amounts import pod_requests, quantity_of
from nodeyard.util.quantity import Quantity, Resources


class LimitItem(Struct, rename="camel"):
    type: str = ""
    min: core.Quantities = {}
    max: core.Quantities = {}
    default: core.Quantities = {}
    default_request: core.Quantities = {}
    max_limit_request_ratio: core.Quantities = {}


class _Spec(Struct):
    limits: list[LimitItem] = []


class _LimitRange(Struct):
    spec: _Spec = field(default_factory=_Spec)


class Rejection(NamedTuple):
    # This is a path within the pod's spec.
    path: FieldPath
    cause: str


def read_limit_range(data: object) -> list[LimitItem]:
    """Returns the limits on containers and on pods. Raises InvalidObject."""
    items = core.read(data, _LimitRange).spec.limits
    for index, item in enumerate(items):
        parts = {"min": item.min, "max": item.max, "default": item.default, "defaultRequest": item.default_request}
        for name, written in (parts | {"maxLimitRequestRatio": item.max_limit_request_ratio}).items():
            core.read_resources(written, f"spec.limits[{index}].{name}")
    return [item for item in items if item.type in ("Container", "Pod")]


def with_defaults(spec: core.PodSpec, items: Sequence[LimitItem]) -> core.PodSpec:
    """Of two items of one LimitRange, the later one's default wins."""
    requests: core.Quantities = {}
    limits: core.Quantities = {}
    for item in (item for item in items if item.type == "Container"):
        limits = limits | item.max | item.default
        requests = requests | item.min | item.max | item.default | item.default_request

    def defaulted(container: core.Container) -> core.Container:
        # A container's own limit has become its request before admission, so it wins over any default.
        own = container.resources
        resources = core.Resources(requests=requests | own.limits | own.requests, limits=limits | own.limits)
        return replace(container, resources=resources)

    return replace(
        spec,
        containers=list(map(defaulted, spec.containers)),
        init_containers=list(map(defaulted, spec.init_containers)),
    )


def rejections(spec: core.PodSpec, items: Sequence[LimitItem]) -> Iterator[Rejection]:
    """The pod must have the defaults of every LimitRange. A malformed quantity is left to the reader of pods."""
    for item in items:
        with suppress(core.InvalidObject):
            yield from _of_pod(spec, item) if item.type == "Pod" else _of_containers(spec, item)


def _of_containers(spec: core.PodSpec, item: LimitItem) -> Iterator[Rejection]:
    for key, containers in (("initContainers", spec.init_containers), ("containers", spec.containers)):
        for index, container in enumerate(containers):
            requests, limits = _read(container.resources.requests), _read(container.resources.limits)
            causes = list(_out_of_bounds("container", requests, limits, item))
            for name in sorted(requests.keys() & limits.keys() & (item.max | item.default).keys()):
                if limits[name] < requests[name]:
                    causes.append(
                        f"the request for {name}, {requests[name]}, is above the default limit of {limits[name]}"
                    )
            if causes:
                yield Rejection((key, index, "resources"), causes[0])


def _of_pod(spec: core.PodSpec, item: LimitItem) -> Iterator[Rejection]:
    """A pod's limits are summed as its requests are, and its overhead counts in neither."""

    def only_limits(resources: core.Resources) -> core.Resources:
        return core.Resources(requests=resources.limits)

    limited = replace(
        spec,
        resources=only_limits(spec.resources),
        containers=[replace(each, resources=only_limits(each.resources)) for each in spec.containers],
        init_containers=[replace(each, resources=only_limits(each.resources)) for each in spec.init_containers],
    )
    if cause := next(_out_of_bounds("pod", _total(spec), _total(limited), item), None):
        yield Rejection(("containers",), cause)


def _total(spec: core.PodSpec) -> Resources:
    amounts = pod_requests(replace(spec, overhead={}), core.PodStatus())
    return {name: quantity_of(name, amount) for name, amount in amounts}


def _read(written: core.Quantities) -> Mapping[str, Quantity]:
    return core.read_resources(written, "")


def _out_of_bounds(noun: str, requests: Resources, limits: Resources, item: LimitItem) -> Iterator[str]:
    def stated(name: str) -> list[tuple[str, Quantity]]:
        return [(part, found[name]) for part, found in (("request", requests), ("limit", limits)) if name in found]

    for name, least in _read(item.min).items():
        if name not in requests:
            yield f"the {noun} has no request for {name}, whose minimum is {least}"
        for part, amount in stated(name):
            if amount < least:
                yield f"the {noun}'s {part} for {name}, {amount}, is below the minimum of {least}"
                break
    for name, most in _read(item.max).items():
        if name not in limits:
            yield f"the {noun} has no limit for {name}, whose maximum is {most}"
        for part, amount in stated(name):
            if most < amount:
                yield f"the {noun}'s {part} for {name}, {amount}, is above the maximum of {most}"
                break
    yield from _above_ratio(noun, requests, limits, item)


def _above_ratio(noun: str, requests: Resources, limits: Resources, item: LimitItem) -> Iterator[str]:
    for name, ratio in _read(item.max_limit_request_ratio).items():
        request, limit, times = requests.get(name), limits.get(name), f"{ratio.milli / 1000:g} times"
        if not (request and limit):
            yield f"the {noun} needs a request for {name}, and a limit of at most {times} that"
        elif 1000 * limit.milli > ratio.milli * request.milli:
            yield f"the {noun}'s limit for {name}, {limit}, is more than {times} its request of {request}"
