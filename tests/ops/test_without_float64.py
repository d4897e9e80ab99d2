"""A device with no float64 gives what one with it does, unless the user asks for arithmetic in it."""

import re
from pathlib import Path

import numpy as np
import pytest

from clflow import ops
from clflow.dataflow import Workflow, WorkflowError
from clflow.dataflow.jobs.preview import preview
from clflow.dataflow.loading import examples
from clflow.devices import Device
from clflow.devices.driver import cl
from tests.sizes.shared import fresh, outcome
from tests.sizes.test_image_ops import NODES, inputs_at, workflow_with
from tests.support import load, run_op


class WithoutFloat64(Device):
    @property
    def precisions(self):
        return {name: kind for name, kind in super().precisions.items() if name != "float64"}


@pytest.fixture(scope="module")
def lacking(cpu):
    """Arguments of `compile` for a GPU that has none."""
    device = WithoutFloat64.from_context(cl.Context([cpu._native]))
    device._context().kernels.builder.options = ("-cl-opt-disable",)
    return {"device": device, "_family": "gpu"}


@pytest.fixture(autouse=True)
def _no_stored_plans(monkeypatch, tmp_path):
    """To them, the stand-in is the real device."""
    monkeypatch.setattr("clflow.dataflow.cache_files.FOLDER", tmp_path / "plans")


def inputs_of(workflow, dtype):
    """With levels all over the type's range, which float32 would round."""
    inputs = inputs_at((17, 23), workflow)
    for name in sorted(inputs.keys() & {"x", "gray", "stack", "patch"}):
        limits = np.iinfo(dtype)
        inputs[name] = np.random.default_rng(0).integers(limits.min, limits.max, inputs[name].shape, dtype)
    return inputs


def assert_plans(workflow, inputs, options):
    with workflow.compile(**options) as executable:
        assert preview(executable._engine, inputs).nodes


@pytest.mark.parametrize("node", NODES)
def test_every_op_on_pictures_and_tables_has_a_plan(node, lacking):
    workflow = workflow_with(node)
    for dtype in ("uint8", "uint16") if node.startswith(("image.Equalize", "image.Clahe")) else ("uint8", "int32"):
        assert_plans(workflow, inputs_of(workflow, dtype), lacking)


@pytest.mark.parametrize(
    "name", ["edges", "inspect-parts", "count-cells", "count-traffic", "gauge-part", "motion", "classify"]
)
def test_the_examples_have_plans(name, lacking):
    assert_plans(Workflow.load(examples()[name]), {}, lacking)


def test_sound_has_a_plan(lacking):
    workflow = workflow_with("audio.LogMel, with: {audio: $x}")
    assert_plans(workflow, {"x": np.zeros(4000, np.float32)}, lacking)


@pytest.mark.parametrize(
    ("node", "dtype"),
    [
        ("image.Color, with: {image: $x, to: lab}", "uint32"),
        ("image.FlatField, with: {image: $x, flat: $gray}", "int32"),
        ("image.Gray, with: {image: $x}", "int64"),
        ("image.Resize, with: {image: $x, scale: 1.7, method: cubic}", "int32"),
        ("image.Threshold, with: {image: $gray, method: otsu}", "int32"),
        ("image.Threshold, with: {image: $x, value: [3, 16777217, 5]}", "uint64"),
        ("image.Warp, with: {image: $x, matrix: [[0.9, 0.2, 1], [-0.2, 0.9, 2]], border: reflect}", "int32"),
    ],
)
def test_wide_levels_come_out_as_in_float64(node, dtype, lacking, quick_cpu):
    workflow = workflow_with(node)
    inputs = inputs_of(workflow, dtype)
    with fresh(workflow, **lacking) as soft, fresh(workflow, device=quick_cpu) as native:
        expected = outcome(native, inputs)
        assert not isinstance(expected, str)
        np.testing.assert_equal(outcome(soft, inputs), expected)


def test_an_integer_to_the_power_of_a_float(lacking):
    bases = np.int64([3, 3, 7, -5, 2**52 + 1, 94_906_265**2, 10, 1000, 2, 0])
    exponents = np.float32([2, 33, 18, 21, 1, 0.5, 2.5, 1 / 3, -1, 0])
    expected = np.power(bases, np.float64(exponents)).astype(np.int64)
    np.testing.assert_array_equal(run_op("Pow", lacking, X=bases, Y=exponents), expected, strict=True)


def test_float64_that_is_given_can_be_converted_compared_and_passed_on(lacking):
    image = np.random.default_rng(0).integers(0, 256, (9, 8, 3), np.uint8)
    warped = run_op("image.Warp", lacking, image=image, matrix=np.float64([[1, 0, 2], [0, 1, 0]]))
    np.testing.assert_array_equal(warped[:, 2:], image[:, :-2])
    scores = np.float64([1 - 1e-12, 1, np.nan, 1 + 1e-12, -7])
    kept = run_op("table.Filter", lacking, table={"score": scores}, column="score", min=1)
    np.testing.assert_array_equal(kept["score"], scores[[1, 3]], strict=True)


def test_arithmetic_in_the_users_float64_is_still_refused(lacking):
    workflow = load("""
        inputs: {x: {type: tensor}}
        nodes:
          twice: {op: Add, with: {A: $x, B: $x}}
          narrow: {op: Cast, with: {input: $twice, to: float32}}
        outputs: {y: $narrow}
    """)
    with pytest.raises(WorkflowError, match=r"twice: .* has no float64"):
        workflow.compile(**lacking).run({"x": np.ones(3)})


def test_no_kernel_file_has_a_double_or_a_literal_that_is_one():
    files = list(Path(ops.__file__).parent.rglob("*.cl"))
    files += Path(ops.__file__).parent.with_name("dataflow").rglob("*.cl")
    assert len(files) > 50
    literal = r"(?<![\w.])(\d+\.\d*(e[-+]?\d+)?|\.\d+(e[-+]?\d+)?|\d+e[-+]?\d+|0x[\da-f.]+p[-+]?\d+)(?![\w.])"
    assert [bool(re.search(literal, x)) for x in ("0.5", "1e-5", "0x1p3", "2.", "0.5f", "1e-5f")] == [1, 1, 1, 1, 0, 0]
    for file in files:
        code = re.sub("//.*", "", file.read_text("utf-8"))
        assert not re.search(rf"\bdouble|\bM_(PI|E|LN2|SQRT2)\b|{literal}", code, re.IGNORECASE), file
