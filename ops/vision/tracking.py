"""Follow boxes from frame to frame, by ByteTrack's method (Zhang and others, 2022). It works on the host."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.boxes import Boxes
from clflow.ops.declare.ports import Range, Share, Table
from clflow.ops.declare.registry import op
from clflow.ops.declare.rows import kept, numbers
from clflow.ops.primitives import scope
from clflow.ops.primitives.indexing import stack
from clflow.ops.primitives.lazy import FLOAT32, INT64, full
from clflow.ops.primitives.tracer import tracer
from clflow.ops.vision.assignment import best_pairs

Array = NDArray[Any]

MOST_LOST = 1000  # frames

# A box is its centre and its size. Each of the four has a Kalman filter of its own, with a value and its speed, whose
# three covariances are `doubt`. A track has no id, 0, until a second frame confirms it.
_TRACK = np.dtype(
    [("id", "i8"), ("missed", "i4"), ("seen", "i4"), ("box", "f8", 4), ("speed", "f8", 4), ("doubt", "f8", (3, 4))]
)
_HEADER = 8  # bytes of the state, for the count of ids given out
_PLACE_NOISE, _SPEED_NOISE = 1 / 20, 1 / 160  # of a box's size, for each frame
_LEAST_SCORE = 0.1
_SURE_OVERLAP, _UNSURE_OVERLAP, _NEW_OVERLAP = 0.2, 0.5, 0.2
_STEADY = 5  # frames, after which a track's speed is believed


@op("vision.Track", output="boxes", host=True, has_state=True)
def track(boxes: Table, lost: Annotated[int, Range(0, MOST_LOST)] = 30, score: Share = 0.5) -> Table:
    """Give each box the `id` of the object that it follows, from 1. An id outlasts `lost` frames without its object.

    A box that reaches `score` starts a track, and is left out until the next frame confirms it, unless it is in the
    first. A weaker one only continues a track. Boxes with no score count as sure, and are taken for blobs: one that two
    passing objects have merged into is left out.
    """
    with scope.full_precision():
        found = Boxes.of(boxes)
        has_scores = "score" in boxes.columns
        scores = numbers(boxes, "score", "boxes") if has_scores else full(found.x.shape, 1, FLOAT32)
        rows = stack([found.x, found.y, found.width, found.height, kept(boxes).where(scores, -1)], 1)
        earlier = tracer().earlier()
        foreseen = full(scores.shape, 0, INT64), full([_HEADER], 0, np.uint8)
        follow = partial(_followed, lost, score, not has_scores)
        ids, state = tracer().on_host(follow, [rows, *(earlier or {}).values()], foreseen)
        tracer().carry({"tracks": state})
        ids = ids.reshape(scores.shape)
        return Table(boxes.columns | {"id": ids}, ids > 0)


def _followed(lost: int, sure: float, are_blobs: bool, rows: Array, state: Array | None = None) -> tuple[Array, Array]:
    """Each row's id, or 0, and the next state."""
    given = 0 if state is None else int(state[:_HEADER].view(np.int64)[0])
    tracks = np.zeros(0, _TRACK) if state is None else state[_HEADER:].copy().view(_TRACK)
    usable = np.flatnonzero(
        (rows[:, 4] >= min(sure, _LEAST_SCORE)) & np.isfinite(rows).all(1) & (rows[:, 2:4] > 0).all(1)
    )
    boxes, is_sure = rows[usable, :4].astype(np.float64), rows[usable, 4] >= np.float32(sure)
    _predict(tracks)
    shared = _shared_areas(tracks["box"], boxes)
    overlaps = shared / (_areas(tracks["box"])[:, None] + _areas(boxes) - shared)
    free = ~_merged(tracks, boxes, shared) if are_blobs else np.ones(len(boxes), bool)
    owners = np.full(len(boxes), -1)
    waiting = np.ones(len(tracks), bool)
    known = tracks["id"] > 0
    for its_tracks, its_boxes, least in (
        (known, is_sure, _SURE_OVERLAP),
        (known & (tracks["missed"] == 1), ~is_sure, _UNSURE_OVERLAP),
        (~known, is_sure, _NEW_OVERLAP),
    ):
        for row, column in best_pairs(
            np.where((its_tracks & waiting)[:, None] & its_boxes & free, overlaps - least, 0)
        ):
            owners[column] = row
            waiting[row] = free[column] = False
    matched = owners >= 0
    tracks[owners[matched]] = _corrected(tracks[owners[matched]], boxes[matched])
    starting = free & is_sure
    owners[starting] = len(tracks) + np.arange(starting.sum())
    tracks = np.concatenate([tracks, _started(boxes[starting])])
    confirmed = (tracks["id"] == 0) & (tracks["seen"] >= (1 if state is None else 2))
    tracks["id"][confirmed] = given + 1 + np.arange(confirmed.sum())
    ids = np.zeros(len(rows), np.int64)
    ids[usable[owners >= 0]] = tracks["id"][owners[owners >= 0]]
    alive = tracks[tracks["missed"] <= np.where(tracks["id"] > 0, lost, 0)]
    return ids, np.frombuffer(np.int64(given + confirmed.sum()).tobytes() + alive.tobytes(), np.uint8)


