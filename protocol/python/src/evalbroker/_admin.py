"""The broker's HTTP API. Answers are its JSON, as dicts."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

from ._errors import UnreachableError
from ._http import Http
from ._link import read_secret, split_list
from ._options import Duration, HasId, Pairs, duration, id_of, moment, pairs

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_URL = "http://127.0.0.1:9659"

Row = dict[str, Any]


class Filter(TypedDict, total=False):
    """Picks the jobs that meet every field. In `id`, a * is any text."""

    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    id: str
    tenant: str
    class_: str
    batch: str
    worker: str
    headers: Pairs
    since: datetime | str
    until: datetime | str
    after: str
    exit_code: int
    signal: int
    ended_by: str


def _fields(given: Mapping[str, Any], headers_key: str = "header") -> Row:
    fields = {key.rstrip("_"): moment(value) if isinstance(value, datetime) else value for key, value in given.items()}
    for key, value in fields.items():
        if value is None or value == "":
            raise ValueError(f"the filter's {key} is empty; leave it out to match every job")
    if "headers" in fields:
        fields[headers_key] = pairs(fields.pop("headers"))
    return fields


class Admin:
    """Reads and operates a broker, as the operator commands do.

    `url` is one address or several, for standby brokers. It and `token` default to the variables of the commands.
    """

    def __init__(
        self,
        url: str | Iterable[str] | None = None,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        if url is None:
            url = os.environ.get("EVALBROKER_URL") or DEFAULT_URL
        if token is None:
            file = os.environ.get("EVALBROKER_HTTP_TOKEN_FILE")
            token = os.environ.get("EVALBROKER_HTTP_TOKEN") or (read_secret(file) if file else "")
        self.urls = split_list(url)
        self._http = Http(self.urls, token.strip(), ca_file)

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> Row:
        """Calls any route under /api/v1 that answers in JSON, such as `request("GET", "/tenants")`."""
        return cast(Row, self._http.call(method, path, query, body))

    def _pages(self, what: str, query: Mapping[str, Any]) -> Iterator[Row]:
        cursor = None
        while True:
            page = self.request("GET", f"/{what}", **query, limit=1000, cursor=cursor)
            yield from page[what]
            if not (cursor := page.get("next")):
                return

    def overview(self) -> Row:
        """Counts the jobs, workers and reports."""
        return self.request("GET", "/overview")

    def jobs(self, **filter: Unpack[Filter]) -> Iterator[Row]:
        """Lists jobs: the oldest first if they are queued or running, and otherwise the newest first."""
        return self._pages("jobs", _fields(filter))

    def job(self, job: str | HasId) -> Row:
        """Describes the latest run of an ID, with its attempts, its progress and why it waits."""
        return self.request("GET", "/jobs/-", id=id_of(job))

    def results(self, **filter: Unpack[Filter]) -> list[Row]:
        """Returns a row for each job, which `pandas.DataFrame` takes as it is."""
        with self._http.open("GET", "/results", {**_fields(filter), "format": "jsonl"}) as response:
            rows = [json.loads(line) for line in response if line.endswith(b"\n")]
            expected, forgotten = (int(response.headers[f"Evalbroker-{name}"]) for name in ("Rows", "Forgotten"))
        if len(rows) != expected:
            raise UnreachableError(f"the table broke off after {len(rows)} of {expected} rows")
        if forgotten:
            warnings.warn(f"{forgotten} jobs have no row, as the broker's history has forgotten them", stacklevel=2)
        return rows

    def logs(self, job: str | HasId, *, stderr: bool = False, attempt: int | None = None) -> bytes:
        """Returns what an attempt has written so far. The default is the latest attempt."""
        return b"".join(self._log(job, stderr, attempt, None))

    def follow_logs(self, job: str | HasId, *, stderr: bool = False, attempt: int | None = None) -> Iterator[bytes]:
        """Yields what an attempt writes, until it ends."""
        return self._log(job, stderr, attempt, "true")

    def _log(self, job: str | HasId, stderr: bool, attempt: int | None, follow: str | None) -> Iterator[bytes]:
        query = {"id": id_of(job), "stream": "stderr" if stderr else "stdout", "attempt": attempt, "follow": follow}
        with self._http.open("GET", "/jobs/-/logs", query) as response:
            while chunk := response.read1(1 << 16):
                yield chunk

    def cancel(self, job: str | HasId, reason: str = "") -> None:
        """Ends a queued or running job."""
        self.request("POST", "/jobs/-/cancel", {"reason": reason}, id=id_of(job))

    def cancel_all(self, reason: str = "", **filter: Unpack[Filter]) -> int:
        """Cancels every live job that matches, and returns their number."""
        body = {"filter": _fields(filter, "headers"), "reason": reason}
        return int(self.request("POST", "/jobs/cancel", body)["count"])

    def retry(self, job: str | HasId) -> None:
        """Starts a new run of a finished job."""
        self.request("POST", "/jobs/-/retry", id=id_of(job))

    def retry_all(self, **filter: Unpack[Filter]) -> int:
        """Retries every failed or cancelled job that matches, and returns the number of new runs."""
        tally = self.request("POST", "/jobs/retry", {"filter": _fields(filter, "headers")})
        if tally.get("skipped"):
            warnings.warn(f"{tally['skipped']} jobs were not retried. {tally['reason']}", stacklevel=2)
        return int(tally["count"])

    def set_priority(self, job: str | HasId, priority: int) -> None:
        """Changes the priority of a queued job."""
        self.request("POST", "/jobs/-/priority", {"priority": priority}, id=id_of(job))

    def batches(self) -> Iterator[Row]:
        """Lists the batches, those with live jobs first."""
        return self._pages("batches", {})

    def batch(self, name: str) -> Row:
        """Counts a batch's jobs: total, queued, running, succeeded, failed and cancelled."""
        return self.request("GET", "/batches/-", name=name)

    def workers(self, state: str | None = None) -> Iterator[Row]:
        """Lists workers by name."""
        return self._pages("workers", {"state": state})

    def drain(self, worker: str) -> None:
        """Lets a worker finish its jobs, and gives it no more."""
        self.request("POST", "/workers/-/drain", name=worker)

    def pause(self) -> None:
        """Stops dispatch. Jobs are still accepted."""
        self.request("POST", "/pause")

    def resume(self, worker: str | None = None) -> None:
        """Lifts a worker's drain or quarantine. With no worker, it ends a pause."""
        self.request("POST", "/resume" if worker is None else "/workers/-/resume", name=worker)

    def freeze(self) -> None:
        """Rejects new jobs. Queued ones still run."""
        self.request("POST", "/freeze")

    def unfreeze(self) -> None:
        """Accepts new jobs again."""
        self.request("POST", "/unfreeze")

    def reserve(
        self, name: str, *, worker: str = "", headers: Pairs = (), needs: Pairs = (), ttl: Duration = 60
    ) -> Row:
        """Sets aside a worker, or one slot and `needs` of it. The answer has the `token`."""
        amounts = dict(pair.split("=", 1) for pair in pairs(needs))
        body = {"name": name, "worker": worker, "headers": pairs(headers), "needs": amounts, "ttl": duration(ttl)}
        return self.request("POST", "/reservations", body)

    def renew(self, name: str, token: str) -> None:
        """Starts a reservation's time again."""
        self.request("POST", "/reservations/-/renew", {"token": token}, name=name)

    def release(self, name: str, token: str) -> None:
        """Ends a reservation. Its queued jobs fail."""
        self.request("POST", "/reservations/-/release", {"token": token}, name=name)

    def usage(self, **flags: Any) -> Row:
        """Says what a period has used. It takes the flags of `evalbroker usage`."""
        return self.request("GET", "/usage", **_fields(flags))

    def plan(self, **flags: Any) -> Row:
        """Says how many workers a period needs. It takes the flags of `evalbroker plan`."""
        return self.request("GET", "/plan", **_fields(flags))

    def events(self, job: str | HasId | None = None, topic: Literal["jobs", "workers"] | None = None) -> Iterator[Row]:
        """Yields events from the first `next` on, until the broker stops."""
        with self._http.open("GET", "/events", {"job": id_of(job) if job else None, "topic": topic}) as response:
            for line in response:
                if line.startswith(b"data:"):
                    yield json.loads(line[5:])

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Saves a copy of the store, which only its owner may read. Nothing is overwritten."""
        with tempfile.NamedTemporaryFile(dir=Path(path).parent, prefix=".evalbroker-backup-") as file:
            with self._http.open("GET", "/backup") as response:
                shutil.copyfileobj(response, file)
                if response.length:
                    raise UnreachableError("the backup broke off")
            file.flush()
            os.fsync(file.fileno())
            os.link(file.name, path)
