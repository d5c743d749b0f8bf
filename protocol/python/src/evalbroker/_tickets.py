"""What a client knows of its jobs between their submission and their outcomes. There is no I/O here."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, cast

from ._errors import Error, RejectedError, UnconfirmedError
from ._options import decode
from ._wire import Message

_WINDOW = 1000  # jobs that await their verdicts at once
_WINDOW_BYTES = 4 << 20
_MOST_WAITS = 2000  # Each is renewed every few seconds.

State = Literal["succeeded", "failed", "cancelled", "unknown"]


class Outcome(NamedTuple):
    """How a job has ended. With `cut`, `result` is only the start of what the job gave."""

    id: str
    state: State
    message: str
    result: bytes
    cut: bool = False


class Ticket:
    """One job that the client follows. `on_end` is called once."""

    __slots__ = ("fresh", "id", "judged", "on_end", "parent", "refusal", "request", "sent", "size", "urgent", "watched")

    def __init__(self, id: bytes, request: Message, *, fresh: bool = False, parent: bytes = b"") -> None:
        self.id = id
        self.request = request  # its eval, until the verdict; empty for a job that was submitted elsewhere
        self.size = sum(map(len, request))
        self.fresh = fresh  # The ID is random, so all news of it is about this run.
        self.parent = parent  # the running job that lends its slot meanwhile
        self.on_end: Callable[[Outcome | Error], None] | None = None
        self.sent = self.judged = not request
        self.refusal: Error | None = None
        self.urgent = False  # A caller waits for just this job.
        self.watched = False

    def end(self, how: Outcome | Error) -> None:
        on_end, self.on_end = self.on_end, None
        if on_end:
            on_end(how)

    def judge(self, refusal: Error | None) -> None:
        self.refusal, self.request, self.judged = refusal, [], True


class Waits:
    """Asks for the outcomes of the oldest unfinished jobs. The rest stand in line."""

    def __init__(self, outbox: list[Message]) -> None:
        self.most = _MOST_WAITS
        self._outbox = outbox
        self._watched: dict[bytes, list[Ticket]] = {}
        self._line: dict[Ticket, None] = {}
        self._order: deque[Ticket] = deque()  # of the line, with some that have left it
        self._renewal = 1
        self._asked_again: dict[bytes, int] = {}  # the last renewal before an outcome was asked for again

    def __len__(self) -> int:
        return len(self._watched) + len(self._line)

    def keep_to(self, waiters: int) -> None:
        """Leaves half of the broker's waiters to other clients."""
        self.most = max(1, min(waiters // 2, _MOST_WAITS))

    def has_room(self) -> bool:
        return len(self._watched) < self.most and not self._line

    def add(self, ticket: Ticket) -> None:
        if self.has_room() or ticket.urgent:
            self.watch(ticket)
        else:
            self._line[ticket] = None
            self._order.append(ticket)

    def watch(self, ticket: Ticket) -> None:
        ticket.watched = True
        self._watched.setdefault(ticket.id, []).append(ticket)
        self._outbox.append(_wait(ticket))

    def urge(self, ticket: Ticket) -> None:
        """Takes a job out of the line."""
        if ticket in self._line:
            del self._line[ticket]
            self.watch(ticket)

    def advance(self) -> None:
        while self._order and len(self._watched) < self.most:
            self.urge(self._order.popleft())

    def drop(self, ticket: Ticket) -> None:
        """Forgets the wait that went out right behind a fresh job."""
        if ticket.watched:
            ticket.watched = False
            self._watched.pop(ticket.id, None)

    def renew(self) -> None:
        field = b"renewal=%d" % self._renewal
        self._outbox += [[*_wait(tickets[-1]), field] for tickets in self._watched.values()]

    def repeat(self) -> None:
        """Sends every wait again, for a new connection."""
        self._asked_again.clear()
        self._outbox += [_wait(tickets[-1]) for tickets in self._watched.values()]

    def on_ended(self, message: Message) -> None:
        """The outcome should have come before this: the broker had forgotten the wait, or dropped its answer."""
        id = message[1]
        if id in self._watched and int(message[2]) > self._asked_again.get(id, 0):
            self._asked_again[id] = self._renewal
            self._renewal += 1
            self._outbox.append([b"wait", id])

    def on_outcome(self, message: Message) -> None:
        _, id, state, text, result, *fields = message
        if b"code=limit" in fields:
            return  # The next renewal asks again.
        tickets = self._watched.pop(id, ())
        if self._asked_again:
            self._asked_again.pop(id, None)
        outcome = Outcome(decode(id), cast(State, state.decode()), decode(text), result, b"cut=true" in fields)
        for ticket in tickets:
            if ticket.judged or state != b"unknown":
                ticket.end(outcome)
            else:
                ticket.watched = False  # Its rejection is on the way, with the reason.

    def tickets(self) -> Iterator[Ticket]:
        for tickets in self._watched.values():
            yield from tickets
        yield from self._line


def _wait(ticket: Ticket) -> Message:
    return [b"wait", ticket.id, b"parent=" + ticket.parent] if ticket.parent else [b"wait", ticket.id]


class Submissions:
    """Sends jobs in order, and pairs each verdict with its job. Accepted jobs go on to the waits."""

    def __init__(self, outbox: list[Message], waits: Waits) -> None:
        self.unsent: deque[Ticket] = deque()  # Any thread may append.
        self.most_open = _MOST_WAITS  # The broker's history must keep the outcomes of the jobs that stand in line.
        self._outbox = outbox
        self._waits = waits
        self._flight: deque[Ticket] = deque()
        self._flight_bytes = 0
        self._doubts: set[bytes] = set()  # the IDs in flight whose state has been asked for
        self._finished: set[bytes] = set()  # those among them that have an outcome

    def idle(self) -> bool:
        return not self.unsent and not self._flight

    def can_send(self) -> bool:
        return (
            bool(self.unsent)
            and not self._doubts
            and len(self._flight) < _WINDOW
            and self._flight_bytes < _WINDOW_BYTES
            and len(self._waits) < self.most_open
        )

    def send(self) -> None:
        while self.can_send():
            ticket = self.unsent.popleft()
            if ticket.request:
                self._launch(ticket)
            elif ticket.on_end:
                self._waits.add(ticket)

    def _launch(self, ticket: Ticket) -> None:
        ticket.sent = True
        self._flight.append(ticket)
        self._flight_bytes += ticket.size
        self._outbox.append(ticket.request)
        # The wait for a chosen ID must follow its verdict, or it could bring the outcome of an earlier run.
        if ticket.fresh and self._waits.has_room():
            self._waits.watch(ticket)

    def on_accept(self, _: Message) -> None:
        if self._flight:
            self._conclude(self._land(), None)

    def on_reject(self, message: Message) -> None:
        if self._flight:
            ticket = self._land()
            code = next((field[5:] for field in message[2:] if field.startswith(b"code=")), b"")
            self._conclude(ticket, RejectedError(decode(ticket.id), decode(message[1]), decode(code)))

    def _land(self) -> Ticket:
        ticket = self._flight.popleft()
        self._flight_bytes -= ticket.size
        return ticket

    def _conclude(self, ticket: Ticket, refusal: Error | None) -> None:
        ticket.judge(refusal)
        if refusal:
            self._waits.drop(ticket)
            ticket.end(refusal)
        elif not ticket.watched:
            self._waits.add(ticket)

    def doubt(self) -> None:
        """Starts a new connection. A job with no verdict may have run already, so it is not simply sent again."""
        for ticket in self._flight:
            self._waits.drop(ticket)
        self._doubts = {ticket.id for ticket in self._flight}
        self._finished.clear()
        self.ask()

    def ask(self) -> None:
        self._outbox += [[b"get-state", id] for id in self._doubts]

    def on_state(self, message: Message) -> None:
        id, state = message[1:3]
        if id not in self._doubts:
            return
        self._doubts.remove(id)
        if state not in (b"queued", b"running", b"unknown"):
            self._finished.add(id)
        if not self._doubts:
            for _ in range(len(self._flight)):
                self._settle(self._land())

    def _settle(self, ticket: Ticket) -> None:
        if ticket.on_end is None:  # Its outcome came before its verdict.
            ticket.judge(None)
        elif ticket.id not in self._finished or b"meta.eb.once=true" in ticket.request[: ticket.request.index(b"")]:
            self._launch(ticket)
        elif ticket.fresh:
            self._conclude(ticket, None)
        else:
            why = "its verdict was lost, and the broker's finished job with that ID may be an earlier run"
            self._conclude(ticket, UnconfirmedError(decode(ticket.id), why))

    def tickets(self) -> Iterator[Ticket]:
        yield from self._flight
        yield from self.unsent
