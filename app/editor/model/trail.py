"""The way into the bodies that are open."""

from collections.abc import Iterable
from dataclasses import dataclass

from clflow.app.editor.core import entries, key_in
from clflow.app.editor.model.edits import Section


@dataclass(frozen=True)
class Level:
    """A body that has been entered. `path` leads to it in the document, unless it is another file's."""

    node: str
    port: str
    path: tuple[str, ...] | None


def path_of_subflow(root: Section, path: tuple[str, ...] | None, name: str) -> tuple[str, ...] | None:
    """The nearest of that name, as seen from the graph at `path`."""
    while path is not None:
        holder = section_at(root, path)
        if name in entries(holder, "subflows"):
            return (*path, key_in(holder, "subflows"), name)
        path = path[:-2] if path else None
    return None


def section_at(data: Section, path: Iterable[str]) -> Section:
    for key in path:
        data = entries(data, key)
    return data
