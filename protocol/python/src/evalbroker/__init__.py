"""Runs commands and Python calls on a fleet of evalbroker workers, with every job stored by the broker.

    with evalbroker.Executor("tcp://broker:9658") as fleet:
        scores = list(fleet.map(score, samples))

`Client` submits jobs of any kind, `handler` makes a resident worker, and `local` starts a private fleet.
"""

from ._actor import Actor
from ._admin import Admin, Filter
from ._aio import AsyncClient
from ._call import Call
from ._client import Client, Connection, Request
from ._errors import (
    ActorLostError,
    ApiError,
    ClosedError,
    Error,
    InternalError,
    JobError,
    JobFailedError,
    RejectedError,
    RemoteError,
    RemoteTraceback,
    ResultError,
    TransferError,
    UnconfirmedError,
    UnknownJobError,
    UnreachableError,
    VersionMismatchError,
)
from ._executor import Executor
from ._job import Job
from ._local import Local, local
from ._options import Options
from ._progress import as_completed
from ._resident import Handler, RunningJob, current_job, handler
from ._tickets import Outcome

__all__ = [
    "Actor",
    "ActorLostError",
    "Admin",
    "ApiError",
    "AsyncClient",
    "Call",
    "Client",
    "ClosedError",
    "Connection",
    "Error",
    "Executor",
    "Filter",
    "Handler",
    "InternalError",
    "Job",
    "JobError",
    "JobFailedError",
    "Local",
    "Options",
    "Outcome",
    "RejectedError",
    "RemoteError",
    "RemoteTraceback",
    "Request",
    "ResultError",
    "RunningJob",
    "TransferError",
    "UnconfirmedError",
    "UnknownJobError",
    "UnreachableError",
    "VersionMismatchError",
    "as_completed",
    "current_job",
    "handler",
    "local",
]
