"""Turn what a node gives its op's ports, tensors and literals, into what the op's function takes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from clflow.ops import literals
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.ports import Body, Image, Model, Op, Port
from clflow.ops.primitives.evaluate import value
from clflow.ops.primitives.lazy import FLOAT32, DType, Lazy, constant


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
            bound[port.name] = host_value(port, found)
        else:
            items = found if port.variadic and isinstance(found, list) else [found]
            groups.setdefault(port.type_variable or f"own {port.name}", []).extend((port, item) for item in items)
            bound[port.name] = []
    for group in groups.values():
        dtype = _shared_dtype(group)
        for port, item in group:
            with _at(port):
                tensor = _checked(op, port, as_tensor(item, dtype))
            bound[port.name] = [*bound[port.name], tensor] if port.variadic else tensor
    return bound


def host_value(port: Port, given: Any) -> Any:
    """The value of a port that takes no tensor. A tensor wired to it is read."""
    if port.annotation in (Body, Model, Path):  # resolved by whoever knows the workflow's folder
        return given
    with _at(port):
        items = given if isinstance(given, list) else [given]
        read = [value(item).tolist() if isinstance(item, Lazy) else item for item in items]
        return literals.convert(read if isinstance(given, list) else read[0], port.annotation, port.limits)


def as_tensor(given: Any, dtype: DType | None = None) -> Lazy:
    """A tensor as it is, or a literal in `dtype`."""
    if isinstance(given, Lazy):
        return given
    if isinstance(given, np.ndarray):
        return constant(given)
    if isinstance(given, Mapping):
        raise OpError(f"this is a bundle of tensors; name one of them, such as {next(iter(given), 'none')}")
    return constant(literals.to_array(given, literals.natural_dtype([given]) if dtype is None else dtype))


def _shared_dtype(group: list[tuple[Port, Any]]) -> DType | None:
    typed = {item.dtype: port for port, item in group if isinstance(item, Lazy | np.ndarray)}
    if len(typed) > 1:
        clash = " and ".join(f"{port.name} is {dtype}" for dtype, port in typed.items())
        raise OpError(f"{clash}; convert one of them with Cast", list(typed.values())[1].name)
    if typed:
        return next(iter(typed))
    port = group[0][0]
    with _at(port):
        natural = literals.natural_dtype([item for _, item in group if not isinstance(item, Mapping)])
    if port.dtypes is None or natural in port.dtypes:
        return natural
    return FLOAT32 if FLOAT32 in port.dtypes else port.dtypes[-1]


def _checked(op: Op, port: Port, tensor: Lazy) -> Lazy:
    if port.dtypes is not None and tensor.dtype not in port.dtypes:
        allowed = ", ".join(map(str, port.dtypes))
        raise OpError(f"{op.name} takes {allowed}, not {tensor.dtype}; convert it with Cast")
    if port.annotation != Image:
        return tensor
    image = tensor.reshape((*tensor.shape, 1)) if tensor.rank == 2 else tensor
    if image.rank != 3 or not 1 <= image.shape[2] <= 4 or image.size == 0:
        raise OpError(f"an image is height × width × 1 to 4 channels, not {describe_shape(tensor.shape)}")
    return image
