"""Write values as YAML, in the style of the examples: a line for each node."""

import json
import math
import re
from typing import Any

from clflow.dataflow.workflow.graph import Reference
from clflow.dataflow.workflow.yaml_text import scalar

_SECTIONS = ("inputs", "nodes", "outputs", "layout", "subflows")
_PLAIN = re.compile(r"[A-Za-z_$/][A-Za-z0-9_$./-]*( [A-Za-z0-9_$./-]+)*")
_UNPRINTABLE = re.compile("[\x7f-\xa0\u2000-\u200f\u2028-\u202f\u3000\ufeff\ufffe\uffff\ud800-\udfff]")


def inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)}: {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", ".inf").replace("nan", ".nan")
    if isinstance(value, str) and _PLAIN.fullmatch(value) and scalar(value) == value:
        return value
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def shown(value: Any) -> str:
    return str(value) if isinstance(value, str | Reference) else inline(value)


def is_section(path: tuple[str, ...]) -> bool:
    """Whether the mapping there has a line for each entry: a workflow, a subflow, or one of their sections."""
    while len(path) >= 2 and path[0].lower() == "subflows":
        path = path[2:]
    return not path or (len(path) == 1 and path[0].lower() in _SECTIONS)


def after_key(value: Any, path: tuple[str, ...], indent: int) -> str:
    """What follows the colon of an entry that has its own line, and whose key starts at the column `indent`."""
    margin = "\n" + " " * (indent + 2)
    if isinstance(value, dict) and value and (is_section(path) or _has_lines(value)):
        return "".join(f"{margin}{inline(key)}:{after_key(x, (*path, key), indent + 2)}" for key, x in value.items())
    if isinstance(value, str) and _has_lines(value):
        return " |" + "".join(margin + line if line else "\n" for line in value.split("\n")[:-1])
    return f" {inline(value)}"


def _has_lines(value: Any) -> bool:
    """Whether it holds text that a block scalar gives back exactly."""
    if isinstance(value, dict):
        return any(map(_has_lines, value.values()))
    whole = isinstance(value, str) and value == f"{value.strip()}\n" != "\n"
    return whole and value.replace("\n", "").isprintable()
