"""What an audit finds. Prices are list prices in US dollars an hour, and count the nodes whose price is known."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from nodeyard.apis.findings import Finding
from nodeyard.apis.skipped import Skipped
from nodeyard.disruption.blockers import Blocker
from nodeyard.model.instancetypes import HOURS_A_MONTH
from nodeyard.model.schedulers import SchedulerName
from nodeyard.planning.document import assumed_document, document


def hourly(price: float) -> float:
    return round(price, 6)


def monthly(price: float) -> float:
    return round(price * HOURS_A_MONTH, 2)


class _Record(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """Its fields are those of the JSON, in which they are in camel case."""


class AuditedPod(_Record, frozen=True, kw_only=True, gc=False):
    # This is `namespace/name`, and the workload is `Kind/namespace/name`.
    name: str
    workload: str
    cpu: str
    memory: str


class AuditedNode(_Record, frozen=True, kw_only=True):
    name: str
    pool: str | None
    instance_type: str | None
    capacity_type: str | None
    zone: str | None
    price: float | None
    cost: float | None
    estimated: bool = False
    outcome: Literal["stays", "deleted", "replaced"]
    drifted: bool
    initialized: bool
    allocatable: Mapping[str, str]
    requests: Mapping[str, str]
    # These are the shares of its allocatable CPU and memory that pods request.
    utilization: Mapping[str, float]
    # This is the part of its price that no pod requests.
    idle: float | None
    # These are all that keep a node that stays, the decisive one first.
    blockers: tuple[Blocker, ...]
    pods: tuple[AuditedPod, ...]


class PendingPod(_Record, frozen=True, kw_only=True):
    pod: str
    reason: str


class StuckNode(_Record, frozen=True, kw_only=True):
    node: str
    problem: Literal["drifted", "uninitialized", "deleting"]
    message: str


class Saving(_Record, frozen=True, kw_only=True):
    """One edit, and what it saves against the settled price. An edit to the controller has no object and no patch."""

    title: str
    object: str | None
    # With an object and no patch, the edit is to delete that object.
    patch: Mapping[str, Any] | None
    command: str | None
    saving: float
    monthly_saving: float
    # These come on top of the evictions that consolidation causes anyway.
    evictions: int
    risks: tuple[str, ...]
    # This is set if it rests on estimated prices, on a sample of the nodes or on a search that stopped at its limit.
    estimated: bool = False


class CombinedSaving(_Record, frozen=True, kw_only=True):
    """What the edits save when they are simulated together."""

    price: float
    saving: float
    monthly_saving: float
    evictions: int
    edits: int
    estimated: bool = False


class NodesCost(_Record, frozen=True, kw_only=True):
    name: str | None
    # The price includes what is idle.
    price: float
    idle: float
    nodes: int


class PodsCost(_Record, frozen=True, kw_only=True):
    name: str
    price: float
    pods: int


class Costs(_Record, frozen=True, kw_only=True):
    idle: float
    by_pool: tuple[NodesCost, ...]
    # These are the nodes that stay, by their decisive reason.
    by_blocker: tuple[NodesCost, ...]
    by_namespace: tuple[PodsCost, ...]
    by_workload: tuple[PodsCost, ...]


class StrandedWorkload(_Record, frozen=True, kw_only=True):
    workload: str
    pods: int
    # It selects on these labels, as `key=value`, which the old nodes have and the new ones lack.
    labels: tuple[str, ...]
    reason: str


class WhatIf(_Record, frozen=True, kw_only=True):
    objects: tuple[str, ...]
    # This is where the cluster settles without the edited manifests.
    settled_price: float
    saving: float
    monthly_saving: float
    # Imported NodePools replace these nodes of managed pools, which leaves these workloads with pending pods.
    replaced_nodes: tuple[str, ...] = ()
    stranded: tuple[StrandedWorkload, ...] = ()


class Audit(Struct, frozen=True, kw_only=True):
    cluster: str | None
    at: datetime
    scheduler: SchedulerName
    price: float
    settled_price: float
    # This is where the cluster settles under nodeyard's operator, if that is lower.
    best_price: float
    settled_nodes: int
    # This is false if the search stopped at its limit, so that more nodes may go than is said.
    is_settled: bool = True
    evictions: int
    nodes: tuple[AuditedNode, ...]
    # These pods have no node even once the cluster has settled.
    pending: tuple[PendingPod, ...]
    stuck: tuple[StuckNode, ...]
    # The largest saving is first.
    savings: tuple[Saving, ...]
    combined: CombinedSaving | None
    costs: Costs
    what_if: WhatIf | None = None
    caveats: tuple[str, ...]
    assumed: Mapping[str, Mapping[str, str]]
    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...] = ()

    def document(self) -> dict[str, Any]:
        """Returns the plain data of `audit -o json`, whose fields are a public contract."""
        fields = {
            "assumed": assumed_document(self.assumed),
            "cluster": self.cluster,
            "at": self.at.astimezone(UTC),
            "scheduler": self.scheduler,
            "price": self.price,
            "settledPrice": self.settled_price,
            "bestPrice": self.best_price,
            "settledNodes": self.settled_nodes,
            "isSettled": self.is_settled,
            "evictions": self.evictions,
            "nodes": self.nodes,
            "pending": self.pending,
            "stuck": self.stuck,
            "savings": self.savings,
            "combined": self.combined,
            "costs": self.costs,
            "whatIf": self.what_if,
            "caveats": self.caveats,
        }
        return document(self.findings, self.skipped, **msgspec.json.decode(msgspec.json.encode(fields)))
