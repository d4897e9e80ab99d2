"""Depthwise convolution on a CPU, with channels last.

A run of pixels slides along each row of taps together. A vector of the input is then loaded once for all the taps that
meet it, which matters most where the channels do not fill whole cache lines.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from clflow.dataflow.compiler.codegen.cpu.lanes import lane_loop
from clflow.dataflow.compiler.codegen.task import Access, Apply, Kernel, Task
from clflow.dataflow.compiler.codegen.writer import Dimension, Writer, extent
from clflow.ops.primitives.lazy import FLOAT32
from clflow.ops.primitives.sizes.size import is_free, same

_PIXELS = 7  # of a run; with a row of as many taps, they fill AVX2's registers
_WIDEST_VECTOR = 16
_FEW_CHANNELS = 32
_MOST_CHANNELS = 256  # of a work-item
_ITEM_ELEMENTS = 1 << 13


@dataclass(frozen=True)
class Sliding:
    """Neighbouring results are `step` taps apart in the `pixels`."""

    pixels: Access
    weights: Access
    step: int


def sliding(task: Task, across: Dimension, taps: Dimension, lane: Dimension) -> Sliding | None:
    """If the task is such a convolution."""
    reduction, *others = task.reductions
    product = reduction.operand
    if others or task.writes_rows or reduction.function != "add" or is_free(lane.size) or is_free(taps.size):
        return None
    if not isinstance(product, Apply) or product.function != "multiply" or product.dtype != FLOAT32:
        return None
    loads = [x for x in product.operands if isinstance(x, Access) and not x.indices and same(x.strides[lane.axis], 1)]
    if len(loads) != 2 or not all(x.memory and x.memory.dtype == FLOAT32 for x in loads):
        return None
    pixels, weights = loads
    steps = (1, 2) if lane.size <= _FEW_CHANNELS else (1,)  # with more, a stride leaves too little to share
    step = next((x for x in steps if same(pixels.strides[across.axis], x * pixels.strides[taps.axis])), None)
    if step is None or not same(weights.strides[across.axis], 0) or lane.size < _WIDEST_VECTOR // 2:
        return None
    return Sliding(pixels, weights, step) if taps.size <= _PIXELS <= across.size else None


def depthwise(
    writer: Writer, found: Sliding, outer: Sequence[Dimension], reduced: Sequence[Dimension], lane: Dimension
) -> Kernel:
    task = writer.task
    *rows, across = outer
    spans = -(-lane.size // _MOST_CHANNELS)
    span = -(-lane.size // (spans * _WIDEST_VECTOR)) * _WIDEST_VECTOR
    runs = -(-across.size // _PIXELS)
    item_runs = -(-_ITEM_ELEMENTS // (span * _PIXELS))

    writer.line(f"enum {{ WIDTH = {'LANES' if lane.size >= _WIDEST_VECTOR else _WIDEST_VECTOR // 2} }};")
    writer.line("typedef float Vector __attribute__((ext_vector_type(WIDTH), aligned(4)));")
    writer.line(f"int first_lane = get_global_id(1) * {writer.number('span', span)};")
    writer.line(f"int lanes = LESSER(span, {writer.size(lane)} - first_lane);")
    writer.line(f"int first_run = get_global_id(0) * {writer.number('item_runs', item_runs)};")
    writer.line(f"int end_run = LESSER(first_run + item_runs, {writer.number('all_runs', runs * extent(rows))});")
    writer.line(f"float totals[{_PIXELS}][{_MOST_CHANNELS}] __attribute__((aligned(64)));")
    writer.line("// The last run of a row, and the last vector of a pixel, overlap those before, and so stay inside.")
    with writer.block("for (int run = first_run; run < end_run; run++)"):
        writer.line(f"int row = run / {writer.number('runs', runs)}, wanted = (run - row * runs) * {_PIXELS};")
        writer.line(f"int first = LESSER(wanted, {writer.size(across)} - {_PIXELS});")
        writer.unravel("row", rows)
        with writer.block("for (int done = 0; done < lanes; done += WIDTH)"):
            writer.line("int lane = LESSER(done, lanes - WIDTH);")
            writer.position |= {lane: "(first_lane + lane)", across: "first"}
            writer.line(f"Vector {', '.join(f'sum{pixel} = 0' for pixel in range(_PIXELS))};")
            with writer.loops(reduced[:-1]):
                _row_of_taps(writer, found, reduced[-1])
            for pixel in range(_PIXELS):
                writer.line(f"*(Vector *)(totals[{pixel}] + lane) = sum{pixel};")
        with writer.block(f"for (int pixel = wanted - first; pixel < {_PIXELS}; pixel++)"):
            writer.position[across] = "(first + pixel)"
            writer.results[task.reductions[0]] = "totals[pixel][lane]"
            with lane_loop(writer, lane, task.value, task.target):
                writer.line(writer.store())
    return writer.finish("cpu", (-(-runs * extent(rows) // item_runs), -(-lane.size // span)), (1, 1))


def _row_of_taps(writer: Writer, found: Sliding, taps: Dimension) -> None:
    def address(access: Access, place: int) -> str:
        assert access.memory is not None
        start = writer.assign("global const float *", f"{writer.pointer(access.memory)} + ({writer.offset(access)})")
        return f"{start} + {place}L * {writer.stride(access, taps)}"

    def load(access: Access, place: int) -> str:
        return writer.assign("Vector", f"*(global const Vector *)({address(access, place)})")

    meetings = ((pixel * found.step + tap, pixel, tap) for pixel in range(_PIXELS) for tap in range(taps.size))
    for place, pixel, tap in sorted(meetings):
        writer.line(f"sum{pixel} += {load(found.pixels, place)} * {load(found.weights, tap)};")
    # The next run's pixels. A processor does not foresee reads that go across the channels.
    for place in range(_PIXELS * found.step):
        ahead = address(found.pixels, _PIXELS * found.step + taps.size - 1 + place)
        writer.line(f"__builtin_prefetch((const void *)(size_t)({ahead}), 0, 3);")
