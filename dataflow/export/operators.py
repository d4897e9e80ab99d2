"""Decide whether a node of an ONNX operator can be written as it is, in the export's opset."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.defs import OpSchema

from clflow.dataflow.export.nodes import attribute, described, element_type
from clflow.dataflow.export.record import OPSETS, Call
from clflow.ops.declare import schemas
from clflow.ops.declare.ports import Body, Op
from clflow.ops.declare.registry import is_operator
from clflow.ops.primitives.evaluate import evaluate
from clflow.ops.primitives.lazy import BOOL, FLOAT16, FLOAT32, INT32, INT64, Lazy, constant
from clflow.ops.primitives.types import TEXT

# The opset since which an operator has meant what it does in ours. An older node is written from its primitives.
_SAME_SINCE = {
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), 13),
    **{"Resize": 11, "OneHot": 11, "RoiAlign": 16, "GridSample": 20, "GroupNormalization": 21, "BatchNormalization": 7},
}
_SAME_UNTIL = {"HammingWindow": 28}
# Runtimes have arithmetic for these types only. Other operators move, convert or quantise, and take any.
_COMMON_TYPES = (BOOL, INT32, INT64, FLOAT16, FLOAT32, TEXT)
_FOR_ANY_TYPE = {
    *("Cast", "CastLike", "Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity"),
    *("Reshape", "Shape", "Size", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Compress"),
    *("QuantizeLinear", "DequantizeLinear", "QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"),
}
# Uses that our opset lacks, or that ONNX Runtime refuses or gets wrong. They too are written from their primitives.
_EXCEPTIONS: dict[str, Callable[[Mapping[str, Any], Sequence[Any]], Any]] = {
    "AveragePool": lambda ports, _: max(ports.get("dilations") or [1]) > 1,
    "ConvInteger": lambda ports, _: ports["w_zero_point"] is not None and ports["w_zero_point"].rank,
    "MaxUnpool": lambda _, inputs: inputs[0].rank > 5,
    "MeanVarianceNormalization": lambda *_: True,
    "Mod": lambda ports, inputs: inputs[0].is_float and not ports["fmod"],
    "Resize": lambda ports, _: ports.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn",
    **dict.fromkeys(("GRU", "LSTM", "RNN"), lambda ports, _: ports.get("layout")),
    **dict.fromkeys(("ReduceMax", "ReduceMin"), lambda _, inputs: inputs[0].dtype == BOOL),
    **dict.fromkeys(("ScatterElements", "ScatterND"), lambda ports, _: ports.get("reduction") == "mean"),
}
_MOST_GIVEN = 64  # values of a constant that shape inference is told


def standard_call(op: Op, bound: Mapping[str, Any], opset: int) -> Call | None:
    """Without its outputs, whose count and sizes only a trace tells."""
    domain, _, name = op.name.rpartition(".")
    if not is_operator(op.name) or domain not in OPSETS or not onnx.defs.has(name, OPSETS[domain], domain):
        return None
    schema = _schema(op.name)
    inputs: list[Any] = []
    for port in op.ports:
        if port.takes_tensor:
            inputs += (bound[port.name] or []) if port.variadic else [bound[port.name]]
    if schema.deprecated or any(port.annotation is Body for port in op.ports):
        return None
    if not all(isinstance(each, Lazy | None) for each in inputs) or not _means_the_same(name, opset, bound, inputs):
        return None
    if name not in _FOR_ANY_TYPE and not domain and any(x is not None and x.dtype not in _COMMON_TYPES for x in inputs):
        return None
    if name == "Resize":  # before opset 13, an input that is not used is empty
        inputs[1:] = [None if each is not None and each.is_constant and not each.size else each for each in inputs[1:]]
    attributes = _attributes(op, bound, schema, inputs)
    while inputs and inputs[-1] is None:
        inputs.pop()
    return None if attributes is None else Call(op.name, inputs, attributes)


def _schema(operator: str) -> OpSchema:
    domain, _, name = operator.rpartition(".")
    return onnx.defs.get_schema(name, OPSETS[domain], domain)


def _means_the_same(name: str, opset: int, bound: Mapping[str, Any], inputs: Sequence[Any]) -> bool:
    if name in _EXCEPTIONS and _EXCEPTIONS[name](bound, inputs):
        return False
    if name.endswith("max") and bound["axis"] in (-1, inputs[0].rank - 1):
        return True
    return _SAME_SINCE.get(name, 0) <= opset <= _SAME_UNTIL.get(name, opset)


def _attributes(op: Op, bound: Mapping[str, Any], schema: OpSchema, inputs: list[Any]) -> dict[str, Any] | None:
    """One that has since become an input is put among the `inputs`. None if one has no place."""
    attributes = {}
    formals = [each.name.lower() for each in schema.inputs]
    for port in op.ports:
        value = bound[port.name]
        if port.takes_tensor or value is None:
            continue
        if port.name in schema.attributes:
            declared: Any = schema.attributes[port.name]
            value = element_type(value) if isinstance(value, np.dtype) else value
            if not declared.default_value.type or schemas.attribute_value(declared.default_value) != value:
                attributes[port.name] = attribute(port.name, value, declared.type.value)
        elif port.name in formals:
            place = formals.index(port.name)
            is_whole = np.asarray(value).dtype.kind != "f"
            inputs += [None] * (place + 1 - len(inputs))
            inputs[place] = constant([value] if port.name == "k" else value, INT64 if is_whole else inputs[0].dtype)
        elif value != port.default:
            return None
    return attributes


def completed(call: Call, outputs: Sequence[Lazy]) -> Call:
    attributes = dict(call.attributes)
    if call.operator == "Split" and len(call.inputs) == 1:
        attributes["num_outputs"] = len(outputs)
    return Call(call.operator, call.inputs, attributes, outputs)


def inferred(call: Call) -> list[list[int | None]] | None:
    """The sizes of each output that hold for inputs of any size. None if the opset does not allow the call."""
    domain, _, name = call.operator.rpartition(".")
    given = {f"in{place}": each for place, each in enumerate(call.inputs) if each is not None}
    names = ["" if each is None else f"in{place}" for place, each in enumerate(call.inputs)]
    node = helper.make_node(name, names, [f"out{place}" for place in range(len(call.outputs))], domain=domain)
    node.attribute.extend(
        x if isinstance(x, onnx.AttributeProto) else attribute(key, x) for key, x in call.attributes.items()
    )
    data = {
        key: numpy_helper.from_array(np.asarray(evaluate(each)))
        for key, each in given.items()
        if each.is_constant and each.size <= _MOST_GIVEN
    }
    types = {key: described(key, each.dtype, each.shape).type for key, each in given.items()}
    opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
    try:
        found = onnx.shape_inference.infer_node_outputs(_schema(call.operator), node, types, data, None, opsets)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    shapes: list[list[int | None]] = []
    for key, tensor in zip(node.output, call.outputs, strict=True):
        stated = found.get(key, onnx.TypeProto()).tensor_type
        if stated.elem_type not in (0, element_type(tensor.dtype)):
            return None
        sizes = [size.dim_value if size.HasField("dim_value") else None for size in stated.shape.dim]
        shapes.append(sizes if len(sizes) == tensor.rank else [None] * tensor.rank)
    return shapes


def has_optional_output(node: onnx.NodeProto) -> bool:
    """Whether its last one is."""
    formals = onnx.defs.get_schema(node.op_type, OPSETS[node.domain], node.domain).outputs
    last = formals[min(len(node.output), len(formals)) - 1]
    is_training = node.op_type == "BatchNormalization"  # it then must have all three
    return len(node.output) > 1 and last.option == OpSchema.FormalParameterOption.Optional and not is_training
