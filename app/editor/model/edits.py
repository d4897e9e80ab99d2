"""What users do to a graph, as changes to its data. A `section` is a workflow or a subflow."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from clflow.app.editor.core import HUB, PICTURES, VIDEOS, Body, Model, Port, Reference, records, tensors
from clflow.app.editor.model.outline import Outline, Place, entries, entry, key_in, reference_in, references_under
from clflow.app.editor.model.splicing import EditError

Section = dict[str, Any]
Position = tuple[float, float]

_ORDER = (
    "version",
    "name",
    "description",
    "opset",
    "device",
    "precision",
    "plugins",
    "inputs",
    "nodes",
    "outputs",
    "subflows",
    "layout",
)
_READERS = {
    "io.ReadImage": PICTURES,
    "io.ReadVideo": VIDEOS,
    "io.ReadTensor": tensors.SUFFIXES,
    "io.ReadText": records.SUFFIXES,
}
_STARTERS: dict[str, dict[str, Any]] = {
    "io.WriteImage": {"path": "{stem}-result.png"},
    "io.WriteVideo": {"path": "{stem}-result.mp4"},
    "io.WriteTable": {"path": "table.csv"},
    "io.WriteTensor": {"path": "tensor.npy"},
}
_INPUT_TYPES = {float: "float", int: "int", bool: "bool", Path: "path", Model: "path"}


def set_key(section: Section, key: str, value: Any) -> None:
    """One of a section's own keys, which is put where the examples have it. None removes it."""
    key = key_in(section, key)
    if value is None:
        section.pop(key, None)
        return
    if key in section:
        section[key] = value
        return
    later = [each for each in section if each.lower() in _ORDER[_ORDER.index(key) :]]
    rest = {each: section.pop(each) for each in (list(section)[list(section).index(later[0]) :] if later else ())}
    section.update({key: value} | rest)


def part(section: Section, key: str) -> dict[str, Any]:
    """Made if it is absent."""
    if not isinstance(entry(section, key), dict):
        set_key(section, key, {})
    return entries(section, key)


def _tidy(section: Section) -> None:
    for key in ("inputs", "nodes", "outputs", "layout"):
        if entry(section, key) == {}:
            set_key(section, key, None)


def fresh_name(wish: str, taken: Collection[str]) -> str:
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", wish.rpartition(".")[2]).lower()
    stem = re.sub(r"\W|^(?=\d)", "_", words) or "node"
    stem = re.sub(r"_\d+$", "", stem) if stem in taken else stem
    return next(name for n in range(1, len(taken) + 2) if (name := stem if n == 1 else f"{stem}_{n}") not in taken)


def names_in(section: Section) -> set[str]:
    return {*entries(section, "inputs"), *entries(section, "nodes")}


def move(section: Section, positions: Mapping[str, Position]) -> None:
    layout = part(section, "layout")
    for name, (x, y) in positions.items():
        holder, key = (layout[name], "at") if isinstance(layout.get(name), dict) else (layout, name)
        holder[key] = [round(x), round(y)]


def add_node(section: Section, op: str, at: Position, ports: Mapping[str, Any] | None = None) -> str:
    name = fresh_name(op, names_in(section))
    given = _STARTERS.get(op, {}) | dict(ports or {})
    part(section, "nodes")[name] = {"op": op} | ({"with": given} if given else {})
    move(section, {name: at})
    return name


def add_input(section: Section, at: Position) -> str:
    name = fresh_name("x", names_in(section))
    part(section, "inputs")[name] = {"type": "tensor"}
    move(section, {name: at})
    return name


def path_text(file: Path, folder: Path) -> str:
    return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix().replace("$", "$$")


def add_reader(section: Section, file: Path, folder: Path, at: Position) -> str:
    """The node that reads a file, or a folder's kind of file."""
    endings = [each.suffix.lower() for each in file.iterdir()] if file.is_dir() else [file.suffix.lower()]
    readers = _READERS | ({} if file.is_dir() else {"onnx.Model": (".onnx",)})
    op = next((op for op, known in readers.items() if any(each in known for each in endings)), None)
    if op is None:
        raise EditError(f"{file.name} is no picture, video, tensor, text or model, nor a folder of pictures")
    return add_node(section, op, at, {"path": path_text(file, folder)})


def feed_picture(section: Section, name: str, file: Path, folder: Path, at: Position) -> None:
    """Replace a model's tensor input by the nodes that make one of a picture."""
    shape = entry(entries(section, "inputs")[name], "shape") or [1, 3, None, None]
    if len(shape) != 4:
        raise EditError(f"{name} is not a batch of pictures")
    last = shape[3] in (1, 3) and shape[1] not in (1, 3)
    height, width, channels = shape[1:] if last else (*shape[2:], shape[1])
    sizes = (
        {"width": width, "height": height} if isinstance(width, int) and isinstance(height, int) else {"multiple": 32}
    )
    read = {"path": path_text(file, folder), "mode": "gray" if channels == 1 else "rgb"}
    source = add_node(section, "io.ReadImage", (at[0] - 520, at[1]), read)
    source = add_node(section, "image.Resize", (at[0] - 260, at[1]), {"image": f"${source}"} | sizes)
    del entries(section, "inputs")[name]
    part(section, "nodes")[name] = {
        "op": "image.ToTensor",
        "with": {"image": f"${source}"} | {"layout": "NHWC"} if last else {"image": f"${source}"},
    }
    _tidy(section)


