"""Check the values given for a workflow's inputs against what it declares."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.errors import Problems, WorkflowError
from clflow.dataflow.workflow.graph import Graph, Input
from clflow.devices import Tensor
from clflow.devices.tensor import is_native
from clflow.ops.declare import literals
from clflow.ops.declare.ports import Empty, Table, TensorSequence
from clflow.ops.declare.rows import require_columns
from clflow.ops.errors import OpError, describe_shape, suggest
from clflow.ops.io import paths, records, tensors
from clflow.ops.primitives.types import TEXT, DType, computing, dtype_name

INPUT_TYPES = {
    "tensor": None,
    "sequence": None,
    "bundle": None,
    "table": None,
    "path": str,
    "float": float,
    "int": int,
    "bool": bool,
    "text": str,
}
_TO_TENSOR = "image.ToTensor makes a model's input of one"


class Typed(str):
    """Text from whoever runs the workflow, not from its file. As a path it starts at their working directory."""

    folder: Path

    @classmethod
    def here(cls, text: str | PathLike[str]) -> "Typed":
        typed = cls(fspath(text))
        typed.folder = text.folder if isinstance(text, Typed) else Path.cwd()
        return typed


def locate(text: Any, file: Path) -> Path:
    """The absolute path that a port of a node in `file` names."""
    if not isinstance(text, str | int):
        raise OpError(f"expected a path, not {text}")
    return paths.locate(str(text), text.folder if isinstance(text, Typed) else file.parent)


def host_input(declared: Input, given: Any) -> Any:
    """A scalar or text, converted and checked. A tensor is left as it is."""
    kind = INPUT_TYPES[declared.type]
    if kind is None:
        return given
    value = literals.convert(given, kind, declared.limits)
    return literals.choose(value, declared.choices) if declared.choices else value


def require_fit(declared: Input, dtype: DType, shape: tuple[int, ...]) -> None:
    wanted = declared.shape
    if len(shape) == 3 and shape[2] <= 4 and _takes_picture(declared):
        form = f"{dtype_name(declared.dtype or dtype)} {describe_shape(wanted or ())}"
        raise OpError(f"expected {form}, not a picture of {dtype_name(dtype)} {describe_shape(shape)}; {_TO_TENSOR}")
    if declared.dtype is not None and dtype != declared.dtype:
        raise OpError(f"expected {dtype_name(declared.dtype)}, not {dtype_name(dtype)}; convert it with Cast")
    if wanted is not None and not _has_shape(wanted, shape):
        raise OpError(f"expected the shape {describe_shape(wanted)}, not {describe_shape(shape)}")


def _has_shape(wanted: Sequence[int | str | None], shape: Sequence[int]) -> bool:
    for size, actual in zip(wanted, shape, strict=False):
        if isinstance(size, int) and size != actual:
            return False
    return len(wanted) == len(shape)


def _takes_picture(declared: Input) -> bool:
    """Whether it is a batch of pictures in floats, with the channels first or last."""
    shape = declared.shape or ()
    is_float = declared.dtype is None or computing(declared.dtype).kind == "f"
    return is_float and len(shape) == 4 and any(not isinstance(x, int) or x <= 4 for x in (shape[1], shape[3]))


def resolve_inputs(graph: Graph, given: Mapping[str, Any], *, partial: bool = False) -> dict[str, Any]:
    """Each input's value: a scalar, text, an array, a Tensor, or a bundle of arrays.

    With `partial`, an input with no value is left out instead of being an error.
    """
    problems = Problems()
    values = {}
    inputs = {**graph.inputs, **{name: x for name, x in graph.initialized.items() if given.get(name) is not None}}
    for name in given.keys() - graph.inputs.keys() - graph.initialized.keys():
        with problems.at(graph.file):
            raise OpError(f'there is no input "{name}"{suggest(name, graph.inputs)}')
    for name, declared in inputs.items():
        value = given.get(name)
        if _is_ready(declared, value):
            values[name] = value
            continue
        if isinstance(value, str | PathLike):
            value = Typed.here(value)
        value = declared.default if value is None else value
        with problems.at(graph.file, declared.line, name):
            if value is not None:
                values[name] = _resolve(declared, value, graph.file)
            elif declared.optional:
                values[name] = Empty.EMPTY
            elif not partial:
                raise OpError(
                    f"this {declared.type} input needs a value" + (f" ({declared.help})" if declared.help else "")
                )
    problems.refuse()
    return values


def _is_ready(declared: Input, value: Any) -> bool:
    """Whether it is a tensor that needs no conversion, and fits. Most are, and a short run should not wait for more."""
    if declared.type != "tensor" or not (type(value) is Tensor or (type(value) is np.ndarray and is_native(value))):
        return False
    try:
        require_fit(declared, value.dtype, value.shape)
    except OpError:
        return False
    return True


def _resolve(declared: Input, value: Any, file: Path) -> Any:
    if isinstance(value, bytes | bytearray):
        value = _of_bytes(declared, value)
    if declared.type == "path" and isinstance(value, Tensor | np.ndarray) and value.shape:
        raise OpError("expected a path; only an input that a read node reads takes an array")
    if INPUT_TYPES[declared.type] is not None:
        return host_input(declared, value)
    if declared.type == "table":
        return _table(value, file)
    if isinstance(value, str) and value.lower().endswith(tensors.SUFFIXES):
        value = tensors.load(locate(value, file))
    elif isinstance(value, str):
        value = _literal(value) if declared.dtype != TEXT or value.lstrip().startswith("[") else str(value)
    if declared.type == "sequence":
        items = list(value.values()) if isinstance(value, Mapping) else value
        if not isinstance(items, list | tuple):
            raise OpError("expected a sequence: a list of tensors, or an npz file of them")
        return TensorSequence(_resolve(replace(declared, type="tensor"), each, file) for each in items)
    if declared.type == "bundle":
        if not isinstance(value, Mapping):
            raise OpError("expected a bundle: tensors by name, or an npz or safetensors file")
        return {name: _tensor(Input(name), each) for name, each in value.items()}
    if isinstance(value, Mapping):
        if len(value) != 1 and declared.name not in value:
            raise OpError(f'the file holds {len(value)} tensors, and none is named "{declared.name}"')
        value = value[declared.name] if declared.name in value else next(iter(value.values()))
    tensor = _tensor(declared, value)
    require_fit(declared, tensor.dtype, tensor.shape)
    return tensor


def _of_bytes(declared: Input, value: bytes | bytearray) -> Any:
    """A tensor of uint8, as ImageDecoder takes, unless they are text and the input may be."""
    if declared.type != "tensor" and declared.type != "text":
        raise OpError(f"expected a {declared.type}, not bytes")
    must_be_text = declared.type == "text" or declared.dtype == TEXT
    if must_be_text or (declared.dtype is None and isinstance(value, bytes)):
        try:
            text = value.decode()
            return text if declared.type == "text" else np.array(text, TEXT)
        except UnicodeDecodeError:
            if must_be_text:
                raise OpError("expected text, and these bytes are not UTF-8") from None
    return np.frombuffer(value, np.uint8)


def _table(value: Any, file: Path) -> Table:
    if isinstance(value, str):
        path = locate(value, file)
        value = tensors.load(path) if value.lower().endswith(tensors.SUFFIXES) else records.columns_of(path)
    if not isinstance(value, Mapping) or not value:
        raise OpError("expected a table: columns by name, or a csv, jsonl or npz file")
    columns = {name: x if isinstance(x, Tensor | np.ndarray) else _column(name, x) for name, x in value.items()}
    columns = {name: _tensor(Input(name), column) for name, column in columns.items()}
    require_columns(columns)
    return Table(columns)


def _column(name: str, values: Any) -> NDArray[Any]:
    try:
        return literals.to_array(values, literals.natural_dtype([values]))
    except (OpError, OverflowError):
        texts = literals.to_array(values, TEXT)
    others = [(row, text) for row, text in enumerate(texts.ravel().tolist(), 1) if not _is_number(text)]
    if 0 < 2 * len(others) < texts.size:
        row, text = others[0]
        warnings.warn(f'the column "{name}" is read as text, since row {row} has "{text}"', stacklevel=1)
    return texts


def _is_number(text: str) -> bool:
    try:
        literals.number(text)
    except OpError:
        return False
    return True


def _literal(text: str) -> Any:
    from clflow.dataflow.workflow import yaml_text
    from clflow.ops.io import images

    try:
        found = yaml_text.parse(text.encode(errors="replace"), "")
    except WorkflowError as error:
        raise OpError(error.problems[0].message) from None
    if Path(text).suffix.lower() in images.SUFFIXES:
        raise OpError(f"{text} is a picture, not a tensor; in a workflow, io.ReadImage reads it, and {_TO_TENSOR}")
    if found is None or (isinstance(found, str) and not re.fullmatch(r"[-+\d,.e ]+|-?inf|nan", found)):
        files = ", ".join(tensors.SUFFIXES)
        raise OpError(f'"{text}" is neither a tensor file ({files}) nor a literal such as [[1, 2], [3, 4]]')
    return literals.exact_array(found) if isinstance(found, dict) else found


def _tensor(declared: Input, value: Any) -> Tensor | NDArray[Any]:
    if isinstance(value, Tensor):
        return value
    if type(value) in (list, tuple, bool, int, float) or isinstance(value, str):
        return literals.to_array(value, literals.natural_dtype([value]) if declared.dtype is None else declared.dtype)
    try:
        array = literals.usable(value)
    except TypeError as error:
        raise OpError(str(error)) from None
    return (
        array
        if declared.dtype is None or array.dtype == declared.dtype
        else _cast(array, declared.dtype, declared.name)
    )


def _cast(array: NDArray[Any], dtype: DType, name: str) -> NDArray[Any]:
    if TEXT in (dtype, array.dtype):
        raise OpError(f"expected {dtype_name(dtype)}, not {dtype_name(array.dtype)}")
    with np.errstate(all="ignore"):
        wide = array.astype(computing(array.dtype), copy=False)
        cast = wide.astype(dtype)
        back = cast.astype(computing(dtype), copy=False)
    rounds = back.dtype.kind == wide.dtype.kind == "f"
    if not (np.array_equal(np.isfinite(back), np.isfinite(wide)) if rounds else np.array_equal(back, wide)):
        raise OpError(f"expected {dtype}, and some of these {array.dtype} values do not survive the conversion")
    warnings.warn(f"{name}: cast from {array.dtype} to {dtype}", stacklevel=1)
    return cast
