"""The dtypes: those that kernels compute in, those that they only load and store, and text."""

from typing import Any

import ml_dtypes
import numpy as np

from clflow.ops.errors import OpError, suggest

DType = np.dtype[Any]

TEXT = np.dtype(object)  # Python strings, which never leave the host
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)

_C_TYPES = {
    "bool": "uchar",
    "int8": "char",
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "uint8": "uchar",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong",
    "float16": "half",
    "float32": "float",
    "float64": "double",
}
_NARROW = {
    "float32": (
        *("bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
        *("float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"),
    ),
    "int8": ("int4", "int2"),
    "uint8": ("uint4", "uint2"),
}
# Each of ml_dtypes' types, and the standard one that holds all its values. An element takes a whole byte, or two.
NARROW: dict[DType, DType] = {
    np.dtype(getattr(ml_dtypes, name)): np.dtype(wide) for wide, names in _NARROW.items() for name in names
}
DTYPES: dict[DType, str] = {np.dtype(name): c_name for name, c_name in _C_TYPES.items()} | {
    dtype: "uchar" if dtype.itemsize == 1 else "ushort" for dtype in NARROW
}
_WIDER = NARROW | {np.dtype(np.float16): np.dtype(np.float32)}
_NAMED = {dtype.name: dtype for dtype in DTYPES} | {"string": TEXT}


def c_type(dtype: DType) -> str:
    """The type in memory."""
    return DTYPES[dtype]


def computing(dtype: DType) -> DType:
    """The type that a value has between its load and its store."""
    return _WIDER.get(dtype, dtype)


def always_rounded(dtype: DType) -> bool:
    """Whether each result is brought back to the type's values. Those of 16 bits are only when they are stored."""
    return dtype in NARROW and dtype.itemsize == 1


def limits(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest finite value."""
    if dtype == np.bool:
        return 0, 1
    if computing(dtype).kind == "f":
        return float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max)
    return ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max


def bit_width(dtype: DType) -> int:
    if dtype not in NARROW:
        return 8 * dtype.itemsize
    return int(ml_dtypes.finfo(dtype).bits if computing(dtype).kind == "f" else ml_dtypes.iinfo(dtype).bits)


def dtype_named(name: object) -> DType:
    if str(name).lower() not in _NAMED:
        raise OpError(f'"{name}" is not a supported dtype{suggest(name, _NAMED)}')
    return _NAMED[str(name).lower()]


def dtype_name(dtype: DType) -> str:
    return "string" if dtype == TEXT else dtype.name
