"""Canny, and the ops on levels and channels, against OpenCV, scikit-image and NumPy."""

import cv2
import numpy as np
import pytest
import skimage

from clflow.dataflow import WorkflowError
from tests.support import arrays, load, run_op

COINS = skimage.data.coins()
CAT = skimage.data.chelsea()[50:200, 100:301].copy()
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(("image", "euclidean"), [(COINS, False), (CAT, True)], ids=["gray", "colour"])
def test_canny_is_opencvs(image, euclidean, family):
    noise = RANDOM.integers(0, 256, image.shape, np.uint8)
    for each, low, high in ((image, 40, 160.5), (noise, 700, 100), (noise // 255 * 255, 0, 1000), (image * 0, 0, 0)):
        found = run_op("image.Canny", family, image=each, low=low, high=high, euclidean=euclidean)[..., 0]
        np.testing.assert_array_equal(found, cv2.Canny(each, low, high, L2gradient=euclidean) > 0)


def test_canny_takes_other_types_in_their_own_units():
    expected = cv2.Canny(COINS, 100, 200) > 0
    assert (run_op("image.Canny", image=COINS * np.uint16(257))[..., 0] != expected).mean() < 1e-3


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_clahe_is_opencvs(dtype, family):
    image = COINS * dtype(1 if dtype == np.uint8 else 16)
    most = 8 if dtype == np.uint8 else 2  # each tile has 65,536 levels to add up
    for each, limit, tiles in (
        (image, 40, most),
        (image[:256], 2.5, most),
        (image[:256, :301], 0, 2),
        (image[:5, :7], 3, most),
    ):
        found = run_op("image.Clahe", family, image=each, limit=limit, tiles=tiles)[..., 0]
        expected = cv2.createCLAHE(limit, (tiles, tiles)).apply(each)
        assert found.dtype == dtype and cv2.absdiff(found, expected).max() <= 1


def test_clahe_does_each_colour_and_keeps_alpha():
    found = run_op("image.Clahe", image=np.dstack([CAT, CAT[..., 0]]), limit=2)
    expected = [cv2.createCLAHE(2).apply(CAT[..., n].copy()) for n in range(3)]
    assert cv2.absdiff(found, np.dstack([*expected, CAT[..., 0]])).max() <= 1


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.slow
def test_normalize_maps_numpys_percentiles(dtype, family):
    image = CAT if dtype == np.uint8 else RANDOM.normal(3, 900, CAT.shape).astype(dtype)
    if dtype == np.float32:
        image[:3, :9, 0], image[5, 5] = np.nan, (np.inf, -np.inf, 0)
    for low, high in ((0, 100), (2.5, 99.8)):
        ends = np.percentile(image[np.isfinite(image)].astype(float), [low, high])
        found = run_op("image.Normalize", family, image=image, low=low, high=high, min=-1, max=3, dtype="float32")
        np.testing.assert_allclose(found, np.interp(image, ends, [-1, 3]), atol=2e-6)
    assert (run_op("image.Normalize", family, image=CAT.astype(dtype) * 0, min=-1, max=3, dtype="float32") == -1).all()


def test_normalize_keeps_the_dtype_by_default():
    expected = cv2.normalize(CAT, None, 0, 255, cv2.NORM_MINMAX)
    assert cv2.absdiff(run_op("image.Normalize", image=CAT), expected).max() <= 1


def test_flat_field(family):
    light = np.linspace(0.3, 1, COINS.shape[1]) * np.ones((len(COINS), 1))
    dark = RANDOM.integers(90, 110, COINS.shape, np.uint16)
    flat, image = np.uint16(light * 30_000) + dark, np.uint16(light * COINS * 100) + dark
    flat[0, 0] = 0
    found = run_op("image.FlatField", family, image=image, flat=flat, dark=dark)[..., 0]
    gain = np.float64(flat) - dark
    np.testing.assert_allclose(found, (gain > 0) * (image - dark) / gain * gain.mean(), atol=0.51)
    uneven = np.float32(light)
    assert np.ptp(run_op("image.FlatField", family, image=uneven, sigma=5)[:, 20:-20]) < 1e-3


def test_invert(family):
    for image in (CAT, CAT > 99, np.int16(CAT) - 99, CAT / np.float32(255)):
        np.testing.assert_array_equal(
            run_op("image.Invert", family, image=image), skimage.util.invert(image), strict=True
        )
    assert run_op("image.Invert", family, image=CAT[..., :2])[0, 0].tolist() == [255 - CAT[0, 0, 0], CAT[0, 0, 1]]


def test_in_range(family):
    found = run_op("image.InRange", family, image=CAT, low=[120, 80, 0], high=150)
    np.testing.assert_array_equal(found[..., 0], cv2.inRange(CAT, (120, 80, 0), (150, 150, 150)) > 0)


def test_channels_come_apart_and_together(family):
    workflow = load("""
        inputs: {x: {type: tensor}}
        nodes:
          first: {op: image.Channel, with: {image: $x}}
          last:  {op: image.Channel, with: {image: $x, index: 5}}
          both:  {op: image.Merge, with: {images: [$last, $first, $last]}}
        outputs: {y: $both}
    """)
    six = np.dstack([CAT, ~CAT])
    np.testing.assert_array_equal(arrays(workflow.compile(**family).run({"x": six}))["y"], six[..., [5, 0, 5]])
    with pytest.raises(WorkflowError, match="no channel 5: they are 0 to 2"):
        workflow.compile(**family).run({"x": CAT})


@pytest.mark.parametrize("method", ["max", "min", "mean", "sum"])
def test_project(method, family):
    stack = RANDOM.integers(0, 65536, (12, 20, 30, 2), np.uint16)
    found = run_op("image.Project", family, stack=stack, method=method)
    assert found.dtype == (np.uint16 if method in ("max", "min") else np.float32)
    np.testing.assert_allclose(found, getattr(stack, method)(0), rtol=1e-6)
