"""Run a user's OpenCL kernel as a node."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clflow.devices import DeviceError
from clflow.devices.program import Parameter
from clflow.ops.declare import literals
from clflow.ops.declare.binding import as_tensor
from clflow.ops.declare.ports import Arguments, Entries, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError, describe_shape, suggest
from clflow.ops.io.records import text_of
from clflow.ops.primitives import scope
from clflow.ops.primitives.evaluate import number, value
from clflow.ops.primitives.kinds import UserLaunch
from clflow.ops.primitives.lazy import DType, Lazy, full
from clflow.ops.primitives.raw import Form, copying, filling, raw
from clflow.ops.primitives.shapes import MOST_ELEMENTS
from clflow.ops.primitives.sizes.size import pinned
from clflow.ops.primitives.types import DTYPES, NARROW, c_type, dtype_name, dtype_named

_DTYPES = {name: dtype for dtype, name in DTYPES.items() if dtype not in NARROW and dtype != np.bool}
# Every compiler names a place as FILE:LINE:COLUMN, with "error" before or after it.
_ERROR = re.compile(r"^(?=.*error).*?:(\d+):\d+(?: <[^>]*>)?:? (?:(?:fatal )?error: )?(.+)", re.MULTILINE)


@op("opencl.Kernel", runs_code=True)
def kernel(
    outputs: Entries,
    args: Arguments,
    source: str | None = None,
    path: Path | None = None,
    name: str | None = None,
    global_size: list[int] | None = None,
    local_size: list[int] | None = None,
) -> dict[str, Lazy]:
    """Run OpenCL C, given as `source` or in the file `path`. `name` chooses among several kernels.

    `outputs` maps names to {dtype, shape} or {like}; they start as zeros. Parameters take outputs and `args` by name,
    or `args` in order. Tensors are row-major. `global_size` is by default the first output's shape.
    """
    if (source is None) == (path is None):
        raise OpError('give either "source" or "path"')
    text = source or "" if path is None else text_of(path)
    entry, parameters = _chosen(_built(text, path), name)
    forms = {key: _form(key, given) for key, given in outputs.items()}
    sizes = _sizes(next(iter(forms.values()))[1] if global_size is None else global_size, local_size)
    if not all(math.prod(shape) for _, shape in forms.values()) or 0 in sizes:
        return {key: full(shape, 0, dtype) for key, (dtype, shape) in forms.items()}

    written = _outputs_of(parameters, list(forms))
    tensors: dict[str, Lazy] = {}
    scalars: dict[str, np.generic] = {}
    for parameter, given in _given(parameters, written, args):
        try:
            if parameter.space == "private":
                typed = pinned(number(given)) if isinstance(given, Lazy) else literals.number(given)
                scalars[parameter.name] = literals.to_array(typed, _dtype(parameter)).flat[0]
            else:
                tensors[parameter.name] = _fitting(parameter, as_tensor(given, _dtype(parameter)))
        except OpError as error:
            raise OpError(f"args: {parameter.name}: {error}") from None
    # An input that the kernel might write, or reads as vectors, is copied: it may be shared, or be unaligned.
    copied = [x.name for x in parameters if x.name in tensors and (not x.read_only or re.search(r"\d", x.type))]
    made = [*forms.values(), *((tensors[key].dtype, tensors[key].shape) for key in copied)]
    places = {key: len(made) + place for place, key in enumerate(tensors)}
    launches = [filling(place, form) for place, form in enumerate(forms.values())]
    for place, key in enumerate(copied, len(forms)):
        launches.append(copying(place, places[key], made[place]))
        places[key] = place
    for parameter in parameters:
        if parameter.name in written:
            places[parameter.name] = list(forms).index(written[parameter.name])
            _fitting(parameter, full((), 0, forms[written[parameter.name]][0]))
    arguments = tuple(scalars[x.name] if x.name in scalars else places[x.name] for x in parameters)
    own = UserLaunch(text, entry, arguments, sizes, tuple(local_size) if local_size else None)
    return dict(zip(forms, raw([*launches, own], list(tensors.values()), made), strict=False))


def _built(text: str, path: Path | None) -> dict[str, list[Parameter]]:
    try:
        return scope.current.get().origin.device._context().kernels.kernels_of(text)
    except DeviceError as error:
        lines = text.split("\n")
        errors = _ERROR.findall(str(error))
        if not errors or not 0 < int(errors[0][0]) <= len(lines):
            raise OpError(str(error), "source") from None
        line = int(errors[0][0])
        others = [f"\n  kernel line {line}: {what}" for line, what in errors[1:10]]
        message = f"the kernel does not build: {errors[0][1]}\n    {lines[line - 1].strip()}{''.join(others)}"
        # A block of text starts on the line after its key.
        place = line if path or len(lines) > 1 else 0
        raise OpError(message, "source", file=str(path) if path else None, line=place) from None


def _chosen(kernels: Mapping[str, list[Parameter]], name: str | None) -> tuple[str, list[Parameter]]:
    if not kernels:
        raise OpError('there is no kernel; write one as "kernel void name(...)"', "source")
    if name is None and len(kernels) > 1:
        raise OpError(f'there are several kernels; choose one with "name": {", ".join(kernels)}')
    if name is not None and name not in kernels:
        raise OpError(f'there is no kernel "{name}"{suggest(name, kernels)}', "name")
    entry = name or next(iter(kernels))
    return entry, kernels[entry]


def _form(name: str, given: Any) -> Form:
    entries = {key.lower(): item for key, item in given.items()} if isinstance(given, dict) else {}
    if not entries.keys() <= {"dtype", "shape", "like"} or not ("like" in entries or len(entries) == 2):
        raise OpError(f"outputs: {name} needs {{dtype, shape}}, or {{like}} with either of them", "outputs")
    like = as_tensor(entries.get("like", 0))
    shape = _shape(entries["shape"]) if "shape" in entries else like.shape
    dtype = dtype_named(entries.get("dtype", dtype_name(like.dtype)))
    if dtype not in DTYPES or math.prod(shape) > MOST_ELEMENTS:
        raise OpError(f"outputs: {name} must be numbers, and at most {MOST_ELEMENTS:,} of them", "outputs")
    return dtype, shape


def _shape(given: Any) -> tuple[int, ...]:
    sizes = [value(x).tolist() if isinstance(x, Lazy) else x for x in (given if isinstance(given, list) else [given])]
    return tuple(literals.convert(sizes[0] if len(sizes) == 1 else sizes, list[int], Range(0)))


def _sizes(whole: Sequence[int], group: Sequence[int] | None) -> tuple[int, ...]:
    sizes = tuple(whole) or (1,)
    if len(sizes) > 3 or any(size < 0 for size in sizes):
        raise OpError(f'a launch has up to three sizes, not {describe_shape(sizes)}; give "global_size"', "global_size")
    if group and (len(group) != len(sizes) or min(group) < 1 or any(map(operator.mod, sizes, group))):
        raise OpError(f"groups of {describe_shape(group)} do not divide {describe_shape(sizes)}", "local_size")
    return sizes


def _outputs_of(parameters: Sequence[Parameter], outputs: Sequence[str]) -> dict[str, str]:
    """The output that each parameter is: by name, or if none has such a name, the last pointers in order."""
    writable = [each.name for each in parameters if each.space == "global" and not each.read_only]
    if set(outputs).isdisjoint(each.name for each in parameters) and len(writable) >= len(outputs):
        return dict(zip(writable[-len(outputs) :], outputs, strict=True))
    if missing := [name for name in outputs if name not in writable]:
        raise OpError(
            f'the kernel has no writable global pointer "{missing[0]}"{suggest(missing[0], writable)}', "outputs"
        )
    return {name: name for name in outputs}


def _given(parameters: Sequence[Parameter], written: Mapping[str, str], args: Arguments) -> list[tuple[Parameter, Any]]:
    inputs = {each.name: each for each in parameters if each.name not in written}
    if not isinstance(args, Mapping) and len(args) > len(inputs):
        raise OpError(f"args: {len(args)} values are too many for the parameters {', '.join(inputs)}")
    given = args if isinstance(args, Mapping) else dict(zip(inputs, args, strict=False))
    for name in given.keys() - inputs.keys():
        raise OpError(f'args: the kernel has no parameter "{name}"{suggest(name, inputs)}')
    for name, parameter in inputs.items():
        if parameter.space == "local":
            raise OpError(f'"{name}" is local memory; declare it inside the kernel instead', "source")
        if given.get(name) is None:
            raise OpError(f'args: the kernel needs a value for "{name}"')
    return [(parameter, given[name]) for name, parameter in inputs.items()]


def _dtype(parameter: Parameter) -> DType:
    name = parameter.type.replace("unsigned ", "u").rstrip("* ")
    if (name if parameter.space == "private" else name.rstrip("0123456789")) not in _DTYPES:
        raise OpError(f'"{parameter.name}" is a {parameter.type}; a parameter is a number, or a pointer to numbers')
    return _DTYPES[name.rstrip("0123456789")]


def _fitting(parameter: Parameter, tensor: Lazy) -> Lazy:
    if DTYPES.get(tensor.dtype) != c_type(_dtype(parameter)):
        advice = f"declare it as {DTYPES.get(tensor.dtype, 'another type')} *, or convert it with Cast"
        raise OpError(
            f'"{parameter.name}" is a {parameter.type}, and its tensor is {dtype_name(tensor.dtype)}; {advice}'
        )
    return tensor
