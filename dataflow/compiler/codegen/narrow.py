"""The OpenCL C that turns a stored type's bits into a value to compute with, and back."""

from functools import cache

import ml_dtypes
import numpy as np

from clflow.ops.primitives.types import DType, bit_width, c_type, computing

_OWN_FUNCTIONS = {"bfloat16": "bfloat16", "float8_e8m0fnu": "exponent"}


def decoded(bits: str, dtype: DType) -> str:
    if dtype == np.float16:
        return f"half_of_bits({bits})"
    if computing(dtype).kind == "f":
        return f"decode_{_call(dtype).format(bits)}"
    spare = 8 - bit_width(dtype)
    return f"(({c_type(computing(dtype))})(({bits}) << {spare}) >> {spare})"


def encoded(value: str, dtype: DType) -> str:
    if dtype == np.float16:
        return f"bits_of_half({value})"
    if computing(dtype).kind == "f":
        return f"encode_{_call(dtype).format(value)}"
    return f"(({value}) & {(1 << bit_width(dtype)) - 1})"


@cache
def _call(dtype: DType) -> str:
    if dtype.name in _OWN_FUNCTIONS:
        return f"{_OWN_FUNCTIONS[dtype.name]}({{}})"
    facts = ml_dtypes.finfo(dtype)
    with np.errstate(all="ignore"):
        codes = np.array([facts.max, np.inf, np.nan], np.float32).astype(dtype).view(np.uint8)
    return f"small({{}}, {', '.join(map(str, (facts.nmant, 1 - facts.minexp, 1 << facts.bits - 1, *codes)))})"
