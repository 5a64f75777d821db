"""Pickles what a worker cannot import: a script's or a notebook's classes and functions.

Such an object travels by value only with a job's functions, and gets a token. A record names it by
that token, so records stay small, and unpickling one never touches the class itself.
"""

import contextlib
import io
import marshal
import os
import pickle
import sys
import threading
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

_tokens: "weakref.WeakKeyDictionary[Any, bytes]" = weakref.WeakKeyDictionary()
_objects: "weakref.WeakValueDictionary[bytes, Any]" = weakref.WeakValueDictionary()
#: In a worker, nothing else may hold them from one job to the next.
_received: dict[bytes, Any] = {}
_state = threading.local()

#: Objects by their identity.
Needs = dict[int, Any]


def _is_the_scripts(obj: Any) -> bool:
    if isinstance(obj, FunctionType):
        return vars(sys.modules["__main__"]).get(obj.__name__) is obj
    return isinstance(obj, type) and (
        obj.__module__ == "__main__" or "<locals>" in obj.__qualname__
    )


def _token(obj: Any) -> bytes:
    token = _tokens.setdefault(obj, os.urandom(8))
    _objects[token] = obj
    return token


def _named(token: bytes) -> Any:
    if token not in _objects:
        raise pickle.UnpicklingError("a record's class or function was not sent with this job")
    return _objects[token]


@contextlib.contextmanager
def noting_needs() -> Iterator[Needs]:
    """Collects what the values that this thread pickles meanwhile need from the script."""
    _state.needs = needs = Needs()
    try:
        yield needs
    finally:
        _state.needs = None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            # cloudpickle would drop the file's name, and tracebacks their lines.
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, (type, FunctionType)):
            return self.reduce_definition(obj) or super().reducer_override(obj)
        return NotImplemented

    def reduce_definition(self, obj: Any) -> Any:
        needs = getattr(_state, "needs", None)
        if needs is not None and _is_the_scripts(obj):
            needs[id(obj)] = obj
            return _named, (_token(obj),)
        token = _tokens.get(obj)
        return token and (_named, (token,))


def dump_value(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


class _DefinitionsPickler(_Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sent: Needs = {}

    def reduce_definition(self, obj: Any) -> None:
        if _is_the_scripts(obj):
            self.sent[id(obj)] = obj


class _Register:
    """It is pickled last, when `sent` is full."""

    def __init__(self, sent: Needs) -> None:
        self.sent = sent

    def __reduce__(self) -> tuple[Any, ...]:
        main = vars(sys.modules["__main__"])
        entries = [
            (_token(obj), obj, set(vars(obj)), main.get(obj.__name__) is obj)
            for obj in self.sent.values()
        ]
        return _register, (entries,)


def _register(entries: list[tuple[bytes, Any, set[str], bool]]) -> None:
    for token, obj, attributes, is_global in entries:
        _tokens[obj], _objects[token], _received[token] = token, obj, obj
        # A class that an earlier job sent is the same object, with all that it had then.
        for name in vars(obj).keys() - attributes:
            with contextlib.suppress(AttributeError, TypeError):
                delattr(obj, name)
        if is_global:
            # For the user's own pickling, such as multiprocessing's.
            setattr(sys.modules["__main__"], obj.__name__, obj)


def dump_definitions(functions: list[Any], needs: Needs) -> tuple[bytes, Needs]:
    """Also returns all of the script's that went along. Unpickling gives the functions first."""
    file = io.BytesIO()
    pickler = _DefinitionsPickler(file)
    pickler.dump((functions, list(needs.values()), _Register(pickler.sent)))
    return file.getvalue(), pickler.sent
