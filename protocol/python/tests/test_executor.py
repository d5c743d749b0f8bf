import asyncio
import concurrent.futures
import functools
import itertools
import os
import pickle
import subprocess
import sys
import threading

import pytest
from rig import PATIENCE, environment, hold, holder, until

import evalbroker
from evalbroker import _pickling, _results


def test_lambdas_closures_and_keywords(fleet):
    offset = 10
    assert list(fleet.map(lambda x, y: x * y + offset, range(50), itertools.repeat(2))) == list(range(10, 110, 2))
    assert list(fleet.map(str, range(7), chunksize=3)) == list("0123456")
    assert fleet.submit(dict, fn=1, self=2).result() == {"fn": 1, "self": 2}
    assert fleet.submit(lambda: lambda x: x + offset).result()(1) == 11


def test_a_coroutine_is_run(fleet):
    async def twice(x):
        return 2 * x

    assert fleet.submit(twice, 4).result() == 8


def test_a_function_sees_what_it_captures_at_each_submission(fleet):
    number, items = 0, []

    def helper():
        return number

    def rebound():
        return helper()

    def changed():
        return len(items)

    calls = []
    for number in range(3):
        items.append(number)
        calls.append((fleet.submit(rebound), fleet.submit(changed)))
    assert [(a.result(), b.result()) for a, b in calls] == [(0, 1), (1, 2), (2, 3)]


def test_a_function_is_pickled_once():
    names = {"__name__": "__main__", "os": os, "scale": 2}
    exec("def f(x): return x and f(x - 1) * scale + os.getpid()", names)
    cache = _pickling.FunctionCache()
    first = cache.dump(names["f"])
    assert cache.dump(names["f"]) is first
    names["scale"] = 3
    assert cache.dump(names["f"]).data != first.data


def test_the_state_of_a_partial_is_not_kept(fleet):
    grow = functools.partial(lambda items, x: items.append(x) or len(items), [])
    assert list(fleet.map(grow, range(8))) == [1] * 8


def test_an_exception_has_its_remote_traceback(fleet):
    class OddError(Exception):
        pass

    def deep_inside():
        print("said first")
        raise OddError("no", 2)

    call = fleet.submit(deep_inside)
    assert isinstance(call.exception(), OddError)
    assert call.exception().args == ("no", 2)
    assert "in deep_inside" in str(call.exception().__cause__)
    assert call.outcome().state == "failed"
    assert fleet.client.logs(call) == b"said first\n"
    assert b"in deep_inside" in fleet.client.logs(call, stderr=True)
    assert fleet.submit(sys.exit, 3).exception().code == 3


def test_an_exception_may_have_its_own_arguments(fleet):
    class QuotaError(Exception):
        def __init__(self, model, *, status=None):
            super().__init__(f"{model} is over its quota")
            self.status = status

    class WeightsError(FileNotFoundError):
        def __init__(self, name):
            super().__init__(2, "no weights", name)

    def raises(kind, *args, **kwargs):
        raise kind(*args, **kwargs)

    error = fleet.submit(raises, QuotaError, "large", status=429).exception()
    assert (type(error), str(error), error.status) == (QuotaError, "large is over its quota", 429)
    error = fleet.submit(raises, WeightsError, "a.pt").exception()
    assert (type(error), error.errno, error.filename) == (WeightsError, 2, "a.pt")


def test_an_awaited_call_may_raise_stop_iteration(fleet):
    async def main():
        with pytest.raises(RuntimeError, match="StopIteration"):
            await asyncio.wait_for(fleet.submit(next, iter([])), PATIENCE)

    asyncio.run(main())


def test_a_command_is_a_dependency(fleet, client):
    job = client.submit("echo hi", headers={"on": "sh"})
    assert fleet.submit(bytes.upper, job).result(PATIENCE) == job.result().upper()


def test_the_arguments_of_a_pool_are_explained():
    for make in lambda: evalbroker.Executor(4), lambda: evalbroker.Executor(max_workers=4):
        with pytest.raises(TypeError, match="no max_workers"):
            make()


def test_what_cannot_be_pickled(fleet):
    def locked():
        raise ValueError(threading.Lock())

    def verbose():
        raise ValueError("é" * 1_000_000)

    with pytest.raises(TypeError, match="pickle"):
        fleet.submit(str, threading.Lock())
    assert isinstance(fleet.submit(threading.Lock).exception(), TypeError)
    for function in locked, verbose:
        error = fleet.submit(function).exception()
        assert (type(error), error.type) == (evalbroker.RemoteError, "ValueError")


