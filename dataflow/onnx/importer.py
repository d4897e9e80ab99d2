"""Make a Graph of an ONNX model."""

from __future__ import annotations

import graphlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx

from clflow.dataflow.errors import Problem, Problems, WorkflowError
from clflow.dataflow.onnx.weights import read_weights
from clflow.dataflow.workflow.graph import MOST_NESTING, MOST_NODES, Graph, Input, Node, Reference
from clflow.dataflow.workflow.wiring import stable_order
from clflow.ops.declare import schemas
from clflow.ops.declare.ports import Op
from clflow.ops.declare.registry import DEFAULT_OPSET, MICROSOFT, find_op, is_operator, op_names
from clflow.ops.errors import OpError

_DEFAULT_DOMAINS = ("", "ai.onnx")
_IGNORED_ATTRIBUTES = ("consumed_inputs", "type")  # a hint from before opset 6, and what an empty Optional would hold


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
    source = _Model(file, {(each.domain, each.name, each.overload): each for each in model.functions})
    with source.problems.at(file):
        graph = _Importer(source, _opset(model.opset_import, DEFAULT_OPSET)).graph(model.graph)
    source.refuse()
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    description = model.doc_string or graph.description
    return replace(graph, description=description, files=(file, *sorted(source.weight_files)), metadata=metadata)


def import_function(function: onnx.FunctionProto, call: onnx.NodeProto, file: Path) -> Graph:
    """An operator's function body. Its inputs are those that `call` gives."""
    source = _Model(file, {})
    graph = _Importer(source, DEFAULT_OPSET).function(function, call)
    source.refuse()
    return graph


def _opset(imports: Sequence[onnx.OperatorSetIdProto], otherwise: int) -> int:
    opset = next((each.version for each in imports if each.domain in _DEFAULT_DOMAINS), otherwise)
    if opset > DEFAULT_OPSET:
        raise OpError(f"the model's opset, {opset}, is newer than {DEFAULT_OPSET}, the last that clflow knows")
    return opset


@dataclass
class _Model:
    """What the graphs of one model share. `bodies` has each function once for each way that it is called."""

    file: Path
    functions: Mapping[tuple[str, str, str], onnx.FunctionProto]
    bodies: dict[object, Graph] = field(default_factory=dict)
    problems: Problems = field(default_factory=Problems)
    weight_files: set[Path] = field(default_factory=set)
    unsupported: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def refuse(self) -> None:
        for message, nodes in self.unsupported.items():
            others = f" (and {len(nodes) - 1} more like it)" if len(nodes) > 1 else ""
            self.problems.append(Problem(message + others, str(self.file), node=nodes[0]))
        self.problems.refuse()


