"""Jobs as futures."""

from __future__ import annotations

import asyncio
import contextlib
import warnings
from collections.abc import Generator
from concurrent.futures import CancelledError, Future, InvalidStateError
from typing import TYPE_CHECKING, Any, TypeVar

from ._errors import ApiError, Error, JobFailedError, ResultError, UnknownJobError
from ._options import decode
from ._pickling import Reference
from ._tickets import Outcome, Ticket

if TYPE_CHECKING:
    from ._client import Client

T = TypeVar("T")


class JobFuture(Future[T]):
    """The future of one job. It can be awaited, and its callbacks run on the client's thread."""

    def __init__(self, client: Client, ticket: Ticket) -> None:
        super().__init__()
        self._client = client
        self._ticket = ticket
        self._outcome: Outcome | None = None
        self._withdrawn = False
        ticket.on_end = self._end

    @property
    def id(self) -> str:
        """The job's ID."""
        return decode(self._ticket.id)

    def accepted(self) -> None:
        """Waits until the broker has stored the job, or raises why it has not."""
        self._client._engine.await_verdict(self._ticket)
        if self._ticket.refusal:
            raise self._ticket.refusal

    def result(self, timeout: float | None = None) -> T:
        self._expect()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._expect()
        return super().exception(timeout)

    def outcome(self, timeout: float | None = None) -> Outcome:
        """Waits until the job has ended. Unlike `result`, it raises nothing for a job that failed or was cancelled."""
        try:
            error = self.exception(timeout)
        except CancelledError:
            return self._outcome or Outcome(self.id, "cancelled", "", b"")
        if self._outcome is None:
            raise error or UnknownJobError(self.id, "it has no outcome")
        return self._outcome

    def cancel(self) -> bool:
        """Cancels the job, even if it is running. Once it has been sent, that takes the HTTP API."""
        if self.done():
            return self.cancelled()
        if not self._client._engine.withdraw(self._ticket):
            if not self._client.admin.urls:
                return False
            self._client._engine.await_verdict(self._ticket)
            try:
                self._client.admin.cancel(self.id)
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
                return self.cancelled()
        return self._mark_cancelled()

    def __await__(self) -> Generator[Any, None, T]:
        self._client._engine.urge(self._ticket)
        return self._wait().__await__()

    def __repr__(self) -> str:
        state = "cancelled" if self.cancelled() else "done" if self.done() else "pending"
        return f"<{type(self).__name__} {self.id} {state}>"

    async def _wait(self) -> T:
        """asyncio.wrap_future would wait for ever after a StopIteration, and would stop the loop during a cancel."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop is closed.
                loop.call_soon_threadsafe(ended.set)

        self.add_done_callback(wake)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            try:
                await asyncio.to_thread(self.cancel)
            except Error as error:
                warnings.warn(f"job {self.id} could not be cancelled, and goes on: {error}", stacklevel=2)
            raise
        if self.cancelled():
            raise asyncio.CancelledError
        return super().result()

    def _expect(self) -> None:
        if self._ticket.on_end:
            self._client._engine.check_may_wait()
            self._client._engine.urge(self._ticket)

    def _mark_cancelled(self) -> bool:
        with self._condition:
            first, self._withdrawn = not self._withdrawn, True
        cancelled = super().cancel()
        if cancelled and first:
            self.set_running_or_notify_cancel()  # Only this wakes those in wait and as_completed.
        return cancelled

    def _end(self, how: Outcome | Error) -> None:
        if isinstance(how, Error):
            self._fail(how)
            return
        self._outcome = how
        if how.state == "cancelled":
            self._mark_cancelled()
        elif how.state == "unknown":
            self._fail(UnknownJobError(how.id, how.message))
        else:
            self._resolve(how)

    def _resolve(self, outcome: Outcome) -> None:
        """Settles the future of a job that has succeeded or failed."""
        try:
            value = self._read(outcome)
        except BaseException as error:  # A call may have raised SystemExit.
            self._fail(error)
            return
        try:  # noqa: SIM105 - This runs for every job, and suppress is slow.
            self.set_result(value)
        except InvalidStateError:
            pass  # It was cancelled meanwhile.

    def _fail(self, error: BaseException) -> None:
        with contextlib.suppress(InvalidStateError):
            self.set_exception(error)

    def _read(self, outcome: Outcome) -> T:
        raise NotImplementedError


def result_of(outcome: Outcome) -> bytes:
    """Returns the whole result of a job that has succeeded."""
    if outcome.state != "succeeded":
        raise JobFailedError(outcome.id, outcome.message)
    if outcome.cut:
        raise ResultError(outcome.id, outcome.message or "it is longer than the broker's limits.result_bytes")
    return outcome.result


class Job(JobFuture[bytes], Reference):
    """A job whose result is bytes, such as what its command printed. A call that is passed it gets those."""

    def __reduce__(self) -> tuple[Any, ...]:
        from ._runner import load_bytes  # That module imports this one.

        self._note()
        return load_bytes, (self.id,)

    def _read(self, outcome: Outcome) -> bytes:
        return result_of(outcome)
