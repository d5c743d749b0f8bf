"""Submitting jobs whose payloads are plain frames, and following them."""

from __future__ import annotations

import functools
import operator
import os
import secrets
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast

from ._admin import Admin, Filter, Row
from ._content import unpack
from ._engine import Engine
from ._environment import variable
from ._errors import RejectedError
from ._job import Job
from ._link import DEFAULT_BROKER, Curve, Dialer
from ._options import HasId, Options, Source, encode, id_of, to_headers
from ._tickets import Ticket
from ._transfer import Transfers

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Frame = str | bytes


class Connection(TypedDict, total=False):
    """How to reach a broker. What is left out comes from the variables of the commands."""

    url: str | Iterable[str]
    token: str
    ca_file: str | os.PathLike[str]
    server_key: str
    secret_key_file: str | os.PathLike[str]
    connect_timeout: float | None
    detach: bool


class Request:
    """One job for `Client.submit_all`, with the arguments of `Client.submit`."""

    def __init__(self, *payload: Frame, id: str | None = None, **options: Unpack[Options]) -> None:
        for frame in payload:
            if not isinstance(frame, str | bytes):
                raise TypeError(f"a frame of a payload is str or bytes, not {type(frame).__name__}")
        self.payload = [frame if isinstance(frame, bytes) else encode(frame) for frame in payload]
        self.id = id
        self.options = options


