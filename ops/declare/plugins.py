"""Users' ops in Python: on the host with NumPy arrays, or on the device, composed from other ops."""

import importlib.util
import inspect
import sys
import traceback
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from clflow.ops.declare import registry
from clflow.ops.declare.binding import bind
from clflow.ops.declare.literals import usable
from clflow.ops.declare.ports import Body, Model, Table
from clflow.ops.declare.registry import Function
from clflow.ops.declare.rows import kept_rows, require_columns
from clflow.ops.errors import OpError, suggest
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.tracer import TracersError, tracer

_HOST_VALUES = (int, float, bool, str, Path, list, typing.Literal)
_loaded: dict[Path, bytes] = {}


class Value:
    """A tensor that is yet to be computed. A device op takes these, passes them to `call`, and returns them."""

    def __init__(self, _tensor: Lazy):
        self._tensor = _tensor

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._tensor.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(int, self._tensor.shape))

    def __repr__(self) -> str:
        return f"<Value {self._tensor}>"


def op(name: str) -> Callable[[Function], Function]:
    """Declare a function as an op. Its parameters are the ports, and a NamedTuple that it returns names its outputs.

    With parameters annotated as `Value` it is a device op. Otherwise it runs on the host, for each item, and takes and
    returns arrays, or a `dict` of them for a table.
    """
    if not isinstance(name, str):
        raise TypeError('give the op a name, as in @op("my.Sharpen")')

    def declare(function: Function) -> Function:
        hints = typing.get_type_hints(function)
        parameters = inspect.signature(function).parameters
        kinds = {key: _kind(key, hints.get(key), parameter) for key, parameter in parameters.items()}
        returned = hints.get("return")
        results = typing.get_type_hints(returned) if hasattr(returned, "_fields") else {"output": returned}
        on_device = Value in (*kinds.values(), *results.values())
        if on_device and {np.ndarray, dict} & set(kinds.values()):
            raise TypeError(f"{name} mixes Values and arrays; a device op takes only Values")

        def traced(**ports: Any) -> Any:
            return (_on_device if on_device else _on_host)(function, ports, len(results))

        traced.__doc__, traced.__signature__ = function.__doc__, inspect.signature(function)  # type: ignore[attr-defined]
        ports = {key: {Value: Lazy, np.ndarray: Lazy, dict: Table}.get(kind, kind) for key, kind in kinds.items()}
        several = returned if hasattr(returned, "_fields") else None
        traits = {"host": not on_device, "has_parts": not on_device}
        output = None if several else "output"
        registry.add_plugin(registry.described(name, traced, ports | {"return": several}, output, **traits))
        return function

    return declare


def call(op: str, /, **ports: Any) -> Any:
    """Within a device op, apply another by name. Returns its Value, or a tuple of them if it has several outputs."""
    found = registry.find_op(op)
    args = _unwrapped(ports.pop("args", ()))
    if (
        found.role != "device"
        or found.name.startswith("flow.")
        or any(x.annotation in (Body, Model) for x in found.ports)
    ):
        raise OpError(f"{found.name} can only be a node of a workflow")
    given = {}
    for key, item in ports.items():
        if (port := found.port(key)) is None:
            raise OpError(f'{found.name} has no port "{key}"{suggest(key, (each.name for each in found.ports))}')
        given[port.name] = Path(item) if port.annotation is Path else _unwrapped(item)
    if missing := [port.name for port in found.ports if port.required and given.get(port.name) is None]:
        raise OpError(f'{found.name} needs a value for "{missing[0]}"')
    result = found.call(bind(found, given), args, None)
    results = (
        list(result.values()) if isinstance(result, dict) else result if isinstance(result, tuple | list) else [result]
    )
    values = tuple(Value(each) if isinstance(each, Lazy) else each for each in results)
    return values[0] if len(values) == 1 else values


