"""Draw results on a picture. The device draws masks and labels, and lays on the host's lines and letters."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from clflow.ops.declare.boxes import Boxes
from clflow.ops.declare.ports import Caption, Image, Range, Region, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import column_named, compacted, numbers
from clflow.ops.errors import OpError
from clflow.ops.image.colours import composite
from clflow.ops.image.palettes import palette
from clflow.ops.image.pixels import require_same_size
from clflow.ops.image.regions import label_plane
from clflow.ops.image.shapes import Shapes
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import bordered, gather, listed, scatter, stack, take
from clflow.ops.primitives.lazy import BOOL, INT32, INT64, Lazy, arange, constant, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.tracer import tracer
from clflow.ops.vision.frames import has_logits, masks_of
from clflow.ops.vision.sheet import Style, inked

_MASK_OPACITY = 0.45


@op("vision.Draw", host=True)
def draw(
    image: Image,
    boxes: Table | None = None,
    label: list[str] | None = None,
    color: Annotated[list[int], Range(0, 255)] | None = None,
    thickness: Annotated[int, Range(1, 100)] | None = None,
    font: Path | None = None,
    labels: Image | None = None,
    points: Table | None = None,
    region: Region | None = None,
    text: Caption | None = None,
) -> Image:
    """Draw on a picture, which becomes colour if it was gray: boxes with their masks and points, and the rest below.

    `label` lists the columns to write beside a box. `labels` are outlined, `points` is a table of x and y, and `region`
    may be a table of many. `text`, or names and values such as {in: $count.forward}, goes in the top left corner.
    `color` is 8-bit RGB, and by default goes by class, or by `id`. The built-in font has Latin letters; `font` names
    another.
    """
    if color and len(color) != 3:
        raise OpError(f"a colour is red, green and blue, as in [255, 0, 0], not {color}", "color")
    if label and boxes is None:
        raise OpError('"label" lists columns of "boxes"; for a picture of labels, use "labels"', "label")
    if image.dtype == BOOL:
        image = image.cast(np.uint8) * 255
    if image.shape[2] < 3:
        image = take(image, 2, constant([0, 0, 0, 1][: image.shape[2] + 2], INT32))
    names = [column_named(boxes, name, "label") for name in label or ()] if boxes else []
    by_id = boxes and "id" in boxes.columns and ("id" in names or "class" not in boxes.columns)
    style = Style(names, tuple(color) if color else None, "id" if by_id else "class", thickness, font)
    things: dict[str, Any] = {}
    if boxes is not None:
        Boxes.of(boxes)
        if "mask" in boxes.columns and boxes.columns["mask"].rank == 3:
            image = _with_masks(image, compacted(boxes), style)
        things["boxes"] = Table(
            {name: x for name, x in boxes.columns.items() if name != "mask" or name in names}, boxes.kept
        )
    if labels is not None:
        require_same_size(image, labels, "labels")
        image = _with_outlines(image, label_plane(labels, "labels"), style)
    with scope.full_precision():
        if points is not None:
            things["points"] = Table({name: numbers(points, name, "points") for name in "xy"}, points.kept)
        if region is not None:
            things["region"] = stack(Shapes.of(region).outline(), 2)
    if text is not None:
        things["text"] = _entries(text)
    return _with_sheet(image, style, things) if things else image


def _entries(text: Any) -> dict[str, Any]:
    entries = text if isinstance(text, dict) else {"": text}
    for value in entries.values():
        if not isinstance(value, Lazy | str | int | float | np.ndarray):
            raise OpError("text: each value is text, a number or a tensor; of a table, name a column", "text")
    return entries


def _tints(numbers: Lazy, style: Style) -> Lazy:
    """RGB along a new last axis."""
    if style.colour:
        return constant(style.colour, np.uint8).expand((*numbers.shape, 3))
    return take(constant(palette("labels")), 0, ((numbers.apply("fmod", 255) + 255).apply("fmod", 255) + 1).cast(INT32))


def _with_masks(image: Lazy, boxes: Table, style: Style) -> Lazy:
    """An earlier row lies on top."""
    count = boxes.columns["mask"].shape[0]
    if count == 0:
        return image
    masks = masks_of(boxes, image.shape[0], image.shape[1]) if has_logits(boxes) else boxes.columns["mask"].cast(BOOL)
    require_same_size(image, masks.at(0, 0), "boxes")
    first = reduce(masks.where(arange(count).along(0, 3), count), "minimum", [0], keep=False)
    kinds = boxes.columns.get(style.tinted_by)
    if kinds is None or kinds.rank != 1 or kinds.dtype.kind not in "iu":
        kinds = full([count], 0, INT32)
    overlay = take(_tints(kinds.cast(INT64), style).contiguous(), 0, first)
    return composite(image, overlay, (first < count).along(0, 3), _MASK_OPACITY)


def _with_outlines(image: Lazy, labels: Lazy, style: Style) -> Lazy:
    """Each region's own pixels within `thickness`, by default 1, of another's across or down."""
    reach = style.thickness or 1
    around = bordered(labels, {0: (reach, reach), 1: (reach, reach)}, "edge")
    beside = around.slice(0, reach, -reach).windows(1, 2 * reach + 1)
    above = around.slice(1, reach, -reach).windows(0, 2 * reach + 1)
    own = labels.along(0, 3)
    outline = reduce(~(beside.equal(own) & above.equal(own)), "maximum", [2]) & (own > 0)
    return composite(image, _tints(labels - 1, style), outline)


def _with_sheet(image: Lazy, style: Style, things: dict[str, Any]) -> Lazy:
    height, width, channels = image.shape
    foreseen = full([8], 0, INT32), full((8, 4), 0, np.uint8)
    places, inks = tracer().on_host(partial(inked, style), [listed([height, width], INT64), things], foreseen)
    pixels = image.reshape((height * width, channels))
    under = gather(pixels, [places.along(0, 3), 2], (places.size, 1, channels))
    blended = composite(under, inks.reshape((places.size, 1, 4))).at(1, 0)
    return scatter(blended, [places.along(0, 2), 1], pixels.shape, pixels).reshape(image.shape)
