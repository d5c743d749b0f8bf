"""The thread that owns a client's connection, and the ways in which other threads reach it."""

from __future__ import annotations

import contextlib
import logging
import os
import random
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial

from ._errors import ClosedError, Error, UnconfirmedError, UnreachableError
from ._link import NO_DATABASE, Address, Dialer, Link, LostError
from ._options import decode
from ._tickets import Submissions, Ticket, Waits
from ._wire import Message

log = logging.getLogger("evalbroker")

_TICK_SECONDS = 3.0  # between renewals of the waits, which the broker forgets after 10 s
_SILENT_TICKS = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.025, 1.0


class _Bell:
    """Wakes the engine. It costs a system call only while the engine sleeps."""

    def __init__(self) -> None:
        self.descriptor, self._button = os.pipe()
        os.set_blocking(self.descriptor, False)
        self.armed = False
        self._rung = False

    def ring(self) -> None:
        if self.armed:
            self.armed = False
            os.write(self._button, b"!")
            self._rung = True

    def clear(self, surely: bool) -> None:
        self.armed = False
        if self._rung or surely:
            self._rung = False
            with contextlib.suppress(BlockingIOError):
                os.read(self.descriptor, 4096)

    def __del__(self) -> None:
        os.close(self.descriptor)
        os.close(self._button)


