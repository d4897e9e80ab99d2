"""The commands, as real processes."""

import io
import json
import os
import secrets
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pyopencl as cl
import pytest
from rich.console import Console

from clflow.app.cli import waiting
from clflow.devices import Device
from clflow.devices.building import Builder
from tests.app import forked
from tests.dataflow.test_models import small_model
from tests.dataflow.test_segments import POSITIVES
from tests.support import PHOTOS, files_in, run_op, write

pytestmark = pytest.mark.slow

BIN = Path(sys.executable).parent
CHECKOUT = Path(__file__).parents[2]


def command(name, *words, status=0, **options):
    """With options for `subprocess.run`, it starts from nothing; without, its imports have been done."""
    if options or name == "python":
        ended = subprocess.run([BIN / name, *words], capture_output=True, text=True, **options)
    else:
        ended = forked.run(name, words)
    assert ended.returncode == status, ended.stderr
    assert ("Traceback" in ended.stderr) == ("--debug" in words)
    return ended


def test_the_example_runs_with_no_arguments(device):
    ended = command("run-workflow", "edges")
    assert ended.stdout == "" and "Wrote out/parts-edges.png" in ended.stderr and device.full_name in ended.stderr
    assert Path("out/parts-edges.png").stat().st_size > 10_000


def test_a_folder_with_a_bad_file_exits_1_and_lists_it(device):
    folder = Path("mes photos [été] 写真")
    folder.mkdir()
    for name in ("coins.png", "page.png"):
        shutil.copy(PHOTOS / name, folder)
    for name in ("empty [red].png", "notes.txt"):
        (folder / name).touch()
    ended = command(
        "clflow", "run", "edges", f"photo={folder}", "--out", "a/b c", "--save", "slope.dx", "--json", status=1
    )
    summary = json.loads(ended.stdout)
    assert (summary["done"], summary["skipped"], summary["devices"]) == (2, 1, [f"{device} {device.full_name}"])
    assert summary["failed"] == [{"item": "empty [red].png", "node": "read", "error": "empty [red].png is empty"}]
    assert "empty [red].png failed" in ended.stderr and summary["seconds"] > 0
    assert list(files_in("a/b c")) == [
        "coins-edges.png",
        "coins.slope.dx.npy",
        "page-edges.png",
        "page.slope.dx.npy",
    ]
    command("run-workflow", "edges", f"photo={folder}", "--fail-fast", status=1)
    assert list(files_in("out")) == ["coins-edges.png"]


@pytest.mark.parametrize("value", ["x.npy", "[[1, -2, 3]]", "{dtype: float32, shape: [1, 3], values: [1, -2, 3]}"])
def test_a_model_runs_directly_and_saves_its_outputs(value):
    onnx.save(small_model(), "Small.ONNX", "protobuf")
    np.save("x.npy", np.float32([[1, -2, 3]]))
    command("run-workflow", "Small.ONNX", f"in put={value}", "--save", "w", "/layer/product")
    assert {path.name: np.load(path).max() for path in Path("out").iterdir()} == {
        "Out.0.npy": 2,
        "_layer_product.npy": 2,
        "w.npy": 1,
    }


def test_paths_in_the_file_start_beside_it_and_typed_ones_at_the_working_directory():
    write(
        """
        inputs: {other: {type: path}}
        nodes:
          a: {op: io.ReadTensor, with: {path: x.npy}}
          b: {op: io.ReadTensor, with: {path: $other}}
          difference: {op: Sub, with: {A: $a, B: $b}}
        outputs: {y: $difference}
        """,
        "else where/flow.yaml",
    )
    np.save("else where/x.npy", 10)
    np.save("x.npy", 1)
    command("run-workflow", "else where/flow.yaml", "other=x.npy")
    assert np.load("out/y.npy") == 9


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["egdes"], 'did you mean "edges"'),
        (["gone.yaml"], "gone.yaml does not exist"),
        (["edges", "photo=gone.png"], "gone.png does not exist"),
        (["edges", "photo=."], "there are no pictures in"),
        (["edges", "sigam=1"], 'did you mean "sigma"'),
        (["edges", "sigma=2,5"], "decimal point"),
        (["edges", "sigma=99"], "above the maximum, 20"),
        (["edges", "sigma", "=", "2"], "not NAME=VALUE"),
        (["edges", "--device", "gpu:99"], "cpu:0"),
        (["edges", "--mode", "tsak"], 'did you mean "task"'),
        (["edges", "--save", "smoth"], 'did you mean "smooth"'),
        (["edges", "--save", "smoth", "--debug"], "WorkflowError"),
        (["edges", "--profile", "photo=a.png"], "ends in .json"),
    ],
)
def test_wrong_arguments_exit_2_and_nothing_runs(words, message):
    assert message in command("run-workflow", *words, status=2).stderr
    assert not Path("out").exists()


