"""Decode a YOLO model's output into boxes, with their masks, points or angles."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Literal

from clflow.ops.declare.boxes import Boxes
from clflow.ops.declare.ports import Range, Share, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import compacted
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.reductions import arg_max
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import require
from clflow.ops.primitives.lazy import FLOAT32, INT64, Lazy, arange
from clflow.ops.primitives.reduction import contract, reduce
from clflow.ops.primitives.tracer import tracer

Format = Literal["auto", "v8", "v5", "v10"]
Task = Literal["auto", "detect", "segment", "pose", "obb"]

# By the names in the metadata of Ultralytics' exports.
_OTHER_TASKS = {"segment": "a segmentation model", "pose": "a pose model", "obb": "an oriented-box (OBB) model"}
_MOST_EXPORTED = 300  # boxes, of an export with NMS
_COEFFICIENTS, _LARGEST_COEFFICIENT = 32, 16  # of a box's mask; the coordinates of a pose's points are larger
_SLACK = 0.02  # for a quantised model's rounding


@op("vision.DecodeBoxes", output="boxes")
def decode_boxes(
    tensor: Lazy,
    score: Share = 0.25,
    format: Format = "auto",
    classes: Annotated[int, Range(1)] | None = None,
    task: Task = "auto",
    prototypes: Lazy | None = None,
) -> Table:
    """Turn a YOLO model's output for one picture into the boxes that reach `score`.

    v8 is [4 + classes, boxes] and v5 is [boxes, 5 + classes], both from a centre and a size. v10 is [boxes, 6]: two
    corners, score and class. auto takes the longer axis for the boxes. A `task`'s further numbers follow those.

    The model's metadata gives the `task` and the count of `classes`. segment adds `mask`, from `prototypes`, by default
    the model's other output: logits, which vision.MapBack turns into masks. pose adds `points`, each an x, a y and
    perhaps a visibility. obb adds `angle`.
    """
    metadata, results = tracer().maker_of(tensor)
    if prototypes is None:
        prototypes = next((each for each in results if each.rank == 4 and task in ("auto", "segment")), None)
        prototypes = prototypes if task == "segment" or metadata.get("task") == "segment" else None
    kind = _task_of(metadata, prototypes) if task == "auto" else task
    if tensor.rank < 2 or math.prod(tensor.shape[:-2]) != 1:
        raise OpError(f"expected one picture's boxes, such as [1, 84, 8400], not {tensor}", "tensor")
    if format == "auto":
        format = _format_of(tensor, kind, metadata, classes)
    with scope.full_precision():
        rows = tensor.reshape(tensor.shape[-2:]).cast(FLOAT32).move_axis(0, int(format == "v8"))
        end = _end_of_scores(rows.shape[1], format, kind, classes, metadata, prototypes)
        if not 5 + (format != "v8") <= end <= rows.shape[1] or (format == "v10" and end != 6):
            what = "" if kind == "detect" else f" for {_OTHER_TASKS[kind]}"
            what += f" with {classes} classes" if classes else ""
            raise OpError(f"{describe_shape(tensor.shape)} is not in the format {format}{what}", "tensor")
        columns = _boxes(rows.slice(1, 0, end), tensor, format, centred=format != "v10" or kind == "obb")
        further = rows.slice(1, end)
        if kind == "obb":
            columns["angle"] = further.at(1, 0) * (180 / math.pi)
        if kind == "pose":
            columns["points"] = _points(further, metadata)
        if kind != "segment":
            return Table(columns, columns["score"] >= score)
        assert prototypes is not None
        columns = compacted(Table(columns | {"mask": further}, columns["score"] >= score)).columns
        count, height, width = prototypes.shape[-3:]
        logits = contract(columns["mask"], prototypes.cast(FLOAT32).reshape((count, height * width)), batch=0, depth=1)
        return Table(columns | {"mask": logits.split(1, height, width)})


def _task_of(metadata: Mapping[str, str], prototypes: Lazy | None) -> str:
    task = metadata.get("task", "")
    if task == "classify":
        raise OpError("the model's metadata says that it is a classifier, which gives no boxes", "tensor")
    return task if task in _OTHER_TASKS else "detect" if prototypes is None else "segment"


def _format_of(tensor: Lazy, task: str, metadata: Mapping[str, str], classes: int | None) -> Format:
    if metadata.get("end2end") == "True" or re.search(r"""nms['"]: True""", metadata.get("args", "")):
        return "v10"
    shape = tensor.shape[-2:]
    if task == "detect" and shape[1] == 6 < shape[0]:
        raise OpError(
            f'{describe_shape(tensor.shape)} may be v5 with one class, or v10; say which in "format"', "format"
        )
    if task == "detect" and not classes and shape == (_MOST_EXPORTED, 7):
        choice = 'say task: obb, or if it is v5 with two classes, say so in "format"'
        raise OpError(f"{describe_shape(tensor.shape)} is probably of {_OTHER_TASKS['obb']}; {choice}", "format")
    if not shape[0] > shape[1] > 6:
        return "v8"
    return "v5" if task == "detect" or (task == "segment" and shape[0] != _MOST_EXPORTED) else "v10"


def _point_shape(metadata: Mapping[str, str]) -> list[int]:
    """The count of points and of each one's numbers, or nothing."""
    stated = re.fullmatch(r"\W*(\d{1,6})\W+([23])\W*", metadata.get("kpt_shape", ""))
    return list(map(int, stated.groups())) if stated else []


def _end_of_scores(
    width: int, format: str, task: str, classes: int | None, metadata: Mapping[str, str], prototypes: Lazy | None
) -> int:
    """How many of a box's `width` numbers come before those of its task; or 0, if they do not add up."""
    start = 4 + (format == "v5")
    further = {"detect": 0, "obb": 1}.get(task)
    if task == "segment":
        if prototypes is None or prototypes.rank < 3 or math.prod(prototypes.shape[:-3]) != 1:
            raise OpError("masks need the model's second output, such as [1, 32, 160, 160]", "prototypes")
        further = prototypes.shape[-3]
    if task == "pose" and _point_shape(metadata):
        further = math.prod(_point_shape(metadata))
    stated = 6 if format == "v10" else start + classes if classes else None
    if further is None:
        return stated or start + 1
    if task == "detect" and classes and stated:  # the boxes alone, of any task's model
        return stated
    return width - further if stated in (None, width - further) else 0


def _boxes(rows: Lazy, tensor: Lazy, format: str, *, centred: bool) -> dict[str, Lazy]:
    a, b, c, d, fifth = (rows.at(1, column) for column in range(5))
    _require_scores(rows.slice(1, 4, 5 if format == "v10" else None), tensor, format)
    sides = Boxes(a, b, c, d, a * 0).columns() if centred else {"left": a, "top": b, "width": c - a, "height": d - b}
    if format == "v10":
        sixth = rows.at(1, 5)
        message = f'the classes in {_places_for(tensor)} are no whole numbers; is its "format" v5?'
        require(~(abs(sixth - sixth.apply("rint")) > _SLACK), message, *tensor.shape)
        return sides | {"score": fifth, "class": sixth.cast(INT64)}
    chances = rows.slice(1, 4) if format == "v8" else rows.slice(1, 5) * fifth.along(0, 2)
    return sides | {"score": reduce(chances, "maximum", [1], keep=False), "class": arg_max(chances, axis=1, keepdims=0)}


def _points(further: Lazy, metadata: Mapping[str, str]) -> Lazy:
    """Without metadata, they have a visibility if their count allows it."""
    count = further.shape[1]
    each = _point_shape(metadata)[1] if _point_shape(metadata) else 3 if count % 3 == 0 else 2
    if count == 0 or count % each:
        raise OpError(f'the {count} numbers after the scores are no points; give the count of "classes"', "classes")
    points = further.split(1, count // each, each)
    message = 'a point\'s third number is no visibility from 0 to 1; is the count of "classes" right?'
    require(~(abs(points.slice(2, 2) - 0.5) > 0.5 + _SLACK), message)
    return points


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
        require(~sign, f"{start}: it is probably {_OTHER_TASKS[task]}; say task: {task}", *tensor.shape)
    advice = f'they may lack a Sigmoid, or its "format" may not be {format}, or its "task" or "classes" be others'
    require(~wrong, f"{start}: {advice}", *tensor.shape)
