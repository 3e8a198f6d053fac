"""Says which of its node images AKS boots an agent pool from.

AKS chooses by `osSKU`, the Kubernetes version, FIPS, trusted launch, and the VM size's architecture and Hyper-V
generation, as Microsoft's pages "Node images in AKS" and "Upgrade OS versions in AKS" describe. Its default Ubuntu
moves to 24.04 one Kubernetes release later than Karpenter's. Only AKS knows an image's version, so the id is unknown.
"""

from nodeyard.apis.unknown import UNKNOWN
from nodeyard.azure.facts import SizeFacts
from nodeyard.azure.families.azurelinux import AZURE_LINUX_2, AZURE_LINUX_3, azure_linux
from nodeyard.azure.families.family import Definition, Variant
from nodeyard.azure.families.ubuntu import UBUNTU_2204, UBUNTU_2404
from nodeyard.azure.pools.agentpool import AgentPool
from nodeyard.model.plan import Image

_FAMILIES = {family.name: family for family in (UBUNTU_2204, UBUNTU_2404, AZURE_LINUX_2, AZURE_LINUX_3)}
# Each pair names the images of the first and of the second Hyper-V generation.
_UBUNTU_FIPS = {
    "Ubuntu2004": ("2004fipscontainerd", "2004gen2fipscontainerd"),
    "Ubuntu2204": ("2204fipscontainerd", "2204gen2fipscontainerd"),
}
# Each list has the generations in AKS's order of preference.
_WINDOWS = {
    "Windows2019": [("1", "2019-containerd")],
    "Windows2022": [("1", "2022-containerd"), ("2", "2022-containerd-gen2")],
    "Windows2025": [("2", "2025-gen2"), ("1", "2025")],
    "WindowsAnnual": [("1", "23H2"), ("2", "23H2-gen2")],
}


def variant_of(pool: AgentPool) -> Variant:
    if pool.security_profile.enable_vtpm or pool.security_profile.enable_secure_boot:
        return "fips-trusted-launch" if pool.enable_fips else "trusted-launch"
    return "fips" if pool.enable_fips else "standard"


def operating_system(pool: AgentPool, minor: tuple[int, int]) -> str:
    """Returns the release that the pool's `osSKU` stands for, such as `Ubuntu2204`."""
    os_sku = pool.os_sku or ("Windows" if pool.os_type == "Windows" else "Ubuntu")
    if os_sku == "Windows":
        return "Windows2025" if minor >= (1, 36) else "Windows2022" if minor >= (1, 25) else "Windows2019"
    if os_sku == "Ubuntu" and variant_of(pool) == "fips":
        return "Ubuntu2204" if minor >= (1, 35) else "Ubuntu2004"
    if os_sku == "Ubuntu":
        return "Ubuntu2404" if minor >= (1, 35) and not pool.enable_fips else "Ubuntu2204"
    return azure_linux(minor, "").name if os_sku in ("AzureLinux", "CBLMariner", "Mariner") else os_sku


def suited_images(pool: AgentPool, vm_size: SizeFacts, minor: tuple[int, int]) -> list[str]:
    """Names the images that the VM size may boot, the likeliest first, as `nodeImageVersion` begins."""
    gallery, definitions = _definitions(operating_system(pool, minor), variant_of(pool))
    generations = vm_size.details.generations if vm_size.details else None
    names = [
        f"{gallery}-{each.name}"
        for each in definitions
        if each.architecture == vm_size.architecture and (not generations or each.generation in generations)
    ]
    return names[:1] if generations else names


def _definitions(system: str, variant: Variant) -> tuple[str, tuple[Definition, ...]]:
    if system in _WINDOWS:
        # Windows switches FIPS on in the same image, and has no trusted launch.
        listed = [] if "trusted-launch" in variant else _WINDOWS[system]
        return "AKSWindows", tuple(Definition(name, "", generation=generation) for generation, name in listed)
    if variant == "fips" and system in _UBUNTU_FIPS:
        first, second = _UBUNTU_FIPS[system]
        return UBUNTU_2204.gallery.shared_name, (Definition(second, ""), Definition(first, "", generation="1"))
    family = _FAMILIES[system]
    return family.gallery.shared_name, family.variants.get(variant, ())


def has_special_image(pool: AgentPool, vm_size: SizeFacts) -> bool:
    """A snapshot, pod sandboxing and a confidential VM size each have an image that is not listed here."""
    is_sandboxed = (pool.workload_runtime or "").startswith("Kata")
    is_confidential = vm_size.name.startswith(("Standard_DC", "Standard_EC", "Standard_NCC"))
    return bool(pool.creation_data) or is_sandboxed or is_confidential


def image_of(pool: AgentPool, vm_size: SizeFacts | None, minor: tuple[int, int]) -> Image:
    system, variant = operating_system(pool, minor), variant_of(pool)
    if vm_size is None:
        return Image(UNKNOWN, system, variant, UNKNOWN, UNKNOWN)
    architecture = vm_size.architecture or UNKNOWN
    if has_special_image(pool, vm_size):
        return Image(UNKNOWN, UNKNOWN, variant, architecture, UNKNOWN)
    names = suited_images(pool, vm_size, minor)
    if len(names) == 1:
        return Image(UNKNOWN, system, variant, architecture, names[0], names[0])
    return Image(UNKNOWN, system, variant, architecture, " or ".join(names) or UNKNOWN, candidates=tuple(names))
