"""Decode a detector's boxes, thin them out, and map them back to the source picture."""

import math
from typing import Annotated, Literal

from clflow.ops.declare.boxes import Boxes, numbers
from clflow.ops.declare.ports import Image, Range, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import kept, picked
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.reductions import arg_max
from clflow.ops.onnx.suppression import surviving
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import listed, require, stack
from clflow.ops.primitives.lazy import FLOAT32, INT64, Lazy, arange, constant
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.sizes.size import lesser

Share = Annotated[float, Range(0, 1)]

# By the names in the metadata of Ultralytics' exports.
_OTHER_TASKS = {
    "segment": "a segmentation model",
    "pose": "a pose model",
    "obb": "an oriented-box (OBB) model",
    "classify": "a classifier",
}
_ONLY_DETECTION = "vision.DecodeBoxes takes a detection model's output"
_MOST_EXPORTED = 300  # boxes, of an export with NMS
_COEFFICIENTS, _LARGEST_COEFFICIENT = 32, 16  # of a box's mask; the coordinates of a pose's points are larger
_SLACK = 0.02  # for a quantised model's rounding


@op("vision.DecodeBoxes", output="boxes")
def decode_boxes(tensor: Lazy, score: Share = 0.25, format: Literal["auto", "v8", "v5", "v10"] = "auto") -> Table:
    """Turn a YOLO model's output for one picture into the boxes that reach `score`.

    v8 is [4 + classes, boxes] and v5 is [boxes, 5 + classes], both from a centre and a size. v10 is [boxes, 6]: two
    corners, score and class. auto takes the longer axis for the boxes. Only a detection model's output is taken: that
    of a segmentation, pose or oriented-box model is an error.
    """
    task = (tensor.origin.metadata or {}).get("task")
    if task in _OTHER_TASKS:
        raise OpError(f"the model's metadata says that it is {_OTHER_TASKS[task]}; {_ONLY_DETECTION}", "tensor")
    if tensor.rank < 2 or math.prod(tensor.shape[:-2]) != 1:
        raise OpError(f"expected one picture's boxes, such as [1, 84, 8400], not {tensor}", "tensor")
    shape = tensor.shape[-2:]
    if format == "auto" and shape[1] == 6 < shape[0]:
        raise OpError(
            f'{describe_shape(tensor.shape)} may be v5 with one class, or v10; say which in "format"', "format"
        )
    if format == "auto" and shape == (_MOST_EXPORTED, 7):
        choice = f'if it is v5 with two classes, say so in "format"; else {_ONLY_DETECTION}'
        raise OpError(f"{describe_shape(tensor.shape)} is probably of {_OTHER_TASKS['obb']}; {choice}", "format")
    format = format if format != "auto" else "v5" if shape[0] > shape[1] > 6 else "v8"
    with scope.full_precision():
        rows = tensor.reshape(shape).cast(FLOAT32).move_axis(0, int(format == "v8"))
        if rows.shape[1] < 5 + (format != "v8") or (format == "v10" and rows.shape[1] != 6):
            raise OpError(f"{describe_shape(tensor.shape)} is not in the format {format}", "tensor")
        a, b, c, d, fifth = (rows.at(1, column) for column in range(5))
        _require_scores(rows.slice(1, 4, 5 if format == "v10" else None), tensor, format)
        if format == "v10":
            sixth = rows.at(1, 5)
            message = f'the classes in {_places_for(tensor)} are no whole numbers; is its "format" v5?'
            require(~(abs(sixth - sixth.apply("rint")) > _SLACK), message, *tensor.shape)
            columns = {
                "left": a,
                "top": b,
                "width": c - a,
                "height": d - b,
                "score": fifth,
                "class": rows.at(1, 5).cast(INT64),
            }
        else:
            chances = rows.slice(1, 4) if format == "v8" else rows.slice(1, 5) * fifth.along(0, 2)
            best = {"score": reduce(chances, "maximum", [1], keep=False), "class": arg_max(chances, axis=1, keepdims=0)}
            columns = Boxes(a, b, c, d, a * 0).columns() | best
        return Table(columns, columns["score"] >= score)


def _places_for(tensor: Lazy) -> str:
    """For a message, which then takes its sizes in the run that fails."""
    return describe_shape(["{}"] * tensor.rank)


