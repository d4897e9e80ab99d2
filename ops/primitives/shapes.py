"""The limits on a tensor's shape, and how shapes broadcast."""

import itertools
import math

from clflow.ops.errors import Code, OpError, describe_shape
from clflow.ops.primitives.affine import Shape
from clflow.ops.primitives.exporting import is_exporting

MOST_ELEMENTS = 2_000_000_000  # kernels index with int, and may add a tile to an index before they test it
MOST_AXES = 32  # NumPy's limit for broadcasting

_MOST_VIEWED = 1 << 52  # elements; a view of windows is never stored, and may have more than a tensor that is


def checked_size(shape: Shape) -> int:
    if len(shape) > MOST_AXES:
        raise OpError(f"a tensor has at most {MOST_AXES} axes, not {len(shape)}")
    size = math.prod(shape)
    if (size or math.prod(filter(None, shape))) > _MOST_VIEWED:
        raise OpError(f"a tensor of {describe_shape(shape)} is far over the limit of {MOST_ELEMENTS:,} elements")
    return size


def broadcast_shapes(*shapes: Shape) -> Shape:
    result: list[int] = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        first, *others = [size for size in sizes if size != 1] or [1]
        if any(size != first for size in others):
            listed = " and ".join(map(describe_shape, shapes))
            raise OpError(f"shapes {listed} do not broadcast", code=Code.NO_BROADCAST)
        result.append(first)
    return tuple(reversed(result))


def sliced(length: int, start: int | None, stop: int | None, step: int) -> tuple[int, int]:
    """The first place and the count of Python's slice. `range` would pin a free size."""
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def bound(given: int | None, default: int) -> int:
        if given is None:
            return default
        return max(given + length, low) if given < 0 else min(given, high)

    first = bound(start, low if step > 0 else high)
    count = -((first - bound(stop, high if step > 0 else low)) // step)
    is_real = count >= 0 if is_exporting() else count > 0
    return (first, count) if is_real else (0, 0)
