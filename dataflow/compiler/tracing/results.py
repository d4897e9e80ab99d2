"""What becomes of an op's results: they are named, passed through, or kept for inspection."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from clflow.dataflow.compiler.tracing.environment import Environment
from clflow.dataflow.compiler.tracing.traced import (
    Outputs,
    lazy,
    replaced,
    tensors_in,
)
from clflow.dataflow.workflow.graph import Node
from clflow.ops.declare.ports import Empty, Table, TensorSequence
from clflow.ops.declare.rows import row_count
from clflow.ops.errors import OpError
from clflow.ops.primitives.lazy import FLOAT16, FLOAT32, Lazy
from clflow.ops.primitives.scope import Origin


def named(result: Any, names: Sequence[str]) -> dict[str, Any]:
    values = [result] if isinstance(result, Lazy | Table | TensorSequence | Empty) else result
    return {names[place] if place < len(names) else str(place): each for place, each in enumerate(values)}


def bypassed(node: Node, environment: Environment) -> Outputs:
    """Every output is the first tensor or table that is wired in. A writing node has none, and so does nothing."""
    wired = environment.resolve([*(node.ports.get(port.name) for port in node.op.ports), node.args])
    first = next((x for each in wired for x in ([each] if isinstance(each, Table) else tensors_in(each))), None)
    if first is None:
        raise OpError("only a node with a tensor wired in can be bypassed")
    outputs = Outputs(dict.fromkeys(() if node.op.role == "sink" else node.op.outputs or ["0"], first))
    if isinstance(first, Table) and "count" in outputs:
        outputs["count"] = row_count(first)
    return outputs


def exposed(
    origin: Origin,
    results: Outputs,
    count: int | None,
    halved: Collection[tuple[str, str]] | None,
    substitutes: Mapping[tuple[str, str], Any],
) -> tuple[dict[tuple[str, str], Any], Outputs]:
    """The first `count` results as they are to be kept, and all of them as the nodes that follow are to read them."""

    def as_stored(tensor: Lazy) -> Lazy:  # a result that is kept would otherwise escape `precision`
        if origin.precision == "float16" and tensor.dtype == FLOAT32 and not tensor.is_known:
            return tensor.rounded(np.float16).cast(FLOAT32)
        return tensor

    def apart(tensor: Lazy) -> Lazy:  # and one of float16 would be rounded for its readers too
        return tensor.widened().cast(FLOAT16) if tensor.dtype == FLOAT16 and not tensor.is_known else tensor

    kept = {}
    passed_on = Outputs(results)
    for port, result in list(results.items())[:count]:
        if not isinstance(result, Lazy | Table | TensorSequence | Empty):
            continue  # a literal
        key = (origin.name, port)
        if halved is None or key in halved:
            kept[key] = passed_on[port] = replaced(result, Lazy, as_stored)
        else:
            kept[key] = replaced(result, Lazy, apart)
        # Later nodes may need sizes and settings as they are. Position embeddings are known too, but are neither.
        fixed = isinstance(result, Table) or all(
            x.is_known and not (x.is_float and x.rank > 1) for x in tensors_in(result)
        )
        if key in substitutes and not fixed:
            passed_on[port] = lazy(substitutes[key])
    return kept, passed_on
