"""What an op needs to know of an export, whose one graph serves every size and holds no kernel of ours."""

import functools
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# While a workflow is traced for export: what is called in place of each replaceable function.
replacements: ContextVar[Mapping[Callable[..., Any], Callable[..., Any]] | None] = ContextVar(
    "replacements", default=None
)


def is_exporting() -> bool:
    """A shortcut that only some sizes allow is then not taken, since the model would refuse all others."""
    return replacements.get() is not None


def replaceable(function: Function) -> Function:
    """An export has another form of it. That is given the same arguments, and may return None to decline."""

    @functools.wraps(function)
    def either(*arguments: Any, **named: Any) -> Any:
        forms = replacements.get()
        result = None if forms is None else forms[either](*arguments, **named)
        return function(*arguments, **named) if result is None else result

    return cast(Function, either)
