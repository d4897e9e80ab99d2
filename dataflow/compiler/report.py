"""What each of the user's nodes became: its outputs, work, memory, device and time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clflow.dataflow.compiler.frame import Outputs
from clflow.dataflow.compiler.lower import Layout, flops
from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.steps import Step
from clflow.ops.primitives.graph import ancestry
from clflow.ops.primitives.lazy import DType, Lazy
from clflow.ops.primitives.scope import Origin
from clflow.ops.registry import find_op


@dataclass(frozen=True)
class OutputReport:
    """`layout` lists the axes from outermost to innermost in memory; None if the value is never stored."""

    dtype: DType
    shape: tuple[int, ...]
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


def report(
    nodes: Mapping[Origin, Outputs | None], plans: Sequence[Plan], seconds: Mapping[Step, float] | None = None
) -> list[NodeReport]:
    # Passes copy tensors, and segments trace anew, but a copy keeps its serial and a node its name.
    layouts = {tensor.serial: layout for plan in plans for tensor, layout in plan.lowered.layouts.items()}
    tensors = {origin: _tensors(outputs) for origin, outputs in nodes.items()}
    results = {each.base.serial for named in tensors.values() for each in named.values()}
    work, workspace, time = Counter[str](), Counter[str](), dict[str, float]()
    for tensor in ancestry(each for named in tensors.values() for each in named.values()):
        work[tensor.origin.name] += flops(tensor)
    kernels: dict[str, str] = {}
    for plan in plans:
        for tensor, storage in plan.lowered.homes.items():
            if tensor.base.serial not in results:
                workspace[storage.origin.name] += storage.nbytes
        for step in plan.steps:
            name = step.origin.name
            kernels = {origin.name: name for origin in step.nodes} | kernels | {name: name}
            if seconds and step in seconds:
                time[name] = time.get(name, 0) + seconds[step]

    enclosing: list[str] = []
    for origin in nodes:
        enclosing = [name for name in enclosing if origin.name.startswith(f"{name}/")]
        for name in enclosing:
            work[name] += work[origin.name]
            workspace[name] += workspace[origin.name]
            if origin.name in time:
                time[name] = time.get(name, 0) + time[origin.name]
        if find_op(origin.op).takes_args:
            enclosing.append(origin.name)

    def describe(origin: Origin) -> NodeReport:
        name, named = origin.name, tensors[origin]
        outputs = {port: _output(each, layouts.get(each.serial)) for port, each in named.items()}
        folded = named and name not in kernels and all(each.known for each in named.values()) and not workspace[name]
        return NodeReport(
            name,
            origin.op,
            None if nodes[origin] is None else outputs,
            work[name],
            workspace[name],
            "host" if find_op(origin.op).role != "device" else "constant" if folded else str(origin.device),
            origin.precision,
            time.get(name),
            None if kernels.get(name, name) == name else kernels[name],
        )

    return [describe(origin) for origin in nodes]


def _tensors(outputs: Outputs | None) -> dict[str, Lazy]:
    return {port: value for port, value in (outputs or {}).items() if isinstance(value, Lazy)}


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
