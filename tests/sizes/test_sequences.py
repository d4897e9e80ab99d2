"""A sequence gives the bytes of separate launches, whichever threads run it; and loops run many turns as one."""

import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from clflow.devices import functions
from clflow.devices.building import Builder
from clflow.devices.driver import cl
from clflow.devices.functions import FunctionCache
from clflow.devices.sequence import Sequence
from clflow.devices.stream import Stream
from tests.dataflow.test_loops import parsed
from tests.sizes.test_random_models import CHANNELS, random_model
from tests.support import arrays, assert_same, onnxruntime_outputs, workflow_of

HALVING = """
    halving (float[?] x, int64 most) => (float[?] last, float[?] peaks) {
        go = Constant<value = bool {1}>()
        last, peaks = Loop(most, go, x) <body = step (int64 i, bool c, float[?] v) => (bool d, float[?] w, float p) {
            factor = Constant<value_float = 0.875>()
            one = Constant<value_float = 1.0>()
            w = Mul(v, factor)
            p = ReduceMax<keepdims = 0>(w)
            d = Greater(p, one)
        }>
    }
"""
COUNTING = {f"k_{number}": f"ITEMS(k_{number}_items, POINTER(global int *, 0)[ID0] = {number})" for number in range(12)}


@pytest.fixture
def cpu(cpu):
    return cpu if cpu._verdict.sequences else pytest.skip("needs a device that runs sequences")


@pytest.fixture
def submitted(monkeypatch):
    tables, usual = [], Sequence._launch
    monkeypatch.setattr(Sequence, "_launch", lambda *arguments: tables.append(1) or usual(*arguments))
    return tables


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [(3, 7), (183, 181)])
def test_alone_shared_or_launched_one_by_one(seed, size, cpu, monkeypatch):
    workflow = workflow_of(random_model(seed))
    x = {"x": np.random.default_rng(0).standard_normal((*size, CHANNELS), "f")}
    separate = arrays(workflow.compile(cpu, profile=True).run(x))
    executable = workflow.compile(cpu)
    results = [arrays(executable.run(x)) for _ in range(8)]
    monkeypatch.setattr(Stream, "_is_idle", lambda *_: False)
    for each in [*results, arrays(executable.run(x))]:
        assert all(each[name].tobytes() == separate[name].tobytes() for name in separate)


def test_more_sequences_than_cores_do_not_wait_for_each_other(cpu):
    workflow, x = workflow_of(random_model(0)), {"x": np.ones((183, 181, CHANNELS), "f")}
    expected = arrays(workflow.compile(cpu).run(x))

    def repeated(_):
        executable = workflow.compile(cpu)
        return [arrays(executable.run(x)) for _ in range(5)][-1]

    with ThreadPoolExecutor(6) as pool:
        for found in pool.map(repeated, range(6)):
            assert_same(found, expected)


@pytest.mark.parametrize("length", [5, 30_000])
def test_a_loop_ends_at_its_condition_or_its_count_in_few_launches(length, cpu, submitted):
    model = parsed(HALVING)
    executable = workflow_of(model).compile(cpu)
    for turns, most in [(9, 500), (33, 500), (34, 500), (300, 500), (300, 32), (300, 33), (1, 500), (300, 7)]:
        inputs = {"x": np.linspace(0, 0.875 ** (0.5 - turns), length, dtype="f"), "most": np.array(most)}
        submitted.clear()
        found = arrays(executable.run(inputs))
        assert_same(found, onnxruntime_outputs(model, inputs))
        assert len(found["peaks"]) == min(turns, most) and len(submitted) < 16


@pytest.mark.slow
@pytest.mark.parametrize("helpers_work", [True, False])
def test_many_kernels_are_built_by_several_processes(helpers_work, cpu, monkeypatch):
    started, usual = [], subprocess.Popen

    def start(command, **options):
        started.append(command)
        return usual(command if helpers_work else ["false"], **options)

    monkeypatch.setattr(cpu, "_cores", 2)
    monkeypatch.setattr(functions, "_START_LENGTH", 0)
    monkeypatch.setattr(functions, "_LEAST_SHARE", 5)
    monkeypatch.setattr(subprocess, "Popen", start)
    builder = Builder(cpu, cl.Context([cpu._native]))
    first, later = (FunctionCache(builder, Path.cwd()) for _ in range(2))
    first.build("", first.unbuilt({"": COUNTING})[""])
    assert len(started) == 1 and len(list(Path("libraries").iterdir())) == 2
    assert later.unbuilt({"": COUNTING}) == {}
    for cache in (first, later):
        for number, name in enumerate(COUNTING):
            found = np.zeros(2, np.int32)
            step = np.array([0, 0, 0, 2, 1, 1, found.ctypes.data])
            ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(cache.addresses[name])(step.ctypes.data, 0, 2)
            assert found.tolist() == [number] * 2
