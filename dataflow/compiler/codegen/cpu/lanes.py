"""A CPU kernel's innermost loop, and what its compiler is told about it.

On PoCL, neither prefetching the rows that a fused map reads nor a separate unmasked tail gains anything.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from clflow.dataflow.compiler.codegen.task import Access, Apply, Expression, varying
from clflow.dataflow.compiler.codegen.writer import SMALL, Dimension, Writer
from clflow.ops.primitives.types import computing


def _hint(axis: int, roots: tuple[Expression, ...]) -> str:
    """One of prelude.cl's macros."""
    changing = varying(axis, *roots)
    memories = [part for part in changing if isinstance(part, Access) and part.memory is not None]
    scattered = [x for x in memories if abs(x.strides[axis]) > SMALL or any(i.value in changing for i in x.indices)]
    if scattered and not any(isinstance(part, Apply) and part.function != "cast" for part in changing):
        return "ONE_BY_ONE"
    if scattered or any(each.strides[axis] != 1 for each in memories):
        return "ANY_WIDTH"
    return "WORDS" if max((computing(part.dtype).itemsize for part in changing), default=4) == 4 else "ANY_WIDTH"


@contextmanager
def lane_loop(writer: Writer, lane: Dimension | None, *roots: Expression) -> Iterator[None]:
    """Over `lanes` places from `first_lane`, to compute `roots`."""
    if lane is None:
        yield
        return
    with writer.block(f"{_hint(lane.axis, roots)} for (int lane = 0; lane < lanes; lane++)"):
        writer.position[lane] = "(first_lane + lane)"
        yield
