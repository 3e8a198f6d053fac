"""The rules on an agent pool's place in its cluster: its version, system pools, and the other pools."""

from collections.abc import Iterator, Sequence

from nodeyard.apis.findings import Finding
from nodeyard.apis.schema import Document
from nodeyard.azure.managedpools.context import PoolContext
from nodeyard.azure.managedpools.declared import DeclaredPool
from nodeyard.azure.managedpools.nodes import replicas_of
from nodeyard.azure.managedpools.rules import declarations as rules
from nodeyard.azure.managedpools.rules.settings import taint_parts
from nodeyard.azure.managedpools.rules.sizes import size_field
from nodeyard.rules.rule import Severity
from nodeyard.util.versions import minor_of, patch_of
from nodeyard.util.wording import quoted

_LEAST_SYSTEM_PODS = 30
_AS_USER_POOL = "make it a User pool"


def on_version(context: PoolContext) -> Iterator[Finding]:
    declared, version, cluster = context.declared, context.declared.pool.version, context.cluster_version
    rule, field = rules.AKS_VERSION_SKEW, "orchestratorVersion"
    if not version:
        return
    try:
        minor = minor_of(version)
    except ValueError as error:
        # Cluster API's own webhook judges the version of a MachinePool.
        if not declared.machine_pool.version:
            yield declared.finding(rule, field, f"{field} is {quoted(version)}, which is {error}", "write it so")
        return
    if cluster is None:
        return
    cluster_minor, patch, cluster_patch = minor_of(cluster), patch_of(version), patch_of(cluster)
    skew = 3 if cluster_minor >= (1, 28) else 2
    has_later_patch = patch is not None and cluster_patch is not None and patch > cluster_patch
    if minor > cluster_minor or (minor == cluster_minor and has_later_patch):
        message = f"the pool's version, {version}, is newer than the control plane's {cluster}"
        severity: Severity | None = "warning" if context.control_plane.upgrades_itself else None
        yield declared.finding(rule, field, message, "upgrade the control plane first", severity)
    elif minor < (cluster_minor[0], cluster_minor[1] - skew):
        message = f"the pool's version, {version}, is over {skew} minor versions behind the control plane's {cluster}"
        yield declared.finding(rule, field, message, "upgrade the pool")


def on_system_pool(context: PoolContext) -> Iterator[Finding]:
    declared, pool, rule = context.declared, context.declared.pool, rules.AKS_SYSTEM_POOL
    if not pool.is_system:
        return
    if pool.os_type == "Windows":
        yield declared.finding(rule, "osType", "a system pool must run Linux", _AS_USER_POOL)
    if pool.is_spot:
        yield declared.finding(rule, "scaleSetPriority", "a system pool cannot be a spot pool", _AS_USER_POOL)
    if pool.power_state.get("code") == "Stopped":
        yield declared.finding(rule, "powerState", "a system pool cannot be stopped", "stop the whole cluster instead")
    else:
        yield from _system_capacity(declared)
    for index, text in enumerate(declared.spec.get("nodeTaints", ())):
        # AKS answers any other taint with the error SystemPoolHasRestrictedTaint.
        if (parts := taint_parts(text)) and parts[0] != "CriticalAddonsOnly" and parts[1] != "PreferNoSchedule":
            message = f"a system pool cannot have the taint {quoted(text)}"
            yield declared.finding(rule, ("nodeTaints", index), message, f"use CriticalAddonsOnly, or {_AS_USER_POOL}")
    for vm_size in context.known_sizes:
        if vm_size.vcpus < 2 or vm_size.memory_gib < 4:
            message = f"a system pool needs 2 vCPUs and 4 GiB, and {vm_size.name} has {vm_size.vcpus} and "
            yield declared.finding(rule, size_field(context), f"{message}{vm_size.memory_gib:g}", "choose a larger one")
        elif vm_size.name.startswith("Standard_B"):
            message = "Microsoft does not support the B series in a system pool"
            yield declared.finding(rule, size_field(context), message, "choose a D-series size", "warning")


def _system_capacity(declared: DeclaredPool) -> Iterator[Finding]:
    pool, rule, desired = declared.pool, rules.AKS_SYSTEM_POOL, replicas_of(declared).desired
    if pool.enable_auto_scaling and pool.min_count == 0:
        name = declared.written("minCount")
        yield declared.finding(rule, "minCount", f"{name} is 0, and a system pool needs a node", "raise it")
    if desired == 0:
        yield declared.finding(rule, "count", "a system pool needs at least one node", "give it two or more")
    elif desired and pool.max_pods and pool.max_pods >= 10 and 0 < desired * pool.max_pods < _LEAST_SYSTEM_PODS:
        message = f"a system pool needs room for {_LEAST_SYSTEM_PODS} pods, and this has {desired * pool.max_pods}"
        yield declared.finding(rule, "maxPods", message, "raise maxPods, or add nodes")


def on_cluster(pools: Sequence[DeclaredPool], control_plane: Document | None) -> Iterator[Finding]:
    """`pools` are all of one Cluster's."""
    first_with: dict[str, DeclaredPool] = {}
    for declared in pools:
        name = declared.pool.name
        if name and (first := first_with.setdefault(name, declared)).source is not declared.source:
            message = f"{first.source.object} also manages the agent pool {quoted(name)}"
            yield declared.finding(rules.AKS_POOL_NAME, "azureName", message, "give each pool its own name")
    if control_plane and all(each.knows("mode") and not each.pool.is_system for each in pools):
        message = f"no agent pool of {control_plane.source.object} in the input is a system pool"
        yield pools[0].finding(rules.AKS_NO_SYSTEM_POOL, "mode", message, "give one of them mode: System")
