"""Trace a model, a subflow or a branch into the same plan as its neighbours."""

from typing import Any

from clflow.ops.declare.ports import Arguments, Body, Model
from clflow.ops.declare.registry import onnx_op, op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives.evaluate import number
from clflow.ops.primitives.lazy import Lazy


@op("onnx.Model")
def model(path: Model, args: Arguments) -> dict[str, Lazy]:
    """Run an ONNX model on `args`. The outputs are the model's."""
    return path(args)


@op("flow.Subflow")
def subflow(body: Body, args: Arguments) -> dict[str, Lazy]:
    """Run one of the file's subflows on `args`. The outputs are the subflow's."""
    return body(args)


@onnx_op("If")
def if_(condition: Lazy, *, then_branch: Body, else_branch: Body, args: Arguments) -> dict[str, Any]:
    if condition.size != 1:
        raise OpError(f"the condition must be one value, not {describe_shape(condition.shape)}", "cond")
    return (then_branch if number(condition) else else_branch)(args)
