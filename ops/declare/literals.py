"""Read what a user typed as the number, keyword or array that a port wants."""

import math
import re
import typing
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clflow.devices.tensor import native_form
from clflow.ops.declare.ports import Range
from clflow.ops.errors import OpError, describe_shape, suggest
from clflow.ops.primitives.evaluate import require_small
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT64, DType
from clflow.ops.primitives.shapes import MOST_AXES, MOST_ELEMENTS
from clflow.ops.primitives.types import TEXT, computing, dtype_named, limits

_WORDS = {"true": True, "false": False}
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_SEVERAL = re.compile(rf"\s*\(?{_NUMBER}(?:[,; ]+{_NUMBER})+\)?\s*")


def convert(given: Any, annotation: Any, bounds: Range | None = None) -> Any:
    """A host value as the type `annotation`."""
    if annotation is np.ndarray:
        return given if isinstance(given, np.ndarray) else to_array(given, natural_dtype([given]))
    if isinstance(given, np.ndarray | np.generic):
        require_small(given.size)
        given = given.tolist()
    if typing.get_origin(annotation) is list:
        items = given if isinstance(given, list | tuple) else [given]
        return [convert(item, typing.get_args(annotation)[0], bounds) for item in items]
    if isinstance(given, list) and len(given) == 1:
        given = given[0]
    if typing.get_origin(annotation) is Literal:
        return choose(given, typing.get_args(annotation))
    if annotation == DType:
        from clflow.ops.declare import schemas

        return schemas.dtype_numbered(given) if isinstance(given, int) else dtype_named(given)
    if annotation in (int, float, bool):
        return _within(_scalar(given, annotation), bounds)
    if isinstance(given, list | dict):
        raise OpError(f"expected text, not {given}")
    return given if isinstance(given, str) else str(given)


def choose(given: Any, choices: Sequence[Any]) -> Any:
    """The choice that `given` is, in any letter case."""
    if given in choices:
        return choices[choices.index(given)]
    for choice in choices:
        if str(choice).lower() == str(given).lower():
            return choice
    raise OpError(f'"{given}" is not allowed{suggest(given, map(str, choices))}')


def number(given: Any) -> bool | int | float:
    """A number, which may have been typed in quotes."""
    if isinstance(given, bool | int | float):
        return float(str(given)) if isinstance(given, int) and abs(given) >= 1 << 64 else given
    if isinstance(given, str):
        if given.strip().lower() in _WORDS:
            return _WORDS[given.strip().lower()]
        if re.fullmatch(r"\s*[-+]?\d+,\d+\s*", given):
            advice = f"write a decimal point, as in {given.replace(',', '.')}, or a list in brackets"
            raise OpError(f'"{given}" has a comma; {advice}')
        if _SEVERAL.fullmatch(given):
            listed = ", ".join(re.findall(_NUMBER, given))
            raise OpError(f'"{given}" is several numbers; a list goes in brackets, as in [{listed}]')
        for kind in (int, float):
            try:
                return number(kind(given))
            except ValueError:
                continue
    raise OpError(f'expected a number, not "{given}"')


def _scalar(given: Any, kind: type) -> Any:
    if kind is bool and str(given).lower() not in (*_WORDS, "0", "1"):
        raise OpError(f'expected true or false, not "{given}"')
    found = number(given)
    if kind is int and not (math.isfinite(found) and found == int(found)):
        raise OpError(f"expected a whole number, not {given}")
    if kind is int and not -(1 << 63) <= found < 1 << 63:
        raise OpError(f"{found:.3g} is too large for a whole number of 64 bits")
    return kind(found)


def _within(found: float, bounds: Range | None) -> float:
    if bounds and bounds.low is not None and not found >= bounds.low:
        raise OpError(f"{found} is below the minimum, {bounds.low}")
    if bounds and bounds.high is not None and not found <= bounds.high:
        raise OpError(f"{found} is above the maximum, {bounds.high}")
    return found


def _elements(literal: Any, read: Callable[[Any], Any] = number) -> tuple[list[Any], tuple[int, ...]]:
    if not isinstance(literal, list | tuple):
        return [read(literal)], ()
    rows = [_elements(row, read) for row in literal]
    if len({shape for _, shape in rows}) > 1:
        raise OpError("the rows of a tensor must have equal lengths")
    return [item for items, _ in rows for item in items], (len(rows), *(rows[0][1] if rows else ()))


def natural_dtype(literals: Sequence[Any]) -> DType:
    """The dtype of literals that nothing else decides."""
    kinds = {type(item) for literal in literals for item in _elements(literal)[0]}
    return FLOAT32 if float in kinds else BOOL if kinds == {bool} else INT64


def to_array(literal: Any, dtype: DType) -> NDArray[Any]:
    """Floats round; a value that an integer type cannot hold is an error."""
    items, shape = _elements(literal, str if dtype == TEXT else number)
    if computing(dtype).kind in "biu":
        low, high = limits(dtype)
        for item in items:
            if not low <= item <= high or item != int(item):
                raise OpError(f"{item} is not a {dtype} value; convert the other tensor with Cast")
    with np.errstate(over="ignore"):
        return np.array(items, dtype if dtype == np.float16 else computing(dtype)).astype(dtype).reshape(shape)


def exact_array(form: dict[str, Any]) -> NDArray[Any]:
    """The array of {dtype, shape, values}. A single value fills the shape."""
    if not {"dtype", "values"} <= form.keys() <= {"dtype", "shape", "values"}:
        raise OpError(f"a tensor is written as {{dtype, shape, values}}, not with {', '.join(map(str, form))}")
    array = to_array(form["values"], dtype_named(form["dtype"]))
    shape = convert(form.get("shape", array.shape), list[int], Range(0))
    if math.prod(filter(None, shape)) > MOST_ELEMENTS or len(shape) > MOST_AXES:
        raise OpError(f"a tensor has at most {MOST_ELEMENTS:,} elements and {MOST_AXES} axes")
    if array.size == math.prod(shape):
        return array.reshape(shape)
    if array.size != 1:
        raise OpError(f"{array.size} values do not fill the shape {describe_shape(shape)}")
    return np.broadcast_to(array.reshape(()), shape)


def usable(values: Any) -> NDArray[Any]:
    """An array as the engine takes it: numbers in a device's form, or text as Python strings."""
    array = np.asarray(values)
    if array.dtype.names and len(array.dtype.names) == 1:  # how NumPy's files hold a dtype that they lack
        return native_form(array.view(dtype_named(array.dtype.names[0])))
    if array.dtype.kind not in "OSTU":
        return native_form(array)
    try:
        items = [each.decode() if isinstance(each, bytes) else each for each in array.ravel().tolist()]
    except UnicodeDecodeError:
        raise TypeError("these bytes are not UTF-8 text; give a file's bytes as an array of uint8") from None
    if not all(isinstance(each, str) for each in items):
        raise TypeError("a tensor holds booleans, integers, floats or text, not other Python objects")
    return np.array(items, TEXT).reshape(array.shape)
