"""A picture's statistics leave out NaN and infinity."""

import cv2
import numpy as np
import pytest
import skimage
from numpy.lib.stride_tricks import sliding_window_view

from tests.support import run_op

pytestmark = pytest.mark.filterwarnings("ignore:Mean of empty slice")

HOLED = skimage.data.coins()[:120, :150] / np.float32(255)
HOLED[:50], HOLED[60:80, ::2], HOLED[90:, ::7] = np.nan, np.inf, -np.inf
FINITE = np.isfinite(HOLED)
NOTHING = np.full_like(HOLED, np.nan)


def test_otsu(family):
    mask, level = run_op("image.Threshold", family, ("mask", "level"), image=HOLED, method="otsu")
    assert level == pytest.approx(skimage.filters.threshold_otsu(HOLED[FINITE]), rel=1e-6)
    np.testing.assert_array_equal(mask[..., 0], level < HOLED)
    mask, level = run_op("image.Threshold", family, ("mask", "level"), image=NOTHING, method="otsu")
    assert np.isnan(level) and not mask.any()


def test_the_adaptive_level(family):
    squares = sliding_window_view(np.pad(np.where(FINITE, HOLED, np.nan), 3, "edge"), (7, 7))
    level = run_op("image.Threshold", family, ("level",), image=HOLED, method="adaptive", size=7)
    np.testing.assert_allclose(level[..., 0], np.nanmean(squares, (2, 3)), rtol=1e-5)


def test_a_regions_mean(family):
    labels = np.arange(120, dtype=np.int32)[:, None].repeat(150, 1) // 40 + 1
    image = np.dstack([HOLED, HOLED[::-1]])
    expected = np.nanmean(np.where(np.isfinite(image), image, np.nan).reshape(3, -1, 2).astype(float), 1)
    found = run_op("image.Measure", family, ("mean",), labels=labels, image=image)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_the_range_of_a_colour_map(family):
    low, high = HOLED[FINITE].min(), HOLED[FINITE].max()
    levels = np.rint(np.nan_to_num((HOLED - low) * (255 / (high - low))).clip(0, 255)).astype(np.uint8)
    expected = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1].astype(int)
    assert abs(run_op("image.Colormap", family, image=HOLED) - expected).max() <= 1
    assert abs(run_op("image.Colormap", family, image=NOTHING) - expected[0, 0]).max() <= 1
