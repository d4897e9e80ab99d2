"""clflow import and clflow compare, as real processes."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from clflow.dataflow import Workflow
from clflow.dataflow.compiler.codegen.tuning import OPTIONS
from tests import downloads
from tests.app.test_commands import command
from tests.dataflow.test_loops import RUNS, parsed
from tests.dataflow.test_models import X, small_model
from tests.dataflow.test_real_models import page
from tests.support import arrays, assert_same, onnxruntime_outputs, write

pytestmark = pytest.mark.slow

CANCELLING = """
    inputs: {x: {type: tensor, default: [1.001, 1.002, 1.003]}}
    nodes:
      grown: {op: Exp, with: {input: $x}}
      rest: {op: Sub, with: {A: $grown, B: 2.72}}
      flipped: {op: Neg, with: {X: $rest}}
      root: {op: Sqrt, with: {X: $flipped}}
      # A second reader, in another kernel, makes an ordinary run store it.
      total: {op: ReduceSum, with: {data: $grown}}
    outputs: {y: $root, total: $total}
"""


def compared(*words, status=0):
    return json.loads(command("clflow", "compare", *words, "--json", status=status).stdout)


def test_an_import_is_readable_and_runs_after_an_edit():
    onnx.save(small_model(), "small.onnx")
    said = command("clflow", "import", "small.onnx", "in here/flow.yaml").stderr
    assert '"in put" is now in_put' in said and "flow.weights.npz: 1 tensor" in said
    flow = Path("in here/flow.yaml")
    assert "  layer_matmul: {op: MatMul, with: {A: $in_put, B: $weights.w}}\n" in flow.read_text()
    flow.write_text(flow.read_text().replace("op: Relu", "op: Neg"))
    assert set(Workflow.load(flow).compile().run({"in_put": X["in put"]})["Out_0"].numpy().ravel()) == {-2}
    assert "--force" in command("clflow", "import", "small.onnx", flow, status=2).stderr
    assert "op: Neg" in flow.read_text()


@pytest.mark.parametrize("name", RUNS)
def test_bodies_and_functions_become_subflows(name):
    model = parsed(RUNS[name][0])
    onnx.save(model, "m.onnx")
    command("clflow", "import", "m.onnx", "m.yaml")
    assert "\nsubflows:\n" in Path("m.yaml").read_text()
    inputs = RUNS[name][1][0]
    assert_same(arrays(Workflow.load("m.yaml").compile().run(inputs)), onnxruntime_outputs(model, inputs))


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (downloads.text_recogniser, {"x": page(48, 320, 8, 38)}),
        (
            downloads.voice_detector,
            {"input": page(1, 576)[0, 0], "state": np.ones((2, 1, 128), np.float32), "sr": np.array(16_000)},
        ),
    ],
)
def test_a_real_models_import_gives_the_same_bytes(model, inputs, cpu):
    command("clflow", "import", model(), "m.yaml")
    ours, models = (arrays(Workflow.load(each).compile(cpu).run(inputs)) for each in ("m.yaml", model()))
    assert [each.tobytes() for each in ours.values()] == [each.tobytes() for each in models.values()]


def test_save_reaches_into_a_loops_branch():
    onnx.save(parsed(RUNS["collatz"][0]), "m.onnx")
    command("run-workflow", "m.onnx", "start=5", "--save", "Loop_1/rest", "Loop_1/If_4/halved")
    assert (np.load("out/Loop_1_rest.npy"), np.load("out/Loop_1_If_4_halved.npy")) == (0, 1)


def test_compare_finds_the_first_node_past_the_tolerance_and_the_first_nan():
    found = compared(write(CANCELLING), "--against", "float16", status=1)
    assert (found["match"], found["first_mismatch"], found["first_nan"]) == (False, "rest", "root")
    assert [row["node"] for row in found["nodes"]] == ["grown", "rest", "flipped", "root", "total"]
    assert 0 < found["nodes"][0]["error"] < 1e-3
    shown = command("clflow", "compare", "flow.yaml", "--against", "float16", status=1).stdout
    assert "First node past the tolerance of 0.01: rest" in shown and "First NaN: root, both ways" in shown


def test_compare_with_isolate_blames_no_node_for_anothers_error():
    found = compared(write(CANCELLING), "--precision", "float16", "--against", "float32", "--isolate")
    assert max(row["error"] for row in found["nodes"]) < 1e-3


def test_compare_against_onnxruntime_unoptimized_and_another_device(cpu, twin):
    onnx.save(small_model(), "small.onnx")
    for against, reference in [("onnxruntime", "ONNX Runtime"), ("unoptimized", "unoptimized"), (twin, twin)]:
        found = compared("small.onnx", "in put=[[1, -2, 3]]", "--device", str(cpu), "--against", str(against))
        assert found["match"] and str(reference) in found["reference"]
        assert (len(found["nodes"]), [row["name"] for row in found["outputs"]]) == (2, ["Out.0"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["compare", "edges", "--against", "onnxruntime"], "only .onnx files"),
        (["compare", "edges", "--against", "float32"], "nothing to compare"),
        (["compare", "edges", "--tolerance", "-1"], "0 or more"),
        (["import", "flow.yaml", "m.onnx"], "ends in .onnx"),
        (["import", "gone.onnx", "m.yaml"], "does not exist"),
    ],
)
def test_wrong_arguments_exit_2(words, message):
    assert message in command("clflow", *words, status=2).stderr


def test_tune_remembers_one_of_the_options_for_each_parameter(cpu):
    onnx.save(small_model(), "small.onnx")
    own_cache = os.environ | {"XDG_CACHE_HOME": str(Path("cache").absolute())}
    ended = command("clflow", "tune", "small.onnx", "in put=[[1, -2, 3]]", "--device", str(cpu), env=own_cache)
    (record,) = Path("cache/clflow").glob("tuning-*.json")
    assert ended.stdout.count("× the time") >= 6 and record.name in ended.stdout
    assert all(value in OPTIONS["cpu"][name] for name, value in json.loads(record.read_text()).items())


OVERFLOWING = """
    inputs: {x: {type: tensor, default: [[300.0, 2.0], [3.0, 4.0]]}}
    nodes:
      square: {op: Mul, with: {A: $x, B: $x}}
      back: {op: Div, with: {A: $square, B: $x}}
      large: {op: Mul, with: {A: $back, B: 1000}}
      turned: {op: Transpose, with: {data: $large}}
      share: {op: Div, with: {A: $large, B: $turned}}
    outputs: {y: $share}
