"""The rules that need nothing but the agent pool's own settings."""

import re
from collections.abc import Iterator

from nodeyard.apis.findings import Finding
from nodeyard.apis.labels import (
    ALIASES,
    INSTANCE_TYPE,
    REGION,
    ZONE,
    is_label_value,
    is_qualified_name,
    kubelet_may_set,
)
from nodeyard.azure.labels import AKS, SCALE_SET_PRIORITY
from nodeyard.azure.managedpools.declared import DeclaredPool
from nodeyard.azure.managedpools.rules import declarations as rules
from nodeyard.azure.nodeclass.aksnodeclass import tag_problems
from nodeyard.util.wording import quoted

_MOST_NODES = 1000
_SET_BY_AKS = {INSTANCE_TYPE, REGION, ZONE, *(key for key in ALIASES if "kubernetes.io/" in key)}
_TAINT = re.compile(r"([^=:]*)(?:=([^=:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)")
_NODES_OR_PERCENT = re.compile(r"[0-9]*|(100|[0-9]{1,2})%")


def on_settings(declared: DeclaredPool) -> Iterator[Finding]:
    for rule in (_name, _counts, _max_pods, _spot, _labels, _taints, _dependent_settings, _forms):
        yield from rule(declared)


def _name(declared: DeclaredPool) -> Iterator[Finding]:
    name, is_windows = declared.pool.name, declared.pool.os_type == "Windows"
    most = 6 if is_windows else 12
    if not name:
        return
    if not re.fullmatch(r"[a-z][a-z0-9]*", name):
        problem = "must have only lower-case letters and digits, and start with a letter"
    elif len(name) > most:
        problem = f"has {len(name)} characters, and may have {most}" + (" on Windows" if is_windows else "")
    else:
        return
    is_defaulted = "metadata" in declared.place("azureName")
    key = "azureName" if "resources" in declared.place(()) else "name"
    fix = f"set spec.{key} to a name such as pool1" if is_defaulted else "choose a name such as pool1"
    yield declared.finding(rules.AKS_POOL_NAME, "azureName", f"the agent pool's name, {quoted(name)}, {problem}", fix)


def _counts(declared: DeclaredPool) -> Iterator[Finding]:
    pool, rule = declared.pool, rules.AKS_NODE_COUNT
    least, most = declared.written("minCount"), declared.written("maxCount")
    for field, words in (("count", "the number of nodes"), ("minCount", least), ("maxCount", most)):
        if not 0 <= (value := declared.spec.get(field, 0)) <= _MOST_NODES:
            message = f"{words} is {value}, and must be from 0 to {_MOST_NODES:,}"
            yield declared.finding(rule, field, message, "choose a number in that range")
    if pool.enable_auto_scaling:
        for field in ("minCount", "maxCount"):
            if field not in declared.spec and declared.knows(field):
                name = declared.written(field)
                yield declared.finding(rule, field, f"the autoscaler is on, and {name} is missing", f"add {name}")
        if pool.min_count is not None and pool.max_count is not None and pool.min_count > pool.max_count:
            message = f"{least} is {pool.min_count}, above {most} ({pool.max_count})"
            yield declared.finding(rule, "minCount", message, f"lower {least}, or raise {most}")
    elif (pool.min_count or pool.max_count) and declared.knows("enableAutoScaling"):
        field = "minCount" if pool.min_count else "maxCount"
        message = f"{field} is set, and the autoscaler is off"
        yield declared.finding(rule, field, message, "set enableAutoScaling: true, or remove the bounds", "warning")


def _max_pods(declared: DeclaredPool) -> Iterator[Finding]:
    if (pods := declared.pool.max_pods) and not 10 <= pods <= 250:
        message = f"maxPods is {pods}, and must be from 10 to 250"
        yield declared.finding(rules.AKS_MAX_PODS, "maxPods", message, "choose a number in that range")


