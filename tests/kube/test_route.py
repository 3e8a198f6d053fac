"""`proxy-url`, `tls-server-name` and the environment's proxy, against a server and a proxy on loopback."""

import asyncio
import base64
import json
import os
import ssl

import pytest
import trustme

from nodeyard.kube.client import Kube
from nodeyard.kube.config import config_from_files, config_from_text
from nodeyard.kube.errors import ClusterError

AUTHORITY = trustme.CA()


@pytest.fixture(autouse=True)
def without_the_machine_s_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def kubeconfig(server, fields):
    authority = base64.b64encode(AUTHORITY.cert_pem.bytes()).decode()
    return json.dumps(
        {
            "current-context": "x",
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [
                {"name": "c", "cluster": {"server": server, "certificate-authority-data": authority} | fields}
            ],
            "users": [{"name": "u", "user": {"token": "none"}}],
        }
    )


async def relay(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()


async def read_version(load, certified_name, fields, *, through_proxy, proxy_tls=None, on_listening=None):
    """Returns the reply, and how many tunnels the proxy opened. `on_listening` is given the proxy's port."""
    tls, tunnels = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    AUTHORITY.issue_cert(certified_name).configure_cert(tls)

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append(await reader.readuntil(b"\r\n\r\n"))
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(relay(reader, upstream_writer), relay(upstream_reader, writer), return_exceptions=True)

    server, proxy = (
        await asyncio.start_server(answer, "127.0.0.1", ssl=tls),
        await asyncio.start_server(tunnel, "127.0.0.1", ssl=proxy_tls),
    )
    async with server, proxy:
        port, proxy_port = (each.sockets[0].getsockname()[1] for each in (server, proxy))
        if through_proxy:
            fields = fields | {"proxy-url": f"{'https' if proxy_tls else 'http'}://127.0.0.1:{proxy_port}"}
        if on_listening:
            on_listening(proxy_port)
        async with Kube(load(kubeconfig(f"https://127.0.0.1:{port}", fields))) as kube:
            return await kube.read("/version"), len(tunnels)


@pytest.fixture(params=["file", "secret"])
def load(request, tmp_path):
    def from_file(text):
        (tmp_path / "config").write_text(text)
        return config_from_files([tmp_path / "config"])

    return from_file if request.param == "file" else config_from_text


@pytest.mark.parametrize("through_proxy", [False, True])
def test_the_certificate_is_checked_against_tls_server_name_with_or_without_a_proxy(load, through_proxy):
    def read(certified_name, fields):
        return asyncio.run(read_version(load, certified_name, fields, through_proxy=through_proxy))

    named = {"tls-server-name": "api.example.test"}
    assert read("api.example.test", named) == read("127.0.0.1", {}) == ({}, int(through_proxy))
    for certified_name, fields in (("api.example.test", {}), ("127.0.0.1", named)):
        with pytest.raises(ClusterError, match="CERTIFICATE_VERIFY_FAILED"):
            read(certified_name, fields)


@pytest.mark.parametrize(
    "url", ["socks5://me:s3cret@127.0.0.1:1", "me:s3cret@127.0.0.1:1", "http://me:s3cret@127.0.0.1:x"]
)
def test_a_proxy_that_cannot_be_used_is_refused_and_not_quoted(load, url):
    with pytest.raises(ClusterError, match="proxy-url") as raised:
        Kube(load(kubeconfig("https://127.0.0.1:1", {"proxy-url": url})))
    assert "s3cret" not in str(raised.value)


def test_an_https_proxy_is_checked_against_the_system_s_authorities(tmp_path, monkeypatch):
    system = trustme.CA()
    system.cert_pem.write_to_path(tmp_path / "system")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system"))

    def read(proxy_authority):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        proxy_authority.issue_cert("127.0.0.1").configure_cert(tls)
        fields = {"tls-server-name": "api.example.test"}
        return asyncio.run(
            read_version(config_from_text, "api.example.test", fields, through_proxy=True, proxy_tls=tls)
        )

    assert read(system) == ({}, 1)
    with pytest.raises(ClusterError, match="CERTIFICATE_VERIFY_FAILED"):
        read(AUTHORITY)


@pytest.mark.parametrize(
    ("exempt", "tunnels"),
    [("", 1), ("10.0.0.0/8,127.0.0.1:1,.svc", 1), ("*", 0), ("a, 127.0.0.0/8", 0), ("127.0.0.1", 0)],
)
def test_the_environment_s_proxy_is_used_unless_the_server_is_exempt(monkeypatch, exempt, tunnels):
    def set_proxy(proxy_port):
        monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{proxy_port}")
        monkeypatch.setenv("NO_PROXY", exempt)

    reading = read_version(config_from_text, "127.0.0.1", {}, through_proxy=False, on_listening=set_proxy)
    assert asyncio.run(reading) == ({}, tunnels)


def test_a_proxy_gets_its_password_and_its_refusal_does_not_show_it():
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 407 Who Are You\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async def read():
        async with await asyncio.start_server(refuse, "127.0.0.1") as proxy:
            address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            config = config_from_text(kubeconfig(f"https://{address}", {"proxy-url": f"http://me:s3cret@{address}"}))
            async with Kube(config) as kube:
                await kube.read("/version")

    with pytest.raises(ClusterError, match=r":\d+: 407 Who Are You$"):
        asyncio.run(read())
    assert b"Proxy-Authorization: Basic " + base64.b64encode(b"me:s3cret") in asked[0]
    assert b"Bearer" not in asked[0]


@pytest.mark.parametrize("server", ["", "127.0.0.1:1", "https://", "https://127.0.0.1:x"])
def test_a_server_that_is_no_url_is_refused(server):
    with pytest.raises(ClusterError, match="no http:// or https:// URL"):
        Kube(config_from_text(kubeconfig(server, {})))
