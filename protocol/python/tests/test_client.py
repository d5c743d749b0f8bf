import asyncio
import concurrent.futures
import io
import os
import re
import socket
import subprocess
import tarfile
from datetime import datetime, timedelta, timezone

import pandas
import pytest
from rig import PATIENCE, PROGRAM, ROOT, until

import evalbroker
from evalbroker import Request, _content, _wire

SH = {"on": "sh"}


def test_a_job_gives_its_result(client):
    job = client.submit("printf '%s' \"$0\"", "é", headers=SH)
    assert job.result(PATIENCE) == "é".encode()
    assert client.job(job.id).outcome(PATIENCE) == (job.id, "succeeded", "", "é".encode(), False)


def test_errors_have_types(client, rig):
    with pytest.raises(evalbroker.RejectedError) as rejected:
        client.submit("true", headers={"on": "nothing"})
    assert rejected.value.code == "no_worker"
    with pytest.raises(evalbroker.JobFailedError, match="oops"):
        client.submit("echo oops >&2; exit 3", headers=SH).result(PATIENCE)
    with pytest.raises(evalbroker.UnknownJobError):
        client.job("never-submitted").result(PATIENCE)
    with pytest.raises(evalbroker.RejectedError, match=r"limits\.frame_bytes"):
        client.submit(b"x" * (2 << 20), headers=SH)
    long = client.submit("head -c 300000 /dev/zero", headers=SH)
    with pytest.raises(evalbroker.ResultError, match=r"limits\.result_bytes"):
        long.result(PATIENCE)
    assert long.outcome().cut
    with pytest.raises(evalbroker.ApiError) as refused:
        evalbroker.Admin(rig.ports["http"], token="wrong").overview()
    assert refused.value.status == 401


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"priorty": 1}, TypeError, "'priorty' is not an option"),
        ({"headers": ["env"]}, ValueError, "want key=value"),
        ({"timeout": "soon"}, evalbroker.RejectedError, "timeout"),
        ({"file": "/no/such/file"}, FileNotFoundError, "/no/such/file"),
    ],
)
def test_a_bad_option_is_named(client, arguments, error, text):
    with pytest.raises(error, match=text):
        client.submit("true", **arguments)


def test_wrong_addresses_are_explained(rig):
    with pytest.raises(evalbroker.UnreachableError, match="workers port"):
        evalbroker.Client(rig.ports["workers"], connect_timeout=0)
    with pytest.raises(ValueError, match="tcp://HOST:PORT"):
        evalbroker.Client(rig.ports["http"])
    with evalbroker.Client(rig.address) as client, pytest.raises(evalbroker.UnreachableError, match="give url="):
        client.logs("any")


def test_a_standby_address_is_passed_over(rig):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(evalbroker.UnreachableError, match="refused"):
            evalbroker.Client(dead, connect_timeout=0)
        urls = [f"http://{dead}", rig.ports["http"]]
        with evalbroker.Client(f"{dead}, {rig.address}", **rig.connection | {"url": urls}) as client:
            job = client.submit("echo here", headers=SH)
            assert job.result(PATIENCE) == client.logs(job) == b"here\n"


def test_every_option_of_the_broker_has_a_key():
    """It reads the table of options, and not only the flags, since some options have no flag."""
    text = "".join(path.read_text() for path in (ROOT / "protocol").glob("*.go") if not path.stem.endswith("_test"))
    options = set(re.findall(r'(?:Option\{|^\t\t)Name: "(\w+)"', text, re.MULTILINE))
    assert {"priority", "file", "retry_on", "rebuild"} <= options
    assert options - set(evalbroker.Options.__annotations__) == set()


