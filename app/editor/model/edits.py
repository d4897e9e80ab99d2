"""What users do to a graph, as changes to its data. A `section` is a workflow or a subflow."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from clflow.app.editor.core import (
    PICTURES,
    RECORDINGS,
    VIDEOS,
    EditError,
    Model,
    Port,
    Reference,
    entries,
    entry,
    key_in,
    records,
    reference_in,
    tensors,
)
from clflow.app.editor.model.outline import Outline, Place, references_under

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
    "io.ReadAudio": RECORDINGS,
    "io.ReadTensor": tensors.SUFFIXES,
    "io.ReadText": records.SUFFIXES,
}
_STARTERS: dict[str, dict[str, Any]] = {
    "io.WriteImage": {"path": "{stem}-result.png"},
    "io.WriteVideo": {"path": "{stem}-result.mp4"},
    "io.WriteAudio": {"path": "{stem}-result.wav"},
    "io.WriteText": {"path": "{stem}.txt"},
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


def add_node(section: Section, op: str, at: Position, ports: Mapping[str, Any] | None = None, wish: str = "") -> str:
    name = fresh_name(wish or op, names_in(section))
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
    return add_node(section, reader_of(file), at, {"path": path_text(file, folder)})


def reader_of(file: Path) -> str:
    """The op that reads a file, or a folder's kind of file."""
    endings = [each.suffix.lower() for each in file.iterdir()] if file.is_dir() else [file.suffix.lower()]
    readers = _READERS | ({} if file.is_dir() else {"onnx.Model": (".onnx",)})
    op = next((op for op, known in readers.items() if any(each in known for each in endings)), None)
    if op is None:
        raise EditError(f"{file.name} is no picture, video, recording, tensor, text or model, nor a folder of pictures")
    return op


def add_stream(section: Section, address: str, at: Position) -> str:
    """By way of an input, since a run opens only an address that it is given."""
    own = fresh_name("stream", names_in(section))
    part(section, "inputs")[own] = {"type": "path", "default": address.replace("$", "$$")}
    return add_node(section, "io.ReadVideo", at, {"path": f"${own}"})


def picture_for(name: str, shape: Sequence[Any]) -> tuple[dict[str, Any], Any, dict[str, Any]]:
    """The ports of the Resize, the count of channels, and the ports of the ToTensor, for a model's input."""
    if len(shape) != 4:
        raise EditError(f"{name} is not a batch of pictures")
    last = shape[3] in (1, 3) and shape[1] not in (1, 3)
    height, width, channels = shape[1:] if last else (*shape[2:], shape[1])
    is_fixed = isinstance(width, int) and isinstance(height, int)
    sizes = {"width": width, "height": height} if is_fixed else {"multiple": 32}
    return sizes, channels, {"layout": "NHWC"} if last else {}


def feed_picture(section: Section, name: str, file: Path, folder: Path, at: Position) -> None:
    """Replace a model's tensor input by the nodes that make one of a picture."""
    sizes, channels, layout = picture_for(name, entry(entries(section, "inputs")[name], "shape") or [1, 3, None, None])
    read = {"path": path_text(file, folder), "mode": "gray" if channels == 1 else "rgb"}
    source = add_node(section, "io.ReadImage", (at[0] - 520, at[1]), read)
    source = add_node(section, "image.Resize", (at[0] - 260, at[1]), {"image": f"${source}"} | sizes)
    del entries(section, "inputs")[name]
    part(section, "nodes")[name] = {"op": "image.ToTensor", "with": {"image": f"${source}"} | layout}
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
    reframe(section, dict.fromkeys(names, ()))


def reframe(section: Section, heirs: Mapping[str, Sequence[str]]) -> None:
    """In each frame, put these cards' heirs in their place. A frame that is left empty goes."""
    layout = entries(section, "layout")
    for name, (_, cards) in Outline({"layout": layout}).frames.items():
        if any(card in heirs for card in cards):
            layout[name]["nodes"] = list(dict.fromkeys(x for card in cards for x in heirs.get(card, [card])))
            if not layout[name]["nodes"]:
                del layout[name]
    _tidy(section)


def set_frame(section: Section, name: str | None, title: str, cards: Sequence[str]) -> None:
    """A card is in one frame at most. Frames have names that no node can have."""
    others = {key: x for key, x in entries(section, "layout").items() if key != name}
    reframe({"layout": others}, dict.fromkeys(cards, ()))
    layout = part(section, "layout")
    for key in layout.keys() - others.keys() - {name}:
        del layout[key]
    name = name or next(f"frame {n}" for n in range(1, len(layout) + 2) if f"frame {n}" not in layout)
    layout[name] = {"frame": title, "nodes": list(cards)}


def rename(section: Section, old: str, new: str) -> None:
    if not new.isidentifier() or (new != old and new in names_in(section)):
        raise EditError(
            f'"{new}" is taken' if new.isidentifier() else "a name has letters, digits and _, and no digit first"
        )
    for key in ("inputs", "nodes", "layout"):
        if old in entries(section, key):
            set_key(section, key, {new if name == old else name: x for name, x in entries(section, key).items()})
    retarget(section, lambda each: Reference(new, each.port) if each.name == old else each)
    reframe(section, {old: [new]})


def make_input(section: Section, name: str, port: Port, value: Any) -> None:
    """Turn a port's value into the default of a new input."""
    choices = [each for each in getattr(port.annotation, "__args__", ()) if isinstance(each, str | int)]
    kind = _INPUT_TYPES.get(type(choices[0]) if choices else port.annotation, "text")
    if port.takes_tensor or isinstance(value, list):
        kind = _INPUT_TYPES.get(type(value), "tensor")
        if kind == "int" and (port.dtypes is None or any(each.kind == "f" for each in port.dtypes)):
            kind = "float"  # whoever typed 90 may want 90.5 next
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
