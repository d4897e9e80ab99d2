"""Check and fill in the paths that write nodes are given."""

import re
import string
from pathlib import Path

from clflow.dataflow.jobs.items import Label
from clflow.dataflow.workflow.inputs import Typed
from clflow.ops.errors import OpError, suggest
from clflow.ops.io.file_names import require_allowed
from clflow.ops.io.paths import stays_inside

_FIELDS = ("stem", "name", "index")


def placeholders(template: str) -> set[str]:
    """Check a path template, and return the fields in it."""
    try:
        parts = [part[1:] for part in string.Formatter().parse(template) if part[1] is not None]
    except ValueError as error:
        raise OpError(f'"{template}" has a stray brace; write {{{{ or }}}} for a real one') from error
    for name, spec, conversion in parts:
        if name not in _FIELDS:
            raise OpError(f'"{{{name}}}" is not a placeholder{suggest(str(name), _FIELDS)}')
        if conversion and conversion not in "rsa":
            raise OpError(f'"{{{name}!{conversion}}}" is not allowed; only a width is, as in {{index:04}}')
        if spec and not (name == "index" and re.fullmatch("0?[0-9]d?", spec)):
            raise OpError(f'"{{{name}:{spec}}}" is not allowed; only a width is, as in {{index:04}}')
    if "\0" in template or Path(template).name in ("", ".."):
        raise OpError(f"{template!r} is not a file name")
    if is_confined(template) and not stays_inside(Path("out"), template):
        raise OpError(f'"{template}" leaves the output folder; choose the folder with --out')
    require_allowed(Path(template.format(stem="stem", name="name", index=0)))
    return {str(name) for name, _, _ in parts}


def is_confined(template: str) -> bool:
    """Only whoever runs the workflow may send a result outside the output folder."""
    return not isinstance(template, Typed)


def is_shared(template: str, label: Label, several: bool) -> bool:
    """Whether other items would have the same path, if it did not tell a file's parts apart."""
    fields = placeholders(template)
    return "index" not in fields and (bool(label.part) if fields else several)


def filled(template: str, label: Label, *, collects: bool) -> Path:
    """The path under the output folder. A file's parts get their own, unless the node collects them."""
    fields = placeholders(template)
    part = "" if collects or "index" in fields else label.part
    name = label.file.stem + part + label.file.suffix
    path = Path(template.format(stem=label.stem + part, name=name, index=label.index))
    if path.name in ("", ".."):
        raise OpError(f'"{template}" gives no file name for {label.name}')
    return path.parent / (label.folder if fields else "") / path.name
