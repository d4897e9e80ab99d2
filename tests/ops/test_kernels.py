"""Both kernel families against ONNX Runtime and NumPy, and the GPU family under Oclgrind's checks."""

import re

import numpy as np
import pyopencl as cl
import pytest
from onnx import helper
from scipy import special

from clflow.dataflow.compiler.codegen import tuning
from clflow.devices.selftest import Verdict
from tests.ops.cases import LARGE, SMALL, Case, Fed, Weights
from tests.ops.operator_cases import OPERATORS
from tests.support import arrays, assert_same, first_plan, model_of, onnxruntime_outputs, run_op, workflow_of


def _check(case, options):
    model, inputs = case.build()
    executable = workflow_of(model).compile(**options)
    outputs = arrays(executable.run(inputs))
    assert_same(outputs, onnxruntime_outputs(model, inputs), 1e-3 if case.dtype == "float16" else 1e-5)
    return executable


@pytest.mark.optimised
@pytest.mark.parametrize("case", SMALL, ids=str)
def test_matches_onnxruntime(case, family):
    _check(case, family)


@pytest.mark.slow
@pytest.mark.parametrize("case", [*(pytest.param(x, marks=pytest.mark.optimised) for x in LARGE), *OPERATORS], ids=str)
def test_matches_onnxruntime_at_awkward_sizes(case, family):
    if case.dtype == "float64" and "float64" not in family["device"].precisions:
        pytest.skip("needs float64")
    _check(case, family)


@pytest.mark.parametrize("width", [4, 8])
@pytest.mark.parametrize("case", [case for case in SMALL if case.op in ("MatMul", "Conv")], ids=str)
def test_the_tiles_of_narrower_cpus(case, width, cpu, monkeypatch):
    monkeypatch.setattr(cpu, "_verdict", Verdict(None, width))
    _check(case, {"device": cpu})


@pytest.mark.parametrize("case", SMALL, ids=str)
def test_gpu_family_has_no_race_or_bad_access(case, oclgrind, capfd):
    plan = first_plan(_check(case, {"device": oclgrind}))
    assert capfd.readouterr().err == ""
    for source in (step.kernel.source for step in plan.once + plan.steps):  # many GPUs have no double
        code = re.sub("//.*", "", source.prelude + source.text)
        assert not re.search(r"\bdouble|\b\d+\.\d*(e[-+]?\d+)?(?![\w.])", code)


TUNABLE = [
    Case("Conv", ((1, 8, 13, 12), Weights(128, 8, 1, 2), Weights(128))),
    Case("MatMul", ((5, 37), (37, 6)), dtype="float16"),
    Case("Softmax", ((2, 300),)),
]
VARIANTS = [(family, name, x) for family, each in tuning.OPTIONS.items() for name in each for x in each[name][1:]]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name", "value"), VARIANTS)
def test_every_tuning_is_right(kind, name, value, cpu):
    with tuning.trying(cpu, kind, {name: value}):
        for case in [*TUNABLE, Case("MatMul", ((300, 700), Weights(700, 384)))]:
            _check(case, {"device": cpu, "_family": kind})


@pytest.mark.slow
@pytest.mark.parametrize(("name", "value"), [each[1:] for each in VARIANTS if each[0] == "gpu"])
def test_no_tuning_has_a_race_or_bad_access(name, value, oclgrind, capfd):
    with tuning.trying(oclgrind, "gpu", {name: value}):
        for case in TUNABLE:
            _check(case, {"device": oclgrind})
    assert capfd.readouterr().err == ""


@pytest.mark.slow
@pytest.mark.parametrize(("group", "local_bytes"), [(1, 1024), (32, 2048), (128, 4096)])
def test_kernels_fit_a_device_with_low_limits(group, local_bytes, oclgrind, capfd, monkeypatch):
    monkeypatch.setattr(oclgrind, "_largest_group", group)
    monkeypatch.setattr(oclgrind, "_local_bytes", local_bytes)
    for case in [*TUNABLE, Case("CumSum", ((2, 300), np.array(1)))]:
        for step in first_plan(_check(case, {"device": oclgrind})).steps:
            built = oclgrind._context().kernels.instance(step.kernel.source)
            assert step.kernel.local_size[0] <= group
            assert built.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, oclgrind._native) <= local_bytes
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("shape", "filters", "pads"),
    [((1, 64, 56, 56), 64, [1] * 4), ((3, 70, 41, 30), 100, [0, 2, 3, 1]), ((1, 256, 14, 13), 250, [1] * 4)],
)
def test_winograd_needs_fewer_products_for_the_same_result(shape, filters, pads, cpu):
    case = Case("Conv", (shape, Weights(filters, shape[1], 3, 3), Weights(filters)), {"pads": pads})
    quick, direct = (_check(case, {"device": cpu, "_without": each}).report()[0] for each in ([], ["winograd"]))
    assert quick.flops < 0.55 * direct.flops


def test_a_large_integer_convolution_is_exact(cpu):
    weights = np.random.default_rng(0).integers(0, 256, (128, 28, 3, 3), np.uint8)
    _check(Case("ConvInteger", (Fed((1, 28, 64, 64), 0, 256, "uint8"), weights)), {"device": cpu})


@pytest.mark.parametrize("axis", [0, 1, 3])
def test_a_convolution_pads_what_is_joined_in_place(axis, family):
    x = {"x": np.random.default_rng(0).random((1, 4, 5, 6), np.float32)}
    nodes = [
        helper.make_node("Neg", ["x"], ["negated"]),
        helper.make_node("Concat", ["x", "negated"], ["joined"], axis=axis),
        helper.make_node("Conv", ["joined", "w"], ["y"], pads=[1, 2, 0, 1]),
    ]
    weights = np.random.default_rng(1).random((4, 8 if axis == 1 else 4, 3, 3), np.float32)
    model = model_of(nodes, x, ["y"], {"w": weights})
    assert_same(arrays(workflow_of(model).compile(**family).run(x)), onnxruntime_outputs(model, x))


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
    from clflow.dataflow.compiler.codegen import templates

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
    random = np.random.default_rng(0)
    inputs = {f"x{place}": random.random(random.permutation([1, 3, 3, 3]), np.float32) for place in range(150)}
    model = model_of([helper.make_node("Sum", list(inputs), ["y"])], inputs, ["y"])
    executable = workflow_of(model).compile(**family)
    assert_same(arrays(executable.run(inputs)), {"y": sum(inputs.values())})
    for step in first_plan(executable).steps:
        assert sum(getattr(argument, "itemsize", 8) for argument in step.kernel.arguments) <= 1024
