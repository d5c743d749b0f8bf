"""Turns a call's function and arguments into bytes, and notes the jobs and files that they refer to."""

from __future__ import annotations

import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, Generic, NamedTuple, TypeVar

import cloudpickle

T = TypeVar("T")

LARGE = 64 << 10  # A larger pickle travels as a file.
_ATOMS = frozenset([type(None), bool, int, float, complex, str, bytes, range])
_CACHED_FUNCTIONS = 64
_MISSING = object()


class Reference:
    """Stands for a value that the worker gets by itself, when it unpickles the call."""

    __slots__ = ()

    def _note(self) -> None:
        references = _references.get(None)
        if references is None:
            raise TypeError(f"a {type(self).__name__} can be pickled only as part of a call's function or arguments")
        references.append(self)


_references: ContextVar[list[Reference]] = ContextVar("references")


class Pickled(NamedTuple):
    data: bytes
    references: tuple[Reference, ...] = ()


class Shared(Reference, Generic[T]):
    """A value that travels as a file. A call that is given this gets the value."""

    def __init__(self, pickled: Pickled, keep: bool) -> None:
        self._pickled = pickled
        self._sum = hashlib.sha256(pickled.data).hexdigest()
        self._keep = keep  # A process may give the same object to many calls.

    def __reduce__(self) -> tuple[Any, ...]:
        from ._runner import load_shared  # That module imports this one.

        self._note()
        _references.get().extend(self._pickled.references)
        return load_shared, (self._sum, self._keep)


def dumps(value: object) -> bytes:
    return pickle.dumps(value, 5) if type(value) in _ATOMS else bytes(cloudpickle.dumps(value, 5))


def dump(value: object) -> Pickled:
    references: list[Reference] = []
    token = _references.set(references)
    try:
        return Pickled(dumps(value), tuple(references))
    finally:
        _references.reset(token)


def _small(pickled: Pickled) -> Pickled:
    return pickled if len(pickled.data) <= LARGE else dump(Shared(pickled, keep=False))


def dump_arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Pickled:
    """Each large argument becomes a file of its own, so that it travels once for all the calls that have it."""
    if _ATOMS.issuperset(map(type, args)) and _ATOMS.issuperset(map(type, kwargs.values())):
        pickled = Pickled(pickle.dumps((args, kwargs), 5))
    else:
        pickled = dump((args, kwargs))
    if len(pickled.data) <= LARGE:
        return pickled
    return _small(dump((tuple(map(_shared_if_large, args)), {k: _shared_if_large(v) for k, v in kwargs.items()})))


def dump_chunk(chunk: list[tuple[Any, ...]]) -> Pickled:
    """Pickles the arguments of several calls that run as one job."""
    return _small(dump(chunk))


def _shared_if_large(value: object) -> object:
    pickled = dump(value)
    return Shared(pickled, keep=False) if len(pickled.data) > LARGE else value


def dump_function(function: Callable[..., Any]) -> Pickled:
    return _small(dump(function))


class FunctionCache:
    """Pickles a function again only if what it captures may have changed."""

    def __init__(self) -> None:
        self._entries: dict[object, tuple[Pickled, _Snapshot]] = {}

    def dump(self, function: Callable[..., Any]) -> Pickled:
        if not isinstance(function, _CACHEABLE):
            return dump_function(function)
        entry = self._entries.get(function)
        if entry and entry[1].holds():
            return entry[0]
        snapshot = _Snapshot()
        fixed = snapshot.take(function)
        pickled = dump_function(function)
        if fixed:
            if len(self._entries) >= _CACHED_FUNCTIONS:
                self._entries.clear()
            self._entries[function] = pickled, snapshot
        return pickled


_CACHEABLE = (FunctionType, BuiltinFunctionType, type)


class _Snapshot:
    """The objects that a function captures, with the place of each."""

    def __init__(self) -> None:
        self._places: list[tuple[Callable[[Any, Any, Any], object], object, str, object]] = []
        self._seen: set[FunctionType] = set()

    def holds(self) -> bool:
        for get, owner, name, value in self._places:  # noqa: SIM110 - This runs for every call, and all is slower.
            if get(owner, name, _MISSING) is not value:
                return False
        return True

    def take(self, value: object) -> bool:
        """Returns False if the value's pickle could change with no name being bound anew, as that of a list can."""
        if type(value) in _ATOMS or value is _MISSING or isinstance(value, ModuleType | Reference | CodeType):
            return True
        if isinstance(value, tuple | frozenset):
            return type(value) in (tuple, frozenset) and all(map(self.take, value))
        if isinstance(value, BuiltinFunctionType):
            return value.__self__ is None or isinstance(value.__self__, ModuleType)
        if isinstance(value, FunctionType | type) and _goes_by_name(value):
            return True
        return isinstance(value, FunctionType) and self._take_function(value)

    def _take_function(self, function: FunctionType) -> bool:
        if function in self._seen:
            return True
        self._seen.add(function)
        places: list[tuple[Callable[[Any, Any, Any], object], object, str]] = [
            (getattr, function, name) for name in ("__code__", "__defaults__", "__kwdefaults__")
        ]
        places += [(dict.get, function.__globals__, name) for name in set(_names(function.__code__))]
        places += [(_cell_contents, cell, "") for cell in function.__closure__ or ()]
        for get, owner, name in places:
            value = get(owner, name, _MISSING)
            self._places.append((get, owner, name, value))
            if not self.take(value):
                return False
        return not vars(function)


def _cell_contents(cell: Any, _: str, default: object) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return default


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _goes_by_name(value: FunctionType | type) -> bool:
    """Says whether the worker imports a function or a class, and so gets nothing but its name."""
    module = value.__module__ or "__main__"
    by_value = cloudpickle.list_registry_pickle_by_value()
    if module == "__main__" or any(f"{module}.".startswith(f"{name}.") for name in by_value):
        return False
    found: object = sys.modules.get(module)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value
