"""Check what a node hands to a body against the inputs that the body declares."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from clflow.dataflow.workflow.graph import Graph, Input
from clflow.dataflow.workflow.inputs import host_input, require_fit
from clflow.ops.declare.binding import as_tensor
from clflow.ops.declare.ports import Arguments, Empty, Table, TensorSequence
from clflow.ops.errors import OpError, suggest
from clflow.ops.primitives.evaluate import value
from clflow.ops.primitives.exporting import is_exporting
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.sizes.naming import give_name
from clflow.ops.primitives.sizes.size import is_free
from clflow.ops.primitives.types import dtype_named

_FLOATS = set(map(dtype_named, ("float16", "bfloat16", "float32", "float64")))


def require_declared(args: Arguments, bodies: Sequence[Graph]) -> None:
    """Some body must take each of a node's `args`."""
    declared = [name for body in bodies for name in body.inputs]
    if isinstance(args, Mapping):
        for name in args:
            if name not in declared and not any(name in body.initialized for body in bodies):
                raise OpError(f'args: there is no input "{name}"{suggest(name, declared)}')
    elif len(args) > max((len(body.inputs) for body in bodies), default=0):
        raise OpError(f"args: {len(args)} values are too many for the inputs {', '.join(declared)}")


def body_inputs(body: Graph, args: Arguments, own: Sequence[Any]) -> dict[str, Any]:
    names = list(body.inputs)
    if len(own) > len(names):
        raise OpError(f"the body is given {len(own)} values, and declares {len(names)} inputs")
    given = dict(args if isinstance(args, Mapping) else zip(names[len(own) :], args, strict=False))
    given |= zip(names, own, strict=False)
    inputs = {}
    replaced = {name: declared for name, declared in body.initialized.items() if given.get(name) is not None}
    for name, declared in {**body.inputs, **replaced}.items():
        try:
            inputs[name] = _argument(declared, declared.default if given.get(name) is None else given[name])
        except OpError as error:
            raise OpError(f"args: {name}: {error}") from None
    return inputs


def name_free_sizes(graph: Graph, inputs: Mapping[str, Any]) -> None:
    """Fix the sizes that a graph declares fixed, and find out whether those that share a name are equal."""
    firsts: dict[str, int] = {}
    for name, declared in graph.inputs.items():
        given = inputs.get(name)
        if isinstance(given, Lazy) and declared.shape and len(declared.shape) == given.rank:
            for size, wanted in zip(given.shape, declared.shape, strict=True):
                if isinstance(wanted, str) and is_free(size) and not is_exporting():
                    give_name(size, wanted)
                    operator.eq(size, firsts.setdefault(wanted, size))  # for its guard
                elif isinstance(wanted, int):
                    operator.eq(size, wanted)


def _argument(declared: Input, given: Any) -> Any:
    if given is None and not declared.optional:
        raise OpError("this input needs a value")
    if given is None or isinstance(given, Empty):
        return Empty.EMPTY
    if declared.type == "bundle":
        if not isinstance(given, Mapping):
            raise OpError(f"expected a bundle, not {given}")
        return given
    if declared.type == "table":
        if not isinstance(given, Table):
            raise OpError(f"expected a table, not {given}")
        return given
    if declared.type == "sequence":
        if not isinstance(given, list | TensorSequence):
            raise OpError(f"expected a sequence, not {given}")
        return TensorSequence(_tensor(declared, each) for each in given)
    if declared.type != "tensor":
        return host_input(declared, value(given) if isinstance(given, Lazy) else given)
    # A model does not say what kind of value a body takes from its surroundings.
    return given if isinstance(given, TensorSequence) and declared.dtype is None else _tensor(declared, given)


def _tensor(declared: Input, given: Any) -> Lazy:
    tensor = as_tensor(given, declared.dtype)
    if declared.dtype in _FLOATS and tensor.dtype in _FLOATS:  # a model may be exported in any of them
        tensor = tensor.rounded(declared.dtype)
    require_fit(declared, tensor.dtype, tensor.shape)
    return tensor
