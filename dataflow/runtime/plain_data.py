"""Turn a plan into JSON and back. Only the classes listed here can be made, and no code is stored."""

import base64
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from clflow.dataflow.compiler.codegen.task import Kernel, SizeArgument
from clflow.dataflow.compiler.plan import Output, Plan
from clflow.dataflow.compiler.schedule import Schedule, Scratch
from clflow.dataflow.compiler.steps import Step, Storage
from clflow.dataflow.errors import Problem
from clflow.dataflow.runtime.segment import Finish, Place, Read
from clflow.devices import Device
from clflow.devices.program import KernelSource
from clflow.ops.declare.ports import Empty, Table, TensorSequence
from clflow.ops.primitives.scope import Origin
from clflow.ops.primitives.sizes import expressions
from clflow.ops.primitives.sizes.assumptions import Guard
from clflow.ops.primitives.sizes.expressions import Atom
from clflow.ops.primitives.sizes.size import Real, Size

_PLAN = (Plan, Output, Schedule, Scratch, Step, Storage, Kernel, KernelSource, SizeArgument, Origin, Guard)
_RECORDS = {kind.__name__: kind for kind in (*_PLAN, Read, Finish, Place, Problem, Table)}
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, TensorSequence)}
_LONG_TEXT = 64  # characters; a longer one is written once


class NotPlainError(Exception):
    """It holds a function, or something else that cannot be stored."""


def flattened(root: Any, device_name: Callable[[Device], str], changes: Callable[[Any], dict[str, Any]]) -> list[Any]:
    """Rows of a kind and its parts, the root's last. A part is a JSON scalar, or a list of one earlier row's number.

    `changes` gives the fields of a record that are to be written with other values.
    """
    rows: list[Any] = []
    numbers: dict[Any, list[int]] = {}
    alive = []  # so that no id is used twice

    def part(value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float) or (kind is str and len(value) <= _LONG_TEXT):
            return value
        by_value = kind in (str, Atom, KernelSource) or isinstance(value, np.dtype)
        key = (kind, value) if by_value else (kind, value.tobytes()) if isinstance(value, np.generic) else id(value)
        if key not in numbers:
            rows.append(row(value))
            numbers[key] = [len(rows) - 1]
            alive.append(value)
        return numbers[key]

    def row(value: Any) -> list[Any]:
        name = type(value).__name__
        if _RECORDS.get(name) is type(value):
            changed = changes(value)
            return [name, *(part(changed.get(each.name, getattr(value, each.name))) for each in fields(value))]
        if _COLLECTIONS.get(name) is type(value):
            return [name, *map(part, value)]
        match value:
            case Atom():
                return ["Atom", value.function, *map(part, value.operands)]
            case str():
                return ["str", value]
            case dict():
                return ["dict", *(part(each) for pair in value.items() for each in pair)]
            case Size() | Real():
                return [name, part(value.expression)]
            case Device():
                return ["Device", device_name(value)]
            case np.dtype():
                return ["dtype", value.name]
            case np.generic():
                return ["scalar", value.dtype.name, value.tobytes().hex()]
            case bytes():
                return ["bytes", base64.b64encode(value).decode()]
            case Empty():
                return ["Empty"]
        raise NotPlainError(name)

    part(root)
    return rows


def rebuilt(rows: list[Any], device_named: Callable[[str], Device]) -> Any:
    makers: dict[str, Callable[..., Any]] = {
        **_RECORDS,
        **{name: lambda *items, kind=kind: kind(items) for name, kind in _COLLECTIONS.items()},
        "Atom": lambda name, *parts: expressions.free(*parts) if name == "free" else expressions.call(name, *parts),
        "str": str,
        "dict": lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
        "Size": Size,
        "Real": Real,
        "Device": device_named,
        "dtype": np.dtype,
        "scalar": lambda dtype, digits: np.frombuffer(bytes.fromhex(digits), dtype)[0],
        "bytes": lambda text: np.frombuffer(base64.b64decode(text), np.uint8),
        "Empty": lambda: Empty.EMPTY,
    }
    made: list[Any] = []
    for name, *parts in rows:
        made.append(makers[name](*[made[part[0]] if type(part) is list else part for part in parts]))
    return made[-1]
