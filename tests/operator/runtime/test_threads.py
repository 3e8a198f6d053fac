import asyncio
import threading

import pytest

from nodeyard.operator.runtime import cloud
from nodeyard.operator.runtime.cloud import in_thread
from nodeyard.operator.runtime.logs import current_controller, describe_task


@pytest.fixture(autouse=True)
def no_idle_threads(monkeypatch):
    monkeypatch.setattr(cloud, "_threads", cloud._Threads())


def test_no_call_waits_for_a_thread_and_a_thread_keeps_nothing_of_its_last_caller():
    async def call(name, together):
        describe_task(controller=name)
        return await in_thread(lambda: (together.wait(10), current_controller(), threading.current_thread())[1:])

    async def burst(names):
        together = threading.Barrier(len(names))
        return dict(await asyncio.gather(*(call(name, together) for name in names)))

    first = asyncio.run(burst("abcdefgh"))
    assert list(first) == list("abcdefgh") and all(thread.daemon for thread in first.values())
    while len(cloud._threads._idle) < len(first):
        first["a"].join(0.001)
    assert asyncio.run(burst([""]))[""] in first.values()


def test_an_idle_thread_ends_and_no_call_is_lost_to_one_that_is_ending(monkeypatch):
    monkeypatch.setattr(cloud, "_THREAD_IDLE_SECONDS", 0.0001)

    async def calls():
        return [await asyncio.wait_for(in_thread(threading.current_thread), 10) for _ in range(200)]

    for thread in asyncio.run(calls()):
        thread.join(10)
        assert not thread.is_alive()
