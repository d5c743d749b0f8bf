"""Objects that live in one resident process, under a reservation."""

from __future__ import annotations

import contextlib
import logging
import secrets
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ._call import Call
from ._errors import ActorLostError, ApiError, ClosedError, Error, JobError, JobFailedError, RejectedError
from ._job import JobFuture
from ._options import pairs, seconds
from ._pickling import dump_arguments
from ._runner import call_actor, create_actor, drop_actor

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._executor import Executor

log = logging.getLogger("evalbroker")

_TTL_SECONDS, _RENEW_SECONDS = 60, 10
_SLOT_SECONDS = 60  # how long an actor waits for a slot, unless wait_for_worker says otherwise
_ONE_SLOT = ["cpu=0"]  # A reservation with no needs would take the whole worker.


class _MethodCall(Call[Any]):
    """A call that fails without raising has lost its actor, unless a call that it depends on is to blame."""

    actor = ""
    inputs: tuple[JobFuture[Any], ...] = ()

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, JobError) and error.id == self.id and not self._blames_input(error.message):
            unreserved = isinstance(error, RejectedError) and error.code == "not_found"
            if unreserved or type(error) is JobFailedError:
                error = ActorLostError(error.id, error.message)
        super()._fail(error)

    def _blames_input(self, message: str) -> bool:
        return any(f'"{call.id}"' in message for call in self.inputs)


class _Methods:
    """Sends calls to an actor's object. This is all that a call gets when it is passed an actor."""

    def __init__(self, executor: Executor, name: str, needs: list[str]) -> None:
        self._executor = executor.options(reservation=name, needs=needs, retries=0, concurrency=None)
        self._name = name
        self._needs = needs
        self._group = b"%d-" % next(executor._session.numbers)  # in its calls' IDs, so that one request cancels them

    def __getattr__(self, method: str) -> Callable[..., Call[Any]]:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self.call, method)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Call[Any]:
        return self.call("__call__", *args, **kwargs)

    def call(self, method: str, /, *args: Any, **kwargs: Any) -> Call[Any]:
        """Calls a method by its name, which may also be "call" or "close"."""
        return self._send(call_actor, method, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, (self._executor, self._name, self._needs)

    def _send(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Call[Any]:
        call = self._prepare(function, *args, **kwargs)
        self._executor._start([call])
        return call

    def _prepare(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Call[Any]:
        arguments = dump_arguments((self._name, *args), kwargs)
        pickled = self._executor._session.functions.dump(function)
        call = self._executor._prepare(pickled, arguments, self._group, _MethodCall)
        assert isinstance(call, _MethodCall)
        call.actor = self._name
        call.inputs = tuple(reference for reference in arguments.references if isinstance(reference, JobFuture))
        return call


class Actor(_Methods):
    """An object on a worker. `actor.method(...)` returns a future, and the calls run one at a time, in order."""

    def __init__(
        self, executor: Executor, factory: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        name, needs = f"actor-{secrets.token_hex(8)}", pairs(executor._options.get("needs") or ())
        super().__init__(executor, name, needs)
        creation = self._prepare(create_actor, factory, *args, **kwargs)
        self._admin = executor.client.admin
        self._token = self._reserve(executor._options)
        self._closed = threading.Event()
        self._executor._start([creation])
        threading.Thread(target=self._keep_reserved, name=name, daemon=True).start()

    def close(self) -> None:
        """Waits for the calls that were made, drops the object, and frees its slot."""
        engine = self._executor.client._engine
        if self._closed.is_set() or engine.is_forked():
            return
        try:
            with contextlib.suppress(Error):  # It may be lost already.
                last = self._prepare(drop_actor)
                engine.add([last._ticket])  # The executor may be shutting down.
                last.outcome()
        except KeyboardInterrupt:
            self._give_up()
            raise
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._give_up()
        self.close()

    def __repr__(self) -> str:
        return f"<Actor {self._name}>"

    def _send(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Call[Any]:
        if self._closed.is_set():
            raise ClosedError("the actor is closed")
        return super()._send(function, *args, **kwargs)

    def _give_up(self) -> None:
        """Cancels the calls and frees the slot. Even the calls of a batch cannot go on without the reservation."""
        if self._closed.is_set() or self._executor.client._engine.is_forked():
            return
        pending = self._executor._session.pending.copy()
        own = [call for call in pending if isinstance(call, _MethodCall) and call.actor == self._name]
        self._executor._cancel(own, self._group)
        self._release()

    def _release(self) -> None:
        self._closed.set()
        with contextlib.suppress(Error):  # The reservation then expires.
            self._admin.release(self._name, self._token)

    def _reserve(self, options: dict[str, Any]) -> str:
        """Waits for a slot. That of an actor which was just closed has none until its next process is ready."""
        headers = [header for header in pairs(options.get("headers") or ()) if not header.startswith("meta.")]
        patience = options.get("wait_for_worker")
        deadline = time.monotonic() + (_SLOT_SECONDS if patience is None else seconds(patience))
        needs, pause = self._needs or _ONE_SLOT, 0.02
        while True:
            try:
                return str(self._admin.reserve(self._name, headers=headers, needs=needs, ttl=_TTL_SECONDS)["token"])
            except ApiError as error:
                if error.status != 409 or time.monotonic() >= deadline:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, 1)

    def _keep_reserved(self) -> None:
        while not self._closed.wait(_RENEW_SECONDS):
            try:
                self._admin.renew(self._name, self._token)
            except Error as error:
                if isinstance(error, ApiError) and error.status in (404, 409):
                    return  # Its calls say that it is lost.
                log.warning("evalbroker: cannot renew the reservation %s: %s", self._name, error)
