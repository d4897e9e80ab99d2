"""Use one array for all large constants with the same contents, in this graph and in any other that is loaded.

A device keeps what is packed from an array once, so tied weights and a model that is loaded twice take no more room.
Hashing all weights would delay every start, so arrays are compared in full only if their ends are alike.
"""

import threading
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.compiler.content import HASHED_BYTES, array_key
from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.dataflow.onnx.mapped_files import file_behind
from clflow.ops.primitives.kinds import Constant
from clflow.ops.primitives.lazy import Lazy, constant

Array = NDArray[Any]

_END = 32  # elements
_CHUNK = 1 << 20  # bytes
_MOST_ALIKE = 8  # different arrays with the same ends

_by_ends: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()
_chosen: weakref.WeakValueDictionary[str, Array] = weakref.WeakValueDictionary()  # by the key of an equal array
_lock = threading.Lock()


@rule(Constant)
def share_weights(tensor: Lazy, context: Context) -> Lazy | None:
    if not isinstance(tensor.primitive, Constant) or tensor.primitive.array.nbytes <= HASHED_BYTES:
        return None  # a small one is known by its hash already
    own = tensor.primitive.array
    shared = _first_equal(own)
    if id(shared) not in context.memo:
        context.memo[id(shared)] = tensor if shared is own else constant(shared)
    first: Lazy = context.memo[id(shared)]
    return None if first is tensor else first


def _first_equal(array: Array) -> Array:
    with _lock:
        chosen = _chosen.get(array_key(array))
        if chosen is None or (chosen is not array and not _is_readable(chosen)):
            chosen = _chosen[array_key(array)] = _search(array)
        return chosen


def _search(array: Array) -> Array:
    if not _is_readable(array):
        return array
    ends = (array.dtype, array.shape, array.flat[:_END].tobytes(), array.flat[-_END:].tobytes())
    try:
        for place in range(_MOST_ALIKE):
            earlier = _by_ends.setdefault((ends, place), array)
            if earlier is array or (_is_readable(earlier) and _same_bytes(earlier, array)):
                return earlier
        return array
    finally:
        _leave_memory(array)


def _is_readable(array: Array) -> bool:
    """A mapped array shows its file as it is now, which may not be what was packed from it."""
    file = file_behind(array)
    return file is None or file.is_unchanged


def _same_bytes(first: Array, second: Array) -> bool:
    left = np.ravel(first).view(np.uint8)
    right = np.ravel(second).view(np.uint8)
    chunks = (slice(start, start + _CHUNK) for start in range(0, left.size, _CHUNK))
    same = all(np.array_equal(left[chunk], right[chunk]) for chunk in chunks)
    _leave_memory(first)
    return same


def _leave_memory(array: Array) -> None:
    if file := file_behind(array):
        file.leave_memory()
