"""What EKS, EC2 and the controller refuse in an AWSManagedMachinePool that its webhook accepts."""

import re
from collections.abc import Iterator, Sequence

from nodeyard.apis import labels
from nodeyard.apis.findings import FieldPath, Finding
from nodeyard.apis.schema import Problem
from nodeyard.apis.unknown import has_placeholder
from nodeyard.apis.unstructured import dig
from nodeyard.aws.managedpools.declarations import (
    NODE_GROUP_DISK,
    NODE_GROUP_LABEL,
    NODE_GROUP_LAUNCH_TEMPLATE,
    NODE_GROUP_LIFECYCLE_HOOK,
    NODE_GROUP_NAME,
    NODE_GROUP_REMOTE_ACCESS,
    NODE_GROUP_SIZE,
    NODE_GROUP_TAINT,
    NODE_GROUP_VERSION_SKEW,
)
from nodeyard.aws.managedpools.hardware import hardware_findings
from nodeyard.aws.managedpools.pool import AMI_TYPE, LONGEST_NAME, TEMPLATE, CapaPool
from nodeyard.aws.managedpools.schema import Volume
from nodeyard.aws.managedpools.webhook import webhook_problems
from nodeyard.aws.resolver import AwsResolver
from nodeyard.aws.rules.disks import VOLUME_TYPES, volume_problems
from nodeyard.capi.names import MACHINE, REPLICAS_MANAGED_BY
from nodeyard.model.managedpools import REPLICAS, VERSION
from nodeyard.rules.rule import Severity
from nodeyard.util.quantity import GI
from nodeyard.util.versions import minor_of
from nodeyard.util.wording import quoted

_NAME = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)
_RESERVED_PREFIXES = ("kubernetes.io/", "k8s.io/", "eks.amazonaws.com/")
_FORM = "keep the name and the value to 63 letters, digits, '-', '_' and '.'"
_LONGEST_KEY, _MOST_TAINTS = 63, 50
_LARGEST_VOLUME_GIB = 64 * 1024
_THREE_VERSIONS_OF_SKEW_SINCE = (1, 28)


def findings_of(pool: CapaPool, resolver: AwsResolver, siblings: Sequence[CapaPool]) -> Iterator[Finding]:
    problems = [*webhook_problems(pool), *_bounds(pool), *_name(pool, siblings), *_taints(pool), *_disks(pool)]
    problems += [] if pool.is_paused else [*_labels(pool), *_launch_template(pool)]
    for problem in problems:
        if pool.knows(problem.path):
            yield pool.source.finding(problem.rule, problem.path, problem.message, problem.fix)
    yield from _lesser(pool)
    yield from _replicas(pool)
    yield from _version_skew(pool, resolver)
    yield from () if pool.is_paused else _machine_pool_of_template(pool)
    yield from hardware_findings(pool, resolver)


def _bounds(pool: CapaPool) -> Iterator[Problem]:
    group, at = pool.node_group, ("spec", "scaling")
    for name, size in (("minSize", group.min_size), ("maxSize", group.max_size)) if pool.spec.scaling else ():
        if size is None:
            message = f"scaling has no {name}, which crashes the controller"
            yield Problem((*at, name), message, f"add {name}", NODE_GROUP_SIZE)
    if group.max_size == 0 and not group.min_size:
        fix = "write at least 1; minSize and replicas may be 0"
        yield Problem((*at, "maxSize"), "EKS refuses a maxSize of 0", fix, NODE_GROUP_SIZE)


def _replicas(pool: CapaPool) -> Iterator[Finding]:
    group, machine_pool = pool.node_group, pool.machine_pool
    wanted, least, most = group.desired_size, group.min_size, group.max_size
    if wanted is None or (least is not None and most is not None and least > most):
        return
    if least and wanted < least:
        cause = f"below the minSize of {least}"
    elif most and 0 < most < wanted:
        cause = f"above the maxSize of {most}"
    else:
        return
    is_autoscaled = machine_pool.annotations.get(REPLICAS_MANAGED_BY, "false") != "false"
    severity: Severity = "warning" if is_autoscaled else "error"
    stated = f"is {wanted}" if machine_pool.replicas is not None else f"defaults to {wanted}"
    message = f"replicas {stated}, which is {cause}, and EKS refuses that"
    fix = "keep replicas between minSize and maxSize"
    yield machine_pool.source.finding(NODE_GROUP_SIZE, REPLICAS, message, fix, severity=severity)


