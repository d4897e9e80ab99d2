"""Seeded random graphs give the same results however they are compiled, and every wait is needed."""

import itertools
import random
import time

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from clflow.dataflow.compiler import schedule
from clflow.dataflow.compiler.settings import PASSES
from tests.support import arrays, first_plan, load, stalled

pytestmark = pytest.mark.slow

SEEDS = st.integers(0, 2**32)


def _softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _conv(x, weights):
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1)]), 3, axis=2)
    return np.einsum("ncwk,mck->nmw", patches, weights)


def random_graph(seed, devices=()):
    """A workflow on three-axis tensors, with NumPy's evaluation of it alongside."""
    chance, numbers = random.Random(seed), np.random.default_rng(seed)
    shape = [chance.choice([1, 2, 3, 5, 8]) for _ in range(3)]
    inputs = {name: numbers.standard_normal(shape).astype(np.float32) for name in ("a", "b")}
    values, nodes = {name: array.astype(np.float64) for name, array in inputs.items()}, {}

    def weights(*sizes):
        return (numbers.standard_normal(sizes) / 2).astype(np.float32)

    def partner(fits):
        return chance.choice([name for name, value in values.items() if fits(value.shape)])

    for number in range(chance.randint(4, 18)):
        name = chance.choice(list(values)[-chance.choice([1, 2, 4, 99]) :])
        x, axis, order = values[name], chance.randrange(3), chance.sample(range(3), 3)
        other = partner(lambda s, x=x: all(p == q or 1 in (p, q) for p, q in zip(s, x.shape, strict=True)))
        joined = partner(lambda s, x=x, axis=axis: np.array_equal(np.delete(s, axis), np.delete(x.shape, axis)))
        matrix, taps, row = (
            weights(x.shape[2], chance.choice([2, 5, 8])),
            weights(5, x.shape[1], 3),
            weights(x.shape[2]),
        )
        picks = numbers.integers(-x.shape[axis], x.shape[axis], 3).tolist()
        sizes = [x.shape[each] for each in order]
        op, ports, value = chance.choice(
            [
                ("Add", {"A": f"${name}", "B": f"${other}"}, x + values[other]),
                ("Sub", {"A": f"${other}", "B": f"${name}"}, values[other] - x),
                ("Max", {"data_0": [f"${name}", f"${other}"]}, np.maximum(x, values[other])),
                ("Mul", {"A": f"${name}", "B": row.tolist()}, x * row),
                ("Tanh", {"input": f"${name}"}, np.tanh(x)),
                ("Relu", {"X": f"${name}"}, np.maximum(x, 0)),
                ("Softmax", {"input": f"${name}", "axis": axis}, _softmax(x, axis)),
                ("ReduceMean", {"data": f"${name}", "axes": [axis]}, x.mean(axis, keepdims=True)),
                ("ReduceMax", {"data": f"${name}", "axes": order[:2]}, x.max(tuple(order[:2]), keepdims=True)),
                ("Transpose", {"data": f"${name}", "perm": order}, x.transpose(order)),
                ("Reshape", {"data": f"${name}", "shape": sizes}, x.reshape(sizes)),
                ("Slice", {"data": f"${name}", "starts": [-1], "ends": [-999], "axes": [axis], "steps": [-2]},
                 x.take(range(x.shape[axis] - 1, -1, -2), axis)),
                ("Gather", {"data": f"${name}", "indices": picks, "axis": axis}, x.take(picks, axis)),
                ("Concat", {"inputs": [f"${name}", f"${joined}"], "axis": axis},
                 np.concatenate([x, values[joined]], axis)),
                ("CumSum", {"x": f"${name}", "axis": axis}, x.cumsum(axis)),
                ("MatMul", {"A": f"${name}", "B": matrix.tolist()}, x @ matrix),
                ("Conv", {"X": f"${name}", "W": taps.tolist(), "pads": [1, 1]}, _conv(x, taps)),
            ]
        )  # fmt: skip
        values[f"n{number}"], nodes[f"n{number}"] = value, {"op": op, "with": ports}
    wanted = {*chance.sample(list(values), 2), *list(nodes)[-2:]}
    for node in nodes.values() if devices else ():
        node["device"] = str(chance.choice(devices))
    document = {
        "inputs": {name: {"type": "tensor"} for name in inputs},
        "nodes": nodes,
        "outputs": {name: f"${name}" for name in sorted(wanted)},
    }
    return load(yaml.safe_dump(document, sort_keys=False)), inputs, {name: values[name] for name in wanted}