def set_value(section: Section, name: str, place: Place, value: Any) -> None:
    """In a node or an input. None removes it."""
    holder = entries(section, "nodes" if name in entries(section, "nodes") else "inputs")
    holder[name] = _with_value(holder[name], place, value, loose=2 if place[0] == "with" else 1) or {}


def _with_value(old: Any, place: Place, value: Any, loose: int) -> Any:
    """The first `loose` keys match in any letter case."""
    if not place:
        return value
    key, rest = place[0], place[1:]
    if isinstance(key, int):
        items = list(old) if isinstance(old, list) else [] if old is None else [old]
        new = _with_value(items[key] if key < len(items) else None, rest, value, 0)
        items[key : key + 1] = [] if new is None else [new]
        return items or None
    mapping = dict(old) if isinstance(old, dict) else {}
    if key == "":  # a new column
        key = fresh_name(str(value).lstrip("$"), mapping)
    key = key_in(mapping, key) if loose else key
    mapping[key] = _with_value(mapping.get(key), rest, value, max(0, loose - 1))
    return {each: item for each, item in mapping.items() if each != key or item is not None} or None


def retarget(
    section: Section, change: Callable[[Reference], Reference | None], nodes: Iterable[str] | None = None
) -> None:
    """Change or remove the references of some nodes, or of all nodes and outputs."""
    contents = entries(section, "nodes")
    for name in contents if nodes is None else nodes:
        for key in ("with", "args"):
            for place, old in reversed(list(references_under(entry(contents[name], key)))):
                if (new := change(old)) != old:
                    set_value(section, name, (key, *place), new and str(new))
        if (after := entry(contents[name], "after")) is not None:
            names = [str(each).lstrip("$") for each in (after if isinstance(after, list) else [after])]
            if (changed := [new.name for each in names if (new := change(Reference(each)))]) != names:
                set_value(section, name, ("after",), changed or None)
    outputs = entries(section, "outputs") if nodes is None else {}
    for key, value in list(outputs.items()):
        if (given := reference_in(value)) and (new := change(given)) != given:
            if new:
                outputs.update({key: str(new)})
            else:
                outputs.pop(key)


def remove(section: Section, names: Collection[str]) -> None:
    for key in ("inputs", "nodes", "layout"):
        for name in names:
            entries(section, key).pop(name, None)
    retarget(section, lambda old: None if old.name in names else old)
    _tidy(section)


def rename(section: Section, old: str, new: str) -> None:
    if not new.isidentifier() or (new != old and new in names_in(section)):
        raise EditError(
            f'"{new}" is taken' if new.isidentifier() else "a name has letters, digits and _, and no digit first"
        )
    for key in ("inputs", "nodes", "layout"):
        if old in entries(section, key):
            set_key(section, key, {new if name == old else name: x for name, x in entries(section, key).items()})
    retarget(section, lambda each: Reference(new, each.port) if each.name == old else each)


def make_input(section: Section, name: str, port: Port, value: Any) -> None:
    """Turn a port's value into the default of a new input."""
    choices = [each for each in getattr(port.annotation, "__args__", ()) if isinstance(each, str | int)]
    kind = _INPUT_TYPES.get(type(choices[0]) if choices else port.annotation, "text")
    if port.takes_tensor or isinstance(value, list):
        kind = _INPUT_TYPES.get(type(value), "tensor")
    declared = {"type": kind, "default": port.default if value is None else value, "choices": choices or None}
    declared |= {"min": port.limits.low, "max": port.limits.high} if port.limits else {}
    own = fresh_name(
        port.name if len(port.name) > 1 and port.name != "path" else f"{name}_{port.name}", names_in(section)
    )
    part(section, "inputs")[own] = {key: item for key, item in declared.items() if item is not None}
    set_value(section, name, ("with", port.name), f"${own}")


def unmake_input(section: Section, name: str, port: Port, own: str) -> None:
    """Give a port its input's default instead. The input goes, unless others use it."""
    set_value(section, name, ("with", port.name), entry(entries(section, "inputs")[own], "default"))
    if all(each.name != own for _, each in references_under([entry(section, key) for key in ("nodes", "outputs")])):
        remove(section, [own])


def toggle_output(section: Section, reference: Reference) -> None:
    outputs = part(section, "outputs")
    named = [key for key, value in outputs.items() if reference_in(value) == reference]
    for key in named:
        del outputs[key]
    if not named:
        outputs[fresh_name(reference.port or reference.name, outputs)] = str(reference)
    _tidy(section)


def set_note(section: Section, name: str | None, text: str, at: Position) -> str:
    """Notes have names that no node can have."""
    layout = part(section, "layout")
    name = name or next(f"note {n}" for n in range(1, len(layout) + 2) if f"note {n}" not in layout)
    layout[name] = {"note": text, "at": [round(at[0]), round(at[1])]}
    return name


def rebase(section: Section, change: Callable[[str], str]) -> None:
    """Change each path to read in a workflow and its subflows."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(changed, value))
        literal = isinstance(value, str) and not reference_in(value) and not value.startswith((HUB, "~"))
        return change(value.replace("$$", "$")).replace("$", "$$") if literal else value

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
                value = entry(entries(member.content, "with"), port.name)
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
