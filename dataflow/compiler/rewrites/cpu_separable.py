"""Blur and resize on a CPU, with both passes in one kernel, through a line that stays in cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives.kinds import Composite, TemplateLaunch
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.raw import raw
from clflow.ops.primitives.sizes.size import greater, is_free
from clflow.ops.primitives.types import c_type

_HERE = Path(__file__).parent
_LINE, _MOST_TAPS = 1 << 15, 6001  # both are on a thread's stack
_SPAN = 1 << 11  # values of a line, if the filter is short
_STRIP = 32  # rows


@rule(Composite)
def cpu_separable(tensor: Lazy, context: Context) -> Lazy | None:
    composite = tensor.primitive
    if not isinstance(composite, Composite) or composite.name not in ("blur", "resize"):
        return None
    usual = tensor.dtype in (np.uint8, np.uint16, np.float32) and tensor.origin.precision == "float32"
    if not usual or composite.exact or not context.on_cpu(tensor):
        return None
    return _blurred(tensor) if composite.name == "blur" else _resized(tensor)


def _blurred(blur: Lazy) -> Lazy | None:
    _, image, weights = blur.sources
    taps = weights.size
    channels = image.shape[2]
    if taps > _MOST_TAPS:
        return None
    span = min(max(_SPAN // channels, 4 * taps), (_LINE - 64) // channels - taps)
    return _by_lines(blur, "blur_cpu.cl", span, scalars=(channels, taps), flops=4 * taps * image.size)


def _resized(resize: Lazy) -> Lazy | None:
    _, image, _, weights_down, _, weights_across = resize.sources
    tall = weights_down.shape[1]
    wide = weights_across.shape[1]
    if tall > _MOST_TAPS or wide > _MOST_TAPS:
        return None
    height, width, channels = resize.shape
    old_width = image.shape[1]
    span = greater(1, _SPAN // channels * width // greater(width, old_width))
    return _by_lines(
        resize,
        "resize_cpu.cl",
        span,
        scalars=(old_width, channels, tall, wide),
        flops=2 * height * channels * (tall * old_width + wide * width),
        wide=str(wide) if not is_free(wide) and wide <= 4 else "wide",
    )


def _by_lines(result: Lazy, file: str, span: int, *, scalars: Sequence[int], flops: int, **text: str) -> Lazy:
    height, width, _ = result.shape
    text |= {"T": c_type(result.dtype), "LINE": str(_LINE), "TAPS": str(_MOST_TAPS), "saturated": "sums[i]"}
    if not result.is_float:
        text["saturated"] = f"CLAMP((int)rint_float(sums[i]), {np.iinfo(result.dtype).max})"
    items = -(-height // _STRIP) * -(-width // span)
    arguments = (_STRIP, span, height, width, *scalars)
    kernel = TemplateLaunch(_HERE / file, items, arguments, grain="coarse", text=tuple(text.items()))
    return raw([kernel], result.sources[1:], [(result.dtype, result.shape)], flops)[0]
