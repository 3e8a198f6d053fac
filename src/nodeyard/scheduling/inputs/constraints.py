"""Reads topology spread, pod affinity, pod anti-affinity and host ports, each as a `TopologyConstraint`."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from nodeyard.apis import core
from nodeyard.apis.labels import ALIASES, HOSTNAME
from nodeyard.apis.requirements import Requirement, Requirements
from nodeyard.apis.taints import Toleration
from nodeyard.scheduling.inputs.selectors import NO_POD, Labels, PodSelector, label_requirement, read_selector

_EVERY_ADDRESS, _SOME_ADDRESS = "*", ""


class Port(Struct, frozen=True):
    """A mark on the pods that listen on a port of the host."""

    protocol: str
    number: int
    address: str


class InverseAntiAffinity(Struct, frozen=True, cache_hash=True):
    """A mark on the pods whose required anti-affinity keeps those of `selector` out of their domain."""

    selector: PodSelector
    key: str


class WeightedTerm(Struct, frozen=True, cache_hash=True):
    """A mark on the pods whose affinity adds `weight` to the score of their domain, for the pods of `selector`."""

    selector: PodSelector
    key: str
    # This is negative for anti-affinity.
    weight: int
    is_required: bool = False


class NoRequest(Struct, frozen=True):
    """A mark on the pods that request none of a resource, which kube-scheduler scores as if they requested a little."""

    resource: str


Mark: TypeAlias = Port | InverseAntiAffinity | WeightedTerm | NoRequest
# These are the pods that a constraint counts: those with a mark, or those that all of some selectors match.
Subject: TypeAlias = Mark | tuple[PodSelector, ...]


class NodeFilter(Struct, frozen=True, cache_hash=True):
    """The nodes whose pods a spread counts: those that meet any term, and whose taints are tolerated (None: any)."""

    terms: tuple[Requirements, ...]
    tolerations: tuple[Toleration, ...] | None


class TopologyConstraint(Struct, frozen=True, cache_hash=True):
    kind: Literal["spread", "affinity", "anti-affinity"]
    subject: Subject
    key: str
    required: bool = True
    max_skew: int = 0
    min_domains: int = 1
    nodes: NodeFilter | None = None

    def __str__(self) -> str:
        if isinstance(self.subject, Port):
            return f"host port {self.subject.number}/{self.subject.protocol}"
        if isinstance(self.subject, InverseAntiAffinity):
            return f"other pods' anti-affinity to {self.subject.selector} on {self.key}"
        assert isinstance(self.subject, tuple)
        pods = " and ".join(map(str, self.subject))
        if self.kind == "spread":
            return f"the spread of {pods} over {self.key} (maxSkew {self.max_skew})"
        return f"pod {self.kind} to {pods} on {self.key}"


def _stable(key: str) -> str:
    return ALIASES.get(key, key)


def _own_values(keys: Sequence[str], operator: str, labels: Labels) -> Requirements:
    return Requirements(label_requirement(key, operator, [labels[key]]) for key in keys if key in labels)


def _term_selector(term: core.PodTerm, namespace: str, labels: Labels) -> PodSelector:
    if term.label_selector is None:
        return NO_POD
    wanted = read_selector(term.label_selector) & _own_values(term.match_label_keys, "In", labels)
    wanted &= _own_values(term.mismatch_label_keys, "NotIn", labels)
    if term.namespace_selector is None:
        return PodSelector(wanted, frozenset(term.namespaces or [namespace]))
    return PodSelector(wanted, frozenset(term.namespaces), read_selector(term.namespace_selector))


def affinity_constraints(affinity: core.Affinity, namespace: str, labels: Labels) -> Iterator[TopologyConstraint]:
    """Yields required constraints, and then preferred ones in the order in which they are relaxed."""
    # kube-scheduler counts a pod towards required affinity only if it matches every term.
    together = tuple(_term_selector(term, namespace, labels) for term in affinity.pod_affinity.required)
    for term in affinity.pod_affinity.required:
        yield TopologyConstraint("affinity", together, _stable(term.topology_key))
    for term in affinity.pod_anti_affinity.required:
        yield TopologyConstraint(
            "anti-affinity", (_term_selector(term, namespace, labels),), _stable(term.topology_key)
        )
    for terms in (affinity.pod_affinity, affinity.pod_anti_affinity):
        for weighted in sorted(terms.preferred, key=lambda preferred: -preferred.weight):
            term = weighted.pod_affinity_term
            yield TopologyConstraint(
                "affinity" if terms is affinity.pod_affinity else "anti-affinity",
                (_term_selector(term, namespace, labels),),
                _stable(term.topology_key),
                required=False,
            )


def weighted_terms(affinity: core.Affinity, namespace: str, labels: Labels) -> Iterator[WeightedTerm]:
    """Required affinity has kube-scheduler's default `hardPodAffinityWeight`, which is 1."""
    for term in affinity.pod_affinity.required:
        yield WeightedTerm(_term_selector(term, namespace, labels), _stable(term.topology_key), 1, is_required=True)
    for sign, terms in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity)):
        for weighted in terms.preferred:
            term = weighted.pod_affinity_term
            yield WeightedTerm(
                _term_selector(term, namespace, labels), _stable(term.topology_key), sign * weighted.weight
            )