class Client:
    """A connection to a broker, or to whichever of several leads. Any number of threads may share it.

    The constructor raises UnreachableError if no broker answers within `connect_timeout`. After that, the client waits
    out any outage. What the HTTP API offers is in `admin`.
    """

    def __init__(self, broker: str | Iterable[str] | None = None, **connection: Unpack[Connection]) -> None:
        for name in connection.keys() - Connection.__annotations__.keys():
            raise TypeError(f"Client() got an unexpected keyword argument {name!r}")
        variables = os.environ
        curve = Curve.load(
            connection.get("server_key", variables.get("EVALBROKER_SERVER_KEY")),
            connection.get("secret_key_file", variables.get("EVALBROKER_SECRET_KEY_FILE")),
        )
        dialer = Dialer((variables.get("EVALBROKER_BROKER") or DEFAULT_BROKER) if broker is None else broker, curve)
        url = connection.get("url", variables.get("EVALBROKER_URL") or None)
        if url is None and list(map(str, dialer.addresses)) not in ([DEFAULT_BROKER], ["tcp://localhost:9658"]):
            url = ()  # The default URL would be another broker's.
        self.admin = Admin(url, token=connection.get("token"), ca_file=connection.get("ca_file"))
        self._detach = connection.get("detach", False)
        # A restart of the broker must not fail the job that this runs in.
        self._engine = Engine(dialer, connection.get("connect_timeout", None if self._parent() else 10))
        self._transfers = Transfers(self._engine)
        self._engine.start()
        weakref.finalize(self, self._engine.close)  # also at exit, so that what was submitted is sent

    def submit(self, *payload: Frame, id: str | None = None, **options: Unpack[Options]) -> Job:
        """Submits a job, and returns once the broker has stored it. A refusal raises RejectedError."""
        self._engine.check_may_wait()
        (job,) = self._send([Request(*payload, id=id, **options)])
        job.accepted()
        return job

    def submit_all(self, requests: Iterable[Request]) -> list[Job]:
        """Submits jobs in their order, and returns once each has its verdict.

        A rejection does not stop the rest. It is raised by that job's `accepted` and `result`.
        """
        self._engine.check_may_wait()
        jobs = self._send(requests)
        for job in jobs:
            self._engine.await_verdict(job._ticket)
        return jobs

    def submit_batch(
        self,
        name: str,
        payload: Sequence[Frame],
        each: Iterable[int] | Iterable[Mapping[str, Any]],
        **options: Unpack[Options],
    ) -> list[Job]:
        """Submits a job with the ID NAME/N for each number or each row.

        A frame that is exactly "{i}" becomes the number, and one that is exactly "{COLUMN}" that field of the row.
        """
        requests = []
        for position, item in enumerate(each):
            row = item if isinstance(item, Mapping) else None
            index = position if isinstance(item, Mapping) else operator.index(cast(int, item))
            values = {"{i}": index} | {f"{{{column}}}": value for column, value in (row or {}).items()}
            frames = [str(values.get(frame, frame)) if isinstance(frame, str) else frame for frame in payload]
            own: Options = {**options, "batch": name, "index": index, "row": row}
            requests.append(Request(*frames, id=f"{name}/{index}", **own))
        return self.submit_all(requests)

    def job(self, job: str | HasId) -> Job:
        """Follows the latest run of a job that was submitted earlier, or by someone else."""
        future = Job(self, Ticket(encode(id_of(job)), [], parent=self._parent()))
        self._engine.add([future._ticket])
        return future

    def batch(self, name: str) -> list[Job]:
        """Follows the jobs of a batch, in the order of their index or else of their arrival."""
        return [self.job(row["id"]) for row in self.admin.results(batch=name)]

    def results(self, **filter: Unpack[Filter]) -> list[Row]:
        """Returns a row for each job, which `pandas.DataFrame` takes as it is."""
        return self.admin.results(**filter)

    def logs(self, job: str | HasId, *, stderr: bool = False, attempt: int | None = None) -> bytes:
        """Returns what an attempt has written so far. The default is the latest attempt."""
        return self.admin.logs(job, stderr=stderr, attempt=attempt)

    def cancel(self, job: str | HasId, reason: str = "") -> None:
        """Ends a queued or running job."""
        self.admin.cancel(job, reason)

    def retry(self, job: str | HasId) -> Job:
        """Starts a new run of a finished job, and follows it."""
        self.admin.retry(job)
        return self.job(job)

    def put(self, source: Source) -> str:
        """Stores a file, a folder or bytes at the broker, and returns "sha256:HEX" for `file` or `stdin`."""
        return self._transfers.put(source)

    def fetch(self, job: str | HasId, folder: str | os.PathLike[str]) -> None:
        """Downloads the files that a job left. Nothing in the folder is overwritten."""
        with self._transfers.output(id_of(job)) as archive:
            unpack(archive, Path(folder))

    def close(self) -> None:
        """Sends what has been submitted, and disconnects. Accepted jobs go on, and their futures raise ClosedError."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _parent(self) -> bytes:
        """Returns the ID of the job that this process is running, if any."""
        return b"" if self._detach else variable(b"EVALBROKER_JOB_ID")

    def _send(self, requests: Iterable[Request]) -> list[Job]:
        """Sends nothing unless every request can be sent."""
        put: Any = functools.cache(self.put)  # Each file is read once.
        jobs = []
        for request in requests:
            id = f"job-{secrets.token_hex(12)}" if request.id is None else request.id
            headers = to_headers(request.options, put)
            jobs.append(Job(self, self._ticket(encode(id), headers, request.payload, fresh=request.id is None)))
        self._engine.add(job._ticket for job in jobs)
        return jobs

    def _ticket(self, id: bytes, headers: list[bytes], payload: list[bytes], fresh: bool) -> Ticket:
        parent = self._parent()
        if parent and not any(header.startswith((b"meta.parent=", b"meta.eb.parent=")) for header in headers):
            headers = [*headers, b"meta.parent=" + parent]
        ticket = Ticket(id, [b"eval", id, *headers, b"", *payload], fresh=fresh, parent=parent)
        # The broker hangs up on a very large frame, so it could not say this itself.
        limit = int(self._engine.hello["limits.frame_bytes"])
        if ticket.size > limit > 0 and (size := max(map(len, ticket.request))) > limit:
            why = f"The job has a frame of {size} bytes, and the broker takes at most {limit} (limits.frame_bytes)."
            raise RejectedError(id.decode(errors="replace"), why, "limit")
        return ticket
