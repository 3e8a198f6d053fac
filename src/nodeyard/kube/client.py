"""An asynchronous client that speaks plain JSON and sends every write through a guard.

lightkube supplies the credentials and TLS. The requests are made here, because its own verbs offer no preconditions
on a delete and no bookmarks or time limit on a watch.
"""

import asyncio
import json
import ssl
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Self
from urllib.parse import urlencode

import httpx2
import msgspec
from lightkube import ConfigError, SingleConfig
from lightkube.config import client_adapter

from nodeyard.apis.unstructured import Json, key_of, split_key
from nodeyard.kube.config import KubeconfigCluster
from nodeyard.kube.errors import ClusterError, NotFound, rejection
from nodeyard.kube.guard import WriteGuard
from nodeyard.kube.resources import PODS, Resource, api_path

FIELD_MANAGER = "nodeyard"

_PAGE = 500
_REQUESTS_AT_ONCE = 12
_READS_AGAIN, _LONGEST_PAUSE = 5, 8
_MERGE_PATCH = "application/merge-patch+json"


class Kube:
    """Objects are named by key: `namespace/name`, or `name`. In a dry run each write returns None."""

    def __init__(self, config: SingleConfig, guard: WriteGuard | None = None, timeout: float = 30) -> None:
        self.config = config
        self.guard = guard or WriteGuard()
        self._slots = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        with self._translated():
            parameters = client_adapter.ConnectionParams(timeout=httpx2.Timeout(timeout)).httpx_params(config)
            # Python 3.13 demands extensions that the certificates of older EKS clusters lack, and kubectl does not.
            parameters["verify"].verify_flags &= ~ssl.VERIFY_X509_STRICT
            if isinstance(config.cluster, KubeconfigCluster):
                parameters |= _route_to(config.cluster)
            self._http = httpx2.AsyncClient(**parameters)
        self._server = str(self._http.base_url).rstrip("/")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def read(self, path: str, **params: Any) -> Json:
        async with self._slots:
            return await self._send("GET", path, params)

    async def get(self, resource: Resource, key: str) -> Json | None:
        try:
            return await self.read(_path(resource, key))
        except NotFound:
            return None

    async def discover(self, api_version: str, kind: str) -> Resource | None:
        """The resource of a kind, or None if the cluster does not serve it."""
        try:
            served = (await self.read(api_path(api_version)))["resources"]
        except NotFound:
            return None
        matches = (each for each in served if each["kind"] == kind and "/" not in each["name"])
        return next((Resource(api_version, kind, each["name"], each["namespaced"]) for each in matches), None)

    async def pages(
        self, resource: Resource, namespace: str | None = None, labels: str | None = None, fields: str | None = None
    ) -> AsyncGenerator[Json]:
        params = {"limit": _PAGE, "labelSelector": labels, "fieldSelector": fields}
        while True:
            page = await self.read(resource.path(namespace=namespace), **params)
            yield page
            params["continue"] = page["metadata"].get("continue")
            if not params["continue"]:
                return

    async def list(
        self, resource: Resource, namespace: str | None = None, labels: str | None = None, fields: str | None = None
    ) -> list[Json]:
        return [item async for page in self.pages(resource, namespace, labels, fields) for item in page["items"]]

    async def watch(
        self,
        resource: Resource,
        version: str,
        seconds: int,
        namespace: str | None,
        labels: str | None,
        fields: str | None,
    ) -> AsyncGenerator[tuple[str, Json]]:
        """Each change after `version`, as its type and object, until the server ends the watch after `seconds`."""
        params = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
            "labelSelector": labels,
            "fieldSelector": fields,
        }
        # The server ends each watch itself, so a longer silence means that the connection is dead.
        timeout = httpx2.Timeout(self._http.timeout.connect, read=seconds + 30)
        path = resource.path(namespace=namespace)
        with self._translated():
            async with self._http.stream("GET", self._url(path, params), timeout=timeout) as response:
                if not response.is_success:
                    await response.aread()
                    raise _rejection_in(response)
                # Split as bytes: text splitting would also break at separators that JSON allows inside a string.
                rest = b""
                async for chunk in response.aiter_bytes():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for event in map(msgspec.json.decode, lines):
                        if event["type"] == "ERROR":
                            raise rejection(event["object"].get("code", 500), event["object"].get("message", ""))
                        yield event["type"], event["object"]

    async def create(self, resource: Resource, obj: Json) -> Json | None:
        meta = obj["metadata"]
        action = f"create {resource.kind} {meta.get('name') or meta['generateName'] + '*'}"
        return await self._write(action, "POST", resource.path(None, meta.get("namespace")), _typed(resource, obj))

    async def replace(self, resource: Resource, obj: Json) -> Json | None:
        key = key_of(obj)
        return await self._write(f"replace {resource.kind} {key}", "PUT", _path(resource, key), _typed(resource, obj))

    async def patch(self, resource: Resource, key: str, body: Json, *, status: bool = False) -> Json | None:
        """A JSON merge patch. With `metadata.resourceVersion` in it, an object that has changed is a `Conflict`."""
        fields = [f"{part}.{name}" for part in body for name in body[part] if name not in ("resourceVersion", "uid")]
        action = f"change {', '.join(fields)} of {resource.kind} {key}"
        path = _path(resource, key) + ("/status" if status else "")
        return await self._write(action, "PATCH", path, body, _MERGE_PATCH)

    async def append(self, resource: Resource, key: str, uid: str, field: str, item: Json) -> None:
        """Adds an item to a list, such as `spec.tolerations`, which must exist. A merge patch would replace it."""
        steps = [
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": f"/{field.replace('.', '/')}/-", "value": item},
        ]
        action = f"add to {field} of {resource.kind} {key}"
        await self._write(action, "PATCH", _path(resource, key), steps, "application/json-patch+json")

    async def apply(self, resource: Resource, obj: Json, *, force: bool = True) -> Json | None:
        """A server-side apply."""
        key, kind = key_of(obj), "application/apply-patch+yaml"
        return await self._write(f"apply {resource.kind} {key}", "PATCH", _path(resource, key), obj, kind, force=force)

    async def delete(
        self, resource: Resource, key: str, uid: str | None = None, grace: int | None = None
    ) -> Json | None:
        """Returns the object if it lingers. One that has already gone is no error; another `uid` is a `Conflict`."""
        options = _present({"preconditions": uid and {"uid": uid}, "gracePeriodSeconds": grace})
        try:
            reply = await self._write(f"delete {resource.kind} {key}", "DELETE", _path(resource, key), options)
        except NotFound:
            return None
        # An object that someone else removed during this request is returned as it last was, but with no version.
        metadata = reply.get("metadata", {}) if reply else {}
        return reply if metadata.get("deletionTimestamp") and metadata.get("resourceVersion") else None

    async def evict(self, key: str, uid: str) -> None:
        """Asks for a pod's eviction, which a disruption budget refuses with status 429."""
        namespace, name = split_key(key)
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": namespace, "name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        await self._write(f"evict Pod {key}", "POST", _path(PODS, key) + "/eviction", eviction)

    async def _write(
        self, action: str, method: str, path: str, body: object, kind: str = "application/json", **params: Any
    ) -> Json | None:
        async with self._slots:
            # The guard is asked only now, since the lease may have run out while this request waited for its turn.
            if not self.guard.admits(action):
                return None
            manager = None if method == "DELETE" else FIELD_MANAGER
            content, headers = msgspec.json.encode(body), {"Content-Type": kind}
            return await self._send(method, path, {"fieldManager": manager, **params}, content=content, headers=headers)

    async def _send(self, method: str, path: str, params: Json, **request: Any) -> Json:
        with self._translated():
            send = partial(self._http.request, method, self._url(path, params), **request)
            response = await send()
            # A write is left to its controller's back-off, since it must pass the guard again.
            for _ in range(_READS_AGAIN if method == "GET" else 0):
                if (pause := _asked_pause(response)) is None:
                    break
                await asyncio.sleep(pause)
                response = await send()
            if not response.is_success:
                raise _rejection_in(response)
            return msgspec.json.decode(response.content, type=Json)

    def _url(self, path: str, params: Json) -> str:
        """A whole URL is parsed once, where the HTTP client would parse it again for each part that it adds."""
        present = {name: str(v).lower() if isinstance(v, bool) else v for name, v in _present(params).items()}
        return f"{self._server}{path}?{urlencode(present)}".removesuffix("?")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        server = self.config.cluster.server
        try:
            yield
        except (httpx2.HTTPError, httpx2.InvalidURL, msgspec.DecodeError) as error:
            raise ClusterError(f"cannot reach the cluster at {server}: {str(error) or type(error).__name__}") from error
        except (ConfigError, OSError, json.JSONDecodeError) as error:
            raise ClusterError(f"cannot use the credentials for {server}: {error}") from error


