"""Check a workflow and report on its nodes without building or running a kernel."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from clflow.dataflow.compiler.plan import make_plan
from clflow.dataflow.compiler.report import NodeReport, report
from clflow.dataflow.compiler.trace import Given, trace
from clflow.dataflow.compiler.traced import Slot, tensors_in
from clflow.dataflow.errors import RunError
from clflow.dataflow.runtime.engine import Engine
from clflow.dataflow.runtime.feeds import numbered
from clflow.dataflow.runtime.job import Job
from clflow.dataflow.workflow.graph import Input
from clflow.ops.errors import describe_shape
from clflow.ops.primitives.lazy import FLOAT32, DType
from clflow.ops.primitives.types import TEXT

_FREE_SIZE = 64  # a multiple of 32, as many vision models need; a free first axis is 1


@dataclass(frozen=True)
class Preview:
    """`assumed` describes the stand-in for each input that had no value."""

    nodes: list[NodeReport]
    assumed: dict[str, str]


def stand_in(declared: Input) -> tuple[DType, tuple[int, ...]] | None:
    """A dtype and shape for a tensor of numbers that has no value, if it declares its rank."""
    if declared.shape is None or declared.type != "tensor" or declared.dtype == TEXT:
        return None
    sizes = (size if isinstance(size, int) else _FREE_SIZE if axis else 1 for axis, size in enumerate(declared.shape))
    return FLOAT32 if declared.dtype is None else declared.dtype, tuple(sizes)


def preview(engine: Engine, inputs: Mapping[str, Any]) -> Preview:
    graph = engine.graph
    job = Job(engine, {}, inputs, Path("out"), partial_inputs=True)
    values, stand_ins = dict(job.values), dict[str, tuple[DType, tuple[int, ...]]]()
    for label in job.items.labels:
        with suppress(RunError):  # an unreadable picture says nothing about the workflow
            values |= job.items.read(label.index).values
            break
    for node in graph.with_role("source"):
        if node.name not in values and node.op.name == "io.ReadImage":
            channels = {"gray": 1, "rgba": 4}.get(str(node.ports.get("mode")), 3)
            stand_ins[node.name] = (np.dtype(np.uint8), (480, 640, channels))
    for name, declared in graph.inputs.items():
        if name not in values and (found := stand_in(declared)):
            stand_ins[name] = found
    slots = numbered(values, []) | {name: Slot(-1, *each) for name, each in stand_ins.items()}
    traced = trace(graph, Given(slots), engine.settings, engine.load, None)
    # What comes before an unknown size would be stored, so it is planned too.
    complete = None not in traced.nodes.values()
    wanted = traced.results() if complete else list(tensors_in([outputs or {} for outputs in traced.nodes.values()]))
    assumed = {name: f"{dtype} {describe_shape(shape)}" for name, (dtype, shape) in stand_ins.items()}
    return Preview(report(traced, {make_plan(wanted, engine.settings, {}): 1}), assumed)
