"""The process's side of the protocol of `evalbroker worker --resident`."""

from __future__ import annotations

import asyncio
import ctypes
import faulthandler
import io
import json
import os
import sys
import threading
import traceback
from collections.abc import Callable, Coroutine
from functools import cache, partial
from pathlib import Path
from types import CoroutineType
from typing import Any, NamedTuple, TypeVar, overload

from ._environment import Environment
from ._errors import InternalError
from ._options import decode, encode
from ._results import is_call

S = TypeVar("S")

_FROM_WORKER, _TO_WORKER = 3, 4
_MESSAGE_CHARACTERS = 2000
_writing = threading.Lock()  # A job's threads may report progress.
_current: RunningJob | None = None
_server = 0  # the ID of the process that the worker started


class Done(NamedTuple):
    """How an attempt has ended."""

    result: bytes = b""
    status: str = "OK"
    message: str = ""


class RunningJob:
    """The job that a resident process is running."""

    def __init__(self, fields: dict[str, Any], payload: list[bytes]) -> None:
        self.id: str = fields["id"]
        self.payload = payload
        self._fields = fields
        self._retire = False

    @property
    def args(self) -> list[str]:
        """The payload's frames as text."""
        return [decode(frame) for frame in self.payload]

    @property
    def attempt(self) -> int:
        """The number of this attempt, from 1."""
        return int(os.environ.get("EVALBROKER_ATTEMPT", 1))

    @property
    def dir(self) -> Path:
        """The directory that has the job's files. The job starts in it."""
        return Path(self._fields.get("dir") or os.getcwd())

    @property
    def inputs(self) -> Path:
        """The folder that has the output of each job that this one comes after."""
        return Path(os.environ["EVALBROKER_INPUTS"])

    @property
    def output(self) -> Path:
        """The folder whose contents are kept as the job's output. It is made at the first use."""
        folder = Path(os.environ["EVALBROKER_OUTPUT"])
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def stdin(self) -> bytes:
        """Reads the job's standard input."""
        return Path(self._fields["stdin"]).read_bytes() if self._fields.get("stdin") else b""

    def progress(self, *step: str) -> None:
        """Reports one step to those who watch the job."""
        if self is _current:
            _write(json.dumps({"type": "progress", "step": [str(part) for part in step]}).encode() + b"\n")

    def retire(self) -> None:
        """Asks the worker to replace this process once the job has ended."""
        self._retire = True


def current_job() -> RunningJob:
    """Returns the job that this resident process is running."""
    if _current is None:
        raise RuntimeError("no job is running in this process")
    return _current


def is_forked() -> bool:
    """Says whether this is a child that a job has forked. It must neither answer for that job nor take the next."""
    return os.getpid() != _server