def _name(pool: CapaPool, siblings: Sequence[CapaPool]) -> Iterator[Problem]:
    name, path = pool.spec.eks_nodegroup_name, ("spec", "eksNodegroupName")
    if name and not (_NAME.fullmatch(name) and len(name) <= LONGEST_NAME):
        fix = f"use at most {LONGEST_NAME} letters, digits, '-' and '_', starting with a letter or digit"
        yield Problem(path, f"{quoted(name)} is not a valid name for a node group", fix, NODE_GROUP_NAME)
    others = (each for each in siblings if each.source is not pool.source and name and each.name == name)
    if other := next(others, None):
        message = f"{other.source.object} stands for the node group {quoted(name)} too"
        yield Problem(path, message, "give each its own name", NODE_GROUP_NAME)


def _labels(pool: CapaPool) -> Iterator[Problem]:
    group = pool.node_group
    for key, value in group.labels.items():
        if not (labels.is_qualified_name(key) and labels.is_label_value(value)):
            message, fix = f"{quoted(key)}: {quoted(value)} is not a valid label", _FORM
        elif not value:
            message, fix = f"EKS refuses the empty value of {quoted(key)}", 'give it one, such as "true"'
        elif key.startswith(_RESERVED_PREFIXES):
            message, fix = f"EKS reserves the prefix of {quoted(key)}", "use a domain of your own"
        elif group.image_type != "CUSTOM" and not labels.kubelet_may_set(key):
            message = f"a kubelet does not start with the label {quoted(key)}, so no node joins"
            fix = "use a domain of your own, or node.kubernetes.io"
        else:
            continue
        yield Problem(("spec", "labels", key), message, fix, NODE_GROUP_LABEL)


def _taints(pool: CapaPool) -> Iterator[Problem]:
    taints, at = pool.node_group.taints, ("spec", "taints")
    if len(taints) > _MOST_TAINTS:
        yield Problem(at, f"there are {len(taints)} taints, and may be {_MOST_TAINTS}", "remove some", NODE_GROUP_TAINT)
    for index, taint in enumerate(taints):
        if not labels.is_qualified_name(taint.key):
            yield Problem((*at, index, "key"), f"{quoted(taint.key)} is not a valid key", _FORM, NODE_GROUP_TAINT)
        if not labels.is_label_value(taint.value):
            yield Problem((*at, index, "value"), f"{quoted(taint.value)} is not a valid value", _FORM, NODE_GROUP_TAINT)


def _lesser(pool: CapaPool) -> Iterator[Finding]:
    """The findings that are no errors."""
    for key in pool.spec.labels:
        if len(key) > _LONGEST_KEY and labels.is_qualified_name(key):
            message = f"EKS documents a limit of {_LONGEST_KEY} characters for a key, with its prefix"
            yield pool.source.finding(
                NODE_GROUP_LABEL, ("spec", "labels", key), message, "shorten it", severity="warning"
            )
    if pool.spec.lifecycle_hooks:
        message, fix = "the controller creates no lifecycle hook for a node group", "add it to the Auto Scaling group"
        yield pool.source.finding(NODE_GROUP_LIFECYCLE_HOOK, ("spec", "lifecycleHooks"), message, fix, severity="note")


def _disks(pool: CapaPool) -> Iterator[Problem]:
    size, template = pool.spec.disk_size, pool.template
    if size is not None and not 0 < size <= _LARGEST_VOLUME_GIB:
        fix = f"write a size in GiB, of at most {_LARGEST_VOLUME_GIB}"
        yield Problem(("spec", "diskSize"), f"no volume has a size of {size} GiB", fix, NODE_GROUP_DISK)
    if template and template.root_volume:
        yield from _volume((*TEMPLATE, "rootVolume"), template.root_volume)
    for index, volume in enumerate(template.non_root_volumes if template else ()):
        at = (*TEMPLATE, "nonRootVolumes", index)
        if not volume.device_name:
            yield Problem((*at, "deviceName"), "the volume names no device", "add deviceName", NODE_GROUP_DISK)
        yield from _volume(at, volume)


