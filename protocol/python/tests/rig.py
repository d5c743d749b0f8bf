"""Real brokers and workers for the tests, on loopback ports of their own."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import evalbroker

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = ROOT / "bin" / "evalbroker"
SOURCE = str(Path(evalbroker.__file__).parents[1])
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
PATIENCE = 60
TOKEN = "a-token-for-the-tests"


def until(condition):
    """Returns the first true value of a function."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def environment(**variables):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("EVALBROKER_")}
    return {**inherited, "PYTHONPATH": os.pathsep.join([SOURCE, str(Path(__file__).parent)]), **variables}


def hold(gate):
    """A call that says that it has started, and ends when its gate is opened."""
    Path(f"{gate}.{os.getpid()}.started").touch()
    until(Path(gate).exists)
    return os.getpid()


def holder(gate):
    """Waits until a call holds at a gate, and returns the ID of its process."""
    return int(until(lambda: next(gate.parent.glob(f"{gate.name}.*.started"), None)).suffixes[-2][1:])


class Rig:
    """A broker and its workers. The settings are those of the config file, as in limits_waiters=4."""

    def __init__(self, folder, **settings):
        self.folder = folder
        self.processes = []
        self.settings = {
            "store_path": folder / "store",
            "monitor_port": 0,
            "http_token": TOKEN,
            "logger_level": "info",
            **{f"{listener}_port": 0 for listener in ("clients", "workers", "events", "http")},
            **settings,
        }
        self.start_broker()

    def start_broker(self):
        """A restarted broker has the ports that it had."""
        log = self.folder / f"broker-{len(self.processes)}.log"
        log.touch()
        settings = {f"EVALBROKER_{key.upper()}": str(value) for key, value in self.settings.items()}
        self.broker = self._spawn(["serve"], EVALBROKER_LOGGER_FILE=str(log), **settings)

        def started():
            assert self.broker.poll() is None, "the broker has ended"
            return [line for line in log.read_text().split("\n")[:-1] if "evalbroker started" in line]

        self.ports = json.loads(until(started)[0])
        for listener in "clients", "workers", "events", "http":
            self.settings[f"{listener}_port"] = self.ports[listener].rpartition(":")[2]
        self.address = self.ports["clients"]
        self.connection = {"url": self.ports["http"], "token": TOKEN}
        self.admin = evalbroker.Admin(**self.connection)

    def worker(self, name, *arguments):
        """Starts a worker that has the header on=NAME."""
        flags = [f"--broker={self.ports['workers']}", f"--name={name}", f"--header=on={name}"]
        before = [worker.get("joined_at") for worker in self.admin.workers() if worker["name"] == name]
        process = self._spawn(["worker", *flags, f"--work-dir={self.folder / name}", *arguments])

        def joined():
            assert process.poll() is None, "the worker has ended"
            ready = [worker for worker in self.admin.workers() if worker["state"] in ("idle", "busy")]
            return any(worker["name"] == name and worker["joined_at"] not in before for worker in ready)

        until(joined)
        return process

    def python_worker(self, name="python", slots=2, *flags):
        return self.worker(name, f"--slots={slots}", *flags, "--resident", "--", sys.executable, "-m", "evalbroker")

    def client(self, **connection):
        return evalbroker.Client(self.address, **self.connection | connection)

    def executor(self, on="python", **settings):
        return evalbroker.Executor(self.address, headers={"on": on}, **self.connection | settings)

    def kill(self, process):
        process.send_signal(signal.SIGKILL)
        process.wait()

    def close(self):
        for process in reversed(self.processes):
            self.kill(process)

    def _spawn(self, arguments, **variables):
        with (self.folder / f"process-{len(self.processes)}.txt").open("wb") as log:
            process = subprocess.Popen(
                [PROGRAM, *arguments], cwd=self.folder, env=environment(**variables), stdout=log, stderr=log
            )
        self.processes.append(process)
        return process
