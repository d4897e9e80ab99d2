"""Edits that keep a chain whole: put a node on a wire, take one out, and unfold a subflow."""

from collections.abc import Collection, Mapping
from typing import Any

from clflow.app.editor.core import PREVIOUS, EditError, Reference, copied, entries, entry, reference_in
from clflow.app.editor.engine.forms import Form
from clflow.app.editor.model import edits
from clflow.app.editor.model.arranging import COLUMN, arranged
from clflow.app.editor.model.cards import Board, Wire, misfit
from clflow.app.editor.model.edits import Position, Section, fresh_name, names_in, part
from clflow.app.editor.model.faces import WIDTH
from clflow.app.editor.model.outline import Member, Outline, references_under
from clflow.app.editor.model.scenes import picture_under

_USUAL_HEIGHT = 250


def feed(section: Section, board: Board, source: Reference, member: Member) -> bool:
    """Wire a new node to the source, if it fits. One that takes a table gets that table's picture too."""
    form, giver = board.form(source), board.outline.members[source.name]
    fitting = (x.place for x in member.sockets if not misfit(form, x))
    place = next(fitting, ("args", 0) if member.op and member.op.takes_args else None)
    if member.op_name == "math.Expression" and member.given("expression") is None:
        ports = board.cards[source.name].ports
        place = ("args", fresh_name(source.port or (ports[0] if len(ports) > 1 else source.name), ()))
        edits.set_value(section, member.name, ("with", "expression"), place[1])
    if place is None:
        return False
    needs_picture = any(x.name == "image" and x.required for x in member.ports) and member.given("image") is None
    if form.kind == "table" and needs_picture and (picture := picture_under(board, giver)):
        edits.set_value(section, member.name, ("with", "image"), str(picture))
    edits.set_value(section, member.name, place, str(source))
    return True


def _make_room(section: Section, board: Board, at: Position, columns: int, but: Collection[str] = ()) -> None:
    right = {name: (x + columns * COLUMN, y) for name, (x, y) in board.positions.items() if x > at[0] - WIDTH}
    edits.move(section, {name: place for name, place in right.items() if name not in but})


def insert(section: Section, board: Board, wire: Wire, member: Member) -> None:
    """It takes the place of the wire's end, and the cards from there on move up."""
    source, target = wire.socket.source, wire.target
    assert source is not None
    if (member.op and member.op.role != "device") or not feed(section, board, source, member):
        raise EditError(f"{member.op_name} cannot go on that wire")
    edits.set_value(section, target.name, wire.socket.place, f"${member.name}")
    _make_room(section, board, (target.x, target.y), 1, [member.name])
    edits.move(section, {member.name: (target.x, target.y)})
    edits.reframe(section, {target.name: [member.name, target.name]})


def pictures_into_models(board: Board) -> list[Wire]:
    """Those that bring a picture to an input that wants a batch of them."""
    return [
        wire
        for wire in board.wires
        if wire.kind == "image"
        and len(board.findings.wants(wire.target.name).get(wire.socket.label, Form()).shape) == 4
    ]


def insert_to_tensor(section: Section, board: Board, wire: Wire) -> None:
    target, source = wire.target, wire.socket.source
    assert source is not None
    wanted = board.findings.wants(target.name)[wire.socket.label]
    sizes, channels, layout = edits.picture_for(wire.socket.label, [size or None for size in wanted.shape])
    steps = {"image.Resize": sizes, "image.ToTensor": layout}
    if channels in (1, 3) and board.form(source).shape[2:] != (channels,):
        steps = {"image.Color": {"to": "gray" if channels == 1 else "rgb"}} | steps
    _make_room(section, board, (target.x, target.y), len(steps))
    last = str(source)
    for number, (op, ports) in enumerate(steps.items()):
        last = "$" + edits.add_node(section, op, (target.x + number * COLUMN, target.y), {"image": last} | ports)
    edits.set_value(section, target.name, wire.socket.place, last)


def remove_and_join(section: Section, board: Board, names: Collection[str]) -> None:
    """What read a node's first output reads its first input instead, if both are tables or both are tensors."""

    def joined(old: Reference) -> Reference | None:
        seen = set()
        while old.name in names:
            card = board.cards[old.name]
            source = next((x.source for x in card.member.sockets if x.source), None) if card.member else None
            if source is None or old.name in seen or card.face.op == PREVIOUS:
                return None
            if row := card.row_of(old.port):  # a further output, which the node before may have too
                seen.add(old.name)
                if card.ports[row] not in board.cards[source.name].ports[1:]:
                    return None
                old = Reference(source.name, old.port)
                continue
            is_table = board.form(card.reference(0)).kind == "table"
            is_column = old.port is not None and old.port.lower() not in (card.ports[0].lower(), "0")
            if is_table != (board.form(source).kind == "table") or (is_column and not is_table):
                return None
            seen.add(old.name)
            old = _part_of(source, old.port.rpartition(".")[2]) if old.port and is_column else source
        return old

    edits.retarget(section, joined)
    edits.remove(section, names)


