"""Seeded cases for the composite operators: odd sizes, groups, dilation, empty tensors and long axes."""

import itertools

import numpy as np

from tests.ops.cases import Case, Fed, Weights, floats, ints

RANDOM = np.random.default_rng(11)


def _sizes(count, low, high):
    return RANDOM.integers(low, high + 1, count).tolist()


def _windows(op):
    for rank in (1, 2, 2, 2, 2, 3):
        group, channels, filters = _sizes(1, 1, 3) + _sizes(2, 1, 20)
        kernel = _sizes(rank, 1, 4)
        window = {"strides": _sizes(rank, 1, 3), "dilations": _sizes(rank, 1, 2), "pads": _sizes(2 * rank, 0, 2)}
        x = (*_sizes(1, 1, 2), group * channels, *_sizes(rank, 7, 40 // rank))
        if op == "Conv":
            yield Case(op, (x, Weights(group * filters, channels, *kernel)), window | {"group": group})
        elif op == "ConvTranspose":
            extra = {"group": group, "output_padding": [stride - 1 for stride in window["strides"]]}
            yield Case(op, (x, Weights(group * channels, filters, *kernel), Weights(group * filters)), window | extra)
        else:
            yield Case(op, (x,), window | {"kernel_shape": [size + 2 for size in kernel], "dilations": [1] * rank})


def _resizes():
    transforms = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
    for mode, transform in itertools.product(("nearest", "linear", "cubic"), transforms):
        attributes = {"mode": mode, "coordinate_transformation_mode": transform}
        yield Case("Resize", ((2, 3, 23, 37), None, None, ints(2, 3, *_sizes(2, 2, 70))), attributes)
    for mode in ("linear", "cubic"):
        yield Case("Resize", ((1, 2, 90, 61), None, floats(1, 1, 0.3, 0.45)), {"mode": mode, "antialias": 1})
    yield Case("Resize", ((1, 2, 5, 6, 7), None, floats(1, 1, 2, 1.5, 3)), {"mode": "linear"})
    yield Case("Resize", ((1, 2, 9, 11), floats(1, 1, 1.7, 2.5)), {"mode": "linear"}, opset=10)
    yield Case("Upsample", ((1, 2, 9, 11), floats(1, 1, 3, 2)), opset=9)
    yield Case("Upsample", ((1, 2, 9, 11),), {"mode": "linear", "scales": [1.0, 1.0, 2.0, 2.0]}, opset=7)


def _samplers():
    for mode, padding in itertools.product(("nearest", "linear", "cubic"), ("zeros", "border", "reflection")):
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": _sizes(1, 0, 1)[0]}
        reach = 1 if (mode, padding) == ("cubic", "border") else 1.6  # ONNX Runtime clamps that one's centre too
        yield Case("GridSample", ((2, 5, 13, 17), Fed((2, 19, 23, 2), -0.9 * reach, 0.9 * reach)), attributes)
    yield Case("GridSample", ((1, 2, 5, 6, 7), Fed((1, 4, 5, 6, 3), -1.2, 1.2)))
    regions = floats([1, 2, 30, 17], [0, 0, 5, 5], [20, 3, 60, 44], [7, 7, 7.5, 8])
    for ratio in (0, 2):
        attributes = {"output_height": 7, "output_width": 5, "sampling_ratio": ratio, "spatial_scale": 0.5}
        yield Case("RoiAlign", ((2, 9, 21, 27), regions, ints(1, 0, 1, 0)), attributes)
    yield Case("MaxRoiPool", ((1, 3, 21, 27), np.pad(regions, [(0, 0), (1, 0)])), {"pooled_shape": [3, 4]})


def _recurrent():
    for (op, gates, outputs), direction in itertools.product(
        [("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3)], ("forward", "reverse", "bidirectional")
    ):
        ways, hidden = 1 + (direction == "bidirectional"), 19
        weights = [Fed((ways, gates * hidden, size), -0.3, 0.3) for size in (7, hidden)]
        inputs = ((23, 3, 7), *weights, Weights(ways, 2 * gates * hidden), np.int32([23, 1, 9]), (ways, 3, hidden))
        own = {"linear_before_reset": ways - 1} if op == "GRU" else {}
        yield Case(op, inputs, {"direction": direction, "hidden_size": hidden} | own, outputs=outputs)


def _bytes(*shape, dtype="uint8"):
    return Fed(shape, np.iinfo(dtype).min, np.iinfo(dtype).max + 1, dtype)


_SCALE, _ZERO = np.array(0.02, np.float32), np.array(120, np.uint8)

OPERATORS = [
    *(case for op in ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool") for case in _windows(op)),
    *_resizes(),
    *_samplers(),
    *_recurrent(),
    Case("Attention", ((2, 6, 37, 24), (2, 2, 53, 24), (2, 2, 53, 10), (37, 53)), opset=23),
    Case("Attention", ((1, 67, 96),) * 3, {"q_num_heads": 3, "kv_num_heads": 3, "is_causal": 1}, opset=23),
    Case("Einsum", ((3, 17, 33), (3, 33, 21)), {"equation": "bij,bjk->bki"}),
    Case("Einsum", ((2, 5, 9, 40), (2, 7, 9, 40)), {"equation": "...qhd, ...khd -> ...hqk"}),
    Case("Einsum", ((6, 6, 5), (5, 9), (9, 4)), {"equation": "iij,jk,kl"}),
    Case("Einsum", ((4, 0), (0, 5)), {"equation": "ij,jk"}),
    Case("GroupNormalization", ((2, 12, 9, 11), Weights(12), Weights(12)), {"num_groups": 3}),
    Case("InstanceNormalization", ((2, 5, 200, 201), Weights(5), Weights(5))),
    Case("RMSNormalization", ((3, 7, 333), Weights(333)), opset=23),
    Case("LpNormalization", ((5, 129, 3),), {"axis": 1}),
    Case("MeanVarianceNormalization", ((3, 4, 9, 11),)),
    Case("LRN", ((2, 13, 9, 5),), {"size": 5, "alpha": 0.3}),
    Case("Hardmax", ((5, 300, 3),), {"axis": 1}),
    Case("Softmax", ((3, 5, 7),), {"axis": 1}, opset=11),
    Case("Clip", ((3, 50),), {"min": -0.5, "max": 0.25}, opset=7),
    Case("Slice", ((9, 8),), {"starts": [1, -5], "ends": [7, 99]}, opset=9),
    Case("Det", ((70, 6, 6),), dtype="float32"),
    Case("GatherElements", ((9, 300, 5), Fed((9, 411, 4), -300, 300, "int64")), {"axis": 1}),
    Case("GatherND", ((3, 20, 30, 7), Fed((3, 99, 2), -20, 20, "int64")), {"batch_dims": 1}),
    Case("Gather", ((9, 4), Fed((0, 3), 0, 9, "int64"))),
    *(
        Case("ScatterElements", ((40, 33), Fed((501, 33), -40, 40, "int64"), (501, 33)), {"reduction": reduction})
        for reduction in ("add", "max", "min")
    ),
    Case("ScatterND", ((50, 6, 7), RANDOM.permutation(50)[:31, None], (31, 6, 7)), dtype="int32"),
    Case("ScatterND", ((5, 6), Fed((0, 1), 0, 5, "int64"), (0, 6))),
    Case("Compress", ((7, 1000), Fed((990,), 0, 2, "bool")), {"axis": 1}),
    Case("Unique", (Fed((3000,), -200, 200, "int64"),), outputs=4),
    Case("OneHot", (Fed((9, 31), -12, 12, "int64"), ints(12), floats(-1, 3)), {"axis": 1}),
    Case("ReverseSequence", ((19, 4, 5), ints(19, 1, 7, 12))),
    Case("Trilu", ((2, 33, 70), np.array(-3)), {"upper": 0}),
    Case("DepthToSpace", ((2, 18, 7, 5),), {"blocksize": 3, "mode": "CRD"}),
    Case(
        "Col2Im",
        ((2, 18, 60), ints(11, 12), ints(3, 2)),
        {"strides": [2, 1], "pads": [1, 0, 1, 0], "dilations": [1, 2]},
    ),
    Case("NonMaxSuppression", (Fed((2, 900, 4), 0, 1), (2, 3, 900), ints(200), floats(0.4), floats(0.2))),
    Case("NonMaxSuppression", (Fed((1, 0, 4), 0, 1), (1, 1, 0), ints(9))),
    Case("QuantizeLinear", ((3, 1001), _SCALE, _ZERO)),
    Case("DequantizeLinear", (_bytes(5, 70, 3, dtype="int8"), Weights(70)), {"axis": 1}),
    Case("DynamicQuantizeLinear", ((31, 257),), outputs=3),
    Case("MatMulInteger", (_bytes(2, 13, 1100), _bytes(1100, 35), _ZERO, _ZERO)),
    Case("ConvInteger", (_bytes(1, 70, 9, 11), _bytes(10, 35, 3, 3), _ZERO, _ZERO), {"group": 2, "pads": [1] * 4}),
]
