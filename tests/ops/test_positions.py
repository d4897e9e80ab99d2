"""Resize reads the places that exact arithmetic gives."""

import math
from fractions import Fraction

import numpy as np
import pytest
from onnx import helper

from tests.support import arrays, assert_same, model_of, onnxruntime_outputs, run_op, workflow_of

HALF = Fraction(1, 2)
ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
# The specification's formulas. The region of interest is from 1/4 to 3/4.
TRANSFORMS = {
    "half_pixel": lambda i, old, new, scale: (i + HALF) / scale - HALF,
    "half_pixel_symmetric": lambda i, old, new, scale: old * (1 - new / (old * scale)) / 2 + (i + HALF) / scale - HALF,
    "pytorch_half_pixel": lambda i, old, new, scale: (i + HALF) / scale - HALF if new > 1 else 0,
    "align_corners": lambda i, old, new, scale: Fraction(i * (old - 1), max(1, new - 1)),
    "asymmetric": lambda i, old, new, scale: i / scale,
    "tf_half_pixel_for_nn": lambda i, old, new, scale: (i + HALF) / scale,
    "tf_crop_and_resize": lambda i, old, new, scale: (
        (old - 1) * (HALF + (Fraction(i, new - 1) if new > 1 else HALF)) / 2
    ),
}
# float32 puts a tie of most of these on the wrong side.
SIZES = [(20, 6), (30, 9), (14, 4), (26, 28), (22, 26), (7, 19), (13, 1), (5, 0)]
SCALES = [(20, "0.6"), (31, "0.3"), (26, "32/13"), (7, "1/3"), (9, "1.7")]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_nearest_places_are_exact(transform, family):
    cases = [(old, Fraction(new, old), "sizes") for old, new in SIZES]
    cases += [(old, Fraction(scale), "scales") for old, scale in SCALES]
    for old, scale, port in cases:
        new, inputs = int(old * scale), {"x": np.arange(old, dtype=np.float32)}
        given = {"roi": np.float32([0.25, 0.75]), port: np.int64([new]) if port == "sizes" else np.float32([scale])}
        names = ["x", *(name if name in given else "" for name in ("roi", "scales", "sizes"))]
        nodes = [
            helper.make_node("Resize", names, [each], coordinate_transformation_mode=transform, nearest_mode=each)
            for each in ROUNDINGS
        ]
        found = arrays(workflow_of(model_of(nodes, inputs, ROUNDINGS, given)).compile(**family).run(inputs))
        for name, rounded in ROUNDINGS.items():
            places = [rounded(TRANSFORMS[transform](i, old, new, scale)) for i in range(new)]
            assert found[name].tolist() == np.clip(places, 0, old - 1).tolist(), (old, scale, name)


def test_places_stay_exact_past_the_whole_numbers_of_float32(family):
    old, new = 20_000_003, 1001
    ports = {"sizes": [new], "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    found = run_op("Resize", family, X=np.arange(old, dtype=np.int32), **ports)
    assert found.tolist() == [i * old // new for i in range(new)]


def test_a_region_with_awkward_bounds_reaches_outside(family):
    inputs = {"x": np.random.default_rng(0).random((1, 1, 300, 200), np.float32)}
    given = {"roi": np.float32([0, 0, 1e-12, -0.123457, 1, 1, 1.0000001, 1.31831]), "sizes": np.int64([1, 1, 1, 77])}
    ports = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    model = model_of([helper.make_node("Resize", ["x", "roi", "", "sizes"], ["y"], **ports)], inputs, ["y"], given)
    assert_same(arrays(workflow_of(model).compile(**family).run(inputs)), onnxruntime_outputs(model, inputs))
