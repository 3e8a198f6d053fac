"""What one of EKS's AMI types, such as `AL2023_ARM_64_NVIDIA`, says of its image."""

import re
from typing import NamedTuple

from nodeyard.aws.families.family import Family, Variant, eks_parameter
from nodeyard.aws.families.table import FAMILIES

_FAMILIES = {"AL2": "AL2", "AL2023": "AL2023", "BOTTLEROCKET": "Bottlerocket"}
_VARIANTS: dict[str, Variant] = {"NVIDIA": "nvidia", "GPU": "nvidia", "NEURON": "neuron"}
_AMI_TYPE = re.compile(
    r"(?:WINDOWS_(?P<edition>CORE|FULL)_(?P<year>\d+)|(?P<system>\w+?))_(?P<arch>x86_64|ARM_64)(\w*)"
)


class AmiKind(NamedTuple):
    family: Family
    architecture: str
    variant: Variant = "standard"
    is_fips: bool = False
    # This is `Core` or `Full` for Windows.
    edition: str | None = None

    @staticmethod
    def of(ami_type: str) -> "AmiKind | None":
        """The result is None for `CUSTOM`, and for a type that is not known."""
        parts = _AMI_TYPE.fullmatch(ami_type)
        if parts is None:
            return None
        family = FAMILIES.get(f"Windows{parts['year']}" if parts["year"] else _FAMILIES.get(parts["system"], ""))
        words = parts[5].split("_")
        variant: Variant = next((_VARIANTS[word] for word in words if word in _VARIANTS), "standard")
        architecture = "arm64" if parts["arch"] == "ARM_64" else "amd64"
        edition = parts["edition"] and parts["edition"].title()
        return AmiKind(family, architecture, variant, "FIPS" in words, edition) if family else None

    def parameter(self, kubernetes: str, release_version: str | None = None) -> str:
        """The public SSM parameter that names the image, for a Kubernetes `major.minor` and EKS's release version."""
        name, is_arm = self.family.name, self.architecture == "arm64"
        arch = "arm64" if is_arm else "x86_64"
        if self.edition:
            image = f"Windows_Server-{name.removeprefix('Windows')}-English-{self.edition}-EKS_Optimized-{kubernetes}"
            return f"/aws/service/ami-windows-latest/{image}/image_id"
        if name == "Bottlerocket":
            flavour = ("-nvidia" if self.variant == "nvidia" else "") + ("-fips" if self.is_fips else "")
            return (
                f"/aws/service/bottlerocket/aws-k8s-{kubernetes}{flavour}/{arch}/{release_version or 'latest'}/image_id"
            )
        version = f"v{release_version.rpartition('-')[2]}" if release_version else "latest"
        if name == "AL2":
            kind = "-arm64" if is_arm else "" if self.variant == "standard" else "-gpu"
            return eks_parameter(kubernetes, f"amazon-linux-2{kind}", f"amazon-eks{kind}-node", version)
        folder, image = f"amazon-linux-2023/{arch}/{self.variant}", f"amazon-eks-node-al2023-{arch}-{self.variant}"
        return eks_parameter(kubernetes, folder, image, version)
