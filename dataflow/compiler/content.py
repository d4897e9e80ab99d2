"""Keys that stand for an array's contents: arrays with equal keys hold the same bytes."""

import hashlib
import itertools
import weakref
from typing import Any

from numpy.typing import NDArray

HASHED_BYTES = 4096

_tokens: dict[int, int] = {}
_counter = itertools.count()


def array_key(array: NDArray[Any]) -> str:
    """Small arrays are made anew by each trace, so they are hashed. Large ones are weights, which outlive traces."""
    if array.nbytes <= HASHED_BYTES:
        return hashlib.blake2b(array.tobytes()).hexdigest()
    if id(array) not in _tokens:
        _tokens[id(array)] = next(_counter)
        weakref.finalize(array, _tokens.pop, id(array), None)  # before another array can take its id
    return f"array {_tokens[id(array)]}"
