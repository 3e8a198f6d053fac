"""The spec of the AKSNodeClass that stands for an agent pool."""

from typing import Any

from nodeyard.apis.findings import format_path
from nodeyard.apis.unstructured import Json, dig
from nodeyard.azure.nodeclass.aksnodeclass import AKSNodeClassSpec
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
_TRUSTED_LAUNCH = {"enableVTPM": "vtpm", "enableSecureBoot": "secureBoot"}
_SYSCTL_FORMS = {"Tcpkeepalive": "TCPKeepalive", "Ipv4": "IPv4", "Tcp": "TCP", "IpLocal": "IPLocal"}
CLASS_FIELDS = frozenset(
    {
        *("osSKU", "osDiskSizeGB", "maxPods", "vnetSubnetID", "tags", "enableFIPS", "enableEncryptionAtHost"),
        *("gpuProfile.driver", "artifactStreamingProfile.enabled"),
        *(f"securityProfile.{name}" for name in _TRUSTED_LAUNCH),
        *(f"kubeletConfig.{name}" for name in (*_KUBELET, "containerLogMaxSizeMB")),
        *(f"linuxOSConfig.{name}" for name in (*_HUGE_PAGES, "swapFileSizeMB", "sysctls")),
    }
)


def node_class_spec(properties: Json, release: Release, warnings: ConversionWarnings) -> Json:
    kubelet, system = properties.get("kubeletConfig") or {}, properties.get("linuxOSConfig") or {}
    trusted = _trusted_launch(properties, release, warnings)
    spec: Json = {
        "imageFamily": IMAGE_FAMILIES[properties.get("osSKU") or "Ubuntu"],
        "fipsMode": "FIPS" if properties.get("enableFIPS") else None,
        "osDiskSizeGB": properties.get("osDiskSizeGB") or None,
        "maxPods": properties.get("maxPods"),
        "vnetSubnetID": properties.get("vnetSubnetID") or None,
        "security": {"encryptionAtHost": properties.get("enableEncryptionAtHost") or None, "trustedLaunch": trusted},
        "gpu": {"mode": {"Install": "Driver", "None": "None"}.get(dig(properties, "gpuProfile", "driver"))},
        "artifactStreaming": {"enabled": dig(properties, "artifactStreamingProfile", "enabled") or None},
        "kubelet": {
            **renamed(kubelet, _KUBELET),
            "containerLogMaxSize": _mebibytes(kubelet.get("containerLogMaxSizeMB")),
        },
        "linuxOSConfig": {
            **renamed(system, _HUGE_PAGES),
            "swapFileSize": _swap(system, kubelet, warnings),
            "sysctls": {_sysctl(name): value for name, value in in_key_order(system.get("sysctls")).items()},
        },
        "tags": in_key_order(properties.get("tags")),
    }
    if spec["fipsMode"]:
        _keep_fips(spec, warnings)
    if trusted and release.is_assumed and not _has_trusted_launch(release):
        message = f"{_needs_later_release()}, and {release.name}, which is assumed, rejects it"
        warnings.differs("securityProfile", message, "pass the cluster's release as --karpenter-version")
    return _conforming(tidy(spec), warnings)


def _trusted_launch(properties: Json, release: Release, warnings: ConversionWarnings) -> Json:
    """It protects the node, so it is left out only where the release is known to reject it."""
    trusted = {key: True for key, on in renamed(properties.get("securityProfile"), _TRUSTED_LAUNCH).items() if on}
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
