"""Matching, aligning, calipers and fits, against OpenCV and against scenes whose truth is known."""

import cv2
import numpy as np
import pytest
import skimage

from clflow.dataflow import WorkflowError
from clflow.workflows.data import scenes
from tests.support import arrays, load, run_op

pytestmark = pytest.mark.slow

CAMERA = skimage.data.camera()
NOISE = np.random.default_rng(0).integers(0, 256, (300, 400), np.uint8)
TEMPLATE = np.uint8(scenes.bracket((150, 100), 74.5, 49.5, 0) * 255)
BLANK = np.full((300, 400), 90, np.uint8)


def turned_by(found, expected):
    return (found - expected + 180) % 360 - 180


def test_an_upright_match_is_opencvs_best():
    random = np.random.default_rng(0)
    for image, (left, top, wide, tall) in (
        (CAMERA, (200, 90, 70, 90)),
        (CAMERA, (0, 430, 120, 82)),
        (CAMERA, (280, 150, 13, 11)),
        (NOISE, (123, 77, 90, 80)),
    ):
        template = image[top : top + tall, left : left + wide].copy()
        image = np.uint8(random.normal(image * 0.7 + 20, 2).clip(0, 255))
        _, best, _, place = cv2.minMaxLoc(cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED))
        found = run_op("vision.Match", image=image, template=template)
        assert np.concatenate([found["left"], found["top"]]) == pytest.approx(place, abs=0.1)
        assert np.concatenate([found["x"], found["y"]]) == pytest.approx(
            (left + (wide - 1) / 2, top + (tall - 1) / 2), abs=0.1
        )
        assert (found["angle"], found["score"]) == (0, pytest.approx(best, abs=0.01))


@pytest.mark.optimised
def test_several_parts_are_found_at_their_angles(family):
    poses = [(100.3, 95.7, -171.2), (290.8, 90.1, 33.3), (205.5, 225.4, 95)]
    image = scenes.photographed(np.max([scenes.bracket((400, 320), *pose) for pose in poses], 0), 1)
    found = run_op("vision.Match", family, image=image, template=TEMPLATE, angle=180, count=5)
    assert len(found["x"]) == 3 and (np.diff(found["score"]) <= 0).all()
    rows = np.stack([found["x"], found["y"], found["angle"]], 1)
    np.testing.assert_allclose(rows[np.argsort(-found["angle"])], sorted(poses, key=lambda pose: -pose[2]), atol=0.1)
    assert run_op("vision.Match", family, image=BLANK, template=TEMPLATE, angle=180, count=5)["x"].size == 0


def test_only_the_angles_asked_for_are_searched():
    for angle, count in ((24, 1), (-100, 0)):
        image = scenes.photographed(scenes.bracket((400, 300), 200, 150, angle), 2)
        found = run_op("vision.Match", image=image, template=TEMPLATE, angle=30, score=0.9)
        assert found["angle"] == pytest.approx([angle] * count, abs=0.1)


