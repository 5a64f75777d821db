"""A job as steps, in the form that the native half builds it from."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from ._errors import UsageError
from ._session import StrPath

#: A column by name, or by its position from 0.
Column = str | int
#: A part of a record: a column, a tuple of columns, or what a function makes of it.
Selector = Column | Sequence[Column] | Callable[[Any], Any]


class Function:
    """Stands in a step for a function, until the job numbers them."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, but got {type(function).__name__}")
        self.function = function


class Step:
    def __init__(self, op: str, details: dict[str, Any], *inputs: "Step", owns: Any = None) -> None:
        self.op, self.details, self.inputs = op, details, inputs
        #: Keeps the files that it reads from being removed.
        self.owns = owns
        #: The script's classes and functions that its stored records may name.
        self.needs: dict[int, Any] = {}
        #: What to call its file in a message.
        self.label: tuple[str, str] | None = None


def selector(part: Selector | None) -> Any:
    if part is None:
        return "whole"
    if callable(part):
        return {"function": Function(part)}
    is_one = isinstance(part, str) or not isinstance(part, Sequence)
    columns: list[Any] = [part] if is_one else list(part)  # type: ignore[arg-type]
    if not columns or not all(isinstance(one, str) or is_position(one) for one in columns):
        raise TypeError(f"expected a function, or columns by name or from 0, but got {part!r}")
    return {"column": part} if is_one else {"columns": columns}


def is_position(column: object) -> bool:
    return type(column) is int and column >= 0


def path(given: StrPath) -> str:
    """Absolute, since a worker may be in another folder, and so may the caller by then."""
    name = os.path.expanduser(os.fspath(given))
    if not name:
        raise UsageError("a path is empty")
    stores = ("s3://", "s3a://", "gs://", "az://", "hbase://")
    is_url = name.startswith((*stores, "hdfs:/", "webhdfs:/", "swebhdfs:/"))
    return name if name == "-" or is_url else os.path.join(os.getcwd(), name)


def pattern(given: StrPath) -> str:
    """Like `path`, for an input: the current folder's name is never a pattern."""
    whole, name = path(given), os.fspath(given)
    if whole != os.path.join(os.getcwd(), name) or os.path.exists(whole):
        return whole
    import glob

    return os.path.join(glob.escape(os.getcwd()), name) if glob.has_magic(name) else whole


class Graph:
    """All steps that lead to one, each after those that it reads."""

    def __init__(self, last: Step, sink: Any) -> None:
        numbers: dict[Step, int] = {}
        stack = [last]
        while stack:
            waiting = [step for step in stack[-1].inputs if step not in numbers]
            if waiting:
                stack.append(waiting[0])
            else:
                numbers[stack.pop()] = len(numbers)
        self.steps = list(numbers)
        self.functions: list[Callable[..., Any]] = []
        steps = [
            {"op": {step.op: step.details}, "inputs": [numbers[one] for one in step.inputs]}
            for step in self.steps
        ]
        self.json = json.dumps({"steps": steps, "sink": sink}, default=self._number)

    def _number(self, function: object) -> int:
        if not isinstance(function, Function):
            raise TypeError(f"an option cannot be a {type(function).__name__}")
        self.functions.append(function.function)
        return len(self.functions) - 1
