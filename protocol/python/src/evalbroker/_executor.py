"""A concurrent.futures.Executor whose calls are jobs."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import hashlib
import itertools
import secrets
import threading
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from ._actor import Actor
from ._call import Call
from ._client import Client, Connection
from ._errors import ClosedError, Error
from ._job import JobFuture
from ._options import Options, encode, pairs, to_headers
from ._pickling import FunctionCache, Pickled, Reference, Shared, dump, dump_arguments, dump_chunk, dump_function
from ._results import Format, head
from ._runner import shared_name
from ._tickets import Ticket

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
T = TypeVar("T")


class Settings(Connection, Options, total=False):
    """How to reach the broker, and the options of every call."""


class _Session:
    """What an executor shares with the views that `options` makes of it."""

    def __init__(self, client: Client, owns_client: bool) -> None:
        self.client = client
        self.owns_client = owns_client
        self.prefix = b"call-%s-" % secrets.token_hex(8).encode()  # of every ID, so that one request cancels them all
        self.numbers = itertools.count()
        self.indexes: dict[str, Iterator[int]] = {}  # for each batch
        self.repeats: Counter[str] = Counter()  # of each call, for IDs that follow from the calls
        self.functions = FunctionCache()
        self.pending: set[Call[Any]] = set()
        self.actors: list[Actor] = []
        self.shut = False


class Executor(concurrent.futures.Executor):
    """Runs each call as a job, on workers that run `evalbroker worker --resident -- python3 -m evalbroker`.

    `broker` is an address, several for standby brokers, or a Client. With `results="json"`, nothing that comes from a
    worker is unpickled. With `resume=True` and a `batch`, a call that the batch has had before is not run again.
    """

    def __init__(
        self,
        broker: str | Iterable[str] | Client | None = None,
        *,
        results: Format = "pickle",
        resume: bool = False,
        **settings: Unpack[Settings],
    ) -> None:
        if isinstance(broker, int) or "max_workers" in settings:
            raise TypeError("Executor has no max_workers, as its workers have the slots; try evalbroker.local(slots=N)")
        if results not in ("pickle", "json"):
            raise ValueError(f'results: want "pickle" or "json", not {results!r}')
        if resume and not settings.get("batch"):
            raise ValueError("resume=True needs the name of a batch")
        options: dict[str, Any] = dict(settings)
        connection: Any = {name: options.pop(name) for name in Connection.__annotations__ if name in options}
        if isinstance(broker, Client) and connection:
            raise TypeError(f"give {', '.join(connection)} to the Client, and not to its Executor")
        client = broker if isinstance(broker, Client) else Client(broker, **connection)
        self._session = _Session(client, owns_client=client is not broker)
        self._format = results
        self._head = head(results)
        self._resume = resume
        self._set_options(options)

    @property
    def client(self) -> Client:
        """The client that sends the calls, for logs, retries and all else."""
        return self._session.client

    def options(self, **options: Unpack[Options]) -> Self:
        """Returns this executor with other options for its calls, as in `fleet.options(priority=5).submit(f)`."""
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        view._set_options(self._options | options)
        return view

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Call[T]:
        """Returns the future of `fn(*args, **kwargs)` at once. A rejection is raised by that future."""
        call = self._prepare(self._session.functions.dump(fn), dump_arguments(args, kwargs))
        self._start([call])
        return call

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """Submits `fn` for each item, and yields the values in order.

        `chunksize` calls run as one job. With `buffersize`, only that many jobs are ahead of the values that were read.
        """
        if chunksize < 1 or (buffersize is not None and buffersize < 1):
            raise ValueError("chunksize and buffersize must be at least 1")
        deadline = None if timeout is None else time.monotonic() + timeout
        group = b"%d-" % next(self._session.numbers)
        jobs = self._submit_each(dump_function(fn), zip(*iterables, strict=False), chunksize, group)
        calls: deque[Call[Any]] = deque()
        try:
            for call in itertools.islice(jobs, buffersize):
                calls.append(call)
        except BaseException:
            self._abandon(calls, group)
            raise
        values = self._collect(calls, jobs, deadline, group)
        return values if chunksize == 1 else (value for chunk in values for value in chunk)

    def put(self, value: T) -> T:
        """Pickles a large value once, and returns a stand-in to pass to any number of calls.

        A process gives the same object to each of them, so they must not change it.
        """
        return cast(T, Shared(dump(value), keep=True))

    def actor(self, factory: Callable[..., object], /, *args: Any, **kwargs: Any) -> Actor:
        """Reserves a slot, and makes `factory(*args, **kwargs)` there. It takes the HTTP API."""
        actor = Actor(self, factory, args, kwargs)
        self._session.actors.append(actor)
        return actor

    def attach(self) -> list[Call[Any]]:
        """Returns the futures of the calls in this executor's batch, in their order. It takes the HTTP API."""
        if not self._batch:
            raise ValueError("attach needs the name of a batch: Executor(..., batch=NAME)")
        rows = self.client.results(batch=self._batch)
        indexes = [row["index"] for row in rows if isinstance(row["index"], int)]
        self._session.indexes[self._batch] = itertools.count(max(indexes, default=-1) + 1)
        tickets = [Ticket(encode(row["id"]), [], parent=self.client._parent()) for row in rows]
        calls: list[Call[Any]] = [Call(self.client, ticket, self._format) for ticket in tickets]
        self._start(calls)
        return calls

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Takes no more calls, and disconnects once all have ended. `cancel_futures` also ends those that run."""
        self._session.shut = True
        if self.client._engine.is_forked():
            return  # The calls and the actors are the parent's.
        if cancel_futures:
            self._cancel(self._session.pending.copy(), b"")
        if wait:
            self._wind_up()
        else:
            threading.Thread(target=self._wind_up, name="evalbroker-shutdown").start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._give_up()
        self.shutdown()

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_worker, (self._format, tuple(pairs(self._options.get("headers") or ())))

    def _set_options(self, options: dict[str, Any]) -> None:
        self._options = options
        self._batch: str | None = options.get("batch")
        self._headers = to_headers(options | {"once": True} if self._resume else options, self.client.put)

    def _prepare(self, function: Pickled, arguments: Pickled, group: bytes = b"", kind: Any = Call) -> Call[Any]:
        session, headers = self._session, self._headers
        if function.references or arguments.references:
            headers = headers + self._ties(function.references + arguments.references)
        payload = [self._head, function.data, arguments.data]
        if self._resume:
            digest = hashlib.sha256(repr((headers, payload)).encode()).hexdigest()[:24]
            session.repeats[digest] += 1
            id = encode(f"{self._batch}/{digest}-{session.repeats[digest]}")
        else:
            id = b"%s%s%d" % (session.prefix, group, next(session.numbers))
            if self._batch and "index" not in self._options:
                index = next(session.indexes.setdefault(self._batch, itertools.count()))
                headers = [*headers, b"meta.eb.index=%d" % index]
        ticket = session.client._ticket(id, headers, payload, fresh=not self._resume)
        return cast("Call[Any]", kind(session.client, ticket, self._format))

    def _ties(self, references: tuple[Reference, ...]) -> list[bytes]:
        """Returns the headers for the calls and the files that a call refers to, and uploads the files."""
        headers = []
        for reference in references:
            if isinstance(reference, Shared):
                if not self.client._transfers.has(reference._sum):
                    self.client.put(reference._pickled.data)
                headers.append(f"meta.eb.file={shared_name(reference._sum)}=sha256:{reference._sum}".encode())
            elif isinstance(reference, JobFuture):
                if reference._client is not self.client:
                    reference.accepted()  # Only one connection keeps the order.
                headers.append(b"meta.after=" + reference._ticket.id)
        return list(dict.fromkeys(headers))

    def _start(self, calls: list[Call[Any]]) -> None:
        session = self._session
        if session.shut:
            raise ClosedError("cannot schedule new futures after shutdown")
        session.client._engine.add([call._ticket for call in calls])
        for call in calls:
            session.pending.add(call)
            call.add_done_callback(session.pending.discard)

    def _submit_each(
        self, function: Pickled, items: Iterator[tuple[Any, ...]], chunksize: int, group: bytes
    ) -> Iterator[Call[Any]]:
        if chunksize == 1:
            arguments = (dump_arguments(args, {}) for args in items)
        else:
            arguments = (dump_chunk(chunk) for chunk in iter(lambda: list(itertools.islice(items, chunksize)), []))
        for pickled in arguments:
            call = self._prepare(function, pickled, group)
            self._start([call])
            yield call

    def _collect(
        self, calls: deque[Call[Any]], more: Iterator[Call[Any]], deadline: float | None, group: bytes
    ) -> Generator[Any, None, None]:
        try:
            while calls:
                value = calls[0].result(None if deadline is None else deadline - time.monotonic())
                calls.popleft()
                if call := next(more, None):
                    calls.append(call)
                yield value
        finally:
            self._abandon(calls, group)

    def _abandon(self, calls: Iterable[Call[Any]], group: bytes) -> None:
        """Gives up calls whose values no one will read. Those of a batch go on, for `attach`."""
        if not self._batch:
            self._cancel(calls, group)
        self._session.pending.difference_update(calls)

    def _cancel(self, calls: Iterable[Call[Any]], group: bytes) -> None:
        engine, admin = self.client._engine, self.client.admin
        if engine.is_forked():
            return
        live = [call for call in calls if not call.done()]
        sent = [call for call in live if not engine.withdraw(call._ticket)]
        own = [call for call in sent if call._ticket.id.startswith(self._session.prefix)]
        try:
            for call in sent:
                engine.await_verdict(call._ticket)
            if own:
                admin.cancel_all("Its executor gave it up.", id=(self._session.prefix + group).decode() + "*")
            for call in set(sent).difference(own):
                call.cancel()
        except Error as error:
            warnings.warn(f"{len(sent)} calls could not be cancelled, and go on: {error}", stacklevel=3)
        for call in live:
            call._mark_cancelled()

    def _wind_up(self) -> None:
        session = self._session
        try:
            for call in session.pending.copy():
                with contextlib.suppress(concurrent.futures.CancelledError):
                    call.exception()
            while session.actors:
                session.actors.pop().close()
        except KeyboardInterrupt:
            self._give_up()
            raise
        finally:
            if session.owns_client:
                session.client.close()

    def _give_up(self) -> None:
        """Leaves nothing to wait for, after Ctrl-C."""
        while self._session.actors:
            self._session.actors.pop()._give_up()
        self._abandon(self._session.pending.copy(), b"")


class _WorkerExecutor(Executor):
    """What an executor becomes when it is passed to a call. It lives as long as the process."""

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        pass


@functools.cache
def _in_worker(format: Format, headers: tuple[str, ...]) -> Executor:
    return _WorkerExecutor(results=format, headers=headers)