class _Importer:
    """One graph or function of the model. What a subgraph uses of its surroundings becomes its inputs."""

    def __init__(self, source: _Model, opset: int, outer: _Importer | None = None, depth: int = 0):
        if depth > MOST_NESTING:
            raise OpError(f"bodies are nested deeper than the limit of {MOST_NESTING}; does a function use itself?")
        self._source = source
        self._opset = opset
        self._outer = outer
        self._depth = depth
        self._attributes: dict[str, onnx.AttributeProto] = outer._attributes if outer else {}  # the function's
        self._tensors: dict[str, Any] = {}
        self._inputs: dict[str, Input] = {}
        self._names: set[str] = set()
        self.captured: dict[str, Any] = {}

    def graph(self, graph: onnx.GraphProto) -> Graph:
        self._tensors |= {each.name: self._array(each) for each in graph.initializer}
        self._tensors |= {each.values.name: self._array(each) for each in graph.sparse_initializer}
        initialized = {}
        for declared in graph.input:
            name = declared.name
            if name in self._tensors and not self._outer:
                initialized[name] = replace(_input(name, declared.type), default=self._tensors[name])
                self._tensors[name] = Reference(name)
                self._names.add(name)
            elif name not in self._tensors:
                # What a body declares is often stale, and its state may change shape from turn to turn.
                self._declare(Input(name) if self._outer else _input(name, declared.type))
        found = self._finish(graph.node, [each.name for each in graph.output], by_position=self._outer is not None)
        return replace(found, name=graph.name, description=graph.doc_string, initialized=initialized)

    def function(self, function: onnx.FunctionProto, call: onnx.NodeProto) -> Graph:
        inner = _Importer(self._source, _opset(function.opset_import, self._opset), depth=self._depth + 1)
        inner._attributes = {each.name: each for each in (*function.attribute_proto, *self._attributes_of(call))}
        if len(call.input) > len(function.input):
            raise OpError(f"{function.name} cannot take {len(call.input)} inputs")
        inner._tensors = dict.fromkeys(function.input)
        for name, given in zip(function.input, call.input, strict=False):
            if given:
                inner._declare(Input(name))
        wanted = function.output[: len(call.output) or None]  # a body leaves out what its caller does not ask for
        return replace(inner._finish(function.node, wanted, by_position=True), name=function.name)

    def _declare(self, declared: Input) -> None:
        self._inputs[declared.name] = declared
        self._tensors[declared.name] = Reference(declared.name)
        self._names.add(declared.name)

    def _finish(self, given: Sequence[onnx.NodeProto], outputs: Sequence[str], *, by_position: bool) -> Graph:
        if len(given) > MOST_NODES:
            raise OpError(f"there are more nodes than the limit of {MOST_NODES:,}")
        file = self._source.file
        nodes = []
        for number, node in _in_running_order(given):
            name = self._unique(node.name or f"{node.op_type}_{number}")
            results: dict[str, Any] = {
                output: Reference(name, str(place)) for place, output in enumerate(node.output) if output
            }
            with self._source.problems.at(file, node=name):
                attributes = self._attributes_of(node)
                if node.op_type == "Constant" and [each.name for each in attributes] in (["value"], ["sparse_value"]):
                    results = dict.fromkeys(results, self._array(schemas.attribute_value(attributes[0])))
                elif (node.domain, node.op_type, node.overload) in self._source.functions:
                    nodes.append(self._call(node, name, attributes))
                elif op := self._op(node, name):
                    nodes.append(self._node(node, name, op, attributes))
            self._tensors |= results
        # A body's outputs go by position, and may repeat.
        found = {str(place) if by_position else each: self._find(each) for place, each in enumerate(outputs)}
        tensors = {name: value for name, value in self._tensors.items() if value is not None}
        return Graph(file, self._inputs, tuple(nodes), found, tensors=tensors, opset=self._opset)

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
                self.captured[key] = found
                self._inputs[key] = Input(key)
                found = Reference(key)
            self._tensors[name] = found
        return self._tensors[name]

    def _attributes_of(self, node: onnx.NodeProto) -> list[onnx.AttributeProto]:
        """With those that refer to the enclosing function's filled in, or dropped if it was given none."""
        found = []
        for attribute in node.attribute:
            if not attribute.ref_attr_name:
                found.append(attribute)
            elif attribute.ref_attr_name in self._attributes:
                found.append(onnx.AttributeProto())
                found[-1].CopyFrom(self._attributes[attribute.ref_attr_name])
                found[-1].name = attribute.name
        return found

    def _op(self, node: onnx.NodeProto, name: str) -> Op | None:
        try:
            return find_op(_operator_name(node), self._opset)
        except OpError as error:
            self._source.unsupported[str(error)].append(name)
        for attribute in node.attribute:  # so that what is unsupported inside it is listed too
            if attribute.HasField("g"):
                _Importer(self._source, self._opset, self, self._depth + 1).graph(attribute.g)
        return None

    def _call(self, node: onnx.NodeProto, name: str, attributes: Sequence[onnx.AttributeProto]) -> Node:
        """A model's own function is a subflow."""
        given = [self._find(each) if each else None for each in node.input]
        call = onnx.NodeProto(input=["" if each is None else "given" for each in given], attribute=attributes)
        function = (node.domain, node.op_type, node.overload)
        bodies = self._source.bodies
        key = (function, call.SerializeToString())
        if key not in bodies:
            bodies[key] = self.function(self._source.functions[function], call)
        args = [each for each in given if each is not None]
        return Node(name, find_op("flow.Subflow"), {"body": bodies[key]}, args, outputs=len(node.output))

    def _node(self, node: onnx.NodeProto, name: str, op: Op, attributes: Sequence[onnx.AttributeProto]) -> Node:
        ports: dict[str, Any] = {}
        args: dict[str, Any] = {}
        given = [self._find(each) if each else None for each in node.input]
        for port in op.ports:
            if port.takes_tensor and given:
                ports[port.name], given = (given, []) if port.variadic else (given[0], given[1:])
        if any(each is not None for each in given):
            raise OpError(f"{op.name} cannot take {len(node.input)} inputs in opset {self._opset}")
        for attribute in attributes:
            if attribute.name in _IGNORED_ATTRIBUTES:
                continue
            value = schemas.attribute_value(attribute)
            if attribute.name in op.fixed:
                if value != op.fixed[attribute.name]:
                    raise OpError(f'{op.name} supports "{attribute.name}" only as {op.fixed[attribute.name]}')
                continue
            key = self._attribute_port(op, attribute.name)
            if isinstance(value, onnx.GraphProto):
                inner = _Importer(self._source, self._opset, self, self._depth + 1)
                value = inner.graph(value)
                args = args | inner.captured
            ports[key] = self._array(value) if isinstance(value, onnx.TensorProto) else value
        if missing := [port.name for port in op.ports if port.required and ports.get(port.name) is None]:
            raise OpError(f"{op.name} needs {' and '.join(missing)}")
        wanted = max((place + 1 for place, output in enumerate(node.output) if output), default=1)
        return Node(name, op, ports, args, outputs=wanted if op.outputs else len(node.output))

    def _attribute_port(self, op: Op, attribute: str) -> str:
        """ONNX Runtime's transA is the port trans_a, and its K is k."""
        names = [port.name for port in op.ports if not port.takes_tensor]
        if attribute in names:
            return attribute
        if "." not in op.name:
            raise OpError(f'{op.name} has no attribute "{attribute}" in opset {self._opset}')
        name = re.sub("(?<=[a-z])([A-Z])", r"_\1", attribute).lower()
        if name not in names:
            raise OpError(f'the attribute "{attribute}" of {op.name} is not supported')
        return name

    def _array(self, weights: onnx.TensorProto | onnx.SparseTensorProto) -> Any:
        folder = self._source.file.parent
        places = getattr(weights, "external_data", ())
        self._source.weight_files.update(folder / each.value for each in places if each.key == "location")
        return read_weights(weights, folder)


