"""The OpenCL C of each elementwise function, on scalars."""

from collections.abc import Sequence

import numpy as np

from clflow.dataflow.compiler.codegen.narrow import decoded, encoded
from clflow.ops.primitives.types import DType, always_rounded, c_type, computing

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
# C leaves a signed overflow undefined, and compilers act on that, so this arithmetic is done in an unsigned type.
_WRAPPING = {
    "add": "({own})(({unsigned}){0} + ({unsigned}){1})",
    "subtract": "({own})(({unsigned}){0} - ({unsigned}){1})",
    "multiply": "({own})(({unsigned}){0} * ({unsigned}){1})",
    "negative": "({own})-({unsigned}){0}",
}
# Dividing by 0, or the lowest integer by -1, traps on a CPU.
_INTEGER = {
    "divide": "{1} == 0 ? 0 : {signed} && {1} == -1 ? ({own})-({unsigned}){0} : {0} / {1}",
    "fmod": "{1} == 0 || ({signed} && {1} == -1) ? 0 : {0} % {1}",
    "maximum": "{0} > {1} ? {0} : {1}",
    "minimum": "{0} < {1} ? {0} : {1}",
    "absolute": "abs_integer({0}, ({own})-({unsigned}){0})",
    "power": "integer_power({0}, {1})",
    "left_shift": "(ulong){1} < {bits} ? (ulong){0} << {1} : 0",
    "right_shift": "(ulong){1} < {bits} ? {0} >> {1} : {0} < 0 ? -1 : 0",
}
_RENAMED = {"absolute": "fabs", "power": "pow"}
_PER_FAMILY = {"exp", "erf", "tanh", "sqrt", "fabs", "floor", "ceil", "rint"}  # see each family's prelude.cl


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
    text = _computed(function, operands, computing(source))
    if always_rounded(result) and function != "where":
        return decoded(encoded(text, result), result)
    return text


def _computed(function: str, operands: Sequence[str], source: DType) -> str:
    if template := _template(function, source):
        return template.format(
            *operands,
            own=register_type(source),
            unsigned="ulong" if source.itemsize == 8 else "uint",
            signed=int(source.kind == "i"),
            bits=source.itemsize * 8,
        )
    name = _RENAMED.get(function, function.replace("arc", "a"))
    suffix = "_float" if name in _PER_FAMILY and source != np.float64 else ""
    return f"{name}{suffix}({', '.join(operands)})"


def _template(function: str, dtype: DType) -> str | None:
    if dtype.kind == "f":
        return _ANY.get(function) or _FLOAT.get(function)
    # C computes in int whatever is narrower, and of those only a product of two ushorts can outgrow it.
    overflows = dtype in (np.int32, np.int64) or (dtype == np.uint16 and function == "multiply")
    if overflows and function in _WRAPPING:
        return _WRAPPING[function]
    if dtype.kind != "i" and function == "absolute":
        return "{0}"
    if dtype == np.bool and function == "add":  # a total that is kept in a byte would wrap to false
        return _ANY["bitwise_or"]
    return _ANY.get(function) or _INTEGER.get(function)


def _cast(operand: str, source: DType, result: DType) -> str:
    if result == np.bool:
        return f"{operand} != 0"
    if always_rounded(result):
        return decoded(encoded(operand, result), result)
    if computing(source).kind == "f" and result.kind in "iu":
        return _truncated(operand, result)
    return f"({register_type(result)}){operand}"


def _truncated(operand: str, result: DType) -> str:
    """C leaves a float that does not fit undefined. These are NumPy's results on x86; see common.cl."""
    if result == np.uint64:
        return f"TO_ULONG({operand})"
    return f"TO_LONG({operand})" if result in (np.uint32, np.int64) else f"TO_INT({operand})"


def _bitcast(operand: str, source: DType, result: DType) -> str:
    unsigned = c_type(np.dtype(f"uint{8 * source.itemsize}"))
    if source == computing(source):
        bits = f"as_{unsigned}(({c_type(source)}){operand})"
    else:
        bits = f"({unsigned}){encoded(operand, source)}"
    return f"as_{c_type(result)}({bits})" if result == computing(result) else decoded(bits, result)
