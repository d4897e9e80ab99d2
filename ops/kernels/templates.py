"""The .cl files beside this one, with their $names filled in."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from string import Template


@cache
def _text(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


@cache
def prelude(family: str) -> str:
    """What a family's programs start with."""
    return _text("common.cl") + _text("narrow.cl") + _text(f"{family}.cl")


def filled(name: str, values: Mapping[str, str]) -> str:
    """A file's text, less its heading. A value of several lines is indented to its place."""
    lines = []
    for line in _text(name).splitlines():
        if "$" in line:
            indent = line[: len(line) - len(line.lstrip())]
            line = Template(line).substitute(values).replace("\n", f"\n{indent}")
        if line.strip() and not line.startswith("//"):
            lines.append(f"{line}\n")
    return "".join(lines)
