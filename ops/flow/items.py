"""Ops about the item as a whole: what the one before left, and whether this one passes."""

from clflow.ops.declare.ports import Alike
from clflow.ops.declare.registry import op
from clflow.ops.primitives.lazy import BOOL, Lazy
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.tracer import tracer


@op("flow.Previous", output="value")
def previous(value: Alike, initial: Alike | None = None) -> Lazy:
    """Give the `value` of the item before, which stays on its device. This is the only way to close a cycle.

    The first item of each source file gets `initial`, or without that its own value. Failed items are passed over.
    """
    # The tracer supplies what the other items get.
    if initial is None:
        return value
    return initial.expand(value.shape) if initial.size == 1 and initial.rank <= value.rank else initial


@op("flow.Check", output="passed")
def check(condition: Lazy, message: str = "the condition does not hold") -> Lazy:
    """Reject the item unless all of `condition` is true. Its results are still written, and the run exits with 3."""
    passed = reduce(condition.cast(BOOL), "minimum", keep=False)
    tracer().check(passed, message)
    return passed
