"""What the values in a workflow file mean: references, exact tensors, sizes and lists."""

from typing import Any

from clflow.dataflow.workflow.graph import (
    Reference,
)
from clflow.ops.declare import literals
from clflow.ops.errors import OpError


def unbracketed(port: str, item: str) -> OpError:
    """Within braces, YAML takes what follows a comma for the next key."""
    return OpError(
        f'{port}: "{item}" follows a comma; a list goes in brackets, as in [1, 2], and a fraction has a point'
    )


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def declared_size(text: str) -> int | str | None:
    return int(text) if text.isdecimal() else text if text.isidentifier() and text != "None" else None


def parsed_entries(given: Any) -> Any:
    """As `parsed_value`, but a mapping is the user's own, unless it is an exact tensor."""
    if not isinstance(given, dict) or {"dtype", "values"} <= given.keys():
        return parsed_value(given)
    return {key: parsed_entries(item) for key, item in given.items()}


def parsed_value(given: Any, *, wired: bool = True) -> Any:
    """A port's value, with references and exact tensors recognised."""
    if isinstance(given, list):
        return [parsed_value(item, wired=wired) for item in given]
    if isinstance(given, dict):
        return literals.exact_array({key.lower(): item for key, item in given.items()})
    if not isinstance(given, str):
        return given
    if wired and given.startswith("$") and not given.startswith("$$"):
        return Reference.parse(given[1:])
    return given.replace("$$", "$")
