"""The exceptions of this package."""

from __future__ import annotations


class Error(Exception):
    """The base of every error that evalbroker raises."""


class UnreachableError(Error, ConnectionError):
    """No broker answered."""


class ClosedError(Error, RuntimeError):
    """The client was closed. Jobs that the broker has accepted go on."""


class TransferError(Error):
    """A file could not be uploaded or downloaded."""


class InternalError(Error):
    """Raise this in a call or a handler to blame the worker. The broker then tries the job again."""


class ApiError(Error):
    """The HTTP API refused a request, with the HTTP status in `status`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return self.message


class JobError(Error):
    """Something went wrong with the job `id`, for the reason in `message`."""

    _what = "went wrong"

    def __init__(self, id: str, message: str) -> None:
        super().__init__(id, message)
        self.id = id
        self.message = message

    def __str__(self) -> str:
        return f"job {self.id} {self._what}: {self.message}"


class RejectedError(JobError):
    """The broker refused a job, and has not stored it. `code` is a word such as "no_worker" or "conflict"."""

    _what = "was rejected"

    def __init__(self, id: str, message: str, code: str = "") -> None:
        super().__init__(id, message)
        self.code = code


class UnconfirmedError(JobError):
    """The broker may or may not have accepted a job."""

    _what = "is unconfirmed"


class UnknownJobError(JobError):
    """The broker has no record of a job."""

    _what = "is unknown"


class JobFailedError(JobError):
    """A job has failed."""

    _what = "failed"


class ResultError(JobError):
    """A job has succeeded, but its result is cut, gone or unreadable."""

    _what = "has no usable result"


class VersionMismatchError(JobFailedError):
    """The worker runs another version of Python, and cannot load the call."""


class ActorLostError(JobFailedError):
    """An actor's object is gone, with its process or its reservation."""

    _what = "failed, as its actor is lost"


class RemoteError(JobFailedError):
    """A call raised an exception that was not rebuilt here. `type` names its class."""

    def __init__(self, id: str, message: str, type: str = "") -> None:
        super().__init__(id, message)
        self.type = type


class RemoteTraceback(Exception):  # noqa: N818 - It is never raised.
    """The `__cause__` of an exception from a call, whose text is the traceback on the worker."""
