"""Seeded one-node models that reach each kernel's main path and its tails."""

from dataclasses import dataclass, field

import numpy as np
from onnx import helper

from tests.support import model_of


@dataclass(frozen=True)
class Case:
    """Each of `inputs` is a shape, for random values fed at run time; a Weights; a Fed; an array, for a constant;
    or None, to leave it out."""

    op: str
    inputs: tuple
    attributes: dict = field(default_factory=dict)
    dtype: str = "float32"
    outputs: int = 1
    opset: int = 21

    def __str__(self):
        shapes = "-".join("x".join(map(str, getattr(each, "shape", each))) for each in self.inputs if each is not None)
        return f"{self.op}-{self.dtype}-{shapes}"

    def build(self):
        random, fed, constants = np.random.default_rng(5), {}, {}
        for place, each in enumerate(self.inputs):
            if isinstance(each, np.ndarray):
                constants[f"x{place}"] = each
            elif isinstance(each, Fed):
                fed[f"x{place}"] = each.array(random)
            elif each is not None:
                values = random.standard_normal(tuple(each)) * (1 if self.dtype.startswith("float") else 20)
                values = values > 0 if self.dtype == "bool" else abs(values) if self.dtype[0] == "u" else values
                (constants if isinstance(each, Weights) else fed)[f"x{place}"] = np.asarray(values).astype(self.dtype)
        outputs = [f"y{place}" for place in range(self.outputs)]
        names = ["" if each is None else f"x{place}" for place, each in enumerate(self.inputs)]
        domain, _, operator = self.op.rpartition(".")
        node = helper.make_node(operator, names, outputs, domain=domain, **self.attributes)
        return model_of([node], fed, outputs, constants, self.opset), fed


@dataclass(frozen=True)
class Fed:
    """Values spread evenly from `low` up to `high`, fed at run time."""

    shape: tuple
    low: float
    high: float
    dtype: str = "float32"

    def array(self, random):
        values = np.asarray(random.uniform(self.low, self.high, self.shape))
        return (values if self.dtype.startswith("float") else np.floor(values)).astype(self.dtype)


class Weights(tuple):
    """The shape of a random constant."""

    def __new__(cls, *sizes):
        return super().__new__(cls, sizes)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


# Small enough for Oclgrind, and between them they reach every kernel template.
SMALL = [
    Case("Add", ((3, 1, 5), (7, 1))),
    Case("Mul", ((130,), ()), dtype="int32"),
    Case("Sub", ((5, 3), (3,)), dtype="float16"),
    Case("Transpose", ((3, 5, 7),), {"perm": [2, 0, 1]}, "uint8"),
    Case("Slice", ((9, 8), ints(7, 1), ints(-20, 8), ints(0, 1), ints(-2, 3))),
    Case("Pad", ((3, 4), ints(2, 3, 1, 2)), {"mode": "reflect"}),
    Case("Concat", ((2, 3), (2, 0), (2, 5)), {"axis": 1}),
    Case("Gather", ((6, 5), ints(5, -6, 2))),
    Case("ReduceSum", ((3, 70), ints(1))),
    Case("ReduceSum", ((70, 3), ints(0)), dtype="int64"),
    Case("ReduceMax", ((4, 5, 6), ints(0, 2)), {"keepdims": 0}),
    Case("ArgMax", ((2, 67),), {"axis": 1}),
    Case("Softmax", ((3, 67),)),
    Case("Softmax", ((2, 5, 3),), {"axis": 1}),
    Case("LayerNormalization", ((2, 65), Weights(65), Weights(65))),
    Case("MatMul", ((7, 19), Weights(19, 5))),
    Case("MatMul", ((2, 65, 3), (2, 3, 66))),
    Case("MatMul", ((5, 17), (17, 6)), dtype="float16"),
    Case("Conv", ((1, 3, 6, 5), Weights(5, 3, 3, 3), Weights(5)), {"pads": [1, 1, 1, 1], "strides": [2, 1]}),
    Case("Conv", ((1, 4, 5, 5), Weights(8, 2, 2, 2)), {"group": 2, "dilations": [2, 1]}),
    Case("Conv", ((1, 3, 5, 5), Weights(3, 1, 3, 3)), {"group": 3, "pads": [1, 1, 1, 1]}),
    Case("MaxPool", ((1, 2, 7, 7),), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}, outputs=2),
    Case("CumSum", ((2, 300), np.array(1)), dtype="int32"),
    Case("TopK", ((2, 21), ints(5)), outputs=2),
    Case("NonZero", ((3, 100),), dtype="bool"),
    Case("Det", ((3, 4, 4),)),
    Case("Unique", (Fed((30, 2), 0, 3, "int64"),), {"axis": 0, "sorted": 0}, outputs=4),
    Case("ScatterND", ((5, 3), Fed((20, 1), -5, 5, "int64"), (20, 3)), {"reduction": "add"}),
    Case("NonMaxSuppression", (Fed((2, 12, 4), 0, 1), (2, 2, 12), ints(5), floats(0.3), floats(-0.5))),
    Case("GridSample", ((1, 2, 4, 5), Fed((1, 3, 3, 2), -9, 9)), {"mode": "cubic", "padding_mode": "reflection"}),
    Case("GRU", ((6, 2, 3), Weights(1, 12, 3), Weights(1, 12, 4)), {"hidden_size": 4}, outputs=2),
]