def test_the_broker_reads_every_option(client):
    first = client.submit("true", headers=SH)
    options = {
        "priority": 0,
        "tenant": "t",
        "timeout": 90.5,
        "delay": timedelta(milliseconds=1),
        "needs": {"cpu": 0.5},
        "avoid": "on=python",
        "prefer": SH,
        "after": first,
        "after_any": [first.id],
        "copies": 1,
        "limit": {"memory": "1GiB", "cpu": 20},
        "kill_grace": 0,
        "keep_output": True,
        "batch": "options",
        "index": 7,
        "row": {"a": 1},
        "retries": 2,
        "backoff": "1s",
        "retry_on": ["timeout", 7],
        "wait_for_worker": 60,
        "concurrency": {"deploy": 1},
        "at": datetime(2100, 1, 2, tzinfo=timezone.utc),
        "once": False,
        "rebuild": True,
        "reservation": None,
    }
    job = client.submit("true", headers=SH, **options)
    shown = client.admin.job(job)
    assert (shown["tenant"], shown["batch"]) == ("t", "options")
    for header in "timeout=90.5s", "delay=0.001s", "limit.cpu=20s", "kill_grace=0s", "needs.cpu=0.5", "retry_on=7":
        assert f"meta.eb.{header}" in shown["headers"]
    assert job.cancel()


def test_files_go_in_and_out(client, rig, tmp_path):
    (tmp_path / "suite/deep").mkdir(parents=True)
    (tmp_path / "suite/deep/run").write_text("#!/bin/sh\necho ran")
    (tmp_path / "suite/deep/run").chmod(0o700)
    (tmp_path / "suite/link").symlink_to("deep/run")
    (tmp_path / "empty").touch()
    odd = b"evalbroker-folder\0 is only how this file starts"
    files = {
        "suite": tmp_path / "suite",
        "odd": odd,
        "empty": tmp_path / "empty",
        "big": client.put(os.urandom(3 << 20)),
    }
    job = client.submit(
        'suite/link; cat; cp -RP suite odd empty big "$EVALBROKER_OUTPUT"', headers=SH, file=files, stdin=b"in"
    )
    assert job.result(PATIENCE) == b"ran\nin"
    client.fetch(job, tmp_path / "got")
    assert (tmp_path / "got/odd").read_bytes() == odd
    assert os.readlink(tmp_path / "got/suite/link") == "deep/run"
    assert client.put(tmp_path / "got/big") == files["big"]
    assert client.put(tmp_path / "got/suite") == client.put(tmp_path / "suite")
    with pytest.raises(FileExistsError):
        client.fetch(job, tmp_path / "got")
    put = subprocess.run([PROGRAM, "put", f"--broker={rig.address}", tmp_path / "got/odd"], capture_output=True)
    assert put.stdout.decode().strip() == client.put(odd)


def test_a_job_with_no_output_says_so(client, tmp_path):
    job = client.submit("true", headers=SH)
    job.result(PATIENCE)
    with pytest.raises(evalbroker.TransferError, match=job.id):
        client.fetch(job, tmp_path)


@pytest.mark.parametrize(
    "entries", [[("../x", None)], [("/x", None)], [("a", "..")], [("a", "/tmp")], [("a", "."), ("a/x", None)]]
)
def test_an_output_stays_in_its_folder(entries, tmp_path):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, target in entries:
            entry = tarfile.TarInfo(name)
            if target:
                entry.type, entry.linkname = tarfile.SYMTYPE, target
            tar.addfile(entry)
    archive.seek(0)
    with pytest.raises(evalbroker.TransferError):
        _content.unpack(archive, tmp_path / "out")
    assert list(tmp_path.rglob("*")) == [tmp_path / "out"]


def test_a_batch_becomes_a_table(client, capsys):
    rows = [{"word": "a b"}, {"word": "$(false)"}, {"word": "bad"}]
    jobs = client.submit_batch("words", ['test "$0" != bad && printf "$1:$0"', "{word}", "{i}"], rows, headers=SH)
    assert set(evalbroker.as_completed(jobs, PATIENCE, progress=True)) == set(jobs)
    assert "3/3, 1 failed" in capsys.readouterr().err
    table = pandas.DataFrame(client.results(batch="words"))
    assert list(table.id) == [job.id for job in client.batch("words")] == ["words/0", "words/1", "words/2"]
    assert list(table.word) == [row["word"] for row in rows]
    assert list(table.result[table.state == "succeeded"]) == ["0:a b", "1:$(false)"]
    assert client.admin.batch("words")["failed"] == 1
    assert client.admin.retry_all(batch="words") == 1


def test_a_rejection_does_not_stop_the_rest(client):
    jobs = client.submit_all(Request(f"echo {n}", headers={"on": on}) for n, on in enumerate(["sh", "none", "sh"]))
    assert jobs[0].result(PATIENCE) + jobs[2].result(PATIENCE) == b"0\n2\n"
    assert isinstance(jobs[1].exception(), evalbroker.RejectedError)


