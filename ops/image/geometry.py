"""Move a picture's pixels: crop it, fit it into a frame, or warp it."""

from typing import Literal, NamedTuple

from clflow.ops.declare.boxes import Boxes
from clflow.ops.declare.ports import Image, Region, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import compacted, numbers
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.image.alpha import has_alpha, premultiplied, straightened, weighed
from clflow.ops.image.pixels import floats, saturate, white
from clflow.ops.image.resize import Method, Size, resize
from clflow.ops.image.shapes import Shapes
from clflow.ops.primitives import scope
from clflow.ops.primitives.evaluate import integers, number
from clflow.ops.primitives.exporting import is_exporting
from clflow.ops.primitives.indexing import concatenate, gather, listed, pad, stack
from clflow.ops.primitives.interpolation import cubic_taps, linear_taps, reflected, total, weighted, whole, zero_outside
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy, arange, constant, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.sizes.size import greater, lesser

_MOST_SIDE = 1 << 20


class Letterboxed(NamedTuple):
    image: Lazy
    transform: Lazy


@op("image.Crop")
def crop(
    image: Image,
    left: Lazy | None = None,
    top: Lazy | None = None,
    width: Lazy | None = None,
    height: Lazy | None = None,
    region: Region | None = None,
) -> Image:
    """Cut out a rectangle, or as much of it as lies in the picture. Without `left` or `top` it is centred.

    Fractions are rounded. A missing size reaches to the edge. A `region` stands for all four: a turned rect is cut out
    upright, and another shape gives the rectangle around it.
    """
    if region is not None:
        if any(each is not None for each in (left, top, width, height)):
            raise OpError('give either "region", or left, top, width and height', "region")
        return _cropped_to(image, region)
    starts = []
    lengths = []
    for size, start, length in zip(image.shape, (top, left), (height, width), strict=False):
        start, length = (x if x is None else whole(x.reshape(()).cast(FLOAT32).apply("rint")) for x in (start, length))
        length = full((), size if start is None else size + _MOST_SIDE, INT32) if length is None else length
        start = (size - length) / 2 if start is None else start
        starts.append(start.clip(0, size))
        lengths.append((start + length).clip(0, size) - starts[-1])
    # Only the size is read back, so crops that move need no new plan.
    rows, columns = integers(stack(lengths, 0))
    if rows < 1 or columns < 1:
        raise OpError(f"the rectangle is empty, or lies outside the picture of {image.shape[1]} × {image.shape[0]}")
    if all(start.is_known for start in starts):
        first, second = map(number, starts)
        return image.slice(0, first, first + rows).slice(1, second, second + columns)
    places = (arange(rows) + starts[0]).along(0, 3), (arange(columns) + starts[1]).along(1, 3)
    return gather(image, [*places, 2], (rows, columns, image.shape[2]))


def _cropped_to(image: Lazy, region: Region) -> Lazy:
    with scope.full_precision():
        shape, exists = Shapes.one(region)
        if not number(exists):
            raise OpError("the region is a table with no row, so there is nothing to cut out", "region")
        if shape.kind == "rect":
            is_turned = "angle" in shape.table.columns and number(~numbers(shape.table, "angle", "region").equal(0))
            return warp(image, box=shape.table) if is_turned else crop(image, *shape.numbers())
        left, top = (reduce(each, "minimum").apply("rint") for each in shape.outline())
        right, bottom = (reduce(each, "maximum").apply("rint") for each in shape.outline())
        return crop(image, left, top, right - left + 1, bottom - top + 1)


