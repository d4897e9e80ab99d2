"""Give an ONNX operator its ports, from onnx's schema at a given opset."""

import inspect
import re
import typing
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
import onnx
from onnx.defs import OpSchema

from clflow.ops.declare.ports import Arguments, Body, Empty, Op, Port, TensorSequence
from clflow.ops.errors import OpError
from clflow.ops.primitives.evaluate import evaluate, value
from clflow.ops.primitives.lazy import DType, Lazy, constant
from clflow.ops.primitives.types import DTYPES, TEXT

_ATTRIBUTE_TYPES: dict[Any, Any] = {
    OpSchema.AttrType.INT: int,
    OpSchema.AttrType.FLOAT: float,
    OpSchema.AttrType.STRING: str,
    OpSchema.AttrType.INTS: list[int],
    OpSchema.AttrType.FLOATS: list[float],
    OpSchema.AttrType.STRINGS: list[str],
    OpSchema.AttrType.GRAPH: Body,
}
_TYPE_NAMES = {
    f"tensor({onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(dtype)).lower()})": dtype
    for dtype in (*DTYPES, TEXT)
}
# These also take the integers that pictures have, since their results always fit the input's type. Sums, products and
# negation would wrap unseen, so they keep to their schemas. With no int64 added, a literal keeps the schema's dtype.
_TAKE_PICTURES = {
    *("GlobalAveragePool", "GlobalMaxPool", "MaxPool", "MaxUnpool", "Mean", "ReduceMax", "ReduceMean", "ReduceMin"),
    *("ArgMax", "ArgMin", "Clip", "Hardmax", "Max", "Min", "Relu", "TopK"),
}
_PICTURE_TYPES = {f"tensor({sign}int{bits})" for sign in ("", "u") for bits in (8, 16, 32)}


def schema_of(name: str, opset: int) -> OpSchema:
    """Outside the default domain it is the latest, and an attribute that only an earlier one had is refused."""
    domain, _, operator = name.rpartition(".")
    if domain:
        return onnx.defs.get_schema(operator, domain)
    try:
        # ONNX Runtime had this one before ONNX did, and its optimiser writes it into older models.
        return onnx.defs.get_schema(name, max(17, opset) if name == "LayerNormalization" else opset)
    except onnx.defs.SchemaError:
        raise OpError(f"ONNX has no operator {name} in opset {opset}") from None


@cache
def operator_names() -> frozenset[str]:
    return frozenset(schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain)


def dtype_numbered(number: int) -> DType:
    """The dtype of one of ONNX's element types."""
    types = onnx.TensorProto.DataType
    name = types.Name(number).lower() if number in types.values() else str(number)
    if f"tensor({name})" not in _TYPE_NAMES:
        raise OpError(f"the element type {name} is not supported")
    return _TYPE_NAMES[f"tensor({name})"]


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    found = onnx.helper.get_attribute_value(attribute)
    if isinstance(found, list):
        return [item.decode(errors="replace") if isinstance(item, bytes) else item for item in found]
    return found.decode(errors="replace") if isinstance(found, bytes) else found


def describe(schema: OpSchema, opset: int, function: Callable[..., Any], *, host: bool = False) -> Op:
    """The op for a function that takes inputs by position and attributes in snake case.

    It may also take `opset`, `args`, and `outputs`, the count wanted. An attribute that it does not take must
    keep its default. Annotating an attribute with a Literal or DType narrows its type.
    """
    name = f"{schema.domain}.{schema.name}".removeprefix(".")
    parameters = inspect.signature(function).parameters
    hints = typing.get_type_hints(function)
    takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    inputs = [_input_port(schema, formal) for formal in schema.inputs]
    attributes = {
        (keyword := key if takes_all else re.sub("([A-Z])", r"_\1", key).lower()): _attribute_port(
            attribute, hints.get(keyword)
        )
        for key, attribute in sorted(schema.attributes.items())
        if attribute.type not in (OpSchema.AttrType.TYPE_PROTO, OpSchema.AttrType.SPARSE_TENSOR)
    }

    def call(ports: dict[str, Any], args: Arguments, outputs: int | None) -> Any:
        positional = [
            item for port in inputs for item in (ports[port.name] or [] if port.variadic else [ports[port.name]])
        ]
        extras = {"opset": opset, "args": args, "outputs": outputs or len(schema.outputs)}
        named = {keyword: extra for keyword, extra in extras.items() if keyword in parameters}
        for keyword, port in attributes.items():
            given = ports[port.name]
            if (takes_all or keyword in parameters) and given is not None:
                named[keyword] = given
            elif given is not None and given != port.default:
                raise OpError(f'{name} does not support "{port.name}" at this value', port.name)
        positional = list(map(_with_text_read, positional))
        if "args" not in parameters and any(isinstance(each, Lazy) and each.dtype == TEXT for each in positional):
            return _on_host(function, positional, named)
        return function(*positional, **named)

    single = [output.name for output in schema.outputs if output.option != OpSchema.FormalParameterOption.Variadic]
    summary = re.split(r"(?<=[a-z)]{2}\.)\s|\n\n", (schema.doc or "").strip())[0]
    return Op(
        name,
        " ".join(summary.split()),
        (*inputs, *attributes.values()),
        tuple(single),
        call,
        takes_args="args" in parameters,
        host=host,
        counts_outputs="outputs" in parameters and not single,
    )


def _with_text_read(given: Any) -> Any:
    if isinstance(given, TensorSequence):
        return TensorSequence(map(_with_text_read, given))
    return constant(value(given)) if isinstance(given, Lazy) and given.dtype == TEXT else given


def _on_host(function: Callable[..., Any], inputs: Sequence[Any], named: dict[str, Any]) -> Any:
    """Text never goes to a device, so an operator that is given some has its primitives worked out now."""
    results = function(*(constant(value(each)) if isinstance(each, Lazy) else each for each in inputs), **named)

    def folded(result: Any) -> Any:
        return constant(evaluate(result)) if isinstance(result, Lazy) and result.is_known else result

    return list(map(folded, results)) if type(results) in (tuple, list) else folded(results)


def _input_port(schema: OpSchema, formal: OpSchema.FormalParameter) -> Port:
    options = OpSchema.FormalParameterOption
    shared = any(constraint.type_param_str == formal.type_str for constraint in schema.type_constraints)
    containers = {TensorSequence: "seq(", Empty: "optional("}
    types = set(formal.types)
    if schema.name in _TAKE_PICTURES and formal.type_str == schema.inputs[0].type_str:
        types |= _PICTURE_TYPES
    return Port(
        formal.name,
        Lazy,
        required=formal.option == options.Single or (formal.option == options.Variadic and formal.min_arity > 0),
        variadic=formal.option == options.Variadic,
        type_variable=formal.type_str if shared and formal.is_homogeneous else None,
        dtypes=tuple(dtype for name, dtype in _TYPE_NAMES.items() if {name, f"optional({name})"} & types),
        containers=tuple(kind for kind, mark in containers.items() if any(mark in name for name in formal.types)),
    )


def _attribute_port(attribute: OpSchema.Attribute, hint: Any) -> Port:
    hint = DType if hint == DType | None else hint
    narrowed = hint == DType or typing.get_origin(hint) is Literal
    annotation = hint if narrowed else _ATTRIBUTE_TYPES.get(attribute.type, np.ndarray)
    default = attribute_value(attribute.default_value) if attribute.default_value.type else None
    if hint == DType:
        default = dtype_numbered(default) if default else None
    return Port(attribute.name, annotation, attribute.required, default)
