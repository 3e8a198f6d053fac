"""Turns whatever the Azure SDK raises into one line that says what was being done, what went wrong and what to try."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from azure.core.exceptions import (
    AzureError,
    ClientAuthenticationError,
    DecodeError,
    DeserializationError,
    HttpResponseError,
    ServiceRequestError,
    ServiceResponseError,
)

from nodeyard.util.errors import CloudError

T = TypeVar("T")

_LONGEST_DETAIL = 600
# A failed extension reports its script's output, which may echo the command.
_BOOTSTRAP_TOKEN = re.compile(r"(?<![a-z0-9])[a-z0-9]{6}\.[a-z0-9]{16}(?![a-z0-9])")
# A service may echo the request's header, and Entra ID's tokens are JSON Web Tokens.
_ACCESS_TOKEN = re.compile(r"(?<=Bearer )[\w.~+/=-]{8,}|eyJ[\w-]{8,}\.[\w.-]+")
_SIGN_IN = "run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and a secret or workload identity"
_UNREADABLE = "the reply is not Azure's JSON; check the endpoint and any proxy"


class ArmError(CloudError):
    """A failed call, with Azure's own code and words for callers that act on them."""

    def __init__(self, message: str, *, code: str = "", detail: str = "", status: int | None = None) -> None:
        super().__init__(message, code=code or None)
        self.detail = detail
        self.status = status

    @property
    def is_rejection(self) -> bool:
        """Says whether Azure rejected the request. If it only failed to answer, the write may still have been done."""
        return bool(self.code) and self.status is not None and self.status < 500 and self.status not in (401, 408, 429)


@contextmanager
def calling(purpose: str) -> Iterator[None]:
    """Wraps SDK calls, and the reading of their pages. `purpose` completes "cannot ...": "list VM sizes"."""
    try:
        yield
    except AzureError as error:
        raise _explain(purpose, error) from None  # The SDK's own text is not cleared of secrets.
    except (json.JSONDecodeError, DeserializationError, KeyError) as error:
        raise ArmError(f"Azure: cannot {purpose}: {_UNREADABLE}") from error


def unless_missing(purpose: str, call: Callable[[], T]) -> T | None:
    """Returns the result, or None if the resource does not exist. A missing subscription or group is an error."""
    try:
        with calling(purpose):
            return call()
    except ArmError as error:
        if error.status == 404 and error.code not in ("SubscriptionNotFound", "ResourceGroupNotFound"):
            return None
        raise


def _explain(purpose: str, error: AzureError) -> ArmError:
    body = error.error if isinstance(error, HttpResponseError) else None
    status = error.status_code if isinstance(error, HttpResponseError) else None
    if body is None and isinstance(error, ClientAuthenticationError):
        return ArmError(f"Azure: {_sign_in_failure(str(error.message))}", code="SignInFailed")
    if isinstance(error, ServiceRequestError | ServiceResponseError):
        return ArmError(f"Azure: cannot {purpose}: no answer ({_one_line(str(error))})")
    if body is None:
        return ArmError(f"Azure: cannot {purpose}: {_without_arm_error(error, status)}", status=status)
    code = body.code or ""
    detail = " ".join([body.message or "", *(inner.message or "" for inner in body.details)])
    detail = _without_tokens(detail)
    message = f"Azure: cannot {purpose}: {_cause(status, code)}{code}: {_one_line(detail)}"
    return ArmError(message, code=code, detail=detail, status=status)


def _without_arm_error(error: AzureError, status: int | None) -> str:
    """AKS's own services give their reason as plain text, even under a JSON content type. HTML is left out."""
    if status is None or status < 300 or not isinstance(error, HttpResponseError) or error.response is None:
        return _UNREADABLE
    text = _one_line(_without_tokens(error.response.text()))
    if text and text.isprintable() and not text.startswith("<"):
        return f"HTTP {status}: {text}"
    return _UNREADABLE if isinstance(error, DecodeError) else f"HTTP {status}"


def _without_tokens(text: str) -> str:
    return _ACCESS_TOKEN.sub("<access token>", _BOOTSTRAP_TOKEN.sub("<bootstrap token>", text))


def _cause(status: int | None, code: str) -> str:
    if code == "ExpiredAuthenticationToken":
        return "the credentials have expired; "
    causes: dict[int | None, str] = {
        401: "the credentials were refused; ",
        403: "access is denied; ",
        429: "still throttled after retries; ",
    }
    return causes.get(status, "")


def _sign_in_failure(text: str) -> str:
    """Keeps only Entra ID's own error, if any, from the many lines in which the credential chain reports."""
    if rejection := re.search(r"AADSTS\d+[^\r\n]*", text):
        state = "have expired" if "expired" in rejection[0].lower() else "were refused"
        return f"the credentials {state} ({_one_line(rejection[0])}); {_SIGN_IN}"
    if failure := re.search(r"Authentication failed: ([^\r\n]*)", text):
        return f"cannot sign in: {_one_line(failure[1])}"
    return f"no credentials were found; {_SIGN_IN}"


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_DETAIL else f"{line[:_LONGEST_DETAIL]}…"
