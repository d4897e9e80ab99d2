"""Rewrite a workflow's paths, for saving it in another folder."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from clflow.app.editor.core import HUB, Body, Model, entries, entry, is_address, records, reference_in, tensors
from clflow.app.editor.model.edits import Section, set_key, set_value
from clflow.app.editor.model.outline import Outline


def rebase(section: Section, change: Callable[[str], str]) -> None:
    """Change each path to read in a workflow and its subflows."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(changed, value))
        literal = isinstance(value, str) and not reference_in(value) and not value.startswith((HUB, "~"))
        return change(value.replace("$$", "$")).replace("$", "$$") if literal and not is_address(value) else value

    def is_file(value: Any, endings: tuple[str, ...]) -> bool:
        return str(value).lower().endswith(endings)

    outline = Outline(section)
    for name, declared in outline.inputs.items():
        kind = str(entry(declared, "type")).lower()
        value = entry(declared, "default")
        if kind == "path" or (kind != "text" and is_file(value, (*tensors.SUFFIXES, *records.SUFFIXES))):
            set_value(section, name, ("default",), changed(value))
    for member in outline.members.values():
        if member.op:
            for port in member.op.ports:
                value = member.given(port.name)
                if value is not None and (
                    port.annotation in (Path, Model)
                    or (port.annotation is Body and is_file(value, (".yaml", ".yml", ".onnx")))
                ):
                    set_value(section, member.name, ("with", port.name), changed(value))
    if entry(section, "plugins"):
        set_key(section, "plugins", changed(entry(section, "plugins")))
    for subflow in entries(section, "subflows").values():
        if isinstance(subflow, dict):
            rebase(subflow, change)


def moved_path(old: Path, new: Path, text: str) -> str:
    """A path of a file in the folder `old`, as a file in `new` must write it."""
    whole = Path(os.path.normpath(old / text))
    return (whole.relative_to(new) if whole.is_relative_to(new) else whole).as_posix()
