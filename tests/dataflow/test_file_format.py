"""What people type in workflow files: the forms that must work, and the slips that must be named."""

import re
from pathlib import Path

import numpy as np
import pytest

from clflow.dataflow import Workflow, WorkflowError
from tests.support import load, write

CLEAN = """\
version: 1
inputs:
  x: {type: tensor, dtype: float32, shape: [n]}
  gain: {type: float, default: 2.5, min: 0}
nodes:
  scaled: {op: Mul, with: {A: $x, B: $gain}}
  leaky:
    op: LeakyRelu
    with:
      X: $scaled
      alpha: 0.00001
outputs:
  y: $leaky.Y
"""
SAME = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": "\ufeff" + CLEAN,
    "letter case": CLEAN.replace("Mul", "MUL")
    .replace("A:", "a:")
    .replace("nodes", "Nodes")
    .replace(".Y", ".y")
    .replace("tensor", "Tensor"),
    "quoted numbers": CLEAN.replace("2.5", '"2.5"')
    .replace("0.00001", "'0.00001'")
    .replace("version: 1", 'version: "1"'),
    "exponent": CLEAN.replace("0.00001", "1e-5"),
    "anchors": CLEAN.replace("gain: {", "other: &base {").replace("min: 0}", "min: 0}\n  gain: {<<: *base, max: 9}"),
    "position": CLEAN.replace(".Y", ".0"),
    "document marks": f"---\n{CLEAN}...\n",
    "any order": CLEAN.replace("  scaled: {op: Mul, with: {A: $x, B: $gain}}\n", "").replace(
        "outputs", "  scaled: {op: Mul, with: {A: $x, B: $gain}}\noutputs"
    ),
    "layout": CLEAN + "layout: {scaled: [0, 0], gone: {note: anything}}\n",
}
SLIPS = [
    ("LeakyRelu", "LeekyRelu", ':8: leaky: there is no op "LeekyRelu"; did you mean "LeakyRelu"?'),
    ("op: Mul", "op: gaussianblur", ':6: scaled: there is no op "gaussianblur"; did you mean "image.GaussianBlur"?'),
    ("alpha", "alhpa", ':11: leaky: LeakyRelu has no port "alhpa"; did you mean "alpha"?'),
    ("$scaled", "$scald", ':10: leaky: nothing is named "scald"; did you mean "scaled"?'),
    ("$scaled", "scaled", ':10: leaky: X: "scaled" is text; did you mean "$scaled"?'),
    ("$leaky.Y", "$leaky.Z", ':13: y: "leaky" has no output "Z"; choose from Y'),
    ("outputs", "ouputs", ':12: unknown key "ouputs"; did you mean "outputs"?'),
    ("default", "defualt", ':4: gain: unknown key "defualt"; did you mean "default"?'),
    ("A: $x", "A: $leaky", "form a cycle: "),
    ("  leaky:", "  scaled:", ':7: "scaled" is repeated; it is also on line 6'),
    ("A: $x", "A: $x, a: $x", ':6: scaled: "a" is repeated'),
    (", B: $gain", "", ':6: scaled: Mul needs a value for "B"'),
    ("  leaky:", "  my-node:", ':7: "my-node" cannot be a name'),
    ("  leaky:", "  gain:", ":7: gain: an input has this name too"),
    ("    op: L", "\top: L", ":8: this line is indented with a tab"),
    ("    op: L", "\u00a0\u00a0\u00a0\u00a0op: L", ":8: this line has a no-break space"),
    ("alpha: ", "alpha:\u00a0", ":11: this line has a no-break space"),
    ("B: $gain", "B:\u00a0$gain", ":6: this line has a no-break space"),
    (CLEAN, f"```yaml\n{CLEAN}```\n", ":1: this line is a Markdown fence"),
    (CLEAN, "", ": the file is empty"),
    (CLEAN, "# nothing yet\n", ": the file is empty"),
    (CLEAN, "- a\n", ": this is not a workflow"),
    ("2.5", "2,5", ':4: "2,5" has a comma; write a decimal point, as in 2.5'),
    ("0.00001", "0,5", ':11: leaky: alpha: "0,5" has a comma'),
    ("0.00001", "{stem}.png", ":11: a path with {stem}, {name} or {index} needs quotes"),
    ("0.00001", "{stem}", ":11: a path with {stem}, {name} or {index} needs quotes"),
    ("B: $gain", "B: out/{stem}.png", ":6: a path with {stem}, {name} or {index} needs quotes"),
    ("0.00001", "no", ':11: leaky: alpha: expected a number, not "no"'),
    ("2.5", "-1", ":4: gain: -1.0 is below the minimum, 0"),
    ("version: 1\n", "", ":1: the file must state its version"),
    ("version: 1", "version: 2\nnovelty: 1", ":1: the file is version 2, newer than this clflow reads"),
    ("2.5", "!!python/name:os.system", ":4: the tag tag:yaml.org,2002:python/name:os.system is not supported"),
    ("2.5", "[" * 200 + "]" * 200, "nested deeper than the limit of 100"),
]


def result(path):
    return Workflow.load(path).compile().run({"x": [4, -4]})["y"].numpy()


@pytest.mark.parametrize("form", SAME)
def test_a_form_gives_the_same_result_as_the_clean_file(form):
    Path("Flow [1].YML").write_bytes(SAME[form].encode())
    np.testing.assert_allclose(result("Flow [1].YML"), [10, -1e-4], rtol=1e-6)


def test_utf16_with_its_mark_is_read():
    Path("flow.yaml").write_bytes(CLEAN.encode("utf-16"))
    assert result("flow.yaml")[0] == 10


