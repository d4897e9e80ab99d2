"""Where each output of a Resize lies in its input: exact fractions, which a device works out in integers."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from clflow.ops.errors import OpError
from clflow.ops.primitives.lazy import INT32, INT64, DType, Lazy, arange
from clflow.ops.primitives.sizes.size import greater

Transform = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

_MOST_NUMERATOR = 1 << 62
_FARTHEST = 1 << 40  # of a position; only a region of interest can lie outside the input


def meant(number: float) -> Fraction:
    """The simplest fraction that a float32 stands for, such as 3/5 for 0.6. Another float is taken as it is."""
    exact = Fraction(number)
    most = 1
    if abs(number) > _FARTHEST or float(np.float32(number)) != number:
        return exact
    while float(np.float32(exact.limit_denominator(most))) != number:
        most *= 2
    return exact.limit_denominator(most)


@dataclass(frozen=True)
class Positions:
    """Each output's place in an input of `length` is its int64 numerator over the even `denominator`."""

    numerators: Lazy
    denominator: int
    length: int

    def rounded(self, rounding: Rounding, margin: int = 0) -> Lazy:
        """As int32, and at most `margin` places outside the input."""
        half = self.denominator // 2
        added = {"floor": 0, "round_prefer_floor": half - 1, "round_prefer_ceil": half, "ceil": 2 * half - 1}
        numerators = self.numerators + added[rounding]
        floors = (numerators - self._excess(numerators)) / self.denominator
        return floors.clip(-margin, self.length - 1 + margin).cast(INT32)

    def fractions(self, dtype: DType) -> Lazy:
        """How far each is past the whole place before it."""
        return self._excess(self.numerators).cast(dtype) / self.denominator

    def outside(self) -> Lazy:
        return (self.rounded("floor", margin=1) < 0) | (self.rounded("ceil", margin=1) >= self.length)

    def _excess(self, numerators: Lazy) -> Lazy:
        remainders = numerators.apply("fmod", self.denominator)
        return (remainders < 0).where(remainders + self.denominator, remainders)


@dataclass(frozen=True)
class Axis:
    """An axis that goes from the size `old` to `new`. Its scale is `up` / `down`, either of which may be a free size.

    `start` and `end` bound the region of interest, from 0 to 1.
    """

    old: int
    new: int
    up: int
    down: int
    start: Fraction = Fraction(0)
    end: Fraction = Fraction(1)

    @property
    def is_unchanged(self) -> bool:
        return self.new == self.old and self.up == self.down and self.start == 0 and self.end == 1

    def positions(self, transform: Transform) -> Positions:
        first, step, denominator = self._line(transform)
        step = step if self.new > 1 else 0
        farthest = greater(abs(first), abs(first + step * (self.new - 1))) // denominator + 2
        if farthest > _FARTHEST:
            raise OpError(f"the region of interest reaches over the limit of {_FARTHEST:,} places away", "roi")
        if 2 * denominator * farthest > _MOST_NUMERATOR:  # only where the bounds or the scale are no simple fractions
            exact = [Fraction(int(each), int(denominator)) for each in (first, step)]
            denominator = min(math.lcm(*(each.denominator for each in exact)), _MOST_NUMERATOR // int(farthest) // 2)
            first, step = (round(each * denominator) for each in exact)
        return Positions(arange(self.new).cast(INT64) * (2 * step) + 2 * first, 2 * denominator, self.old)

    def _line(self, transform: Transform) -> tuple[int, int, int]:
        """The first output's position and the step to the next, and their denominator."""
        last = self.old - 1
        gaps = max(1, self.new - 1)
        if self.new == 0 or (self.new == 1 and transform == "pytorch_half_pixel"):
            return 0, 0, 1
        if transform == "align_corners":
            return 0, last, gaps
        if transform == "tf_crop_and_resize":
            bounds = (self.start if self.new > 1 else (self.start + self.end) / 2, self.end - self.start)
            common = math.lcm(*(each.denominator for each in bounds))
            first, span = (int(each * common) for each in bounds)
            return first * last * gaps, span * last, common * gaps
        if transform == "asymmetric":
            return 0, self.down, self.up
        if transform == "tf_half_pixel_for_nn":
            return self.down, 2 * self.down, 2 * self.up
        shift = self.old * self.up - self.new * self.down if transform == "half_pixel_symmetric" else 0
        return self.down - self.up + shift, 2 * self.down, 2 * self.up