def awaited(value: Any) -> Any:
    """Runs a coroutine to its end. Any other value is returned as it is."""
    return _event_loop().run_until_complete(value) if isinstance(value, CoroutineType) else value


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One loop serves every job, since an actor or a set-up may keep connections that belong to it."""
    return asyncio.new_event_loop()


def _write(data: bytes) -> None:
    with _writing:
        while data:
            data = data[os.write(_TO_WORKER, data) :]


def failure(error: BaseException, result: bytes = b"") -> Done:
    """Describes an exception as the end of an attempt."""
    message = "".join(traceback.format_exception_only(error)).strip()[:_MESSAGE_CHARACTERS]
    return Done(result, "INTERNAL_ERROR" if isinstance(error, InternalError) else "FAILED", message)


def serve(set_up: Callable[[], Callable[[RunningJob], Done]]) -> None:
    """Runs jobs with the function that `set_up` returns, until the worker has no more."""
    global _current, _server
    # A process that a job starts is not a resident one, and must not keep the pipes open.
    if os.environ.pop("EVALBROKER_RESIDENT", None) != "1":
        sys.exit("This is a resident process. Start it with: evalbroker worker --resident -- COMMAND")
    os.set_inheritable(_FROM_WORKER, False)
    os.set_inheritable(_TO_WORKER, False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # for those who follow the log
    if not faulthandler.is_enabled():
        faulthandler.enable(2)  # A crash in native code leaves a traceback in the job's log.
    _server = os.getpid()
    run = set_up()
    environment, home = Environment(), os.getcwd()
    _flush()
    _write(b'{"type":"ready"}\n')
    parse = json.JSONDecoder().raw_decode
    with open(_FROM_WORKER, "rb", buffering=1 << 16) as pipe:
        while line := pipe.readline():
            fields = parse(line.decode())[0]
            payload = [*map(pipe.read, fields.get("frames", ()))]
            if fields["type"] != "job":
                continue
            environment.switch(fields["env"])
            os.chdir(fields.get("dir", home))
            job = _current = RunningJob(fields, payload)
            done = run(job)
            if is_forked():
                return
            _current = None
            _flush()
            _write(_done_line(done, job._retire) + done.result)


def _flush() -> None:
    for name, descriptor in ("stdout", 1), ("stderr", 2):
        stream = getattr(sys, name)
        if getattr(stream, "closed", stream is None):  # Every later job that prints would fail.
            setattr(sys, name, open(descriptor, "w", buffering=1, errors="backslashreplace", closefd=False))  # noqa: SIM115
        elif hasattr(stream, "closed"):
            stream.flush()
    _c_flush()()  # What an extension has printed would otherwise reach a later job's log.


@cache
def _c_flush() -> Callable[[], object]:
    """Returns the function that flushes the C library's standard output."""
    libc = ctypes.PyDLL(None)
    return partial(libc.fflush, ctypes.c_void_p.in_dll(libc, "__stdoutp" if sys.platform == "darwin" else "stdout"))


def _done_line(done: Done, retire: bool) -> bytes:
    if done.status == "OK" and not retire:
        return b'{"type":"done","status":"OK","result":%d}\n' % len(done.result)
    fields = {"type": "done", "status": done.status, "message": done.message, "result": len(done.result)}
    return json.dumps({**fields, "retire": retire}).encode() + b"\n"


class Handler:
    """A function that runs the jobs of a resident process. Calling it calls that function."""

    def __init__(self, function: Callable[..., object], setup: Callable[[], object] | None) -> None:
        self._function = function
        self._setup = setup

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def serve(self) -> None:
        """Runs the set-up step, and then job after job until the worker ends the process."""
        serve(lambda: partial(self._run, (awaited(self._setup()),) if self._setup else ()))

    def _run(self, state: tuple[object, ...], job: RunningJob) -> Done:
        if is_call(job.payload):
            why = "this worker runs a handler, and no calls from evalbroker.Executor; use headers to keep them from it"
            return Done(status="FAILED", message=why)
        try:
            value = awaited(self._function(*state, job))
            if value is None or isinstance(value, bytes | bytearray):
                return Done(bytes(value or b""))
            return Done(encode(value if isinstance(value, str) else json.dumps(value)))
        except Exception as error:
            if is_forked():
                raise
            traceback.print_exc()
            return failure(error)


@overload
def handler(function: Callable[[RunningJob], object], /) -> Handler: ...
@overload
def handler(
    *, setup: Callable[[], Coroutine[Any, Any, S]]
) -> Callable[[Callable[[S, RunningJob], object]], Handler]: ...
@overload
def handler(*, setup: Callable[[], S]) -> Callable[[Callable[[S, RunningJob], object]], Handler]: ...
def handler(function: Callable[..., object] | None = None, /, *, setup: Callable[[], object] | None = None) -> Any:
    """Makes a resident handler of a function that takes a RunningJob.

    With `setup`, the function first takes what that has returned, once for each process. Bytes or text that it returns
    are the job's result, and any other value is written as JSON. An exception fails the job. Both functions may be
    coroutine functions.
    """
    return Handler(function, setup) if function else partial(Handler, setup=setup)