def _part_of(whole: Reference, part: str | None) -> Reference:
    return Reference(whole.name, ".".join(filter(None, (whole.port, part))) or None)


def unfold(root: Section, section: Section, board: Board, name: str) -> list[str]:
    """Put a subflow's nodes in the place of the node that runs it. Returns their names."""
    call = board.outline.members.get(name)
    title = str(call.given("body")) if call else ""
    holder = next((x for x in (entries(section, "subflows"), entries(root, "subflows")) if title in x), None)
    if call is None or call.op_name != "flow.Subflow" or holder is None or not entries(holder[title], "nodes"):
        raise EditError("select a flow.Subflow whose body is one of this file's subflows")
    if entry(call.content, "bypass") or entry(holder[title], "opset") not in (None, board.outline.opset):
        raise EditError(f"{name} is bypassed, or has an opset of its own, and so would not do the same unfolded")
    body = copied(holder[title])
    taken = (names_in(section) - {name}) | names_in(body)
    for own in [each for each in entries(body, "nodes") if each in names_in(section)]:
        edits.rename(body, own, new := fresh_name(own, taken | {name}))
        taken.add(new)
    inner, nodes = Outline(copied(body)), entries(body, "nodes")
    given = _arguments(call, inner.inputs)

    def passed(reference: Reference) -> Any:
        if reference.name not in given:
            return str(reference)
        outer = reference_in(given[reference.name])
        return str(_part_of(outer, reference.port)) if outer else given[reference.name]

    for own, content in nodes.items():
        for key in ("with", "args"):
            for place, reference in list(references_under(entry(content, key))):
                edits.set_value(body, own, (key, *place), passed(reference))
        for key in ("device", "precision", "after"):
            if entry(content, key) is None and (value := entry(body, key) or entry(call.content, key)):
                edits.set_value(body, own, (key,), value)
    outputs = {key.lower(): reference_in(x) for key, x in entries(body, "outputs").items()}

    def from_inside(old: Reference) -> Reference | None:
        if old.name != name:
            return old
        port, _, rest = (old.port or "0").partition(".")
        if port.lower() not in outputs and not port.isdecimal():  # a column of the first
            port, rest = "0", str(old.port)
        found = outputs.get(port.lower()) or dict(enumerate(outputs.values())).get(
            int(port) if port.isdecimal() else -1
        )
        found = found and reference_in(passed(found))
        return found and _part_of(found, rest)

    edits.retarget(section, from_inside)
    before = entries(section, "nodes")
    spliced = {key: x for each in before for key, x in (nodes if each == name else {each: before[each]}).items()}
    edits.set_key(section, "nodes", spliced)
    _place_unfolded(section, board, name, inner)
    _drop_subflow(root, section, holder, title, entries(body, "subflows"))
    return list(nodes)


def _arguments(call: Member, inputs: Mapping[str, Any]) -> dict[str, Any]:
    args = entry(call.content, "args") or {}
    named = dict(zip(inputs, args, strict=False)) if isinstance(args, list) else args
    given = {}
    for name, declared in inputs.items():
        value = entry(declared, "default") if entry(named, name) is None else entry(named, name)
        if value is None:
            raise EditError(f"{call.name} is given no {name}")
        dtype = entry(declared, "dtype")
        given[name] = {"dtype": dtype, "values": value} if dtype and isinstance(value, int | float | list) else value
    return given


def _place_unfolded(section: Section, board: Board, name: str, inner: Outline) -> None:
    names = list(entries(inner.section, "nodes"))
    places = {x: inner.positions[x] for x in names if x in inner.positions}
    if len(places) < len(names):
        places = arranged(
            {x: [y for y in inner.needs(x) if y in names] for x in names}, dict.fromkeys(names, _USUAL_HEIGHT)
        )
    left, top = (min(place[axis] for place in places.values()) for axis in (0, 1))
    x, y = board.positions[name]
    columns = int(max(place[0] for place in places.values()) - left) // COLUMN + 1
    _make_room(section, board, (x, y), columns, [name])
    entries(section, "layout").pop(name, None)
    edits.move(section, {own: (x + across - left, y + down - top) for own, (across, down) in places.items()})
    edits.reframe(section, {name: names})


def _drop_subflow(root: Section, section: Section, holder: Section, title: str, nested: Mapping[str, Any]) -> None:
    """Its own subflows move out. It goes itself, unless another node runs it."""
    if any(entries(section, "subflows").get(key, x) != x for key, x in nested.items()):
        raise EditError(f"{title} has a subflow of the same name as another")
    if nested:
        part(section, "subflows").update(nested)
    if not _names(root, title):
        del holder[title]
    for each in (section, root):
        if entry(each, "subflows") == {}:
            edits.set_key(each, "subflows", None)


def _names(section: Section, title: str) -> bool:
    used = (x for node in entries(section, "nodes").values() for x in entries(node, "with").values())
    return title in used or any(_names(each, title) for each in entries(section, "subflows").values())
