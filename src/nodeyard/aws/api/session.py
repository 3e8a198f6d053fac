"""Every call to AWS goes through a `Session`, which shares clients, retries, reads all pages and shortens errors."""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

import botocore.loaders
import botocore.session
from botocore import xform_name
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError
from botocore.utils import parse_timestamp

from nodeyard._version import __version__
from nodeyard.apis.unstructured import Json
from nodeyard.aws.api.errors import AwsError, explain, one_line, unreadable
from nodeyard.aws.api.fleetencoding import encode_fleet_lists_directly
from nodeyard.aws.api.retrypolicy import limit_waiting, retry_policy
from nodeyard.util.parallel import stop_if_abandoned

_CONNECTIONS = Config(max_pool_connections=64, tcp_keepalive=True, user_agent_extra=f"nodeyard/{__version__}")
_READS = ("Describe", "Get", "List", "Receive")


class Credentials(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None = None

    def __repr__(self) -> str:
        return f"Credentials({self.access_key!r}, …)"


@functools.cache
def _loader() -> Any:
    """Reading EC2's service model takes a quarter of a second, so sessions share what has been read."""
    return botocore.loaders.create_loader(os.environ.get("AWS_DATA_PATH"))


def _timestamp(value: Any) -> Any:
    """The SDK's own parser guesses the format, which takes a third of the time to read a list of instances."""
    try:
        return datetime.fromisoformat(value) if isinstance(value, str) and "T" in value else parse_timestamp(value)
    except ValueError:
        return parse_timestamp(value)


class Session:
    """Safe to share between threads. Actions are named as IAM names them: `call("ec2:DescribeSubnets", …)`.

    Whatever is not given comes from the SDK's usual chain.
    """

    def __init__(self, region: str | None = None, credentials: Credentials | None = None) -> None:
        self._sdk = botocore.session.Session()
        self._sdk.register_component("data_loader", _loader())
        self._sdk.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_timestamp)
        if credentials:
            self._sdk.set_credentials(*credentials)
        try:
            # Other SDKs and the AWS command line read AWS_REGION; this one does not.
            found = region or os.environ.get("AWS_REGION") or self._sdk.get_config_variable("region")
            self._config = _CONNECTIONS.merge(retry_policy(self._sdk))
        except (BotoCoreError, ValueError) as error:
            raise AwsError(f"AWS: the SDK's configuration cannot be used: {one_line(str(error))}") from error
        if not found:
            raise AwsError("AWS: no region is set; pass --region, or set AWS_REGION", code="NoRegion")
        self.region: str = found
        # This is called before each attempt at a call that changes anything. What it raises stops the call.
        self.before_write: Callable[[], None] = lambda: None
        self._clients: dict[tuple[str, str], Any] = {}
        self._lock = threading.Lock()

    def call(self, action: str, *, region: str | None = None, **params: Any) -> Json:
        with self._calling(action, region) as (client, method):
            reply: Json = getattr(client, method)(**params)
        # An empty queue, and a call that gives nothing back, have no field to show.
        shape = client.meta.service_model.operation_model(action.partition(":")[2]).output_shape
        if shape is not None and action != "sqs:ReceiveMessage" and _says_nothing(action, reply):
            raise unreadable(action)
        return reply

    def find(self, action: str, absent: str | tuple[str, ...], **params: Any) -> Json | None:
        """Like `call`, but None where AWS answers with an error code of `absent`."""
        try:
            return self.call(action, **params)
        except AwsError as error:
            if error.code not in ((absent,) if isinstance(absent, str) else absent):
                raise
            return None

    def each(self, action: str, key: str, *, region: str | None = None, **params: Any) -> Iterator[Any]:
        """The items under `key` of every page, a page at a time. A page may be empty and still have a successor."""
        with self._calling(action, region) as (client, method):
            for page in client.get_paginator(method).paginate(**params):
                if _says_nothing(action, page):
                    raise unreadable(action)
                yield from page.get(key, ())

    def items(self, action: str, key: str, **params: Any) -> list[Any]:
        """The whole list, or an error: never a part of it."""
        return list(self.each(action, key, **params))

    @contextmanager
    def _calling(self, action: str, region: str | None) -> Iterator[tuple[Any, str]]:
        service, _, operation = action.partition(":")
        try:
            yield self._client(service, region or self.region), xform_name(operation)
        except (ResponseParserError, KeyError) as error:  # The SDK raises KeyError on unexpected XML.
            raise unreadable(action) from error
        except (BotoCoreError, ClientError, OSError) as error:  # An unreadable token file raises OSError.
            failure = explain(error, action, region or self.region)
            if not self._knows_region():
                failure.args = (f"{failure} (the SDK knows no region {self.region})",)
            raise failure from error

    def _knows_region(self) -> bool:
        """The answer is only a hint, since a region may be newer than the SDK."""
        return any(self.region in part["regions"] for part in _loader().load_data("endpoints")["partitions"])

    def _client(self, service: str, region: str) -> Any:
        with self._lock:
            if (service, region) not in self._clients:
                try:
                    client = self._sdk.create_client(service, region_name=region, config=self._config)
                except ValueError as error:  # The region or the endpoint is malformed.
                    raise AwsError(f"AWS: {one_line(str(error))}") from error
                client.meta.events.register("request-created", self._guard)
                limit_waiting(client)
                encode_fleet_lists_directly(client)
                self._clients[service, region] = client
            return self._clients[service, region]

    def _guard(self, operation_name: str, **_: Any) -> None:
        stop_if_abandoned()
        if not operation_name.startswith(_READS):
            self.before_write()


def _says_nothing(action: str, reply: Json) -> bool:
    """A proxy's page of HTML parses as a reply with no field and no request id, and must not pass for an empty list.

    JSON that was cut short parses so too, but keeps its id. EKS gives even an empty list as a field.
    """
    may_be_empty = reply.get("ResponseMetadata", {}).get("RequestId") and not action.startswith("eks:")
    return reply.keys() <= {"ResponseMetadata"} and not may_be_empty
