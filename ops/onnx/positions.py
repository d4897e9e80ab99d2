"""Where each output of a Resize lies in its input: exact fractions, which a device works out in integers."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from clflow.ops.errors import OpError
from clflow.ops.primitives.lazy import INT32, INT64, DType, Lazy, arange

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

_HALF = Fraction(1, 2)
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
    """An axis that goes from the size `old` to `new`. `start` and `end` bound the region of interest, from 0 to 1."""

    old: int
    new: int
    scale: Fraction
    start: Fraction = Fraction(0)
    end: Fraction = Fraction(1)

    def positions(self, transform: Transform) -> Positions:
        first, step = self._line(transform)
        farthest = math.ceil(max(abs(first), abs(first + step * (self.new - 1)))) + 1
        if farthest > _FARTHEST:
            raise OpError(f"the region of interest reaches over the limit of {_FARTHEST:,} places away", "roi")
        # The second is the lesser only for a region whose bounds are no simple fractions, and is finer than they are.
        denominator = 2 * min(math.lcm(first.denominator, step.denominator), _MOST_NUMERATOR // farthest // 2)
        stride = round(step * denominator) if self.new > 1 else 0
        return Positions(arange(self.new).cast(INT64) * stride + round(first * denominator), denominator, self.old)

    def _line(self, transform: Transform) -> tuple[Fraction, Fraction]:
        """The first output's position, and the step to the next."""
        last = self.old - 1
        gaps = max(1, self.new - 1)
        if self.new == 0 or (self.new == 1 and transform == "pytorch_half_pixel"):
            return Fraction(0), Fraction(0)
        if transform == "align_corners":
            return Fraction(0), Fraction(last, gaps)
        if transform == "tf_crop_and_resize":
            first = self.start if self.new > 1 else (self.start + self.end) / 2
            return first * last, (self.end - self.start) * last / gaps
        step = 1 / self.scale
        if transform == "asymmetric":
            return Fraction(0), step
        if transform == "tf_half_pixel_for_nn":
            return step / 2, step
        shift = (self.old - self.new * step) / 2 if transform == "half_pixel_symmetric" else 0
        return step / 2 - _HALF + shift, step
