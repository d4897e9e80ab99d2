"""All of onnx's own node cases, through the backend, at their own tolerances."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

from clflow.app.cli.importing import import_
from clflow.dataflow import Workflow, WorkflowError, onnx_backend
from clflow.ops.declare import schemas
from clflow.ops.declare.registry import op_names

pytestmark = pytest.mark.slow

with warnings.catch_warnings(action="ignore"):
    CASES = load_model_tests(kind="node")
DRAWN = ("test_training_dropout", "test_training_dropout_default", "test_training_dropout_default_mask")


class UnsupportedError(Exception):
    """The model was refused for its operators, and for nothing else."""


class OtherValuesError(AssertionError):
    """The result has the right dtype and shape."""


def is_expanded(case):
    """Such a case is an operator's function body, made of operators that have their own cases."""
    return "_expanded" in case.name


def why_it_fails(case):
    """The reason, and the exception that shows it."""
    if any(node.op_type == "Gradient" for node in case.model.graph.node):
        return "nothing is differentiated", UnsupportedError
    if case.name.startswith("test_bernoulli") or case.name in (*DRAWN, "test_training_dropout_mask"):
        return "it expects the draws of NumPy's generator", OtherValuesError
    if case.name.startswith("test_dft_inverse") and np.abs(case.data_sets[0][1][0][0, 5, :, 1]).max() > case.atol:
        return "where the exact result is 0, it expects the rounding error of NumPy's float32 FFT", OtherValuesError
    return None


def _marked(cases):
    for case in cases:
        why = why_it_fails(case)
        yield pytest.param(case, id=case.name, marks=[pytest.mark.xfail(reason=why[0], raises=why[1])] if why else [])


def _prepared(case, device, **options):
    try:
        return onnx_backend.prepare(case.model, device, **options)
    except WorkflowError as error:
        if all("is not supported" in problem.message for problem in error.problems):
            raise UnsupportedError(str(error)) from error
        raise


def value_of(given):
    if isinstance(given, onnx.TensorProto):
        return onnx.numpy_helper.to_array(given)
    return list(map(value_of, given)) if isinstance(given, list) else None if given is None else np.asarray(given)


def assert_close(actual, expected, case):
    """As onnx's own runner compares, which cannot take a scalar in a sequence."""
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, case)
    elif expected is None:
        assert actual is None
    elif expected.dtype == object:
        np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        plain = expected.dtype if expected.dtype.type.__module__ == "numpy" else np.float32
        try:
            np.testing.assert_allclose(np.asarray(actual).astype(plain), expected.astype(plain), rtol, case.atol)
        except AssertionError as error:
            raise OtherValuesError(str(error)) from None


def _check(case, run):
    for inputs, expected in case.data_sets:
        assert_close(run(value_of(list(inputs))), value_of(list(expected)), case)


def _imported(case, device):
    onnx.save(case.model, "case.onnx")
    import_("case.onnx", Path("case.yaml"), force=False)
    workflow = Workflow.load("case.yaml")
    executable = workflow.compile(device)
    return lambda inputs: executable.run(dict(zip(workflow.inputs, inputs, strict=True))).values()


@pytest.mark.parametrize("case", list(_marked(CASES)))
def test_node_case_as_a_model_and_imported_as_a_workflow(case, cpu, quick_cpu):
    """One test, so that one process builds the kernels of both."""
    _check(case, _prepared(case, quick_cpu if is_expanded(case) else cpu).run)
    if not is_expanded(case):
        _check(case, _imported(case, cpu))


@pytest.mark.parametrize("case", list(_marked(case for case in CASES if not is_expanded(case))))
def test_node_case_in_the_gpu_family(case, gpu):
    _check(case, _prepared(case, gpu, _family="gpu").run)


def test_enough_cases_pass():
    assert sum(not why_it_fails(case) for case in CASES) >= 2205


def test_every_operator_of_the_default_domain_is_there():
    assert {name for name in op_names() if "." not in name} == schemas.operator_names()
