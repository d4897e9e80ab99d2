"""Declare ops and find them by name. An op's ports come from its signature, or from its ONNX schema."""

import importlib
import inspect
import pkgutil
import types
import typing
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, TypeVar

from clflow.ops.declare.ports import (
    Alike,
    AlikeRows,
    Arguments,
    Bytes,
    Floats,
    Image,
    Images,
    Indices,
    ItemSource,
    Op,
    Port,
    Range,
    Rows,
    Sink,
    Table,
    Text,
)
from clflow.ops.errors import OpError, suggest
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.types import DTYPES, TEXT, dtype_named

DEFAULT_OPSET = 29

Function = TypeVar("Function", bound=Callable[..., Any])

ENTRY_POINTS = "clflow.ops"

MICROSOFT = "com.microsoft"
_DOMAINS = ("", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training", MICROSOFT)
_SUBJECTS = ("audio", "flow", "image", "io", "math", "microsoft", "onnx", "opencl", "table", "text", "vision")
_OWN: dict[str, Op] = {}
_PLUGINS: dict[str, Op] = {}
_ONNX: dict[str, Callable[..., Any]] = {}
_ON_HOST: set[str] = set()


def op(name: str, output: str | tuple[str, ...] | None = None, **traits: Any) -> Callable[[Function], Function]:
    """Declare an op. Several outputs are a NamedTuple; a parameter named `args` takes the node's.

    `traits` are fields of Op.
    """

    def declare(function: Function) -> Function:
        _OWN[name] = described(name, function, typing.get_type_hints(function, include_extras=True), output, **traits)
        return function

    return declare


def described(
    name: str,
    function: Callable[..., Any],
    hints: Mapping[str, Any],
    output: str | tuple[str, ...] | None,
    **traits: Any,
) -> Op:
    parameters = dict(inspect.signature(function).parameters)
    returned = hints["return"]
    takes_args = parameters.pop("args", None) is not None

    def call(ports: dict[str, Any], args: Arguments, _outputs: int | None) -> Any:
        return function(**ports, args=args) if takes_args else function(**ports)

    first = next(iter(typing.get_type_hints(returned).values())) if hasattr(returned, "_fields") else returned
    traits.setdefault("has_parts", first is Table)
    named = output or ("image" if returned == Image else "table" if returned is Table else None)
    return Op(
        name=name,
        help=inspect.getdoc(function) or "",
        ports=tuple(_port(parameter, hints[parameter.name]) for parameter in parameters.values()),
        outputs=(named,) if isinstance(named, str) else named or getattr(returned, "_fields", ()),
        call=call,
        role="source" if returned is ItemSource else "sink" if returned is Sink else "device",
        takes_args=takes_args,
        **traits,
    )


def add_plugin(plugin: Op) -> None:
    """It replaces an earlier plugin's op of the same name."""
    if plugin.name.lower() in map(str.lower, op_names()):
        raise OpError(f'"{plugin.name}" is the name of one of clflow\'s own ops')
    _PLUGINS[plugin.name.lower()] = plugin


def onnx_op(name: str, *, host: bool = False) -> Callable[[Function], Function]:
    """Declare an ONNX operator: inputs by position, attributes by name. See `schemas.describe`."""

    def declare(function: Function) -> Function:
        _ONNX[name] = function
        _ON_HOST.update([name] if host else [])
        return function

    return declare


def microsoft_op(name: str, output: str | tuple[str, ...] = "y", **fixed: Any) -> Callable[[Function], Function]:
    """Declare one of ONNX Runtime's operators, which onnx has no schemas for. Tensors are in the order of its inputs.

    `fixed` are the attributes that are supported at one value only.
    """
    return op(f"{MICROSOFT}.{name}", output, fixed=fixed)


def is_operator(name: str) -> bool:
    """Whether it is one that models have. Outside the default domain, its name starts with the domain's."""
    return name.rpartition(".")[0] in _DOMAINS


def _port(parameter: inspect.Parameter, annotation: Any) -> Port:
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):  # X | None
        annotation = typing.get_args(annotation)[0]
    limits = None
    if typing.get_origin(annotation) is Annotated and isinstance(annotation.__metadata__[0], Range):
        annotation, limits = typing.get_args(annotation)
    required = parameter.default is parameter.empty
    port = Port(parameter.name, Lazy, required, None if required else parameter.default, limits=limits)
    tensors: dict[Any, dict[str, Any]] = {
        Alike: {"type_variable": "T"},
        AlikeRows: {"type_variable": "T", "containers": (Table,)},
        Images: {"annotation": Image, "variadic": True},
        list[Lazy]: {"variadic": True},
        Floats: {"dtypes": tuple(map(dtype_named, ("float16", "bfloat16", "float32")))},
        Bytes: {"dtypes": tuple(map(dtype_named, ("int8", "uint8")))},
        Indices: {"dtypes": tuple(map(dtype_named, ("int32", "int64")))},
        Text: {"dtypes": (TEXT,)},
        Rows: {"containers": (Table,), "dtypes": (*DTYPES, TEXT)},
    }
    return replace(port, **next((x for kind, x in tensors.items() if kind == annotation), {"annotation": annotation}))


@cache
def op_names() -> tuple[str, ...]:
    """Of clflow's own ops. Until one is asked for, neither their modules nor onnx is loaded."""
    from clflow.ops.declare import expansion, schemas

    for subject in _SUBJECTS:
        package = importlib.import_module(f"clflow.ops.{subject}")
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")
    expanded = (name for name in schemas.operator_names() if expansion.has_body(name))
    return (*sorted(_OWN), *sorted({*_ONNX, *expanded}))


@cache
def installed_ops() -> list[Op]:
    """Load the packages that offer ops through an entry point."""
    from importlib import metadata

    before = set(_PLUGINS)
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:  # whatever its code raises; the others still work
            warnings.warn(f"the ops of {entry.value} cannot be loaded: {type(error).__name__}: {error}", stacklevel=1)
    return [each for name, each in _PLUGINS.items() if name not in before]


def plugin_ops() -> Mapping[str, Op]:
    """Those loaded so far, by their names in lower case."""
    return _PLUGINS


def find_op(name: str, opset: int = DEFAULT_OPSET) -> Op:
    """An op by its name in any letter case."""
    if found := _own_op(name, opset):
        return found
    installed_ops()
    if name.lower() in _PLUGINS:
        return _PLUGINS[name.lower()]
    from clflow.ops.declare import schemas

    if name in schemas.operator_names():
        raise OpError(f"the ONNX operator {name} is not supported")
    names = [*op_names(), *(each.name for each in _PLUGINS.values())]
    bare = {known.rpartition(".")[2].lower(): known for known in names if "." in known}
    raise OpError(f'there is no op "{name}"{suggest(bare.get(name.lower(), name), names)}')


@cache
def _own_op(name: str, opset: int) -> Op | None:
    from clflow.ops.declare import expansion, schemas

    exact = next((known for known in op_names() if known.lower() == name.lower()), None)
    if exact is None or exact in _OWN:
        return _OWN.get(exact or "")
    schema = schemas.schema_of(exact, opset)
    function = _ONNX.get(exact) or expansion.through_body(schema, opset)
    return schemas.describe(schema, opset, function, host=exact in _ON_HOST)