def _require_scores(columns: Lazy, tensor: Lazy, format: str) -> None:
    """Other tasks' exports put their further numbers after the scores. Which columns leave 0 to 1 tells the task."""
    excess = abs(columns - 0.5) - 0.5
    excess = reduce((excess > _SLACK).where(excess, 0), "maximum", [0], keep=False)  # NaN is no sign of a task
    wrong = excess > 0
    count = excess.size
    place = arange(excess.size)
    # An export with NMS looks like v5, but has a class after its score.
    telling = wrong & ~place.equal(1) if format == "v5" else wrong
    first = reduce(telling.where(place, count), "minimum", keep=False)
    in_pixels = reduce(telling.where(excess, 0), "maximum", keep=False) > _LARGEST_COEFFICIENT
    signs = {
        "obb": first.equal(count - 1) & (count > 1) & ~in_pixels,
        "pose": (first > 0) & in_pixels,
        "segment": (first < count) & (first >= count - _COEFFICIENTS) & (count > _COEFFICIENTS),
    }
    start = f"the scores in {_places_for(tensor)} are not all between 0 and 1"
    for task, sign in signs.items():
        require(~sign, f"{start}: it is probably {_OTHER_TASKS[task]}; {_ONLY_DETECTION}", *tensor.shape)
    advice = f'they may lack a Sigmoid, or its "format" may not be {format}; {_ONLY_DETECTION}'
    require(~wrong, f"{start}: {advice}", *tensor.shape)


@op("vision.Nms", output="boxes")
def suppress(boxes: Table, iou: Share = 0.45, per_class: bool = True, limit: Annotated[int, Range(1)] = 300) -> Table:
    """Keep, best first, up to `limit` boxes that overlap no better one by more than `iou`.

    A rotated box counts as the upright one around it.
    """
    with scope.full_precision():
        found = Boxes.of(boxes)
        scores = numbers(boxes, "score", "boxes")
        if scores.size == 0:
            return boxes
        cosine, sine = map(abs, found.direction()) if "angle" in boxes.columns else (scores.like(1), scores.like(0))
        across = (cosine * found.width + sine * found.height) / 2
        down = (sine * found.width + cosine * found.height) / 2
        corners = stack([found.x - across, found.y - down, found.x + across, found.y + down], 1)
        groups = numbers(boxes, "class", "boxes") if per_class and "class" in boxes.columns else None
        scores = kept(boxes).where(scores, -math.inf).along(2, 3)
        limits = constant([iou, -math.inf], FLOAT32)
        places = surviving(corners.along(1, 3), scores, limits, lesser(limit, scores.size), groups)
        return picked(boxes, places, places >= 0)


@op("vision.MapBack", output="boxes")
def map_back(
    boxes: Table, transform: Lazy | None = None, resized: Image | None = None, image: Image | None = None
) -> Table:
    """Move boxes onto the source picture: undo a Letterbox's `transform`, or the Resize of `image` to `resized`.

    Upright boxes are cut to the picture.
    """
    if transform is None and resized is not None and image is not None:
        (tall, wide, _), (height, width, _) = resized.shape, image.shape
        transform = listed([wide / width, tall / height, 0, 0, width, height], FLOAT32)
    elif transform is None or transform.shape != (6,) or resized is not None:
        raise OpError('give either the "transform" of an image.Letterbox, or both "resized" and "image"')
    with scope.full_precision():
        old = Boxes.of(boxes)
        scale_x, scale_y, left, top, *sizes = (transform.cast(FLOAT32).at(0, n) for n in range(6))
        x, y = (old.x - left) / scale_x, (old.y - top) / scale_y
        if "angle" in boxes.columns:
            cosine, sine = old.direction()
            stretch = (cosine / scale_x).apply("hypot", sine / scale_y)
            angle = (sine / scale_y).apply("arctan2", cosine / scale_x) * (180 / math.pi)
            moved = Boxes(x, y, old.width * stretch, old.height / (scale_x * scale_y * stretch), angle)
            return Table(boxes.columns | moved.columns() | {"angle": angle}, boxes.kept)
        columns = dict(boxes.columns)
        sides = zip(
            ("left", "top"),
            ("width", "height"),
            (x, y),
            (old.width / scale_x, old.height / scale_y),
            sizes,
            strict=True,
        )
        for start, length, centre, side, size in sides:
            columns[start] = (centre - side / 2).clip(0, size)
            columns[length] = (centre + side / 2).clip(0, size) - columns[start]
        return Table(columns, boxes.kept)
