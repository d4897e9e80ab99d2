"""Copy, paste and collapse several nodes at once."""

from collections.abc import Collection, Mapping
from typing import Any

from clflow.app.editor.core import EditError, Reference, Tree, after_key, copied, entries, entry, same
from clflow.app.editor.model import edits
from clflow.app.editor.model.edits import Position, Section, fresh_name, names_in, part, retarget
from clflow.app.editor.model.outline import Outline, references_under


def _subflows_used(root: Section, section: Section, nodes: Mapping[str, Any]) -> dict[str, Any]:
    visible = entries(root, "subflows") | entries(section, "subflows")
    found = {}
    pending = list(nodes.values())
    while pending:
        for value in entries(pending.pop(), "with").values():
            if isinstance(value, str) and value in visible and value not in found:
                found[value] = visible[value]
                pending += entries(visible[value], "nodes").values()
    return found


def as_text(root: Section, section: Section, positions: Mapping[str, Position]) -> str:
    """The members named in `positions`, with the inputs and subflows that they use."""
    nodes = {name: content for name, content in entries(section, "nodes").items() if name in positions}
    used = {reference.name for _, reference in references_under(nodes)}
    inputs = {name: x for name, x in entries(section, "inputs").items() if name in used or name in positions}
    piece = {"inputs": inputs, "nodes": nodes, "subflows": _subflows_used(root, section, nodes)}
    piece["layout"] = {name: copied(x) for name, x in entries(section, "layout").items() if name in positions}
    edits.move(piece, positions)
    return "".join(f"{key}:{after_key(value, (key,), 0)}\n" for key, value in piece.items() if value)


def paste(root: Section, section: Section, text: str, at: Position) -> list[str]:
    """`text` is a workflow, or just some lines of its nodes. Returns the new names."""
    try:
        piece = copied(Tree(text).data)
    except EditError:
        piece = {}
    if piece and all(entry(content, "op") for content in piece.values()):
        piece = {"nodes": piece}
    outline = Outline(piece)
    if not outline.members and not outline.notes:
        raise EditError("the clipboard holds no nodes")
    taken = names_in(section)
    names = {}
    for key in ("inputs", "nodes"):
        for name, content in entries(piece, key).items():
            if key == "nodes" or not same(content, entries(section, key).get(name)):
                names[name] = fresh_name(name, taken) if name in taken else name
                taken.add(names[name])
    _add_subflows(root, piece)
    retarget(
        piece,
        lambda old: Reference(names.get(old.name, old.name), old.port) if old.name in taken | names.keys() else None,
    )
    for key in ("inputs", "nodes"):
        if new := {names[name]: content for name, content in entries(piece, key).items() if name in names}:
            part(section, key).update(new)
    shown = [name for name in (*outline.members, *outline.notes) if name in names or name in outline.notes]
    places = {name: outline.positions.get(name, (260 * number, 0)) for number, name in enumerate(shown)}
    left, top = (min((place[axis] for place in places.values()), default=0) for axis in (0, 1))
    for name, (x, y) in places.items():
        spot = (at[0] + x - left, at[1] + y - top)
        if name in outline.notes:
            names[name] = edits.set_note(section, None, outline.notes[name], spot)
        else:
            edits.move(section, {names[name]: spot})
    return [names[name] for name in shown]


def _add_subflows(root: Section, piece: Section) -> None:
    """One that differs from its namesake here gets another name."""
    here, new = entries(root, "subflows"), entries(piece, "subflows")
    names = {name: fresh_name(name, {*here, *new}) for name in new if name in here and not same(here[name], new[name])}
    for section in (piece, *new.values()):
        if names:
            for member in Outline(section).members.values():
                for port in member.body_ports:
                    if str(old := entry(entries(member.content, "with"), port)) in names:
                        edits.set_value(section, member.name, ("with", port), names[old])
    if new:
        part(root, "subflows").update({names.get(name, name): content for name, content in new.items()})


def collapse(section: Section, positions: Mapping[str, Position], tables: Collection[Reference]) -> str:
    """Move the nodes named in `positions` into a new subflow, and return the node that runs it."""
    outline = Outline(section)
    nodes = entries(section, "nodes")
    inside = [name for name in nodes if name in positions]
    if not inside:
        raise EditError("select the nodes to collapse")
    for name in inside:
        if (op := outline.members[name].op) and op.role != "device":
            raise EditError(f"{name} reads or writes files, so it cannot go into a subflow")
        for other in set(outline.needs(name)).difference(inside):
            if not outline.upstream(other).isdisjoint(inside):
                raise EditError(f"{other} lies between the selected nodes; select it too")
    own = fresh_name("group", {*names_in(section), *entries(section, "subflows")})
    body: Section = {"inputs": {}, "nodes": {name: nodes[name] for name in inside}, "outputs": {}}
    args: dict[str, str] = {}

    def taken_in(old: Reference) -> Reference:
        if old.name in inside:
            return old
        name = next((key for key, value in args.items() if value == str(old)), None)
        name = name or fresh_name(f"{old.name}_{old.port}".replace(".", "_") if old.port else old.name, names_in(body))
        declared = entry(outline.inputs.get(old.name), "type") if old.port is None else None
        args[name] = str(old)
        body["inputs"][name] = {"type": declared or ("table" if old in tables else "tensor")}
        return Reference(name)

    def given_out(old: Reference) -> Reference:
        if old.name not in inside:
            return old
        name = f"{old.name}_{old.port}".replace(".", "_") if old.port else old.name
        body["outputs"][name] = str(old)
        return Reference(own, name)

    for name in inside:
        edits.set_value(body, name, ("after",), None)
    retarget(body, taken_in, inside)
    call = {"op": "flow.Subflow", "with": {"body": own}} | ({"args": args} if args else {})
    edits.set_key(
        section,
        "nodes",
        {own if x == inside[0] else x: call if x == inside[0] else nodes[x] for x in nodes if x not in inside[1:]},
    )
    retarget(section, given_out)
    body["outputs"] = body["outputs"] or {inside[-1]: f"${inside[-1]}"}
    edits.move(body, {name: positions[name] for name in inside})
    part(section, "subflows")[own] = {key: value for key, value in body.items() if value}
    edits.reframe(section, {inside[0]: [own]})
    edits.remove(section, inside)
    edits.move(section, {own: positions[inside[0]]})
    return own
