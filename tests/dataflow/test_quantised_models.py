"""Models as ONNX Runtime's own tools leave them, and comparing one with its original."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

from clflow.dataflow import Workflow
from tests import downloads
from tests.app.test_commands import command
from tests.support import arrays, assert_same, first_plan, model_of, onnxruntime_outputs, relative_error, workflow_of

X = {"x": np.random.default_rng(0).standard_normal((4, 3, 8, 8), "f")}

_NETWORK = """
    <ir_version: 10, opset_import: ["": 21]>
    network (float[batch, 3, 8, 8] x) => (float[batch, 8] y) {
        [stem] a = Conv <pads = [1, 1, 1, 1]> (x, stem_weights)
        [relu] b = Relu(a)
        [gate] c = Sigmoid(b)
        [gated] d = Mul(b, c)
        [sum] e = Add(b, d)
        [pool] f = AveragePool <kernel_shape = [4, 4], strides = [4, 4]> (e)
        [flat] g = Flatten(f)
        [first] h = MatMul(g, first_weights)
        [second] i = MatMul(h, second_weights)
        [third] y = MatMul(i, third_weights)
    }
"""


def network(outlier=False):
    """An `outlier` in the weights of `second`, which meets only zeros, leaves few levels for the others."""
    random = np.random.default_rng(1)
    shapes = {"stem": (8, 3, 3, 3), "first": (32, 32), "second": (32, 32), "third": (32, 8)}
    weights = {name: random.standard_normal(shape, "f") / 5 for name, shape in shapes.items()}
    if outlier:
        weights["first"][:, 0], weights["second"][0, 0] = 0, 20
    model = parser.parse_model(_NETWORK)
    model.graph.initializer.extend(numpy_helper.from_array(x, f"{name}_weights") for name, x in weights.items())
    onnx.save(model, "original.onnx")
    np.save("x.npy", X["x"])


class _Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self._left = [X]

    def get_next(self):
        return self._left.pop() if self._left else None


def quantise(how):
    files, unsigned = ("original.onnx", "quantised.onnx"), quantization.QuantType.QUInt8
    if how == "dynamic":
        quantization.quantize_dynamic(*files, weight_type=unsigned)
    elif how in ("QDQ", "QOperator"):
        form = quantization.QuantFormat[how]
        quantization.quantize_static(*files, _Samples(), form, activation_type=unsigned, weight_type=unsigned)
    else:
        form = quantization.QuantFormat["QDQ" if "QDQ" in how else "QOperator"]
        quantiser = MatMulNBitsQuantizer(onnx.load(files[0]), block_size=16, accuracy_level=1, quant_format=form)
        quantiser.process()
        quantiser.model.save_model_to_file(files[1])
    return files[1]


@pytest.mark.parametrize("how", ["dynamic", "QDQ", "QOperator", "4 bits", "4 bits in QDQ"])
def test_each_quantisers_model_gives_onnxruntimes_results(how, quick_cpu):
    network()
    expected = onnxruntime_outputs(quantise(how), X)["y"]
    loss = relative_error(expected, onnxruntime_outputs("original.onnx", X)["y"])
    actual = Workflow.load("quantised.onnx").compile(quick_cpu).run(X)["y"].numpy()
    assert relative_error(actual, expected) < (1e-5 if how == "4 bits" else loss / 5)


@pytest.mark.parametrize("how", ["dynamic", "QDQ", "QOperator"])
def test_compare_names_the_node_that_quantising_hurts(how):
    network(outlier=True)
    arguments = ("clflow", "compare", quantise(how), "x=x.npy", "--against", "original.onnx")
    found = json.loads(command(*arguments, "--json", status=1).stdout)
    rows = {row["node"]: row for row in found["nodes"]}
    assert found["worst"][0] == "second" and rows["second"]["own_error"] > 5 * rows["third"]["own_error"]
    whole = relative_error(*(onnxruntime_outputs(file, X)["y"] for file in ("quantised.onnx", "original.onnx")))
    assert rows["third"]["error"] == found["outputs"][0]["error"] == pytest.approx(whole, 0.05)
    assert "second (MatMul)" in command(*arguments, status=1).stdout


@pytest.mark.slow
def test_minilm_after_the_transformers_optimiser(quick_cpu):
    options = FusionOptions("bert")
    model = optimize_model(str(downloads.minilm()), "bert", 12, 384, options, opt_level=0).model
    assert {"Attention", "EmbedLayerNormalization", "SkipLayerNormalization", "BiasGelu"} <= {
        x.op_type for x in model.graph.node
    }
    onnx.save(model, "optimised.onnx")
    ids = np.random.default_rng(0).integers(0, 30_000, (2, 9))
    fed = {"input_ids": ids, "attention_mask": np.arange(9) < [[9], [4]], "token_type_ids": ids % 2}
    fed = {
        x.name: fed[x.name].astype(onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type))
        for x in model.graph.input
    }
    assert_same(arrays(Workflow.load("optimised.onnx").compile(quick_cpu).run(fed)), onnxruntime_outputs(model, fed))


@pytest.mark.parametrize(
    ("dtype", "axis", "block"), [("int8", 1, 0), ("uint8", 0, 0), ("int4", 0, 16), ("uint4", 1, 16)]
)
def test_dequantised_weights_stay_packed_where_their_scales_allow(dtype, axis, block, quick_cpu):
    random, shape = np.random.default_rng(0), (40, 21)
    factors = (
        tuple(-(-size // block) if each == axis else size for each, size in enumerate(shape)) if block else shape[axis]
    )
    levels, zero = (random.integers(0, 8, each).astype(dtype) for each in (shape, factors))
    nodes = [
        helper.make_node("DequantizeLinear", ["levels", "scale", "zero"], ["w"], axis=axis, block_size=block),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    fed = {"x": random.standard_normal((3, 40), "f")}
    model = model_of(nodes, fed, ["y"], {"levels": levels, "scale": random.random(factors, "f"), "zero": zero})
    executable = workflow_of(model).compile(quick_cpu)
    assert_same(arrays(executable.run(fed)), {"y": ReferenceEvaluator(model).run(None, fed)[0]})
    weights = {read.dtype.name for read in first_plan(executable).steps[-1].reads if read.content_key}
    assert weights == {"int32" if dtype[0] == "i" else "float32"}
