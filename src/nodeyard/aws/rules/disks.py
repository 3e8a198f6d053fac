"""Rules on a node class's disks."""

from collections.abc import Iterator

from nodeyard.apis.findings import FieldPath, Finding
from nodeyard.apis.unknown import has_placeholder
from nodeyard.aws.families.table import family_of
from nodeyard.aws.nodeclass.ec2nodeclass import Ebs, EC2NodeClass
from nodeyard.aws.rules.declarations import DISK_INVALID, INSTANCE_STORE_UNUSED, POD_VOLUME_MISPLACED
from nodeyard.aws.rules.known import of_aws
from nodeyard.cloudprovider.resolver import Resolver
from nodeyard.model.plan import PoolPlan
from nodeyard.util.quantity import GI

_MAPPINGS = ("spec", "blockDeviceMappings")
VOLUME_TYPES = ("standard", "io1", "io2", "gp2", "gp3", "sc1", "st1")
_PROVISIONED = ("io1", "io2")
_THROUGHPUT = range(125, 2001)
_SMALLEST_HARD_DISK_GIB = 125
_IOPS_A_GIB = {"gp3": 500, "io1": 50, "io2": 1000}
# A gp3 volume has this many IOPS whatever its size, and needs this many for each MiB/s of throughput.
_GP3_BASELINE_IOPS, _IOPS_A_MIBPS = 3000, 4
_BOTTLEROCKET_SYSTEM_DEVICE = "/dev/xvda"
_BOTTLEROCKET_SYSTEM_BYTES = 4 * GI
# A problem is a field, a cause and a fix.
_Problem = tuple[FieldPath, str, str]


def disk_invalid(node_class: EC2NodeClass, resolver: Resolver) -> Iterator[Finding]:
    source = node_class.source
    devices: dict[str | None, int] = {}
    for index, mapping in enumerate(node_class.spec.block_device_mappings):
        problems: list[_Problem] = []
        if not mapping.device_name:
            problems.append((("deviceName",), "the mapping names no device", "add deviceName"))
        elif (first := devices.setdefault(mapping.device_name, index)) != index:
            cause = f"{mapping.device_name} is mapped twice, here and in blockDeviceMappings[{first}]"
            problems.append((("deviceName",), cause, "keep one mapping a device"))
        if mapping.ebs is None:
            problems.append((("ebs",), "the mapping describes no volume", "add ebs, with a volumeSize"))
        elif mapping.ebs.volume_type and not has_placeholder(mapping.ebs.volume_type):
            problems += _volume_problems(mapping.ebs.volume_type, mapping.ebs)
        if mapping.ebs and mapping.ebs.kms_key_id and mapping.ebs.encrypted is False:
            problems.append((("ebs", "encrypted"), "a volume with kmsKeyID must be encrypted", "write encrypted: true"))
        for field, cause, fix in problems:
            if not source.is_unknown(path := (*_MAPPINGS, index, *field)):
                yield source.finding(DISK_INVALID, path, f"{cause}, so no launch succeeds", fix)


