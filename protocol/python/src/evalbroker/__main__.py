"""The resident process for the calls and the actors of an Executor."""

import argparse
import gc
import importlib
from collections.abc import Callable

from ._resident import Done, RunningJob, serve
from ._runner import run_call


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python3 -m evalbroker",
        description="Runs the calls of evalbroker.Executor. Start it under: evalbroker worker --resident",
    )
    parser.add_argument(
        "--preload", metavar="MODULE", action="append", default=[], help="import this before the first job; repeatable"
    )
    modules = parser.parse_args().preload

    def set_up() -> Callable[[RunningJob], Done]:
        for module in modules:
            importlib.import_module(module)
        gc.freeze()  # The collector need not walk all that was imported again and again.
        return run_call

    serve(set_up)


if __name__ == "__main__":
    main()
