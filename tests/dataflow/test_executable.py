"""Replay, memory, reports and the profile."""

import gc
import json
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

from clflow.dataflow import RunError, WorkflowError
from clflow.dataflow.runtime import cache
from clflow.devices import Device, Tensor
from tests.support import arrays, first_plan, kernels_built, load, plans_made, relative_error, stalled

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.standard_normal((16, 8, 3, 3), np.float32)
X = RANDOM.standard_normal((1, 8, 20, 24), np.float32)


@pytest.fixture
def network():
    np.save("w.npy", WEIGHTS)
    return load("""
        inputs: {x: {type: tensor, dtype: float32, shape: [batch, 8, height, width]}}
        nodes:
          weights: {op: io.ReadTensor, with: {path: w.npy}}
          conv: {op: Conv, with: {X: $x, W: $weights, pads: [1, 1, 1, 1]}}
          relu: {op: Relu, with: {X: $conv}}
          high: {op: GlobalMaxPool, with: {X: $relu}}
          mean: {op: GlobalAveragePool, with: {X: $relu}}
          both: {op: Concat, with: {inputs: [$high, $mean], axis: 1}}
          odds: {op: Softmax, with: {input: $both, axis: 1}}
        outputs: {odds: $odds}
    """)


@pytest.fixture
def own(cpu):
    return Device.from_context(cl.Context([cpu._native]))


def conv(x):
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("nchwyx,mcyx->nmhw", patches, WEIGHTS)


def test_keep_exposes_a_fused_value(network):
    outputs = arrays(network.compile(keep=["conv", "relu.Y"]).run({"x": X}))
    assert list(outputs) == ["odds", "conv", "relu.Y"]
    assert relative_error(outputs["conv"], conv(X)) < 1e-6
    np.testing.assert_array_equal(outputs["relu.Y"], np.maximum(outputs["conv"], 0))


def test_keeping_what_is_not_there_is_an_error(network):
    with pytest.raises(WorkflowError, match=r'no value "cnov" to keep; did you mean "conv"'):
        network.compile(keep=["cnov"]).run({"x": X})


def test_results_stay_valid_and_the_callers_array_is_free_at_once(network):
    executable, buffer = network.compile(keep=["conv"]), X.copy()
    results = []
    for scale in range(1, 6):
        buffer[:] = X * scale
        results.append(executable.run({"x": buffer})["conv"])
        buffer[:] = np.nan
    executable.close()
    assert all(relative_error(result, conv(X * scale)) < 1e-6 for scale, result in enumerate(results, 1))


def test_an_input_returned_as_it_is_does_not_alias_the_callers_array():
    array = np.float32([1, 2])
    result = load("inputs: {x: {type: tensor}}\noutputs: {y: $x}").compile().run({"x": array})["y"]
    array[:] = 0
    assert result.numpy().tolist() == [1, 2]


def test_a_run_on_tensors_waits_for_nothing(network, cpu):
    executable, x = network.compile(cpu, mode="sequential"), Tensor(X, cpu)
    expected = executable.run({"x": x})["odds"].numpy()
    with stalled(executable._engine.resources.streams[cpu, 0]):
        result = executable.run({"x": x})["odds"]
        assert not result._buffer.written.done
    np.testing.assert_array_equal(result, expected)


def test_a_tensor_from_another_platform_is_taken(network, cpu, foreign):
    executable = network.compile(cpu)
    np.testing.assert_array_equal(executable.run({"x": Tensor(X, foreign)})["odds"], executable.run({"x": X})["odds"])


def test_new_shapes_reuse_the_plan_its_kernels_and_packed_weights(network, own):
    executable = network.compile(own, keep=["conv"])
    executable.run({"x": X})
    built, constants = kernels_built(own), dict(own._context().invariants)
    for height in range(21, 60):
        x = RANDOM.standard_normal((1, 8, height, 31), np.float32)
        assert relative_error(executable.run({"x": x})["conv"], conv(x)) < 1e-6
    assert kernels_built(own) == built
    assert constants and dict(own._context().invariants) == constants
    assert plans_made(executable) == 1


def test_the_plans_that_are_kept_are_limited(monkeypatch):
    monkeypatch.setattr(cache, "_SPARE_BYTES", 0)
    executable = load("""
        inputs: {x: {type: tensor}, gain: {type: int}}
        nodes: {y: {op: Mul, with: {A: $x, B: $gain}}}
        outputs: {y: $y}
    """).compile()
    for gain in [*range(2, 42), 2]:
        assert executable.run({"x": np.float32([1, 2]), "gain": gain})["y"].numpy().tolist() == [gain, 2 * gain]
    assert len(executable._engine._segments.cached) == 32


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.parametrize("read", [True, False])
def test_a_thousand_replays_do_not_grow_memory(network, own, read):
    executable = network.compile(own, keep=["conv"])

    def replay(times):
        for _ in range(times):
            outputs = executable.run({"x": X})
            if read:
                arrays(outputs)
        arrays(outputs)
        return own.memory_used, resident_bytes(), sys.getallocatedblocks()

    before, after = replay(200), replay(1000)
    assert after[0] - before[0] <= 2 * 40_000  # at most two more sets of outputs can be in flight
    assert after[1] - before[1] < 1 << 20
    assert after[2] - before[2] < 1000  # not one Python object for each replay


def test_closing_frees_all_its_memory(network, own):
    with network.compile(own) as executable:
        executable.run({"x": X})
        assert own.memory_used > WEIGHTS.nbytes
    assert own.memory_used == 0
    with pytest.raises(ValueError, match="closed"):
        executable.run({"x": X})


