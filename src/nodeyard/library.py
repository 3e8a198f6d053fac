"""The verbs of the command line as functions. `nodeyard` exports them.

Each function takes paths, or manifests as `load` returns them. With neither, it reads the `[clusters]` of
`nodeyard.toml`. Keyword arguments are the flags, such as `cluster_name="demo"` or `var={"TEAM": "web"}`; `Keywords`
lists them. An error in the manifests is a finding in the result. Input that cannot be read raises `InputError`, and a
cloud that fails raises `CloudError`.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from nodeyard.checks.result import CheckResult
from nodeyard.engine.check import check as check_clusters
from nodeyard.engine.input.clusters import resolve_input, resolve_inputs
from nodeyard.engine.input.request import Request, flag_layer, make_request
from nodeyard.engine.plan import PlanResult
from nodeyard.engine.plan import plan as plan_clusters
from nodeyard.keywords import Keywords, PathLike
from nodeyard.manifests.loading import Manifests
from nodeyard.model.plan import Plan
from nodeyard.model.schedulers import SCHEDULERS, SchedulerName
from nodeyard.planning.config import build_settings
from nodeyard.planning.inputs import require_nodes
from nodeyard.planning.simulate.workloads.kinds import WORKLOAD_KINDS
from nodeyard.sources.reader import ReadOptions
from nodeyard.util.errors import InputError

if TYPE_CHECKING:
    from nodeyard.planning.audit.result import Audit
    from nodeyard.planning.diff.result import Diff
    from nodeyard.planning.simulate.simulation import Simulation

Input: TypeAlias = Manifests | PathLike | Iterable[PathLike]


def load(*paths: PathLike | Iterable[PathLike], **keywords: Unpack[Keywords]) -> Manifests:
    """Read one cluster's files once, for any of the other verbs. Placeholders are filled here, so pass `var` here."""
    return resolve_input(_request(paths, keywords), WORKLOAD_KINDS).manifests


def plan(
    *inputs: Input, instance_types: Iterable[str] = (), standalone: bool = False, **keywords: Unpack[Keywords]
) -> PlanResult:
    """Resolve every NodePool, and run every rule.

    `instance_types` narrows the plan to those. `standalone` plans launch templates for use with no controller.
    """
    return plan_clusters(resolve_inputs(_request(inputs, keywords)), _names(instance_types), standalone=standalone)


def check(*inputs: Input, **keywords: Unpack[Keywords]) -> CheckResult:
    """Report what will not launch, not join or not do what it says. `ignore=["RULE"]` suppresses rules."""
    return check_clusters(resolve_inputs(_request(inputs, keywords)))


def diff(
    *sides: Input | Plan,
    base: str | None = None,
    nodes: PathLike | None = None,
    old_facts: PathLike | None = None,
    old_kubernetes_version: str | None = None,
    old_karpenter_version: str | None = None,
    old_var: Mapping[str, str] = {},
    show_user_data: bool = False,
    **keywords: Unpack[Keywords],
) -> "Diff":
    """Say what going from the old side to the new one does to running nodes.

    A side may also be a plan, or `git:REV:PATH`. `base` is a git revision to compare the paths with. `nodes` is a file
    of the running NodeClaims. The `old_` keywords apply to the old side alone.
    """
    from nodeyard.engine.diff import diff as diff_sides
    from nodeyard.engine.diffsides import Sources, old_flags

    sources = Sources(
        request=_request((), keywords),
        sides=[side if isinstance(side, Manifests | Plan) else _paths([side]) for side in sides],
        base=base,
        old_flags=old_flags(_text(old_facts), old_kubernetes_version, old_karpenter_version, old_var),
    )
    return diff_sides(sources, _text(nodes), show_user_data=show_user_data).result


def simulate(
    *inputs: Input,
    scheduler: SchedulerName = "nodeyard",
    settle: bool = False,
    suggest: bool = False,
    **keywords: Unpack[Keywords],
) -> "Simulation":
    """Find the nodes that Karpenter and nodeyard launch for the workloads among the manifests.

    The result's own nodes, price and unschedulable pods are those of `scheduler`. With `settle`, each
    scheduler's consolidation is run too, and `settled` has the cluster that it leaves.
    With `suggest`, its `edit` is a NodePool edit that saves under Karpenter, if one is found.
    """
    from nodeyard.engine.simulate import simulate as simulate_cluster

    _require_scheduler(scheduler)
    return simulate_cluster(resolve_input(_request(inputs, keywords), WORKLOAD_KINDS), scheduler, settle, suggest)


def audit(
    *inputs: Input,
    scheduler: SchedulerName = "karpenter",
    at: datetime | str | None = None,
    edited: PathLike | Iterable[PathLike] = (),
    **keywords: Unpack[Keywords],
) -> "Audit":
    """Say what each node in a dump of a cluster costs, why it stays, and which edits save how much.

    With `context` and no input, the cluster itself is read. `edited` is the flag `--with`.
    """
    from nodeyard.engine.audit import audit as audit_cluster

    _require_scheduler(scheduler)
    return audit_cluster(_request(inputs, keywords), scheduler, at, _paths([edited]))


def prices(
    out: PathLike, *, regions: Iterable[str] = (), clouds: Iterable[str] = (), **keywords: Unpack[Keywords]
) -> None:
    """Save today's prices from the clouds' public feeds, for the keyword `prices`. It needs no credentials."""
    from nodeyard.engine.prices import save_prices

    settings = build_settings(flag_layer(keywords))
    wanted = _names(regions) or _names(settings.region or ())
    save_prices(Path(out), settings, wanted, _names(clouds), lambda _: nullcontext())


def _require_scheduler(name: str) -> None:
    if name not in SCHEDULERS:
        raise InputError(f"there is no scheduler {name!r}", fix=f"pass {' or '.join(SCHEDULERS)}")


def _request(inputs: tuple[Input, ...], keywords: Keywords) -> Request:
    settings: dict[str, Any] = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in keywords.items()
    }
    loaded = inputs[0] if len(inputs) == 1 and isinstance(inputs[0], Manifests) else None
    paths = _paths(inputs) if loaded is None else ()
    if inputs and not paths and loaded is None:
        # A list of paths that came out empty, such as from a glob, must not turn into every listed cluster.
        loaded = Manifests()
        if not settings.get("allow_empty"):
            require_nodes(loaded)
    clusters = _names(settings.pop("clusters", ()))
    choices = {name: settings.pop(name) for name in ("config", "context", "live", "allow_empty") if name in settings}
    values = settings.pop("values", None) or ()
    reading = ReadOptions(
        exclude=_names(settings.pop("exclude", None) or ()),
        values=_paths([values]),
        set=_names(settings.pop("set", None) or ()),
        allow_remote=bool(settings.pop("allow_remote", False)),
    )
    return make_request(settings, paths=paths, manifests=loaded, clusters=clusters, reading=reading, **choices)


def _paths(inputs: Iterable[Input]) -> tuple[str, ...]:
    paths: list[PathLike] = []
    for given in inputs:
        if isinstance(given, Manifests):
            raise InputError("loaded manifests cannot be joined with other input", fix="load all of the paths at once")
        paths += [given] if isinstance(given, str | os.PathLike) else given
    return tuple(os.fspath(path) for path in paths)


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _text(path: PathLike | None) -> str | None:
    return None if path is None else os.fspath(path)
