"""Models exported from one sample, against the originals in ONNX Runtime at other sizes."""

import numpy as np
import pytest

from clflow.dataflow.export import operators
from tests.export.exporting import Exported
from tests.ops.test_other_domains import CASES
from tests.sizes.shared import THOROUGH
from tests.sizes.test_random_models import CHANNELS, SIZES, random_model
from tests.support import onnxruntime_outputs, workflow_of

SEEDS = range(150 if THOROUGH else 12)


def results(seed):
    """For each size, the exported model's outputs or its error, and the original's."""
    model = random_model(seed)
    exported = Exported(workflow_of(model), {"x": np.zeros((6, 50, CHANNELS), "f")})
    for size in SIZES[2:-2]:
        given = {"x": np.random.default_rng(size).standard_normal((*size, CHANNELS), "f")}
        try:
            found = exported.run(given)
        except Exception as error:
            found = error
        yield found, onnxruntime_outputs(model, given)


def assert_close(found, expected):
    for name, wanted in expected.items():
        np.testing.assert_allclose(found[name], wanted, 1e-3, 1e-4 * max(1, abs(wanted).max()), strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_model_serves_every_size(seed):
    for found, expected in results(seed):
        assert isinstance(found, dict), found
        assert_close(found, expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_written_from_its_primitives_it_is_right_wherever_it_does_not_fail(seed, monkeypatch):
    as_it_is = operators.standard_call
    monkeypatch.setattr(
        operators, "standard_call", lambda op, *rest: as_it_is(op, *rest) if op.name == "Resize" else None
    )
    for found, expected in results(seed):
        if isinstance(found, dict):
            assert_close(found, expected)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op.rpartition(".")[2])
def test_an_operator_of_onnxruntimes_own_becomes_standard_ones(case):
    model, fed = case.build()
    exported = Exported(workflow_of(model), fed)
    assert "com.microsoft" not in [each.domain for each in exported.model.opset_import]
    found = exported.run(fed)
    for name, wanted in onnxruntime_outputs(model, fed).items():
        np.testing.assert_allclose(found[name], wanted, 1e-3, 1 if wanted.dtype.itemsize == 1 else 1e-4, strict=True)
