"""The OpenCL C of each elementwise function, on scalars."""

from collections.abc import Sequence

import numpy as np

from clflow.ops.kernels.narrow import decoded, encoded
from clflow.ops.primitives.types import NARROW, DType, c_type, computing

_ANY = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "negative": "-{0}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} == {1}",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "where": "{0} ? {1} : {2}",
}
_FLOAT = {
    "divide": "{0} / {1}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",  # NaN wins, as in NumPy
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
}
# Dividing by 0, or the lowest integer by -1, traps on a CPU.
_INTEGER = {
    "divide": "{1} == 0 ? 0 : {signed} && {1} == -1 ? -{0} : {0} / {1}",
    "fmod": "{1} == 0 || ({signed} && {1} == -1) ? 0 : {0} % {1}",
    "maximum": "{0} > {1} ? {0} : {1}",
    "minimum": "{0} < {1} ? {0} : {1}",
    "absolute": "abs_integer({0})",
    "power": "integer_power({0}, {1})",
    "left_shift": "(ulong){1} < {bits} ? (ulong){0} << {1} : 0",
    "right_shift": "(ulong){1} < {bits} ? {0} >> {1} : {0} < 0 ? -1 : 0",
}
_RENAMED = {"absolute": "fabs", "power": "pow"}
_PER_FAMILY = {"exp", "erf", "tanh", "sqrt", "fabs", "floor", "ceil", "rint"}  # see cpu.cl and gpu.cl


def register_type(dtype: DType) -> str:
    return "bool" if dtype == np.bool else c_type(computing(dtype))


def render(function: str, operands: Sequence[str], source: DType, result: DType) -> str:
    """`source` is the dtype of the last operand."""
    if function == "cast":
        return _cast(operands[0], source, result)
    if function == "round":
        return decoded(encoded(operands[0], result), result)
    if function == "bitcast":
        return _bitcast(operands[0], source, result)
    source = computing(source)
    template = _ANY.get(function) or (_FLOAT if source.kind == "f" else _INTEGER).get(function)
    if template:
        return template.format(*operands, signed=int(source.kind == "i"), bits=source.itemsize * 8)
    name = _RENAMED.get(function, function.replace("arc", "a"))
    suffix = "_float" if name in _PER_FAMILY and source != np.float64 else ""
    return f"{name}{suffix}({', '.join(operands)})"


def _cast(operand: str, source: DType, result: DType) -> str:
    if result == np.bool:
        return f"{operand} != 0"
    if result in NARROW and result.itemsize == 1:
        return decoded(encoded(operand, result), result)
    if computing(source).kind == "f" and result.kind in "iu" and result.itemsize < 4:
        return f"(int){operand}"  # so that it wraps, as in NumPy
    return f"({register_type(result)}){operand}"


def _bitcast(operand: str, source: DType, result: DType) -> str:
    unsigned = c_type(np.dtype(f"uint{8 * source.itemsize}"))
    if source == computing(source):
        bits = f"as_{unsigned}(({c_type(source)}){operand})"
    else:
        bits = f"({unsigned}){encoded(operand, source)}"
    return f"as_{c_type(result)}({bits})" if result == computing(result) else decoded(bits, result)
