"""Four elements to a work-item, at every length, type and alignment."""

import numpy as np
import pytest

from tests.support import first_plan, load

MAP = """
    inputs: {a: {type: tensor}, b: {type: tensor}}
    nodes:
      larger: {op: Max, with: {data_0: [$a, $b]}}
    outputs: {y: $larger}
"""


def values(shape, dtype, seed):
    return np.random.default_rng(seed).integers(0, 100, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "int64"])
def test_every_tail_is_right_and_stays_inside(dtype, oclgrind, capfd):
    executable = load(MAP).compile(oclgrind)
    for length in (5, 6, 7, 8):
        a, b = values(length, dtype, 0), values(length, dtype, 1)
        np.testing.assert_array_equal(executable.run({"a": a, "b": b})["y"].numpy(), np.maximum(a, b))
    assert "values[4]" in first_plan(executable).steps[0].kernel.source.text
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("has_own_memory", [False, True])
def test_rows_that_start_anywhere_are_loaded_whole_only_where_that_is_quick(
    has_own_memory, oclgrind, capfd, monkeypatch
):
    monkeypatch.setattr(oclgrind, "_has_own_memory", has_own_memory)
    a, b = values((3, 7), "float32", 0), values(7, "float32", 1)
    executable = load(MAP).compile(oclgrind)
    np.testing.assert_array_equal(executable.run({"a": a, "b": b})["y"].numpy(), np.maximum(a, b))
    assert ("vload4" in first_plan(executable).steps[0].kernel.source.text) != has_own_memory
    assert capfd.readouterr().err == ""  # it reports a vector that is not aligned


@pytest.mark.optimised
def test_a_callers_array_need_not_be_aligned_for_vectors(gpu):
    a, b = (values((1 << 19) + 1, "float32", seed)[1:] for seed in (0, 1))  # too large to be copied
    result = load(MAP).compile(gpu, _family="gpu").run({"a": a, "b": b})["y"].numpy()
    np.testing.assert_array_equal(result, np.maximum(a, b))


def test_only_buffers_that_cannot_be_shared_are_restrict(gpu):
    executable = load("""
        inputs: {a: {type: tensor}, b: {type: tensor}}
        nodes: {sum: {op: Add, with: {A: $a, B: $b}}}
        outputs: {y: $sum}
    """).compile(gpu, _family="gpu")
    executable.run({"a": values((3, 8), "float32", 0), "b": values(8, "float32", 1)})
    (step,) = first_plan(executable).steps
    declared = step.kernel.source.text.split("KERNEL(")[1].split(")")[0].split(",")
    restricted = [
        argument for argument, text in zip(step.kernel.arguments, declared, strict=True) if "restrict" in text
    ]
    assert step.overwritable and restricted == [each for each in step.reads if each not in step.overwritable]
