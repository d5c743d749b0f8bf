"""Requests to the HTTP API of whichever broker leads. No redirect is followed, and no request is sent twice."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import ssl
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from ._errors import ApiError, UnreachableError

_CONNECT_SECONDS = 5


class Http:
    def __init__(self, urls: list[str], token: str | None, ca_file: str | os.PathLike[str] | None) -> None:
        for url in urls:
            if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
                raise ValueError(f"url {url!r}: want http://HOST:PORT or https://HOST:PORT")
        if token and not (token.isascii() and token.isprintable()):
            raise ValueError("token: want the token alone, as one line")
        self.urls = urls
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        secure = any(urlsplit(url).scheme == "https" for url in urls)
        self._tls = ssl.create_default_context(cafile=ca_file) if secure else None

    def call(self, method: str, path: str, query: Mapping[str, Any] | None = None, body: Any = None) -> Any:
        with self.open(method, path, query, body) as response:
            return json.load(response)

    @contextlib.contextmanager
    def open(
        self, method: str, path: str, query: Mapping[str, Any] | None = None, body: Any = None
    ) -> Iterator[http.client.HTTPResponse]:
        """Yields a successful answer. Fields of the query that are None are left out."""
        fields = urlencode({key: value for key, value in (query or {}).items() if value is not None}, doseq=True)
        target = f"/api/v1{path}?{fields}" if fields else f"/api/v1{path}"
        data = None if body is None else json.dumps(body).encode()
        with self._exchange(self._leader(), method, target, data, None) as response:
            if response.status >= 300:
                raise ApiError(response.status, _explain(response))
            yield response

    def _leader(self) -> str:
        if not self.urls:
            raise UnreachableError("this needs the broker's HTTP API: give url=, or set EVALBROKER_URL")
        if len(self.urls) == 1:
            return self.urls[0]
        failures = []
        for url in self.urls:
            try:
                with self._exchange(url, "GET", "/leader", None, _CONNECT_SECONDS) as response:
                    if response.status == 200:
                        return url
                    failures.append(f"{url}: it does not lead")
            except UnreachableError as error:
                failures.append(str(error))
        raise UnreachableError(f"no broker leads: {'; '.join(failures)}")

    @contextlib.contextmanager
    def _exchange(
        self, url: str, method: str, target: str, data: bytes | None, timeout: float | None
    ) -> Iterator[http.client.HTTPResponse]:
        parts = urlsplit(url)
        if parts.scheme == "https":
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                parts.netloc, timeout=_CONNECT_SECONDS, context=self._tls
            )
        else:
            connection = http.client.HTTPConnection(parts.netloc, timeout=_CONNECT_SECONDS)
        try:
            connection.connect()
            connection.sock.settimeout(timeout)
            connection.request(method, parts.path.rstrip("/") + target, data, self._headers)
            with connection.getresponse() as response:
                yield response
        except (OSError, http.client.HTTPException) as error:
            raise UnreachableError(f"{url}: {error}") from error
        finally:
            connection.close()


def _explain(response: http.client.HTTPResponse) -> str:
    try:
        return str(json.loads(response.read(1 << 16))["error"])
    except (ValueError, KeyError, TypeError):
        return f"HTTP status {response.status}, which may come from a proxy"
