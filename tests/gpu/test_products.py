"""Products in the GPU family: every kind of tile, padding that is never stored, great depths, and half."""

import re

import numpy as np
import pytest
from onnx import helper

from clflow.dataflow import Workflow
from clflow.dataflow.compiler.codegen.gpu.tiles import Tile, Tiles
from tests import downloads
from tests.dataflow.test_models import resnet50
from tests.gpu.described import Described, ceiling, constants_of, planned
from tests.ops.cases import Case, Fed, Weights, ints
from tests.support import (
    arrays,
    assert_same,
    first_plan,
    model_of,
    onnxruntime_outputs,
    plans_made,
    relative_error,
    workflow_of,
)

RANDOM = np.random.default_rng(0)


def checked(model, inputs, device, tolerance=1e-5):
    executable = workflow_of(model).compile(device, _family="gpu")
    assert_same(arrays(executable.run(inputs)), onnxruntime_outputs(model, inputs), tolerance)
    return first_plan(executable)


# Groups of 16, which Oclgrind runs quickly: whole, with eight rows, in two slices, and in more slices than sums.
TILES = [Tile(4, 4, 1, 4, 1, 8), Tile(2, 8, 1, 8, 2, 16), Tile(4, 2, 2, 4, 1, 8), Tile(1, 1, 16, 4, 1, 64)]


@pytest.mark.parametrize(("tile", "registers"), list(zip(TILES, (64, 128, 128, 64), strict=True)), ids=str)
@pytest.mark.parametrize("channels", [3, 8])
def test_every_kind_of_tile_is_right_and_has_no_race(tile, registers, channels, oclgrind, capfd, monkeypatch):
    monkeypatch.setattr(Tiles, "chosen", lambda *_: tile)
    monkeypatch.setattr(oclgrind, "_registers", registers)
    inputs = {"x": RANDOM.standard_normal((1, 9, 8, channels), np.float32)}
    nodes = [
        helper.make_node("Transpose", ["x"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "w", "b"], ["sums"], pads=[1, 2, 1, 0]),
        helper.make_node("Transpose", ["sums"], ["y"], perm=[0, 2, 3, 1]),
    ]
    filters = 15 + channels + (channels == 8)
    weights = {"w": RANDOM.standard_normal((filters, channels, 3, 3), "f"), "b": RANDOM.random(filters, "f")}
    (step,) = checked(model_of(nodes, inputs, ["y"], weights), inputs, oclgrind).steps
    assert constants_of(step.kernel)["SLICES"] == tile.slices
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("registers", [64, 128])
@pytest.mark.parametrize("rows", [1, 9])
def test_bytes_and_codes_are_right_and_have_no_race(rows, registers, oclgrind, capfd, monkeypatch):
    monkeypatch.setattr(oclgrind, "_registers", registers)
    monkeypatch.setattr(oclgrind, "_largest_group", 32)
    levels, codes = RANDOM.integers(-64, 64, (70, 6), np.int8), RANDOM.integers(0, 256, (20, 2, 16), np.uint8)
    checked(*Case("MatMulInteger", (Fed((rows, 70), 0, 256, "uint8"), levels)).build(), oclgrind)
    sizes = {"K": 64, "N": 20, "bits": 4, "block_size": 32}
    checked(*Case("com.microsoft.MatMulNBits", ((rows, 64), codes, Weights(40)), sizes).build(), oclgrind)
    assert capfd.readouterr().err == ""


PADDED = [
    Case("Conv", ((2, 1, 5, 8), Weights(4, 1, 3, 4)), {"pads": [0, 3, 1, 2]}),  # taps lie side by side
    Case("Conv", ((1, 4, 2, 2), Weights(6, 4, 3, 3)), {"pads": [1, 1, 0, 0]}),  # one row
    Case("Conv", ((1, 4, 1, 3), Weights(6, 4, 3, 1)), {"pads": [1, 0, 1, 0]}),  # an axis of one place
    Case("Conv", ((1, 8, 7), Weights(8, 4, 3)), {"pads": [4, 2], "group": 2, "dilations": [2], "strides": [2]}),
    Case("Conv", ((1, 4, 4, 5), Weights(8, 1, 3, 3)), {"pads": [1] * 4, "group": 4}),
    Case("Conv", ((1, 2, 3, 3, 4), Weights(2, 1, 3, 2, 3)), {"pads": [1] * 6, "group": 2}),
    Case("MaxPool", ((1, 2, 5, 6),), {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2], "ceil_mode": 1}),
    Case("MaxPool", ((1, 2, 5, 6),), {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1]}, "int8"),
    Case("AveragePool", ((1, 3, 4, 5),), {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}),
]