@op("image.Letterbox")
def letterbox(
    image: Image,
    width: Size = 640,
    height: Size | None = None,
    value: float | None = None,
    method: Method = "linear",
    premultiply: bool = False,
) -> Letterboxed:
    """Fit a picture into `width` × `height` (by default a square), centred, keeping its proportions.

    The rest is `value`, by default YOLO's gray, 114 of 255. vision.MapBack undoes `transform`. `premultiply` weighs
    colour by alpha.
    """
    old = image.shape[:2]
    frame = (height or width, width)
    scale = lesser(*(room / size for room, size in zip(frame, old, strict=True)))
    new = [greater(1, round(size * scale)) for size in old]
    margins = [((room - size) // 2, (room - size + 1) // 2) for room, size in zip(frame, new, strict=True)]
    fits = not is_exporting() and tuple(new) == old
    fitted = image if fits else resize(image, new[1], new[0], method=method, premultiply=premultiply)
    gray = saturate(constant(114 / 255 * white(image.dtype) if value is None else value, FLOAT32), image.dtype)
    transform = [new[1] / old[1], new[0] / old[0], margins[1][0], margins[0][0], old[1], old[0]]
    framed = pad(fitted, dict(enumerate(margins)), fill=gray).reshape((*frame, image.shape[2]))
    return Letterboxed(framed, listed(transform, FLOAT32))


@op("image.Warp")
def warp(
    image: Image,
    matrix: Lazy | None = None,
    box: Table | None = None,
    width: Size | None = None,
    height: Size | None = None,
    multiple: Size = 1,
    inverse: bool = False,
    method: Literal["nearest", "linear", "cubic"] = "linear",
    border: Literal["constant", "edge", "reflect"] = "constant",
    value: float = 0,
    premultiply: bool = False,
) -> Image:
    """Warp by a 2×3 or 3×3 `matrix`, as OpenCV does, or cut out one `box`, turned upright.

    The matrix takes the picture to the result, or with `inverse`, back. The result is as large as the picture or the
    box; for a box, one side alone keeps the proportions, and the other is rounded up to a `multiple`.
    `premultiply` weighs colour by alpha.
    """
    if (matrix is None) == (box is None):
        raise OpError('give either "matrix" or "box"')
    with scope.full_precision():
        if matrix is None:
            assert box is not None
            back, (height, width) = _onto_box(box, width, height, multiple)
        else:
            back = _backwards(matrix, inverse)
            height = height or image.shape[0]
            width = width or image.shape[1]
        across, down = arange(width).cast(FLOAT32).along(1, 3), arange(height).cast(FLOAT32).along(0, 3)
        x, y, *depth = (a * across + b * down + c for a, b, c in back)
        weighs = premultiply and has_alpha(image) and method != "nearest"
        values = premultiplied(image) if weighs else floats(image)
        outside = weighed(values.like(value).expand(image.shape[2:]), image.dtype) if weighs else values.like(value)
        taps = []
        for place, size in zip((y, x), image.shape, strict=False):
            place = (place / depth[0] if depth else place).cast(values.dtype)
            own = cubic_taps(place) if method == "cubic" else linear_taps(place)
            own = [(place.apply("rint"), place.like(1))] if method == "nearest" else own
            if border == "reflect":
                own = [(reflected(at, 0, size - 1), weight) for at, weight in own]
            taps.append(zero_outside(own, size) if border == "constant" else own)
        source = (values - outside if value else values).move_axis(2, 0)
        warped = total(weighted(source, [2], taps, (height, width, image.shape[2]))) + outside
        return straightened(warped, image.dtype, image.dtype) if weighs else saturate(warped, image.dtype)


def _backwards(matrix: Lazy, inverse: bool) -> list[list[Lazy]]:
    """The rows of the matrix from the result to the picture."""
    if matrix.shape not in ((2, 3), (3, 3)):
        raise OpError(f"the matrix is 2×3 or 3×3, not {describe_shape(matrix.shape)}", "matrix")
    square = concatenate([matrix.cast(FLOAT32), constant([[0, 0, 1]], FLOAT32)], 0)
    m = [[square.at(0, row % 3).at(0, column % 3) for column in range(5)] for row in range(5)]
    if inverse:
        return [row[:3] for row in m[: matrix.shape[0]]]
    minors = [
        [m[c + 1][r + 1] * m[c + 2][r + 2] - m[c + 1][r + 2] * m[c + 2][r + 1] for c in range(3)] for r in range(3)
    ]
    determinant = total([m[0][n] * minors[n][0] for n in range(3)])
    return [[each / determinant for each in row] for row in minors[: matrix.shape[0]]]


def _onto_box(table: Table, width: int | None, height: int | None, multiple: int) -> tuple[list[list[Lazy]], list[int]]:
    box = Boxes.of(compacted(table), "box")
    if box.x.size != 1:
        raise OpError(f"expected one box, not {box.x.size}; flow.ForEach takes them one at a time", "box")
    x, y, wide, tall = (each.reshape(()) for each in (box.x, box.y, box.width, box.height))
    scale = width / wide if width else height / tall if height else wide.like(1)
    free = [
        (whole((side * scale / multiple - 1e-3).apply("ceil")) * multiple).clip(1, _MOST_SIDE) for side in (tall, wide)
    ]
    sizes = [given or number(side) for given, side in zip((height, width), free, strict=True)]
    cosine, sine = (each.reshape(()) for each in box.direction())
    across, down = wide / sizes[1], tall / sizes[0]
    rows = [(x, across * cosine, -down * sine), (y, across * sine, down * cosine)]
    # A box's edges lie between pixels, whose centres are at whole places.
    return [[a, b, centre - 0.5 - (a * (sizes[1] - 1) + b * (sizes[0] - 1)) / 2] for centre, a, b in rows], sizes
