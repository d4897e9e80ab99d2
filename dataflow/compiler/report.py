"""What each of the user's nodes became: its outputs, work, memory, device and time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from clflow.dataflow.compiler.lower import flops
from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.rewrites.pack_panels import pack_panels
from clflow.dataflow.compiler.rewrites.rule import Rewriter
from clflow.dataflow.compiler.rewrites.rules import TARGET
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.steps import Step
from clflow.dataflow.compiler.tracing.traced import Outputs, Traced, tensors_in
from clflow.ops.declare.ports import Table
from clflow.ops.declare.registry import find_op
from clflow.ops.primitives.affine import Shape
from clflow.ops.primitives.lazy import DType, Lazy
from clflow.ops.primitives.scope import Origin
from clflow.ops.primitives.sizes.assumptions import Assumptions, assuming
from clflow.ops.primitives.sizes.naming import named
from clflow.ops.primitives.sizes.size import Free, value_of
from clflow.ops.primitives.types import TEXT


@dataclass(frozen=True)
class OutputReport:
    """`layout` lists the axes from outermost to innermost in memory; None if the value is never stored.

    A table's count of rows is None where it was never read.
    """

    dtype: DType
    shape: tuple[int | None, ...]
    layout: tuple[int, ...] | None
    _named: tuple[int | str, ...] = field(default=(), compare=False, repr=False)  # the shape, with free sizes' names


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
    traces: Sequence[tuple[Traced, Sequence[int]]],
    plans: Mapping[Plan, tuple[int, Sequence[int]]],
    settings: Settings,
    seconds: Mapping[Step, float] | None = None,
    on_host: Mapping[str, float] | None = None,
) -> list[NodeReport]:
    """`traces` are a run's and then its loops' last turns', and `plans` have their counts of replays.

    Each comes with the values that its free sizes had. `on_host` are the seconds of nodes' own functions.
    """
    traced = traces[0][0]
    # Segments trace anew, but a node keeps its name. Of an unrolled loop's turns, the last is shown.
    nodes: dict[str, tuple[Origin, Outputs | None, Assumptions]] = {}
    for each, sizes in traces:
        assumptions = each.assumptions.fork(sizes, settled=True)
        for origin, outputs in each.nodes.items():
            if origin not in each.looped or origin.name not in nodes:
                nodes[origin.name] = (origin, None if origin in each.looped else outputs, assumptions)
    with assuming(traced.assumptions.fork(traces[0][1], settled=True)):
        figures = _Figures(work=_work(traced, settings), time=dict(on_host or {}))
    for plan, (replays, sizes) in plans.items():
        figures.add_plan(plan, replays, sizes, traced, seconds or {})
    figures.add_bodies([origin for origin, _, _ in nodes.values()])
    reports = []
    for origin, outputs, assumptions in nodes.values():
        with assuming(assumptions):
            reports.append(figures.describe(origin, outputs))
    return reports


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
            work[tensor.origin.name] += value_of(flops(tensor))
    return work


@dataclass
class _Figures:
    """By node, but for `strides` and `makers`, which are by a traced tensor's serial."""

    work: Counter[str]
    workspace: Counter[str] = field(default_factory=Counter)
    time: dict[str, float] = field(default_factory=dict)
    kernels: dict[str, str] = field(default_factory=dict)  # the node whose kernel it is in
    strides: dict[int, Shape] = field(default_factory=dict)
    makers: dict[int, str] = field(default_factory=dict)

    def add_plan(
        self, plan: Plan, replays: int, sizes: Sequence[int], traced: Traced, seconds: Mapping[Step, float]
    ) -> None:
        assert plan.analysis is not None
        successors, lowered = plan.analysis.successors, plan.analysis.lowered
        known = Assumptions(sizes)

        def value(size: Any) -> int:
            found: int = known.value(size.expression) if isinstance(size, Free) else size
            return found

        for serial, tensor in successors.items():
            self.makers[serial] = tensor.base.origin.name
            if tensor in lowered.layouts:
                self.strides[serial] = tuple(map(value, lowered.layouts[tensor].strides))
        serials = {each.base.serial for each in tensors_in(list(traced.nodes.values()))}
        results = {successors[serial].base for serial in serials & successors.keys()}
        for tensor, storage in lowered.homes.items():
            if tensor.base not in results:
                self.workspace[storage.origin.name] += value(storage.nbytes)
        for step in plan.steps:
            name = step.origin.name
            for origin, count in step.nodes.items():
                self.kernels.setdefault(origin.name, name)
                if replays > 1 or origin in traced.looped:
                    self.work[origin.name] += value(count) * replays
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
        outputs = {port: _output(each, self.strides.get(each.serial)) for port, each in tensors.items()}
        for port, table in (results or {}).items():
            if isinstance(table, Table):
                for column, x in table.columns.items():
                    sizes = tuple(map(value_of, x.shape))
                    shape = sizes if table.kept is None else (None, *sizes[1:])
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
        if results and not has_work and all(each.is_known for each in results):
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


def _output(tensor: Lazy, strides: Shape | None) -> OutputReport:
    shape = tuple(map(value_of, tensor.shape))
    layout = None
    if strides is not None:
        moved = sorted((axis for axis, size in enumerate(shape) if size != 1), key=lambda axis: -abs(strides[axis]))
        layout = tuple(axis if size == 1 else moved.pop(0) for axis, size in enumerate(shape))
    return OutputReport(tensor.dtype, shape, layout, tuple(map(named, tensor.shape)))