def test_an_error_reads_file_line_node_and_cause():
    Path("edges.yaml").write_text((CHECKOUT / "workflows/edges.yaml").read_text().replace("sigma: $", "sigam: $"))
    expected = 'edges.yaml:12: smooth: image.GaussianBlur has no port "sigam"; did you mean "sigma"?\n'
    assert command("run-workflow", "edges.yaml", status=2).stderr == expected
    assert command("clflow", "check", "edges.yaml", status=2).stderr == expected


def test_profile_prints_each_nodes_time_and_writes_a_trace():
    lines = command("run-workflow", "edges", "--profile", "t/trace.json").stderr.splitlines()
    milliseconds, rate = next(line for line in lines if line.startswith("smooth")).split()[3:5]
    assert "GFLOP/s" in lines[0] and float(milliseconds) > 0 and float(rate) > 0
    assert any(event["name"] == "smooth" for event in json.loads(Path("t/trace.json").read_text())["traceEvents"])


def test_check_shows_assumed_and_unknown_shapes():
    shown = command(
        "clflow", "check", write(POSITIVES.replace("type: tensor", "type: tensor, shape: [n]").replace("[n]", "[n, m]"))
    ).stdout
    rows = {line.split()[0]: line for line in shown.splitlines() if line.strip()}
    assert "float32 [1, m]" in rows["doubled"] and " ? " in rows["picked"] and "x: float32 [1, 64]" in rows["Assumed"]


def test_listings(cpu):
    listed = {each["id"]: each for each in json.loads(command("clflow", "devices", "--json").stdout)}[str(cpu)]
    assert (listed["engine"], listed["valid"], listed["can_infer"], listed["can_train"]) == (
        cpu.engine,
        True,
        True,
        False,
    )
    assert cpu.name in command("clflow", "devices").stdout
    assert "image.Sobel" in command("clflow", "ops").stdout
    assert "magnitude, dx, dy" in command("clflow", "ops", "IMAGE.sobel").stdout
    assert "Mark the edges" in command("clflow", "examples").stdout


def test_with_no_device_it_says_how_to_get_one():
    environment = os.environ | {"OCL_ICD_VENDORS": "/nonexistent"}
    assert "pocl-opencl-icd" in command("clflow", "devices", status=1, env=environment).stderr
    assert "pocl-opencl-icd" in command("run-workflow", "edges", status=2, env=environment).stderr


def test_help_loads_neither_onnx_nor_opencl():
    ended = command("run-workflow", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "--save" in ended.stdout and "typer" in ended.stderr
    assert "onnx" not in ended.stderr and "pyopencl" not in ended.stderr


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    shutil.copytree(CHECKOUT, "source", ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "out", "tests"))
    pip = ["-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--target", "site", "./source"]
    command("python", *pip)
    shutil.rmtree("source")
    # -S leaves out the .pth file that points at the checkout; the dependencies are named by hand.
    paths = os.pathsep.join([str(tmp_path / "site"), str(Path(np.__file__).parents[1])])
    ended = command("python", "-S", "site/bin/run-workflow", "edges", env=os.environ | {"PYTHONPATH": paths})
    assert "Wrote out/parts-edges.png" in ended.stderr


@pytest.mark.parametrize("words", [["run-workflow"], ["clflow"], ["clflow", "compare"]], ids=" ".join)
def test_help_shows_no_python_types(words):
    assert "<" not in command(*words, "--help").stdout


def test_a_long_wait_says_what_it_is_for(monkeypatch, cpu):
    class Screen(io.StringIO):
        def write(self, text):
            super().write(text)
            if "Building 1 kernel" in self.getvalue():
                shown.set()

    def slow_build(*arguments):
        assert shown.wait(60)
        return usual_build(*arguments)

    usual_build = Builder.program
    monkeypatch.setattr(Builder, "program", slow_build)
    monkeypatch.setattr(waiting, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(waiting, "_PIPED_PATIENCE_SECONDS", 0)
    for is_terminal in (True, False):
        shown, fresh = threading.Event(), Device.from_context(cl.Context([cpu._native]))
        fresh._context().kernels.builder.options = (f"-DUNSEEN={secrets.randbits(32)}",)
        with waiting.showing_waits(Console(file=Screen(), force_terminal=is_terminal, _environ={"TERM": "xterm"})):
            assert run_op("Neg", {"device": fresh}, X=np.float32([1])) == -1