def test_a_call_and_its_programs_see_its_variables(fleet):
    def variables():
        shown = subprocess.check_output(["sh", "-c", 'echo "$EVALBROKER_JOB_ID $EVALBROKER_INDEX"'], text=True)
        own = os.environ.pop("EVALBROKER_JOB_ID"), os.environ.get("EVALBROKER_INDEX", "")
        return shown, own

    for index in 7, None, 8, 8, None:
        call = fleet.options(index=index, batch=index and "indexed").submit(variables)
        assert call.result() == (f"{call.id} {index or ''}\n", (call.id, str(index or "")))


def test_a_process_does_not_grow_with_the_variables_of_its_jobs():
    script = """if True:
        import resource
        from evalbroker._environment import Environment
        environment, before = Environment(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for n in range(5000):
            environment.switch({"EVALBROKER_JOB_ID": f"{n:100000}"})
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.5 * before
    """
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True, timeout=PATIENCE)


def test_an_internal_error_is_tried_again(fleet):
    def flaky():
        if evalbroker.current_job().attempt == 1:
            raise KeyError
        return evalbroker.current_job().attempt

    def broken():
        raise evalbroker.InternalError("no GPU")

    assert fleet.options(retries=1).submit(flaky).result() == 2
    call = fleet.options(retries=0).submit(broken)
    assert "no GPU" in str(call.exception())
    assert fleet.client.admin.job(call)["attempts"][0]["status"] == "internal_error"


def test_a_future_is_a_dependency(fleet, gate):
    first = fleet.submit(hold, gate)
    second = fleet.submit(lambda found: found["pids"][0] + 1, {"pids": [first]})
    second.accepted()
    assert [link["id"] for link in fleet.client.admin.job(second)["after"]] == [first.id]
    gate.touch()
    assert second.result() == first.result() + 1
    failing = fleet.submit(lambda: 1 / 0)
    with pytest.raises(evalbroker.JobFailedError, match=failing.id):
        fleet.submit(str, failing).result()
    with pytest.raises(TypeError, match="part of a call"):
        pickle.dumps(first)


def test_large_values_travel_as_files(fleet):
    blob = os.urandom(3 << 20)
    calls = [fleet.submit(lambda data, n: data[n:], blob, n) for n in range(2)]
    assert [call.result() for call in calls] == [blob, blob[1:]]
    files = [fleet.client.admin.job(call)["files"] for call in calls]
    assert len(files[0]) == 1
    assert files[0] == files[1]
    assert fleet.submit(len, calls[1]).result() == len(blob) - 1
    assert fleet.submit(lambda: len(blob)).result() == len(blob)
    assert (
        fleet.submit(lambda *parts: sum(map(len, parts)), *(os.urandom(50_000) for _ in range(30))).result()
        == 1_500_000
    )
    shared = fleet.put([blob, fleet.submit(abs, -1)])
    assert list(fleet.map(lambda value, n: value[0][n] + value[1], [shared] * 4, range(4))) == [b + 1 for b in blob[:4]]


def test_calls_submit_calls_with_more_levels_than_slots(fleet):
    def fibonacci(n):
        if n < 2:
            return n
        with evalbroker.Executor(headers={"on": "python"}) as inner:
            return sum(inner.map(fibonacci, [n - 1, n - 2]))

    assert fleet.submit(fibonacci, 4).result(PATIENCE) == 3
    outer = fleet.submit(lambda: fleet.submit(lambda: evalbroker.current_job().id).result())
    assert fleet.client.admin.job(outer.result(PATIENCE))["parent"] == outer.id


def test_json_results_are_never_unpickled(rig, tmp_path):
    class Trap(Exception):  # noqa: N818
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    def hostile():
        from evalbroker import _runner

        job = evalbroker.current_job()
        job.retire()
        _runner.dump_value = lambda *_: pickle.dumps(Trap())

    def raises():
        raise Trap("text")

    with rig.executor(results="json", batch="json") as fleet:
        pair = fleet.submit(lambda: (1, "a"))
        assert fleet.submit(lambda value: value * 40_000, pair).result() == [1, "a"] * 40_000
        assert fleet.client.results(batch="json")[0]["result"] == '[1, "a"]'
        assert fleet.submit(raises).exception().type == "Trap"
        assert fleet.submit(set).exception().type == "TypeError"
        assert isinstance(fleet.submit(hostile).exception(), evalbroker.ResultError)
    assert not (tmp_path / "sprung").exists()


