"""Compile lazy tensors to a plan: rewrite, fuse, lower and schedule. Nothing here touches a device."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from clflow.dataflow.compiler.drop_dead_code import dead_results
from clflow.dataflow.compiler.fuse import fuse
from clflow.dataflow.compiler.hoist import hoist
from clflow.dataflow.compiler.lower import Lowered, lower
from clflow.dataflow.compiler.rewrites.rule import Rewriter, Watcher
from clflow.dataflow.compiler.rewrites.rules import rewrite
from clflow.dataflow.compiler.schedule import Schedule, schedule
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.steps import Step, Storage
from clflow.ops.primitives.graph import ancestry, substituted
from clflow.ops.primitives.kinds import Constant, Map, Placeholder
from clflow.ops.primitives.lazy import DType, Lazy
from clflow.ops.primitives.scope import tracing
from clflow.ops.primitives.sizes.assumptions import Assumptions, Guard, assumed, assuming


@dataclass(frozen=True)
class Output:
    storage: Storage
    dtype: DType
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Analysis:
    """For reports. `successors` has, by the serial of each traced tensor, the one that was lowered in its place."""

    lowered: Lowered
    successors: Mapping[int, Lazy]
    assumptions: Assumptions


@dataclass(frozen=True, eq=False)
class Plan:
    """It serves any free sizes for which its `guards` hold. One that was kept on disk has no `analysis`."""

    once: list[Step]
    steps: list[Step]
    schedule: Schedule
    outputs: list[Output]
    guards: list[Guard]
    analysis: Analysis | None = None


def make_plan(
    wanted: Sequence[Lazy],
    settings: Settings,
    materialised: Mapping[Lazy, Lazy],
    results: Iterable[Lazy] = (),
    watcher: Watcher | None = None,
) -> Plan:
    """A plan for `wanted`. `materialised` replaces what earlier segments computed; `results` are all the nodes'."""
    # What planning assumes stays out of the trace, which must go the same way when it finds this plan made already.
    with assuming(assumed().fork(settled=True)):
        return _plan(wanted, settings, materialised, results, watcher)


def _plan(
    wanted: Sequence[Lazy],
    settings: Settings,
    materialised: Mapping[Lazy, Lazy],
    results: Iterable[Lazy],
    watcher: Watcher | None,
) -> Plan:
    passes = settings.passes
    roots = list(wanted)
    if "drop_dead_code" not in passes:
        roots += dead_results(wanted, results)
    if materialised:
        roots = substituted(roots, materialised)
    graph = Rewriter(roots, settings.family, watcher)
    rewrite(graph, passes)

    roots = [_computed(root.unreshaped) for root in graph.roots]
    order = graph.order if roots == graph.roots else ancestry(roots)
    lowered = lower(order, roots, fuse(order, roots, enabled="fuse" in passes), settings)
    outputs = [Output(lowered.homes[root], each.dtype, each.shape) for root, each in zip(roots, wanted, strict=False)]
    storages = {output.storage for output in outputs}
    once, steps = hoist(lowered.steps, list(storages))
    timetable = schedule(steps, storages, concurrent=settings.mode != "sequential", reuse="reuse_buffers" in passes)
    return Plan(once, steps, timetable, outputs, assumed().guards(), Analysis(lowered, graph.successors(), assumed()))


def _computed(tensor: Lazy) -> Lazy:
    """An input that is returned as it is gets copied, since its memory may be the caller's."""
    if not isinstance(tensor.primitive, Placeholder | Constant):
        return tensor
    with tracing(tensor.origin):
        return Lazy(Map("cast"), [tensor], tensor.dtype, tensor.shape)
