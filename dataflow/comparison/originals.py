"""Compare a model with the one that it was made from, as by quantising. Their tensors are paired by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.dataflow.comparison.backends import Inner, Key, OwnBackend, result_keys
from clflow.dataflow.comparison.differences import Difference, difference
from clflow.dataflow.runtime.feeds import feeds_of, on_host
from clflow.dataflow.workflow.graph import Graph, Node, Reference
from clflow.ops.primitives.types import computing, limits


@dataclass(frozen=True)
class Pair:
    """A result of the changed model, and the original's. `maker` computed it, though others may have rounded it since.

    One that stays quantised has a `scale` and a `zero`.
    """

    key: Key
    original: Key
    maker: str
    scale: NDArray[Any] | None = None
    zero: Any = 0

    def difference(self, found: Inner, expected: Inner) -> Difference:
        value = found[self.key].astype(np.float64)
        value = value if self.scale is None else (value - self.zero) * self.scale
        return difference(value.astype(np.float32), expected[self.original].astype(np.float32))

    def substitute(self, found: Inner, expected: Inner) -> NDArray[Any]:
        """The original's result, in the form that the nodes after it take."""
        dtype, value = found[self.key].dtype, expected[self.original]
        if self.scale is not None:
            value = (np.rint(value / self.scale) + self.zero).clip(*limits(dtype))
        return np.asarray(value).astype(dtype)


def pairs(graph: Graph, original: Graph, found: Inner, expected: Inner, prefix: str = "") -> list[Pair]:
    """Of floats that have the same shape in both, in the changed model's order. `prefix` leads the nodes' names."""
    ours, theirs = result_keys(graph, prefix), result_keys(original, prefix)
    nodes = {node.name: node for node in graph.nodes}
    rounded = _rounded(graph.nodes)
    clipped = _clipped(original)
    paired = {}
    for name, wanted in theirs.items():
        if name in ours:
            made = graph.tensors[name]
            # Such a node may be left to the rounding to clip, so only the rounded result is the original's.
            last = rounded.get(_result(made))
            key = (prefix + last.name, last.op.outputs[0]) if last else ours[name]
            pair = Pair(key, wanted, prefix + _maker(made.name, nodes))
        elif f"{name}_quantized" in ours:  # as ONNX Runtime's quantiser names them
            scale, zero = graph.tensors.get(f"{name}_scale"), graph.tensors.get(f"{name}_zero_point")
            if not isinstance(scale, np.ndarray) or not isinstance(zero, np.ndarray) or scale.size != 1:
                continue
            key = ours[f"{name}_quantized"]
            after = clipped.get(original.tensors[name])
            if after and after not in ours and f"{after}_quantized" not in ours:  # the rounding took its place
                wanted = theirs[after]
            pair = Pair(key, wanted, key[0], scale.reshape(()), zero.reshape(()).astype(np.float32))
        else:
            continue
        value, reference = found.get(pair.key), expected.get(wanted)
        is_alike = (
            isinstance(value, np.ndarray) and isinstance(reference, np.ndarray) and value.shape == reference.shape
        )
        if is_alike and _is_float(reference) and (pair.scale is not None or _is_float(value)):
            paired[pair.key] = pair
    return [paired[key] for key in found if key in paired]


def own_differences(
    backend: OwnBackend, values: Mapping[str, Any], paired: Sequence[Pair], found: Inner, expected: Inner
) -> list[Difference]:
    """Each pair's, when the nodes before it give the original's results."""
    alone = backend.inner(values, {pair.key: pair.substitute(found, expected) for pair in paired}).values
    return [pair.difference(alone, expected) for pair in paired]


def fitted(values: Mapping[str, Any], model: Graph) -> dict[str, Any]:
    """Another model's inputs, for this one. A tool may have changed a type, as from int64 to int32."""
    arrays = on_host(dict(values))
    for name, declared in model.inputs.items():
        if isinstance(arrays.get(name), np.ndarray) and declared.dtype:
            arrays[name] = arrays[name].astype(declared.dtype)
    fed: dict[str, Any] = feeds_of(arrays)
    return fed


def _is_float(array: Any) -> bool:
    return bool(computing(array.dtype).kind == "f")


def _input_of(node: Node, operator: str) -> Reference | None:
    source = node.ports.get("x") if node.op.name.rpartition(".")[2] == operator else None
    return source if isinstance(source, Reference) else None


def _rounded(nodes: Sequence[Node]) -> dict[Reference, Node]:
    """By a result, the DequantizeLinear that gives that result back once it has been quantised."""
    quantised = {node.name: source for node in nodes if (source := _input_of(node, "QuantizeLinear"))}
    return {
        _result(quantised[source.name]): node
        for node in nodes
        if (source := _input_of(node, "DequantizeLinear")) and source.name in quantised
    }


def _clipped(model: Graph) -> dict[Reference, str]:
    """By a result, the name of what a Relu or a Clip makes of it."""
    sources = {x.name: x.ports[x.op.ports[0].name] for x in model.nodes if x.op.name in ("Relu", "Clip")}
    made = ((name, sources.get(x.name)) for name, x in model.tensors.items() if isinstance(x, Reference))
    return {source: name for name, source in made if isinstance(source, Reference)}


def _result(reference: Reference) -> Reference:
    """A workflow leaves out the port of a first output."""
    return Reference(reference.name, reference.port or "0")


def _maker(name: str, nodes: Mapping[str, Node]) -> str:
    source = _input_of(nodes[name], "DequantizeLinear") or _input_of(nodes[name], "QuantizeLinear")
    return _maker(source.name, nodes) if source and source.name in nodes else name
