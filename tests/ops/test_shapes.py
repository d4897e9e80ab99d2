"""Regions, as literals and as a table's rows: their masks, crops and drawings."""

import cv2
import numpy as np
import pytest
import skimage
from skimage import draw

from clflow.dataflow import RunError, WorkflowError
from tests.support import arrays, load, run_op

COINS = skimage.data.coins()[:90, :120].copy()


def mask_of(places):
    mask = np.zeros(COINS.shape, bool)
    mask[tuple(np.int64(places))] = True
    return mask


def region(text, options=None):
    return run_op("image.Region", options, like=COINS, region=text)[..., 0]


def test_masks_are_those_that_scikit_image_draws(family):
    np.testing.assert_array_equal(
        region("{rect: [10, 20, 30, 15]}", family), mask_of(draw.rectangle((20, 10), extent=(15, 30)))
    )
    np.testing.assert_array_equal(
        region("{circle: [100.5, 5, 25]}", family), mask_of(draw.disk((5, 100.5), 25, shape=COINS.shape))
    )
    for x0, y0, x1, y1 in ((3, 4, 100, 37), (50, 80, 41, 7), (9, 9, 9, 9)):
        np.testing.assert_array_equal(
            region(f"{{line: {[x0, y0, x1, y1]}}}", family), mask_of(draw.line(y0, x0, y1, x1))
        )
    corners = [[10, 10], [130, 20], [50, 40], [70, 80], [10, 80], [30.5, 33]]
    expected = draw.polygon2mask(COINS.shape, np.fliplr(corners))
    np.testing.assert_array_equal(region(f"{{polygon: {corners}}}", family), expected)


def test_a_rect_turns_clockwise_about_its_centre():
    np.testing.assert_array_equal(region("{rect: [40, 35, 40, 20], angle: 90}"), region("{rect: [50, 25, 20, 40]}"))
    corners = cv2.boxPoints(((59.5, 44.5), (40, 20), 30))
    expected = draw.polygon2mask(COINS.shape, np.fliplr(corners))
    np.testing.assert_array_equal(region("{RECT: [40, 35, 40, 20], angle: 30}"), expected)


def test_a_table_gives_all_its_rows(family):
    circles = {"x": np.float32([20, 70]), "y": np.float32([20, 50]), "radius": np.float32([9, 14])}
    expected = mask_of(draw.disk((20, 20), 9)) | mask_of(draw.disk((50, 70), 14))
    np.testing.assert_array_equal(region(circles, family), expected)
    assert not region({name: each[:0] for name, each in circles.items()}, family).any()
    with pytest.raises((RunError, WorkflowError), match="expected one row"):
        run_op("image.Crop", image=COINS, region=circles)


def test_a_regions_numbers_may_be_wired():
    workflow = load("""
        inputs: {x: {type: tensor}, at: {type: tensor}, size: {type: int, default: 9}}
        nodes: {disc: {op: image.Region, with: {like: $x, region: {circle: [$at, 20, $size]}}}}
        outputs: {y: $disc}
    """)
    found = arrays(workflow.compile().run({"x": COINS, "at": np.int64([30])}))["y"]
    np.testing.assert_array_equal(found[..., 0], mask_of(draw.disk((20, 30), 9)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{rect: [10, 20, 30, 15], angle: 0}", COINS[20:35, 10:40]),
        ("{rect: [40, 35, 40, 20], angle: 90}", np.rot90(COINS[25:65, 50:70])),
        ("{circle: [110, 20, 12]}", COINS[8:33, 98:]),
        ("{polygon: [[5, 9], [30, 4], [11, 40]]}", COINS[4:41, 5:31]),
    ],
)
def test_crop_takes_a_region(text, expected):
    np.testing.assert_array_equal(run_op("image.Crop", image=COINS, region=text)[..., 0], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{rectangle: [1, 2, 3, 4]}", 'did you mean "rect"'),
        ("{circle: [1, 2]}", r"a circle is \[x, y, radius\]"),
        ("{circle: [1, 2, -3]}", "cannot be negative"),
        ("{circle: [1, 2, .nan]}", "radius is nan"),
        ("{line: [1, 2, 3, 4], angle: 5}", "only a rect has an angle"),
        ("{line: [1, 2, 3, 4], circle: [1, 2, 3]}", "just one of"),
        ("{polygon: [[1, 2], [3, 4]]}", "3 to 10,000 corners"),
        ("[1, 2, 3, 4]", "expected a region"),
        ({"a": np.zeros(1)}, "only with the columns"),
    ],
)
def test_a_wrong_region_is_named(text, message):
    with pytest.raises(WorkflowError, match=message):
        region(text)


def test_labels_are_outlined_inside_their_edges(family):
    labels = skimage.measure.label(COINS > 110).astype(np.int32)
    drawn = run_op("vision.Draw", family, image=COINS, labels=labels, color=[255, 0, 0])
    outlines = skimage.segmentation.find_boundaries(labels, mode="inner")
    np.testing.assert_array_equal(drawn, np.where(outlines[..., None], (255, 0, 0), COINS[..., None]))


def test_a_region_points_and_text_are_drawn(family):
    black = np.zeros((90, 120, 3), np.uint8)
    line = run_op("vision.Draw", family, image=black, region="{line: [3, 4, 100, 37]}")
    np.testing.assert_array_equal(line.any(2), mask_of(draw.line(4, 3, 37, 100)))
    dots = run_op("vision.Draw", family, image=black, points={"x": np.float32([30, np.nan]), "y": np.float32([50, 1])})
    assert np.argwhere(dots.any(2)).mean(0).tolist() == [50, 30]
    one, two = (run_op("vision.Draw", family, image=black, text=text).any(2) for text in ("'<b>{x}'", "{a: 1, b: 2.5}"))
    assert 0 < np.argwhere(one)[:, 0].max() < 20 < np.argwhere(two)[:, 0].max() < 40
    nothing = {name: np.zeros(0, "f") for name in ("left", "top", "width", "height")}
    assert not run_op("vision.Draw", family, image=black, boxes=nothing, region=nothing).any()
