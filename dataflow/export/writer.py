"""Write traced tensors as the nodes of a graph: a call as it is, and any other tensor from its primitive.

No assumptions are in force here, so nothing can depend on a sample's sizes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
from onnx import helper

from clflow.dataflow.errors import Problem, Problems
from clflow.dataflow.export.addressing import Addressing, Value, concatenated_axis, joined
from clflow.dataflow.export.maps import mapped, working
from clflow.dataflow.export.nodes import Nodes, Shared, UnwritableError, described
from clflow.dataflow.export.record import Call, Condition, Record, Subgraph
from clflow.dataflow.export.sizes import Sizes
from clflow.ops.primitives import kinds
from clflow.ops.primitives.affine import Affine
from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.lazy import BOOL, INT32, INT64, Lazy
from clflow.ops.primitives.scope import Origin
from clflow.ops.primitives.sizes.size import same
from clflow.ops.primitives.types import NARROW, TEXT

_MOST_FOLDED = 4096  # elements of a constant that is stored in place of the nodes that would make it
_REDUCTIONS = {"add": "ReduceSum", "multiply": "ReduceProd", "maximum": "ReduceMax", "minimum": "ReduceMin"}
_NO_NAME = "?"  # of a tensor that cannot be written; the writing goes on, to find the others


class GraphWriter:
    """A subgraph's writer leaves the tensors from before its `start` to the `outer` one."""

    def __init__(self, record: Record, shared: Shared, problems: Problems, outer: GraphWriter | None, start: int = 0):
        self._record, self._problems, self._outer, self._start = record, problems, outer, start
        self.nodes = Nodes(shared)
        self._sizes = Sizes(self.nodes, self._free_size)
        self._addressing = Addressing(self.nodes, self._sizes)
        self._values: dict[Lazy, Value] = {}
        self._working: dict[Lazy, str] = {}  # the same in a function's working type, and so not yet rounded

    def name(self, tensor: Lazy, name: str) -> None:
        self._values[tensor] = Value.whole(name, tensor.shape)

    def finished(self, outputs: Sequence[Lazy], names: Sequence[str], conditions: Sequence[Condition]) -> None:
        """Each output is made to depend on the conditions, or a runtime could drop them as unused."""
        nodes = self.nodes
        values = [self._whole(each) for each in outputs]
        zeros = [self._zero_if(each) for each in conditions]
        for tensor, value, name in zip(outputs, values, names, strict=True):
            with self._at(tensor.origin):
                if zeros:
                    zero = functools.reduce(functools.partial(nodes, "Add"), zeros)
                    value = nodes.reshape(value, nodes("Add", nodes("Shape", value), zero))
                nodes.add("Identity", [value], {})
                nodes.written[-1].output[0] = name

    def _zero_if(self, condition: Condition) -> str:
        """ONNX has no assertion. A Reshape that cannot be done is an error, which shows the node's name."""
        nodes = self.nodes
        with self._at(condition.origin):
            failures = [each for guard in condition.guards for each in self._sizes.fails(guard)]
            if condition.failed is not None:
                failures.append(nodes("Reshape", self._whole(condition.failed), nodes.integers(1)))
            failed = functools.reduce(functools.partial(nodes, "Or"), failures)
            length = nodes("Add", nodes.cast(failed, BOOL, INT64), nodes.integers(1))
            title = f"{condition.origin.name}: {condition.message}"
            return nodes.add("Reshape", [nodes.integers(0), length], {}, name=title)[0]
        return _NO_NAME

    @contextmanager
    def _at(self, origin: Origin) -> Iterator[None]:
        shared = self.nodes.shared
        before, shared.place = shared.place, origin.name
        try:
            yield
        except UnwritableError as error:
            self._problems.append(Problem(str(error), origin.file, origin.line, origin.name))
        finally:
            shared.place = before

    # Tensors, in the forms that nodes take

    def _owner(self, tensor: Lazy) -> GraphWriter:
        return self._outer._owner(tensor) if self._outer and tensor.serial < self._start else self

    def _value(self, root: Lazy) -> Value:
        pending = [root]
        while pending:
            tensor = pending[-1]
            owner = self._owner(tensor)
            if tensor in owner._values:
                pending.pop()
            elif missing := [each for each in self._needs(tensor) if each not in self._owner(each)._values]:
                pending += reversed(missing)
            else:
                owner._values[tensor] = Value.whole(_NO_NAME, tensor.shape)
                with self._at(tensor.origin):
                    owner._values[tensor] = owner._written(tensor)
        return self._owner(root)._values[root]

    def _needs(self, tensor: Lazy) -> Sequence[Lazy]:
        if tensor in self._record.calls:
            return [each for each in self._record.calls[tensor].inputs if each is not None]
        if _is_folded(tensor):
            return ()
        return tensor.sources[:1] if isinstance(tensor.primitive, kinds.Composite) else tensor.sources

    def _whole(self, tensor: Lazy) -> str:
        value = self._value(tensor)
        full = Value.whole(value.name, tensor.shape)
        if value.rank == full.rank and value.spans >= full.spans:
            return value.name
        return self.nodes("Expand", value.name, self._sizes.listed(tensor.shape))

    def _operand(self, tensor: Lazy) -> str:
        name = self._value(tensor).name
        if name in self.nodes.shared.weights and tensor.dtype != working(tensor.dtype) and _is_folded(tensor.base):
            return self.nodes.constant(self.nodes.shared.weights[name], working(tensor.dtype))
        return self._owner(tensor)._working.get(tensor) or self.nodes.cast(name, tensor.dtype, working(tensor.dtype))

    def _indices(self, axes: Sequence[int], tensors: Sequence[Lazy]) -> dict[int, Value]:
        values = map(self._value, tensors)
        return {
            axis: joined(self.nodes.cast(value.name, tensor.dtype, INT64), [value])
            for axis, tensor, value in zip(axes, tensors, values, strict=True)
        }

    def _free_size(self, number: int) -> str:
        source = self._record.sources[number]
        nodes, name = self.nodes, self._whole(source.tensor)
        if not source.is_element:
            return nodes("Shape", name, start=source.place, end=source.place + 1)
        element = nodes("Gather", nodes("Reshape", name, nodes.integers(-1)), nodes.integers(source.place))
        return nodes.cast(element, source.tensor.dtype, INT64)

    # Each kind of tensor

    def _written(self, tensor: Lazy) -> Value:
        nodes, sources = self.nodes, tensor.sources
        if tensor in self._record.calls:
            return self._called(self._record.calls[tensor], tensor)
        if _is_folded(tensor):
            return Value.whole(nodes.constant(evaluate(tensor)), tensor.shape)
        match tensor.primitive:
            case kinds.Map(function):
                return self._mapped(function, tensor)
            case kinds.View(mapping, reshapes) if not (reshapes and any(len(terms) > 1 for _, terms in mapping)):
                return self._read(tensor, mapping, {})
            case kinds.Gather(mapping, axes):
                return self._read(tensor, mapping, self._indices(axes, sources[1:]))
            case kinds.Composite() | kinds.Write():
                return self._value(sources[0])
        return Value.whole(self._computed(tensor), tensor.shape)

    def _read(self, tensor: Lazy, mapping: Affine, indices: Mapping[int, Value]) -> Value:
        """Slice and Gather take none of the narrow types."""
        source, kind = tensor.sources[0], NARROW.get(tensor.dtype, tensor.dtype)
        name = self.nodes.cast(self._whole(source), tensor.dtype, kind)
        value = self._addressing.read(name, source.shape, mapping, indices, tensor.shape)
        if kind != tensor.dtype:
            self._working[tensor] = self.nodes.cast(value.name, kind, working(kind))
        return joined(self.nodes.cast(value.name, kind, tensor.dtype), [value])

    def _computed(self, tensor: Lazy) -> str:
        nodes, sizes = self.nodes, self._sizes
        match tensor.primitive:
            case kinds.SizeValue(number):
                return sizes.scalar(number, tensor.dtype)
            case kinds.Index():
                return nodes.cast(sizes.range(tensor.size), INT64, tensor.dtype)
            case kinds.View() | kinds.Reshape():
                return nodes.reshape(self._whole(tensor.sources[0]), sizes.listed(tensor.shape))
            case kinds.Reduce(function, axes):
                return self._reduced(tensor.sources[0], function, axes)
            case kinds.Contract(batch, depth):
                return self._contracted(tensor, batch, depth)
            case kinds.Scatter():
                return self._scattered(tensor)
            case kinds.Placeholder():
                raise UnwritableError("it works on the host")
        raise UnwritableError("it runs a kernel that ONNX has no operator for")

    def _mapped(self, function: str, tensor: Lazy) -> Value:
        nodes = self.nodes
        values = list(map(self._value, tensor.sources))
        # ONNX Runtime broadcasts a scalar one element at a time if the last size is 1, as in a gray picture.
        last = (
            [tensor.rank - 1] if tensor.rank > 1 and same(tensor.shape[-1], 1) and any(x.rank for x in values) else []
        )
        operands = [
            nodes.along("Squeeze", self._operand(each), last if value.rank else [])
            for each, value in zip(tensor.sources, values, strict=True)
        ]
        result = mapped(nodes, function, operands, tensor.sources[-1].dtype, tensor.dtype)
        self._working[tensor] = nodes.along("Unsqueeze", result, last)
        return joined(nodes.cast(self._working[tensor], working(tensor.dtype), tensor.dtype), values)

    def _reduced(self, source: Lazy, function: str, axes: Sequence[int]) -> str:
        nodes = self.nodes
        kind = INT32 if source.dtype == BOOL else working(source.dtype)
        total = nodes(_REDUCTIONS[function], nodes.cast(self._whole(source), source.dtype, kind), nodes.integers(*axes))
        if source.dtype == BOOL:  # the greatest of no numbers is negative
            return nodes("Greater", total, nodes.constant(0, kind))
        return nodes.cast(total, kind, source.dtype)

    def _contracted(self, tensor: Lazy, batch: int, depth: int) -> str:
        nodes, (left, right) = self.nodes, tensor.sources
        inner = math.prod(left.shape[left.rank - depth :])
        rows = math.prod(left.shape[batch : left.rank - depth])
        shapes = [(*left.shape[:batch], rows, inner), (*right.shape[:batch], inner, right.shape[-1])]
        matrices = [
            nodes.cast(nodes.reshape(self._whole(each), self._sizes.listed(shape)), each.dtype, working(each.dtype))
            for each, shape in zip((left, right), shapes, strict=True)
        ]
        product = nodes.reshape(nodes("MatMul", *matrices), self._sizes.listed(tensor.shape))
        return nodes.cast(product, working(tensor.dtype), tensor.dtype)

    def _scattered(self, tensor: Lazy) -> str:
        nodes, sizes = self.nodes, self._sizes
        if (axis := concatenated_axis(tensor)) is not None:
            return nodes("Concat", *map(self._whole, tensor.sources), axis=axis)
        blank = nodes.constant("" if tensor.dtype == TEXT else np.zeros((), tensor.dtype), tensor.dtype)
        flat = nodes("Expand", blank, sizes.number(tensor.size + 1))
        for part in tensor.sources:
            assert isinstance(part.primitive, kinds.Write)
            indices = self._indices(part.primitive.axes, part.sources[1:])
            flat = self._addressing.write(flat, tensor.shape, self._whole(part), part, indices)
        return nodes.reshape(nodes("Slice", flat, nodes.integers(0), nodes.integers(-1)), sizes.listed(tensor.shape))

    def _called(self, call: Call, wanted: Lazy) -> Value:
        inputs = ["" if each is None else self._whole(each) for each in call.inputs]
        attributes = {
            key: self._subgraph(value) if isinstance(value, Subgraph) else value
            for key, value in call.attributes.items()
        }
        own_name = wanted.origin.name if wanted.origin.op == call.operator else ""
        outputs = self.nodes.add(call.operator, inputs, attributes, len(call.outputs), own_name)
        for tensor, name in zip(call.outputs, outputs, strict=True):
            if self._record.calls.get(tensor) is call:
                self.name(tensor, name)
        return self._values[wanted]

    def _subgraph(self, body: Subgraph) -> onnx.GraphProto:
        shared = self.nodes.shared
        inner = GraphWriter(self._record, shared, self._problems, self, body.start)
        inputs = [described(shared.unique(f"{shared.place}/in"), each.dtype, each.shape) for each in body.inputs]
        outputs = [described(shared.unique(f"{shared.place}/out"), each.dtype, each.shape) for each in body.outputs]
        for tensor, declared in zip(body.inputs, inputs, strict=True):
            inner.name(tensor, declared.name)
        inner.finished(body.outputs, [each.name for each in outputs], body.conditions)
        return helper.make_graph(inner.nodes.written, shared.unique(f"{shared.place}/body"), inputs, outputs)


def _is_folded(tensor: Lazy) -> bool:
    """A view may repeat a few values many times, and is left to a node."""
    if isinstance(tensor.primitive, kinds.Constant):
        return True
    is_plain = not isinstance(tensor.primitive, kinds.View | kinds.Write)
    return tensor.is_constant and is_plain and tensor.size <= _MOST_FOLDED
