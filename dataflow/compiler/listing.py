"""Write a graph of lazy tensors as text, a line for each."""

from collections.abc import Mapping, Sequence
from typing import Any

from clflow.ops.errors import describe_shape
from clflow.ops.primitives import kinds
from clflow.ops.primitives.affine import Affine
from clflow.ops.primitives.graph import ancestry
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.sizes.naming import named
from clflow.ops.primitives.sizes.size import same
from clflow.ops.primitives.types import dtype_name

_MOST_SHOWN = 4  # values of a constant


def listing(roots: Sequence[Lazy]) -> str:
    """What only a composite's decomposition uses is indented. A node's name stands before its lines."""
    everything = ancestry(roots)
    names = {tensor: number for tensor in everything if (number := _number(tensor))}
    order = [tensor for tensor in everything if tensor not in names]
    names |= {tensor: f"%{place}" for place, tensor in enumerate(order)}
    outside = set(roots)
    for tensor in reversed(order):
        if tensor in outside:
            outside.update(tensor.sources[1:] if isinstance(tensor.primitive, kinds.Composite) else tensor.sources)
    lines = []
    node = ""
    for tensor in order:
        if tensor.origin.name != node:
            node = tensor.origin.name
            lines.append(f"{node} ({tensor.origin.op}):" if node else "inputs:")
        indent = "  " if tensor in outside else "      "
        lines.append(f"{indent}{names[tensor]}: {_form(tensor)} = {_definition(tensor, names)}")
    lines.append(f"results: {', '.join(names[root] for root in roots)}")
    return "\n".join(lines)


def _form(tensor: Lazy) -> str:
    return f"{dtype_name(tensor.dtype)} {describe_shape(list(map(named, tensor.shape)))}"


def _number(tensor: Lazy) -> str | None:
    """A constant of one value is written where it is used."""
    primitive = tensor.base.primitive
    return str(primitive.array.flat[0]) if isinstance(primitive, kinds.Constant) and primitive.array.size == 1 else None


def _definition(tensor: Lazy, names: Mapping[Lazy, str]) -> str:
    sources = [names[source] for source in tensor.sources]
    operands = ", ".join(sources)
    match tensor.primitive:
        case kinds.Placeholder():
            return "weights" if tensor.is_invariant else "input"
        case kinds.Constant(array):
            return f"constant {array!s}".replace("\n", "") if array.size <= _MOST_SHOWN else "constant"
        case kinds.SizeValue(value):
            return f"size {named(value)}"
        case kinds.View(mapping):
            return f"{sources[0]}[{', '.join(_places(mapping))}]"
        case kinds.Map(function):
            return f"{function}({operands})"
        case kinds.Gather(mapping, axes):
            return f"{sources[0]}[{_indexed(mapping, axes, sources[1:])}]"
        case kinds.Write(mapping, axes):
            return f"write({sources[0]}) at [{_indexed(mapping, axes, sources[1:])}]"
        case kinds.Reduce(function, axes):
            return f"reduce({operands}, {function}, axes={list(axes)})"
        case kinds.Contract(batch, depth, packed, codes, mapping):
            if mapping:
                operands = f"padded {sources[0]}[{', '.join(_places(mapping))}], {sources[1]}"
            name = f"contract_{codes.bits}_bits" if codes else "contract_panels" if packed else "contract"
            return f"{name}({operands}, batch={batch}, depth={depth})"
        case kinds.Composite(name, attributes):
            arguments = [*sources[1:], *(f"{key}={value}" for key, value in map(_shown, attributes.items()))]
            return f"{name}({', '.join(arguments)}) as {sources[0]}"
        case kinds.Raw(launches):
            files = (each.entry if isinstance(each, kinds.UserLaunch) else each.file.stem for each in launches)
            return f"kernel {' + '.join(files)}({operands})"
        case kinds.Other(place):
            return f"output {place + 1} of {operands}"
    return f"{type(tensor.primitive).__name__.lower()}({operands})"


def _shown(attribute: tuple[str, Any]) -> tuple[str, Any]:
    key, value = attribute
    return key, describe_shape(list(map(named, value))) if isinstance(value, list) else value


def _indexed(mapping: Affine, axes: Sequence[int], indices: Sequence[str]) -> str:
    places = _places(mapping)
    for axis, index in zip(axes, indices, strict=True):
        places[axis] = index
    return ", ".join(places)


def _places(mapping: Affine) -> list[str]:
    """In terms of i0, i1 and so on, the position in the tensor that is being defined."""
    places = []
    for offset, terms in mapping:
        parts = [f"i{axis}" if same(step, 1) else f"{named(step)}*i{axis}" for axis, step in terms]
        if not same(offset, 0) or not parts:
            parts.append(str(named(offset)))
        places.append("+".join(parts).replace("+-", "-"))
    return places
