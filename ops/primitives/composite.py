"""Name an operation, so that a rule can find it and use a better method for some device."""

from collections.abc import Sequence
from typing import Any

from clflow.ops.primitives import scope
from clflow.ops.primitives.kinds import Composite
from clflow.ops.primitives.lazy import Lazy


def composite(
    name: str, decomposition: Lazy, inputs: Sequence[Lazy], *, of_weights: bool = False, **attributes: Any
) -> Lazy:
    """`decomposition` must follow from the inputs and attributes alone, and is used unless a rule replaces it.

    What follows from constants needs no better method, unless it is `of_weights` that another rule may look behind.
    """
    if (decomposition.is_known and not of_weights) or not all(tensor.size for tensor in (decomposition, *inputs)):
        return decomposition
    primitive = Composite(name, attributes, scope.current.get().exact)
    return Lazy(primitive, [decomposition, *inputs], decomposition.dtype, decomposition.shape)
