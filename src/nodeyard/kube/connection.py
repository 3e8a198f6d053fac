"""HTTP to one API server: its certificates, the route to it, and the credentials of each request.

lightkube supplies the credentials and the TLS context. aiohttp sends the requests, because lightkube's own HTTP client
takes several times the CPU for each. Read `client` next.
"""

import asyncio
import math
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from functools import partial

import aiohttp
import httpx2
import msgspec
from lightkube import ConfigError, SingleConfig
from lightkube.config import client_adapter
from requests.utils import get_environ_proxies, select_proxy
from yarl import URL

from nodeyard._version import __version__
from nodeyard.kube.config import KubeconfigCluster
from nodeyard.kube.errors import ClusterError

# A load balancer may drop an idle connection without a word.
_IDLE_SECONDS = 5


class Connection:
    """It connects on first use. Each failure to get a reply, or to read or decode one, is a `ClusterError`."""

    def __init__(self, config: SingleConfig, timeout: float) -> None:
        assert config.user
        self._server, self._user, self._timeout = config.cluster.server, config.user, timeout
        cluster = config.cluster if isinstance(config.cluster, KubeconfigCluster) else None
        if (url := _http_url(self._server)) is None:
            raise ClusterError(f"cannot reach the cluster at {self._server}: it is no http:// or https:// URL")
        with self._translated():
            self._tls = client_adapter.verify_cluster(config.cluster, config.user, config.abs_file)
            # The user's credentials take the place of any in the URL.
            self._base = str(url.with_user(None) if client_adapter.user_auth(config.user) else url).rstrip("/")
        self._proxy = _proxy_for(url, cluster.proxy_url if cluster else None)
        # Python 3.13 demands extensions that the certificates of older EKS clusters lack, and kubectl does not.
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._server_name = cluster.tls_server_name if cluster else None
        self._session: aiohttp.ClientSession | None = None
        self._credentials: dict[str, str] | None = None
        self._renewing = asyncio.Lock()

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    @asynccontextmanager
    async def request(
        self, method: str, target: str, content: bytes | None = None, kind: str = "", silence: float | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """`target` is an encoded path and query, `kind` is the content's type, and `silence` overrides the time-out."""
        timeout = aiohttp.ClientTimeout(
            # aiohttp has no other limit on the time that sending takes.
            total=self._timeout if content else None,
            connect=self._timeout,
            sock_read=silence or self._timeout,
            ceil_threshold=math.inf,
        )
        send = partial(
            (self._session or self._open()).request,
            method,
            URL(self._base + target, encoded=True),
            data=content,
            timeout=timeout,
            server_hostname=self._server_name,
            allow_redirects=False,
        )
        headers = {"Content-Type": kind} if content else {}
        with self._translated():
            used = self._credentials if self._credentials is not None else await self._renew(None)
            response = await send(headers=headers | used)
            if response.status == 401:
                # A token expires, and the kubelet or the exec plugin has its successor.
                await response.read()
                if (new := await self._renew(used)) != used:
                    response = await send(headers=headers | new)
            try:
                yield response
            finally:
                response.release()

    def _open(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=_Connector(self._tls, self._proxy),
            proxy=self._proxy,
            headers={"User-Agent": f"nodeyard/{__version__}"},
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_only_once],
        )
        return self._session

    async def _renew(self, refused: dict[str, str] | None) -> dict[str, str]:
        """Returns the headers that authenticate a request. Requests that were refused together share one renewal."""
        async with self._renewing:
            if self._credentials is None or self._credentials is refused:
                request = httpx2.Request("GET", "/")
                if auth := client_adapter.user_auth(self._user):
                    async with aclosing(auth.async_auth_flow(request)) as flow:
                        await anext(flow)
                value = request.headers.get("Authorization")
                self._credentials = {"Authorization": value} if value else {}
            return self._credentials

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise ClusterError(f"cannot reach the cluster at {self._server}: {_cause(error)}") from error
        except (ConfigError, OSError, ValueError) as error:
            raise ClusterError(f"cannot use the credentials for {self._server}: {error}") from error


class _Connector(aiohttp.TCPConnector):
    """Checks an HTTPS proxy against the system's authorities, where aiohttp would use the cluster's."""

    def __init__(self, tls: ssl.SSLContext, proxy: URL | None) -> None:
        super().__init__(ssl=tls, limit=0, keepalive_timeout=_IDLE_SECONDS, use_dns_cache=False)
        self._proxy_tls = httpx2.create_ssl_context() if proxy and proxy.scheme == "https" else None

    def _get_ssl_context(self, req: aiohttp.ClientRequest) -> ssl.SSLContext | None:
        # The request that goes to the proxy is the one that has none itself.
        return self._proxy_tls if self._proxy_tls and req.proxy is None else super()._get_ssl_context(req)


async def _only_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """After these errors aiohttp would repeat a PUT or a DELETE, though a write must pass the guard each time."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientError(_cause(error)) from error


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientResponseError):
        # Its own text has the URL, and a proxy's may hold a password.
        return f"{error.status} {error.message}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return str(error.certificate_error)
    if isinstance(error, aiohttp.ClientConnectorError):
        return str(error.os_error)
    return "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


def _http_url(text: str) -> URL | None:
    with suppress(ValueError):
        if (url := URL(text)).scheme in ("http", "https") and url.host:
            return url
    return None


def _proxy_for(server: URL, configured: str | None) -> URL | None:
    """Returns the kubeconfig's `proxy-url`, or else the environment's proxy unless `NO_PROXY` names the server."""
    source, text = "the kubeconfig's proxy-url", configured
    if not text:
        source, text = "the environment's proxy", select_proxy(str(server), get_environ_proxies(str(server)))
        if not text:
            return None
        text = text if "://" in text else f"http://{text}"
    if proxy := _http_url(text):
        return proxy
    # The URL is not quoted, since it may hold a password.
    raise ClusterError(
        f"{source} for {server} is not a valid http:// or https:// URL; "
        "in place of a SOCKS proxy, forward a port and set tls-server-name"
    )
