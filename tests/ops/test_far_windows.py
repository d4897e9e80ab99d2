"""Windows, pads and sizes far past the input: right results, in memory that follows the data."""

import tracemalloc

import cv2
import numpy as np
import pytest
from scipy import ndimage

from clflow.ops.primitives.sizes.assumptions import assuming
from clflow.ops.primitives.sizes.size import value_of
from tests.ops.cases import Case, Weights, ints
from tests.support import arrays, assert_same, first_plan, load, onnxruntime_outputs, run_op, workflow_of

X = (1, 2, 5, 7)
PAST = {"kernel_shape": [1280, 1280], "strides": [1280, 1280], "ceil_mode": 1}
PADDED = {"kernel_shape": [900, 3], "strides": [301, 2], "pads": [897, 1, 898, 1]}
RESIZE = Case("Resize", (X, None, None, ints(1, 2, 2, 9)), {"mode": "cubic", "antialias": 1})
CASES = [
    Case("AveragePool", (X,), PAST | {"count_include_pad": 1}),
    Case("AveragePool", (X,), PADDED),
    Case("AveragePool", (X,), PADDED | {"count_include_pad": 1}),
    Case("MaxPool", (X,), PAST, outputs=2),
    Case("MaxPool", (X,), PADDED | {"storage_order": 1}, outputs=2),
    Case("MaxPool", (X,), {"kernel_shape": [900, 3], "dilations": [2, 1], "pads": [899, 0, 899, 0]}, outputs=2),
    Case("LpPool", (X,), PADDED | {"p": 3}),
    Case("Conv", (X, Weights(4, 2, 3, 3)), {"dilations": [5000, 4000], "pads": [5000, 4001, 5002, 4000]}),
    Case("Conv", (X, Weights(4, 2, 3, 3)), {"strides": [3000, 1], "pads": [3001, 1, 3000, 1]}),
    Case("ConvTranspose", (X, Weights(2, 4, 3, 3)), {"dilations": [900, 800], "pads": [899, 800, 900, 797]}),
    Case("ConvTranspose", (X, Weights(2, 3, 3, 2)), {"strides": [900, 2], "pads": [1799, 0, 1798, 1], "group": 2}),
    Case("LRN", (X,), {"size": 100_001, "alpha": 9000.0}),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_onnxruntime_in_little_memory(case, family):
    model, inputs = case.build()
    executable = workflow_of(model).compile(**family)
    assert_same(arrays(executable.run(inputs)), onnxruntime_outputs(model, inputs))
    plan = first_plan(executable)
    with assuming(plan.analysis.assumptions):
        assert max(value_of(step.target.nbytes) for step in plan.once + plan.steps) < 16 << 10


@pytest.mark.parametrize("case", [CASES[1], CASES[4], CASES[7], CASES[9], RESIZE], ids=str)
def test_reading_around_padding_makes_no_bad_access(case, oclgrind, capfd):
    model, inputs = case.build()
    assert_same(arrays(workflow_of(model).compile(oclgrind).run(inputs)), onnxruntime_outputs(model, inputs))
    assert capfd.readouterr().err == ""


def test_a_window_past_the_range_of_int32(family):
    x, far = np.random.default_rng(0).random(X, np.float32), 1 << 40
    ports = {"kernel_shape": [far, far], "strides": [far, far], "pads": [far - 2, 0, far - 1, far - 7]}
    expected = np.stack([x[:, :, :2].mean((2, 3)), x[:, :, 2:].mean((2, 3))], -1)[..., None]
    np.testing.assert_allclose(run_op("AveragePool", family, X=x, **ports), expected, rtol=1e-6)
    assert run_op("AveragePool", family, X=x[:0], **ports).shape == (0, 2, 2, 1)


@pytest.mark.parametrize(
    ("op", "ports"),
    [
        ("Resize", "X: $x, sizes: [1, 1000000, 1], mode: cubic"),
        ("DFT", "input: $x, dft_length: 1048576, axis: 1"),
        ("image.Resize", "image: $x, width: 1000000, height: 1, method: cubic"),
    ],
)
def test_a_long_result_takes_little_of_the_hosts_memory(op, ports):
    workflow = load(f"""
        inputs: {{x: {{type: tensor, default: [[[1.0], [2.0]]]}}}}
        nodes: {{node: {{op: {op}, with: {{{ports}}}}}}}
        outputs: {{y: $node}}
    """)
    tracemalloc.start()
    try:
        result = workflow.compile().run()["y"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.shape[1] >= 1_000_000 and peak < 64 << 20


@pytest.mark.parametrize("shape", [(1, 1), (2, 90), (7, 3)])
def test_filters_far_wider_than_the_picture(shape, family):
    image = np.random.default_rng(0).random(shape, np.float32)
    blurred = run_op("image.GaussianBlur", family, image=image, sigma=1000)
    np.testing.assert_allclose(blurred[..., 0], ndimage.gaussian_filter(image, 1000, mode="mirror", truncate=3), 1e-5)
    level = run_op("image.Threshold", family, ("level",), image=image, method="adaptive", size=101)
    np.testing.assert_allclose(level[..., 0], ndimage.uniform_filter(image, 101, mode="nearest"), 1e-5)


@pytest.mark.parametrize("shape", ["rect", "ellipse", "cross"])
def test_morphology_wider_than_the_picture(shape, family):
    image = np.random.default_rng(0).integers(0, 256, (3, 60), np.uint8)
    element = cv2.getStructuringElement(getattr(cv2, f"MORPH_{shape.upper()}"), (20, 20))
    found = run_op("image.Morphology", family, image=image, operation="erode", shape=shape, size=20)
    np.testing.assert_array_equal(found[..., 0], cv2.erode(image, element))
