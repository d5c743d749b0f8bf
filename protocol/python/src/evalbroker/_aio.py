"""The client for asyncio."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from ._client import Client, Connection
from ._errors import ClosedError

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
T = TypeVar("T")


def _awaitable(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]:
    async def call(self: AsyncClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(method, self.client, *args, **kwargs)

    call.__name__, call.__doc__ = method.__name__, method.__doc__
    return call


class AsyncClient:
    """A Client whose methods are coroutines. Enter it with `async with`. Waiting for a job takes no thread."""

    def __init__(self, broker: str | Iterable[str] | None = None, **connection: Unpack[Connection]) -> None:
        self._connect = lambda: Client(broker, **connection)
        self._client: Client | None = None

    @property
    def client(self) -> Client:
        """The client that does the work."""
        if self._client is None:
            raise ClosedError("an AsyncClient connects when `async with` enters it")
        return self._client

    async def __aenter__(self) -> Self:
        self._client = await asyncio.to_thread(self._connect)
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.client.close)

    submit = _awaitable(Client.submit)
    submit_all = _awaitable(Client.submit_all)
    submit_batch = _awaitable(Client.submit_batch)
    job = _awaitable(Client.job)
    batch = _awaitable(Client.batch)
    results = _awaitable(Client.results)
    logs = _awaitable(Client.logs)
    cancel = _awaitable(Client.cancel)
    retry = _awaitable(Client.retry)
    put = _awaitable(Client.put)
    fetch = _awaitable(Client.fetch)
