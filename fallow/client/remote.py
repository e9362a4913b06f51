"""Requests to the manager."""

import hashlib
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, BinaryIO

import msgspec
import requests
from requests.adapters import HTTPAdapter

from fallow.client.places import Login
from fallow.errors import FallowError
from fallow.wire import api, tls
from fallow.wire.api import Reply, Request, Route
from fallow.wire.files import CHUNK

_TIMEOUT = 10.0, 300.0
_SPARE_LASTS = 20.0
"""A router may drop a connection that has been quiet for longer, without a word to either end."""


class UnreachableError(FallowError):
    """The request may or may not have been carried out, and may work if it is made again."""


class RefusedError(FallowError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _PoolTrust(HTTPAdapter):
    """Trusts the pool's authority and no other."""

    def __init__(self, authority: str) -> None:
        self._context = tls.trusting(authority)
        super().__init__()

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, ssl_context=self._context, server_hostname=tls.MANAGER_NAME, **kwargs)

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The default would add the public authorities."""


class Remote:
    """For one thread."""

    def __init__(self, login: Login) -> None:
        self.login = login
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.mount("https://", _PoolTrust(login.authority))
        self._session.headers["Authorization"] = f"Bearer {login.token}"

    def close(self) -> None:
        self._session.close()

    @contextmanager
    def _request(self, method: str, path: str, data: bytes | Iterable[bytes] | None) -> Iterator[requests.Response]:
        url = f"https://{self.login.address}{path}"
        try:
            with self._session.request(method, url, data=data, timeout=_TIMEOUT, stream=True) as response:
                if response.status_code >= HTTPStatus.BAD_REQUEST:
                    raise RefusedError(response.status_code, response.text)
                yield response
        except requests.RequestException as error:
            raise UnreachableError(
                f"Cannot reach the pool's manager at {self.login.address}: {_first_cause(error)}. "
                "Check the network, or ask the pool's admin."
            ) from error

    def ask(self, route: Route[Request, Reply], request: Request) -> Reply:
        body = msgspec.msgpack.encode(request)
        if len(body) > route.limit:
            raise FallowError(f"This request takes {len(body):,} bytes, and the limit is {route.limit:,}. Split it up.")
        with self._request("POST", route.path, body) as response:
            try:
                return msgspec.msgpack.decode(response.content, type=route.reply)
            except msgspec.DecodeError as error:
                raise FallowError(f"The manager's answer cannot be read ({error}). Upgrade Fallow here.") from error

    def upload(self, cluster: int, digest: str, chunks: Iterable[bytes]) -> None:
        with self._request("PUT", api.FILE_PATH.format(cluster=cluster, digest=digest), chunks):
            pass

    def download(self, cluster: int, digest: str, file: BinaryIO) -> None:
        hasher = hashlib.sha256()
        with self._request("GET", api.FILE_PATH.format(cluster=cluster, digest=digest), None) as response:
            for chunk in response.iter_content(CHUNK):
                hasher.update(chunk)
                file.write(chunk)
        if hasher.hexdigest() != digest:
            raise FallowError("the manager's copy is damaged")


class Remotes:
    """Lends connections to threads, so that requests in quick succession share one TLS handshake."""

    def __init__(self) -> None:
        self._spare: deque[tuple[Remote, float]] = deque()

    @contextmanager
    def lend(self, login: Login) -> Iterator[Remote]:
        remote = self._take(login)
        try:
            yield remote
        except BaseException:
            remote.close()
            raise
        self._spare.append((remote, time.time()))  # the wall clock counts a laptop's sleep

    def _take(self, login: Login) -> Remote:
        while True:
            try:
                remote, since = self._spare.pop()
            except IndexError:
                return Remote(login)
            if remote.login == login and 0 <= time.time() - since < _SPARE_LASTS:
                return remote
            remote.close()


def is_passing(error: BaseException | None) -> bool:
    """Whether an error comes from the state of the pool or of the login, and not from the request."""
    while error and not isinstance(error, UnreachableError | RefusedError):
        error = error.__cause__
    if isinstance(error, RefusedError):
        return error.status >= HTTPStatus.INTERNAL_SERVER_ERROR or error.status == HTTPStatus.UNAUTHORIZED
    return error is not None


def _first_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
