"""How far one value is from another."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import describe_shape
from clflow.ops.primitives.types import TEXT, dtype_name, limits


@dataclass(frozen=True)
class Difference:
    """`error` is the L2 norm of the difference over the reference's, and `largest` the largest single difference.

    Both are infinite where the two cannot be subtracted, and `remark` says why. NaN and infinity in the same places
    count as equal, and a type's extremes, which mask attention scores, are left out. int64 holds indices, so it must
    be equal. `peak` is the largest finite magnitude in either.
    """

    error: float = 0
    largest: float = 0
    remark: str = ""
    nan: bool = False
    reference_nan: bool = False
    peak: float = 0


def difference(value: Any, reference: Any) -> Difference:
    """Of arrays, lists of them for sequences, dicts for tables, or None for empty optionals."""
    if all(isinstance(each, np.ndarray) and not each.size for each in (value, reference)):
        return Difference()
    if _form(value) != _form(reference):
        return Difference(math.inf, math.inf, f"{_form(value)} against {_form(reference)}")
    if isinstance(value, dict):
        return difference(list(value.values()), list(reference.values()))
    if isinstance(value, list):
        parts = [Difference(), *map(difference, value, reference)]
        worst = max(parts, key=lambda part: part.error)
        nans = any(part.nan for part in parts), any(part.reference_nan for part in parts)
        return Difference(
            worst.error, max(part.largest for part in parts), worst.remark, *nans, max(part.peak for part in parts)
        )
    if value is None or value.dtype == TEXT:
        return Difference() if np.array_equal(value, reference) else Difference(math.inf, math.inf, "the text differs")
    if value.dtype == np.int64 and (count := np.count_nonzero(value != reference)):
        return Difference(math.inf, math.inf, f"{count:,} of {value.size:,} differ")
    masks = (value == reference) & (np.abs(value.astype(np.float64)) >= limits(value.dtype)[1]) & (value.itemsize > 1)
    return _of_numbers(value[~masks].astype(np.float64), reference[~masks].astype(np.float64))


def _of_numbers(value: NDArray[Any], reference: NDArray[Any]) -> Difference:
    nans = bool(np.isnan(value).any()), bool(np.isnan(reference).any())
    finite = np.isfinite(value) & np.isfinite(reference)
    peak = max(float(np.abs(each[np.isfinite(each)]).max(initial=0)) for each in (value, reference))
    if not finite.all():
        if not np.array_equal(value[~finite], reference[~finite], equal_nan=True):
            return Difference(math.inf, math.inf, "NaN or infinity in other places", *nans, peak)
        value = value[finite]
        reference = reference[finite]
    scale = peak or 1  # so no square overflows
    gaps = np.abs(value / scale - reference / scale)
    size = float(np.square(reference / scale).sum()) or float(np.square(value / scale).sum()) or 1
    return Difference(math.sqrt(np.square(gaps).sum() / size), float(gaps.max(initial=0)) * scale, "", *nans, peak)


def _form(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{dtype_name(value.dtype)} {describe_shape(value.shape)}"
    if isinstance(value, dict):
        return f"a table of {', '.join(value)}"
    return "an empty optional" if value is None else f"a sequence of {len(value)}"
