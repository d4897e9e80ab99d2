"""Compile lazy tensors to a plan: run the passes, lower, and schedule. Nothing here touches a device."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from clflow.dataflow.compiler.drop_dead_code import dead_results
from clflow.dataflow.compiler.fuse import fuse
from clflow.dataflow.compiler.hoist import hoist
from clflow.dataflow.compiler.lower import Lowered, lower
from clflow.dataflow.compiler.rewrites.fold_constants import fold_constants
from clflow.dataflow.compiler.rewrites.pack_panels import pack_panels
from clflow.dataflow.compiler.schedule import Schedule, schedule
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.steps import Step, Storage
from clflow.ops.primitives.graph import ancestry, rewrite
from clflow.ops.primitives.kinds import Constant, Map, Placeholder
from clflow.ops.primitives.lazy import DType, Lazy
from clflow.ops.primitives.scope import tracing


@dataclass(frozen=True)
class Output:
    storage: Storage
    dtype: DType
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Plan:
    once: list[Step]
    steps: list[Step]
    schedule: Schedule
    outputs: list[Output]
    lowered: Lowered


def make_plan(
    wanted: Sequence[Lazy], settings: Settings, materialised: Mapping[Lazy, Lazy], results: Iterable[Lazy] = ()
) -> Plan:
    """A plan for `wanted`. `materialised` replaces what earlier segments computed; `results` are all the nodes'."""
    passes = settings.passes
    roots = [*wanted, *([] if "drop_dead_code" in passes else dead_results(wanted, results))]
    if materialised:
        new = rewrite(roots, materialised.get)
        roots = [new[root] for root in roots]
    if "fold_constants" in passes:
        roots = fold_constants(roots)
    roots = [_computed(root.unreshaped) for root in pack_panels(roots, settings.family)]
    order = ancestry(roots)
    lowered = lower(order, roots, fuse(order, roots, enabled="fuse" in passes), settings)
    outputs = [Output(lowered.homes[root], each.dtype, each.shape) for root, each in zip(roots, wanted, strict=False)]
    storages = {output.storage for output in outputs}
    once, steps = hoist(lowered.steps, list(storages))
    timetable = schedule(steps, storages, concurrent=settings.mode != "sequential", reuse="reuse_buffers" in passes)
    return Plan(once, steps, timetable, outputs, lowered)


def _computed(tensor: Lazy) -> Lazy:
    """An input that is returned as it is gets copied, since its memory may be the caller's."""
    if not isinstance(tensor.primitive, Placeholder | Constant):
        return tensor
    with tracing(tensor.origin):
        return Lazy(Map("cast"), [tensor], tensor.dtype, tensor.shape)
