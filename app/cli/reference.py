"""Describe ops' ports in words, for `clflow ops` and for the manual's reference page."""

import typing
from collections.abc import Iterator
from typing import Literal

from clflow.dataflow.export.support import exports
from clflow.ops.declare.ports import Body, Caption, Entries, Image, Model, Op, Port, Region, Table, TensorSequence
from clflow.ops.declare.registry import DEFAULT_OPSET, find_op, is_operator, op_names
from clflow.ops.primitives.types import TEXT

_KINDS = {"Lazy": "tensor", "str": "text", "Path": "path to read", "Destination": "path to write", "ndarray": "tensor"}
_SPECIAL = {Image: "image", Model: "ONNX file", Body: "subflow", Region: "region", Caption: "text, or names and values"}


def accepts(port: Port) -> str:
    kind = port.annotation
    if typing.get_origin(kind) is Literal:
        return ", ".join(map(str, typing.get_args(kind)))
    listed = typing.get_origin(kind) is list
    kind = typing.get_args(kind)[0] if listed else kind
    if typing.get_origin(kind) is Literal:
        return f"list of {', '.join(typing.get_args(kind))}"
    name = (
        "names and values"
        if kind == Entries
        else _SPECIAL.get(kind) or _KINDS.get(kind.__name__, kind.__name__.lower())
    )
    if TensorSequence in port.containers:
        name = "tensor or sequence" if port.dtypes else "sequence"
    name = "text" if port.dtypes == (TEXT,) else "table or tensor" if Table in port.containers else name
    if port.limits:
        low, high = port.limits.low, port.limits.high
        name += f" from {low:,}" if high is None else f", {low:,} to {high:,}"
    return f"list of {name}" if listed or port.variadic else name


def default(port: Port) -> str:
    if port.default is None:
        return "required" if port.required else "none"
    if isinstance(port.default, float):
        return f"{port.default:g}"
    return str(port.default).lower() if isinstance(port.default, bool) else str(port.default)


def outputs(op: Op) -> str:
    if op.role == "sink":
        return "none"
    return ", ".join(op.outputs) or ("those of its body" if op.takes_args else "a list")


def page() -> str:
    """The text of docs/reference.md."""
    return "\n".join(_lines()) + "\n"


def _lines() -> Iterator[str]:
    yield "# Op reference\n\n`./dev docs` generates this page from the registry. See [Ops](ops.md) for shared rules."
    for op in (find_op(name) for name in op_names() if not is_operator(name)):
        yield f"\n## {op.name}\n\n{op.help}\n"
        if op.ports:
            yield "| Port | Takes | Default |\n|---|---|---|"
            yield from (f"| `{port.name}` | {accepts(port)} | {default(port)} |" for port in op.ports)
        yield f"\nOutputs: {outputs(op)}. Exports: {exports(op)}."
    yield f"\n## ONNX operators\n\nThe ports are those of opset {DEFAULT_OPSET}. `?` marks an optional one."
    yield "All of them [export](export.md#onnx-operators), with a few exceptions.\n"
    yield "| Operator | Inputs | Attributes | Outputs |\n|---|---|---|---|"
    for op in (
        find_op(name) for name in sorted(filter(is_operator, op_names()), key=lambda name: name.rpartition("."))
    ):
        inputs, attributes = ([_short(x) for x in op.ports if x.takes_tensor == wanted] for wanted in (True, False))
        name = f"{op.name} (host)" if op.host else op.name
        yield f"| {name} | {', '.join(inputs)} | {', '.join(attributes)} | {outputs(op)} |"


def _short(port: Port) -> str:
    ending = "…" if port.variadic else "" if port.required else "?" if port.default is None else f"={default(port)}"
    return f"`{port.name}{ending}`"
