"""The types that kernels only load and store, against ml_dtypes; and GGUF's blocks, against onnx's evaluator."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from clflow.ops.onnx import gguf
from clflow.ops.primitives.types import NARROW, bit_width
from tests.support import model_of, run_op, workflow_of

FLOATS = [dtype for dtype, wide in NARROW.items() if wide.kind == "f" and dtype.name != "float8_e8m0fnu"]


def every_value(dtype):
    return np.arange(1 << bit_width(dtype)).astype(f"u{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_every_value_widens_exactly(dtype, family):
    values = every_value(dtype)
    np.testing.assert_array_equal(run_op("Cast", family, input=values, to="float32"), values.astype(np.float32))


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype(np.float16)], ids=str)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_narrowing_rounds_ties_to_even(dtype, family):
    exact = np.unique(every_value(dtype).astype(np.float32))
    exact = exact[np.isfinite(exact)]
    ties = exact[:-1] + np.diff(exact) / 2
    x = np.concatenate([exact, ties, np.nextafter(ties, np.float32(np.inf)), np.nextafter(ties, np.float32(-np.inf))])
    narrowed = run_op("Cast", family, input=x, to=dtype.name, saturate=0)
    np.testing.assert_array_equal(narrowed.astype(np.float32), x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("name", gguf._FORMATS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_gguf_blocks(name, cpu):
    elements, size, _ = gguf._FORMATS[name]
    inputs = {"x": np.random.default_rng(0).integers(0, 256, 6 * size, np.uint8)}
    node = helper.make_node("DequantizePacked", ["x"], ["y"], format=name, shape=[3, 2 * elements])
    model = model_of([node], inputs, ["y"], opset=29)
    (expected,) = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(workflow_of(model).compile(cpu).run(inputs)["y"].numpy(), expected, rtol=1e-6)
