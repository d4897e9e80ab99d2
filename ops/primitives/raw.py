"""Launch one of the hand-written kernels that suit any device."""

from collections.abc import Sequence

import numpy as np

from clflow.ops.kernels.functions import render
from clflow.ops.kernels.templates import filled
from clflow.ops.primitives.kinds import Raw
from clflow.ops.primitives.lazy import DType, Lazy, full
from clflow.ops.primitives.types import c_type

_GROUP = 64


def launch(
    file: str,
    sources: Sequence[Lazy],
    dtype: DType,
    shape: Sequence[int],
    items: int,
    *scalars: int,
    combine: str = "add",
) -> Lazy:
    """Its arguments are the result, the sources, `items` and the scalars.

    In the file, $T is the first source's type, and $combined is `combine` applied to `total` and `value`.
    """
    if 0 in shape:
        return full(shape, 0, dtype)
    kind = sources[0].dtype
    text = filled(file, {"T": c_type(kind), "combined": render(combine, ["total", "value"], kind, kind)})
    arguments = tuple(map(np.int32, (items, *scalars)))
    raw = Raw(text, arguments, (-(-items // _GROUP) * _GROUP,), (_GROUP,), flops=sources[0].size)
    return Lazy(raw, sources, dtype, shape)