def test_a_photos_part_is_found_at_any_angle_and_nothing_else_is():
    for image, angle in ((CAMERA, 137.4), (CAMERA, -58), (skimage.data.gravel(), 100)):
        matrix = cv2.getRotationMatrix2D((249.5, 199.5), -angle, 1)
        matrix[:, 2] += (10.3, 40.6)
        turned = cv2.warpAffine(image, matrix, (512, 512), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        found = run_op("vision.Match", image=turned, template=image[150:250, 190:310].copy(), angle=180)
        assert [found[name][0] for name in ("x", "y", "angle")] == pytest.approx((259.8, 240.1, angle), abs=0.1)
    for image, template in ((NOISE, TEMPLATE), (CAMERA, BLANK[:100, :120]), (CAMERA[:60, :70], NOISE[:100, :120])):
        assert run_op("vision.Match", image=image, template=template, angle=180)["x"].size == 0


def test_align_cuts_the_best_box_upright_and_map_back_undoes_it(family):
    workflow = load("""
        inputs: {x: {type: tensor}, boxes: {type: table}, circle: {type: table}, box: {type: table}}
        nodes:
          upright: {op: vision.Align, with: {image: $x, boxes: $boxes, margin: 5}}
          centre:  {op: vision.MapBack, with: {boxes: $circle, transform: $upright.transform}}
          whole:   {op: vision.MapBack, with: {boxes: $box, transform: $upright.transform}}
        outputs: {upright: $upright, centre: $centre, whole: $whole}
    """).compile(**family)
    boxes = {
        "left": [0, 200.5],
        "top": [0, 100],
        "width": [9, 80],
        "height": [9, 60],
        "angle": [0, 30],
        "score": [0.5, 0.9],
    }
    inputs = {"x": CAMERA, "circle": {"x": [54.5], "y": [34.5], "radius": [7]}}
    inputs["box"] = {"left": [5], "top": [5], "width": [80], "height": [60]}
    found = arrays(workflow.run(inputs | {"boxes": boxes}))
    matrix = cv2.getRotationMatrix2D((240, 129.5), 30, 1)
    matrix[:, 2] += (44.5 - 240, 34.5 - 129.5)
    assert cv2.absdiff(found["upright"][..., 0], cv2.warpAffine(CAMERA, matrix, (90, 70))).max() <= 1
    assert np.ravel(list(found["centre"].values())) == pytest.approx((240 + 10 * np.cos(np.pi / 6), 134.5, 7), abs=1e-3)
    assert np.ravel(list(found["whole"].values())) == pytest.approx((200.5, 100, 80, 60, 30), abs=1e-3)
    nothing = arrays(workflow.run(inputs | {"boxes": {name: np.zeros(0, "f") for name in boxes}}))["upright"]
    assert nothing.shape == (10, 10, 1) and not nothing.any()


def bars(edges, angle=0):
    """Bright between every other pair of edges, which are distances along a line from (10, 10). Pixels are averaged."""
    rows, columns = (np.indices((960, 960)) - 3.5) / 8 - 10
    along = columns * np.cos(np.radians(angle)) + rows * np.sin(np.radians(angle))
    return np.uint8((np.searchsorted(edges, along) % 2).reshape(120, 8, 120, 8).mean((1, 3)) * 150 + 40.5)


def test_a_caliper_finds_edges_to_a_fraction_of_a_pixel(family):
    for angle, edges in ((0, [20.125, 41, 60.5, 80.75]), (37, [15.3, 55.45]), (90, [33.375]), (10, [])):
        end = (10 + 95 * np.cos(np.radians(angle)), 10 + 95 * np.sin(np.radians(angle)))
        line = f"{{line: [10, 10, {end[0]}, {end[1]}]}}"
        width, found = run_op("vision.Caliper", family, ("width", "edges"), image=bars(edges, angle), region=line)
        assert found["position"] == pytest.approx(edges, abs=0.05)
        assert found["y"] == pytest.approx(10 + np.multiply(edges, np.sin(np.radians(angle))), abs=0.05)
        assert found["strength"] == pytest.approx([140, -140, 140, -140][: len(edges)], abs=12)
        assert width == pytest.approx(edges[-1] - edges[0] if len(edges) > 1 else np.nan, abs=0.1, nan_ok=True)


def test_a_caliper_takes_a_polarity_a_strength_and_a_row():
    image, line = bars([20, 41, 60.5, 80]), {"x0": [10], "y0": [50], "x1": [110], "y1": [50]}
    assert run_op("vision.Caliper", image=image, region=line, polarity="rising") == pytest.approx(40.5, abs=0.05)
    assert np.isnan(run_op("vision.Caliper", image=image, region=line, strength=200))
    assert np.isnan(run_op("vision.Caliper", image=image, region={name: np.zeros(0, "f") for name in line}))
    with pytest.raises(WorkflowError, match="expected a line, not a circle"):
        run_op("vision.Caliper", image=image, region="{circle: [1, 2, 3]}")


def test_a_line_is_fitted_past_outliers(family):
    image = bars([50.3], 4)
    image[15:40, 52:60], image[80:86, 49:55] = 255, 255  # stronger edges, on a third of the rays
    found = run_op(
        "vision.FitLine", family, image=scenes.photographed(image / 255, 0), region="{line: [58, 10, 56, 110]}"
    )
    for end in "01":
        along = (found[f"x{end}"] - 10) * np.cos(np.radians(4)) + (found[f"y{end}"] - 10) * np.sin(np.radians(4))
        assert along == pytest.approx([50.3], abs=0.1)
    assert found["angle"] == pytest.approx([94], abs=0.1) and found["residual"] < 0.2 and 60 < found["inliers"] < 80
    for nothing in (BLANK, NOISE):
        assert run_op("vision.FitLine", family, image=nothing, region="{line: [58, 10, 56, 210]}")["x"].size == 0


def test_a_circle_is_fitted_past_outliers(family):
    rows, columns = np.ogrid[:120, :120]
    levels = 0.5 + 0.25 * np.tanh((33.4 - np.hypot(columns - 61.3, rows - 57.8)) / 0.8)
    levels[20:60, 85:100], levels[88:95, 50:70] = 1, 0
    found = run_op("vision.FitCircle", family, image=scenes.photographed(levels, 0), region="{circle: [58, 60, 30]}")
    assert [found[name][0] for name in ("x", "y", "radius", "diameter")] == pytest.approx(
        (61.3, 57.8, 33.4, 66.8), abs=0.1
    )
    assert found["residual"] < 0.2
    for nothing in (BLANK, NOISE):
        assert run_op("vision.FitCircle", family, image=nothing, region="{circle: [58, 60, 30]}")["x"].size == 0


def test_codes_are_read_where_they_lie():
    text = '=HYPERLINK("x") naïve'
    page = np.full((300, 400), 255, np.uint8)
    code = cv2.QRCodeEncoder.create().encode(text).repeat(4, 0).repeat(4, 1)
    page[100 : 100 + len(code), 200 : 200 + len(code)] = code
    rows, columns = np.nonzero(page == 0)
    for image in (page, page * np.uint16(16)):
        found = run_op("vision.ReadCodes", image=image)
        assert (found["text"].tolist(), found["format"].tolist()) == ([text], ["QRCode"])
        box = [found[name][0] for name in ("left", "top", "width", "height")]
        assert box == pytest.approx((columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1), abs=1.5)
    assert run_op("vision.ReadCodes", image=BLANK)["text"].shape == (0,)