def _volume(at: FieldPath, volume: Volume) -> Iterator[Problem]:
    if volume.type in VOLUME_TYPES:
        for name, cause, fix in volume_problems(volume.type, volume.size * GI, volume.iops, volume.throughput):
            yield Problem((*at, name), cause, fix.replace("Gi", ""), NODE_GROUP_DISK)
    elif volume.type:
        fix = f"write one of {', '.join(VOLUME_TYPES)}"
        yield Problem((*at, "type"), f"there is no volume type {quoted(volume.type)}", fix, NODE_GROUP_DISK)


def _launch_template(pool: CapaPool) -> Iterator[Problem]:
    spec, template, rule = pool.spec, pool.template, NODE_GROUP_LAUNCH_TEMPLATE
    if template is None:
        if spec.ami_type == "CUSTOM" and pool.knows(TEMPLATE):
            message = "EKS refuses the AMI type CUSTOM without a launch template"
            yield Problem(AMI_TYPE, message, "add awsLaunchTemplate, or choose one of EKS's AMI types", rule)
        return
    if pool.looks_up_image and spec.ami_type != "CUSTOM":
        message = f"the controller writes an image id into the template, so EKS refuses the AMI type {spec.ami_type}"
        yield Problem(AMI_TYPE, message, "write amiType: CUSTOM, and choose the image with ami.eksLookupType", rule)
    if spec.remote_access:
        fix = "use the template's sshKeyName and additionalSecurityGroups"
        message = "EKS refuses remoteAccess beside a launch template"
        yield Problem(("spec", "remoteAccess"), message, fix, NODE_GROUP_REMOTE_ACCESS)
    if template.market_type == "Spot" or (template.spot_market_options and template.market_type != "OnDemand"):
        path = (*TEMPLATE, "spotMarketOptions" if template.spot_market_options else "marketType")
        yield Problem(path, "EKS refuses spot options in a launch template", "use capacityType: spot instead", rule)
    elif template.market_type == "CapacityBlock" and template.capacity_reservation_id is None:
        path = (*TEMPLATE, "capacityReservationId")
        yield Problem(path, "a Capacity Block needs its reservation's id", "add capacityReservationId", rule)


def _machine_pool_of_template(pool: CapaPool) -> Iterator[Finding]:
    source, path = pool.machine_pool.source, (*MACHINE, "bootstrap")
    if pool.looks_up_image and pool.machine_pool.version is None and not source.is_unknown(VERSION):
        message = "the launch template has no ami.id, and there is no version to look the image up by"
        yield source.finding(NODE_GROUP_LAUNCH_TEMPLATE, VERSION, message, "add version")
    if pool.template and dig(source.data, *path, "dataSecretName") == "" and not dig(source.data, *path, "configRef"):
        message = "a pool with a launch template needs bootstrap data, since EKS adds none to a custom image"
        fix = "name a NodeadmConfig or an EKSConfig in configRef, or a Secret in dataSecretName"
        yield source.finding(NODE_GROUP_LAUNCH_TEMPLATE, (*path, "dataSecretName"), message, fix)


def _version_skew(pool: CapaPool, resolver: AwsResolver) -> Iterator[Finding]:
    control_plane = pool.pair.control_plane
    is_hidden = control_plane and has_placeholder(dig(control_plane.data, "spec", "version"))
    if pool.minor is None or "kubernetesVersion" not in resolver.given or is_hidden:
        return
    cluster = minor_of(resolver.version)
    allowed = 3 if cluster >= _THREE_VERSIONS_OF_SKEW_SINCE else 2
    if pool.minor > cluster:
        cause, fix = "newer than", "upgrade the control plane first"
    elif pool.minor < (cluster[0], cluster[1] - allowed):
        cause, fix = f"more than {allowed} minor versions older than", "upgrade the pool"
    else:
        return
    message = f"Kubernetes {pool.node_group.version} is {cause} the control plane's {resolver.version}"
    yield pool.machine_pool.source.finding(NODE_GROUP_VERSION_SKEW, VERSION, message, fix)
