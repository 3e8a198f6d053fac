"""When a cache knows that it is stale. A loopback server plays an API server whose watches misbehave."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, suppress

from lightkube import KubeConfig
from lightkube.config.models import Cluster, User

from nodeyard.kube import informer
from nodeyard.kube.client import Kube
from nodeyard.kube.clock import Clock
from nodeyard.kube.resources import NODES
from tests.kube.test_api_server import until


@asynccontextmanager
async def cache_behind(server):
    """`server["watch"]` says what becomes of each watch: it is `silent`, or ends `early` or `on time`."""

    async def answer(reader, writer):
        request = await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
        if request.startswith(b"DELETE"):
            await reader.readuntil(b"}")
            writer.write(json.dumps({"metadata": {"name": "a", "deletionTimestamp": "2026-01-01T00:00:00Z"}}).encode())
        elif b"watch=true" not in request:
            writer.write(json.dumps({"metadata": {"resourceVersion": "1"}, "items": []}).encode())
        else:
            server["watches"] = server.get("watches", 0) + 1
            with suppress(TimeoutError):
                await asyncio.wait_for(reader.read(), {"silent": 60, "early": 0, "on time": 0.11}[server["watch"]])
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as listening, asyncio.timeout(120):
        cluster = Cluster(server=f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}")
        async with Kube(KubeConfig.from_one(cluster=cluster, user=User(token="t")).get()) as kube:
            cache = informer.Informer(kube, Clock(), NODES, dict)
            task = asyncio.create_task(cache.run())
            try:
                await cache.synced.wait()
                yield cache
            finally:
                task.cancel()


def test_a_dead_watch_shows_within_45_seconds():
    assert informer._RECENT + informer._WATCH_SECONDS + informer._OVERDUE <= 45


def test_a_silent_watch_is_given_up_and_only_one_that_ends_on_time_makes_the_cache_current(monkeypatch):
    for name, seconds in {"_WATCH_SECONDS": 0.1, "_SHORT_WATCH_SECONDS": 0.1, "_OVERDUE": 0.3}.items():
        monkeypatch.setattr(informer, name, seconds)

    async def scenario():
        server = {"watch": "silent"}
        async with cache_behind(server) as cache:
            await until(lambda: cache.problem)
            assert "gone silent" in cache.problem
            monkeypatch.setattr(informer, "_SHORT_WATCH_SECONDS", 30)
            server |= {"watch": "early", "watches": 0}
            await until(lambda: server["watches"] >= 2)
            assert cache.problem
            monkeypatch.setattr(informer, "_SHORT_WATCH_SECONDS", 0.1)
            server["watch"] = "on time"
            await cache.current()

    asyncio.run(scenario())


def test_a_process_that_wakes_from_a_freeze_knows_at_once_that_its_cache_is_stale(monkeypatch):
    async def scenario():
        async with cache_behind({"watch": "silent"}) as cache:
            before, later = cache.problem, time.monotonic() + 45
            with monkeypatch.context() as frozen:
                frozen.setattr(time, "monotonic", lambda: later)
                return before, cache.problem

    assert asyncio.run(scenario()) == (None, "its watch is overdue")


def test_deleting_an_object_that_another_removes_at_the_same_moment_is_no_error():
    async def scenario():
        async with cache_behind({"watch": "silent"}) as cache:
            await cache.delete("a", grace=0)
            return cache.all()

    assert asyncio.run(scenario()) == []
