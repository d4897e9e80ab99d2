"""A device whose kernels allow smaller work-groups than it does itself, as Mali's and Adreno's may."""

import math

import numpy as np
import pyopencl as cl
import pytest
from onnx import helper

from clflow.dataflow import RunError
from clflow.dataflow.compiler.codegen import families, tuning
from clflow.devices import group_limits
from tests.devices.stand_ins import as_gpu
from tests.support import arrays, assert_same, model_of, onnxruntime_outputs, workflow_of

LIMIT = 48
X = {"x": np.random.default_rng(0).random((70, 70), np.float32) - 0.5}
PRODUCT = [helper.make_node("MatMul", ["x", "x"], ["y"])]
COUNTED = [*PRODUCT, helper.make_node("Relu", ["x"], ["kept"]), helper.make_node("NonZero", ["kept"], ["places"])]


@pytest.fixture
def limited(cpu, monkeypatch, tmp_path):
    launch = cl.enqueue_nd_range_kernel

    def refusing(queue, kernel, grid, group, *others):
        if math.prod(group) > LIMIT:
            raise cl.LogicError("INVALID_WORK_GROUP_SIZE")
        return launch(queue, kernel, grid, group, *others)

    monkeypatch.setattr(group_limits, "CACHE", tmp_path)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", refusing)
    monkeypatch.setattr(cl.Kernel, "get_work_group_info", lambda *_: LIMIT)
    return as_gpu(cpu)


def check(nodes, device):
    model = model_of(nodes, X, [node.output[0] for node in nodes])
    assert_same(arrays(workflow_of(model).compile(device).run(X)), onnxruntime_outputs(model, X))


@pytest.mark.parametrize("nodes", [PRODUCT, COUNTED], ids=["one plan", "within a trace"])
def test_the_run_is_planned_again_and_a_later_start_knows_the_limit(nodes, limited, cpu):
    assert limited._largest_group > LIMIT
    check(nodes, limited)
    assert limited._largest_group == as_gpu(cpu)._largest_group == 32


def test_groups_that_no_plan_makes_smaller_are_an_error(limited, monkeypatch):
    family = families.family_for(limited)
    monkeypatch.setattr(families, "GpuFamily", lambda *_, **__: family)
    with pytest.raises(RunError, match=r"has groups of \d+ work-items, and gpu:\d allows it 48"):
        check(PRODUCT, limited)


def test_a_tile_that_is_only_tried_leaves_the_limit(limited):
    before = limited._largest_group
    with tuning.trying(limited, "gpu", {}):
        check(PRODUCT, limited)
    assert limited._largest_group == before


@pytest.mark.parametrize("text", ["", "1", "0\n", "48\n", "many\n", "-2\n", f"{1 << 40}\n"])
def test_a_damaged_record_is_ignored(text, limited, cpu):
    group_limits._record(limited).write_text(text)
    assert as_gpu(cpu)._largest_group == limited._largest_group