def load_plugin(path: Path) -> None:
    """Run a Python file, unless it has been run as it is now."""
    code = path.read_bytes()
    if _loaded.get(path) != code:
        spec = importlib.util.spec_from_file_location(f"clflow_plugin_{path.stem}", path)
        if spec is None:
            raise OpError(f"{path.name} is not a Python file, which ends in .py")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        sys.path += {str(path.parent)} - set(sys.path)  # last, so that its neighbours hide no installed module
        with _users_code(str(path)):
            exec(compile(code, path, "exec"), vars(module))
        _loaded[path] = code


def _kind(name: str, hint: Any, parameter: inspect.Parameter) -> Any:
    """With no annotation, a port is like its default, or an array."""
    if typing.get_origin(hint) in (typing.Union, types.UnionType):  # X | None
        hint = typing.get_args(hint)[0]
    if hint is None:
        hint = type(parameter.default) if type(parameter.default) in (int, float, bool, str) else np.ndarray
    origin = typing.get_origin(hint) or hint
    origin = np.ndarray if getattr(origin, "__name__", "") == "NDArray" else origin
    if name == "args" or parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f'"{parameter}" cannot be a port')
    if origin not in (Value, np.ndarray, dict, *_HOST_VALUES) or hint is list:
        raise TypeError(
            f'the port "{name}" cannot be a {hint}; use Value, np.ndarray, dict, a scalar, Path or list[float]'
        )
    return hint if origin in _HOST_VALUES else origin


def _unwrapped(given: Any) -> Any:
    if isinstance(given, dict):
        return {key: _unwrapped(item) for key, item in given.items()}
    if isinstance(given, list | tuple):
        return list(map(_unwrapped, given))
    if isinstance(given, np.ndarray):  # a constant is known by its identity, so the plugin must not change it
        return given.copy()
    return given._tensor if isinstance(given, Value) else given


def _on_device(function: Callable[..., Any], ports: Mapping[str, Any], count: int) -> list[Any]:
    with _users_code(function.__code__.co_filename):
        result = function(**{key: Value(x) if isinstance(x, Lazy) else x for key, x in ports.items()})
        results = _counted(result, count)
        if not all(isinstance(each, Value | Table) for each in results):
            raise OpError(f"a device op returns what `call` gave it, not {result!r:.60}")
    return list(map(_unwrapped, results))


def _on_host(function: Callable[..., Any], ports: Mapping[str, Any], count: int) -> Any:
    wired = [key for key, given in ports.items() if isinstance(given, Lazy | Table)]
    fixed = {key: given for key, given in ports.items() if key not in wired}

    def own(given: Any) -> Any:
        """A copy, so that neither side changes what the other holds."""
        if isinstance(given, Table):
            return {name: np.array(column) for name, column in kept_rows(given).items()}
        if not isinstance(given, dict):
            return np.array(usable(given))
        table = Table({str(name): own(column) for name, column in given.items()})
        require_columns(table.columns)
        return table

    def run(*arrays: Any) -> list[Any]:
        with _users_code(function.__code__.co_filename):
            result = function(**dict(zip(wired, map(own, arrays), strict=True)), **fixed)
            if result is None or (isinstance(result, dict) and not result):
                raise OpError("the op returned nothing")
            return list(map(own, _counted(result, count)))

    return tracer().on_host(run, [ports[key] for key in wired])


def _counted(result: Any, count: int) -> list[Any]:
    results = list(result) if isinstance(result, tuple) else [result]
    if len(results) != count:
        raise OpError(f"the op returned {len(results)} values, not {count}; annotate several with a NamedTuple")
    return results


@contextmanager
def _users_code(file: str) -> Iterator[None]:
    """Whatever it raises is reported at the last line of its own that was running."""
    try:
        yield
    except TracersError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else None
        cause = error.msg if isinstance(error, SyntaxError) else error
        message = str(error) if isinstance(error, OpError) else f"{type(error).__name__}: {cause}"
        raise OpError(message, file=file if line else None, line=line) from error