def _sizes(boxes: Array) -> Array:
    """What the noise of each of a box's four numbers goes by."""
    return boxes[:, [2, 3, 2, 3]]


def _started(boxes: Array) -> Array:
    tracks = np.zeros(len(boxes), _TRACK)
    tracks["box"] = boxes
    tracks["seen"] = 1
    tracks["doubt"][:, 0] = (2 * _PLACE_NOISE * _sizes(boxes)) ** 2
    tracks["doubt"][:, 2] = (10 * _SPEED_NOISE * _sizes(boxes)) ** 2
    return tracks


def _predict(tracks: Array) -> None:
    tracks["speed"][tracks["missed"] > 0, 2:] = 0  # what is not seen keeps its size
    of_place, of_both, of_speed = tracks["doubt"].swapaxes(0, 1)
    of_place += 2 * of_both + of_speed + (_PLACE_NOISE * _sizes(tracks["box"])) ** 2
    of_both += of_speed
    of_speed += (_SPEED_NOISE * _sizes(tracks["box"])) ** 2
    tracks["box"] += tracks["speed"]
    tracks["box"][:, 2:] = np.maximum(tracks["box"][:, 2:], 1e-6)
    tracks["missed"] += 1


def _corrected(tracks: Array, boxes: Array) -> Array:
    of_place, of_both, of_speed = tracks["doubt"].swapaxes(0, 1)
    total = of_place + (_PLACE_NOISE * _sizes(tracks["box"])) ** 2
    error = boxes - tracks["box"]
    tracks["box"] += of_place / total * error
    tracks["speed"] += of_both / total * error
    of_speed -= of_both**2 / total
    of_both *= 1 - of_place / total
    of_place *= 1 - of_place / total
    tracks["missed"] = 0
    tracks["seen"] = np.minimum(tracks["seen"] + 1, _STEADY)
    return tracks


def _areas(boxes: Array) -> Array:
    areas: Array = boxes[:, 2] * boxes[:, 3]
    return areas


def _shared_areas(first: Array, second: Array) -> Array:
    a, b = first[:, None], second[None]
    sides = np.minimum((a[..., 2:] + b[..., 2:]) / 2 - abs(a[..., :2] - b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    areas: Array = sides.clip(0).prod(2)
    return areas


def _merged(tracks: Array, boxes: Array, shared: Array) -> Array:
    """Whether each box holds most of two objects that move apart. They then coast, rather than one taking on both."""
    holds = (shared > 0.6 * _areas(tracks["box"])[:, None]) & (tracks["seen"] >= _STEADY)[:, None]
    merged = np.zeros(len(boxes), bool)
    for column in np.flatnonzero(holds.sum(0) > 1):
        held = tracks[holds[:, column]]
        # They were last seen at about the same time, or one is only the trace of an object that has gone.
        together = np.ptp(held["missed"]) <= 1
        merged[column] = together and (np.ptp(held["speed"][:, :2], axis=0) > boxes[column, 2:] / 50).any()
    return merged
