"""Make a Graph of an ONNX model."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

from clflow.dataflow.errors import Problem, Problems, WorkflowError
from clflow.dataflow.workflow.graph import MOST_NODES, Graph, Input, Node, Reference
from clflow.ops import schemas
from clflow.ops.errors import OpError
from clflow.ops.ports import Op
from clflow.ops.registry import DEFAULT_OPSET, find_op

_DEFAULT_DOMAINS = ("", "ai.onnx")


def read_model(file: Path) -> Graph:
    with file.open("rb") as stream:
        pointer = stream.read(24) == b"version https://git-lfs."
    try:
        model = onnx.load(file, "protobuf", load_external_data=False)
        if not model.HasField("graph"):
            raise ValueError("no graph")
    except Exception as error:  # protobuf's errors differ between its implementations
        what = "a Git LFS pointer, not the model; run git lfs pull" if pointer else "not an ONNX model, or is cut short"
        raise WorkflowError([Problem(f"the file is {what}", str(file))]) from error
    return import_model(model, file)


def import_model(model: onnx.ModelProto, file: Path) -> Graph:
    """`file` is where errors point, and where external weights are looked for."""
    opset = next((each.version for each in model.opset_import if each.domain in _DEFAULT_DOMAINS), DEFAULT_OPSET)
    problems, unsupported = Problems(), defaultdict[str, list[str]](list)
    with problems.at(file):
        if opset > DEFAULT_OPSET:
            raise OpError(f"the model's opset, {opset}, is newer than {DEFAULT_OPSET}, the last that clflow knows")
        graph = _Importer(file, opset, problems, unsupported, None).graph(model.graph)
    for message, nodes in unsupported.items():
        others = f" (and {len(nodes) - 1} more like it)" if len(nodes) > 1 else ""
        problems.append(Problem(message + others, str(file), node=nodes[0]))
    problems.refuse()
    return graph


class _Importer:
    """One graph of the model. What a subgraph uses of its surroundings becomes its inputs."""

    def __init__(
        self,
        file: Path,
        opset: int,
        problems: Problems,
        unsupported: dict[str, list[str]],
        outer: _Importer | None,
    ):
        self._file, self._opset, self._problems, self._unsupported, self._outer = (
            file,
            opset,
            problems,
            unsupported,
            outer,
        )
        self._tensors: dict[str, Any] = {}
        self._inputs: dict[str, Input] = {}
        self._names: set[str] = set()
        self.captured: dict[str, Any] = {}

    def graph(self, graph: onnx.GraphProto) -> Graph:
        if len(graph.node) > MOST_NODES:
            raise OpError(f"there are more nodes than the limit of {MOST_NODES:,}")
        if graph.sparse_initializer:
            raise OpError("sparse weights are not supported")
        self._tensors |= {weights.name: self._array(weights) for weights in graph.initializer}
        for declared in graph.input:
            if declared.name not in self._tensors:  # old models list their weights as inputs
                self._inputs[declared.name] = _input(declared)
                self._tensors[declared.name] = Reference(declared.name)
        self._names = {*self._inputs}
        nodes = []
        for number, node in enumerate(graph.node):
            name = self._unique(node.name or f"{node.op_type}_{number}")
            results = {output: Reference(name, str(place)) for place, output in enumerate(node.output) if output}
            if node.op_type == "Constant" and [each.name for each in node.attribute] == ["value"]:
                self._tensors[node.output[0]] = self._array(node.attribute[0].t)
                continue
            with self._problems.at(self._file, node=name):
                if op := self._op(node, name):
                    nodes.append(self._node(node, name, op))
            self._tensors |= results
        # A body's outputs go by position, and may repeat.
        outputs = {
            str(place) if self._outer else each.name: self._find(each.name) for place, each in enumerate(graph.output)
        }
        return Graph(self._file, self._inputs, tuple(nodes), outputs, graph.doc_string, tensors=self._tensors)

    def _unique(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _find(self, name: str) -> Any:
        if name not in self._tensors:
            if self._outer is None:
                raise OpError(f'the tensor "{name}" is used before anything makes it')
            found = self._outer._find(name)
            if isinstance(found, Reference):
                key = self._unique(f"^{name}")
                self.captured[key], self._inputs[key], found = found, Input(key), Reference(key)
            self._tensors[name] = found
        return self._tensors[name]

    def _op(self, node: onnx.NodeProto, name: str) -> Op | None:
        try:
            if node.domain not in _DEFAULT_DOMAINS or node.op_type.lower() not in schemas.operator_names():
                raise OpError(f"the operator {node.domain or 'ai.onnx'}.{node.op_type} is not supported")
            return find_op(node.op_type, self._opset)
        except OpError as error:
            self._unsupported[str(error)].append(name)
            return None

    def _node(self, node: onnx.NodeProto, name: str, op: Op) -> Node:
        ports: dict[str, Any] = {}
        args: dict[str, Any] = {}
        given = [self._find(each) if each else None for each in node.input]
        for port in op.ports:
            if port.takes_tensor and given:
                ports[port.name], given = (given, []) if port.variadic else (given[0], given[1:])
        if given:
            raise OpError(f"{op.name} cannot take {len(node.input)} inputs in opset {self._opset}")
        for attribute in node.attribute:
            if not any(port.name == attribute.name and not port.takes_tensor for port in op.ports):
                raise OpError(f'{op.name} has no attribute "{attribute.name}" in opset {self._opset}')
            value = schemas.attribute_value(attribute)
            if isinstance(value, onnx.GraphProto):
                inner = _Importer(self._file, self._opset, self._problems, self._unsupported, self)
                value, args = inner.graph(value), args | inner.captured
            ports[attribute.name] = self._array(value) if isinstance(value, onnx.TensorProto) else value
        if missing := [port.name for port in op.ports if port.required and ports.get(port.name) is None]:
            raise OpError(f"{op.name} needs {' and '.join(missing)}")
        wanted = max((place + 1 for place, output in enumerate(node.output) if output), default=1)
        return Node(name, op, ports, args, outputs=wanted if op.outputs else len(node.output))

    def _array(self, weights: onnx.TensorProto) -> NDArray[Any]:
        schemas.dtype_numbered(weights.data_type)
        try:
            if onnx.external_data_helper.uses_external_data(weights):
                self._inline(weights)
            array = onnx.numpy_helper.to_array(weights)
        except ValueError as error:
            raise OpError(f'the weights "{weights.name}" are damaged or cut short: {error}') from None
        return array

    def _inline(self, weights: onnx.TensorProto) -> None:
        """Read external weights. onnx's own loader refuses links, which the hub's cache is made of."""
        info = onnx.external_data_helper.ExternalDataInfo(weights)
        if Path(info.location).is_absolute() or ".." in Path(info.location).parts:
            raise OpError(f'the weights file "{info.location}" is outside the model\'s folder')
        path = self._file.parent / info.location
        if not path.is_file():
            raise OpError(f"the model's weights file is missing: {path}")
        with path.open("rb") as stream:
            stream.seek(info.offset or 0)
            weights.raw_data = stream.read(min(info.length or path.stat().st_size, path.stat().st_size))
        weights.data_location = onnx.TensorProto.DEFAULT


def _input(declared: onnx.ValueInfoProto) -> Input:
    if declared.type.WhichOneof("value") not in ("tensor_type", None):
        raise OpError(f'the input "{declared.name}" is not a tensor, which is not supported')
    tensor = declared.type.tensor_type
    sizes = tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param or None
        for size in tensor.shape.dim
    )
    dtype = schemas.dtype_numbered(tensor.elem_type) if tensor.elem_type else None
    return Input(declared.name, dtype=dtype, shape=sizes if tensor.HasField("shape") else None)