def test_out_of_memory_is_an_error_and_a_smaller_job_runs(network, own):
    own.memory_budget, executable = 1 << 20, network.compile(own)
    with pytest.raises(RunError, match="out of memory"):
        executable.run({"x": np.zeros((1, 8, 200, 200), np.float32)})
    for height in range(60, 70):  # each fits only once earlier plans have made way
        assert executable.run({"x": np.ones((1, 8, height, 64), np.float32)})["odds"].numpy().sum() == pytest.approx(1)


def test_threads_may_share_an_executable(network):
    executable = network.compile(keep=["conv"])
    with ThreadPoolExecutor(4) as pool:
        errors = pool.map(
            lambda scale: relative_error(executable.run({"x": X * scale})["conv"], conv(X * scale)), range(1, 60)
        )
        assert max(errors) < 1e-6


def test_float16_halves_storage_and_keeps_float32_outputs(network, family):
    exact, halved = (network.compile(**family, precision=name, keep=["mean"]) for name in ("float32", "float16"))
    expected, actual = (each.run({"x": X})["mean"].numpy() for each in (exact, halved))
    assert actual.dtype == np.float32 and 0 < relative_error(actual, expected) < 1e-3
    assert halved.report()[1].workspace < 0.6 * exact.report()[1].workspace


def test_every_node_reports_itself(network, cpu):
    executable = network.compile(cpu, _family="gpu")
    executable.run({"x": X})
    nodes = {node.name: node for node in executable.report()}
    relu, weights_packed = nodes["relu"].outputs["Y"], 16 * 8 * 9 * 4
    assert (relu.dtype, relu.shape, relu.layout) == (np.float32, (1, 16, 20, 24), (0, 2, 3, 1))
    assert (nodes["conv"].flops, nodes["conv"].workspace) == (2 * 20 * 24 * 16 * 8 * 9, weights_packed)
    assert (nodes["conv"].device, nodes["conv"].precision, nodes["weights"].device) == (str(cpu), "float32", "host")
    assert nodes["relu"].fused_into == "conv" and nodes["conv"].outputs["Y"].layout is None


@pytest.mark.parametrize(("without", "kernels"), [((), 7), (["fuse"], 21)])
def test_fusing_leaves_few_kernels(network, without, kernels):
    executable = network.compile(_without=without)
    executable.run({"x": X})
    assert len(first_plan(executable).steps) == kernels


def test_buffers_are_reused_and_in_place():
    chain = "".join(f"  n{step + 1}: {{op: Tanh, with: {{input: $n{step}}}}}\n" for step in range(9))
    workflow = load(f"inputs: {{n0: {{type: tensor}}}}\nnodes:\n{chain}outputs: {{y: $n9}}")
    counts = []
    for without in (["fuse"], ["fuse", "reuse_buffers"]):
        executable = workflow.compile(_without=without)
        executable.run({"n0": X})
        counts.append(len(set(first_plan(executable).schedule.scratch.values())))
    assert counts == [1, 8]


def test_the_profile_has_times_and_a_track_for_each_stream(network, device):
    executable = network.compile(device, mode="task", profile=True, keep=["high", "mean"])
    executable.run({"x": X})
    executable.write_trace("trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    slices = {event["name"]: event for event in events if event["ph"] == "X"}
    tracks = {(event["pid"], event["tid"]) for event in events if event["name"] == "thread_name"}
    assert {(event["pid"], event["tid"]) for event in slices.values()} == tracks and len(tracks) == 2
    assert slices["high"]["ts"] >= slices["conv"]["ts"] + slices["conv"]["dur"] - 1
    assert next(node for node in executable.report() if node.name == "conv").seconds > 0


def test_an_index_out_of_range_is_an_error_that_names_the_node(family):
    executable = load("""
        inputs: {i: {type: tensor}}
        nodes: {pick: {op: Gather, with: {data: [1.5, 2.5], indices: $i}}}
        outputs: {y: $pick}
    """).compile(**family)
    for wild in (2, -3, 2**40):
        with pytest.raises(RunError, match="pick: an index is outside the range -2 to 1"):
            executable.run({"i": [0, wild]})["y"].numpy()
    assert executable.run({"i": [0, -1]})["y"].numpy().tolist() == [1.5, 2.5]


def test_inputs_are_checked(network):
    executable = network.compile()
    with pytest.warns(UserWarning, match="x: cast from float64 to float32"):
        executable.run({"x": X.astype(np.float64)})
    for inputs, message in [
        ({}, "x: this tensor input needs a value"),
        ({"x": X, "xx": X}, 'no input "xx"; did you mean "x"'),
        ({"x": X[0]}, r"expected the shape \[batch, 8, height, width\], not \[8, 20, 24\]"),
        ({"x": X.astype(np.float64) * 1e300}, "do not survive"),
    ]:
        with pytest.raises(WorkflowError, match=message):
            executable.run(inputs)


def test_one_kernel_may_run_on_two_streams_with_grids_of_different_widths(cpu):
    """Debian's PoCL 3.1 aborts if they overlap."""
    executable = load("""
        inputs: {a: {type: tensor}, b: {type: tensor}}
        nodes: {first: {op: Tanh, with: {input: $a}}, second: {op: Tanh, with: {input: $b}}}
        outputs: {a: $first, b: $second}
    """).compile(cpu, mode="task", _family="gpu")
    inputs = {"a": np.ones(1000, np.float32), "b": np.ones(100_000, np.float32)}
    for _ in range(200):
        outputs = executable.run(inputs)
        assert outputs["a"].numpy()[-1] == outputs["b"].numpy()[-1] == pytest.approx(np.tanh(1))
