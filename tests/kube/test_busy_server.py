"""An API server that sheds load or fails, played by a loopback server, since a real one cannot be made to on demand."""

import asyncio

import pytest
from lightkube import KubeConfig
from lightkube.config.models import Cluster, User

from nodeyard.kube.client import Kube
from nodeyard.kube.errors import ClusterError, Rejected
from nodeyard.kube.resources import NODES

BUSY, STARTING = "429 Too Many Requests\r\nRetry-After: 0", "503 Service Unavailable\r\nRetry-After: 0"
HANGS_UP, SILENT = object(), object()


def against(replies, call, timeout=30):
    """Each request is answered with the next of `replies`, which is taken off the list."""

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        reply = replies.pop(0)
        if isinstance(reply, str):
            writer.write(f"HTTP/1.1 {reply}\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{{}}".encode())
        if reply is not HANGS_UP:
            await reader.read()
        writer.close()

    async def main():
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            cluster = Cluster(server=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            async with Kube(KubeConfig.from_one(cluster=cluster, user=User(token="t")).get(), timeout=timeout) as kube:
                return await call(kube)

    return asyncio.run(main())


def test_a_read_comes_back_when_it_is_told_to():
    assert against([BUSY, STARTING, "200 OK"], lambda kube: kube.read("/version")) == {}


@pytest.mark.parametrize(
    ("refusals", "call"),
    [
        ([BUSY] * 6, lambda kube: kube.read("/version")),
        (["500 Internal Server Error"], lambda kube: kube.read("/version")),
        ([BUSY], lambda kube: kube.delete(NODES, "a")),
    ],
    ids=["not-for-ever", "not-unasked", "not-a-write"],
)
def test_other_refusals_are_passed_on(refusals, call):
    replies = [*refusals, "200 OK"]
    with pytest.raises(Rejected):
        against(replies, call)
    assert replies == ["200 OK"]


@pytest.mark.parametrize(
    "write", [lambda kube: kube.delete(NODES, "a"), lambda kube: kube.replace(NODES, {"metadata": {"name": "a"}})]
)
def test_a_write_whose_reply_is_lost_is_not_repeated_behind_the_guard(write):
    replies = [HANGS_UP, "200 OK"]
    with pytest.raises(ClusterError, match="cannot reach the cluster"):
        against(replies, write)
    assert replies == ["200 OK"]


@pytest.mark.parametrize("call", [lambda kube: kube.read("/version"), lambda kube: kube.delete(NODES, "a")])
def test_a_silent_server_is_given_up(call):
    with pytest.raises(ClusterError, match=r"cannot reach the cluster .*: timed out"):
        against([SILENT], call, timeout=0.05)
