"""The form of a call's job, which its client and its worker must agree on.

The payload has three frames: a head, the pickled function, and the pickled arguments. The result is a pickle or JSON,
as the head asks, or else IN_FILE. The result of a call that raised is always a JSON object.
"""

from __future__ import annotations

import base64
import contextlib
import copy
import json
import pickle
import sys
import traceback
from types import FunctionType
from typing import Any, Literal

from . import _errors
from ._pickling import LARGE, dumps
from ._tickets import Outcome

Format = Literal["pickle", "json"]

PYTHON = f"{sys.implementation.name}-{sys.version_info.major}.{sys.version_info.minor}"
MARK = "evalbroker-call/1"
IN_FILE = b"@output"  # The value is in this file of the job's output:
RESULT_FILE = "evalbroker-result"
_TEXT_CHARACTERS = 4000
_OWN_ERRORS: dict[str, type[_errors.JobFailedError]] = {
    error.__name__: error for error in (_errors.VersionMismatchError, _errors.ActorLostError)
}


def head(format: Format) -> bytes:
    return f"{MARK} {PYTHON} {format}".encode()


def is_call(payload: list[bytes]) -> bool:
    """Says whether a job comes from an Executor, of any version."""
    return bool(payload) and payload[0].startswith(b"evalbroker-call/")


def dump_value(value: object, format: Format) -> bytes:
    return dumps(value) if format == "pickle" else json.dumps(value).encode()


def load_value(data: bytes, format: Format) -> Any:
    return pickle.loads(data) if format == "pickle" else json.loads(data)


def dump_error(error: BaseException, job_id: str, format: Format) -> bytes:
    fields = {"type": type(error).__name__, "traceback": _shortened("".join(traceback.format_exception(error)))}
    if type(error) in _OWN_ERRORS.values() and isinstance(error, _errors.JobError) and error.id == job_id:
        fields["reason"] = error.message
    elif format == "pickle":
        with contextlib.suppress(Exception):  # The client then raises a RemoteError.
            if len(data := dumps(error if _survives_pickle(error) else _WithoutInit(error))) <= LARGE // 2:
                fields["pickle"] = base64.b64encode(data).decode()
    return json.dumps(fields).encode()


def _survives_pickle(error: BaseException) -> bool:
    """Pickle calls the class with the exception's `args`, which fails or garbles it if `__init__` takes others."""
    if isinstance(type(error).__reduce__, FunctionType) or not isinstance(type(error).__init__, FunctionType):
        return True
    try:
        return str(copy.copy(error)) == str(error)
    except Exception:
        return False


class _WithoutInit:
    """Is unpickled as an exception, with no call of its class's own `__init__`."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        reduced: Any = self._error.__reduce__()  # the class, its arguments, and maybe its attributes
        return rebuild_error, reduced[:2], *reduced[2:]


def rebuild_error(kind: Any, args: tuple[Any, ...]) -> Any:
    """Pickles name this function, so it must stay."""
    built_in: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error = built_in.__new__(kind, *args)
    built_in.__init__(error, *args)
    return error


def _shortened(text: str) -> str:
    if len(text) <= 2 * _TEXT_CHARACTERS:
        return text
    return f"{text[:_TEXT_CHARACTERS]}\n[The job's log has the middle of this.]\n{text[-_TEXT_CHARACTERS:]}"


def load_error(outcome: Outcome, format: Format) -> BaseException:
    """Returns the exception for a call that has failed. With JSON, it unpickles nothing."""
    try:
        fields = json.loads(outcome.result)
        name, text = str(fields["type"]), str(fields["traceback"])
    except (ValueError, KeyError, TypeError):  # It did not raise: it crashed, timed out or never ran.
        return _errors.JobFailedError(outcome.id, outcome.message)
    if name in _OWN_ERRORS and "reason" in fields:
        return _OWN_ERRORS[name](outcome.id, str(fields["reason"]))
    error: BaseException = _errors.RemoteError(outcome.id, outcome.message, name)
    if format == "pickle" and "pickle" in fields:
        with contextlib.suppress(Exception):  # Its class is unknown here, or cannot be rebuilt from its args.
            if isinstance(rebuilt := pickle.loads(base64.b64decode(fields["pickle"])), BaseException):
                error = rebuilt
    error.__cause__ = _errors.RemoteTraceback(f"in job {outcome.id}:\n{text.rstrip()}")
    return error
