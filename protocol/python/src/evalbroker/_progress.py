"""Following many futures, with a progress bar."""

from __future__ import annotations

import concurrent.futures
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

F = TypeVar("F", bound="concurrent.futures.Future[Any]")

_WIDTH = 24


class _Bar:
    """Redraws one line in a terminal or a notebook. A file gets a new line now and then."""

    def __init__(self, total: int) -> None:
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.interval = 0.1 if self._redraws else 10.0
        self._total = total
        self._done = self._failed = self._length = 0
        self._began = self._drawn = time.monotonic()

    def count(self, future: concurrent.futures.Future[Any]) -> None:
        self._done += 1
        self._failed += future.cancelled() or future.exception() is not None

    def draw(self, last: bool = False) -> None:
        now = time.monotonic()
        if now - self._drawn < self.interval and not last:
            return
        self._drawn, spent = now, now - self._began
        filled = _WIDTH * self._done // self._total if self._total else _WIDTH
        line = f"[{'#' * filled:.<{_WIDTH}}] {self._done}/{self._total}"
        if self._failed:
            line += f", {self._failed} failed"
        line += f", {timedelta(seconds=round(spent))}"
        if 0 < self._done < self._total:
            line += f", {timedelta(seconds=round(spent * (self._total - self._done) / self._done))} left"
        if self._redraws:
            line, self._length = "\r" + line.ljust(self._length), len(line)
        print(line, end="" if self._redraws and not last else "\n", file=sys.stderr, flush=True)


def as_completed(futures: Iterable[F], timeout: float | None = None, *, progress: bool = False) -> Iterator[F]:
    """Yields jobs or calls as they end. With `progress`, it draws a bar on standard error.

    It raises concurrent.futures.TimeoutError if some have not ended after `timeout` seconds.
    """
    deadline = None if timeout is None else time.monotonic() + timeout
    ended: SimpleQueue[Any] = SimpleQueue()
    distinct = dict.fromkeys(futures)
    for future in distinct:
        future.add_done_callback(ended.put)
    return _drain(ended, len(distinct), deadline, _Bar(len(distinct)) if progress else None)


def _drain(ended: SimpleQueue[F], left: int, deadline: float | None, bar: _Bar | None) -> Iterator[F]:
    try:
        while left:
            patience = None if deadline is None else max(0, deadline - time.monotonic())
            if bar:
                bar.draw()
                patience = bar.interval if patience is None else min(patience, bar.interval)
            try:
                future = ended.get(timeout=patience)
            except Empty:
                if deadline is not None and time.monotonic() >= deadline:
                    raise concurrent.futures.TimeoutError(f"{left} jobs have not ended") from None
                continue
            left -= 1
            if bar:
                bar.count(future)
            yield future
    finally:
        if bar:
            bar.draw(last=True)
