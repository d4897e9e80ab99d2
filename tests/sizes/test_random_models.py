"""Seeded random models whose shapes are worked out in the graph, as exporters write them, at many sizes."""

import random

import numpy as np
import pytest
from onnx import helper

from tests.sizes.shared import THOROUGH, at_every_size
from tests.support import model_of, onnxruntime_outputs, workflow_of

CHANNELS = 8
ORDINARY = [(2, 2), (3, 4), (4, 5), (5, 7), (7, 7), (13, 31), (32, 33), (2, 67), (6, 129), (3, 4097), (183, 181)]
SIZES = [(0, 3), (2, 0), (1, 1), (1, 6), (5, 1), *ORDINARY]


class Builder:
    """Each step takes tensors of [batch, length, CHANNELS], and gives another."""

    def __init__(self, seed):
        self.chance, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.constants = [], {}

    def node(self, op, *inputs, outputs=1, **attributes):
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        results = [f"n{len(self.nodes)}_{place}" for place in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        return results[0]

    def _constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = np.asarray(value)
        return name

    def weights(self, *shape):
        return (self.numbers.standard_normal(shape) / 3).astype("f")

    def size(self, x, axis):
        return self.node("Gather", self.node("Shape", x), [axis])

    def swapped(self, x):
        return self.node("Transpose", x, perm=[0, 2, 1])

    def steps(self, x):
        node, size, chance = self.node, self.size, self.chance
        axis, stride = chance.randrange(3), chance.choice([1, 2, 3])

        def positions():
            count = node("Range", 0, node("Squeeze", size(x, 1)), 1)
            return node("Unsqueeze", node("Cast", count, to=1), [1])

        def along_length(op, *others, **attributes):
            return self.swapped(node(op, self.swapped(x), *others, **attributes))

        def attention():
            short = node("Slice", x, [0], [40], [1])
            return node("MatMul", node("Softmax", node("MatMul", x, self.swapped(short))), short)

        def halved():
            return node("Slice", x, node("Div", size(x, 1), [2]), [2**62], [1])

        def regrouped():
            flat = node(
                "Reshape", x, node("Concat", node("Mul", size(x, 0), size(x, 1)), [CHANNELS], axis=0), allowzero=1
            )
            back = node("Concat", size(x, 1), size(x, 0), [CHANNELS], axis=0)
            return node("Reshape", node("Tanh", flat), back, allowzero=1)

        def padded_to_fours():
            return node("Pad", x, node("Concat", [0], node("Mod", node("Neg", size(x, 1)), [4]), axis=0), "", [1])

        def chosen_by_data():
            kept = node("Greater", node("Sin", node("Squeeze", positions(), [1])), np.float32(-0.3))
            marks = node("Or", kept, node("IsNaN", node("ReduceSum", x, [0, 2], keepdims=0)))
            return node("Compress", x, marks, axis=1)

        return [
            *(attention, halved, regrouped, padded_to_fours, chosen_by_data),
            lambda: node("Add", x, node("Cos", positions())),
            lambda: node("Div", x, node("Sqrt", node("Cast", size(x, 1), to=1))),
            lambda: node("Sub", x, node("ReduceMean", x, [axis])),
            lambda: node("Softmax", x, axis=axis),
            lambda: node("Tanh", node("CumSum", node("Mul", x, np.float32(0.01)), axis)),
            lambda: node("LayerNormalization", x, self.weights(CHANNELS), epsilon=0.1),
            lambda: node("MatMul", x, self.weights(CHANNELS, CHANNELS)),
            lambda: node("Transpose", x, perm=[1, 0, 2]),
            lambda: node("Concat", x, node("Relu", x), axis=axis % 2),
            lambda: node("Slice", x, [-1], [-(2**62)], [axis % 2], [-stride]),
            lambda: node("Slice", x, [0], [5], [1]),
            lambda: node("Add", x, node("ConstantOfShape", node("Shape", x))),
            lambda: node("Tile", x, [1, 2, 1]),
            lambda: along_length("Conv", self.weights(CHANNELS, CHANNELS, 3), pads=[1, 1], strides=[stride]),
            lambda: along_length("Conv", self.weights(CHANNELS, 1, 3), group=CHANNELS, auto_pad="SAME_UPPER"),
            lambda: along_length("ConvTranspose", self.weights(CHANNELS, CHANNELS, 4), pads=[1, 1], strides=[2]),
            lambda: along_length("MaxPool", kernel_shape=[3], pads=[1, 1], strides=[stride]),
            lambda: along_length("Resize", "", np.float32([1, 1, 2]), mode="linear"),
        ]


def random_model(seed):
    builder = Builder(seed)
    values = ["x"]
    for _ in range(builder.chance.randint(3, 7)):
        values.append(builder.chance.choice(builder.steps(values[-1]))())
    return model_of(builder.nodes, {"x": np.zeros((1, 1, 1), "f")}, [values[2], values[-1]], builder.constants)


def check(seed, sizes, **options):
    model = random_model(seed)
    inputs = [{"x": np.random.default_rng(size).standard_normal((*size, CHANNELS), "f")} for size in sizes]
    outcomes, _ = at_every_size(workflow_of(model), inputs, **options)
    for given, outcome in zip(inputs, outcomes, strict=True):
        for name, expected in onnxruntime_outputs(model, given).items() if given["x"].size else ():
            np.testing.assert_allclose(outcome[name], expected, 1e-3, 1e-4 * max(1, abs(expected).max()), strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(150 if THOROUGH else 10))
def test_in_the_cpu_family(seed, cpu):
    check(seed, SIZES, device=cpu)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200, 230 if THOROUGH else 204))
def test_in_the_gpu_family(seed, gpu):
    check(seed, SIZES[:-2:2], device=gpu, _family="gpu")
