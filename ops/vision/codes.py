"""Read bar codes and QR codes, with ZXing on the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Image, Table
from clflow.ops.declare.registry import op
from clflow.ops.image.pixels import UINT8, floats, gray, saturate
from clflow.ops.io.extras import extra
from clflow.ops.primitives.lazy import FLOAT32, constant, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.tracer import tracer
from clflow.ops.primitives.types import TEXT

_SIDES = ("left", "top", "width", "height")


@op("vision.ReadCodes", output="boxes", host=True)
def read_codes(image: Image) -> Table:
    """Find bar codes, QR codes and Data Matrix codes: the upright box around each, its `text` and its `format`.

    They come from the top down. It needs the `codes` extra.
    """
    extra("zxingcpp", "codes")
    levels = gray(image).at(2, 0)
    if levels.dtype != UINT8:  # a camera's 12 bits would all be black
        values = floats(levels)
        levels = saturate(values * 255 / reduce((values < np.inf).where(values, 0), "maximum").maximum(1e-30), UINT8)
    foreseen = {name: full([2], 0, FLOAT32) for name in _SIDES} | dict.fromkeys(
        ("text", "format"), constant(["", ""], TEXT)
    )
    return Table(tracer().on_host(_read, [levels], foreseen))


def _read(levels: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
    zxing = extra("zxingcpp", "codes")
    rows = []
    for code in zxing.read_barcodes(np.ascontiguousarray(levels)):
        place = code.position
        corners = np.array(
            [(at.x, at.y) for at in (place.top_left, place.top_right, place.bottom_right, place.bottom_left)]
        )
        (left, top), (width, height) = corners.min(0), np.ptp(corners, axis=0).clip(1)
        rows.append((top, left, width, height, code.text, code.format.name))
    top, left, width, height, text, kind = np.array(sorted(rows), object).reshape(-1, 6).T
    sides = {name: each.astype(np.float32) for name, each in zip(_SIDES, (left, top, width, height), strict=True)}
    return sides | {"text": text, "format": kind}
