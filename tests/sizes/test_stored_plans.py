"""Plans on disk spare a later start its work. One that is stale, damaged or foreign is a miss, never a result."""

import os
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from clflow.dataflow import Workflow, cache_files
from tests.app.test_commands import command
from tests.support import arrays, assert_same, model_of, onnxruntime_outputs, plans_made, write

X = {"x": np.random.default_rng(0).standard_normal((9, 96), "f")}


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch):
    monkeypatch.setattr(cache_files, "FOLDER", Path("plans").absolute())


def save(seed=0, **options):
    """Long enough, and with weights large enough, to be worth keeping."""
    weights = {f"w{n}": np.random.default_rng([seed, n]).standard_normal((96, 96), "f") / 8 for n in range(10)}
    nodes = [helper.make_node("MatMul", [f"y{n - 1}" if n else "x", f"w{n}"], [f"y{n}"]) for n in range(10)]
    Path("weights.bin").unlink(missing_ok=True)
    onnx.save(model_of(nodes, X, ["y9"], weights), "model.onnx", location="weights.bin", **options)


def started(device, inputs=X, file="model.onnx", tolerance=1e-5, **options):
    """The count of plans that a new executable makes, on the way to the right result."""
    with Workflow.load(file).compile(device, **options) as executable:
        assert_same(arrays(executable.run(inputs)), onnxruntime_outputs("model.onnx", inputs), tolerance)
        return plans_made(executable)


def stored():
    return sorted(path for path in cache_files.FOLDER.rglob("*") if path.is_file())


def test_a_second_start_makes_no_plan_even_at_another_size(family):
    save()
    assert [started(inputs={"x": X["x"][:rows]}, **family) for rows in (9, 9, 8, 1, 1)] == [1, 0, 0, 1, 0]


def test_a_stored_plan_can_still_be_reported(cpu):
    save()
    reports = []
    for _ in range(2):
        with Workflow.load("model.onnx").compile(cpu) as executable:
            executable.run(X)
            reports.append(executable.report())
    assert reports[0] == reports[1] and reports[0][0].flops


@pytest.mark.parametrize("external", [False, True])
def test_a_changed_model_is_a_miss(cpu, external):
    save(save_as_external_data=external)
    started(cpu)
    before = {path: path.stat() for path in Path().glob("*.*")}
    model = Path("model.onnx").read_bytes()
    save(1, save_as_external_data=external)
    assert (Path("model.onnx").read_bytes() == model) == external
    for path, status in before.items():  # as a copy that keeps dates leaves them
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert started(cpu) == 1


def test_a_changed_model_inside_a_workflow_is_a_miss(cpu):
    flow = write("""
        inputs: {x: {type: tensor}}
        nodes: {net: {op: onnx.Model, with: {path: model.onnx}, args: [$x]}}
        outputs: {y9: $net}
    """)
    save()
    assert [started(cpu, file=flow), started(cpu, file=flow)] == [1, 0]
    save(1)
    assert started(cpu, file=flow) == 1


def test_other_settings_code_and_devices_are_misses(cpu, twin, monkeypatch):
    save()
    started(cpu)
    assert started(cpu, precision="float16", tolerance=1e-2) == started(cpu, optimize=False) == 1
    assert started(cpu, _family="gpu") == started(twin) == 1
    monkeypatch.setattr(cache_files, "code_identity", lambda: "another version")
    assert started(cpu) == 1


def test_any_damage_is_a_miss(cpu):
    save()
    started(cpu)
    chance = random.Random(0)

    def flipped(data):
        place = chance.randrange(len(data))
        return data[:place] + bytes([data[place] ^ 1 << chance.randrange(8)]) + data[place + 1 :]

    damages = [flipped, lambda data: data[: chance.randrange(len(data))], lambda data: bytes(len(data))]
    damages += [lambda _: b"", lambda data: next(x.read_bytes() for x in stored() if x.read_bytes() != data)]
    for damage in damages:
        for ending in (".whole", ".weights"):
            path = chance.choice([each for each in stored() if each.suffix == ending])
            damaged = damage(path.read_bytes())
            path.unlink()
            path.write_bytes(damaged)
            assert [started(cpu), started(cpu)] == [1, 0]


def test_a_cache_that_cannot_be_written_changes_nothing(cpu):
    save()
    cache_files.FOLDER.write_text("in the way")
    assert [started(cpu), started(cpu)] == [1, 1]


def test_the_oldest_files_go_when_the_cache_is_full(monkeypatch):
    monkeypatch.setattr(cache_files, "MOST_BYTES", 35_000)
    for number, name in enumerate("abcde"):
        cache_files.save(name, bytes(10_000))
        os.utime(cache_files.FOLDER / name, (number, number))
    assert cache_files.load("a").size == 10_000
    cache_files.trim()
    assert [path.name for path in stored()] == ["a", "d", "e"]


@pytest.mark.slow
def test_a_second_start_of_a_model_imports_neither_onnx_nor_the_tracer():
    save()
    np.save("x.npy", X["x"])

    def imported():
        shutil.rmtree("out", ignore_errors=True)
        words = ["-X", "importtime", Path(sys.executable).with_name("run-workflow"), "model.onnx", "x=x.npy"]
        names = {line.split("|")[-1].strip() for line in command("python", *words).stderr.splitlines()}
        assert_same({"y9": np.load(next(Path("out").glob("*.npy")))}, onnxruntime_outputs("model.onnx", X))
        return names & {"onnx", "typer", "clflow.dataflow.compiler.tracing.trace"}

    assert [len(imported()), len(imported())] == [2, 0]
    save(1)
    assert len(imported()) == 2
