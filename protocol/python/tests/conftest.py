import os

import pytest
from rig import PROGRAM, Rig

for name in [name for name in os.environ if name.startswith("EVALBROKER_")]:
    del os.environ[name]


def pytest_sessionstart():
    if not PROGRAM.exists():
        pytest.exit(f"{PROGRAM} is missing: run make build")


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    """The broker of the tests that break nothing, with a worker for shell commands and one for calls."""
    rig = Rig(tmp_path_factory.mktemp("rig"))
    try:
        rig.worker("sh", "--slots=2", "--resource=cpu=2", "--", "sh", "-c")
        rig.python_worker("python", 2, "--resource=cpu=2")
        yield rig
    finally:
        rig.close()


@pytest.fixture
def own_rig(tmp_path):
    """Makes a broker for one test."""
    rigs = []

    def make(**settings):
        folder = tmp_path / f"rig-{len(rigs)}"
        folder.mkdir()
        rigs.append(Rig(folder, **settings))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture
def client(rig):
    with rig.client() as client:
        yield client


@pytest.fixture
def fleet(rig):
    fleet = rig.executor()
    yield fleet
    fleet.shutdown(cancel_futures=True)


@pytest.fixture
def gate(tmp_path):
    """A path for rig.hold, which is opened when the test ends."""
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()
