"""Write a model's Graph as a workflow that people can read and edit, with its large tensors set apart."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from clflow.dataflow.workflow.graph import Graph, Input, Node, Reference
from clflow.dataflow.workflow.naming import Names, identifier, node_name, tidy, weight_name
from clflow.dataflow.workflow.reader import VERSION
from clflow.ops.declare import schemas
from clflow.ops.declare.binding import shared_dtype
from clflow.ops.declare.ports import Port
from clflow.ops.errors import OpError
from clflow.ops.primitives.types import TEXT, DType, computing, dtype_name

# Whole numbers are mostly shapes and axes, which tracing needs, so more of them stay in the text.
_MOST_INLINE_FLOATS = 8
_MOST_INLINE_INTEGERS = 32
_NEUTRAL = {"dilations": 1, "strides": 1, "pads": 0, "output_padding": 0}  # of a window
_WIDTH = 120


@dataclass(frozen=True)
class Written:
    """`renamed` has the model's inputs and outputs whose names are not identifiers, and what they became.

    `names` has what each of its inputs and nodes is called now.
    """

    text: str
    weights: dict[str, NDArray[Any]]
    renamed: dict[str, str]
    nodes: int
    names: dict[str, str]


def write_workflow(graph: Graph, weights_file: str) -> Written:
    graph = graph.with_defaults()
    file = _File(graph.opset)
    top = _Section(graph, file, weights_file)
    head = {"version": VERSION, "name": graph.file.stem, "description": graph.description.strip(), "opset": graph.opset}
    lines = [f"{key}: {_flow(value)}" for key, value in head.items() if value] + top.lines
    if file.subflows:
        lines.append("subflows:")
        for name, section in file.subflows.values():
            lines += [f"  {_flow(name)}:", *(f"    {line}" for line in section.lines)]
    renamed = {old: new for old, new in (top.inputs | top.outputs).items() if old != new}
    return Written("\n".join(lines) + "\n", dict(file.weights.values()), renamed, file.nodes, top.renamed)


class _File:
    """What the workflow and its subflows share."""

    def __init__(self, opset: int):
        self.opset = opset
        self.nodes = 0
        self.weights: dict[int, tuple[str, NDArray[Any]]] = {}  # by the array's id
        self.subflows: dict[Graph, tuple[str, _Section]] = {}
        self.weight_names, self._subflow_names = Names(), Names()

    def subflow(self, graph: Graph, wish: str) -> tuple[str, "_Section"]:
        if graph not in self.subflows:
            self.subflows[graph] = (self._subflow_names.take(wish), _Section(graph, self, None))
        return self.subflows[graph]


class _Section:
    """The lines of one graph. Only the outermost has a `weights_file`; a subflow is handed the bundle."""

    def __init__(self, graph: Graph, file: _File, weights_file: str | None):
        self._graph = graph
        self._file = file
        self._names = Names()
        self._top = weights_file is not None
        named = identifier if self._top else tidy
        self.inputs = {name: self._names.take(named(name, "input")) for name in graph.inputs}
        self.bundle = self._names.take("weights")
        self.uses_weights = False
        self._labels = {id(value): name for name, value in graph.tensors.items() if isinstance(value, np.ndarray)}
        self._nodes = {node.name: node for node in graph.nodes}
        self.renamed = self.inputs | {node.name: self._names.take(node_name(node)) for node in graph.nodes}
        nodes = {self.renamed[node.name]: self._node(node) for node in graph.nodes}

        names = Names()
        results = {}
        self.outputs = {name: names.take(identifier(name, "output")) for name in graph.outputs}
        for name, value in graph.outputs.items():
            written = self._value(value, name)
            if not isinstance(written, Reference):  # an output must be one
                holder = self._names.take("constant")
                nodes[holder] = {"op": "Identity", "with": {"input": written}}
                written = Reference(holder)
            results[self.outputs[name]] = written
        inputs = {self.inputs[name]: _declaration(declared) for name, declared in graph.inputs.items()}
        if self.uses_weights and weights_file:
            nodes = {self.bundle: {"op": "io.ReadTensor", "with": {"path": weights_file.replace("$", "$$")}}} | nodes
        elif self.uses_weights:
            inputs[self.bundle] = {"type": "bundle"}
        file.nodes += len(nodes)
        self.lines = [f"opset: {graph.opset}"] if graph.opset != file.opset else []
        for key, entries in (("inputs", inputs), ("nodes", nodes), ("outputs", results)):
            self.lines += [f"{key}:", *_entries(entries)] if entries else []

    def _node(self, node: Node) -> dict[str, Any]:
        name = self.renamed[node.name]
        ports = {}
        args: dict[str, Any] = {}
        for port in node.op.ports:
            value = node.ports.get(port.name)
            if isinstance(value, Graph):
                wish = tidy(value.name, "function") if node.op.name == "flow.Subflow" else f"{name}_{port.name}"
                ports[port.name], body = self._file.subflow(value, wish.removesuffix("_branch"))
                given = node.args if isinstance(node.args, Mapping) else dict(zip(value.inputs, node.args, strict=True))
                args |= {
                    body.inputs[key]: self._value(x, f"{name}.{key}") for key, x in given.items() if key in body.inputs
                }
                if body.uses_weights:
                    self.uses_weights = True
                    args[body.bundle] = Reference(self.bundle)
            elif port.takes_tensor and value is not None:
                ports[port.name] = self._value(value, f"{name}.{port.name}", exact=not _inferred(node, port))
            elif value is not None and not _goes_without_saying(node, port, value):
                ports[port.name] = _attribute(port, value)
        counted = node.op.counts_outputs and not {"split", "num_outputs"} & ports.keys()
        found = {"op": node.op.name, "with": ports, "args": args, "outputs": node.outputs if counted else None}
        return {key: value for key, value in found.items() if value}

    def _value(self, value: Any, use: str, *, exact: bool = True) -> Any:
        """`use` names weights whose own name says nothing."""
        if isinstance(value, list):
            return [self._value(each, use, exact=exact) for each in value]
        if isinstance(value, Reference):
            node = self._nodes.get(value.name)
            place = int(value.port or 0)
            port = node.op.outputs[place] if node and place < len(node.op.outputs) else str(place)
            return Reference(self.renamed[value.name], port if place else None)
        if value is None:
            return None
        if _inline(value):
            return _exact(value) if exact or value.size == 0 or value.dtype == TEXT else _nested(value)
        if id(value) not in self._file.weights:
            wish = weight_name(self._labels.get(id(value), ""), use)
            self._file.weights[id(value)] = (self._file.weight_names.take(wish), value)
        self.uses_weights = True
        return Reference(self.bundle, self._file.weights[id(value)][0])


def _goes_without_saying(node: Node, port: Port, value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return False
    if "Conv" in node.op.name and port.name == "kernel_shape":
        return True
    if port.name in _NEUTRAL and "kernel_shape" in (each.name for each in node.op.ports):
        return set(value) <= {_NEUTRAL[port.name]}
    return bool(value == 0 if port.annotation == DType else value == port.default)


def _attribute(port: Port, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _exact(value)
    if isinstance(value, list):
        return [_attribute(port, each) for each in value]
    if isinstance(value, str):
        return value.replace("$", "$$")
    if port.annotation == DType:
        return dtype_name(schemas.dtype_numbered(value))
    return np.float32(value) if isinstance(value, float) else value


def _inline(array: NDArray[Any]) -> bool:
    return array.size <= (_MOST_INLINE_FLOATS if computing(array.dtype).kind == "f" else _MOST_INLINE_INTEGERS)


def _inferred(node: Node, port: Port) -> bool:
    """Whether bare literals at this port get the dtype that they have in the model."""
    peers = [each for each in node.op.ports if each is port or (port.type_variable or 0) == each.type_variable]
    group = [(each, item) for each in peers for item in _items(node.ports.get(each.name))]
    arrays = [item for _, item in group if isinstance(item, np.ndarray) and _inline(item)]
    if port.variadic and port.type_variable is None:
        return False
    if len(arrays) < len(group) or not arrays:
        return True
    try:
        return bool(
            shared_dtype([(port, each.astype(computing(each.dtype)).tolist()) for each in arrays]) == arrays[0].dtype
        )
    except OpError:
        return False


def _items(value: Any) -> list[Any]:
    return [each for each in (value if isinstance(value, list) else [value]) if each is not None]


def _nested(array: NDArray[Any]) -> Any:
    """Lists of NumPy's scalars, which print with the fewest digits that give them back."""
    return (
        list(map(_nested, array))
        if np.ndim(array)
        else np.asarray(array).astype(computing(np.asarray(array).dtype))[()]
    )


