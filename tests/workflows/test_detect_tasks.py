"""`detect` on exports for segmentation, pose and oriented boxes, beside OpenCV doing what Ultralytics documents."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from clflow.dataflow import Workflow, WorkflowError
from clflow.dataflow.loading import examples
from tests.dataflow.test_messages import save_model
from tests.support import arrays, rows_of, run_op
from tests.videos import frames_of
from tests.workflows.test_examples import SAMPLES

pytestmark = pytest.mark.slow

# The video is 480 × 300, so the model's square of 160 has it at a third of its size, from row 30.
SCALE, SHIFT = 1 / 3, np.array([0, 30])
RANDOM = np.random.default_rng(0)
BOXES = np.array([[50, 70, 40, 30], [52, 71, 40, 30], [120, 110, 50, 60], [20, 40, 30, 10]])  # centres and sizes
SCORES = np.array([[0.9, 0], [0.8, 0.1], [0.1, 0.6], [0.1, 0.2]])
KEPT = [0, 2]


def exported(further, metadata, *, ends=False, prototypes=None, boxes=BOXES):
    """A model that gives these boxes whatever it sees. One that `ends` has done its own suppression."""
    rows = np.hstack([boxes, SCORES, further])
    if ends:
        corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
        sides = boxes if metadata["task"] == "obb" else corners
        rows = np.column_stack([sides, SCORES.max(1), SCORES.argmax(1), further])[KEPT]
    rows = np.pad(np.float32(rows), [(0, 300 - len(rows)), (0, 0)])
    constants = {"rows": (rows if ends else rows.T)[None]}
    if prototypes is not None:
        constants["protos"] = prototypes[None]
    results = ", ".join(f"float{list(array.shape)} {name}_out" for name, array in constants.items())
    body = " ".join(f"{name}_out = Add(zero, {name})" for name in constants)
    text = f"g (float[1, 3, 160, 160] x) => ({results}) {{ a = ReduceMax<keepdims = 0>(x) zero = Sub(a, a) {body} }}"
    save_model(text, metadata | ({"args": "{'batch': 1, 'nms': True}"} if ends else {}), **constants)


def detected(options=None, **inputs):
    Path("one.yaml").write_text(examples()["detect"].read_text().replace("{path: $video}", "{path: $video, stop: 1}"))
    executable = Workflow.load("one.yaml").compile(keep=["boxes"], **options or {})
    return arrays(executable.run({"video": SAMPLES / "belt.mp4", "model": "model.onnx", "size": 160} | inputs))["boxes"]


def corners_on_the_source():
    corners = np.stack([BOXES[KEPT, :2] - BOXES[KEPT, 2:] / 2, BOXES[KEPT, :2] + BOXES[KEPT, 2:] / 2], 1)
    return ((corners - SHIFT) / SCALE).clip(0, (480, 300))


@pytest.mark.parametrize("ends", [False, True])
def test_masks_are_on_the_source_picture(ends, family):
    prototypes = np.float32([cv2.GaussianBlur(each, (0, 0), 2) for each in RANDOM.normal(0, 1, (32, 40, 40))])
    coefficients = RANDOM.normal(0, 1, (4, 32))
    exported(coefficients, {"task": "segment"}, ends=ends, prototypes=prototypes)
    found = detected(family)
    rows, columns = np.ogrid[:300, :480]
    for mask, row, ((left, top), (right, bottom)) in zip(found["mask"], KEPT, corners_on_the_source(), strict=True):
        logits = cv2.resize(np.tensordot(coefficients[row], prototypes, 1), (160, 160))[30:130]
        expected = (
            (cv2.resize(logits, (480, 300)) > 0)
            & (columns >= left)
            & (columns < right)
            & (rows >= top)
            & (rows < bottom)
        )
        assert (mask & expected).sum() > 0.99 * (mask | expected).sum()
    assert [int(row["area"]) for row in rows_of("out/boxes.csv")] == found["mask"].sum((1, 2)).tolist()
    drawn, source = (next(iter(frames_of(each).values())) for each in ("out/belt-boxes.mp4", SAMPLES / "belt.mp4"))
    change = np.abs(drawn.astype(int) - source).max(2)
    assert np.median(change[found["mask"].any(0)]) > 40 > 4 * np.median(change)
    assert detected(family, score=1)["mask"].shape == (0, 300, 480)


@pytest.mark.parametrize(("ends", "numbers"), [(False, 3), (True, 3), (False, 2)])
def test_points_are_on_the_source_picture(ends, numbers):
    points = RANDOM.uniform(0, (160, 160, 1), (4, 6, 3))[..., :numbers]
    exported(points.reshape(4, -1), {"task": "pose", "kpt_shape": f"[6, {numbers}]"}, ends=ends)
    found = detected()
    points[..., :2] = ((points[..., :2] - SHIFT) / SCALE).clip(0, (480, 300))
    np.testing.assert_allclose(found["points"], points[KEPT], atol=1e-3)
    np.testing.assert_allclose(np.stack([found["left"], found["top"]], 1), corners_on_the_source()[:, 0], atol=1e-3)
    assert found["class"].tolist() == [0, 1] and detected(score=1)["points"].shape == (0, 6, numbers)


def test_oriented_boxes_that_lie_side_by_side_both_stay(family):
    ships = np.array([[60, 80, 70, 8], [66, 74, 70, 8], [120, 110, 50, 20], [20, 40, 30, 10]])
    angles = np.array([[0.8], [0.8], [2.0], [0]])
    exported(angles, {"task": "obb"}, boxes=ships)
    found = detected(family)
    centres = np.stack([found["left"] + found["width"] / 2, found["top"] + found["height"] / 2], 1)
    np.testing.assert_allclose(centres, (ships[:3, :2] - SHIFT) / SCALE, atol=1e-3)
    np.testing.assert_allclose(found["angle"], np.degrees(angles[:3, 0]), atol=1e-3)
    for ends in (False, True):
        exported(angles, {"task": "obb"}, ends=ends)
        np.testing.assert_allclose(detected(family)["width"], BOXES[KEPT, 2] / SCALE, atol=1e-3)
    assert detected(family, score=1)["angle"].size == 0


def test_without_metadata_the_task_and_the_classes_can_be_given():
    tensor = np.pad(np.float32(np.hstack([BOXES, SCORES, [[7, 8, 0.5] * 2] * 4])), [(0, 99), (0, 0)]).T[None]
    found = run_op("vision.DecodeBoxes", tensor=tensor, task="pose", classes=2)
    assert found["points"].tolist() == [[[7, 8, 0.5]] * 2] * 3
    assert list(run_op("vision.DecodeBoxes", tensor=tensor, classes=2)) == list(found)[:-1]
    with pytest.raises(WorkflowError, match='give the count of "classes"'):
        run_op("vision.DecodeBoxes", tensor=tensor, task="pose")
    with pytest.raises(WorkflowError, match="second output"):
        run_op("vision.DecodeBoxes", tensor=tensor, task="segment")
