"""onnx's node cases at other sizes: one executable against a fresh compile at each size, and against ONNX Runtime.

The first case of each operator is run; with CLFLOW_TEST_ALL_SIZES set, every case is.
"""

import copy
from contextlib import suppress

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from tests.ops.test_onnx_cases import CASES, is_expanded, value_of, why_it_fails
from tests.sizes.shared import THOROUGH, at_every_size, outcome
from tests.support import onnxruntime_outputs, workflow_of

pytestmark = pytest.mark.slow

REFUSALS = (runtime.Fail, runtime.InvalidArgument, runtime.InvalidGraph, runtime.NotImplemented)
REFUSALS += (runtime.RuntimeException, RuntimeError)
RANDOM = ("Random", "Bernoulli", "Dropout", "Multinomial")


def _is_data(array):
    """Not a shape, a list of axes or a scalar, whose length is its meaning."""
    return array.ndim > 1 or (array.ndim == 1 and array.dtype != np.int64)


def _usable(case):
    inputs = value_of(list(case.data_sets[0][0]))
    plain = all(isinstance(each, np.ndarray) for each in inputs) and any(map(_is_data, inputs))
    is_random = any(word in node.op_type for node in case.model.graph.node for word in RANDOM)
    return plain and not (is_random or is_expanded(case) or why_it_fails(case))


def _chosen():
    usable = list(filter(_usable, CASES))
    firsts = {case.model.graph.node[-1].op_type: case for case in reversed(usable)}
    return usable if THOROUGH else list(firsts.values())


def _resized(inputs, changes):
    """Axes of equal length stay equal. Values repeat, so they stay in their range."""

    def changed(array):
        for axis, size in enumerate(array.shape if _is_data(array) else ()):
            array = array.take(np.arange(changes[size]) % size, axis) if size in changes else array
        return array

    return {name: changed(array) for name, array in inputs.items()}


def _variants(inputs):
    sizes = sorted({size for array in inputs.values() if _is_data(array) for size in array.shape if size > 1})
    changes = [{}, *({size: size + more for size in sizes} for more in (1, 4)), {size: 2 * size for size in sizes}]
    changes += [{size: new} for size in sizes[-2:] for new in (17, 37)]
    changes += [{size: new} for size in sizes[-1:] for new in (0, 1)[: 1 + THOROUGH]]  # 1 needs kernels of its own
    return [_resized(inputs, each) for each in changes]


def _with_free_sizes(model):
    model = copy.deepcopy(model)
    for each in (*model.graph.input, *model.graph.output):
        for size in each.type.tensor_type.shape.dim:
            size.Clear()
    return model


def _agree(ours, theirs):
    if not isinstance(theirs, np.ndarray) or theirs.dtype.kind not in "biuf":
        return True
    tolerance = 1e-2 if theirs.dtype == np.float16 else 1e-3 if theirs.dtype.kind == "f" else 0
    return ours.shape == theirs.shape and np.allclose(ours, theirs, tolerance, tolerance / 10, equal_nan=True)


def _onnxruntime_agrees(model, inputs, found):
    """None if either refuses these sizes. ONNX Runtime is given only what we take, and nothing empty: it may crash."""
    if not isinstance(found, str) and all(each.size for each in inputs.values()):
        with suppress(*REFUSALS):
            return all(_agree(found[name], x) for name, x in onnxruntime_outputs(model, inputs).items())
    return None


@pytest.mark.parametrize("case", _chosen(), ids=lambda case: case.name)
def test_at_other_sizes(case, cpu, quick_cpu):
    model = _with_free_sizes(case.model)
    inputs = dict(zip((each.name for each in model.graph.input), value_of(list(case.data_sets[0][0])), strict=True))
    variants = _variants(inputs)
    outcomes, _ = at_every_size(workflow_of(model), variants, device=cpu if THOROUGH else quick_cpu)
    assert not isinstance(outcomes[0], str)
    if _onnxruntime_agrees(model, inputs, outcomes[0]):  # which it does not in every case that onnx expects
        for variant, found in zip(variants[1:], outcomes[1:], strict=True):
            if _onnxruntime_agrees(model, variant, found) is False:  # its DFT of an odd length is rough, for one
                expected = ReferenceEvaluator(model).run(None, variant)
                assert all(map(_agree, found.values(), expected)), [x.shape for x in variant.values()]


def test_attention_refuses_a_length_past_its_keys(cpu):
    (case,) = [each for each in CASES if each.name == "test_attention_local_window_ext_cache_rank2_mask"]
    *others, lengths = value_of(list(case.data_sets[0][0]))
    workflow = workflow_of(case.model)
    inputs = dict(zip(workflow.inputs, [*others, lengths + 2], strict=True))
    assert "outside the range 0 to 8" in outcome(workflow.compile(cpu), inputs)
