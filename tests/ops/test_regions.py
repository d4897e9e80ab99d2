"""Labelling and measuring against scikit-image and SciPy."""

import numpy as np
import pytest
import skimage
from scipy import ndimage

from tests.support import run_op

COINS = skimage.data.coins()
NOISE = np.random.default_rng(0).random((150, 131))
MASKS = {
    "coins": COINS > 110,
    "text": skimage.data.page() < 120,
    "sparse": NOISE > 0.6,
    "tangled": NOISE > 0.41,
    "chequered": np.indices((70, 35)).sum(0) % 2 == 0,
    "empty": NOISE > 1,
    "full": NOISE >= 0,
    "a column": NOISE[:, :1] > 0.3,
}


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize("connectivity", [4, 8])
def test_label(name, connectivity, family):
    labels, count = run_op("image.Label", family, ("labels", "count"), mask=MASKS[name], connectivity=connectivity)
    expected, total = skimage.measure.label(MASKS[name], connectivity=connectivity // 4, return_num=True)
    np.testing.assert_array_equal(labels[..., 0], expected)
    assert count == total


@pytest.mark.parametrize("name", MASKS)
def test_fill_holes(name, family):
    filled = run_op("image.FillHoles", family, mask=MASKS[name])
    np.testing.assert_array_equal(filled[..., 0], ndimage.binary_fill_holes(MASKS[name]))


@pytest.mark.parametrize("name", ["coins", "tangled", "touching"])
def test_measure(name, family):
    touching = skimage.segmentation.slic(COINS, 60, 0.1, channel_axis=None) * 3  # and with gaps between the numbers
    labels = touching if name == "touching" else skimage.measure.label(MASKS[name], connectivity=1)
    image = skimage.data.astronaut()[: labels.shape[0], : labels.shape[1]]
    table = run_op("image.Measure", family, labels=labels, image=image, pixel_size=0.5)
    regions = skimage.measure.regionprops(labels, image, spacing=0.5)
    expected = {
        "label": lambda x: x.label,
        "area": lambda x: x.area,
        "x": lambda x: x.centroid[1],
        "y": lambda x: x.centroid[0],
        "left": lambda x: x.bbox[1],
        "top": lambda x: x.bbox[0],
        "width": lambda x: x.bbox[3] - x.bbox[1],
        "height": lambda x: x.bbox[2] - x.bbox[0],
        "perimeter": lambda x: x.perimeter,
        "circularity": lambda x: x.perimeter and 4 * np.pi * x.area / x.perimeter**2,
        "mean": lambda x: x.intensity_mean,
    }
    assert list(table) == list(expected)
    for column, measure in expected.items():
        np.testing.assert_allclose(table[column], list(map(measure, regions)), rtol=1e-5, err_msg=column)


def test_no_regions_make_an_empty_table(family):
    assert run_op("image.Measure", family, labels=np.zeros((9, 9), np.int32))["area"].shape == (0,)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op", "ports"),
    [
        ("image.Label", {"mask": MASKS["tangled"][:35, :34]}),
        ("image.Measure", {"labels": skimage.measure.label(MASKS["sparse"][:12, :13]) - 1, "image": COINS[:12, :13]}),
        ("image.Threshold", {"image": COINS[:47, :49], "method": "otsu"}),
        ("image.Morphology", {"image": COINS[:7, :9], "operation": "open", "shape": "ellipse", "size": 5}),
        ("image.Warp", {"image": COINS[:7, :9], "matrix": np.float32([[1e30, 0, np.nan], [0, 1, -40]])}),
        ("image.SplitTouching", {"mask": MASKS["coins"][30:100:2, 20:120:3], "min_distance": 3}),
        ("image.ClearBorder", {"labels": np.uint8(NOISE[:67, :9] * 3)}),
        ("image.Clahe", {"image": COINS[:9, :11], "tiles": 2}),
        (
            "image.Measure",
            {"labels": np.int32(NOISE[:9, :8] * 5) - 1, "image": COINS[:9, :8], "extra": ["feret", "std"]},
        ),
        ("vision.FitLine", {"image": COINS[30:60, 20:40], "region": "{line: [6, 9, 6, 25]}", "reach": 2, "sigma": 0.5}),
        ("vision.Match", {"image": COINS[40:52, 20:33], "template": COINS[42:47, 23:29]}),
        ("vision.TextBoxes", {"tensor": np.float32(MASKS["text"][5:35, :40])}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_no_race_or_bad_access(op, ports, cpu, oclgrind, capfd):
    simulated, real = (run_op(op, {"device": device}, **ports) for device in (oclgrind, cpu))
    assert capfd.readouterr().err == ""
    for key in real if isinstance(real, dict) else [...]:
        np.testing.assert_allclose(simulated[key], real[key], rtol=1e-4, atol=1e-4)
