"""Read a tensor between its elements, at places that are data."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

from clflow.ops.primitives.indexing import gather
from clflow.ops.primitives.lazy import INT32, Lazy

Tap = tuple[Lazy, Lazy]  # along one axis: a whole place, and its weight

_FAR = 2.0**30


def whole(place: Lazy) -> Lazy:
    """As int32, whatever the data held."""
    return (place > -_FAR).where(place, -_FAR).minimum(_FAR).cast(INT32)


def linear_taps(place: Lazy) -> list[Tap]:
    low = place.apply("floor")
    return [(low, 1 - (place - low)), (low + 1, place - low)]


def cubic_weights(distance: Any, sharpness: float) -> tuple[Any, Any]:
    """Keys' cubic at distances up to 1, and from 1 to 2, for arrays or lazy tensors."""
    near = ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
    return near, sharpness * (distance - 1) * (distance - 2) * (distance - 2)


def cubic_taps(place: Lazy) -> list[Tap]:
    low = place.apply("floor")
    return [(low + step, cubic_weights(abs(place - low - step), -0.75)[step in (-1, 2)]) for step in range(-1, 3)]


def zero_outside(taps: Sequence[Tap], size: int) -> list[Tap]:
    return [(place, ((place >= 0) & (place < size)).where(weight, 0)) for place, weight in taps]


def weighted(x: Lazy, leading: Sequence[int | Lazy], taps: Sequence[Sequence[Tap]], shape: Sequence[int]) -> list[Lazy]:
    """Every corner's value times its weight. `leading` are the places on the axes before those that have taps."""
    return [
        gather(x, [*leading, *(whole(place) for place, _ in corner)], shape)
        * functools.reduce(operator.mul, (weight for _, weight in corner))
        for corner in itertools.product(*taps)
    ]


def total(terms: Sequence[Lazy]) -> Lazy:
    return functools.reduce(operator.add, terms)


def reflected(place: Lazy, low: float, high: float) -> Lazy:
    if high <= low:
        return place * 0
    wrapped = abs(place - low).apply("fmod", 2 * (high - low))
    return low + wrapped.minimum(2 * (high - low) - wrapped)
