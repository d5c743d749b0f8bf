"""Runs the calls of an Executor in a resident process. Pickles name the public functions here, so they must stay."""

from __future__ import annotations

import functools
import pickle
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

from ._client import Client
from ._content import read_entry
from ._errors import ActorLostError, VersionMismatchError
from ._job import result_of
from ._pickling import LARGE
from ._resident import Done, RunningJob, awaited, current_job, failure, is_forked
from ._results import IN_FILE, MARK, PYTHON, RESULT_FILE, Format, dump_error, dump_value, head, is_call, load_value

_FORMATS: dict[bytes, Format] = {head("pickle"): "pickle", head("json"): "json"}
_KEPT_FUNCTIONS, _KEPT_VALUES = 64, 8

_functions: dict[bytes, Callable[..., Any]] = {}
_actors: dict[str, object] = {}
_stillborn: dict[str, str] = {}  # why an actor's constructor failed


def run_call(job: RunningJob) -> Done:
    format: Format = "json"
    try:
        format = _format_of(job)
        function = _load_function(job.payload[1])
        arguments = pickle.loads(job.payload[2])
        if isinstance(arguments, list):
            value = [awaited(function(*args)) for args in arguments]
        else:
            value = awaited(function(*arguments[0], **arguments[1]))
        if is_forked():
            return Done()
        result = dump_value(value, format)
        if len(result) > LARGE:
            (job.output / RESULT_FILE).write_bytes(result)
            return Done(IN_FILE)
        return Done(result)
    except BaseException as error:  # As in a process pool, sys.exit ends only the call.
        if is_forked():
            raise
        error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)  # Leave out this function.
        traceback.print_exception(error)
        return failure(error, dump_error(error, job.id, format))


def _format_of(job: RunningJob) -> Format:
    if len(job.payload) == 3 and (format := _FORMATS.get(job.payload[0])):
        return format
    words = job.args[0].split() if job.payload else []
    if len(words) == 3 and words[0] == MARK and words[1] != PYTHON:
        why = f"it was pickled by {words[1]}, and the worker runs {PYTHON}; use the same version on both"
        raise VersionMismatchError(job.id, why)
    if is_call(job.payload):
        raise VersionMismatchError(job.id, "the client has another version of the evalbroker package than the worker")
    raise ValueError("this worker runs only calls from evalbroker.Executor; use headers to keep other jobs from it")


def _load_function(data: bytes) -> Callable[..., Any]:
    function = _functions.get(data)
    if function is None:
        function = pickle.loads(data)
        # A bound method or a partial has state, which one call must not leave to the next.
        if isinstance(function, FunctionType):
            if len(_functions) >= _KEPT_FUNCTIONS:
                del _functions[next(iter(_functions))]
            _functions[data] = function
    return function


@functools.cache
def _client() -> Client:
    return Client(detach=True, connect_timeout=120)


def shared_name(sum: str) -> str:
    return f".evalbroker-{sum}"


def load_shared(sum: str, keep: bool) -> Any:
    return _load_kept(sum) if keep else _load_file(current_job().dir / shared_name(sum))


@functools.lru_cache(_KEPT_VALUES)
def _load_kept(sum: str) -> Any:
    return load_shared(sum, keep=False)


def _load_file(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def load_bytes(id: str) -> bytes:
    """Returns the result of a job that this call comes after."""
    return result_of(_client().job(id).outcome())


def load_result(id: str, format: Format) -> Any:
    """Returns the value of a call that this one comes after."""
    data = load_bytes(id)
    if data == IN_FILE:
        # The worker has fetched the output already. Only an ID that is very long or odd has another folder.
        path = current_job().inputs / id.replace("%", "%25").replace("/", "%2F") / RESULT_FILE
        data = path.read_bytes() if len(id) < 80 and path.exists() else download_result(_client(), id)
    return load_value(data, format)


def download_result(client: Client, id: str) -> bytes:
    with client._transfers.output(id) as archive:
        return read_entry(archive, RESULT_FILE)


def create_actor(name: str, factory: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
    try:
        _actors[name] = awaited(factory(*args, **kwargs))
    except BaseException as error:
        _stillborn[name] = failure(error).message
        raise


def call_actor(name: str, method: str, /, *args: Any, **kwargs: Any) -> Any:
    if name in _stillborn:
        raise ActorLostError(current_job().id, f"its constructor raised {_stillborn[name]}")
    if name not in _actors:
        raise ActorLostError(current_job().id, "the process that held its object has ended, or could not make it")
    return getattr(_actors[name], method)(*args, **kwargs)


def drop_actor(name: str) -> None:
    _actors.pop(name, None)
    _stillborn.pop(name, None)
    if not _actors:
        current_job().retire()  # Only that surely frees what the object held, such as the memory of a GPU.
