"""Small workflows and models for the tests, and the oracles that they are compared with."""

import csv
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pyopencl as cl
import skimage
from onnx import helper

from clflow.dataflow import Workflow
from clflow.dataflow.onnx.importer import import_model

PHOTOS = Path(skimage.__file__).parent / "data"
_VERSIONS = {"com.microsoft": 1, "ai.onnx.ml": 5}

# A child's peak memory starts at its parent's, so a small process stands between.
_WATCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def write(text, name="flow.yaml"):
    """A workflow file, with its version added."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("version: 1\n" + textwrap.dedent(text).lstrip("\n"), "utf-8")
    return name


def load(text):
    return Workflow.load(write(text))


def arrays(outputs):
    return {name: arrays(each) if isinstance(each, dict) else each.numpy() for name, each in outputs.items()}


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def files_in(folder):
    """Each result's bytes."""
    found = (path for path in sorted(Path(folder).rglob("*")) if path.is_file() and ".journal" not in path.name)
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def run_op(op, options=None, outputs=("0",), **ports):
    """One node's outputs. Arrays, and dicts as tables, are fed, so the work is done on the device."""
    fed = {name: value for name, value in ports.items() if isinstance(value, np.ndarray | dict)}
    kinds = {name: "table" if isinstance(value, dict) else "tensor" for name, value in fed.items()}
    given = ", ".join(f"{name}: {f'${name}' if name in fed else value}" for name, value in ports.items())
    workflow = load(f"""
        inputs: {{{", ".join(f"{name}: {{type: {kinds[name]}}}" for name in fed)}}}
        nodes: {{node: {{op: {op}, with: {{{given}}}}}}}
        outputs: {{{", ".join(f"out_{port}: $node.{port}" for port in outputs)}}}
    """)
    results = list(arrays(workflow.compile(**options or {}).run(fed)).values())
    return results if len(results) > 1 else results[0]


def model_of(nodes, inputs, outputs, constants=None, opset=21):
    """`inputs` are example arrays; every size is left free."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim)
        for name, array in inputs.items()
    ]
    weights = [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", declared, [onnx.ValueInfoProto(name=name) for name in outputs], weights)
    opsets = [
        helper.make_opsetid(domain, _VERSIONS.get(domain, opset)) for domain in sorted({"", *(x.domain for x in nodes)})
    ]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def workflow_of(model):
    return Workflow(import_model(model, Path("model.onnx")))


def onnxruntime_outputs(model, inputs):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1  # its idle threads spin
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, inputs), strict=True))


def relative_error(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    # Not np.linalg.norm: BLAS would leave its threads spinning on the cores that the benchmark is timing.
    return np.sqrt(np.square(actual - expected).sum() / max(np.square(expected).sum(), 1e-60))


def assert_same(actual, expected, tolerance=1e-5):
    """Equal names, dtypes and shapes; floats within a relative L2 error, the rest exactly."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind == "f":
            assert relative_error(actual[name], wanted) < tolerance, name
        else:
            np.testing.assert_array_equal(actual[name], wanted, name)


def with_peak_memory(command, **options):
    """The ended process, and the most that it held, in MiB."""
    ended = subprocess.run([sys.executable, "-S", "-c", _WATCHER, *command], capture_output=True, text=True, **options)
    return ended, int(ended.stdout.split()[-1]) / 1024


def first_plan(executable):
    return next(iter(executable._engine.last_plans))


def plans_made(executable):
    return executable._engine.resources.plans_made


def kernels_built(device):
    return len(device._context().kernels)


@contextmanager
def stalled(stream):
    """Nothing submitted to the stream in the block runs until the block ends."""
    gate = cl.UserEvent(stream.native.context)
    stream._submit(lambda queue, _: cl.enqueue_barrier(queue, wait_for=[gate]))
    try:
        yield
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
