"""Attention as one kernel, from an operator or from its parts, and the kernels for quantised products."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import numpy_helper, parser

from tests.ops.cases import Case, Fed
from tests.ops.test_other_domains import codes, grouped, s8, stored, u8
from tests.support import arrays, assert_same, first_plan, onnxruntime_outputs, workflow_of

RANDOM = np.random.default_rng(0)
CONSTANTS = {"two": np.float32(2), "zero": np.float32(0), "lowest": np.finfo("f").min, "never": np.float32(-np.inf)}
CONSTANTS |= {"axis": [2], "repeats": [1, 1, 2, 1, 1], "four": [2, 4, -1, 16], "flat": [8, -1, 16]}
CONSTANTS |= {"flat_scores": [8, -1, 70], "scores": [2, 4, -1, 70]}
# Each takes q, and k and v with a head for each of its heads, to y.
SPELLINGS = {
    "BERT's": """
        t = Transpose <perm = [0, 1, 3, 2]> (k)  p = MatMul(q, t)  s = Div(p, two)
        m = Add(s, bias)  w = Softmax(m)  y = MatMul(w, v)
    """,
    "PyTorch's, with a row that is all masked": """
        t = Transpose <perm = [0, 1, 3, 2]> (k)  a = Mul(q, two)  b = Div(t, two)  p = MatMul(a, b)
        c = Where(seen, zero, never)  m = Add(p, c)  s = Softmax(m)
        n = IsNaN(s)  w = Where(n, zero, s)  y = MatMul(w, v)
    """,
    "GPT-2's": """
        t = Transpose <perm = [0, 1, 3, 2]> (k)  p = MatMul(q, t)  c = Where(seen, p, lowest)
        m = Add(bias, c)  w = Softmax(m)  y = MatMul(w, v)
    """,
    "masked twice, with the lowest float": """
        t = Transpose <perm = [0, 1, 3, 2]> (k)  p = MatMul(q, t)  c = Less(bias, zero)  b = Where(c, lowest, zero)
        m = Add(p, b)  n = Not(seen)  s = Where(n, lowest, m)  w = Softmax(s)  y = MatMul(w, v)
    """,
    "BART's": """
        fq = Reshape(q, flat)  fk = Reshape(k, flat)  fv = Reshape(v, flat)  t = Transpose <perm = [0, 2, 1]> (fk)
        p = MatMul(fq, t)  r = Reshape(p, scores)  m = Add(r, bias)  f = Reshape(m, flat_scores)
        w = Softmax(f)  y = MatMul(w, fv)
    """,
}


def spelled(parts, queries):
    model = parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        attention (float[2, 4, n, 16] q, float[2, 2, 70, 16] keys, float[2, 2, 70, 16] values,
                   float[2, 1, 1, 70] bias, bool[n, 70] seen) => (y) {{
            k1 = Unsqueeze(keys, axis)  k2 = Expand(k1, repeats)  k = Reshape(k2, four)
            v1 = Unsqueeze(values, axis)  v2 = Expand(v1, repeats)  v = Reshape(v2, four)
            {parts}
        }}
    """)
    model.graph.initializer.extend(numpy_helper.from_array(np.array(x), name) for name, x in CONSTANTS.items())
    shapes = {"q": (2, 4, queries, 16), "keys": (2, 2, 70, 16), "values": (2, 2, 70, 16), "bias": (2, 1, 1, 70)}
    seen = RANDOM.random((queries, 70)) < 0.5
    seen[0], seen[1, :66], seen[1, 69] = False, False, True
    return model, {name: RANDOM.standard_normal(shape, "f") for name, shape in shapes.items()} | {"seen": seen}


def is_fused(executable):
    return any("int sharing" in step.kernel.source.text for step in first_plan(executable).steps)


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize(("family", "queries"), [("cpu", 37), ("cpu", 2), ("gpu", 2)])
def test_its_parts_become_one_kernel(name, family, queries, quick_cpu):
    model, fed = spelled(SPELLINGS[name], queries)
    executable = workflow_of(model).compile(quick_cpu, _family=family)
    assert_same(arrays(executable.run(fed)), onnxruntime_outputs(model, fed))
    assert is_fused(executable)


@pytest.mark.parametrize(("family", "queries"), [("cpu", 9), ("cpu", 2), ("gpu", 2)])
def test_a_plain_softmax_of_a_row_that_is_all_masked_stays_nan(family, queries, quick_cpu):
    parts = SPELLINGS["GPT-2's"].replace("lowest", "never")
    model, fed = spelled(parts, queries)
    y = workflow_of(model).compile(quick_cpu, _family=family).run(fed)["y"].numpy()
    assert np.isnan(y[:, :, 0]).all() and not np.isnan(y[:, :, 1:]).any()


def test_a_softmax_along_the_queries_is_no_attention(quick_cpu):
    model, fed = spelled(SPELLINGS["BERT's"].replace("Softmax", "Softmax <axis = 2>"), 9)
    executable = workflow_of(model).compile(quick_cpu)
    assert_same(arrays(executable.run(fed)), onnxruntime_outputs(model, fed))
    assert not is_fused(executable)


BYTES = Case("MatMulInteger", (Fed((2, 9, 37), -128, 128, "int8"), Fed((37, 21), -128, 128, "int8")))
KERNELS = [
    codes((1,), 70, 21, 4, 32, "packed"),
    codes((9,), 70, 21, 4, 32),
    Case("MatMulInteger", (u8(9, 37), s8(37, 21), stored(), s8(21))),
    Case("MatMulInteger", (u8(2, 1, 37), u8(2, 37, 21), stored(), stored())),
    Case(
        "ConvInteger",
        (u8(2, 5, 6, 7), stored(6, 5, 3, 2), stored(), stored()),
        {"pads": [1, 0, 2, 1], "strides": [2, 1]},
    ),
    grouped(1, 40, [41, 30], 41),
]


@pytest.mark.parametrize("case", KERNELS, ids=str)
def test_no_race_or_bad_access(case, oclgrind, capfd):
    model, fed = case.build()
    assert_same(arrays(workflow_of(model).compile(oclgrind).run(fed)), onnxruntime_outputs(model, fed))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("case", [*KERNELS[:2], grouped(40, 9, [49], 49), KERNELS[-1]], ids=str)
@pytest.mark.parametrize("widest", [8, 16])
def test_optimised(case, widest, cpu, monkeypatch):
    monkeypatch.setattr(cpu, "_verdict", replace(cpu._verdict, vector_width=min(widest, cpu._verdict.vector_width)))
    model, fed = case.build()
    assert_same(arrays(workflow_of(model).compile(cpu).run(fed)), onnxruntime_outputs(model, fed))


@pytest.mark.parametrize("width", [4, 8, 16])
def test_products_of_bytes_are_exact_without_vnni(width, cpu, monkeypatch):
    if width > cpu._verdict.vector_width:
        pytest.skip("needs wider vectors")
    monkeypatch.setattr(cpu, "_verdict", replace(cpu._verdict, vector_width=width, has_vnni=False))
    model, fed = BYTES.build()
    assert_same(arrays(workflow_of(model).compile(cpu).run(fed)), {"y0": fed["x0"].astype("i") @ fed["x1"]})
