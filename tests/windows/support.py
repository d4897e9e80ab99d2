"""The commands and a small job, with none of the oracles, which are not installed under Wine."""

import csv
import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import onnx
import PIL.Image
import pytest
from onnx import helper

SCRIPTS = Path(sys.executable).parent

JOB = """
    nodes:
      read: {op: io.ReadImage, with: {path: in, recursive: true}}
      less: {op: Sub, with: {A: 255, B: $read}}
      peak: {op: ReduceMax, with: {data: $less, keepdims: 0}}
      row:  {op: table.Make, with: {columns: {peak: $peak}}}
      rows: {op: io.WriteTable, with: {table: $row, path: peaks.csv}}
      all:  {op: io.WriteTensor, with: {tensor: $peak, path: peaks.npy}}
      save: {op: io.WriteImage, with: {image: $less, path: "{stem}.png"}}
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """With a space, and letters that the console's code page lacks."""
    (folder := tmp_path / "Prüfung 検査").mkdir()
    monkeypatch.chdir(folder)


def started(name, *words, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([SCRIPTS / name, *words], text=True, errors="replace", **pipes, **options)


def command(name, *words, status=0):
    """All that it printed."""
    with started(name, *words) as process:
        try:
            printed = "".join(process.communicate(timeout=300))
        finally:
            process.kill()
    assert process.returncode == status and "Traceback" not in printed, printed
    return printed


def run(*words, status=0):
    """The summary."""
    return json.JSONDecoder().raw_decode(command("run-workflow", *words, "--json", status=status))[0]


def until(process, condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def write(text, name="flow.yaml"):
    """With Windows' line ends."""
    Path(name).write_text("version: 1\n" + textwrap.dedent(text).lstrip("\n"), "utf-8", newline="\r\n")
    return name


def prepare(count, side=16):
    """The job, with pictures whose every pixel is their number."""
    Path("in").mkdir()
    for number in range(count):
        PIL.Image.new("L", (side, side), number).save(f"in/{number}.png")
    return write(JOB)


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def assert_complete(count):
    peaks = [255 - number for number in range(count)]
    assert rows_of("out/peaks.csv") == [{"item": f"{n}.png", "peak": str(peak)} for n, peak in enumerate(peaks)]
    assert np.load("out/peaks.npy").tolist() == peaks
    assert [np.asarray(PIL.Image.open(f"out/{number}.png")).max() for number in range(count)] == peaks
    assert not any(Path("out").glob("*.part"))


def save_model(weights, outputs=("y",)):
    """Each output is x times the weights, which have a file of their own."""
    nodes = [helper.make_node("MatMul", ["x", "w"], [name]) for name in outputs]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [None, len(weights)])
    results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None]) for name in outputs]
    graph = helper.make_graph(nodes, "product", [x], results, [onnx.numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    Path("model.data").write_bytes(weights.tobytes())
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "model.data")
    model.graph.initializer[0].ClearField("raw_data")
    Path("model.onnx").write_bytes(model.SerializeToString())
    return "model.onnx"
