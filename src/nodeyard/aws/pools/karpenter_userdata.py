"""The user's own user data, as the text that an EC2NodeClass holds."""

import base64
import gzip
import io
import re
import zlib

from nodeyard.aws.launchtemplate.launches import EC2_USER_DATA_LIMIT
from nodeyard.cloudprovider.adoption.conversionwarnings import ConversionWarnings

_FIELD = "launchTemplate.UserData"
_GZIP = b"\x1f\x8b"
_POWERSHELL = re.compile(r"<powershell>(?:\r?\n)?(.*)</powershell>", re.DOTALL)


def user_data(encoded: str | None, family: str, warnings: ConversionWarnings) -> str | None:
    text = _text(encoded, warnings) if encoded else None
    if text is None:
        return None
    message = "the user data is now plain text in spec.userData, and may hold secrets"
    warnings.differs(_FIELD, message, "read it before committing")
    if family.startswith("Windows") and (script := _POWERSHELL.search(text)):
        warnings.differs(
            _FIELD, "only the script inside <powershell> is kept, since Karpenter writes those tags itself"
        )
        return script[1]
    return text


def _text(encoded: str, warnings: ConversionWarnings) -> str | None:
    """cloud-init unpacks gzip before it reads, and Terraform's cloudinit_config packs by default."""
    try:
        raw = base64.b64decode(encoded)
        if raw.startswith(_GZIP):
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(EC2_USER_DATA_LIMIT + 1)
            if len(raw) > EC2_USER_DATA_LIMIT:
                reason = (
                    f"a node class holds it unpacked, which is over the {EC2_USER_DATA_LIMIT:,} bytes that EC2 takes"
                )
                warnings.dropped(_FIELD, reason, "shorten it, and put it in spec.userData as plain text")
                return None
        return raw.decode()
    except (ValueError, OSError, EOFError, zlib.error):
        warnings.dropped(_FIELD, "it is not UTF-8 text", "put it in spec.userData as plain text")
        return None
