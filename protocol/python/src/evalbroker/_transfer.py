"""Uploads to the broker's file store, and downloads of outputs from whoever holds them."""

from __future__ import annotations

import contextlib
import hashlib
import http.client
import os
import re
import ssl
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import IO, NamedTuple

from ._content import content_of
from ._engine import Engine
from ._errors import TransferError
from ._link import Address
from ._options import Source, decode, encode

_CHUNK = 256 << 10
_STOPPING_PAUSE_SECONDS = 0.2
_CONNECT_SECONDS, _STALL_SECONDS = 5, 60
_PAUSES = (0.25, 0.5, 1, 2, 4, 8)  # between tries at a file store that cannot be reached
_REMEMBERED_SECONDS, _REMEMBERED_FILES = 60, 10_000
_MOST_DOWNLOADS = 4
_CHECKSUM = re.compile(r"sha256:[0-9a-fA-F]{64}")


class _AwayError(Exception):
    """A failure that another address, or a newer ticket, may mend."""


class _Grant(NamedTuple):
    address: Address
    pin: str
    ticket: str


class _Response(http.client.HTTPResponse):
    def _read_status(self) -> tuple[str, int, str]:
        # A long upload gets "102 Processing" as a sign of life, and http.client passes over only 100.
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, http.client.CONTINUE if status == http.client.PROCESSING else status, reason


@contextlib.contextmanager
def _request(grant: _Grant, method: str, sum: str, body: IO[bytes] | None = None) -> Iterator[http.client.HTTPResponse]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # The pin takes the place of a chain.
    connection = http.client.HTTPSConnection(
        grant.address.host, grant.address.port, timeout=_CONNECT_SECONDS, context=context, blocksize=_CHUNK
    )
    connection.response_class = _Response
    headers = {"Authorization": f"Bearer {grant.ticket}"}
    if body:
        headers["Content-Length"] = str(body.seek(0, os.SEEK_END))
        body.seek(0)
    try:
        connection.connect()
        if hashlib.sha256(connection.sock.getpeercert(binary_form=True) or b"").hexdigest() != grant.pin:
            raise _AwayError(f"{grant.address}: its certificate is not the one that the broker named")
        connection.sock.settimeout(_STALL_SECONDS)
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):  # A refusal may come before the body has left.
            connection.request(method, f"/outputs/{sum}", body, headers)
        with connection.getresponse() as response:
            yield response
    except (OSError, http.client.HTTPException) as error:
        raise _AwayError(f"{grant.address}: {error}") from error
    finally:
        connection.close()


def _refusal(response: http.client.HTTPResponse) -> str:
    """The reason that a refusal gives, as one line that is safe to print."""
    words = "".join(c if c.isprintable() else " " for c in decode(response.read(500))).split()
    return " ".join(words) or f"refused with HTTP status {response.status} and no reason"


def _digest(content: IO[bytes]) -> str:
    digest = hashlib.sha256()
    content.seek(0)
    while chunk := content.read(_CHUNK):
        digest.update(chunk)
    return digest.hexdigest()


