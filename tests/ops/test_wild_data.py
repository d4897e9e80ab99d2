"""No value in a tensor makes a kernel reach outside its buffers. Oclgrind reports any that does."""

import numpy as np
import pytest

from clflow.dataflow import RunError, WorkflowError
from clflow.ops.onnx import shapes
from tests.support import first_plan, load, run_op

pytestmark = pytest.mark.slow

INTEGERS = np.array([2**63 - 1, -(2**63), 2**31, -(2**31) - 1, 2**32 + 1, -9, 9, 0], np.int64)
FLOATS = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31, -1e9, 0.5], np.float32)


def integers(*shape):
    return np.resize(INTEGERS, shape)


def floats(*shape):
    return np.resize(FLOATS, shape)


def ones(*shape):
    return np.ones(shape, np.float32)


BOXES = {name: np.roll(FLOATS, n) for n, name in enumerate(("left", "top", "width", "height", "score"))}
CASES = [
    ("Gather", {"data": ones(3, 2), "indices": integers(8)}),
    ("GatherElements", {"data": ones(3, 2), "indices": integers(4, 2)}),
    ("GatherND", {"data": ones(3, 2), "indices": integers(4, 2)}),
    ("ScatterElements", {"data": ones(3, 2), "indices": integers(4, 2), "updates": ones(4, 2)}),
    ("ScatterND", {"data": ones(3, 2), "indices": integers(8, 1), "updates": ones(8, 2)}),
    ("ScatterND", {"data": ones(3, 2), "indices": integers(4, 2), "updates": ones(4), "reduction": "add"}),
    ("TensorScatter", {"past_cache": ones(8, 3, 2), "update": ones(8, 2, 2), "write_indices": integers(8)}),
    ("OneHot", {"indices": integers(8), "depth": 3, "values": [0.0, 1.0]}),
    ("MaxUnpool", {"X": ones(1, 1, 2, 4), "I": integers(1, 1, 2, 4), "kernel_shape": [2, 2]}),
    ("ReverseSequence", {"input": ones(3, 8), "sequence_lens": integers(8)}),
    ("NegativeLogLikelihoodLoss", {"input": ones(8, 3), "target": integers(8), "weight": ones(3)}),
    (
        "RotaryEmbedding",
        {"X": ones(1, 1, 8, 4), "cos_cache": ones(3, 2), "sin_cache": ones(3, 2), "position_ids": integers(1, 8)},
    ),
    (
        "GRU",
        {
            "X": ones(2, 8, 1),
            "W": ones(1, 3, 1),
            "R": ones(1, 3, 1),
            "hidden_size": 1,
            "direction": "reverse",
            "sequence_lens": integers(8).astype(np.int32),
        },
    ),
    ("GridSample", {"X": ones(1, 1, 3, 3), "grid": floats(1, 3, 3, 2), "padding_mode": "reflection"}),
    (
        "RoiAlign",
        {"X": ones(1, 1, 3, 3), "rois": floats(8, 5)[:, :4], "batch_indices": integers(8), "sampling_ratio": 2},
    ),
    ("MaxRoiPool", {"X": ones(1, 1, 3, 3), "rois": floats(8, 5), "pooled_shape": [2, 2]}),
    ("DeformConv", {"X": ones(1, 1, 3, 3), "W": ones(1, 1, 2, 2), "offset": floats(1, 8, 2, 2)}),
    ("TopK", {"X": floats(19), "K": [9]}),
    ("Unique", {"X": floats(19)}),
    ("Det", {"X": floats(2, 3, 3)}),
    ("NonMaxSuppression", {"boxes": floats(1, 7, 4), "scores": floats(1, 2, 7), "max_output_boxes_per_class": [9]}),
    ("image.Threshold", {"image": floats(5, 5), "method": "otsu"}),
    ("image.Colormap", {"image": floats(5, 5)}),
    ("image.Warp", {"image": ones(5, 5), "matrix": floats(2, 3)}),
    ("image.Measure", {"labels": integers(4, 4).clip(max=300)}),
    ("vision.Nms", {"boxes": BOXES}),
    ("image.Measure", {"labels": integers(4, 4).clip(max=300), "extra": "feret", "parents": integers(4, 4)}),
    ("image.Watershed", {"image": floats(5, 5), "markers": {"x": FLOATS, "y": np.roll(FLOATS, 1)}}),
    ("vision.Match", {"image": floats(7, 7), "template": floats(4, 4)}),
    (
        "vision.FitLine",
        {"image": floats(5, 5), "region": dict.fromkeys(("x0", "y0", "x1", "y1"), FLOATS[:1]), "reach": 1},
    ),
]


@pytest.mark.parametrize(("op", "ports"), CASES, ids=[op for op, _ in CASES])
def test_wild_values(op, ports, oclgrind, capfd):
    """Only a guard on the data may fail the run. A kernel that does not build would check nothing."""
    try:
        run_op(op, {"device": oclgrind}, **ports)
    except RunError as error:
        assert error.node == "node" and error.__cause__ is None, error
    assert "Invalid" not in capfd.readouterr().err


def test_a_gap_in_an_ops_checks_does_not_reach_the_device(monkeypatch):
    def careless(tensor, axis, start, stop=None, step=1):
        return tensor.view((9,), ((1, ((0, 1),)),))

    monkeypatch.setattr(shapes.Lazy, "slice", careless)
    with pytest.raises(WorkflowError, match="node: its inputs' shapes do not fit"):
        run_op("Slice", data=ones(9), starts=[1], ends=[10])


def test_names_and_text_never_become_kernel_source(family):
    executable = load("""
        inputs: {x: {type: tensor}}
        nodes:
          größe_KERNEL: {op: Mul, with: {A: $x, B: "1234.5"}}
          fine: {op: Less, with: {A: $größe_KERNEL, B: 0}}
          gate: {op: flow.Check, with: {condition: $fine, message: "*/ #error \\n"}}
        outputs: {y: $größe_KERNEL}
    """).compile(**family)
    assert executable.run({"x": [2.0]})["y"].numpy() == 2469
    for step in first_plan(executable).steps:
        assert step.kernel.source.name.isascii() and step.kernel.source.name.isidentifier()
        assert not any(word in step.kernel.source.text for word in ("größe", "1234", "#error"))
