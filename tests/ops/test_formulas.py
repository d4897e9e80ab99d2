"""math.Expression against NumPy, and sorting and summing up tables."""

import json
from pathlib import Path

import numpy as np
import pytest

from clflow.dataflow import WorkflowError
from tests.support import arrays, first_plan, load, run_op

VALUES = {
    "a": np.uint8([0, 3, 200, 255]),
    "b": np.uint8([1, 7, 100, 0]),
    "i": np.int32([-7, 7, -8, 2**24 + 1]),
    "x": np.float32([39.5, -2.5, np.nan, 41]),
    "m": np.array([True, False, True, False]),
}


def compiled(texts, **options):
    nodes = (
        f"n{n}: {{op: math.Expression, with: {{expression: {json.dumps(text)}}}, args: *all}}"
        for n, text in enumerate(texts)
    )
    return load(f"""
        inputs: {{{", ".join(f"{name}: {{type: tensor}}" for name in VALUES)}, k: {{type: float, default: 2}}}}
        layout: {{all: &all {{{", ".join(f"{name}: ${name}" for name in [*VALUES, "k"])}}}}}
        nodes: {{{", ".join(nodes)}}}
        outputs: {{{", ".join(f"y{n}: $n{n}" for n in range(len(texts)))}}}
    """).compile(**options)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_values_and_dtypes_are_numpys_but_for_float64(family):
    a, b, i, x, m = VALUES.values()
    expected = {
        "39 < x < 41": (x > 39) & (x < 41),
        "(a - b) / max(a, 1)": (a - b) / np.maximum(a, 1),
        "float32(a) - b": np.float32(a) - b,
        "a * k + 1 / 3": a * 2.0 + 1 / 3,
        "a + i": a + i,
        "i // 2 * 100 + i % -3": i // 2 * 100 + i % -3,
        "x // 2 + x % 2": x // 2 + x % 2,
        "(a > -1) + (a == 256) * 2 + (i > 16777216.5) * 4": (a > -1) + (a == 256) * 2 + (i > 16777216.5) * 4,
        "not m or x > 0 and a != 0": ~m | (x > 0) & (a != 0),
        "b ** 2 if m else 2 ** -1": np.where(m, b**2, np.float32(0.5)),
        "clip(sqrt(abs(x)), 2, 2 * pi) + round(x)": np.clip(np.sqrt(abs(x)), 2, 2 * np.pi) + np.round(x),
        "where(isnan(x), 1, 0) << 2 | ~a & 3": np.where(np.isnan(x), 1, 0) << 2 | ~a & 3,
        "min(9 ** 9 ** 9, 7, 8)": np.float32(7),
    }
    found = arrays(compiled(list(expected), **family).run(VALUES)).values()
    for (text, wanted), actual in zip(expected.items(), found, strict=True):
        assert actual.dtype == (np.float32 if wanted.dtype == np.float64 else wanted.dtype), text
        np.testing.assert_allclose(np.float64(actual), wanted, rtol=1e-6, err_msg=text)


def test_a_formula_is_one_kernel_and_takes_no_values():
    executable = compiled(["(a - b) / max(a, 1) < x < 41"])
    executable.run(VALUES)
    assert len(first_plan(executable).steps) == 1
    assert executable.run({name: each[:0] for name, each in VALUES.items()})["y0"].shape == (0,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('pathlib').Path('ran').touch()", "has no place"),
        ("open('ran', 'w')", 'no function "open"'),
        ("x.area", "give a column in args"),
        ("[y for y in x]", "has no place"),
        ("'text'", "has no place"),
        ("xx + 1", 'did you mean "x"'),
        ("1 + $x", 'without "\\$"'),
        ("x > 0,5", "a fraction has a point"),
        ("x ^ 2", r"a power is \*\*"),
        ("a + 300", "300 does not fit uint8"),
        ("max(x)", "takes 2 values"),
        ("x +", "cannot be read"),
        ("-" * 1900 + "x", "nested too deeply|cannot be read"),
        ("x + " * 600 + "x", "limit of 2,000"),
    ],
    ids=lambda each: each[:20],
)
def test_a_wrong_formula_is_named_and_never_run(text, message):
    with pytest.raises(WorkflowError, match=message):
        compiled([text]).run(VALUES)
    assert not Path("ran").exists()


TABLE = {
    "kind": np.array(["pear", "apple", "pear", "fig", "apple"], object),
    "size": np.float32([3, np.nan, 1, 3, 8]),
    "row": np.arange(5),
}
NO_ROWS = {name: column[:0] for name, column in TABLE.items()}


@pytest.mark.parametrize(
    ("ports", "rows"),
    [
        ({"column": "size"}, [2, 0, 3, 4, 1]),
        ({"column": "Size", "descending": True, "count": 3}, [4, 0, 3]),
        ({"column": "kind", "count": 99}, [1, 4, 3, 0, 2]),
    ],
)
def test_sort(ports, rows, family):
    found = run_op("table.Sort", family, table=TABLE, **ports)
    assert (found["row"].tolist(), found["kind"].tolist()) == (rows, TABLE["kind"][rows].tolist())
    assert run_op("table.Sort", family, table=NO_ROWS, **ports)["row"].size == 0


def test_rows_that_were_filtered_out_count_for_nothing():
    workflow = load("""
        inputs: {t: {type: table}}
        nodes:
          small: {op: table.Filter, with: {table: $t, column: row, max: 2}}
          best:  {op: table.Sort, with: {table: $small, column: size, descending: true, count: 2}}
          all:   {op: table.Summarize, with: {table: $small}}
        outputs: {rows: $best.row, mean: $all.size_mean, count: $all.count}
    """)
    found = arrays(workflow.compile().run({"t": TABLE}))
    assert [each.tolist() for each in found.values()] == [[0, 2], [2], [3]]


def test_summarize():
    found = run_op("table.Summarize", table=TABLE, by="kind", columns="size")
    assert {name: each.tolist() for name, each in found.items()} == {
        "kind": ["apple", "fig", "pear"],
        "count": [2, 1, 2],
        "mean": [8, 3, 2],
        "std": [0, 0, 1],
        "min": [8, 3, 1],
        "max": [8, 3, 3],
    }
    assert run_op("table.Summarize", table=TABLE, by="[size, kind]")["row_max"].tolist() == [2, 3, 0, 4, 1]
    assert run_op("table.Summarize", table=NO_ROWS, by="kind")["count"].size == 0
    whole = run_op("table.Summarize", table=NO_ROWS, columns="size")
    assert whole["count"].tolist() == [0] and np.isnan(whole["mean"]).all()
