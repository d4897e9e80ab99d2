"""From a detector's output to boxes on the picture."""

import cv2
import numpy as np
import pytest

from clflow.dataflow import WorkflowError
from tests.support import run_op

SIDES = ("left", "top", "width", "height")
RANDOM = np.random.default_rng(0)
BOXES = dict(
    zip(SIDES, RANDOM.uniform([[0], [0], [9], [9]], [[200], [200], [70], [70]], (4, 900)).astype("f"), strict=True)
)
BOXES |= {"score": RANDOM.random(900, "f"), "class": RANDOM.integers(0, 3, 900)}


def plain(table):
    return {name: column.astype(float).round(3).tolist() for name, column in table.items()}


@pytest.mark.parametrize(
    ("format", "rows"),
    [
        ("v8", [[30, 40, 20, 10, 0.1, 0.8], [5, 5, 2, 2, 0.2, 0.1]]),
        ("v5", [[30, 40, 20, 10, 0.8, 0.1, 1], [5, 5, 2, 2, 0.2, 0.9, 0.1]]),
        ("v10", [[20, 35, 40, 45, 0.8, 1], [4, 4, 6, 6, 0.2, 0]]),
    ],
)
def test_decode_boxes(format, rows, family):
    tensor = np.pad(np.float32(rows), [(0, 20), (0, 0)])
    tensor, stated = (tensor.T if format == "v8" else tensor)[None], "v10" if format == "v10" else "auto"
    expected = {"left": [20], "top": [35], "width": [20], "height": [10], "score": [0.8], "class": [1]}
    assert plain(run_op("vision.DecodeBoxes", family, tensor=tensor, format=stated)) == expected


def test_an_ambiguous_format_is_refused():
    with pytest.raises(WorkflowError, match="may be v5 with one class, or v10"):
        run_op("vision.DecodeBoxes", tensor=np.zeros((1, 300, 6), np.float32))


@pytest.mark.parametrize("per_class", [True, False])
def test_nms_matches_opencv(per_class, family):
    rectangles = np.stack([BOXES[side] for side in SIDES], 1).tolist()
    kept = cv2.dnn.NMSBoxesBatched(rectangles, BOXES["score"], (BOXES["class"] * per_class).tolist(), 0, 0.3)[:150]
    found = run_op("vision.Nms", family, boxes=BOXES, iou=0.3, per_class=per_class, limit=150)
    assert plain(found) == plain({name: column[kept] for name, column in BOXES.items()})


def test_map_back_undoes_a_letterbox_and_cuts_to_the_picture(family):
    boxes = {"left": [10, 90], "top": [30, 20], "width": [20, 30], "height": [5, 10], "score": [1, 2]}
    found = run_op("vision.MapBack", family, boxes=boxes, transform=[0.5, 0.5, 0, 25, 200, 100])
    assert plain(found) == {"left": [20, 180], "top": [10, 0], "width": [40, 20], "height": [10, 10], "score": [1, 2]}


def test_text_boxes_match_opencvs_rectangles_and_come_in_reading_order(family):
    lines = [((60, 31), (90, 12), 4), ((200, 30), (120, 14), 0), ((150, 110), (200, 16), -14)]
    chances = np.zeros((180, 300), np.float32)
    for line in lines:
        cv2.fillPoly(chances, [np.int32(cv2.boxPoints(line) * 16)], 0.9, shift=4)
    chances[170, 5], chances[165:175, 200:260] = 1, 0.35  # too small, and too faint
    found = run_op("vision.TextBoxes", family, tensor=chances[None, None], unclip=0)
    centres = np.stack([found["left"] + found["width"] / 2, found["top"] + found["height"] / 2], 1) - 0.5
    np.testing.assert_allclose(centres, [line[0] for line in lines], atol=0.7)
    np.testing.assert_allclose(np.stack([found["width"], found["height"]], 1), [line[1] for line in lines], atol=1.5)
    np.testing.assert_allclose(found["angle"], [line[2] for line in lines], atol=0.3)
    grown = run_op("vision.TextBoxes", family, tensor=chances[None, None])
    assert grown["height"][1] == pytest.approx(14 + 2 * 1.6 * 120 * 14 / (2 * 134))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_draw_outlines_a_box_as_opencv_does(dtype, family):
    boxes = {"left": [10, np.nan], "top": [20, 0], "width": [30, 5], "height": [15, 5]}
    drawn = run_op("vision.Draw", family, image=np.full((60, 70), 9, dtype), boxes=boxes, color=[255, 0, 0])
    expected = cv2.rectangle(np.full((60, 70, 3), 9, dtype), (10, 20, 30, 15), (np.iinfo(dtype).max, 0, 0))
    np.testing.assert_array_equal(drawn, expected, strict=True)


def test_draw_writes_a_label_above_its_box():
    boxes = {"left": [10], "top": [40], "width": [30], "height": [15], "name": ["<b>{x}\n写"]}
    image = np.zeros((60, 99, 3), np.uint8)
    assert not run_op("vision.Draw", image=image, boxes=boxes)[:40].any()
    assert len(np.unique(run_op("vision.Draw", image=image, boxes=boxes, label="name")[20:39])) > 9
