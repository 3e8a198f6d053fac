"""A controller: workers that take keys from a queue and bring each one's object to its wanted state."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from functools import cache, partial
from typing import TypeVar

from nodeyard.kube.clock import Clock
from nodeyard.kube.errors import Conflict, NotFound
from nodeyard.kube.guard import NotLeader
from nodeyard.kube.informer import Informer
from nodeyard.kube.queue import WorkQueue
from nodeyard.operator.metrics.metrics import Metrics
from nodeyard.operator.runtime import logs
from nodeyard.operator.runtime.tasks import cancel_all
from nodeyard.util.errors import NodeyardError

log = logging.getLogger(__name__)

T = TypeVar("T")

Reconcile = Callable[[str], Awaitable[float | None]]
"""Given a key, returns the seconds until it should be looked at again, or None to wait for a change."""

_AFTER_CONFLICT = 0.2


class TerminalError(Exception):
    """Trying again cannot help: the key waits until something that the controller watches changes."""


class Controller:
    def __init__(
        self,
        name: str,
        reconcile: Reconcile,
        clock: Clock,
        metrics: Metrics,
        workers: int,
        backoff: tuple[float, float],
    ) -> None:
        self.name = name
        self.queue = WorkQueue(clock, backoff)
        self._reconcile, self._clock, self._workers = reconcile, clock, workers
        self._reconciles = cache(partial(metrics.reconciles.labels, name))
        self._seconds = metrics.reconcile_seconds.labels(name)
        self._attempts: set[asyncio.Task[None]] = set()
        metrics.queue_depth.labels(name).set_function(lambda: len(self.queue))

    def watch(self, informer: Informer[T], keys: Callable[[T], Iterable[str]] | None = None) -> None:
        """When an object comes, changes or goes, queues its own key, or the `keys` of its old and its new state."""

        def changed(key: str, old: T | None, new: T | None) -> None:
            states = [state for state in (old, new) if state is not None]
            for each in [key] if keys is None else [each for state in states for each in keys(state)]:
                self.queue.add(each)

        informer.on_change(changed)

    async def run(self) -> None:
        """Works until cancelled. Attempts under way then go on, until `finish`."""
        slots = asyncio.Semaphore(self._workers)
        while True:
            await slots.acquire()
            attempt = asyncio.create_task(self._attempt(await self.queue.take()))
            self._attempts.add(attempt)
            attempt.add_done_callback(self._attempts.discard)
            attempt.add_done_callback(lambda _: slots.release())

    async def finish(self, seconds: float) -> None:
        """Gives the attempts under way that long to end, and cancels the rest."""
        if self._attempts and seconds:
            await asyncio.wait(self._attempts, timeout=seconds)
        await cancel_all(self._attempts)

    async def _attempt(self, key: str) -> None:
        logs.describe_task(controller=self.name, key=key)
        started, result = self._clock.monotonic(), "error"
        try:
            again_in = await self._reconcile(key)
        except NotLeader:
            # This round is ending, which is logged once, and the next leader takes the key up.
            self.queue.failed(key)
        except Conflict:
            result = "requeue"
            self.queue.done(key, _AFTER_CONFLICT)
        except NotFound as error:
            # This is mostly an object that was deleted during its reconcile, which the cache is about to learn.
            log.info("%s; will look again", error)
            self.queue.failed(key)
        except TerminalError as error:
            log.error("%s; waiting for an edit", error)
            self.queue.done(key)
        except Exception as error:
            log.error("%s; will try again", error, exc_info=not isinstance(error, NodeyardError))
            self.queue.failed(key)
        else:
            result = "success" if again_in is None else "requeue_after"
            self.queue.done(key, again_in)
        self._reconciles(result).inc()
        self._seconds.observe(self._clock.monotonic() - started)
