"""Ops about the item as a whole: what the one before left, and whether this one passes."""

from clflow.ops.declare.ports import AlikeRows, Table
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.primitives.lazy import BOOL, Lazy
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.tracer import tracer


@op("flow.Previous", output="value", has_state=True, has_parts=True)
def previous(value: AlikeRows, initial: AlikeRows | None = None) -> Lazy | Table:
    """Give the `value`, a tensor or a table, of the item before. It stays on its device. Only this can close a cycle.

    The first item of each source file gets `initial`, or without that its own value. Failed items are passed over.
    """
    # The tracer supplies what the other items get.
    first: Lazy | Table = value if initial is None else initial
    if isinstance(first, Table) != isinstance(value, Table):
        raise OpError('"value" and "initial" are both tables, or both tensors', "initial")
    if isinstance(first, Lazy) and first.size == 1 and first.rank <= value.rank:
        return first.expand(value.shape)
    return first


@op("flow.Check", output="passed")
def check(condition: Lazy, message: str = "the condition does not hold") -> Lazy:
    """Reject the item unless all of `condition` is true. Its results are still written, and the run exits with 3."""
    passed = reduce(condition.cast(BOOL), "minimum", keep=False)
    tracer().check(passed, message)
    return passed
