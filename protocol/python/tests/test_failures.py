import asyncio
import ctypes
import os
import resource
import signal
import subprocess
import sys
import threading

import pytest
from rig import PATIENCE, TOKEN, environment, hold, holder, until
from test_actors import Journal

import evalbroker
from evalbroker import _engine, _transfer
from evalbroker._tickets import Submissions, Ticket, Waits


def mark(path, n):
    with open(path, "a") as file:
        print(n, file=file)
    return n


def test_a_killed_broker_loses_no_call(own_rig, tmp_path, gate):
    rig = own_rig()
    rig.python_worker(slots=3)
    with rig.executor() as fleet:
        journal = fleet.actor(Journal, "kept")
        journal.read().result()
        running = fleet.submit(hold, gate)
        pid = holder(gate)
        calls = [fleet.submit(mark, tmp_path / "marks", n) for n in range(1500)]
        calls[20].result()
        rig.broker.send_signal(signal.SIGSTOP)  # The next calls are sent, and get no verdict.
        calls += [fleet.submit(mark, tmp_path / "marks", n) for n in range(1500, 1600)]
        rig.kill(rig.broker)
        calls += [fleet.submit(mark, tmp_path / "marks", n) for n in range(1600, 1700)]
        rig.start_broker()
        large = fleet.submit(len, os.urandom(100_000))  # The file store has a new ticket.
        gate.touch()
        assert running.result(PATIENCE) == pid
        assert [call.result(PATIENCE) for call in calls] == list(range(1700))
        assert large.result(PATIENCE) == 100_000
        assert journal.read().result(PATIENCE) == ["kept"]
    assert sorted(map(int, (tmp_path / "marks").read_text().split())) == list(range(1700))


def test_a_killed_worker_loses_its_actor_and_no_call(own_rig, gate):
    rig = own_rig(workers_ping_interval="100ms", workers_max_liveness=15, workers_grace="200ms")
    doomed = rig.python_worker("doomed", 2, "--header=on=python")
    with rig.executor() as fleet:
        journal = fleet.actor(Journal, 0)
        journal.read().result()
        running = fleet.submit(hold, gate)
        first = holder(gate)
        queued = fleet.map(abs, range(100))
        rig.python_worker()
        rig.kill(doomed)
        unanswered = journal.read()
        until(lambda: len(list(gate.parent.glob("*.started"))) == 2)
        gate.touch()
        assert running.result(PATIENCE) != first
        assert list(queued) == list(range(100))
        for call in unanswered, journal.read():
            assert isinstance(call.exception(PATIENCE), evalbroker.ActorLostError)


def test_a_killed_resident_process_costs_one_call(fleet, gate):
    victim = fleet.submit(hold, gate)
    others = fleet.map(abs, range(100))
    os.kill(holder(gate), signal.SIGKILL)
    with pytest.raises(evalbroker.JobFailedError, match=r"(?i)kill"):
        victim.result(PATIENCE)
    assert list(others) == list(range(100))


def test_a_timeout_ends_a_call(fleet, gate):
    with pytest.raises(evalbroker.JobFailedError, match="timeout"):
        fleet.options(timeout=0.1).submit(hold, gate).result(PATIENCE)


def test_a_silent_broker_is_left_for_the_next(own_rig, monkeypatch):
    monkeypatch.setattr(_engine, "_TICK_SECONDS", 0.1)
    first, second = own_rig(), own_rig()
    with evalbroker.Client([first.address, second.address]) as client:
        first.broker.send_signal(signal.SIGSTOP)
        job = client.submit("true", wait_for_worker=60)
    assert second.admin.job(job)["state"] == "queued"


def test_closing_gives_up_on_a_broker_that_is_gone(own_rig):
    rig = own_rig()
    with rig.client(connect_timeout=0.1) as client:
        fleet = evalbroker.Executor(client)
        rig.kill(rig.broker)
        call = fleet.submit(abs, 1)
    assert isinstance(call.exception(0), evalbroker.UnreachableError | evalbroker.UnconfirmedError)


def test_few_waiters_delay_no_awaited_call(own_rig, monkeypatch):
    monkeypatch.setattr(_engine, "_TICK_SECONDS", 0.5)
    rig = own_rig(limits_waiters=4)
    rig.python_worker(slots=1)
    fleet = rig.executor()
    assert list(fleet.map(abs, range(40))) == list(range(40))
    for _ in range(6):
        fleet.options(delay=3600).submit(abs, 1)
    assert fleet.submit(abs, -5).result(PATIENCE) == 5
    fleet.shutdown(cancel_futures=True)


@pytest.mark.parametrize(
    ("fresh", "headers", "state", "then"),
    [
        (True, [], b"unknown", "eval"),
        (False, [], b"running", "eval"),
        (True, [], b"succeeded", "wait"),
        (False, [b"meta.eb.once=true"], b"succeeded", "eval"),
        (False, [], b"failed", "unconfirmed"),
    ],
)
def test_a_lost_verdict_never_starts_a_second_run(fresh, headers, state, then):
    outbox, ends = [], []
    submissions = Submissions(outbox, Waits(outbox))
    ticket = Ticket(b"j", [b"eval", b"j", *headers, b""], fresh=fresh)
    ticket.on_end = ends.append
    submissions.unsent.append(ticket)
    submissions.send()
    outbox.clear()
    submissions.doubt()
    assert outbox.pop() == [b"get-state", b"j"]
    submissions.on_state([b"state", b"j", state])
    if then == "unconfirmed":
        assert (outbox, [type(end) for end in ends]) == ([], [evalbroker.UnconfirmedError])
    else:
        assert (outbox[0][0].decode(), ends) == (then, [])