def _route_to(cluster: KubeconfigCluster) -> dict[str, Any]:
    """Returns the HTTP client's parameters for the cluster's `proxy-url` and `tls-server-name`."""
    parameters: dict[str, Any] = {}
    if cluster.proxy_url:
        parameters["proxy"] = _proxy(cluster.proxy_url, cluster.server)

    async def name_the_server(request: httpx2.Request) -> None:
        request.extensions["sni_hostname"] = cluster.tls_server_name

    if cluster.tls_server_name:
        parameters["event_hooks"] = {"request": [name_the_server]}
    return parameters


def _proxy(url: str, server: str) -> httpx2.Proxy:
    with suppress(ValueError, httpx2.InvalidURL):
        proxy = httpx2.Proxy(url)
        if proxy.url.scheme in ("http", "https"):
            return proxy
    # The URL is not quoted, since it may hold a password.
    raise ClusterError(
        f"the kubeconfig's proxy-url for {server} is not a valid http:// or https:// URL; "
        "in place of a SOCKS proxy, forward a port and set tls-server-name"
    )


def _path(resource: Resource, key: str) -> str:
    namespace, name = split_key(key)
    return resource.path(name, namespace)


def _typed(resource: Resource, obj: Json) -> Json:
    return {"apiVersion": resource.api_version, "kind": resource.kind, **obj}


def _present(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _asked_pause(response: httpx2.Response) -> int | None:
    """An API server that is shedding load, or starting, says when to come back."""
    seconds = response.headers.get("Retry-After", "")
    is_busy = response.status_code == 429 or response.is_server_error
    return min(int(seconds), _LONGEST_PAUSE) if is_busy and seconds.isdecimal() else None


def _rejection_in(response: httpx2.Response) -> ClusterError:
    try:
        message = response.json()["message"]
    except (ValueError, KeyError, TypeError):
        message = f"{response.request.method} {response.request.url.path}: {response.reason_phrase}"
    return rejection(response.status_code, message)