@pytest.mark.parametrize(("old", "new", "message"), SLIPS, ids=[message[-40:] for *_, message in SLIPS])
def test_a_slip_is_named_with_its_line(old, new, message):
    Path("flow.yaml").write_bytes(CLEAN.replace(old, new).encode())
    with pytest.raises(WorkflowError) as caught:
        Workflow.load("flow.yaml")
    assert str(caught.value).startswith("flow.yaml") and message in str(caught.value)


def test_all_errors_are_listed_in_order():
    Path("flow.yaml").write_text(CLEAN.replace("Mul", "Mull").replace("alpha", "beta").replace("min", "low"))
    with pytest.raises(WorkflowError) as caught:
        Workflow.load("flow.yaml")
    assert [(each.line, each.node) for each in caught.value.problems] == [(4, "gain"), (6, "scaled"), (11, "leaky")]


def test_an_alias_bomb_is_refused():
    levels = "".join(f"  l{level + 1}: &l{level + 1} [{', '.join([f'*l{level}'] * 10)}]\n" for level in range(12))
    with pytest.raises(WorkflowError, match="aliases expanded"):
        Workflow.load(write(f"layout:\n  l0: &l0 [1]\n{levels}"))


def test_a_subflow_or_file_that_uses_itself_is_refused():
    with pytest.raises(WorkflowError, match='"loop" uses itself'):
        load("""
            nodes: {a: {op: flow.Subflow, with: {body: loop}}}
            subflows: {loop: {nodes: {b: {op: flow.Subflow, with: {body: loop}}}}}
        """)
    with pytest.raises(WorkflowError, match="nested deeper than the limit of 32"):
        load("nodes: {a: {op: flow.Subflow, with: {body: flow.yaml}}}").compile().run()


def one_node(node, x):
    workflow = load(f"inputs: {{x: {{type: tensor}}}}\nnodes: {{n: {node}}}\noutputs: {{y: $n}}")
    return workflow.compile().run({"x": x})["y"].numpy()


@pytest.mark.parametrize(
    ("node", "x", "expected"),
    [
        ("{op: Add, with: {A: $x, B: 3}}", np.uint8([1]), np.uint8([4])),
        ("{op: Add, with: {A: $x, B: [0.1, 2]}}", np.float64([1]), np.float64([1.1, 3])),
        ("{op: Where, with: {condition: $x, X: 1, Y: 0.5}}", np.array([True, False]), np.float32([1, 0.5])),
        ("{op: Where, with: {condition: $x, X: 1, Y: 0}}", np.array([True, False]), np.int64([1, 0])),
        ("{op: Reshape, with: {data: $x, shape: [-1, 1]}}", np.int8([5, 6]), np.int8([[5], [6]])),
        ("{op: Clip, with: {input: $x, min: null, max: 1}}", np.float32([-5, 5]), np.float32([-5, 1])),
        ("{op: Concat, with: {inputs: [$x, [7], $x], axis: 0}}", np.int32([1]), np.int32([1, 7, 1])),
        ("{op: Sqrt, with: {X: 4}}", np.int8(0), np.float32(2)),
        (
            "{op: Identity, with: {input: {dtype: int16, shape: [2, 1], values: [1, 2]}}}",
            np.int8(0),
            np.int16([[1], [2]]),
        ),
        ("{op: Neg, with: {X: $x}, bypass: true}", np.float32([3]), np.float32([3])),
    ],
)
def test_a_literal_takes_its_dtype_from_its_neighbours(node, x, expected):
    np.testing.assert_array_equal(one_node(node, x), expected, strict=True)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("{op: Add, with: {A: $x, B: 0.5}}", "B: 0.5 is not a uint8 value"),
        ("{op: Add, with: {A: $x, B: 300}}", "B: 300 is not a uint8 value"),
        (
            "{op: Add, with: {A: $x, B: {dtype: float32, values: 1}}}",
            "A is uint8 and B is float32; convert one of them with Cast",
        ),
        ("{op: Exp, with: {input: $x}}", "not uint8; convert it with Cast"),
        ("{op: Add, with: {A: $x, B: [1, 2]}}", "flow.yaml:3: n: shapes [2, 3] and [2] do not broadcast"),
        ("{op: Add, with: {A: $x, B: [[1], [2, 3]]}}", "equal lengths"),
        ("{op: Reshape, with: {data: $x, shape: [4, -1]}}", "cannot reshape [2, 3] to [4, -1]"),
        ("{op: Neg, with: {X: 1}, device: 'gpu:99'}", 'flow.yaml:3: n: no working device is "gpu:99"'),
    ],
)
def test_what_does_not_fit_is_refused(node, message):
    with pytest.raises(WorkflowError, match=re.escape(message)):
        one_node(node, np.zeros((2, 3), np.uint8))


def test_the_opset_decides_an_operators_ports():
    workflow = load("""
        opset: 11
        nodes:
          n: {op: Unsqueeze, with: {data: [1, 2], axes: [0]}}
          s: {op: Softmax, with: {input: [[[0, 0], [0, 0]]]}}
        outputs: {n: $n, s: $s}
    """)
    outputs = workflow.compile().run()
    assert outputs["n"].shape == (1, 2) and outputs["s"].numpy().ravel().tolist() == [0.25] * 4


def test_two_dollars_are_one():
    load("nodes: {n: {op: io.WriteTensor, with: {tensor: [1], path: $$5.npy}}}").compile().run()
    assert np.load("out/$5.npy").tolist() == [1]