def _exact(array: NDArray[Any]) -> dict[str, Any]:
    shape = {"shape": list(array.shape)} if array.size == 0 else {}
    values = [] if array.size == 0 else array.tolist() if array.dtype == TEXT else _nested(array)
    return {"dtype": dtype_name(array.dtype), **shape, "values": values}


def _declaration(declared: Input) -> dict[str, Any]:
    found: dict[str, Any] = {"type": declared.type}
    if declared.dtype is not None:
        found["dtype"] = dtype_name(declared.dtype)
    if declared.shape is not None:
        found["shape"] = [identifier(size, "size") if isinstance(size, str) else size for size in declared.shape]
    return found | ({"optional": True} if declared.optional else {})


def _entries(entries: Mapping[str, Any]) -> Iterator[str]:
    """One line for each, or for a long one, a line for each key and port."""
    for name, entry in entries.items():
        line = f"  {_flow(name)}: {_flow(entry)}"
        if len(line) <= _WIDTH or not isinstance(entry, dict):
            yield line
        else:
            yield f"  {_flow(name)}:"
            yield from (f"  {inner}" for inner in _entries(entry))


def _flow(value: Any) -> str:
    """YAML 1.2 on one line. PyYAML's own choices of when to quote follow 1.1."""
    if isinstance(value, dict):
        return _joined("{}", (f"{_flow(key)}: {_flow(each)}" for key, each in value.items()))
    if isinstance(value, list):
        return _joined("[]", map(_flow, value))
    if isinstance(value, str | Reference):
        text = str(value)
        plain = re.fullmatch(r"[$A-Za-z_][A-Za-z0-9_.-]*", text) and text.lower() not in ("null", "true", "false")
        return text if plain else yaml.dump(text, default_style='"', allow_unicode=True, width=1 << 30).rstrip("\n")
    if value is None or isinstance(value, bool | np.bool):
        return "null" if value is None else str(value).lower()
    return str(value) if math.isfinite(value) else str(value).replace("inf", ".inf").replace("nan", ".nan")


def _joined(brackets: str, items: Iterable[str]) -> str:
    return brackets[0] + ", ".join(items) + brackets[1]
