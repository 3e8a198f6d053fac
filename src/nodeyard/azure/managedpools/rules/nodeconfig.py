"""The rules on an agent pool's `kubeletConfig` and `linuxOSConfig`."""

import re
from collections.abc import Iterator

from nodeyard.apis.findings import Finding
from nodeyard.azure.managedpools.declared import DeclaredPool
from nodeyard.azure.managedpools.rules.declarations import AKS_NODE_CONFIG
from nodeyard.azure.managedpools.schema import KUBELET_CONFIG, LINUX_OS_CONFIG
from nodeyard.azure.nodeclass.osconfig import Sysctls
from nodeyard.manifests.decoding import Report, decode
from nodeyard.util.wording import quoted

# An AKSNodeClass has the same sysctls, with the ranges that Microsoft documents, under names that differ in case.
_SYSCTL_NAMES = {name.lower(): name for name in Sysctls.__struct_encode_fields__}
# Microsoft's page, CAPZ and Karpenter disagree on the ranges of these.
_DISPUTED_SYSCTLS = ("fsFileMax", "vmMaxMapCount", "vmVfsCachePressure")
_UNSAFE_SYSCTL = re.compile(r"kernel\.(shm.+|msg.+|sem)|fs\.mqueue\..+|net\..+")


def on_node_config(declared: DeclaredPool) -> Iterator[Finding]:
    yield from _ranges(declared)
    yield from _kubelet(declared)
    kubelet, has_swap = declared.pool.kubelet_config, "swapFileSizeMB" in declared.pool.linux_os_config
    if has_swap and kubelet.get("failSwapOn", True) and declared.knows("kubeletConfig"):
        message, fix = "the kubelet does not start on a node with a swap file", "set kubeletConfig.failSwapOn: false"
        yield declared.finding(AKS_NODE_CONFIG, ("linuxOSConfig", "swapFileSizeMB"), message, fix)


def _ranges(declared: DeclaredPool) -> Iterator[Finding]:
    report, linux = Report(), declared.pool.linux_os_config
    decode(KUBELET_CONFIG, declared.pool.kubelet_config, report, ("kubeletConfig",))
    decode(LINUX_OS_CONFIG, linux | {"sysctls": None}, report, ("linuxOSConfig",))
    for problem in report.problems:
        yield declared.finding(AKS_NODE_CONFIG, problem.path, problem.message, problem.fix or "change it")
    for key, value in linux.get("sysctls", {}).items():
        report, name = Report(), _SYSCTL_NAMES[key.lower()]
        decode(Sysctls, {name: value}, report)
        for problem in report.problems:
            path, fix = ("linuxOSConfig", "sysctls", key), problem.fix or "change it"
            message = problem.message.replace(name, declared.written(path))
            yield declared.finding(AKS_NODE_CONFIG, path, message, fix, "warning" if key in _DISPUTED_SYSCTLS else None)


def _kubelet(declared: DeclaredPool) -> Iterator[Finding]:
    kubelet = declared.pool.kubelet_config
    if not (period := kubelet.get("cpuCfsQuotaPeriod", "ms")).endswith("ms"):
        message = f"cpuCfsQuotaPeriod is {quoted(period)}, and must be in milliseconds"
        yield declared.finding(AKS_NODE_CONFIG, ("kubeletConfig", "cpuCfsQuotaPeriod"), message, "write it as 100ms")
    low, high = kubelet.get("imageGcLowThreshold"), kubelet.get("imageGcHighThreshold")
    if low is not None and high is not None and low > high:
        message = f"imageGcLowThreshold is {low}, above imageGcHighThreshold ({high})"
        yield declared.finding(AKS_NODE_CONFIG, ("kubeletConfig", "imageGcLowThreshold"), message, "lower it")
    for index, name in enumerate(kubelet.get("allowedUnsafeSysctls", ())):
        if name and not _UNSAFE_SYSCTL.fullmatch(name):
            path = ("kubeletConfig", "allowedUnsafeSysctls", index)
            fix = "allow only kernel.shm*, kernel.msg*, kernel.sem, fs.mqueue.* and net.*"
            yield declared.finding(AKS_NODE_CONFIG, path, f"AKS does not allow the unsafe sysctl {quoted(name)}", fix)
