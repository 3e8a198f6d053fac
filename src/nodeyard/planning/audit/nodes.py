"""Describes each node, and shares its price among its pods.

A node's price is split evenly between its CPU and its memory, or where it has GPUs, half of it goes to those. A pod
pays for the share of each that it requests, and what no pod requests is idle.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from nodeyard.apis import core, labels
from nodeyard.apis.conditions import DRIFTED, INITIALIZED, LAUNCHED, REGISTERED, condition, is_true
from nodeyard.apis.nodeclaim import NodeClaim
from nodeyard.disruption.settling import NodeOutcome, Settlement
from nodeyard.planning.audit.cluster import RunningCluster
from nodeyard.planning.audit.lifecycle import has_expired
from nodeyard.planning.audit.result import AuditedNode, AuditedPod, Costs, NodesCost, PodsCost, StuckNode, hourly
from nodeyard.scheduling.inputs.amounts import CPU, MEMORY, Amounts, added, amounts_of, quantity_of
from nodeyard.state.statenode import StateNode


def describe_nodes(cluster: RunningCluster, settled: Settlement) -> tuple[tuple[AuditedNode, ...], Costs]:
    nodes = []
    prices: dict[str, float] = defaultdict(float)
    pods: Counter[str] = Counter()
    for name in sorted(settled.outcomes):
        outcome = settled.outcomes[name]
        allocatable = _allocatable(outcome.node)
        requests = added(*(pod.requirements.requests for pod in outcome.node.pods))
        rates = _rates(outcome.price or 0.0, allocatable, requests)
        for pod in outcome.node.pods:
            workload = cluster.workload_of(pod.key)
            prices[workload] += sum(rates.get(key, 0.0) * amount for key, amount in pod.requirements.requests)
            pods[workload] += 1
        used = sum(rate * requests.get(key, 0) for key, rate in rates.items())
        nodes.append(_described(cluster, outcome, allocatable, requests, used))
    costs = Costs(
        idle=hourly(sum(node.idle or 0.0 for node in nodes)),
        by_pool=_of_nodes(nodes, lambda node: node.pool),
        by_blocker=_of_nodes([node for node in nodes if node.blockers], lambda node: node.blockers[0].reason),
        by_namespace=_of_pods(prices, pods, lambda workload: workload.split("/")[1]),
        by_workload=_of_pods(prices, pods, lambda workload: workload),
    )
    return tuple(nodes), costs


def _allocatable(node: StateNode) -> Amounts:
    if node.node:
        return amounts_of(node.node.allocatable)
    return amounts_of(core.parse_resources(node.claim.status["allocatable"] if node.claim else {}))


def _rates(price: float, allocatable: Amounts, requests: Amounts) -> dict[str, float]:
    """Returns the price of one unit of each resource."""
    weights = {key: 2 if key.endswith("/gpu") else 1 for key, amount in allocatable.items() if amount and _is_paid(key)}
    total = sum(weights.values())
    return {key: price * own / total / max(allocatable[key], requests.get(key, 0)) for key, own in weights.items()}


def _is_paid(resource: str) -> bool:
    return resource in (CPU, MEMORY) or resource.endswith("/gpu")


@lru_cache(maxsize=4096)
def _text(resource: str, amount: int) -> str:
    return str(quantity_of(resource, amount))


def _described(
    cluster: RunningCluster, outcome: NodeOutcome, allocatable: Amounts, requests: Amounts, used: float
) -> AuditedNode:
    node, offering = outcome.node, outcome.offering
    pods = []
    for pod in sorted(node.pods, key=lambda pod: pod.key):
        own = dict(pod.requirements.requests)
        cpu, memory = _text(CPU, own.get(CPU, 0)), _text(MEMORY, own.get(MEMORY, 0))
        pods.append(AuditedPod(name=pod.key, workload=cluster.workload_of(pod.key), cpu=cpu, memory=memory))
    shown = sorted(key for key, amount in allocatable.items() if amount)
    return AuditedNode(
        name=node.name,
        pool=node.pool or None,
        instance_type=node.labels.get(labels.INSTANCE_TYPE),
        capacity_type=offering.capacity_type if offering else node.labels.get(labels.CAPACITY_TYPE),
        zone=node.labels.get(labels.ZONE),
        price=outcome.price,
        cost=offering.cost if offering else None,
        estimated=bool(offering and offering.estimated),
        outcome=outcome.outcome,
        drifted=node.claim is not None and is_true(node.claim, DRIFTED),
        initialized=node.is_initialized,
        allocatable={key: _text(key, allocatable[key]) for key in shown},
        requests={key: _text(key, requests.get(key, 0)) for key in shown},
        utilization={key: round(requests.get(key, 0) / (allocatable.get(key) or 1), 4) for key in (CPU, MEMORY)},
        idle=None if outcome.price is None else hourly(max(outcome.price - used, 0.0)),
        blockers=outcome.blockers,
        pods=tuple(pods),
    )


def _of_nodes(nodes: Iterable[AuditedNode], name_of: Callable[[AuditedNode], str | None]) -> tuple[NodesCost, ...]:
    groups: dict[str | None, list[AuditedNode]] = defaultdict(list)
    for node in nodes:
        groups[name_of(node)].append(node)
    costs = (
        NodesCost(
            name=name,
            price=hourly(sum(node.price or 0.0 for node in group)),
            idle=hourly(sum(node.idle or 0.0 for node in group)),
            nodes=len(group),
        )
        for name, group in groups.items()
    )
    return tuple(sorted(costs, key=lambda each: (-each.price, each.name or "")))


def _of_pods(
    prices: Mapping[str, float], pods: Mapping[str, int], name_of: Callable[[str], str]
) -> tuple[PodsCost, ...]:
    groups: dict[str, list[str]] = defaultdict(list)
    for workload in prices:
        groups[name_of(workload)].append(workload)
    costs = (
        PodsCost(name=name, price=hourly(sum(prices[each] for each in group)), pods=sum(pods[each] for each in group))
        for name, group in groups.items()
    )
    return tuple(sorted(costs, key=lambda each: (-each.price, each.name)))


def stuck_nodes(settled: Settlement, claims: Sequence[NodeClaim]) -> Iterator[StuckNode]:
    """`claims` are all of the dump's NodeClaims, including those that were never launched."""
    for name, outcome in sorted(settled.outcomes.items()):
        node = outcome.node
        if outcome.outcome != "stays" or node.claim is None:
            continue
        causes = (each.message for each in outcome.blockers if each.reason in ("pdb", "do-not-disrupt"))
        if node.is_marked_for_deletion:
            cause = next(causes, "its drain does not end")
            is_expired = has_expired(node.claim, settled.state.candidates.snapshot.now)
            yield StuckNode(
                node=name, problem="deleting", message=f"it has expired, but {cause}" if is_expired else cause
            )
        elif not node.is_initialized:
            yield StuckNode(node=name, problem="uninitialized", message=_why_uninitialized(node.claim))
        elif is_true(node.claim, DRIFTED):
            yield StuckNode(node=name, problem="drifted", message=outcome.blockers[0].message)
    launched = {outcome.node.claim.name for outcome in settled.outcomes.values() if outcome.node.claim}
    for claim in claims:
        if claim.status and claim.name not in launched:
            yield StuckNode(node=claim.name, problem="uninitialized", message=_why_uninitialized(claim))


def _why_uninitialized(claim: NodeClaim) -> str:
    step = next((step for step in (LAUNCHED, REGISTERED) if not is_true(claim, step)), INITIALIZED)
    found = condition(claim, step) or {}
    cause = found.get("message") or found.get("reason")
    return f"it is not {step.lower()}" + (f": {cause}" if cause else "")
