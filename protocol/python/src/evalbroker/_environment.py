"""The variables of a resident process, which change with each job."""

from __future__ import annotations

import ctypes
import os

_shown: dict[bytes, bytes] = vars(os.environ)["_data"]


def variable(name: bytes) -> bytes:
    """Is empty for one that is not set. For that, os.environ.get raises and catches two exceptions, which is slow."""
    return _shown.get(name, b"")


class Environment:
    """Gives the process the variables of one job after another.

    Assigning to os.environ calls setenv, which keeps every value for ever: a process would grow with each job. So this
    calls putenv, which borrows the text, and writes to the dict behind os.environ.
    """

    def __init__(self) -> None:
        self._own = dict(os.environ)
        self._lent: dict[str, bytes] = {}  # NAME=VALUE, which must live until the C library has another
        self._putenv = ctypes.PyDLL(None).putenv

    def switch(self, variables: dict[str, str]) -> None:
        lent = self._lent
        for name, text in variables.items():
            key, value = name.encode(), text.encode()
            if _shown.get(key) != value or name not in lent:
                entry = b"%s=%s" % (key, value)
                self._putenv(entry)
                _shown[key], lent[name] = value, entry
        if len(lent) > len(variables):
            for name in lent.keys() - variables.keys():
                self._restore(name)

    def _restore(self, name: str) -> None:
        os.environ.pop(name, None)
        os.unsetenv(name)
        del self._lent[name]
        if name in self._own:
            os.environ[name] = self._own[name]