class Engine:
    """Keeps a connection to a broker through any outage, and moves tickets over it.

    A ticket's `on_end` is called on the engine's thread, so it must not wait for the engine.
    """

    def __init__(self, dialer: Dialer, patience: float | None) -> None:
        self.address: Address = dialer.addresses[0]
        self.hello: dict[str, str] = {}
        self._dialer = dialer
        self._patience = patience
        self._bell = _Bell()
        self._outbox: list[Message] = []
        self._waits = Waits(self._outbox)
        self._submissions = Submissions(self._outbox, self._waits)
        self._locating: dict[bytes, list[Future[Message]]] = {}
        self._tasks: deque[Callable[[], None]] = deque()
        self._changed = threading.Condition()  # Verdicts have come, or the engine has connected or stopped.
        self._listeners = 0
        self._closing = self._connected = False
        self._owner = os.getpid()
        self._stopped: Error | None = None
        self._handlers: dict[bytes, Callable[[Message], None]] = {
            b"accept": self._submissions.on_accept,
            b"reject": self._on_reject,
            b"state": self._submissions.on_state,
            b"outcome": self._waits.on_outcome,
            b"ended": self._waits.on_ended,
            b"located": self._on_located,
        }
        self._thread = threading.Thread(target=self._run, name="evalbroker", daemon=True)

    def start(self) -> None:
        """Returns once a broker has answered."""
        self._thread.start()
        try:
            self._wait_until(lambda: bool(self.hello))
        except BaseException:
            self.close(wait=False)
            raise

    def await_connection(self) -> None:
        """Waits out an outage. On the engine's thread, or once it has stopped, it returns at once."""
        if not self._connected and not self.is_own_thread():
            self._wait_until(lambda: self._connected or self._stopped is not None)

    def add(self, tickets: Iterable[Ticket]) -> None:
        self._refuse_fork()
        with self._changed:
            if self._closing:
                raise ClosedError("the client is closed")
            self._submissions.unsent.extend(tickets)
        self._bell.ring()

    def withdraw(self, ticket: Ticket) -> bool:
        """Takes back a job, if it has not been sent."""
        with self._changed:
            if ticket.sent:
                return False
            ticket.on_end = None
            ticket.judge(ClosedError("the job was cancelled before it was sent"))
            self._changed.notify_all()
        return True

    def urge(self, ticket: Ticket) -> None:
        """Asks for a job's outcome now, even if many older jobs are unfinished."""
        if not ticket.urgent and not ticket.watched:
            ticket.urgent = True
            if ticket.judged:
                self._call_soon(partial(self._waits.urge, ticket))

    def await_verdict(self, ticket: Ticket) -> None:
        if not ticket.judged:
            self._wait_until(lambda: ticket.judged)

    def locate(self, id: bytes) -> Message:
        """Returns the broker's `located` for a job's output."""
        self.check_may_wait()
        answer: Future[Message] = Future()

        def ask() -> None:
            self._locating.setdefault(id, []).append(answer)
            self._outbox.append([b"locate", id, b""])

        self._call_soon(ask)
        self._wait_until(answer.done)
        return answer.result()

    def close(self, wait: bool = True) -> None:
        """Stops once every job has its verdict, or once the broker has been away for too long."""
        self._closing = True
        self._call_soon(lambda: None)
        if wait and not self.is_own_thread():
            self._thread.join()

    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def is_forked(self) -> bool:
        """Says whether this is a forked child, which has a copy of the engine but not its thread."""
        return os.getpid() != self._owner

    def check_may_wait(self) -> None:
        self._refuse_fork()
        if self.is_own_thread():
            raise RuntimeError("a job's callback cannot wait for the broker; do that on another thread")

    def _refuse_fork(self) -> None:
        if self.is_forked():
            raise ClosedError("this process was forked after the client was made; make a new Client or Executor here")

    def _call_soon(self, task: Callable[[], None]) -> None:
        self._tasks.append(task)
        self._bell.ring()

    def _wait_until(self, reached: Callable[[], bool]) -> None:
        self.check_may_wait()
        with self._changed:
            self._listeners += 1
            try:
                self._changed.wait_for(lambda: reached() or self._stopped is not None)
            finally:
                self._listeners -= 1
        if self._stopped and not reached():
            raise self._stopped

    # All that follows runs on the engine's thread.

    def _run(self) -> None:
        why: Error = ClosedError("the client was closed before the job's outcome came")
        try:
            while link := self._connect():
                try:
                    self._serve(link)
                    break
                except LostError as error:
                    log.info("%s: %s", link.address, error)
                finally:
                    self._connected = False
                    link.close()
                time.sleep(_FIRST_PAUSE)  # A broker that hangs up at once must not be called in a tight loop.
        except UnreachableError as error:
            why = error
        except Exception as error:
            why = ClosedError(f"the client has stopped after an unexpected error: {error!r}")
            why.__cause__ = error
        finally:
            self._stop(why)

    def _connect(self) -> Link | None:
        """Gives up only on the first connection, or when the client is closed."""
        began, pause = time.monotonic(), _FIRST_PAUSE
        while not (self._closing and self._submissions.idle()):
            try:
                return self._dialer.dial()
            except LostError as error:
                late = self._patience is not None and time.monotonic() - began >= self._patience
                if late and (self._closing or not self.hello):
                    raise UnreachableError(f"cannot reach a broker: {error}") from None
                if pause < _LONGEST_PAUSE <= 2 * pause and self.hello:
                    log.warning("evalbroker: waiting for a broker: %s", error)
            time.sleep(pause * random.SystemRandom().uniform(0.5, 1))  # so that clients do not return all at once
            pause = min(2 * pause, _LONGEST_PAUSE)
        return None

    def _resume(self, link: Link) -> None:
        link.wake_on(self._bell.descriptor)
        self._waits.keep_to(int(link.hello["limits.waiters"]))
        self._submissions.most_open = max(self._waits.most, int(link.hello.get("history.max_jobs", 0)) // 2)
        self._outbox.clear()
        self._submissions.doubt()
        self._waits.repeat()
        self._locate_again()
        self.address, self.hello = link.address, link.hello
        self._connected = True

    def _serve(self, link: Link) -> None:
        self._resume(link)
        next_tick, silent_ticks = time.monotonic() + _TICK_SECONDS, 0
        while True:
            self._send(link)
            if self._closing and self._submissions.idle():
                return
            self._bell.armed = True  # From here on, a thread that brings work also rings.
            busy = self._tasks or self._submissions.can_send()
            messages = link.receive(0 if busy else next_tick - time.monotonic())
            self._bell.clear(surely=not messages)
            for message in messages:
                silent_ticks = 0
                if handle := self._handlers.get(message[0]):
                    handle(message)
            if time.monotonic() >= next_tick:
                silent_ticks += 1
                if silent_ticks > _SILENT_TICKS and not link.bytes_arrived_within(_SILENT_TICKS * _TICK_SECONDS):
                    raise LostError("the broker has fallen silent")
                self._tick()
                next_tick = time.monotonic() + _TICK_SECONDS

    def _send(self, link: Link) -> None:
        while self._tasks:
            self._tasks.popleft()()
        if self._closing:
            self._submissions.most_open = sys.maxsize  # No one will ask for the outcomes.
        self._waits.advance()
        with self._changed:
            self._submissions.send()
            if self._listeners:
                self._changed.notify_all()
        if self._outbox:
            link.send(self._outbox)
            self._outbox.clear()

    def _tick(self) -> None:
        """Repeats what the broker forgets or may leave unanswered, and asks for a sign of life."""
        self._waits.renew()
        self._submissions.ask()
        self._locate_again()
        self._outbox.append([b"get-runtime-stats"])

    def _locate_again(self) -> None:
        self._outbox += [[b"locate", id, b""] for id in self._locating]

    def _on_located(self, message: Message) -> None:
        for answer in self._locating.pop(message[1], ()):
            answer.set_result(message)

    def _on_reject(self, message: Message) -> None:
        if message[1].startswith(NO_DATABASE):
            raise LostError(decode(message[1]))
        self._submissions.on_reject(message)

    def _stop(self, why: Error) -> None:
        with self._changed:
            self._closing, self._stopped = True, why
            tickets = [*self._submissions.tickets(), *self._waits.tickets()]
            for ticket in tickets:
                if not ticket.judged:
                    ticket.judge(UnconfirmedError(decode(ticket.id), str(why)) if ticket.sent else why)
            self._changed.notify_all()
        for ticket in tickets:
            ticket.end(ticket.refusal or why)