def _spot(declared: DeclaredPool) -> Iterator[Finding]:
    pool, rule, price = declared.pool, rules.AKS_SPOT, declared.pool.spot_max_price
    if not pool.is_spot:
        for field in ("spotMaxPrice", "scaleSetEvictionPolicy"):
            if declared.spec.get(field) not in (None, -1) and declared.knows("scaleSetPriority"):
                fix = "set scaleSetPriority: Spot, or remove it"
                yield declared.finding(rule, field, f"{field} is set, and this is no spot pool", fix, "warning")
        return
    if price not in (None, -1) and not (price and price > 0 and round(price, 5) == price):
        message = f"spotMaxPrice is {price:g}, and must be -1, or above 0 with at most five decimals"
        yield declared.finding(rule, "spotMaxPrice", message, "write -1 to pay up to the on-demand price")
    if pool.type == "AvailabilitySet":
        message = "a spot pool cannot be an availability set"
        yield declared.finding(rule, "type", message, "write type: VirtualMachineScaleSets")
    for field in ("maxSurge", "maxUnavailable"):
        if declared.spec.get("upgradeSettings", {}).get(field) not in (None, "", "0", "0%"):
            yield declared.finding(rule, ("upgradeSettings", field), f"a spot pool cannot set {field}", "remove it")


def _labels(declared: DeclaredPool) -> Iterator[Finding]:
    for key, value in declared.pool.node_labels.items():
        fix = "remove or rename it"
        if (key, value) == (SCALE_SET_PRIORITY, "spot"):
            continue
        if key.startswith(f"{AKS}/"):
            message = f"the label {quoted(key)} starts with {AKS}, which AKS reserves"
        elif key.startswith("kubernetes.io/") or key in _SET_BY_AKS or not kubelet_may_set(key):
            message = f"the label {quoted(key)} is reserved for Kubernetes"
        elif not (is_qualified_name(key) and is_label_value(value)):
            message = f"{quoted(key)}: {quoted(value)} is not a valid label"
            fix = "keep the name and the value to 63 letters, digits, '-', '_' and '.'"
        else:
            continue
        yield declared.finding(rules.AKS_NODE_LABEL, ("nodeLabels", key), message, fix)


def taint_parts(text: str) -> tuple[str, str] | None:
    """Returns the key and the effect of a valid taint."""
    parts = _TAINT.fullmatch(text)
    return (parts[1], parts[3]) if parts and is_qualified_name(parts[1]) and is_label_value(parts[2] or "") else None


def _taints(declared: DeclaredPool) -> Iterator[Finding]:
    for field in ("nodeTaints", "nodeInitializationTaints"):
        for index, text in enumerate(declared.spec.get(field, ())):
            if text and taint_parts(text) is None:
                fix = "give it a label's key and value, and the effect NoSchedule, PreferNoSchedule or NoExecute"
                message = f"{quoted(text)} is not a taint such as dedicated=gpu:NoSchedule"
                yield declared.finding(rules.AKS_NODE_TAINT, (field, index), message, fix)


def _dependent_settings(declared: DeclaredPool) -> Iterator[Finding]:
    pool = declared.pool
    prefix = next((key for key in declared.spec if key.startswith("nodePublicIPPrefix")), "")
    needs = (
        (prefix, "enableNodePublicIP", pool.enable_node_public_ip, "enableNodePublicIP: true"),
        ("podIPAllocationMode", "podSubnetReference", pool.pod_subnet_id, "podSubnetReference"),
        ("gatewayProfile", "mode", pool.mode == "Gateway", "mode: Gateway"),
        ("virtualMachinesProfile", "type", pool.type == "VirtualMachines", "type: VirtualMachines"),
    )
    for field, other, holds, needed in needs:
        if declared.spec.get(field) and not holds and declared.knows(other):
            name = declared.written(field)
            yield declared.finding(
                rules.AKS_POOL_SETTING, field, f"{name} needs {needed}", f"add that, or remove {name}"
            )


def _forms(declared: DeclaredPool) -> Iterator[Finding]:
    for field in ("maxSurge", "maxUnavailable"):
        if not _NODES_OR_PERCENT.fullmatch(value := declared.spec.get("upgradeSettings", {}).get(field, "")):
            message = f"{field} is {quoted(value)}, which is neither a number of nodes nor a percentage up to 100"
            yield declared.finding(rules.AKS_POOL_SETTING, ("upgradeSettings", field), message, 'write "1" or "33%"')
    for problem in tag_problems("tags", declared.pool.tags):
        yield declared.finding(rules.AKS_POOL_SETTING, problem.path, problem.message, problem.fix or "change it")
