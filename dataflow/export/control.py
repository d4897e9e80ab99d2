"""Trace branches and loops into ONNX's If and Loop, so that the model decides for each input."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from clflow.dataflow.compiler.tracing.traced import replaced
from clflow.dataflow.export.nodes import UnwritableError
from clflow.dataflow.export.record import USUAL_COUNT, Condition, Record, Subgraph, Unknown
from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.indexing import listed
from clflow.ops.primitives.lazy import BOOL, INT64, Lazy, constant, full
from clflow.ops.primitives.scope import current
from clflow.ops.primitives.sizes.assumptions import assumed, assuming
from clflow.ops.primitives.sizes.expressions import all_atoms
from clflow.ops.primitives.sizes.size import Free, same, value_of
from clflow.ops.primitives.tracer import Loop, Turn

_OTHER_SIZES = "the model was not exported for these sizes"


@contextmanager
def guarded(record: Record) -> Iterator[None]:
    """What the block assumes of sizes becomes a condition of the model, in the name of the current node."""
    own = assumed().fork(record.samples)
    with assuming(own):
        yield
    if guards := own.guards():
        record.conditions.append(Condition(current.get().origin, _OTHER_SIZES, guards))


def tensors_of(value: Any) -> list[Lazy]:
    found: list[Lazy] = []
    replaced(value, Lazy, found.append)
    return found


def with_tensors(value: Any, tensors: Sequence[Lazy]) -> Any:
    rest = iter(tensors)
    return replaced(value, Lazy, lambda _: next(rest))


def _outline(value: Any) -> str:
    """All but its sizes."""
    return repr(replaced(value, Lazy, lambda tensor: (tensor.dtype.name, tensor.rank)))


def _subgraph(record: Record, trace: Callable[[list[Lazy]], Any]) -> tuple[Subgraph, Any]:
    """`trace` adds its inputs to the list that it is given."""
    start = constant(0).serial
    outer, record.conditions = record.conditions, []
    inputs: list[Lazy] = []
    try:
        with guarded(record):
            results = trace(inputs)
        return Subgraph(start, inputs, tensors_of(results), record.conditions), results
    finally:
        record.conditions = outer


def _is_outer(size: int, count: int) -> bool:
    """Whether it follows from the first `count` free sizes."""
    return not isinstance(size, Free) or all(atom.rank[0] < count for atom in all_atoms([size.expression]))


def chosen(record: Record, condition: Lazy, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """The results of one of two branches."""
    count = len(record.samples)
    first, results = _subgraph(record, lambda _: then())
    second, others = _subgraph(record, lambda _: otherwise())
    if _outline(results) != _outline(others):
        raise UnwritableError("its branches give values of different dtypes or ranks")
    forms = []
    for one, other in zip(first.outputs, second.outputs, strict=True):
        pairs = zip(one.shape, other.shape, strict=True)
        forms.append((one.dtype, [x if same(x, y) and _is_outer(x, count) else Unknown(value_of(x)) for x, y in pairs]))
    truth = condition.cast(BOOL).reshape(())
    return with_tensors(results, record.call("If", [truth], forms, then_branch=first, else_branch=second))


def looped(record: Record, loop: Loop, step: Callable[[Lazy, Sequence[Any]], Turn], enters: Lazy) -> Turn:
    """The state keeps each size that a turn leaves as it is. The body is traced again with any other one free."""
    initial = tensors_of(loop.state)
    shapes: list[list[int | Unknown]] = [list(each.shape) for each in initial]
    count = len(record.samples)

    def trace(inputs: list[Lazy]) -> Any:
        inputs += [record.tensor(INT64, ()), record.tensor(BOOL, ())]
        inputs += [record.tensor(each.dtype, shape) for each, shape in zip(initial, shapes, strict=True)]
        record.originals |= zip(inputs, [constant(0, INT64), constant(True), *initial], strict=True)
        turn = step(inputs[0], with_tensors(loop.state, inputs[2:]))
        if _outline(list(turn.state)) != _outline(list(loop.state)):
            raise UnwritableError("a turn changes the dtype, the rank or the count of the tensors that it carries")
        return [constant(True) if turn.again is None else turn.again.cast(BOOL).reshape(()), turn.state, turn.rows]

    changed = True
    while changed:
        body, (_, state, rows) = _subgraph(record, trace)
        changed = False
        for shape, after in zip(shapes, tensors_of(state), strict=True):
            for axis, size in enumerate(shape):
                if not isinstance(size, Unknown) and not same(size, after.shape[axis]):
                    shape[axis], changed = Unknown(value_of(size)), True
    most = loop.most_turns
    runs_all = most is not None and all(x.is_constant and evaluate(x).all() for x in (enters, body.outputs[0]))
    turns = most if most is not None and runs_all else Unknown(USUAL_COUNT if most is None else value_of(most))
    forms = [(each.dtype, shape) for each, shape in zip(initial, shapes, strict=True)]
    forms += [
        (row.dtype, [turns, *(x if _is_outer(x, count) else Unknown(value_of(x)) for x in row.shape)]) for row in rows
    ]
    inputs = [None if most is None else full((), most, INT64), enters.reshape(()), *initial]
    outputs = record.call("Loop", inputs, forms, body=body)
    # With no turn, a runtime gives 0 for each size of a row that it does not know.
    stacked = [
        record.call("Reshape", [each, listed(each.shape, INT64)], [(each.dtype, each.shape)], allowzero=1)[0]
        for each in outputs[len(initial) :]
    ]
    return Turn(with_tensors(list(loop.state), outputs[: len(initial)]), stacked)
