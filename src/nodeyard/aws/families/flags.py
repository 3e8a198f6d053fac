"""The kubelet's settings as command-line flags, for the families that boot through a script.

They follow `pkg/providers/amifamily/bootstrap/bootstrap.go` of aws/karpenter-provider-aws.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from nodeyard.apis.unknown import has_placeholder, placeholder_text
from nodeyard.aws.families.family import Boot
from nodeyard.util.duration import format_duration, parse_duration

# Each row has a setting, its flag, and the separator of key and value if the setting is a map.
FLAGS = (
    ("maxPods", "--max-pods", ""),
    ("podsPerCore", "--pods-per-core", ""),
    ("systemReserved", "--system-reserved", "="),
    ("kubeReserved", "--kube-reserved", "="),
    ("evictionHard", "--eviction-hard", "<"),
    ("evictionSoft", "--eviction-soft", "<"),
    ("evictionSoftGracePeriod", "--eviction-soft-grace-period", "="),
    ("evictionMaxPodGracePeriod", "--eviction-max-pod-grace-period", ""),
    ("imageGCHighThresholdPercent", "--image-gc-high-threshold", ""),
    ("imageGCLowThresholdPercent", "--image-gc-low-threshold", ""),
    ("cpuCFSQuota", "--cpu-cfs-quota", ""),
)


def with_canonical_durations(kubelet: Mapping[str, Any]) -> Mapping[str, Any]:
    """Grace periods as Karpenter passes them on: `90s` is `1m30s`."""
    durations = kubelet.get("evictionSoftGracePeriod")
    if not isinstance(durations, dict):
        return kubelet
    canonical = {
        key: text if has_placeholder(text) else format_duration(parse_duration(text)) for key, text in durations.items()
    }
    return {**kubelet, "evictionSoftGracePeriod": canonical}


def _listing(flag: str, entries: Iterable[str]) -> str:
    # Every entry has been validated, and so holds no quote, unless a placeholder kept it from that.
    joined = ",".join(map(placeholder_text, entries))
    return f'{flag}="{joined}"' if joined else ""


def labels_flag(labels: Mapping[str, str]) -> str:
    return _listing("--node-labels", (f"{key}={value}" for key, value in sorted(labels.items())))


def kubelet_flags(boot: Boot) -> str:
    flags = [labels_flag(boot.labels), _listing("--register-with-taints", map(str, boot.taints))]
    kubelet = with_canonical_durations(boot.kubelet)
    for name, flag, between in FLAGS:
        value = kubelet.get(name)
        if isinstance(value, dict):
            flags.append(_listing(flag, (f"{key}{between}{item}" for key, item in sorted(value.items()))))
        elif value is not None:
            flags.append(f"{flag}={placeholder_text(value) if isinstance(value, str) else str(value).lower()}")
    return " ".join(filter(None, flags))
