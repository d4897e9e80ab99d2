"""onnx's own node cases, for every operator that is supported, at their own tolerances."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

from clflow.ops.primitives.types import DTYPES
from clflow.ops.registry import op_names
from tests.support import workflow_of

STANDARD = {onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in DTYPES}
FAILING = dict.fromkeys(
    [
        "test_batchnorm_epsilon_training_mode",
        "test_batchnorm_example_training_mode",
        "test_training_dropout",
        "test_training_dropout_default",
        "test_training_dropout_default_mask",
        "test_training_dropout_mask",
        "test_training_dropout_zero_ratio",
        "test_training_dropout_zero_ratio_mask",
    ],
    "training is not supported",
) | {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts what ceil_mode adds past the padding; ONNX Runtime does not, and neither do we"
    )
}


def _in_scope(graph):
    values = [*graph.input, *graph.output]
    bodies = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    supported = all(node.op_type in op_names() and not node.domain for node in graph.node)
    return (
        supported
        and all(each.type.tensor_type.elem_type in STANDARD for each in values)
        and all(map(_in_scope, bodies))
    )


with warnings.catch_warnings(action="ignore"):
    # The expanded cases are other operators' function bodies, not these operators' own cases.
    CASES = [
        case for case in load_model_tests(kind="node") if "_expanded" not in case.name and _in_scope(case.model.graph)
    ]


def _array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _marked(case):
    marks = [pytest.mark.xfail(reason=FAILING[case.name])] if case.name in FAILING else []
    return pytest.param(case, id=case.name, marks=marks)


@pytest.mark.parametrize("case", [_marked(case) for case in CASES])
def test_node_case(case, family):
    workflow = workflow_of(case.model)
    executable = workflow.compile(**family)
    for inputs, expected in case.data_sets:
        outputs = executable.run(dict(zip(workflow.inputs, map(_array, inputs), strict=True)))
        for actual, wanted in zip(outputs.values(), map(_array, expected), strict=True):
            np.testing.assert_allclose(actual.numpy(), wanted, case.rtol, case.atol, strict=True)


def test_every_operator_has_a_case():
    assert {name for name in op_names() if "." not in name} == {
        node.op_type for case in CASES for node in case.model.graph.node
    }
