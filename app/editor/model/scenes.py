"""What the viewer shows for a node's value: the picture that it belongs on, and what lies over that."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from clflow.app.editor.core import Reference
from clflow.app.editor.engine.forms import Form
from clflow.app.editor.engine.requests import Key
from clflow.app.editor.model.cards import Board
from clflow.app.editor.model.outline import Member
from clflow.app.editor.model.port_hints import CUTS

_PLACED = ({"left", "top", "width", "height"}, {"x", "y"}, {"x0", "y0", "x1", "y1"})
_MOST_STEPS = 2000


@dataclass(frozen=True)
class Scene:
    """`marked` is a mask or labels, and `shapes` a table whose rows have places. `captions` are scalars.

    The histogram is of `levels`. `node` has a region to drag, a template to pick, or `cuts` in those levels.
    """

    value: Key
    backdrop: Key | None = None
    marked: Key | None = None
    shapes: Key | None = None
    table: Key | None = None
    captions: tuple[Key, ...] = ()
    levels: Key | None = None
    node: str = ""
    has_region: bool = False
    cuts: tuple[str, ...] = ()
    is_stack: bool = False


def _has_places(form: Form) -> bool:
    return any(names <= {column.lower() for column in form.columns} for names in _PLACED)


def _is_marks(form: Form) -> bool:
    return form.is_plane and (form.kind == "mask" or form.is_labels)


def _is_photo(form: Form) -> bool:
    return form.is_plane and min(form.shape[:2]) >= 8 and not _is_marks(form)


def _sources(board: Board, member: Member) -> list[Reference]:
    """Those first whose coordinates its results have."""
    if member.op_name == "vision.MapBack" and (transform := member.source("transform")):
        return _sources(board, board.outline.members[transform.name])[:1]
    wired = [each for each in member.sockets if each.source and each.label != "template"]
    return [x.source for x in sorted(wired, key=lambda each: each.label not in ("image", "like")) if x.source]


def _upstream(
    board: Board, member: Member, fits: Callable[[Form], bool], through: Callable[[Form], bool]
) -> Reference | None:
    pending, seen = _sources(board, member)[::-1], {member.name}
    while pending and len(seen) < _MOST_STEPS:
        source = pending.pop()
        form = board.form(source)
        if fits(form):
            return source
        if source.name not in seen and through(form):
            seen.add(source.name)
            pending += _sources(board, board.outline.members[source.name])[::-1]
    return None


def picture_under(board: Board, member: Member) -> Reference | None:
    """The one whose coordinates its results have."""
    return _upstream(board, member, _is_photo, lambda _: True)


def scene_of(board: Board, name: str, port: str | None) -> Scene | None:
    """With no `port`, of what is best seen of the node."""
    card = board.cards.get(name)
    if card is None or card.member is None:
        return None
    member = card.member

    def key(reference: Reference) -> Key:
        card = board.cards[reference.name]
        return board.findings.prefix + reference.name, card.ports[card.row_of(reference.port)] if card.ports else ""

    first = next(iter(_sources(board, member)), None)
    if not card.ports:
        first = next((each.source for each in member.sockets if each.source), None)
        return scene_of(board, first.name, key(first)[1]) if first and board.cards[first.name].ports else None
    own = Reference(name, port or card.face.picture or card.ports[0])
    form = board.form(own)
    outputs = [Reference(name, each) for each in card.ports]
    has_region = any(x.name == "region" for x in member.ports) and not member.source("region")
    has_region = has_region and (member.op_name != "vision.Draw" or member.given("region") is not None)
    scene = Scene(key(own), levels=key(own), node=name, is_stack=member.op_name == "io.ReadStack")
    if first and member.op_name in CUTS and str(member.given("method")).lower() != "adaptive":
        cuts = tuple(each for each in CUTS[member.op_name] if not member.source(each))
        scene = replace(scene, levels=key(first), cuts=cuts) if cuts and board.form(first).kind else scene
    if form.kind in ("table", "bundle", "sequence"):
        scene = replace(scene, table=key(own), levels=None)
    placed = [x for x in (own, *outputs, *([first] if first and has_region else [])) if _has_places(board.form(x))]
    shows_input = has_region and (port is None or not form.pictured)
    if not (shows_input or _is_marks(form) or _has_places(form) or member.op_name == "vision.Match"):
        return scene
    photo = picture_under(board, member)
    marks = own if _is_marks(form) else None
    if placed and not marks and member.op_name != "vision.MapBack":
        marks = _upstream(board, member, lambda x: x.is_labels and x.is_plane, lambda x: x.kind == "table")
        marks = marks or (member.source("labels") if member.op_name == "image.Measure" else None)
    if has_region and first and _is_marks(board.form(first)) and not marks:
        marks = first
    if photo and marks and board.form(photo).shape[:2] != board.form(marks).shape[:2]:
        photo = None
    backdrop = key(photo) if photo else None
    shapes = key(placed[0]) if placed else None
    return replace(
        scene,
        backdrop=backdrop,
        marked=key(marks) if marks else None,
        shapes=shapes,
        table=scene.table or (shapes if placed and placed[0].name == name else None),
        captions=tuple(key(each) for each in outputs if board.form(each).is_scalar),
        levels=scene.levels if scene.cuts else None if placed or shows_input else backdrop,
        has_region=shows_input,
    )
