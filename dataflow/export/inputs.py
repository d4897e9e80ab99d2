"""Make the model's inputs of a workflow's sources and inputs, with a sample for each free size."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clflow.dataflow.compiler.tracing.traced import Outputs, has_channels, replaced
from clflow.dataflow.errors import Problems, RunError
from clflow.dataflow.export.nodes import UnwritableError, element_type
from clflow.dataflow.export.record import Record, Unknown
from clflow.dataflow.jobs.items import Items
from clflow.dataflow.jobs.preview import picture_stand_in
from clflow.dataflow.runtime.feeds import on_host
from clflow.dataflow.workflow.graph import Graph, Input, references
from clflow.dataflow.workflow.inputs import resolve_inputs
from clflow.ops.declare.ports import Empty, Table, TensorSequence
from clflow.ops.errors import OpError
from clflow.ops.primitives.lazy import FLOAT32, DType, Lazy, constant
from clflow.ops.primitives.sizes.size import value_of

_PICTURE_AXES = ("height", "width", "channels")
_PICTURE_OPS = ("io.ReadImage", "io.ReadVideo")


def samples_of(graph: Graph, given: Mapping[str, Any]) -> tuple[dict[str, Any], set[str]]:
    """The inputs' values and the first item's, as far as there are any; and the sources that are weights."""
    problems = Problems()
    values = resolve_inputs(graph, given, partial=True)
    items = Items(graph, values, {}, problems)
    problems.refuse()
    unread = None
    for label in items.labels:
        try:
            values |= on_host(items.read(label).values)
            break
        except RunError as error:  # another item may do
            unread = unread or error
    else:
        if unread:
            raise unread
    for node in graph.with_role("source"):
        if node.name not in values and (form := picture_stand_in(node)):
            values[node.name] = np.zeros(form[1], form[0])
    weights = {
        name
        for name, (node, source) in items.sources.items()
        if source.invariant and (isinstance(values.get(name), dict) or not node.needs_of("path"))
    }
    has_data = len(weights) < len(graph.with_role("source")) or any(x.type == "tensor" for x in graph.inputs.values())
    return values, weights if has_data else set()


class Inputs:
    """`tensors` are the model's inputs by name, and `size_names` the names of their free sizes."""

    def __init__(self, record: Record):
        self._record = record
        self.tensors: dict[str, Lazy] = {}
        self.size_names: dict[Any, str] = {}  # by expression

    def of_workflow(
        self, graph: Graph, samples: Mapping[str, Any], weights: set[str], free: Sequence[int]
    ) -> dict[str, Any]:
        """What the trace starts from. `free` has the samples of a first and of any other size that has none."""
        problems = Problems()
        values = {name: replaced(samples[name], np.ndarray, constant) for name in weights}
        used = [dict(graph.outputs), *([x.ports, x.args] for x in graph.nodes if x.op.role != "source")]
        needs = {each.name for each in references(used)}
        for name, declared in {**graph.initialized, **graph.inputs}.items():
            with problems.at(graph.file, declared.line, name):
                if name in samples:
                    values[name] = self._of_sample(name, samples[name], declared)
                elif name in graph.inputs and name in needs:
                    values[name] = self._of_declaration(declared, free)
        for node in graph.with_role("source"):
            with problems.at(graph.file, node.line, node.name):
                if node.name not in samples:
                    raise OpError("the export needs one item as a sample; give a file as NAME=VALUE")
                if node.name not in weights:
                    axes = _PICTURE_AXES if node.op.name in _PICTURE_OPS else ()
                    values[node.name] = self.like(node.name, replaced(samples[node.name], np.ndarray, constant), axes)
        problems.refuse()
        return values

    def _of_sample(self, name: str, sample: Any, declared: Input) -> Any:
        if isinstance(sample, TensorSequence):
            raise UnwritableError("it is a sequence")
        if declared.type not in ("tensor", "table", "bundle") or isinstance(sample, Empty):
            return sample
        tensors = replaced(sample, np.ndarray, constant)
        if declared.shape is None or not isinstance(tensors, Lazy):
            return self.like(name, tensors)
        tensor = self._declared_as(name, tensors.dtype, declared.shape, tensors.shape)
        self._record.originals[tensor] = tensors
        return tensor

    def _of_declaration(self, declared: Input, free: Sequence[int]) -> Lazy:
        if declared.type != "tensor" or declared.shape is None:
            use = "as a sample" if declared.type in ("tensor", "table", "bundle") else "which becomes part of the model"
            raise OpError(f"this {declared.type} input needs a value, {use}; give it as {declared.name}=VALUE")
        sizes = [free[axis > 0] for axis in range(len(declared.shape))]
        return self._declared_as(declared.name, declared.dtype or FLOAT32, declared.shape, sizes)

    def _declared_as(self, name: str, dtype: DType, shape: Sequence[int | str | None], samples: Sequence[int]) -> Lazy:
        sizes = [size if isinstance(size, int) else Unknown(each) for size, each in zip(shape, samples, strict=True)]
        # A runtime takes sizes of one name to be equal, and a model often calls them all "?".
        labels: list[str] = []
        for axis, size in enumerate(shape):
            is_new = size not in (*labels, *self.size_names.values())
            labels.append(size if isinstance(size, str) and is_new else f"{name}.{axis}")
        return self.add(name, dtype, sizes, labels)

    def like(self, name: str, value: Any, axes: Sequence[str] = ()) -> Any:
        """The same with an input for each tensor. `axes` names the sizes, if there are as many."""
        if isinstance(value, Outputs):
            names = [f"{name}.{port}" if place else name for place, port in enumerate(value)]
            return Outputs({port: self.like(key, value[port], axes) for key, port in zip(names, value, strict=True)})
        if isinstance(value, Mapping):
            return {part: self.like(f"{name}.{part}", each) for part, each in value.items()}
        if isinstance(value, Table):
            columns: dict[str, Lazy] = {}
            for part, each in value.columns.items():
                rows = next((column.shape[0] for column in columns.values()), None)
                columns[part] = self._like_tensor(f"{name}.{part}", each, [f"{name}.rows"], rows)
            return Table(columns)
        if not isinstance(value, Lazy):
            raise UnwritableError("only tensors and tables can be a model's inputs")
        return self._like_tensor(name, value, [f"{name}.{each}" for each in axes if len(axes) == value.rank])

    def _like_tensor(self, name: str, sample: Lazy, labels: Sequence[str], rows: int | None = None) -> Lazy:
        sizes = [value_of(size) for size in sample.shape]
        shape: list[int | Unknown] = list(map(Unknown, sizes))
        if has_channels(sizes):
            shape[-1] = sizes[-1]
        if rows is not None:
            shape[0] = rows
        numbered = [f"{name}.{axis}" for axis in range(len(labels), sample.rank)]
        tensor = self.add(name, sample.dtype, shape, [*labels, *numbered])
        self._record.originals[tensor] = sample
        return tensor

    def add(self, name: str, dtype: DType, shape: Sequence[int | Unknown], labels: Sequence[str] = ()) -> Lazy:
        element_type(dtype)
        while name in self.tensors:
            name += "_"
        tensor = self.tensors[name] = self._record.tensor(dtype, shape)
        for size, label in zip(tensor.shape, labels, strict=False):
            if not isinstance(size, int):
                self.size_names.setdefault(size.expression, label)
        return tensor
