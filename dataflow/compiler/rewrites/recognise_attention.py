"""Find attention in its parts: a product, scaled and masked, its softmax, and a second product."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives.attending import Heads
from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.indexing import unexpanded
from clflow.ops.primitives.kinds import Composite, Contract, Map
from clflow.ops.primitives.lazy import FLOAT32, Lazy
from clflow.ops.primitives.sizes.size import same

_MOST_STEPS = 8  # between the first product and the softmax
_ABSORBING = -1e30  # adding this to a score is as good as putting it in the score's place


@dataclass(frozen=True)
class _Scores:
    """`product` × `scale` + `bias`, in the `shape` that the bias broadcasts to."""

    product: Lazy
    scale: Lazy
    shape: tuple[int, ...]
    bias: Lazy | None = None


@rule(Contract)
def recognise_attention(tensor: Lazy, context: Context) -> Lazy | None:
    if not _is_matmul(tensor):
        return None
    weights, v = tensor.sources
    weights, when_empty = _unguarded(_same_rows(weights))
    match weights.primitive:
        case Composite("softmax", {"axis": axis}) if axis == weights.rank - 1:
            scores = _scores(weights.sources[1], _MOST_STEPS)
        case _:
            return None
    if scores is None or scores.product.origin.device is not tensor.origin.device:
        return None
    leading = scores.shape[:-2]
    heads = leading if len(leading) == 2 else (1, *leading)
    q, k = scores.product.sources
    (q, q_scale), (k, k_scale) = _unscaled(q), _unscaled(k)
    q, k, v = (each.reshape((*heads, *each.shape[-2:])) for each in (q, k, v))
    k, v = _unrepeated(k.move_axis(2, 3), v)
    y, _ = Heads(q, k, v, scores.scale * q_scale * k_scale).attended(scores.bias, when_empty=when_empty)
    return y.reshape(tensor.shape)


def _is_matmul(tensor: Lazy) -> bool:
    plain = tensor.primitive in (Contract(1, 1), Contract(2, 1))
    return plain and tensor.dtype == FLOAT32 and tensor.sources[0].rank == tensor.sources[1].rank


def _same_rows(tensor: Lazy) -> Lazy:
    """Behind any reshape that only regroups the batch and the heads."""
    earlier = tensor.unreshaped
    return earlier if earlier.rank in (3, 4) and same(earlier.shape[-2:], tensor.shape[-2:]) else tensor


def _constant(tensor: Lazy) -> float | None:
    base = tensor.base
    return float(evaluate(base).item()) if base.is_constant and base.size == 1 else None


def _unguarded(weights: Lazy) -> tuple[Lazy, float]:
    """PyTorch puts 0 for the NaNs of a row that is all masked. Any other NaN now shows, where that would hide it."""
    if weights.primitive == Map("where"):
        is_nan, fill, shares = weights.sources
        tested = is_nan.sources[0] if is_nan.primitive == Map("bitwise_xor") and _constant(is_nan.sources[1]) else fill
        if _constant(fill) == 0 and tested.primitive == Map("equal") and tested.sources == (shares, shares):
            return _same_rows(shares), 0
    return weights, math.nan


def _factor(tensor: Lazy) -> tuple[Lazy, Lazy] | None:
    """If it is a tensor times a scalar, those two."""
    if tensor.primitive in (Map("multiply"), Map("divide")):
        left, right = tensor.sources
        if same(right.base.size, 1):
            scalar = right.base.reshape(())
            return left, scalar if tensor.primitive == Map("multiply") else 1 / scalar
        if same(left.base.size, 1) and tensor.primitive == Map("multiply"):
            return right, left.base.reshape(())
    return None


def _unscaled(tensor: Lazy) -> tuple[Lazy, Lazy]:
    return _factor(tensor) or (tensor, tensor.like(1))


def _scores(tensor: Lazy, steps: int) -> _Scores | None:
    tensor = _same_rows(tensor)
    if _is_matmul(tensor):
        return _Scores(tensor, tensor.like(1), tensor.shape)
    if not steps or not isinstance(tensor.primitive, Map) or tensor.rank not in (3, 4):
        return None
    if scaled := _factor(tensor):
        inner = _scores(scaled[0], steps - 1)
        # A mask of the lowest float might overflow if it were scaled.
        return replace(inner, scale=inner.scale * scaled[1]) if inner and inner.bias is None else None
    for rest, biased in _biasings(tensor):
        inner = _scores(rest, steps - 1)
        if inner and (inner.bias is None or same(inner.shape, tensor.shape)):
            return replace(inner, bias=biased(inner.bias), shape=tensor.shape)
    return None


def _biasings(tensor: Lazy) -> Iterator[tuple[Lazy, Callable[[Lazy | None], Lazy]]]:
    """Each source that may be the scores, and what the tensor then does to the bias that they have so far."""
    if tensor.primitive == Map("add"):
        for rest, term in (tensor.sources, tensor.sources[::-1]):
            yield rest, partial(_added, term)
    elif tensor.primitive == Map("where"):
        condition, chosen, otherwise = tensor.sources
        for rest, fill, masks in ((chosen, otherwise, False), (otherwise, chosen, True)):
            if (number := _constant(fill)) is not None and number <= _ABSORBING:
                yield rest, partial(_masked, unexpanded(condition).equal(masks), rest.like(number))


def _added(term: Lazy, bias: Lazy | None) -> Lazy:
    return unexpanded(term) if bias is None else bias + unexpanded(term)


def _masked(is_masked: Lazy, fill: Lazy, bias: Lazy | None) -> Lazy:
    return is_masked.where(fill, 0 if bias is None else bias)


def _unrepeated(k: Lazy, v: Lazy) -> tuple[Lazy, Lazy]:
    """Exports copy each head of keys and values for all the heads of queries that share it."""
    found = []
    for each in (k, v):
        repeated = each.unreshaped
        if repeated.rank != 5 or not same((repeated.shape[0], *repeated.shape[3:]), (each.shape[0], *each.shape[2:])):
            return k, v
        if not same(unexpanded(repeated).shape[2], 1):
            return k, v
        found.append(repeated.at(2, 0))
    return (found[0], found[1]) if same(found[0].shape[1], found[1].shape[1]) else (k, v)
