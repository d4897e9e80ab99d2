"""Integers wrap; means and norms do not overflow on the way; and operators take the integers that pictures have."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from onnx import helper

from clflow.dataflow import WorkflowError
from tests.support import arrays, model_of, run_op, workflow_of

pytestmark = pytest.mark.optimised  # it is an optimiser that acts on undefined behaviour


def _extremes(dtype, shape):
    facts, random = np.iinfo(dtype), np.random.default_rng(0)
    x = random.integers(facts.min, facts.max, shape, dtype, endpoint=True)
    x[0], x[1], x[2] = facts.max, facts.min, x[2] >> 4
    return x


@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64"])
def test_integers_wrap_within_a_fused_kernel(dtype, family):
    """Each result is one that a compiler could simplify away if nothing ever overflowed."""
    x, y = _extremes(dtype, 64), np.full(64, 65535, dtype)
    lines = ["sum Add x y", "a Less sum x", "less Sub x y", "b Greater less x", "product Mul x y", "back Div product y"]
    lines += ["c Equal back x", "size Abs x", "zero Sub y y", "d Less size zero"]
    lines += ["e Where a x y", "f Where b e sum", "g Where c f less", "out Where d size g"]
    nodes = [helper.make_node(op, inputs, [name]) for name, op, *inputs in map(str.split, lines)]
    inputs = {"x": x, "y": y}
    found = arrays(workflow_of(model_of(nodes, inputs, ["out"])).compile(**family).run(inputs))["out"]
    back = (x * y - np.fmod(x * y, y)) // y
    chosen = np.where(back == x, np.where(x - y > x, np.where(x + y < x, x, y), x + y), x - y)
    np.testing.assert_array_equal(found, np.where(abs(x) < 0, abs(x), chosen), strict=True)


def test_sums_wrap_in_reductions_scans_and_scatters(family):
    x = _extremes("int32", (3, 300))
    np.testing.assert_array_equal(run_op("ReduceSum", family, data=x, axes=[1], keepdims=0), x.sum(1, np.int32))
    np.testing.assert_array_equal(run_op("CumSum", family, x=x, axis=1), x.cumsum(1, np.int32))
    places = np.zeros((2, 1), np.int64)
    found = run_op("ScatterND", family, data=x[:1], indices=places, updates=x[1:], reduction="mul")
    np.testing.assert_array_equal(found[0], x.prod(0, np.int32))


@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64", "uint64"])
def test_an_integer_mean_is_exact(dtype, family):
    x = _extremes(dtype, (12, 37))
    expected = [math.trunc(Fraction(sum(row), len(row))) for row in x.tolist()]
    assert run_op("ReduceMean", family, data=x, axes=[1], keepdims=0).tolist() == expected
    assert run_op("ReduceMean", family, data=x[:, :0], axes=[1], keepdims=0).tolist() == [0] * 12


def test_a_long_mean_does_not_overflow(family):
    for x in (np.full(70_001, 2**30 + 1, np.int32), np.full(70_001, 2.0**127, np.float32)):
        assert run_op("ReduceMean", family, data=x, keepdims=0) == x[0]


@pytest.mark.parametrize("x", [np.array([255, 201], np.uint8), np.array([3e38, -2e38], np.float32)], ids=["u8", "f32"])
def test_the_mean_of_several_tensors(x, family):
    inputs = {"a": x, "b": x[:1]}
    model = model_of([helper.make_node("Mean", ["a", "b"], ["y"])], inputs, ["y"])
    found = arrays(workflow_of(model).compile(**family).run(inputs))["y"]
    np.testing.assert_array_equal(found, ((x.astype(float) + x[0]) / 2).astype(x.dtype), strict=True)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64"])
def test_an_integer_length_is_exact(dtype, family):
    x = _extremes(dtype, (12, 5))
    x[3:] >>= 2
    x[3], x[4] = [2**24 + 1, 0, 0, 0, 0], [np.iinfo(dtype).max - 1, 1, 0, 0, 0]
    expected = [min(math.isqrt(sum(each**2 for each in row)), np.iinfo(dtype).max) for row in x.tolist()]
    assert run_op("ReduceL2", family, data=x, axes=[1], keepdims=0).tolist() == expected
    assert run_op("ReduceL2", family, data=x[:, :0], axes=[1], keepdims=0).tolist() == [0] * 12


def test_float_norms_neither_overflow_nor_vanish(family):
    x = np.array([[3e30, -4e30], [3e-30, 4e-30], [2e38, 1], [0, 0], [1, 2], [np.inf, 1], [np.nan, 1]], np.float32)
    lengths = np.linalg.norm(x.astype(float), axis=1, keepdims=True)
    np.testing.assert_allclose(run_op("ReduceL2", family, data=x, axes=[1]), lengths, rtol=1e-6)
    np.testing.assert_array_equal(run_op("ReduceL2", family, data=x[:, :0], axes=[1]), np.zeros((7, 1)))
    np.testing.assert_allclose(run_op("LpNormalization", family, input=x[:2]), x[:2] / lengths[:2], rtol=1e-6)
    cubic = np.linalg.norm(x.astype(float), 3, axis=1).reshape(1, 7, 1)
    np.testing.assert_allclose(run_op("LpPool", family, X=x[None], kernel_shape=[2], p=3), cubic, rtol=1e-6)


def _reduced(op, x, family):
    """In an opset where these take integers."""
    model = model_of([helper.make_node(op, ["x"], ["y"], axes=[1], keepdims=0)], {"x": x}, ["y"], opset=13)
    return arrays(workflow_of(model).compile(**family).run({"x": x}))["y"].tolist()


def test_logarithms_of_sums(family):
    x = np.array([[65659969, 0], [65659969, 1], [2**62, 2**62], [2**40 + 3, -(2**40)], [1, 0]], np.int64)
    assert _reduced("ReduceLogSum", x, family) == [int(Decimal(sum(row)).ln()) for row in x.tolist()]
    x = np.array([[2**24 + 1, 0, -(2**31)], [2**30 + 1] * 3, [-9, -9, -10]], np.int32)
    assert _reduced("ReduceLogSumExp", x, family) == [2**24 + 1, 2**30 + 2, -8]
    assert _reduced("ReduceLogSum", np.full((1, 4), 3e38, np.float32), family) == pytest.approx([math.log(12e38)])


@pytest.mark.parametrize(
    ("op", "port", "ports", "oracle"),
    [
        ("ReduceMax", "data", {"axes": [2]}, lambda x: x.max(2, keepdims=True)),
        ("ReduceMin", "data", {"axes": [2]}, lambda x: x.min(2, keepdims=True)),
        ("GlobalAveragePool", "X", {}, lambda x: x.mean(2, keepdims=True).astype(x.dtype)),
        ("MaxPool", "X", {"kernel_shape": [9], "pads": [1, 0]}, lambda x: x.max(2, keepdims=True)),
        ("Relu", "X", {}, lambda x: np.maximum(x, 0)),
    ],
)
@pytest.mark.parametrize("dtype", ["uint16", "int16"])
def test_operators_take_the_integers_of_pictures(op, port, ports, oracle, dtype, family):
    x = _extremes(dtype, (4, 2, 8))
    np.testing.assert_array_equal(run_op(op, family, **{port: x}, **ports), oracle(x), strict=True)


def test_a_sum_that_would_wrap_unseen_is_refused_with_the_cure():
    with pytest.raises(WorkflowError, match="not uint8; convert it with Cast"):
        run_op("ReduceSum", data=np.ones(300, np.uint8))


def test_literals_keep_the_dtypes_of_the_schema():
    assert run_op("GlobalMaxPool", X=[[[1, 2]]]).dtype == np.float32
    assert run_op("ReduceMax", data=[1, 2]).dtype == np.int64
