"""What each of the user's nodes became: its outputs, work, memory, device and time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from clflow.dataflow.compiler.lower import Layout, flops
from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.rewrites.pack_panels import pack_panels
from clflow.dataflow.compiler.rewrites.rule import Rewriter
from clflow.dataflow.compiler.rewrites.rules import TARGET
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.steps import Step
from clflow.dataflow.compiler.tracing.traced import Outputs, Traced, tensors_in
from clflow.ops.declare.ports import Table
from clflow.ops.declare.registry import find_op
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


def report(
    traced: Traced, plans: Mapping[Plan, int], settings: Settings, seconds: Mapping[Step, float] | None = None
) -> list[NodeReport]:
    """`plans` counts each one's replays in a run: more than one for a loop's."""
    # Segments trace anew, but a node keeps its name. Of an unrolled loop's turns, the last is shown.
    nodes = {origin.name: (origin, outputs) for origin, outputs in traced.nodes.items()}
    figures = _Figures(work=_work(traced, settings))
    for plan, replays in plans.items():
        figures.add_plan(plan, replays, traced, seconds or {})
    figures.add_bodies([origin for origin, _ in nodes.values()])
    return [figures.describe(origin, outputs) for origin, outputs in nodes.values()]


def _work(traced: Traced, settings: Settings) -> Counter[str]:
    """The FLOPs of the nodes outside loops, by the method that their devices get."""
    outside = [outputs for origin, outputs in traced.nodes.items() if origin not in traced.looped]
    graph = Rewriter(list(tensors_in(outside)), settings.family)
    graph.run([rule for rule in TARGET if rule.name in settings.passes and rule is not pack_panels])
    varying = {tensor.origin for tensor in graph.order if not tensor.is_invariant}
    work = Counter[str]()
    for tensor in graph.order:
        # What a node does to its weights alone is done once, and is no part of a run.
        if not (tensor.is_invariant and tensor.origin in varying):
            work[tensor.origin.name] += flops(tensor)
    return work


@dataclass
class _Figures:
    """By node, but for `layouts` and `makers`, which are by a traced tensor's serial."""

    work: Counter[str]
    workspace: Counter[str] = field(default_factory=Counter)
    time: dict[str, float] = field(default_factory=dict)
    kernels: dict[str, str] = field(default_factory=dict)  # the node whose kernel it is in
    layouts: dict[int, Layout] = field(default_factory=dict)
    makers: dict[int, str] = field(default_factory=dict)

    def add_plan(self, plan: Plan, replays: int, traced: Traced, seconds: Mapping[Step, float]) -> None:
        for serial, tensor in plan.successors.items():
            self.makers[serial] = tensor.base.origin.name
            if tensor in plan.lowered.layouts:
                self.layouts[serial] = plan.lowered.layouts[tensor]
        serials = {each.base.serial for each in tensors_in(list(traced.nodes.values()))}
        results = {plan.successors[serial].base for serial in serials & plan.successors.keys()}
        for tensor, storage in plan.lowered.homes.items():
            if tensor.base not in results:
                self.workspace[storage.origin.name] += storage.nbytes
        for step in plan.steps:
            name = step.origin.name
            for origin, count in step.nodes.items():
                self.kernels.setdefault(origin.name, name)
                if replays > 1 or origin in traced.looped:
                    self.work[origin.name] += count * replays
            self.kernels[name] = name
            if step in seconds:
                self.time[name] = self.time.get(name, 0) + seconds[step] * replays

    def add_bodies(self, origins: Sequence[Origin]) -> None:
        """Add each node's figures to those of the nodes that it is inside."""
        enclosing: list[str] = []
        for origin in origins:
            enclosing = [name for name in enclosing if origin.name.startswith(f"{name}/")]
            for name in enclosing:
                self.work[name] += self.work[origin.name]
                self.workspace[name] += self.workspace[origin.name]
                if origin.name in self.time:
                    self.time[name] = self.time.get(name, 0) + self.time[origin.name]
            if find_op(origin.op).takes_args:
                enclosing.append(origin.name)

    def describe(self, origin: Origin, results: Outputs | None) -> NodeReport:
        name = origin.name
        tensors = _tensors(results)
        outputs = {port: _output(each, self.layouts.get(each.serial)) for port, each in tensors.items()}
        for port, table in (results or {}).items():
            if isinstance(table, Table):
                for column, x in table.columns.items():
                    shape = x.shape if table.kept is None else (None, *x.shape[1:])
                    outputs[f"{port}.{column}"] = OutputReport(x.dtype, shape, tuple(range(x.rank)))
        kernel = self.kernels.get(name) or self._shared_kernel(name, list(tensors.values()))
        return NodeReport(
            name=name,
            op=origin.op,
            outputs=None if results is None else outputs,
            flops=self.work[name],
            workspace=self.workspace[name],
            device=self._place(origin, list(tensors.values())),
            precision=origin.precision,
            seconds=self.time.get(name),
            fused_into=None if kernel == name else kernel,
        )

    def _shared_kernel(self, name: str, results: Sequence[Lazy]) -> str | None:
        """For a node whose work an equal node does."""
        for result in results:
            if result.base.origin.name == name and result.base.serial in self.makers:
                return self.kernels.get(self.makers[result.base.serial])
        return None

    def _place(self, origin: Origin, results: Sequence[Lazy]) -> str:
        op = find_op(origin.op)
        if op.role != "device" or op.host or any(each.dtype == TEXT for each in results):
            return "host"
        has_work = origin.name in self.kernels or self.workspace[origin.name]
        if results and not has_work and all(each.is_constant for each in results):
            return "constant"
        return str(origin.device)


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
