"""A private broker and worker, for one script or notebook."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import zmq

from ._client import Client
from ._errors import Error
from ._executor import Executor
from ._options import Options, Pairs, pairs
from ._results import Format

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")

_START_SECONDS, _STOP_SECONDS = 120, 15
# The guard's input ends when this process does, even of SIGKILL. It then kills the two, and cleans up.
_GUARD = 'folder=$1; shift; read -r _ || { kill -9 "$@"; sleep 1; rm -rf "$folder"; }'


class _Processes:
    """The broker and the worker, with their folder."""

    def __init__(self, program: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="evalbroker-local-"))
        self._program = program
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._guard: subprocess.Popen[bytes] | None = None
        self._owner = os.getpid()

    def start(self, name: str, arguments: list[str], variables: dict[str, str]) -> None:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("EVALBROKER_")}
        with (self.folder / f"{name}.txt").open("wb") as log:
            # A session of its own keeps Ctrl-C from it, as when a notebook's cell is interrupted.
            self._running[name] = subprocess.Popen(
                [self._program, *arguments],
                env={**inherited, **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._dismiss_guard()
        self._guard = subprocess.Popen(
            ["sh", "-c", _GUARD, "guard", self.folder, *(str(process.pid) for process in self._running.values())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def wait_for(self, name: str, ready: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + _START_SECONDS
        while not (found := ready()):
            if self._running[name].poll() is not None or time.monotonic() > deadline:
                log = (self.folder / f"{name}.txt").read_text(errors="replace")
                raise Error(f"the local {name} did not start:\n{log[-2000:].strip()}")
            time.sleep(0.01)
        return found

    def stop(self) -> None:
        if os.getpid() != self._owner:
            return
        while self._running:
            _, process = self._running.popitem()  # the worker first
            process.terminate()
            try:
                process.wait(0.5)
            except subprocess.TimeoutExpired:
                process.terminate()  # A second signal makes the worker kill its jobs.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_SECONDS)
                process.kill()
                process.wait()
        self._dismiss_guard()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _dismiss_guard(self) -> None:
        if self._guard:
            self._guard.communicate(b"\n")
            self._guard = None


def _start_broker(processes: _Processes, secret: str, peer: str, token: str) -> dict[str, Any]:
    """Returns the log line that names its ports."""
    folder = processes.folder
    listener = {"address": "127.0.0.1", "port": 0, "curve_keys": [peer]}
    config = {
        **dict.fromkeys(["clients", "workers", "events"], listener),
        "curve": {"secret_key": secret},
        "http": {"address": "127.0.0.1", "port": 0, "token": token},
        "monitor": {"port": 0},
        "store": {"path": str(folder / "store")},
        "logger": {"file": str(folder / "broker.log"), "level": "info"},
    }
    (folder / "config.yml").write_text(json.dumps(config, ensure_ascii=False), encoding="utf-8")
    (folder / "broker.log").touch()
    processes.start("broker", ["serve", "-c", str(folder / "config.yml")], {})

    def started() -> dict[str, Any] | None:
        lines = (folder / "broker.log").read_bytes().split(b"\n")[:-1]
        return next((json.loads(line) for line in lines if b"evalbroker started" in line), None)

    return processes.wait_for("broker", started)


class Local(Executor):
    """An Executor that owns its broker and its worker. Shutting it down stops them, and deletes their data."""

    environ: dict[str, str]
    """The variables that point the evalbroker commands at this broker."""

    _stop: Callable[[], object]

    def _wind_up(self) -> None:
        try:
            super()._wind_up()
        finally:
            self._stop()


def local(
    slots: int | None = None,
    *,
    resources: Pairs = (),
    command: Sequence[str] | None = None,
    program: str | os.PathLike[str] = "evalbroker",
    results: Format = "pickle",
    **options: Unpack[Options],
) -> Local:
    """Starts a broker and a worker that only this user can reach, and returns an Executor for them.

    `slots` defaults to the number of CPUs. `command` is the resident process, in place of `python3 -m evalbroker`.
    """
    path = shutil.which(program)
    if path is None:
        raise Error(f"local() needs the evalbroker program, and cannot find {os.fspath(program)!r}; give program=PATH")
    if slots is None:
        slots = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    flags = [f"--slots={slots}", *(f"--resource={resource}" for resource in pairs(resources))]
    flags += [f"--header={header}" for header in pairs(options.get("headers") or ()) if not header.startswith("meta.")]
    processes = _Processes(os.path.abspath(path))
    try:
        client, variables = _start(processes, [*flags, "--", *(command or [sys.executable, "-m", "evalbroker"])])
        fleet = Local(client, results=results, **options)
    except BaseException:
        processes.stop()
        raise
    fleet._session.owns_client = True
    fleet.environ, fleet._stop = variables, weakref.finalize(client, processes.stop)
    return fleet


def _start(processes: _Processes, worker_arguments: list[str]) -> tuple[Client, dict[str, str]]:
    # Whoever can submit a call can run code as this user, so even loopback gets CURVE and a token.
    public, secret, peer, peer_secret = (key.decode() for key in (*zmq.curve_keypair(), *zmq.curve_keypair()))
    token, key_file, token_file = secrets.token_hex(32), processes.folder / "peer.key", processes.folder / "token"
    key_file.write_text(peer_secret)
    token_file.write_text(token)
    ports = _start_broker(processes, secret, peer, token)
    variables = {
        "EVALBROKER_BROKER": ports["clients"],
        "EVALBROKER_EVENTS": ports["events"],
        "EVALBROKER_URL": ports["http"],
        "EVALBROKER_SERVER_KEY": public,
        "EVALBROKER_SECRET_KEY_FILE": str(key_file),
        "EVALBROKER_HTTP_TOKEN_FILE": str(token_file),
    }
    flags = [f"--broker={ports['workers']}", f"--work-dir={processes.folder / 'worker'}", "--name=local", "--resident"]
    # The calls can import whatever the script can.
    modules = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    processes.start("worker", ["worker", *flags, *worker_arguments], variables | modules)
    client = Client(
        ports["clients"], url=ports["http"], token=token, server_key=public, secret_key_file=key_file, detach=True
    )
    processes.wait_for("worker", lambda: any(client.admin.workers("idle")))
    return client, variables
