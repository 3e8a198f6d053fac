"""What controllers are built on: caches that fill on every replica, and workers that run on the leader alone."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from nodeyard.apis.unstructured import Json
from nodeyard.kube.client import Kube
from nodeyard.kube.clock import Clock
from nodeyard.kube.events import Events
from nodeyard.kube.informer import Informer
from nodeyard.kube.resources import Resource
from nodeyard.operator.metrics.metrics import Metrics
from nodeyard.operator.runtime.controller import Controller, Reconcile
from nodeyard.operator.runtime.tasks import cancel_all

T = TypeVar("T")


def whole(obj: Json) -> Json:
    """Pass this to an informer that keeps all of an object."""
    return obj


class Runtime:
    """Everything started here is a task of `tasks`, so an error in one ends the process instead of going unseen."""

    def __init__(self, kube: Kube, clock: Clock, tasks: asyncio.TaskGroup) -> None:
        self.kube, self.clock = kube, clock
        self.metrics = Metrics()
        self.events = Events(kube, clock)
        self.controllers: list[Controller] = []
        self._informers: list[Informer[Any]] = []
        self._stale = self.metrics.gauge("nodeyard_cache_stale", "1 while a cache may be behind.", "resource")
        self._tasks = tasks
        self._background = [tasks.create_task(self.events.run())]
        self._working: list[asyncio.Task[None]] = []
        self._last_actions: list[Callable[[], Awaitable[None]]] = []

    def informer(
        self,
        resource: Resource,
        keep: Callable[[Json], T],
        *,
        namespace: str | None = None,
        labels: str | None = None,
        fields: str | None = None,
    ) -> Informer[T]:
        """Starts filling at once. One made by a running controller is usable after `await informer.synced.wait()`."""
        informer = Informer(self.kube, self.clock, resource, keep, namespace=namespace, labels=labels, fields=fields)
        self._informers.append(informer)
        self._stale.labels(resource.plural).set_function(lambda: resource.plural in self.stale())
        self._background.append(self._tasks.create_task(informer.run()))
        return informer

    def controller(
        self, name: str, reconcile: Reconcile, *, workers: int = 1, backoff: tuple[float, float] = (1, 60)
    ) -> Controller:
        controller = Controller(name, reconcile, self.clock, self.metrics, workers, backoff)
        self.controllers.append(controller)
        return controller

    def every(self, name: str, seconds: float, action: Callable[[], Awaitable[None]]) -> Controller:
        """Runs `action` on becoming leader, and that long after each run. A failure is tried again sooner."""

        async def reconcile(_: str) -> float:
            await action()
            return seconds

        controller = self.controller(name, reconcile, backoff=(min(1, seconds), seconds))
        controller.queue.add("")
        return controller

    def on_shutdown(self, action: Callable[[], Awaitable[None]]) -> None:
        """Runs `action` when a leader is told to stop, within the time that it gives its work under way."""
        self._last_actions.append(action)

    def unsynced(self) -> list[Informer[Any]]:
        return [informer for informer in self._informers if not informer.synced.is_set()]

    def stale(self) -> dict[str, str]:
        """Returns why each cache that may be behind is so, by the plural of its kind."""
        return {each.resource.plural: problem for each in self._informers if (problem := each.problem)}

    async def catch_up(self, why: str) -> None:
        """Returns once every cache has every change up to now."""
        for informer in self._informers:
            informer.doubt(why)
        for informer in self._informers:
            await informer.current()

    async def synced(self) -> None:
        while waiting := self.unsynced():
            await waiting[0].synced.wait()

    def start_controllers(self) -> None:
        self._working = [self._tasks.create_task(controller.run()) for controller in self.controllers]

    async def stop(self, grace: float = 0) -> None:
        """Takes no new work, gives the work under way `grace` seconds, and then stops the caches."""
        await cancel_all(self._working)
        last = [asyncio.wait_for(action(), grace) for action in self._last_actions if grace]
        await asyncio.gather(*last, *(each.finish(grace) for each in self.controllers), return_exceptions=True)
        await cancel_all(self._background)