@pytest.mark.parametrize("case", PADDED, ids=str)
def test_padding_takes_no_launch(case, oclgrind, capfd):
    first, *others = checked(*case.build(), oclgrind).steps
    assert capfd.readouterr().err == ""
    assert 0 in (read.slot for read in first.reads) and re.search("sum|total", first.kernel.source.text)
    assert len(others) <= ("group" in case.attributes)  # a grouped result is put in order


@pytest.mark.parametrize("filters", [1, 4])
def test_what_a_slice_left_out_is_not_taken_for_padding(filters, gpu):
    inputs = {"x": RANDOM.standard_normal((1, 4, 8, 9), np.float32)}
    nodes = [
        helper.make_node("Slice", ["x", "starts", "ends", "axes"], ["middle"]),
        helper.make_node("Conv", ["middle", "w"], ["y"], pads=[1] * 4),
    ]
    constants = {"starts": ints(2, 2), "ends": ints(6, 7), "axes": ints(2, 3)}
    checked(model_of(nodes, inputs, ["y"], constants | {"w": RANDOM.random((filters, 4, 3, 3), "f")}), inputs, gpu)


@pytest.mark.parametrize(
    "case",
    [
        Case("MatMul", ((3, 70_001), (70_001, 5))),
        Case("MatMul", ((2, 2, 40_960), (2, 40_960, 4)), dtype="float16"),
        Case("Conv", ((1, 3, 120, 110), Weights(4, 3, 121, 109)), {"pads": [1, 0, 1, 0]}),
    ],
    ids=str,
)
def test_a_deep_product_goes_in_stages(case, gpu):
    model, inputs = case.build()
    checked(model, inputs, gpu, 1e-3 if case.dtype == "float16" else 1e-5)
    plan, value = planned(workflow_of(model), inputs, Described("Iris Xe"))
    products = [step.kernel for step in plan.steps if "PANEL" in constants_of(step.kernel)]
    assert max(value(kernel.global_size[0]) // kernel.local_size[0] for kernel in products) >= 4


def test_a_large_gpu_has_few_plans_and_their_order_changes_nothing(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "_lanes", 1024)
    model, _ = Case("MatMul", ((2, 96), Weights(96, 64))).build()
    rows = {count: {"x0": RANDOM.standard_normal((count, 96), np.float32)} for count in (2, 9, 40, 41, 300, 2500, 9000)}
    rising, falling = (workflow_of(model).compile(gpu, _family="gpu") for _ in range(2))
    results = {count: arrays(rising.run(inputs)) for count, inputs in rows.items()}
    for count, inputs in reversed(rows.items()):
        np.testing.assert_array_equal(falling.run(inputs)["y0"].numpy(), results[count]["y0"])
        assert_same(results[count], onnxruntime_outputs(model, inputs))
    assert 1 < plans_made(rising) <= 5


@pytest.mark.slow
def test_models_at_batch_one_could_fill_a_large_gpu():
    large = Described("NVIDIA, 128 units")
    share, launches = ceiling(workflow_of(resnet50()), {"pixel_values": np.zeros((1, 3, 224, 224), "f")}, large)
    assert share > 0.6 and launches <= 60
    ids = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), np.ones((1, 128), np.int64))
    assert ceiling(Workflow.load(downloads.minilm()), ids, large)[0] > 0.6


def halves(a, b):
    inputs = {"a": a.astype(np.float16), "b": b.astype(np.float16)}
    return model_of([helper.make_node("MatMul", ["a", "b"], ["y"])], inputs, ["y"]), inputs


@pytest.mark.parametrize(
    ("name", "precision", "in_half"),
    [("Iris Xe", "float16", True), ("Iris Xe", "float32", False), ("NVIDIA, 28 units", "float16", False)],
)
def test_half_is_multiplied_only_where_the_device_has_it_and_the_user_asked(name, precision, in_half):
    model, inputs = halves(np.ones((9, 20)), np.ones((20, 8)))
    plan, _ = planned(workflow_of(model), inputs, Described(name), precision)
    assert ("half4 partial" in plan.steps[-1].kernel.source.text) == in_half


@pytest.mark.parametrize("size", [1, 30, 2e-3])
def test_half_products_neither_overflow_nor_vanish(size, gpu):
    """With 30, products are past float16's range though their sums are not. With 0.002 they are under it."""
    if gpu.precisions["float16"] != "native":
        pytest.skip("needs a device that computes in half")
    a, b = RANDOM.standard_normal((37, 100)) * size, RANDOM.standard_normal((100, 22)) * size
    if size == 30:
        a[:, :2], b[0], b[1] = 400, 300, -300
    model, inputs = halves(a, b)
    executable = workflow_of(model).compile(gpu, precision="float16", _family="gpu")
    result = executable.run(inputs)["y"].numpy()
    assert "half4 partial" in first_plan(executable).steps[-1].kernel.source.text
    assert relative_error(result, inputs["a"].astype(np.float64) @ inputs["b"].astype(np.float64)) < 2e-3
