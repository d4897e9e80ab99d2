"""The document and its edits, with no window."""

import codecs
import itertools
import random
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clflow.app.editor.core import EditError, copied, entries, same
from clflow.app.editor.model import edits, selections
from clflow.app.editor.model.arranging import arranged
from clflow.app.editor.model.document import Document
from clflow.app.editor.model.outline import Outline
from clflow.dataflow import Workflow
from clflow.dataflow.loading import examples
from clflow.dataflow.workflow import yaml_text
from clflow.dataflow.workflow.graph import Reference
from tests.support import PHOTOS, arrays, assert_same, write

ODD = """\
--- # a start mark
Version: 1
Nodes:
    a: &shared   # used again below
        op: Add
        with: {A: 1, B: [1,2 , 3,]}
    b:
        <<: *shared
        device: cpu
    "c": {op: no.Such, with: {x: $a,
        y: '$b', é😀: ~}}
    d:
        op: Concat
        with:
            inputs:
            - $a   # first
            - $b
            axis: 0

outputs: {y: $d}
# the end"""
FILES = {name: file.read_bytes() for name, file in examples().items()} | {
    "odd": ODD.encode(),
    "windows": codecs.BOM_UTF8 + ODD.replace("\n", "\r\n").encode(),
    "utf-16": ODD.encode("utf-16"),
    "json": b'{"version": 1, "nodes": {"a": {"op": "Relu"}, "b": {"op": "Neg", "with": {"X": "$a"}}}}',
    "empty": b"version: 1",
}
VALUES = [0, -1.5, 1e-7, True, "no", "1.0", "a: b # c", "two\nlines\n", " x ", "é😀", [1, [2]], {"k": None}, None, ""]


def some_edit(dice, root):
    outline, at = Outline(root), (dice.randrange(-500, 500), dice.randrange(-500, 500))
    nodes = list(entries(root, "nodes"))
    if not nodes or dice.random() < 0.1:
        return edits.add_node(root, dice.choice(["Add", "image.GaussianBlur", "Concat", "io.WriteImage"]), at)
    name, other = dice.choice(nodes), dice.choice(nodes)
    member, few = outline.members[name], dict.fromkeys(dice.sample(nodes, min(len(nodes), dice.randint(1, 3))), at)
    socket = dice.choice([x.place for x in member.sockets] or [("with", "x")])
    port = dice.choice(member.op.ports) if member.op and member.op.ports else None
    return dice.choice(
        [
            lambda: edits.set_value(root, name, socket, f"${other}"),
            lambda: edits.set_value(root, name, socket, None),
            lambda: edits.set_value(root, name, ("with", port.name if port else "x"), dice.choice(VALUES)),
            lambda: edits.set_value(root, name, ("device",), dice.choice(["cpu:0", ["gpu", "cpu"], None])),
            lambda: edits.set_key(root, "description", dice.choice(VALUES)),
            lambda: edits.move(root, few),
            lambda: edits.remove(root, few),
            lambda: edits.rename(root, name, dice.choice(["yes", "größe", "n", other])),
            lambda: edits.toggle_output(root, Reference(name)),
            lambda: edits.set_note(root, None, str(dice.choice(VALUES)), at),
            lambda: port and edits.make_input(root, name, port, 2),
            lambda: selections.paste(root, root, selections.as_text(root, root, few), at),
            lambda: selections.collapse(root, few, ()),
        ]
    )()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_any_edits_reopen_as_they_are_and_undo_to_the_same_bytes(name, seed):
    file, dice = Path("flow.yaml"), random.Random(f"{name} {seed}")
    file.write_bytes(FILES[name])
    document = Document.open(file)
    for _ in range(25):
        wanted = copied(document.tree.data)
        with suppress(EditError):  # the edit itself may be refused, but never its way into the text
            some_edit(dice, (changed := copied(wanted)))
            wanted = changed
        document.edit("Edit", lambda root, wanted=wanted: (root.clear(), root.update(wanted)))
        document.save()
        assert same(Document.open(file).tree.data, wanted)
        assert same(yaml_text.parse(file.read_bytes(), "flow.yaml"), wanted)
        if dice.random() < 0.2:
            document.undo()
    last, steps = document.text, 0
    while document.labels[0]:
        steps, _ = steps + 1, document.undo()
    document.save()
    assert file.read_bytes() == FILES[name]
    for _ in range(steps):
        document.redo()
    assert document.text == last


@given(st.text())
def test_any_text_stays_that_text(text):
    document = Document(ODD)
    for name in "cd":
        document.edit("Set", lambda root, name=name: edits.set_value(root, name, ("with", "x"), text))
    nodes = yaml_text.parse(document.text.encode(), "flow.yaml")["Nodes"]
    assert nodes["c"]["with"]["x"] == nodes["d"]["with"]["x"] == text


def test_edits_keep_the_comments_around_them():
    document = Document(ODD)
    document.edit("Rename", lambda root: edits.rename(root, "b", "second"))
    document.edit("Remove", lambda root: edits.remove(root, ["c"]))
    document.edit("Add", lambda root: edits.add_node(root, "Relu", (0, 0)))
    assert [line.partition("# ")[2] for line in document.text.split("\n") if "# " in line] == [
        "a start mark",
        "used again below",
        "first",
        "the end",
    ]


def test_saving_keeps_a_link_and_the_rights():
    Path(write("name: A\n", "real.yaml")).chmod(0o640)
    Path("link.yaml").symlink_to("real.yaml")
    document = Document.open(Path("link.yaml"))
    document.edit("Name", lambda root: edits.set_key(root, "name", "B"))
    document.save()
    assert Path("link.yaml").is_symlink()
    assert (Path("real.yaml").read_text(), Path("real.yaml").stat().st_mode & 0o777) == ("version: 1\nname: B\n", 0o640)


def test_collapsing_and_pasting_keep_the_results():
    def results(document):
        document.save(Path("flow.yaml"))
        return arrays(Workflow.load("flow.yaml").compile().run({"photo": PHOTOS / "coffee.png"}))

    document = Document(examples()["edges"].read_text())
    expected, chosen = results(document), dict.fromkeys(["gray", "smooth", "slope"], (0, 0))
    document.edit("Collapse", lambda root: selections.collapse(root, chosen, ()))
    assert list(document.tree.data["subflows"]["group"]["nodes"]) == list(chosen)
    assert_same(results(document), expected)

    root, other = document.tree.data, Document()
    text = selections.as_text(root, root, dict.fromkeys(root["nodes"], (0, 0)))
    other.edit("Paste", lambda root: selections.paste(root, root, text, (0, 0)))
    other.edit("Output", lambda root: edits.toggle_output(root, Reference("strong")))
    assert_same(results(other), {"strong": expected["mask"]})


def test_a_layout_runs_left_to_right_in_rows_with_no_overlap():
    dice = random.Random(0)
    needs = {
        f"n{n}": [f"n{dice.randrange(max(0, n - 9), n)}" for _ in range(dice.randint(0, 3) * (n > 0))]
        for n in range(300)
    }
    heights = {name: dice.randint(90, 250) for name in needs}
    places = arranged(needs, heights)
    for name in needs:
        for each in needs[name]:
            assert places[each][0] < places[name][0] or places[each][1] + heights[each] < places[name][1]
    width, height = (max(place[axis] for place in places.values()) for axis in (0, 1))
    assert 0.4 < width / height < 2
    order = sorted(places, key=places.get)
    for upper, lower in itertools.pairwise(order):
        assert places[upper][0] < places[lower][0] or places[upper][1] + heights[upper] < places[lower][1]
