"""Times Python calls that do nothing, on two slots, and writes the figures to figures.json.

Usage: calls.py KIND WORKLOAD CALLS [BROKER]
"""

import contextlib
import fcntl
import importlib
import json
import os
import socket
import statistics
import struct
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor

SLOTS = 2
WARM_UP = 200

Run = Callable[[range], list[int]]
"""Submits one call for each number, and returns their results."""


def echo(number: int) -> int:
    return number


def raise_loopback() -> None:
    """A new network namespace has only a loopback interface, and that is down."""
    set_flags, up = 0x8914, 1
    with socket.socket() as s:
        fcntl.ioctl(s, set_flags, struct.pack("16sH14x", b"lo", up))


def through(executor: Executor) -> Run:
    return lambda numbers: [call.result() for call in [executor.submit(echo, n) for n in numbers]]


@contextlib.contextmanager
def start(kind: str) -> Iterator[Run]:
    if kind == "ray":
        raise_loopback()
        os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        ray = importlib.import_module("ray")
        ray.init(address="local", num_cpus=SLOTS, include_dashboard=False, _node_ip_address="127.0.0.1")
        remote = ray.remote(echo)
        yield lambda numbers: list(ray.get([remote.remote(n) for n in numbers]))
        ray.shutdown()
    elif kind == "dask":
        raise_loopback()
        dask = importlib.import_module("distributed")
        with dask.Client(n_workers=SLOTS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
            yield lambda numbers: list(client.gather([client.submit(echo, n, pure=False) for n in numbers]))
    elif kind == "pool":
        with ProcessPoolExecutor(SLOTS) as pool:
            yield through(pool)
    else:
        with importlib.import_module("evalbroker").Executor(sys.argv[4]) as fleet:
            yield through(fleet)


def seconds(run: Run, numbers: range) -> float:
    began = time.perf_counter()
    results = run(numbers)
    took = time.perf_counter() - began
    if results != list(numbers):
        raise SystemExit("the results are wrong")
    return took


def main() -> None:
    kind, workload, calls = sys.argv[1], sys.argv[2], int(sys.argv[3])
    with start(kind) as run:
        seconds(run, range(min(WARM_UP, calls)))
        if workload == "calls":
            figures = {"jobs_per_s": calls / seconds(run, range(calls))}
        else:
            trips = [seconds(run, range(n, n + 1)) for n in range(calls // 4 + 1)]
            figures = {"p50_us": statistics.median(trips) * 1e6}
    with open("figures.json", "w", encoding="utf-8") as file:
        json.dump(figures, file)


if __name__ == "__main__":
    main()
