"""What the rules for quantised products share: finding the integers behind floats, and packing them into words."""

from dataclasses import dataclass

from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.indexing import unexpanded
from clflow.ops.primitives.kinds import Composite, View
from clflow.ops.primitives.lazy import INT32, Lazy, constant
from clflow.ops.primitives.reduction import reduce

_MOST_ZEROS = 1 << 20  # that are looked at, to see whether they can be left out


@dataclass(frozen=True)
class Quantised:
    """(`levels` - `zero`) × `scale`. The last two have size 1 where they can, and are alike in a `block` of rows."""

    levels: Lazy
    scale: Lazy
    zero: Lazy
    block: int


def behind(tensor: Lazy) -> Quantised | None:
    """If it is a DequantizeLinear's result, or a view of one."""
    view = tensor.primitive if isinstance(tensor.primitive, View) else None
    source = tensor.sources[0] if view else tensor
    match source.primitive:
        case Composite("dequantize", {"block": block}) if block == 0 or (block and not view):
            parts = [each.expand(source.shape) for each in source.sources[1:]]
            levels, scale, zero = [each.view(tensor.shape, view.mapping) for each in parts] if view else parts
            return Quantised(levels, unexpanded(scale), unexpanded(zero), block)
    return None


def is_all(x: Lazy, number: int) -> bool:
    base = x.base
    return base.is_constant and base.size <= _MOST_ZEROS and bool((evaluate(base).astype(int) == number).all())


def words(x: Lazy, axis: int) -> Lazy:
    """An int32 of the fields along `axis`, which fill it and are not negative. The first is lowest."""
    count = x.shape[axis]
    places = constant([1 << shift for shift in range(0, 32, 32 // count)], INT32)
    return reduce(x * places.along(axis, x.rank), "add", [axis], keep=False)