def spread_constraints(
    constraints: Sequence[core.SpreadConstraint], namespace: str, labels: Labels, usable: NodeFilter
) -> Iterator[TopologyConstraint]:
    """`usable` holds the pod's own node terms and tolerations."""
    for constraint in constraints:
        wanted = Requirements()
        if constraint.label_selector is not None:
            wanted = read_selector(constraint.label_selector) & _own_values(constraint.match_label_keys, "In", labels)
        yield TopologyConstraint(
            "spread",
            # For a spread, unlike an affinity, kube-scheduler counts no pod under an empty selector.
            (PodSelector(wanted, frozenset([namespace])) if wanted else NO_POD,),
            _stable(constraint.topology_key),
            constraint.when_unsatisfiable == "DoNotSchedule",
            constraint.max_skew,
            constraint.min_domains,
            _counted_nodes(constraint, constraints, usable),
        )


def _counted_nodes(
    own: core.SpreadConstraint, constraints: Sequence[core.SpreadConstraint], usable: NodeFilter
) -> NodeFilter | None:
    if own.topology_key == HOSTNAME:
        return None
    # A node counts only if it has the keys of the pod's other spreads too.
    keys = {c.topology_key for c in constraints if c.when_unsatisfiable == own.when_unsatisfiable}
    labelled = Requirements(Requirement.of(key, "Exists") for key in keys - {own.topology_key, HOSTNAME})
    terms = tuple(term & labelled for term in usable.terms) if own.node_affinity_policy == "Honor" else (labelled,)
    tolerations = usable.tolerations if own.node_taints_policy == "Honor" else None
    return None if terms == (Requirements(),) and tolerations is None else NodeFilter(terms, tolerations)


def host_ports(spec: core.PodSpec) -> Iterator[Port]:
    for container in (*spec.containers, *(c for c in spec.init_containers if c.restart_policy == "Always")):
        for port in container.ports:
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                address = _EVERY_ADDRESS if port.host_ip in ("", "0.0.0.0", "::") else port.host_ip
                yield Port(port.protocol or "TCP", number, address)


def port_constraints(port: Port) -> Iterator[TopologyConstraint]:
    clashing = (_SOME_ADDRESS,) if port.address == _EVERY_ADDRESS else (port.address, _EVERY_ADDRESS)
    return (
        TopologyConstraint("anti-affinity", Port(port.protocol, port.number, address), HOSTNAME) for address in clashing
    )


def marks_of(ports: Sequence[Port], constraints: Sequence[TopologyConstraint]) -> tuple[Mark, ...]:
    marks: list[Mark] = [*ports, *(Port(port.protocol, port.number, _SOME_ADDRESS) for port in ports)]
    for constraint in constraints:
        if constraint.kind == "anti-affinity" and constraint.required and isinstance(constraint.subject, tuple):
            marks.append(InverseAntiAffinity(constraint.subject[0], constraint.key))
    return tuple(dict.fromkeys(marks))
