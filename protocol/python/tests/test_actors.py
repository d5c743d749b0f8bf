import os
import signal
import threading

import pytest
from rig import PATIENCE, hold

import evalbroker


class Journal:
    def __init__(self, first):
        self.entries = [first]

    def add(self, entry):
        self.entries.append(entry)

    def read(self):
        return self.entries

    def pid(self):
        return os.getpid()


def test_calls_run_in_order_beside_other_jobs(fleet):
    with fleet.actor(Journal, first="start") as journal:
        others = fleet.map(abs, range(50))
        for n in range(50):
            journal.add(n)
        assert isinstance(journal.missing().exception(), AttributeError)
        assert journal.read().result() == ["start", *range(50)]
        assert list(others) == list(range(50))
    assert fleet.client.admin.request("GET", "/reservations") == {"reservations": []}
    with pytest.raises(evalbroker.ClosedError):
        journal.read()


def test_a_dependency_holds_up_the_later_calls(fleet, gate):
    journal = fleet.actor(Journal, 0)
    slow = fleet.submit(hold, gate)
    journal.add(slow)
    journal.add("later").accepted()
    gate.touch()
    assert journal.read().result() == [0, slow.result(), "later"]
    assert type(journal.add(fleet.submit(lambda: 1 / 0)).exception()) is evalbroker.JobFailedError


def test_an_actor_can_be_passed_to_a_call(fleet):
    journal = fleet.actor(Journal, 0)
    fleet.submit(lambda actor: actor.add(1).result(), journal).result(PATIENCE)
    assert journal.read().result() == [0, 1]


def test_two_actors_have_a_process_each(fleet):
    one, two = (fleet.options(needs={"cpu": 1}).actor(Journal, n) for n in (1, 2))
    assert one.pid().result() != two.pid().result()
    with pytest.raises(evalbroker.ApiError, match='The worker "python"'):
        fleet.options(wait_for_worker="0m0.05s").actor(Journal, 3)
    threading.Thread(target=one.close).start()
    assert fleet.actor(Journal, 3).read().result() == [3]
    assert two.read().result() == [2]


def test_an_actor_can_be_called(fleet):
    assert fleet.actor(lambda: abs)(-3).result(PATIENCE) == 3


def test_a_failed_constructor_is_the_reason(fleet):
    with pytest.raises(evalbroker.ActorLostError, match="constructor raised TypeError"):
        fleet.actor(Journal).read().result()


def test_a_killed_process_loses_its_actor(fleet):
    journal = fleet.actor(Journal, 0)
    os.kill(journal.pid().result(), signal.SIGKILL)
    for _ in range(2):
        with pytest.raises(evalbroker.ActorLostError):
            journal.read().result(PATIENCE)