def test_a_dropped_outcome_is_asked_for_once():
    outbox = []
    waits = Waits(outbox)
    waits.add(Ticket(b"j", []))
    waits.renew()
    waits.renew()
    assert outbox[1:] == [[b"wait", b"j", b"renewal=1"]] * 2
    waits.on_ended([b"ended", b"j", b"1"])
    waits.on_ended([b"ended", b"j", b"1"])
    assert outbox[3:] == [[b"wait", b"j"]]


@pytest.mark.parametrize(("ending", "status"), [(lambda: "child", 0), (lambda: sys.exit(3), 3), (lambda: 1 / 0, 1)])
def test_a_forked_child_answers_for_no_call(fleet, ending, status):
    def forks():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if (child := os.fork()) else ending()

    assert fleet.submit(forks).result(PATIENCE) == status
    assert list(fleet.map(abs, range(20), timeout=PATIENCE)) == list(range(20))


def test_a_native_crash_leaves_its_traceback(fleet):
    def reads_address_zero():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)

    call = fleet.submit(reads_address_zero)
    assert "signal 11" in str(call.exception(PATIENCE))
    assert b"in reads_address_zero" in fleet.client.logs(call, stderr=True)


INTERRUPTED_SCRIPT = """
import signal, sys, evalbroker, rig
signal.signal(signal.SIGINT, signal.default_int_handler)
address, url, token, gate, tenant = sys.argv[1:]
with evalbroker.Executor(address, url=url, token=token, headers="on=python", tenant=tenant) as fleet:
    %s
"""


@pytest.mark.parametrize(
    "body",
    [
        "fleet.submit(rig.hold, gate).result()",
        "fleet.submit(rig.hold, gate)",
        "fleet.actor(lambda: rig.hold)(gate)",
        "with fleet.actor(lambda: rig.hold) as actor: actor(gate).result()",
        "with fleet.actor(lambda: rig.hold) as actor: actor(gate)",
    ],
)
def test_ctrl_c_leaves_nothing_running(rig, gate, body):
    tenant = os.urandom(4).hex()
    arguments = [rig.address, rig.ports["http"], TOKEN, gate, tenant]
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED_SCRIPT % body, *arguments], env=environment()) as script:
        holder(gate)
        script.send_signal(signal.SIGINT)
        assert script.wait(PATIENCE / 2) == -signal.SIGINT
    assert "cancelled" in (states := {job["state"] for job in rig.admin.jobs(tenant=tenant)})
    assert "running" not in states
    assert rig.admin.request("GET", "/reservations") == {"reservations": []}


FORKING_SCRIPT = """
import os, sys, evalbroker
with evalbroker.Executor(sys.argv[1], url=sys.argv[2], token=sys.argv[3], headers="on=python") as fleet:
    actor, call = fleet.actor(lambda: abs), fleet.options(delay=3600).submit(abs, 1)
    if os.fork() == 0:
        for use in call.result, lambda: fleet.submit(abs, 1):
            try:
                use()
            except evalbroker.ClosedError as error:
                print("forked" in str(error))
        with evalbroker.Executor(sys.argv[1], headers="on=python") as own:
            print(own.submit(abs, -2).result())
        sys.exit()
    print(os.wait()[1], actor(-3).result(), call.cancel())
"""


def test_a_forked_script_is_told_to_make_its_own_client(rig):
    command = [sys.executable, "-c", FORKING_SCRIPT, rig.address, rig.ports["http"], TOKEN]
    assert subprocess.check_output(command, env=environment(), timeout=PATIENCE) == b"True\nTrue\n2\n0 3 True\n"


def test_a_large_argument_waits_out_an_outage(own_rig, monkeypatch, caplog):
    monkeypatch.setattr(_transfer, "_PAUSES", (0.1, 0.1))
    rig = own_rig()
    rig.python_worker(slots=1)
    with rig.executor() as fleet:
        rig.kill(rig.broker)
        until(lambda: not fleet.client._engine._connected)
        restart = threading.Thread(target=lambda: until(lambda: "waiting for" in caplog.text) and rig.start_broker())
        restart.start()
        try:
            assert fleet.submit(len, bytes(100_000)).result(PATIENCE) == 100_000
        finally:
            restart.join()


def test_a_cancel_that_waits_for_the_broker_leaves_the_event_loop_running(own_rig):
    rig = own_rig()

    async def main(fleet):
        call = fleet.submit(abs, 1)
        until(lambda: call._ticket.sent)
        task = asyncio.ensure_future(call)
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=0.05)
        rig.broker.send_signal(signal.SIGCONT)
        await asyncio.wait([task])
        assert rig.admin.job(call)["state"] == "cancelled"

    with rig.executor(wait_for_worker=60) as fleet:
        rig.broker.send_signal(signal.SIGSTOP)
        asyncio.run(main(fleet))