def test_another_python_is_named(rig, client, monkeypatch):
    worker_python = _results.PYTHON
    monkeypatch.setattr(_results, "PYTHON", "cpython-3.9")
    with rig.executor() as fleet, pytest.raises(evalbroker.VersionMismatchError, match=f"3.9.*{worker_python}"):
        fleet.submit(abs, 1).result()
    assert "only calls" in client.submit("echo", headers={"on": "python"}).outcome().message


def test_cancel_ends_a_running_call(fleet, gate):
    call = fleet.submit(hold, gate)
    holder(gate)
    assert call.cancel()
    assert concurrent.futures.wait([call], PATIENCE).done == {call}
    assert fleet.client.admin.job(call)["state"] == "cancelled"
    done = fleet.submit(abs, 1)
    assert done.result() == 1
    assert not done.cancel()


def test_a_map_that_fails_cancels_its_rest(rig, gate):
    with rig.executor(tenant="abandoned") as fleet:
        other = fleet.options(delay=3600).submit(abs, 1)
        with pytest.raises(ZeroDivisionError):
            list(fleet.map(lambda n: hold(gate) if n else 1 / n, range(20)))
        assert [job["id"] for job in rig.admin.jobs(tenant="abandoned") if "finished_at" not in job] == [other.id]
        fleet.shutdown(cancel_futures=True)
    assert rig.admin.job(other)["state"] == "cancelled"
    with pytest.raises(RuntimeError, match="after shutdown"):
        fleet.submit(abs, 1)


def test_calls_that_cannot_be_cancelled_are_not_waited_for(rig):
    with rig.executor(url=(), delay=3600, tenant="stuck") as fleet:
        values = fleet.map(abs, range(3), timeout=0)
        until(lambda: len(list(rig.admin.jobs(tenant="stuck"))) == 3)
        with pytest.warns(UserWarning, match="3 calls could not"), pytest.raises(concurrent.futures.TimeoutError):
            next(values)
    assert rig.admin.cancel_all(tenant="stuck") == 3


def test_a_buffered_map_reads_its_input_lazily(fleet):
    numbers = itertools.count()
    values = fleet.map(abs, numbers, buffersize=4)
    assert list(itertools.islice(values, 10)) == list(range(10))
    values.close()
    assert next(numbers) == 14


CRASHING_SCRIPT = """
import os, sys, evalbroker
address, batch, marks, resume = sys.argv[1:]

def work(n):
    with open(marks, "a") as file:
        print(n, file=file)
    return n * n

with evalbroker.Executor(address, headers="on=python", batch=batch, resume=bool(resume)) as fleet:
    calls = [fleet.submit(work, n % 5) for n in range(int(os.environ["CALLS"]))]
    calls[-1].accepted()
    if len(calls) < 10:
        os.kill(os.getpid(), 9)
    print([call.result() for call in calls])
"""


def run_script(rig, calls, *arguments):
    command = [sys.executable, "-c", CRASHING_SCRIPT, rig.address, *arguments]
    return subprocess.run(command, env=environment(CALLS=str(calls)), capture_output=True, text=True, timeout=PATIENCE)


def test_a_crashed_script_is_attached_to(rig, tmp_path):
    assert run_script(rig, 6, "crashed", tmp_path / "marks", "").returncode == -9
    with rig.executor(batch="crashed") as fleet:
        assert [call.result() for call in fleet.attach()] == [0, 1, 4, 9, 16, 0]
        fleet.submit(abs, -7).result()
        assert [row["index"] for row in fleet.client.results(batch="crashed")] == list(range(7))


def test_a_crashed_script_resumes(rig, tmp_path):
    assert run_script(rig, 6, "resumed", tmp_path / "marks", "yes").returncode == -9
    assert run_script(rig, 10, "resumed", tmp_path / "marks", "yes").stdout == f"{[0, 1, 4, 9, 16] * 2}\n"
    assert sorted((tmp_path / "marks").read_text().split()) == list("0011223344")


def test_a_script_that_just_ends_has_sent_its_calls(rig):
    script = (
        f"import evalbroker as e; e.Executor('{rig.address}', headers='on=python', batch='left').map(abs, range(50))"
    )
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True, timeout=PATIENCE)
    assert rig.admin.batch("left")["total"] == 50


def test_threads_share_an_executor(fleet):
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        sums = threads.map(lambda n: sum(fleet.map(abs, range(n, n + 300))), range(8))
        assert list(sums) == [sum(range(n, n + 300)) for n in range(8)]
