"""The private fleet, and handlers."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from rig import EXAMPLES, PATIENCE, PROGRAM, ROOT, environment, until

import evalbroker


def run(script):
    variables = environment(PATH=f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}", TMPDIR=str(script.parent))
    return subprocess.run([sys.executable, script], env=variables, capture_output=True, text=True, timeout=PATIENCE)


def test_the_handler_of_the_manual(tmp_path):
    (tmp_path / "words.txt").write_text("apple\npear\n")
    (tmp_path / "spell.py").write_text(next(example for example in EXAMPLES if "handler" in example))
    command = ["sh", "-c", 'cd "$0" && exec "$1" spell.py', str(tmp_path), sys.executable]
    with evalbroker.local(1, program=PROGRAM, command=command) as fleet:
        job = fleet.client.submit("apple pare")
        assert job.result(PATIENCE) == b'{"unknown": ["pare"]}'
        assert ["checking"] in [step["step"] for step in fleet.client.admin.job(job)["progress"]]
        (tmp_path / "words.txt").unlink()  # The set-up does not run again.
        assert "IndexError" in fleet.client.submit().outcome(PATIENCE).message
        assert fleet.client.submit("pear").result(PATIENCE) == b'{"unknown": []}'


ASYNC_HANDLER = """
import asyncio, evalbroker

async def load():
    return asyncio.get_running_loop()

@evalbroker.handler(setup=load)
async def answer(loop, job):
    return bytearray(b"same loop" if loop is asyncio.get_running_loop() else b"another loop")

answer.serve()
"""


def test_a_handler_may_be_a_coroutine_and_refuses_calls():
    with evalbroker.local(1, program=PROGRAM, command=[sys.executable, "-c", ASYNC_HANDLER]) as fleet:
        assert fleet.client.submit().result(PATIENCE) == b"same loop"
        with pytest.raises(evalbroker.JobFailedError, match="runs a handler"):
            fleet.submit(abs, 1).result(PATIENCE)


def test_a_call_that_closes_its_output_spoils_no_other():
    with evalbroker.local(1, program=PROGRAM) as fleet:
        fleet.submit(lambda: sys.stdout.close()).result(PATIENCE)
        call = fleet.submit(print, "next")
        call.result(PATIENCE)
        assert fleet.client.logs(call) == b"next\n"


def test_what_an_extension_prints_is_in_its_own_log(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with evalbroker.local(1, program=PROGRAM) as fleet:
        call = fleet.submit(lambda: ctypes.CDLL(None).printf(b"from C"))
        call.result(PATIENCE)
        assert fleet.client.logs(call) == b"from C"


@pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed")
def test_the_resident_shell_script_of_the_manual():
    script = re.search(r"```bash\n(.*?)```", (ROOT / "docs/resident.md").read_text(), re.DOTALL)[1]
    with evalbroker.local(1, program=PROGRAM, command=["bash", "-c", script]) as fleet:
        jobs = [fleet.client.submit(*payload) for payload in [("é hi\n", "", "world"), (), ("a\0gain", "\0")]]
        assert [job.result(PATIENCE).decode() for job in jobs] == ["é HI\n", "", "AGAIN"]


def test_only_its_owner_reaches_a_local_fleet():
    with evalbroker.local(1, program=PROGRAM, resources={"gpu": 1}, needs={"gpu": 1}) as fleet:
        assert fleet.submit(lambda: fleet.submit(abs, -1).result()).result(PATIENCE) == 1
        with pytest.raises(evalbroker.UnreachableError):
            evalbroker.Client(fleet.environ["EVALBROKER_BROKER"], connect_timeout=0)
        with pytest.raises(evalbroker.ApiError, match="token"):
            evalbroker.Admin(fleet.environ["EVALBROKER_URL"]).overview()
        assert subprocess.run([PROGRAM, "status"], env=fleet.environ, capture_output=True).returncode == 0


def test_a_killed_script_leaves_no_fleet_behind(tmp_path):
    script = "import os, evalbroker\nfleet = evalbroker.local(1)\nprint(fleet.submit(os.getpid).result(), flush=True)"
    (tmp_path / "killed.py").write_text(f"{script}\nos.kill(os.getpid(), 9)")
    resident = Path("/proc", str(int(run(tmp_path / "killed.py").stdout)), "cwd")
    until(lambda: os.listdir(tmp_path) == ["killed.py"] and not resident.exists())


def test_a_fleet_that_cannot_start_says_why():
    with pytest.raises(evalbroker.Error, match="cannot find 'no-such-program'"):
        evalbroker.local(program="no-such-program")
    with pytest.raises(evalbroker.Error, match="no-such-command"):
        evalbroker.local(program=PROGRAM, command=["no-such-command"])


def test_a_resident_process_needs_its_worker():
    ran = subprocess.run([sys.executable, "-m", "evalbroker"], env=environment(), capture_output=True, text=True)
    assert (ran.returncode, "worker --resident" in ran.stderr) == (1, True)