class Transfers:
    """Moves files over TLS, with the grants that come from an engine's broker."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._stored: dict[str, float] = {}  # when the broker last said that it has each checksum
        self._downloads: deque[Callable[[], None]] = deque()
        self._downloaders = 0
        self._lock = threading.Lock()

    def in_background(self, download: Callable[[], None]) -> None:
        """Runs a download on one of a few threads. A thread pool would refuse it once the main thread has ended."""
        with self._lock:
            self._downloads.append(download)
            if self._downloaders < _MOST_DOWNLOADS:
                self._downloaders += 1
                threading.Thread(target=self._work_off, name="evalbroker-download", daemon=True).start()

    def _work_off(self) -> None:
        while True:
            with self._lock:
                if not self._downloads:
                    self._downloaders -= 1
                    return
                download = self._downloads.popleft()
            download()

    def put(self, source: Source) -> str:
        """Uploads what the broker does not have yet, and returns "sha256:HEX"."""
        if isinstance(source, str) and _CHECKSUM.fullmatch(source):
            return source.lower()
        hello = self._engine.hello
        if "files.refusal" in hello or "files.address" not in hello:
            raise TransferError(hello.get("files.refusal", "this broker has no file store"))
        with content_of(source, int(hello.get("files.max_bytes", 0))) as content:
            sum = _digest(content)
            if not self.has(sum):
                self._upload(sum, content)
                if len(self._stored) >= _REMEMBERED_FILES:
                    self._stored.clear()
                self._stored[sum] = time.monotonic()
        return f"sha256:{sum}"

    def has(self, sum: str) -> bool:
        """Says whether the broker had a file a moment ago."""
        return sum in self._stored and time.monotonic() - self._stored[sum] < _REMEMBERED_SECONDS

    def _upload(self, sum: str, content: IO[bytes]) -> None:
        for pause in (*_PAUSES, 0):
            self._engine.await_connection()
            failures = []
            for grant in self._store_grants(self._engine.hello):
                try:
                    return self._upload_to(grant, sum, content)
                except _AwayError as error:
                    failures.append(str(error))
            time.sleep(pause)
        raise TransferError(f"cannot reach the broker's file store at {'; '.join(failures)}")

    @staticmethod
    def _upload_to(grant: _Grant, sum: str, content: IO[bytes]) -> None:
        with _request(grant, "HEAD", sum) as response:
            if response.status == 200:
                return
        with _request(grant, "PUT", sum, content) as response:
            if response.status in (401, 403) or (response.status >= 500 and response.status != 507):
                raise _AwayError(f"{grant.address}: {_refusal(response)}")
            if response.status >= 300:
                raise TransferError(f"the broker's file store refused the file: {_refusal(response)}")

    def _store_grants(self, hello: Mapping[str, str]) -> list[_Grant]:
        """The broker may not know by what name others reach it, so the host that was dialled comes first."""
        host, _, port = hello["files.address"].rpartition(":")
        hosts = dict.fromkeys([self._engine.address.host, host.strip("[]")])
        return [
            _Grant(Address(host, int(port)), hello["files.pin"], hello["files.ticket"])
            for host in hosts
            if host not in ("", "0.0.0.0", "::")
        ]

    @contextlib.contextmanager
    def output(self, id: str) -> Iterator[IO[bytes]]:
        """Downloads the archive of a job's output to a temporary file, and checks it."""
        while (located := self._engine.locate(encode(id)))[5:] == [b"later=true"]:
            time.sleep(_STOPPING_PAUSE_SECONDS)  # The job is still being stopped, and may leave an output.
        _, _, _, output, reason, *frames = map(decode, located)
        failures = []
        with tempfile.TemporaryFile() as archive:
            for grant in self._holders(frames):
                try:
                    self._download(grant, output, archive)
                except _AwayError as error:
                    failures.append(str(error))
                    continue
                archive.seek(0)
                yield archive
                return
        raise TransferError(f"the output of job {id}: {'; '.join(failures) or reason}")

    def _holders(self, frames: list[str]) -> Iterator[_Grant]:
        hello = self._engine.hello
        for address, pin, ticket in zip(frames[::3], frames[1::3], frames[2::3], strict=False):
            if pin == hello.get("files.pin"):
                yield from (grant._replace(ticket=ticket) for grant in self._store_grants(hello))
            else:
                yield _Grant(Address.parse(address), pin, ticket)

    @staticmethod
    def _download(grant: _Grant, output: str, archive: IO[bytes]) -> None:
        sum, size = output.split(":")
        archive.seek(0)
        archive.truncate()
        with _request(grant, "GET", sum) as response:
            if response.status != 200:
                raise _AwayError(f"{grant.address}: {_refusal(response)}")
            while chunk := response.read(min(_CHUNK, int(size) - archive.tell())):
                archive.write(chunk)
        if _digest(archive) != sum:
            raise _AwayError(f"{grant.address}: the transfer broke off, or its copy is damaged")
