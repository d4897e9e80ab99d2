"""Check a workflow and report on its nodes without building or running a kernel."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from clflow.dataflow.compiler.listing import listing
from clflow.dataflow.compiler.plan import make_plan
from clflow.dataflow.compiler.report import NodeReport, report
from clflow.dataflow.compiler.tracing.trace import trace
from clflow.dataflow.compiler.tracing.traced import Given, free_slot, tensors_in
from clflow.dataflow.errors import Problem, RunError, WorkflowError
from clflow.dataflow.jobs.stages import Stages
from clflow.dataflow.runtime.engine import Engine
from clflow.dataflow.runtime.feeds import numbered
from clflow.dataflow.workflow.graph import Input, Node
from clflow.ops.errors import describe_shape
from clflow.ops.primitives.lazy import FLOAT32, DType, Lazy
from clflow.ops.primitives.sizes.assumptions import Assumptions, assuming
from clflow.ops.primitives.types import TEXT

# Tried in turn for a free size: a multiple of 32, as many vision models need, and then one that suits short sequences.
_FREE_SIZES = (64, 8)


@dataclass(frozen=True)
class DryRun:
    """`assumed` describes the stand-in for each input that had no value. `models` are the nodes that run one.

    `stages` has the graph as it was traced, and after each rule that changed it, if that was asked for.
    """

    nodes: list[NodeReport]
    assumed: dict[str, str]
    models: set[str]
    stages: list[tuple[str, str]]


def stand_in(declared: Input, free: int = _FREE_SIZES[0]) -> tuple[DType, tuple[int, ...]] | None:
    """A dtype and shape for a tensor of numbers that has no value, if it declares its rank. A free batch is 1."""
    if declared.shape is None or declared.type != "tensor" or declared.dtype == TEXT:
        return None
    sizes = (size if isinstance(size, int) else free if axis else 1 for axis, size in enumerate(declared.shape))
    return FLOAT32 if declared.dtype is None else declared.dtype, tuple(sizes)


def picture_stand_in(source: Node) -> tuple[DType, tuple[int, ...]] | None:
    if source.op.name not in ("io.ReadImage", "io.ReadVideo"):
        return None
    channels = {"gray": 1, "rgba": 4}.get(str(source.ports.get("mode")), 3)
    return np.dtype(np.uint8), (480, 640, channels)


def preview(engine: Engine, inputs: Mapping[str, Any], *, explain: bool = False) -> DryRun:
    graph = engine.graph
    job = Stages(engine, {}, inputs, partial_inputs=True)
    values = dict(job.values)
    stand_ins: dict[str, tuple[DType, tuple[int, ...]]] = {}
    for label in job.items.labels:
        with suppress(RunError):  # an unreadable picture says nothing about the workflow
            values |= job.items.read(label).values
            break
    for node in graph.with_role("source"):
        if node.name not in values and (form := picture_stand_in(node)):
            stand_ins[node.name] = form
    failure = None
    for free in _FREE_SIZES:
        missing = {name: stand_in(declared, free) for name, declared in graph.inputs.items() if name not in values}
        stand_ins |= {name: found for name, found in missing.items() if found}
        sizes: list[int] = []
        slots = numbered(values, [], sizes) | {name: free_slot(-1, *each, sizes) for name, each in stand_ins.items()}
        assumed = {name: f"{dtype} {describe_shape(shape)}" for name, (dtype, shape) in stand_ins.items()}
        try:
            with assuming(Assumptions(sizes)):
                return _preview(engine, slots, assumed, explain)
        except WorkflowError as error:
            guesses = [
                Problem(
                    f"was assumed to be {assumed[name]}, which may be the cause; give it as {name}=VALUE",
                    str(graph.file),
                    node=name,
                )
                for name in missing
                if name in assumed and not all(isinstance(size, int) for size in graph.inputs[name].shape or ())
            ]
            failure = failure or WorkflowError([*error.problems, *guesses])
    assert failure is not None
    raise failure


def _preview(engine: Engine, slots: Mapping[str, Any], assumed: dict[str, str], explain: bool) -> DryRun:
    traced = trace(engine.graph, Given(slots), engine.settings, engine.library, None)
    # What comes before an unknown size would be stored, so it is planned too.
    complete = None not in traced.nodes.values()
    wanted = traced.results() if complete else list(tensors_in([outputs or {} for outputs in traced.nodes.values()]))
    models = {name for (name, _), body in traced.bodies.items() if body.is_model and body.file != engine.graph.file}
    stages: list[tuple[str, str]] = []

    def note(stage: str, roots: Sequence[Lazy]) -> None:
        if explain:
            stages.append((stage, listing(roots)))

    note("tracing", wanted)
    plan = make_plan(wanted, engine.settings, {}, watcher=note)
    sizes = traced.assumptions.values
    return DryRun(report([(traced, sizes)], {plan: (1, sizes)}, engine.settings), assumed, models, stages)
