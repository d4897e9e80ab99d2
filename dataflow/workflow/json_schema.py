"""A JSON Schema of workflow files, derived from the ops. It knows names in their usual letter case only."""

import typing
from typing import Any

from clflow.dataflow.workflow.graph import MODES, PRECISIONS
from clflow.dataflow.workflow.inputs import INPUT_TYPES
from clflow.dataflow.workflow.reader import VERSION
from clflow.ops.declare.ports import Op, Port
from clflow.ops.declare.registry import DEFAULT_OPSET, find_op, installed_ops, op_names
from clflow.ops.primitives.types import DTYPES, TEXT, DType, dtype_name

Schema = dict[str, Any]

_TYPES = {int: "integer", float: "number", bool: "boolean"}


def json_schema() -> Schema:
    ops = [*map(find_op, op_names()), *installed_ops()]
    placement = {
        "device": _about("auto, cpu, gpu, gpu:1, part of a name, or a list of those", type=["string", "array"]),
        "precision": _about("How float32 data is stored", enum=PRECISIONS),
    }
    declared = {
        "type": {"enum": list(INPUT_TYPES)},
        "default": {},
        "help": {"type": "string"},
        "min": {"type": "number"},
        "max": {"type": "number"},
        "choices": {"type": "array"},
        "dtype": _ref("dtype"),
        "shape": _about("Sizes, with names for those that are free", type="array"),
        "optional": {"type": "boolean"},
    }
    node = {
        "op": {"anyOf": [*(_about(op.help, const=op.name) for op in ops), _about("A plugin's op", type="string")]},
        "with": _about("The op's ports, each with a literal or a $reference", type="object"),
        "args": _about("What is forwarded to a model, kernel or body", type=["object", "array"]),
        "after": _about("Nodes to wait for", type=["string", "array"]),
        "bypass": _about("Pass the first input on unchanged", type="boolean"),
        "outputs": _about("How many outputs are wanted", type="integer", minimum=1),
    }
    graph = {
        "name": {"type": "string"},
        "description": {"type": "string"},
        "inputs": _named(_only(declared, "type")),
        "nodes": _named(_ref("node")),
        "outputs": _named(_ref("reference")),
        "opset": _about("The ONNX opset that operators follow", type="integer", minimum=1, maximum=DEFAULT_OPSET),
        "subflows": _named(_ref("subflow")),
        "layout": _about("The editor's positions, notes and frames", type="object"),
    } | placement
    file = {
        "version": {"const": VERSION},
        "mode": {"enum": MODES},
        "plugins": _about("Python files that declare ops. Needs --allow-code", type=["string", "array"]),
    }
    definitions = {
        "reference": _about("$name, $node.port or $table.column", type="string", pattern=r"^\$[^$]"),
        "dtype": {"enum": list(map(dtype_name, (*DTYPES, TEXT)))},
        "node": _only(node | placement, "op") | {"allOf": list(map(_ports, ops))},
        "subflow": _only(graph),
    }
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "clflow workflow"}
    return heading | _only(file | graph, "version") | {"definitions": definitions}


def _about(description: str, **schema: Any) -> Schema:
    return {"description": description, **schema}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _only(properties: Schema, *required: str) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False, "required": required}


def _named(each: Schema) -> Schema:
    return {"type": "object", "additionalProperties": each}


def _ports(op: Op) -> Schema:
    """An ONNX operator has other ports in other opsets, so its own are offered and none is refused."""
    properties = {port.name: _port(port) for port in op.ports}
    required = (port.name for port in op.ports if port.required)
    ports = _only(properties, *required) if "." in op.name else {"properties": properties}
    return {
        "if": {"properties": {"op": {"const": op.name}}, "required": ["op"]},
        "then": {"properties": {"with": ports}},
    }


def _port(port: Port) -> Schema:
    kind = port.annotation
    literal: dict[str, Any] = {}
    if typing.get_origin(kind) is typing.Literal:
        literal = {"enum": typing.get_args(kind)}
    elif kind == DType:
        literal = {"anyOf": [_ref("dtype"), {"type": "integer"}]}
    elif kind in (int, float, bool):
        limits = {"minimum": port.limits.low, "maximum": port.limits.high} if port.limits else {}
        literal = {"type": _TYPES[kind]} | {key: limit for key, limit in limits.items() if limit is not None}
    default = {"default": port.default} if isinstance(port.default, int | float | str) else {}
    return ({"anyOf": [literal, _ref("reference"), {"type": "null"}]} if literal else {}) | default