def test_an_id_that_runs_again_gives_the_new_result(client):
    assert [client.submit(f"printf {n}", id="again", headers=SH).result(PATIENCE) for n in range(3)] == [
        b"0",
        b"1",
        b"2",
    ]


def test_cancel_logs_and_retry(client, gate):
    job = client.submit('echo begun; echo noise >&2; until test -e "$0"; do sleep 0.02; done', str(gate), headers=SH)
    until(lambda: client.admin.job(job)["state"] == "running")
    assert next(client.admin.follow_logs(job)) == b"begun\n"
    with pytest.raises(concurrent.futures.TimeoutError):
        list(evalbroker.as_completed([job], timeout=0))
    client.cancel(job, "enough")
    assert concurrent.futures.wait([job], PATIENCE).done == {job}
    assert job.cancelled()
    assert "enough" in job.outcome().message
    gate.touch()
    assert client.retry(job).result(PATIENCE) == b"begun\n"
    assert client.logs(job, stderr=True) == b"noise\n"


def test_operator_calls(own_rig, tmp_path):
    rig = own_rig()
    rig.worker("a-b", "--", "sh", "-c")
    admin = rig.admin
    with rig.client() as client:
        admin.freeze()
        with pytest.raises(evalbroker.RejectedError, match="frozen"):
            client.submit("true")
        admin.unfreeze()
        admin.pause()
        job = client.submit("true", id="../odd?", headers={"meta.kind": "x"})
        admin.set_priority(job, 9)
        assert [listed["priority"] for listed in admin.jobs(state="queued", headers={"meta.kind": "x"})] == [9]
        with pytest.raises(ValueError, match="batch is empty"):
            admin.cancel_all(batch=None, state="queued")
        admin.resume()
        job.result(PATIENCE)
    admin.drain("a-b")
    assert [worker["name"] for worker in admin.workers("draining")] == ["a-b"]
    admin.resume("a-b")
    token = admin.reserve("r")["token"]
    admin.renew("r", token)
    admin.release("r", token)
    assert admin.request("GET", "/reservations") == {"reservations": []}
    assert admin.usage(since=datetime.now() - timedelta(hours=1))
    assert next(admin.events(topic="workers"))["type"] == "heartbeat"
    admin.backup(tmp_path / "copy")
    assert (tmp_path / "copy").stat().st_size > 0


def test_a_callback_that_waits_is_refused(client):
    errors = concurrent.futures.Future()

    def callback(_):
        try:
            client.submit("true", headers=SH)
        except RuntimeError as error:
            errors.set_result(error)

    job = client.submit("true", headers=SH, delay=3600)
    job.add_done_callback(callback)
    client.cancel(job)
    assert "callback" in str(errors.result(PATIENCE))


def test_closing_leaves_the_jobs_alone(rig):
    with rig.client() as client:
        job = client.submit("true", headers=SH, delay=3600)
    assert isinstance(job.exception(), evalbroker.ClosedError)
    with pytest.raises(evalbroker.ClosedError):
        client.submit("true")
    assert rig.admin.cancel_all(id=job.id) == 1


def test_asyncio(rig, fleet):
    async def main():
        async with evalbroker.AsyncClient(rig.address, **rig.connection) as client:
            jobs = [await client.submit(f"printf {n}", headers=SH) for n in range(2)]
            in_executor = asyncio.get_running_loop().run_in_executor(fleet, abs, -4)
            return await asyncio.gather(*jobs, fleet.submit(abs, -3), in_executor), await client.logs(jobs[1])

    assert asyncio.run(main()) == ([b"0", b"1", 3, 4], b"1")


def test_bundles_keep_the_order_and_their_bound():
    messages = [[b"eval", b"%d" % n, b"", b"x" * (n * 37 % 9000)] for n in range(400)] + [[b"f"] * 100, [b"ack"]]
    sent = list(_wire.bundle(messages))
    assert all(len(frames[1]) <= 8192 for frames in sent if frames[0] == b"bundle")
    assert len(sent) < len(messages)
    assert [
        m for frames in sent for m in (_wire.unbundle(frames[1]) if frames[0] == b"bundle" else [frames])
    ] == messages
