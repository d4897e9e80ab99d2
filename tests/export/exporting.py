"""Export a workflow, and run the model in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

from clflow.dataflow.export.model import export, whole_model
from tests.support import relative_error


class Exported:
    def __init__(self, workflow, given=None, starts=(), ends=()):
        exported = export(workflow._graph, given or {}, starts, ends)
        self.model, self.limits = whole_model(exported), exported.limits
        onnx.checker.check_model(self.model, full_check=True)
        self.inputs = [each.name for each in self.model.graph.input]
        self.outputs = [each.name for each in self.model.graph.output]
        self.operators = [node.op_type for node in self.model.graph.node]
        self.session = session_of(self.model)

    def run(self, inputs):
        fed = flat(inputs)
        return dict(zip(self.outputs, self.session.run(None, {name: fed[name] for name in self.inputs}), strict=True))


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1  # its idle threads spin
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def flat(values):
    """With an entry for each column of a table."""
    tables = {name: each for name, each in values.items() if isinstance(each, dict)}
    columns = {f"{name}.{part}": column for name, table in tables.items() for part, column in table.items()}
    return {name: each for name, each in values.items() if name not in tables} | columns


def assert_alike(actual, expected, tolerance=1e-5):
    """Floats to rounding. In a picture, a level that lies halfway may be rounded the other way; the rest is exact."""
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        found = actual[name]
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind == "f":
            assert (np.isnan(found) == np.isnan(wanted)).all(), name
            assert relative_error(np.nan_to_num(found), np.nan_to_num(wanted)) < tolerance, name
        elif wanted.dtype == np.uint8 and wanted.ndim == 3:
            assert abs(found.astype(int) - wanted).max() <= 1 and (found != wanted).mean() < 0.1, name
        else:
            np.testing.assert_array_equal(found, wanted, name)
