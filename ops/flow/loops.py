"""Loop, Scan and SequenceMap."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from clflow.ops.declare.ports import Arguments, Body, TensorSequence
from clflow.ops.declare.registry import onnx_op
from clflow.ops.declare.rows import rows_at
from clflow.ops.errors import OpError
from clflow.ops.primitives.evaluate import integers, number
from clflow.ops.primitives.indexing import pad, stack
from clflow.ops.primitives.lazy import Lazy, constant
from clflow.ops.primitives.tracer import Loop, Turn, tracer

Flags = list[int] | None


def _rows(body: Body, others: int, what: str) -> int:
    if len(body.outputs) < others:
        raise OpError(f"the body needs at least {others} outputs ({what}), and has {len(body.outputs)}", "body")
    return len(body.outputs) - others


def loop_outputs(of_body: Collection[str]) -> list[str]:
    """The names of the body's outputs after its condition. A model's bodies only number theirs."""
    return [str(place) if name.isdecimal() else name for place, name in enumerate(list(of_body)[1:])]


def loop_step(body: Body, args: Arguments, carried: int) -> tuple[Callable[[Lazy, Sequence[Any]], Turn], int]:
    """One turn of a Loop, and the count of its stacked outputs."""
    rows = _rows(body, 1 + carried, "the condition, and each value that it carries")

    def step(turn: Lazy, state: Sequence[Any]) -> Turn:
        again, *results = body(args, turn, constant(True), *state).values()
        if not isinstance(again, Lazy) or again.size != 1:
            raise OpError(f"the body's first output is the condition, which must be one value, not {again}", "body")
        return Turn(results[:carried], results[carried:], again)

    return step, rows


@onnx_op("Loop")
def loop(most: Lazy | None, condition: Lazy | None, *initial: Any, body: Body, args: Arguments) -> dict[str, Any]:
    step, rows = loop_step(body, args, len(initial))
    turns = None if most is None else max(0, number(most))
    if condition is not None and not number(condition):
        turns = 0
    last = tracer().repeat(Loop(step, initial, args, turns, rows))
    return dict(zip(loop_outputs(body.outputs), [*last.state, *last.rows], strict=True))


@onnx_op("Scan")
def scan(
    *inputs: Any,
    body: Body,
    args: Arguments,
    opset: int,
    num_scan_inputs: int,
    directions: Flags = None,
    scan_input_axes: Flags = None,
    scan_input_directions: Flags = None,
    scan_output_axes: Flags = None,
    scan_output_directions: Flags = None,
) -> list[Lazy]:
    carried = len(inputs) - (opset < 9) - num_scan_inputs
    if not 0 <= carried < carried + num_scan_inputs:
        raise OpError(f"{num_scan_inputs} of these inputs cannot be scanned", "num_scan_inputs")
    rows = _rows(body, carried, "one for each state")

    def each(flags: Flags, count: int) -> list[int]:
        if flags and len(flags) != count:
            raise OpError(f"expected {count} axes or directions, not {flags}")
        return flags or [0] * count

    def run(values: Sequence[Lazy]) -> list[Lazy]:
        ways = each(scan_input_axes, num_scan_inputs), each(scan_input_directions or directions, num_scan_inputs)
        scanned = [
            x.move_axis(axis, 0).slice(0, None, None, -1 if backwards else 1)
            for x, axis, backwards in zip(values[carried:], *ways, strict=True)
        ]
        if any(x.shape[0] != scanned[0].shape[0] for x in scanned):
            raise OpError(f"the scanned inputs differ in length: {', '.join(str(x.shape[0]) for x in scanned)}")

        def step(turn: Lazy, state: Sequence[Any]) -> Turn:
            results = list(body(args, *state, *(rows_at(x, turn) for x in scanned)).values())
            return Turn(results[:carried], results[carried:])

        last = tracer().repeat(Loop(step, values[:carried], [args, scanned], scanned[0].shape[0], rows))
        ways = each(scan_output_axes, rows), each(scan_output_directions, rows)
        stacked = (
            y.slice(0, None, None, -1 if backwards else 1).move_axis(0, axis)
            for y, axis, backwards in zip(last.rows, *ways, strict=True)
        )
        return [*last.state, *stacked]

    if opset >= 9:
        return run(inputs)
    # In opset 8 everything has a batch axis first, and each sequence may have its own length.
    lengths, *values = inputs
    longest = values[-1].shape[values[-1].axis(1)]
    batch = []
    for place, length in enumerate([longest] * values[-1].shape[0] if lengths is None else integers(lengths)):
        own = [x.at(0, place) for x in values]
        results = run([*own[:carried], *(x.slice(0, 0, length) for x in own[carried:])])
        batch.append([*results[:carried], *(pad(y, {0: (0, longest - y.shape[0])}) for y in results[carried:])])
    return [stack(parts, 0) for parts in zip(*batch, strict=True)]


@onnx_op("SequenceMap")
def sequence_map(sequence: TensorSequence, *others: Any, body: Body, args: Arguments) -> list[TensorSequence]:
    columns = [each if isinstance(each, TensorSequence) else [each] * len(sequence) for each in (sequence, *others)]
    if len(set(map(len, columns))) > 1:
        raise OpError(f"the sequences differ in length: {', '.join(str(len(each)) for each in columns)}")
    results = [list(body(args, *row).values()) for row in zip(*columns, strict=True)]
    return [TensorSequence(row[place] for row in results) for place in range(len(body.outputs))]
