"""On a device with no float64, work out in integers the float64 that a node uses inside itself.

Image ops need it to hold 32-bit levels, and Pow for an integer base. Leaves such a value as its bits, in uint64, and
its arithmetic as calls of codegen/soft_float.cl. A float64 that is given can be moved and converted in the same way.
What one node computes in float64 for another is the user's choice, and stays for lowering to refuse.
"""

from collections.abc import Sequence

import numpy as np

from clflow.dataflow.compiler.rewrites.rule import Context, Rewriter, rule
from clflow.ops.primitives import scope
from clflow.ops.primitives.arithmetic import SOFT, truncating_type
from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.graph import ancestry
from clflow.ops.primitives.kinds import (
    Composite,
    Constant,
    Gather,
    Map,
    Placeholder,
    Reduce,
    Reshape,
    Scatter,
    SizeValue,
    View,
    Write,
)
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT64, DType, Lazy, constant
from clflow.ops.primitives.sizes.size import derived
from clflow.ops.primitives.types import c_type

_BITS = np.dtype(np.uint64)
_SIGN, _ALL = 1 << 63, (1 << 64) - 1
_FUNCTIONS = {
    *("add", "subtract", "multiply", "divide", "fmod", "negative", "absolute", "maximum", "minimum"),
    *("less", "less_equal", "equal", "rint", "floor", "power", "cbrt", "exp"),
}
_FEW = 64  # constants that are worked out on the host
_MOVES = (View, Reshape, Gather, Write, Scatter, Composite)


def soften(graph: Rewriter) -> None:
    """It goes by each tensor's node, so it comes before the rules that merge tensors. It cannot be switched off."""
    if not any(tensor.dtype == np.float64 and _lacks_float64(tensor) for tensor in graph.order):
        return
    graph.apply(soft_floats)
    # A result is read from its memory in the dtype that was asked for, so its bits will do.
    memo: dict[Lazy, Lazy] = {}
    for place, root in enumerate(graph.roots):
        if root.dtype == np.float64 and _lacks_float64(root) and _can_soften([root], None):
            graph.roots[place] = _bits([root], memo)[0]
    graph.order = ancestry(graph.roots)


@rule(Map, Composite)
def soft_floats(tensor: Lazy, context: Context) -> Lazy | None:
    """For where a node's float64 ends: in a conversion, a comparison, or a result that it has marked as its own."""
    if tensor.sources[0].dtype != np.float64 or not _lacks_float64(tensor):
        return None
    is_marked = isinstance(tensor.primitive, Composite) and tensor.primitive.name == "own_float64"
    if (tensor.dtype == np.float64 and not is_marked) or not _can_soften(tensor.sources, tensor.origin.name):
        return None
    operands = _bits(tensor.sources, context.memo)
    match tensor.primitive:
        case Map("cast"):
            return _converted(operands[0], tensor.dtype)
        case Map(function) if function in _FUNCTIONS:
            return _soft(function, operands, BOOL)
    return operands[0].bitcast(tensor.dtype)


def _lacks_float64(tensor: Lazy) -> bool:
    return "float64" not in tensor.origin.device.precisions


def _is_given(tensor: Lazy) -> bool:
    """Whether its bits are to be had with no arithmetic on the device."""
    is_small = tensor.is_constant and tensor.size <= _FEW and not isinstance(tensor.primitive, View | Write)
    return is_small or isinstance(tensor.primitive, Placeholder | Constant | SizeValue)


def _float64_behind(tensors: Sequence[Lazy]) -> list[Lazy]:
    return [x for x in ancestry(tensors, lambda x: x.dtype != np.float64 or _is_given(x)) if x.dtype == np.float64]


def _can_soften(tensors: Sequence[Lazy], node: str | None) -> bool:
    """Whether all their float64 arithmetic is one node's, and has a soft form."""
    for tensor in _float64_behind(tensors):
        primitive = tensor.primitive
        if _is_given(tensor) or isinstance(primitive, _MOVES) or primitive in (Map("where"), Map("bitcast")):
            continue
        if tensor.origin.name != node or not isinstance(primitive, Map | Reduce):
            return False
        if primitive.function not in (
            _FUNCTIONS | {"cast"} if isinstance(primitive, Map) else _FUNCTIONS - {"multiply"}
        ):
            return False
    return True


def _bits(tensors: Sequence[Lazy], memo: dict[Lazy, Lazy]) -> list[Lazy]:
    for tensor in _float64_behind(tensors):
        if tensor not in memo:
            with scope.tracing(tensor.origin):
                memo[tensor] = _softened(tensor, [memo.get(source, source) for source in tensor.sources])
    return [memo[tensor] for tensor in tensors]


def _softened(tensor: Lazy, sources: Sequence[Lazy]) -> Lazy:
    if tensor.is_constant and _is_given(tensor):
        return constant(evaluate(tensor).view(_BITS))
    match tensor.primitive:
        case SizeValue(value):
            bits = derived("elementwise", "bitcast", "float64", "uint64", value, whole_number=True)
            return Lazy(SizeValue(bits), [], _BITS, ())
        case Composite() | Map("bitcast"):
            return sources[0].bitcast(_BITS)
        case View(mapping, reshapes):
            return sources[0].view(tensor.shape, mapping, reshapes=reshapes)
        case Map("cast"):
            source = sources[0]
            exact = source.cast(FLOAT32 if source.is_float else _BITS if source.dtype == _BITS else INT64)
            return _soft(f"of_{c_type(exact.dtype)}", [exact], _BITS)
        case Map(function) if function != "where":
            return _soft(function, sources, _BITS)
        case Reduce("add", axes):
            return Lazy(Reduce(f"{SOFT}add", axes), sources, _BITS, tensor.shape)
        case Reduce(function):  # on integers in the same order, of which NaN's wins
            (bits,) = sources
            keys = (bits < _SIGN).where(bits ^ _SIGN, bits ^ _ALL)
            keys = _soft("equal", [bits, bits], BOOL).where(keys, _ALL if function == "maximum" else 0)
            found = Lazy(tensor.primitive, [keys], _BITS, tensor.shape)
            return (found < _SIGN).where(found ^ _ALL, found ^ _SIGN)
    return Lazy(tensor.primitive, sources, _BITS, tensor.shape)


def _converted(bits: Lazy, dtype: DType) -> Lazy:
    if dtype == BOOL:
        return ~(bits << 1).equal(0)
    through = FLOAT32 if dtype.kind not in "iu" else _BITS if dtype == _BITS else truncating_type(dtype)
    return _soft(f"to_{c_type(through)}", [bits], through).cast(dtype)


def _soft(function: str, operands: Sequence[Lazy], dtype: DType) -> Lazy:
    return Lazy(Map(SOFT + function), operands, dtype, operands[0].shape)
