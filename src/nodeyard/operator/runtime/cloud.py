"""The bridge between the event loop and a cloud's blocking calls, in both directions."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import ParamSpec, TypeVar

from nodeyard.cloudprovider.api import CloudApi
from nodeyard.kube.facts import read_bootstrap_token
from nodeyard.kube.resources import CONFIG_MAPS
from nodeyard.operator.runtime.logs import current_controller
from nodeyard.operator.runtime.runtime import Runtime
from nodeyard.util.errors import CloudError

P = ParamSpec("P")
T = TypeVar("T")

_CALLS_AT_ONCE = 24
_THREAD_IDLE_SECONDS = 10
# Karpenter's `pkg/cloudprovider/metrics/cloudprovider.go` has these labels, and these names for the same operations.
_LABELS = ("controller", "method", "provider")
_KARPENTER_METHODS = {"launch": "Create", "delete": "Delete", "get": "Get", "list": "List"}


class _Threads:
    """No job waits for a thread. One that is idle is used again, since the event loop stands still while one starts."""

    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[Callable[[], None]]] = []

    def run(self, job: Callable[[], None]) -> None:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), daemon=True).start()
        inbox.put(job)

    def _serve(self, inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
        while True:
            try:
                inbox.get(timeout=_THREAD_IDLE_SECONDS)()
            except queue.Empty:
                # If the inbox is no longer among the idle, a job is on its way.
                with suppress(ValueError):
                    return self._idle.remove(inbox)
            else:
                self._idle.append(inbox)


_threads = _Threads()


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """On a daemon thread, unlike `asyncio.to_thread`: a call that hangs must not keep the process from ending."""
    outcome: Future[T] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function(*args, **kwargs))
            except StopIteration as error:
                # asyncio cannot pass this exception on, and the caller would wait for ever.
                failure = RuntimeError("an iterator was empty")
                failure.__cause__ = error
                outcome.set_exception(failure)
            except BaseException as error:
                outcome.set_exception(error)

    _threads.run(partial(contextvars.copy_context().run, work))
    return await asyncio.wrap_future(outcome)


class CloudCalls:
    """Calls the methods of `classes` and `instances`, timing each and counting its errors."""

    def __init__(self, runtime: Runtime, provider: str, api: CloudApi) -> None:
        self.node_classes, self.instances = api.node_classes, api.instances
        self._runtime, self._provider = runtime, provider
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._seconds = runtime.metrics.histogram(
            "karpenter_cloudprovider_duration_seconds", "Length of a cloud operation.", *_LABELS
        )
        self._errors = runtime.metrics.counter(
            "karpenter_cloudprovider_errors_total", "Failed cloud operations.", *_LABELS, "error"
        )

    async def read(self, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        async with self._slots:
            return await self.slow(method, *args, **kwargs)

    async def write(self, action: str, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """Returns None in a dry run, which logs `action` instead."""
        return await self.read(method, *args, **kwargs) if self._runtime.kube.guard.admits(action) else None

    async def slow(self, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Makes a call that can take minutes and must delay no other. The caller limits how many it makes."""
        name = _KARPENTER_METHODS.get(method.__name__, method.__name__)
        labels = (current_controller(), name, self._provider)
        started = self._runtime.clock.monotonic()
        try:
            return await in_thread(partial(method, *args, **kwargs))
        except CloudError as error:
            self._errors.labels(*labels, error.code or type(error).__name__).inc()
            raise
        finally:
            self._seconds.labels(*labels).observe(self._runtime.clock.monotonic() - started)


class ClusterForCloud:
    """What a cloud may read from the cluster, from its own threads."""

    def __init__(self, runtime: Runtime, uid: str, namespace: str) -> None:
        self.uid = uid
        self._runtime, self._namespace, self._loop = runtime, namespace, asyncio.get_running_loop()

    def now(self) -> datetime:
        return self._runtime.clock.now()

    def bootstrap_token(self) -> str:
        reading = read_bootstrap_token(self._runtime.kube, self.now())
        return asyncio.run_coroutine_threadsafe(reading, self._loop).result()

    def config_map(self, name: str) -> Mapping[str, str] | None:
        reading = self._runtime.kube.get(CONFIG_MAPS, f"{self._namespace}/{name}")
        found = asyncio.run_coroutine_threadsafe(reading, self._loop).result()
        return None if found is None else dict(found.get("data", {}))