def _operator_name(node: onnx.NodeProto) -> str:
    if node.domain in _DEFAULT_DOMAINS and node.op_type in schemas.operator_names():
        return node.op_type
    # ONNX Runtime writes this one of its own into the default domain.
    domain = MICROSOFT if (node.domain, node.op_type) == ("", "SimplifiedLayerNormalization") else node.domain
    name = f"{domain or 'ai.onnx'}.{node.op_type}"
    if not is_operator(name) or name not in op_names():
        raise OpError(f"the operator {name} is not supported")
    return name


def _in_running_order(nodes: Sequence[onnx.NodeProto]) -> list[tuple[int, onnx.NodeProto]]:
    """ONNX demands this order, but converters that append their casts do not keep it."""

    def reads(node: onnx.NodeProto) -> Iterator[str]:
        yield from node.input
        for body in (each.g for each in node.attribute if each.HasField("g")):
            own = {*(x.name for x in (*body.input, *body.initializer)), *(x for each in body.node for x in each.output)}
            used = (*(x for each in body.node for x in reads(each)), *(x.name for x in body.output))
            yield from (name for name in used if name not in own)

    makers = {name: number for number, node in enumerate(nodes) for name in node.output if name}
    needs = {number: [makers[name] for name in reads(node) if name in makers] for number, node in enumerate(nodes)}
    with suppress(graphlib.CycleError):  # which is then reported as a tensor that is used too early
        return [(number, nodes[number]) for number in stable_order(needs)]
    return list(enumerate(nodes))


def _input(name: str, declared: onnx.TypeProto) -> Input:
    kind = declared.WhichOneof("value")
    if kind == "optional_type":
        return replace(_input(name, declared.optional_type.elem_type), optional=True)
    if kind == "sequence_type":  # whose tensors may differ in shape, whatever it declares
        return replace(_input(name, declared.sequence_type.elem_type), type="sequence", shape=None)
    if kind not in ("tensor_type", None):
        raise OpError(f'the input "{name}" is a {kind.removesuffix("_type").replace("_", " ")}, which is not supported')
    tensor = declared.tensor_type
    sizes = tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param or None
        for size in tensor.shape.dim
    )
    dtype = schemas.dtype_numbered(tensor.elem_type) if tensor.elem_type else None
    return Input(name, dtype=dtype, shape=sizes if tensor.HasField("shape") else None)
