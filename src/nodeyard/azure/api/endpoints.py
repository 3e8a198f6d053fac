"""Azure's endpoints. Credentials go to them, so they never come from a file that a pull request can edit."""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from nodeyard.azure.settings import ARM_VARIABLE, AUTHORITY_VARIABLE, PRICES_VARIABLE, AzureSettings
from nodeyard.util.errors import CloudError

PUBLIC_AUTHORITY = "https://login.microsoftonline.com"
BOOTSTRAP_VARIABLE = "NODEYARD_AZURE_BOOTSTRAP_ENDPOINT"
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


@dataclass(frozen=True)
class Endpoints:
    arm: str
    authority: str
    prices: str
    bootstrap: str | None
    """This is the node bootstrapping service, which only the custom-scripts boot mode calls."""
    gallery_token: str | None
    """This service of AKS issues the second token that an instance from its shared gallery needs."""

    @classmethod
    def of(cls, settings: AzureSettings) -> "Endpoints":
        """Reads the endpoints. A flag takes precedence over its environment variable."""
        return cls(
            arm=_address(ARM_VARIABLE, settings.azure_arm_endpoint, "https://management.azure.com"),
            authority=_address(AUTHORITY_VARIABLE, settings.azure_authority_host, PUBLIC_AUTHORITY),
            prices=_address(PRICES_VARIABLE, settings.azure_prices_endpoint, "https://prices.azure.com"),
            bootstrap=_service_of_aks(BOOTSTRAP_VARIABLE),
            gallery_token=_service_of_aks("NODEYARD_AZURE_GALLERY_TOKEN_ENDPOINT"),
        )


def _service_of_aks(variable: str) -> str | None:
    """These have no public address, and may be reached through a proxy in the operator's own pod."""
    return _address(variable, None, "", plain_on_loopback=True) if os.environ.get(variable) else None


def _address(variable: str, given: str | None, default: str, *, plain_on_loopback: bool = False) -> str:
    address = (given or os.environ.get(variable) or default).rstrip("/")
    try:
        if "://" not in address:
            # Karpenter speaks plain HTTP to a bare host and port. Our token goes that way only on loopback.
            is_plain = plain_on_loopback and urlsplit(f"//{address}").hostname in _LOOPBACK
            address = f"{'http' if is_plain else 'https'}://{address}"
        parts = urlsplit(address)
    except ValueError as error:
        raise CloudError(f"{variable} is not an address: {error}") from error
    plain = plain_on_loopback and parts.scheme == "http" and parts.hostname in _LOOPBACK
    if not parts.hostname or not (parts.scheme == "https" or plain):
        raise CloudError(f"{variable} must be an https:// address, not {address!r}")
    return address
