"""Every declared rule, for `explain`, SARIF, the rules page and the check of ignored rule ids."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from nodeyard.cloudprovider.cloud import Cloud
from nodeyard.planning.clouds import CLOUDS
from nodeyard.rules import (
    adoption,
    agentpools,
    diff,
    disruption,
    facts,
    kinds,
    managedpools,
    manifests,
    nodepool,
    releases,
    simulate,
)
from nodeyard.rules.rule import Rule, declared_in
from nodeyard.util.errors import InputError
from nodeyard.util.wording import nearest, quoted

EVERY_CLOUD = "every cloud"


@cache
def rules_by_scope() -> Mapping[str, Sequence[Rule]]:
    """The rules of every cloud, and then each cloud's own under its name."""
    shared = declared_in(
        adoption, agentpools, diff, disruption, facts, kinds, managedpools, manifests, nodepool, releases, simulate
    )
    return {EVERY_CLOUD: shared} | {cloud.name: _of_cloud(cloud) for cloud in CLOUDS}


def _of_cloud(cloud: Cloud) -> list[Rule]:
    of_classes = {rule for kind in cloud.kinds for rule in kind.rules.declared}
    return sorted(of_classes.union(*(kind.rules for kind in cloud.pool_kinds)), key=lambda rule: rule.id)


@cache
def rules_by_id() -> Mapping[str, Rule]:
    return {rule.id: rule for rules in rules_by_scope().values() for rule in rules}


def scope_of(rule: Rule) -> str:
    return next(scope for scope, rules in rules_by_scope().items() if rule in rules)


def require_known(names: Iterable[str]) -> None:
    for name in names:
        if name not in rules_by_id():
            close = nearest(name, rules_by_id(), 0.6)
            fix = f"did you mean {close}?" if close else "`nodeyard explain` lists the rules"
            raise InputError(f"there is no rule {quoted(name)}", fix=fix)