def volume_problems(kind: str, size: int | None, iops: int | None, mibps: int | None) -> Iterator[tuple[str, str, str]]:
    """The field (`size`, `iops` or `throughput`), cause and fix of what EC2 refuses. The size is in bytes.

    A zero is not sent to EC2, and so counts as unset.
    """
    if mibps and kind != "gp3":
        yield "throughput", f"{kind} takes no throughput", "remove it, or use gp3"
    elif mibps and mibps not in _THROUGHPUT:
        allowed = f"{_THROUGHPUT[0]} to {_THROUGHPUT[-1]}"
        yield "throughput", f"gp3 takes {allowed} MiB/s, not {mibps}", f"write {allowed}"
    elif mibps and (needed := mibps * _IOPS_A_MIBPS) > max(iops or 0, _GP3_BASELINE_IOPS):
        yield "iops", f"gp3 needs {needed} iops for {mibps} MiB/s", f"write iops: {needed}, or lower the throughput"
    if iops and kind not in ("gp3", *_PROVISIONED):
        yield "iops", f"{kind} takes no iops", "remove it, or use gp3, io1 or io2"
    elif not iops and kind in _PROVISIONED:
        yield "iops", f"{kind} needs iops", "add iops, or use gp3"
    # A size is rounded up to whole GiB.
    elif iops and size:
        most = max(-(-size // GI) * _IOPS_A_GIB[kind], _GP3_BASELINE_IOPS if kind == "gp3" else 0)
        if iops > most:
            yield "iops", f"{kind} of this size takes at most {most} iops", "lower iops, or make the volume larger"
    if kind in ("st1", "sc1") and size and size <= (_SMALLEST_HARD_DISK_GIB - 1) * GI:
        least = f"{_SMALLEST_HARD_DISK_GIB}Gi"
        yield "size", f"{kind} is never smaller than {least}", f"write at least {least}, or use gp3"


def _volume_problems(kind: str, ebs: Ebs) -> Iterator[_Problem]:
    for name, cause, fix in volume_problems(kind, ebs.size.value if ebs.size else None, ebs.iops, ebs.throughput):
        yield ("ebs", "volumeSize" if name == "size" else name), cause, fix


def pod_volume_misplaced(node_class: EC2NodeClass, resolver: Resolver) -> Iterator[Finding]:
    spec, source = node_class.spec, node_class.source
    device = family_of(spec).pods_device
    names = [mapping.device_name for mapping in spec.block_device_mappings]
    if device is None or not names or not all(names) or has_placeholder(names):
        return
    root = next((index for index, mapping in enumerate(spec.block_device_mappings) if mapping.root_volume), None)
    if root is not None and (spec.family, names[root]) == ("Bottlerocket", _BOTTLEROCKET_SYSTEM_DEVICE):
        message = f"Karpenter counts {names[root]} as the pods' storage, but Bottlerocket keeps pods on {device}"
        fix = f"move rootVolume to a mapping of {device}, and size that"
        yield source.finding(POD_VOLUME_MISPLACED, (*_MAPPINGS, root, "rootVolume"), message, fix)
    elif spec.instance_store_policy != "RAID0" and not source.is_unknown(("spec", "instanceStorePolicy")):
        yield from _pods_device_unmapped(node_class)


def pod_volume_misplaced_without_instance_store(plan: PoolPlan, resolver: Resolver) -> Iterator[Finding]:
    """Under RAID0 pods use the instance store, so their disk matters only on an instance type that has none."""
    node_class, types = plan.class_object, of_aws(resolver).types
    assert isinstance(node_class, EC2NodeClass)
    if node_class.spec.instance_store_policy != "RAID0":
        return
    is_windows = family_of(node_class.spec).windows_build
    if is_windows or any(not types[found.name].instance_store_gb for found in plan.instance_types):
        yield from _pods_device_unmapped(node_class)


def _pods_device_unmapped(node_class: EC2NodeClass) -> Iterator[Finding]:
    spec, source = node_class.spec, node_class.source
    device, mappings = family_of(spec).pods_device, spec.block_device_mappings
    names = [mapping.device_name for mapping in mappings]
    if device is None or device in names or not all(names) or has_placeholder(names):
        return
    if any(mapping.root_volume for mapping in mappings) or any(path[-1] == "rootVolume" for path in source.unknown):
        return
    for index, mapping in enumerate(mappings):
        size = mapping.ebs.size if mapping.ebs else None
        is_system_disk = (spec.family, mapping.device_name) == ("Bottlerocket", _BOTTLEROCKET_SYSTEM_DEVICE)
        # A system disk of the usual size was not sized for pods.
        if not (is_system_disk and size and size.value <= _BOTTLEROCKET_SYSTEM_BYTES):
            message = (
                f"{spec.family} keeps images and pods on {device}, which no mapping names, so it keeps its default size"
            )
            fix = f"add a mapping of {device} with the size that pods need"
            yield source.finding(POD_VOLUME_MISPLACED, (*_MAPPINGS, index, "deviceName"), message, fix)
            return


def instance_store_unused(node_class: EC2NodeClass, resolver: Resolver) -> Iterator[Finding]:
    spec = node_class.spec
    if spec.instance_store_policy == "RAID0" and family_of(spec).windows_build:
        message = "RAID0 does nothing on Windows, yet the scheduler counts the instance store as the pods' storage"
        fix = "remove instanceStorePolicy, and size the disk in blockDeviceMappings"
        yield node_class.source.finding(INSTANCE_STORE_UNUSED, ("spec", "instanceStorePolicy"), message, fix)
