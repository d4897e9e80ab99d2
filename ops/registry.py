"""Declare ops and find them by name. An op's ports come from its signature, or from its ONNX schema."""

import importlib
import inspect
import pkgutil
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar

from clflow.ops import expansion, schemas
from clflow.ops.errors import OpError, suggest
from clflow.ops.ports import Arguments, Image, Op, Port, Range, Sink, Source

DEFAULT_OPSET = 29

Function = TypeVar("Function", bound=Callable[..., Any])

_SUBJECTS = ("flow", "image", "io", "onnx")
_OWN: dict[str, Op] = {}
_ONNX: dict[str, Callable[..., Any]] = {}
_ON_HOST: set[str] = set()


def op(name: str, output: str | None = None, *, collects: bool = False) -> Callable[[Function], Function]:
    """Declare an op. Several outputs are a NamedTuple; a parameter named `args` takes the node's."""

    def declare(function: Function) -> Function:
        hints = typing.get_type_hints(function, include_extras=True)
        parameters, returned = dict(inspect.signature(function).parameters), hints["return"]
        takes_args = parameters.pop("args", None) is not None

        def call(ports: dict[str, Any], args: Arguments, _outputs: int | None) -> Any:
            return function(**ports, args=args) if takes_args else function(**ports)

        single = output or ("image" if returned == Image else None)
        _OWN[name] = Op(
            name,
            inspect.getdoc(function) or "",
            tuple(_port(parameter, hints[parameter.name]) for parameter in parameters.values()),
            (single,) if single else getattr(returned, "_fields", ()),
            call,
            "source" if returned is Source else "sink" if returned is Sink else "device",
            takes_args,
            collects,
        )
        return function

    return declare


def onnx_op(name: str, *, host: bool = False) -> Callable[[Function], Function]:
    """Declare an ONNX operator: inputs by position, attributes by name. See `schemas.describe`."""

    def declare(function: Function) -> Function:
        _ONNX[name] = function
        _ON_HOST.update([name] if host else [])
        return function

    return declare


def _port(parameter: inspect.Parameter, annotation: Any) -> Port:
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):  # X | None
        annotation = typing.get_args(annotation)[0]
    limits = None
    if typing.get_origin(annotation) is Annotated and isinstance(annotation.__metadata__[0], Range):
        annotation, limits = typing.get_args(annotation)
    required = parameter.default is parameter.empty
    return Port(parameter.name, annotation, required, None if required else parameter.default, limits=limits)


@cache
def op_names() -> tuple[str, ...]:
    for subject in _SUBJECTS:
        package = importlib.import_module(f"clflow.ops.{subject}")
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")
    expanded = (name for name in schemas.operator_names() if expansion.has_body(name))
    return (*sorted(_OWN), *sorted({*_ONNX, *expanded}))


@cache
def find_op(name: str, opset: int = DEFAULT_OPSET) -> Op:
    """An op by its name in any letter case."""
    exact = next((known for known in op_names() if known.lower() == name.lower()), None)
    if exact in _OWN:
        return _OWN[exact]
    if exact:
        schema = schemas.schema_of(exact, opset)
        function = _ONNX.get(exact) or expansion.through_body(schema, opset)
        return schemas.describe(schema, opset, function, host=exact in _ON_HOST)
    if name in schemas.operator_names():
        raise OpError(f"the ONNX operator {name} is not supported")
    bare = {known.partition(".")[2].lower(): known for known in _OWN}
    raise OpError(f'there is no op "{name}"{suggest(bare.get(name.lower(), name), op_names())}')
