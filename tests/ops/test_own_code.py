"""Users' kernels and plugins, and the permission that they need."""

import sys
from pathlib import Path

import numpy as np
import pytest

from clflow.dataflow import RunError, Workflow, WorkflowError
from clflow.ops.declare import registry
from tests.support import arrays, load, write

X = np.arange(12, dtype=np.float32).reshape(3, 4)
KERNEL = """
    inputs: {x: {type: tensor}}
    nodes:
      own:
        op: opencl.Kernel
        with:
          outputs: {y: {like: $x}, odd: {dtype: int32, shape: [2]}}
          source: |
            kernel void scale(global float *x, float by, global int *odd, global float *y) {
                int i = get_global_id(0) * get_global_size(1) + get_global_id(1);
                atomic_inc(odd + ((int)x[i] % 3 == 0));
                y[i] = x[i] *= by;
            }
        args: {x: $x, by: 2.5}
      less: {op: Sub, with: {A: $own.y, B: $x}}
    outputs: {less: $less, odd: $own.odd}
"""
PLUGIN = """
from typing import NamedTuple
from pathlib import Path
import numpy as np
from numpy.typing import NDArray
from clflow.ops import Value, call, op

Path("loaded").touch()

class Parts(NamedTuple):
    large: np.ndarray
    rows: dict

@op("my.Pick")
def pick(x: NDArray[np.float32], least: float = 1.0) -> Parts:
    x -= 1
    return Parts(x[x >= least], {"root": np.float32([1 / int(x.max())]), "word": ["hi"]})

@op("my.Square")
def square(x: Value, plus=0.0) -> Value:
    source = "kernel void k(global const float *a, global float *b) { int i = get_global_id(0); b[i] = a[i] * a[i]; }"
    squared = call("opencl.Kernel", source=source, outputs={"b": {"like": x}}, args=[x])
    return call("Add", A=squared, B=plus)
"""
USES_PLUGIN = """
    plugins: [mine.py]
    inputs: {x: {type: tensor}}
    nodes:
      picked: {op: my.Pick, with: {x: $x, least: 8}}
      squared: {op: my.square, with: {x: $picked, plus: 0.5}}
    outputs: {y: $squared, word: $picked.rows.word}
"""


@pytest.mark.parametrize("args", ["{x: $x, by: 2.5}", "[$x, 2.5]"])
def test_a_kernel_has_several_outputs_that_start_as_zeros_and_cannot_change_its_input(args, family):
    executable = load(KERNEL.replace("{x: $x, by: 2.5}", args)).compile(**family, allow_code=True)
    for _ in range(3):
        outputs = arrays(executable.run({"x": X}))
        np.testing.assert_array_equal(outputs["less"], 1.5 * np.arange(12).reshape(3, 4))
        assert outputs["odd"].tolist() == [8, 4]


def test_a_kernel_runs_clean_on_oclgrind(oclgrind, capfd):
    assert load(KERNEL).compile(oclgrind, allow_code=True).run({"x": X})["odd"].numpy().tolist() == [8, 4]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("*= by;", "*= bye;", r"flow.yaml:12: own: the kernel does not build: .*'bye'.*\n    y\[i\] = x\[i\] \*= bye;"),
        ("global float *x", "global const uchar *q, global float *x", 'needs a value for "q"'),
        ("global float *x", "global int *x", r'"x" is a int\*, and its tensor is float32'),
        ("by: 2.5", "bi: 2.5", 'no parameter "bi"'),
        ("{dtype: int32, shape: [2]}", "{dtype: int32}", "odd needs {dtype, shape}"),
        ("{dtype: int32, shape", "{dtype: uint8, shape", '"odd" is a int'),
        ("          source", "          local_size: [2, 2]\n          source", r"\[2, 2\] do not divide \[3, 4\]"),
    ],
)
def test_a_kernels_faults_are_named(old, new, message):
    with pytest.raises(WorkflowError, match=message):
        load(KERNEL.replace(old, new)).compile(allow_code=True).run({"x": X})


def test_a_build_error_in_a_file_points_at_its_line():
    Path("k.cl").write_text("// doubles\nkernel void k(global float *y) {\n    y[0] = 1\n}\n")
    workflow = load("nodes: {own: {op: opencl.Kernel, with: {path: k.cl, outputs: {y: {dtype: float32, shape: 1}}}}}")
    with pytest.raises(WorkflowError, match=r"^k.cl:3: own: the kernel does not build: expected ';'"):
        workflow.compile(allow_code=True).run()


def test_a_plugins_host_and_device_ops(family):
    Path("mine.py").write_text(PLUGIN)
    executable = load(USES_PLUGIN).compile(**family, allow_code=True)
    for x, expected in [(X, [64.5, 81.5, 100.5]), (X - 2, [64.5]), (X - 5, [])]:
        outputs = arrays(executable.run({"x": x}))
        assert (outputs["y"].tolist(), outputs["word"].tolist()) == (expected, ["hi"])
    assert {node.name: node.device for node in executable.report()}["picked"] == "host"
    with pytest.raises(RunError, match=r"^mine.py:17: picked: ZeroDivisionError"):
        executable.run({"x": np.ones(2, np.float32)})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Parts(NamedTuple):", "class Parts(NamedTuple)", "mine.py:10: plugins: SyntaxError"),
        ("import numpy as np", "import nothing_like_it", "mine.py:4: plugins: ModuleNotFoundError"),
        ('"my.Pick"', '"image.gray"', "one of clflow's own ops"),
        ("B=plus", "C=plus", 'mine.py:23: squared: Add has no port "C"'),
    ],
)
def test_a_plugins_faults_point_at_its_line(old, new, message):
    Path("mine.py").write_text(PLUGIN.replace(old, new))
    with pytest.raises((WorkflowError, RunError), match=message):
        load(USES_PLUGIN).compile(allow_code=True).run({"x": X})


@pytest.mark.parametrize("text", [KERNEL, USES_PLUGIN], ids=["kernel", "plugin"])
def test_code_runs_only_when_allowed_and_so_in_a_subflows_file(text):
    Path("mine.py").write_text(PLUGIN)
    outer = load(f"""
        inputs: {{x: {{type: tensor}}}}
        nodes: {{inner: {{op: flow.Subflow, with: {{body: {write(text, "inner.yaml")}}}, args: [$x]}}}}
        outputs: {{y: $inner}}
    """)
    for workflow in (Workflow.load("inner.yaml"), outer):
        with pytest.raises(WorkflowError, match=r"^inner.yaml:\d+: .* runs code; .* --allow-code"):
            workflow.compile().run({"x": X})
    assert not Path("loaded").exists()
    assert outer.compile(allow_code=True).run({"x": X})["y"].numpy().any()


def test_an_installed_package_offers_ops_through_an_entry_point(monkeypatch, tmp_path):
    Path("acme_ops-1.dist-info").mkdir()
    Path("acme_ops-1.dist-info/METADATA").write_text("Name: acme-ops\nVersion: 1\n")
    Path("acme_ops-1.dist-info/entry_points.txt").write_text("[clflow.ops]\nacme = acme_ops\n")
    Path("acme_ops.py").write_text('from clflow.ops import op\n\n@op("acme.Flip")\ndef flip(x):\n    return x[::-1]\n')
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    registry.installed_ops.cache_clear()
    workflow = load("nodes: {flip: {op: acme.Flip, with: {x: [1, 2]}}}\noutputs: {y: $flip}")
    assert workflow.compile().run()["y"].numpy().tolist() == [2, 1]
