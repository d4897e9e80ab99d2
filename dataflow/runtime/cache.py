"""The segments of a workflow, or of a loop's step, that are kept in memory."""

from collections.abc import Hashable, Mapping
from contextlib import suppress

from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.runtime.resources import Resources
from clflow.dataflow.runtime.run import Run
from clflow.dataflow.runtime.segment import Segment
from clflow.dataflow.runtime.stored_plans import PlanStore
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.sizes.assumptions import assuming
from clflow.ops.primitives.sizes.naming import names_in

# Kept beyond those that the latest run went through: these few always, and more while they take little memory.
_SPARE_SEGMENTS = 32
_SPARE_BYTES = 64 << 20


class SegmentCache:
    """A loop's step also reads what is `materialised` outside it. `cached` has the segment used longest ago first."""

    def __init__(
        self,
        settings: Settings,
        resources: Resources,
        materialised: Mapping[Lazy, Lazy] | None = None,
        store: PlanStore | None = None,
    ):
        self.settings, self.resources, self.store = settings, resources, store
        self.materialised = materialised or {}
        self.cached: dict[Segment, Hashable] = {}
        self._by_key: dict[Hashable, list[Segment]] = {}

    def find(self, run: Run) -> Segment | None:
        """No two that have one key fit the same sizes, so the order in which sizes were seen changes nothing."""
        for segment in reversed(self._by_key.get(run.key, ())):
            if segment.bound.fits(run.sizes):
                self.cached[segment] = self.cached.pop(segment)
                return segment
        return None

    def add(self, run: Run, segment: Segment) -> None:
        rivals = self._by_key.setdefault(run.key, [])
        if rivals:
            self._note_pins(rivals[-1], run)
        rivals.append(segment)
        self.cached[segment] = run.key
        held = sum(each.nbytes for each in self.cached)
        while len(self.cached) > _SPARE_SEGMENTS + len(run.answers) and held > _SPARE_BYTES:
            oldest = next(iter(self.cached))
            key = self.cached.pop(oldest)
            self._by_key[key].remove(oldest)
            if not self._by_key[key]:
                del self._by_key[key]
            held -= oldest.nbytes

    def clear(self) -> None:
        self.cached.clear()
        self._by_key.clear()

    def _note_pins(self, earlier: Segment, run: Run) -> None:
        """Note the nodes whose pins kept an earlier segment from serving this run."""
        if analysis := earlier.bound.plan.analysis:
            then = analysis.assumptions
            now = then.fork(run.sizes)
            with assuming(now), suppress(ArithmeticError, ValueError):
                for expression, node in then.pins.items():
                    if node and now.value(expression) != then.value(expression):
                        self.resources.pinned.setdefault(node, " and ".join(names_in(expression)))
