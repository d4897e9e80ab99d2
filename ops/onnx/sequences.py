"""Sequences and optionals. They are the host's bookkeeping: no tensor in them moves."""

import itertools
from typing import Any

from clflow.ops.declare.ports import Empty, TensorSequence
from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError
from clflow.ops.onnx.shapes import require_few_parts, split_
from clflow.ops.primitives.evaluate import integers, number
from clflow.ops.primitives.indexing import concatenate, stack
from clflow.ops.primitives.lazy import BOOL, INT64, DType, Lazy, constant


def _place(sequence: TensorSequence, position: Lazy | None, *, inserting: bool = False) -> int:
    last = len(sequence) - (not inserting)
    place: int = last if position is None else number(position)
    if not -len(sequence) <= place <= last:
        raise OpError(f"a sequence of {len(sequence)} has no position {place}", "position")
    return place + len(sequence) if place < 0 else place


@onnx_op("SequenceEmpty", host=True)
def empty(*, dtype: DType | None = None) -> TensorSequence:
    return TensorSequence()


@onnx_op("SequenceConstruct", host=True)
def construct(*tensors: Lazy) -> TensorSequence:
    return TensorSequence(tensors)


@onnx_op("SequenceLength", host=True)
def length(sequence: TensorSequence) -> Lazy:
    return constant(len(sequence), INT64)


@onnx_op("SequenceAt", host=True)
def at(sequence: TensorSequence, position: Lazy) -> Any:
    return sequence[_place(sequence, position)]


@onnx_op("SequenceInsert", host=True)
def insert(sequence: TensorSequence, tensor: Lazy, position: Lazy | None) -> TensorSequence:
    place = _place(sequence, position, inserting=True)
    return TensorSequence((*sequence[:place], sequence[0].like(tensor) if sequence else tensor, *sequence[place:]))


@onnx_op("SequenceErase", host=True)
def erase(sequence: TensorSequence, position: Lazy | None) -> TensorSequence:
    place = _place(sequence, position)
    return TensorSequence(sequence[:place] + sequence[place + 1 :])


@onnx_op("SplitToSequence", host=True)
def split(data: Lazy, parts: Lazy | None, *, axis: int, keepdims: int) -> TensorSequence:
    size = data.shape[data.axis(axis)]
    if parts is not None and parts.rank:
        return TensorSequence(split_(data, integers(parts), axis=axis, outputs=1))
    each = 1 if parts is None else number(parts)
    if each < 1:
        raise OpError(f"parts cannot have size {each}", "split")
    require_few_parts(-(-size // each))
    if parts is None and not keepdims:
        return TensorSequence(data.at(axis, place) for place in range(size))
    return TensorSequence(data.slice(axis, *ends) for ends in itertools.pairwise([*range(0, size, each), size]))


@onnx_op("ConcatFromSequence")
def join(sequence: TensorSequence, *, axis: int, new_axis: int) -> Lazy:
    if not sequence:
        raise OpError("the sequence is empty", "input_sequence")
    return (stack if new_axis else concatenate)(sequence, axis)


@onnx_op("Optional", host=True)
def optional(content: Any) -> Any:
    return Empty.EMPTY if content is None else content


@onnx_op("OptionalHasElement", host=True)
def has_element(optional: Any) -> Lazy:
    return constant(optional is not None and optional is not Empty.EMPTY, BOOL)


@onnx_op("OptionalGetElement", host=True)
def get_element(optional: Any) -> Any:
    if optional is Empty.EMPTY:
        raise OpError("this optional is empty", "input")
    return optional
