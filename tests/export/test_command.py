"""`clflow export`: what it writes, what it says, and what it refuses."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from clflow.app.cli.exporting import export_
from clflow.dataflow import WorkflowError
from clflow.dataflow.export import model
from tests.app.test_commands import command
from tests.export.exporting import Exported
from tests.support import load, onnxruntime_outputs, write

FLOW = """
    inputs:
      x: {type: tensor, dtype: float32, shape: [rows, 300]}
      gain: {type: float, default: 1}
    nodes:
      weights: {op: io.ReadTensor, with: {path: weights.npy}}
      product: {op: flow.Subflow, with: {body: scaled}, args: [$x, $weights, $gain]}
      best: {op: TopK, with: {X: $product, K: [1]}}
      positive: {op: Greater, with: {A: $best, B: 0}}
      sane: {op: flow.Check, with: {condition: $positive}}
      save: {op: io.WriteTensor, with: {tensor: $best.Indices, path: best.npy, when: $sane}}
    outputs: {x: $best}
    subflows:
      scaled:
        inputs: {x: {type: tensor}, w: {type: tensor}, gain: {type: float}}
        nodes:
          plain: {op: MatMul, with: {A: $x, B: $w}}
          gained: {op: Mul, with: {A: $plain, B: $gain}}
        outputs: {y: $gained}
"""
WEIGHTS = np.random.default_rng(0).random((300, 4), "f")
X = np.random.default_rng(1).random((5, 300), "f")


@pytest.fixture
def flow():
    np.save("weights.npy", WEIGHTS)
    return write(FLOW)


def test_it_writes_the_model_and_lists_its_inputs_and_outputs(flow):
    ended = command("clflow", "export", flow, "new/m.onnx", "gain=2")
    assert "float32 [rows, 300]" in ended.stdout and "Wrote new/m.onnx" in ended.stderr
    found = onnxruntime_outputs("new/m.onnx", {"x": X})
    assert list(found) == ["x.out", "sane", "save", "save.when"] and found["sane"] and found["save.when"]
    np.testing.assert_allclose(found["x.out"][:, 0], 2 * (X @ WEIGHTS).max(1), 1e-5)
    assert found["save"][:, 0].tolist() == (X @ WEIGHTS).argmax(1).tolist()


def test_it_exports_up_to_a_value_inside_a_body_and_from_a_node(flow):
    command("clflow", "export", flow, "m.onnx", "gain=2", "--to", "product/plain")
    np.testing.assert_allclose(onnxruntime_outputs("m.onnx", {"x": X})["product/plain"], X @ WEIGHTS, 1e-5)
    command("clflow", "export", flow, "m.onnx", "--from", "product", "--to", "best.Indices")
    assert onnxruntime_outputs("m.onnx", {"product": np.float32([[1, 5, 2]])})["best.Indices"].tolist() == [[1]]


def test_a_bundle_is_exported_as_its_workflow_is(flow):
    command("clflow", "build", flow, "b.clflow", "gain=3")
    Path("weights.npy").unlink()
    command("clflow", "export", "b.clflow", "m.onnx", "--to", "product")
    np.testing.assert_allclose(onnxruntime_outputs("m.onnx", {"x": X})["product"], 3 * X @ WEIGHTS, 1e-5)


def test_all_that_cannot_be_written_is_listed_with_a_way_round():
    said = command("clflow", "export", "count-traffic", "m.onnx", status=2).stderr
    assert all(f"{node}: cannot be exported" in said for node in ("labels", "blobs", "tracks", "count", "drawn"))
    assert not Path("m.onnx").exists()
    command("clflow", "export", "count-traffic", "m.onnx", *said.rpartition("before with ")[2].split())
    assert "first" in [each.name for each in onnx.load("m.onnx").graph.input]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["m.yaml"], "ends in .onnx"),
        (["m.onnx", "--to", "bets"], 'there is no value "bets"; did you mean "best"?'),
        (["m.onnx", "--to", "product/lost"], 'there is no value "product/lost"'),
        (["m.onnx", "--to", "best.Nothing"], "Nothing"),
        (["m.onnx", "--from", "save"], 'there is no node "save" with a result'),
        (["m.onnx", "--from", "best", "--to", "product"], 'no output follows from "best"'),
        (["m.onnx", "gian=2"], 'there is no input "gian"'),
    ],
)
def test_a_mistake_leaves_an_earlier_model_as_it_was(flow, words, message):
    Path("m.onnx").write_text("earlier")
    assert message in command("clflow", "export", flow, *words, status=2).stderr
    assert Path("m.onnx").read_text() == "earlier"


def test_it_does_not_replace_a_model_that_the_workflow_reads(flow):
    export_(flow, Path("m.onnx"), [], [], ["product"], allow_code=False)
    before = Path("m.onnx").read_bytes()
    write("""
        inputs: {x: {type: tensor, shape: [n, 300]}}
        nodes: {m: {op: onnx.Model, with: {path: m.onnx}, args: [$x]}}
        outputs: {y: $m}
    """)
    assert "the workflow reads m.onnx" in command("clflow", "export", flow, "m.onnx", status=2).stderr
    assert Path("m.onnx").read_bytes() == before


def test_weights_that_one_file_cannot_hold_go_beside_it(flow, monkeypatch):
    monkeypatch.setattr(model, "MOST_INSIDE", 1000)
    export_(flow, Path("m.onnx"), [], [], ["product"], allow_code=False)
    assert Path("m.onnx.data").stat().st_size == WEIGHTS.nbytes > Path("m.onnx").stat().st_size
    np.testing.assert_allclose(onnxruntime_outputs("m.onnx", {"x": X})["product"], X @ WEIGHTS, 1e-5)


def test_an_input_with_no_shape_needs_a_sample():
    workflow = load("inputs: {x: {type: tensor}}\nnodes: {y: {op: Neg, with: {X: $x}}}\noutputs: {y: $y}")
    with pytest.raises(WorkflowError, match="needs a value, as a sample; give it as x=VALUE"):
        Exported(workflow)
