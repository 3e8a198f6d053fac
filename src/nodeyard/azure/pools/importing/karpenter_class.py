"""The spec of the AKSNodeClass that stands for an agent pool."""

from typing import Any

from nodeyard.apis.findings import format_path
from nodeyard.apis.unstructured import Json
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClassSpec
from nodeyard.azure.nodeclass.localdns import LocalDNS
from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings
from nodeyard.cloudprovider.adoption.manifests import in_key_order, renamed, tidy
from nodeyard.manifests.decoding import Report, decode
from nodeyard.releases.release import Field, Release
from nodeyard.releases.table import first_release, newest_release

IMAGE_FAMILIES = {
    **{name: name for name in ("Ubuntu", "Ubuntu2204", "Ubuntu2404")},
    **dict.fromkeys(("AzureLinux", "AzureLinux3", "CBLMariner", "Mariner"), "AzureLinux"),
}
_KUBELET = {
    "cpuManagerPolicy": "cpuManagerPolicy",
    "cpuCfsQuota": "cpuCFSQuota",
    "cpuCfsQuotaPeriod": "cpuCFSQuotaPeriod",
    "imageGcHighThreshold": "imageGCHighThresholdPercent",
    "imageGcLowThreshold": "imageGCLowThresholdPercent",
    "topologyManagerPolicy": "topologyManagerPolicy",
    "allowedUnsafeSysctls": "allowedUnsafeSysctls",
    "failSwapOn": "failSwapOn",
    "containerLogMaxFiles": "containerLogMaxFiles",
    "podMaxPids": "podPidsLimit",
}
_HUGE_PAGES = {name: name for name in ("transparentHugePageEnabled", "transparentHugePageDefrag")}
_GPU_MODES = {"Install": "Driver", "None": "None"}
_DNS_DURATIONS = {"cacheDurationInSeconds": "cacheDuration", "serveStaleDurationInSeconds": "serveStaleDuration"}
_SYSCTL_FORMS = {"Tcpkeepalive": "TCPKeepalive", "Ipv4": "IPv4", "Tcp": "TCP", "IpLocal": "IPLocal"}
CLASS_FIELDS = frozenset(
    {
        *("osSKU", "osDiskSizeGB", "maxPods", "vnetSubnetID", "tags", "enableFIPS", "enableEncryptionAtHost"),
        *("gpuProfile.driver", "artifactStreamingProfile.enabled"),
        *("securityProfile.enableVTPM", "securityProfile.enableSecureBoot"),
        *(f"localDNSProfile.{name}" for name in ("mode", "state", "vnetDNSOverrides", "kubeDNSOverrides")),
        *(f"kubeletConfig.{name}" for name in (*_KUBELET, "containerLogMaxSizeMB")),
        *(f"linuxOSConfig.{name}" for name in (*_HUGE_PAGES, "swapFileSizeMB", "sysctls")),
    }
)


def node_class_spec(pool: AgentPool, release: Release, warnings: ConversionWarnings) -> Json:
    kubelet, system = pool.kubelet_config, pool.linux_os_config
    trusted = _trusted_launch(pool, release, warnings)
    spec: Json = {
        "imageFamily": IMAGE_FAMILIES[pool.os_sku or "Ubuntu"],
        "fipsMode": "FIPS" if pool.enable_fips or pool.cluster.properties.get("enableFIPS") else None,
        "osDiskSizeGB": pool.os_disk_size_gb or None,
        "maxPods": pool.max_pods,
        "vnetSubnetID": pool.vnet_subnet_id or None,
        "security": {"encryptionAtHost": pool.enable_encryption_at_host or None, "trustedLaunch": trusted},
        "gpu": {"mode": _gpu_mode(pool, warnings)},
        "artifactStreaming": {"enabled": pool.artifact_streaming_profile.get("enabled") or None},
        "localDNS": _local_dns(pool.local_dns_profile, warnings),
        "kubelet": {
            **renamed(kubelet, _KUBELET),
            "containerLogMaxSize": _mebibytes(kubelet.get("containerLogMaxSizeMB")),
        },
        "linuxOSConfig": {
            **renamed(system, _HUGE_PAGES),
            "swapFileSize": _swap(system, kubelet, warnings),
            "sysctls": {_sysctl(name): value for name, value in in_key_order(system.get("sysctls")).items()},
        },
        "tags": in_key_order(pool.tags),
    }
    if spec["fipsMode"]:
        _keep_fips(spec, warnings)
    if trusted and release.is_assumed and not _has_trusted_launch(release):
        message = f"{_needs_later_release()}, and {release.name}, which is assumed, rejects it"
        warnings.differs("securityProfile", message, "pass the cluster's release as --karpenter-version")
    return _conforming(tidy(spec), warnings)