LARGE = [
    *(Case("Add", ((2, 1, 257, 3), (5, 1, 3)), dtype=dtype) for dtype in ("float64", "int8", "uint16", "int64")),
    Case("Div", ((40_001,), (1,))),
    Case("Max", ((33, 1), (1, 700), ()), dtype="int32"),
    Case("Add", ((0, 3), (1, 3))),
    Case("Equal", ((31, 33), (33,)), dtype="bool"),
    Case("Tile", ((3, 4), ints(5, 2))),
    Case("Pad", ((2, 3, 40), ints(0, 2, -3, 0, 1, 50)), {"mode": "edge"}),
    Case("ReduceSum", ((3, 100_003), ints(1))),
    Case("ReduceSum", ((4, 0, 3), ints(1))),
    Case("ReduceMean", ((300, 257, 3), ints(0, 1))),
    Case("ReduceMin", ((70_001,),), {"keepdims": 0}, "int32"),
    Case("ReduceL2", ((5, 9, 1031), ints(1))),
    Case("ReduceLogSumExp", ((17, 300), ints(-1))),
    Case("ArgMin", ((50_000, 2),), {"axis": 0}),
    Case("Softmax", ((2, 3, 1001),)),
    Case("Softmax", ((2, 40, 300),), {"axis": 1}),
    Case("LogSoftmax", ((3, 40_000),)),
    Case("LayerNormalization", ((3, 11, 5, 77), (5, 77), (5, 77)), {"axis": 2}, outputs=3),
    Case("BatchNormalization", ((2, 5, 7, 9), Weights(5), Weights(5), Weights(5), np.ones(5, np.float32))),
    Case("MatMul", ((1, 1), (1, 4))),
    Case("MatMul", ((131, 259), Weights(259, 97))),
    Case("MatMul", ((2, 1, 13, 31), (3, 31, 33))),
    Case("MatMul", ((300,), (2, 300, 17))),
    Case("MatMul", ((5, 300), (300,))),
    Case("MatMul", ((4, 0), (0, 5))),
    Case("MatMul", ((9, 11), (11, 13)), dtype="int32"),
    Case("MatMul", ((9, 11), (11, 13)), dtype="float64"),
    Case("Gemm", ((37, 23), Weights(50, 37), Weights(50)), {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}),
    Case("Conv", ((2, 3, 37, 41), Weights(33, 3, 7, 7), Weights(33)), {"pads": [3, 2, 1, 0], "strides": [2, 2]}),
    Case("Conv", ((1, 19, 15, 15), (70, 19, 1, 1)), {"strides": [2, 2]}),
    Case("Conv", ((2, 12, 14, 9), Weights(18, 4, 3, 2), Weights(18)), {"group": 3, "dilations": [2, 3]}),
    Case("Conv", ((1, 20, 17, 19), Weights(40, 1, 5, 5)), {"group": 20, "auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    Case("Conv", ((2, 264, 4, 17), Weights(264, 1, 3, 5), Weights(264)), {"group": 264, "pads": [1, 2, 1, 2]}),
    Case("Conv", ((1, 9, 9, 30), Weights(9, 1, 3, 3)), {"group": 9, "strides": [2, 2]}),
    Case("Conv", ((3, 5, 100), Weights(9, 5, 4)), {"pads": [2, 1]}),
    Case("Conv", ((1, 3, 6, 7, 8), Weights(5, 3, 3, 2, 3)), {"pads": [1, 0, 1, 1, 0, 1], "dilations": [1, 2, 2]}),
    Case("Conv", ((0, 3, 5, 5), Weights(4, 3, 3, 3))),
    Case(
        "AveragePool", ((2, 3, 20, 21),), {"kernel_shape": [3, 4], "strides": [2, 3], "pads": [1] * 4, "ceil_mode": 1}
    ),
    Case("GlobalAveragePool", ((2, 70, 7, 7),)),
    Case("CumSum", ((70_000, 2), np.array(0)), {"reverse": 1, "exclusive": 1}, "int64"),
    Case("TopK", ((1500, 3), ints(1500)), {"axis": 0, "largest": 0}, "int32", outputs=2),
    Case("NonZero", ((30, 7, 400),), dtype="int32"),
]
