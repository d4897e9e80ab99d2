"""Keys that stand for an array's contents: arrays with equal keys hold the same bytes, in any process."""

import hashlib
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.onnx.mapped_files import file_behind

HASHED_BYTES = 4096

_keys: dict[int, str] = {}


def array_key(array: NDArray[Any]) -> str:
    """Small arrays are made anew by each trace. Large ones are weights, which outlive traces, and are read once."""
    if array.nbytes <= HASHED_BYTES:
        return hashlib.sha256(array.tobytes()).hexdigest()
    if id(array) not in _keys:
        _keys[id(array)] = _key(array)
        weakref.finalize(array, _keys.pop, id(array), None)  # before another array can take its id
    return _keys[id(array)]


def _key(array: NDArray[Any]) -> str:
    """One in a mapped file is known by its place there, so that it need not be read."""
    form = (array.dtype.name, array.shape)
    if file := file_behind(array):
        return repr((file.path, file.stamp, array.ctypes.data - file.address, form, array.strides))
    return repr((hashlib.sha256(np.ravel(array).view(np.uint8).data).hexdigest(), form))
