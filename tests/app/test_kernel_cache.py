"""Kernels are cached by their content: a new process builds only those that an edit has changed."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from clflow.devices.driver import is_pocl
from clflow.devices.program_index import ProgramIndex
from tests.app.test_commands import command
from tests.support import write

FLOW = """
    inputs: {x: {type: tensor, default: [[1.0, -2.0], [3.0, 4.0]]}}
    nodes:
      total: {op: ReduceSum, with: {data: $x, axes: [1]}}
      changed: {op: Neg, with: {X: $x}}
      sums: {op: CumSum, with: {x: $x, axis: 1}}
    outputs: {a: $total, b: $changed, c: $sums}
"""


@pytest.mark.slow
def test_an_edit_builds_only_the_kernels_that_it_changes(cpu):
    if not is_pocl(cpu._native):
        pytest.skip("needs PoCL, whose cache shows what was built")
    env = os.environ | {"XDG_CACHE_HOME": str(Path("cache").absolute())}

    def built(text):
        command("run-workflow", write(text), "--device", "cpu", env=env)
        libraries = [each.read_bytes() for each in Path("cache/clflow").glob("libraries/*")]
        functions = sum(len(set(re.findall(rb"k_[0-9a-f]{20}_items", each))) for each in libraries)
        return functions + len(list(Path("cache").rglob("k_*.so")))

    assert built(FLOW) == 3
    assert built(FLOW.replace("total", "renamed")) == 3
    assert built(FLOW.replace("Neg", "Abs")) == 4
    assert np.load("out/b.npy").tolist() == [[1, 2], [3, 4]] and np.load("out/c.npy").tolist() == [[1, -1], [3, 7]]


@pytest.fixture
def index():
    return ProgramIndex("device", Path("cache"))


def test_few_programs_are_loaded_however_many_edits_there_were(index):
    index.add("large", ["a", "b", "c"])
    edits = [f"edit{number}" for number in range(8)]
    for name in edits:
        index.add(name, [name])
    assert index.covering(["b", "edit3", "c", "new"]) == ["large", "edit3"]
    assert index.covering(["a", "b", *edits]) == ["large", "edit0", "edit1"]
    index.add("the rest", edits[2:])
    assert index.covering(["a", "b", *edits]) == ["the rest", "large", "edit0", "edit1"]


def test_a_damaged_program_is_a_miss(index):
    index.add("kernel void a() {}", ["a"])
    next(Path("cache").rglob("*.cl")).write_text("kernel void a() { wrong(); }")
    assert index.covering(["a"]) == []


@pytest.mark.slow
def test_explain_prints_the_graph_after_each_rule_that_changed_it():
    def stages(*words):
        printed = command("clflow", "check", "edges", "--explain", "--device", "cpu", *words).stdout
        return re.findall("== After (.*) ==", printed), printed

    usual, printed = stages()
    assert usual[0] == "tracing" and "cpu_separable" in usual and "winograd" not in usual
    assert re.search(r"%\d+: float32 \[600, 960, 1\] = blur\(", printed) and "No problems" in printed
    assert "cpu_separable" not in stages("--without", "cpu_separable")[0]
    assert 'did you mean "winograd"' in command("clflow", "check", "edges", "--without", "winograde", status=2).stderr
