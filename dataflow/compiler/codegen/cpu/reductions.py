"""Reductions on a CPU: along a contiguous row, or for many neighbouring outputs at once."""

from collections.abc import Sequence

from clflow.dataflow.compiler.codegen.cpu.lanes import lane_loop
from clflow.dataflow.compiler.codegen.functions import register_type, render
from clflow.dataflow.compiler.codegen.task import Access, Apply, Expression, Reduction, varying
from clflow.dataflow.compiler.codegen.writer import Dimension, Writer
from clflow.ops.primitives.lazy import FLOAT32
from clflow.ops.primitives.reduction import LONGEST

TOTALS = 256  # running totals that a work-item keeps, in the first-level cache

_ON_VECTORS = {"add", "subtract", "multiply", "divide", "maximum", "minimum", "negative", "where"}
_COSTLY = {"exp", "erf", "tanh", "log", "power"}


def along_row(writer: Writer, reduction: Reduction, total: str, reduced: Sequence[Dimension]) -> None:
    if reduction.dtype == FLOAT32 and reduction.function in ("maximum", "minimum"):
        # The compiler vectorises an extreme of integers, but not one of floats that may be NaN.
        nan, sign = ("INT_MAX", ">") if reduction.function == "maximum" else ("INT_MIN", "<")
        writer.line(f"int {total} = ordered({writer.start_of(reduction)});")
        with writer.loops(reduced, "ALONG_ROW"):
            value = writer.value(reduction.operand)
            key = writer.assign("int", f"{value} == {value} ? ordered({value}) : {nan}")
            writer.line(f"{total} = {key} {sign} {total} ? {key} : {total};")
        writer.results[reduction] = writer.assign("float", f"as_float(ordered(as_float({total})))")
        return
    kind = register_type(reduction.dtype)
    kept = len(reduced) == 1 and _is_needed_again(writer, reduction)
    terms = f", {total}_terms[{LONGEST}]" if kept else ""
    writer.line(f"{kind} {total} = {writer.start_of(reduction)}{terms};")
    with writer.loops(reduced, "ALONG_ROW"):
        writer.combine(reduction, total, value := writer.value(reduction.operand))
        if kept:
            writer.line(f"{total}_terms[{reduced[0].name}] = {value};")
    if kept:
        writer.results[reduction.operand] = f"{total}_terms[{reduced[0].name}]"
    writer.results[reduction] = total


def _is_needed_again(writer: Writer, reduction: Reduction) -> bool:
    """As a softmax's powers are. Only the last reduction keeps its terms, since they lie on a thread's stack."""
    task, operand = writer.task, reduction.operand
    costly = isinstance(operand, Apply) and operand.function in _COSTLY
    read = any(isinstance(part, Apply) and operand in part.operands for part in task.parts)
    return costly and read and task.writes_rows and reduction is task.reductions[-1]


def across_lanes(
    writer: Writer, reduction: Reduction, total: str, reduced: Sequence[Dimension], lane: Dimension
) -> None:
    """The totals stay in registers where the operand can be written on vectors, as a depthwise convolution's can."""

    def through_memory() -> None:
        writer.line(f"for (int lane = 0; lane < lanes; lane++) {total}[lane] = {writer.start_of(reduction)};")
        with writer.loops(reduced), lane_loop(writer, lane, reduction.operand):
            writer.combine(reduction, f"{total}[lane]", writer.value(reduction.operand))

    def in_registers(count: int, condition: str) -> None:
        sums = [f"sums{number}" for number in range(count)]
        with writer.block(f"for (; {condition}; done += {count} * LANES)"):
            for number, name in enumerate(sums):  # the last ones overlap, and so stay inside
                writer.line(f"int {name}_lane = LESSER(done + {number} * LANES, lanes - LANES);")
                writer.line(f"Floats {name} = {writer.start_of(reduction)};")
            with writer.loops(reduced):
                for name in sums:
                    writer.position[lane] = f"(first_lane + {name}_lane)"
                    value = " * ".join(_vector(writer, each, changing, {}) for each in factors)
                    writer.line(f"{name} = {render(reduction.function, [value, name], FLOAT32, FLOAT32)};")
            writer.line("\n".join(f"*(Floats *)({total} + {name}_lane) = {name};" for name in sums))

    writer.line(f"{register_type(reduction.dtype)} {total}[{TOTALS}] __attribute__((aligned(64)));")
    changing = varying(lane.axis, reduction.operand)
    operand = reduction.operand
    # A product and its sum become one instruction only within one statement.
    fused = reduction.function == "add" and isinstance(operand, Apply) and operand.function == "multiply"
    factors = operand.operands if fused and isinstance(operand, Apply) else (operand,)
    if reduction.dtype == FLOAT32 and all(_suits_vectors(part, lane, changing) for part in changing):
        with writer.block("if (lanes >= LANES)"):
            writer.line("int done = 0;")
            in_registers(6, "lanes - done > 4 * LANES")
            in_registers(3, "done < lanes")
        with writer.block("else"):
            through_memory()
    else:
        through_memory()
    writer.results[reduction] = f"{total}[lane]"


def _suits_vectors(part: Expression, lane: Dimension, changing: Sequence[Expression]) -> bool:
    if isinstance(part, Access) and part.memory is not None:
        in_a_row = part.strides[lane.axis] == 1 and not any(index.value in changing for index in part.indices)
        return in_a_row and part.memory.dtype == FLOAT32
    return isinstance(part, Apply) and part.function in _ON_VECTORS and part.dtype == FLOAT32


def _vector(writer: Writer, part: Expression, changing: Sequence[Expression], done: dict[Expression, str]) -> str:
    if part not in changing:
        return writer.assign("Floats", writer.value(part)) if part.dtype.kind == "f" else writer.value(part)
    if isinstance(part, Access):
        assert part.memory is not None
        address = writer.address(part, writer.value)
        return writer.assign("Floats", f"*(global const Floats *)({writer.pointer(part.memory)} + ({address}))")
    assert isinstance(part, Apply)
    if part not in done:
        operands = [_vector(writer, each, changing, done) for each in part.operands]
        done[part] = writer.assign("Floats", render(part.function, operands, FLOAT32, FLOAT32))
    return done[part]
