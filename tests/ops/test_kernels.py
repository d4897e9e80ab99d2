"""Both kernel families against ONNX Runtime and NumPy, and the GPU family under Oclgrind's checks."""

import numpy as np
import pytest
from scipy import special

from clflow.devices.selftest import Verdict
from tests.ops.cases import LARGE, SMALL
from tests.ops.operator_cases import OPERATORS
from tests.support import arrays, assert_same, first_plan, onnxruntime_outputs, run_op, workflow_of


def _check(case, options):
    model, inputs = case.build()
    outputs = arrays(workflow_of(model).compile(**options).run(inputs))
    assert_same(outputs, onnxruntime_outputs(model, inputs), 1e-3 if case.dtype == "float16" else 1e-5)


@pytest.mark.parametrize("case", SMALL, ids=str)
def test_matches_onnxruntime(case, family):
    _check(case, family)


@pytest.mark.slow
@pytest.mark.parametrize("case", LARGE + OPERATORS, ids=str)
def test_matches_onnxruntime_at_awkward_sizes(case, family):
    _check(case, family)


@pytest.mark.parametrize("width", [4, 8])
@pytest.mark.parametrize("case", [case for case in SMALL if case.op in ("MatMul", "Conv")], ids=str)
def test_the_tiles_of_narrower_cpus(case, width, cpu, monkeypatch):
    monkeypatch.setattr(cpu, "_verdict", Verdict(None, width))
    _check(case, {"device": cpu})


@pytest.mark.parametrize("case", SMALL, ids=str)
def test_gpu_family_has_no_race_or_bad_access(case, oclgrind, capfd):
    _check(case, {"device": oclgrind})
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("op", "ports"),
    [
        ("image.GaussianBlur", {"sigma": 3}),
        ("image.Sobel", {}),
        ("image.Gray", {}),
        ("image.Resize", {"width": 9, "method": "cubic"}),
    ],
)
def test_image_ops_have_no_race_or_bad_access(op, ports, cpu, oclgrind, capfd):
    image = np.random.default_rng(0).random((5, 6, 3), np.float32)
    simulated = run_op(op, {"device": oclgrind}, image=image, **ports)
    assert capfd.readouterr().err == ""
    np.testing.assert_allclose(simulated, run_op(op, {"device": cpu}, image=image, **ports), atol=1e-5)


def test_oclgrind_does_report_a_race(oclgrind, capfd, monkeypatch):
    from clflow.ops.kernels import templates

    real = templates._text
    monkeypatch.setattr(templates, "_text", lambda name: real(name).replace("barrier(CLK_LOCAL_MEM_FENCE);", ""))
    run_op("MatMul", {"device": oclgrind}, A=np.ones((3, 4), np.float32), B=np.ones((4, 5), np.float32))
    assert "data race" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("op", "port", "exact"), [("Exp", "input", np.exp), ("Erf", "input", special.erf), ("Tanh", "input", np.tanh)]
)
def test_inline_functions_are_good_to_a_few_last_places(op, port, exact, cpu):
    near_zero = np.geomspace(1e-30, 1, 1000)
    x = np.concatenate([np.linspace(-87, 88.7, 200_001), np.linspace(-5, 5, 200_001), near_zero, -near_zero])
    x = np.append(x, [0, np.inf, -np.inf, np.nan, 100, -200, 3e38, -3e38]).astype(np.float32)
    with np.errstate(over="ignore"):
        expected = exact(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(run_op(op, {"device": cpu}, **{port: x}), expected, rtol=4e-7)


def test_nan_and_infinity_behave_as_in_numpy(family):
    x = np.tile(np.array([[1, np.nan, 3], [np.inf, 2, -np.inf], [-1, -2, -3]], np.float32), 20)
    np.testing.assert_array_equal(run_op("Relu", family, X=x), np.maximum(x, 0))
    np.testing.assert_array_equal(run_op("ReduceMax", family, data=x, axes=[1], keepdims=0), x.max(1))
    np.testing.assert_array_equal(run_op("ReduceMin", family, data=x, axes=[0], keepdims=0), x.min(0))
    np.testing.assert_array_equal(run_op("ArgMax", family, data=x, axis=1, keepdims=0), x.argmax(1))


def test_integer_division_never_traps(family):
    a, b = np.array([7, -7, -(2**31), 5], np.int32), np.array([0, 2, -1, -1], np.int32)
    assert run_op("Div", family, A=a, B=b).tolist() == [0, -3, -(2**31), -5]
    assert run_op("Mod", family, A=a, B=b).tolist() == [0, 1, 0, 0]


def test_a_long_float_sum_keeps_its_accuracy(family):
    x = np.full(1 << 24, 0.1, np.float32)
    assert run_op("ReduceSum", family, data=x, keepdims=0) == pytest.approx(x.sum(dtype=np.float64), rel=1e-5)


def test_many_inputs_stay_within_the_argument_limit(family):
    from onnx import helper

    from tests.support import model_of

    random = np.random.default_rng(0)
    inputs = {f"x{place}": random.random(random.permutation([1, 3, 3, 3]), np.float32) for place in range(150)}
    model = model_of([helper.make_node("Sum", list(inputs), ["y"])], inputs, ["y"])
    executable = workflow_of(model).compile(**family)
    assert_same(arrays(executable.run(inputs)), {"y": sum(inputs.values())})
    for step in first_plan(executable).steps:
        assert sum(getattr(argument, "itemsize", 8) for argument in step.kernel.arguments) <= 1024
