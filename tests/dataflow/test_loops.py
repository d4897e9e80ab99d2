"""Loops, sequences, text and a model's own functions."""

import numpy as np
import onnx
import pytest
from onnx import parser

from clflow.dataflow import RunError, Workflow, WorkflowError, onnx_backend
from tests.support import arrays, assert_same, load, onnxruntime_outputs, plans_made, workflow_of

HEADER = '<ir_version: 10, opset_import: ["": 21, "own": 1]>'
COLLATZ = """
    collatz (int64 start) => (int64 last, int64[?] path) {
        go = Constant<value = bool {1}>()
        last, path = Loop("", go, start) <body = step (int64 i, bool c, int64 n) => (bool again, int64 m, int64 row) {
            one = Constant<value_int = 1>()
            two = Constant<value_int = 2>()
            rest = Mod(n, two)
            odd = Equal(rest, one)
            m = If(odd) <
                then_branch = up () => (int64 raised) {
                    three = Add(one, two)
                    thrice = Mul(n, three)
                    raised = Add(thrice, one)
                },
                else_branch = down () => (int64 halved) { halved = Div(n, two) }
            >
            again = Greater(m, one)
            row = Identity(n)
        }>
    }
"""
NESTED = """
    nested (float[?] x, int64 turns) => (float[?] grown, float[?] totals) {
        grown, totals = Loop(turns, "", x) <body = up (int64 i, bool c, float[?] v) => (bool d, float[?] w, float t) {
            d = Identity(c)
            scaled = Loop(i, "", v) <body = inner (int64 j, bool e, float[?] a) => (bool f, float[?] b) {
                f = Identity(e)
                b = Tanh(a)
            }>
            w = Concat<axis = 0>(scaled, x)
            t = ReduceSum<keepdims = 0>(w)
        }>
    }
"""
LISTED = """
    listed (float[?, 3] x) => (float[?, 3] joined, float[1, 3] last) {
        rows = SplitToSequence(x)
        count = SequenceLength(rows)
        none = SequenceEmpty()
        made = Loop(count, "", none) <body = step (int64 i, bool c, seq(float) old) => (bool d, seq(float) new) {
            d = Identity(c)
            row = SequenceAt(rows, i)
            squared = Mul(row, row)
            front = Constant<value_int = 0>()
            new = SequenceInsert(old, squared, front)
        }>
        shorter = SequenceErase(made)
        joined = ConcatFromSequence<axis = 0>(shorter)
        end = Constant<value_int = -1>()
        last = SequenceAt(made, end)
    }
"""
FUNCTIONS = """
    calls (float[?] x) => (float[?] y) {
        a = own.Twice<slope = 0.5>(x)
        y = own.Twice<slope = 3.0>(a)
    }
    <domain: "own", opset_import: ["": 21, "own": 1]>
    Twice<slope>(v) => (w) {
        u = own.Leaky<slope: float = @slope>(v)
        w = own.Leaky<slope: float = @slope>(u)
    }
    <domain: "own", opset_import: ["": 21]>
    Leaky<slope>(v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }
"""
X = np.random.default_rng(0).standard_normal((9, 3), np.float32)
RUNS = {
    "collatz": (COLLATZ, [{"start": np.array(start)} for start in (27, 2, 6)]),
    "nested": (NESTED, [{"x": X[0], "turns": np.array(turns)} for turns in (7, 2, 1)]),
    "listed": (LISTED, [{"x": X}, {"x": X[:2]}]),
    "functions": (FUNCTIONS, [{"x": X.ravel()}]),
}
SUMMING = """
    inputs: {x: {type: tensor}, turns: {type: int}}
    nodes:
      loop: {op: Loop, with: {M: $turns, v_initial: [0.0], body: step}, args: {x: $x}}
    outputs: {total: $loop.0, running: $loop.1}
    subflows:
      step:
        inputs: {turn: {type: tensor}, going: {type: tensor}, total: {type: tensor}, x: {type: tensor}}
        nodes:
          pick: {op: Gather, with: {data: $x, indices: $turn}}
          more: {op: Add, with: {A: $total, B: $pick}}
        outputs: {again: $going, total: $more, row: $more}
"""


def parsed(text):
    return parser.parse_model(HEADER + text)


@pytest.mark.parametrize("name", RUNS)
def test_matches_onnxruntime(name, family):
    model = parsed(RUNS[name][0])
    executable = workflow_of(model).compile(**family)
    for inputs in RUNS[name][1]:
        assert_same(arrays(executable.run(inputs)), onnxruntime_outputs(model, inputs))


def test_a_long_loop_replays_one_plan():
    x = np.arange(20_000, dtype=np.float32) % 7
    executable = load(SUMMING).compile()
    outputs = arrays(executable.run({"x": x, "turns": len(x)}))
    np.testing.assert_array_equal(outputs["running"], x.cumsum())
    assert plans_made(executable) == 3  # before it, its body, and after it


def test_a_loop_with_no_turn_leaves_its_state():
    outputs = arrays(load(SUMMING).compile().run({"x": X[0], "turns": 0}))
    assert (outputs["total"], outputs["running"].shape) == (0, (0,))


def test_a_bad_index_in_a_loop_names_the_inner_node():
    with pytest.raises(RunError, match="loop/pick: an index is outside the range -3 to 2"):
        load(SUMMING).compile().run({"x": X[0], "turns": 9})


def test_a_value_in_a_loop_is_kept_from_its_last_turn():
    assert load(SUMMING).compile(keep=["loop/pick"]).run({"x": X[:, 0], "turns": 8})["loop/pick"].numpy() == X[7, 0]


def test_a_function_that_uses_itself_is_refused():
    onnx.save(parsed(FUNCTIONS.replace("w = own.Leaky", "w = own.Twice")), "m.onnx")
    with pytest.raises(WorkflowError, match="does a function use itself"):
        Workflow.load("m.onnx")


def test_text_is_worked_on_the_host_and_joins_numbers():
    executable = load("""
        inputs: {line: {type: tensor, dtype: string}}
        nodes:
          words: {op: StringSplit, with: {X: $line, delimiter: ";"}}
          numbers: {op: Cast, with: {input: $words, to: float32}}
          order: {op: TopK, with: {X: $numbers, K: [2]}}
          largest: {op: Gather, with: {data: $words, indices: $order.1}}
        outputs: {largest: $largest}
    """).compile()
    assert executable.run({"line": "2.5;-1;1e3"})["largest"].numpy().tolist() == ["1e3", "2.5"]
    assert {node.name: node.device for node in executable.report()}["words"] == "host"


def test_the_backend_takes_inputs_by_name_or_in_order_and_runs_one_node():
    prepared = onnx_backend.prepare(parsed(COLLATZ))
    assert prepared.run({"start": np.array(4)}).path.tolist() == prepared.run([np.array(4)])[1].tolist() == [4, 2]
    np.testing.assert_array_equal(onnx_backend.run_node(onnx.helper.make_node("Abs", ["x"], ["y"]), [X])[0], abs(X))
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA")
