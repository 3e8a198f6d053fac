"""Chooses the pools to import: those that the user names, less one that keeps running Karpenter's own pods."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from nodeyard.apis.labels import ON_DEMAND
from nodeyard.cloudprovider.adoption.description import PoolDescription, is_startup_taint
from nodeyard.util.errors import InputError
from nodeyard.util.wording import nearest, quoted, some

# Karpenter's chart tolerates this taint, and runs two replicas on two nodes.
_CRITICAL_ADDONS = "CriticalAddonsOnly"
_REPLICAS = 2
# Terraform's EKS module and Karpenter's blueprints pin the controller to the group with this label.
_CONTROLLER_LABEL = "karpenter.sh/controller"


@dataclass(frozen=True)
class Selection:
    """Each entry is a pool's name in the cloud, or a shell pattern."""

    pools: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()

    def skips(self, name: str) -> bool:
        return _matches(name, self.skipped)

    def includes(self, name: str) -> bool:
        return (not self.pools or _matches(name, self.pools)) and not self.skips(name)

    def require_known(self, names: Collection[str]) -> None:
        """A misspelled `--skip-pool` would import the very pool that was meant to stay."""
        for flag, patterns in (("--pool", self.pools), ("--skip-pool", self.skipped)):
            for pattern in patterns:
                if not any(fnmatchcase(name, pattern) for name in names):
                    close = nearest(pattern, names)
                    fix = f"did you mean {close}?" if close else f"the cluster has {some(sorted(names), 10) or 'none'}"
                    raise InputError(f"{flag} {quoted(pattern)} names no pool of the cluster", fix=fix)


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def controller_pool(pools: Mapping[str, PoolDescription], selection: Selection) -> tuple[str, str] | None:
    """Return the name of the pool that should run Karpenter's own pods, and the reason for it, if any pool can."""
    able = {name: pool for name, pool in pools.items() if _can_run_controller(pool)}
    if not able:
        return None

    def preference(name: str) -> tuple[object, ...]:
        pool = able[name]
        merits = (pool.is_system, _CONTROLLER_LABEL in pool.labels, _is_for_addons(pool), selection.skips(name))
        return *(not each for each in merits), pool.nodes < _REPLICAS, _cpu(pool), name

    name = min(able, key=preference)
    if _is_for_addons(able[name]):
        return name, f"it is tainted {_CRITICAL_ADDONS}"
    if _CONTROLLER_LABEL in able[name].labels:
        return name, f"it has the label {_CONTROLLER_LABEL}"
    if able[name].is_system:
        return name, "it is a system pool"
    return name, "you skip it, and it can run them" if selection.skips(
        name
    ) else "it is the smallest on-demand pool with two nodes"


def _is_for_addons(pool: PoolDescription) -> bool:
    return any(taint.key == _CRITICAL_ADDONS for taint in pool.taints)


def _can_run_controller(pool: PoolDescription) -> bool:
    lasting = (taint for taint in pool.taints if taint.key != _CRITICAL_ADDONS and not is_startup_taint(taint.key))
    repels = any(taint.effect != "PreferNoSchedule" for taint in lasting)
    is_meant_for_it = pool.is_system or _is_for_addons(pool) or _CONTROLLER_LABEL in pool.labels
    is_enough = pool.nodes > 0 if is_meant_for_it else pool.nodes >= _REPLICAS and not repels
    return pool.capacity_type == ON_DEMAND and pool.is_linux and is_enough


def _cpu(pool: PoolDescription) -> float:
    known = (size.allocatable["cpu"].milli for size in pool.sizes if size.allocatable)
    return pool.nodes * max(known, default=math.inf)
