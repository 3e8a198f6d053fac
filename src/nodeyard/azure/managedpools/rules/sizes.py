"""The rules on an agent pool's VM sizes, and on the zones and disks that go with them."""

import re
from collections.abc import Iterator

from nodeyard.apis.findings import Finding
from nodeyard.azure.catalogue import zones_of
from nodeyard.azure.facts import SizeFacts
from nodeyard.azure.labels import REGIONAL
from nodeyard.azure.managedpools.context import PoolContext
from nodeyard.azure.managedpools.images import variant_of
from nodeyard.azure.managedpools.rules import declarations as rules
from nodeyard.azure.pools.sizing import largest_ephemeral_gib
from nodeyard.model.managedpools import FAILURE_DOMAINS
from nodeyard.util.wording import nearest, quoted

# Every VM size of the catalogue and of the price lists has a name of this form.
_SIZE_NAME = re.compile(r"(Standard|Basic)_[A-Z]{1,4}[0-9][\w-]*", re.IGNORECASE | re.ASCII)
_ZONES = ("1", "2", "3", "4")
_SMALLEST_OS_DISK_GIB = 30


def size_field(context: PoolContext) -> str:
    return "vmSize" if "vmSize" in context.declared.spec else "virtualMachinesProfile"


def on_sizes(context: PoolContext) -> Iterator[Finding]:
    for name, found in context.sizes.items():
        if found is None:
            yield _missing_size(context, name)
    for vm_size in context.known_sizes:
        yield from _capabilities(context, vm_size)
        yield from _ephemeral_disk(context, vm_size)
    yield from _zones(context)
    if 0 < (gibibytes := context.declared.pool.os_disk_size_gb or 0) < _SMALLEST_OS_DISK_GIB:
        message = f"osDiskSizeGB is {gibibytes}, and AKS's images need {_SMALLEST_OS_DISK_GIB}"
        yield context.declared.finding(rules.AKS_OS_DISK, "osDiskSizeGB", message, "raise it, or remove it")


def _missing_size(context: PoolContext, name: str) -> Finding:
    facts, declared, field = context.facts, context.declared, size_field(context)
    close = nearest(name if "_" in name[:9] else f"Standard_{name}", (each.name for each in facts.sizes), 0.9)
    fix = f"did you mean {close}?" if close else "choose one that az vm list-skus lists"
    if not _SIZE_NAME.fullmatch(name):
        return declared.finding(rules.AKS_VM_SIZE, field, f"{quoted(name)} is not the name of a VM size", fix)
    if not facts.is_catalogue:
        return declared.finding(rules.AKS_VM_SIZE, field, f"{facts.region} has no VM size {quoted(name)}", fix)
    message = f"the catalogue of {facts.date} has no VM size {quoted(name)}, so its nodes are not sized or priced"
    confirm = "if it exists, use --live, or --facts with the output of az vm list-skus"
    return declared.finding(rules.AKS_VM_SIZE, field, message, f"{fix} {confirm}" if close else confirm, "warning")


def _capabilities(context: PoolContext, vm_size: SizeFacts) -> Iterator[Finding]:
    declared, pool, details = context.declared, context.declared.pool, vm_size.details
    field, other = size_field(context), "choose another VM size"
    if not pool.is_system and (vm_size.vcpus < 2 or vm_size.memory_gib < 2):
        message = f"{vm_size.name} has under 2 vCPUs or 2 GiB, which AKS may refuse"
        yield declared.finding(rules.AKS_VM_SIZE, field, message, other, "warning")
    if details is None:
        return
    if details.restricted:
        message = f"the subscription may not use {vm_size.name} in {context.facts.region}"
        yield declared.finding(rules.AKS_VM_SIZE, field, message, other)
    if pool.is_spot and not details.spot:
        yield declared.finding(rules.AKS_SPOT, "scaleSetPriority", f"{vm_size.name} is not sold as spot", other)
    zones = set(pool.availability_zones or [REGIONAL]) - {"auto"}
    has_ultra_disks = zones <= set(details.ultra_ssd_zones) or not declared.knows("availabilityZones")
    lacking = (
        ("enableEncryptionAtHost", pool.enable_encryption_at_host, details.encryption_at_host, "encryption at host"),
        ("enableUltraSSD", pool.enable_ultra_ssd, has_ultra_disks, "ultra disks where the pool runs"),
        ("securityProfile", "trusted-launch" in variant_of(pool), details.trusted_launch, "trusted launch"),
    )
    for setting, is_wanted, has, feature in lacking:
        if is_wanted and not has:
            yield declared.finding(rules.AKS_VM_SIZE, setting, f"{vm_size.name} does not support {feature}", other)


def _ephemeral_disk(context: PoolContext, vm_size: SizeFacts) -> Iterator[Finding]:
    declared, pool, largest = context.declared, context.declared.pool, largest_ephemeral_gib(vm_size)
    if pool.os_disk_type != "Ephemeral" or largest is None:
        return
    if largest == 0:
        message = f"{vm_size.name} has no local disk for an ephemeral OS disk"
        fix = "write osDiskType: Managed, or choose a VM size with a d in its name"
        yield declared.finding(rules.AKS_OS_DISK, "osDiskType", message, fix)
    elif (pool.os_disk_size_gb or 0) > largest:
        message = f"an ephemeral OS disk of {pool.os_disk_size_gb} GiB does not fit the {largest} of {vm_size.name}"
        fix = "lower osDiskSizeGB, or write osDiskType: Managed"
        yield declared.finding(rules.AKS_OS_DISK, "osDiskSizeGB", message, fix)


def _zones(context: PoolContext) -> Iterator[Finding]:
    declared, region, rule = context.declared, context.facts.region, rules.AKS_ZONES
    of_region = zones_of(region) if context.knows_region and context.facts.is_catalogue else None
    for index, zone in enumerate(declared.spec.get("availabilityZones", ())):
        path = ("availabilityZones", index)
        if zone in ("", "auto"):
            continue
        if zone not in _ZONES:
            yield declared.finding(rule, path, f"no region has a zone {quoted(zone)}", 'write its number, such as "1"')
        elif of_region is not None and zone not in of_region:
            message = f"by the catalogue, {region} has " + (f"no zone {zone}" if of_region else "no zones")
            yield declared.finding(rule, path, message, "remove it, or confirm it with --live", "warning")
        else:
            for vm_size in context.known_sizes:
                if vm_size.details and zone not in vm_size.details.zones:
                    message = f"the subscription has no {vm_size.name} in zone {zone} of {region}"
                    yield declared.finding(rule, path, message, "remove the zone, or choose another VM size")
    if declared.machine_pool.failure_domains and not declared.spec.get("availabilityZones"):
        message = "CAPZ does not pass failureDomains on to AKS, so the nodes are in no zone"
        fix = "list the zones in the agent pool's availabilityZones"
        yield declared.machine_pool.source.finding(rule, FAILURE_DOMAINS, message, fix, severity="warning")