"""


def test_compare_blames_the_overflow_of_the_real_run_and_shows_ranges():
    """The square passes 65,504 too, but never leaves its kernel."""
    words = (write(OVERFLOWING), "--precision", "float16", "--against", "float32")
    found = compared(*words, status=1)
    rows = {row["node"]: (row["peak"], row["stored_as_float16"]) for row in found["nodes"]}
    assert (found["first_mismatch"], rows["square"], rows["large"]) == ("large", (90_000, False), (300_000, True))
    shown = command("clflow", "compare", *words, status=1).stdout
    assert "458.0%" in shown and "First overflow: large reaches 3.0e+05" in shown


def test_compare_leaves_out_an_output_that_nothing_reads():
    flow = write("""
        inputs: {x: {type: tensor, default: [[[1.0, 1.0001]]]}}
        nodes:
          grown: {op: Exp, with: {input: $x}}
          pool: {op: MaxPool, with: {X: $grown, kernel_shape: [2], pads: [1, 1]}}
        outputs: {y: $pool}
    """)
    assert [row["port"] for row in compared(flow, "--against", "float16")["nodes"]] == ["output", "Y"]


def test_check_shows_a_model_as_one_row_unless_asked():
    onnx.save(small_model(), "small.onnx")
    flow = write("nodes: {net: {op: onnx.Model, with: {path: small.onnx}, args: [[[1.0, 2, 3]]]}}\noutputs: {y: $net}")
    shown = command("clflow", "check", flow).stdout
    assert "net/" not in shown and "2 nodes inside models" in shown and "No problems in 1 node." in shown
    assert command("clflow", "check", flow, "--inner").stdout.count("net/") == 2
