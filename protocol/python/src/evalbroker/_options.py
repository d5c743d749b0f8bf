"""The options of a job, and the headers that they become. The broker checks their values."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Protocol, TypedDict

Duration = float | timedelta | str
"""Seconds, a timedelta, or text such as "1h30m"."""

Source = str | os.PathLike[str] | bytes
"""A path, "sha256:HEX" for what the broker has already, or the content itself."""

Pairs = Mapping[str, object] | Iterable[str] | str
"""A mapping, or one or more "key=value"."""


class HasId(Protocol):
    @property
    def id(self) -> str: ...


Ids = str | HasId | Iterable[str | HasId]


class Options(TypedDict, total=False):
    """Each key but `headers` is the flag of `evalbroker submit` with that name. None leaves one out."""

    headers: Pairs | None
    priority: int | None
    tenant: str | None
    timeout: Duration | None
    delay: Duration | None
    needs: Pairs | None
    avoid: Pairs | None
    prefer: Pairs | None
    reservation: str | None
    after: Ids | None
    after_any: Ids | None
    copies: int | None
    parent: str | None
    file: Mapping[str, Source] | Iterable[str | os.PathLike[str]] | str | os.PathLike[str] | None
    stdin: Source | None
    limit: Pairs | None
    kill_grace: Duration | None
    keep_output: bool | None
    batch: str | None
    index: int | None
    row: Mapping[str, Any] | None
    retries: int | None
    backoff: Duration | None
    retry_on: Iterable[str | int] | str | int | None
    wait_for_worker: Duration | None
    concurrency: Pairs | None
    at: datetime | str | None
    once: bool | None
    rebuild: bool | None
    callback: str | None


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def duration(value: Duration) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    return value if isinstance(value, str) else f"{value:.9f}".rstrip("0").rstrip(".") + "s"


def seconds(value: Duration) -> float:
    """Reads text such as "1h30m" as the broker does."""
    units = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
    text = duration(value)
    parts = re.findall(rf"(\d+\.?\d*|\.\d+)({'|'.join(units)})", text)
    if text != "0" and (not parts or "".join(map("".join, parts)) != text):
        raise ValueError(f'want a time such as "1h30m", not {value!r}')
    return sum(float(number) * units[unit] for number, unit in parts)


def moment(value: datetime | str) -> str:
    """A datetime with no zone is local time."""
    return value if isinstance(value, str) else value.astimezone().isoformat()


def pairs(value: Pairs) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    return _listed(value)


def id_of(job: str | HasId) -> str:
    return job if isinstance(job, str) else job.id


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _limits(value: Pairs) -> list[str]:
    if isinstance(value, Mapping):
        named: dict[Any, Any] = dict(value)
        value = {name: duration(item) if name == "cpu" else item for name, item in named.items()}
    return pairs(value)


def _single(write: Callable[[Any], str]) -> Callable[[Any], list[str]]:
    return lambda value: [write(value)]


_WRITERS: dict[str, Callable[[Any], list[Any]]] = {
    **dict.fromkeys(["timeout", "delay", "kill_grace", "backoff", "wait_for_worker"], _single(duration)),
    **dict.fromkeys(["keep_output", "once", "rebuild"], _single(lambda on: str(on).lower())),
    **dict.fromkeys(["headers", "needs", "avoid", "prefer", "concurrency"], pairs),
    **dict.fromkeys(["after", "after_any"], lambda jobs: [id_of(job) for job in _listed(jobs)]),
    "limit": _limits,
    "retry_on": _listed,
    "at": _single(moment),
    "row": _single(lambda row: json.dumps(dict(row), separators=(",", ":"), allow_nan=False)),
}
_PREFIXES = {name: f"meta.eb.{name}=" for name in Options.__annotations__} | {
    "headers": "",
    "needs": "meta.eb.needs.",
    "limit": "meta.eb.limit.",
}


def _named_files(value: Any) -> list[tuple[str, Source]]:
    if isinstance(value, Mapping):
        return list(value.items())
    return [(os.path.basename(os.path.abspath(path)), path) for path in _listed(value)]


def to_headers(options: Mapping[str, Any], put: Callable[[Source], str]) -> list[bytes]:
    """Returns the headers for some options. `put` uploads a file, and returns "sha256:HEX"."""
    for name in options.keys() - _PREFIXES.keys():
        raise TypeError(f"{name!r} is not an option of a job; the options are {', '.join(sorted(_PREFIXES))}")
    headers = []
    for name, value in options.items():
        if value is None:
            continue
        if name == "file":
            values = [f"{file}={put(source)}" for file, source in _named_files(value)]
        elif name == "stdin":
            values = [put(value)]
        else:
            values = _WRITERS[name](value) if name in _WRITERS else [value]
        for item in values:
            header = f"{_PREFIXES[name]}{item}"
            if "=" not in header:
                raise ValueError(f"{name}: want key=value, not {item!r}")
            headers.append(encode(header))
    return headers
