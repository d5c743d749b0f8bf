"""The future of a Python call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar, cast

from ._errors import ResultError
from ._job import JobFuture, result_of
from ._pickling import Reference
from ._results import IN_FILE, Format, load_error, load_value
from ._runner import download_result, load_result
from ._tickets import Outcome, Ticket

if TYPE_CHECKING:
    from ._client import Client

T = TypeVar("T")


class Call(JobFuture[T], Reference):
    """The future of a call. Among the arguments of another call, it becomes a dependency, and then its value."""

    def __init__(self, client: Client, ticket: Ticket, format: Format) -> None:
        super().__init__(client, ticket)
        self._format = format

    def __reduce__(self) -> tuple[Any, ...]:
        self._note()
        return load_result, (self.id, self._format)

    def _resolve(self, outcome: Outcome) -> None:
        if outcome.result == IN_FILE:
            self._client._transfers.in_background(lambda: JobFuture._resolve(self, outcome))
        else:
            super()._resolve(outcome)

    def _read(self, outcome: Outcome) -> T:
        if outcome.state == "failed":
            raise load_error(outcome, self._format)
        data = result_of(outcome)
        try:
            if data == IN_FILE:
                data = download_result(self._client, outcome.id)
            return cast(T, load_value(data, self._format))
        except Exception as error:
            raise ResultError(outcome.id, f"{type(error).__name__}: {error}") from error
