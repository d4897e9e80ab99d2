"""Blur and resize on a CPU, with both passes in one kernel, through a line that stays in cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clflow.dataflow.compiler.codegen.templates import filled
from clflow.ops.primitives import scope
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.raw import own_kernel, raw
from clflow.ops.primitives.types import c_type

_HERE = Path(__file__).parent
Taps = tuple[Lazy, Lazy]  # for each output along an axis, the first of some neighbouring places, and their weights

_LINE, _MOST_TAPS = 1 << 15, 6001  # both are on a thread's stack
_SPAN = 1 << 11  # values of a line, if the filter is short
_STRIP = 32  # rows


def suits(image: Lazy, taps: int) -> bool:
    usual = image.dtype in (np.uint8, np.uint16, np.float32) and image.size and not image.is_constant
    return bool(usual) and taps <= _MOST_TAPS and scope.tracer().specialises()


def blurred(image: Lazy, weights: Lazy) -> Lazy:
    channels = image.shape[2]
    span = min(max(_SPAN // channels, 4 * weights.size), (_LINE - 64) // channels - weights.size)
    flops = 4 * weights.size * image.size
    return _launched(_HERE / "blur_cpu.cl", [image, weights], image.shape[:2], span, flops, channels, weights.size)


def resized(image: Lazy, down: Taps, across: Taps) -> Lazy:
    (_, width, channels), size = image.shape, (down[0].size, across[0].size)
    tables = [*down, *across]
    tall, wide = tables[1].shape[1], tables[3].shape[1]
    span = max(1, int(_SPAN // channels / max(1, width / size[1])))
    flops, fixed = 2 * size[0] * channels * (tall * width + wide * size[1]), str(wide) if wide <= 4 else "wide"
    return _launched(
        _HERE / "resize_cpu.cl", [image, *tables], size, span, flops, width, channels, tall, wide, wide=fixed
    )


def _launched(
    file: Path, sources: Sequence[Lazy], size: Sequence[int], span: int, flops: int, *scalars: int, **text: str
) -> Lazy:
    image, items = sources[0], -(-size[0] // _STRIP) * -(-size[1] // span)
    text |= {"T": c_type(image.dtype), "LINE": str(_LINE), "TAPS": str(_MOST_TAPS), "saturated": "sums[i]"}
    if not image.is_float:
        text["saturated"] = f"CLAMP((int)rint_float(sums[i]), {np.iinfo(image.dtype).max})"
    text["line"], buffers = filled(_HERE / "line_cpu.cl", text), range(1 + len(sources))
    kernel = own_kernel(file, buffers, items, _STRIP, span, *size, *scalars, coarse=True, **text)
    return raw([kernel], sources, [(image.dtype, (*size, image.shape[2]))], flops)[0]
