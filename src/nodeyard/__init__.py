"""Plan, review and run Kubernetes nodes on AWS and Azure. The names in `__all__` are the whole public library."""

import importlib
from typing import TYPE_CHECKING, Any

from nodeyard._version import __version__
from nodeyard.util.errors import CloudError, InputError, NodeyardError

if TYPE_CHECKING:
    from nodeyard.apis.findings import Finding
    from nodeyard.apis.skipped import Skipped
    from nodeyard.checks.result import CheckResult
    from nodeyard.engine.plan import PlanResult
    from nodeyard.keywords import Keywords
    from nodeyard.library import audit, check, diff, load, plan, prices, simulate
    from nodeyard.manifests.loading import Manifests
    from nodeyard.model.instancetypes import InstanceType, Offering
    from nodeyard.model.managedpools import ManagedPoolPlan, PriceRange, Replicas
    from nodeyard.model.plan import AgentPoolPlan, Exclusion, Image, Launch, Plan, PoolPlan
    from nodeyard.planning.audit.result import Audit, AuditedNode, Saving
    from nodeyard.planning.diff.result import Change, ClusterDiff, Diff, PoolDiff, Upgrade, UpgradeNeed
    from nodeyard.planning.simulate.settled import Settled, SettledNode
    from nodeyard.planning.simulate.simulation import Outcome, PlannedNode, Simulation, UnschedulablePod
    from nodeyard.util.quantity import Quantity

__all__ = [
    "AgentPoolPlan",
    "Audit",
    "AuditedNode",
    "Change",
    "CheckResult",
    "CloudError",
    "ClusterDiff",
    "Diff",
    "Exclusion",
    "Finding",
    "Image",
    "InputError",
    "InstanceType",
    "Keywords",
    "Launch",
    "ManagedPoolPlan",
    "Manifests",
    "NodeyardError",
    "Offering",
    "Outcome",
    "Plan",
    "PlanResult",
    "PlannedNode",
    "PoolDiff",
    "PoolPlan",
    "PriceRange",
    "Quantity",
    "Replicas",
    "Saving",
    "Settled",
    "SettledNode",
    "Simulation",
    "Skipped",
    "UnschedulablePod",
    "Upgrade",
    "UpgradeNeed",
    "__version__",
    "audit",
    "check",
    "diff",
    "load",
    "plan",
    "prices",
    "simulate",
]

_EXPORTS = {
    "apis.findings": ("Finding",),
    "apis.skipped": ("Skipped",),
    "checks.result": ("CheckResult",),
    "engine.plan": ("PlanResult",),
    "keywords": ("Keywords",),
    "library": ("audit", "check", "diff", "load", "plan", "prices", "simulate"),
    "manifests.loading": ("Manifests",),
    "model.instancetypes": ("InstanceType", "Offering"),
    "model.managedpools": ("ManagedPoolPlan", "PriceRange", "Replicas"),
    "model.plan": ("AgentPoolPlan", "Exclusion", "Image", "Launch", "Plan", "PoolPlan"),
    "planning.audit.result": ("Audit", "AuditedNode", "Saving"),
    "planning.diff.result": ("Change", "ClusterDiff", "Diff", "PoolDiff", "Upgrade", "UpgradeNeed"),
    "planning.simulate.settled": ("Settled", "SettledNode"),
    "planning.simulate.simulation": ("Outcome", "PlannedNode", "Simulation", "UnschedulablePod"),
    "util.quantity": ("Quantity",),
}


def __getattr__(name: str) -> Any:
    """Each name is imported on first use, so that a command pays only for what it needs."""
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(importlib.import_module(f"nodeyard.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
