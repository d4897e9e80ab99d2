"""What each of the user's nodes became: its outputs, work, memory, device and time."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from clflow.dataflow.compiler.lower import Layout, flops
from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.steps import Step
from clflow.dataflow.compiler.tracing.traced import Outputs, Traced, tensors_in
from clflow.ops.declare.ports import Table
from clflow.ops.declare.registry import find_op
from clflow.ops.primitives.graph import ancestry
from clflow.ops.primitives.lazy import DType, Lazy
from clflow.ops.primitives.scope import Origin
from clflow.ops.primitives.types import TEXT


@dataclass(frozen=True)
class OutputReport:
    """`layout` lists the axes from outermost to innermost in memory; None if the value is never stored.

    A table's count of rows is None where it was never read.
    """

    dtype: DType
    shape: tuple[int | None, ...]
    layout: tuple[int, ...] | None


@dataclass(frozen=True)
class NodeReport:
    """A node with a body includes the figures of the nodes inside, which follow it as `name/inner`.

    `outputs` is None where they depend on data not seen. A kernel's time goes to its busiest node, which the
    others name in `fused_into`.
    """

    name: str
    op: str
    outputs: Mapping[str, OutputReport] | None
    flops: int
    workspace: int
    device: str
    precision: str
    seconds: float | None
    fused_into: str | None


def report(traced: Traced, plans: Mapping[Plan, int], seconds: Mapping[Step, float] | None = None) -> list[NodeReport]:
    """`plans` counts each one's replays in a run: more than one for a loop's."""
    nodes = {origin.name: (origin, outputs) for origin, outputs in traced.nodes.items()}  # of an unrolled loop, one
    # Passes copy tensors, and segments trace anew, but a copy keeps its serial and a node its name.
    layouts = {tensor.serial: layout for plan in plans for tensor, layout in plan.lowered.layouts.items()}
    results = {each.base.serial for each in tensors_in(list(traced.nodes.values()))}
    work, workspace, time = Counter[str](), Counter[str](), dict[str, float]()
    outside = [outputs for origin, outputs in traced.nodes.items() if origin not in traced.looped]
    tensors = ancestry(tensors_in(outside))
    varying = {tensor.origin for tensor in tensors if not tensor.is_invariant}
    for tensor in tensors:  # what a node does to its weights alone is done once, and is no part of a run
        work[tensor.origin.name] += 0 if tensor.is_invariant and tensor.origin in varying else flops(tensor)
    kernels: dict[str, str] = {}
    for plan, replays in plans.items():
        for tensor, storage in plan.lowered.homes.items():
            if tensor.base.serial not in results:
                workspace[storage.origin.name] += storage.nbytes
        for step in plan.steps:
            name = step.origin.name
            for origin, count in step.nodes.items():
                kernels.setdefault(origin.name, name)
                work[origin.name] += count * replays if replays > 1 or origin in traced.looped else 0
            kernels[name] = name
            if seconds and step in seconds:
                time[name] = time.get(name, 0) + seconds[step] * replays

    enclosing: list[str] = []
    for origin, _ in nodes.values():
        enclosing = [name for name in enclosing if origin.name.startswith(f"{name}/")]
        for name in enclosing:
            work[name] += work[origin.name]
            workspace[name] += workspace[origin.name]
            if origin.name in time:
                time[name] = time.get(name, 0) + time[origin.name]
        if find_op(origin.op).takes_args:
            enclosing.append(origin.name)

    def describe(origin: Origin, results: Outputs | None) -> NodeReport:
        name, named, op = origin.name, _tensors(results), find_op(origin.op)
        host = op.role != "device" or op.host or any(each.dtype == TEXT for each in named.values())
        outputs = {port: _output(each, layouts.get(each.serial)) for port, each in named.items()}
        for port, table in (results or {}).items():
            if isinstance(table, Table):
                for column, x in table.columns.items():
                    shape = x.shape if table.kept is None else (None, *x.shape[1:])
                    outputs[f"{port}.{column}"] = OutputReport(x.dtype, shape, tuple(range(x.rank)))
        folded = (
            named and name not in kernels and all(each.is_constant for each in named.values()) and not workspace[name]
        )
        return NodeReport(
            name,
            origin.op,
            None if results is None else outputs,
            work[name],
            workspace[name],
            "host" if host else "constant" if folded else str(origin.device),
            origin.precision,
            time.get(name),
            None if kernels.get(name, name) == name else kernels[name],
        )

    return [describe(*node) for node in nodes.values()]


def _tensors(outputs: Outputs | None) -> dict[str, Lazy]:
    """A sequence's tensors are listed as port[0] and so on."""
    found: dict[str, Lazy] = {}
    for port, value in (outputs or {}).items():
        if isinstance(value, tuple):
            found |= {f"{port}[{place}]": each for place, each in enumerate(value)}
        elif isinstance(value, Lazy):
            found[port] = value
    return found


def _output(tensor: Lazy, layout: Layout | None) -> OutputReport:
    if layout is None:
        return OutputReport(tensor.dtype, tensor.shape, None)
    moved = iter(
        sorted(
            (axis for axis in range(tensor.rank) if tensor.shape[axis] != 1),
            key=lambda axis: -abs(layout.strides[axis]),
        )
    )
    return OutputReport(
        tensor.dtype,
        tensor.shape,
        tuple(axis if size == 1 else next(moved) for axis, size in enumerate(tensor.shape)),
    )
