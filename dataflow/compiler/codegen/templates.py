"""The .cl files, with their $names filled in."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from string import Template

_HERE = Path(__file__).parent


@cache
def _text(file: Path) -> str:
    return file.read_text("utf-8")


@cache
def prelude(family: str) -> str:
    """What a family's programs start with."""
    return "".join(_text(_HERE / name) for name in ("common.cl", "narrow.cl", "soft_float.cl", f"{family}/prelude.cl"))


def filled(file: Path, values: Mapping[str, str]) -> str:
    """A file's text, less its heading, and with the files that it includes. A value is indented to its place."""
    lines = []
    for line in _text(file).splitlines():
        if line.startswith("#include"):
            line = filled(file.with_name(line.split('"')[1]), values).rstrip()
        elif "$" in line:
            indent = line[: len(line) - len(line.lstrip())]
            line = Template(line).substitute(values).replace("\n", f"\n{indent}")
        if line.strip() and not line.startswith("//"):
            lines.append(f"{line}\n")
    return "".join(lines)
