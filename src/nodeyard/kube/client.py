"""An asynchronous client that speaks plain JSON and sends every write through a guard.

The requests are made here, because lightkube's verbs offer no preconditions on a delete and no bookmarks or time limit
on a watch. Read `connection` next.
"""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any, Self
from urllib.parse import urlencode

import msgspec
from aiohttp import ClientResponse
from lightkube import SingleConfig

from nodeyard.apis.unstructured import Json, key_of, split_key
from nodeyard.kube.connection import Connection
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
        self._connection = Connection(config, timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close()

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
        target = _target(resource.path(namespace=namespace), params)
        # The server ends each watch itself, so a longer silence means that the connection is dead.
        async with self._connection.request("GET", target, silence=seconds + 30) as response:
            if not _is_success(response):
                raise _rejection_in(response, await response.read())
            # Split as bytes: text splitting would also break at separators that JSON allows inside a string.
            rest = b""
            async for chunk in response.content.iter_any():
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
            return await self._send(method, path, {"fieldManager": manager, **params}, msgspec.json.encode(body), kind)

    async def _send(self, method: str, path: str, params: Json, content: bytes | None = None, kind: str = "") -> Json:
        # A write is left to its controller's back-off, since it must pass the guard again.
        repeats = _READS_AGAIN if method == "GET" else 0
        while True:
            async with self._connection.request(method, _target(path, params), content, kind) as response:
                reply = await response.read()
                if _is_success(response):
                    return msgspec.json.decode(reply, type=Json)
            if not repeats or (pause := _asked_pause(response)) is None:
                raise _rejection_in(response, reply)
            repeats -= 1
            await asyncio.sleep(pause)


def _target(path: str, params: Json) -> str:
    present = {name: str(v).lower() if isinstance(v, bool) else v for name, v in _present(params).items()}
    return f"{path}?{urlencode(present)}".removesuffix("?")


def _path(resource: Resource, key: str) -> str:
    namespace, name = split_key(key)
    return resource.path(name, namespace)


def _typed(resource: Resource, obj: Json) -> Json:
    return {"apiVersion": resource.api_version, "kind": resource.kind, **obj}


def _present(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _is_success(response: ClientResponse) -> bool:
    return 200 <= response.status < 300


def _asked_pause(response: ClientResponse) -> int | None:
    """An API server that is shedding load, or starting, says when to come back."""
    seconds = response.headers.get("Retry-After", "")
    is_busy = response.status == 429 or response.status >= 500
    return min(int(seconds), _LONGEST_PAUSE) if is_busy and seconds.isdecimal() else None


def _rejection_in(response: ClientResponse, reply: bytes) -> ClusterError:
    try:
        message = msgspec.json.decode(reply)["message"]
    except (ValueError, KeyError, TypeError):
        message = f"{response.method} {response.url.path}: {response.reason}"
    return rejection(response.status, message)
