"""The package as users install it. Nothing is downloaded: its dependencies are borrowed from this Python."""

import importlib.util
import os
import re
import shutil
import subprocess
import venv
from pathlib import Path

import pytest
from rig import EXAMPLES, PATIENCE, PROGRAM, ROOT

OFFLINE = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]


def run(folder, *command):
    variables = {"PATH": f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}", "HOME": folder, "TMPDIR": folder}
    ran = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=PATIENCE)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran


def new_python(folder):
    venv.create(folder, symlinks=True)
    modules = ["zmq", "cloudpickle", "hatchling", "pip"]
    borrowed = {str(Path(importlib.util.find_spec(module).origin).parents[1]) for module in modules}
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text("\n".join(borrowed))
    return folder / "bin/python"


def wheel(python, clone):
    run(clone, python, "-m", "pip", "wheel", *OFFLINE, "--no-deps", "./protocol/python")
    return next(clone.glob("evalbroker-*.whl"))


def git_url(_, clone):
    run(clone, "git", "init")
    run(clone, "git", "add", ".")
    run(clone, "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "All")
    return f"git+{clone.as_uri()}#subdirectory=protocol/python"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_a_new_environment_runs_the_first_example_of_the_manual(source, tmp_path):
    clone, home = tmp_path / "clone", tmp_path / "home"
    shutil.copytree(
        ROOT / "protocol/python", clone / "protocol/python", ignore=shutil.ignore_patterns(".*", "__pycache__")
    )
    python = new_python(tmp_path / "venv")
    run(clone, python, "-m", "pip", "install", *OFFLINE, "--no-compile", source(python, clone))
    shutil.rmtree(clone)
    assert list(tmp_path.glob("venv/lib/*/site-packages/evalbroker/py.typed"))

    home.mkdir()
    (home / "example.py").write_text(EXAMPLES[0])
    ran = run(home, python, "example.py")
    assert (ran.stdout, ran.stderr) == (re.search(r"# (.*)\n$", EXAMPLES[0])[1] + "\n", "")
    assert os.listdir(home) == ["example.py"]
