"""The rules on an agent pool's operating system."""

from collections.abc import Iterator

from nodeyard.apis.findings import Finding
from nodeyard.azure.families.azurelinux import AZURE_LINUX_2
from nodeyard.azure.managedpools.context import PoolContext
from nodeyard.azure.managedpools.images import has_special_image, operating_system, suited_images, variant_of
from nodeyard.azure.managedpools.rules.declarations import AKS_OPERATING_SYSTEM
from nodeyard.azure.managedpools.rules.sizes import size_field

# These are the first and the last minor version of Kubernetes 1 for which AKS takes each `osSKU`.
_MINORS = {"Windows2019": (0, 32), "Windows2022": (23, 36), "Ubuntu2204": (25, 36), "AzureLinux3": (28, 36)}
_RETIRED = {AZURE_LINUX_2.name: AZURE_LINUX_2.retired, "Windows2019": "2026-03-01"}


def on_operating_system(context: PoolContext) -> Iterator[Finding]:
    declared, pool = context.declared, context.declared.pool
    if not declared.knows("osType"):
        return
    is_windows = pool.os_type == "Windows"
    if is_windows:
        yield from _windows(context)
    if pool.os_sku and pool.os_sku.startswith("Windows") != is_windows:
        message = f"osSKU is {pool.os_sku}, and the pool's osType is {pool.os_type or 'Linux by default'}"
        yield declared.finding(AKS_OPERATING_SYSTEM, "osSKU", message, "make the two agree")
    elif declared.knows("osSKU", "enableFIPS", "securityProfile"):
        yield from _release(context)
        yield from _images(context)


def _windows(context: PoolContext) -> Iterator[Finding]:
    declared, network = context.declared, context.network
    for field in ("linuxOSConfig", "messageOfTheDay"):
        if declared.spec.get(field):
            yield declared.finding(AKS_OPERATING_SYSTEM, field, f"a Windows pool takes no {field}", "remove it")
    unsupported = "kubenet" if network.plugin == "kubenet" else "Cilium" if context.runs_cilium else None
    if unsupported:
        message, fix = (
            f"a cluster with {unsupported} cannot have Windows nodes",
            "use Linux, or Azure CNI without Cilium",
        )
        yield declared.finding(AKS_OPERATING_SYSTEM, "osType", message, fix)


def _release(context: PoolContext) -> Iterator[Finding]:
    declared, pool, minor = context.declared, context.declared.pool, context.minor
    if not context.knows_version:
        return
    first, last = _MINORS.get(pool.os_sku or "", (minor[1], minor[1]))
    system = operating_system(pool, minor)
    if not first <= minor[1] <= last:
        limit = f"up to 1.{last}" if minor[1] > last else f"from 1.{first}"
        message = f"AKS has {pool.os_sku} for Kubernetes {limit}, and the pool runs 1.{minor[1]}"
        yield declared.finding(AKS_OPERATING_SYSTEM, "osSKU", message, "choose another osSKU")
    elif system in _RETIRED:
        message = f"the pool runs {system}, which AKS stopped supporting on {_RETIRED[system]}"
        yield declared.finding(AKS_OPERATING_SYSTEM, "osSKU", message, "move to a newer release", "warning")


def _images(context: PoolContext) -> Iterator[Finding]:
    pool, minor = context.declared.pool, context.minor
    for vm_size in context.known_sizes:
        if vm_size.architecture and not has_special_image(pool, vm_size) and not suited_images(pool, vm_size, minor):
            message = (
                f"AKS has no {variant_of(pool)} image of {operating_system(pool, minor)} for {vm_size.name}, "
                f"which is {vm_size.architecture}"
            )
            if vm_size.details:
                message += f" of Hyper-V generation {' or '.join(vm_size.details.generations)}"
            fix = "choose another VM size or osSKU"
            yield context.declared.finding(AKS_OPERATING_SYSTEM, size_field(context), message, fix)
