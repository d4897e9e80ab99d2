"""The dtypes that kernels handle, and their names in OpenCL C."""

from typing import Any

import numpy as np

from clflow.ops.errors import OpError, suggest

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
DTYPES: dict[np.dtype[Any], str] = {np.dtype(name): c_name for name, c_name in _C_TYPES.items()}


def c_type(dtype: np.dtype[Any]) -> str:
    """The type in memory."""
    return DTYPES[dtype]


def dtype_named(name: object) -> np.dtype[Any]:
    if str(name).lower() not in _C_TYPES:
        raise OpError(f'"{name}" is not a supported dtype{suggest(name, _C_TYPES)}')
    return np.dtype(str(name).lower())
