"""onnx's node cases, exported with free sizes, give their results in ONNX Runtime or are refused."""

import numpy as np
import onnx
import pytest

from clflow.dataflow import WorkflowError
from tests.export.exporting import Exported
from tests.ops.test_onnx_cases import CASES, OtherValuesError, assert_close, is_expanded, value_of, why_it_fails
from tests.support import workflow_of

pytestmark = pytest.mark.slow

PARTS = 4


def is_plain(case):
    """ONNX Runtime's Python interface takes and gives NumPy's own types."""
    values = value_of([x for part in case.data_sets[0] for x in part])
    return all(isinstance(x, np.ndarray) and x.dtype.type.__module__ == "numpy" for x in values)


def with_free_sizes(model):
    free = onnx.ModelProto()
    free.CopyFrom(model)
    for tensor in (each.type.tensor_type for each in free.graph.input):
        is_list = tensor.elem_type == onnx.TensorProto.INT64 and len(tensor.shape.dim) == 1  # of sizes or axes
        for size in () if is_list else tensor.shape.dim:
            size.Clear()
    return free


def outcome(case):
    inputs, expected = (value_of(list(each)) for each in case.data_sets[0])
    workflow = workflow_of(with_free_sizes(case.model))
    fed = dict(zip(workflow.inputs, inputs, strict=True))
    try:
        exported = Exported(workflow, fed)
    except WorkflowError:
        return "refused"
    found = list(exported.run(fed).values())
    try:
        assert_close(found, expected, case)
    except OtherValuesError:  # where the exact result is about 0, the cases allow less than float32's rounding
        for actual, wanted in zip(found, expected, strict=True):
            assert wanted.dtype.kind == "f", case.name
            np.testing.assert_allclose(actual, wanted, case.rtol, 2e-6 * max(1, abs(wanted).max()), err_msg=case.name)
    return "right"


@pytest.mark.parametrize("part", range(PARTS))
def test_a_case_is_right_or_refused(part):
    cases = [case for case in CASES if is_plain(case) and not is_expanded(case) and not why_it_fails(case)]
    # ONNX Runtime needs a locale for these that a machine may lack.
    outcomes = [outcome(case) for case in cases[part::PARTS] if "strnormalizer" not in case.name]
    assert outcomes.count("right") > 0.93 * len(outcomes)
