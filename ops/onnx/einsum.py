"""Einsum, as contractions of two operands at a time."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives import affine
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.reduction import contract, reduce

Label = str | int  # a letter, or an axis under the ellipsis, counted from the end


@onnx_op("Einsum")
def einsum(*operands: Lazy, equation: str) -> Lazy:
    given, arrow, wanted = "".join(equation.split()).partition("->")
    terms = given.split(",")
    well_formed = all(re.fullmatch(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*", term) for term in (*terms, wanted))
    if not well_formed or len(terms) != len(operands):
        raise OpError(f'"{equation}" is not an equation for {len(operands)} operands', "equation")
    labels = [_labels(term, x.rank - len(term.replace("...", ""))) for term, x in zip(terms, operands, strict=True)]
    sizes: dict[Label, int] = {}
    for own, x in zip(labels, operands, strict=True):
        for label, size in zip(own, x.shape, strict=False):
            sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]
    for own, x in zip(labels, operands, strict=True):
        if len(own) != x.rank or any(size not in (1, sizes[label]) for label, size in zip(own, x.shape, strict=True)):
            shapes = " and ".join(describe_shape(each.shape) for each in operands)
            raise OpError(f'shapes {shapes} do not fit "{equation}"')
    once = sorted(letter for letter, count in Counter(given).items() if count == 1 and letter.isalpha())
    result = _labels(wanted if arrow else "..." + "".join(once), sum(isinstance(label, int) for label in sizes))
    if len(set(result)) < len(result) or not set(result) <= sizes.keys():
        raise OpError(f'the result of "{equation}" must use letters of its operands, once each', "equation")

    def arranged(x: Lazy, own: Sequence[Label], order: Sequence[Label]) -> Lazy:
        """With its axes in this order, repeated ones as their diagonal, and all others summed."""
        axes = [*order, *dict.fromkeys(label for label in own if label not in order)]
        shape = tuple(sizes[label] for label in axes)
        followed = (None if size == 1 else axes.index(label) for label, size in zip(own, x.shape, strict=True))
        return reduce(x.view(shape, affine.follow(shape, followed)), "add", range(len(order), len(axes)), keep=False)

    total = operands[0]
    held = labels[0]
    for place in range(1, len(operands)):
        own = labels[place]
        later = {*result, *(label for others in labels[place + 1 :] for label in others)}
        shared = [label for label in dict.fromkeys(held) if label in own]
        batch = [x for x in shared if x in later]
        depth = [x for x in shared if x not in later]
        rows, columns = ([x for x in dict.fromkeys(side) if x in later and x not in shared] for side in (held, own))
        left = arranged(total, held, batch + rows + depth)
        right = arranged(operands[place], own, batch + depth + columns)
        if depth:
            merged = right.reshape((*right.shape[: len(batch + depth)], math.prod(sizes[x] for x in columns)))
            total = contract(left, merged, len(batch), len(depth)).split(-1, *(sizes[x] for x in columns))
        else:
            spread = right.reshape([1 if x in rows else sizes[x] for x in batch + rows + columns])
            total = left.along(0, spread.rank) * spread
        held = batch + rows + columns
    return arranged(total, held, result)


def _labels(term: str, covered: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    return [*before, *(range(-covered, 0) if ellipsis else ()), *after]
