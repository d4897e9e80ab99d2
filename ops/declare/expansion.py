"""Serve an ONNX operator that has no function of ours through the function body that onnx defines for it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import onnx
from onnx import helper
from onnx.defs import OpSchema

from clflow.ops.errors import OpError
from clflow.ops.primitives.exporting import is_exporting
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.sizes.size import is_free
from clflow.ops.primitives.tracer import tracer


def has_body(name: str) -> bool:
    schema: Any = onnx.defs.get_schema(name)
    return bool(schema.has_function or schema.has_context_dependent_function)


def through_body(schema: OpSchema, opset: int) -> Callable[..., list[Any]]:
    def function(*inputs: Lazy | None, outputs: int, **attributes: Any) -> list[Any]:
        given = ["" if each is None else f"input{place}" for place, each in enumerate(inputs)]
        while given and not given[-1]:
            given.pop()
        call = helper.make_node(schema.name, given, [f"output{place}" for place in range(outputs)])
        for key, value in attributes.items():
            kind: Any = schema.attributes[key].type
            call.attribute.append(helper.make_attribute(key, value, attr_type=kind.value))
        types = tuple(_type(each).SerializeToString() for each in inputs[: len(given)])
        return tracer().expand(_body(schema.name, opset, call.SerializeToString(), types), call, inputs)

    return function


def _type(tensor: Lazy | None) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    shape = [None if is_exporting() and is_free(size) else int(size) for size in tensor.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(tensor.dtype), shape)


@lru_cache(256)
def _body(name: str, opset: int, call: bytes, types: tuple[bytes, ...]) -> onnx.FunctionProto:
    schema: Any = onnx.defs.get_schema(name, opset)
    dependent = schema.has_context_dependent_function
    versions = schema.context_dependent_function_opset_versions if dependent else schema.function_opset_versions
    version = max((each for each in versions if each <= opset), default=min(versions))
    try:
        if dependent:
            text = schema.get_context_dependent_function_with_opset_version(version, call, list(types))
        else:
            text = schema.get_function_with_opset_version(version)
    except (RuntimeError, ValueError, onnx.shape_inference.InferenceError) as error:
        raise OpError(" ".join(str(error).split())) from None
    body: onnx.FunctionProto = onnx.FunctionProto.FromString(text)
    if not body.node:
        raise OpError(f"{name} is not defined for these inputs and attributes")
    return body