def _trusted_launch(pool: AgentPool, release: Release, warnings: ConversionWarnings) -> Json:
    """It protects the node, so it is left out only where the release is known to reject it."""
    given = {"vtpm": pool.security_profile.enable_vtpm, "secureBoot": pool.security_profile.enable_secure_boot}
    trusted = {key: True for key, is_on in given.items() if is_on}
    if trusted and not release.is_assumed and not _has_trusted_launch(release):
        fix = "keep it as an agent pool if its nodes need Secure Boot or a vTPM"
        warnings.dropped("securityProfile", _needs_later_release(), fix)
        return {}
    return trusted


def _has_trusted_launch(release: Release) -> bool:
    return Field("AKSNodeClass", "spec.security.trustedLaunch") not in newest_release(release).fields - release.fields


def _needs_later_release() -> str:
    needed = first_release("azure", _has_trusted_launch)
    assert needed
    return f"security.trustedLaunch needs Karpenter {needed.name}"


def _gpu_mode(pool: AgentPool, warnings: ConversionWarnings) -> str | None:
    driver = pool.gpu_profile.get("driver")
    if driver and driver not in _GPU_MODES:
        warnings.dropped("gpuProfile.driver", f"an AKSNodeClass has no mode like {driver}")
    return _GPU_MODES.get(driver or "")


def _local_dns(profile: Json, warnings: ConversionWarnings) -> Json | None:
    """An AKSNodeClass requires every field of every zone, so the profile is carried whole or not at all."""
    if profile.get("mode") in (None, "Disabled"):
        return None
    local_dns = {"mode": profile["mode"]}
    for name in ("vnetDNSOverrides", "kubeDNSOverrides"):
        local_dns[name] = [_dns_zone(zone, override) for zone, override in in_key_order(profile.get(name)).items()]
    report = Report(allow_placeholders=False)
    decode(LocalDNS, local_dns, report)
    if report.problems:
        warnings.dropped("localDNSProfile", f"in an AKSNodeClass, {report.problems[0].message}", "set spec.localDNS")
        return None
    return local_dns


def _dns_zone(zone: str, override: Json) -> Json:
    durations = {name: f"{seconds}s" for name, seconds in renamed(override, _DNS_DURATIONS).items()}
    return {"zone": zone, **{key: value for key, value in override.items() if key not in _DNS_DURATIONS}, **durations}


def _mebibytes(megabytes: int | None) -> str | None:
    return f"{megabytes}Mi" if megabytes else None


def _swap(system: Json, kubelet: Json, warnings: ConversionWarnings) -> str | None:
    size = _mebibytes(system.get("swapFileSizeMB"))
    if size and kubelet.get("failSwapOn") is not False:
        warnings.dropped("linuxOSConfig.swapFileSizeMB", "an AKSNodeClass allows swap only with failSwapOn: false")
        return None
    return size


def _sysctl(name: str) -> str:
    for old, new in _SYSCTL_FORMS.items():
        name = name.replace(old, new)
    return name


def _keep_fips(spec: Json, warnings: ConversionWarnings) -> None:
    """Karpenter has FIPS images for only some mixes of family and trusted launch; of the three, FIPS is what stays."""
    warnings.differs(
        "enableFIPS",
        "FIPS images are only in AKS's shared gallery, which node auto-provisioning uses and others must be set to",
        "pass --gallery shared to check, plan and run",
    )
    family, trusted = spec["imageFamily"], spec["security"]["trustedLaunch"]
    if family == "AzureLinux" and trusted:
        warnings.dropped("securityProfile", "Karpenter has no Azure Linux image with both FIPS and trusted launch")
        trusted.clear()
    elif family == "Ubuntu2404" or (family == "Ubuntu2204" and not trusted):
        warnings.differs(
            "osSKU", f"Karpenter has no such FIPS image of {family}, so the family is Ubuntu, an older release"
        )
        spec["imageFamily"] = "Ubuntu"


def _conforming(spec: Json, warnings: ConversionWarnings) -> Json:
    """Drops the values that AKS allows and an AKSNodeClass does not. Dropping one may break a rule on another."""
    while True:
        report = Report(allow_placeholders=False)
        decode(AKSNodeClassSpec, spec, report)
        if not report.problems:
            return spec
        problem = report.problems[0]
        *parents, last = problem.path
        holder: Any = spec
        for part in parents:
            holder = holder[part]
        del holder[last]
        warnings.dropped(format_path(problem.path), f"in an AKSNodeClass, {problem.message}")
        spec = tidy(spec)
