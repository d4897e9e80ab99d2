"""Turn what a node gives its op's ports, tensors and literals, into what the op's function takes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from clflow.ops.declare import literals
from clflow.ops.declare.ports import (
    Body,
    Caption,
    Empty,
    Entries,
    Image,
    Model,
    Op,
    Port,
    Region,
    Table,
    TensorSequence,
)
from clflow.ops.declare.regions import checked_region
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives.evaluate import value
from clflow.ops.primitives.lazy import FLOAT32, DType, Lazy, constant
from clflow.ops.primitives.types import TEXT, dtype_name


@contextmanager
def _at(port: Port) -> Iterator[None]:
    try:
        yield
    except OpError as error:
        raise OpError(f"{port.name}: {error}", port.name) from None


def bind(op: Op, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every port's value, by the port's name."""
    bound = {port.name: port.default for port in op.ports}
    groups: dict[str, list[tuple[Port, Any]]] = {}
    for port in op.ports:
        found = given.get(port.name)
        if found is None:
            continue
        if not port.takes_tensor:
            host = host_value(port, found)
            bound[port.name] = port.default if host is None else host
        else:
            items = found if port.variadic and isinstance(found, list) else [found]
            for place, item in enumerate(items):
                groups.setdefault(port.type_variable or f"{port.name} {place}", []).append((port, item))
            bound[port.name] = []
    for group in groups.values():
        dtype = shared_dtype(group)
        for port, item in group:
            with _at(port):
                tensor = item if isinstance(item, port.containers) else _checked(op, port, as_tensor(item, dtype))
            bound[port.name] = [*bound[port.name], tensor] if port.variadic else tensor
    return bound


def host_value(port: Port, given: Any) -> Any:
    """The value of a port that takes no tensor. A tensor wired to it is read."""
    if port.annotation in (Body, Model, Path):  # resolved by whoever knows the workflow's folder
        return given
    if port.annotation == Caption:
        return given
    if port.annotation == Region:
        with _at(port):
            return _as_table(given) if isinstance(given, Table) else checked_region(given)
    if port.annotation in (Table, Entries):
        with _at(port):
            return _as_table(given) if port.annotation is Table else _as_entries(given)
    if port.annotation == DType and not port.required and isinstance(given, int) and given == 0:
        return None  # ONNX's UNDEFINED
    with _at(port):
        items = given if isinstance(given, list) else [given]
        read = [value(item).tolist() if isinstance(item, Lazy) else item for item in items]
        return literals.convert(read if isinstance(given, list) else read[0], port.annotation, port.limits)


def _as_table(given: Any) -> Table:
    if not isinstance(given, Table):
        raise OpError(f"expected a table, not {given}; table.Make makes one")
    single = any(column.rank == 0 for column in given.columns.values())
    return Table({name: x.reshape((1, *x.shape)) for name, x in given.columns.items()}) if single else given


def _as_entries(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict) or not given:
        raise OpError(f'expected "name: value" entries, not {given}')
    return given


def as_tensor(given: Any, dtype: DType | None = None) -> Lazy:
    """A tensor as it is, or a literal in `dtype`."""
    if isinstance(given, Lazy):
        return given
    if isinstance(given, np.ndarray):
        return constant(given)
    if isinstance(given, TensorSequence):
        raise OpError("this is a sequence; take a tensor from it with SequenceAt or ConcatFromSequence")
    if isinstance(given, Empty):
        raise OpError("this optional is empty")
    if isinstance(given, Table):
        raise OpError(f"this is a table; name one of its columns: {', '.join(given.columns)}")
    if isinstance(given, Mapping):
        raise OpError(f"this is a bundle of tensors; name one of them, such as {next(iter(given), 'none')}")
    return constant(literals.to_array(given, literals.natural_dtype([given]) if dtype is None else dtype))


def shared_dtype(group: list[tuple[Port, Any]]) -> DType:
    """The dtype that literals take among these values of one type variable."""
    typed = {item.dtype: port for port, item in group if isinstance(item, Lazy | np.ndarray)}
    if len(typed) > 1:
        clash = " and ".join(f"{port.name} is {dtype_name(dtype)}" for dtype, port in typed.items())
        raise OpError(f"{clash}; convert one of them with Cast", list(typed.values())[1].name)
    if typed:
        return next(iter(typed))
    port = group[0][0]
    if port.dtypes == (TEXT,):
        return TEXT
    with _at(port):
        plain = [item for _, item in group if not isinstance(item, Mapping | Table | TensorSequence | Empty)]
        natural = literals.natural_dtype(plain)
    if not port.dtypes or natural in port.dtypes:
        return natural
    return FLOAT32 if FLOAT32 in port.dtypes else port.dtypes[-1]


def _checked(op: Op, port: Port, tensor: Lazy) -> Lazy:
    if port.dtypes == ():
        raise OpError(f"{op.name} takes a sequence, not a tensor; make one with SequenceConstruct")
    if tensor.dtype not in port.dtypes if port.dtypes else tensor.dtype == TEXT and port.annotation == Image:
        allowed = ", ".join(map(dtype_name, port.dtypes or ())) or "numbers"
        raise OpError(f"{op.name} takes {allowed}, not {dtype_name(tensor.dtype)}; convert it with Cast")
    if port.annotation != Image:
        return tensor
    image = tensor.reshape((*tensor.shape, 1)) if tensor.rank == 2 else tensor
    if image.rank != 3 or not 1 <= image.shape[2] <= 4 or image.size == 0:
        raise OpError(f"an image is height × width × 1 to 4 channels, not {describe_shape(tensor.shape)}")
    return image
