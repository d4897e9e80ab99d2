"""Let a work-item take four neighbouring elements, with one load or store for all four where they lie side by side."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from clflow.dataflow.compiler.codegen.functions import register_type
from clflow.dataflow.compiler.codegen.task import Access, Expression, Memory, parts, varying
from clflow.dataflow.compiler.codegen.writer import Dimension, Writer
from clflow.ops.primitives.sizes.size import same
from clflow.ops.primitives.types import NARROW, c_type, computing


def lies_along(access: Access, lane: Dimension) -> bool:
    """Whether neighbours in that dimension are neighbours in memory."""
    if access.memory is None or access.memory.dtype in NARROW or access.strides[lane.axis] != 1:
        return False
    return not varying(lane.axis, *(index.value for index in access.indices))


def starts_at_fours(access: Access, others: Sequence[Dimension]) -> bool:
    """Whether, wherever it is in the other dimensions, it is a multiple of four elements into its memory."""
    steps = [access.offset, *(access.strides[each.axis] for each in others), *(x.stride for x in access.indices)]
    return all(same(step % 4, 0) for step in steps)


def loaded_four(memory: Memory, pointer: str, *, is_aligned: bool) -> str:
    if memory.dtype == np.float16:
        return f"{'vloada' if is_aligned else 'vload'}_half4(0, {pointer})"
    return f"*(global const {c_type(memory.dtype)}4 *)({pointer})" if is_aligned else f"vload4(0, {pointer})"


class Fours:
    """The four places from the variable `first` along `lane`, or as many of them as there are.

    If the device's buffers `are_aligned`, so is an access that starts at fours. NVIDIA's loads must know that, or
    they take one element at a time.
    """

    def __init__(self, writer: Writer, lane: Dimension, *, are_aligned: bool):
        self._writer, self._lane, self._are_aligned = writer, lane, are_aligned
        self._is_whole = same(lane.size % 4, 0)
        if not self._is_whole:
            writer.line(f"int last = LESSER(3, {writer.size(lane)} - 1 - first);")

    @contextmanager
    def each(self, root: Expression) -> Iterator[None]:
        """A loop of `lane` over them, in which to compute `root`. Places past the end repeat the last one."""
        writer = self._writer
        reads = [x for x in parts(root, known=writer.results) if isinstance(x, Access) and lies_along(x, self._lane)]
        fours = {read: self._load(read) for read in reads}
        with writer.block("UNROLL for (int lane = 0; lane < 4; lane++)"):
            writer.position[self._lane] = "(first + lane)" if self._is_whole else "(first + LESSER(lane, last))"
            for read, four in fours.items():
                writer.results[read] = writer.assign(register_type(read.dtype), f"LANE({four}, lane)")
            yield
        for read in reads:
            del writer.results[read]

    def store(self) -> None:
        """Write the lines that compute the task's value at each place, and store it."""
        writer, target = self._writer, self._writer.task.target
        if target.indices or not lies_along(target, self._lane):
            with self.each(writer.task.value):
                statement = writer.store()
                writer.line(statement if self._is_whole else f"if (lane <= last) {{ {statement} }}")
            return
        assert target.memory
        kind = c_type(computing(target.memory.dtype))
        writer.line(f"{kind} values[4];")
        with self.each(writer.task.value):
            writer.line(f"values[lane] = {writer.value(writer.task.value)};")
        pointer, is_aligned = self._start(target)
        four = f"({kind}4)(values[0], values[1], values[2], values[3])"
        if target.memory.dtype == np.float16:
            whole = f"{'vstorea' if is_aligned else 'vstore'}_half4({four}, 0, {pointer});"
            single = f"store_half(values[lane], lane, {pointer});"
        else:
            whole = f"*(global {kind}4 *){pointer} = {four};" if is_aligned else f"vstore4({four}, 0, {pointer});"
            single = f"{pointer}[lane] = values[lane];"
        if self._is_whole:
            writer.line(whole)
        else:
            writer.line(f"if (last == 3) {whole}")
            writer.line(f"else UNROLL for (int lane = 0; lane < 3; lane++) if (lane <= last) {single}")

    def _load(self, read: Access) -> str:
        assert read.memory
        pointer, is_aligned = self._start(read)
        kind = f"{c_type(computing(read.memory.dtype))}4"
        text = loaded_four(read.memory, pointer, is_aligned=is_aligned)
        if not self._is_whole:
            one = "load_half({1}, {0})" if read.memory.dtype == np.float16 else "{0}[{1}]"
            singles = (one.format(pointer, place) for place in ("0", "last > 0", "last", "last"))
            text = f"last == 3 ? {text} : ({kind})({', '.join(singles)})"
        return self._writer.assign(kind, text)

    def _start(self, access: Access) -> tuple[str, bool]:
        """A pointer to the first of the four, and whether it is aligned for all of them."""
        assert access.memory
        writer = self._writer
        others = [each for each in writer.position if each is not self._lane]
        writer.position[self._lane] = "first"
        address = writer.address(access, writer.value)
        kind = f"global {'' if access is writer.task.target else 'const '}{c_type(access.memory.dtype)} *"
        pointer = writer.assign(kind, f"{writer.pointer(access.memory)} + ({address})")
        return pointer, self._are_aligned and starts_at_fours(access, others)