def checked_run(workflow, inputs, expected, **options):
    """Runs on other inputs come before and after, unread, so that a missing wait between replays shows too."""
    with workflow.compile(**options) as executable:
        decoy = {name: -array for name, array in inputs.items()}
        outputs = arrays([executable.run(each) for each in (decoy, inputs, decoy)][1])
        assert unordered_conflicts(first_plan(executable)) == []
    for name, value in expected.items():
        np.testing.assert_allclose(outputs[name], value, rtol=1e-4, atol=1e-5 * max(1, np.abs(value).max()))
    return outputs


def unordered_conflicts(plan):
    """Pairs of steps that share a buffer, one of them writing, with no chain of waits and stream order between."""
    timetable, before, tails = plan.schedule, [], {}
    for place, stream in enumerate(timetable.streams):
        direct = {*timetable.waits[place], *([tails[stream]] if stream in tails else [])}
        before.append(direct.union(*(before[each] for each in direct)))
        tails[stream] = place
    written = [timetable.scratch.get(step.target, step.target) for step in plan.steps]
    used = [{timetable.scratch.get(each, each) for each in (*step.reads, step.target)} for step in plan.steps]
    pairs = itertools.combinations(range(len(plan.steps)), 2)
    return [(a, b) for a, b in pairs if (written[a] in used[b] or written[b] in used[a]) and a not in before[b]]


@settings(max_examples=30)
@given(seed=SEEDS)
def test_modes_give_the_same_bytes(device, seed):
    graph = random_graph(seed)
    first, *others = (checked_run(*graph, device=device, mode=mode) for mode in ("sequential", "task", "pipeline"))
    assert all(other[name].tobytes() == first[name].tobytes() for other in others for name in first)


# These graphs give the other rules nothing to do; test_rewrites.py does.
APPLYING = [name for name in PASSES if name not in ("share_weights", "winograd", "cpu_separable", "cpu_strips")]


@pytest.mark.parametrize("without", [PASSES, *([name] for name in APPLYING)], ids="+".join)
@settings(max_examples=10)
@given(seed=SEEDS)
def test_passes_change_only_rounding(device, without, seed):
    checked_run(*random_graph(seed), device=device, _without=without)


@settings(max_examples=20)
@given(seed=SEEDS)
def test_the_gpu_family_agrees(gpu, seed):
    checked_run(*random_graph(seed), device=gpu, _family="gpu")


@settings(max_examples=15)
@given(seed=SEEDS, mode=st.sampled_from(["sequential", "task"]))
def test_spread_over_two_devices(cpu, twin, seed, mode):
    checked_run(*random_graph(seed, [cpu, twin]), mode=mode)


@settings(max_examples=15)
@given(seed=SEEDS, mode=st.sampled_from(["sequential", "task"]))
def test_spread_over_two_platforms(cpu, foreign, seed, mode):
    checked_run(*random_graph(seed, [cpu, foreign]), mode=mode)


@pytest.mark.parametrize("removed", [False, True])
def test_a_run_goes_wrong_exactly_when_its_wait_is_removed(cpu, removed, monkeypatch):
    """Two branches join. The stream of the one that the join must wait for is held up."""
    if removed:
        monkeypatch.setattr(schedule, "_derive_waits", lambda steps, *_: [[] for _ in steps])
    executable = load("""
        inputs: {x: {type: tensor}}
        nodes:
          left: {op: Neg, with: {X: $x}}
          right: {op: Abs, with: {X: $x}}
          both: {op: Sub, with: {A: $right, B: $left}}
        outputs: {y: $both}
    """).compile(cpu, mode="task", optimize=False, profile=True)  # so that each kernel is a launch
    from clflow.devices import Tensor

    executable.run({"x": Tensor(np.float32([1]), cpu)})["y"].numpy()
    plan = first_plan(executable)
    (other,) = set(plan.schedule.streams) - {plan.schedule.streams[-1]}
    with stalled(executable._engine.resources.streams[other]):
        y = executable.run({"x": Tensor(np.float32([5]), cpu)})["y"]
        deadline = time.monotonic() + (30 if removed else 0.3)
        while not y._buffer.written.done and time.monotonic() < deadline:
            time.sleep(0.01)
    assert y.numpy().tolist() == ([6] if removed else [10])
    assert bool(unordered_conflicts(plan)) == removed
